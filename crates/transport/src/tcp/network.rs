//! One lane's connections: which to read, and when to write.

use std::collections::VecDeque;
use std::io;
use std::mem::MaybeUninit;
use std::net::{IpAddr, Shutdown};
use std::os::fd::BorrowedFd;
use std::sync::Arc;
use std::sync::atomic::Ordering::Acquire;
use std::time::Duration;

use rustix::event::epoll::{self, EventData, EventFlags};
use rustix::event::{PollFd, PollFlags, poll};
use rustix::time::Timespec;
use tern_pmi::ProcessId;

use super::dial::Outcome;
use super::stream::{Piece, Stream};
use super::switchboard::{Desk, Switchboard, set_timer};
use super::{Contact, Key};
use crate::frame::{Label, PeerId};

/// After this many writes with no poll between them, frames are held back and go together. Setting the timer costs
/// about as much as a few writes (`tcp/overlap:8`). After a burst of over twice as many,
/// only the next one's first frame goes at once (`tcp/stream:8`).
const WRITES_BEFORE_BATCHING: u32 = 8;
const LONGEST_HOLD: Duration = Duration::from_micros(100);
const FULL_BATCH: usize = 60 << 10;
/// Reading the last speaker's socket finds its answer one system call sooner than asking `epoll` first.
const READS_PER_EPOLL: u32 = 4;
const NO_SOCKET: u64 = u64::MAX;

pub struct Network {
    switchboard: Arc<Switchboard>,
    lane: usize,
    connections: Vec<Option<Connection>>,
    /// Those with input that has not been looked at, and the last that had some.
    readable: VecDeque<PeerId>,
    last_speaker: Option<PeerId>,
    /// Those with output that has not been written.
    unwritten: Vec<PeerId>,
    /// Those that have ended since [`take_ended`](Self::take_ended).
    ended: Vec<PeerId>,
    open: usize,
    polls: u32,
    is_holding: bool,
}

struct Connection {
    process: ProcessId,
    /// Once connected. A broken socket no longer tells.
    address: Option<IpAddr>,
    stream: Stream,
    /// How to call the peer, until it has been called or has called.
    uncalled: Option<(Contact, Key)>,
    is_listed: bool,
    /// Writes since the poll with this number.
    burst: (u32, u32),
    last_burst_was_long: bool,
    /// Set for a frame that another follows at once.
    is_corked: bool,
}

impl Network {
    pub fn new(switchboard: Arc<Switchboard>, lane: usize) -> io::Result<Self> {
        switchboard.open_desk(lane)?;
        let (connections, readable, last_speaker, unwritten, ended, open, polls, is_holding) = Default::default();
        Ok(Self { switchboard, lane, connections, readable, last_speaker, unwritten, ended, open, polls, is_holding })
    }

    fn desk(&self) -> &Desk {
        self.switchboard.desk(self.lane).expect("`new` has opened it")
    }

    fn connection(&mut self, peer: PeerId) -> &mut Connection {
        self.connections[peer.index()].as_mut().expect("the peer is on the network")
    }

    pub fn stream(&mut self, peer: PeerId) -> &mut Stream {
        &mut self.connection(peer).stream
    }

    /// `uncalled` is `None` for a peer that is calling.
    pub fn add(&mut self, peer: PeerId, process: ProcessId, uncalled: Option<(Contact, Key)>) {
        self.connections.resize_with(self.connections.len().max(peer.index() + 1), || None);
        let (stream, is_listed, burst, last_burst_was_long, is_corked) = Default::default();
        self.connections[peer.index()] = Some(Connection {
            process,
            address: None,
            stream,
            uncalled,
            is_listed,
            burst,
            last_burst_was_long,
            is_corked,
        });
    }

    /// What the switchboard has for this lane. Each goes to [`adopt`](Self::adopt).
    pub fn take_mail(&self) -> Vec<(ProcessId, Outcome)> {
        if self.desk().has_mail.load(Acquire) { self.desk().take_mail() } else { Vec::new() }
    }

    pub fn adopt(&mut self, peer: PeerId, outcome: Outcome) -> io::Result<()> {
        match outcome {
            Outcome::Connected(socket) => {
                epoll::add(&self.desk().sockets, &socket, EventData::new_u64(peer.0.into()), EventFlags::IN)?;
                let connection = self.connection(peer);
                connection.address = socket.peer_addr().ok().map(|address| address.ip().to_canonical());
                (connection.stream.socket, connection.stream.has_ended, connection.uncalled) =
                    (Some(socket), false, None);
                self.open += 1;
            }
            Outcome::Gone => self.end(peer),
            Outcome::Unreachable(cause) => return Err(self.loss(peer, &cause)),
        }
        Ok(())
    }

    fn loss(&mut self, peer: PeerId, cause: &io::Error) -> io::Error {
        let (patience, connection) = (self.switchboard.patience, self.connection(peer));
        super::silence::loss(connection.process, connection.address, cause, patience)
    }

    /// A peer that closes its end has finalized or died, and a death is the launcher's to report.
    fn settle<T: Default>(&mut self, peer: PeerId, outcome: io::Result<T>, is_reading: bool) -> io::Result<T> {
        use io::ErrorKind::{BrokenPipe, ConnectionReset, UnexpectedEof};
        outcome.or_else(|cause| {
            match cause.kind() {
                UnexpectedEof | ConnectionReset if is_reading => self.end(peer),
                // What it sent before is still to be read.
                BrokenPipe | ConnectionReset => self.stream(peer).discard_output(),
                _ => return Err(self.loss(peer, &cause)),
            }
            Ok(T::default())
        })
    }

    fn end(&mut self, peer: PeerId) {
        if let Some(socket) = self.stream(peer).socket.take() {
            // A forked child may hold the socket too, so closing it is not enough.
            _ = (epoll::delete(&self.desk().sockets, &socket), socket.shutdown(Shutdown::Both));
            self.open -= 1;
        }
        self.stream(peer).discard_output();
        self.stream(peer).has_ended = true;
        self.last_speaker.take_if(|last| *last == peer);
        self.ended.push(peer);
    }

    pub fn take_ended(&mut self) -> Vec<PeerId> {
        std::mem::take(&mut self.ended)
    }

    /// Whether the peer has closed its end, even if that has not been read yet.
    pub fn has_hung_up(&mut self, peer: PeerId) -> bool {
        let is_closed = |socket: &std::net::TcpStream| {
            poll(&mut [PollFd::new(socket, PollFlags::RDHUP)], Some(&Timespec::default())) == Ok(1)
        };
        self.is_gone(peer) || self.stream(peer).socket.as_deref().is_some_and(is_closed)
    }

    /// Has whoever waits for this lane's sockets wait for `source` too.
    pub fn watch_too(&self, source: BorrowedFd<'_>) -> io::Result<()> {
        Ok(epoll::add(&self.desk().sockets, source, EventData::new_u64(NO_SOCKET), EventFlags::IN)?)
    }

    fn call(&mut self, peer: PeerId) {
        let connection = self.connection(peer);
        if let Some((contact, key)) = connection.uncalled.take() {
            let process = connection.process;
            self.switchboard.dial(process, self.lane, &contact, key);
        }
    }

    /// Room for a frame. [`commit`](Self::commit) follows.
    pub fn reserve(&mut self, peer: PeerId, kind: u8, label: Label, length: usize) -> Option<*mut u8> {
        self.call(peer);
        self.stream(peer).reserve(kind, label, length)
    }

    /// For a frame that cannot be offered again. It is lost only if the peer has ended.
    pub fn send_beyond_limit(&mut self, peer: PeerId, kind: u8, label: Label, payload: &[u8]) -> io::Result<()> {
        self.call(peer);
        let Some(frame) = self.stream(peer).reserve_beyond_limit(kind, label, payload.len()) else { return Ok(()) };
        // SAFETY: the frame has room for the payload.
        unsafe { frame.copy_from_nonoverlapping(payload.as_ptr(), payload.len()) };
        self.commit(peer)
    }

    pub fn cork(&mut self, peer: PeerId) {
        self.connection(peer).is_corked = true;
    }

    pub fn commit(&mut self, peer: PeerId) -> io::Result<()> {
        let polls = self.polls;
        let connection = self.connection(peer);
        if !std::mem::take(&mut connection.is_corked) {
            if connection.burst.0 != polls {
                connection.last_burst_was_long = connection.burst.1 > 2 * WRITES_BEFORE_BATCHING;
                connection.burst = (polls, 0);
            }
            connection.burst.1 = connection.burst.1.saturating_add(1);
            let unbatched = if connection.last_burst_was_long { 1 } else { WRITES_BEFORE_BATCHING };
            if connection.burst.1 <= unbatched || connection.stream.unwritten() >= FULL_BATCH {
                let written = connection.stream.write();
                self.settle(peer, written, false)?;
            }
            self.hold_the_rest(peer);
        }
        Ok(())
    }

    pub fn send_run(&mut self, peer: PeerId, kind: u8, label: Label, data: &[u8]) -> io::Result<usize> {
        self.call(peer);
        let written = self.stream(peer).write_run(kind, label, data);
        self.hold_the_rest(peer);
        self.settle(peer, written, false)
    }

    /// What is unwritten goes at the next poll, which the timer makes sure of.
    fn hold_the_rest(&mut self, peer: PeerId) {
        let connection = self.connection(peer);
        if connection.stream.unwritten() > 0 && !std::mem::replace(&mut connection.is_listed, true) {
            self.unwritten.push(peer);
            if !std::mem::replace(&mut self.is_holding, true) {
                set_timer(&self.desk().flush_timer, Some(LONGEST_HOLD));
            }
        }
    }

    pub fn has_unread(&self) -> bool {
        !self.readable.is_empty()
    }

    pub fn has_unwritten(&self) -> bool {
        !self.unwritten.is_empty()
    }

    #[inline(never)]
    fn write_all(&mut self) -> io::Result<()> {
        for index in (0..self.unwritten.len()).rev() {
            let peer = self.unwritten[index];
            let written = self.stream(peer).write();
            self.settle(peer, written, false)?;
            if self.stream(peer).unwritten() == 0 {
                self.connection(peer).is_listed = false;
                self.unwritten.swap_remove(index);
            }
        }
        if self.unwritten.is_empty() && std::mem::take(&mut self.is_holding) {
            set_timer(&self.desk().flush_timer, None);
        }
        Ok(())
    }

    /// Writes what was held back, and gives the next frame or piece of a run, for [`Stream::release`].
    pub fn receive(&mut self) -> io::Result<Option<(PeerId, Piece)>> {
        self.polls = self.polls.wrapping_add(1);
        if self.has_unwritten() {
            self.write_all()?;
        }
        if let Some(found) = self.next_that_has_come()? {
            return Ok(Some(found));
        }
        match self.last_speaker.filter(|_| self.open == 1 || !self.polls.is_multiple_of(READS_PER_EPOLL)) {
            Some(peer) => self.read(peer)?,
            None if self.open == 0 => {}
            None => {
                let mut room = [MaybeUninit::uninit(); 32];
                let waited = epoll::wait(&self.desk().sockets, &mut room, Some(&Timespec::default()));
                for event in waited.map_or(&[][..], |(events, _)| events) {
                    if event.data.u64() != NO_SOCKET {
                        self.read(PeerId(event.data.u64() as u32))?;
                    }
                }
            }
        }
        self.next_that_has_come()
    }

    fn read(&mut self, peer: PeerId) -> io::Result<()> {
        let read = self.stream(peer).read();
        if self.settle(peer, read, true)? {
            self.readable.push_back(peer);
            self.last_speaker = Some(peer);
        }
        Ok(())
    }

    fn next_that_has_come(&mut self) -> io::Result<Option<(PeerId, Piece)>> {
        while let Some(&peer) = self.readable.front() {
            let peeked = self.stream(peer).peek();
            match self.settle(peer, peeked, true)? {
                Some(piece) => return Ok(Some((peer, piece))),
                None => drop(self.readable.pop_front()),
            }
        }
        Ok(None)
    }

    /// If so, all of the peer's frames have been received.
    pub fn is_gone(&self, peer: PeerId) -> bool {
        self.connections[peer.index()].as_ref().is_none_or(|connection| connection.stream.has_ended)
    }

    /// Whether nothing would be lost by forgetting the peer.
    pub fn is_spent(&self, peer: PeerId) -> bool {
        self.is_gone(peer) || self.connections[peer.index()].as_ref().is_some_and(|it| it.uncalled.is_some())
    }

    pub fn forget(&mut self, peer: PeerId) {
        let process = self.connection(peer).process;
        self.switchboard.forget(process, self.lane);
        self.unwritten.retain(|other| *other != peer);
        self.ended.retain(|other| *other != peer);
        self.connections[peer.index()] = None;
    }

    fn sockets(&self) -> impl Iterator<Item = &std::net::TcpStream> {
        self.connections.iter().flatten().filter_map(|connection| connection.stream.socket.as_deref())
    }

    /// Whether the peers' kernels have acknowledged everything. Before that, closing a socket could lose data.
    pub fn is_delivered(&self) -> bool {
        use rustix::ioctl::{Getter, ioctl};
        const SIOCOUTQ: rustix::ioctl::Opcode = 0x5411;
        // SAFETY: the request writes one `int`: the bytes that have not been acknowledged.
        let in_flight = |socket| unsafe { ioctl(socket, Getter::<SIOCOUTQ, i32>::new()) }.unwrap_or(0);
        !self.has_unwritten() && self.sockets().all(|socket| in_flight(socket) == 0)
    }

    /// Tells each peer that nothing more will come. Each then closes its end, and is gone.
    pub fn hang_up(&self) {
        // A connection that is broken already has nobody to tell.
        self.sockets().for_each(|socket| drop(socket.shutdown(Shutdown::Write)));
    }

    pub fn has_connections(&self) -> bool {
        self.open > 0
    }
}
