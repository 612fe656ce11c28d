//! Each way in which memory can change under a cached range.

use tern_pinning::{Access, Safeguard};
use tern_system::counters::{PIN_EVICTIONS, PIN_HITS, PIN_INVALIDATIONS, PIN_MISSES};

use crate::memory::*;

const LIMIT: usize = 1 << 20;

/// Puts new pages at the same address.
type Replacement = fn(&Bytes);

const REPLACEMENTS: [(&str, Replacement); 6] = [
    ("munmap", |bytes| {
        unmap(bytes);
        map_over(bytes);
    }),
    ("MAP_FIXED", map_over),
    ("mremap away", |bytes| {
        let elsewhere = map(bytes.len());
        move_to(bytes, &elsewhere);
        map_over(bytes);
    }),
    ("mremap onto", |bytes| move_to(&map(bytes.len()), bytes)),
    ("MADV_DONTNEED", |bytes| assert!(advise(bytes, libc::MADV_DONTNEED))),
    ("SHM_REMAP", |bytes| {
        attach_shared(bytes);
        // SAFETY: nothing refers to the memory.
        assert_eq!(unsafe { libc::shmdt(bytes.start as _) }, 0);
        map_over(bytes);
    }),
];

fn move_to(from: &Bytes, to: &Bytes) {
    let flags = libc::MREMAP_MAYMOVE | libc::MREMAP_FIXED;
    // SAFETY: nothing refers to either.
    assert_eq!(unsafe { libc::mremap(from.start as _, from.len(), to.len(), flags, to.start) } as usize, to.start);
}

fn attach_shared(bytes: &Bytes) {
    // SAFETY: nothing refers to the memory, and the segment is new.
    unsafe {
        let segment = libc::shmget(libc::IPC_PRIVATE, bytes.len(), 0o600);
        assert_eq!(libc::shmat(segment, bytes.start as _, libc::SHM_REMAP) as usize, bytes.start);
        libc::shmctl(segment, libc::IPC_RMID, std::ptr::null_mut());
    }
}

fn part(block: &Bytes, pages_of_it: Bytes) -> Bytes {
    block.start + pages(pages_of_it.start)..block.start + pages(pages_of_it.end)
}

/// The test holds with the monitor, and fails without it.
fn needs_the_monitor(name: &str, holds: impl Fn(&Cache) -> bool) {
    assert!(holds(&cache(LIMIT, None)), "stale after {name}");
    assert!(!holds(&cache(LIMIT, Some(Safeguard::Monitor))), "{name} is not noticed to be stale");
}

pub fn replaced_pages_are_pinned_again() {
    // What is sent, and what is replaced. The second is the second half of a block that is then freed whole.
    for (sent, replaced) in [(0..8, 0..8), (4..8, 0..8), (0..8, 3..4), (0..8, 7..8)] {
        for (name, replace) in REPLACEMENTS {
            // Another transfer from the new memory, which has it watched again, must not hide the change.
            for is_watched_again in [false, true] {
                needs_the_monitor(name, |cache| {
                    let block = map(pages(8));
                    let (sent, replaced) = (part(&block, sent.clone()), part(&block, replaced.clone()));
                    assert!(is_fresh(cache, &sent));
                    replace(&replaced);
                    if is_watched_again {
                        cache.pin(replaced.start..replaced.start + 8, Access::RemoteWrite).unwrap();
                    }
                    is_fresh(cache, &sent)
                });
            }
        }
    }
}

pub fn a_heap_that_shrinks_and_grows_is_pinned_again() {
    needs_the_monitor("brk", |cache| {
        // SAFETY: the break ends where it began, and the little that is allocated meanwhile comes from lower down.
        let move_break = |by: isize| unsafe { libc::sbrk(by) } as usize;
        drop(Vec::<u8>::with_capacity(64 << 10));
        let length = pages(9) as isize;
        let start = move_break(length).next_multiple_of(pages(1));
        let bytes = start..start + pages(8);
        assert!(is_fresh(cache, &bytes));
        assert_eq!(move_break(-length) - length as usize, move_break(length));
        let is_fresh = is_fresh(cache, &bytes);
        move_break(-length);
        is_fresh
    });
}

/// Linux does not drop a lazily freed page while it is pinned, so the invalidation is what shows.
pub fn lazily_freed_pages_are_pinned_again() {
    needs_the_monitor("MADV_FREE", |cache| {
        let (bytes, before) = (map(pages(8)), PIN_INVALIDATIONS.get());
        assert!(is_fresh(cache, &bytes) && advise(&bytes, libc::MADV_FREE) && advise(&bytes, libc::MADV_PAGEOUT));
        is_fresh(cache, &bytes) && PIN_INVALIDATIONS.get() == before + 1
    });
}

pub fn shared_memory_is_not_cached() {
    let (cache, bytes) = (cache(LIMIT, None), map(pages(8)));
    assert!(is_fresh(&cache, &bytes));
    attach_shared(&part(&bytes, 3..4));
    let shared = map_as(0, pages(1), READ_WRITE, libc::MAP_SHARED | libc::MAP_ANONYMOUS);
    assert!([bytes, shared].into_iter().all(|bytes| cache.pin(bytes, Access::Local).is_none()));
}

pub fn a_forked_child_neither_takes_the_pages_nor_holds_up_munmap() {
    let (cache, bytes) = (cache(LIMIT, None), map(pages(8)));
    assert!(is_fresh(&cache, &bytes));
    // SAFETY: the child only writes to its own memory and sleeps.
    let child = unsafe {
        let child = libc::fork();
        if child == 0 {
            (bytes.start as *mut u8).write_bytes(7, bytes.len());
            libc::sleep(60);
            libc::_exit(0);
        }
        child
    };
    let hits = PIN_HITS.get();
    assert!(is_fresh(&cache, &bytes) && PIN_HITS.get() == hits + 1);
    drop(cache);
    unmap(&bytes);
    let mut status = 0;
    // SAFETY: it is this process's child.
    unsafe { _ = (libc::kill(child, libc::SIGKILL), libc::waitpid(child, &mut status, 0)) };
    assert!(libc::WIFSIGNALED(status), "munmap waited for the child");
}

pub fn a_watched_mapping_can_grow() {
    let cache = cache(LIMIT, None);
    // The part that is writable at first. The rest is reserved.
    for first in [0..8, 0..4, 4..8] {
        let block = map_as(0, pages(8), libc::PROT_NONE, PRIVATE);
        // SAFETY: nothing refers to the memory.
        let open = |bytes: &Bytes| assert_eq!(unsafe { libc::mprotect(bytes.start as _, bytes.len(), READ_WRITE) }, 0);
        open(&part(&block, first.clone()));
        assert!(is_fresh(&cache, &part(&block, first.start + 1..first.start + 2)));
        open(&block);
        // SAFETY: as above.
        let grown = unsafe { libc::mremap(block.start as _, block.len(), pages(64), libc::MREMAP_MAYMOVE) };
        assert_ne!(grown, libc::MAP_FAILED, "{first:?}");
        assert!(is_fresh(&cache, &(grown as usize..grown as usize + pages(64))));
    }
}

pub fn more_events_than_marks_lose_none() {
    let (cache, block) = (cache(LIMIT, None), map(pages(2)));
    assert!(is_fresh(&cache, &part(&block, 0..1)));
    assert!((0..5000).all(|_| advise(&part(&block, 1..2), libc::MADV_DONTNEED)));
    assert!(advise(&block, libc::MADV_DONTNEED) && is_fresh(&cache, &part(&block, 0..1)));
}

pub fn an_entry_in_use_outlives_its_invalidation() {
    let (cache, bytes) = (cache(pages(2), None), map(pages(1)));
    let old = cache.pin(bytes.clone(), Access::Local).unwrap();
    assert!(sees(&old, bytes.start));
    let word = old.read(bytes.start);
    map_over(&bytes);
    assert!(is_fresh(&cache, &bytes));
    assert_eq!(old.read(bytes.start), word);
    let both_pages = map(pages(2));
    assert!(cache.pin(both_pages.clone(), Access::Local).is_none(), "it still counts towards the limit");
    drop(old);
    assert!(is_fresh(&cache, &both_pages));
}

pub fn the_least_recently_used_entry_is_evicted() {
    let block = map(pages(3));
    let check = |cache: Cache| {
        let before = [&PIN_HITS, &PIN_MISSES, &PIN_EVICTIONS].map(|counter| (counter, counter.get()));
        assert!([0, 1, 0, 2, 0, 1].into_iter().all(|page| is_fresh(&cache, &part(&block, page..page + 1))));
        assert_eq!(before.map(|(counter, before)| counter.get() - before), [2, 4, 2]);
    };
    // Under the cache's limit, and the device's.
    check(cache(pages(2), None));
    check(Cache::new(crate::device::Uring::new(2).unwrap(), LIMIT).unwrap());
}

/// The limit that the manual states. If this fails, Linux has begun to tell, and the manual can drop it.
pub fn only_a_guard_region_goes_unnoticed() {
    const MADV_GUARD_INSTALL: i32 = 102;
    const MADV_GUARD_REMOVE: i32 = 103;
    let (cache, bytes) = (cache(LIMIT, None), map(pages(8)));
    assert!(is_fresh(&cache, &bytes));
    if advise(&bytes, MADV_GUARD_INSTALL) && advise(&bytes, MADV_GUARD_REMOVE) {
        assert!(!is_fresh(&cache, &bytes));
        assert!(advise(&bytes, libc::MADV_DONTNEED) && is_fresh(&cache, &bytes), "the manual's remedy");
    }
}
