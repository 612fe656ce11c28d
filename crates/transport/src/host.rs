//! A process's place among the others: which are on its node, and how the rest are reached.

use std::hash::{Hash, Hasher};
use std::io;
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::sync::atomic::Ordering::{Relaxed, SeqCst};
use std::sync::atomic::{AtomicBool, AtomicU32};
use std::sync::{Arc, Mutex, OnceLock, Weak};
use std::time::Duration;

use rustc_hash::FxHashMap;
use tern_pmi::{JobId, ProcessId};
use tern_system::Summons;
use tern_system::sync::lock;

use crate::shm::{Doorbell, Geometry, JobFile, Presence};
use crate::tcp::{Card, Contact, Key, Keys, Switchboard};
use crate::verbs::{Exposure, Fabric};

/// What a process knows of the other ranks of its job.
pub trait Roster: Send + Sync {
    /// Whether frames to this rank go through shared memory.
    fn is_near(&self, rank: u32) -> bool;
    /// Where a rank that is not near listens.
    fn contact(&self, rank: u32) -> io::Result<Contact>;
    /// Keeps this process's shared memory from other jobs' processes, unless they give the same.
    fn apartness(&self) -> u64;
    /// Ends the job, because a peer has been lost.
    fn give_up(&self, cause: &io::Error) -> !;
}

pub struct TcpOptions {
    pub secret: Key,
    /// Names, with commas between them. Empty for all.
    pub interfaces: String,
    /// How long a peer's host may be silent before it counts as lost.
    pub patience: Duration,
}

pub struct Host {
    me: ProcessId,
    job: Arc<JobFile>,
    other_jobs: Mutex<FxHashMap<JobId, Weak<OtherJob>>>,
    doorbell: Doorbell,
    summons: Arc<Summons>,
    /// Set while the service thread looks in now and then, to finish what the application has left.
    pub watching: AtomicBool,
    pub(crate) roster: Box<dyn Roster>,
    tcp: TcpOptions,
    /// Made on first need, so that a job on one host has nothing to do with the network.
    switchboard: OnceLock<Arc<Switchboard>>,
    /// Looked for just before the switchboard is made.
    fabric: OnceLock<io::Result<Option<Arc<Fabric>>>>,
}

/// What is known of another job. It is kept for as long as a port has a link to one of its processes.
#[derive(Default)]
pub struct OtherJob {
    /// Its file on this node.
    file: OnceLock<Arc<JobFile>>,
    /// The processes that are not on this node.
    cards: Mutex<FxHashMap<u32, Card>>,
}

/// How a peer is reached.
pub(crate) enum Location {
    Near(Arc<JobFile>),
    Far(Contact, Key),
}

/// Counts a thread as waiting, or as sleeping, for as long as it lives.
pub struct Attendance<'a>(&'a AtomicU32);

impl<'a> Attendance<'a> {
    fn new(count: &'a AtomicU32) -> Self {
        count.fetch_add(1, SeqCst);
        Self(count)
    }
}

impl Drop for Attendance<'_> {
    fn drop(&mut self) {
        self.0.fetch_sub(1, Relaxed);
    }
}

impl Host {
    /// `file` is the job's shared file on this host, which may still be empty.
    pub fn new(
        me: ProcessId,
        file: OwnedFd,
        geometry: Geometry,
        roster: Box<dyn Roster>,
        tcp: TcpOptions,
    ) -> io::Result<Self> {
        let (job, summons) = (Arc::new(JobFile::own(file, geometry)?), Arc::new(Summons::new()?));
        let (other_jobs, watching, switchboard, fabric) = Default::default();
        Ok(Self {
            me,
            job,
            other_jobs,
            doorbell: Doorbell::new(me)?,
            summons,
            watching,
            roster,
            tcp,
            switchboard,
            fabric,
        })
    }

    #[inline(always)]
    pub fn me(&self) -> ProcessId {
        self.me
    }

    #[inline(always)]
    pub fn presence(&self) -> &Presence {
        self.presence_of(self.me.rank)
    }

    /// For a rank of this job on this host.
    #[inline(always)]
    pub fn presence_of(&self, rank: u32) -> &Presence {
        self.job.presence(rank)
    }

    /// Tells peers that a thread here makes progress, so that they need not ring the doorbell.
    pub fn attend(&self) -> Attendance<'_> {
        Attendance::new(&self.presence().attendants)
    }

    /// Tells peers that write to a segment that they have bells to ring.
    pub fn doze(&self) -> Attendance<'_> {
        Attendance::new(self.job.sleepers())
    }

    #[inline(always)]
    pub fn anyone_dozes(&self) -> bool {
        self.job.sleepers().load(Relaxed) != 0
    }

    /// How this process wakes its own service thread.
    pub fn summons(&self) -> &Arc<Summons> {
        &self.summons
    }

    /// To be called with a lane locked that has come to owe something. The service thread ends its watch only after
    /// it has cleared the flag and then found, under each lane's lock, that nothing is owed.
    #[inline]
    pub fn keep_watch(&self) {
        if !self.watching.load(Relaxed) && !self.watching.swap(true, SeqCst) {
            self.summons.raise();
        }
    }

    /// Wakes the service thread of a process on this node.
    pub(crate) fn ring_doorbell(&self, process: ProcessId) {
        self.doorbell.ring(process);
    }

    /// Readable when [`answer_doorbell`](Self::answer_doorbell) has work.
    pub fn doorbell(&self) -> BorrowedFd<'_> {
        self.doorbell.as_fd()
    }

    /// Returns whether a peer wants this process to make progress.
    pub fn answer_doorbell(&self) -> bool {
        self.doorbell.answer(self.job.descriptor())
    }

    /// See [`Roster::give_up`].
    pub fn give_up(&self, cause: &io::Error) -> ! {
        self.roster.give_up(cause)
    }

    /// Tells the peers on this node that this process will neither send nor receive again.
    pub fn depart(&self) {
        self.presence().depart();
    }

    pub(crate) fn job(&self) -> &Arc<JobFile> {
        &self.job
    }

    #[inline(always)]
    pub fn is_networked(&self) -> bool {
        self.switchboard.get().is_some()
    }

    pub(crate) fn switchboard(&self) -> io::Result<&Arc<Switchboard>> {
        if let Some(switchboard) = self.switchboard.get() {
            return Ok(switchboard);
        }
        let made = Arc::new(Switchboard::new(self.me, Keys::new(self.tcp.secret), network_identity()?, &self.tcp)?);
        match self.fabric.get_or_init(Fabric::open_if_wanted) {
            Ok(fabric) => fabric.iter().try_for_each(|fabric| made.watch(fabric.events()))?,
            Err(cause) => return Err(io::Error::other(cause.to_string())),
        }
        let switchboard = self.switchboard.get_or_init(|| made);
        self.summons.raise();
        Ok(switchboard)
    }

    pub(crate) fn fabric(&self) -> Option<&Arc<Fabric>> {
        self.fabric.get()?.as_ref().ok()?.as_ref()
    }

    /// Lets the peers that have RDMA read and write these bytes, if that is possible.
    pub fn expose_window(&self, bytes: std::ops::Range<usize>) -> Option<Exposure> {
        self.fabric()?.expose_window(bytes)
    }

    /// Readable when [`connect_calls`](Self::connect_calls) has work.
    pub fn calls(&self) -> Option<BorrowedFd<'_>> {
        self.switchboard.get().map(|switchboard| switchboard.events())
    }

    /// Carries on with the connections that are being made, and takes the RDMA device's events. Returns whether that has
    /// given a port work.
    pub fn connect_calls(&self) -> bool {
        self.fabric().is_some_and(|fabric| fabric.take_events())
            | self.switchboard.get().is_some_and(|it| it.operate().unwrap_or_else(|cause| self.roster.give_up(&cause)))
    }

    /// The first is readable when the lane's port has input from the network; the second, a timer, when it has held
    /// output back for too long.
    pub fn network_of(&self, lane: usize) -> Option<[BorrowedFd<'_>; 2]> {
        self.switchboard.get()?.desk(lane).map(|desk| [desk.sockets.as_fd(), desk.flush_timer.as_fd()])
    }

    /// Opens a port for this job's other ranks. `is_local` keeps it on the loopback interface.
    pub fn listen(&self, is_local: bool) -> io::Result<Contact> {
        self.switchboard()?.listen(is_local, false)
    }

    /// Equal for processes of different jobs that talk through shared memory.
    pub fn node(&self) -> io::Result<u64> {
        Ok(network_identity()? ^ self.roster.apartness())
    }

    /// Opens a port for the processes that are given the card.
    pub fn card(&self) -> io::Result<Card> {
        let contact = self.switchboard()?.listen(false, true)?;
        Ok(Card { node: self.node()?, guest_key: Keys::new(self.tcp.secret).guest, contact })
    }

    /// Notes how to reach a process of another job. Keep the result until a port has connected to that job.
    pub fn introduce(&self, process: ProcessId, card: Card) -> io::Result<Option<Arc<OtherJob>>> {
        let Some(job) = self.other_job(process.job) else { return Ok(None) };
        if card.node != self.node()? {
            lock(&job.cards).insert(process.rank, card);
        }
        Ok(Some(job))
    }

    /// Whether frames to the process go through shared memory. One of another job does unless it was introduced.
    pub fn is_near(&self, process: ProcessId) -> bool {
        match self.other_job(process.job) {
            None => process == self.me || self.roster.is_near(process.rank),
            Some(job) => !lock(&job.cards).contains_key(&process.rank),
        }
    }

    /// `None` for this process's own job.
    pub(crate) fn other_job(&self, id: JobId) -> Option<Arc<OtherJob>> {
        (id != self.me.job).then(|| {
            let mut other_jobs = lock(&self.other_jobs);
            other_jobs.get(&id).and_then(Weak::upgrade).unwrap_or_else(|| {
                let job = Arc::default();
                other_jobs.retain(|_, job| job.strong_count() > 0);
                other_jobs.insert(id, Arc::downgrade(&job));
                job
            })
        })
    }

    pub(crate) fn locate(&self, process: ProcessId, job: Option<&OtherJob>) -> io::Result<Location> {
        let Some(job) = job else {
            return Ok(match self.is_near(process) {
                true => Location::Near(self.job.clone()),
                false => Location::Far(self.roster.contact(process.rank)?, self.tcp.secret),
            });
        };
        if let Some(card) = lock(&job.cards).get(&process.rank) {
            return Ok(Location::Far(card.contact.clone(), card.guest_key));
        }
        if job.file.get().is_none() {
            let file = Arc::new(JobFile::foreign(self.doorbell.fetch(process, self.job.descriptor())?)?);
            job.file.get_or_init(|| file);
        }
        Ok(Location::Near(job.file.get().expect("it has been set").clone()))
    }
}

/// Equal for processes that share a kernel and a network namespace, and so a loopback interface and abstract sockets.
fn network_identity() -> io::Result<u64> {
    let mut hasher = std::hash::DefaultHasher::new();
    (std::fs::read("/proc/sys/kernel/random/boot_id")?, std::fs::read_link("/proc/self/ns/net")?).hash(&mut hasher);
    Ok(hasher.finish())
}
