//! Compares what the ranks say of their calls under `--check`.

use std::collections::{BTreeMap, HashMap, HashSet};

use tern_launcher::picture::Names;
use tern_launcher::symbols::Symbols;
use tern_pmi::observation::{CollectiveCall, Finding, Flow, Origin, ScopeId, Subject, Tally};
use tern_pmi::{JobId, ProcessId};

use crate::observations::describe;

pub struct Check {
    names: Names,
    /// The ranks of which each thing has been found.
    found: BTreeMap<String, Vec<ProcessId>>,
    /// The first rank's word on each collective call that some have yet to make, and how many have made it.
    collectives: HashMap<(ScopeId, u64), (ProcessId, CollectiveCall, u32)>,
    has_disagreed: bool,
    /// What has been sent and not received, or received and not sent, by signature. Ranks tell in their own time, so
    /// it proves something only when both have finished.
    ledger: HashMap<Flow, Vec<Tally>>,
    blind: HashSet<(ScopeId, ProcessId)>,
    finished: HashSet<ProcessId>,
}

impl Check {
    /// The ranks of `home` are named without their job.
    pub fn new(home: JobId) -> Self {
        let (found, collectives, has_disagreed, ledger, blind, finished) = Default::default();
        Self { names: Names { home }, found, collectives, has_disagreed, ledger, blind, finished }
    }

    fn find(&mut self, process: ProcessId, text: String) {
        self.found.entry(text).or_default().push(process);
    }

    pub fn add_finding(
        &mut self,
        process: ProcessId,
        Finding { origin, text, other }: &Finding,
        symbols: &mut Symbols,
    ) {
        let other = other.as_ref().map(|other| format!(" {}", describe(other, symbols))).unwrap_or_default();
        self.find(process, format!("{} {text}{other}", describe(origin, symbols)));
    }

    /// Returns whether the ranks agree so far. What follows from the first disagreement is not worth telling.
    pub fn add_collective(&mut self, process: ProcessId, call: CollectiveCall, symbols: &mut Symbols) -> bool {
        if self.has_disagreed {
            return false;
        }
        let own = |symbols: &mut Symbols| {
            format!("{}, collective call {} on {},", describe(&call.origin, symbols), call.number, call.scope_name)
        };
        let key = (call.scope, call.number);
        let complaint = match (&call.data[..], self.collectives.get(&key)) {
            ([one, other, ..], _) => Some(format!("{} has blocks of {} and of {}", own(symbols), one.text, other.text)),
            (_, Some((first_process, first, _))) => difference(&call, first).map(|[mine, theirs]| {
                let (other, call) = (self.names.one(*first_process), describe(&first.origin, symbols));
                format!("{} {mine}, but on {other} {call} {theirs}", own(symbols))
            }),
            _ => None,
        };
        if let Some(complaint) = complaint {
            self.find(process, complaint);
            self.has_disagreed = true;
            return false;
        }
        let (_, first, count) = self.collectives.entry(key).or_insert((process, call, 0));
        *count += 1;
        if *count == first.members {
            self.collectives.remove(&key);
        }
        true
    }

    pub fn add_tally(&mut self, flow: Flow, tally: Tally) {
        let tallies = self.ledger.entry(flow).or_default();
        // Those that match any signature are kept for whatever is left at the end.
        let is_alike = |it: &&mut Tally| {
            it.signature == tally.signature && (tally.signature.is_some() || (it.balance > 0) == (tally.balance > 0))
        };
        match tallies.iter_mut().find(is_alike) {
            Some(alike) => {
                alike.balance += tally.balance;
                if (alike.balance > 0) == (tally.balance > 0) {
                    (alike.origin, alike.order) = (tally.origin, tally.order);
                }
            }
            None => tallies.push(tally),
        }
        tallies.retain(|tally| tally.balance != 0);
        if tallies.is_empty() {
            self.ledger.remove(&flow);
        }
    }

    pub fn add_blind(&mut self, scope: ScopeId, process: ProcessId) {
        self.blind.insert((scope, process));
    }

    pub fn add_finished(&mut self, process: ProcessId) {
        self.finished.insert(process);
    }

    /// One line for each, however many ranks have it.
    pub fn findings(mut self, symbols: &mut Symbols) -> Vec<String> {
        let mut ledger = Vec::from_iter(std::mem::take(&mut self.ledger));
        ledger.retain(|(flow, _)| self.finished.contains(&flow.from) && self.finished.contains(&flow.to));
        ledger.sort_by_key(|(flow, _)| (flow.from, flow.to, flow.subject));
        // Each pair of calls is told once, with the first ranks and tag.
        let mut told = HashMap::<[Option<Origin>; 2], ((ProcessId, String), u64)>::new();
        for (flow, tallies) in ledger {
            let [sent, received] = unmatched(tallies);
            let is_excused = match (flow.subject, &sent, &received) {
                // A message may come from a part of the program that does not use the C interface.
                (_, None, None) | (Subject::Tag(_), None, _) => true,
                (Subject::Tag(_), _, None) => self.blind.contains(&(flow.scope, flow.to)),
                _ => false,
            };
            if !is_excused {
                let calls = [&sent, &received].map(|tally| tally.as_ref().map(|tally| tally.origin.clone()));
                let count = sent.iter().chain(&received).map(|tally| tally.balance.unsigned_abs()).min().unwrap_or(0);
                let first = || (mismatch(self.names, flow, [sent, received], symbols), 0);
                told.entry(calls).or_insert_with(first).1 += count;
            }
        }
        for ((process, text), count) in told.into_values() {
            self.find(process, if count > 1 { format!("{text} (the first of {count})") } else { text });
        }
        self.found.into_iter().map(|(text, processes)| format!("{}: {text}", self.names.many(processes))).collect()
    }
}

fn difference(one: &CollectiveCall, other: &CollectiveCall) -> Option<[String; 2]> {
    let aspects: [fn(&CollectiveCall) -> Option<String>; 3] = [
        |call| call.root.map(|root| format!("has root {root}")),
        |call| call.operation.as_ref().map(|operation| format!("applies {operation}")),
        |call| call.data.first().map(|data| format!("has blocks of {}", data.text)),
    ];
    if one.origin.call != other.origin.call {
        return Some(["is out of order".into(), "takes its place".into()]);
    }
    let mut differing =
        aspects.iter().filter_map(|aspect| Some([aspect(one)?, aspect(other)?])).filter(|[a, b]| a != b);
    let hashes_differ = one.data.first().zip(other.data.first()).is_some_and(|(one, other)| one != other);
    differing.next().or_else(|| hashes_differ.then(|| ["has one type signature".into(), "has another".into()]))
}

/// The first send that is left when those that match any signature have been used up, and its likeliest receive.
fn unmatched(mut tallies: Vec<Tally>) -> [Option<Tally>; 2] {
    tallies.sort_by_key(|tally| tally.signature.is_none());
    for wild in (0..tallies.len()).filter(|&index| tallies[index].signature.is_none()).collect::<Vec<_>>() {
        for other in 0..tallies.len() {
            let (own, theirs) = (tallies[wild].balance, tallies[other].balance);
            let used = own.clamp((-theirs).min(0), (-theirs).max(0));
            tallies[wild].balance -= used;
            tallies[other].balance += used;
        }
    }
    let (sent, received): (Vec<_>, Vec<_>) =
        tallies.into_iter().filter(|it| it.balance != 0).partition(|it| it.balance > 0);
    let bytes = |tally: &Tally| tally.signature.as_ref().map(|signature| signature.bytes);
    let send = sent.into_iter().min_by_key(|it| it.order);
    let receive = received.into_iter().min_by_key(|it| (bytes(it) != send.as_ref().and_then(bytes), it.order));
    [send, receive]
}

fn mismatch(
    names: Names,
    flow: Flow,
    [sent, received]: [Option<Tally>; 2],
    symbols: &mut Symbols,
) -> (ProcessId, String) {
    let (from, to) = (names.one(flow.from), names.one(flow.to));
    let tag = if let Subject::Tag(tag) = flow.subject { format!(" with tag {tag}") } else { String::new() };
    let mut words = |tally: Tally| {
        (describe(&tally.origin, symbols), tally.signature.map_or("packed data".into(), |signature| signature.text))
    };
    match (sent.map(&mut words), received.map(words)) {
        (Some((send, data)), Some((receive, other))) => {
            (flow.from, format!("{send} sends {data}{tag}, which on {to} {receive} receives as {other}"))
        }
        (Some((send, data)), None) => (flow.from, format!("{send} sends {data}{tag} to {to}, which is never received")),
        (None, received) => {
            let (receive, data) = received.expect("one side is left");
            (flow.to, format!("{receive} expects {data} from {from}, which sends nothing"))
        }
    }
}
