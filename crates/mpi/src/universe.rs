//! Starting and ending.

use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;

use tern_error::{Result, ensure};
use tern_runtime::ThreadLevel;

use crate::Communicator;

/// This process's place in its job. MPI is finalized when this and all that was made from it have been dropped.
pub struct Universe {
    world: Communicator,
}

/// Whatever uses the engine holds one of these, and drops it last.
pub(crate) struct Running(pub Option<Box<dyn FnOnce() -> Result<()> + Send + Sync>>);

/// Safe code can move a communicator to any thread, so the launcher must not take one waiting thread for a deadlock.
pub(crate) const LEVEL: ThreadLevel = ThreadLevel::Multiple;

/// Joins the job. It fails if it has been called before.
pub fn initialize() -> Result<Universe> {
    static HAS_STARTED: AtomicBool = AtomicBool::new(false);
    ensure!(!HAS_STARTED.swap(true, Relaxed), Other, "MPI has been initialized before");
    let (world, running) = start()?;
    Ok(Universe { world: Communicator::new(world, Arc::new(running)) })
}

#[cfg(feature = "c-abi")]
use crate::c_abi::start;

#[cfg(not(feature = "c-abi"))]
fn start() -> Result<(Arc<tern_runtime::Communicator>, Running)> {
    let (model, _parent) = tern_runtime::World::start(LEVEL)?;
    Ok((model.world.clone(), Running(Some(Box::new(|| model.finalize(|| {}))))))
}

impl Universe {
    /// All the ranks of the job.
    #[inline]
    pub fn world(&self) -> &Communicator {
        &self.world
    }
}

impl Drop for Running {
    fn drop(&mut self) {
        match self.0.take() {
            // The other ranks may be waiting for this one. When it exits, the launcher ends them.
            Some(finalize) if std::thread::panicking() => std::mem::forget(finalize),
            Some(finalize) => or_abort(finalize()),
            None => {}
        }
    }
}

/// For a failure that cannot be returned: in a destructor, or with the application's memory still in use.
pub(crate) fn or_abort<T>(outcome: Result<T>) -> T {
    outcome.unwrap_or_else(|error| tern_runtime::abort(1, error.message()))
}

/// Runs code that must not unwind, because that would free memory which the engine still uses.
#[inline]
pub(crate) fn without_unwinding<T>(place: &'static str, action: impl FnOnce() -> T) -> T {
    struct Guard(&'static str);
    impl Drop for Guard {
        fn drop(&mut self) {
            tern_runtime::abort(101, &format!("a panic {} ends the job", self.0));
        }
    }
    let guard = Guard(place);
    let outcome = action();
    std::mem::forget(guard);
    outcome
}
