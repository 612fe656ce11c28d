//! The call that a thread is in.

use std::cell::RefCell;
use std::mem::ManuallyDrop;
use std::time::Instant;

use tern_runtime::Request;

use crate::flight::Outcome;
use crate::reporter::Place;
use crate::{Operation, with_state};

pub struct Frame {
    place: Place,
    pub operation: Option<Operation>,
    pub outcome: Option<Outcome>,
    /// Sent by the persistent requests that the call has started.
    pub bytes: u64,
}

thread_local! {
    // With no destructor, because programs call MPI from exit handlers, which run after those.
    static FRAME: RefCell<ManuallyDrop<Option<Frame>>> = const { RefCell::new(ManuallyDrop::new(None)) };
}

/// How a call has ended.
#[derive(Clone, Copy)]
pub enum Ending {
    Failed,
    Done,
    Started(Request),
    /// It has made a persistent request.
    Prepared(Request),
}

pub fn with<R>(action: impl FnOnce(&mut Frame) -> R) -> Option<R> {
    FRAME.with_borrow_mut(|frame| frame.as_mut().map(action))
}

pub fn place() -> Option<Place> {
    with(|frame| frame.place)
}

fn swap(new: Option<Frame>) -> Option<Frame> {
    FRAME.with_borrow_mut(|frame| std::mem::replace(&mut **frame, new))
}

/// Makes the call `name`, which will return to `caller`.
pub fn observe(name: &'static str, caller: usize, call: impl FnOnce() -> Ending) {
    let place = with_state(|state| state.reporter.place(name, caller));
    let outer = swap(Some(Frame { place, operation: None, outcome: None, bytes: 0 }));
    let (idle, start) = (tern_messaging::idle_time(), Instant::now());
    let ending = call();
    let (end, idle) = (Instant::now(), tern_messaging::idle_time() - idle);
    // A callback's calls are part of the time of the call that ran it.
    let is_outermost = outer.is_none();
    let Frame { operation, outcome, mut bytes, .. } = swap(outer).expect("calls nest");
    with_state(|state| {
        bytes += state.end_call(place, ending, operation, outcome);
        if let Some(profiler) = state.profiler.as_mut().filter(|_| is_outermost) {
            profiler.add_call(place, start..end, idle, bytes);
        }
        state.remark_on_old_sends(end);
    });
}
