//! Direct collectives of one step on contiguous data, which need no future.
//!
//! They make the same posts as the [forms](super::forms) do, so some ranks may run a call this way and some that way.

use std::hint::spin_loop;

use tern_datatype::Kernel;
use tern_error::Result;
use tern_messaging::Channel;
use tern_system::Shuttles;
use tern_system::cache::copy;

use super::board::Board;
use super::forms::{LONGEST_SINGLE_PIECE, MOST_READ_BY_ALL, SPINS, disagreement, fold, others, part_for};

/// `input` and `output` are the same for a call in place, and `length` is that of one block.
#[derive(Clone, Copy)]
pub struct Small {
    shape: Shape,
    input: *const u8,
    output: *mut u8,
    length: usize,
}

// SAFETY: the constructor's promise holds on any thread.
unsafe impl Send for Small {}

#[derive(Clone, Copy)]
pub enum Shape {
    Barrier,
    Bcast {
        root: usize,
    },
    /// To one rank, or to all.
    Gather {
        root: Option<usize>,
    },
    /// A root that is in place has no output.
    Scatter {
        root: usize,
    },
    /// Not in place.
    Alltoall,
    /// To one rank, or to all.
    Reduce {
        root: Option<usize>,
        kernel: Kernel,
        count: usize,
    },
}

impl Small {
    pub const BARRIER: Self =
        Self { shape: Shape::Barrier, input: std::ptr::null(), output: std::ptr::null_mut(), length: 0 };

    /// # Safety
    /// Until the call has finished, the memory is valid for what the shape reads and writes on this rank.
    #[inline(always)]
    pub unsafe fn new(shape: Shape, input: *const u8, output: *mut u8, length: usize) -> Self {
        Self { shape, input, output, length }
    }

    /// See [`Collective::is_empty`](crate::Collective::is_empty).
    #[inline(always)]
    fn is_empty(self) -> bool {
        self.length == 0 && !matches!(self.shape, Shape::Barrier)
    }

    #[inline(always)]
    fn posts(self, rank: usize) -> bool {
        match self.shape {
            _ if self.is_empty() => false,
            Shape::Bcast { root } | Shape::Scatter { root } => rank == root,
            Shape::Gather { root } | Shape::Reduce { root, .. } => root != Some(rank),
            _ => true,
        }
    }

    /// Makes this rank's post, unless the call is too long or there is no room.
    #[inline(always)]
    pub(super) fn begin(self, board: &mut Board) -> Option<()> {
        let (me, size, length) = (board.rank, board.size, self.length);
        let posted =
            if matches!(self.shape, Shape::Alltoall | Shape::Scatter { .. }) { length * (size - 1) } else { length };
        let is_sliced =
            matches!(self.shape, Shape::Reduce { .. }) && size > 2 && length * (size - 1) > MOST_READ_BY_ALL;
        let longest = if size == 2 { Shuttles::CAPACITY } else { LONGEST_SINGLE_PIECE };
        if posted > longest || is_sliced || board.is_out_of_step {
            return None;
        }
        if !self.posts(me) {
            board.skip_post();
            return Some(());
        }
        if !board.has_room(posted) {
            return None;
        }
        // SAFETY: the post has room for the blocks, which the input has.
        board.post(
            posted,
            length,
            #[inline(always)]
            |_, post| unsafe {
                match self.shape {
                    Shape::Alltoall | Shape::Scatter { .. } => {
                        copy(self.input, post, me * length);
                        copy(self.input.add((me + 1) * length), post.add(me * length), (size - me - 1) * length);
                    }
                    _ => copy(self.input, post, length),
                }
            },
        );
        Some(())
    }

    /// The ranks whose posts this one reads.
    #[inline(always)]
    fn sources(self, board: &Board) -> impl Iterator<Item = usize> + use<> {
        let (me, size) = (board.rank, board.size);
        let ranks = match self.shape {
            _ if self.is_empty() => 0..0,
            Shape::Bcast { root } | Shape::Scatter { root } => root..root + 1,
            Shape::Gather { root: Some(root) } | Shape::Reduce { root: Some(root), .. } if root != me => 0..0,
            _ => 0..size,
        };
        ranks.filter(move |&rank| rank != me)
    }

    #[inline(always)]
    pub(super) fn can_finish(self, board: &Board) -> bool {
        self.sources(board).all(|rank| board.has_post(rank))
    }

    #[inline(always)]
    pub(super) fn wait(self, board: &Board, channel: &Channel, wait_longer: impl Fn(usize)) {
        let mut spins = if channel.engine().is_crowded() { 0 } else { SPINS };
        for rank in self.sources(board) {
            while !board.has_post(rank) {
                if spins == 0 {
                    wait_longer(rank);
                }
                spins = spins.saturating_sub(1);
                spin_loop();
            }
        }
    }

    /// Once it [can](Self::can_finish).
    #[inline(always)]
    pub(super) fn finish(self, board: &mut Board, channel: &Channel) -> Result<()> {
        let (me, length) = (board.rank, self.length);
        let mut heard = 0;
        for rank in self.sources(board) {
            let post = board.read(rank);
            if post.total != length {
                board.is_out_of_step = true;
                return Err(disagreement(rank, post.total, length));
            }
            // SAFETY: the post has the poster's blocks, and the output has room for one from each rank.
            unsafe {
                match self.shape {
                    Shape::Bcast { .. } => copy(post.bytes, self.output, length),
                    Shape::Scatter { .. } => copy(post.bytes.add(part_for(me, rank) * length), self.output, length),
                    Shape::Gather { .. } => copy(post.bytes, self.output.add(rank * length), length),
                    Shape::Alltoall => {
                        copy(post.bytes.add(part_for(me, rank) * length), self.output.add(rank * length), length)
                    }
                    Shape::Barrier | Shape::Reduce { .. } => {}
                }
            }
            heard += 1;
        }
        let own = self.output.wrapping_add(me * length);
        // SAFETY: both have this rank's block.
        unsafe {
            match self.shape {
                Shape::Gather { .. } if heard > 0 && self.input != own => copy(self.input, own, length),
                Shape::Scatter { root } if root == me && !self.output.is_null() => {
                    copy(self.input.add(me * length), self.output, length)
                }
                Shape::Alltoall => copy(self.input.add(me * length), own, length),
                Shape::Reduce { kernel, count, .. } if heard > 0 => {
                    let combine = |left, right, out| {
                        kernel(left, right, out, count);
                        Ok(())
                    };
                    fold(board, combine, (self.input, length), |_| 0, self.output)?
                }
                _ => {}
            }
        }
        if heard == others(board).len() {
            board.note_all_posted(0);
        }
        board.finish_step();
        channel.wake_members();
        Ok(())
    }
}
