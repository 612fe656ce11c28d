//! What a process's waiting threads wait for, and whether anything of its own is still under way.

use std::any::Any;
use std::collections::BTreeSet;
use std::hash::{DefaultHasher, Hash, Hasher};
use std::sync::Weak;

use rustix::event::{PollFd, PollFlags, Timespec, poll};
use tern_pmi::snapshot::{Event, Need, Scope, Unmatched, Wait};
use tern_pmi::{JobId, ProcessId};
use tern_system::Guard;
use tern_transport::PeerId;

use crate::context::{Context, ContextId, Plane};
use crate::engine::Engine;
use crate::lane::{Lane, State};
use crate::matching::Pattern;
use crate::request::{SlotId, Status};
use crate::vigil::{Entry, Subject};

/// These keep an answer within a socket's buffer.
const MOST_WAITS: usize = 16;
const MOST_NEEDS: usize = 3;
/// How many unmatched messages are searched for one that nearly fits.
const MOST_SEARCHED: usize = 10_000;

#[derive(Default)]
pub struct Findings {
    pub waits: Vec<Wait>,
    /// How many threads wait, which may be more than are described.
    pub waiting_threads: usize,
    /// Given only if no waiting thread can go on, and all that has been sent has reached its peer. See
    /// [`Standing`](tern_pmi::snapshot::Standing).
    pub fingerprint: Option<u64>,
    pub other_jobs: BTreeSet<JobId>,
}

/// Gives the words for a channel's owner, which has so many members. It is called with the lanes locked.
pub type Namer<'a> = &'a dyn Fn(&Weak<dyn Any + Send + Sync>, u32) -> String;

impl Engine {
    /// Only the service thread may call this. A process in which no thread has waited for long is left undisturbed.
    pub fn examine(&self, name: Namer<'_>) -> Findings {
        self.hear_sleepers(|sleepers, are_all| {
            if sleepers.is_empty() {
                return Findings::default();
            }
            // A lane that is in use has a thread that is not waiting, and is left to it.
            let lanes: Vec<_> = self.open_lanes().filter_map(|lane| Some((lane, lane.state.visit()?))).collect();
            let scene = Scene { me: self.host().me(), lanes, name };
            let is_still = are_all
                && scene.lanes.len() == self.open_lanes().count()
                && scene.lanes.iter().all(|(lane, state)| state.is_still() && !self.has_network_input(lane));
            Findings {
                waits: sleepers.iter().take(MOST_WAITS).map(|sleeper| scene.describe(sleeper)).collect(),
                waiting_threads: sleepers.len(),
                fingerprint: is_still.then(|| scene.fingerprint(sleepers)),
                other_jobs: scene.acquaintances().map(|it| it.job).filter(|&job| job != scene.me.job).collect(),
            }
        })
    }

    /// One poll of a port need not read every socket.
    fn has_network_input(&self, lane: &Lane) -> bool {
        let Some([input, _]) = self.host().network_of(lane.index()) else { return false };
        poll(&mut [PollFd::from_borrowed_fd(input, PollFlags::IN)], Some(&Timespec::default())) != Ok(0)
    }
}

impl State {
    fn is_still(&self) -> bool {
        // A send to a peer that has ended is written off in time.
        let mut awaited = self.uncleared.keys().chain(self.recalled.keys());
        !self.has_backlog()
            && !self.port.has_unread()
            && self.port.is_delivered()
            && !awaited.any(|&(peer, _)| self.port.is_spent(peer))
    }

    fn peer_ids(&self) -> impl Iterator<Item = PeerId> {
        (0..self.peers.len() as u32).map(PeerId)
    }
}

struct Scene<'a> {
    me: ProcessId,
    lanes: Vec<(&'a Lane, Guard<'a, State>)>,
    name: Namer<'a>,
}

/// A send or receive of the application's that has not been matched.
struct Pending<'a> {
    context: &'a Context,
    slot: SlotId,
    envelope: Envelope,
}

enum Envelope {
    From(Pattern),
    To(ProcessId, u32),
}

fn pending(state: &State) -> impl Iterator<Item = Pending<'_>> {
    let receives = state.contexts.iter().flat_map(|context| {
        let posted = context.planes[Plane::Application as usize].posted.iter();
        posted.map(move |(wanted, &slot)| Pending { context, slot, envelope: Envelope::From(wanted) })
    });
    let sends = state.uncleared.iter().filter_map(|(&(peer, _), send)| {
        let id = Some(state.slots.context(send.slot)).filter(|id| id.plane() == Plane::Application as usize)?;
        let envelope = Envelope::To(state.port.process(peer), send.envelope.tag());
        Some(Pending { context: &state.contexts[id.index()], slot: send.slot, envelope })
    });
    receives.chain(sends)
}

impl Context {
    fn processes(&self) -> impl Iterator<Item = ProcessId> {
        self.party.iter().flat_map(|party| (0..party.members.size()).map(|rank| party.members.process(rank)))
    }

    fn process(&self, rank: u32) -> Option<ProcessId> {
        self.party.as_ref().filter(|party| rank < party.members.size()).map(|party| party.members.process(rank))
    }
}

impl Scene<'_> {
    fn contexts(&self) -> impl Iterator<Item = &Context> {
        self.lanes.iter().flat_map(|(_, state)| &state.contexts)
    }

    /// Every frame counts as traffic, and every other write that a peer may wait for as a move.
    fn fingerprint(&self, sleepers: &[Entry]) -> u64 {
        let mut hasher = DefaultHasher::new();
        sleepers.iter().for_each(|sleeper| sleeper.serial.hash(&mut hasher));
        for (lane, state) in &self.lanes {
            lane.moves.read().hash(&mut hasher);
            state.peer_ids().for_each(|peer| state.port.traffic(peer).hash(&mut hasher));
        }
        hasher.finish()
    }

    fn acquaintances(&self) -> impl Iterator<Item = ProcessId> {
        let routed = self.lanes.iter().flat_map(|(_, state)| {
            state.peer_ids().filter(|peer| state.peers[peer.index()].routes > 0).map(|peer| state.port.process(peer))
        });
        self.contexts().flat_map(Context::processes).chain(routed)
    }

    /// A wait that names nothing is described by what the process has pending.
    fn describe(&self, sleeper: &Entry) -> Wait {
        let everything = || self.lanes.iter().flat_map(|(_, state)| pending(state)).take(MOST_NEEDS);
        let needs = match self.need_of(sleeper) {
            Some(need) => vec![need],
            None => everything().map(|it| self.unmatched(it.context, it.envelope)).collect(),
        };
        Wait { stack: sleeper.stack.clone(), seconds: sleeper.since.elapsed().as_secs(), needs }
    }

    fn need_of(&self, sleeper: &Entry) -> Option<Need> {
        let (_, state) = self.lanes.iter().find(|(lane, _)| lane.id == sleeper.lane)?;
        let context = |id: ContextId| state.contexts.get(id.index()).filter(|it| it.process(0).is_some());
        let of_members = |id| Some(Need { scope: self.scope(context(id)?), event: Event::Members });
        match sleeper.subject {
            Subject::Unknown => None,
            Subject::Channel(id) => of_members(id),
            Subject::Probe(id, wanted) => Some(self.unmatched(context(id)?, Envelope::From(wanted))),
            Subject::Request(slot) => match pending(state).find(|it| it.slot == slot) {
                Some(it) => Some(self.unmatched(it.context, it.envelope)),
                None => of_members(state.slots.context(slot)),
            },
        }
    }

    fn unmatched(&self, context: &Context, envelope: Envelope) -> Need {
        let event = match envelope {
            Envelope::To(destination, tag) => Event::Receive { destination, tag },
            Envelope::From(wanted) => {
                let (source, tag) =
                    (context.process(wanted.source()), Some(wanted.tag()).filter(|&it| it != Status::ANY));
                Event::Message { source, tag, near_miss: self.near_miss(context, source, tag) }
            }
        };
        Need { scope: self.scope(context), event }
    }

    /// A message from the awaited source is the likeliest to have been meant.
    fn near_miss(&self, awaited: &Context, from: Option<ProcessId>, wanted_tag: Option<u32>) -> Option<Unmatched> {
        let arrivals = self.contexts().flat_map(|context| {
            let unexpected = context.planes[Plane::Application as usize].unexpected.iter();
            unexpected.filter_map(move |(it, _)| Some((context, context.process(it.source())?, it.tag())))
        });
        let faults = |&(context, source, tag): &(&Context, ProcessId, u32)| {
            [from.is_some_and(|it| it != source), context.id != awaited.id, wanted_tag.is_some_and(|it| it != tag)]
        };
        let is_near = |it: &_| faults(it).into_iter().filter(|&fault| fault).count() == 1;
        let (context, source, tag) = arrivals.take(MOST_SEARCHED).filter(is_near).min_by_key(faults)?;
        Some(Unmatched { source, tag, other_scope: (context.id != awaited.id).then(|| self.name_of(context)) })
    }

    fn name_of(&self, context: &Context) -> String {
        let name = |owner| (self.name)(owner, context.processes().count() as u32);
        context.owner.as_ref().map_or_else(String::new, name)
    }

    fn scope(&self, context: &Context) -> Scope {
        let is_member = context.processes().any(|member| member == self.me);
        let id = context.process(0).zip(context.party.as_ref().map(|party| party.first_context.0));
        Scope { name: self.name_of(context), id: id.filter(|_| is_member), members: context.processes().collect() }
    }
}
