//! The commonest cases of sending, receiving and completing, with nothing else in their way.
//!
//! Each gives `None`, having changed nothing, unless the lane favours this thread and everything is in place. Keeping
//! every other case out of these functions is what keeps their values in registers.

use std::hint::spin_loop;

use tern_datatype::Buffer;
use tern_system::Guard;
use tern_transport::{Label, PeerId, Skimmed};

use crate::channel::Channel;
use crate::context::{Context, ContextId, Plane};
use crate::engine::Engine;
use crate::inbound::store;
use crate::lane::{LaneId, State};
use crate::matching::Pattern;
use crate::protocol::{self, CREDIT_BATCH, price};
use crate::request::{Receipt, Stage, Status, Ticket};

/// How often a blocking receive looks for its message before it posts a request: about a microsecond.
const SPINS_BEFORE_POSTING: u32 = 48;

impl Channel {
    /// A standard-mode send of the application's, of data that fits in a cache line.
    #[inline(always)]
    pub fn try_send(&self, to: u32, tag: u32, data: &[u8]) -> Option<()> {
        let mut state = self.lane.state.lock_if_favoured()?;
        let (peer, envelope) = self.known_address(Plane::Application, to, tag)?;
        state.send_in_a_line(peer, envelope, data).map(drop)
    }

    /// See [`start_cancellable_send`](Self::start_cancellable_send).
    #[inline(always)]
    pub fn try_start_send(&self, to: u32, tag: u32, data: &[u8]) -> Option<Ticket> {
        let mut state = self.lane.state.lock_if_favoured()?;
        let (peer, envelope) = self.known_address(Plane::Application, to, tag)?;
        let slot = state.slots.first_vacant()?;
        let serial = state.send_in_a_line(peer, envelope, data)?;
        state.slots.open_complete(slot, self.context, Receipt::new(peer, envelope, serial));
        Some(self.ticket(slot))
    }

    #[inline(always)]
    pub fn try_start_receive(&self, wanted: Pattern, into: Buffer) -> Option<Ticket> {
        let mut state = self.lane.state.lock_if_favoured()?;
        let slot = state.slots.first_vacant()?;
        let queues = state.queues(self.context.on(Plane::Application));
        if !queues.unexpected.is_empty() || !queues.posted.push_within_capacity(wanted, slot) {
            return None;
        }
        state.slots.occupy(slot, self.context, into);
        Some(self.ticket(slot))
    }

    /// Receives a short message into contiguous memory with no request, if it has come or comes very soon.
    #[inline(always)]
    pub fn try_receive(&self, plane: Plane, wanted: Pattern, into: &Buffer) -> Option<Status> {
        into.as_contiguous()?;
        let (context, state) = (self.context.on(plane), &mut *self.lane.state.lock_if_favoured()?);
        self.lane.polls.bump();
        let queues = state.queues(context);
        if !queues.unexpected.is_empty() {
            return state.receive_short_arrival(context, wanted, into.clone());
        }
        if !queues.posted.is_empty() || !state.backlogged.is_empty() {
            return None;
        }
        let (mut taken, mut spins) = (None, if self.engine.is_crowded() { 0 } else { SPINS_BEFORE_POSTING });
        loop {
            let found = state.port.skim(
                #[inline(always)]
                |peer, kind, Label { word, key }, payload| {
                    let is_it = kind == protocol::SHORT && word == context.0 && wanted.accepts(Pattern(key));
                    if !is_it || payload.len() > into.len() {
                        return None;
                    }
                    store(into, 0, payload);
                    taken = Some((peer, Status::of(Pattern(key), payload.len())));
                    Some(false)
                },
            );
            if found != Skimmed::Nothing || spins == 0 {
                break;
            }
            spins -= 1;
            spin_loop();
        }
        let (peer, status) = taken?;
        state.count_short(peer, status.bytes);
        Some(status)
    }
}

impl State {
    /// Gives the short messages at the front of the promoted pairs to the oldest receives, while those are theirs.
    #[inline(never)]
    pub fn skim(&mut self) -> Skimmed {
        let Self { port, contexts, slots, peers, .. } = self;
        port.skim(
            #[inline(always)]
            |peer: PeerId, kind, Label { word, key }, payload: &[u8]| {
                let (context, peer) = (ContextId(word), peers.get_mut(peer.index())?);
                let is_open = |it: &&mut Context| kind == protocol::SHORT && it.id == context.base();
                let posted = &mut contexts.get_mut(context.index()).filter(is_open)?.planes[context.plane()].posted;
                let slot = slots.get(*posted.oldest_if(Pattern(key))?);
                let (start, earned) = (slot.buffer.as_contiguous()?, peer.earned + price(payload.len()));
                if slot.stage != Stage::Running || payload.len() > slot.buffer.len() || earned >= CREDIT_BATCH {
                    return None;
                }
                // SAFETY: a receive's buffer stays valid until it completes, and has room.
                unsafe { tern_system::cache::copy(payload.as_ptr(), start, payload.len()) };
                (slot.stage, slot.status) = (Stage::Complete, Status::of(Pattern(key), payload.len()));
                (peer.arrived, peer.earned) = (peer.arrived + 1, earned);
                posted.remove_oldest();
                Some(!posted.is_empty())
            },
        )
    }
}

/// Holds one lane, to take many completions in a row.
pub struct Reaper<'a> {
    lane: LaneId,
    state: Guard<'a, State>,
}

impl Engine {
    #[inline(always)]
    pub fn reaper(&self, first: Ticket) -> Option<Reaper<'_>> {
        let lane = self.lane(first.lane())?;
        lane.polls.bump();
        Some(Reaper { lane: first.lane(), state: lane.state.lock_if_favoured()? })
    }
}

impl Reaper<'_> {
    /// Ends the ticket, if its operation has succeeded or needs only a message that has come.
    #[inline(always)]
    pub fn reap(&mut self, ticket: Ticket) -> Option<Status> {
        if ticket.lane() != self.lane {
            return None;
        }
        if self.state.slots.stage(ticket.slot()) == Stage::Running {
            self.state.skim();
        }
        self.state.slots.take_success(ticket.slot())
    }
}
