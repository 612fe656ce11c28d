//! Requests of every kind, behind one small id.
//!
//! Most are a ticket of the messaging layer. Persistent and generalized ones have an entry in [`Managed`], and the two
//! that are complete from the start need nothing at all.

use std::future::poll_fn;
use std::num::NonZeroU32;
use std::sync::Arc;
use std::task::Poll;

use tern_error::{Error, Result, bail, ensure, error};
use tern_messaging::{Completion, LaneId, Owner, Status, Ticket};
use tern_system::BiasedLock;

use crate::communicator::Communicator;
use crate::generalized::Generalized;
use crate::partitioned::Partitions;
use crate::process::Process;

const MANAGED: u32 = 1 << Ticket::BITS;
const FIRST_ENTRY: u32 = MANAGED + 2;

/// An id of 28 bits. One that is not live is refused when it is used.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Request(NonZeroU32);

#[derive(Default)]
pub(crate) struct Managed(BiasedLock<Entries>);

impl Managed {
    /// Says yes if another thread is using the table.
    pub fn has_incomplete_generalized(&self) -> bool {
        let is_incomplete = |entry: &Entry| matches!(entry, Entry::Generalized(it) if !it.is_complete());
        self.0.visit().is_none_or(|table| table.entries.iter().flatten().any(is_incomplete))
    }
}

#[derive(Default)]
struct Entries {
    entries: Vec<Option<Entry>>,
    vacant: Vec<u32>,
}

pub(crate) enum Entry {
    Persistent(Persistent),
    Generalized(Arc<Generalized>),
}

pub(crate) struct Persistent {
    /// Taken out while it runs, because it may call the application.
    start: Option<Starter>,
    active: Option<Request>,
    lane: LaneId,
    owner: Arc<Communicator>,
    pub partitions: Option<Arc<Partitions>>,
}

type Starter = Box<dyn FnMut() -> Result<Request> + Send>;

/// What a managed request is at the moment.
enum Standing {
    Inactive,
    Active(Request),
    Generalized(Arc<Generalized>),
}

impl From<Ticket> for Request {
    #[inline(always)]
    fn from(ticket: Ticket) -> Self {
        Self(ticket.id())
    }
}

impl Communicator {
    /// Makes a persistent request, each start of which calls `start`.
    pub fn persistent(&self, mut start: impl FnMut(&Self) -> Result<Request> + Send + 'static) -> Result<Request> {
        let (this, lane) = (self.shared(), self.channel()?.lane());
        let start: Option<Starter> = Some(Box::new(move || start(&this)));
        Request::manage(Entry::Persistent(Persistent {
            start,
            active: None,
            lane,
            owner: self.shared(),
            partitions: None,
        }))
    }
}

impl Request {
    /// An operation that finished as it was started.
    pub const COMPLETE: Self = Self(NonZeroU32::new(MANAGED).unwrap());
    /// A receive from the null process.
    pub const FROM_NULL: Self = Self(NonZeroU32::new(MANAGED + 1).unwrap());

    #[inline(always)]
    pub fn from_id(id: u32) -> Option<Self> {
        NonZeroU32::new(id).filter(|_| id < 2 * MANAGED).map(Self)
    }

    #[inline(always)]
    pub fn id(self) -> u32 {
        self.0.get()
    }

    #[inline(always)]
    pub(crate) fn ticket(self) -> Option<Ticket> {
        (self.id() < MANAGED).then(|| Ticket::from_id(self.0))
    }

    pub(crate) fn manage(entry: Entry) -> Result<Self> {
        let mut table = Process::current()?.managed.0.lock();
        let index = table.vacant.pop().unwrap_or(table.entries.len() as u32);
        let request =
            Self::from_id(FIRST_ENTRY + index).ok_or_else(|| error!(NoMem, "{index} requests are the limit"))?;
        if index as usize == table.entries.len() {
            table.entries.push(None);
        }
        table.entries[index as usize] = Some(entry);
        Ok(request)
    }

    /// `action` runs with the table locked.
    pub(crate) fn with_entry<T>(self, action: impl FnOnce(&mut Entry) -> T) -> Result<T> {
        let mut table = Process::current()?.managed.0.lock();
        let entry = table.entries.get_mut(self.id().wrapping_sub(FIRST_ENTRY) as usize).and_then(Option::as_mut);
        entry.map(action).ok_or_else(|| error!(Request, "the request has been freed, or is not of the right kind"))
    }

    pub(crate) fn with_persistent<T>(self, action: impl FnOnce(&mut Persistent) -> T) -> Result<T> {
        self.with_entry(|entry| match entry {
            Entry::Persistent(persistent) => Ok(action(persistent)),
            Entry::Generalized(_) => Err(error!(Request, "the request is not persistent")),
        })?
    }

    pub(crate) fn remove_entry(self) -> Result<()> {
        let index = self.id() - FIRST_ENTRY;
        let mut table = Process::current()?.managed.0.lock();
        let entry = table.entries[index as usize].take();
        table.vacant.extend(entry.is_some().then_some(index));
        drop(table);
        drop(entry);
        Ok(())
    }

    fn standing(self) -> Result<Standing> {
        self.with_entry(|entry| match entry {
            Entry::Persistent(persistent) => persistent.active.map_or(Standing::Inactive, Standing::Active),
            Entry::Generalized(generalized) => Standing::Generalized(generalized.clone()),
        })
    }

    #[inline(always)]
    fn is_managed(self) -> bool {
        self.id() >= FIRST_ENTRY
    }

    /// A persistent request keeps its id when it completes; any other's id then dies. Ask before completing.
    #[inline(always)]
    pub fn is_persistent(self) -> bool {
        self.is_managed() && self.with_entry(|entry| matches!(entry, Entry::Persistent(_))).unwrap_or(false)
    }

    /// False for a persistent request that is not started.
    #[inline(always)]
    pub fn is_active(self) -> bool {
        !self.is_managed() || !matches!(self.standing(), Ok(Standing::Inactive))
    }

    pub fn start(self) -> Result<()> {
        ensure!(self.is_managed(), Request, "the request is not persistent");
        let start = self.with_persistent(|it| it.start.take_if(|_| it.active.is_none()))?;
        let mut start = start.ok_or_else(|| error!(Request, "the request is already active"))?;
        let started = start();
        self.with_persistent(|it| (it.start, it.active) = (Some(start), started.as_ref().ok().copied()))?;
        started.map(drop)
    }

    /// Whether [`completion`](Self::completion) would give something. This makes no progress and runs no callback.
    #[inline]
    pub fn is_complete(self) -> bool {
        match self.ticket() {
            Some(ticket) => Process::current().map_or(true, |process| process.engine.is_complete(ticket)),
            None if !self.is_managed() => true,
            None => match self.standing() {
                Ok(Standing::Active(inner)) => inner.is_complete(),
                Ok(Standing::Generalized(generalized)) => generalized.is_complete(),
                Ok(Standing::Inactive) | Err(_) => true,
            },
        }
    }

    /// The outcome, if there is one yet; this makes no progress. Unless `keep` is set, it completes the request.
    #[inline(always)]
    pub fn completion(self, keep: bool) -> Option<Completion> {
        match (self.ticket(), Process::current()) {
            (Some(ticket), Ok(process)) => process.engine.completion(ticket, keep),
            _ if self == Self::COMPLETE => Some(Completion::of(Status::EMPTY)),
            _ => self.managed_completion(keep).unwrap_or_else(|error| Some(refusal(error))),
        }
    }

    #[inline(never)]
    fn managed_completion(self, keep: bool) -> Result<Option<Completion>> {
        if self == Self::FROM_NULL {
            return Ok(Some(Completion::of(Status::FROM_NULL)));
        }
        Ok(match self.standing()? {
            Standing::Inactive => Some(Completion::of(Status::EMPTY)),
            Standing::Generalized(generalized) => generalized.completion(self, keep)?,
            Standing::Active(inner) => {
                let completion = inner.completion(keep);
                if completion.is_some() && !keep {
                    self.with_persistent(|it| it.active = None)?;
                }
                completion
            }
        })
    }

    /// As [`completion`](Self::completion), with progress.
    #[inline]
    pub fn test(self, keep: bool) -> Option<Completion> {
        self.completion(keep).or_else(|| {
            self.poll();
            self.completion(keep)
        })
    }

    #[inline(always)]
    pub fn wait(self) -> Completion {
        match (self.ticket(), Process::current()) {
            (Some(ticket), Ok(process)) => process.engine.wait(ticket),
            _ if self == Self::COMPLETE => Completion::of(Status::EMPTY),
            _ => self.wait_for_managed(),
        }
    }

    #[inline(never)]
    fn wait_for_managed(self) -> Completion {
        self.wait_until(|| self.completion(false)).unwrap_or_else(refusal)
    }

    /// For taking this request's completion and others', while they need no waiting. Make no other call while it lives.
    #[inline(always)]
    pub fn reaper(self) -> Option<Reaper> {
        Process::running()?.engine.reaper(self.ticket()?).map(Reaper)
    }

    /// For use in a task.
    pub fn finished(self) -> impl Future<Output = Result<Status>> {
        poll_fn(move |_| self.completion(false).map_or(Poll::Pending, |done| Poll::Ready(done.into_result())))
    }

    fn lane(self) -> LaneId {
        match self.ticket() {
            Some(ticket) => ticket.lane(),
            None if self.is_managed() => self.with_persistent(|it| it.lane).unwrap_or_default(),
            None => LaneId::default(),
        }
    }

    /// Makes what progress can be made without waiting, first of all for this request. One call serves a whole list.
    #[inline]
    pub fn poll(self) {
        if let Ok(process) = Process::current() {
            process.engine.poll(self.lane());
        }
    }

    /// Makes progress, first of all for this request, until `ready` gives something.
    #[inline]
    pub fn wait_until<T>(self, ready: impl FnMut() -> Option<T>) -> Result<T> {
        Ok(Process::current()?.engine.wait_until(self.lane(), ready))
    }

    pub fn cancel(self) -> Result<()> {
        match self.ticket() {
            Some(ticket) => Process::current()?.engine.cancel(ticket),
            None if !self.is_managed() => Ok(()),
            None => match self.standing()? {
                Standing::Inactive => bail!(Request, "the persistent request is not active"),
                Standing::Active(inner) => inner.cancel(),
                Standing::Generalized(generalized) => generalized.cancel(),
            },
        }
    }

    /// An operation that is under way still finishes.
    pub fn free(self) -> Result<()> {
        match self.ticket() {
            Some(ticket) => Process::current()?.engine.detach(ticket),
            None if !self.is_managed() => Ok(()),
            None => match self.standing()? {
                Standing::Inactive => self.remove_entry(),
                Standing::Active(inner) => inner.free().and(self.remove_entry()),
                Standing::Generalized(generalized) => generalized.release(self),
            },
        }
    }

    /// The communicator, window or file whose error handler applies.
    #[cold]
    pub fn owner(self) -> Option<Owner> {
        match self.ticket() {
            Some(ticket) => Process::current().ok()?.engine.owner(ticket),
            None => self.with_persistent(|it| it.owner.clone() as Owner).ok(),
        }
    }
}

pub struct Reaper(tern_messaging::Reaper<'static>);

impl Reaper {
    /// Completes the request, if it is not persistent and has succeeded.
    #[inline(always)]
    pub fn reap(&mut self, request: Request) -> Option<Status> {
        self.0.reap(request.ticket()?)
    }
}

fn refusal(error: Error) -> Completion {
    Completion::failed(Status::EMPTY, error, None)
}
