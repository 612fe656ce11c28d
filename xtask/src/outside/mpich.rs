//! MPICH's test suite in strict mode. Its own runner exits with 0 whatever happens, and counts a skip as a pass, so
//! this one reads the same lists and applies the same rules to each test's output. It also runs the lines that MPICH
//! itself is expected to fail.

use std::os::unix::fs::symlink;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::{env, fs, thread};

use anyhow::{Context, Result, ensure};

use super::job::Bench;
use super::{Outside, store};
use crate::command::capture;

const PACKAGE: &str = "mpich=4.3.0+really4.2.1-1";
const ARCHIVE: &str = "mpich_4.3.0+really4.2.1.orig.tar.xz";
const EXCEPTIONS: &str = include_str!("mpich-exceptions.txt");

/// Each folder with the number of its strict lines, 942 in all.
#[rustfmt::skip]
const WRITTEN: [(&str, usize); 35] = [
    ("attr", 23), ("coll", 205), ("comm", 46), ("datatype", 63), ("errhan", 8), ("group", 5), ("info", 12), ("init", 8),
    ("io", 33), ("mpi_t", 8), ("part", 35), ("pt2pt", 77), ("rma", 197), ("session", 7), ("spawn", 30), ("topo", 18),
    ("errors/attr", 1), ("errors/coll", 22), ("errors/comm", 12), ("errors/datatype", 7), ("errors/group", 9),
    ("errors/io", 3), ("errors/pt2pt", 9), ("errors/rma", 12), ("errors/session", 4), ("errors/spawn", 7),
    ("errors/topo", 1),
    ("threads/coll", 2), ("threads/comm", 12), ("threads/init", 3), ("threads/mpi_t", 1), ("threads/part", 2),
    ("threads/pt2pt", 54), ("threads/rma", 3), ("threads/spawn", 3),
];

/// The 298 lines that try generated datatypes, and take far longer.
const GENERATED: [(&str, usize); 5] = [("attr", 2), ("coll", 12), ("part", 24), ("pt2pt", 76), ("rma", 184)];

/// The 365 lines for `mpif.h`, `mpi` and `mpi_f08`.
#[rustfmt::skip]
const FORTRAN: [(&str, usize); 48] = [
    ("f77/attr", 10), ("f77/coll", 12), ("f77/comm", 2), ("f77/datatype", 12), ("f77/ext", 4), ("f77/info", 4),
    ("f77/init", 1), ("f77/io", 22), ("f77/profile", 1), ("f77/pt2pt", 15), ("f77/rma", 13), ("f77/spawn", 6),
    ("f77/topo", 3), ("errors/f77/io", 1),
    ("f90/attr", 13), ("f90/coll", 12), ("f90/comm", 2), ("f90/datatype", 19), ("f90/ext", 4), ("f90/f90types", 2),
    ("f90/info", 4), ("f90/init", 1), ("f90/io", 22), ("f90/misc", 2), ("f90/profile", 1), ("f90/pt2pt", 15),
    ("f90/rma", 13), ("f90/spawn", 8), ("f90/timer", 1), ("f90/topo", 3), ("errors/f90/io", 1),
    ("f08/attr", 12), ("f08/coll", 12), ("f08/comm", 2), ("f08/datatype", 18), ("f08/ext", 4), ("f08/info", 4),
    ("f08/init", 1), ("f08/io", 22), ("f08/misc", 3), ("f08/profile", 1), ("f08/pt2pt", 15), ("f08/rma", 13),
    ("f08/spawn", 8), ("f08/subarray", 15), ("f08/timer", 1), ("f08/topo", 4), ("errors/f08/io", 1),
];

/// A line of a test list: a program, a number of ranks, and options of the form `key=value`.
struct Line<'a> {
    program: &'a str,
    ranks: usize,
    options: Vec<(&'a str, &'a str)>,
}

pub fn run(outside: &mut Outside) {
    let suites = [
        ("mpich", "testlist", &WRITTEN[..]),
        ("mpich-dtp", "testlist.dtp", &GENERATED),
        ("mpich-fortran", "testlist", &FORTRAN),
    ];
    for (suite, list, folders) in suites {
        for &(folder, count) in folders {
            let group = format!("{suite}/{folder}/");
            if outside.wants_some(&group)
                && let Err(error) = run_list(outside, suite, folder, list, count)
            {
                outside.tally.count(&group, Err(error));
            }
        }
    }
}

fn run_list(outside: &mut Outside, suite: &str, folder: &str, list: &str, count: usize) -> Result<()> {
    let path = configured(outside)?.join(folder);
    let list = fs::read_to_string(path.join(list))?;
    let mut lines: Vec<_> = list.lines().filter_map(Line::parse).collect();
    lines.retain(|line| !line.values("strict").any(|strict| strict.eq_ignore_ascii_case("false")));
    ensure!(lines.len() == count, "its list has {} strict lines, not {count}", lines.len());

    // A program that does not build fails as a test, with the compiler's words.
    let lock = outside.store.lock("mpich-build")?;
    _ = capture(make(&outside.prefix, &path)?.arg("--keep-going"));
    drop(lock);

    let memory = gigabytes_available()?;
    for (index, line) in lines.iter().enumerate() {
        let program = format!("{folder}/{}", line.program);
        let name = format!("{suite}/{program}:{}", index + 1);
        let excuse = EXCEPTIONS.lines().find_map(|entry| entry.strip_prefix(&program)?.strip_prefix(": "));
        let too_large = line.values("mem").any(|needed| needed.parse().is_ok_and(|needed: f64| needed > memory));
        match excuse.or(too_large.then_some("it needs more memory than this machine has")) {
            Some(excuse) if outside.wants(&name) => println!("except  {name}: {excuse}"),
            _ => outside.test(&name, |bench| line.run(bench, &path)),
        }
    }
    Ok(())
}

fn configured(outside: &Outside) -> Result<PathBuf> {
    outside.store.folder("mpich-4.2.1-all", |folder| {
        outside.store.packages(&["gfortran"])?;
        store::debian_source(folder, "trixie", PACKAGE)?;
        capture(
            Command::new("tar")
                .args(["xf", ARCHIVE, "--strip-components=3", "--wildcards", "*/test/mpi"])
                .current_dir(folder),
        )?;
        let options = "--enable-strictmpi --enable-spawn --disable-cxx --disable-shared \
                       --disable-dependency-tracking CFLAGS=-O0 MPICC=mpicc MPIEXEC=mpiexec MPIF77=mpif77 MPIFC=mpifort \
                       FFLAGS=-fallow-argument-mismatch FCFLAGS=-fallow-argument-mismatch";
        capture(in_prefix("./configure", &outside.prefix, folder)?.args(options.split_whitespace()))?;
        // The generated lines spend most of their time in this library, filling and checking buffers.
        capture(make(&outside.prefix, &folder.join("dtpools"))?.arg("CFLAGS=-O2"))?;
        // The suite does not look for this itself, and its other barrier spins, which takes minutes on few cores.
        capture(make(&outside.prefix, &folder.join("util"))?.arg("CPPFLAGS=-DHAVE_PTHREAD_BARRIER_INIT")).map(drop)
    })
}

/// The suite finds `mpicc` by `PATH`, so that one copy of it serves any prefix.
fn in_prefix(program: &str, prefix: &Path, folder: &Path) -> Result<Command> {
    let mut command = Command::new(program);
    command.env("PATH", format!("{}/bin:{}", prefix.display(), env::var("PATH")?)).current_dir(folder);
    Ok(command)
}

fn make(prefix: &Path, folder: &Path) -> Result<Command> {
    let mut make = in_prefix("make", prefix, folder)?;
    make.args(["--silent", &format!("--jobs={}", thread::available_parallelism()?)]);
    Ok(make)
}

fn gigabytes_available() -> Result<f64> {
    let figures = fs::read_to_string("/proc/meminfo")?;
    let kibibytes = figures.split_whitespace().skip_while(|&word| word != "MemAvailable:").nth(1);
    Ok(kibibytes.context("/proc/meminfo lacks MemAvailable")?.parse::<f64>()? * 1024.0 / 1e9)
}

impl<'a> Line<'a> {
    fn parse(line: &'a str) -> Option<Self> {
        let mut words = line.split('#').next()?.split_whitespace();
        let (program, ranks) = (words.next()?, words.next().map_or(Ok(2), str::parse).ok()?);
        Some(Self { program, ranks, options: words.filter_map(|word| word.split_once('=')).collect() })
    }

    fn values(&self, key: &str) -> impl Iterator<Item = &'a str> {
        self.options.iter().filter(move |option| option.0 == key).map(|option| option.1)
    }

    fn run(&self, bench: &Bench, source: &Path) -> Result<()> {
        if !source.join(self.program).exists() {
            capture(make(bench.prefix, source)?.arg(self.program))?;
        }
        // Tests spawn one another by relative names.
        for entry in fs::read_dir(source)? {
            let entry = entry?;
            if entry.path().extension().is_none() {
                symlink(entry.path(), bench.folder.join(entry.file_name()))?;
            }
        }
        let usual = env::var("MPITEST_TIMEOUT");
        let seconds = self.values("timeLimit").next().or(usual.as_deref().ok()).unwrap_or("180").parse()?;
        // These lines shorten the wait with a variable of MPICH's own.
        let impatient = self.values("env").any(|setting| setting.contains("_COMM_CONNECT_TIMEOUT="));
        let job = bench.job(Some(self.ranks), seconds, format!("./{}", self.program)).with(|command| {
            command.envs(impatient.then_some(("TERN_CONNECT_TIMEOUT_SECONDS", "3")));
            command.args(self.values("arg")).envs(self.values("env").filter_map(|setting| setting.split_once('=')))
        });
        let (succeeds, expected) = match self.values("resultTest").next() {
            Some("TestErrFatal") => return job.ends(false).map(drop),
            Some("TestStatus") => (false, ""),
            _ => (true, "no errors"),
        };
        let output = job.ends(succeeds)?;
        output.require(output.0.trim().eq_ignore_ascii_case(expected), &format!("its output is not just `{expected}`"))
    }
}
