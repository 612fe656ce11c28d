//! Starting and ending: sessions, and the world model.

use std::sync::Arc;
use std::sync::atomic::AtomicU32;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use tern_error::{Result, bail, error};
use tern_messaging::{Contexts, LaneId};
use tern_system::sync::lock;

use crate::buffered::BufferSlot;
use crate::communicator::{Communicator, Decorations, Links};
use crate::group::Group;
use crate::process::Process;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum ThreadLevel {
    Single,
    Funneled,
    Serialized,
    Multiple,
}

/// Every level is provided. Threads only get lanes of their own where they were announced.
fn enter(level: ThreadLevel) -> Result<&'static Process> {
    let process = Process::acquire()?;
    process.uses_lanes.fetch_or(level == ThreadLevel::Multiple, Relaxed);
    process.may_be_concurrent.fetch_or(level == ThreadLevel::Multiple, Relaxed);
    Ok(process)
}

pub struct Session {
    pub decorations: Decorations,
    level: ThreadLevel,
    serial: u32,
    buffer: Arc<BufferSlot>,
}

impl Session {
    pub const PROCESS_SETS: [&str; 2] = ["mpi://WORLD", "mpi://SELF"];

    pub fn start(level: ThreadLevel) -> Result<Arc<Self>> {
        static SESSIONS: AtomicU32 = AtomicU32::new(0);
        let serial = SESSIONS.fetch_add(1, Relaxed) + 1;
        let process = enter(level)?;
        // A thread level binds only the users of its own session.
        process.may_be_concurrent.store(true, Relaxed);
        let buffer = process.buffered.open_slot(serial);
        Ok(Arc::new(Self { decorations: Decorations::default(), level, serial, buffer }))
    }

    pub fn thread_level(&self) -> ThreadLevel {
        self.level
    }

    pub fn buffer(&self) -> &BufferSlot {
        &self.buffer
    }

    pub fn group(&self, process_set: &str) -> Result<Group> {
        let job = Process::current()?.job();
        let mut group = match Self::PROCESS_SETS.iter().position(|name| name.eq_ignore_ascii_case(process_set)) {
            Some(0) => Group::of_job(job.id, 0, job.size),
            Some(_) => Group::of_job(job.id, job.rank, 1),
            None => bail!(Arg, "pset_name is {process_set:?}, which is none of {:?}", Self::PROCESS_SETS),
        };
        group.session = self.serial;
        Ok(group)
    }

    /// To be called once. Afterwards the process may exit, and all that it has sent will still arrive.
    pub fn finalize(&self) -> Result<()> {
        let process = Process::current()?;
        self.buffer.flush()?;
        process.buffered.close_slot(self.serial);
        if Process::users() == 1 {
            process.engine.finish_sends(|_, _| true);
            process.engine.settle();
        }
        Process::release(process.job().size == 1);
        Ok(())
    }
}

/// What `MPI_Init` makes.
pub struct World {
    pub world: Arc<Communicator>,
    /// `MPI_COMM_SELF`.
    pub own: Arc<Communicator>,
}

impl World {
    /// Waits for no other process. Also gives the intercommunicator to the parents, if the job was spawned.
    pub fn start(level: ThreadLevel) -> Result<(Self, Option<Arc<Communicator>>)> {
        let process = enter(level)?;
        let contexts = lock(&process.world_contexts).take();
        let [world, own] = contexts.ok_or_else(|| error!(Other, "MPI has already been initialized"))?;
        let job = process.job();
        let [world, own] = [(world, 0, job.size), (own, job.rank, 1)].map(|(context, first, size)| {
            let (group, contexts) = (Group::of_job(job.id, first, size), Contexts::Same(context.id()));
            let communicator = Communicator::unlinked(group, None, job.rank - first);
            communicator.link(Links::intra(&communicator, LaneId::default(), context, contexts)?);
            Ok(communicator)
        });
        let started = Self { world: world?, own: own? };
        let parents =
            job.parent_port.as_ref().map(|port| started.world.connect(Ok(port), Duration::MAX, 0)).transpose()?;
        Ok((started, parents))
    }

    /// The caller has run `MPI_COMM_SELF`'s callbacks. `drop_objects` drops every communicator, window and file of the
    /// world model that it still holds; it is called when all traffic has ended, and before the engine goes.
    pub fn finalize(self, drop_objects: impl FnOnce()) -> Result<()> {
        let process = Process::current()?;
        let own_job = process.job().id;
        // Everything that was started leaves, and after the fence it lies in its receiver's rings.
        process.engine.finish_sends(|peer, _| peer.job != own_job);
        if process.engine.has_uncleared_sends() {
            process.engine.await_delivery();
        }
        self.world.last_barrier()?;
        // Receives that nobody waits for are matched, while the second fence keeps their senders serving them.
        process.engine.settle();
        let all_agree = self.world.allgather_value(u32::from(Process::users() == 1))?.iter().all(|&alone| alone == 1);
        process.engine.flush();
        drop_objects();
        process.buffered.close_slot(0);
        drop(self);
        Process::release(all_agree);
        Ok(())
    }
}
