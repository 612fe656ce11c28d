//! Finding, pinning, invalidating and evicting.

use std::io;
use std::ops::{Deref, Range};
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, Mutex};

use rustix::process::{Resource, getrlimit};
use smallvec::SmallVec;
use tern_system::counters::{PIN_EVICTIONS, PIN_HITS, PIN_INVALIDATIONS, PIN_MISSES, PIN_REFUSALS};
use tern_system::sync::lock;

use crate::entries::{Entries, Key};
use crate::monitor::Monitor;
use crate::{Access, Device, pages_of};

pub struct Cache<D: Device> {
    entries: Mutex<Entries<Entry<D::Region>>>,
    monitor: Monitor,
    device: D,
    limit: usize,
    /// What is pinned, including what is in use and no longer cached.
    load: Arc<AtomicUsize>,
    lacks: Option<Safeguard>,
}

/// What keeps the cache fresh. The tests take each away, to show that they would notice.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Safeguard {
    Monitor,
    /// Waiting for events that have not been read.
    Probe,
    /// Waiting for events that have been read and not yet marked.
    BusyFlag,
}

struct Entry<R> {
    pinned: Arc<Pinned<R>>,
    /// Its pages, cut where one mapping ends and the next begins.
    pieces: Pieces,
}

type Pieces = SmallVec<[Range<usize>; 1]>;

/// A region that stays pinned for as long as it is held, even once it has been invalidated.
pub struct Pinned<R> {
    region: R,
    weight: usize,
    load: Arc<AtomicUsize>,
}

impl<R> Deref for Pinned<R> {
    type Target = R;

    fn deref(&self) -> &R {
        &self.region
    }
}

impl<R> Drop for Pinned<R> {
    fn drop(&mut self) {
        self.load.fetch_sub(self.weight, Relaxed);
    }
}

/// `RLIMIT_MEMLOCK`.
pub fn lockable_bytes() -> usize {
    getrlimit(Resource::Memlock).current.map_or(usize::MAX, |bytes| bytes as usize)
}

impl<D: Device> Cache<D> {
    /// Keeps at most `limit` bytes pinned, and fewer if the device runs out: see [`lockable_bytes`].
    /// Fails if the kernel will not tell of memory that goes away.
    pub fn new(device: D, limit: usize) -> io::Result<Self> {
        let monitor = Monitor::start()
            .map_err(|cause| io::Error::new(cause.kind(), format!("userfaultfd cannot be used: {cause}")))?;
        let (entries, load, lacks) = Default::default();
        Ok(Self { entries, monitor, device, limit, load, lacks })
    }

    /// For tests: a cache that can go stale.
    pub fn without(self, safeguard: Safeguard) -> Self {
        Self { lacks: Some(safeguard), ..self }
    }

    pub fn limit(&self) -> usize {
        self.limit
    }

    /// For tests: the monitor pauses between reading an event and marking it, which is the race that the flag guards.
    pub fn dawdling(self) -> Self {
        self.monitor.dawdle();
        self
    }

    fn has(&self, safeguard: Safeguard) -> bool {
        self.lacks != Some(safeguard) && self.lacks != Some(Safeguard::Monitor)
    }

    /// A region with the pages that are at these addresses now. With `None` the caller has to copy: the memory cannot
    /// be watched or pinned, or there is no room for it.
    pub fn pin(&self, bytes: Range<usize>, access: Access) -> Option<Arc<Pinned<D::Region>>> {
        assert!(!bytes.is_empty());
        let pinned = self.find_or_add(&mut lock(&self.entries), Key { bytes, access });
        if pinned.is_none() {
            PIN_REFUSALS.add(1);
        }
        pinned
    }

    fn find_or_add(&self, entries: &mut Entries<Entry<D::Region>>, wanted: Key) -> Option<Arc<Pinned<D::Region>>> {
        while let Some((key, Entry { pinned, pieces })) = entries.find(&wanted) {
            let (pinned, mut is_watched) = (pinned.clone(), true);
            for piece in pieces.iter().filter(|_| self.has(Safeguard::Probe)) {
                is_watched &= self.monitor.await_events(piece)?;
            }
            let may_be_gone = self.catch_up(entries);
            if !is_watched {
                PIN_INVALIDATIONS.add(entries.remove_all(vec![key]) as u64);
            } else if !may_be_gone || entries.get(&key).is_some() {
                PIN_HITS.add(1);
                return Some(pinned);
            }
        }
        self.add(entries, wanted)
    }

    /// Invalidates what the monitor has marked, and returns whether it had marked anything.
    #[inline]
    fn catch_up(&self, entries: &mut Entries<Entry<D::Region>>) -> bool {
        if self.has(Safeguard::BusyFlag) {
            self.monitor.await_marks();
        }
        let has_marks = self.has(Safeguard::Monitor) && self.monitor.has_marks();
        if has_marks {
            self.monitor.take_marks(|gone| invalidate(entries, &gone));
        }
        has_marks
    }

    #[inline(never)]
    fn add(&self, entries: &mut Entries<Entry<D::Region>>, key: Key) -> Option<Arc<Pinned<D::Region>>> {
        // No page beyond the buffer's own is pinned: the event for a dropped page comes before it is dropped.
        let pages = Some(pages_of(&key.bytes)).filter(|pages| pages.len() <= self.limit)?;
        let pieces = self.watch(entries, &pages)?;
        self.catch_up(entries);
        PIN_EVICTIONS.add(entries.make_way(&key) as u64);
        while self.load.load(Relaxed) + pages.len() > self.limit {
            evict(entries)?;
        }
        let region = evicting(entries, || self.device.pin(key.bytes.clone(), key.access)).ok()?;
        PIN_MISSES.add(1);
        self.load.fetch_add(pages.len(), Relaxed);
        let pinned = Arc::new(Pinned { region, weight: pages.len(), load: self.load.clone() });
        entries.insert(key, Entry { pinned: pinned.clone(), pieces });
        Some(pinned)
    }

    fn watch(&self, entries: &mut Entries<Entry<D::Region>>, pages: &Range<usize>) -> Option<Pieces> {
        let mut pieces = Pieces::new();
        for mapping in self.monitor.mappings.around(pages)? {
            let piece = mapping.pages.start.max(pages.start)..mapping.pages.end.min(pages.end);
            // An entry in unwatched memory has lost its pages with no event, which its next probe could no longer tell.
            // A reserved mapping is not probed, since Linux would then never join it to another.
            if self.has(Safeguard::Probe) && (piece.is_empty() || !self.monitor.await_events(&mapping.pages)?) {
                invalidate(entries, &mapping.pages);
            }
            let watched = self.monitor.userfault().watch(&mapping.pages);
            if !piece.is_empty() {
                watched.ok()?;
                pieces.push(piece);
            }
        }
        Some(pieces)
    }

    /// Unpins memory that the program has freed, which the system cannot reuse until then.
    #[inline]
    pub fn tidy(&self) {
        if self.monitor.has_marks()
            && let Ok(mut entries) = self.entries.try_lock()
        {
            self.catch_up(&mut entries);
        }
    }

    /// Runs something else that needs locked memory, evicting for as long as it finds none.
    pub fn make_room_for<T>(&self, attempt: impl FnMut() -> io::Result<T>) -> io::Result<T> {
        evicting(&mut lock(&self.entries), attempt)
    }
}

fn invalidate<R>(entries: &mut Entries<Entry<R>>, gone: &Range<usize>) {
    PIN_INVALIDATIONS.add(entries.remove_overlapping(gone) as u64);
}

/// Gives `None` if every entry is in use.
fn evict<R>(entries: &mut Entries<Entry<R>>) -> Option<()> {
    entries.remove_oldest(|entry| Arc::strong_count(&entry.pinned) == 1)?;
    PIN_EVICTIONS.add(1);
    Some(())
}

fn evicting<R, T>(entries: &mut Entries<Entry<R>>, mut attempt: impl FnMut() -> io::Result<T>) -> io::Result<T> {
    let mut batch = 1;
    loop {
        match attempt() {
            Err(cause) if cause.kind() == io::ErrorKind::OutOfMemory => {
                if (0..batch).map_while(|_| evict(entries)).count() == 0 {
                    return Err(cause);
                }
                batch *= 2;
            }
            outcome => return outcome,
        }
    }
}
