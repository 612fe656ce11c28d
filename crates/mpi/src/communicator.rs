//! Communicators and groups.

use std::cell::Cell;
use std::marker::PhantomData;
use std::sync::Arc;

use tern_error::{Result, error};
use tern_runtime::SplitType;
use tern_runtime::info::Info;

use crate::Rank;
use crate::universe::Running;

/// A group of ranks, and a space for their messages.
///
/// One thread uses a communicator at a time, which keeps its collective calls in order. Give each thread a duplicate.
/// Threads on different communicators usually share no lock.
///
/// ```
/// # let universe = tern_mpi::initialize()?;
/// let own = universe.world().duplicate()?;
/// std::thread::spawn(move || own.barrier()).join().unwrap()?;
/// # Ok::<(), tern_mpi::Error>(())
/// ```
///
/// ```compile_fail,E0277
/// # let universe = tern_mpi::initialize()?;
/// let world = universe.world();
/// std::thread::scope(|threads| drop(threads.spawn(|| world.barrier())));
/// # Ok::<(), tern_mpi::Error>(())
/// ```
pub struct Communicator {
    #[cfg(feature = "c-abi")]
    pub(crate) handle: std::cell::OnceCell<crate::c_abi::Handle>,
    pub(crate) inner: Arc<tern_runtime::Communicator>,
    pub(crate) running: Arc<Running>,
    one_thread: PhantomData<Cell<()>>,
}

/// An ordered set of processes.
#[derive(Clone, Debug)]
pub struct Group(tern_runtime::Group);

/// For ranks, tags and colours, which are `i32`s as in other bindings.
#[inline(always)]
pub(crate) fn natural(class: tern_error::Class, name: &str, number: i32) -> Result<u32> {
    u32::try_from(number)
        .map_err(|_| tern_error::Error::new(class, format_args!("{name} is {number}, which is negative")))
}

impl Communicator {
    pub(crate) fn new(inner: Arc<tern_runtime::Communicator>, running: Arc<Running>) -> Self {
        Self {
            #[cfg(feature = "c-abi")]
            handle: Default::default(),
            inner,
            running,
            one_thread: PhantomData,
        }
    }

    pub(crate) fn derive(&self, inner: Option<Arc<tern_runtime::Communicator>>) -> Option<Self> {
        inner.map(|inner| Self::new(inner, self.running.clone()))
    }

    /// For a call that leaves no rank out.
    pub(crate) fn derive_for_all(&self, inner: Option<Arc<tern_runtime::Communicator>>) -> Result<Self> {
        self.derive(inner).ok_or_else(|| error!(Comm, "the ranks have made different calls"))
    }

    /// This process's rank.
    #[inline]
    pub fn rank(&self) -> Rank {
        self.inner.rank() as Rank
    }

    /// The number of ranks.
    #[inline]
    pub fn size(&self) -> Rank {
        self.inner.size() as Rank
    }

    /// The processes, in rank order.
    pub fn group(&self) -> Group {
        Group(self.inner.group().clone())
    }

    /// The same ranks and topology, with messages of its own. Collective.
    pub fn duplicate(&self) -> Result<Self> {
        self.derive_for_all(Some(self.inner.duplicate()?))
    }

    /// Makes a communicator of the ranks of each colour. A rank that gives `None` gets none. Collective.
    pub fn split_by_color(&self, color: Option<i32>) -> Result<Option<Self>> {
        self.split_by_color_with_key(color, 0)
    }

    /// As [`split_by_color`](Self::split_by_color), with the new ranks in the order of their keys.
    pub fn split_by_color_with_key(&self, color: Option<i32>, key: i32) -> Result<Option<Self>> {
        let color = color.map(|color| natural(tern_error::Class::Arg, "color", color)).transpose()?;
        Ok(self.derive(self.inner.split(color, key)?))
    }

    /// Makes a communicator of the ranks on each host, in the order of their keys. Collective.
    pub fn split_shared(&self, key: i32) -> Result<Self> {
        self.derive_for_all(self.inner.split_type(Some(SplitType::Shared), key, &mut Info::new())?)
    }

    /// Makes a communicator of the group. It is collective over the group alone, and other ranks get none.
    pub fn split_by_subgroup(&self, group: &Group) -> Result<Option<Self>> {
        Ok(self.derive(self.inner.create_group(&group.0, 0)?))
    }

    /// Ends the whole job with this status.
    pub fn abort(&self, status: i32) -> ! {
        tern_runtime::abort(status, &format!("abort was called with code {status}"))
    }
}

impl Group {
    /// The number of processes.
    pub fn size(&self) -> Rank {
        self.0.size() as Rank
    }

    /// The processes of these ranks, in this order.
    pub fn include(&self, ranks: &[Rank]) -> Result<Self> {
        self.0.include(ranks).map(Self)
    }

    /// All but the processes of these ranks.
    pub fn exclude(&self, ranks: &[Rank]) -> Result<Self> {
        self.0.exclude(ranks).map(Self)
    }

    /// This group's processes, and then the rest of the other's.
    pub fn union(&self, other: &Self) -> Self {
        Self(self.0.union(&other.0))
    }

    /// This group's processes that are in the other too.
    pub fn intersection(&self, other: &Self) -> Self {
        Self(self.0.intersection(&other.0))
    }

    /// This group's processes that are not in the other.
    pub fn difference(&self, other: &Self) -> Self {
        Self(self.0.difference(&other.0))
    }

    /// The rank in the other group of the process that has this rank here, if it is in both.
    pub fn translate_rank(&self, rank: Rank, other: &Self) -> Option<Rank> {
        other.0.rank_of(self.0.process(self.0.check_rank(rank).ok()?)).map(|rank| rank as Rank)
    }
}
