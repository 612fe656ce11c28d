//! A rank's part in `mpiexec --check` and `--profile`. See `docs/checking.md`.
//!
//! An interface wraps each call in [`observe`], and from within says what the call does. Callers ask [`is_on`] first.
//! The state has one lock, which is never held while waiting for a peer or running the application's code.

mod check;
mod flight;
mod frame;
mod operation;
mod profile;
mod reporter;
mod scope;
mod signature;

use std::sync::Mutex;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;

use tern_collective::Collective;
use tern_error::{Error, Result, ensure};
use tern_pmi::observation::Observation;
use tern_runtime::{Communicator, Completion, Message, Process, Request};
use tern_system::settings;
use tern_system::sync::lock;

use check::Checker;
pub use frame::{Ending, observe};
pub use operation::Operation;
use profile::Profiler;
use reporter::{Place, Reporter};
use scope::Scopes;

/// The exports read this as a byte.
pub static IS_ON: AtomicBool = AtomicBool::new(false);
static IS_CHECKING: AtomicBool = AtomicBool::new(false);
/// Outlives sessions, so that the ranks go on numbering their communicators alike.
static STATE: Mutex<Option<State>> = Mutex::new(None);

#[derive(Default)]
struct State {
    reporter: Reporter,
    scopes: Scopes,
    flights: flight::Requests,
    checker: Option<Checker>,
    profiler: Option<Profiler>,
}

fn with_state<R>(action: impl FnOnce(&mut State) -> R) -> R {
    action(lock(&STATE).get_or_insert_default())
}

#[inline(always)]
pub fn is_on() -> bool {
    IS_ON.load(Relaxed)
}

/// If so, a send in standard mode must be synchronous, so that a program that relies on buffering deadlocks.
#[inline(always)]
pub fn is_checking() -> bool {
    IS_CHECKING.load(Relaxed)
}

/// Follows the settings, once the process has joined its job.
pub fn start() -> Result<()> {
    let (checks, profiles) = (settings::CHECK.get(), !settings::PROFILE.declaration().show().is_empty());
    if is_on() || !(checks || profiles) {
        return Ok(());
    }
    let process = Process::current()?;
    ensure!(process.client().has_launcher(), Other, "TERN_CHECK and TERN_PROFILE need Tern's mpiexec");
    with_state(|state| {
        state.checker = checks.then(Checker::default);
        state.profiler = profiles.then(|| Profiler::new(process.job()));
    });
    if checks {
        reporter::tell(Observation::Checking);
    }
    IS_CHECKING.store(checks, Relaxed);
    IS_ON.store(true, Relaxed);
    Ok(())
}

/// To be called when the last user of MPI ends, after the application's callbacks.
#[cold]
pub fn finish() {
    IS_ON.store(false, Relaxed);
    IS_CHECKING.store(false, Relaxed);
    with_state(|state| {
        state.abandon_requests();
        state.scopes.forget_all();
        if let Some(checker) = state.checker.take() {
            checker.finish(&mut state.reporter);
        }
        if let Some(profiler) = state.profiler.take() {
            reporter::tell(Observation::Profile(profiler.finish(&mut state.reporter)));
        }
    });
}

/// The current call moves this data.
#[cold]
pub fn describe(operation: impl FnOnce() -> Operation) {
    let operation = operation();
    frame::with(|frame| frame.operation = Some(operation));
}

/// The current call is a blocking one that has received this.
#[cold]
pub fn received(completion: &Completion) {
    frame::with(|frame| frame.outcome = Some(completion.into()));
}

/// The current call is about to take part in `call`. With `blocks`, a check makes it wait for all the others first, as
/// any library may.
#[cold]
pub fn collective(comm: &Communicator, call: &Collective, blocks: bool) -> Result<()> {
    let Some(place) = frame::place() else { return Ok(()) };
    let number = with_state(|state| state.announce(place, comm, Some(call)));
    describe(|| Operation::collective(comm, call, number));
    if blocks && is_checking() { comm.barrier() } else { Ok(()) }
}

/// The current call is collective over `comm`, and has no data that the ranks must agree on.
#[cold]
pub fn meeting(comm: &Communicator) {
    if let Some(place) = frame::place() {
        with_state(|state| state.announce(place, comm, None));
    }
}

/// The current call has made a communicator. `mark` tells apart those that threads may make at once from the same ranks.
#[cold]
pub fn made_communicator(made: &Communicator, parent: Option<&Communicator>, mark: &[u8]) {
    with_state(|state| state.scopes.add(made, parent, mark));
}

#[cold]
pub fn freed_communicator(freed: &Communicator) {
    with_state(|state| state.scopes.forget(freed));
}

/// A matched probe has set the message aside.
#[cold]
pub fn probed(message: Message, comm: &Communicator) {
    with_state(|state| state.scopes.add_message(message, comm));
}

/// The current call has given the application a handle to free. `kind` is its C type.
#[cold]
pub fn made_handle(handle: u32, kind: &'static str) {
    with_checker(|checker, _, place| checker.made_handle(handle, kind, place));
}

#[cold]
pub fn freed_handle(handle: u32) {
    with_checker(|checker, _, _| checker.freed_handle(handle));
}

/// The current call fails.
#[cold]
pub fn failed(error: &Error) {
    with_checker(|checker, reporter, place| checker.failed(reporter, place, error));
}

fn with_checker(action: impl FnOnce(&mut Checker, &mut Reporter, Place)) {
    with_state(|state| {
        if let Some((checker, place)) = state.checker.as_mut().zip(frame::place()) {
            action(checker, &mut state.reporter, place);
        }
    });
}

#[cold]
pub fn started(request: Request) {
    with_state(|state| state.restart(request));
}

/// The application has learnt that the request is complete. With `dies`, its handle is gone.
#[cold]
pub fn concluded(request: Request, completion: &Completion, dies: bool) {
    with_state(|state| state.conclude(request, Some(completion.into()), dies));
}

/// The application gets `request` in place of `operation`, whose buffers are the library's own copies.
#[cold]
pub fn staged(operation: Request, request: Request) {
    with_state(|state| state.stage(operation, request));
}

#[cold]
pub fn freed_request(request: Request) {
    with_state(|state| state.conclude(request, None, true));
}
