//! Decides whom to ask for a snapshot, and when the answers prove a deadlock.
//!
//! A proof is two surveys, the second begun after the first has ended, in which every rank has the same [`Standing`]
//! with no doubt. All that any rank did before the first was then within its peers' reach throughout the second, in
//! which each of them looked and could not go on; and none did anything in between. So none can be the first to move.
//!
//! One rank that goes on rules a deadlock out. While there is such a *witness*, the others are left alone.

use std::collections::BTreeMap;
use std::time::{Duration, Instant};

use tern_pmi::ProcessId;
use tern_pmi::snapshot::Standing;

pub type Standings = BTreeMap<ProcessId, Option<Standing>>;

#[derive(Debug, PartialEq)]
pub enum Conclusion {
    Deadlock,
    /// Nothing has moved for long, but there is doubt.
    Stalled,
}

pub struct Proof {
    /// With its last standing.
    witness: Option<(ProcessId, Option<Standing>)>,
    /// The first of the surveys in a row that have agreed, and when it ended.
    baseline: Option<(Instant, Standings)>,
    /// `None` once a stall has been concluded, which is done once.
    patience: Option<Duration>,
}

impl Proof {
    pub fn new(patience: Duration) -> Self {
        Self { witness: None, baseline: None, patience: Some(patience) }
    }

    /// Forgets all answers. `first` is a rank to start with.
    pub fn restart(&mut self, first: Option<ProcessId>) {
        (self.witness, self.baseline) = (first.map(|process| (process, None)), None);
    }

    /// The one rank to ask next, or `None` for all.
    pub fn witness(&self) -> Option<ProcessId> {
        self.witness.map(|(process, _)| process)
    }

    fn is_overdue(&self, now: Instant) -> bool {
        self.baseline.as_ref().zip(self.patience).is_some_and(|((since, _), patience)| now - *since >= patience)
    }

    /// Takes the answers of those that [`witness`](Self::witness) named, all of whom were asked after the last call.
    pub fn hear(&mut self, standings: Standings, now: Instant) -> Option<Conclusion> {
        if let Some((process, last)) = self.witness {
            let standing = standings.get(&process).copied().flatten();
            if standing.is_none() || standing != last {
                (self.witness, self.baseline) = (Some((process, standing)), None);
            } else if self.baseline.is_none() || self.is_overdue(now) {
                self.witness = None;
            }
            return None;
        }
        let has_changed =
            |process, standing| self.baseline.as_ref().is_some_and(|(_, old)| old.get(process) != Some(standing));
        let moving = standings.iter().find(|&(process, standing)| standing.is_none() || has_changed(process, standing));
        if let Some((&process, &standing)) = moving {
            (self.witness, self.baseline) = (Some((process, standing)), None);
            return None;
        }
        if self.baseline.is_none() {
            self.baseline = Some((now, standings));
            return None;
        }
        self.witness = standings.into_iter().find(|(_, standing)| standing.is_some_and(|it| it.doubt.is_some()));
        if self.witness.is_none() {
            return Some(Conclusion::Deadlock);
        }
        self.is_overdue(now).then(|| {
            self.patience = None;
            Conclusion::Stalled
        })
    }
}

#[cfg(test)]
mod tests {
    use tern_pmi::JobId;
    use tern_pmi::snapshot::Doubt;

    use super::*;

    /// Watches 8 ranks for 200 turns of a second. Gives each conclusion with its turn, and how many questions it took.
    fn watch(standing: impl Fn(u64, u32) -> Option<Standing>) -> (Vec<(u64, Conclusion)>, usize) {
        let ranks: Vec<_> = (0..8).map(|rank| ProcessId { job: JobId(1), rank }).collect();
        let (mut proof, start) = (Proof::new(Duration::from_secs(60)), Instant::now());
        let (mut conclusions, mut questions) = (Vec::new(), 0);
        proof.restart(Some(ranks[0]));
        for turn in 0..200 {
            let asked = ranks.iter().filter(|&&it| proof.witness().is_none_or(|witness| witness == it));
            let standings: Standings = asked.map(|&it| (it, standing(turn, it.rank))).collect();
            questions += standings.len();
            conclusions.extend(proof.hear(standings, start + Duration::from_secs(turn)).map(|it| (turn, it)));
            if let Some((_, Conclusion::Deadlock)) = conclusions.last() {
                break;
            }
        }
        (conclusions, questions)
    }

    fn still(fingerprint: u64) -> Option<Standing> {
        Some(Standing { fingerprint, doubt: None })
    }

    #[test]
    fn a_deadlock_is_proved_soon_after_the_last_rank_stops() {
        assert_eq!(watch(|turn, rank| still(1).filter(|_| rank != 5 || turn >= 50)).0, [(53, Conclusion::Deadlock)]);
    }

    #[test]
    fn a_rank_that_runs_or_moves_between_surveys_is_the_only_one_asked() {
        for (conclusions, questions) in [
            watch(|_, rank| still(1).filter(|_| rank != 5)),
            watch(|turn, rank| still(if rank == 5 { turn } else { 1 })),
        ] {
            assert!(conclusions.is_empty() && questions < 220, "{conclusions:?} after {questions} questions");
        }
    }

    #[test]
    fn a_token_that_goes_round_is_no_deadlock() {
        assert_eq!(watch(|turn, rank| still((turn + u64::from(rank)) / 8)).0, []);
    }

    #[test]
    fn doubt_gives_one_stall_and_a_deadlock_when_it_ends() {
        let doubt = |turn, rank| (rank == 3 && turn < 180).then_some(Doubt::OtherThreads);
        let (conclusions, _) = watch(|turn, rank| Some(Standing { fingerprint: 1, doubt: doubt(turn, rank) }));
        assert_eq!(conclusions, [(63, Conclusion::Stalled), (183, Conclusion::Deadlock)]);
    }
}
