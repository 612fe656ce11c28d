//! The threads that have waited for a while, and how the service thread finds out that they really cannot go on.
//!
//! Such a thread enrols. When a question is open, it makes progress on every lane, looks at its condition once more,
//! and only then testifies. It stays still until the question is closed, so that what is seen meanwhile is whole.

use std::sync::atomic::Ordering::SeqCst;
use std::sync::atomic::{AtomicU64, fence};
use std::sync::{Condvar, Mutex, PoisonError};
use std::time::{Duration, Instant};

use tern_pmi::Stack;
use tern_system::sync::lock;

use crate::context::ContextId;
use crate::engine::Engine;
use crate::lane::{Lane, LaneId};
use crate::matching::Pattern;
use crate::request::SlotId;

/// A thread that does not testify by then is busy, as in a signal handler.
const LONGEST_HEARING: Duration = Duration::from_millis(500);

/// What a wait is for, on its lane.
#[derive(Clone, Copy)]
pub enum Subject {
    Unknown,
    Request(SlotId),
    Probe(ContextId, Pattern),
    Channel(ContextId),
}

#[derive(Default)]
pub struct Vigil {
    /// Counts questions' openings and closings, so it is odd while one is open. Written only with `roll` locked.
    question: AtomicU64,
    roll: Mutex<Roll>,
    changed: Condvar,
}

#[derive(Default)]
struct Roll {
    enrolments: u64,
    entries: Vec<Entry>,
}

#[derive(Clone)]
pub struct Entry {
    /// Never used again.
    pub serial: u64,
    pub since: Instant,
    pub lane: LaneId,
    pub subject: Subject,
    pub stack: Stack,
    /// The lane's count, for as long as nothing has moved.
    moves: u32,
    answered: u64,
}

/// A thread's place on the roll.
pub struct Sleeper<'a> {
    vigil: &'a Vigil,
    serial: u64,
    stack: Option<Stack>,
    /// The last question after whose opening it has made progress on every lane.
    pub has_looked_for: u64,
}

impl Vigil {
    pub fn enrol(&self, lane: &Lane, subject: Subject, since: Instant) -> Sleeper<'_> {
        let mut roll = lock(&self.roll);
        roll.enrolments += 1;
        let (serial, moves) = (roll.enrolments, lane.moves.read());
        roll.entries.push(Entry { serial, since, lane: lane.id, subject, stack: Stack::default(), moves, answered: 0 });
        Sleeper { vigil: self, serial, stack: None, has_looked_for: 0 }
    }

    pub fn open_question(&self) -> Option<u64> {
        Some(self.question.load(SeqCst)).filter(|question| question % 2 == 1)
    }
}

impl Sleeper<'_> {
    /// Returns when the question has been closed.
    pub fn testify(&mut self, question: u64) {
        let stack = self.stack.get_or_insert_with(Stack::capture).clone();
        let mut roll = lock(&self.vigil.roll);
        let entry = roll.entries.iter_mut().find(|entry| entry.serial == self.serial).expect("it is enrolled");
        (entry.stack, entry.answered) = (stack, question);
        self.vigil.changed.notify_all();
        drop(self.vigil.changed.wait_while(roll, |_| self.vigil.open_question() == Some(question)));
    }
}

impl Drop for Sleeper<'_> {
    #[cold]
    #[inline(never)]
    fn drop(&mut self) {
        lock(&self.vigil.roll).entries.retain(|entry| entry.serial != self.serial);
        self.vigil.changed.notify_all();
    }
}

impl Engine {
    /// Gives `judge` the threads that have testified, and whether those are all that are enrolled. They stay still
    /// meanwhile. Only the service thread may call this.
    pub(crate) fn hear_sleepers<R>(&self, judge: impl FnOnce(&[Entry], bool) -> R) -> R {
        let Vigil { question, roll, changed } = &self.vigil;
        let opened = lock(roll);
        let asked = question.fetch_add(1, SeqCst) + 1;
        if !opened.entries.is_empty() {
            // Pairs with arming the bell, after which a sleeper looks for a question.
            fence(SeqCst);
            self.wake();
        }
        let is_due = |it: &Entry| it.answered != asked && self.lane_or_first(it.lane).moves.read() == it.moves;
        let waited = changed.wait_timeout_while(opened, LONGEST_HEARING, |roll| roll.entries.iter().any(is_due));
        let (heard, _) = waited.unwrap_or_else(PoisonError::into_inner);
        let witnesses: Vec<_> = heard.entries.iter().filter(|entry| entry.answered == asked).cloned().collect();
        let are_all = witnesses.len() == heard.entries.len();
        drop(heard);
        let verdict = judge(&witnesses, are_all);
        let _closing = lock(roll);
        question.fetch_add(1, SeqCst);
        changed.notify_all();
        verdict
    }
}
