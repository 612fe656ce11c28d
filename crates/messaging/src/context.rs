//! Contexts, which keep one channel's messages from another's.
//!
//! Each process numbers its own, and senders use the receiver's number. So a context needs no agreement and no parent,
//! and the receiver finds it by indexing.

use std::any::Any;
use std::sync::{Arc, Mutex, Weak};

use tern_error::{Result, ensure};
use tern_system::sync::lock;

use crate::active::Handler;
use crate::channel::Members;
use crate::inbound::Arrival;
use crate::matching::Queue;
use crate::request::SlotId;

const PLANE_BITS: u32 = 2;
const INDEX_BITS: u32 = 20;
const ONE_GENERATION: u32 = 1 << (PLANE_BITS + INDEX_BITS);

/// The communicator, window or file that a channel serves.
pub type Owner = Arc<dyn Any + Send + Sync>;

/// Messages match only within their plane, so that the application's wildcards never see the library's traffic.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Plane {
    Application,
    Collective,
    /// Calls by part of a group, which the application tells apart by a tag.
    Subgroup,
    Partitioned,
}

/// From bit 0: a plane, an index, and a generation that tells a context from the earlier ones with its index.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct ContextId(pub u32);

impl ContextId {
    #[inline(always)]
    pub(crate) fn on(self, plane: Plane) -> Self {
        Self(self.0 | plane as u32)
    }

    #[inline(always)]
    pub(crate) fn plane(self) -> usize {
        self.0 as usize % (1 << PLANE_BITS)
    }

    #[inline(always)]
    pub(crate) fn base(self) -> Self {
        Self(self.0 >> PLANE_BITS << PLANE_BITS)
    }

    #[inline(always)]
    pub(crate) fn index(self) -> usize {
        ((self.0 % ONE_GENERATION) >> PLANE_BITS) as usize
    }
}

#[derive(Default)]
pub struct ContextPool(Mutex<Numbers>);

#[derive(Default)]
struct Numbers {
    /// By index: the id in use, or the default if there is none.
    current: Vec<ContextId>,
    returned: Vec<ContextId>,
}

/// A context that peers may be told of, and may send to before its channel exists here.
pub struct ReservedContext {
    id: ContextId,
    pool: Arc<ContextPool>,
}

impl ContextPool {
    /// The first ids are the same in every process.
    pub fn reserve(self: &Arc<Self>) -> Result<ReservedContext> {
        let mut numbers = lock(&self.0);
        let last = match numbers.returned.pop() {
            Some(id) => id,
            None => {
                let count = numbers.current.len() as u32;
                ensure!(count < 1 << INDEX_BITS, Other, "{count} communicators are in use, which is the limit");
                numbers.current.push(ContextId::default());
                ContextId(count << PLANE_BITS)
            }
        };
        let id = ContextId(last.0.checked_add(ONE_GENERATION).unwrap_or(last.0 % ONE_GENERATION + ONE_GENERATION));
        numbers.current[id.index()] = id;
        Ok(ReservedContext { id, pool: self.clone() })
    }

    pub fn is_reserved(&self, id: ContextId) -> bool {
        lock(&self.0).current.get(id.index()) == Some(&id)
    }
}

impl ReservedContext {
    pub fn id(&self) -> ContextId {
        self.id
    }
}

impl Drop for ReservedContext {
    fn drop(&mut self) {
        let mut numbers = lock(&self.pool.0);
        numbers.current[self.id.index()] = ContextId::default();
        numbers.returned.push(self.id);
    }
}

/// A lane's state for one context.
#[derive(Default)]
pub struct Context {
    /// The default while the context is closed.
    pub id: ContextId,
    pub planes: [Queues; 1 << PLANE_BITS],
    pub owner: Option<Weak<dyn Any + Send + Sync>>,
    pub handler: Option<Arc<dyn Handler>>,
    pub party: Option<Party>,
}

/// Who a context's envelopes name, for describing a wait.
pub struct Party {
    pub members: Arc<dyn Members>,
    /// The first member's number for the context, which tells it from any other with that member.
    pub first_context: ContextId,
}

#[derive(Default)]
pub struct Queues {
    pub posted: Queue<SlotId>,
    pub unexpected: Queue<Arrival>,
}
