//! Operations that are under way, and the scopes that they cannot outlive.

use std::cell::RefCell;
use std::marker::PhantomData;
use std::ptr::NonNull;

use smallvec::SmallVec;
use tern_error::Result;
use tern_runtime::Request as Started;

use crate::Status;

/// Lets calls start that do not block. It gives the closure's error, or else that of an operation which failed unseen.
///
/// The buffers stay borrowed until this returns, and before it does, it waits for every operation that is still under
/// way. So a request may be dropped, or even forgotten. If the closure fails, the sends and receives that can still be
/// cancelled are. If it panics with an operation under way, the job ends.
///
/// ```
/// # let universe = tern_mpi::initialize()?;
/// # let me = universe.world().this_process();
/// let mut inbox = vec![0_u8; 4];
/// tern_mpi::scope(|scope| {
///     std::mem::forget(me.immediate_receive_into(scope, &mut inbox)?);
///     me.send(b"tern")
/// })?;
/// assert_eq!(inbox, b"tern");
/// # Ok::<(), tern_mpi::Error>(())
/// ```
///
/// Forgetting a request does not end its borrow, so the buffer cannot be freed,
///
/// ```compile_fail,E0505
/// # let universe = tern_mpi::initialize()?;
/// # let me = universe.world().this_process();
/// let outbox = vec![0_u8; 4];
/// let borrowed = &outbox;
/// tern_mpi::scope(|scope| {
///     std::mem::forget(me.immediate_send(scope, borrowed)?);
///     drop(outbox);
///     Ok(())
/// })?;
/// # Ok::<(), tern_mpi::Error>(())
/// ```
///
/// or be one that is freed before the scope ends,
///
/// ```compile_fail,E0597
/// # let universe = tern_mpi::initialize()?;
/// # let me = universe.world().this_process();
/// tern_mpi::scope(|scope| {
///     let mut inbox = vec![0_u8; 4];
///     std::mem::forget(me.immediate_receive_into(scope, &mut inbox)?);
///     Ok(())
/// })?;
/// # Ok::<(), tern_mpi::Error>(())
/// ```
///
/// or be used meanwhile.
///
/// ```compile_fail,E0499
/// # let universe = tern_mpi::initialize()?;
/// # let me = universe.world().this_process();
/// let mut inbox = vec![0_u8; 4];
/// tern_mpi::scope(|scope| {
///     std::mem::forget(me.immediate_receive_into(scope, &mut inbox)?);
///     inbox.clear();
///     Ok(())
/// })?;
/// # Ok::<(), tern_mpi::Error>(())
/// ```
#[inline]
pub fn scope<'env, T>(action: impl for<'scope> FnOnce(&'scope Scope<'scope, 'env>) -> Result<T>) -> Result<T> {
    let scope = Scope { slots: Slots::default(), lifetimes: PhantomData };
    let guard = AbortsIfBusy(&scope.slots);
    let outcome = action(&scope);
    let settled = scope.slots.settle(outcome.is_err());
    std::mem::forget(guard);
    outcome.and_then(|value| settled.map(|()| value))
}

/// What [`scope`] gives its closure.
pub struct Scope<'scope, 'env: 'scope> {
    slots: Slots,
    /// Neither may shrink.
    lifetimes: PhantomData<(&'scope mut &'scope (), &'env mut &'env ())>,
}

/// An operation that is under way. `B` is the buffer that it receives into.
pub struct Request<'scope, B: ?Sized = ()> {
    slots: &'scope Slots,
    place: usize,
    started: Started,
    /// Not a reference, because the engine is writing to it.
    data: NonNull<B>,
    borrow: PhantomData<&'scope mut B>,
}

/// A scope's own record of its operations.
#[derive(Default)]
struct Slots(RefCell<Table>);

#[derive(Default)]
struct Table {
    started: SmallVec<[Option<Started>; 32]>,
    vacant: SmallVec<[u32; 32]>,
}

struct AbortsIfBusy<'a>(&'a Slots);

impl Drop for AbortsIfBusy<'_> {
    fn drop(&mut self) {
        if self.0.0.borrow().started.iter().any(Option::is_some) {
            tern_runtime::abort(101, "a panic while operations are under way ends the job");
        }
    }
}

#[inline(always)]
fn wait(started: Started) -> Result<Status> {
    let reaped = started.reaper().and_then(|mut reaper| reaper.reap(started));
    reaped.map_or_else(|| started.wait().into_result(), Ok).map(Status)
}

impl Slots {
    #[inline]
    fn vacate(&self, place: usize) {
        let table = &mut *self.0.borrow_mut();
        table.started[place] = None;
        table.vacant.push(place as u32);
    }

    #[inline]
    fn settle(&self, cancels: bool) -> Result<()> {
        let table = self.0.borrow();
        let mut pending = table.started.iter().flatten();
        if cancels {
            // What cannot be cancelled is waited for all the same.
            pending.clone().for_each(|started| _ = started.cancel());
        }
        let outcome = pending.try_for_each(|&started| wait(started).map(drop));
        pending.for_each(|&started| drop(wait(started)));
        outcome
    }
}

impl<'scope> Scope<'scope, '_> {
    /// `data` has been borrowed for `'scope`, as has all else that the operation uses.
    #[inline(always)]
    pub(crate) fn add<B: ?Sized>(&'scope self, started: Started, data: NonNull<B>) -> Request<'scope, B> {
        let table = &mut *self.slots.0.borrow_mut();
        let place = table.vacant.pop().map_or(table.started.len(), |place| place as usize);
        match table.started.get_mut(place) {
            Some(slot) => *slot = Some(started),
            None => table.started.push(Some(started)),
        }
        Request { slots: &self.slots, place, started, data, borrow: PhantomData }
    }
}

impl<'scope, B: ?Sized> Request<'scope, B> {
    /// Waits for the operation to complete.
    #[inline]
    pub fn wait(self) -> Result<Status> {
        let outcome = wait(self.started);
        self.slots.vacate(self.place);
        outcome
    }

    /// As [`wait`](Self::wait), and gives back the buffer, so that it can be used before the scope ends.
    #[inline]
    pub fn wait_for_data(self) -> Result<(&'scope mut B, Status)> {
        let mut data = self.data;
        // SAFETY: this request had the only borrow of it, and the engine has finished.
        self.wait().map(|status| (unsafe { data.as_mut() }, status))
    }

    /// Makes progress, and tells whether [`wait`](Self::wait) would return at once.
    pub fn test(&self) -> bool {
        self.started.test(true).is_some()
    }

    /// Cancels a send or a receive that has not been matched. [`Status::is_cancelled`] tells whether it was in time.
    pub fn cancel(&self) -> Result<()> {
        self.started.cancel()
    }
}

/// Waits until one of the requests can complete, and gives its index. It gives `None` if there are none.
pub fn wait_any<B: ?Sized>(requests: &[Request<'_, B>]) -> Result<Option<usize>> {
    let complete = || requests.iter().position(|request| request.started.is_complete());
    requests.first().map(|first| first.started.wait_until(complete)).transpose()
}
