//! The ranks on this host: their processes, connections and output.

use std::cell::LazyCell;
use std::collections::HashMap;
use std::ffi::CString;
use std::fs::File;
use std::io;
use std::os::fd::{AsFd, AsRawFd, OwnedFd};
use std::path::PathBuf;
use std::time::Duration;

use rustix::process::{self, Pid, Resource, Rlimit, Signal};
use serde::{Deserialize, Serialize};
use tern_pmi::protocol::Reply;
use tern_system::settings::placement::*;
use tern_system::topology;

use crate::descendants::Descendants;
use crate::job::{Exit, Plan, Slot};
use crate::output::Output;
use crate::placement::{self, Place};
use crate::process::Process;
use crate::program::{Environment, OWN_VARIABLES, Program};
use crate::questions::Questions;
use crate::sink::Destination;
use crate::sockets::{ConnectionId, Sockets};
use crate::{Failure, hosts};

/// How ranks are run, on every host.
#[derive(Clone, Serialize, Deserialize)]
pub struct Manner {
    pub env: Environment,
    pub bind_to: Option<String>,
    pub report_bindings: bool,
    pub tag_output: bool,
    pub output_is_terminal: bool,
    pub grace: Duration,
}

pub struct Local {
    pub manner: Manner,
    pub sockets: Sockets,
    pub questions: Questions,
    pub output: Output,
    /// Looked up late, while the ranks are loading.
    pub cores: LazyCell<u32>,
    /// Each rank, and its job's process group.
    running: HashMap<Pid, (Slot, Pid)>,
    descendants: Descendants,
    lib: PathBuf,
    places: Vec<Place>,
    open_files: Rlimit,
}

impl Local {
    pub fn new(mut manner: Manner) -> io::Result<Self> {
        // Each rank costs several descriptors. The ranks get the old limit back.
        let open_files = process::getrlimit(Resource::Nofile);
        process::setrlimit(Resource::Nofile, Rlimit { current: open_files.maximum, ..open_files })?;
        let sockets = Sockets::new()?;
        manner.env.insert(LAUNCHER.into(), (&sockets.name).into());
        let bind_to = placement::binding(manner.bind_to.as_deref().unwrap_or("none")).map_err(io::Error::other)?;
        Ok(Self {
            sockets,
            questions: Questions::new()?,
            output: Output::new(manner.output_is_terminal)?,
            cores: LazyCell::new(|| topology::usable_cores() as u32),
            running: HashMap::new(),
            descendants: Descendants::new()?,
            lib: tern_launcher::prefix()?.join("lib"),
            places: placement::places(bind_to)?,
            open_files,
            manner,
        })
    }

    /// Starts all of the job's ranks that are on `host`, or leaves none.
    pub fn start(&mut self, plan: &Plan, host: u32, first_input: Option<OwnedFd>) -> Result<(), Failure> {
        self.start_ranks(plan, host, first_input).inspect_err(|_| self.cancel(plan.number))
    }

    pub fn cancel(&mut self, job: u32) {
        for (_, (_, group)) in self.running.extract_if(|_, (slot, _)| slot.job == job) {
            _ = process::kill_process_group(group, Signal::KILL);
        }
    }

    fn start_ranks(&mut self, plan: &Plan, host: u32, mut first_input: Option<OwnedFd>) -> Result<(), Failure> {
        self.manner.env.insert(JOB.into(), plan.number.to_string().into());
        self.manner.env.insert(SIZE.into(), plan.size.to_string().into());
        self.manner.env.insert("PMI_SIZE".into(), plan.size.to_string().into());
        let (mut programs, mut end) = (Vec::new(), 0);
        for command in &plan.commands {
            end += command.maxprocs;
            let mut ranks =
                (end - command.maxprocs..end).filter(|&rank| plan.placement.host_of(rank) == host).peekable();
            if ranks.peek().is_some() {
                programs.push((Program::new(command, self.manner.env.clone(), &self.lib)?, ranks));
            }
        }
        let (nothing, mut group) = (OwnedFd::from(File::open("/dev/null")?), None);
        for (program, ranks) in programs {
            for rank in ranks {
                let slot = Slot { job: plan.number, rank };
                let attempt = || format!("cannot start {} as {slot}", program.argv[0].to_string_lossy());
                let pid = (self.start_rank(slot, &program, group, first_input.take().as_ref().unwrap_or(&nothing)))
                    .map_err(|error| Failure::from(error).of(&attempt()))?;
                self.running.insert(pid, (slot, *group.get_or_insert(pid)));
                if group == Some(pid) {
                    self.descendants.add_group(pid)?;
                }
            }
        }
        Ok(())
    }

    fn start_rank(&mut self, slot: Slot, program: &Program, group: Option<Pid>, input: &OwnedFd) -> io::Result<Pid> {
        let tag = match slot {
            _ if !self.manner.tag_output => String::new(),
            Slot { job: 0, rank } => format!("[{rank}] "),
            Slot { job, rank } => format!("[{job}.{rank}] "),
        };
        let place = self.running.len().checked_rem(self.places.len()).map(|turn| self.places[turn]);
        if let Some(place) = place.filter(|_| self.manner.report_bindings) {
            self.output.say(&format!("{slot} on {} may use CPUs {place}", hosts::own_name()));
        }
        let may_prompt = slot == Slot { job: 0, rank: 0 };
        let output = self.output.open(Destination::Output, &tag, may_prompt)?;
        let errors = self.output.open(Destination::Error, &tag, may_prompt)?;
        let pmi = self.sockets.open_pmi(slot)?;
        let [rank, pmi_rank, pmi_fd] = OWN_VARIABLES;
        let variables = [(rank, slot.rank), (pmi_rank, slot.rank), (pmi_fd, pmi.as_raw_fd() as u32)];
        let process = Process {
            program,
            variables: &variables.map(|(name, value)| CString::new(format!("{name}={value}")).expect("it has no null")),
            pmi: pmi.as_fd(),
            stdio: [input.as_fd(), output.as_fd(), errors.as_fd()],
            group,
            place,
            open_files: self.open_files,
        };
        process.start()
    }

    pub fn reply(&mut self, connection: ConnectionId, mut reply: Reply) {
        if let Reply::Joined(job) = &mut reply {
            job.cores = *self.cores;
            // A wrapper such as `timeout` makes a process group of its own.
            if let Some(stray) = self.sockets.peer(connection).filter(|&pid| self.descendants.is_stray(pid)) {
                self.sockets.tie(connection, stray);
            }
        }
        self.sockets.send(connection, &reply);
    }

    /// The ranks that have ended. Their last requests decide what that means, and must be read next.
    pub fn reap(&mut self) -> Vec<(Slot, Exit)> {
        let ended = std::iter::from_fn(|| self.descendants.reap());
        let exits = ended.filter_map(|(pid, status)| Some((self.running.remove(&pid)?.0, status.into()))).collect();
        self.descendants.forget_empty_groups();
        exits
    }

    pub fn signal(&mut self, signal: Signal) {
        self.descendants.signal(signal, self.running.keys().copied());
    }

    pub fn has_adopted(&self) -> bool {
        !self.running.is_empty() || !self.descendants.adopted().is_empty()
    }

    /// Whether there was any. Each death may hand this process more orphans.
    pub fn kill_adopted(&self) -> bool {
        let adopted = self.descendants.adopted();
        adopted.iter().for_each(|&pid| _ = process::kill_process(pid, Signal::KILL));
        !adopted.is_empty() || !self.running.is_empty()
    }
}
