//! Finds the faults that one rank can see, and gives the launcher what it needs to find those between ranks.

use std::collections::BTreeMap;
use std::hash::Hasher;
use std::ops::Range;

use rustc_hash::{FxHashMap, FxHasher};
use tern_collective::{Collective, Root};
use tern_datatype::Buffer;
use tern_error::{Class, Error};
use tern_pmi::observation::{CollectiveCall, Flow, Observation, Signature, Subject, Tally};
use tern_runtime::{Communicator, Process};
use tern_system::sync::lock;

use crate::flight::Outcome;
use crate::operation::{Kind, Part, common_blocks};
use crate::reporter::{Place, Reporter, tell};
use crate::signature::signature;
use crate::{Operation, State};

/// The tallies go to the launcher when there are this many.
const MOST_TALLIES: usize = 2048;
/// Only this many of the separate pieces of a receive buffer are watched for overlap.
const MOST_RANGES: usize = 1 << 16;

/// Ends with 1 for sends and -1 for receives, which are counted apart even from one call to itself.
type Heading = (Flow, Option<Signature>, Place, i64);

#[derive(Default)]
pub struct Checker {
    /// Each with its C type, who first made it, and how often it must be freed.
    handles: FxHashMap<u32, (&'static str, Place, u32)>,
    /// The memory of the receives in flight, by its start. No two overlap.
    claimed: BTreeMap<usize, (usize, Place)>,
    /// Each has its balance and its order.
    tallies: FxHashMap<Heading, (i64, u64)>,
    messages: u64,
}

/// What is kept of an operation's buffers while it is in flight.
#[derive(Default)]
pub struct Guarded {
    checksum: Option<u64>,
    claims: Vec<usize>,
}

impl State {
    /// Gives the call's number.
    pub fn announce(&mut self, place: Place, comm: &Communicator, call: Option<&Collective>) -> u64 {
        let (scope, number) = self.scopes.count_collective(comm);
        if self.checker.is_none() {
            return number;
        }
        let members = comm.size() + comm.remote_group().map_or(0, |group| group.size());
        let root = match call.filter(|_| !comm.is_inter()) {
            Some(
                Collective::Bcast { root: Root::Rank(root), .. }
                | Collective::Gather { root: Root::Rank(root), .. }
                | Collective::Scatter { root: Root::Rank(root), .. }
                | Collective::Reduce { root: Root::Rank(root), .. },
            ) => Some(*root),
            _ => None,
        };
        // The root's group of an intercommunicator has no operands.
        let is_rooted_inter = comm.is_inter() && matches!(call, Some(Collective::Reduce { .. }));
        let operation = call.and_then(Collective::reduction).filter(|_| !is_rooted_inter).map(|it| it.name().into());
        let blocks = call.and_then(|call| common_blocks(comm, call)).unwrap_or_default();
        let mut data = Vec::from_iter(blocks.iter().filter_map(|block| signature(block.datatype(), block.size())));
        data.dedup();
        let scope_name = match &**lock(&comm.decorations.name) {
            "" => format!("a communicator of {members} ranks"),
            name => name.into(),
        };
        let origin = self.reporter.origin(place);
        tell(Observation::Collective(CollectiveCall {
            scope,
            scope_name,
            members,
            number,
            origin,
            root,
            operation,
            data,
        }));
        number
    }
}

impl Checker {
    pub fn made_handle(&mut self, handle: u32, kind: &'static str, place: Place) {
        self.handles.entry(handle).or_insert((kind, place, 0)).2 += 1;
    }

    pub fn freed_handle(&mut self, handle: u32) {
        if let Some((kind, place, references @ 2..)) = self.handles.remove(&handle) {
            self.handles.insert(handle, (kind, place, references - 1));
        }
    }

    /// These errors prove a fault even if the program ignores them, and other libraries may not raise them at all.
    pub fn failed(&mut self, reporter: &mut Reporter, place: Place, error: &Error) {
        if matches!(error.class(), Class::RmaSync | Class::RmaRange | Class::Truncate) {
            reporter.find(place, "is erroneous: ", error.message(), None);
        }
    }

    pub fn launch(&mut self, reporter: &mut Reporter, place: Place, operation: &Operation, is_done: bool) -> Guarded {
        let mut guarded = Guarded::default();
        if is_done && self.claimed.is_empty() {
            return guarded;
        }
        for Range { start, end } in operation.incoming.iter().flat_map(|part| part.data.ranges()).take(MOST_RANGES) {
            match self.claimed.range(..end).next_back() {
                Some((_, &(claim_end, other))) if claim_end > start => {
                    reporter.find(place, "receives into memory that is still in use by", "", Some(other));
                }
                _ if is_done => {}
                _ => {
                    self.claimed.insert(start, (end, place));
                    guarded.claims.push(start);
                }
            }
        }
        guarded.checksum = (!is_done && !operation.is_in_place).then(|| checksum(&operation.outgoing));
        guarded
    }

    pub fn release(&mut self, guarded: &Guarded) {
        guarded.claims.iter().for_each(|start| _ = self.claimed.remove(start));
    }

    pub fn land(
        &mut self,
        reporter: &mut Reporter,
        place: Place,
        operation: &Operation,
        guarded: Guarded,
        outcome: Option<Outcome>,
    ) {
        self.release(&guarded);
        if outcome.is_some() && guarded.checksum.is_some_and(|before| before != checksum(&operation.outgoing)) {
            reporter.find(
                place,
                "has its send buffer changed while it is in flight, before",
                "",
                crate::frame::place(),
            );
        }
        let Some((subject, process)) = operation.kind.subject().zip(Process::current().ok()) else { return };
        if outcome.is_some_and(|outcome| outcome.status.cancelled) {
            return;
        }
        let (me, scope, is_message) =
            (process.job().process(), &operation.scope, matches!(operation.kind, Kind::Message(_)));
        let mut count = |peer: u32, subject, signature, step| {
            if peer < scope.peers.size() {
                let (from, to) =
                    if step > 0 { (me, scope.peers.process(peer)) } else { (scope.peers.process(peer), me) };
                let flow = Flow { scope: scope.id, from, to, subject };
                self.messages += 1;
                self.tallies.entry((flow, signature, place, step)).or_insert((0, self.messages)).0 += step;
            }
        };
        for (parts, step) in [(&operation.outgoing, 1), (&operation.incoming, -1)] {
            for Part { peer, data, datatype } in parts {
                match (*peer, outcome) {
                    (Some(_), _) if data.is_empty() && !is_message => {}
                    (Some(peer), _) => count(peer, subject, signature(datatype, data.len()), step),
                    (None, Some(Outcome { status, has_failed })) => {
                        let signature = signature(datatype, status.bytes).filter(|_| !has_failed);
                        count(status.source, Subject::Tag(status.tag), signature, step);
                    }
                    (None, None) => tell(Observation::Blind(scope.id)),
                }
            }
        }
        if self.tallies.len() >= MOST_TALLIES {
            self.send_tallies(reporter);
        }
    }

    fn send_tallies(&mut self, reporter: &mut Reporter) {
        let tally = |((flow, signature, place, _), (balance, order))| {
            (flow, Tally { balance, order, signature, origin: reporter.origin(place) })
        };
        let mut tallies = self.tallies.drain().map(tally).peekable();
        while tallies.peek().is_some() {
            tell(Observation::Tallies(tallies.by_ref().take(MOST_TALLIES).collect()));
        }
    }

    pub fn finish(mut self, reporter: &mut Reporter) {
        self.send_tallies(reporter);
        for (kind, place, _) in self.handles.into_values() {
            reporter.find(place, "makes an ", &format!("{kind} that is never freed"), None);
        }
        tell(Observation::Finished);
    }
}

fn checksum(parts: &[Part]) -> u64 {
    let (mut hasher, mut piece, mut last) = (FxHasher::default(), Vec::<u8>::new(), None);
    let shape = |data: &Buffer| Some((data.ranges().next(), data.len()));
    // A collective may send one block to many.
    for Part { data, .. } in parts.iter().filter(|part| std::mem::replace(&mut last, shape(&part.data)) != last) {
        piece.resize(data.len().min(16 << 10), 0);
        for offset in (0..data.len()).step_by(piece.len().max(1)) {
            let length = piece.len().min(data.len() - offset);
            // SAFETY: the application keeps a send buffer valid until it has seen the completion.
            unsafe { data.pack(offset, piece.as_mut_ptr(), length) };
            hasher.write(&piece[..length]);
        }
    }
    hasher.finish()
}
