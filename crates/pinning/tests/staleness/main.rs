//! No transfer sees a stale byte. The tests take turns on the main thread, since a mapping has only one watcher.
//!
//! `staleness churn TRANSFERS [LIBRARY]` runs only the threads, with the process's allocator or that library's.

mod changes;
mod churn;
mod device;
mod memory;

use churn::{Allocator, LIMIT, Source, churn, with_slow_monitor};
use memory::cache;
use tern_pinning::{Cache, Safeguard};
use tern_system::counters::{PIN_HITS, PIN_INVALIDATIONS, PIN_REFUSALS};

/// A cache that lacks a safeguard goes stale long before this.
const TRANSFERS_TO_FAIL: u64 = 3_000_000;

macro_rules! run {
    ($($test:ident)*) => {$(
        changes::$test();
        println!("ok {}", stringify!($test));
    )*};
}

fn main() {
    let linked = Allocator { malloc: libc::malloc, free: libc::free };
    let arguments: Vec<_> = std::env::args().skip(1).collect();
    if let [mode, transfers, library @ ..] = &arguments[..]
        && mode == "churn"
    {
        let allocator = library.first().map_or(linked, |name| load(name));
        goes_stale(cache(LIMIT, Some(Safeguard::Monitor)), &[Source::Allocated(allocator)], "the monitor");
        return threads_see_nothing_stale(allocator, transfers.parse().unwrap());
    }
    if let Err(cause) = device::Uring::new(1).and_then(|device| Cache::new(device, 0)) {
        assert!(arguments.first().is_none_or(|mode| mode != "changes"), "{cause}");
        return println!("skipped, since this system refuses io_uring or userfaultfd: {cause}");
    }
    run! {
        a_heap_that_shrinks_and_grows_is_pinned_again
        replaced_pages_are_pinned_again
        lazily_freed_pages_are_pinned_again
        shared_memory_is_not_cached
        a_forked_child_neither_takes_the_pages_nor_holds_up_munmap
        a_watched_mapping_can_grow
        more_events_than_marks_lose_none
        an_entry_in_use_outlives_its_invalidation
        the_least_recently_used_entry_is_evicted
        only_a_guard_region_goes_unnoticed
    }
    threads_see_nothing_stale(linked, 30_000);
}

fn load(name: &str) -> Allocator {
    // SAFETY: the library is an allocator, and is never closed.
    unsafe {
        let library = Box::leak(Box::new(libloading::Library::new(name).unwrap()));
        Allocator { malloc: *library.get("malloc").unwrap(), free: *library.get("free").unwrap() }
    }
}

fn goes_stale(cache: memory::Cache, sources: &[Source], lacking: &str) {
    let tally = churn(cache, sources, TRANSFERS_TO_FAIL);
    println!("without {lacking}: {tally:?}");
    assert!(tally.stale.into_inner() > 0, "the test does not notice");
}

fn threads_see_nothing_stale(allocator: Allocator, transfers: u64) {
    let sources = [Source::Mapped, Source::Dropped, Source::Allocated(allocator)];
    let before = [&PIN_HITS, &PIN_INVALIDATIONS, &PIN_REFUSALS].map(|counter| (counter, counter.get()));
    let tally = churn(cache(LIMIT, None), &sources, transfers);
    let [hits, invalidations, refusals] = before.map(|(counter, before)| counter.get() - before);
    println!("{tally:?}, {hits} hits, {invalidations} invalidations, {refusals} refusals");
    assert!(tally.stale.into_inner() == 0 && hits > transfers / 2 && invalidations > transfers / 50);
    goes_stale(cache(LIMIT, Some(Safeguard::Monitor)), &sources, "the monitor");
    // Left to chance, these races can take hundreds of thousands of transfers to show.
    with_slow_monitor(None, |cache| assert_eq!(churn(cache, &sources, 1000).stale.into_inner(), 0));
    with_slow_monitor(Some(Safeguard::Probe), |cache| goes_stale(cache, &sources, "the probe"));
    // On one thread, since another's event in flight makes the probe wait for the mark too.
    let stale_alone = |cache, transfers| churn::churn_on(1, cache, &sources, transfers).stale.into_inner();
    with_slow_monitor(None, |cache| assert_eq!(stale_alone(cache, 1000), 0));
    with_slow_monitor(Some(Safeguard::BusyFlag), |cache| assert!(stale_alone(cache, TRANSFERS_TO_FAIL) > 0));
}
