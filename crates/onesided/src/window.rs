//! Making, describing and freeing a window.

use std::sync::Arc;

use tern_datatype::Scratch;
use tern_error::{Result, bail, ensure, error};
use tern_messaging::{Channel, Exposure};
use tern_runtime::{Communicator, Decorations, Group, Peer, Plain};
use tern_system::BiasedLock;

use crate::agent::Agent;
use crate::epoch::Epochs;
use crate::mapped::Mapped;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Flavor {
    Create,
    Allocate,
    Shared,
    Dynamic,
}

/// Where a new window's memory comes from.
#[derive(Clone, Copy)]
pub enum Memory {
    /// The application's, which must stay valid until the window is freed.
    At(*mut u8),
    Allocate,
    Shared {
        contiguous: bool,
    },
    Dynamic,
}

/// One rank's memory.
#[derive(Clone, Copy, Debug)]
#[repr(C)]
pub struct Part {
    /// In this process if the window is mapped, and otherwise in its owner.
    pub base: usize,
    pub size: usize,
    pub displacement_unit: usize,
    /// For RDMA. It fits in 32 bits unless the memory has none.
    key: usize,
}

impl Part {
    pub(crate) fn remote_key(&self) -> Option<u32> {
        self.key.try_into().ok()
    }
}

// SAFETY: it is four integers with no padding.
unsafe impl Plain for Part {}

pub(crate) enum Way {
    Mapped(Mapped),
    Remote(Arc<Agent>),
}

pub struct Window {
    pub(crate) parts: Vec<Part>,
    pub(crate) way: Way,
    pub(crate) epochs: BiasedLock<Epochs>,
    /// The window's own duplicate.
    pub(crate) communicator: Arc<Communicator>,
    flavor: Flavor,
    /// Dropped before the memory.
    _exposure: Option<Exposure>,
    _allocated: Scratch,
    pub decorations: Decorations,
}

impl Window {
    /// Collective.
    pub fn new(parent: &Communicator, memory: Memory, size: usize, displacement_unit: usize) -> Result<Arc<Self>> {
        parent.require_intra()?;
        let (flavor, base) = match memory {
            Memory::At(base) => (Flavor::Create, base.expose_provenance()),
            Memory::Allocate => (Flavor::Allocate, 0),
            // Until the memory exists, the base says whether this rank needs it to be contiguous.
            Memory::Shared { contiguous } => (Flavor::Shared, usize::from(contiguous)),
            Memory::Dynamic => (Flavor::Dynamic, 0),
        };
        let is_mapped = match flavor {
            Flavor::Allocate => parent.shares_segments(),
            Flavor::Shared => parent.can_share_memory(),
            Flavor::Create | Flavor::Dynamic => false,
        };
        ensure!(is_mapped || flavor != Flavor::Shared, RmaShared, "the communicator's processes cannot share memory");
        let communicator = parent.duplicate()?;
        let allocated = Scratch::new(if flavor == Flavor::Allocate && !is_mapped { size } else { 0 });
        let base = match &allocated {
            Ok(allocated) if flavor == Flavor::Allocate && !is_mapped => allocated.as_ptr().expose_provenance(),
            Ok(_) => base,
            Err(_) => usize::MAX,
        };
        // The agent is in place before any other rank can have the window.
        let channel = communicator.channel()?;
        let agent = (!is_mapped).then(|| Agent::install(channel, flavor == Flavor::Dynamic));
        let bytes = base.checked_add(size).filter(|_| !is_mapped && !parent.shares_segments()).map(|end| base..end);
        let exposure = bytes.and_then(|bytes| channel.engine().host().expose_window(bytes));
        let key = exposure.as_ref().map_or(usize::MAX, |exposure| exposure.memory.key as usize);
        let mut parts = communicator.allgather_value(Part { base, size, displacement_unit, key })?.to_vec();
        if let Some(rank) = parts.iter().position(|part| part.base == usize::MAX) {
            bail!(NoMem, "rank {rank} cannot allocate its {} bytes of the window", parts[rank].size);
        }
        let way = match agent {
            Some(agent) => Way::Remote(agent),
            None => Way::Mapped(Mapped::allocate(&communicator, &mut parts)?),
        };
        let window = Arc::new(Self {
            epochs: BiasedLock::new(Epochs::new(parts.len())),
            parts,
            way,
            communicator,
            flavor,
            _exposure: exposure,
            _allocated: allocated?,
            decorations: Decorations::default(),
        });
        window.channel().set_owner(Arc::downgrade(&window) as _);
        Ok(window)
    }

    #[inline(always)]
    pub(crate) fn channel(&self) -> &Channel {
        self.communicator.channel().expect("a blocking duplicate is linked")
    }

    pub fn flavor(&self) -> Flavor {
        self.flavor
    }

    pub fn group(&self) -> &Group {
        self.communicator.group()
    }

    pub fn own_part(&self) -> Part {
        self.parts[self.communicator.rank() as usize]
    }

    /// `None` for the null process.
    #[inline(always)]
    pub(crate) fn rank(&self, argument: &str, peer: Peer) -> Result<Option<usize>> {
        match peer {
            Peer::Rank(rank) if (rank as usize) < self.parts.len() => Ok(Some(rank as usize)),
            Peer::Null => Ok(None),
            Peer::Rank(rank) => {
                Err(error!(Rank, "{argument} is {rank}, but the window has {} ranks", self.parts.len()))
            }
            Peer::Any => Err(error!(Rank, "{argument} is MPI_ANY_SOURCE, where one process is needed")),
        }
    }

    /// What this process can load and store of a rank's memory: all or nothing. The null process stands for the first
    /// rank that has some.
    pub fn shared_part(&self, peer: Peer) -> Result<Part> {
        ensure!(self.flavor != Flavor::Dynamic, RmaFlavor, "a dynamic window has no memory to query");
        let is_reachable =
            |rank: usize| matches!(self.way, Way::Mapped(_)) || rank == self.communicator.rank() as usize;
        let first = || (0..self.parts.len()).find(|&rank| self.parts[rank].size > 0);
        let rank = self.rank("rank", peer)?.or_else(first).unwrap_or(0);
        Ok(if is_reachable(rank) { self.parts[rank] } else { Part { base: 0, size: 0, ..self.parts[rank] } })
    }

    fn dynamic_agent(&self) -> Result<&Agent> {
        match &self.way {
            Way::Remote(agent) if self.flavor == Flavor::Dynamic => Ok(agent),
            _ => Err(error!(RmaFlavor, "the window is not dynamic")),
        }
    }

    /// The memory must stay valid until it is detached.
    pub fn attach(&self, base: *mut u8, size: usize) -> Result<()> {
        self.dynamic_agent()?.attach(base.expose_provenance(), size)
    }

    pub fn detach(&self, base: *mut u8) -> Result<()> {
        self.dynamic_agent()?.detach(base.addr())
    }

    /// Collective. Afterwards nobody uses the window, and the caller drops it.
    pub fn close(&self) -> Result<()> {
        self.epochs.lock().require_none()?;
        self.complete_all(true)?;
        self.communicator.barrier()
    }
}
