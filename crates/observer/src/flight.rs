//! Follows each operation from its call to the moment when the application learns that it is complete.

use std::collections::VecDeque;
use std::time::{Duration, Instant};

use rustc_hash::FxHashMap;
use tern_runtime::{Completion, Request, Status};

use crate::check::Guarded;
use crate::frame::{self, Ending};
use crate::operation::Kind;
use crate::reporter::Place;
use crate::{Operation, State};

/// A program that spins on a test is never proved to be deadlocked, so a send that stays open for this long is named.
const OLD_SEND: Duration = Duration::from_secs(10);

#[derive(Clone, Copy)]
pub struct Outcome {
    pub status: Status,
    pub has_failed: bool,
}

impl Outcome {
    const PLAIN: Self = Self { status: Status::EMPTY, has_failed: false };
}

impl From<&Completion> for Outcome {
    fn from(completion: &Completion) -> Self {
        Self { status: completion.status, has_failed: completion.failure.is_some() }
    }
}

#[derive(Default)]
pub struct Requests {
    /// Oldest first. Requests that are complete from the start share an id, and another thread may be given an id
    /// before its last holder has been seen to end.
    by_id: FxHashMap<u32, VecDeque<Tracked>>,
    next_look: Option<Instant>,
}

struct Tracked {
    place: Place,
    is_persistent: bool,
    operation: Option<Operation>,
    flight: Option<Flight>,
}

struct Flight {
    since: Instant,
    guarded: Guarded,
}

impl State {
    /// Gives the number of bytes that the call has sent.
    pub fn end_call(
        &mut self,
        place: Place,
        ending: Ending,
        operation: Option<Operation>,
        outcome: Option<Outcome>,
    ) -> u64 {
        let is_persistent = matches!(ending, Ending::Prepared(_));
        let mut tracked = Tracked { place, is_persistent, operation, flight: None };
        let (bytes, request) = match ending {
            Ending::Failed if outcome.is_none() => return 0,
            Ending::Prepared(request) => (0, Some(request)),
            Ending::Started(request) if request != Request::COMPLETE && request != Request::FROM_NULL => {
                (self.launch(&mut tracked, false), Some(request))
            }
            _ => {
                let bytes = self.launch(&mut tracked, true);
                self.land(&mut tracked, Some(outcome.unwrap_or(Outcome::PLAIN)));
                (bytes, if let Ending::Started(request) = ending { Some(request) } else { None })
            }
        };
        if let Some(request) = request.filter(|_| is_persistent || self.checker.is_some()) {
            self.flights.by_id.entry(request.id()).or_default().push_back(tracked);
        }
        bytes
    }

    fn launch(&mut self, tracked: &mut Tracked, is_complete: bool) -> u64 {
        let Some(operation) = &tracked.operation else { return 0 };
        if let Some(checker) = &mut self.checker {
            let guarded = checker.launch(&mut self.reporter, tracked.place, operation, is_complete);
            tracked.flight = Some(Flight { since: Instant::now(), guarded });
        }
        self.profiler.as_mut().map_or(0, |profiler| profiler.add_messages(operation))
    }

    /// With no outcome, the application has let go of the operation while it may be under way.
    fn land(&mut self, tracked: &mut Tracked, outcome: Option<Outcome>) {
        if let (Some(flight), Some(operation), Some(checker)) =
            (tracked.flight.take(), &tracked.operation, &mut self.checker)
        {
            checker.land(&mut self.reporter, tracked.place, operation, flight.guarded, outcome);
        }
    }

    /// Takes the request's record out while `action` runs, and puts it back if that returns true.
    fn with_request(&mut self, request: Request, action: impl FnOnce(&mut Self, &mut Tracked) -> bool) {
        let Some(mut tracked) = self.flights.by_id.get_mut(&request.id()).and_then(VecDeque::pop_front) else { return };
        if action(self, &mut tracked) {
            self.flights.by_id.entry(request.id()).or_default().push_front(tracked);
        }
    }

    pub fn restart(&mut self, request: Request) {
        self.with_request(request, |state, tracked| {
            let bytes = state.launch(tracked, false);
            frame::with(|frame| frame.bytes += bytes);
            true
        });
    }

    pub fn conclude(&mut self, request: Request, outcome: Option<Outcome>, dies: bool) {
        self.with_request(request, |state, tracked| {
            state.land(tracked, outcome);
            !dies
        });
    }

    /// The copies may be gone by the time that the application learns of the end, so they are not guarded.
    pub fn stage(&mut self, operation: Request, request: Request) {
        let Some(mut tracked) = self.flights.by_id.get_mut(&operation.id()).and_then(VecDeque::pop_back) else {
            return;
        };
        tracked.operation = tracked.operation.map(|operation| operation.in_place(true));
        if let (Some(flight), Some(checker)) = (&mut tracked.flight, &mut self.checker) {
            checker.release(&std::mem::take(&mut flight.guarded));
        }
        self.flights.by_id.entry(request.id()).or_default().push_back(tracked);
    }

    pub fn abandon_requests(&mut self) {
        for mut tracked in std::mem::take(&mut self.flights).by_id.into_values().flatten() {
            self.land(&mut tracked, None);
            if self.checker.is_some() {
                let fate = if tracked.is_persistent { "freed" } else { "completed or freed" };
                self.reporter.find(tracked.place, "makes a request that is never ", fate, None);
            }
        }
    }

    pub fn remark_on_old_sends(&mut self, now: Instant) {
        if self.checker.is_none() || *self.flights.next_look.get_or_insert(now + OLD_SEND) > now {
            return;
        }
        self.flights.next_look = None;
        for (&id, tracked) in &self.flights.by_id {
            let is_send = |it: &Operation| matches!(it.kind, Kind::Message(_)) && !it.outgoing.is_empty();
            if let Some(Tracked { place, operation: Some(operation), flight: Some(flight), .. }) = tracked.front()
                && is_send(operation)
                && now - flight.since >= OLD_SEND
                && Request::from_id(id).is_some_and(|request| !request.is_complete())
            {
                let text = "has long had no receive. No send is buffered now, so a program that relies on that stalls";
                self.reporter.remark(*place, text);
            }
        }
    }
}
