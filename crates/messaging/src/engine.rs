//! A process's lanes, and the calls on tickets.

use std::sync::atomic::AtomicBool;
use std::sync::{Arc, Mutex, OnceLock};
use std::time::Duration;

use tern_datatype::Buffer;
use tern_error::Result;
use tern_pmi::ProcessId;
use tern_system::sync::lock;
use tern_transport::{Host, LANES};

use crate::context::{ContextId, ContextPool, Owner, ReservedContext};
use crate::lane::{Lane, LaneId, stale_request};
use crate::request::{Completion, Stage, Status, Ticket};
use crate::task::Thread;
use crate::vigil::{Subject, Vigil};

pub struct Options {
    /// Whether the ranks on this host outnumber its cores.
    pub crowded: bool,
    /// How long a thread with a core of its own waits before it sleeps.
    pub spin: Duration,
}

/// What all the lanes share.
pub struct Commons {
    pub host: Arc<Host>,
    pub contexts: Arc<ContextPool>,
    pub options: Options,
    /// Set by a thread that goes to sleep, which the service thread must then wake for input from the network.
    pub has_sleeper: AtomicBool,
}

impl Commons {
    /// How long a debtor may be silent before it is first nudged. A nudge costs it a few microseconds; in a crowd it
    /// is most likely just waiting for a core.
    pub fn first_patience(&self) -> Duration {
        Duration::from_micros(if self.options.crowded { 2000 } else { 30 })
    }
}

pub struct Engine {
    lanes: [OnceLock<Arc<Lane>>; LANES],
    opening: Mutex<()>,
    pub(crate) commons: Arc<Commons>,
    pub(crate) vigil: Vigil,
}

impl Engine {
    pub fn new(host: Host, options: Options) -> Result<Arc<Self>> {
        tern_system::prepare_biased_locks();
        let (contexts, has_sleeper) = Default::default();
        let commons = Arc::new(Commons { host: Arc::new(host), contexts, options, has_sleeper });
        let engine = Self { lanes: Default::default(), opening: Mutex::default(), commons, vigil: Vigil::default() };
        engine.open_lane(LaneId::default())?;
        Ok(Arc::new(engine))
    }

    #[inline(always)]
    pub fn host(&self) -> &Host {
        &self.commons.host
    }

    #[inline(always)]
    pub fn is_crowded(&self) -> bool {
        self.commons.options.crowded
    }

    pub fn reserve_context(&self) -> Result<ReservedContext> {
        self.commons.contexts.reserve()
    }

    pub(crate) fn open_lane(&self, id: LaneId) -> Result<&Arc<Lane>> {
        let place = &self.lanes[id.number() as usize];
        if let Some(lane) = place.get() {
            return Ok(lane);
        }
        let _only_opener = lock(&self.opening);
        if place.get().is_none() {
            let lane = Arc::new(Lane::new(id, self.commons.clone())?);
            return Ok(place.get_or_init(|| lane));
        }
        Ok(place.get().expect("it was set"))
    }

    pub(crate) fn open_lanes(&self) -> impl Iterator<Item = &Lane> {
        self.lanes.iter().filter_map(|lane| lane.get().map(Arc::as_ref))
    }

    #[inline(always)]
    pub(crate) fn lane(&self, id: LaneId) -> Option<&Lane> {
        self.lanes[id.number() as usize].get().map(Arc::as_ref)
    }

    fn lane_of(&self, ticket: Ticket) -> Result<&Lane> {
        self.lane(ticket.lane()).ok_or_else(stale_request)
    }

    /// For waiting on `id`. Lane 0 is always open.
    #[inline(always)]
    pub(crate) fn lane_or_first(&self, id: LaneId) -> &Lane {
        self.lane(id).or_else(|| self.lane(LaneId::default())).expect("`new` opens it")
    }

    /// The operation's completion, if it has one; this makes no progress. Unless `keep` is set, it ends the ticket.
    #[inline(always)]
    pub fn completion(&self, ticket: Ticket, keep: bool) -> Option<Completion> {
        match self.lane(ticket.lane()) {
            Some(lane) => lane.state.lock().completion(ticket.slot(), keep),
            None => Some(Completion::failed(Status::EMPTY, stale_request(), None)),
        }
    }

    /// Whether [`completion`](Self::completion) would give something.
    #[inline]
    pub fn is_complete(&self, ticket: Ticket) -> bool {
        self.lane(ticket.lane()).is_none_or(|lane| lane.state.lock().slots.stage(ticket.slot()) != Stage::Running)
    }

    #[inline(always)]
    pub fn wait(&self, ticket: Ticket) -> Completion {
        if let Some(lane) = self.lane(ticket.lane()) {
            let mut state = lane.state.lock();
            // One frame is often all that is missing, as in a stream.
            if state.slots.stage(ticket.slot()) == Stage::Running {
                state.step();
            }
            if let Some(completion) = state.completion(ticket.slot(), false) {
                return completion;
            }
        }
        self.wait_longer(ticket)
    }

    #[inline(never)]
    fn wait_longer(&self, ticket: Ticket) -> Completion {
        self.wait_for(Subject::Request(ticket.slot()), ticket.lane(), || self.completion(ticket, false))
    }

    /// Lets the operation finish with nobody to take its completion.
    pub fn detach(&self, ticket: Ticket) -> Result<()> {
        let mut state = self.lane_of(ticket)?.state.lock();
        match state.slots.stage(ticket.slot()) {
            Stage::Running => state.slots.get(ticket.slot()).stage = Stage::Detached,
            Stage::Complete => state.slots.abandon(ticket.slot()),
            _ => return Err(stale_request()),
        }
        Ok(())
    }

    /// Tries to cancel a send or a receive. Its status will tell whether that succeeded.
    pub fn cancel(&self, ticket: Ticket) -> Result<()> {
        let mut state = self.lane_of(ticket)?.state.lock();
        let (slot, stage) = (ticket.slot(), state.slots.stage(ticket.slot()));
        if !matches!(stage, Stage::Running | Stage::Complete) {
            return Err(stale_request());
        }
        match state.slots.get(slot).receipt.take() {
            Some(receipt) => state.recall(slot, receipt),
            None if stage == Stage::Running => state.withdraw(slot),
            None => {}
        }
        self.wake();
        Ok(())
    }

    /// Receives a message that [`Channel::probe_and_hold`](crate::Channel::probe_and_hold) has set aside. Its ticket
    /// then names the receive.
    pub fn receive_held(&self, message: Ticket, into: Buffer) -> Result<()> {
        self.lane_of(message)?.state.lock().receive_held(message.slot(), into)
    }

    pub fn owner(&self, ticket: Ticket) -> Option<Owner> {
        let mut state = self.lane(ticket.lane())?.state.lock();
        let is_live = state.slots.stage(ticket.slot()) != Stage::Vacant;
        let context = is_live.then(|| state.slots.get(ticket.slot()).context)?;
        state.owner(context)
    }

    /// Makes this process's waiting threads look at their conditions again.
    #[inline]
    pub fn wake(&self) {
        self.host().presence().bell.ring();
    }

    /// Waits until everything that this process has started to send has left it.
    pub fn flush(&self) {
        self.finish_sends(|_, _| false);
    }

    /// As [`flush`](Self::flush), and also waits for the match of the sends, to peers that are still there, that
    /// `which` picks by their destination and their context here.
    pub fn finish_sends(&self, which: impl Fn(ProcessId, ContextId) -> bool) {
        for lane in self.open_lanes() {
            self.wait_until(lane.id, || (!lane.state.lock().is_sending(&which)).then_some(()));
        }
    }

    /// Whether any send still waits to be matched.
    pub fn has_uncleared_sends(&self) -> bool {
        self.open_lanes().any(|lane| !lane.state.lock().uncleared.is_empty())
    }

    /// Waits until all that has left this process would arrive even if it ended now.
    pub fn await_delivery(&self) {
        for lane in self.open_lanes() {
            self.poll_until(|| lane.state.lock().port.is_delivered());
        }
    }

    /// For a condition that rings no bell, and does not need the service thread.
    pub(crate) fn poll_until(&self, holds: impl Fn() -> bool) {
        let mut pause = Duration::from_micros(20);
        while !holds() {
            if self.open_lanes().filter(|lane| lane.state.lock().drain()).count() == 0 {
                std::thread::sleep(pause);
                pause = (2 * pause).min(Duration::from_millis(5));
            }
        }
    }

    /// Waits until everything that peers have already sent, or been cleared to send, has been handled.
    pub fn settle(&self) {
        for lane in self.open_lanes() {
            self.wait_until(lane.id, || {
                let mut state = lane.state.lock();
                (!state.drain() && !state.is_receiving() && state.backlogged.is_empty()).then_some(())
            });
        }
    }

    /// Frees what is kept for processes of other jobs that have ended.
    pub fn forget_spent_peers(&self) {
        for lane in self.open_lanes() {
            let mut state = lane.state.lock();
            state.drain();
            state.forget_spent_peers();
        }
    }

    /// Drops the unfinished tasks, which may own channels and through them this engine, and tells peers.
    pub fn shut_down(&self) {
        for lane in self.open_lanes() {
            lane.run_tasks(Thread::Application);
            let tasks = std::mem::take(&mut lane.state.lock().tasks);
            drop(tasks);
        }
        // Closing a socket that has unread input would discard the output that is still on its way.
        self.poll_until(|| self.open_lanes().filter(|lane| !lane.state.lock().port.hang_up()).count() == 0);
        self.host().depart();
    }
}
