//! Collectives straight through shared memory, with no messages and no matching.
//!
//! A communicator on one host gets a [`Board`] once it has shown that it is worth one. The calls that use the board
//! take turns in the order in which they were made, which is the same on every rank.

mod board;
mod forms;
mod small;

use std::cell::UnsafeCell;
use std::future::poll_fn;
use std::sync::atomic::AtomicU32;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::task::Poll;

use tern_error::Result;
use tern_messaging::Channel;

use self::board::Board;
use self::forms::Session;
pub use self::small::{Shape, Small};
use crate::{ChannelTeam, Collective, Team};

/// Making a board costs about as much as this many small collectives save (`split`).
const CALLS_BEFORE_A_BOARD: u32 = 16;

pub struct Direct {
    is_possible: bool,
    /// How many turns have been given out. Written only by the thread that makes a collective call.
    queued: AtomicU32,
    /// How many turns are over. Written only by the holder of the turn, which also has the use of `stage`.
    served: AtomicU32,
    stage: UnsafeCell<Stage>,
}

// SAFETY: `stage` passes from each turn to the next through the release and acquire of `served`.
unsafe impl Sync for Direct {}

enum Stage {
    Counting(u32),
    Ready(Box<Board>),
    Refused,
}

pub enum Started {
    Finished(Result<()>),
    /// The turn's holder must [`finish`](Holder::finish) the call.
    Waiting(Turn),
}

/// A place in the queue. It must be given to [`Direct::hold`], or later calls wait for ever.
#[must_use]
pub struct Turn(u32);

impl Direct {
    /// `is_possible` says, alike on every rank, whether the ranks can share segments.
    pub fn new(is_possible: bool) -> Self {
        let (queued, served) = Default::default();
        Self { is_possible, queued, served, stage: UnsafeCell::new(Stage::Counting(0)) }
    }

    /// Another queue for the same ranks.
    pub fn sibling(&self) -> Self {
        Self::new(self.is_possible)
    }

    /// Whether the call would use the board.
    #[inline]
    pub fn serves(&self, call: &Collective, ranks: u32) -> bool {
        self.is_possible && call.has_direct_form(ranks as usize)
    }

    #[inline]
    pub fn queue(&self) -> Turn {
        let turn = self.queued.load(Relaxed);
        self.queued.store(turn.wrapping_add(1), Relaxed);
        Turn(turn)
    }

    /// The board, if it is ready and no earlier call is still under way.
    #[inline(always)]
    #[expect(clippy::mut_from_ref, reason = "the application makes one collective call at a time on a communicator")]
    fn idle_board(&self) -> Option<&mut Board> {
        if self.served.load(Acquire) != self.queued.load(Relaxed) {
            return None;
        }
        // SAFETY: no turn is out, and the application makes no other collective call here until this one returns.
        if let Stage::Ready(board) = unsafe { &mut *self.stage.get() } { Some(board) } else { None }
    }

    /// For a use of the idle board during which the application's code may run, and so make another call.
    #[inline(always)]
    fn occupied<R>(&self, action: impl FnOnce() -> R) -> R {
        let Turn(turn) = self.queue();
        let outcome = action();
        self.served.store(turn.wrapping_add(1), Release);
        outcome
    }

    #[inline(never)]
    fn wait_longer(&self, board: &Board, rank: usize, channel: &Channel) {
        self.occupied(|| channel.wait_until(|| board.has_post(rank).then_some(())));
    }

    /// Runs a blocking call, if it has a direct form and the board is idle.
    #[inline(always)]
    pub fn run_at_once(&self, call: &Collective, channel: &Channel) -> Option<Result<()>> {
        let board = self.idle_board().filter(|_| call.has_direct_form(channel.size() as usize))?;
        Some(self.occupied(|| Session::new(board, channel, true).run_blocking(call)))
    }

    /// Runs a blocking call, if it is small enough and the board is idle.
    #[inline(always)]
    pub fn try_run(&self, call: Small, channel: &Channel) -> Option<Result<()>> {
        let board = self.idle_board()?;
        call.begin(board)?;
        call.wait(board, channel, |rank| self.wait_longer(board, rank, channel));
        Some(call.finish(board, channel))
    }

    /// Starts a call, on the terms of [`try_run`](Self::try_run).
    #[inline(always)]
    pub fn try_start(&self, call: Small, channel: &Channel) -> Option<Started> {
        let board = self.idle_board()?;
        call.begin(board)?;
        Some(if call.can_finish(board) {
            Started::Finished(call.finish(board, channel))
        } else {
            Started::Waiting(self.queue())
        })
    }

    /// Waits for the turn. `channel` is any on the lane of the calls.
    pub async fn hold<'a>(&'a self, turn: Turn, channel: &'a Channel) -> Holder<'a> {
        poll_fn(|_| if self.served.load(Acquire) == turn.0 { Poll::Ready(()) } else { Poll::Pending }).await;
        Holder { direct: self, channel, turn }
    }
}

/// Has the use of the board. Dropping it ends the turn.
pub struct Holder<'a> {
    direct: &'a Direct,
    channel: &'a Channel,
    turn: Turn,
}

impl Holder<'_> {
    pub async fn finish(self, call: Small) -> Result<()> {
        // SAFETY: this is the turn's holder.
        let Stage::Ready(board) = (unsafe { &mut *self.direct.stage.get() }) else {
            unreachable!("the call has begun")
        };
        let channel = self.channel;
        poll_fn(move |_| if call.can_finish(board) { Poll::Ready(call.finish(board, channel)) } else { Poll::Pending })
            .await
    }

    /// Uses messages while there is no board, and for a call that has no direct form.
    pub async fn run(&mut self, call: &Collective, team: &ChannelTeam<'_>) -> Result<()> {
        let is_served = self.direct.serves(call, team.channel.size());
        // SAFETY: this is the turn's holder.
        let stage = unsafe { &mut *self.direct.stage.get() };
        if is_served && let Stage::Counting(calls) = stage {
            *calls += 1;
            // Messages would add in another order, and the same sum would change its bits in mid-run.
            if *calls > CALLS_BEFORE_A_BOARD || team.size() > 2 && call.depends_on_order() {
                *stage = Box::pin(Board::set_up(team)).await.map_or(Stage::Refused, Stage::Ready);
            }
        }
        match stage {
            Stage::Ready(board) if is_served => Session::new(board, team.channel, false).run(call).await,
            _ => Box::pin(call.run(team)).await,
        }
    }
}

impl Drop for Holder<'_> {
    fn drop(&mut self) {
        self.direct.served.store(self.turn.0.wrapping_add(1), Release);
        self.channel.note_progress();
        self.channel.engine().wake();
    }
}
