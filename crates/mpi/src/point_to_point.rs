//! Sending, receiving and probing.

use std::ptr::NonNull;

use tern_error::{Class, Result, ensure, error};
use tern_runtime::{Peer, SendMode};

use crate::communicator::natural;
use crate::data::{Span, zeroed};
use crate::{Buffer, Communicator, Flat, Rank, Request, Scope, Tag};

/// The other end of a message, or the root of a collective call.
///
/// A send without a tag has tag 0, and a receive without one takes any.
///
/// ```
/// # let universe = tern_mpi::initialize()?;
/// # let world = universe.world();
/// tern_mpi::scope(|scope| {
///     world.process_at_rank(0).immediate_send_with_tag(scope, &[1.5, 2.5], 7)?;
///     if world.rank() == 0 {
///         for _ in 0..world.size() {
///             let (numbers, status) = world.any_process().receive_vec::<f64>()?;
///             assert_eq!((numbers, status.tag()), (vec![1.5, 2.5], Some(7)));
///         }
///     }
///     Ok(())
/// })?;
/// # Ok::<(), tern_mpi::Error>(())
/// ```
#[derive(Clone, Copy)]
pub struct Process<'comm> {
    pub(crate) comm: &'comm Communicator,
    pub(crate) address: Address,
}

#[derive(Clone, Copy)]
pub(crate) enum Address {
    Rank(Rank),
    Any,
    Null,
}

/// What has been received.
#[derive(Clone, Copy, Debug)]
pub struct Status(pub(crate) tern_runtime::Status);

impl Status {
    /// The sender, or `None` where there is none.
    pub fn source_rank(&self) -> Option<Rank> {
        self.0.source.try_into().ok()
    }

    /// The message's tag, or `None` where there is no message.
    pub fn tag(&self) -> Option<Tag> {
        self.0.tag.try_into().ok()
    }

    /// How many values of this type there are, or `None` if that is no whole number.
    pub fn count<F: Flat>(&self) -> Option<usize> {
        let (bytes, size) = (self.0.bytes, F::ITEMS * <F::Item as crate::Equivalence>::datatype().size());
        if bytes == 0 { Some(0) } else { (bytes.checked_rem(size)? == 0).then(|| bytes / size) }
    }

    /// Whether [`Request::cancel`] was in time.
    pub fn is_cancelled(&self) -> bool {
        self.0.cancelled
    }
}

impl Communicator {
    /// A rank that does not exist is an error when it is used.
    #[inline]
    pub fn process_at_rank(&self, rank: Rank) -> Process<'_> {
        Process { comm: self, address: Address::Rank(rank) }
    }

    /// With `None`, it is `MPI_PROC_NULL`: sends to it and receives from it do nothing, as at the edge of a grid.
    #[inline]
    pub fn process_or_null(&self, rank: Option<Rank>) -> Process<'_> {
        Process { comm: self, address: rank.map_or(Address::Null, Address::Rank) }
    }

    /// `MPI_ANY_SOURCE`, for receiving.
    #[inline]
    pub fn any_process(&self) -> Process<'_> {
        Process { comm: self, address: Address::Any }
    }

    /// The calling process.
    #[inline]
    pub fn this_process(&self) -> Process<'_> {
        self.process_at_rank(self.rank())
    }
}

#[inline(always)]
fn checked(tag: Tag) -> Result<u32> {
    natural(Class::Tag, "tag", tag)
}

/// Defines each method of the list, which has no tag, and its twin that has one, by a private method.
macro_rules! with_and_without_tag {
    ($(
        $(#[$doc:meta])*
        fn $plain:ident, $tagged:ident [$($generics:tt)*] ($($name:ident: $type:ty),*) -> $result:ty
            $(where $long:lifetime: $short:lifetime)? = $method:ident($($extra:expr)?), $default:expr;
    )*) => {$(
        $(#[$doc])*
        #[inline]
        pub fn $plain<$($generics)*>(self, $($name: $type),*) -> Result<$result> $(where $long: $short)? {
            self.$method($($name,)* $default, $($extra)?)
        }

        #[doc = concat!("As [`", stringify!($plain), "`](Self::", stringify!($plain), "), with this tag.")]
        #[inline]
        pub fn $tagged<$($generics)*>(self, $($name: $type,)* tag: Tag) -> Result<$result> $(where $long: $short)? {
            self.$method($($name,)* checked(tag)?.into(), $($extra)?)
        }
    )*};
}

impl<'comm> Process<'comm> {
    with_and_without_tag! {
        /// Returns when the buffer can be used again, which may be before the message is received.
        fn send, send_with_tag [B: Buffer + ?Sized] (buffer: &B) -> () = send_in(SendMode::Standard), 0;

        /// Returns when the message has been matched by a receive.
        fn synchronous_send, synchronous_send_with_tag [B: Buffer + ?Sized] (buffer: &B) -> ()
            = send_in(SendMode::Synchronous), 0;

        /// Starts a [`send`](Self::send).
        fn immediate_send, immediate_send_with_tag ['scope, B: Buffer + ?Sized]
            (scope: &'scope Scope<'scope, '_>, buffer: &'scope B) -> Request<'scope> where 'comm: 'scope
            = start_send(SendMode::Standard), 0;

        /// Starts a [`synchronous_send`](Self::synchronous_send).
        fn immediate_synchronous_send, immediate_synchronous_send_with_tag ['scope, B: Buffer + ?Sized]
            (scope: &'scope Scope<'scope, '_>, buffer: &'scope B) -> Request<'scope> where 'comm: 'scope
            = start_send(SendMode::Synchronous), 0;

        /// The message may be shorter than the buffer. A longer one is an error.
        fn receive_into, receive_into_with_tag [B: Buffer + ?Sized] (buffer: &mut B) -> Status = receive_in(), None;

        /// Receives a message of exactly one value.
        fn receive, receive_with_tag [F: Flat] () -> (F, Status) = receive_value(), None;

        /// Receives a message of any length.
        fn receive_vec, receive_vec_with_tag [F: Flat] () -> (Vec<F>, Status) = receive_values(), None;

        /// Starts a [`receive_into`](Self::receive_into).
        fn immediate_receive_into, immediate_receive_into_with_tag ['scope, B: Buffer + ?Sized]
            (scope: &'scope Scope<'scope, '_>, buffer: &'scope mut B) -> Request<'scope, B> where 'comm: 'scope
            = start_receive(), None;

        /// Waits for a message, and leaves it to be received.
        fn probe, probe_with_tag [] () -> Status = await_message(), None;

        /// Tells of a message that has arrived, if one has.
        fn immediate_probe, immediate_probe_with_tag [] () -> Option<Status> = look(false), None;
    }

    #[inline(always)]
    fn peer(self) -> Result<Peer> {
        Ok(match self.address {
            Address::Rank(rank) => Peer::Rank(natural(Class::Rank, "the rank", rank)?),
            Address::Any => Peer::Any,
            Address::Null => Peer::Null,
        })
    }

    /// Tries the engine's shortcut for sending, which is for one rank.
    #[inline(always)]
    fn quickly_to<T>(self, mode: SendMode, shortcut: impl FnOnce(u32) -> Option<T>) -> Option<T> {
        let (Address::Rank(rank @ 0..), SendMode::Standard) = (self.address, mode) else { return None };
        shortcut(rank as u32)
    }

    /// The same for receiving, which is for contiguous buffers.
    #[inline(always)]
    fn quickly_from<T>(
        self,
        into: &tern_datatype::Buffer,
        shortcut: impl FnOnce(Option<u32>) -> Option<T>,
    ) -> Option<T> {
        into.as_contiguous()?;
        shortcut(match self.address {
            Address::Rank(rank) => Some(rank.try_into().ok()?),
            Address::Any => None,
            Address::Null => return None,
        })
    }

    #[inline(always)]
    fn send_in(self, buffer: &(impl Buffer + ?Sized), tag: u32, mode: SendMode) -> Result<()> {
        // SAFETY: the send blocks.
        let (comm, data) = (&self.comm.inner, unsafe { Span::of(buffer) }.buffer());
        self.quickly_to(mode, |rank| comm.try_send(&data, rank, tag))
            .map_or_else(|| self.send_in_full(data, tag, mode), Ok)
    }

    #[inline(never)]
    fn send_in_full(self, data: tern_datatype::Buffer, tag: u32, mode: SendMode) -> Result<()> {
        self.comm.inner.send(data, self.peer()?, tag, mode)
    }

    #[inline(always)]
    fn start_send<'scope>(
        self,
        scope: &'scope Scope<'scope, '_>,
        buffer: &'scope (impl Buffer + ?Sized),
        tag: u32,
        mode: SendMode,
    ) -> Result<Request<'scope>> {
        // SAFETY: the scope waits for the send.
        let (comm, data) = (&self.comm.inner, unsafe { Span::of(buffer) }.buffer());
        let started = self.quickly_to(mode, |rank| comm.try_start_send(&data, rank, tag));
        Ok(scope.add(started.map_or_else(|| self.start_send_in_full(data, tag, mode), Ok)?, NonNull::dangling()))
    }

    #[inline(never)]
    fn start_send_in_full(
        self,
        data: tern_datatype::Buffer,
        tag: u32,
        mode: SendMode,
    ) -> Result<tern_runtime::Request> {
        self.comm.inner.start_send(data, self.peer()?, tag, mode)
    }

    #[inline(always)]
    fn receive_in(self, buffer: &mut (impl Buffer + ?Sized), tag: Option<u32>) -> Result<Status> {
        // SAFETY: the receive blocks.
        let (comm, into) = (&self.comm.inner, unsafe { Span::of_mut(buffer) }.buffer());
        let status = self.quickly_from(&into, |source| comm.try_receive(&into, source, tag));
        status.map_or_else(|| self.receive_in_full(into, tag), Ok).map(Status)
    }

    #[inline(never)]
    fn receive_in_full(self, into: tern_datatype::Buffer, tag: Option<u32>) -> Result<tern_runtime::Status> {
        self.comm.inner.receive(into, self.peer()?, tag)?.into_result()
    }

    #[inline(always)]
    fn receive_value<F: Flat>(self, tag: Option<u32>) -> Result<(F, Status)> {
        let mut value = zeroed::<F>();
        let status = self.receive_in(&mut value, tag)?;
        let is_whole = status.count::<F>() == Some(1) || size_of::<F>() == 0;
        ensure!(is_whole, Type, "the message has {} bytes, which is less than one value", status.0.bytes);
        Ok((value, status))
    }

    fn receive_values<F: Flat>(self, tag: Option<u32>) -> Result<(Vec<F>, Status)> {
        let (message, status) = self.comm.inner.matched_probe(self.peer()?, tag, true)?.expect("the probe waits");
        let count = Status(status).count::<F>();
        let mut values = vec![zeroed::<F>(); count.unwrap_or(0)];
        // SAFETY: the receive is waited for.
        let received = message.start_receive(unsafe { Span::of_mut(&mut values) }.buffer())?.wait().into_result();
        count.ok_or_else(|| {
            error!(Type, "the message has {} bytes, which is no whole number of values", status.bytes)
        })?;
        Ok((values, Status(received?)))
    }

    #[inline(always)]
    fn start_receive<'scope, B: Buffer + ?Sized>(
        self,
        scope: &'scope Scope<'scope, '_>,
        buffer: &'scope mut B,
        tag: Option<u32>,
    ) -> Result<Request<'scope, B>> {
        let (comm, mut data) = (&self.comm.inner, NonNull::from(buffer));
        // SAFETY: the pointer is the borrow, and the scope waits for the receive.
        let into = unsafe { Span::of_mut(data.as_mut()) }.buffer();
        let started = self.quickly_from(&into, |source| comm.try_start_receive(into.clone(), source, tag));
        Ok(scope.add(started.map_or_else(|| self.start_receive_in_full(into, tag), Ok)?, data))
    }

    #[inline(never)]
    fn start_receive_in_full(self, into: tern_datatype::Buffer, tag: Option<u32>) -> Result<tern_runtime::Request> {
        self.comm.inner.start_receive(into, self.peer()?, tag)
    }

    fn look(self, tag: Option<u32>, waits: bool) -> Result<Option<Status>> {
        Ok(self.comm.inner.probe(self.peer()?, tag, waits)?.map(Status))
    }

    fn await_message(self, tag: Option<u32>) -> Result<Status> {
        Ok(self.look(tag, true)?.expect("the probe waits"))
    }
}

/// Sends and receives at once, so that a ring of ranks cannot wait for each other.
#[inline]
pub fn send_receive_into(
    send: &(impl Buffer + ?Sized),
    destination: Process,
    receive: &mut (impl Buffer + ?Sized),
    source: Process,
) -> Result<Status> {
    crate::scope(|scope| {
        destination.immediate_send(scope, send)?;
        source.receive_into(receive)
    })
}
