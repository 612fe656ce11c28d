//! Collective calls. Each is described once, for its blocking form and its immediate one.

use std::ptr::NonNull;
use std::sync::Arc;

use tern_collective::{Blocks, Collective, Neighbors, Root, Shape, Small};
use tern_datatype::{Reduction, Typed};
use tern_error::{Result, bail, ensure, error};

use crate::data::Span;
use crate::point_to_point::Address;
use crate::{Buffer, Communicator, Equivalence, Flat, Operation, Process, Request, Scope};

/// A call's shortcut, if it has one, and the whole call for when that does not serve.
struct Call<F>(Option<Small>, F);

fn whole(call: Collective) -> Call<impl FnOnce() -> Collective> {
    Call(None, || call)
}

#[inline(always)]
fn small<T: Equivalence>(shape: Shape, input: Span<T>, output: Span<T>, items: usize) -> Option<Small> {
    // SAFETY: the spans' promise. The caller has checked their lengths against the shape.
    T::IS_NAMED.then(|| unsafe { Small::new(shape, input.start, output.start, items * size_of::<T>()) })
}

#[inline(always)]
fn small_reduction<T: Equivalence>(
    root: Option<usize>,
    [input, output]: [Span<T>; 2],
    reduction: &Reduction,
) -> Option<Small> {
    small(Shape::Reduce { root, kernel: reduction.kernel()?.0, count: input.len }, input, output, input.len)
}

impl<F: FnOnce() -> Collective> Call<F> {
    #[inline(always)]
    fn or_small<T: Equivalence>(self, shape: Shape, input: Span<T>, output: Span<T>, items: usize) -> Self {
        Self(small(shape, input, output, items), self.1)
    }

    #[inline(always)]
    fn run(self, comm: &Communicator) -> Result<()> {
        self.0.and_then(|small| comm.inner.try_run(small)).unwrap_or_else(|| run_in_full(comm, &self.1()))
    }

    #[inline(always)]
    fn start(self, comm: &Communicator) -> Result<tern_runtime::Request> {
        self.0.and_then(|small| comm.inner.try_start(small)).unwrap_or_else(|| comm.inner.start(self.1()))
    }
}

#[inline(never)]
fn run_in_full(comm: &Communicator, call: &Collective) -> Result<()> {
    comm.inner.run(call)
}

/// It starts with a name for `self` and its type in the immediate forms, which keeps the communicator for `'scope`.
/// The brackets hold the buffer that is sent, the one that is received into, and the other parameters. In the body
/// the buffers are [`Span`]s of `T`.
macro_rules! collectives {
    ($this:ident: $receiver:ty; $(
        $(#[$doc:meta])*
        fn $blocking:ident, $immediate:ident
            [$($send:ident: $S:ident)?] [$($receive:ident: $R:ident)?] [$($name:ident: $type:ty),*] $body:block
    )*) => {$(
        $(#[$doc])*
        #[inline]
        pub fn $blocking<T: Equivalence, $($S: Buffer<Item = T> + ?Sized,)? $($R: Buffer<Item = T> + ?Sized)?>(
            &self, $($send: &$S,)? $($receive: &mut $R,)? $($name: $type),*
        ) -> Result<()> {
            // SAFETY: the call blocks.
            let ($this, $($send,)? $($receive,)?) = unsafe { (self, $(Span::of($send),)? $(Span::of_mut($receive),)?) };
            $body.run($this.communicator())
        }

        #[doc = concat!("Starts [`", stringify!($blocking), "`](Self::", stringify!($blocking), ").")]
        #[inline]
        pub fn $immediate<'scope, T: Equivalence, $($S: Buffer<Item = T> + ?Sized,)? $($R: Buffer<Item = T> + ?Sized)?>(
            self: $receiver,
            scope: &'scope Scope<'scope, '_>,
            $($send: &'scope $S,)? $($receive: &'scope mut $R,)? $($name: $type),*
        ) -> Result<Request<'scope, $($R)?>> where Self: 'scope {
            #[allow(unused_variables)]
            let data = NonNull::<()>::dangling();
            $(let mut data = NonNull::from($receive);)?
            // SAFETY: the pointer is the borrow, and the scope waits for the call.
            let ($this, $($send,)? $($receive,)?) = unsafe {
                (&self, $(Span::of($send),)? $(Span::of_mut(data.as_mut() as &mut $R),)?)
            };
            Ok(scope.add($body.start($this.communicator())?, data))
        }
    )*};
}

impl Communicator {
    #[inline(always)]
    fn communicator(&self) -> &Self {
        self
    }

    #[inline(always)]
    fn ranks(&self) -> usize {
        self.inner.size() as usize
    }

    fn neighbors(&self) -> Result<(Arc<Neighbors>, usize, usize)> {
        let topology = self.inner.topology.get().ok_or_else(|| error!(Topology, "the communicator has no topology"))?;
        let neighbors = topology.neighbors(self.inner.rank() as usize);
        let (sources, destinations) = (neighbors.sources.len(), neighbors.destinations.len());
        Ok((Arc::new(neighbors), sources, destinations))
    }

    /// Returns when all ranks have called it.
    #[inline]
    pub fn barrier(&self) -> Result<()> {
        self.inner.barrier()
    }

    /// Starts [`barrier`](Self::barrier).
    pub fn immediate_barrier<'scope>(&'scope self, scope: &'scope Scope<'scope, '_>) -> Result<Request<'scope>> {
        Ok(scope.add(Call(Some(Small::BARRIER), || Collective::Barrier).start(self)?, NonNull::dangling()))
    }

    /// Gives every rank the reduction of all their values.
    #[inline]
    pub fn all_reduce<F: Flat>(&self, mut value: F, operation: impl Operation<F::Item>) -> Result<F> {
        self.all_reduce_in_place(&mut value, operation).map(|()| value)
    }

    collectives! { comm: &'scope Self;
        /// Every rank gets all that the ranks send, in rank order.
        fn all_gather_into, immediate_all_gather_into [send: S] [receive: R] [] {
            receive.require("receive", send.len.saturating_mul(comm.ranks()))?;
            Call(small(Shape::Gather { root: None }, send, receive, send.len), || {
                Collective::Allgather { send: Some(send.typed()), receive: receive.blocks(comm.ranks()) }
            })
        }

        /// As [`all_gather_into`](Self::all_gather_into), with `counts[rank]` items from each rank.
        fn all_gather_varcount_into, immediate_all_gather_varcount_into [send: S] [receive: R] [counts: &[usize]] {
            let receive = receive.varying("receive", counts, comm.ranks())?;
            send.require("send", counts[comm.inner.rank() as usize])?;
            whole(Collective::Allgather { send: Some(send.typed()), receive })
        }

        /// Both buffers hold a block for each rank.
        fn all_to_all_into, immediate_all_to_all_into [send: S] [receive: R] [] {
            receive.require("receive", send.len)?;
            Call(small(Shape::Alltoall, send, receive, send.share("send", comm.ranks())?), || {
                Collective::Alltoall { send: Some(send.blocks(comm.ranks())), receive: receive.blocks(comm.ranks()) }
            })
        }

        /// As [`all_to_all_into`](Self::all_to_all_into), with blocks of these lengths.
        fn all_to_all_varcount_into, immediate_all_to_all_varcount_into [send: S] [receive: R]
            [send_counts: &[usize], receive_counts: &[usize]] {
            let send = Some(send.varying("send", send_counts, comm.ranks())?);
            whole(Collective::Alltoall { send, receive: receive.varying("receive", receive_counts, comm.ranks())? })
        }

        /// Every rank gets the reduction, item by item, of what the ranks send.
        fn all_reduce_into, immediate_all_reduce_into [send: S] [receive: R] [operation: impl Operation<T>] {
            receive.require("receive", send.len)?;
            let reduction = operation.reduction()?;
            Call(small_reduction(None, [send, receive], &reduction), || {
                Collective::Allreduce { send: Some(send.typed()), receive: receive.typed(), reduction }
            })
        }

        /// As [`all_reduce_into`](Self::all_reduce_into), with the result in the place of the operands.
        fn all_reduce_in_place, immediate_all_reduce_in_place [] [buffer: R] [operation: impl Operation<T>] {
            let reduction = operation.reduction()?;
            Call(small_reduction(None, [buffer; 2], &reduction), || {
                Collective::Allreduce { send: None, receive: buffer.typed(), reduction }
            })
        }

        /// Reduces what the ranks send, and gives each an equal block of the result.
        fn reduce_scatter_block_into, immediate_reduce_scatter_block_into [send: S] [receive: R]
            [operation: impl Operation<T>] {
            send.require("send", receive.len.saturating_mul(comm.ranks()))?;
            let reduction = operation.reduction()?;
            whole(Collective::ReduceScatter { send: send.typed(), receive: receive.typed(), counts: None, reduction })
        }

        /// As [`reduce_scatter_block_into`](Self::reduce_scatter_block_into), with `counts[rank]` items for each rank.
        fn reduce_scatter_into, immediate_reduce_scatter_into [send: S] [receive: R]
            [counts: &[usize], operation: impl Operation<T>] {
            send.require_counts("send", counts, comm.ranks())?;
            receive.require("receive", counts[comm.inner.rank() as usize])?;
            let (counts, reduction) = (Some(counts.into()), operation.reduction()?);
            whole(Collective::ReduceScatter { send: send.typed(), receive: receive.typed(), counts, reduction })
        }

        /// Each rank gets the reduction over itself and the ranks below it.
        fn scan_into, immediate_scan_into [send: S] [receive: R] [operation: impl Operation<T>] {
            whole(scan(send, receive, operation.reduction()?, false)?)
        }

        /// Each rank gets the reduction over the ranks below it. Rank 0 gets nothing.
        fn exclusive_scan_into, immediate_exclusive_scan_into [send: S] [receive: R] [operation: impl Operation<T>] {
            whole(scan(send, receive, operation.reduction()?, true)?)
        }

        /// Sends the same to each neighbour in the topology, and gets a block from each. In a grid the neighbours are
        /// the lower and then the upper one of each dimension, and the block of one that is missing is left alone.
        fn neighbor_all_gather_into, immediate_neighbor_all_gather_into [send: S] [receive: R] [] {
            let (neighbors, sources, _) = comm.neighbors()?;
            receive.require("receive", send.len.saturating_mul(sources))?;
            whole(Collective::Neighbor { send: Blocks::same(send.typed()), receive: receive.blocks(sources), neighbors })
        }

        /// As [`neighbor_all_gather_into`](Self::neighbor_all_gather_into), with blocks of these lengths.
        fn neighbor_all_gather_varcount_into, immediate_neighbor_all_gather_varcount_into [send: S] [receive: R]
            [counts: &[usize]] {
            let (neighbors, sources, _) = comm.neighbors()?;
            let receive = receive.varying("receive", counts, sources)?;
            whole(Collective::Neighbor { send: Blocks::same(send.typed()), receive, neighbors })
        }

        /// As [`neighbor_all_gather_into`](Self::neighbor_all_gather_into), with a block for each neighbour.
        fn neighbor_all_to_all_into, immediate_neighbor_all_to_all_into [send: S] [receive: R] [] {
            let (neighbors, sources, destinations) = comm.neighbors()?;
            send.share("send", destinations).and(receive.share("receive", sources))?;
            whole(Collective::Neighbor { send: send.blocks(destinations), receive: receive.blocks(sources), neighbors })
        }

        /// As [`neighbor_all_to_all_into`](Self::neighbor_all_to_all_into), with blocks of these lengths.
        fn neighbor_all_to_all_varcount_into, immediate_neighbor_all_to_all_varcount_into [send: S] [receive: R]
            [send_counts: &[usize], receive_counts: &[usize]] {
            let (neighbors, sources, destinations) = comm.neighbors()?;
            let send = send.varying("send", send_counts, destinations)?;
            whole(Collective::Neighbor { send, receive: receive.varying("receive", receive_counts, sources)?, neighbors })
        }
    }
}

fn scan<T: Equivalence>(send: Span<T>, receive: Span<T>, reduction: Reduction, exclusive: bool) -> Result<Collective> {
    receive.require("receive", send.len)?;
    Ok(Collective::Scan { send: Some(send.typed()), receive: receive.typed(), reduction, exclusive })
}

/// Collective calls that have this process for their root. The root calls the form whose name ends in `_root`.
impl Process<'_> {
    #[inline(always)]
    fn communicator(&self) -> &Communicator {
        self.comm
    }

    #[inline(always)]
    fn root(&self) -> Result<usize> {
        match self.address {
            Address::Rank(rank) if (0..self.comm.size()).contains(&rank) => Ok(rank as usize),
            Address::Rank(rank) => {
                bail!(Root, "the root is {rank}, but the communicator has {} ranks", self.comm.size())
            }
            Address::Any | Address::Null => bail!(Root, "the root must be one rank"),
        }
    }

    #[inline(always)]
    fn root_here(&self, is_here: bool) -> Result<Root> {
        let (root, rank) = (self.root()?, self.comm.rank());
        let form = if is_here { "without" } else { "with" };
        ensure!(
            (root == rank as usize) == is_here,
            Root,
            "the root is {root}, so rank {rank} needs the form {form} _root"
        );
        Ok(Root::Rank(root))
    }

    fn gather(&self, send: Typed, receive: Option<Blocks>, varying: bool) -> Result<Collective> {
        let root = self.root_here(receive.is_some())?;
        Ok(Collective::Gather { send: Some(send), receive: receive.unwrap_or_else(Blocks::empty), root, varying })
    }

    fn scatter(&self, send: Option<Blocks>, receive: Typed, varying: bool) -> Result<Collective> {
        let root = self.root_here(send.is_some())?;
        Ok(Collective::Scatter { send: send.unwrap_or_else(Blocks::empty), receive: Some(receive), root, varying })
    }

    collectives! { root: Self;
        /// Every rank gets what the root has in its buffer.
        fn broadcast_into, immediate_broadcast_into [] [buffer: R] [] {
            let rank = root.root()?;
            Call(small(Shape::Bcast { root: rank }, buffer, buffer, buffer.len), move || {
                Collective::Bcast { data: buffer.typed(), root: Root::Rank(rank) }
            })
        }

        /// Sends a block to the root.
        fn gather_into, immediate_gather_into [send: S] [] [] {
            whole(root.gather(send.typed(), None, false)?)
                .or_small(Shape::Gather { root: Some(root.root()?) }, send, send, send.len)
        }

        /// Gets all the ranks' blocks, in rank order.
        fn gather_into_root, immediate_gather_into_root [send: S] [receive: R] [] {
            receive.require("receive", send.len.saturating_mul(root.comm.ranks()))?;
            whole(root.gather(send.typed(), Some(receive.blocks(root.comm.ranks())), false)?)
                .or_small(Shape::Gather { root: Some(root.root()?) }, send, receive, send.len)
        }

        /// Sends a block to the root, which knows its length.
        fn gather_varcount_into, immediate_gather_varcount_into [send: S] [] [] {
            whole(root.gather(send.typed(), None, true)?)
        }

        /// Gets `counts[rank]` items from each rank.
        fn gather_varcount_into_root, immediate_gather_varcount_into_root [send: S] [receive: R] [counts: &[usize]] {
            whole(root.gather(send.typed(), Some(receive.varying("receive", counts, root.comm.ranks())?), true)?)
        }

        /// Gets a block from the root.
        fn scatter_into, immediate_scatter_into [] [receive: R] [] {
            whole(root.scatter(None, receive.typed(), false)?)
                .or_small(Shape::Scatter { root: root.root()? }, receive, receive, receive.len)
        }

        /// Sends each rank a block, in rank order.
        fn scatter_into_root, immediate_scatter_into_root [send: S] [receive: R] [] {
            send.require("send", receive.len.saturating_mul(root.comm.ranks()))?;
            whole(root.scatter(Some(send.blocks(root.comm.ranks())), receive.typed(), false)?)
                .or_small(Shape::Scatter { root: root.root()? }, send, receive, receive.len)
        }

        /// Gets a block from the root, of a length that the root has chosen.
        fn scatter_varcount_into, immediate_scatter_varcount_into [] [receive: R] [] {
            whole(root.scatter(None, receive.typed(), true)?)
        }

        /// Sends `counts[rank]` items to each rank.
        fn scatter_varcount_into_root, immediate_scatter_varcount_into_root [send: S] [receive: R] [counts: &[usize]] {
            whole(root.scatter(Some(send.varying("send", counts, root.comm.ranks())?), receive.typed(), true)?)
        }

        /// Sends operands to the root.
        fn reduce_into, immediate_reduce_into [send: S] [] [operation: impl Operation<T>] {
            let (rank, root, reduction) = (root.root()?, root.root_here(false)?, operation.reduction()?);
            Call(small_reduction(Some(rank), [send, Span::NONE], &reduction), move || {
                Collective::Reduce { send: Some(send.typed()), receive: Typed::empty(), reduction, root }
            })
        }

        /// Gets the reduction, item by item, of what the ranks send.
        fn reduce_into_root, immediate_reduce_into_root [send: S] [receive: R] [operation: impl Operation<T>] {
            receive.require("receive", send.len)?;
            let (rank, root, reduction) = (root.root()?, root.root_here(true)?, operation.reduction()?);
            Call(small_reduction(Some(rank), [send, receive], &reduction), move || {
                Collective::Reduce { send: Some(send.typed()), receive: receive.typed(), reduction, root }
            })
        }
    }
}
