//! Which ranks of this job share a host, and which talk through shared memory.

use std::hash::{Hash, Hasher};
use std::io;
use std::sync::Arc;

use tern_messaging::{Contact, Roster};
use tern_pmi::{Client, Job};
use tern_system::settings;

/// A *node* is a host, or with `TERN_PRETEND_NODES`, a part of one.
#[derive(Clone)]
pub(crate) struct Nodes {
    client: Arc<Client>,
    parts: u32,
    network_only: bool,
    is_one_circle: bool,
}

impl Nodes {
    pub fn new(client: Arc<Client>) -> Self {
        let (parts, network_only) = (settings::PRETEND_NODES.get() as u32, settings::TRANSPORTS.get() != "auto");
        let nodes = Self { client, parts, network_only, is_one_circle: false };
        Self { is_one_circle: (0..nodes.job().size).all(|rank| nodes.is_near(rank)), ..nodes }
    }

    fn job(&self) -> &Job {
        self.client.job()
    }

    /// One more than the greatest node number.
    pub fn count(&self) -> u32 {
        self.job().placement.hosts() * self.parts
    }

    pub fn node_of(&self, rank: u32) -> u32 {
        self.job().placement.host_of(rank) * self.parts + rank % self.parts
    }

    /// Equal for ranks that talk through shared memory.
    pub fn circle_of(&self, rank: u32) -> u32 {
        if self.network_only { rank } else { self.node_of(rank) }
    }

    pub fn is_on_this_host(&self, rank: u32) -> bool {
        self.job().placement.host_of(rank) == self.job().placement.host_of(self.job().rank)
    }

    pub fn ranks_on_this_host(&self) -> u32 {
        (0..self.job().size).filter(|&rank| self.is_on_this_host(rank)).count() as u32
    }

    /// Whether the whole job talks through shared memory.
    pub fn is_one_circle(&self) -> bool {
        self.is_one_circle
    }

    /// Whether a job that this process spawns may need the network to answer.
    pub fn children_may_be_far(&self) -> bool {
        self.network_only || self.parts > 1 || self.job().launcher_has_other_hosts
    }
}

impl Roster for Nodes {
    fn is_near(&self, rank: u32) -> bool {
        self.circle_of(rank) == self.circle_of(self.job().rank)
    }

    fn contact(&self, rank: u32) -> io::Result<Contact> {
        postcard::from_bytes(&self.client.contact(rank).map_err(io::Error::other)?).map_err(io::Error::other)
    }

    fn apartness(&self) -> u64 {
        let mut hasher = std::hash::DefaultHasher::new();
        (self.network_only.then(|| self.job().process()), self.job().rank % self.parts).hash(&mut hasher);
        hasher.finish()
    }

    fn give_up(&self, cause: &io::Error) -> ! {
        self.client.abort(1, &tern_error::with_limit(cause.to_string()))
    }
}
