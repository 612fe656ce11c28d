//! Threads that transfer from memory while they free it and get it back.

use std::ffi::c_void;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;

use tern_pinning::{Access, Safeguard};

use crate::memory::*;

pub const LIMIT: usize = 4 << 20;
const THREADS: u64 = 3;
const TRANSFERS_PER_BUFFER: u64 = 10;

#[derive(Clone, Copy)]
pub struct Allocator {
    pub malloc: unsafe extern "C" fn(usize) -> *mut c_void,
    pub free: unsafe extern "C" fn(*mut c_void),
}

#[derive(Clone, Copy)]
pub enum Source {
    Mapped,
    Dropped,
    Allocated(Allocator),
}

#[derive(Debug, Default)]
pub struct Tally {
    pub transfers: AtomicU64,
    pub stale: AtomicU64,
}

/// Runs `test` on one core, with a monitor that loses it to whichever thread it wakes: between reading and marking.
pub fn with_slow_monitor(lacking: Option<Safeguard>, test: impl FnOnce(Cache) + Send) {
    let make_slow = || {
        // SAFETY: it changes only this thread, whose policy the monitor inherits.
        assert_eq!(unsafe { libc::sched_setscheduler(0, libc::SCHED_IDLE, &std::mem::zeroed()) }, 0);
        cache(LIMIT, lacking).dawdling()
    };
    let on_one_core = || {
        let mut core = rustix::thread::CpuSet::new();
        core.set(rustix::thread::sched_getcpu());
        rustix::thread::sched_setaffinity(None, &core).unwrap();
        test(std::thread::scope(|scope| scope.spawn(make_slow).join().unwrap()));
    };
    std::thread::scope(|scope| drop(scope.spawn(on_one_core)));
}

/// Ends at the first stale transfer.
pub fn churn(cache: Cache, sources: &[Source], transfers: u64) -> Tally {
    churn_on(THREADS, cache, sources, transfers)
}

pub fn churn_on(threads: u64, cache: Cache, sources: &[Source], transfers: u64) -> Tally {
    let tally = Tally::default();
    let work = |seed| {
        let (mut random, own) = (fastrand::Rng::with_seed(seed), map(pages(2)));
        while tally.transfers.load(Relaxed) < transfers && tally.stale.load(Relaxed) == 0 {
            let source = sources[random.usize(..sources.len())];
            with_buffer(source, &own, &mut random.fork(), |bytes| {
                for _ in 0..TRANSFERS_PER_BUFFER {
                    // A refusal is safe, and is no transfer.
                    let Some(region) = cache.pin(bytes.clone(), Access::Local) else { continue };
                    tally.stale.fetch_add(u64::from(!sees(&region, random.usize(bytes.clone()) & !7)), Relaxed);
                    tally.transfers.fetch_add(1, Relaxed);
                }
            });
        }
    };
    std::thread::scope(|scope| (0..threads).for_each(|seed| drop(scope.spawn(move || work(seed)))));
    tally
}

fn with_buffer(source: Source, own: &Bytes, random: &mut fastrand::Rng, transfer: impl FnOnce(&Bytes)) {
    match source {
        Source::Mapped => {
            let bytes = map(pages(2));
            transfer(&bytes);
            unmap(&bytes);
        }
        Source::Dropped => {
            transfer(own);
            assert!(advise(own, libc::MADV_DONTNEED));
        }
        Source::Allocated(Allocator { malloc, free }) => {
            // Long enough for every allocator to give it back. Only a part from the middle on is sent.
            let length = [320 << 10, 1 << 20, 20 << 20][random.usize(..3)];
            // SAFETY: these are C's functions, and the block is freed once.
            let block = unsafe { malloc(length) };
            assert!(!block.is_null());
            let middle = block as usize + length / 2;
            transfer(&(middle..middle + pages(2)));
            // SAFETY: as above.
            unsafe { free(block) };
        }
    }
}
