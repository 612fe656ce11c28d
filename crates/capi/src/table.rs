//! The objects of one kind, by handle. A look-up takes no lock and writes nothing.

use std::cell::UnsafeCell;
use std::collections::VecDeque;
use std::mem::MaybeUninit;
use std::ptr::{null_mut, slice_from_raw_parts_mut};
use std::sync::Mutex;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::sync::atomic::{AtomicI64, AtomicPtr, AtomicU32};

use tern_error::{Result, ensure};

use crate::abi::PREDEFINED;
use crate::handle::INDEX_BITS;
use crate::{Constant, Handle, Meaning, Value, lock};

/// Chunk `n` holds the indices from `FIRST << n` up to twice that.
const FIRST: usize = 256;
const CHUNKS: usize = (INDEX_BITS - FIRST.ilog2()) as usize;
/// A freed slot waits behind this many others, so that a stale handle stays invalid for a long time.
const QUARANTINE: usize = 64;
/// Among the application's handles, so never compared with `known`.
const UNKNOWN: i64 = -1;

pub struct Table<T> {
    /// The predefined objects, at their ordinals, and the application's first few.
    first: [Slot<T>; FIRST],
    /// By ordinal, the C value of each predefined handle that has been used and has its object.
    known: [AtomicI64; FIRST],
    /// Each is null, or a boxed slice.
    chunks: [AtomicPtr<Slot<T>>; CHUNKS],
    /// Held by whoever writes a slot.
    vacancies: Mutex<Vacancies>,
}

struct Slot<T> {
    /// Zero while there is no object. Its release store publishes the object.
    handle: AtomicU32,
    references: AtomicU32,
    object: UnsafeCell<MaybeUninit<T>>,
}

struct Vacancies {
    freed: VecDeque<Handle>,
    allocated: usize,
}

// SAFETY: a slot's object is written only under the lock and while its handle is unpublished.
unsafe impl<T: Send + Sync> Sync for Table<T> {}

impl<T> Slot<T> {
    const fn empty() -> Self {
        Self {
            handle: AtomicU32::new(0),
            references: AtomicU32::new(0),
            object: UnsafeCell::new(MaybeUninit::uninit()),
        }
    }

    fn fill(&self, _lock: &mut Vacancies, handle: Handle, object: T) {
        // SAFETY: the lock excludes writers, and readers find no handle here.
        unsafe { (*self.object.get()).write(object) };
        self.references.store(1, Relaxed);
        self.handle.store(handle.0, Release);
    }
}

impl<T> Table<T> {
    #[expect(clippy::new_without_default, reason = "tables are statics")]
    pub const fn new() -> Self {
        Self {
            first: [const { Slot::empty() }; FIRST],
            known: [const { AtomicI64::new(UNKNOWN) }; FIRST],
            chunks: [const { AtomicPtr::new(null_mut()) }; CHUNKS],
            vacancies: Mutex::new(Vacancies { freed: VecDeque::new(), allocated: 0 }),
        }
    }

    #[inline(always)]
    fn slot(&self, index: usize) -> Option<&Slot<T>> {
        if index < FIRST {
            return Some(&self.first[index]);
        }
        let chunk = (index / FIRST).ilog2() as usize;
        let start = self.chunks.get(chunk)?.load(Acquire);
        // SAFETY: the index is within the chunk, which is freed only when the application has no handle into it.
        (!start.is_null()).then(|| unsafe { &*start.add(index - (FIRST << chunk)) })
    }

    #[inline(always)]
    fn occupied(&self, handle: Handle) -> Option<&Slot<T>> {
        self.slot(handle.index()).filter(|slot| slot.handle.load(Acquire) == handle.0)
    }

    /// # Safety
    /// The handle is not released while the reference is in use.
    #[inline(always)]
    pub(crate) unsafe fn get(&self, handle: Handle) -> Option<&T> {
        // SAFETY: the handle was published after the object was written, and the caller keeps it there.
        self.occupied(handle).map(|slot| unsafe { (*slot.object.get()).assume_init_ref() })
    }

    /// The part of a look-up that is worth inlining, which finds only what is in `first`.
    ///
    /// # Safety
    /// As for [`Self::get`].
    #[inline(always)]
    pub(crate) unsafe fn get_quickly(&self, value: Value) -> Option<&T> {
        let slot = match Handle::from_bits(value.raw()) {
            Some(handle) => Some(&self.first[handle.index() % FIRST]).filter(|it| it.handle.load(Acquire) == handle.0),
            None => {
                let ordinal = usize::from(value.candidate());
                (self.known[ordinal].load(Acquire) == value.raw()).then_some(&self.first[ordinal])
            }
        };
        // SAFETY: as in `get`.
        slot.map(|slot| unsafe { (*slot.object.get()).assume_init_ref() })
    }

    /// Lets [`Self::get_quickly`] find a predefined handle's object, if it has one.
    pub(crate) fn remember(&self, constant: Constant, raw: i64) {
        self.inspect(constant.into(), |_| self.known[constant as usize].store(raw, Release));
    }

    pub(crate) fn insert(&self, kind: Meaning, object: T) -> Result<Handle> {
        let mut vacancies = lock(&self.vacancies);
        let reusable = if vacancies.freed.len() > QUARANTINE { vacancies.freed.pop_front() } else { None };
        let handle = match reusable {
            Some(freed) => freed.next_generation(),
            None => {
                let index = PREDEFINED.len() + vacancies.allocated;
                ensure!(index < 1 << INDEX_BITS, NoMem, "all {index} handles of type {} are in use", kind.c_type());
                if self.slot(index).is_none() {
                    let chunk = (index / FIRST).ilog2() as usize;
                    let slots: Box<[Slot<T>]> = (0..FIRST << chunk).map(|_| Slot::empty()).collect();
                    self.chunks[chunk].store(Box::into_raw(slots).cast(), Release);
                }
                vacancies.allocated += 1;
                Handle::new(kind, index)
            }
        };
        self.slot(handle.index()).expect("the chunk exists").fill(&mut vacancies, handle, object);
        Ok(handle)
    }

    /// Gives a predefined handle its object, unless it has one.
    pub(crate) fn predefine(&self, constant: Constant, object: T) {
        let mut vacancies = lock(&self.vacancies);
        if self.occupied(constant.into()).is_none() {
            self.first[constant as usize].fill(&mut vacancies, constant.into(), object);
        }
    }

    /// Looks at an object that another thread may be freeing. `look` must not use this table.
    pub(crate) fn inspect<R>(&self, handle: Handle, look: impl FnOnce(&T) -> R) -> Option<R> {
        let _vacancies = lock(&self.vacancies);
        // SAFETY: releasing takes the lock.
        unsafe { self.get(handle) }.map(look)
    }

    /// Releases every handle once.
    pub(crate) fn clear(&self) {
        let slots = PREDEFINED.len() + lock(&self.vacancies).allocated;
        let handles = (0..slots).filter_map(|index| self.slot(index)).map(|slot| slot.handle.load(Relaxed));
        handles.filter(|&bits| bits != 0).for_each(|bits| drop(self.release(Handle(bits))));
    }

    /// Frees all that the table has allocated, if the application has no handle left.
    pub(crate) fn trim(&self) {
        let mut vacancies = lock(&self.vacancies);
        if vacancies.freed.len() < vacancies.allocated {
            return;
        }
        *vacancies = Vacancies { freed: VecDeque::new(), allocated: 0 };
        for (chunk, start) in self.chunks.iter().map(|start| start.swap(null_mut(), Relaxed)).enumerate() {
            // SAFETY: `insert` boxed a slice of this length, and all its slots are empty.
            drop((!start.is_null()).then(|| unsafe { Box::from_raw(slice_from_raw_parts_mut(start, FIRST << chunk)) }));
        }
    }

    /// Makes the handle outlive one more [`Self::release`].
    pub(crate) fn retain(&self, handle: Handle) {
        let _vacancies = lock(&self.vacancies);
        if let Some(slot) = self.occupied(handle) {
            slot.references.fetch_add(1, Relaxed);
        }
    }

    /// Returns the object if that was the handle's last reference.
    pub(crate) fn release(&self, handle: Handle) -> Option<T> {
        let mut vacancies = lock(&self.vacancies);
        let slot = self.occupied(handle).filter(|slot| slot.references.fetch_sub(1, Relaxed) == 1)?;
        slot.handle.store(0, Relaxed);
        match handle.ordinal() {
            Some(ordinal) => self.known[ordinal].store(UNKNOWN, Relaxed),
            None => vacancies.freed.push_back(handle),
        }
        // SAFETY: the slot was occupied, and under the lock nobody else empties or fills it.
        Some(unsafe { (*slot.object.get()).assume_init_read() })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_freed_handle_stays_invalid_while_its_slot_is_reused() {
        let table = Table::new();
        // SAFETY: the value is copied before anything is released.
        let get = |handle| unsafe { table.get(handle) }.copied();
        let handles: Vec<_> = (0..5000).map(|value| table.insert(Meaning::Info, value).unwrap()).collect();
        for (value, &handle) in handles.iter().enumerate() {
            assert_eq!((get(handle), table.release(handle)), (Some(value), Some(value)));
        }
        let reused: Vec<_> = (0..4000).map(|value| table.insert(Meaning::Info, value).unwrap()).collect();
        assert_eq!(reused[0].index(), handles[0].index());
        assert!(handles.iter().all(|&handle| get(handle).is_none() && table.release(handle).is_none()));
    }
}
