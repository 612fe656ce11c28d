//! The event loop, and the life of jobs from their start to their last process.

use std::cell::LazyCell;
use std::collections::BTreeMap;
use std::io::{self, IsTerminal};
use std::os::fd::OwnedFd;
use std::time::{Duration, Instant};

use rustix::process::{self, Signal};
use tern_pmi::Command;
use tern_pmi::protocol::Reply;
use tern_system::settings::{self, Declaration};

use crate::hosts::{self, Hosts};
use crate::input::{Input, Shipment};
use crate::job::{Exit, Job, Rank, Slot, Verdict};
use crate::link::{Order, Report};
use crate::local::{Local, Manner};
use crate::observations::Observations;
use crate::options::Options;
use crate::output::BUFFER_LIMIT;
use crate::server::{Key, Server};
use crate::signals::{self, Signals};
use crate::tree::{Access, Tree};
use crate::watch::Watch;
use crate::{Failure, poll};

/// How long other hosts get to confirm that their processes are killed.
const FAREWELL: Duration = Duration::from_secs(2);

/// As of coreutils' `timeout`.
const TIMED_OUT: u8 = 124;

pub struct Launcher {
    pub jobs: BTreeMap<u32, Job>,
    pub server: Server,
    pub hosts: Hosts,
    pub local: Local,
    pub tree: Tree,
    pub watch: Watch,
    pub observations: Observations,
    jobs_spawned: u32,
    signals: Signals,
    input: Input,
    shipment: Option<Shipment>,

    /// That of the first failure.
    status: Option<u8>,
    phase: Phase,
    timeout: Option<(Instant, Duration)>,
    /// An active rank whose connection has closed, and until when its exit status is awaited.
    vanished: Option<(Instant, Slot)>,
    /// The last signal that asked the job to end.
    interrupted: Option<Signal>,
}

#[derive(Clone, Copy, PartialEq)]
enum Phase {
    Running,
    /// Whatever is left is killed at this time.
    Ending(Instant),
    /// Hosts that have not answered are given up at this time.
    Killing(Instant),
}

impl Launcher {
    pub fn new(options: &Options) -> io::Result<Self> {
        let manner = Manner {
            env: std::env::vars_os().chain(options.env.iter().cloned()).collect(),
            bind_to: options.bind_to.clone(),
            report_bindings: options.report_bindings,
            tag_output: options.tag_output,
            output_is_terminal: io::stdout().is_terminal(),
            grace: grace(),
        };
        Ok(Self {
            jobs: BTreeMap::new(),
            server: Server::default(),
            hosts: Hosts::new(&[], None, false),
            local: Local::new(manner)?,
            tree: Tree::new()?,
            watch: Watch::default(),
            observations: Observations::default(),
            jobs_spawned: 0,
            signals: Signals::new()?,
            input: Input::default(),
            shipment: None,
            status: None,
            phase: Phase::Running,
            timeout: options.timeout.map(|limit| (Instant::now() + limit, limit)),
            vanished: None,
            interrupted: None,
        })
    }

    pub fn running(mut self, mut options: Options) -> Result<Self, Failure> {
        let allocation = hosts::allocation().map_err(Failure::usage)?;
        let ssh = options.ssh.take().or_else(|| allocation.is_empty().then(|| vec!["ssh".into()]));
        let entries = options.settle(allocation, || *self.local.cores).map_err(Failure::usage)?;
        self.hosts = Hosts::new(&entries, options.per_host, options.by_host);
        let job = Job::new(0, options.commands, None, &mut self.hosts)?;
        let first_input;
        (self.input, first_input) = Input::new()?;
        let Local { manner, output, .. } = &mut self.local;
        let setting = |setting: &Declaration| {
            let given = job.plan.commands.iter().flat_map(|command| &command.env).find(|it| it.0 == setting.name);
            let text = given.map(|it| &it.1).or(manner.env.get(std::ffi::OsStr::new(setting.name)));
            text.and_then(|text| setting.parse(text.to_str()?).ok()).unwrap_or(setting.default)
        };
        if setting(settings::DEADLOCK_REPORTS.declaration()) != 0 {
            self.watch.look_for_deadlocks(Duration::from_secs(setting(settings::STALL_SECONDS.declaration())));
        }
        // A little longer than the ranks wait, whose error says more.
        let patience = setting(settings::TCP_TIMEOUT_SECONDS.declaration()) as i64 + 3;
        match self.tree.grow(&self.hosts.others(), &Access { ssh, patience }, manner, output) {
            Ok(()) => self.start(job, Some(first_input)),
            Err(failure) => self.fail(failure),
        }
        LazyCell::force(&self.local.cores);
        Ok(self)
    }

    /// The requester is answered when every host has started its part, or one has failed to.
    pub fn spawn(&mut self, commands: Vec<Command>, parent_port: String, requester: Key) -> Result<(), Failure> {
        if self.phase != Phase::Running {
            return Err(Failure::new(1, "the job is ending"));
        }
        self.jobs_spawned += 1;
        let mut job = Job::new(self.jobs_spawned, commands, Some(parent_port), &mut self.hosts)?;
        job.requester = Some(requester);
        self.start(job, None);
        Ok(())
    }

    fn start(&mut self, job: Job, mut first_input: Option<OwnedFd>) {
        let (plan, host) = (job.plan.clone(), job.plan.placement.host_of(0));
        self.jobs.insert(plan.number, job);
        self.tree.send(None, &Order::Start(plan.clone()));
        if let Some(source) = first_input.take_if(|_| Some(host) != self.hosts.own) {
            self.shipment = Some(Shipment { host, source, is_wanted: true });
        }
        if let Some(own) = self.hosts.own {
            let outcome = self.local.start(&plan, own, first_input);
            self.started(plan.number, outcome);
        }
    }

    /// Takes one host's word.
    fn started(&mut self, number: u32, outcome: Result<(), Failure>) {
        let Some(job) = self.jobs.get_mut(&number) else { return };
        job.starting -= 1;
        let (requester, id, is_last) = (job.requester, job.first_id(), job.starting == 0);
        if outcome.is_err() || job.is_over() {
            self.jobs.remove(&number);
        }
        if outcome.is_err() {
            self.local.cancel(number);
            self.tree.send(None, &Order::Cancel(number));
        }
        match (outcome, requester) {
            (Ok(()), Some(key)) if is_last => self.answer(key, Ok(Reply::Spawned(id))),
            (Ok(()), _) => {}
            (Err(failure), Some(key)) => self.answer(key, Err(failure.message)),
            (Err(failure), None) => self.fail(failure),
        }
    }

    fn on_report(&mut self, host: u32, report: Report) {
        match report {
            Report::Started(job, outcome) => self.started(job, outcome),
            Report::Request(connection, request) => self.handle((Some(host), connection), request),
            Report::Answer(answer) => self.take_answer(answer),
            Report::Exited(slot, exit) => self.exited(slot, exit),
            Report::Output(destination, bytes) => self.local.output.relay(host, destination, bytes),
            Report::InputTaken => self.shipment.iter_mut().for_each(|shipment| shipment.is_wanted = true),
            Report::Failed(failure) => self.fail(failure),
            Report::Alive => {}
        }
    }

    /// Names the host too, if there is any doubt.
    pub fn describe(&self, slot: Slot) -> String {
        match self.jobs.get(&slot.job).filter(|_| !self.hosts.are_all_own()) {
            Some(job) => format!("{slot} on host {}", self.hosts.names[job.plan.placement.host_of(slot.rank) as usize]),
            None => slot.to_string(),
        }
    }

    pub fn rank(&mut self, slot: Slot) -> Option<&mut Rank> {
        self.jobs.get_mut(&slot.job)?.ranks.get_mut(slot.rank as usize)
    }

    /// Returns the exit status when every process is gone and all output is written.
    pub fn run(mut self) -> io::Result<u8> {
        while self.has_processes() {
            self.turn()?;
        }
        (self.input, self.shipment) = (Input::default(), None);
        self.local.output.finish();
        self.conclude_observations().unwrap_or_else(|failure| self.record(failure));
        self.flush();
        self.wait_for_reader()?;
        let status = self.status.unwrap_or(0);
        if self.interrupted == Some(Signal::INT) && i32::from(status) == 128 + libc::SIGINT {
            signals::suffer(Signal::INT);
        }
        Ok(status)
    }

    /// Only a signal or the time limit makes the launcher give up on output.
    fn wait_for_reader(&mut self) -> io::Result<()> {
        self.phase = Phase::Running;
        while self.local.output.sink.queued() > 0 && !matches!(self.phase, Phase::Killing(_)) {
            if self.interrupted.is_some() || self.status == Some(TIMED_OUT) {
                self.end();
            }
            self.turn()?;
        }
        if self.local.output.sink.queued() > 0 {
            self.status.get_or_insert(1);
        }
        Ok(())
    }

    fn has_processes(&mut self) -> bool {
        if let Phase::Killing(_) = self.phase {
            return !self.tree.is_empty() || self.local.kill_adopted();
        }
        if !self.jobs.is_empty() || self.server.singleton.is_some() {
            return true;
        }
        self.tree.finish();
        if !self.tree.is_empty() {
            return true;
        }
        let has_adopted = self.local.has_adopted();
        // A rank's helper, such as a compressor of its output, gets time to finish.
        if has_adopted && self.phase == Phase::Running {
            self.phase = Phase::Ending(after_grace());
        }
        has_adopted
    }

    fn turn(&mut self) -> io::Result<()> {
        let phase_end = match self.phase {
            Phase::Running => None,
            Phase::Ending(time) => Some(time),
            Phase::Killing(time) => Some(time).filter(|_| !self.tree.is_empty()),
        };
        self.tree.hold(self.local.output.sink.queued() >= BUFFER_LIMIT);
        let (timeout, vanished) = (self.timeout.map(|(time, _)| time), self.vanished.map(|(time, _)| time));
        let deadlines = [
            phase_end,
            timeout,
            vanished,
            self.watch.deadline(),
            self.input.deadline(),
            self.local.output.deadline(),
            self.tree.flush(),
        ];
        let interests = [
            self.local.sockets.interest(),
            self.local.questions.interest(),
            self.local.output.interest(),
            self.input.interest(),
            self.shipment.as_ref().and_then(Shipment::interest),
            self.signals.interest(),
            self.local.output.sink.interest(),
            self.tree.interest(),
        ];
        let [requests, answers, output, input, shipment, signals, ..] =
            poll::wait(interests, deadlines.into_iter().flatten().min())?;
        let now = Instant::now();
        if requests {
            self.serve();
        }
        if answers {
            self.local.questions.receive().into_iter().for_each(|answer| self.take_answer(answer));
        }
        if output {
            self.local.output.read();
        }
        if input {
            self.input.advance();
        }
        if let Some(shipment) = self.shipment.as_mut().filter(|_| shipment)
            && let Some(bytes) = shipment.read()
        {
            self.tree.send(Some(shipment.host), &Order::Input(bytes));
        }
        self.tree.receive().into_iter().for_each(|(host, report)| self.on_report(host, report));
        while signals && let Some(signal) = self.signals.next() {
            self.on_signal(signal);
        }
        if let Some((_, limit)) = self.timeout.take_if(|(time, _)| *time <= now) {
            self.fail(Failure::new(TIMED_OUT, format!("the job ran out of its time limit of {limit:?}")));
        }
        if let Some((_, slot)) = self.vanished.take_if(|(time, _)| *time <= now) {
            let who = self.describe(slot);
            self.fail(Failure::new(1, format!("the MPI program of {who} ended without calling MPI_Finalize")));
        }
        if phase_end.is_some_and(|time| time <= now) {
            if let Phase::Killing(_) = self.phase { self.tree.abandon() } else { self.kill() }
        }
        self.keep_watch(now);
        self.local.output.release(now);
        self.flush();
        Ok(())
    }

    fn flush(&mut self) {
        while let Err(failure) = self.local.output.sink.flush() {
            self.record(failure);
            self.end();
        }
    }

    fn on_signal(&mut self, signal: Signal) {
        match signal {
            Signal::CHILD => self.reap(),
            Signal::INT if self.interrupted == Some(Signal::INT) => {
                self.record(Failure::new(128 + libc::SIGINT as u8, "interrupted twice; killing the job"));
                self.kill();
            }
            _ => {
                self.signal_ranks(signal);
                match signal {
                    Signal::TSTP => {
                        self.tree.flush();
                        signals::suffer(signal);
                        // The kernel does not stop an orphaned process group, so no SIGCONT need come.
                        self.signal_ranks(Signal::CONT);
                    }
                    Signal::INT | Signal::TERM => self.interrupted = Some(signal),
                    _ => {}
                }
            }
        }
    }

    fn reap(&mut self) {
        let exits = self.local.reap();
        self.serve();
        exits.into_iter().for_each(|(slot, exit)| self.exited(slot, exit));
    }

    fn exited(&mut self, slot: Slot, exit: Exit) {
        let who = self.describe(slot);
        let Some(job) = self.jobs.get_mut(&slot.job) else { return };
        let (verdict, complete) = (job.exited(slot, exit, &who), job.check_complete());
        if job.is_over() {
            self.jobs.remove(&slot.job);
        }
        match verdict {
            Verdict::Fatal(failure) => self.fail(failure),
            Verdict::Failed(status) => _ = self.status.get_or_insert(status),
            Verdict::Success => {}
        }
        complete.unwrap_or_else(|failure| self.fail(failure));
    }

    /// The rank's exit status, which says more, should follow at once, unless a wrapper script carries on.
    pub fn vanished(&mut self, slot: Slot) {
        self.vanished.get_or_insert_with(|| (after_grace(), slot));
    }

    /// Ends all jobs. Later failures are mostly consequences, and are not reported.
    pub fn fail(&mut self, failure: Failure) {
        if self.phase == Phase::Running {
            self.record(failure);
            self.end();
        }
    }

    fn record(&mut self, failure: Failure) {
        self.status.get_or_insert(failure.status);
        self.local.output.say(&failure.message);
    }

    fn end(&mut self) {
        if self.phase == Phase::Running {
            self.phase = Phase::Ending(after_grace());
            // Ranks that are handling a signal from outside are not disturbed by a second.
            if self.interrupted.is_none() {
                self.signal_ranks(Signal::TERM);
                self.signal_singleton(Signal::TERM);
            }
        }
    }

    fn kill(&mut self) {
        self.phase = Phase::Killing(Instant::now() + FAREWELL);
        self.signal_ranks(Signal::KILL);
        self.tree.finish();
        self.signal_singleton(Signal::KILL);
    }

    fn signal_ranks(&mut self, signal: Signal) {
        self.local.signal(signal);
        self.tree.send(None, &Order::Signal(signal.as_raw()));
    }

    fn signal_singleton(&self, signal: Signal) {
        // While it is this process's parent, its number is still its own.
        if let Some(singleton) = self.server.singleton.filter(|&pid| process::getppid() == Some(pid)) {
            _ = process::kill_process(singleton, signal);
        }
    }
}

fn after_grace() -> Instant {
    Instant::now() + grace()
}

fn grace() -> Duration {
    Duration::from_millis(settings::GRACE_MILLISECONDS.get())
}
