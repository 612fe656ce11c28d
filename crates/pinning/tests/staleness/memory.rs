//! Raw memory, and transfers from it.

use std::ops::Range;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;

use tern_pinning::{Access, Safeguard};

use crate::device::{Region, Uring};

pub type Cache = tern_pinning::Cache<Uring>;
pub type Bytes = Range<usize>;

pub const READ_WRITE: i32 = libc::PROT_READ | libc::PROT_WRITE;
pub const PRIVATE: i32 = libc::MAP_PRIVATE | libc::MAP_ANONYMOUS;

pub fn pages(count: usize) -> usize {
    count * rustix::param::page_size()
}

pub fn cache(limit: usize, lacking: Option<Safeguard>) -> Cache {
    let cache = Cache::new(Uring::new(256).unwrap(), limit).unwrap();
    lacking.into_iter().fold(cache, Cache::without)
}

pub fn map_as(address: usize, length: usize, rights: i32, flags: i32) -> Bytes {
    // SAFETY: the tests replace only mappings of their own.
    let start = unsafe { libc::mmap(address as _, length, rights, flags, -1, 0) };
    assert_ne!(start, libc::MAP_FAILED);
    start as usize..start as usize + length
}

pub fn map(length: usize) -> Bytes {
    map_as(0, length, READ_WRITE, PRIVATE)
}

pub fn map_over(bytes: &Bytes) {
    map_as(bytes.start, bytes.len(), READ_WRITE, PRIVATE | libc::MAP_FIXED);
}

pub fn unmap(bytes: &Bytes) {
    // SAFETY: nothing refers to the memory.
    assert_eq!(unsafe { libc::munmap(bytes.start as _, bytes.len()) }, 0);
}

pub fn advise(bytes: &Bytes, advice: i32) -> bool {
    // SAFETY: nothing refers to the memory.
    unsafe { libc::madvise(bytes.start as _, bytes.len(), advice) == 0 }
}

/// Writes a word that has never been written before, and returns whether the device sees it.
pub fn sees(region: &Region, address: usize) -> bool {
    static WORDS: AtomicU64 = AtomicU64::new(1);
    let word = WORDS.fetch_add(1, Relaxed);
    // SAFETY: the address is in the caller's buffer, and aligned.
    unsafe { (address as *mut u64).write_volatile(word) };
    region.read(address) == word
}

/// Whether a transfer would get every page right.
pub fn is_fresh(cache: &Cache, bytes: &Bytes) -> bool {
    let region = cache.pin(bytes.clone(), Access::Local).expect("the memory can be cached");
    bytes.clone().step_by(pages(1)).all(|address| sees(&region, address))
}
