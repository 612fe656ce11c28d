//! A lane: one port with its peers, contexts and requests, behind one lock.

use std::collections::VecDeque;
use std::io::ErrorKind;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicU32};
use std::time::{Duration, Instant};

use rustc_hash::FxHashMap;
use rustix::io::Errno;
use tern_error::{Class, Error, Result, error};
use tern_pmi::ProcessId;
use tern_system::{BiasedLock, counters};
use tern_transport::{LANES, PeerId, Port, Skimmed};

use crate::context::{Context, ContextId, Owner, Queues, ReservedContext};
use crate::engine::Commons;
use crate::inbound::Incoming;
use crate::outbound::Uncleared;
use crate::peer::{Peer, Reminder};
use crate::protocol::Serial;
use crate::request::{Completion, SlotId, Slots, Stage};
use crate::task::Task;

const LONGEST_PATIENCE: Duration = Duration::from_millis(200);

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct LaneId(pub(crate) u8);

impl LaneId {
    #[inline(always)]
    pub fn wrapping(number: u32) -> Self {
        Self((number % LANES as u32) as u8)
    }

    #[inline(always)]
    pub fn number(self) -> u32 {
        u32::from(self.0) % LANES as u32
    }
}

#[repr(align(128))]
pub struct Lane {
    pub id: LaneId,
    pub state: BiasedLock<State>,
    pub has_tasks: AtomicBool,
    /// Changes whenever one of the application's threads makes progress here, or tries to.
    pub polls: Tally,
    /// Counts the tests that have failed, which take turns at chores.
    pub tests: Tally,
    /// Changes whenever something has moved.
    pub moves: Tally,
    /// Set while yielding lets some other thread run.
    pub core_is_shared: AtomicBool,
}

/// A count that is only looked at for change, so that a lost update does no harm.
#[derive(Default)]
pub struct Tally(AtomicU32);

impl Tally {
    #[inline(always)]
    pub fn bump(&self) -> u32 {
        let count = self.read().wrapping_add(1);
        self.0.store(count, Relaxed);
        count
    }

    #[inline(always)]
    pub fn read(&self) -> u32 {
        self.0.load(Relaxed)
    }
}

pub struct State {
    pub port: Port,
    pub peers: Vec<Peer>,
    pub contexts: Vec<Context>,
    pub slots: Slots,
    /// The peers that have a backlog.
    pub backlogged: Vec<PeerId>,
    pub debtors: Vec<PeerId>,
    pub incoming: FxHashMap<(PeerId, Serial), Incoming>,
    pub uncleared: FxHashMap<(PeerId, Serial), Uncleared>,
    /// The sends that wait for a `VERDICT`.
    pub recalled: FxHashMap<(PeerId, Serial), SlotId>,
    pub tasks: VecDeque<Task>,
    /// Whether a completion has been taken since the last test that failed.
    pub has_completed: bool,
    /// Contexts whose channel is gone while receives are still posted.
    closing: VecDeque<ReservedContext>,
    pub commons: Arc<Commons>,
}

impl Lane {
    pub fn index(&self) -> usize {
        self.id.number() as usize
    }

    pub fn new(id: LaneId, commons: Arc<Commons>) -> Result<Self> {
        let port = Port::new(commons.host.clone(), id.0.into()).map_err(|cause| error!(NoMem, "{cause}"))?;
        let state = State {
            port,
            peers: Vec::new(),
            contexts: Vec::new(),
            slots: Slots::new(),
            backlogged: Vec::new(),
            debtors: Vec::new(),
            incoming: FxHashMap::default(),
            uncleared: FxHashMap::default(),
            recalled: FxHashMap::default(),
            tasks: VecDeque::new(),
            has_completed: false,
            closing: VecDeque::new(),
            commons,
        };
        let (has_tasks, polls, tests, moves, core_is_shared) = Default::default();
        Ok(Self { id, state: BiasedLock::new(state), has_tasks, polls, tests, moves, core_is_shared })
    }
}

impl State {
    /// Handles one frame, or a few short ones that have receives, and sends what has been waiting for room. Returns whether anything moved.
    #[inline(always)]
    pub fn step(&mut self) -> bool {
        let sent = !self.backlogged.is_empty() && self.send_backlogs();
        match self.skim() {
            Skimmed::Nothing => sent,
            Skimmed::Taken => true,
            Skimmed::Other => self.receive_and_handle() || sent,
        }
    }

    #[inline(never)]
    fn receive_and_handle(&mut self) -> bool {
        self.port.receive().map(|frame| self.handle(frame)).is_some()
    }

    /// Takes steps until nothing moves, or for long enough that others deserve a turn.
    pub fn drain(&mut self) -> bool {
        self.port.ask_network_next();
        (0..1024).take_while(|_| self.step()).count() > 0
    }

    /// Whether anything here will stop unless this process makes progress.
    pub fn owes(&self) -> bool {
        self.has_backlog() || self.port.has_unread() || !self.tasks.is_empty()
    }

    /// Whether anything that has been sent has not left yet.
    pub fn has_backlog(&self) -> bool {
        !self.backlogged.is_empty() || self.port.has_unwritten()
    }

    #[inline(always)]
    pub fn peer(&mut self, id: PeerId) -> &mut Peer {
        if id.index() >= self.peers.len() {
            self.meet(id);
        }
        &mut self.peers[id.index()]
    }

    #[cold]
    fn meet(&mut self, id: PeerId) {
        self.peers.resize_with(id.index() + 1, Peer::default);
    }

    /// The caller gives the route back through `Peer::routes`.
    pub fn route_to(&mut self, process: ProcessId) -> Result<PeerId> {
        let id = self.port.connect(process).map_err(|cause| {
            let is_lack = cause.kind() == ErrorKind::OutOfMemory || Errno::from_io_error(&cause) == Some(Errno::MFILE);
            Error::new(
                if is_lack { Class::NoMem } else { Class::Other },
                format_args!("cannot reach {process}: {cause}"),
            )
        })?;
        self.peer(id).routes += 1;
        Ok(id)
    }

    /// Frees what was kept for processes of other jobs that have ended.
    pub fn forget_spent_peers(&mut self) {
        for id in self.port.spent_peers() {
            let has_left_data = self.incoming.keys().any(|&(sender, _)| sender == id);
            let peer = self.peer(id);
            if peer.routes == 0 && peer.debts == 0 && !has_left_data {
                *peer = Peer::default();
                self.debtors.retain(|debtor| *debtor != id);
                self.port.forget(id);
            }
        }
    }

    pub fn add_debt(&mut self, id: PeerId) {
        let peer = self.peer(id);
        peer.debts += 1;
        if peer.reminder.is_none() {
            peer.reminder = Some(Reminder::default());
            self.debtors.push(id);
        }
    }

    pub fn settle_debt(&mut self, id: PeerId) {
        self.peer(id).debts -= 1;
    }

    /// Nudges the peers that something waits on and that have been silent for a while, unless they have ended.
    pub fn chase_debtors(&mut self, now: Instant) {
        let mut ended = Vec::new();
        let Self { debtors, peers, port, commons, .. } = self;
        debtors.retain(|&id| {
            let peer = &mut peers[id.index()];
            let is_backlogged = peer.has_backlog();
            let Some(reminder) = peer.reminder.as_mut().filter(|_| peer.debts > 0) else {
                peer.reminder = None;
                return false;
            };
            let traffic = port.traffic(id);
            match reminder.due.filter(|_| reminder.traffic == traffic) {
                Some(due) if now < due => return true,
                Some(_) if port.is_spent(id) && !is_backlogged => ended.push(id),
                Some(_) => {
                    counters::NUDGES.add(1);
                    port.nudge(id);
                    reminder.patience = (2 * reminder.patience).min(LONGEST_PATIENCE);
                }
                None => reminder.patience = commons.first_patience(),
            }
            (reminder.traffic, reminder.due) = (traffic, Some(now + reminder.patience));
            true
        });
        ended.into_iter().for_each(|id| self.write_off(id));
    }

    /// For a context whose channel exists.
    #[inline(always)]
    pub fn queues(&mut self, id: ContextId) -> &mut Queues {
        &mut self.contexts[id.index()].planes[id.plane()]
    }

    /// For a context that a frame names: it may not have been opened yet, or may be closed.
    #[inline(always)]
    pub fn admit(&mut self, id: ContextId) -> bool {
        self.contexts.get(id.index()).is_some_and(|context| context.id == id.base()) || self.admit_early(id.base())
    }

    #[cold]
    fn admit_early(&mut self, id: ContextId) -> bool {
        self.commons.contexts.is_reserved(id) && {
            self.open_context(id);
            true
        }
    }

    pub fn open_context(&mut self, id: ContextId) {
        if id.index() >= self.contexts.len() {
            self.contexts.resize_with(id.index() + 1, Context::default);
        }
        if self.contexts[id.index()].id != id {
            self.empty_context(id.index());
            self.contexts[id.index()].id = id;
        }
    }

    pub fn close_context(&mut self, context: ReservedContext) {
        self.closing.push_front(context);
        // Looking at this one and one other keeps the list short, and the cost constant.
        for _ in 0..self.closing.len().min(2) {
            let context = self.closing.pop_front().expect("it has been counted");
            let index = context.id().index();
            if self.contexts[index].planes.iter().all(|queues| queues.posted.is_empty()) {
                self.empty_context(index);
            } else {
                self.closing.push_back(context);
            }
        }
    }

    fn empty_context(&mut self, index: usize) {
        let context = &mut self.contexts[index];
        (context.id, context.owner, context.party) = Default::default();
        for plane in 0..context.planes.len() {
            let unexpected = &mut self.contexts[index].planes[plane].unexpected;
            if !unexpected.is_empty() {
                std::mem::take(unexpected).into_entries().for_each(|(_, arrival)| self.discard(arrival));
            }
        }
    }

    pub fn owner(&self, id: ContextId) -> Option<Owner> {
        self.contexts.get(id.index()).filter(|context| context.id == id.base())?.owner.as_ref()?.upgrade()
    }

    /// The operation's completion, if it has one. Unless `keep` is set, that ends the operation.
    #[inline(always)]
    pub fn completion(&mut self, id: SlotId, keep: bool) -> Option<Completion> {
        match self.slots.stage(id) {
            Stage::Running => None,
            Stage::Complete if self.slots.get(id).error.is_none() => {
                let status = self.slots.get(id).status;
                if !keep {
                    self.slots.close(id);
                    self.has_completed = true;
                }
                Some(Completion::of(status))
            }
            _ => Some(self.failure(id, keep)),
        }
    }

    #[cold]
    fn failure(&mut self, id: SlotId, keep: bool) -> Completion {
        if self.slots.stage(id) != Stage::Complete {
            return Completion::failed(crate::Status::EMPTY, stale_request(), None);
        }
        let slot = self.slots.get(id);
        let (status, context, error) = (slot.status, slot.context, slot.error.clone().expect("the caller has looked"));
        if !keep {
            self.slots.abandon(id);
        }
        Completion::failed(status, error, self.owner(context))
    }
}

pub fn stale_request() -> Error {
    error!(Request, "the request has been completed or freed, or was never one")
}
