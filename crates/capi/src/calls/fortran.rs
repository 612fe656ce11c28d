//! What the Fortran library cannot do through the standard's procedures.

use std::collections::BTreeMap;
use std::future::poll_fn;
use std::pin::pin;
use std::sync::atomic::AtomicU32;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, Mutex, Weak};

use tern_error::Result;
use tern_procedures::Stage;
use tern_runtime::{Communicator, Request, Thread};

use crate::{Reference, Value, lock};

/// By the id of the request that the application holds.
static STAGED: Mutex<BTreeMap<u32, Weak<Staged>>> = Mutex::new(BTreeMap::new());

/// An operation on contiguous copies of array sections, and the hook that does the copying.
struct Staged {
    operation: Request,
    /// Held while the operation is polled or cancelled, since its id is free for another once it has ended.
    is_running: Mutex<bool>,
    replacement: AtomicU32,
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
        *lock(&self.is_running) = true;
        comm.spawn_task(Thread::Any, async move {
            let mut finished = pin!(self.operation.finished());
            let outcome = poll_fn(|context| {
                let mut is_running = lock(&self.is_running);
                let poll = finished.as_mut().poll(context);
                *is_running = poll.is_pending();
                poll
            })
            .await;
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
        let (id, mut all) = (self.replacement.get_mut(), lock(&STAGED));
        if all.get(id).is_some_and(|entry| entry.strong_count() == 0) {
            all.remove(id);
        }
        if all.is_empty() {
            all.clear();
        }
    }
}

/// Cancels the operation that `request` stands for, if it is a staged one.
pub(crate) fn cancel_staged(request: Request) -> Result<()> {
    let Some(staged) = lock(&STAGED).get(&request.id()).and_then(Weak::upgrade) else { return Ok(()) };
    let is_running = lock(&staged.is_running);
    if *is_running { staged.operation.cancel() } else { Ok(()) }
}

/// Replaces the request with one that tells the hook of each [`Stage`].
pub fn request_stage(comm: &Communicator, request: Reference, hook: Value, state: i64) -> Result<()> {
    let operation: Request = request.get()?;
    // SAFETY: the Fortran library passes such a function.
    let hook = unsafe { hook.function() }?;
    let (is_running, replacement) = Default::default();
    let original =
        Arc::new(Staged { operation, is_running, replacement, is_persistent: operation.is_persistent(), hook, state });
    let staged = original.clone();
    let replacement = match staged.is_persistent {
        false => staged.finish_later(comm)?,
        true => comm.persistent(move |comm| {
            staged.tell(Stage::Starting);
            operation.start()?;
            staged.clone().finish_later(comm)
        })?,
    };
    original.replacement.store(replacement.id(), Relaxed);
    lock(&STAGED).insert(replacement.id(), Arc::downgrade(&original));
    if tern_observer::is_on() {
        tern_observer::staged(operation, replacement);
    }
    request.set(replacement)
}
