//! The receiver's half of the protocols.

use smallvec::SmallVec;
use tern_datatype::Buffer;
use tern_error::{Error, Result, error};
use tern_system::cache;
use tern_transport::{Exposure, Frame, PeerId};

use crate::context::ContextId;
use crate::lane::State;
use crate::matching::Pattern;
use crate::protocol::{self, CREDIT_BATCH, Serial, Start, price};
use crate::request::{SlotId, Stage, Status};

/// A message that has not been given to a receive.
pub struct Arrival {
    peer: PeerId,
    serial: Serial,
    body: Body,
}

enum Body {
    Short(SmallVec<[u8; 24]>),
    /// If it is eager, its data gathers in an [`Incoming`].
    Long(Start),
}

/// A long message whose data is under way, or has come before its receive.
pub struct Incoming {
    length: usize,
    arrived: usize,
    sink: Sink,
    /// Held while the sender may write to the receive.
    _exposure: Option<Exposure>,
}

enum Sink {
    Stash(Vec<u8>),
    Receive(SlotId),
    Nowhere,
}

impl Arrival {
    pub fn length(&self) -> usize {
        match &self.body {
            Body::Short(data) => data.len(),
            Body::Long(start) => start.length,
        }
    }
}

#[inline(always)]
pub fn envelope(frame: &Frame) -> (ContextId, Pattern) {
    (ContextId(frame.label.word), Pattern(frame.label.key))
}

/// Stores what fits of `bytes`, which lie at `offset` in their message.
#[inline(always)]
pub fn store(buffer: &Buffer, offset: usize, bytes: &[u8]) {
    let length = bytes.len().min(buffer.len().saturating_sub(offset));
    if length > 0 {
        // SAFETY: a receive's buffer stays valid until it completes, and the range is within it.
        unsafe { buffer.unpack(offset, bytes.as_ptr(), length) };
    }
}

/// As [`store`]. A one-way flow soon fills more memory than a cache holds, while an exchange reuses its buffers.
#[inline(always)]
fn store_payload(buffer: &Buffer, offset: usize, frame: &Frame) {
    let bytes = frame.payload();
    match buffer.as_contiguous().filter(|_| frame.is_from_inbox() && offset + bytes.len() <= buffer.len()) {
        // SAFETY: as in `store`.
        Some(start) => unsafe { cache::copy_to_cold(bytes.as_ptr(), start.wrapping_add(offset), bytes.len()) },
        None => store(buffer, offset, bytes),
    }
}

#[cold]
pub fn truncation(envelope: Pattern, length: usize, room: usize) -> Error {
    let (source, tag) = (envelope.source(), envelope.tag());
    error!(Truncate, "the message from rank {source} with tag {tag} has {length} bytes, but the buffer holds {room}")
}

#[cold]
fn mismatch(envelope: Pattern, length: usize) -> Error {
    let (source, tag) = (envelope.source(), envelope.tag());
    error!(Type, "the message from rank {source} with tag {tag} has {length} bytes, which end inside a basic element")
}

impl State {
    #[inline(always)]
    pub fn handle(&mut self, frame: Frame) {
        let (context, envelope) = envelope(&frame);
        if frame.kind() == protocol::SHORT
            && let Some(slot) = self.take_receive(context, envelope)
        {
            let (peer, length) = (frame.peer, frame.payload().len());
            self.deliver_short(slot, envelope, length, |buffer| store_payload(buffer, 0, &frame));
            self.port.release(frame);
            self.count_short(peer, length);
        } else {
            self.handle_other(frame);
        }
    }

    /// For a short message that has gone straight to its receive.
    #[inline(always)]
    pub fn count_short(&mut self, peer: PeerId, length: usize) {
        self.count_arrival(peer);
        self.repay(peer, length);
    }

    /// Gives the message's serial number.
    #[inline(always)]
    fn count_arrival(&mut self, peer: PeerId) -> Serial {
        let peer = self.peer(peer);
        peer.arrived += 1;
        peer.arrived
    }

    #[inline(never)]
    fn handle_other(&mut self, frame: Frame) {
        let (peer, label, payload) = (frame.peer, frame.label, frame.payload());
        let (context, envelope) = envelope(&frame);
        match frame.kind() {
            protocol::SHORT => {
                let serial = self.count_arrival(peer);
                self.keep(
                    context,
                    envelope,
                    Arrival { peer, serial, body: Body::Short(SmallVec::from_slice(payload)) },
                );
            }
            protocol::START => self.begin(context, envelope, peer, Start::from_bytes(payload)),
            protocol::DATA => self.take_fragment(&frame),
            protocol::CLEAR => self.cleared(peer, label.key, payload),
            protocol::PLACED => self.take_placed(peer, label.key),
            protocol::TRANSFERRED => self.end_transfer(peer, label),
            protocol::CREDIT => self.peer(peer).credit += label.word as usize,
            protocol::CANCEL => self.give_back(context, peer, label.key),
            protocol::VERDICT => self.take_verdict(peer, label.key, label.word == 1),
            protocol::ACTIVE => self.handle_active(peer, label, payload),
            kind => panic!("a frame of the unknown kind {kind} came from {}", self.port.process(peer)),
        }
        self.port.release(frame);
    }

    #[inline(always)]
    fn take_receive(&mut self, context: ContextId, envelope: Pattern) -> Option<SlotId> {
        if !self.admit(context) {
            return None;
        }
        let posted = &mut self.queues(context).posted;
        let position = posted.find_receive(envelope)?;
        Some(posted.remove(position).1)
    }

    #[inline(always)]
    fn keep(&mut self, context: ContextId, envelope: Pattern, arrival: Arrival) {
        if self.admit(context) {
            self.queues(context).unexpected.push(envelope, arrival);
        } else {
            self.discard(arrival);
        }
    }

    fn begin(&mut self, context: ContextId, envelope: Pattern, peer: PeerId, start: Start) {
        let serial = self.count_arrival(peer);
        if start.eager {
            self.expect(peer, serial, start, Sink::Stash(Vec::new()), None);
        }
        let arrival = Arrival { peer, serial, body: Body::Long(start) };
        match self.take_receive(context, envelope) {
            Some(slot) => self.deliver(slot, envelope, arrival),
            None => self.keep(context, envelope, arrival),
        }
    }

    /// At least one `DATA` frame follows, even for an empty message.
    fn expect(&mut self, peer: PeerId, serial: Serial, start: Start, sink: Sink, _exposure: Option<Exposure>) {
        let arrived = if start.length == 0 { usize::MAX } else { 0 };
        self.incoming.insert((peer, serial), Incoming { length: start.length, arrived, sink, _exposure });
        self.add_debt(peer);
    }

    fn take_fragment(&mut self, frame: &Frame) {
        let (peer, serial, bytes) = (frame.peer, frame.label.key, frame.payload());
        let incoming = self.incoming.get_mut(&(peer, serial)).expect("DATA follows a START");
        match &mut incoming.sink {
            Sink::Receive(slot) => {
                let buffer = &self.slots.get(*slot).buffer;
                let place = buffer.as_contiguous().map(|start| start.wrapping_add(incoming.arrived));
                if place.is_none_or(|place| place.cast_const() != bytes.as_ptr()) {
                    store_payload(buffer, incoming.arrived, frame);
                }
                if let Some(place) = place {
                    let room = buffer.len().saturating_sub(incoming.arrived.saturating_add(bytes.len()));
                    // SAFETY: the receive does not complete before the whole message has come.
                    unsafe { self.port.aim(frame, place.wrapping_add(bytes.len()), room) };
                }
            }
            Sink::Stash(stash) => {
                stash.reserve_exact(incoming.length - stash.len());
                stash.extend_from_slice(bytes);
            }
            Sink::Nowhere => {}
        }
        incoming.arrived = if bytes.is_empty() { 0 } else { incoming.arrived + bytes.len() };
        if incoming.arrived == incoming.length {
            self.settle_debt(peer);
            self.finish_if_whole(peer, serial);
        }
    }

    fn take_placed(&mut self, peer: PeerId, serial: Serial) {
        let incoming = self.incoming.get_mut(&(peer, serial)).expect("PLACED follows a START");
        incoming.arrived = incoming.length;
        self.settle_debt(peer);
        self.finish_if_whole(peer, serial);
    }

    /// Whether data is under way from a peer that is still there.
    pub fn is_receiving(&self) -> bool {
        self.incoming.iter().any(|(&(peer, _), it)| it.arrived != it.length && !self.port.is_gone(peer))
    }

    fn finish_if_whole(&mut self, peer: PeerId, serial: Serial) {
        let incoming = &self.incoming[&(peer, serial)];
        match incoming.sink {
            _ if incoming.arrived != incoming.length => return,
            Sink::Stash(_) => return,
            Sink::Receive(slot) => self.slots.step(slot),
            Sink::Nowhere => {}
        }
        self.incoming.remove(&(peer, serial));
    }

    #[inline(always)]
    fn record(&mut self, id: SlotId, envelope: Pattern, length: usize) {
        let slot = self.slots.get(id);
        slot.status = Status::of(envelope, length.min(slot.buffer.len()));
        if length > slot.buffer.len() {
            slot.error = Some(truncation(envelope, length, slot.buffer.len()));
        } else if slot.buffer.splits_element(length) {
            slot.error = Some(mismatch(envelope, length));
        }
    }

    #[inline(always)]
    fn deliver_short(&mut self, slot: SlotId, envelope: Pattern, length: usize, fill: impl FnOnce(&Buffer)) {
        self.record(slot, envelope, length);
        fill(&self.slots.get(slot).buffer);
        self.slots.step(slot);
    }

    #[inline(never)]
    pub fn deliver(&mut self, slot: SlotId, envelope: Pattern, Arrival { peer, serial, body }: Arrival) {
        match body {
            Body::Short(data) => {
                self.deliver_short(slot, envelope, data.len(), |buffer| store(buffer, 0, &data));
                self.repay(peer, data.len());
            }
            Body::Long(start) => {
                self.record(slot, envelope, start.length);
                self.accept(peer, serial, start, Sink::Receive(slot));
            }
        }
    }

    /// Lets the sender of a message that nobody will receive complete.
    #[cold]
    pub fn discard(&mut self, Arrival { peer, serial, body }: Arrival) {
        match body {
            Body::Short(data) => self.repay(peer, data.len()),
            Body::Long(start) => self.accept(peer, serial, start, Sink::Nowhere),
        }
    }

    fn accept(&mut self, peer: PeerId, serial: Serial, start: Start, sink: Sink) {
        let exposure = match sink {
            Sink::Receive(slot) if !start.eager && self.port.prefers_verbs(peer) => {
                self.invite(peer, serial, slot, start.length)
            }
            _ => None,
        };
        if start.wants_clear && exposure.is_none() {
            self.send_control(peer, protocol::CLEAR, 0, serial);
        }
        if start.eager {
            self.redirect(peer, serial, start, sink);
        } else {
            self.expect(peer, serial, start, sink, exposure);
        }
    }

    /// Sends an eager message's data, past and future, to `sink`.
    fn redirect(&mut self, peer: PeerId, serial: Serial, start: Start, sink: Sink) {
        let incoming = self.incoming.get_mut(&(peer, serial)).expect("an eager message is expected at once");
        if let (Sink::Stash(stash), Sink::Receive(slot)) = (&incoming.sink, &sink) {
            store(&self.slots.get(*slot).buffer, 0, stash);
        }
        incoming.sink = sink;
        self.finish_if_whole(peer, serial);
        self.repay(peer, start.length);
    }

    #[cold]
    fn give_back(&mut self, context: ContextId, peer: PeerId, serial: Serial) {
        let is_it = |arrival: &Arrival| (arrival.peer, arrival.serial) == (peer, serial);
        let position = self.admit(context).then(|| self.queues(context).unexpected.position(is_it)).flatten();
        if let Some(position) = position {
            let (_, arrival) = self.queues(context).unexpected.remove(position);
            self.discard(arrival);
        }
        self.send_control(peer, protocol::VERDICT, position.is_some().into(), serial);
    }

    /// Notes that an eager message takes no more room here.
    #[inline(always)]
    pub fn repay(&mut self, id: PeerId, length: usize) {
        let peer = self.peer(id);
        peer.earned += price(length);
        if peer.earned >= CREDIT_BATCH {
            self.return_credit(id);
        }
    }

    #[cold]
    fn return_credit(&mut self, id: PeerId) {
        let earned = std::mem::take(&mut self.peer(id).earned);
        self.send_control(id, protocol::CREDIT, earned as u32, 0);
    }

    #[inline(always)]
    pub fn start_receive(&mut self, context: ContextId, wanted: Pattern, into: Buffer) -> Result<SlotId> {
        let slot = self.slots.open(context, into)?;
        let queues = self.queues(context);
        match queues.unexpected.find_message(wanted) {
            None => queues.posted.push(wanted, slot),
            Some(position) => {
                let (envelope, arrival) = queues.unexpected.remove(position);
                self.deliver(slot, envelope, arrival);
            }
        }
        Ok(slot)
    }

    /// Receives the oldest unexpected message that `wanted` accepts, if it is short and fits.
    #[inline(never)]
    pub fn receive_short_arrival(&mut self, context: ContextId, wanted: Pattern, into: Buffer) -> Option<Status> {
        let unexpected = &mut self.queues(context).unexpected;
        let position = unexpected.find_message(wanted)?;
        let (envelope, &Arrival { peer, body: Body::Short(ref data), .. }) = unexpected.get(position) else {
            return None;
        };
        let length = Some(data.len()).filter(|&length| length <= into.len())?;
        store(&into, 0, data);
        unexpected.remove(position);
        self.repay(peer, length);
        Some(Status::of(envelope, length))
    }

    /// Withdraws a receive that has not been matched.
    pub fn withdraw(&mut self, slot: SlotId) {
        let context = self.slots.get(slot).context;
        let posted = &mut self.queues(context).posted;
        if let Some(position) = posted.position(|&posted| posted == slot) {
            posted.remove(position);
            self.slots.get(slot).status = Status { cancelled: true, ..Status::EMPTY };
            self.slots.step(slot);
        }
    }

    pub fn probe(&mut self, context: ContextId, wanted: Pattern) -> Option<Status> {
        let unexpected = &mut self.queues(context).unexpected;
        let position = unexpected.find_message(wanted)?;
        let (envelope, arrival) = unexpected.get(position);
        Some(Status::of(envelope, arrival.length()))
    }

    /// Sets the message aside in a slot, where only [`receive_held`](Self::receive_held) finds it.
    pub fn probe_and_hold(&mut self, context: ContextId, wanted: Pattern) -> Option<Result<(SlotId, Status)>> {
        let position = self.queues(context).unexpected.find_message(wanted)?;
        Some(self.slots.open(context, Buffer::empty()).map(|id| {
            let (envelope, arrival) = self.queues(context).unexpected.remove(position);
            let slot = self.slots.get(id);
            (slot.stage, slot.status) = (Stage::Held, Status::of(envelope, arrival.length()));
            slot.held = Some(Box::new(arrival));
            (id, slot.status)
        }))
    }

    pub fn receive_held(&mut self, id: SlotId, into: Buffer) -> Result<()> {
        if self.slots.stage(id) != Stage::Held {
            return Err(error!(Request, "the message has been received, or was never one"));
        }
        let slot = self.slots.get(id);
        (slot.stage, slot.buffer) = (Stage::Running, into);
        let (envelope, arrival) = (Pattern::exact(slot.status.source, slot.status.tag), slot.held.take());
        self.deliver(id, envelope, *arrival.expect("a held slot has a message"));
        Ok(())
    }
}
