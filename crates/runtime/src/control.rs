//! The library's own small exchanges, of values rather than of the application's buffers.

use serde::Serialize;
use serde::de::DeserializeOwned;
use smallvec::{SmallVec, smallvec};
use tern_collective::{Blocks, ChannelTeam, Collective, Root, Shape, Small};
use tern_datatype::{Buffer, Datatype, Named, Typed};
use tern_error::{Class, Error, Result, error};
use tern_messaging::{Channel, Mode, Pattern, Plane};
use tern_pmi::ProcessId;

use crate::communicator::Communicator;
use crate::group::Group;
use crate::process::Process;

/// A value that can travel as its bytes.
///
/// # Safety
/// The type has no padding and no pointers, and any bytes are a value of it.
pub unsafe trait Plain: Copy + Send + Sync + 'static {}

// SAFETY: integers, and arrays of such values, are as the trait asks.
unsafe impl Plain for u8 {}
// SAFETY: as above.
unsafe impl Plain for u32 {}
// SAFETY: as above.
unsafe impl Plain for u64 {}
// SAFETY: as above.
unsafe impl Plain for i64 {}
// SAFETY: as above.
unsafe impl<T: Plain, const N: usize> Plain for [T; N] {}

type Values<T> = SmallVec<[T; 8]>;

/// # Safety
/// The values stay where they are, and are left alone, while the result is in use.
unsafe fn as_typed<T: Plain>(start: *const T, count: usize) -> Typed {
    // SAFETY: by this function's contract, and any bytes are values.
    unsafe { Typed::new(start.cast_mut().cast(), count * size_of::<T>(), Datatype::named(Named::Byte)) }
}

/// # Safety
/// As [`as_typed`], for `own` and for a value for each peer at `all`.
unsafe fn allgather<T: Plain>(own: &T, all: *mut T) -> Collective {
    // SAFETY: by this function's contract.
    unsafe { Collective::Allgather { send: Some(as_typed(own, 1)), receive: Blocks::regular(as_typed(all, 1)) } }
}

impl Communicator {
    /// Every peer's value, in rank order.
    pub fn allgather_value<T: Plain>(&self, own: T) -> Result<Values<T>> {
        let mut all: Values<T> = smallvec![own; self.peers as usize];
        // SAFETY: both outlive the call.
        let small = unsafe {
            Small::new(Shape::Gather { root: None }, (&raw const own).cast(), all.as_mut_ptr().cast(), size_of::<T>())
        };
        // SAFETY: as above.
        self.try_run(small).unwrap_or_else(|| self.run(&unsafe { allgather(&own, all.as_mut_ptr()) })).map(|()| all)
    }

    /// As [`allgather_value`](Self::allgather_value). The future must be polled to its end.
    pub(crate) fn start_allgather_value<T: Plain>(
        &self,
        own: T,
    ) -> Result<impl Future<Output = Result<Values<T>>> + use<T>> {
        let mut all = vec![own; self.peers as usize + 1];
        // SAFETY: the future keeps the vector, whose last element is the one that is sent.
        let call = unsafe { allgather(&*all.as_ptr().add(all.len() - 1), all.as_mut_ptr()) };
        let (this, place) = (self.shared(), self.take_place(&call)?);
        Ok(async move {
            this.perform(&call, place, &this.links()?.direct).await?;
            Ok(Values::from_slice(&all[..all.len() - 1]))
        })
    }

    /// Sends each peer its list, and gives the lists that came, joined in rank order.
    pub fn alltoall_values<T: Plain + Default>(&self, lists: &[Vec<T>]) -> Result<Vec<T>> {
        let sent: Vec<usize> = lists.iter().map(Vec::len).collect();
        let mut coming = vec![0usize; lists.len()];
        // SAFETY: both have a value for each peer, and outlive the call.
        let blocks =
            |counts: *const usize| unsafe { Blocks::regular(as_typed(counts.cast::<u8>(), size_of::<usize>())) };
        assert_eq!(lists.len(), self.peers as usize);
        self.run(&Collective::Alltoall { send: Some(blocks(sent.as_ptr())), receive: blocks(coming.as_mut_ptr()) })?;
        let mut received: Vec<_> = coming.iter().map(|&count| vec![T::default(); count]).collect();
        // SAFETY: the lists outlive the call.
        let send = lists.iter().map(|list| unsafe { as_typed(list.as_ptr(), list.len()) }).collect();
        // SAFETY: as above.
        let receive = received.iter_mut().map(|list| unsafe { as_typed(list.as_mut_ptr(), list.len()) }).collect();
        self.run(&Collective::Alltoall { send: Some(Blocks::listed(send)), receive: Blocks::listed(receive) })?;
        Ok(received.concat())
    }

    pub fn broadcast_values<T: Plain>(&self, values: &mut [T], root: u32) -> Result<()> {
        // SAFETY: the values outlive the call.
        let data = unsafe { as_typed(values.as_mut_ptr(), values.len()) };
        self.run(&Collective::Bcast { data, root: Root::Rank(root as usize) })
    }

    /// Runs `action` on the root, and gives its outcome, good or bad, on every rank.
    pub fn broadcast_outcome(&self, root: u32, action: impl FnOnce() -> Result<Vec<u8>>) -> Result<Vec<u8>> {
        const SUCCESS: u64 = u64::MAX;
        let (mut bytes, class) = match (self.rank() == root).then(action) {
            Some(Ok(bytes)) => (bytes, SUCCESS),
            Some(Err(error)) => (error.message().into(), error.class() as u64),
            None => Default::default(),
        };
        let mut header = [bytes.len() as u64, class];
        self.broadcast_values(&mut header, root)?;
        bytes.resize(header[0] as usize, 0);
        self.broadcast_values(&mut bytes, root)?;
        match Class::ALL.get(header[1] as usize) {
            None => Ok(bytes),
            Some(&class) => Err(Error::new(class, format_args!("{}", String::from_utf8_lossy(&bytes)))),
        }
    }
}

pub(crate) fn allgather_value_among<T: Plain>(channel: &Channel, tag: u32, own: T) -> Result<Values<T>> {
    let mut all: Values<T> = smallvec![own; channel.size() as usize];
    // SAFETY: both outlive the call.
    let call = unsafe { allgather(&own, all.as_mut_ptr()) };
    channel.block_on(call.run(&ChannelTeam { channel, tag })).map(|()| all)
}

/// Swaps bytes with one member.
pub(crate) fn exchange(channel: &Channel, other: u32, tag: u32, own: &[u8]) -> Result<Vec<u8>> {
    // SAFETY: the bytes outlive the send, which only reads them.
    let data = unsafe { Buffer::contiguous(own.as_ptr().cast_mut(), own.len()) };
    let sending = channel.start_send(Plane::Subgroup, other, tag, data, Mode::Standard)?;
    let receive = || {
        let (message, status) =
            channel.wait_until(|| channel.probe_and_hold(Plane::Subgroup, Pattern::exact(other, tag)))?;
        let mut theirs = vec![0; status.bytes];
        // SAFETY: the vector outlives the receive.
        channel.engine().receive_held(message, unsafe { Buffer::contiguous(theirs.as_mut_ptr(), theirs.len()) })?;
        channel.finish(message).into_result().map(|_| theirs)
    };
    let theirs = receive();
    sending.map(|ticket| channel.finish(ticket).into_result()).transpose().and(theirs)
}

/// Swaps bytes with a process over the common context.
pub(crate) fn exchange_with(other: ProcessId, tag: u32, own: &[u8]) -> Result<Vec<u8>> {
    exchange(&Process::current()?.reach(Group::of_job(other.job, other.rank, 1)), 0, tag, own)
}

pub(crate) fn encode(value: &impl Serialize) -> Vec<u8> {
    postcard::to_stdvec(value).expect("the library's own values serialise")
}

pub(crate) fn decode<T: DeserializeOwned>(bytes: &[u8]) -> Result<T> {
    postcard::from_bytes(bytes).map_err(|cause| error!(Intern, "another process has sent a bad description: {cause}"))
}
