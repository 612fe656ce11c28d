//! Running a [`Collective`] on a communicator: blocking, nonblocking or persistent.

use std::sync::Arc;
use std::sync::atomic::AtomicU32;
use std::sync::atomic::Ordering::Relaxed;

use tern_collective::{ChannelTeam, Collective, Direct, Hierarchy, Small, Started, Turn};
use tern_error::Result;
use tern_messaging::{Status, Thread};

use crate::communicator::{Communicator, Links};
use crate::request::Request;

/// Persistent collectives may start in any order, so each keeps a tag from here up.
const PERSISTENT_TAGS: u32 = 1 << 31;
/// Nonblocking collectives keep an order of their own, with tags from here up. The standard has one order for them and
/// blocking ones, but other libraries do not, and programs rely on that.
const NONBLOCKING_TAGS: u32 = Hierarchy::NODE_TAG / 2;
/// The one that [`next`] never gives.
const LAST_TAG: u32 = NONBLOCKING_TAGS - 1;

/// A call's place in the order that all the members agree on. It is taken when the call is made, not when it runs.
pub(crate) struct Place {
    tag: u32,
    /// For an intercommunicator, the tag in its local group.
    local_tag: u32,
    turn: Option<Turn>,
}

#[inline(always)]
fn next(count: &AtomicU32) -> u32 {
    let number = count.load(Relaxed);
    count.store(if number + 2 == NONBLOCKING_TAGS { 0 } else { number + 1 }, Relaxed);
    number
}

fn thread_for(call: &Collective) -> Thread {
    if call.reduction().is_some_and(|reduction| reduction.is_user()) { Thread::Application } else { Thread::Any }
}

impl Links {
    /// Gives a turn if the call may use shared memory.
    #[inline]
    fn queue(&self, call: &Collective, direct: &Direct) -> Option<Turn> {
        let serves =
            self.hierarchy.as_ref().map_or_else(|| direct.serves(call, self.channel.size()), |it| it.serves(call));
        serves.then(|| direct.queue())
    }
}

impl Communicator {
    pub(crate) fn take_place(&self, call: &Collective) -> Result<Place> {
        let links = self.links()?;
        let local_tag = links.local.as_ref().map_or(0, |local| next(&local.collectives));
        Ok(Place { tag: next(&self.collectives), local_tag, turn: links.queue(call, &links.direct) })
    }

    /// A tag that no collective call has, for a [`ChannelTeam`] of the layers above. All members reserve in one order.
    pub fn reserve_tag(&self) -> u32 {
        next(&self.collectives)
    }

    /// `direct` is the one that gave the place its turn.
    pub(crate) async fn perform(&self, call: &Collective, place: Place, direct: &Direct) -> Result<()> {
        let links = self.links()?;
        let team = ChannelTeam { channel: &links.channel, tag: place.tag };
        match (&links.local, place.turn) {
            (Some(local), _) => {
                call.run_inter(&ChannelTeam { channel: local.channel()?, tag: place.local_tag }, &team).await
            }
            (None, Some(turn)) => {
                let mut holder = direct.hold(turn, &links.channel).await;
                match &links.hierarchy {
                    Some(hierarchy) => Box::pin(hierarchy.run(call, place.tag, holder)).await,
                    None => holder.run(call, &team).await,
                }
            }
            (None, None) => call.run(&team).await,
        }
    }

    #[inline]
    pub fn run(&self, call: &Collective) -> Result<()> {
        let links = self.links()?;
        match links.hierarchy.is_none().then(|| links.direct.run_at_once(call, &links.channel)).flatten() {
            Some(outcome) => {
                next(&self.collectives);
                outcome
            }
            None => self.run_in_turn(call),
        }
    }

    #[inline(never)]
    fn run_in_turn(&self, call: &Collective) -> Result<()> {
        let links = self.links()?;
        links.channel.block_on(self.perform(call, self.take_place(call)?, &links.direct))
    }

    /// Runs the call, if it is small enough, the group has a board, and no earlier call is under way.
    #[inline(always)]
    pub fn try_run(&self, call: Small) -> Option<Result<()>> {
        let links = self.linked().filter(|links| links.hierarchy.is_none())?;
        links.direct.try_run(call, &links.channel).inspect(|_| _ = next(&self.collectives))
    }

    /// See [`try_run`](Self::try_run).
    #[inline(always)]
    pub fn try_start(&self, call: Small) -> Option<Result<Request>> {
        let links = self.linked().filter(|links| links.hierarchy.is_none())?;
        let started = links.nonblocking_direct.try_start(call, &links.channel)?;
        next(&self.nonblocking_collectives);
        Some(match started {
            Started::Finished(outcome) => outcome.map(|()| Request::COMPLETE),
            Started::Waiting(turn) => self.finish_later(call, turn),
        })
    }

    #[inline(never)]
    fn finish_later(&self, call: Small, turn: Turn) -> Result<Request> {
        let this = self.shared();
        self.spawn_task(Thread::Any, async move {
            let links = this.links()?;
            links.nonblocking_direct.hold(turn, &links.channel).await.finish(call).await.map(|()| Status::EMPTY)
        })
    }

    #[inline]
    pub fn barrier(&self) -> Result<()> {
        self.try_run(Small::BARRIER).unwrap_or_else(|| self.run(&Collective::Barrier))
    }

    /// `MPI_Finalize`'s, which no call of the application's can be taken for.
    pub(crate) fn last_barrier(&self) -> Result<()> {
        let (links, call) = (self.links()?, &Collective::Barrier);
        let direct = links.direct.sibling();
        let place = Place { tag: LAST_TAG, local_tag: LAST_TAG, turn: links.queue(call, &direct) };
        links.channel.block_on(self.perform(call, place, &direct))
    }

    pub fn start(&self, call: Collective) -> Result<Request> {
        let (this, links, tag) = (self.shared(), self.links()?, NONBLOCKING_TAGS + next(&self.nonblocking_collectives));
        let place = Place { tag, local_tag: tag, turn: links.queue(&call, &links.nonblocking_direct) };
        self.spawn_task(thread_for(&call), async move {
            this.perform(&call, place, &this.links()?.nonblocking_direct).await.map(|()| Status::EMPTY)
        })
    }

    pub fn persistent_collective(&self, call: Collective) -> Result<Request> {
        let tag = PERSISTENT_TAGS + next(&self.persistent_collectives);
        let shared = Arc::new((self.shared(), call, self.links()?.direct.sibling()));
        self.persistent(move |this| {
            let shared = shared.clone();
            let place = Place { tag, local_tag: tag, turn: this.links()?.queue(&shared.1, &shared.2) };
            this.spawn_task(thread_for(&shared.1), async move {
                let (this, call, direct) = &*shared;
                this.perform(call, place, direct).await.map(|()| Status::EMPTY)
            })
        })
    }
}
