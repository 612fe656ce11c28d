//! How a thread waits: it spins, yields if others need the core, and then sleeps.

use std::hint::spin_loop;
use std::sync::atomic::Ordering::{Relaxed, SeqCst};
use std::thread::yield_now;
use std::time::{Duration, Instant};

use tern_system::{Armed, counters};
use tern_transport::{Attendance, LANES};

use crate::engine::Engine;
use crate::idle::IdleClock;
use crate::lane::{Lane, LaneId};
use crate::task::Thread;
use crate::vigil::{Sleeper, Subject};

/// About a microsecond of polling between looks at the clock.
const SPINS_PER_ROUND: u32 = 32;
/// A lone thread still yields now and then, to find out whether it is alone (`multiple/threads`).
const BETWEEN_LONE_YIELDS: Duration = Duration::from_micros(10);
/// A yield that takes longer has let another thread run.
const LONE_YIELD: Duration = Duration::from_micros(2);
const BETWEEN_CHORES: Duration = Duration::from_micros(10);
/// In a crowd, yielding beats a futex for short waits (`crowd/barrier`), but takes time from those that compute.
const CROWDED_SPIN: Duration = Duration::from_micros(500);
const FEWEST_CROWDED_YIELDS: u32 = 16;
/// Bounds the delay if a ring of the bell crosses with arming it.
const FIRST_NAP: Duration = Duration::from_micros(200);
const LONGEST_NAP: Duration = Duration::from_millis(250);
/// Nobody rings when a full ring empties.
const LONGEST_NAP_WITH_BACKLOG: Duration = Duration::from_millis(2);
/// A thread that has waited for this long shows up in snapshots.
const BEFORE_ENROLLING: Duration = Duration::from_millis(50);
/// A program that polls does the chores of a waiter after this many polls.
const POLLS_PER_CHORE: u32 = 16;

impl Lane {
    #[inline(always)]
    fn step(&self) -> bool {
        self.polls.bump();
        let moved = self.state.lock().step();
        if moved {
            self.moves.bump();
        }
        self.run_tasks(Thread::Application) || moved
    }

    /// Makes progress on a lane that is not the caller's own. Returns `None` if the lane is in use, and otherwise
    /// whether something moved and whether it has a backlog.
    pub(crate) fn help(&self, thread: Thread, now: Instant) -> Option<(bool, bool)> {
        let moves = self.moves.read();
        let mut state = self.state.visit()?;
        let drained = state.drain();
        state.chase_debtors(now);
        let has_backlog = state.has_backlog();
        if drained {
            state.commons.host.presence().bell.ring();
        }
        drop(state);
        self.run_tasks(thread);
        Some((drained || self.moves.read() != moves, has_backlog))
    }
}

impl Engine {
    /// Makes progress until `ready` gives something. Whoever makes it ready, other than by a message or a task, must
    /// ring this process's bell. Whoever writes to shared memory that a peer may wait for, other than to send a frame or
    /// to end a wait, must [note progress](crate::Channel::note_progress): the proof of a deadlock rests on that.
    #[inline(always)]
    pub fn wait_until<T>(&self, lane: LaneId, ready: impl FnMut() -> Option<T>) -> T {
        self.wait_for(Subject::Unknown, lane, ready)
    }

    #[inline(always)]
    pub(crate) fn wait_for<T>(&self, subject: Subject, lane: LaneId, mut ready: impl FnMut() -> Option<T>) -> T {
        let mut waiter = None;
        loop {
            if let Some(done) = ready() {
                return done;
            }
            waiter.get_or_insert_with(|| Waiter::new(self, self.lane_or_first(lane), subject)).take_turn();
        }
    }

    /// Makes the progress that can be made without waiting, for a test that has failed. In a crowd it yields if
    /// there is none, and has been none since the last such test, for then the caller is probably spinning.
    pub fn poll(&self, lane: LaneId) {
        let lane = self.lane_or_first(lane);
        lane.polls.bump();
        let polls = lane.tests.bump();
        let mut state = lane.state.lock();
        let drained = state.drain() | std::mem::take(&mut state.has_completed);
        if !state.debtors.is_empty() {
            state.chase_debtors(Instant::now());
        }
        drop(state);
        let moved = lane.run_tasks(Thread::Application) || drained;
        let mut helped = false;
        for other in self.open_lanes().filter(|other| other.id != lane.id) {
            // Taking a lane from its thread costs both of them microseconds, so that is rarely done.
            let turn = if other.state.is_cheap_to_visit() { POLLS_PER_CHORE } else { 256 * POLLS_PER_CHORE };
            if polls.is_multiple_of(turn) || other.has_tasks.load(Relaxed) && other.state.is_cheap_to_visit() {
                helped |= other.help(Thread::Application, Instant::now()).is_some_and(|(moved, _)| moved);
            }
        }
        if !moved && !helped && (self.is_crowded() || polls.is_multiple_of(64 * POLLS_PER_CHORE)) {
            yield_now();
        }
    }
}

struct Waiter<'a> {
    engine: &'a Engine,
    lane: &'a Lane,
    subject: Subject,
    spins: u32,
    stall: Option<Stall<'a>>,
    idle: IdleClock,
}

/// The state of a wait that has lasted for more than one round of spins.
struct Stall<'a> {
    _attendance: Attendance<'a>,
    moves: u32,
    since: Instant,
    yields: u32,
    next_yield: Instant,
    next_chores: Instant,
    /// Each lane's count of polls at the last chores.
    polls: [u32; LANES],
    nap: Duration,
    armed: Option<(Armed, Attendance<'a>)>,
    sleeper: Option<Box<Sleeper<'a>>>,
}

impl<'a> Waiter<'a> {
    #[inline(always)]
    fn new(engine: &'a Engine, lane: &'a Lane, subject: Subject) -> Self {
        Self { engine, lane, subject, spins: 0, stall: None, idle: IdleClock::default() }
    }

    #[inline(never)]
    fn take_turn(&mut self) {
        if self.lane.step() {
            self.spins = 0;
        } else if self.spins < SPINS_PER_ROUND && !self.engine.is_crowded() {
            self.spins += 1;
            spin_loop();
        } else {
            self.idle = self.idle.time(self.lane.moves.read(), || self.stall());
        }
    }

    #[inline(never)]
    fn stall(&mut self) {
        let Self { engine, lane, subject, .. } = *self;
        let (now, moves) = (Instant::now(), lane.moves.read());
        let stall = self.stall.get_or_insert_with(|| Stall::new(engine, now, moves));
        if std::mem::replace(&mut stall.moves, moves) != moves {
            stall.restart(now);
        }
        if now - stall.since >= BEFORE_ENROLLING && stall.answer_question(engine, lane, subject, now) {
            return;
        }
        if stall.is_sleepy(engine, lane, now) {
            return stall.sleep(engine, now);
        }
        self.spins = 0;
        if stall.do_chores(engine, lane, now) {
            return stall.restart(now);
        }
        if engine.is_crowded() {
            stall.yields += 1;
            yield_now();
        } else if now >= stall.next_yield || lane.core_is_shared.load(Relaxed) {
            yield_now();
            lane.core_is_shared.store(now.elapsed() > LONE_YIELD, Relaxed);
            stall.next_yield = now + BETWEEN_LONE_YIELDS;
        }
    }
}

impl<'a> Stall<'a> {
    fn new(engine: &'a Engine, now: Instant, moves: u32) -> Self {
        Self {
            _attendance: engine.host().attend(),
            moves,
            since: now,
            yields: 0,
            next_yield: now + BETWEEN_LONE_YIELDS,
            next_chores: now + BETWEEN_CHORES,
            polls: [0; LANES],
            nap: FIRST_NAP,
            armed: None,
            sleeper: None,
        }
    }

    fn restart(&mut self, now: Instant) {
        (self.since, self.yields, self.nap, self.armed, self.sleeper) = (now, 0, FIRST_NAP, None, None);
        self.next_yield = now + BETWEEN_LONE_YIELDS;
    }

    /// Makes progress in one call and testifies in the next, so that the caller looks at its condition in between.
    /// Returns whether a question is open.
    #[cold]
    fn answer_question(&mut self, engine: &'a Engine, own: &Lane, subject: Subject, now: Instant) -> bool {
        let sleeper = self.sleeper.get_or_insert_with(|| Box::new(engine.vigil.enrol(own, subject, self.since)));
        let Some(question) = engine.vigil.open_question() else { return false };
        if sleeper.has_looked_for == question {
            sleeper.testify(question);
            return true;
        }
        let mut helped = engine.open_lanes().map(|lane| lane.help(Thread::Application, now));
        match helped.find(|help| help.is_none_or(|(moved, _)| moved)) {
            None => sleeper.has_looked_for = question,
            Some(Some(_)) => self.restart(now),
            Some(None) => yield_now(),
        }
        true
    }

    fn is_sleepy(&self, engine: &Engine, lane: &Lane, now: Instant) -> bool {
        let (waited, spin) = (now - self.since, engine.commons.options.spin);
        if engine.is_crowded() {
            waited >= spin.min(CROWDED_SPIN) && self.yields >= FEWEST_CROWDED_YIELDS
        } else {
            waited >= spin || waited >= CROWDED_SPIN * 4 && lane.core_is_shared.load(Relaxed)
        }
    }

    /// Nudges debtors, and makes progress on lanes that nobody else does. Returns whether anything moved.
    fn do_chores(&mut self, engine: &Engine, own: &Lane, now: Instant) -> bool {
        let due = now >= self.next_chores;
        if due {
            self.next_chores = now + BETWEEN_CHORES.max((now - self.since) / 8);
            own.state.lock().chase_debtors(now);
        }
        let mut moved = false;
        for lane in engine.open_lanes().filter(|lane| lane.id != own.id) {
            let seen = &mut self.polls[lane.index()];
            let is_neglected = due && std::mem::replace(seen, lane.polls.read()) == *seen;
            if lane.state.is_cheap_to_visit() || is_neglected && now - self.since > 20 * BETWEEN_CHORES {
                moved |= lane.help(Thread::Application, now).is_some_and(|(moved, _)| moved);
            }
        }
        moved
    }

    /// Arms the bell in one call and sleeps in the next, so that the caller looks at its condition in between.
    fn sleep(&mut self, engine: &'a Engine, now: Instant) {
        let bell = &engine.host().presence().bell;
        if let Some((armed, _dozing)) = self.armed.take() {
            if engine.host().is_networked() && !engine.commons.has_sleeper.swap(true, SeqCst) {
                engine.host().summons().raise();
            }
            counters::SLEEPS.add(1);
            bell.sleep(armed, self.nap);
            self.nap = if bell.is_unrung_since(armed) { (4 * self.nap).min(LONGEST_NAP) } else { FIRST_NAP };
            return;
        }
        self.armed = Some((bell.arm(), engine.host().doze()));
        for lane in engine.open_lanes() {
            match lane.help(Thread::Application, now) {
                Some((true, _)) => return self.restart(now),
                Some((false, false)) => {}
                Some((false, true)) | None => self.nap = self.nap.min(LONGEST_NAP_WITH_BACKLOG),
            }
        }
    }
}
