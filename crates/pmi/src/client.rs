//! The rank's end of the launcher's protocol.

use std::io::{self, Write};
use std::os::fd::OwnedFd;
use std::os::linux::net::SocketAddrExt;
use std::os::unix::net::{SocketAddr, UnixStream};
use std::process::Child;
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::{env, mem};

use tern_error::{Class, Error, Result, error};
use tern_system::counters;
use tern_system::settings::{self, placement};

use crate::observation::Observation;
use crate::protocol::{Channel, Reply, Request, VERSION};
use crate::{Command, Job, JobId, foreign, singleton};

/// A process's membership of its job. To end without [`Client::leave`] is a failure that ends the job.
pub struct Client {
    job: Job,
    /// A forked child inherits the connection, but does not speak for the rank.
    pid: u32,
    state: Mutex<State>,
}

#[derive(Default)]
struct State {
    /// A singleton has none until it starts its server.
    channel: Option<Channel>,
    server: Option<Child>,
    shared_file: Option<OwnedFd>,
}

impl Client {
    /// Takes one round trip, and waits for no other rank. A rank's n-th join gets its job's n-th id and shared file.
    pub fn join() -> Result<Self> {
        let warnings = settings::check(env::vars_os()).map_err(|fault| error!(Other, "{fault}"))?;
        let (job, state) = match env::var(placement::LAUNCHER) {
            // The launcher has given the warnings, once for all ranks.
            Ok(name) => join_launcher(&name).map_err(|cause| error!(Other, "cannot join mpiexec's job: {cause}"))?,
            Err(_) => {
                warnings.iter().for_each(|warning| say(warning));
                join_alone()?
            }
        };
        Ok(Self { job, pid: std::process::id(), state: Mutex::new(state) })
    }

    pub fn job(&self) -> &Job {
        &self.job
    }

    /// An empty file, the same for every rank of the job on this host. Panics if called twice.
    pub fn take_shared_file(&self) -> OwnedFd {
        self.state().shared_file.take().expect("the shared file is taken once")
    }

    /// Starts a job whose processes find `parent_port` in their [`Job`]. Either all of them start or none is left.
    pub fn spawn(&self, mut commands: Vec<Command>, parent_port: &str) -> Result<JobId> {
        let here = env::current_dir().map_err(|cause| error!(Spawn, "cannot find the working directory: {cause}"))?;
        for command in &mut commands {
            command.wdir = Some(command.wdir.take().map_or_else(|| here.clone(), |wdir| here.join(wdir)).into());
        }
        let size = commands.iter().map(|command| u64::from(command.maxprocs)).sum();
        match self.ask(Class::Spawn, &Request::Spawn { commands, parent_port: parent_port.into() })? {
            Reply::Spawned(job) => {
                counters::PROCESSES_SPAWNED.add(size);
                Ok(job)
            }
            reply => Err(unexpected(&reply)),
        }
    }

    /// Gives this rank's contact, of at most 200 bytes, and waits until every rank of the job has given its own.
    pub fn exchange(&self, contact: &[u8]) -> Result<()> {
        if let Some(outcome) = foreign::with(|membership| membership.exchange(contact)) {
            return outcome.map_err(|cause| error!(Other, "{cause}"));
        }
        self.ask(Class::Other, &Request::Exchange(contact.into())).map(drop)
    }

    /// What a rank gave to [`exchange`](Self::exchange).
    pub fn contact(&self, rank: u32) -> Result<Vec<u8>> {
        if let Some(outcome) = foreign::with(|membership| membership.contact(rank)) {
            return outcome.map_err(|cause| error!(Other, "{cause}"));
        }
        match self.ask(Class::Other, &Request::Contact { rank })? {
            Reply::Contact(contact) => Ok(contact),
            reply => Err(unexpected(&reply)),
        }
    }

    /// The name is known to every job of this launcher, until it is unpublished or this process leaves.
    pub fn publish(&self, service: &str, port: &str) -> Result<()> {
        self.ask(Class::Service, &Request::Publish { service: service.into(), port: port.into() }).map(drop)
    }

    pub fn lookup(&self, service: &str) -> Result<String> {
        match self.ask(Class::Name, &Request::Lookup { service: service.into() })? {
            Reply::Port(port) => Ok(port),
            reply => Err(unexpected(&reply)),
        }
    }

    pub fn unpublish(&self, service: &str, port: &str) -> Result<()> {
        self.ask(Class::Service, &Request::Unpublish { service: service.into(), port: port.into() }).map(drop)
    }

    /// Whether Tern's `mpiexec` has started this process.
    pub fn has_launcher(&self) -> bool {
        let state = self.state();
        state.channel.is_some() && state.server.is_none()
    }

    pub fn observe(&self, observation: Observation) {
        self.state().tell(&Request::Observe(observation));
    }

    /// While a process is not active, it may exit without leaving.
    pub fn set_active(&self, active: bool) {
        foreign::with(|membership| membership.is_active = active);
        self.state().tell(&Request::SetActive(active));
    }

    /// Ends the job. The launcher prints "rank N: `message`" for the first rank that aborts.
    pub fn abort(&self, status: i32, message: &str) -> ! {
        end(status, || {
            let state = self.state();
            let tell_other_launcher = |membership: &mut foreign::Membership| {
                say(&format!("rank {}: {message}", self.job.rank));
                membership.abort(crate::exit_status(status).into());
            };
            if foreign::with(tell_other_launcher).is_some() {
                return;
            }
            if !state.tell(&Request::Abort { status, message: message.into() }) || state.server.is_some() {
                say(message);
            }
        })
    }

    /// A singleton waits here for the processes that it spawned.
    pub fn leave(&self) {
        if std::process::id() != self.pid {
            return;
        }
        let state = mem::take(&mut *self.state());
        state.tell(&Request::Leave);
        foreign::leave();
        if let Some(mut server) = state.server {
            // This fails only where the application has reaped the server itself.
            _ = server.wait();
        }
    }

    fn state(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn ask(&self, class: Class, request: &Request) -> Result<Reply> {
        // A server of the rank's own can spawn, but its names would be hidden from the other ranks.
        let is_possible = matches!(request, Request::Spawn { .. }) || foreign::with(|_| ()).is_none();
        if !is_possible {
            return Err(Error::new(class, format_args!("the name service needs Tern's mpiexec")));
        }
        let state = &mut *self.state();
        let channel = match &mut state.channel {
            Some(channel) => channel,
            None => {
                let (channel, server) = singleton::start_server()
                    .map_err(|cause| Error::new(class, format_args!("cannot start mpiexec: {cause}")))?;
                state.server = Some(server);
                state.channel.insert(channel)
            }
        };
        round_trip(channel, request).map_err(|cause| Error::new(class, format_args!("{cause}")))
    }
}

impl State {
    /// Whether there was a launcher to tell.
    fn tell(&self, request: &Request) -> bool {
        self.channel.as_ref().is_some_and(|channel| channel.send(request, None).is_ok())
    }
}

fn join_launcher(name: &str) -> io::Result<(Job, State)> {
    let number = |variable| {
        let number = env::var(variable).ok().and_then(|text| text.parse().ok());
        number.ok_or_else(|| io::Error::other(format!("{variable} is not the number that mpiexec set")))
    };
    let request = Request::Join { version: VERSION, job: number(placement::JOB)?, rank: number(placement::RANK)? };
    let mut channel = Channel::new(UnixStream::connect_addr(&SocketAddr::from_abstract_name(name)?)?)?;
    match (round_trip(&mut channel, &request)?, channel.take_file()) {
        (Reply::Joined(_), None) => Err(io::Error::other("the limit on open files (ulimit -n) is reached")),
        (Reply::Joined(job), shared_file) => Ok((job, State { channel: Some(channel), server: None, shared_file })),
        (reply, _) => Err(io::Error::other(unexpected(&reply))),
    }
}

fn join_alone() -> Result<(Job, State)> {
    if let Some(launcher) = foreign::launcher(|name| env::var(name).ok()) {
        let (job, file) =
            foreign::join().map_err(|cause| error!(Other, "cannot join the job of {launcher}: {cause}"))?;
        return Ok((job, State { shared_file: Some(file), ..State::default() }));
    }
    let start = || Ok((singleton::job()?, State { shared_file: Some(crate::shared_file()?), ..State::default() }));
    start().map_err(|cause: io::Error| error!(Other, "cannot start a job of one process: {cause}"))
}

fn round_trip(channel: &mut Channel, request: &Request) -> io::Result<Reply> {
    match channel.send(request, None).and_then(|()| channel.receive()) {
        Ok(Reply::Refused(reason)) => Err(io::Error::other(reason)),
        Ok(reply) => Ok(reply),
        Err(cause) => Err(io::Error::other(format!("no answer from mpiexec: {cause}"))),
    }
}

fn unexpected(reply: &Reply) -> Error {
    error!(Intern, "mpiexec answered {reply:?}")
}

/// Ends a process that has no [`Client`]. The launcher sees only its exit status.
pub fn abort_unjoined(status: i32, message: &str) -> ! {
    end(status, || say(message))
}

fn end(status: i32, last_words: impl FnOnce()) -> ! {
    unsafe extern "C" {
        static stdout: *mut libc::FILE;
    }
    // SAFETY: libc keeps its standard streams valid. Flushing all streams could wait on a thread that reads one.
    unsafe { libc::fflush(stdout) };
    last_words();
    // SAFETY: always sound. Exit handlers do not run, because they may call MPI.
    unsafe { libc::_exit(crate::exit_status(status).into()) }
}

fn say(message: &str) {
    // With no standard error there is nobody to tell.
    _ = io::stderr().write_all(format!("tern: {message}\n").as_bytes());
}
