//! The description of a collective call.

use std::sync::Arc;

use tern_datatype::{Buffer, Reduction, Typed};

/// A call and its arguments. `None` stands for `MPI_IN_PLACE`. An argument that is not significant on this rank
/// is `Typed::empty()` or `Blocks::empty()`.
#[derive(Clone)]
pub enum Collective {
    Barrier,
    Bcast {
        data: Typed,
        root: Root,
    },
    /// `varying` tells `MPI_Gatherv` from `MPI_Gather`, which only the root could see from its blocks.
    Gather {
        send: Option<Typed>,
        receive: Blocks,
        root: Root,
        varying: bool,
    },
    Scatter {
        send: Blocks,
        receive: Option<Typed>,
        root: Root,
        varying: bool,
    },
    Allgather {
        send: Option<Typed>,
        receive: Blocks,
    },
    Alltoall {
        send: Option<Blocks>,
        receive: Blocks,
    },
    Reduce {
        send: Option<Typed>,
        receive: Typed,
        reduction: Reduction,
        root: Root,
    },
    Allreduce {
        send: Option<Typed>,
        receive: Typed,
        reduction: Reduction,
    },
    /// `send` is the whole vector, which in place starts where `receive` does. `counts` has every local rank's
    /// share, or is `None` if they are equal.
    ReduceScatter {
        send: Typed,
        receive: Typed,
        counts: Option<Arc<[usize]>>,
        reduction: Reduction,
    },
    Scan {
        send: Option<Typed>,
        receive: Typed,
        reduction: Reduction,
        exclusive: bool,
    },
    /// Every neighbourhood collective, with one block for each destination and each source.
    Neighbor {
        send: Blocks,
        receive: Blocks,
        neighbors: Arc<Neighbors>,
    },
}

impl Collective {
    /// Whether the call has blocks of separate lengths, which are sent straight to their places. Programs rely on
    /// giving these more room than is filled, as they may in a receive.
    pub(crate) fn allows_short_blocks(&self) -> bool {
        match self {
            Self::Gather { varying, .. } | Self::Scatter { varying, .. } => *varying,
            Self::Alltoall { send, receive } => send.is_some() && receive.regular_size().is_none(),
            Self::Neighbor { .. } => true,
            _ => false,
        }
    }

    /// Whether the call moves no data on any rank of one group, so that the ranks need not meet.
    #[inline]
    pub fn is_empty(&self, rank: usize) -> bool {
        let are_empty = |blocks: &Blocks| blocks.regular_size() == Some(0);
        let is_empty = |data: &Option<Typed>| data.as_ref().is_none_or(|data| data.size() == 0);
        match self {
            Self::Barrier | Self::Neighbor { .. } => false,
            Self::Bcast { data, .. } => data.size() == 0,
            Self::Gather { send: own, receive: blocks, root, varying }
            | Self::Scatter { send: blocks, receive: own, root, varying } => {
                !varying && is_empty(own) && (*root != Root::Rank(rank) || are_empty(blocks))
            }
            Self::Allgather { send, receive } => is_empty(send) && are_empty(receive),
            Self::Alltoall { send, receive } => send.as_ref().is_none_or(are_empty) && are_empty(receive),
            Self::Reduce { send, receive, .. }
            | Self::Allreduce { send, receive, .. }
            | Self::Scan { send, receive, .. } => send.as_ref().unwrap_or(receive).size() == 0,
            Self::ReduceScatter { send, .. } => send.size() == 0,
        }
    }

    #[inline]
    pub fn reduction(&self) -> Option<&Reduction> {
        match self {
            Self::Reduce { reduction, .. }
            | Self::Allreduce { reduction, .. }
            | Self::ReduceScatter { reduction, .. }
            | Self::Scan { reduction, .. } => Some(reduction),
            _ => None,
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Root {
    /// On an intercommunicator, a rank of the remote group.
    Rank(usize),
    /// `MPI_ROOT`
    Here,
    /// `MPI_PROC_NULL`
    Elsewhere,
}

/// A rank's neighbours in a topology. `None` stands for `MPI_PROC_NULL`.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Neighbors {
    pub sources: Vec<Option<usize>>,
    pub destinations: Vec<Option<usize>>,
    /// Both lists hold the lower and then the upper neighbour of each dimension.
    pub cartesian: bool,
}

/// One block of data for each peer.
#[derive(Clone)]
pub struct Blocks(Form);

#[derive(Clone)]
enum Form {
    Regular { first: Typed, stride: isize },
    Listed(Arc<[Typed]>),
}

impl Blocks {
    /// Blocks like `first`, each after the one before.
    ///
    /// # Safety
    /// The promise of [`Typed::new`] holds for as many blocks together as the call has peers.
    #[inline]
    pub unsafe fn regular(first: Typed) -> Self {
        let stride = first.datatype().extent().wrapping_mul(first.count() as isize);
        Self(Form::Regular { first, stride })
    }

    /// The same block for every peer.
    #[inline]
    pub fn same(block: Typed) -> Self {
        Self(Form::Regular { first: block, stride: 0 })
    }

    /// The blocks of a `v` or `w` call.
    pub fn listed(blocks: Arc<[Typed]>) -> Self {
        Self(Form::Listed(blocks))
    }

    #[inline]
    pub fn empty() -> Self {
        Self::same(Typed::empty())
    }

    /// The packed size of every block, unless the call is a `v` or `w` one.
    #[inline]
    pub fn regular_size(&self) -> Option<usize> {
        match &self.0 {
            Form::Regular { first, .. } => Some(first.size()),
            Form::Listed(_) => None,
        }
    }

    /// The packed size of one block.
    #[inline]
    pub fn size(&self, peer: usize) -> usize {
        match &self.0 {
            Form::Regular { first, .. } => first.size(),
            Form::Listed(blocks) => blocks[peer].size(),
        }
    }

    #[inline]
    pub fn typed(&self, peer: usize) -> Typed {
        match &self.0 {
            Form::Regular { first, stride } => {
                let base = first.base().wrapping_offset(stride.wrapping_mul(peer as isize));
                // SAFETY: the promise made to `regular`, or with no stride that of `first` itself.
                unsafe { Typed::new(base, first.count(), first.datatype().clone()) }
            }
            Form::Listed(blocks) => blocks[peer].clone(),
        }
    }

    #[inline]
    pub fn block(&self, peer: usize) -> Buffer {
        self.typed(peer).buffer()
    }

    /// The first `peers` blocks as one buffer, if each follows the one before.
    #[inline]
    pub fn joined(&self, peers: usize) -> Option<Buffer> {
        let Form::Regular { first, stride } = &self.0 else { return None };
        // SAFETY: only `regular` sets a stride.
        (*stride != 0).then(|| unsafe { Buffer::typed(first.base(), first.count() * peers, first.datatype()) })
    }
}
