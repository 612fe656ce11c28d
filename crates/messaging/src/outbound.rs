//! The sender's half of the protocols.

use smallvec::SmallVec;
use tern_datatype::Buffer;
use tern_error::{Error, Result, error};
use tern_pmi::ProcessId;
use tern_system::{cache, counters};
use tern_transport::{Label, PeerId, Port};

use crate::active;
use crate::context::ContextId;
use crate::lane::State;
use crate::matching::Pattern;
use crate::protocol::{self, LONGEST_SHORT, Mode, Serial, Start, price};
use crate::request::{Receipt, SlotId, Stage};

/// Something to send, as one frame or several. Each frame holds the prefix and the next fragment of the data.
pub struct Parcel {
    pub kind: u8,
    pub label: Label,
    pub prefix: SmallVec<[u8; 32]>,
    pub data: Buffer,
    /// The memory behind `data`, if the parcel owns it.
    pub _storage: Vec<u8>,
    pub fragment: usize,
    pub sent: usize,
    /// Takes a step when the last frame has left.
    pub slot: Option<SlotId>,
}

/// A send that waits for its `CLEAR`.
pub struct Uncleared {
    pub slot: SlotId,
    pub envelope: Pattern,
    /// The data, unless it went eagerly.
    withheld: Option<Parcel>,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Precedence {
    Ordered,
    Bulk,
}

impl Parcel {
    pub fn new(kind: u8, label: Label, prefix: &[u8], data: Buffer, slot: Option<SlotId>) -> Self {
        let fragment = protocol::fragment_length(&data);
        Self { kind, label, prefix: prefix.into(), data, _storage: Vec::new(), fragment, sent: 0, slot }
    }

    /// Sends up to `most` frames, as far as there is room. Returns whether the last has left.
    fn send(&mut self, port: &mut Port, peer: PeerId, most: usize) -> bool {
        if self.kind == protocol::DATA
            && port.is_far(peer)
            && let Some(start) = self.data.as_contiguous().filter(|_| self.data.len() > SHORTEST_RUN)
        {
            // SAFETY: the data stays valid until the slot completes.
            let data = unsafe { std::slice::from_raw_parts(start, self.data.len()) };
            let mut send_run = || {
                let sent = port.send_run(peer, self.kind, self.label, &data[self.sent..]);
                self.sent += sent;
                sent > 0 && self.sent < data.len()
            };
            (0..most).take_while(|_| send_run()).count();
            return self.sent == data.len();
        }
        for _ in 0..most {
            let length = self.fragment.min(self.data.len() - self.sent);
            let is_last = self.sent + length == self.data.len();
            if self.kind == protocol::ACTIVE {
                active::describe_fragment(&mut self.label, &mut self.prefix, self.sent, is_last);
            }
            // SAFETY: the frame has room for both parts, and the data stays valid until the slot completes.
            let fill = |frame: *mut u8| unsafe {
                cache::copy(self.prefix.as_ptr(), frame, self.prefix.len());
                self.data.pack_shared(self.sent, frame.add(self.prefix.len()), length);
            };
            if !port.send(peer, self.kind, self.label, self.prefix.len() + length, fill) {
                break;
            }
            self.sent += length;
            if is_last {
                return true;
            }
        }
        false
    }
}

/// How many frames of a backlog go before the lane looks at what is coming in. In an exchange of long messages that
/// keeps both rings short, and so in the cache.
const FRAMES_PER_STEP: usize = 2;
/// Shorter data is copied for the network, so that a burst of it can share a system call.
const SHORTEST_RUN: usize = 16 << 10;
/// An answer takes a network as long as about this much data.
const LONGEST_EAGER_TO_FAR: usize = 1 << 20;

pub fn has_ended(process: ProcessId) -> Error {
    error!(Other, "{process} has ended")
}

impl State {
    /// An eager message is at most a small part of the peer's inbox, so that a burst of them fits.
    fn longest_eager(&self, to: PeerId) -> usize {
        match self.port.is_far(to) {
            true if self.port.prefers_verbs(to) => crate::rdma::LONGEST_COPIED,
            true => LONGEST_EAGER_TO_FAR,
            false => self.port.longest_payload(to) / 4,
        }
    }

    /// Sends a standard-mode message as the frame that `send` makes, if nothing is in its way. Gives its serial number.
    #[inline(always)]
    fn send_eagerly(&mut self, to: PeerId, length: usize, send: impl FnOnce(&mut Port) -> bool) -> Option<Serial> {
        let peer = self.peers.get_mut(to.index())?;
        if peer.credit < price(length) || !peer.ordered.is_empty() || !send(&mut self.port) {
            return None;
        }
        (peer.credit, peer.sent) = (peer.credit - price(length), peer.sent + 1);
        Some(peer.sent)
    }

    #[inline(always)]
    pub fn send_in_a_line(&mut self, to: PeerId, envelope: Label, data: &[u8]) -> Option<Serial> {
        self.send_eagerly(
            to,
            data.len(),
            #[inline(always)]
            |port| port.send_in_a_line(to, protocol::SHORT, envelope, data),
        )
    }

    #[inline(never)]
    pub fn send_at_once(&mut self, to: PeerId, envelope: Label, data: &Buffer) -> Option<Serial> {
        let is_one_fragment = |length| length <= protocol::fragment_length(data).min(self.longest_eager(to));
        let length =
            Some(data.len()).filter(|&it| it <= LONGEST_SHORT || !self.port.is_far(to) && is_one_fragment(it))?;
        // SAFETY: the frame has room for the data, which is valid during the call.
        let fill = |frame| unsafe { data.pack_shared(0, frame, length) };
        self.send_eagerly(to, length, |port| port.send(to, protocol::SHORT, envelope, length, fill))
    }

    #[inline(never)]
    pub fn start_send(
        &mut self,
        to: PeerId,
        envelope: Label,
        data: Buffer,
        mode: Mode,
        own: ContextId,
    ) -> Result<SlotId> {
        let slot = self.slots.open(own, Buffer::empty())?;
        let (length, longest) = (data.len(), self.longest_eager(to));
        if length <= longest && price(length) > self.peer(to).credit {
            // A sender that only sends would never see the credit that has come back.
            self.drain();
        }
        let peer = self.peer(to);
        let eager = length <= longest && price(length) <= peer.credit;
        peer.credit -= if eager { price(length) } else { 0 };
        peer.sent += 1;
        let (receipt, wants_clear) = (Receipt::new(to, envelope, peer.sent), !eager || mode == Mode::Synchronous);
        self.slots.get(slot).receipt = Some(receipt);
        if !wants_clear && length <= LONGEST_SHORT {
            self.dispatch(to, Parcel::new(protocol::SHORT, envelope, &[], data, Some(slot)), Precedence::Ordered);
            return Ok(slot);
        }
        if eager && self.peer(to).ordered.is_empty() {
            self.port.cork(to);
        }
        let start = Start { length, eager, wants_clear }.to_bytes();
        self.dispatch(to, Parcel::new(protocol::START, envelope, &start, Buffer::empty(), None), Precedence::Ordered);
        let mut data = Some(Parcel::new(protocol::DATA, Label { word: 0, key: receipt.serial }, &[], data, Some(slot)));
        if wants_clear {
            self.slots.get(slot).steps = 2;
            let send = Uncleared { slot, envelope: Pattern(envelope.key), withheld: data.take_if(|_| !eager) };
            self.uncleared.insert((to, receipt.serial), send);
            self.add_debt(to);
        }
        if let Some(data) = data {
            self.dispatch(to, data, Precedence::Ordered);
        }
        Ok(slot)
    }

    pub fn send_control(&mut self, to: PeerId, kind: u8, word: u32, key: u64) {
        let label = Label { word, key };
        if !(self.peer(to).ordered.is_empty() && self.port.send_in_a_line(to, kind, label, &[])) {
            self.dispatch(to, Parcel::new(kind, label, &[], Buffer::empty(), None), Precedence::Ordered);
        }
    }

    /// Sends what there is room for now, and leaves the rest to later steps.
    pub fn dispatch(&mut self, to: PeerId, mut parcel: Parcel, precedence: Precedence) {
        let is_next = precedence == Precedence::Ordered && self.peer(to).ordered.is_empty();
        if is_next && parcel.send(&mut self.port, to, usize::MAX) {
            return parcel.slot.into_iter().for_each(|slot| self.slots.step(slot));
        }
        if !self.peer(to).has_backlog() {
            self.backlogged.push(to);
            self.add_debt(to);
            self.commons.host.keep_watch();
        }
        match precedence {
            Precedence::Ordered => self.peer(to).ordered.push_back(parcel),
            Precedence::Bulk => self.peer(to).bulk.push_back(parcel),
        }
    }

    /// Returns whether any frame left.
    #[inline(never)]
    pub fn send_backlogs(&mut self) -> bool {
        let Self { backlogged, peers, port, slots, .. } = self;
        let mut moved = false;
        backlogged.retain(|&to| {
            let (peer, traffic) = (&mut peers[to.index()], port.traffic(to));
            for queue in [&mut peer.ordered, &mut peer.bulk] {
                while let Some(parcel) = queue.front_mut() {
                    if !parcel.send(port, to, FRAMES_PER_STEP) {
                        if port.traffic(to) != traffic || !port.is_gone(to) {
                            break;
                        }
                        if let Some(slot) = parcel.slot {
                            slots.get(slot).error = Some(has_ended(port.process(to)));
                        }
                        moved = true;
                    }
                    if let Some(slot) = queue.pop_front().and_then(|parcel| parcel.slot) {
                        slots.step(slot);
                    }
                }
            }
            moved |= port.traffic(to) != traffic;
            peer.debts -= u32::from(!peer.has_backlog());
            peer.has_backlog()
        });
        moved
    }

    pub fn is_sending(&mut self, which: &dyn Fn(ProcessId, ContextId) -> bool) -> bool {
        if self.has_backlog() {
            return true;
        }
        let Self { uncleared, port, slots, .. } = self;
        uncleared.iter().any(|(&(peer, _), send)| {
            which(port.process(peer), slots.get(send.slot).context.base()) && !port.is_gone(peer)
        })
    }

    /// The receiver has matched the message, or has discarded it.
    pub fn cleared(&mut self, peer: PeerId, serial: Serial, invitation: &[u8]) {
        let Uncleared { slot, withheld, .. } =
            self.uncleared.remove(&(peer, serial)).expect("a message is cleared once");
        self.settle_debt(peer);
        if let Some(data) = withheld {
            counters::SENDS_WITHHELD.add(1);
            if invitation.is_empty() || !self.place(peer, serial, slot, &data.data, invitation) {
                self.dispatch(peer, data, Precedence::Bulk);
            }
        }
        self.slots.step(slot);
    }

    /// Asks the receiver to discard a message, even one whose send is complete. That then waits for the verdict.
    pub fn recall(&mut self, id: SlotId, Receipt { peer, serial, context }: Receipt) {
        let slot = self.slots.get(id);
        if slot.stage == Stage::Complete && self.port.is_gone(peer) {
            // A send fails only if its receiver has ended without it.
            slot.status.cancelled = slot.error.take().is_some();
            return;
        }
        (slot.stage, slot.steps) = (Stage::Running, slot.steps + 1);
        self.recalled.insert((peer, serial), id);
        self.add_debt(peer);
        self.send_control(peer, protocol::CANCEL, context.get(), serial);
    }

    /// Ends the sends that wait for an answer from a peer that has ended.
    #[cold]
    pub fn write_off(&mut self, ended: PeerId) {
        for (_, send) in Vec::from_iter(self.uncleared.extract_if(|&(peer, _), _| peer == ended)) {
            self.settle_debt(ended);
            self.slots.get(send.slot).error = Some(has_ended(self.port.process(ended)));
            (0..=usize::from(send.withheld.is_some())).for_each(|_| self.slots.step(send.slot));
        }
        for (_, id) in Vec::from_iter(self.recalled.extract_if(|&(peer, _), _| peer == ended)) {
            self.settle_debt(ended);
            let slot = self.slots.get(id);
            slot.status.cancelled = slot.error.take().is_some();
            self.slots.step(id);
        }
    }

    pub fn take_verdict(&mut self, peer: PeerId, serial: Serial, is_cancelled: bool) {
        let slot = self.recalled.remove(&(peer, serial)).expect("a verdict was asked for");
        self.settle_debt(peer);
        self.slots.get(slot).status.cancelled = is_cancelled;
        self.slots.step(slot);
    }
}
