//! Gives each communicator a name that all its members work out alike, with no messages.

use std::hash::{DefaultHasher, Hash, Hasher};

use rustc_hash::FxHashMap;
use tern_pmi::observation::ScopeId;
use tern_runtime::{Communicator, Group, Message};

#[derive(Clone)]
pub struct Scope {
    pub id: ScopeId,
    /// The group that the ranks in calls name.
    pub peers: Group,
}

#[derive(Default)]
pub struct Scopes {
    /// By the communicator's address: its name, and how many collective calls it has had.
    known: FxHashMap<usize, (ScopeId, u64)>,
    /// How many communicators have been made in each way.
    made: FxHashMap<u64, u64>,
    messages: FxHashMap<u32, Scope>,
}

fn hash(value: impl Hash) -> u64 {
    let mut hasher = DefaultHasher::new();
    value.hash(&mut hasher);
    hasher.finish()
}

/// The same from both sides of an intercommunicator.
fn membership(comm: &Communicator) -> u64 {
    let of = |group: &Group| group.processes().fold(0, |sum, process| hash((sum, process)));
    of(comm.group()).wrapping_add(of(comm.peer_group()))
}

fn address(comm: &Communicator) -> usize {
    std::ptr::from_ref(comm).addr()
}

impl Scopes {
    /// One that no C call has made is known by its first rank's context.
    fn entry(&mut self, comm: &Communicator) -> &mut (ScopeId, u64) {
        let context = || comm.channel().ok().filter(|_| !comm.is_inter()).map(|channel| channel.contexts().of(0).0);
        let name = || ScopeId(hash((membership(comm), context())));
        self.known.entry(address(comm)).or_insert_with(|| (name(), 0))
    }

    pub fn of(&mut self, comm: &Communicator) -> Scope {
        Scope { id: self.entry(comm).0, peers: comm.peer_group().clone() }
    }

    pub fn count_collective(&mut self, comm: &Communicator) -> (ScopeId, u64) {
        let entry = self.entry(comm);
        entry.1 += 1;
        *entry
    }

    pub fn add(&mut self, made: &Communicator, parent: Option<&Communicator>, mark: &[u8]) {
        // The two sides of a new intercommunicator have different parents.
        let parent = parent.filter(|parent| parent.is_inter() || !made.is_inter()).map(|parent| self.entry(parent).0);
        let way = hash((membership(made), parent, mark));
        let count = self.made.entry(way).or_default();
        *count += 1;
        self.known.insert(address(made), (ScopeId(hash((way, *count))), 0));
    }

    pub fn forget(&mut self, comm: &Communicator) {
        self.known.remove(&address(comm));
    }

    pub fn forget_all(&mut self) {
        (self.known, self.messages) = Default::default();
    }

    pub fn add_message(&mut self, message: Message, comm: &Communicator) {
        let scope = self.of(comm);
        self.messages.insert(message.id(), scope);
    }

    pub fn take_message(&mut self, message: Message) -> Option<Scope> {
        self.messages.remove(&message.id())
    }
}
