//! Threads that are told to stop and then joined, never cancelled or detached.

use std::io;
use std::mem::MaybeUninit;
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::sync::Arc;
use std::sync::atomic::Ordering::{Acquire, Release, SeqCst};
use std::sync::atomic::{AtomicBool, AtomicUsize};
use std::thread::JoinHandle;

use rustix::event::{EventfdFlags, eventfd};

/// How many [`StoppableThread`]s are in their bodies.
static OWN_THREADS: AtomicUsize = AtomicUsize::new(0);

/// What a [`StoppableThread`] waits on, among its other descriptors.
pub struct Summons {
    event: OwnedFd,
    stop: AtomicBool,
}

impl Summons {
    pub fn new() -> io::Result<Self> {
        Ok(Self { event: eventfd(0, EventfdFlags::CLOEXEC | EventfdFlags::NONBLOCK)?, stop: AtomicBool::new(false) })
    }

    /// Makes the descriptor readable.
    pub fn raise(&self) {
        // The only failure is a full counter, which is readable already.
        let _ = rustix::io::write(&self.event, &1_u64.to_ne_bytes());
    }

    pub fn lower(&self) {
        // The only failure is that it was not raised.
        let _ = rustix::io::read(&self.event, &mut [0; 8]);
    }

    pub fn says_stop(&self) -> bool {
        self.stop.load(Acquire)
    }
}

impl AsFd for Summons {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.event.as_fd()
    }
}

/// A thread with every signal blocked. Dropping it stops and joins it.
pub struct StoppableThread {
    summons: Arc<Summons>,
    handle: Option<JoinHandle<()>>,
}

impl StoppableThread {
    /// `body` must return soon after `summons` says stop.
    pub fn spawn(name: &str, summons: Arc<Summons>, body: impl FnOnce() + Send + 'static) -> io::Result<Self> {
        summons.stop.store(false, Release);
        let counted = || {
            OWN_THREADS.fetch_add(1, SeqCst);
            body();
            OWN_THREADS.fetch_sub(1, SeqCst);
        };
        let handle = with_signals_blocked(|| std::thread::Builder::new().name(name.into()).spawn(counted))?;
        Ok(Self { summons, handle: Some(handle) })
    }
}

impl Drop for StoppableThread {
    fn drop(&mut self) {
        self.summons.stop.store(true, Release);
        self.summons.raise();
        if let Some(Err(panic)) = self.handle.take().map(JoinHandle::join) {
            std::panic::resume_unwind(panic);
        }
    }
}

/// Who else can act in this process.
pub struct Census {
    /// All but the [`StoppableThread`]s.
    pub application_threads: usize,
    pub is_traced: bool,
}

impl Census {
    pub fn take() -> io::Result<Self> {
        // The file starts with the program's name, which need not be UTF-8.
        let status = String::from_utf8_lossy(&std::fs::read("/proc/self/status")?).into_owned();
        let field = |name| {
            let number = status.lines().find_map(|line| line.strip_prefix(name)?.trim().parse::<usize>().ok());
            number.ok_or(io::ErrorKind::InvalidData)
        };
        let application_threads = field("Threads:")?.saturating_sub(OWN_THREADS.load(SeqCst));
        Ok(Self { application_threads, is_traced: field("TracerPid:")? != 0 })
    }
}

/// A new thread inherits its creator's mask, so this leaves no moment at which it could take the application's signal.
fn with_signals_blocked<R>(action: impl FnOnce() -> R) -> R {
    let (mut all, mut before) = (MaybeUninit::uninit(), MaybeUninit::uninit());
    // SAFETY: `sigfillset` initialises `all`, and the first `pthread_sigmask` initialises `before`.
    unsafe {
        libc::sigfillset(all.as_mut_ptr());
        libc::pthread_sigmask(libc::SIG_SETMASK, all.as_ptr(), before.as_mut_ptr());
        let result = action();
        libc::pthread_sigmask(libc::SIG_SETMASK, before.as_ptr(), std::ptr::null_mut());
        result
    }
}
