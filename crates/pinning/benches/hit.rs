//! What a hit costs, beside pinning afresh, in the thread's CPU time. It needs root, or 512 MiB of `ulimit -l`.

#[expect(dead_code, reason = "only the tests read through it")]
#[path = "../tests/staleness/device.rs"]
mod device;

use rustix::time::{ClockId, clock_gettime};
use tern_pinning::{Access, Cache, Device};
use tern_system::counters::PIN_MISSES;

const ENTRIES: usize = 100_000;
const PAGE: usize = 4096;
const MEBIBYTE: usize = 1 << 20;

/// The median of 21 rounds.
fn nanoseconds(repeats: u32, mut action: impl FnMut()) -> f64 {
    let now = || std::time::Duration::try_from(clock_gettime(ClockId::ThreadCPUTime)).unwrap();
    let mut rounds = [(); 21].map(|()| {
        let start = now();
        (0..repeats).for_each(|_| action());
        now() - start
    });
    rounds.sort();
    rounds[10].as_secs_f64() * 1e9 / f64::from(repeats)
}

fn main() {
    let memory = vec![1_u8; ENTRIES * PAGE + 2 * MEBIBYTE];
    let first = memory.as_ptr().addr().next_multiple_of(PAGE);
    let entry = |number: usize| first + number * PAGE..first + (number + 1) * PAGE;
    let long = entry(ENTRIES).start..entry(ENTRIES).start + MEBIBYTE;
    let device = device::Uring::new(ENTRIES + 2).unwrap();
    let cache = Cache::new(device.clone(), 512 * MEBIBYTE).unwrap();
    let pin = |bytes| drop(cache.pin(bytes, Access::Local).unwrap());
    (0..ENTRIES).map(entry).chain([long.clone()]).for_each(pin);

    let mut random = fastrand::Rng::with_seed(1);
    let any = nanoseconds(20_000, || pin(entry(random.usize(..ENTRIES))));
    let hit = nanoseconds(20_000, || pin(long.clone()));
    let afresh = nanoseconds(500, || drop(device.pin(long.clone(), Access::Local).unwrap()));
    assert_eq!(PIN_MISSES.get(), ENTRIES as u64 + 1);
    println!("a hit on a random one of {ENTRIES} entries: {any:.0} ns");
    println!("a hit on 1 MiB among them: {hit:.0} ns");
    println!("pinning and unpinning 1 MiB: {afresh:.0} ns, or {:.0} such hits", afresh / hit);
}
