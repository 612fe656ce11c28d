//! Answers `mpiexec` and `tern-ps`, on the service thread, and knows what besides a peer can end a wait.

use std::any::Any;
use std::cell::RefCell;
use std::io;
use std::os::fd::{AsFd, BorrowedFd};
use std::sync::Weak;
use std::sync::atomic::Ordering::{Relaxed, SeqCst};

use tern_messaging::Errand;
use tern_pmi::snapshot::{Doubt, Listener, Overview, Snapshot, Standing};
use tern_system::Census;

use crate::communicator::Communicator;
use crate::process::Process;

pub(crate) struct Snapshots(pub Listener);

impl AsFd for Snapshots {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.0.as_fd()
    }
}

impl Errand for Snapshots {
    fn run(&self) -> io::Result<()> {
        self.0.answer(|| Process::running().map(Process::snapshot))
    }
}

impl Process {
    fn snapshot(&self) -> Snapshot {
        // An owner must not be dropped while the lanes are locked.
        let owners = RefCell::new(Vec::new());
        let name = |owner: &Weak<dyn Any + Send + Sync>, size| {
            let Some(owner) = owner.upgrade() else { return "a freed communicator".into() };
            let name = name_of(&*owner, size);
            owners.borrow_mut().push(owner);
            name
        };
        let findings = self.engine.examine(&name);
        let is_passive = || self.meetings.load(SeqCst) == 0 && !self.managed.has_incomplete_generalized();
        let standing = findings.fingerprint.filter(|_| is_passive());
        let job = self.job();
        Snapshot {
            job: Overview { id: job.id, size: job.size, command: format!("{} {}", job.command, job.argv) },
            standing: standing.map(|fingerprint| Standing { fingerprint, doubt: self.doubt(findings.waiting_threads) }),
            waits: findings.waits,
            other_jobs: findings.other_jobs.into_iter().collect(),
        }
    }

    /// A thread that ends just before it is counted has done its work before the next snapshot, which a proof needs.
    fn doubt(&self, waiting_threads: usize) -> Option<Doubt> {
        let census = Census::take();
        if census.as_ref().is_ok_and(|it| it.is_traced) {
            return Some(Doubt::Debugger);
        }
        let are_all_waiting = census.is_ok_and(|it| it.application_threads == waiting_threads);
        (self.may_be_concurrent.load(Relaxed) && !are_all_waiting).then_some(Doubt::OtherThreads)
    }

    /// Runs a call that a process which nobody knows yet, or a time limit, can end.
    pub(crate) fn meet_strangers<R>(&self, call: impl FnOnce() -> R) -> R {
        self.meetings.fetch_add(1, SeqCst);
        let outcome = call();
        self.meetings.fetch_sub(1, SeqCst);
        outcome
    }
}

fn name_of(owner: &(dyn Any + Send + Sync), size: u32) -> String {
    let Some(communicator) = owner.downcast_ref::<Communicator>() else {
        return format!("a window or file of size {size}");
    };
    // Whoever holds the name's lock may be waiting for a lane's.
    let name = communicator.decorations.name.try_lock().ok().filter(|name| !name.is_empty());
    name.map_or_else(|| format!("a communicator of size {size}"), |name| name.clone())
}
