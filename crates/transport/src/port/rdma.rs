//! A port's far peers that are reached by verbs, and the way back to TCP for those that turn out not to be.

use std::io;
use std::ops::Range;

use super::Port;
use crate::frame::{Frame, KINDS, Label, Path, PeerId};
use crate::tcp::Piece;
use crate::verbs::{Endpoint, Exposure, Fabric, News, Signal, Transfer};

/// The transport's own frame on a TCP connection. Its payload is a [`Signal`].
pub(super) const SIGNAL: u8 = KINDS;
/// While every far peer is reached by verbs, the sockets only tell of callers and of peers that end.
const POLLS_PER_SOCKET_POLL: u32 = 64;

#[derive(Default)]
pub(super) struct Rdma {
    pub endpoint: Option<Box<Endpoint>>,
    has_tcp_peers: bool,
    sockets_go_first: bool,
    polls_before_sockets: u32,
}

impl Rdma {
    pub fn is(&self, what: impl FnOnce(&Endpoint) -> bool) -> bool {
        self.endpoint.as_deref().is_some_and(what)
    }

    pub fn ask_thoroughly_next(&mut self) {
        if let Some(endpoint) = &mut self.endpoint {
            (endpoint.must_rearm, self.polls_before_sockets) = (true, 0);
        }
    }

    fn is_sockets_turn(&mut self) -> bool {
        let is_due = self.polls_before_sockets == 0;
        self.polls_before_sockets = if is_due { POLLS_PER_SOCKET_POLL } else { self.polls_before_sockets - 1 };
        is_due || self.has_tcp_peers || self.is(Endpoint::expects_signals)
    }
}

impl Port {
    /// Whether the peer is reached by verbs, or will be if its connection comes up.
    #[inline]
    pub fn prefers_verbs(&self, peer: PeerId) -> bool {
        self.links[peer.index()].prefers_verbs
    }

    /// Whether the peer takes [transfers](Self::transfer) now.
    pub fn has_rdma(&self, peer: PeerId) -> bool {
        self.prefers_verbs(peer) && self.rdma.is(|endpoint| endpoint.is_up(peer))
    }

    /// Lets the peer write these bytes, if it can.
    pub fn expose_to_writes(&self, peer: PeerId, bytes: Range<usize>) -> Option<Exposure> {
        self.host.fabric().filter(|_| self.prefers_verbs(peer))?.expose_to_writes(bytes)
    }

    /// Starts a transfer of some bytes, for a peer that [has RDMA](Self::has_rdma). A frame that is sent after a write
    /// arrives after it.
    ///
    /// # Safety
    /// The local memory stays valid, and is left alone, until the receipt has been received.
    pub unsafe fn transfer(&mut self, peer: PeerId, transfer: Transfer) {
        let started = self.endpoint().transfer(peer, transfer);
        self.or_fail(peer, started);
        self.host.keep_watch();
    }

    fn endpoint(&mut self) -> &mut Endpoint {
        self.rdma.endpoint.as_mut().expect("a connection has been opened")
    }

    /// Returns whether the peer has a connection, or will have one.
    fn open_connection(&mut self, peer: PeerId) -> bool {
        if !self.rdma.is(|endpoint| endpoint.knows(peer)) && !self.network().is_gone(peer) {
            let offered = self.open_endpoint().and_then(|endpoint| endpoint.open(peer));
            self.or_fail(peer, offered).into_iter().for_each(|offer| self.signal(peer, &offer));
        }
        self.rdma.is(|endpoint| endpoint.knows(peer))
    }

    fn open_endpoint(&mut self) -> io::Result<&mut Endpoint> {
        if self.rdma.endpoint.is_none() {
            let endpoint = Endpoint::new(self.host.fabric().expect("a peer prefers verbs").clone(), self.lane)?;
            self.network().watch_too(endpoint.channel())?;
            self.rdma.endpoint = Some(Box::new(endpoint));
        }
        Ok(self.endpoint())
    }

    fn signal(&mut self, peer: PeerId, signal: &Signal) {
        self.send_uncounted(peer, SIGNAL, Label::default(), &postcard::to_stdvec(signal).expect("it serialises"));
    }

    fn send_uncounted(&mut self, peer: PeerId, kind: u8, label: Label, payload: &[u8]) {
        let sent = self.network().send_beyond_limit(peer, kind, label, payload);
        self.or_give_up(sent);
    }

    #[inline(never)]
    pub(super) fn send_by_verbs(
        &mut self,
        peer: PeerId,
        kind: u8,
        label: Label,
        length: usize,
        fill: &dyn Fn(*mut u8),
    ) -> bool {
        if !self.open_connection(peer) {
            return !self.prefers_verbs(peer) && self.send_elsewhere(peer, kind, label, length, fill);
        }
        let sent = self.endpoint().send(peer, kind, label, length, fill);
        let is_sent = self.or_fail(peer, sent) == Some(true);
        if is_sent {
            self.count_sent(peer);
        }
        if self.endpoint().is_busy() {
            self.host.keep_watch();
        }
        is_sent
    }

    /// Sends one packet of a run, or lets a piece wait for a connection that is coming up.
    #[inline(never)]
    pub(super) fn send_run_by_verbs(&mut self, peer: PeerId, kind: u8, label: Label, data: &[u8]) -> usize {
        let room = if self.has_rdma(peer) { self.endpoint().room_at_once(peer) } else { crate::tcp::LONGEST_FRAME };
        let length = data.len().min(room);
        // SAFETY: the frame has room for that much.
        let fill = |frame: *mut u8| unsafe { frame.copy_from_nonoverlapping(data.as_ptr(), length) };
        if length > 0 && self.send_by_verbs(peer, kind, label, length, &fill) { length } else { 0 }
    }

    #[cold]
    pub(super) fn hear_signal(&mut self, peer: PeerId, piece: &Piece) {
        // SAFETY: the piece has not been released.
        let signal = postcard::from_bytes(unsafe { std::slice::from_raw_parts(piece.payload, piece.length) });
        self.network().stream(peer).release(piece.length);
        self.host.keep_watch();
        match signal {
            Ok(Signal::Offer(_)) if self.host.fabric().is_none() => {
                self.signal(peer, &Signal::Refusal("this process has no RDMA port to use".into()));
            }
            Ok(signal) if self.prefers_verbs(peer) && self.open_connection(peer) => {
                let heard = self.endpoint().hear(peer, signal);
                self.or_fail(peer, heard).flatten().into_iter().for_each(|answer| self.signal(peer, &answer));
            }
            // The peer has been refused already.
            Ok(_) => {}
            Err(cause) => self.fail(peer, &io::Error::other(cause)),
        }
    }

    /// Each way is first in turn, so that neither starves the other.
    #[inline(never)]
    pub(super) fn receive_from_either(&mut self) -> Option<Frame> {
        self.rdma.sockets_go_first ^= true;
        match (self.rdma.is_sockets_turn(), self.rdma.sockets_go_first) {
            (false, _) => self.receive_by_verbs(),
            (true, true) => self.receive_from_sockets().or_else(|| self.receive_by_verbs()),
            (true, false) => self.receive_by_verbs().or_else(|| self.receive_from_sockets()),
        }
    }

    fn receive_by_verbs(&mut self) -> Option<Frame> {
        loop {
            let polled = self.endpoint().poll();
            let (peer, news) = self.or_give_up(polled)?;
            let (piece, path) = match news {
                News::Frame(piece) => (piece, Path::Verbs),
                News::Receipt((kind, key), has_failed) => {
                    let label = Label { word: has_failed.into(), key };
                    (Piece { kind, label, payload: std::ptr::dangling(), length: 0 }, Path::Receipt)
                }
                News::Failure(cause) => {
                    self.fail(peer, &cause);
                    continue;
                }
            };
            return Some(self.far_frame(peer, &piece, path));
        }
    }

    pub(super) fn release_to_verbs(&mut self) {
        let released = self.endpoint().release();
        self.or_give_up(released);
    }

    /// Passes on which peers' sockets have closed.
    #[inline]
    pub(super) fn end_connections(&mut self) {
        for peer in self.network().take_ended() {
            self.rdma.endpoint.iter_mut().for_each(|endpoint| endpoint.end(peer));
            self.host.keep_watch();
        }
    }

    fn or_fail<T>(&mut self, peer: PeerId, outcome: io::Result<T>) -> Option<T> {
        outcome.inspect_err(|cause| self.fail(peer, cause)).ok()
    }

    /// A connection that has never worked gives way to TCP. One that has may have lost frames, which ends the job.
    #[cold]
    fn fail(&mut self, peer: PeerId, cause: &io::Error) {
        if self.rdma.is(|endpoint| endpoint.knows(peer)) && self.network().has_hung_up(peer) {
            return self.endpoint().end(peer);
        }
        if let Some(fabric) = self.host.fabric().filter(|_| self.has_rdma(peer) || Fabric::is_forced()) {
            let process = self.process(peer);
            self.host.roster.give_up(&io::Error::other(format!("cannot reach {process} through {fabric}: {cause}")));
        }
        (self.links[peer.index()].prefers_verbs, self.rdma.has_tcp_peers) = (false, true);
        self.signal(peer, &Signal::Refusal(cause.to_string()));
        for (kind, label, payload) in self.rdma.endpoint.as_mut().map(|it| it.close(peer)).unwrap_or_default() {
            self.send_uncounted(peer, kind, label, &payload);
        }
    }
}
