//! Adds up where a rank's time goes, in memory that does not grow with the length of the run.

use std::collections::BTreeMap;
use std::ops::Range;
use std::time::{Duration, Instant, SystemTime};

use rustc_hash::FxHashMap;
use tern_pmi::observation::{Cost, Event, Profile};
use tern_pmi::{Job, JobId};

use crate::Operation;
use crate::operation::Kind;
use crate::reporter::{Place, Reporter};

/// When the timeline is this long, its stretches double.
const STRETCHES: usize = 512;
const FIRST_STRETCH: u64 = 10_000;
/// The trace of a whole job has about this many events at most. When a rank has its share, it keeps the longer half.
const EVENTS_IN_JOB: usize = 200_000;
const EVENTS_IN_RANK: Range<usize> = 64..20_000;

pub struct Profiler {
    job: JobId,
    start: Instant,
    indices: FxHashMap<Place, u32>,
    calls: Vec<(Place, Cost)>,
    traffic: BTreeMap<u32, u64>,
    most_events: usize,
    /// The fields that need no conversion.
    profile: Profile,
}

thread_local! {
    static THREAD: u32 = rustix::thread::gettid().as_raw_pid() as u32;
}

fn nanoseconds(time: Duration) -> u64 {
    time.as_nanos() as u64
}

impl Profiler {
    pub fn new(job: &Job) -> Self {
        tern_messaging::time_idleness();
        let start = SystemTime::UNIX_EPOCH.elapsed().map_or(0, nanoseconds);
        Self {
            job: job.id,
            start: Instant::now(),
            indices: FxHashMap::default(),
            calls: Vec::new(),
            traffic: BTreeMap::new(),
            most_events: (EVENTS_IN_JOB / job.size as usize).clamp(EVENTS_IN_RANK.start, EVENTS_IN_RANK.end),
            profile: Profile { start, sizes: vec![0; 65], stretch: FIRST_STRETCH, ..Profile::default() },
        }
    }

    /// Gives the number of bytes that the operation sends.
    pub fn add_messages(&mut self, operation: &Operation) -> u64 {
        let mut total = 0;
        for part in &operation.outgoing {
            let bytes = part.data.len() as u64;
            total += bytes;
            if !matches!(operation.kind, Kind::Collective(_)) {
                self.profile.sizes[(u64::BITS - bytes.leading_zeros()) as usize] += 1;
            }
            if let Some(to) = part.peer.map(|peer| operation.scope.peers.process(peer)).filter(|to| to.job == self.job)
            {
                *self.traffic.entry(to.rank).or_default() += bytes;
            }
        }
        total
    }

    pub fn add_call(&mut self, place: Place, span: Range<Instant>, idle: Duration, bytes: u64) {
        let [start, end] = [span.start, span.end].map(|time| nanoseconds(time - self.start));
        let (time, waiting) = (end - start, nanoseconds(idle).min(end - start));
        let call = *self.indices.entry(place).or_insert_with(|| {
            self.calls.push((place, Cost::default()));
            self.calls.len() as u32 - 1
        });
        self.calls[call as usize].1 += Cost { calls: 1, time, waiting, bytes };
        add_to_timeline(&mut self.profile, start..end, waiting);
        add_event(&mut self.profile, Event { call, thread: THREAD.with(|id| *id), start, time }, self.most_events);
    }

    pub fn finish(self, reporter: &mut Reporter) -> Profile {
        Profile {
            duration: nanoseconds(self.start.elapsed()),
            calls: self.calls.into_iter().map(|(place, cost)| (reporter.origin(place), cost)).collect(),
            traffic: self.traffic.into_iter().collect(),
            ..self.profile
        }
    }
}

/// The waiting counts as the first part of the call.
fn add_to_timeline(Profile { timeline, stretch, .. }: &mut Profile, span: Range<u64>, waiting: u64) {
    while span.end / *stretch >= STRETCHES as u64 {
        let sum = |pair: &[[u64; 2]]| [0, 1].map(|kind| pair.iter().map(|times| times[kind]).sum());
        (*timeline, *stretch) = (timeline.chunks(2).map(sum).collect(), 2 * *stretch);
    }
    timeline.resize(timeline.len().max((span.end / *stretch) as usize + 1), [0; 2]);
    for index in span.start / *stretch..=span.end / *stretch {
        let within = |end: u64| end.min((index + 1) * *stretch).saturating_sub(span.start.max(index * *stretch));
        let [in_mpi, waited] = &mut timeline[index as usize];
        (*in_mpi, *waited) = (*in_mpi + within(span.end), *waited + within(span.start + waiting));
    }
}

fn add_event(Profile { events, shortest_event, .. }: &mut Profile, event: Event, most: usize) {
    if events.len() == most {
        *shortest_event = events.select_nth_unstable_by_key(most / 2, |event| event.time).1.time + 1;
        events.retain(|event| event.time >= *shortest_event);
    }
    events.extend(Some(event).filter(|event| event.time >= *shortest_event));
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_long_run_keeps_its_totals_and_its_longest_calls_in_bounded_memory() {
        let mut profile = Profile { stretch: FIRST_STRETCH, ..Profile::default() };
        let (mut start, mut totals, times) = (0, [0; 2], (0..100_000).map(|call| call * 7919 % 100_003 * 50));
        for time in times.clone() {
            add_to_timeline(&mut profile, start..start + time, time / 3);
            add_event(&mut profile, Event { call: 0, thread: 0, start, time }, 100);
            (start, totals) = (start + time + 1000, [totals[0] + time, totals[1] + time / 3]);
        }
        assert!(profile.timeline.len() <= STRETCHES && (20..=100).contains(&profile.events.len()));
        assert_eq!([0, 1].map(|kind| profile.timeline.iter().map(|times| times[kind]).sum::<u64>()), totals);
        assert_eq!(profile.events.len(), times.filter(|&time| time >= profile.shortest_event).count());
    }
}
