//! A cache of pinned memory that the kernel keeps fresh. Nothing here knows what pins, or why.
//!
//! A device goes on seeing the pages that were pinned, even after the program has freed them and reused their address.
//! The [`Cache`] hears of that from a `userfaultfd`, and so needs no hook in libc or the allocator.

mod cache;
mod entries;
mod mappings;
mod monitor;
mod userfault;

use std::io;
use std::ops::Range;

pub use cache::{Cache, Pinned, Safeguard, lockable_bytes};

/// Who may use a pinned range.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Access {
    /// This process's own transfers. Any region that holds the range will do.
    Local,
    /// A peer too, which writes. The region is exactly the range.
    RemoteWrite,
}

pub trait Device {
    /// Dropping it unpins.
    type Region;

    /// Fails with [`io::ErrorKind::OutOfMemory`] if unpinning something else may help.
    fn pin(&self, bytes: Range<usize>, access: Access) -> io::Result<Self::Region>;
}

/// The pages that hold these bytes.
fn pages_of(bytes: &Range<usize>) -> Range<usize> {
    let page = rustix::param::page_size();
    bytes.start & !(page - 1)..bytes.end.next_multiple_of(page)
}
