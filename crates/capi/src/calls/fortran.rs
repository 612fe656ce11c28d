//! What the Fortran library cannot do through the standard's procedures.

use std::sync::Arc;

use tern_error::Result;
use tern_procedures::Stage;
use tern_runtime::{Communicator, Request, Thread};

use crate::{Reference, Value};

/// An operation on contiguous copies of array sections, and the hook that does the copying.
struct Staged {
    operation: Request,
    is_persistent: bool,
    hook: unsafe extern "C" fn(i64, Stage),
    state: i64,
}

impl Staged {
    fn tell(&self, stage: Stage) {
        // SAFETY: the Fortran library gave the function for this, and any thread may call it.
        unsafe { (self.hook)(self.state, stage) }
    }

    fn finish_later(self: Arc<Self>, comm: &Communicator) -> Result<Request> {
        comm.spawn_task(Thread::Any, async move {
            let outcome = self.operation.finished().await;
            self.tell(Stage::Finished);
            outcome
        })
    }
}

impl Drop for Staged {
    fn drop(&mut self) {
        if self.is_persistent {
            // It fails only when the process is ending.
            _ = self.operation.free();
        }
        self.tell(Stage::Gone);
    }
}

/// Replaces the request with one that tells the hook of each [`Stage`].
pub fn request_stage(comm: &Communicator, request: Reference, hook: Value, state: i64) -> Result<()> {
    let operation: Request = request.get()?;
    // SAFETY: the Fortran library passes such a function.
    let hook = unsafe { hook.function() }?;
    let staged = Arc::new(Staged { operation, is_persistent: operation.is_persistent(), hook, state });
    let replacement = match staged.is_persistent {
        false => staged.finish_later(comm)?,
        true => comm.persistent(move |comm| {
            staged.tell(Stage::Starting);
            operation.start()?;
            staged.clone().finish_later(comm)
        })?,
    };
    if tern_observer::is_on() {
        tern_observer::staged(operation, replacement);
    }
    request.set(replacement)
}
