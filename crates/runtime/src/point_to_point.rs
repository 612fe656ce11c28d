//! Sending, receiving and probing.

use tern_datatype::{Buffer, Scratch};
use tern_error::{Error, Result, error};
use tern_messaging::{Channel, Completion, Mode, Pattern, Plane, Status, Thread, Ticket};

use crate::communicator::Communicator;
use crate::process::Process;
use crate::request::Request;

/// The other end of a message.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Peer {
    Rank(u32),
    Any,
    Null,
}

/// A ready send is a standard one.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum SendMode {
    Standard,
    Synchronous,
    Buffered,
}

impl SendMode {
    #[inline(always)]
    fn unbuffered(self) -> Option<Mode> {
        match self {
            Self::Standard => Some(Mode::Standard),
            Self::Synchronous => Some(Mode::Synchronous),
            Self::Buffered => None,
        }
    }
}

/// A message that a matched probe has set aside.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Message(Request);

impl Message {
    /// `MPI_MESSAGE_NO_PROC`.
    pub const FROM_NULL: Self = Self(Request::FROM_NULL);

    pub fn from_id(id: u32) -> Option<Self> {
        Request::from_id(id).map(Self)
    }

    pub fn id(self) -> u32 {
        self.0.id()
    }

    pub fn owner(self) -> Option<tern_messaging::Owner> {
        self.0.owner()
    }

    pub fn start_receive(self, into: Buffer) -> Result<Request> {
        match self.0.ticket() {
            Some(ticket) => Process::current()?.engine.receive_held(ticket, into).map(|()| self.0),
            None if self == Self::FROM_NULL => Ok(self.0),
            None => Err(error!(Request, "the message was never one")),
        }
    }
}

/// Packs a copy, which the returned memory holds.
pub(crate) fn snapshot(data: &Buffer) -> Result<(Scratch, Buffer)> {
    let memory = Scratch::new(data.len())?;
    // SAFETY: callers keep the memory for as long as they use the buffer.
    let copy = unsafe { Buffer::contiguous(memory.as_ptr(), data.len()) };
    copy.copy_from(data);
    Ok((memory, copy))
}

/// `None` as a tag is `MPI_ANY_TAG`. Every [`Buffer`] stays valid until its operation completes.
impl Communicator {
    #[cold]
    fn bad_rank(&self, argument: &str, peer: Peer) -> Error {
        match peer {
            Peer::Rank(rank) => error!(Rank, "{argument} is {rank}, but the communicator has {} ranks", self.peers),
            _ => error!(Rank, "{argument} is MPI_ANY_SOURCE, where one process is needed"),
        }
    }

    /// `None` for the null process.
    #[inline(always)]
    pub(crate) fn one_peer(&self, argument: &str, peer: Peer) -> Result<Option<u32>> {
        match peer {
            Peer::Rank(rank) if rank < self.peers => Ok(Some(rank)),
            Peer::Null => Ok(None),
            _ => Err(self.bad_rank(argument, peer)),
        }
    }

    /// `None` for the null process.
    #[inline(always)]
    fn pattern(&self, source: Peer, tag: Option<u32>) -> Result<Option<Pattern>> {
        Ok(match source {
            Peer::Any => Some(Pattern::new(None, tag)),
            _ => self.one_peer("source", source)?.map(|rank| Pattern::new(Some(rank), tag)),
        })
    }

    #[inline(always)]
    fn begin_send(&self, data: Buffer, dest: Peer, tag: u32, mode: SendMode) -> Result<Option<Ticket>> {
        let Some(to) = self.one_peer("dest", dest)? else { return Ok(None) };
        let Some(mode) = mode.unbuffered() else { return self.send_buffered(data, to, tag)?.free().map(|()| None) };
        self.channel()?.start_send(Plane::Application, to, tag, data, mode)
    }

    #[inline(always)]
    pub fn send(&self, data: Buffer, dest: Peer, tag: u32, mode: SendMode) -> Result<()> {
        self.begin_send(data, dest, tag, mode)?
            .map_or(Ok(()), |ticket| self.channel()?.finish(ticket).into_result().map(drop))
    }

    #[inline(always)]
    pub fn start_send(&self, data: Buffer, dest: Peer, tag: u32, mode: SendMode) -> Result<Request> {
        let Some(to) = self.one_peer("dest", dest)? else { return Ok(Request::COMPLETE) };
        match mode.unbuffered() {
            Some(mode) => Ok(self.channel()?.start_cancellable_send(to, tag, data, mode)?.into()),
            None => self.send_buffered(data, to, tag),
        }
    }

    /// The outer error is about the arguments. A truncated message has both a status and a failure.
    #[inline(always)]
    pub fn receive(&self, into: Buffer, source: Peer, tag: Option<u32>) -> Result<Completion> {
        let Some(wanted) = self.pattern(source, tag)? else { return Ok(Completion::of(Status::FROM_NULL)) };
        Ok(self.channel()?.receive(Plane::Application, wanted, into))
    }

    #[inline(always)]
    pub fn start_receive(&self, into: Buffer, source: Peer, tag: Option<u32>) -> Result<Request> {
        let Some(wanted) = self.pattern(source, tag)? else { return Ok(Request::FROM_NULL) };
        Ok(self.channel()?.start_receive(Plane::Application, wanted, into)?.into())
    }

    /// This and the next three are the messaging layer's shortcuts, with the same limits.
    #[inline(always)]
    pub fn try_send(&self, data: &Buffer, dest: u32, tag: u32) -> Option<()> {
        self.linked()?.channel.try_send(dest, tag, data.as_slice()?)
    }

    #[inline(always)]
    pub fn try_start_send(&self, data: &Buffer, dest: u32, tag: u32) -> Option<Request> {
        self.linked()?.channel.try_start_send(dest, tag, data.as_slice()?).map(Request::from)
    }

    #[inline(always)]
    fn try_pattern(&self, source: Option<u32>, tag: Option<u32>) -> Option<Pattern> {
        source.is_none_or(|rank| rank < self.peers).then(|| Pattern::new(source, tag))
    }

    #[inline(always)]
    pub fn try_receive(&self, into: &Buffer, source: Option<u32>, tag: Option<u32>) -> Option<Status> {
        self.linked()?.channel.try_receive(Plane::Application, self.try_pattern(source, tag)?, into)
    }

    #[inline(always)]
    pub fn try_start_receive(&self, into: Buffer, source: Option<u32>, tag: Option<u32>) -> Option<Request> {
        self.linked()?.channel.try_start_receive(self.try_pattern(source, tag)?, into).map(Request::from)
    }

    pub fn persistent_send(&self, data: Buffer, dest: Peer, tag: u32, mode: SendMode) -> Result<Request> {
        self.one_peer("dest", dest)?;
        self.persistent(move |this| this.start_send(data.clone(), dest, tag, mode))
    }

    pub fn persistent_receive(&self, into: Buffer, source: Peer, tag: Option<u32>) -> Result<Request> {
        self.pattern(source, tag)?;
        self.persistent(move |this| this.start_receive(into.clone(), source, tag))
    }

    /// Without `send`, the data in `into` is sent and then replaced.
    #[inline]
    pub fn send_receive(
        &self,
        (send, dest, send_tag): (Option<Buffer>, Peer, u32),
        (into, source, tag): (Buffer, Peer, Option<u32>),
    ) -> Result<Completion> {
        self.pattern(source, tag)?;
        let (_memory, data) = send.map_or_else(|| snapshot(&into), |data| Ok((Scratch::default(), data)))?;
        let sending = self.begin_send(data, dest, send_tag, SendMode::Standard)?;
        let received = self.receive(into, source, tag);
        if let Some(ticket) = sending {
            self.channel()?.finish(ticket).into_result()?;
        }
        received
    }

    /// See [`send_receive`](Self::send_receive).
    pub fn start_send_receive(
        &self,
        (send, dest, send_tag): (Option<Buffer>, Peer, u32),
        (into, source, tag): (Buffer, Peer, Option<u32>),
    ) -> Result<Request> {
        self.pattern(source, tag)?;
        let (memory, data) = send.map_or_else(|| snapshot(&into), |data| Ok((Scratch::default(), data)))?;
        let sending = self.start_send(data, dest, send_tag, SendMode::Standard)?;
        let receiving = self.start_receive(into, source, tag);
        self.spawn_task(Thread::Any, async move {
            let sent = sending.finished().await;
            drop(memory);
            sent.and(receiving?.finished().await)
        })
    }

    /// Makes a request of a future, which is polled whenever this communicator makes progress.
    pub fn spawn_task(
        &self,
        thread: Thread,
        task: impl Future<Output = Result<Status>> + Send + 'static,
    ) -> Result<Request> {
        Ok(self.channel()?.spawn(thread, task)?.into())
    }

    /// Without `wait`, gives `None` if there is no such message yet.
    pub fn probe(&self, source: Peer, tag: Option<u32>, wait: bool) -> Result<Option<Status>> {
        let Some(wanted) = self.pattern(source, tag)? else { return Ok(Some(Status::FROM_NULL)) };
        let channel = self.channel()?;
        Ok(look(channel, wanted, wait, || channel.probe(Plane::Application, wanted)))
    }

    /// See [`probe`](Self::probe).
    pub fn matched_probe(&self, source: Peer, tag: Option<u32>, wait: bool) -> Result<Option<(Message, Status)>> {
        let Some(wanted) = self.pattern(source, tag)? else { return Ok(Some((Message::FROM_NULL, Status::FROM_NULL))) };
        let channel = self.channel()?;
        let held = look(channel, wanted, wait, || channel.probe_and_hold(Plane::Application, wanted)).transpose()?;
        Ok(held.map(|(ticket, status)| (Message(ticket.into()), status)))
    }
}

fn look<T>(channel: &Channel, wanted: Pattern, wait: bool, mut found: impl FnMut() -> Option<T>) -> Option<T> {
    if wait {
        return Some(channel.wait_for_message(wanted, found));
    }
    found().or_else(|| {
        channel.poll();
        found()
    })
}
