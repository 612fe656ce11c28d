//! The one owner of a process's infrastructure, which the world model and all sessions share.

use std::ptr;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::sync::atomic::{AtomicBool, AtomicPtr, AtomicU32};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use tern_error::{Error, Result, error};
use tern_messaging::{
    Card, Channel, Contexts, Engine, Geometry, Host, LANES, LaneId, Options, OtherJob, ReservedContext, Service,
    TcpOptions,
};
use tern_pmi::snapshot::Listener;
use tern_pmi::{Client, Job, ProcessId};
use tern_system::settings;
use tern_system::sync::lock;

use crate::buffered::{BufferSlot, Buffered};
use crate::group::Group;
use crate::nodes::Nodes;
use crate::ports::Ports;
use crate::request::Managed;
use crate::snapshots::Snapshots;

/// The process, and how many sessions use it. The world model counts as one.
static OWNER: Mutex<Option<(Box<Process>, usize)>> = Mutex::new(None);
static CURRENT: AtomicPtr<Process> = AtomicPtr::new(ptr::null_mut());

/// The fields are dropped in this order: the service thread, then what uses the engine, then the engine.
pub struct Process {
    service: Option<Service>,
    pub(crate) managed: Managed,
    pub(crate) buffered: Buffered,
    pub(crate) ports: Arc<Ports>,
    /// Has the same context in every process, so that those with no communicator in common can talk.
    pub(crate) common: Channel,
    pub(crate) engine: Arc<Engine>,
    pub(crate) nodes: Nodes,
    pub(crate) client: Arc<Client>,
    /// The contexts of the world model's two communicators, which are also the same in every process.
    pub(crate) world_contexts: Mutex<Option<[ReservedContext; 2]>>,
    pub(crate) uses_lanes: AtomicBool,
    lanes_proposed: AtomicU32,
    /// Whether a thread may call MPI while another waits in it.
    pub(crate) may_be_concurrent: AtomicBool,
    /// How many threads are accepting, connecting or spawning.
    pub(crate) meetings: AtomicU32,
}

impl Process {
    /// Valid until the last session has been finalized, which may not happen during another call.
    #[inline(always)]
    pub fn current() -> Result<&'static Self> {
        Self::running().ok_or_else(not_running)
    }

    #[inline(always)]
    pub(crate) fn running() -> Option<&'static Self> {
        // SAFETY: the pointer is cleared before the process is dropped. Acquire pairs with the release in `acquire`.
        unsafe { CURRENT.load(Acquire).as_ref() }
    }

    /// `MPI_Buffer_attach`'s, which sessions fall back on too.
    pub fn buffer(&self) -> Arc<BufferSlot> {
        self.buffered.open_slot(0)
    }

    pub fn job(&self) -> &Job {
        self.client.job()
    }

    /// The connection to the launcher, for the name service.
    pub fn client(&self) -> &Client {
        &self.client
    }

    #[inline(always)]
    pub fn engine(&self) -> &Arc<Engine> {
        &self.engine
    }

    /// Starts the process if need be, and counts one more user.
    pub(crate) fn acquire() -> Result<&'static Self> {
        let mut owner = lock(&OWNER);
        match &mut *owner {
            Some((process, users)) => {
                if *users == 0 {
                    process.client.set_active(true);
                }
                *users += 1;
            }
            None => {
                let (process, _) = owner.insert((Box::new(Self::start()?), 1));
                CURRENT.store(ptr::from_ref(&**process).cast_mut(), Release);
            }
        }
        Self::current()
    }

    pub(crate) fn users() -> usize {
        lock(&OWNER).as_ref().map_or(0, |(_, users)| *users)
    }

    /// Counts one user less. The process ends only with `all_agree`, when the whole job does the same: a rank's rings
    /// cannot start afresh while a peer carries on with them.
    pub(crate) fn release(all_agree: bool) {
        let mut owner = lock(&OWNER);
        let (process, users) = owner.as_mut().expect("the caller is a user");
        *users -= 1;
        if *users > 0 {
            return;
        }
        if !all_agree {
            process.engine.await_delivery();
            return process.client.set_active(false);
        }
        process.ports.close_all(process);
        process.engine.flush();
        drop(process.service.take());
        process.engine.shut_down();
        process.client.leave();
        CURRENT.store(ptr::null_mut(), Release);
        *owner = None;
    }

    fn start() -> Result<Self> {
        let client = Arc::new(Client::join()?);
        let (job, nodes) = (client.job(), Nodes::new(client.clone()));
        let patience = Duration::from_secs(settings::TCP_TIMEOUT_SECONDS.get());
        let tcp =
            TcpOptions { secret: job.secret, interfaces: settings::TCP_INTERFACES.declaration().show(), patience };
        let (neighbors, file) = (nodes.ranks_on_this_host(), client.take_shared_file());
        let host = Host::new(job.process(), file, Geometry::new(job.size, neighbors), Box::new(nodes.clone()), tcp)
            .map_err(|cause| error!(Other, "cannot set up shared memory: {cause}"))?;
        if !nodes.is_one_circle() {
            let is_local = neighbors == job.size && !job.launcher_has_other_hosts;
            let contact =
                host.listen(is_local).map_err(|cause| error!(Other, "cannot listen for other hosts: {cause}"))?;
            client.exchange(&crate::control::encode(&contact))?;
        }
        let spin = Duration::from_micros(settings::SPIN_MICROSECONDS.get());
        let engine = Engine::new(host, Options { crowded: neighbors > job.cores, spin })?;
        let context = engine.reserve_context()?;
        let contexts = Contexts::Same(context.id());
        let common = Channel::new(engine.clone(), LaneId::default(), context, 0, Box::new(Group::EMPTY), contexts)?;
        let ports = Arc::new(Ports::new(&common));
        common.set_handler(ports.clone());
        let listener = Listener::new(job.process()).map_err(|cause| error!(Other, "cannot open a socket: {cause}"))?;
        Ok(Self {
            world_contexts: Mutex::new(Some([engine.reserve_context()?, engine.reserve_context()?])),
            service: Some(Service::start(engine.clone(), Some(Box::new(Snapshots(listener))))?),
            managed: Managed::default(),
            buffered: Buffered::default(),
            ports,
            common,
            engine,
            nodes,
            client,
            uses_lanes: AtomicBool::new(false),
            lanes_proposed: AtomicU32::new(0),
            may_be_concurrent: AtomicBool::new(false),
            meetings: AtomicU32::new(0),
        })
    }

    /// The lane that this process would give a new communicator. Lanes only help threads.
    pub(crate) fn propose_lane(&self) -> LaneId {
        if !self.uses_lanes.load(Relaxed) {
            return LaneId::default();
        }
        LaneId::wrapping(1 + self.lanes_proposed.fetch_add(1, Relaxed) % (LANES as u32 - 1))
    }

    /// Lets in the processes of other jobs that are given the card.
    pub(crate) fn card(&self) -> Result<Card> {
        self.engine.host().card().map_err(|cause| error!(Other, "cannot listen for other hosts: {cause}"))
    }

    /// See [`Host::introduce`].
    pub(crate) fn introduce(&self, process: ProcessId, card: Card) -> Result<Option<Arc<OtherJob>>> {
        self.engine.host().introduce(process, card).map_err(|cause| error!(Other, "cannot identify this host: {cause}"))
    }

    /// A way to the members of `group` that needs no communicator. All its users share the tags.
    pub(crate) fn reach(&self, group: Group) -> Channel {
        let rank = group.rank_of(self.job().process()).unwrap_or(0);
        self.common.view(rank, Box::new(group), self.common.contexts().clone())
    }
}

#[cold]
fn not_running() -> Error {
    error!(Other, "MPI is not initialized, or has been finalized")
}

/// Ends the whole job with `code` as its status. `message` says why.
pub fn abort(code: i32, message: &str) -> ! {
    match Process::current() {
        Ok(process) => process.client.abort(code, message),
        Err(_) => tern_pmi::abort_unjoined(code, message),
    }
}
