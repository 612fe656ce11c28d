//! Many jobs, for the faults that strike once in thousands.

use std::collections::BTreeSet;
use std::fs;
use std::path::{Path, PathBuf};
use std::sync::Mutex;
use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use rustix::process::{Pid, Signal, kill_process};

use super::job::eventually;
use super::{Rig, SHARED_MEMORY, TCP, in_parallel};
use crate::install::Build;
use crate::test::Tally;

const TRANSPORTS: [&str; 4] = [SHARED_MEMORY, SHARED_MEMORY, TCP, "TERN_PRETEND_NODES=2"];
const SHORT_FORM_DIVISOR: u32 = 20;
/// Not demanded of the short form, which must pass on a busy machine.
const LONGEST_ENDING: Duration = Duration::from_secs(2);

/// Runs the job with a seed, and gives the time that counts.
type Trial = fn(&Rig, u32) -> Result<Duration>;

pub fn run(build: &Build, prefix: Option<PathBuf>, is_short: bool) -> Result<()> {
    let (rig, mut tally) = (Rig::new(build, prefix, "soak", &["soak"])?, Tally::default());
    let (rig, shared_files) = (rig.within("jobs")?, files_in(Path::new("/dev/shm"))?);
    let stages: [(&str, u32, usize, Trial, bool); 3] = [
        ("jobs of 192 ranks", 200, 1, |rig, seed| finishes(rig, 192, seed, 0), false),
        ("jobs of 4 ranks with delays", 10_000, 4, |rig, seed| finishes(rig, 4, seed, 3000), false),
        ("jobs killed", 1000, 2, is_killed, !is_short),
    ];
    for (name, count, at_once, trial, is_timed) in stages {
        let count = if is_short { count / SHORT_FORM_DIVISOR } else { count };
        let slowest = Mutex::new(Ok(Duration::ZERO));
        let worst = || slowest.lock().expect("no thread panics");
        in_parallel(at_once, (0..count).take_while(|_| worst().is_ok()), |seed| {
            let outcome = trial(&Rig { transport: TRANSPORTS[seed as usize % TRANSPORTS.len()], ..rig.clone() }, seed);
            let mut worst = worst();
            if let Ok(longest) = *worst {
                *worst = outcome.map(|time| time.max(longest));
            }
        });
        let outcome = slowest.into_inner()?.and_then(|time| {
            println!("        the slowest took {time:.2?}");
            ensure!(!is_timed || time <= LONGEST_ENDING, "that is more than {LONGEST_ENDING:?}");
            let left = [files_in(&rig.folder)?, &files_in(Path::new("/dev/shm"))? - &shared_files];
            ensure!(left.iter().all(BTreeSet::is_empty), "files are left: {left:?}");
            Ok(())
        });
        tally.count(&format!("{count} {name}"), outcome);
    }
    tally.finish()
}

fn files_in(folder: &Path) -> Result<BTreeSet<PathBuf>> {
    fs::read_dir(folder)?.map(|entry| Ok(entry?.path())).collect()
}

fn finishes(rig: &Rig, ranks: usize, seed: u32, longest_delay: u32) -> Result<Duration> {
    let (start, rounds) = (Instant::now(), 1 + seed % 3);
    let ending = rig.start(&format!("mpiexec -n {ranks} soak {seed} {longest_delay} {rounds}"))?.wait()?;
    ending.require(ending.status.success() && ending.output == "finished\n".repeat(ranks), "every rank to finish")?;
    Ok(start.elapsed())
}

/// The live processes that have `mark` as their last argument.
fn marked(mark: &str) -> Result<Vec<Pid>> {
    let is_marked =
        |path: &PathBuf| fs::read(path.join("cmdline")).is_ok_and(|it| it.ends_with(format!("\0{mark}\0").as_bytes()));
    let pid = |path: PathBuf| Pid::from_raw(path.file_name()?.to_str()?.parse().ok()?);
    Ok(files_in(Path::new("/proc"))?.into_iter().filter(is_marked).filter_map(pid).collect())
}

/// Kills the launcher or a rank of a job that would run for ever, often while it starts. Times the end of the rest.
fn is_killed(rig: &Rig, seed: u32) -> Result<Duration> {
    let (mut random, mark) = (fastrand::Rng::with_seed(seed.into()), format!("{}-{seed}", std::process::id()));
    let job = rig.start(&format!("mpiexec -n 4 soak {seed} 300 {} {mark}", i32::MAX))?;
    let span = 1 << random.u32(11..17);
    std::thread::sleep(Duration::from_micros(random.u64(..span)));
    let victim = match random.u8(..3) {
        0 => job.pid(),
        _ => eventually("a rank", || {
            Ok(random.choice(Vec::from_iter(marked(&mark)?.into_iter().filter(|&it| it != job.pid()))))
        })?,
    };
    kill_process(victim, Signal::KILL)?;
    let (killed, ending) = (Instant::now(), job.wait()?);
    ending.require(!ending.status.success(), "a failure")?;
    eventually(&format!("the end of every process of job {seed}"), || Ok(marked(&mark)?.is_empty().then_some(())))?;
    Ok(killed.elapsed())
}
