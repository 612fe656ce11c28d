//! Joining a job that another launcher has started, through that launcher's store of keys and values.

mod detect;
mod pmi;
mod pmix;

use std::os::fd::{AsFd, OwnedFd};
use std::os::linux::net::SocketAddrExt;
use std::os::unix::net::{SocketAddr, UnixListener, UnixStream};
use std::sync::Mutex;
use std::{env, io};

use base64::Engine;
use base64::engine::general_purpose::URL_SAFE_NO_PAD;
pub use detect::launcher;
use tern_system::sync::lock;

use crate::protocol::Channel;
use crate::{Job, JobId, Placement};

trait Store: Send {
    /// Fills in the rank, the size, the placement and the command's number.
    fn describe(&mut self, job: &mut Job) -> io::Result<()>;
    fn put(&mut self, key: &str, value: &str) -> io::Result<()>;
    /// Waits for all ranks, and makes what they have put visible.
    fn fence(&mut self) -> io::Result<()>;
    fn get(&mut self, rank: u32, key: &str) -> io::Result<String>;
    fn abort(&mut self, status: i32);
    fn finalize(&mut self);
}

pub struct Membership {
    store: Box<dyn Store>,
    rank: u32,
    pid: u32,
    pub is_active: bool,
}

/// A static, because a process that only used sessions takes its leave when it exits.
static MEMBERSHIP: Mutex<Option<Membership>> = Mutex::new(None);

/// Does nothing in a process that is in no other launcher's job.
pub fn with<T>(action: impl FnOnce(&mut Membership) -> T) -> Option<T> {
    lock(&MEMBERSHIP).as_mut().map(action)
}

/// Waits for all ranks. Gives the job and this host's shared file.
pub fn join() -> io::Result<(Job, OwnedFd)> {
    let mut store: Box<dyn Store> = if env::var_os("PMI_FD").is_some() {
        Box::new(pmi::Pmi::connect()?)
    } else if env::var_os("PMIX_NAMESPACE").is_some() {
        Box::new(pmix::Pmix::connect()?)
    } else {
        return Err(io::Error::other("it offers neither PMI nor PMIx; use srun --mpi=pmi2, or Tern's mpiexec"));
    };
    let mut job = crate::singleton::job()?;
    store.describe(&mut job)?;
    (job.maxprocs, job.launcher_has_other_hosts) = (job.size, job.placement.hosts() > 1);
    // A launcher that binds each rank leaves it no view of the job's CPUs, but has given each its own.
    if job.cores < online_cpus() {
        job.cores = job.cores.max((job.neighbors().count() as u32).min(online_cpus()));
    }
    let mut membership = Membership { store, rank: job.rank, pid: std::process::id(), is_active: true };
    let file = membership.meet(&mut job)?;
    *lock(&MEMBERSHIP) = Some(membership);
    // SAFETY: glibc runs the handler before it unloads this library.
    unsafe { libc::atexit(leave_if_inactive) };
    Ok((job, file))
}

fn online_cpus() -> u32 {
    // SAFETY: always sound.
    unsafe { libc::sysconf(libc::_SC_NPROCESSORS_ONLN) }.max(1) as u32
}

pub fn leave() {
    if let Some(mut membership) = lock(&MEMBERSHIP).take() {
        membership.store.finalize();
    }
}

extern "C" fn leave_if_inactive() {
    let is_due = |membership: &Membership| !membership.is_active && membership.pid == std::process::id();
    if MEMBERSHIP.try_lock().is_ok_and(|membership| membership.as_ref().is_some_and(is_due)) {
        leave();
    }
}

impl Membership {
    /// Rank 0 chooses the job's id and secret, and each host's first rank hands out the shared file.
    fn meet(&mut self, job: &mut Job) -> io::Result<OwnedFd> {
        let first = job.neighbors().next().expect("the rank is among them");
        if job.rank == 0 {
            self.put("job", &postcard::to_stdvec(&(job.id, job.secret)).map_err(io::Error::other)?)?;
        }
        let name = format!("tern-file-{}", JobId::random()?);
        let listener = (job.rank == first).then(|| UnixListener::bind_addr(&SocketAddr::from_abstract_name(&name)?));
        let listener = listener.transpose()?;
        if listener.is_some() {
            self.put("host", name.as_bytes())?;
        }
        self.store.fence()?;
        (job.id, job.secret) = postcard::from_bytes(&self.get(0, "job")?).map_err(io::Error::other)?;
        let Some(listener) = listener else {
            let socket = UnixStream::connect_addr(&SocketAddr::from_abstract_name(self.get(first, "host")?)?)
                .map_err(|cause| io::Error::other(format!("cannot reach rank {first} on this host: {cause}")))?;
            let mut channel = Channel::new(socket)?;
            channel.receive::<()>()?;
            return channel.take_file().ok_or_else(|| io::Error::other("the limit on open files is reached"));
        };
        let (file, mut waiting) = (crate::shared_file()?, job.neighbors().count() - 1);
        while waiting > 0 {
            // Another user's process is turned away, and is not counted.
            if let Ok(channel) = Channel::new(listener.accept()?.0) {
                channel.send(&(), Some(file.as_fd()))?;
                waiting -= 1;
            }
        }
        Ok(file)
    }

    pub fn exchange(&mut self, contact: &[u8]) -> io::Result<()> {
        self.put("contact", contact)?;
        self.store.fence()
    }

    pub fn contact(&mut self, rank: u32) -> io::Result<Vec<u8>> {
        self.get(rank, "contact")
    }

    pub fn abort(&mut self, status: i32) {
        self.store.abort(status);
    }

    fn put(&mut self, what: &str, value: &[u8]) -> io::Result<()> {
        self.store.put(&format!("tern-{what}-{}", self.rank), &URL_SAFE_NO_PAD.encode(value))
    }

    fn get(&mut self, rank: u32, what: &str) -> io::Result<Vec<u8>> {
        URL_SAFE_NO_PAD.decode(self.store.get(rank, &format!("tern-{what}-{rank}"))?).map_err(io::Error::other)
    }
}

/// For a launcher that does not say which ranks share a host. All traffic then goes by TCP.
fn all_apart(size: u32) -> Placement {
    Placement::from_runs((0..size).map(|host| (host, 1)))
}
