//! Versions, the clock, the host and memory.

use std::collections::BTreeSet;
use std::sync::Mutex;

use rustix::time::{ClockId, Timespec, clock_getres, clock_gettime};
use tern_error::{Result, ensure};

use crate::{Array, Call, Constant, Value, lock};

/// What `MPI_Alloc_mem` has handed out, so that `MPI_Free_mem` can refuse anything else.
static ALLOCATIONS: Mutex<BTreeSet<usize>> = Mutex::new(BTreeSet::new());

pub fn get_version() -> (Constant, Constant) {
    (Constant::MPI_VERSION, Constant::MPI_SUBVERSION)
}

pub fn get_library_version(call: &Call, version: Array) -> Result<usize> {
    let text = format!("Tern {} (MPI 5.0, {} ABI)", env!("CARGO_PKG_VERSION"), call.abi.interface.name());
    version.write_text(text, call.abi.limit(Constant::MPI_MAX_LIBRARY_VERSION_STRING))
}

pub fn get_processor_name(call: &Call, name: Array) -> Result<usize> {
    name.write_text(rustix::system::uname().nodename().to_bytes(), call.abi.limit(Constant::MPI_MAX_PROCESSOR_NAME))
}

fn seconds(time: Timespec) -> f64 {
    time.tv_sec as f64 + time.tv_nsec as f64 * 1e-9
}

pub fn wtime() -> f64 {
    seconds(clock_gettime(ClockId::Monotonic))
}

pub fn wtick() -> f64 {
    seconds(clock_getres(ClockId::Monotonic))
}

/// Only a profiling library gives this a meaning.
pub fn pcontrol() {}

pub fn alloc_mem(size: usize) -> Result<*mut u8> {
    const CACHE_LINE: usize = 64;
    let mut base = std::ptr::null_mut();
    // SAFETY: `base` is writable, and the alignment is a power of two.
    let failure = unsafe { libc::posix_memalign(&mut base, CACHE_LINE, size.max(1)) };
    ensure!(failure == 0, NoMem, "size is {size}, and so much memory is not available; {}", tern_error::MEMORY_LIMITS);
    lock(&ALLOCATIONS).insert(base as usize);
    Ok(base.cast())
}

/// An emptied set keeps its root.
pub(crate) fn trim_allocations() {
    let mut allocations = lock(&ALLOCATIONS);
    *allocations = allocations.iter().copied().collect();
}

pub fn free_mem(base: Value) -> Result<()> {
    let address = base.raw() as usize;
    ensure!(address == 0 || lock(&ALLOCATIONS).remove(&address), Base, "base is {base}, not from MPI_Alloc_mem");
    // SAFETY: it is null, or came from `posix_memalign` and has not been freed.
    unsafe { libc::free(address as *mut _) };
    Ok(())
}
