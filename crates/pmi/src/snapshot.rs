//! What a process says of itself when `mpiexec` or `tern-ps` asks, and the socket at which they do.
//!
//! To connect is to ask. The answer is one [`Snapshot`], all of which is found out after the connection was made.

use std::io;
use std::os::fd::{AsFd, BorrowedFd};
use std::os::linux::net::SocketAddrExt;
use std::os::unix::net::{SocketAddr, UnixListener};

use rustix::net::{AddressFamily, Shutdown, SocketAddrUnix, SocketFlags, SocketType};
use serde::{Deserialize, Serialize};

use crate::protocol::Channel;
use crate::{JobId, ProcessId, Stack};

const NAME_PREFIX: &str = "tern-ps-";
/// Bounds what a stream of connections can take of a process at a time.
const ASKERS_PER_TURN: usize = 16;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Snapshot {
    pub job: Overview,
    /// The threads that have waited for a while.
    pub waits: Vec<Wait>,
    /// `None` if the process may go on though no peer does anything more.
    pub standing: Option<Standing>,
    /// The jobs, other than its own, that it can hear from.
    pub other_jobs: Vec<JobId>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Overview {
    pub id: JobId,
    pub size: u32,
    pub command: String,
}

/// Of a process whose waiting threads have found nothing to do, and all of whose frames have reached their peers.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Standing {
    /// Differs if the process has done anything since the last snapshot that a peer could notice.
    pub fingerprint: u64,
    pub doubt: Option<Doubt>,
}

/// Why such a process may yet go on.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Doubt {
    OtherThreads,
    Debugger,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Wait {
    pub stack: Stack,
    pub seconds: u64,
    pub needs: Vec<Need>,
}

/// Something that would end a wait, or bring its end nearer.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Need {
    pub scope: Scope,
    pub event: Event,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Event {
    /// `None` is a wildcard.
    Message { source: Option<ProcessId>, tag: Option<u32>, near_miss: Option<Unmatched> },
    /// The receive of a message that has been sent.
    Receive { destination: ProcessId, tag: u32 },
    /// The other members' part in an operation.
    Members,
}

/// A message that has come, and that differs from the awaited one only in its source, its tag or its communicator.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Unmatched {
    pub source: ProcessId,
    pub tag: u32,
    /// The name, if that is what differs.
    pub other_scope: Option<String>,
}

/// A communicator, window or file.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Scope {
    pub name: String,
    /// The same in every member. An intercommunicator has none.
    pub id: Option<(ProcessId, u32)>,
    pub members: Roll,
}

/// Processes, as runs of evenly spaced ranks. The end of a long and irregular list is left out.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Roll(Vec<Run>);

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
struct Run {
    first: ProcessId,
    /// Wraps, for ranks that fall.
    stride: u32,
    count: u32,
}

impl Run {
    fn at(self, index: u32) -> ProcessId {
        ProcessId { rank: self.first.rank.wrapping_add(self.stride.wrapping_mul(index)), ..self.first }
    }
}

impl Roll {
    const MOST_RUNS: usize = 128;

    pub fn iter(&self) -> impl Iterator<Item = ProcessId> {
        self.0.iter().flat_map(|run| (0..run.count).map(|index| run.at(index)))
    }
}

impl FromIterator<ProcessId> for Roll {
    fn from_iter<I: IntoIterator<Item = ProcessId>>(processes: I) -> Self {
        let mut runs = Vec::<Run>::new();
        for process in processes {
            let is_full = runs.len() == Self::MOST_RUNS;
            match runs.last_mut().filter(|run| run.first.job == process.job) {
                Some(run) if run.count == 1 => (run.stride, run.count) = (process.rank.wrapping_sub(run.first.rank), 2),
                Some(run) if run.at(run.count) == process => run.count += 1,
                _ if is_full => break,
                _ => runs.push(Run { first: process, stride: 0, count: 1 }),
            }
        }
        Self(runs)
    }
}

fn socket_name(process: ProcessId) -> String {
    format!("{NAME_PREFIX}{}-{}", process.job, process.rank)
}

/// The process whose [`Listener`] has this abstract name.
pub fn listening_at(name: &str) -> Option<ProcessId> {
    let (job, rank) = name.strip_prefix(NAME_PREFIX)?.split_once('-')?;
    Some(ProcessId { job: JobId(u64::from_str_radix(job, 16).ok()?), rank: rank.parse().ok()? })
}

/// Asks a process of this user on this host. Neither this nor the channel blocks.
pub fn ask(process: ProcessId) -> io::Result<Channel> {
    connect(&socket_name(process))
}

/// As [`ask`], to whatever has the abstract name.
pub fn connect(name: &str) -> io::Result<Channel> {
    let flags = SocketFlags::CLOEXEC | SocketFlags::NONBLOCK;
    let socket = rustix::net::socket_with(AddressFamily::UNIX, SocketType::STREAM, flags, None)?;
    rustix::net::connect(&socket, &SocketAddrUnix::new_abstract_name(name.as_bytes())?)?;
    Channel::new(socket.into())
}

pub struct Listener(UnixListener);

impl Listener {
    pub fn new(owner: ProcessId) -> io::Result<Self> {
        let listener = UnixListener::bind_addr(&SocketAddr::from_abstract_name(socket_name(owner))?)?;
        listener.set_nonblocking(true)?;
        Ok(Self(listener))
    }

    /// Answers those who are asking now, if they are the same user. It fails if it has no descriptor for any of them.
    pub fn answer(&self, snapshot: impl FnOnce() -> Option<Snapshot>) -> io::Result<()> {
        let accept = || rustix::net::accept_with(&self.0, SocketFlags::CLOEXEC | SocketFlags::NONBLOCK);
        let first = accept()?;
        let sockets = [first].into_iter().chain((1..ASKERS_PER_TURN).map_while(|_| accept().ok()));
        let askers: Vec<_> = sockets.filter_map(|socket| Channel::new(socket.into()).ok()).collect();
        if let Some(snapshot) = askers.first().and_then(|_| snapshot()) {
            // One who has stopped listening does not need it.
            askers.iter().for_each(|asker| drop(asker.send(&snapshot, None)));
        }
        Ok(())
    }
}

impl AsFd for Listener {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.0.as_fd()
    }
}

impl Drop for Listener {
    fn drop(&mut self) {
        // A forked child may keep the socket open, and would never answer.
        _ = rustix::net::shutdown(&self.0, Shutdown::Both);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_roll_gives_back_its_processes_and_is_short_for_a_regular_group() {
        let process = |job, rank| ProcessId { job: JobId(job), rank };
        for seed in 0..200 {
            let mut random = fastrand::Rng::with_seed(seed);
            let list: Vec<_> = (0..random.usize(..100)).map(|_| process(random.u64(..2), random.u32(..4))).collect();
            assert_eq!(list.iter().copied().collect::<Roll>().iter().collect::<Vec<_>>(), list, "seed {seed}");
        }
        let falling: Roll = (0..50_000).rev().map(|half| process(1, 2 * half)).collect();
        assert_eq!((falling.0.len(), falling.iter().last()), (1, Some(process(1, 0))));
    }
}
