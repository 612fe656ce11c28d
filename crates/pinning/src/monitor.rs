//! The thread that hears of memory that goes away.
//!
//! A thread that unmaps watched memory sleeps until the event has been read, perhaps with the allocator's lock held. So
//! the monitor's thread never allocates, frees or takes a lock. It only leaves marks, for a later caller to act on.

use std::io;
use std::ops::Range;
use std::sync::Arc;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release, SeqCst};
use std::sync::atomic::{AtomicBool, AtomicU64, AtomicUsize};
use std::thread::yield_now;
use std::time::{Duration, Instant};

use rustix::event::{PollFd, PollFlags, poll};
use rustix::mm::{MapFlags, ProtFlags};
use tern_system::{StoppableThread, Summons};

use crate::mappings::Mappings;
use crate::userfault::{Probe, Userfault};

/// With more marks than this between two look-ups, everything counts as gone.
const MARKS: usize = 4096;
/// Threads that never stop unmapping could keep some event in flight for ever.
const LONGEST_WAIT: Duration = Duration::from_millis(100);

pub struct Monitor {
    shared: Arc<Shared>,
    pub mappings: Mappings,
    // Stopped before the sentinel is unmapped, which by then is no longer watched.
    _thread: StoppableThread,
    sentinel: Sentinel,
}

/// The monitor's thread writes everything but `taken`, and `overflowed` is cleared by the reader.
struct Shared {
    userfault: Userfault,
    /// Odd from before an event is read until it has been marked. It starts odd, until the thread runs.
    busy: AtomicUsize,
    marks: Box<[[AtomicU64; 2]]>,
    made: AtomicUsize,
    taken: AtomicUsize,
    overflowed: AtomicBool,
    /// Only tests set it.
    dawdles: AtomicBool,
}

impl Shared {
    fn listen(&self, summons: &Summons) {
        self.busy.fetch_add(1, SeqCst);
        while !summons.says_stop() {
            // After a failure, too, the thing to do is to look.
            _ = poll(&mut [PollFd::new(&self.userfault, PollFlags::IN), PollFd::new(summons, PollFlags::IN)], None);
            self.busy.fetch_add(1, SeqCst);
            self.userfault.read_event(|start, end| self.mark(start, end));
            self.busy.fetch_add(1, SeqCst);
        }
    }

    fn mark(&self, start: u64, end: u64) {
        if self.dawdles.load(Relaxed) {
            std::thread::sleep(Duration::from_micros(100));
        }
        let made = self.made.load(Relaxed);
        // Pairs with the release in `take_marks`.
        if made - self.taken.load(Acquire) == MARKS {
            return self.overflowed.store(true, SeqCst);
        }
        self.marks[made % MARKS][0].store(start, Relaxed);
        self.marks[made % MARKS][1].store(end, Relaxed);
        self.made.store(made + 1, Release);
    }
}

impl Monitor {
    pub fn start() -> io::Result<Self> {
        let (userfault, mappings, sentinel) = (Userfault::new()?, Mappings::open()?, Sentinel::new()?);
        let too_old = || io::Error::other("it cannot tell watched memory from other, which takes Linux 5.13");
        if userfault.probe(&sentinel.0) != Probe::Unwatched {
            return Err(too_old());
        }
        let (made, taken, overflowed, dawdles) = Default::default();
        let marks = (0..MARKS).map(|_| Default::default()).collect();
        let shared = Arc::new(Shared { userfault, busy: 1.into(), marks, made, taken, overflowed, dawdles });
        let summons = Arc::new(Summons::new()?);
        let (own_shared, own_summons) = (shared.clone(), summons.clone());
        let thread = StoppableThread::spawn("tern-monitor", summons, move || own_shared.listen(&own_summons))?;
        let monitor = Self { shared, mappings, _thread: thread, sentinel };
        // A thread allocates as it starts, so nothing is watched until that is over.
        monitor.await_marks();
        let (userfault, page) = (monitor.userfault(), &monitor.sentinel.0);
        userfault.watch(page)?;
        if userfault.probe(page) == Probe::Watched { Ok(monitor) } else { Err(too_old()) }
    }

    pub fn dawdle(&self) {
        self.shared.dawdles.store(true, Relaxed);
    }

    pub fn userfault(&self) -> &Userfault {
        &self.shared.userfault
    }

    /// The first guard. Linux frees an address before it queues the event, so this waits until every event has been
    /// read. It then tells whether the pages are watched, or gives `None` if it has waited too long.
    #[inline]
    pub fn await_events(&self, pages: &Range<usize>) -> Option<bool> {
        let mut since = None;
        loop {
            match self.userfault().probe(pages) {
                Probe::Changing if since.get_or_insert_with(Instant::now).elapsed() > LONGEST_WAIT => return None,
                Probe::Changing => yield_now(),
                probe => return Some(probe == Probe::Watched),
            }
        }
    }

    /// The second guard: waits until every event that has been read has left its mark.
    #[inline]
    pub fn await_marks(&self) {
        let busy = self.shared.busy.load(SeqCst);
        while busy % 2 == 1 && self.shared.busy.load(SeqCst) == busy {
            yield_now();
        }
    }

    #[inline]
    pub fn has_marks(&self) -> bool {
        self.shared.made.load(Relaxed) != self.shared.taken.load(Relaxed) || self.shared.overflowed.load(Relaxed)
    }

    /// Tells of each range that has gone. One thread at a time calls this.
    pub fn take_marks(&self, mut gone: impl FnMut(Range<usize>)) {
        let Shared { marks, made, taken, overflowed, .. } = &*self.shared;
        // Pairs with the release in `mark`.
        let made = made.load(Acquire);
        for number in taken.load(Relaxed)..made {
            let [start, end] = marks[number % MARKS].each_ref().map(|bound| bound.load(Relaxed) as usize);
            gone(start..end);
        }
        taken.store(made, Release);
        if overflowed.swap(false, SeqCst) {
            gone(0..usize::MAX);
        }
    }

    /// Returns whether any writable mapping but the sentinel was still watched. The others must not be probed.
    fn unwatch_all(&self) -> bool {
        let userfault = self.userfault();
        let mut all = self.mappings.all().unwrap_or_default();
        all.retain(|it| it.is_private_anonymous && it.pages != self.sentinel.0);
        all.retain(|it| !it.is_writable || self.await_events(&it.pages) != Some(false));
        // Watching fails for what the program watches itself, which some kernels would let this descriptor undo.
        all.retain(|it| userfault.watch(&it.pages).and_then(|()| userfault.unwatch(&it.pages)).is_ok());
        all.iter().any(|it| it.is_writable)
    }
}

/// Closing is not enough: a forked child may hold the descriptor, and `munmap` would wait for as long as it does.
impl Drop for Monitor {
    fn drop(&mut self) {
        // A mapping can move while the list is read.
        while self.unwatch_all() {}
        while self.await_events(&self.sentinel.0).is_none() {}
        // It fails only if it was never watched.
        _ = self.userfault().unwatch(&self.sentinel.0);
    }
}

/// A page that is always watched, and so can always be probed. No other mapping joins it, since none has its flags.
struct Sentinel(Range<usize>);

impl Sentinel {
    fn new() -> io::Result<Self> {
        let (length, flags) = (rustix::param::page_size(), MapFlags::PRIVATE | MapFlags::NORESERVE);
        // SAFETY: the mapping is new, and the advice changes none of its contents.
        let start = unsafe {
            let start =
                rustix::mm::mmap_anonymous(std::ptr::null_mut(), length, ProtFlags::READ | ProtFlags::WRITE, flags)?;
            rustix::mm::madvise(start, length, rustix::mm::Advice::LinuxDontFork)?;
            start.expose_provenance()
        };
        Ok(Self(start..start + length))
    }
}

impl Drop for Sentinel {
    fn drop(&mut self) {
        // SAFETY: nothing refers to the page.
        _ = unsafe { rustix::mm::munmap(std::ptr::with_exposed_provenance_mut(self.0.start), self.0.len()) };
    }
}
