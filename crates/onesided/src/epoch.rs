//! Synchronisation: which targets may be reached, and when calls are complete.

use std::ops::Range;
use std::sync::atomic::Ordering::SeqCst;
use std::sync::atomic::fence;

use serde::{Deserialize, Serialize};
use tern_datatype::Buffer;
use tern_error::{Result, bail, ensure, error};
use tern_runtime::{Group, Peer, Request, SendMode};

use crate::agent::{Agent, Order};
use crate::remote::{Sender, Sent};
use crate::window::{Flavor, Way, Window};

const POSTED: u32 = 0;
const COMPLETED: u32 = 1;
/// A loop of passive-target calls on a mapped window never waits, but may be waiting for another rank's progress.
const SYNCS_PER_POLL: u32 = 32;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum LockType {
    Shared,
    Exclusive,
}

/// The assertions that save work. The others are ignored.
#[derive(Clone, Copy, Debug, Default)]
pub struct Assertions {
    pub no_check: bool,
    pub no_precede: bool,
    pub no_succeed: bool,
}

#[derive(Clone, Copy, Default, PartialEq, Eq)]
enum Access {
    #[default]
    None,
    Started,
    /// With no type, under `MPI_MODE_NOCHECK`.
    Locked(Option<LockType>),
    /// A lock that has been asked for, and will be granted by the answer with this number.
    Asked(u32),
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Fence {
    Closed,
    /// A fence starts an epoch only if a call follows it.
    Open,
    Used,
}

/// `MPI_Win_lock_all`'s epoch.
#[derive(Clone, Copy, PartialEq, Eq)]
enum LockAll {
    /// Every target may be reached: its lock is held, or is not needed.
    Ready,
    /// Each target's lock is asked for when it is first reached, so that the cost follows the use.
    OnDemand,
}

pub struct Epochs {
    fence: Fence,
    lock_all: Option<LockAll>,
    targets: Vec<(Access, Sent)>,
    /// How many targets `MPI_Win_lock` has locked.
    locks: usize,
    started: Option<Vec<usize>>,
    /// During an exposure epoch, the receives that tell of its end.
    posted: Option<Vec<Request>>,
    syncs: u32,
    /// How many [`Order::Fence`]s have been sent.
    fences: u32,
}

impl Epochs {
    pub fn new(ranks: usize) -> Self {
        let targets = vec![Default::default(); ranks];
        Self {
            fence: Fence::Closed,
            lock_all: None,
            targets,
            locks: 0,
            started: None,
            posted: None,
            syncs: 0,
            fences: 0,
        }
    }

    pub fn sent(&mut self, rank: usize) -> &mut Sent {
        &mut self.targets[rank].1
    }

    /// Whether a call may reach the rank with no more ado. If a fence lets it, that fence has begun an epoch.
    #[inline(always)]
    pub fn admit(&mut self, rank: usize) -> bool {
        if self.lock_all == Some(LockAll::Ready) || matches!(self.targets[rank].0, Access::Started | Access::Locked(_))
        {
            return true;
        }
        if self.fence == Fence::Open {
            self.fence = Fence::Used;
        }
        self.fence == Fence::Used
    }

    fn require_no_access(&self, but_locks: bool) -> Result<()> {
        let open = match self {
            Self { lock_all: Some(_), .. } => "MPI_Win_lock_all",
            Self { locks: 1.., .. } if !but_locks => "MPI_Win_lock",
            Self { started: Some(_), .. } => "MPI_Win_start",
            Self { fence: Fence::Used, .. } => "MPI_Win_fence",
            _ => return Ok(()),
        };
        bail!(RmaSync, "the epoch that {open} began has not ended")
    }

    pub fn require_none(&self) -> Result<()> {
        ensure!(self.posted.is_none(), RmaSync, "the epoch that MPI_Win_post began has not ended");
        self.require_no_access(false)
    }

    fn begin_access(&mut self, is_lock: bool) -> Result<()> {
        self.require_no_access(is_lock).map(|()| self.fence = Fence::Closed)
    }
}

impl Window {
    /// Checks that an epoch lets a call reach the rank.
    #[inline(always)]
    pub(crate) fn admit(&self, rank: usize) -> Result<()> {
        let mut epochs = self.epochs.lock();
        if epochs.admit(rank) {
            return Ok(());
        }
        let is_on_demand = epochs.lock_all.is_some();
        drop(epochs);
        ensure!(is_on_demand, RmaSync, "no epoch is open that gives access to rank {rank}");
        self.acquire(rank, LockType::Shared)
    }

    fn with_sender<R>(&self, agent: &Agent, rank: usize, action: impl FnOnce(&mut Access, Sender<'_>) -> R) -> R {
        let (access, sent) = &mut self.epochs.lock().targets[rank];
        action(access, Sender { agent, channel: self.channel(), target: rank as u32, sent })
    }

    #[inline(never)]
    fn acquire(&self, rank: usize, kind: LockType) -> Result<()> {
        match &self.way {
            Way::Mapped(mapped) => self.channel().wait_until(|| mapped.try_lock(rank, kind).then_some(())),
            Way::Remote(agent) => {
                let grant = self.with_sender(agent, rank, |access, mut sender| {
                    if *access == Access::None {
                        sender.signal(Order::Lock(kind))?;
                        *access = Access::Asked(sender.sent.asked);
                    }
                    Ok::<_, tern_error::Error>(if let Access::Asked(grant) = *access { Some(grant) } else { None })
                })?;
                self.channel().wait_until(|| grant.is_none_or(|grant| agent.has_answered(rank, grant)).then_some(()));
            }
        }
        self.epochs.lock().targets[rank].0 = Access::Locked(Some(kind));
        Ok(())
    }

    /// Completes the calls to these ranks: at the origin, or with `at_target`, there too.
    #[inline(always)]
    fn complete(&self, ranks: Range<usize>, at_target: bool) -> Result<()> {
        match &self.way {
            Way::Mapped(_) if at_target => fence(SeqCst),
            Way::Mapped(_) => {}
            Way::Remote(agent) => {
                return self.confirm(agent, ranks, |_, _, sent| sent.needs_flush(at_target).then_some(Order::Flush));
            }
        }
        Ok(())
    }

    pub(crate) fn complete_all(&self, at_target: bool) -> Result<()> {
        self.complete(0..self.parts.len(), at_target)
    }

    /// Sends each rank its `closing` order, if it has one, and waits for all that it has been asked.
    #[inline(never)]
    fn confirm(
        &self,
        agent: &Agent,
        ranks: Range<usize>,
        closing: impl Fn(usize, &mut Access, &Sent) -> Option<Order>,
    ) -> Result<()> {
        let (mut awaited, mut transfers) = (smallvec::SmallVec::<[_; 8]>::new(), smallvec::SmallVec::<[_; 8]>::new());
        let mut epochs = self.epochs.lock();
        for (rank, (access, sent)) in ranks.clone().zip(&mut epochs.targets[ranks]) {
            if let Some(order) = closing(rank, access, sent) {
                Sender { agent, channel: self.channel(), target: rank as u32, sent }.signal(order)?;
            }
            awaited.extend((!agent.has_answered(rank, sent.asked)).then_some((rank, sent.asked)));
            transfers.extend((sent.last_transfer > 0).then_some((rank as u32, sent.last_transfer)));
        }
        drop(epochs);
        for (rank, asked) in awaited {
            self.channel().wait_until(|| agent.has_answered(rank, asked).then_some(()));
        }
        for (rank, number) in transfers {
            self.channel().wait_until(|| self.channel().has_transferred(rank, number))?;
        }
        agent.check_for_strays()
    }

    /// Completes the calls to these ranks, and gives back the locks that are held on them.
    fn release(&self, ranks: Range<usize>) -> Result<()> {
        let held = |access: &mut Access| if let Access::Locked(held) = std::mem::take(access) { held } else { None };
        match &self.way {
            Way::Mapped(mapped) => {
                fence(SeqCst);
                let mut epochs = self.epochs.lock();
                for rank in ranks {
                    held(&mut epochs.targets[rank].0).into_iter().for_each(|kind| mapped.unlock(rank, kind));
                }
                drop(epochs);
                self.channel().wake_members();
                self.poll_now_and_then();
                Ok(())
            }
            Way::Remote(agent) => {
                // The target reads a get's data as it sends it, which must be before another rank has the lock.
                let answered = self.confirm(agent, ranks.clone(), |_, _, _| None);
                let closing = |_, access: &mut Access, sent: &Sent| {
                    held(access).map(Order::Unlock).or(sent.is_unconfirmed.then_some(Order::Flush))
                };
                answered.and(self.confirm(agent, ranks, closing))
            }
        }
    }

    #[inline(always)]
    fn poll_now_and_then(&self) {
        let mut epochs = self.epochs.lock();
        epochs.syncs += 1;
        if epochs.syncs == SYNCS_PER_POLL {
            epochs.syncs = 0;
            drop(epochs);
            self.channel().poll();
        }
    }

    pub fn fence(&self, assertions: Assertions) -> Result<()> {
        let mut epochs = self.epochs.lock();
        let was_used = std::mem::replace(&mut epochs.fence, Fence::Closed) == Fence::Used;
        epochs.require_none()?;
        epochs.fence = if assertions.no_succeed { Fence::Closed } else { Fence::Open };
        drop(epochs);
        let must_meet = !(assertions.no_precede && assertions.no_succeed);
        if let Way::Remote(agent) = &self.way
            && self.parts.len() == 2
            && must_meet
            && self.parts.iter().all(|part| part.remote_key().is_none())
        {
            return self.fence_with_partner(agent, was_used);
        }
        let completed = if was_used { self.complete_all(true) } else { Ok(()) };
        if must_meet {
            self.communicator.barrier()?;
        }
        completed
    }

    /// One order behind the calls stands for both the flush and the barrier (`fence:8`). That is not enough among more
    /// ranks, where a third rank's call of the next epoch could overtake them, nor with RDMA, where this rank's could.
    fn fence_with_partner(&self, agent: &Agent, was_used: bool) -> Result<()> {
        let own = self.communicator.rank() as usize;
        // Only an answer tells of a call that has missed a dynamic window.
        let needs_answer = |rank| rank == own || self.flavor() == Flavor::Dynamic;
        let closing = |rank, _: &mut Access, sent: &Sent| sent.needs_flush(needs_answer(rank)).then_some(Order::Flush);
        let completed = if was_used { self.confirm(agent, 0..2, closing) } else { Ok(()) };
        self.with_sender(agent, 1 - own, |_, mut sender| sender.signal(Order::Fence))?;
        let mut epochs = self.epochs.lock();
        let count = epochs.fences.wrapping_add(1);
        epochs.fences = count;
        drop(epochs);
        self.channel().wait_until(|| agent.has_seen_fences(count).then_some(()));
        completed
    }

    pub fn lock(&self, kind: LockType, peer: Peer, assertions: Assertions) -> Result<()> {
        let Some(rank) = self.rank("rank", peer)? else { return Ok(()) };
        let mut epochs = self.epochs.lock();
        ensure!(epochs.targets[rank].0 == Access::None, RmaSync, "an epoch for rank {rank} is open already");
        epochs.begin_access(true)?;
        epochs.locks += 1;
        if assertions.no_check {
            epochs.targets[rank].0 = Access::Locked(None);
            return Ok(());
        }
        drop(epochs);
        self.acquire(rank, kind)
    }

    pub fn unlock(&self, peer: Peer) -> Result<()> {
        let Some(rank) = self.rank("rank", peer)? else { return Ok(()) };
        let mut epochs = self.epochs.lock();
        let is_locked = epochs.lock_all.is_none() && matches!(epochs.targets[rank].0, Access::Locked(_));
        ensure!(is_locked, RmaSync, "rank {rank} has not been locked by MPI_Win_lock");
        epochs.locks -= 1;
        drop(epochs);
        self.release(rank..rank + 1)
    }

    pub fn lock_all(&self, assertions: Assertions) -> Result<()> {
        let mut epochs = self.epochs.lock();
        epochs.begin_access(false)?;
        let is_ready = assertions.no_check || matches!(self.way, Way::Mapped(_));
        epochs.lock_all = Some(if is_ready { LockAll::Ready } else { LockAll::OnDemand });
        drop(epochs);
        match &self.way {
            _ if assertions.no_check => {}
            // Loads and stores of this rank's own memory need its lock now.
            Way::Remote(_) => self.acquire(self.communicator.rank() as usize, LockType::Shared)?,
            Way::Mapped(mapped) => {
                // All or nothing, since holding some could block the rank that holds the next.
                let all = || {
                    if (0..self.parts.len()).any(|rank| mapped.is_locked_exclusively(rank)) {
                        return None;
                    }
                    let taken =
                        (0..self.parts.len()).take_while(|&rank| mapped.try_lock(rank, LockType::Shared)).count();
                    (taken == self.parts.len()).then_some(()).or_else(|| {
                        (0..taken).for_each(|rank| mapped.unlock(rank, LockType::Shared));
                        self.channel().note_progress();
                        None
                    })
                };
                self.channel().wait_until(all);
                self.epochs
                    .lock()
                    .targets
                    .iter_mut()
                    .for_each(|target| target.0 = Access::Locked(Some(LockType::Shared)));
            }
        }
        Ok(())
    }

    pub fn unlock_all(&self) -> Result<()> {
        ensure!(self.epochs.lock().lock_all.take().is_some(), RmaSync, "MPI_Win_lock_all has not been called");
        self.release(0..self.parts.len())
    }

    /// Completes the calls to one rank, or to all: at the origin, or with `at_target`, there too.
    #[inline]
    pub fn flush(&self, peer: Option<Peer>, at_target: bool) -> Result<()> {
        let ranks = match peer.map(|peer| self.rank("rank", peer)).transpose()? {
            None => 0..self.parts.len(),
            Some(Some(rank)) => rank..rank + 1,
            Some(None) => return Ok(()),
        };
        let epochs = self.epochs.lock();
        let is_locked = |rank: usize| matches!(epochs.targets[rank].0, Access::Locked(_));
        let is_passive =
            epochs.lock_all.is_some() || if peer.is_some() { is_locked(ranks.start) } else { epochs.locks > 0 };
        drop(epochs);
        ensure!(is_passive, RmaSync, "no passive-target epoch is open for the flush");
        self.poll_now_and_then();
        self.complete(ranks, at_target)
    }

    /// [`flush`](Self::flush) to one rank of a mapped window, unless that would fail or it is time to make progress.
    #[inline(always)]
    pub fn try_flush(&self, rank: u32) -> Option<()> {
        let mut epochs = self.epochs.lock_if_favoured().filter(|_| matches!(self.way, Way::Mapped(_)))?;
        let is_locked = matches!(epochs.targets.get(rank as usize)?.0, Access::Locked(_));
        ((is_locked || epochs.lock_all.is_some()) && epochs.syncs + 1 < SYNCS_PER_POLL).then(|| {
            epochs.syncs += 1;
            fence(SeqCst);
        })
    }

    pub fn sync(&self) {
        fence(SeqCst);
        match self.way {
            Way::Mapped(_) => self.poll_now_and_then(),
            // A loop of these waits for another rank's call to land here.
            Way::Remote(_) => self.channel().poll(),
        }
    }

    fn ranks_of(&self, group: &Group) -> Result<Vec<usize>> {
        let ranks = group.processes().map(|process| self.group().rank_of(process).map(|rank| rank as usize));
        ranks.collect::<Option<_>>().ok_or_else(|| error!(Group, "the group has a process that is not in the window"))
    }

    fn tell(&self, ranks: &[usize], news: u32) -> Result<()> {
        let send =
            |&rank: &usize| self.communicator.send(Buffer::empty(), Peer::Rank(rank as u32), news, SendMode::Standard);
        ranks.iter().try_for_each(send)
    }

    pub fn post(&self, group: &Group, assertions: Assertions) -> Result<()> {
        let origins = self.ranks_of(group)?;
        let mut epochs = self.epochs.lock();
        ensure!(epochs.posted.is_none(), RmaSync, "the epoch that MPI_Win_post began has not ended");
        ensure!(epochs.fence != Fence::Used, RmaSync, "the epoch that MPI_Win_fence began has not ended");
        let listen =
            |&rank: &usize| self.communicator.start_receive(Buffer::empty(), Peer::Rank(rank as u32), Some(COMPLETED));
        epochs.posted = Some(origins.iter().map(listen).collect::<Result<_>>()?);
        drop(epochs);
        if assertions.no_check { Ok(()) } else { self.tell(&origins, POSTED) }
    }

    pub fn start(&self, group: &Group, assertions: Assertions) -> Result<()> {
        let targets = self.ranks_of(group)?;
        let mut epochs = self.epochs.lock();
        epochs.begin_access(false)?;
        targets.iter().for_each(|&rank| epochs.targets[rank].0 = Access::Started);
        epochs.started = Some(targets.clone());
        drop(epochs);
        for rank in targets.into_iter().filter(|_| !assertions.no_check) {
            self.communicator.receive(Buffer::empty(), Peer::Rank(rank as u32), Some(POSTED))?.into_result()?;
        }
        Ok(())
    }

    /// `MPI_Win_complete`. Its message follows the calls, so they need only be complete at the origin.
    pub fn end_access(&self) -> Result<()> {
        let mut epochs = self.epochs.lock();
        let targets = epochs.started.take().ok_or_else(|| error!(RmaSync, "MPI_Win_start has not been called"))?;
        targets.iter().for_each(|&rank| epochs.targets[rank].0 = Access::None);
        drop(epochs);
        self.complete_all(false).and(self.tell(&targets, COMPLETED))
    }

    /// `MPI_Win_wait`, or without `wait`, `MPI_Win_test`. Returns whether the epoch has ended.
    pub fn end_exposure(&self, wait: bool) -> Result<bool> {
        let mut awaited =
            self.epochs.lock().posted.take().ok_or_else(|| error!(RmaSync, "MPI_Win_post has not been called"))?;
        while let Some(&request) = awaited.last() {
            let Some(completion) = (if wait { Some(request.wait()) } else { request.test(false) }) else {
                self.epochs.lock().posted = Some(awaited);
                return Ok(false);
            };
            completion.into_result()?;
            awaited.pop();
        }
        Ok(true)
    }
}
