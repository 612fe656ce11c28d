//! How a process finds its job: the launcher's protocol, and the rank's end of it.

mod client;
mod foreign;
pub mod observation;
mod placement;
pub mod protocol;
mod singleton;
mod site;
pub mod snapshot;
pub mod wire;

use std::ffi::OsString;
use std::os::fd::OwnedFd;
use std::{fmt, io};

use rustix::fs::{MemfdFlags, memfd_create};
use rustix::rand::{GetRandomFlags, getrandom};
use serde::{Deserialize, Serialize};

pub use client::{Client, abort_unjoined};
pub use placement::Placement;
pub use site::{Site, Stack, applications_caller, is_terns};

/// Random, so that jobs that were started apart can connect.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct JobId(pub u64);

impl JobId {
    pub fn random() -> io::Result<Self> {
        random().map(u64::from_ne_bytes).map(Self)
    }
}

/// For at most 256 bytes, which the kernel always gives whole.
pub fn random<const N: usize>() -> io::Result<[u8; N]> {
    let mut bytes = [0; N];
    rustix::io::retry_on_intr(|| getrandom(&mut bytes, GetRandomFlags::empty()))?;
    Ok(bytes)
}

impl fmt::Display for JobId {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "{:016x}", self.0)
    }
}

/// A process, whatever communicators it is in.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct ProcessId {
    pub job: JobId,
    pub rank: u32,
}

impl fmt::Display for ProcessId {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "rank {} of job {}", self.rank, self.job)
    }
}

/// What a process knows of its job.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Job {
    pub id: JobId,
    pub rank: u32,
    pub size: u32,
    pub placement: Placement,
    /// What the job's processes prove to each other over the network. It never travels there itself.
    pub secret: [u8; 16],
    /// If so, the processes that this job spawns may be on other hosts.
    pub launcher_has_other_hosts: bool,
    /// Which of the job's commands this process runs.
    pub appnum: u32,
    /// How many CPUs the job may use on this host.
    pub cores: u32,
    /// The port of the processes that spawned this job.
    pub parent_port: Option<String>,
    /// This and the following describe the process's command, for `MPI_INFO_ENV`.
    pub command: String,
    /// The arguments, separated by spaces.
    pub argv: String,
    pub maxprocs: u32,
    pub wdir: String,
}

impl Job {
    /// `MPI_UNIVERSE_SIZE`. Programs take a value that is no greater than the job's size as a ban on spawning, which
    /// Tern does not have, so a job that fills the cores gets none.
    pub fn universe_size(&self) -> Option<u32> {
        match tern_system::settings::UNIVERSE_SIZE.get() {
            0 => Some(self.cores).filter(|&cores| cores > self.size),
            chosen => Some(chosen as u32),
        }
    }

    /// The ranks on this process's host, its own among them.
    pub fn neighbors(&self) -> impl Iterator<Item = u32> {
        let host = self.placement.host_of(self.rank);
        (0..self.size).filter(move |&rank| self.placement.host_of(rank) == host)
    }

    pub fn process(&self) -> ProcessId {
        ProcessId { job: self.id, rank: self.rank }
    }
}

/// One program of a job, and how many ranks run it.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Command {
    /// The program, then its arguments.
    pub argv: Vec<OsString>,
    pub maxprocs: u32,
    /// Relative to the working directory of whoever asks, which is also the default.
    pub wdir: Option<OsString>,
    /// Folders, separated by colons, in which to look for the program before those of `PATH`.
    pub path: Option<OsString>,
    /// Some of the launcher's hosts, as for `mpiexec -host`.
    pub hosts: Option<String>,
    /// Added to the launcher's environment.
    pub env: Vec<(OsString, OsString)>,
}

/// The empty file that a job's ranks on one host share. It has no name, so nothing outlives them.
pub fn shared_file() -> io::Result<OwnedFd> {
    Ok(memfd_create(c"tern", MemfdFlags::CLOEXEC)?)
}

/// The exit status for an error code given to `MPI_Abort`: its low byte, unless that would turn failure into success.
pub fn exit_status(code: i32) -> u8 {
    if code == 0 { 0 } else { (code as u8).max(1) }
}
