//! Turns the ranks' profiles into a summary, a page and a trace.

use std::collections::BTreeMap;
use std::fmt::Write as _;
use std::fs::{self, File};
use std::io::{self, BufWriter, Write};
use std::path::{Path, PathBuf};

use serde_json::{Value, json};
use tern_launcher::symbols::Symbols;
use tern_pmi::observation::{Cost, Profile};

use crate::Failure;

const PAGE: &str = include_str!("profile.html");
const ROWS_PRINTED: usize = 8;
/// The pictures group neighbouring ranks so as to have no more rows than this.
const MOST_ROWS: usize = 256;
const COLUMNS: usize = 400;

pub struct Report {
    ranks: BTreeMap<u32, Rank>,
    /// Costliest first.
    calls: Vec<(String, Cost)>,
    sites: Vec<(String, Cost)>,
    /// From the Unix epoch.
    start: u64,
    duration: u64,
}

struct Rank {
    profile: Profile,
    /// For each of the profile's calls.
    sites: Vec<String>,
    total: Cost,
}

impl Rank {
    /// The time outside MPI. Threads' calls add up, so that there may be none.
    fn working(&self) -> u64 {
        self.profile.duration.saturating_sub(self.total.time)
    }
}

fn seconds(nanoseconds: u64) -> f64 {
    nanoseconds as f64 / 1e9
}

fn size(bytes: u64) -> String {
    let unit = bytes.max(1).ilog(1024);
    let number = bytes as f64 / 1024_f64.powi(unit as i32);
    let places = usize::from(number < 10.0 && number.fract() > 0.0);
    format!("{number:.places$} {}", ["B", "KiB", "MiB", "GiB", "TiB", "PiB", "EiB"][unit as usize])
}

fn costliest_first(costs: BTreeMap<String, Cost>) -> Vec<(String, Cost)> {
    let mut costs = Vec::from_iter(costs);
    costs.sort_by_key(|(_, cost)| std::cmp::Reverse(cost.time));
    costs
}

impl Report {
    /// There is at least one profile.
    pub fn new(profiles: BTreeMap<u32, Profile>, symbols: &mut Symbols) -> Self {
        let start = profiles.values().map(|profile| profile.start).min().unwrap_or(0);
        let end = profiles.values().map(|profile| profile.start + profile.duration).max().unwrap_or(0);
        let (mut calls, mut all_sites) = (BTreeMap::<_, Cost>::new(), BTreeMap::<_, Cost>::new());
        let mut add_up = |profile: Profile| {
            let (mut sites, mut total) = (Vec::new(), Cost::default());
            for (origin, cost) in &profile.calls {
                let site = crate::observations::describe(origin, symbols);
                *calls.entry(origin.call.clone()).or_default() += *cost;
                *all_sites.entry(site.clone()).or_default() += *cost;
                total += *cost;
                sites.push(site);
            }
            Rank { profile, sites, total }
        };
        let ranks = profiles.into_iter().map(|(rank, profile)| (rank, add_up(profile))).collect();
        Self { ranks, calls: costliest_first(calls), sites: costliest_first(all_sites), start, duration: end - start }
    }

    fn sum(&self, of: impl Fn(&Rank) -> u64) -> u64 {
        self.ranks.values().map(of).sum()
    }

    fn percent(&self, time: u64) -> f64 {
        100.0 * time as f64 / self.sum(|rank| rank.profile.duration).max(1) as f64
    }

    fn headlines(&self) -> [String; 2] {
        let (count, mean) = (self.ranks.len(), self.sum(Rank::working) / self.ranks.len() as u64);
        let (slowest, most) = self.ranks.iter().max_by_key(|(_, rank)| rank.working()).expect("there is a rank");
        [
            format!(
                "{count} ranks ran for {:.3} s, {:.1}% of it in MPI and {:.1}% waiting for late ranks",
                seconds(self.duration),
                self.percent(self.sum(|rank| rank.total.time)),
                self.percent(self.sum(|rank| rank.total.waiting)),
            ),
            format!(
                "Imbalance: rank {slowest} worked longest outside MPI, {:.3} s, which is {:.2} times the mean",
                seconds(most.working()),
                most.working() as f64 / mean.max(1) as f64,
            ),
        ]
    }

    /// A heading and rows, whose first cell is a name.
    fn table(&self, title: &str, costs: &[(String, Cost)]) -> Vec<Vec<String>> {
        let row = |(name, cost): &(String, Cost)| {
            let [time, waiting] = [cost.time, cost.waiting].map(|time| format!("{:.3}", seconds(time)));
            let share = format!("{:.1}", self.percent(cost.time));
            vec![name.clone(), cost.calls.to_string(), time, share, waiting, size(cost.bytes)]
        };
        let heading = [title, "Calls", "Seconds", "% of run", "Waiting", "Sent"].map(String::from).to_vec();
        [heading].into_iter().chain(costs.iter().map(row)).collect()
    }

    fn sizes(&self) -> Vec<Vec<String>> {
        let counts = (0..=u64::BITS).map(|bits| (bits, self.sum(|rank| rank.profile.sizes[bits as usize])));
        let row = |(bits, count): (u32, u64)| {
            let name = bits.checked_sub(1).map_or("empty".into(), |power| format!("from {}", size(1 << power)));
            vec![name, count.to_string()]
        };
        let heading = vec!["Message size".into(), "Messages".into()];
        [heading].into_iter().chain(counts.filter(|&(_, count)| count > 0).map(row)).collect()
    }

    fn tables(&self, most: usize) -> [Vec<Vec<String>>; 3] {
        let top = |title, costs: &[_]| self.table(title, &costs[..costs.len().min(most)]);
        [top("Call", &self.calls), top("Call site", &self.sites), self.sizes()]
    }

    pub fn summary(&self) -> String {
        let mut text = format!("profile: {}", self.headlines().join("\n"));
        for table in self.tables(ROWS_PRINTED).iter().filter(|table| table.len() > 1) {
            let width = table.iter().map(|row| row[0].chars().count()).max().unwrap_or(0);
            text.push('\n');
            for row in table {
                _ = write!(text, "\n  {:width$}", row[0]);
                row[1..].iter().for_each(|cell| _ = write!(text, " {cell:>10}"));
            }
        }
        text + "\n"
    }

    /// Gives the paths of the page and the trace.
    pub fn write(&self, name: &Path) -> Result<[PathBuf; 2], Failure> {
        let [page, trace] = [".html", ".json"]
            .map(|ending| PathBuf::from_iter([[name.as_os_str(), ending.as_ref()].join("".as_ref())]));
        let failure =
            |path: &Path, error: io::Error| Failure::from(error).of(&format!("cannot write {}", path.display()));
        // No text of the program's can then end the script element that holds the data.
        let data = self.page_data().to_string().replace('<', "\\u003c");
        fs::write(&page, PAGE.replacen("DATA", &data, 1)).map_err(|error| failure(&page, error))?;
        self.write_trace(&trace).map_err(|error| failure(&trace, error))?;
        Ok([page, trace])
    }

    fn page_data(&self) -> Value {
        let targets = self.ranks.values().flat_map(|rank| &rank.profile.traffic).map(|(to, _)| to);
        let size = self.ranks.keys().chain(targets).max().map_or(1, |&last| last as usize + 1);
        let (group, column) = (size.div_ceil(MOST_ROWS), self.duration.div_ceil(COLUMNS as u64).max(1));
        let rows = size.div_ceil(group);
        let (mut traffic, mut timeline) = (vec![vec![0; rows]; rows], vec![vec![[0.0; 3]; COLUMNS]; rows]);
        for (&number, Rank { profile, .. }) in &self.ranks {
            let row = number as usize / group;
            profile.traffic.iter().for_each(|&(to, bytes)| traffic[row][to as usize / group] += bytes);
            let stretches = profile.timeline.iter().copied().chain(std::iter::repeat([0; 2]));
            for (begin, [in_mpi, waiting]) in (0..profile.duration).step_by(profile.stretch as usize).zip(stretches) {
                let length = profile.stretch.min(profile.duration - begin);
                let begin = profile.start - self.start + begin;
                for index in begin / column..(begin + length).div_ceil(column) {
                    let overlap = (begin + length).min((index + 1) * column) - begin.max(index * column);
                    let parts = [length.saturating_sub(in_mpi), in_mpi - waiting, waiting];
                    for (sum, part) in timeline[row][index as usize].iter_mut().zip(parts) {
                        *sum += 100.0 * overlap as f64 / (column * group as u64) as f64 * part as f64 / length as f64;
                    }
                }
            }
        }
        let percents = |row: &Vec<[f64; 3]>| Vec::from_iter(row.iter().map(|cell| cell.map(|part| part.round() as u8)));
        json!({
            "headlines": self.headlines(),
            "tables": self.tables(usize::MAX),
            "ranks": size,
            "group": group,
            "seconds": seconds(self.duration),
            "traffic": traffic,
            "timeline": Vec::from_iter(timeline.iter().map(percents)),
        })
    }

    /// In Chrome's trace event format, whose times are microseconds.
    fn write_trace(&self, path: &Path) -> io::Result<()> {
        let mut file = BufWriter::new(File::create(path)?);
        let mut separator = "[";
        let mut write = |event: Value| writeln!(file, "{}{event}", std::mem::replace(&mut separator, ","));
        for (&number, Rank { profile, sites, .. }) in &self.ranks {
            let name = match profile.shortest_event {
                0 => format!("rank {number}"),
                shortest => format!("rank {number} (calls of at least {:.1} µs)", shortest as f64 / 1e3),
            };
            // Perfetto takes process 0 for the kernel's idle task.
            let pid = number + 1;
            write(json!({"ph": "M", "name": "process_name", "pid": pid, "args": {"name": name}}))?;
            for event in &profile.events {
                let [start, time] = [profile.start - self.start + event.start, event.time].map(|it| it as f64 / 1e3);
                let (name, site) = (&profile.calls[event.call as usize].0.call, &sites[event.call as usize]);
                write(json!({
                    "ph": "X", "name": name, "pid": pid, "tid": event.thread, "ts": start, "dur": time,
                    "args": {"site": site},
                }))?;
            }
        }
        writeln!(file, "]")?;
        file.flush()
    }
}
