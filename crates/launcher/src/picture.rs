//! Who waits for whom in a job, on one screen.

mod names;
mod rows;

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet, HashMap};

use tern_pmi::snapshot::Snapshot;
use tern_pmi::{JobId, ProcessId};

pub use self::names::Names;
use self::rows::{Detail, Row};

/// With more lines than this, ranks fold together even if their peers or tags differ.
const MOST_EXACT_LINES: usize = 12;
const MOST_LINES: usize = 18;
const MOST_NEAR_MISSES: usize = 3;
const LONGEST_CYCLE_IN_FULL: usize = 8;

/// What is known of a rank.
pub enum Sighting {
    Answered(Snapshot),
    Silent,
    OutsideMpi,
    Ended,
    OutOfReach,
}

/// Indented lines, with no newline after the last. Ranks of other jobs than `home` are given with their job.
pub fn draw(home: JobId, ranks: &BTreeMap<ProcessId, Sighting>) -> String {
    let names = Names { home };
    let mut rows = rows::describe(names, ranks);
    rows.sort_by_key(|row| row.process.job != home);
    let cycle = find_cycle(&rows);
    let mut lines = Vec::from_iter(describe_cycle(names, &cycle));
    lines.extend(limited(fold(names, &rows, &cycle), MOST_LINES));
    lines.extend(limited(rows.iter().flat_map(|row| row.near_misses.clone()).collect(), MOST_NEAR_MISSES));
    lines.iter().map(|line| format!("  {}", printable(line))).collect::<Vec<_>>().join("\n")
}

/// Names come from the program, and must not steer a terminal.
pub fn printable(text: &str) -> String {
    text.replace(char::is_control, "?")
}

fn limited(mut lines: Vec<String>, most: usize) -> Vec<String> {
    if lines.len() > most + 1 {
        let left_out = lines.drain(most..).count();
        lines.push(format!("and {left_out} more such lines"));
    }
    lines
}

/// Follows each rank to one that it waits for. Only a rank that waits for nobody ends a walk short of a cycle.
fn find_cycle(rows: &[Row]) -> Vec<ProcessId> {
    let next: HashMap<_, _> = rows.iter().rev().filter_map(|row| Some((row.process, row.awaits?))).collect();
    let mut seen = BTreeSet::new();
    for row in rows {
        let walk = std::iter::successors(Some(row.process), |process| next.get(process).copied());
        let mut path: Vec<_> = walk.take_while(|&process| seen.insert(process)).collect();
        let closing = path.last().and_then(|last| next.get(last));
        if let Some(start) = path.iter().position(|process| Some(process) == closing) {
            return path.split_off(start);
        }
    }
    Vec::new()
}

fn describe_cycle(names: Names, cycle: &[ProcessId]) -> Option<String> {
    let mut stops: Vec<_> = cycle.iter().chain([cycle.first()?]).map(|&process| names.one(process)).collect();
    if cycle.len() > LONGEST_CYCLE_IN_FULL {
        stops.splice(3..cycle.len() - 1, [format!("({} more)", cycle.len() - 4)]);
    }
    Some(format!("cycle: {}", stops.join(" -> ")))
}

/// One line for each set of ranks in the same state, with those of the cycle first.
fn fold(names: Names, rows: &[Row], cycle: &[ProcessId]) -> Vec<String> {
    let mut popularity = HashMap::<_, usize>::new();
    for text in rows.iter().flat_map(|row| [Detail::Exact, Detail::Relative].map(|detail| row.text(detail))) {
        *popularity.entry(text).or_default() += 1;
    }
    let is_in_short_cycle = |row: &Row| cycle.len() <= LONGEST_CYCLE_IN_FULL && cycle.contains(&row.process);
    let group = |is_coarse: bool| {
        let mut groups = BTreeMap::<_, Vec<&Row>>::new();
        for row in rows {
            let (exact, relative) = (row.text(Detail::Exact), row.text(Detail::Relative));
            // A few ranks are clearer by name.
            let text = if popularity[relative] > popularity[exact].max(3) { relative } else { exact };
            let is_rare = popularity[text] * MOST_EXACT_LINES < rows.len() && !is_in_short_cycle(row);
            groups.entry(if is_coarse && is_rare { row.text(Detail::Call) } else { text }).or_default().push(row);
        }
        groups
    };
    let groups = Some(group(false)).filter(|it| it.len() <= MOST_EXACT_LINES).unwrap_or_else(|| group(true));
    let from_the_end: HashMap<_, _> = cycle.iter().rev().zip(0..).collect();
    let mut groups = Vec::from_iter(groups);
    groups.sort_by_cached_key(|(_, rows)| {
        (
            Reverse(rows.iter().filter_map(|row| from_the_end.get(&row.process)).max().copied()),
            rows[0].process.job != names.home,
            rows[0].process,
        )
    });
    let line = |(text, rows): (&str, Vec<&Row>)| {
        let time = rows.iter().filter_map(|row| row.seconds).min().map(|seconds| format!(" ({seconds} s)"));
        format!("{}: {text}{}", names.many(rows.iter().map(|row| row.process)), time.unwrap_or_default())
    };
    groups.into_iter().map(line).collect()
}

#[cfg(test)]
mod tests {
    use tern_pmi::Stack;
    use tern_pmi::snapshot::{Event, Need, Overview, Scope, Wait};

    use super::*;

    fn process(rank: u32) -> ProcessId {
        ProcessId { job: JobId(1), rank }
    }

    /// Each rank receives with the source and tag that `awaited` gives it, or has ended.
    fn picture(size: u32, awaited: impl Fn(u32) -> Option<(u32, u32)>) -> String {
        let receiving = |(source, tag)| {
            let scope = Scope { name: "deck\x1b".into(), id: None, members: Default::default() };
            let event = Event::Message { source: Some(process(source)), tag: Some(tag), near_miss: None };
            let waits = vec![Wait { stack: Stack::default(), seconds: 2, needs: vec![Need { scope, event }] }];
            let job = Overview { id: JobId(1), size, command: String::new() };
            Sighting::Answered(Snapshot { job, waits, standing: None, other_jobs: Vec::new() })
        };
        draw(
            JobId(1),
            &(0..size).map(|rank| (process(rank), awaited(rank).map_or(Sighting::Ended, receiving))).collect(),
        )
    }

    #[test]
    fn a_ring_folds_into_one_line() {
        let expected = "  cycle: rank 0 -> rank 191 -> rank 190 -> (188 more) -> rank 1 -> rank 0
  ranks 0-191: an MPI call waits for a message from rank-1, tag 5, on deck? (2 s)";
        assert_eq!(picture(192, |rank| Some(((rank + 191) % 192, 5))), expected);
    }

    #[test]
    fn the_cycle_comes_first_and_keeps_its_details() {
        let expected = "  cycle: rank 90 -> rank 70 -> rank 90
  rank 90: an MPI call waits for a message from rank 70, tag 90, on deck? (2 s)
  rank 70: an MPI call waits for a message from rank 90, tag 70, on deck? (2 s)
  ranks 0-69, 71-89, 91-99: an MPI call waits on deck? (2 s)";
        assert_eq!(picture(100, |rank| Some((if rank == 90 { 70 } else { 90 }, rank))), expected);
    }

    #[test]
    fn any_job_fits_a_screen_and_has_a_cycle_unless_a_rank_has_ended() {
        for seed in 0..100 {
            let mut random = fastrand::Rng::with_seed(seed);
            let (size, has_ended) = (random.u32(1..200), random.bool());
            let awaited: Vec<_> = (0..size).map(|_| (random.u32(..size), random.u32(..3))).collect();
            let text = picture(size, |rank| Some(awaited[rank as usize]).filter(|_| !has_ended || rank % 2 == 0));
            assert!(text.lines().count() <= 23 && (has_ended || text.starts_with("  cycle: ")), "{text}");
        }
    }
}
