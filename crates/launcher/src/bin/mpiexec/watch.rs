//! Surveys the ranks: in search of a deadlock, and for `tern-ps`.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::time::{Duration, Instant};

use tern_launcher::picture::{self, Sighting};
use tern_pmi::protocol::Reply;
use tern_pmi::snapshot::Snapshot;
use tern_pmi::{JobId, ProcessId};

use crate::Failure;
use crate::job::{Job, Stage};
use crate::launcher::Launcher;
use crate::link::Order;
use crate::proof::{Conclusion, Proof};
use crate::questions::{Answer, Question};
use crate::server::Key;

const BETWEEN_SURVEYS: Duration = Duration::from_millis(500);
/// How long `tern-ps` is kept waiting for ranks that do not answer.
const VIEWERS_PATIENCE: Duration = Duration::from_secs(2);
/// A reply must fit its socket's buffer.
const MOST_JOBS_LISTED: usize = 256;
const LONGEST_PICTURE: usize = 16 << 10;

#[derive(Default)]
pub struct Watch {
    /// `None` if deadlocks are not looked for.
    search: Option<Search>,
    surveys: HashMap<u64, Survey>,
    surveys_begun: u64,
    /// Every job that a rank of this launcher has joined.
    pub own_jobs: HashSet<JobId>,
}

struct Search {
    proof: Proof,
    patience: Duration,
    next_turn: Instant,
    /// The ranks as they were when the proof was begun.
    roll: Vec<Member>,
}

#[derive(Clone, Copy, PartialEq)]
struct Member {
    process: ProcessId,
    host: u32,
    stage: Stage,
}

struct Survey {
    /// The `tern-ps` that it is for, the job that it asked about, and when it gets what there is.
    viewer: Option<(Key, JobId, Instant)>,
    unanswered: usize,
    answers: BTreeMap<ProcessId, Option<Snapshot>>,
}

impl Watch {
    /// `patience` is how long a job must stand still to count as stalled.
    pub fn look_for_deadlocks(&mut self, patience: Duration) {
        let next_turn = Instant::now() + BETWEEN_SURVEYS;
        self.search = Some(Search { proof: Proof::new(patience), patience, next_turn, roll: Vec::new() });
    }

    pub fn deadline(&self) -> Option<Instant> {
        let viewers = self.surveys.values().filter_map(|survey| Some(survey.viewer?.2));
        viewers.chain(self.search.as_ref().map(|search| search.next_turn)).min()
    }
}

fn active(roll: &[Member]) -> impl Iterator<Item = Member> {
    roll.iter().copied().filter(|member| member.stage == Stage::Active)
}

impl Launcher {
    fn roll(&self) -> Vec<Member> {
        let member = |job: &Job, rank| Member {
            process: job.process(rank),
            host: job.plan.placement.host_of(rank),
            stage: job.ranks[rank as usize].stage(),
        };
        self.jobs.values().flat_map(|job| (0..job.plan.size).map(move |rank| member(job, rank))).collect()
    }

    /// Does what is due.
    pub fn keep_watch(&mut self, now: Instant) {
        if self.watch.search.as_ref().is_some_and(|search| search.next_turn <= now) {
            self.search(now);
        }
        let is_over = |it: &Survey| it.unanswered == 0 || it.viewer.is_some_and(|(.., deadline)| deadline <= now);
        for (_, survey) in Vec::from_iter(self.watch.surveys.extract_if(|_, survey| is_over(survey))) {
            match survey.viewer {
                Some((key, job, _)) => {
                    let picture = format!("{:.LONGEST_PICTURE$}", self.draw(job, survey.answers));
                    self.answer(key, Ok(Reply::Picture(picture)));
                }
                None => self.judge(survey.answers, now),
            }
        }
    }

    fn search(&mut self, now: Instant) {
        let roll = self.roll();
        let Watch { search: Some(search), surveys, .. } = &mut self.watch else { return };
        search.next_turn = now + BETWEEN_SURVEYS;
        if search.roll != roll {
            search.proof.restart(active(&roll).next().map(|member| member.process));
            surveys.retain(|_, survey| survey.viewer.is_some());
            search.roll = roll;
        }
        let is_asking = surveys.values().any(|survey| survey.viewer.is_none());
        if is_asking || search.roll.iter().any(|member| member.stage == Stage::OutsideMpi) {
            return;
        }
        let witness = search.proof.witness();
        let asked: Vec<_> = active(&search.roll).filter(|it| witness.is_none_or(|only| only == it.process)).collect();
        if !asked.is_empty() {
            self.survey(asked, None);
        }
    }

    fn survey(&mut self, members: Vec<Member>, viewer: Option<(Key, JobId, Instant)>) {
        self.watch.surveys_begun += 1;
        let survey = self.watch.surveys_begun;
        self.watch.surveys.insert(survey, Survey { viewer, unanswered: members.len(), answers: BTreeMap::new() });
        for Member { process, host, .. } in members {
            let question = Question { survey, process };
            if Some(host) != self.hosts.own {
                self.tree.send(Some(host), &Order::Ask(question));
            } else if let Some(answer) = self.local.questions.ask(question) {
                self.take_answer(answer);
            }
        }
    }

    pub fn take_answer(&mut self, (question, snapshot): Answer) {
        if let Some(survey) = self.watch.surveys.get_mut(&question.survey) {
            survey.answers.insert(question.process, snapshot);
            survey.unanswered -= 1;
        }
    }

    fn judge(&mut self, answers: BTreeMap<ProcessId, Option<Snapshot>>, now: Instant) {
        let roll = self.roll();
        let Watch { search: Some(search), own_jobs, .. } = &mut self.watch else { return };
        // A process that is not this launcher's may send at any time.
        let is_closed = |snapshot: &&Snapshot| snapshot.other_jobs.iter().all(|job| own_jobs.contains(job));
        let standing = |snapshot: &Option<Snapshot>| snapshot.as_ref().filter(is_closed)?.standing;
        let standings = answers.iter().map(|(&process, snapshot)| (process, standing(snapshot))).collect();
        let conclusion = search.proof.hear(standings, now).filter(|_| search.roll == roll);
        let (Some(conclusion), seconds) = (conclusion, search.patience.as_secs()) else { return };
        let picture = self.draw(roll[0].process.job, answers);
        match conclusion {
            Conclusion::Deadlock => {
                self.watch.search = None;
                self.observations.has_deadlocked = true;
                self.fail(Failure::new(1, format!("deadlock: no rank can go on; ending the job\n{picture}")));
            }
            Conclusion::Stalled => self.local.output.say(&format!(
                "stalled: nothing has moved for {seconds} s, but that proves no deadlock; the job goes on\n{picture}"
            )),
        }
    }

    fn draw(&self, home: JobId, mut answers: BTreeMap<ProcessId, Option<Snapshot>>) -> String {
        let sight = |Member { process, stage, .. }| match stage {
            Stage::Active => (process, answers.remove(&process).flatten().map_or(Sighting::Silent, Sighting::Answered)),
            Stage::OutsideMpi => (process, Sighting::OutsideMpi),
            Stage::Ended => (process, Sighting::Ended),
        };
        picture::draw(home, &self.roll().into_iter().map(sight).collect())
    }

    pub fn list_jobs(&self) -> Reply {
        Reply::Jobs(self.jobs.values().take(MOST_JOBS_LISTED).map(Job::overview).collect())
    }

    /// The picture has all of this launcher's jobs, since they may wait for each other.
    pub fn show(&mut self, viewer: Key, job: JobId) {
        self.survey(active(&self.roll()).collect(), Some((viewer, job, Instant::now() + VIEWERS_PATIENCE)));
    }
}
