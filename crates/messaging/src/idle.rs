//! For profiles: how long each thread has waited with nothing moving.

use std::cell::Cell;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::time::{Duration, Instant};

static IS_TIMED: AtomicBool = AtomicBool::new(false);

thread_local! {
    static IDLE: Cell<Duration> = const { Cell::new(Duration::ZERO) };
}

pub fn time_idleness() {
    IS_TIMED.store(true, Relaxed);
}

/// This thread's, since [`time_idleness`].
pub fn idle_time() -> Duration {
    IDLE.get()
}

/// When a wait's last pause ended, and its lane's count of moves then.
#[derive(Clone, Copy, Default)]
pub struct IdleClock(Option<(Instant, u32)>);

impl IdleClock {
    /// Counts the pause, and the spinning since the last one if nothing has moved.
    #[inline(always)]
    pub fn time(self, moves: u32, pause: impl FnOnce()) -> Self {
        let last = self.0.filter(|&(_, before)| before == moves);
        let start = IS_TIMED.load(Relaxed).then(|| last.map_or_else(Instant::now, |(end, _)| end));
        pause();
        Self(start.map(|start| {
            let end = Instant::now();
            IDLE.set(IDLE.get() + (end - start));
            (end, moves)
        }))
    }
}
