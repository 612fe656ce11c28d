//! What the launcher knows of one job's ranks, and which of their endings are failures.

use std::collections::BTreeMap;
use std::{fmt, io};

use rustix::process::WaitStatus;
use serde::{Deserialize, Serialize};
use tern_pmi::snapshot::Overview;
use tern_pmi::{Command, JobId, Placement, ProcessId};

use crate::hosts::Hosts;
use crate::server::Key;
use crate::{Failure, signals};

/// `job` is 0 for the job of the command line, and counts the spawned ones from 1.
#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
pub struct Slot {
    pub job: u32,
    pub rank: u32,
}

impl fmt::Display for Slot {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.job {
            0 => write!(formatter, "rank {}", self.rank),
            job => write!(formatter, "rank {} of spawned job {job}", self.rank),
        }
    }
}

#[derive(Clone, Copy, Serialize, Deserialize)]
pub enum Exit {
    Status(u8),
    Signal(i32),
}

impl From<WaitStatus> for Exit {
    fn from(status: WaitStatus) -> Self {
        status.terminating_signal().map_or(Self::Status(status.exit_status().unwrap_or(1) as u8), Self::Signal)
    }
}

/// What a host needs to start its part of a job.
#[derive(Clone, Serialize, Deserialize)]
pub struct Plan {
    pub number: u32,
    pub commands: Vec<Command>,
    pub size: u32,
    pub placement: Placement,
}

pub struct Job {
    pub plan: Plan,
    pub ranks: Vec<Rank>,
    pub pmi: crate::pmi::Store,
    /// How many hosts have yet to start their part, and the parent that waits for that.
    pub starting: usize,
    pub requester: Option<Key>,
    pub running: u32,
    parent_port: Option<String>,
    /// A rank's script may run one MPI program after another. The n-th joins of all ranks make the n-th round.
    rounds: Vec<Round>,
    /// Of the ranks that have exited, the one that joined least often.
    deserter: Option<Slot>,
}

#[derive(Default)]
pub struct Rank {
    pub appnum: u32,
    pub connection: Option<Key>,
    /// Between initialising and finalizing.
    pub active: bool,
    joins: usize,
    has_exited: bool,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Stage {
    OutsideMpi,
    Active,
    Ended,
}

impl Rank {
    pub fn stage(&self) -> Stage {
        match (self.active, self.has_exited) {
            (_, true) => Stage::Ended,
            (true, _) => Stage::Active,
            _ => Stage::OutsideMpi,
        }
    }
}

struct Round {
    id: JobId,
    secret: [u8; 16],
    contacts: BTreeMap<u32, Vec<u8>>,
}

/// How a rank's exit bears on the others.
pub enum Verdict {
    Success,
    /// The program's own status, after finalizing. Nobody waits for it, and the others may be writing their results.
    Failed(u8),
    Fatal(Failure),
}

impl Job {
    pub fn new(
        number: u32,
        commands: Vec<Command>,
        parent_port: Option<String>,
        hosts: &mut Hosts,
    ) -> Result<Self, Failure> {
        let size = commands.iter().map(|command| u64::from(command.maxprocs)).sum::<u64>();
        let Ok(size @ 1..) = i32::try_from(size) else {
            return Err(Failure::new(1, format!("a job cannot have {size} ranks")));
        };
        let (size, rounds) = (size as u32, vec![Round::new()?]);
        let placement = hosts.place(&commands, size).map_err(|fault| Failure::new(1, fault))?;
        let appnums = (0..).zip(&commands).flat_map(|(n, command)| std::iter::repeat_n(n, command.maxprocs as usize));
        let ranks = appnums.map(|appnum| Rank { appnum, ..Rank::default() }).collect();
        let (plan, starting) = (Plan { number, commands, size, placement }, hosts.names.len());
        Ok(Self {
            plan,
            ranks,
            pmi: Default::default(),
            starting,
            requester: None,
            running: size,
            parent_port,
            rounds,
            deserter: None,
        })
    }

    pub fn first_id(&self) -> JobId {
        self.rounds[0].id
    }

    /// What the rank is in its latest round, or will be in its first.
    pub fn process(&self, rank: u32) -> ProcessId {
        ProcessId { job: self.rounds[self.ranks[rank as usize].joins.saturating_sub(1)].id, rank }
    }

    pub fn overview(&self) -> Overview {
        let command = format!("{:.120}", self.plan.commands[0].argv.join(" ".as_ref()).to_string_lossy());
        Overview { id: self.process(0).job, size: self.plan.size, command }
    }

    pub fn is_over(&self) -> bool {
        self.running == 0 && self.starting == 0
    }

    /// Enters the rank in its next round.
    pub fn join(&mut self, rank: u32, launcher_has_other_hosts: bool) -> io::Result<tern_pmi::Job> {
        let state = &mut self.ranks[rank as usize];
        if state.joins == self.rounds.len() {
            self.rounds.push(Round::new()?);
        }
        let round = &self.rounds[state.joins];
        state.joins += 1;
        state.active = true;

        let command = &self.plan.commands[state.appnum as usize];
        // Cut to the longest info value.
        let text = |text: &std::ffi::OsStr| format!("{:.1023}", text.to_string_lossy());
        Ok(tern_pmi::Job {
            id: round.id,
            rank,
            size: self.plan.size,
            placement: self.plan.placement.clone(),
            secret: round.secret,
            launcher_has_other_hosts,
            appnum: state.appnum,
            // The rank's host fills this in.
            cores: 0,
            parent_port: self.parent_port.clone().filter(|_| state.joins == 1),
            command: text(&command.argv[0]),
            argv: text(&command.argv[1..].join(" ".as_ref())),
            maxprocs: command.maxprocs,
            wdir: text(&command.wdir.clone().unwrap_or_else(|| std::env::current_dir().unwrap_or_default().into())),
        })
    }

    /// The contacts that have been given in the round that the rank is in.
    pub fn contacts(&mut self, rank: u32) -> &mut BTreeMap<u32, Vec<u8>> {
        &mut self.rounds[self.ranks[rank as usize].joins - 1].contacts
    }

    pub fn exited(&mut self, slot: Slot, exit: Exit, who: &str) -> Verdict {
        self.running -= 1;
        self.ranks[slot.rank as usize].has_exited = true;
        let rank = &self.ranks[slot.rank as usize];
        if self.deserter.is_none_or(|deserter| rank.joins < self.ranks[deserter.rank as usize].joins) {
            self.deserter = Some(slot);
        }
        let code = match exit {
            Exit::Status(code) => code,
            Exit::Signal(signal) => {
                let hint = if signal == libc::SIGKILL {
                    "; if nobody sent it, see the job's memory limit and dmesg"
                } else {
                    ""
                };
                let message = format!("{who} was killed by {}{hint}", signals::describe(signal));
                return Verdict::Fatal(Failure::new(128 + signal as u8, message));
            }
        };
        let failure = |how| Failure::new(code.max(1), format!("{who} exited with status {code}{how}"));
        match (code, rank.joins) {
            _ if rank.active => Verdict::Fatal(failure(" without calling MPI_Finalize")),
            // Its parents wait for it in MPI_Comm_spawn.
            (0, 0) if self.parent_port.is_some() => Verdict::Fatal(failure(" without calling MPI_Init")),
            (0, _) => Verdict::Success,
            (_, 0) => Verdict::Fatal(failure("")),
            _ => Verdict::Failed(code),
        }
    }

    /// Fails if a rank is active in a round that another, having exited, can never join.
    pub fn check_complete(&self) -> Result<(), Failure> {
        let Some(deserter) = self.deserter else { return Ok(()) };
        let joins = self.ranks[deserter.rank as usize].joins;
        if joins == self.rounds.len() {
            return Ok(());
        }
        match self.ranks.iter().position(|rank| rank.active && rank.joins > joins) {
            Some(rank) => Err(Failure::new(
                1,
                format!("{deserter} exited without calling MPI_Init, which rank {rank} has called"),
            )),
            None => Ok(()),
        }
    }
}

impl Round {
    fn new() -> io::Result<Self> {
        Ok(Self { id: JobId::random()?, secret: tern_pmi::random()?, contacts: BTreeMap::new() })
    }
}
