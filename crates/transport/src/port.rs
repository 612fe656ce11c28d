//! One lane's way in and out.

mod rdma;

use std::io;
use std::sync::Arc;
use std::sync::atomic::AtomicU32;
use std::sync::atomic::Ordering::Relaxed;

use rustc_hash::FxHashMap;
use tern_pmi::{JobId, ProcessId};

use crate::frame::{Control, Frame, KINDS, Label, Path, PeerId, Skimmed};
use crate::host::{Host, Location, OtherJob};
use crate::shm::{Consumer, INBOX_INLINE, LaneMemory, MOST_PAIRS, Neighbor, PAIR_INLINE, Pair, Remote, Sender};
use crate::tcp::{LONGEST_FRAME, Network, Piece};
use crate::verbs::Endpoint;

/// The transport's own frame. It names the block in which the pair continues.
const PROMOTION: u8 = KINDS;
/// A pair is promoted after this many frames, which start-up and a few collectives do not reach.
const FRAMES_BEFORE_PROMOTION: u32 = 24;
const FRAMES_BETWEEN_ATTEMPTS: u32 = 256;
/// After this many frames the order of polling changes, so that a busy peer starves nobody.
const FRAMES_PER_TURN: u32 = 128;

/// Asking the kernel takes many times as long as looking at the rings, so a port that uses both asks less often.
const POLLS_PER_NETWORK_POLL: u32 = 8;

struct Link {
    /// A peer on another node has only the counts of frames here.
    near: Neighbor,
    is_far: bool,
    prefers_verbs: bool,
    process: ProcessId,
    _job: Option<Arc<OtherJob>>,
}

pub struct Port {
    links: Vec<Link>,
    rdma: rdma::Rdma,
    network: Option<Box<Network>>,
    polls_before_network: u32,
    promoted: Vec<PeerId>,
    inbox: Consumer<INBOX_INLINE>,
    frames_left_in_turn: u32,
    is_networks_turn: bool,
    peers: FxHashMap<ProcessId, PeerId>,
    vacancies: Vec<PeerId>,
    memory: LaneMemory,
    host: Arc<Host>,
    lane: usize,
}

// SAFETY: the port's pointers lead only into mappings that it owns, and belong to no thread.
unsafe impl Send for Port {}

impl Port {
    /// A process opens each lane at most once.
    pub fn new(host: Arc<Host>, lane: usize) -> io::Result<Self> {
        let memory = host.job().map_lane(host.me().rank, lane)?;
        Ok(Self {
            links: Vec::new(),
            rdma: rdma::Rdma::default(),
            network: None,
            polls_before_network: 0,
            promoted: Vec::new(),
            // SAFETY: the consumer lives beside the memory, and is this lane's only one.
            inbox: Consumer::new(unsafe { memory.inbox() }),
            frames_left_in_turn: FRAMES_PER_TURN,
            is_networks_turn: false,
            peers: FxHashMap::default(),
            vacancies: Vec::new(),
            memory,
            host,
            lane,
        })
    }

    pub fn connect(&mut self, process: ProcessId) -> io::Result<PeerId> {
        if let Some(&peer) = self.peers.get(&process) {
            return Ok(peer);
        }
        let job = self.host.other_job(process.job);
        match self.host.locate(process, job.as_deref())? {
            Location::Near(file) => Ok(self.add(process, Some(Remote::open(file, process.rank, self.lane)?), false)),
            Location::Far(contact, key) => {
                self.join_network()?;
                let peer = self.add(process, None, true);
                self.network().add(peer, process, Some((contact, key)));
                Ok(peer)
            }
        }
    }

    fn join_network(&mut self) -> io::Result<()> {
        if self.network.is_none() {
            self.network = Some(Box::new(Network::new(self.host.switchboard()?.clone(), self.lane)?));
            // The service thread has new descriptors to watch.
            self.host.summons().raise();
        }
        Ok(())
    }

    fn network(&mut self) -> &mut Network {
        self.network.as_mut().expect("a port with a far peer has a network")
    }

    fn or_give_up<T>(&self, outcome: io::Result<T>) -> T {
        outcome.unwrap_or_else(|cause| self.host.roster.give_up(&cause))
    }

    fn add(&mut self, process: ProcessId, remote: Option<Remote>, is_far: bool) -> PeerId {
        let near = Neighbor { remote, ..Neighbor::default() };
        let prefers_verbs = is_far && self.host.fabric().is_some();
        let link = Link { near, is_far, prefers_verbs, process, _job: self.host.other_job(process.job) };
        let peer = self.vacancies.pop().unwrap_or(PeerId(self.links.len() as u32));
        self.peers.insert(link.process, peer);
        match self.links.get_mut(peer.index()) {
            Some(vacant) => *vacant = link,
            None => self.links.push(link),
        }
        peer
    }

    pub fn process(&self, peer: PeerId) -> ProcessId {
        self.links[peer.index()].process
    }

    /// Changes with every frame to or from the peer.
    pub fn traffic(&self, peer: PeerId) -> u32 {
        let link = &self.links[peer.index()].near;
        link.sent.wrapping_add(link.received)
    }

    /// Whether the peer is reached by the network, and so takes [runs](Self::send_run).
    #[inline]
    pub fn is_far(&self, peer: PeerId) -> bool {
        self.links[peer.index()].is_far
    }

    pub fn longest_payload(&self, peer: PeerId) -> usize {
        self.links[peer.index()].near.remote.as_ref().map_or(LONGEST_FRAME, Remote::longest_payload)
    }

    /// Sends a frame in one cache line, if it is that short, the pair is promoted, and there is room.
    #[inline(always)]
    pub fn send_in_a_line(&mut self, peer: PeerId, kind: u8, label: Label, payload: &[u8]) -> bool {
        payload.len() <= PAIR_INLINE
            && self.links[peer.index()].near.send_in_pair(
                kind,
                label,
                payload.len(),
                #[inline(always)]
                |frame| {
                    // SAFETY: the frame has room for the payload.
                    unsafe { tern_system::cache::copy(payload.as_ptr(), frame, payload.len()) }
                },
            )
    }

    /// Sends a frame whose `length` bytes `fill` writes, or returns false if there is no room for it now.
    #[inline]
    pub fn send(&mut self, peer: PeerId, kind: u8, label: Label, length: usize, fill: impl Fn(*mut u8)) -> bool {
        self.links[peer.index()].near.send_in_pair(kind, label, length, &fill)
            || self.send_elsewhere(peer, kind, label, length, &fill)
    }

    fn send_elsewhere(&mut self, peer: PeerId, kind: u8, label: Label, length: usize, fill: &dyn Fn(*mut u8)) -> bool {
        if !self.is_far(peer) {
            let me = signature(self.host.me());
            let is_sent = self.links[peer.index()].near.send_to_inbox(me, kind, label, length, fill);
            // After the frame is counted, as on a release, so that no count is passed over.
            self.consider_promotion(peer);
            return is_sent;
        }
        if self.prefers_verbs(peer) {
            return self.send_by_verbs(peer, kind, label, length, fill);
        }
        let Some(payload) = self.network().reserve(peer, kind, label, length) else { return false };
        fill(payload);
        self.count_sent(peer);
        let committed = self.network().commit(peer);
        self.or_give_up(committed);
        true
    }

    fn count_sent(&mut self, peer: PeerId) {
        let link = &mut self.links[peer.index()].near;
        link.sent = link.sent.wrapping_add(1);
    }

    /// Says that another frame follows the next at once, so that the two can go together.
    pub fn cork(&mut self, peer: PeerId) {
        if self.is_far(peer) && !self.prefers_verbs(peer) {
            self.network().cork(peer);
        }
    }

    /// Sends the start of `data`, which is not empty, to a far peer without copying it, and returns how much. The
    /// caller offers the rest again, with the same label. It arrives as frames that are cut anywhere.
    pub fn send_run(&mut self, peer: PeerId, kind: u8, label: Label, data: &[u8]) -> usize {
        if self.prefers_verbs(peer) {
            return self.send_run_by_verbs(peer, kind, label, data);
        }
        let sent = self.network().send_run(peer, kind, label, data);
        let sent = self.or_give_up(sent);
        if sent > 0 {
            self.count_sent(peer);
        }
        sent
    }

    /// If `frame` is a piece of a run whose rest fits in `room` bytes, has that land at `place`. Those frames' payloads
    /// are then in their place already.
    ///
    /// # Safety
    /// The room stays valid, and is left alone, until that many bytes have been received.
    pub unsafe fn aim(&mut self, frame: &Frame, place: *mut u8, room: usize) {
        if frame.path == Path::Network {
            // SAFETY: by this function's contract.
            unsafe { self.network().stream(frame.peer).aim(frame.length, place, room) };
        }
    }

    /// Whether frames that have been sent need this port to be polled before they leave.
    pub fn has_unwritten(&self) -> bool {
        self.network.as_ref().is_some_and(|network| network.has_unwritten() || self.rdma.is(Endpoint::is_busy))
    }

    /// Whether frames may have been read from the network and not yet received.
    pub fn has_unread(&self) -> bool {
        self.network.as_ref().is_some_and(|network| network.has_unread() || self.rdma.is(Endpoint::has_unread))
    }

    /// Whether every frame that has been sent would arrive even if this process ended now.
    pub fn is_delivered(&self) -> bool {
        self.network
            .as_ref()
            .is_none_or(|network| network.is_delivered() && !self.rdma.is(|it| it.is_busy() || !it.is_delivered()))
    }

    /// Tells far peers that nothing more will come, and returns whether all of them have closed their ends.
    pub fn hang_up(&mut self) -> bool {
        self.network.as_ref().is_none_or(|network| {
            // A peer stops listening to its connection when the socket closes.
            if !self.rdma.is(|endpoint| !endpoint.is_delivered()) {
                network.hang_up();
            }
            !network.has_connections()
        })
    }

    /// Offers `take` the frames of the first promoted pair that has any: the peer, kind, label and payload. It says
    /// `None` to leave a frame, and otherwise whether it wants more. This is quicker than [`receive`](Self::receive).
    #[inline(always)]
    pub fn skim(&mut self, mut take: impl FnMut(PeerId, u8, Label, &[u8]) -> Option<bool>) -> Skimmed {
        for &peer in &self.promoted {
            let link = &mut self.links[peer.index()].near;
            match link.skim(
                &mut self.frames_left_in_turn,
                #[inline(always)]
                |kind, label, payload| take(peer, kind, label, payload),
            ) {
                Skimmed::Nothing => {}
                found => return found,
            }
        }
        if self.inbox.has_frame() || self.host.is_networked() { Skimmed::Other } else { Skimmed::Nothing }
    }

    /// The next frame from some peer. It must be released before another is asked for.
    #[inline]
    pub fn receive(&mut self) -> Option<Frame> {
        if self.frames_left_in_turn == 0
            && let Some(frame) = self.next_turn()
        {
            return Some(frame);
        }
        for &peer in &self.promoted {
            if let Some(frame) = self.links[peer.index()].near.peek_in_pair(peer) {
                return Some(frame);
            }
        }
        if self.inbox.has_frame() {
            self.receive_from_inbox()
        } else if self.host.is_networked() {
            self.receive_from_network(false)
        } else {
            None
        }
    }

    /// Makes sure that the next [`receive`](Self::receive) finds nothing only if the network has nothing either.
    pub fn ask_network_next(&mut self) {
        self.polls_before_network = 0;
        self.rdma.ask_thoroughly_next();
    }

    #[inline(never)]
    fn receive_from_network(&mut self, is_its_turn: bool) -> Option<Frame> {
        if self.polls_before_network > 0 && !is_its_turn && !self.has_unwritten() {
            self.polls_before_network -= 1;
            return None;
        }
        let frame = if self.rdma.endpoint.is_some() { self.receive_from_either() } else { self.receive_from_sockets() };
        if frame.is_none() {
            self.polls_before_network = if self.promoted.is_empty() { 0 } else { POLLS_PER_NETWORK_POLL };
        }
        frame
    }

    #[inline(always)]
    fn receive_from_sockets(&mut self) -> Option<Frame> {
        loop {
            let received = self.adopt_connections().and_then(|()| self.network().receive());
            match self.or_give_up(received) {
                Some((peer, piece)) if piece.kind == rdma::SIGNAL => self.hear_signal(peer, &piece),
                Some((peer, piece)) => return Some(self.far_frame(peer, &piece, Path::Network)),
                None => {
                    self.end_connections();
                    return None;
                }
            }
        }
    }

    #[inline(always)]
    fn far_frame(&self, peer: PeerId, piece: &Piece, path: Path) -> Frame {
        // More may have come with it, of which no descriptor then tells anybody.
        self.host.keep_watch();
        let control = Control::new(piece.kind, false, 0, 0);
        Frame { peer, label: piece.label, length: piece.length, payload: piece.payload, control, path }
    }

    fn adopt_connections(&mut self) -> io::Result<()> {
        self.join_network()?;
        for (process, outcome) in self.network().take_mail() {
            let peer = self.peers.get(&process).copied().unwrap_or_else(|| {
                let peer = self.add(process, None, true);
                self.network().add(peer, process, None);
                peer
            });
            self.network().adopt(peer, outcome)?;
        }
        Ok(())
    }

    #[inline(never)]
    fn next_turn(&mut self) -> Option<Frame> {
        self.frames_left_in_turn = FRAMES_PER_TURN;
        if self.promoted.len() > 1 {
            self.promoted.rotate_left(1);
        }
        // Either may never be empty when its turn comes, as the inbox of a rank that sends to itself is not.
        self.is_networks_turn = !self.is_networks_turn && self.host.is_networked();
        self.is_networks_turn.then(|| self.receive_from_network(true)).flatten().or_else(|| self.receive_from_inbox())
    }

    #[inline(never)]
    fn receive_from_inbox(&mut self) -> Option<Frame> {
        loop {
            let found = self.inbox.peek()?;
            let peer = self.sender_in_inbox();
            // If it is not the peer's next frame, that one waits in the pair.
            let frame = self.links[peer.index()].near.accept(peer, Path::Inbox, found)?;
            if frame.kind() != PROMOTION {
                return Some(frame);
            }
            let link = &mut self.links[peer.index()].near;
            let remote = link.remote.as_ref().expect("a peer that promotes a pair can be reached");
            // SAFETY: the pair lives beside the memory, and the peer has set the block aside for it.
            link.pair = Some(unsafe { Pair::new(remote, &remote.memory, frame.label.word as usize, 1) });
            self.promoted.push(peer);
            self.release(frame);
            if let Some(frame) = self.links[peer.index()].near.peek_in_pair(peer) {
                return Some(frame);
            }
        }
    }

    fn sender_in_inbox(&mut self) -> PeerId {
        let process = signatory(self.inbox.sender());
        self.connect(process).unwrap_or_else(|cause| {
            // Its frames are worth reading even so, unless the fault is this process's.
            if cause.kind() == io::ErrorKind::OutOfMemory {
                self.host.give_up(&cause);
            }
            self.add(process, None, false)
        })
    }

    #[inline(always)]
    pub fn release(&mut self, frame: Frame) {
        self.frames_left_in_turn = self.frames_left_in_turn.saturating_sub(1);
        self.links[frame.peer.index()].near.release(&frame);
        if !matches!(frame.path, Path::Line | Path::PairRing) {
            self.release_elsewhere(frame.peer, frame.path, frame.length);
        }
    }

    #[inline(never)]
    fn release_elsewhere(&mut self, peer: PeerId, path: Path, length: usize) {
        match path {
            Path::Network => return self.network().stream(peer).release(length),
            Path::Verbs => return self.release_to_verbs(),
            // It has not come from the peer.
            Path::Receipt => {
                let received = &mut self.links[peer.index()].near.received;
                return *received = received.wrapping_sub(1);
            }
            _ => {}
        }
        self.inbox.release(length);
        self.consider_promotion(peer);
    }

    /// Only the lesser process of a pair promotes it, so two promotions never cross.
    #[inline(never)]
    fn consider_promotion(&mut self, peer: PeerId) {
        let link = &self.links[peer.index()];
        let due = self.traffic(peer) % FRAMES_BETWEEN_ATTEMPTS == FRAMES_BEFORE_PROMOTION;
        if !due || link.near.pair.is_some() || self.host.me() >= link.process {
            return;
        }
        let Some(remote) = &link.near.remote else { return };
        let Some(own_seat) = Seat::take(self.memory.pair_count()) else { return };
        let their_count = std::ptr::from_ref(remote.memory.pair_count());
        // SAFETY: the count lies in the link's mapping, which this function leaves in place.
        let Some(their_seat) = Seat::take(unsafe { &*their_count }) else { return };
        let block_of = |peer: &PeerId| self.links[peer.index()].near.pair.as_ref().and_then(|pair| pair.own_block);
        let block = (0..).find(|&block| self.promoted.iter().all(|peer| block_of(peer) != Some(block)));
        let block = block.expect("the range has no end");
        let link = &mut self.links[peer.index()].near;
        if link.send_to_inbox(signature(self.host.me()), PROMOTION, Label { word: block as u32, key: 0 }, 0, |_| {}) {
            // SAFETY: the port holds the pair, the link and the memory, and no other pair has this block.
            link.pair = link.remote.as_ref().map(|remote| unsafe { Pair::new(remote, &self.memory, block, 0) });
            self.promoted.push(peer);
            std::mem::forget((own_seat, their_seat));
        }
    }

    /// Gets a near peer to make progress, whether it is asleep in a call or computing outside one. A far peer's service
    /// thread watches its sockets unasked.
    pub fn nudge(&self, peer: PeerId) {
        let link = &self.links[peer.index()];
        match link.near.remote.as_ref().map(Remote::presence) {
            Some(presence) if presence.is_attended() => presence.bell.ring(),
            Some(_) => self.host.ring_doorbell(link.process),
            None => {}
        }
    }

    /// If so, all of the peer's frames have been committed.
    pub fn is_gone(&self, peer: PeerId) -> bool {
        match self.network.as_ref().filter(|_| self.is_far(peer)) {
            Some(network) => network.is_gone(peer) && !self.rdma.is(|endpoint| endpoint.knows(peer)),
            None => self.links[peer.index()].near.remote.as_ref().is_none_or(|remote| remote.presence().is_gone()),
        }
    }

    /// Whether the peer is gone, and no frame of its is left to read.
    pub fn is_spent(&self, peer: PeerId) -> bool {
        match self.network.as_ref().filter(|_| self.is_far(peer)) {
            Some(network) => network.is_spent(peer) && !self.rdma.is(|endpoint| endpoint.knows(peer)),
            None => {
                self.is_gone(peer)
                    && self.inbox.is_empty()
                    && self.links[peer.index()].near.peek_in_pair(peer).is_none()
            }
        }
    }

    /// Those of other jobs.
    pub fn spent_peers(&self) -> Vec<PeerId> {
        let foreign = self.peers.iter().filter(|(process, _)| process.job != self.host.me().job);
        foreign.map(|(_, &peer)| peer).filter(|&peer| self.is_spent(peer)).collect()
    }

    /// Frees all that a spent peer held. Its id may be given to another.
    pub fn forget(&mut self, peer: PeerId) {
        if self.is_far(peer) {
            self.network().forget(peer);
        }
        let link = &mut self.links[peer.index()];
        if let Some(pair) = link.near.pair.take() {
            if let Some(block) = pair.own_block {
                self.memory.discard_pair(self.host.job(), block);
            }
            self.promoted.retain(|other| *other != peer);
            drop(Seat(self.memory.pair_count()));
        }
        (link.near.remote, link._job) = (None, None);
        self.peers.remove(&link.process);
        self.vacancies.push(peer);
    }
}

/// One of the pairs that a port may be part of. Dropping it gives it back.
struct Seat<'a>(&'a AtomicU32);

impl<'a> Seat<'a> {
    fn take(count: &'a AtomicU32) -> Option<Self> {
        let one_more = |pairs| (pairs < MOST_PAIRS as u32).then_some(pairs + 1);
        count.fetch_update(Relaxed, Relaxed, one_more).ok().map(|_| Self(count))
    }
}

impl Drop for Seat<'_> {
    fn drop(&mut self) {
        self.0.fetch_sub(1, Relaxed);
    }
}

fn signature(process: ProcessId) -> Sender {
    [process.job.0 as u32, (process.job.0 >> 32) as u32, process.rank]
}

fn signatory([low, high, rank]: Sender) -> ProcessId {
    ProcessId { job: JobId(u64::from(low) | u64::from(high) << 32), rank }
}
