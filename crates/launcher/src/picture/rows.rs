//! Each waiting thread's state in words, and the rank that it waits for.

use std::collections::{BTreeMap, HashMap, HashSet};

use tern_pmi::snapshot::{Doubt, Event, Need, Scope, Snapshot, Unmatched, Wait};
use tern_pmi::{ProcessId, Stack};

use super::Sighting;
use super::names::Names;
use crate::symbols::Symbols;

/// The less detail, the more ranks have the same words.
#[derive(Clone, Copy, PartialEq)]
pub enum Detail {
    Exact,
    /// Peers are given by their distance, as in "rank+1".
    Relative,
    /// No peers or tags.
    Call,
}

pub struct Row {
    pub process: ProcessId,
    pub awaits: Option<ProcessId>,
    pub seconds: Option<u64>,
    pub near_misses: Vec<String>,
    texts: [String; 3],
}

impl Row {
    fn plain(process: ProcessId, text: &str) -> Self {
        Self { process, awaits: None, seconds: None, near_misses: Vec::new(), texts: [text; 3].map(String::from) }
    }

    pub fn text(&self, detail: Detail) -> &str {
        &self.texts[detail as usize]
    }
}

/// A procedure, and the id of the communicator, window or file that it is called on.
type Meeting = (String, Option<(ProcessId, u32)>);

struct Describer {
    names: Names,
    symbols: Symbols,
    waiting: HashSet<ProcessId>,
    present: HashSet<(Meeting, ProcessId)>,
    /// The words for the members that are not present, and one of them that waits. Found once for all who are.
    absent: HashMap<(Meeting, Option<ProcessId>), (String, Option<ProcessId>)>,
}

pub fn describe(names: Names, ranks: &BTreeMap<ProcessId, Sighting>) -> Vec<Row> {
    let (symbols, waiting, present, absent) = Default::default();
    let mut describer = Describer { names, symbols, waiting, present, absent };
    for (&process, sighting) in ranks {
        if let Sighting::Answered(snapshot) = sighting {
            snapshot.waits.iter().for_each(|wait| describer.register(process, wait));
        }
    }
    let rows_of = |(&process, sighting): (_, &Sighting)| {
        let text = match sighting {
            Sighting::Answered(snapshot) if !snapshot.waits.is_empty() => {
                return describer.rows(process, snapshot);
            }
            Sighting::Answered(_) => "running",
            Sighting::Silent => "no answer; perhaps stopped",
            Sighting::OutsideMpi => "before MPI_Init or after MPI_Finalize",
            Sighting::Ended => "ended",
            Sighting::OutOfReach => "not in MPI on this host",
        };
        vec![Row::plain(process, text)]
    };
    ranks.iter().flat_map(rows_of).collect()
}

impl Describer {
    fn register(&mut self, process: ProcessId, wait: &Wait) {
        self.waiting.insert(process);
        for need in wait.needs.iter().filter(|need| need.event == Event::Members) {
            let meeting = (self.procedure(&wait.stack), need.scope.id);
            self.present.insert((meeting, process));
        }
    }

    fn procedure(&mut self, stack: &Stack) -> String {
        let named = stack.entry.iter().find_map(|site| {
            let function = self.symbols.function(site)?;
            let name = function[function.find("MPI")?..].split("::").next()?;
            Some(name.trim_end_matches("_in_full").trim_end_matches("_quickly").to_owned())
        });
        named.unwrap_or_else(|| "an MPI call".into())
    }

    fn rows(&mut self, process: ProcessId, snapshot: &Snapshot) -> Vec<Row> {
        let mut rows: Vec<_> = snapshot.waits.iter().map(|wait| self.row(process, snapshot.job.size, wait)).collect();
        rows.extend(snapshot.standing.and_then(|standing| standing.doubt).map(|doubt| match doubt {
            Doubt::OtherThreads => Row::plain(process, "other threads are not waiting in MPI"),
            Doubt::Debugger => Row::plain(process, "under a debugger"),
        }));
        rows
    }

    fn row(&mut self, process: ProcessId, size: u32, wait: &Wait) -> Row {
        let procedure = self.procedure(&wait.stack);
        let site = wait.stack.caller.as_ref().map(|site| format!(" at {}", self.symbols.describe(site)));
        let texts = [Detail::Exact, Detail::Relative, Detail::Call].map(|detail| {
            let words = |need| self.words(need, &procedure, (process, size), detail);
            let mut needs: Vec<_> = wait.needs.iter().map(words).collect();
            needs.dedup();
            format!("{procedure}{} waits {}", site.as_deref().unwrap_or(""), needs.join("; ")).trim_end().to_owned()
        });
        let awaits = wait.needs.iter().find_map(|need| match need.event {
            Event::Message { source: Some(peer), .. } | Event::Receive { destination: peer, .. } => Some(peer),
            Event::Message { .. } => need.scope.members.iter().find(|it| *it != process && self.waiting.contains(it)),
            Event::Members => self.absentees(&procedure, &need.scope).1,
        });
        let near_misses = wait.needs.iter().filter_map(|need| self.near_miss(process, need)).collect();
        Row { process, awaits, seconds: Some(wait.seconds), near_misses, texts }
    }

    fn words(&mut self, need: &Need, procedure: &str, (me, size): (ProcessId, u32), detail: Detail) -> String {
        let peer = |peer: ProcessId| {
            let (size, ahead) = (i64::from(size.max(1)), i64::from(peer.rank) - i64::from(me.rank));
            let distance = (ahead + (size - 1) / 2).rem_euclid(size) - (size - 1) / 2;
            let is_relative = detail == Detail::Relative && peer.job == me.job;
            if is_relative { format!("rank{distance:+}") } else { self.names.one(peer) }
        };
        let scope = &need.scope.name;
        match need.event {
            Event::Members => format!("on {scope}{}", self.absentees(procedure, &need.scope).0),
            _ if detail == Detail::Call => format!("on {scope}"),
            Event::Receive { destination, tag } => {
                format!("for {} to receive tag {tag}, on {scope}", peer(destination))
            }
            Event::Message { source, tag, .. } => {
                let tag = tag.map_or("any tag".into(), |tag| format!("tag {tag}"));
                format!("for a message from {}, {tag}, on {scope}", source.map_or("any rank".into(), peer))
            }
        }
    }

    fn absentees(&mut self, procedure: &str, scope: &Scope) -> &(String, Option<ProcessId>) {
        let meeting = (procedure.to_owned(), scope.id);
        self.absent.entry((meeting.clone(), scope.members.iter().next())).or_insert_with(|| {
            let absent: Vec<_> =
                scope.members.iter().filter(|&member| !self.present.contains(&(meeting.clone(), member))).collect();
            let words = match absent.len() {
                0 => ", with every member; do their arguments agree?".into(),
                _ => format!(", without {}", self.names.many(absent.iter().copied())),
            };
            (words, absent.into_iter().find(|member| self.waiting.contains(member)))
        })
    }

    fn near_miss(&self, process: ProcessId, need: &Need) -> Option<String> {
        let Event::Message { source: wanted, tag: wanted_tag, near_miss: Some(near_miss) } = &need.event else {
            return None;
        };
        let Unmatched { source, tag, other_scope } = near_miss;
        let sent = format!("{} sent tag {tag}", self.names.one(*source));
        let waits = format!("{} waits", self.names.one(process));
        Some(match (other_scope, wanted.filter(|wanted| wanted != source)) {
            (Some(scope), _) if *scope == need.scope.name => format!("{sent} on {scope}; {waits} on another"),
            (Some(scope), _) => format!("{sent} on {scope}; {waits} on {}", need.scope.name),
            (None, Some(wanted)) => format!("{sent}; {waits} for {}", self.names.one(wanted)),
            (None, None) => format!("{sent}; {waits} for tag {}", (*wanted_tag)?),
        })
    }
}
