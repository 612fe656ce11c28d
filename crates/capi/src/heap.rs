//! The library's own use of the heap: what it says when that runs out, and how it gives the last of it back.

use std::alloc::{GlobalAlloc, Layout, System};
use std::io::Write;

use tern_runtime::Process;

use crate::{calls, code, objects};

/// libc's `malloc`, as it is. Rust's own last words do not say which limit to look at.
pub struct Explained;

// SAFETY: every call is passed on as it is.
unsafe impl GlobalAlloc for Explained {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        // SAFETY: by the trait's contract.
        explained(unsafe { System.alloc(layout) }, layout.size())
    }

    unsafe fn alloc_zeroed(&self, layout: Layout) -> *mut u8 {
        // SAFETY: as above.
        explained(unsafe { System.alloc_zeroed(layout) }, layout.size())
    }

    unsafe fn realloc(&self, block: *mut u8, layout: Layout, bytes: usize) -> *mut u8 {
        // SAFETY: as above.
        explained(unsafe { System.realloc(block, layout, bytes) }, bytes)
    }

    unsafe fn dealloc(&self, block: *mut u8, layout: Layout) {
        // SAFETY: as above.
        unsafe { System.dealloc(block, layout) }
    }
}

#[inline(always)]
fn explained(block: *mut u8, bytes: usize) -> *mut u8 {
    if block.is_null() {
        explain(bytes);
    }
    block
}

#[cold]
#[inline(never)]
fn explain(bytes: usize) {
    let mut line = std::io::Cursor::new([0; 200]);
    _ = writeln!(line, "tern: no memory for {bytes} bytes; {}", tern_error::MEMORY_LIMITS);
    _ = std::io::stderr().write_all(&line.get_ref()[..line.position() as usize]);
    // Rust would wait for the lock under which this thread is printing a backtrace.
    if std::thread::panicking() {
        std::process::abort();
    }
}

/// Frees what was kept for handles and blocks that are gone. To be called when MPI has ended.
pub(crate) fn trim() {
    objects::trim_tables();
    calls::environment::trim_allocations();
    // The linker takes only what is referred to.
    std::hint::black_box(&AT_EXIT);
}

/// Runs after the program's own exit handlers.
#[unsafe(link_section = ".fini_array")]
static AT_EXIT: extern "C" fn() = forget_the_rest;

/// Error strings and predefined objects may be used after `MPI_Finalize`, or by a later session.
extern "C" fn forget_the_rest() {
    if Process::current().is_err() {
        objects::forget_predefined();
        code::forget_all();
        tern_io::Representation::forget_registered();
        // SAFETY: MPI has ended, so no call is using a datatype.
        unsafe { tern_datatype::Datatype::forget_cached() };
        trim();
    }
}
