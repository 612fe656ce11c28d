//! The direct form of each collective. Every reduction combines the ranks from left to right, whatever its length.

use std::future::poll_fn;
use std::hint::spin_loop;
use std::task::Poll;

use tern_datatype::{Buffer, Reduction, Typed};
use tern_error::{Error, Result, error};
use tern_messaging::Channel;
use tern_system::Shuttles;

use super::board::{Board, Post, RING};
use crate::intra::Operands;
use crate::packed::{Shares, Span};
use crate::{Blocks, Collective};

/// Two pieces are posted at a time, and a wrap wastes less than a third.
const LONGEST_PIECE: usize = RING / 4;
/// If every rank would read more than this from the others, each reduces only a slice.
pub(super) const MOST_READ_BY_ALL: usize = 16 << 10;
/// Beyond this an exchange gains nothing over messages, and has to cut blocks too small.
const LONGEST_ALLTOALL: usize = RING;
pub(super) const LONGEST_SINGLE_PIECE: usize = 8 << 10;
pub(super) const SPINS: u32 = 48;

impl Collective {
    /// Rests only on what all ranks agree on.
    #[inline(always)]
    pub(super) fn has_direct_form(&self, ranks: usize) -> bool {
        let is_small = |reduction: &Reduction, parts: usize| reduction.unit() * parts <= LONGEST_PIECE;
        match self {
            Self::Barrier | Self::Bcast { .. } => true,
            Self::Allgather { receive, .. } => receive.regular_size().is_some(),
            Self::Alltoall { receive, .. } => {
                receive.regular_size().is_some_and(|block| ranks == 2 || block * ranks <= LONGEST_ALLTOALL)
            }
            Self::Gather { send: own, receive: blocks, varying: false, .. }
            | Self::Scatter { send: blocks, receive: own, varying: false, .. } => {
                let block = own.as_ref().map_or_else(|| blocks.size(0), Typed::size);
                block <= LONGEST_SINGLE_PIECE && matches!(self, Self::Gather { .. }) || block * ranks <= RING
            }
            Self::Reduce { reduction, .. } | Self::Allreduce { reduction, .. } => is_small(reduction, 1),
            Self::ReduceScatter { reduction, counts, .. } => counts.is_none() && is_small(reduction, ranks),
            _ => false,
        }
    }

    pub(super) fn depends_on_order(&self) -> bool {
        self.reduction().is_some_and(|reduction| !reduction.is_exact())
    }
}

/// Who posts in a step, and who reads.
#[derive(Clone, Copy)]
enum Flow {
    AllToAll,
    To(usize),
}

/// One rank's part in one call.
pub(super) struct Session<'a> {
    board: &'a mut Board,
    channel: &'a Channel,
    /// How long to look for a post before giving the caller a turn.
    spins: u32,
    has_stepped: bool,
    outcome: Result<()>,
}

impl<'a> Session<'a> {
    #[inline(always)]
    pub fn new(board: &'a mut Board, channel: &'a Channel, is_blocking: bool) -> Self {
        let spins = if is_blocking && !channel.engine().is_crowded() { SPINS } else { 0 };
        Self { board, channel, spins, has_stepped: false, outcome: Ok(()) }
    }

    #[inline(never)]
    pub fn run_blocking(self, call: &Collective) -> Result<()> {
        self.channel.block_on(self.run(call))
    }

    #[inline(always)]
    pub async fn run(mut self, call: &Collective) -> Result<()> {
        if self.board.is_out_of_step {
            return Err(error!(
                Other,
                "the ranks disagreed on the length of an earlier collective on this communicator"
            ));
        }
        match call {
            // It still takes a step, so that a rank that expects data never takes a later call's.
            _ if call.is_empty(self.board.rank) => {
                self.board.skip_post();
                self.finish_step();
            }
            Collective::Barrier => self.stream(Flow::AllToAll, 0, 1, 1, |_, _, _| {}, |_, _, _| Ok(())).await,
            Collective::Bcast { data, root } => self.bcast(&data.buffer(), root.rank()?).await,
            Collective::Gather { send, receive, root, .. } => {
                self.gather(Flow::To(root.rank()?), send.as_ref(), receive).await;
            }
            Collective::Scatter { send, receive, root, .. } => self.scatter(send, receive.as_ref(), root.rank()?).await,
            Collective::Allgather { send, receive } => self.gather(Flow::AllToAll, send.as_ref(), receive).await,
            Collective::Alltoall { send, receive } => self.alltoall(send.as_ref(), receive).await,
            Collective::Allreduce { send, receive, reduction } => {
                self.reduce(Flow::AllToAll, Operands::new(send.as_ref(), receive, true)?, reduction).await;
            }
            Collective::Reduce { send, receive, reduction, root } => {
                let root = root.rank()?;
                let operands = Operands::new(send.as_ref(), receive, self.board.rank == root)?;
                self.reduce(Flow::To(root), operands, reduction).await;
            }
            Collective::ReduceScatter { send, receive, reduction, .. } => {
                self.reduce_scatter(Operands::new(Some(send), receive, true)?, reduction).await;
            }
            _ => unreachable!("the call has no direct form"),
        }
        self.outcome
    }

    fn fail(&mut self, error: Error) {
        self.outcome = std::mem::replace(&mut self.outcome, Ok(())).and(Err(error));
    }

    #[inline(always)]
    fn until(&mut self, mut holds: impl FnMut(&mut Board) -> bool) -> impl Future<Output = ()> {
        let mut spins = self.spins;
        poll_fn(move |_| {
            while !holds(self.board) {
                if spins == 0 {
                    return Poll::Pending;
                }
                spins -= 1;
                spin_loop();
            }
            Poll::Ready(())
        })
    }

    #[inline(always)]
    async fn post(&mut self, length: usize, total: usize, fill: impl FnOnce(*mut u8)) {
        self.until(|board| board.has_room(length)).await;
        self.board.post(length, total, |_, post| fill(post));
        self.channel.note_progress();
    }

    /// For a step in which only `poster` posts.
    #[inline(always)]
    async fn hear(&mut self, poster: usize) -> Post {
        self.board.skip_post();
        self.until(|board| board.has_post(poster)).await;
        if self.board.size == 2 {
            self.note_all_posted();
        }
        self.board.read(poster)
    }

    /// Waits for the others' posts. Returns false, and ends all use of the board, if one disagrees on the length.
    #[inline(always)]
    async fn hear_all(&mut self, total: usize) -> bool {
        let mut next = 0;
        self.until(|board| {
            while next < board.size && (next == board.rank || board.has_post(next)) {
                next += 1;
            }
            next == board.size
        })
        .await;
        self.note_all_posted();
        match others(self.board).find(|&rank| self.board.read(rank).total != total) {
            None => true,
            Some(rank) => {
                self.board.is_out_of_step = true;
                self.fail(disagreement(rank, self.board.read(rank).total, total));
                false
            }
        }
    }

    /// A rank that posts has finished its earlier calls, and all of this one but the step before.
    #[inline(always)]
    fn note_all_posted(&mut self) {
        self.board.note_all_posted(self.has_stepped.into());
    }

    #[inline(always)]
    fn finish_step(&mut self) {
        self.has_stepped = true;
        self.board.finish_step();
        self.channel.note_progress();
        self.channel.wake_members();
    }

    /// Short pieces let readers start early. In a crowd each costs a turn on a core, so they are long; two ranks use shuttles.
    #[inline(always)]
    fn piece_length(&self, total: usize, parts: usize, unit: usize) -> usize {
        if total * parts <= LONGEST_SINGLE_PIECE {
            return total.max(1);
        }
        let wanted = if self.channel.engine().is_crowded() {
            LONGEST_PIECE
        } else if self.board.size == 2 {
            Shuttles::piece_length(total).next_multiple_of(unit)
        } else {
            (total * parts / 4).clamp(LONGEST_SINGLE_PIECE, Shuttles::CAPACITY)
        };
        (wanted / parts / unit).max(1) * unit
    }

    /// Moves `total` bytes in pieces, for each of which a poster writes `parts` times its length. `fill` and `take` get
    /// the piece's offset and length. Each piece is posted before the one before it is read, so nobody waits on a flag.
    #[inline(always)]
    async fn stream(
        &mut self,
        flow: Flow,
        total: usize,
        parts: usize,
        unit: usize,
        fill: impl Fn(*mut u8, usize, usize),
        take: impl Fn(&mut Board, usize, usize) -> Result<()>,
    ) {
        let piece = self.piece_length(total, parts, unit);
        let (posts, reads) = flow.roles(self.board.rank);
        let (mut posted, mut read) = (0, 0);
        loop {
            while posted <= read + piece && (posted < total || posted == 0) {
                let (offset, length) = (posted, piece.min(total - posted));
                if posts {
                    self.post(length * parts, total, |post| fill(post, offset, length)).await;
                } else {
                    self.board.skip_post();
                }
                posted += piece;
            }
            if reads {
                if !self.hear_all(total).await {
                    return;
                }
                take(self.board, read, piece.min(total - read)).unwrap_or_else(|error| self.fail(error));
            }
            self.finish_step();
            read += piece;
            if read >= total {
                return;
            }
        }
    }

    /// Readers follow the root's length, so a short buffer is an ordinary truncation.
    #[inline(always)]
    async fn bcast(&mut self, data: &Buffer, root: usize) {
        let (mut total, mut offset) = (data.len(), 0);
        loop {
            if self.board.rank == root {
                let length = self.piece_length(total, 1, 1).min(total - offset);
                // SAFETY: the post has room for the piece, which lies within the data.
                self.post(length, total, |post| unsafe { data.pack_shared(offset, post, length) }).await;
                offset += length;
            } else {
                let post = self.hear(root).await;
                total = post.total;
                let end = total.min(offset + self.piece_length(total, 1, 1));
                if offset < data.len() {
                    // SAFETY: the root has posted this piece, which is cut here to fit the data.
                    unsafe { post.unpack(0, data, offset, end.min(data.len()) - offset) };
                }
                offset = end;
            }
            self.finish_step();
            if offset == total {
                break;
            }
        }
        if total != data.len() {
            self.fail(disagreement(root, total, data.len()));
        }
    }

    /// For a rank that would send another length than it receives: it posts a length that nobody agrees with.
    async fn dissent(&mut self, sent: usize, received: usize) {
        self.post(0, 1 << 47, |_| {}).await;
        self.finish_step();
        self.board.is_out_of_step = true;
        self.fail(disagreement(self.board.rank, sent, received));
    }

    #[inline(always)]
    async fn gather(&mut self, flow: Flow, send: Option<&Typed>, receive: &Blocks) {
        let (send, reads) = (send.map(Typed::buffer), flow.roles(self.board.rank).1);
        let own = send.clone().filter(|_| !reads).unwrap_or_else(|| receive.block(self.board.rank));
        if let Some(send) = send.as_ref().filter(|send| send.len() != own.len()) {
            return Box::pin(self.dissent(send.len(), own.len())).await;
        }
        // SAFETY: each post has room for its piece, which lies within every block.
        let fill = |post, offset, length| unsafe { send.as_ref().unwrap_or(&own).pack_shared(offset, post, length) };
        let take = |board: &mut Board, offset, length| {
            if let Some(send) = &send {
                copy_piece(send, &own, offset, length);
            }
            // SAFETY: as above.
            others(board).for_each(|rank| unsafe { board.read(rank).unpack(0, &receive.block(rank), offset, length) });
            Ok(())
        };
        self.stream(flow, own.len(), 1, 1, fill, take).await;
    }

    #[inline(always)]
    async fn scatter(&mut self, send: &Blocks, receive: Option<&Typed>, root: usize) {
        let (me, size, into) = (self.board.rank, self.board.size, receive.map(Typed::buffer));
        let total = into.as_ref().filter(|_| me != root).map_or_else(|| send.size(0), Buffer::len);
        if let Some(into) = into.as_ref().filter(|into| into.len() != total) {
            return Box::pin(self.dissent(total, into.len())).await;
        }
        let piece = self.piece_length(total, size - 1, 1);
        for (offset, length) in (0..total).step_by(piece).map(|offset| (offset, piece.min(total - offset))) {
            if me == root {
                self.post(length * (size - 1), total, |post| pack_parts(send, (me, size), post, offset, length)).await;
                into.iter().for_each(|into| copy_piece(&send.block(me), into, offset, length));
            } else {
                let post = self.hear(root).await;
                if post.total != total {
                    self.board.is_out_of_step = true;
                    return self.fail(disagreement(root, post.total, total));
                }
                // SAFETY: the post has a part for each other rank, and the piece lies within the block.
                into.iter().for_each(|into| unsafe { post.unpack(part_for(me, root) * length, into, offset, length) });
            }
            self.finish_step();
        }
    }

    #[inline(always)]
    async fn alltoall(&mut self, send: Option<&Blocks>, receive: &Blocks) {
        let (me, size, total) = (self.board.rank, self.board.size, receive.size(0));
        if let Some(send) = send.filter(|send| send.size(0) != total) {
            return Box::pin(self.dissent(send.size(0), total)).await;
        }
        let fill = |post, offset, length| pack_parts(send.unwrap_or(receive), (me, size), post, offset, length);
        let take = |board: &mut Board, offset, length| {
            if let Some(send) = send {
                copy_piece(&send.block(me), &receive.block(me), offset, length);
            }
            for rank in others(board) {
                // SAFETY: each post has a part for each other rank, and the piece lies within every block.
                unsafe { board.read(rank).unpack(part_for(me, rank) * length, &receive.block(rank), offset, length) };
            }
            Ok(())
        };
        self.stream(Flow::AllToAll, total, size - 1, 1, fill, take).await;
    }

    #[inline(always)]
    async fn reduce(&mut self, flow: Flow, operands: Operands, reduction: &Reduction) {
        let (input, output) = (operands.input().span(), operands.output.span());
        if self.board.size > 2 && input.len() * (self.board.size - 1) > MOST_READ_BY_ALL {
            Box::pin(self.reduce_in_slices(flow, input, output, reduction)).await;
        } else {
            let fill = |post, offset, length| copy_out(input.part(offset..offset + length), post);
            let take = |board: &mut Board, offset, length| {
                let piece = offset..offset + length;
                reduce_posts(board, reduction, input.part(piece.clone()), |_| 0, output.part(piece).start())
            };
            self.stream(flow, input.len(), 1, reduction.unit(), fill, take).await;
        }
        operands.store();
    }

    /// In each round, every rank reduces one slice of everybody's posts, and then posts the result.
    async fn reduce_in_slices(&mut self, flow: Flow, input: Span<'_>, output: Span<'_>, reduction: &Reduction) {
        let (me, size, total, unit) = (self.board.rank, self.board.size, input.len(), reduction.unit());
        let (round, reads) = (RING / 2 / unit * unit, flow.roles(me).1);
        for offset in (0..total).step_by(round) {
            let range = offset..total.min(offset + round);
            let (input, slices) = (input.part(range.clone()), Shares::even(range.len(), unit, size));
            let mine = slices.one(me);
            self.post(range.len(), total, |post| {
                copy_out(input.part(0..mine.start), post);
                copy_out(input.part(mine.end..input.len()), post.wrapping_add(mine.end));
            })
            .await;
            if !self.hear_all(total).await {
                return;
            }
            self.until(|board| board.has_room(mine.len())).await;
            let folded = self.board.post(mine.len(), total, |board, post| {
                let result = if reads { output.part(range.clone()).part(mine.clone()).start() } else { post };
                let folded = reduce_posts(board, reduction, input.part(mine.clone()), |_| mine.start, result);
                if reads {
                    copy_out(output.part(range.clone()).part(mine.clone()), post);
                }
                folded
            });
            folded.unwrap_or_else(|error| self.fail(error));
            self.finish_step();
            if reads && self.hear_all(total).await {
                let output = output.part(range).buffer();
                for (rank, slice) in others(self.board).map(|rank| (rank, slices.one(rank))) {
                    // SAFETY: each rank has posted its slice of this round.
                    unsafe { self.board.read(rank).unpack(0, &output, slice.start, slice.len()) };
                }
            }
            self.finish_step();
        }
    }

    async fn reduce_scatter(&mut self, operands: Operands, reduction: &Reduction) {
        let (input, output) = (operands.input().span(), operands.output.span());
        let (me, size, total) = (self.board.rank, self.board.size, output.len());
        let piece_for = |rank: usize, offset: usize, length: usize| {
            input.part(rank * total + offset..rank * total + offset + length)
        };
        let fill = |post: *mut u8, offset, length| {
            for (part, rank) in (0..size).filter(|&rank| rank != me).enumerate() {
                copy_out(piece_for(rank, offset, length), post.wrapping_add(part * length));
            }
        };
        let take = |board: &mut Board, offset, length| {
            let result = output.part(offset..offset + length).start();
            reduce_posts(board, reduction, piece_for(me, offset, length), |rank| part_for(me, rank) * length, result)
        };
        self.stream(Flow::AllToAll, total, size - 1, reduction.unit(), fill, take).await;
        operands.store();
    }
}

impl Flow {
    /// Whether `rank` posts, and whether it reads.
    #[inline(always)]
    fn roles(self, rank: usize) -> (bool, bool) {
        match self {
            Self::AllToAll => (true, true),
            Self::To(root) => (rank != root, rank == root),
        }
    }
}

/// Starts after this rank, so that the ranks do not all read the same post at once.
#[inline(always)]
pub(super) fn others(board: &Board) -> impl ExactSizeIterator<Item = usize> + use<> {
    let (me, size) = (board.rank, board.size);
    (me + 1..me + size).map(move |rank| if rank < size { rank } else { rank - size })
}

/// A poster leaves out the part that would be for itself.
#[inline(always)]
pub(super) fn part_for(reader: usize, poster: usize) -> usize {
    reader - usize::from(reader > poster)
}

/// Posts the same piece of each other rank's block.
#[inline(always)]
fn pack_parts(blocks: &Blocks, (me, size): (usize, usize), post: *mut u8, offset: usize, length: usize) {
    for (part, rank) in (0..size).filter(|&rank| rank != me).enumerate() {
        // SAFETY: callers have asked for a post with room for the parts, and the piece lies within every block.
        unsafe { blocks.block(rank).pack_shared(offset, post.add(part * length), length) };
    }
}

#[inline(always)]
fn copy_out(from: Span<'_>, post: *mut u8) {
    // SAFETY: callers have asked for a post with room for the span.
    unsafe { from.buffer().pack(0, post, from.len()) }
}

/// A rank's transfer to itself, a piece at a time while that is in the cache, or whole if it has gaps.
#[inline(always)]
fn copy_piece(from: &Buffer, into: &Buffer, offset: usize, length: usize) {
    match from.as_contiguous() {
        // SAFETY: the piece lies within both, which have the same length.
        Some(start) => unsafe { into.unpack(offset, start.wrapping_add(offset), length) },
        None if offset == 0 => into.copy_from(from),
        None => {}
    }
}

#[inline(always)]
fn reduce_posts(
    board: &mut Board,
    reduction: &Reduction,
    own: Span<'_>,
    start: impl Fn(usize) -> usize,
    result: *mut u8,
) -> Result<()> {
    // SAFETY: all have the length of `own`, cut at a multiple of the unit, and `out` is an input or apart from both.
    fold(
        board,
        |left, right, out| unsafe { reduction.combine(left, right, out, own.len()) },
        (own.start(), own.len()),
        start,
        result,
    )
}

/// Combines `own` with as many bytes from `start(rank)` in each other rank's post. `result` may be where `own` is.
#[inline(always)]
pub(super) fn fold(
    board: &mut Board,
    combine: impl Fn(*const u8, *const u8, *mut u8) -> Result<()>,
    (own, length): (*const u8, usize),
    start: impl Fn(usize) -> usize,
    result: *mut u8,
) -> Result<()> {
    if board.size > 2 {
        board.accumulator.reserve(length.div_ceil(size_of::<u128>()));
    }
    let partial = board.accumulator.as_mut_ptr().cast::<u8>();
    let operand = |rank| if rank == board.rank { own } else { board.read(rank).bytes.wrapping_add(start(rank)) };
    let mut left = operand(0);
    for rank in 1..board.size {
        let out = if rank + 1 == board.size { result } else { partial };
        combine(left, operand(rank), out)?;
        left = out;
    }
    Ok(())
}

#[cold]
pub(super) fn disagreement(rank: usize, theirs: usize, own: usize) -> Error {
    if theirs > own {
        error!(Truncate, "rank {rank} sends {theirs} bytes in this collective, where this rank expects {own}")
    } else {
        error!(Other, "rank {rank} sends only {theirs} bytes in this collective, where this rank expects {own}")
    }
}
