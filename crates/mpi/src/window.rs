//! Windows.

use std::marker::PhantomData;
use std::ptr::NonNull;
use std::sync::Arc;

use tern_error::{Class, Result, ensure, error};
use tern_onesided::{Assertions, LockType, Memory, Target};
use tern_runtime::Peer;

use crate::communicator::natural;
use crate::data::Span;
use crate::universe::{or_abort, without_unwinding};
use crate::{Buffer, Communicator, Equivalence, Rank, SystemOperation};

/// An array on each rank, which the other ranks can read and write. Dropping it is collective.
///
/// Ranks reach each other's arrays only inside [`fence`](Self::fence) or [`passive`](Self::passive), which all enter
/// and leave together. Between those, a rank's own array is a plain slice. A panic inside them ends the job.
///
/// ```
/// # let universe = tern_mpi::initialize()?;
/// # let world = universe.world();
/// let mut window = world.allocate_window::<f64>(10)?;
/// window.fence(|access| access.put(&[1.5, 2.5], (world.rank() + 1) % world.size(), 4))?;
/// assert_eq!(window.local()[4..6], [1.5, 2.5]);
/// # Ok::<(), tern_mpi::Error>(())
/// ```
///
/// The calls complete when the closure has returned, so their buffers must outlive it:
///
/// ```compile_fail,E0597
/// # let universe = tern_mpi::initialize()?;
/// # let mut window = universe.world().allocate_window::<f64>(10)?;
/// window.fence(|access| {
///     let mut values = vec![0.0; 2];
///     access.get(&mut values, 0, 4)?;
///     Ok(())
/// })?;
/// # Ok::<(), tern_mpi::Error>(())
/// ```
pub struct Window<T> {
    inner: Arc<tern_onesided::Window>,
    local: NonNull<[T]>,
    /// Where the ranks meet around passive epochs. It is not the window's own, which fences use, so that ranks which
    /// disagree on the kind of epoch cannot let each other in.
    gate: Communicator,
}

// SAFETY: `local` is memory that `inner` owns.
unsafe impl<T: Send> Send for Window<T> {}

/// The calls of an epoch. An index counts items from the start of that rank's array.
pub struct Access<'env, T> {
    window: &'env tern_onesided::Window,
    /// `'env` may not shrink, and the epoch stays on its thread.
    marks: PhantomData<(&'env mut &'env (), *const T)>,
}

/// Lets a rank lock the arrays of others, which take no part.
pub struct Passive<'window, T>(Access<'window, T>);

/// One rank's array, while it is locked.
pub struct Locked<'env, T>(Access<'env, T>, Rank);

impl Communicator {
    /// Each rank gets an array of its own length, filled with zeroes. Collective.
    pub fn allocate_window<T: Equivalence>(&self, len: usize) -> Result<Window<T>> {
        let layout =
            std::alloc::Layout::array::<T>(len).map_err(|_| error!(Size, "{len} items do not fit in memory"))?;
        let gate = self.duplicate()?;
        let inner = tern_onesided::Window::new(&self.inner, Memory::Allocate, layout.size(), size_of::<T>().max(1))?;
        let start = NonNull::new(std::ptr::with_exposed_provenance_mut::<T>(inner.own_part().base));
        let start = start.filter(|_| layout.size() > 0).unwrap_or(NonNull::dangling());
        let window = Window { inner, local: NonNull::slice_from_raw_parts(start, len), gate };
        let are_aligned = self.all_reduce(u8::from(start.is_aligned()), SystemOperation::min())? == 1;
        ensure!(are_aligned, Type, "a window cannot align its items to {} bytes", layout.align());
        // SAFETY: the window has that memory, and no other rank can reach it before this one enters an epoch.
        unsafe { start.write_bytes(0, len) };
        Ok(window)
    }
}

const IN_EPOCH: &str = "in a window's epoch";

impl<T: Equivalence> Window<T> {
    /// This rank's array.
    pub fn local(&self) -> &[T] {
        // SAFETY: it is written only in epochs, which need this rank to lend the window exclusively.
        unsafe { self.local.as_ref() }
    }

    /// This rank's array.
    pub fn local_mut(&mut self) -> &mut [T] {
        // SAFETY: as above.
        unsafe { self.local.as_mut() }
    }

    /// Runs the closure between two fences. Collective.
    pub fn fence<'env, R>(&'env mut self, action: impl FnOnce(&Access<'env, T>) -> Result<R>) -> Result<R> {
        let window = &*self.inner;
        or_abort(window.fence(Assertions { no_precede: true, ..Assertions::default() }));
        let outcome = without_unwinding(IN_EPOCH, || action(&Access { window, marks: PhantomData }));
        or_abort(window.fence(Assertions { no_succeed: true, ..Assertions::default() }));
        outcome
    }

    /// Runs the closure between two barriers. Collective.
    ///
    /// ```
    /// # use tern_mpi::{LockType, SystemOperation};
    /// # let universe = tern_mpi::initialize()?;
    /// # let world = universe.world();
    /// let mut counter = world.allocate_window::<i32>(1)?;
    /// let ticket = counter.passive(|ranks| {
    ///     ranks.lock(LockType::Shared, 0, |first| first.fetch_and_op(1, 0, SystemOperation::sum()))
    /// })?;
    /// assert!(ticket < world.size());
    /// # Ok::<(), tern_mpi::Error>(())
    /// ```
    pub fn passive<R>(&mut self, action: impl FnOnce(&Passive<'_, T>) -> Result<R>) -> Result<R> {
        let meet = || {
            self.inner.sync();
            or_abort(self.gate.barrier());
            self.inner.sync();
        };
        meet();
        let outcome =
            without_unwinding(IN_EPOCH, || action(&Passive(Access { window: &self.inner, marks: PhantomData })));
        meet();
        outcome
    }
}

impl<T> Drop for Window<T> {
    fn drop(&mut self) {
        // No epoch is open, so nobody is using the memory, and a rank that is failing need not wait for the others.
        if !std::thread::panicking() {
            or_abort(self.inner.close());
        }
    }
}

#[inline(always)]
fn peer(rank: Rank) -> Result<Peer> {
    natural(Class::Rank, "rank", rank).map(Peer::Rank)
}

#[inline(always)]
fn target<T: Equivalence>(rank: Rank, index: usize, count: usize) -> Result<Target<'static>> {
    let displacement = index.try_into().unwrap_or(isize::MAX);
    Ok(Target { rank: peer(rank)?, displacement, count, datatype: T::datatype() })
}

impl<'env, T: Equivalence> Access<'env, T> {
    /// Writes to a rank's array.
    #[inline]
    pub fn put(&self, buffer: &'env (impl Buffer<Item = T> + ?Sized), rank: Rank, index: usize) -> Result<()> {
        // SAFETY: the epoch ends within `'env`.
        let origin = unsafe { Span::of(buffer) };
        self.window.put(origin.buffer(), target::<T>(rank, index, origin.len)?, false).map(drop)
    }

    /// Reads from a rank's array.
    #[inline]
    pub fn get(&self, buffer: &'env mut (impl Buffer<Item = T> + ?Sized), rank: Rank, index: usize) -> Result<()> {
        // SAFETY: as above.
        let origin = unsafe { Span::of_mut(buffer) };
        self.window.get(origin.buffer(), target::<T>(rank, index, origin.len)?, false).map(drop)
    }

    /// Combines the buffer into a rank's array. Each item is updated atomically.
    pub fn accumulate(
        &self,
        buffer: &'env (impl Buffer<Item = T> + ?Sized),
        rank: Rank,
        index: usize,
        operation: SystemOperation,
    ) -> Result<()> {
        // SAFETY: as above.
        let origin = unsafe { Span::of(buffer) };
        self.window
            .accumulate(&origin.typed(), None, target::<T>(rank, index, origin.len)?, operation.0, false)
            .map(drop)
    }
}

impl<T: Equivalence> Passive<'_, T> {
    /// Runs the closure with that rank's array locked. Its calls have completed when this returns.
    pub fn lock<'env, R>(
        &'env self,
        kind: LockType,
        rank: Rank,
        action: impl FnOnce(&Locked<'env, T>) -> Result<R>,
    ) -> Result<R> {
        let (window, peer) = (self.0.window, peer(rank)?);
        window.lock(kind, peer, Assertions::default())?;
        let outcome = without_unwinding(IN_EPOCH, || action(&Locked(Access { window, marks: PhantomData }, rank)));
        or_abort(window.unlock(peer));
        outcome
    }
}

impl<'env, T: Equivalence> Locked<'env, T> {
    /// See [`Access::put`].
    pub fn put(&self, buffer: &'env (impl Buffer<Item = T> + ?Sized), index: usize) -> Result<()> {
        self.0.put(buffer, self.1, index)
    }

    /// See [`Access::accumulate`].
    pub fn accumulate(
        &self,
        buffer: &'env (impl Buffer<Item = T> + ?Sized),
        index: usize,
        operation: SystemOperation,
    ) -> Result<()> {
        self.0.accumulate(buffer, self.1, index, operation)
    }

    /// Reads from the array, and waits for that and all earlier calls.
    pub fn get(&self, buffer: &mut (impl Buffer<Item = T> + ?Sized), index: usize) -> Result<()> {
        // SAFETY: the call is completed here.
        let origin = unsafe { Span::of_mut(buffer) };
        self.complete(self.0.window.get(origin.buffer(), target::<T>(self.1, index, origin.len)?, false))
    }

    /// Combines the value into an item atomically, and gives what the item was.
    pub fn fetch_and_op(&self, value: T, index: usize, operation: SystemOperation) -> Result<T> {
        let (mut old, target) = (value, target::<T>(self.1, index, 1)?);
        // SAFETY: the call is completed here.
        let (origin, result) = unsafe { (Span::of(&value).typed(), Span::of_mut(&mut old).buffer()) };
        self.complete(self.0.window.accumulate(&origin, Some(result), target, operation.0, false)).map(|()| old)
    }

    /// Replaces an integer atomically if it is `expected`, and gives what it was.
    pub fn compare_and_swap(&self, expected: T, new: T, index: usize) -> Result<T> {
        let (mut old, target) = (new, target::<T>(self.1, index, 1)?);
        // SAFETY: the call is completed here.
        let [new, expected, result] =
            unsafe { [Span::of(&new), Span::of(&expected), Span::of_mut(&mut old)] }.map(Span::buffer);
        self.complete(self.0.window.compare_and_swap(new, expected, result, target)).map(|()| old)
    }

    /// Completes the calls so far, at both ends.
    pub fn flush(&self) {
        or_abort(self.0.window.flush(Some(Peer::Rank(self.1 as u32)), true));
    }

    fn complete<R>(&self, call: Result<R>) -> Result<()> {
        self.flush();
        call.map(drop)
    }
}
