//! The words for ranks.

use std::collections::BTreeSet;

use tern_pmi::{JobId, ProcessId};

const MOST_RANGES: usize = 6;

/// A rank is always given as in its job's `MPI_COMM_WORLD`.
#[derive(Clone, Copy)]
pub struct Names {
    pub home: JobId,
}

impl Names {
    pub fn one(self, process: ProcessId) -> String {
        self.many([process])
    }

    /// As in "ranks 0-3, 7".
    pub fn many(self, processes: impl IntoIterator<Item = ProcessId>) -> String {
        let sorted = Vec::from_iter(BTreeSet::from_iter(processes));
        sorted.chunk_by(|a, b| a.job == b.job).map(|ranks| self.of_one_job(ranks)).collect::<Vec<_>>().join(" and ")
    }

    fn of_one_job(self, ranks: &[ProcessId]) -> String {
        let range = |run: &[ProcessId]| match run {
            [first, .., last] => format!("{}-{}", first.rank, last.rank),
            _ => run[0].rank.to_string(),
        };
        let mut ranges: Vec<_> = ranks.chunk_by(|a, b| a.rank + 1 == b.rank).map(range).collect();
        if ranges.len() > MOST_RANGES {
            ranges.splice(MOST_RANGES - 1.., [format!("... ({} in all)", ranks.len())]);
        }
        let job = if ranks[0].job == self.home { String::new() } else { format!(" of job {}", ranks[0].job) };
        format!("{} {}{job}", if ranks.len() == 1 { "rank" } else { "ranks" }, ranges.join(", "))
    }
}
