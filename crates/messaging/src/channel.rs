//! Sending and receiving within a group of processes.

use std::any::Any;
use std::pin::{Pin, pin};
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, Weak};
use std::task::{self, Poll};
use std::time::Instant;

use tern_datatype::Buffer;
use tern_error::{Class, Error, Result};
use tern_pmi::ProcessId;
use tern_transport::{Label, PeerId};

use crate::active::{Active, Handler};
use crate::context::{ContextId, Party, Plane, ReservedContext};
use crate::engine::Engine;
use crate::lane::{Lane, LaneId, State};
use crate::matching::Pattern;
use crate::protocol::Mode;
use crate::request::{Completion, Receipt, SlotId, Stage, Status, Ticket};
use crate::task::{Task, Thread};
use crate::vigil::Subject;

/// About as much memory as the credit for eager messages.
const MOST_QUEUED: usize = 16 << 10;

/// The processes that a channel's ranks name.
pub trait Members: Send + Sync {
    fn size(&self) -> u32;
    fn process(&self, rank: u32) -> ProcessId;
}

impl Members for Vec<ProcessId> {
    fn size(&self) -> u32 {
        self.len() as u32
    }

    fn process(&self, rank: u32) -> ProcessId {
        self[rank as usize]
    }
}

/// Each member's own number for a channel's context.
#[derive(Clone)]
pub enum Contexts {
    Same(ContextId),
    Each(Arc<[ContextId]>),
}

impl Contexts {
    pub fn new(mut each: impl Iterator<Item = ContextId> + Clone) -> Self {
        let (all, first) = (each.clone(), each.next().unwrap_or_default());
        if each.all(|id| id == first) { Self::Same(first) } else { Self::Each(all.collect()) }
    }

    #[inline]
    pub fn of(&self, rank: u32) -> ContextId {
        match self {
            Self::Same(id) => *id,
            Self::Each(ids) => ids[rank as usize],
        }
    }
}

/// Every [`Buffer`] that is given to a channel must stay valid until its operation completes.
pub struct Channel {
    pub(crate) lane: Arc<Lane>,
    pub(crate) context: ContextId,
    /// What this process calls itself in envelopes. It need not be one of `members`.
    rank: u32,
    /// By rank: the peer and its context, or 0 before first use. Written only with the lane locked.
    routes: Box<[AtomicU64]>,
    pub(crate) engine: Arc<Engine>,
    members: Arc<dyn Members>,
    contexts: Contexts,
    /// `None` in a view.
    reservation: Option<ReservedContext>,
}

impl Channel {
    pub fn new(
        engine: Arc<Engine>,
        lane: LaneId,
        context: ReservedContext,
        rank: u32,
        members: Box<dyn Members>,
        contexts: Contexts,
    ) -> Result<Self> {
        let lane = engine.open_lane(lane)?.clone();
        let mut channel = Self::on(engine, lane, context.id(), rank, members, contexts);
        let mut state = channel.lane.state.lock();
        state.open_context(context.id());
        let party = Party { members: channel.members.clone(), first_context: channel.contexts.of(0) };
        state.contexts[context.id().index()].party = Some(party);
        drop(state);
        channel.reservation = Some(context);
        Ok(channel)
    }

    /// The same context, seen as reaching other members. The view must not outlive `self`.
    pub fn view(&self, rank: u32, members: Box<dyn Members>, contexts: Contexts) -> Self {
        Self::on(self.engine.clone(), self.lane.clone(), self.context, rank, members, contexts)
    }

    /// A [`view`](Self::view) of some of the members, among which this process has the place `rank`.
    pub fn subset(&self, rank: u32, ranks: &[u32]) -> Self {
        let members: Vec<_> = ranks.iter().map(|&rank| self.process(rank)).collect();
        self.view(rank, Box::new(members), Contexts::new(ranks.iter().map(|&rank| self.contexts.of(rank))))
    }

    fn on(
        engine: Arc<Engine>,
        lane: Arc<Lane>,
        context: ContextId,
        rank: u32,
        members: Box<dyn Members>,
        contexts: Contexts,
    ) -> Self {
        let routes = (0..members.size()).map(|_| AtomicU64::new(0)).collect();
        Self { lane, context, rank, routes, engine, members: members.into(), contexts, reservation: None }
    }

    #[inline(always)]
    pub fn engine(&self) -> &Arc<Engine> {
        &self.engine
    }

    #[inline(always)]
    pub fn lane(&self) -> LaneId {
        self.lane.id
    }

    #[inline(always)]
    pub fn rank(&self) -> u32 {
        self.rank
    }

    /// The number of members.
    #[inline(always)]
    pub fn size(&self) -> u32 {
        self.routes.len() as u32
    }

    pub fn process(&self, rank: u32) -> ProcessId {
        self.members.process(rank)
    }

    pub fn contexts(&self) -> &Contexts {
        &self.contexts
    }

    /// Names what failed operations will report as their owner.
    pub fn set_owner(&self, owner: Weak<dyn Any + Send + Sync>) {
        self.lane.state.lock().contexts[self.context.index()].owner = Some(owner);
    }

    /// Active messages that come before this call are lost. The handler must not own the channel.
    pub fn set_handler(&self, handler: Arc<dyn Handler>) {
        self.lane.state.lock().contexts[self.context.index()].handler = Some(handler);
    }

    #[inline(always)]
    pub(crate) fn route(&self, state: &mut State, to: u32) -> Result<(PeerId, ContextId)> {
        let route = match self.routes[to as usize].load(Relaxed) {
            0 => self.find_route(state, to)?,
            known => known,
        };
        Ok((PeerId(route as u32), ContextId((route >> 32) as u32)))
    }

    /// Connects now, rather than on first use.
    pub fn connect(&self, to: u32) -> Result<()> {
        self.route(&mut self.lane.state.lock(), to).map(drop)
    }

    /// Whether the member has finalized, or cannot be reached.
    pub fn is_gone(&self, rank: u32) -> bool {
        let mut state = self.lane.state.lock();
        self.route(&mut state, rank).map_or(true, |(peer, _)| state.port.is_gone(peer))
    }

    #[cold]
    fn find_route(&self, state: &mut State, to: u32) -> Result<u64> {
        let route = u64::from(state.route_to(self.process(to))?.0) | u64::from(self.contexts.of(to).0) << 32;
        self.routes[to as usize].store(route, Relaxed);
        Ok(route)
    }

    #[inline(always)]
    pub(crate) fn ticket(&self, slot: SlotId) -> Ticket {
        Ticket::new(self.lane.id, slot)
    }

    /// Gives no ticket for a send that is already complete.
    #[inline(always)]
    fn ticket_unless_complete(&self, state: &mut State, slot: SlotId) -> Option<Ticket> {
        if state.slots.stage(slot) == Stage::Complete {
            state.slots.close(slot);
            return None;
        }
        Some(self.ticket(slot))
    }

    #[inline(always)]
    fn address(&self, state: &mut State, plane: Plane, to: u32, tag: u32) -> Result<(PeerId, Label)> {
        self.route(state, to).map(|_| self.known_address(plane, to, tag).expect("the route has been found"))
    }

    /// For a member that has been sent to before. The lane must be locked.
    #[inline(always)]
    pub(crate) fn known_address(&self, plane: Plane, to: u32, tag: u32) -> Option<(PeerId, Label)> {
        let route = self.routes.get(to as usize).map(|route| route.load(Relaxed)).filter(|&route| route != 0)?;
        let word = ContextId((route >> 32) as u32).on(plane).0;
        Some((PeerId(route as u32), Label { word, key: Pattern::exact(self.rank, tag).0 }))
    }

    /// Starts a send, and gives no ticket if that has completed it.
    #[inline(always)]
    pub fn start_send(&self, plane: Plane, to: u32, tag: u32, data: Buffer, mode: Mode) -> Result<Option<Ticket>> {
        let mut state = self.lane.state.lock();
        let (peer, envelope) = self.address(&mut state, plane, to, tag)?;
        if mode == Mode::Standard && state.send_at_once(peer, envelope, &data).is_some() {
            return Ok(None);
        }
        let slot = state.start_send(peer, envelope, data, mode, self.context.on(plane))?;
        Ok(self.ticket_unless_complete(&mut state, slot))
    }

    /// Starts one of the application's sends, which can be cancelled for as long as it has the ticket.
    #[inline(always)]
    pub fn start_cancellable_send(&self, to: u32, tag: u32, data: Buffer, mode: Mode) -> Result<Ticket> {
        let mut state = self.lane.state.lock();
        let (peer, envelope) = self.address(&mut state, Plane::Application, to, tag)?;
        let slot = state.slots.vacancy()?;
        if mode == Mode::Standard
            && let Some(serial) = state.send_at_once(peer, envelope, &data)
        {
            state.slots.open_complete(slot, self.context, Receipt::new(peer, envelope, serial));
            return Ok(self.ticket(slot));
        }
        Ok(self.ticket(state.start_send(peer, envelope, data, mode, self.context)?))
    }

    /// A second ticket for such a send. It is complete from the start, and takes over the right to cancel.
    pub fn split_ticket(&self, send: Ticket) -> Result<Ticket> {
        let slots = &mut self.lane.state.lock().slots;
        let receipt = slots.get(send.slot()).receipt.take().expect("the send has just been started");
        let slot = slots.vacancy()?;
        slots.open_complete(slot, self.context, receipt);
        Ok(self.ticket(slot))
    }

    /// See [`Engine::finish_sends`].
    pub fn finish_sends(&self) {
        self.engine.finish_sends(|_, context| context == self.context);
    }

    /// [`Engine::wait`], out of line.
    #[inline(never)]
    pub fn finish(&self, ticket: Ticket) -> Completion {
        self.engine.wait(ticket)
    }

    #[inline(always)]
    pub fn start_receive(&self, plane: Plane, wanted: Pattern, into: Buffer) -> Result<Ticket> {
        Ok(self.ticket(self.lane.state.lock().start_receive(self.context.on(plane), wanted, into)?))
    }

    #[inline(always)]
    pub fn receive(&self, plane: Plane, wanted: Pattern, into: Buffer) -> Completion {
        match self.try_receive(plane, wanted, &into) {
            Some(status) => Completion::of(status),
            None => self
                .start_receive(plane, wanted, into)
                .map_or_else(|error| Completion::failed(Status::EMPTY, error, None), |ticket| self.finish(ticket)),
        }
    }

    /// The oldest message that `wanted` accepts and that has arrived. This makes no progress.
    pub fn probe(&self, plane: Plane, wanted: Pattern) -> Option<Status> {
        self.lane.state.lock().probe(self.context.on(plane), wanted)
    }

    /// As [`probe`](Self::probe), and sets the message aside for [`Engine::receive_held`].
    pub fn probe_and_hold(&self, plane: Plane, wanted: Pattern) -> Option<Result<(Ticket, Status)>> {
        let held = self.lane.state.lock().probe_and_hold(self.context.on(plane), wanted)?;
        Some(held.map(|(slot, status)| (self.ticket(slot), status)))
    }

    /// Sends to the member's [`Handler`], and gives no ticket if the data has already left. With `wants_answer`, the
    /// handler must [`answer`](crate::Replier::answer) exactly once, and until then waiting wakes a target that is
    /// computing outside the library.
    pub fn send_active(&self, to: u32, message: Active<'_>, wants_answer: bool) -> Result<Option<Ticket>> {
        let mut state = self.lane.state.lock();
        let (peer, context) = self.route(&mut state, to)?;
        let slot = state.send_active(peer, [context, self.context], self.rank, message)?;
        if wants_answer {
            state.add_debt(peer);
        }
        Ok(slot.and_then(|slot| self.ticket_unless_complete(&mut state, slot)))
    }

    /// Slows a flood of active messages, which have no credit, by waiting until the member has taken enough of them. That
    /// needs nothing of its application. No task runs meanwhile, and no task may call this.
    #[cold]
    pub fn await_room(&self, to: u32) -> Result<()> {
        let (peer, _) = self.route(&mut self.lane.state.lock(), to)?;
        let is_below = |most| self.lane.state.lock().peer(peer).queued() < most;
        if !is_below(MOST_QUEUED) {
            self.engine.poll_until(|| {
                self.lane.state.lock().chase_debtors(Instant::now());
                is_below(MOST_QUEUED / 2)
            });
        }
        Ok(())
    }

    /// Polls `future` now, and then whenever the lane makes progress. Its outcome completes the ticket.
    pub fn spawn(
        &self,
        thread: Thread,
        future: impl Future<Output = Result<Status>> + Send + 'static,
    ) -> Result<Ticket> {
        let slot = self.lane.state.lock().slots.open(self.context, Buffer::empty())?;
        self.lane.advance(Task { future: Box::pin(future), slot, thread }, Thread::Application);
        Ok(self.ticket(slot))
    }

    /// See [`Engine::wait_until`].
    #[inline(always)]
    pub fn wait_until<T>(&self, ready: impl FnMut() -> Option<T>) -> T {
        self.engine.wait_for(Subject::Channel(self.context), self.lane.id, ready)
    }

    /// As [`wait_until`](Self::wait_until), for a probe of the application's.
    pub fn wait_for_message<T>(&self, wanted: Pattern, found: impl FnMut() -> Option<T>) -> T {
        self.engine.wait_for(Subject::Probe(self.context, wanted), self.lane.id, found)
    }

    #[inline(always)]
    pub fn block_on<F: Future>(&self, future: F) -> F::Output {
        let mut future = pin!(future);
        self.wait_until(|| crate::task::poll(future.as_mut()))
    }

    /// See [`Engine::poll`].
    pub fn poll(&self) {
        self.engine.poll(self.lane.id);
    }

    /// Tells waiters that something has moved by other means than messages, so that they do not go to sleep.
    #[inline(always)]
    pub fn note_progress(&self) {
        self.lane.moves.bump();
    }

    /// Wakes the members, all of which share segments with this process, after a write that they may wait for.
    #[inline(always)]
    pub fn wake_members(&self) {
        if self.engine.host().anyone_dozes() {
            self.ring_every_bell();
        }
    }

    #[cold]
    fn ring_every_bell(&self) {
        (0..self.size()).for_each(|rank| self.engine.host().presence_of(self.process(rank).rank).bell.ring());
    }

    /// Makes a future of a started operation.
    #[inline]
    pub fn transfer(&self, started: Result<Option<Ticket>>) -> Transfer<'_> {
        Transfer { lane: &self.lane, started: started.map_err(|error| Some(self.unless_fatal(error))) }
    }

    /// A peer that this process lacks the means to reach cannot be told so either, and would wait for ever.
    #[cold]
    fn unless_fatal(&self, error: Error) -> Error {
        if error.class() == Class::NoMem {
            self.engine.host().give_up(&std::io::Error::other(error));
        }
        error
    }
}

impl Drop for Channel {
    fn drop(&mut self) {
        let mut state = self.lane.state.lock();
        for route in self.routes.iter().map(|route| route.load(Relaxed)).filter(|&route| route != 0) {
            state.peer(PeerId(route as u32)).routes -= 1;
        }
        let Some(reservation) = self.reservation.take() else { return };
        let handler = state.contexts[self.context.index()].handler.take();
        state.close_context(reservation);
        drop(state);
        drop(handler);
    }
}

/// A send or receive as a future. It makes no progress itself.
pub struct Transfer<'a> {
    lane: &'a Lane,
    started: Result<Option<Ticket>, Option<Error>>,
}

impl Future for Transfer<'_> {
    /// For a receive, how many bytes arrived.
    type Output = Result<usize>;

    fn poll(mut self: Pin<&mut Self>, _: &mut task::Context<'_>) -> Poll<Result<usize>> {
        let outcome = match &mut self.started {
            Ok(None) => Ok(0),
            Err(error) => error.take().map_or(Ok(0), Err),
            &mut Ok(Some(ticket)) => {
                let Some(completion) = self.lane.state.lock().completion(ticket.slot(), false) else {
                    return Poll::Pending;
                };
                completion.into_result().map(|status| status.bytes)
            }
        };
        self.started = Ok(None);
        Poll::Ready(outcome)
    }
}
