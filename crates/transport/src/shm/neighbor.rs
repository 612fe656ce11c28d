//! What a port knows of a peer on its node.

use std::io;
use std::sync::Arc;

use tern_system::{Bell, Shuttles};

use super::job_file::{JobFile, LaneMemory, Presence};
use super::line::LineEnd;
use super::ring::{Consumer, Heading, INBOX_INLINE, PAIR_INLINE, Producer, Sender};
use crate::frame::{Control, Frame, Label, Path, PeerId, Skimmed};

/// Longer frames that find no shuttle go to the inbox, whose bytes all peers share.
const LONGEST_PAIR_PAYLOAD: usize = 8 << 10;
const DOCKET: usize = size_of::<u32>();

#[derive(Default)]
pub struct Neighbor {
    pub sent: u32,
    pub received: u32,
    pub pair: Option<Pair>,
    /// `None` for a peer on another node, or one that had ended by the time that its first frame was read.
    pub remote: Option<Remote>,
}

/// The peer's memory.
pub struct Remote {
    presence: *const Presence,
    inbox: Producer<INBOX_INLINE>,
    pub memory: LaneMemory,
    _job: Arc<JobFile>,
}

pub struct Pair {
    line: LineEnd,
    bell: *const Bell,
    outbound: Producer<PAIR_INLINE>,
    inbound: Consumer<PAIR_INLINE>,
    shuttles: Shuttles,
    /// The block's number, if it lies in this port's memory.
    pub own_block: Option<usize>,
}

impl Remote {
    pub fn open(job: Arc<JobFile>, rank: u32, lane: usize) -> io::Result<Self> {
        let memory = job.map_lane(rank, lane)?;
        // SAFETY: the producer lives beside the memory, and reserves only as one of many.
        let inbox = Producer::new(unsafe { memory.inbox() });
        Ok(Self { presence: job.presence(rank), inbox, memory, _job: job })
    }

    #[inline(always)]
    pub fn presence(&self) -> &Presence {
        // SAFETY: it lies in the roster of `self._job`.
        unsafe { &*self.presence }
    }

    pub fn longest_payload(&self) -> usize {
        self.inbox.ring().longest_payload()
    }
}

impl Pair {
    /// # Safety
    /// `memory` and `peer` must outlive the pair, and the block must have been zeroed and given to one pair for each side.
    pub unsafe fn new(peer: &Remote, memory: &LaneMemory, block: usize, side: usize) -> Self {
        // SAFETY: by this function's contract.
        let (line, rings, shuttles) = unsafe { memory.pair(block) };
        Self {
            // SAFETY: as above.
            line: unsafe { LineEnd::new(line, side) },
            bell: &*peer.presence().bell,
            outbound: Producer::new(rings[side]),
            inbound: Consumer::new(rings[1 - side]),
            shuttles: Shuttles::new(shuttles, side),
            own_block: (side == 0).then_some(block),
        }
    }

    /// A payload that travels in a shuttle leaves only its length in the ring.
    #[inline(always)]
    fn send_in_ring(&mut self, heading: Heading, fill: impl FnOnce(*mut u8)) -> bool {
        let Some(number) = self.shuttles.take(heading.length) else {
            return heading.length <= LONGEST_PAIR_PAYLOAD && self.outbound.send(heading, fill);
        };
        let docket = Heading { control: heading.control.with_shuttle(number), length: DOCKET, ..heading };
        let is_sent = self.outbound.send(docket, |place| {
            fill(self.shuttles.bytes(number));
            // SAFETY: the frame has room for it.
            unsafe { place.cast::<u32>().write_unaligned(heading.length as u32) };
        });
        if !is_sent {
            self.shuttles.keep(number);
        }
        is_sent
    }

    #[inline(always)]
    fn peek_in_ring(&self) -> Option<(Heading, *const u8)> {
        let (heading, payload) = self.inbound.peek()?;
        let Some(number) = heading.control.shuttle() else { return Some((heading, payload)) };
        // SAFETY: `send_in_ring` has put the length there.
        let length = unsafe { payload.cast::<u32>().read_unaligned() } as usize;
        Some((Heading { length, ..heading }, self.shuttles.bytes(number)))
    }

    #[inline(always)]
    fn release_in_ring(&mut self, control: Control, mut length: usize) {
        if let Some(number) = control.shuttle() {
            self.shuttles.keep(number);
            length = DOCKET;
        }
        self.inbound.release(length);
    }

    #[inline(always)]
    fn bell(&self) -> &Bell {
        // SAFETY: by the contract of `new`.
        unsafe { &*self.bell }
    }
}

impl Neighbor {
    #[inline(always)]
    pub fn send_in_pair(&mut self, kind: u8, label: Label, length: usize, fill: impl FnOnce(*mut u8)) -> bool {
        let Some(pair) = &mut self.pair else { return false };
        let heading =
            Heading { control: Control::new(kind, pair.line.echo(), self.sent, self.received), label, length };
        if pair.line.takes(length) {
            pair.line.send(heading, fill);
        } else if !pair.send_in_ring(heading, fill) {
            return false;
        }
        self.sent = self.sent.wrapping_add(1);
        pair.bell().ring();
        true
    }

    pub fn send_to_inbox(
        &mut self,
        me: Sender,
        kind: u8,
        label: Label,
        length: usize,
        fill: impl FnOnce(*mut u8),
    ) -> bool {
        let echo = self.pair.as_ref().is_some_and(|pair| pair.line.echo());
        let heading = Heading { control: Control::new(kind, echo, self.sent, self.received), label, length };
        let Some(remote) = &mut self.remote else { return false };
        assert!(length <= remote.longest_payload());
        let is_sent = remote.inbox.send_shared(heading, me, fill);
        if is_sent {
            self.sent = self.sent.wrapping_add(1);
            remote.presence().bell.ring();
        }
        is_sent
    }

    /// The frame, if it is the peer's next.
    #[inline(always)]
    pub fn accept(&self, peer: PeerId, path: Path, (heading, payload): (Heading, *const u8)) -> Option<Frame> {
        let Heading { control, label, length } = heading;
        control.is_number(self.received).then_some(Frame { peer, label, length, payload, control, path })
    }

    #[inline(always)]
    pub fn peek_in_pair(&self, peer: PeerId) -> Option<Frame> {
        let pair = self.pair.as_ref()?;
        if let Some(frame) = pair.line.peek().and_then(|found| self.accept(peer, Path::Line, found)) {
            return Some(frame);
        }
        self.accept(peer, Path::PairRing, pair.peek_in_ring()?)
    }

    /// See [`Port::skim`](crate::Port::skim). Each frame that is taken uses up one of `allowance`.
    #[inline(always)]
    pub fn skim(&mut self, allowance: &mut u32, mut take: impl FnMut(u8, Label, &[u8]) -> Option<bool>) -> Skimmed {
        let Some(pair) = &mut self.pair else { return Skimmed::Nothing };
        let (first, mut received) = (self.received, self.received);
        let mut is_refused = *allowance == 0;
        if let Some((heading, payload)) =
            pair.line.peek().filter(|(it, _)| !is_refused && it.control.is_number(received))
        {
            // The peer has waited for an answer before, so it is likely to now.
            is_refused = offer(&mut take, heading, payload).is_none();
            if !is_refused {
                pair.line.release();
                pair.line.hear(heading.control, self.sent);
                received = received.wrapping_add(1);
            }
        } else {
            while !is_refused
                && let Some((heading, payload)) = pair.peek_in_ring().filter(|(it, _)| it.control.is_number(received))
            {
                let Some(wants_more) = offer(&mut take, heading, payload) else {
                    is_refused = true;
                    break;
                };
                pair.release_in_ring(heading.control, heading.length);
                pair.line.hear(heading.control, self.sent);
                received = received.wrapping_add(1);
                if !wants_more || received.wrapping_sub(first) == *allowance {
                    break;
                }
            }
        }
        if received == first {
            return if is_refused { Skimmed::Other } else { Skimmed::Nothing };
        }
        (self.received, *allowance) = (received, *allowance - received.wrapping_sub(first));
        Skimmed::Taken
    }

    /// Counts the frame, and frees it unless it lies in the inbox.
    #[inline(always)]
    pub fn release(&mut self, frame: &Frame) {
        self.received = self.received.wrapping_add(1);
        if let Some(pair) = &mut self.pair {
            match frame.path {
                Path::Line => pair.line.release(),
                Path::PairRing => pair.release_in_ring(frame.control, frame.length),
                _ => {}
            }
            pair.line.hear(frame.control, self.sent);
        }
    }
}

#[inline(always)]
fn offer<R>(take: &mut impl FnMut(u8, Label, &[u8]) -> R, heading: Heading, payload: *const u8) -> R {
    // SAFETY: the sender leaves a payload alone until its frame is released.
    take(heading.control.kind(), heading.label, unsafe { std::slice::from_raw_parts(payload, heading.length) })
}
