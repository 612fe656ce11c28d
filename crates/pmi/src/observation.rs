//! What ranks tell the launcher under `mpiexec --check` and `--profile`.

use serde::{Deserialize, Serialize};

use crate::{ProcessId, Site};

#[derive(Debug, PartialEq, Serialize, Deserialize)]
pub enum Observation {
    Checking,
    Finding(Finding),
    /// Worth knowing at once, but no proof of a fault.
    Remark(Origin, String),
    Collective(CollectiveCall),
    /// What has been sent and received since the last of these.
    Tallies(Vec<(Flow, Tally)>),
    /// The process has left a receive in this scope to finish unseen.
    Blind(ScopeId),
    /// The process has told everything.
    Finished,
    Profile(Profile),
}

/// A call in the program.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct Origin {
    pub call: String,
    pub site: Option<Site>,
}

/// Reads as one sentence: the origin, the text, and then the other call.
#[derive(Debug, PartialEq, Serialize, Deserialize)]
pub struct Finding {
    pub origin: Origin,
    pub text: String,
    pub other: Option<Origin>,
}

/// Names a communicator or window alike on all its members.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct ScopeId(pub u64);

/// A type signature.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Signature {
    pub hash: u64,
    pub bytes: usize,
    /// Its start, in words.
    pub text: String,
}

/// One rank's part in a collective call. The fields from `root` on are empty where ranks need not agree.
#[derive(Debug, PartialEq, Serialize, Deserialize)]
pub struct CollectiveCall {
    pub scope: ScopeId,
    pub scope_name: String,
    pub members: u32,
    /// Counts the scope's collective calls from 1.
    pub number: u64,
    pub origin: Origin,
    pub root: Option<usize>,
    pub operation: Option<String>,
    /// The different signatures of the rank's blocks.
    pub data: Vec<Signature>,
}

/// Messages that may stand in for each other.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Flow {
    pub scope: ScopeId,
    pub from: ProcessId,
    pub to: ProcessId,
    pub subject: Subject,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub enum Subject {
    Tag(u32),
    /// The blocks of the collective call with this number.
    Collective(u64),
}

#[derive(Debug, PartialEq, Serialize, Deserialize)]
pub struct Tally {
    /// Sends count up, and receives down.
    pub balance: i64,
    /// Greater for the messages of a rank that began later.
    pub order: u64,
    /// `None` matches any, as `MPI_PACKED` does.
    pub signature: Option<Signature>,
    pub origin: Origin,
}

/// Times are in nanoseconds, from the start unless they say otherwise.
#[derive(Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Profile {
    /// From the Unix epoch.
    pub start: u64,
    pub duration: u64,
    pub calls: Vec<(Origin, Cost)>,
    /// How many messages had each number of bits in their length.
    pub sizes: Vec<u64>,
    /// The bytes sent to each rank of the job that was sent any.
    pub traffic: Vec<(u32, u64)>,
    /// For each stretch of `stretch` nanoseconds: the time in MPI, and the part of that spent waiting.
    pub timeline: Vec<[u64; 2]>,
    pub stretch: u64,
    pub events: Vec<Event>,
    /// Calls that took less have no event.
    pub shortest_event: u64,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Cost {
    pub calls: u64,
    pub time: u64,
    /// The part of the time in which nothing arrived or left.
    pub waiting: u64,
    pub bytes: u64,
}

impl std::ops::AddAssign for Cost {
    fn add_assign(&mut self, more: Self) {
        self.calls += more.calls;
        self.time += more.time;
        self.waiting += more.waiting;
        self.bytes += more.bytes;
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Event {
    /// An index into [`Profile::calls`].
    pub call: u32,
    pub thread: u32,
    pub start: u64,
    pub time: u64,
}
