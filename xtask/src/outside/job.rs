//! Runs an outside program with no network but loopback, under a time limit, and proves which MPI it loaded.

use std::ffi::OsStr;
use std::fs::{self, File};
use std::path::Path;
use std::process::{Command, Stdio};

use anyhow::{Result, ensure};

use super::store::{self, Store};

/// What one test works with.
pub struct Bench<'a> {
    pub prefix: &'a Path,
    pub store: &'a Store,
    pub folder: &'a Path,
    pub lab: Option<Lab<'a>>,
}

/// Several hosts to run on.
#[derive(Clone, Copy)]
pub struct Lab<'a> {
    pub software: &'a Path,
    /// Their number and kind, as `tests/cluster/lab` takes them.
    pub hosts: &'a str,
    /// The words before the program, in which `mpiexec` is the prefix's.
    pub launcher: &'a str,
}

pub struct Job<'a> {
    bench: &'a Bench<'a>,
    command: Command,
    ranks: usize,
}

/// Standard output and error together.
pub struct Output(pub String);

impl Bench<'_> {
    /// With no `ranks`, the program runs without `mpiexec`.
    pub fn job(&self, ranks: Option<usize>, seconds: u32, program: impl AsRef<OsStr>) -> Job<'_> {
        let mut command = crate::command::isolated();
        if let Some(lab) = self.lab {
            command.arg(crate::root().join("tests/cluster/lab")).arg(lab.software).args(lab.hosts.split(' '));
        }
        // In case `mpiexec` does not keep its own limit.
        command.args(["timeout", "--kill-after=5", &(seconds + 10).to_string()]);
        for word in self.lab.iter().flat_map(|lab| lab.launcher.split_whitespace()) {
            command.arg(if word == "mpiexec" { self.prefix.join("bin/mpiexec") } else { word.into() });
        }
        command.args(["env", "LD_DEBUG=files", &format!("LD_DEBUG_OUTPUT={}/loader/log", self.folder.display())]);
        match ranks {
            _ if self.lab.is_some() => command.arg(format!("LD_LIBRARY_PATH={}/lib", self.prefix.display())),
            Some(ranks) => command.arg(self.prefix.join("bin/mpiexec")).args(["-n", &ranks.to_string()]),
            None => command.env("LD_LIBRARY_PATH", self.prefix.join("lib")),
        };
        command.arg(program).env("MPIEXEC_TIMEOUT", seconds.to_string()).current_dir(self.folder).stdin(Stdio::null());
        Job { bench: self, command, ranks: ranks.unwrap_or(1) }
    }
}

impl Job<'_> {
    pub fn with(mut self, change: impl FnOnce(&mut Command) -> &mut Command) -> Self {
        change(&mut self.command);
        self
    }

    pub fn args(self, arguments: &[impl AsRef<OsStr>]) -> Self {
        self.with(|command| command.args(arguments))
    }

    /// For a Rust program, which holds Tern itself.
    pub fn without_library(self) -> Self {
        Self { ranks: 0, ..self }
    }

    pub fn succeeds(self) -> Result<Output> {
        self.ends(true)
    }

    pub fn ends(mut self, in_success: bool) -> Result<Output> {
        let (logs, path) = (self.bench.folder.join("loader"), self.bench.folder.join("output"));
        store::empty(&logs)?;
        let file = File::create(&path)?;
        let status = self.command.stdout(file.try_clone()?).stderr(file).status()?;
        let output = Output(String::from_utf8_lossy(&fs::read(path)?).into());
        output.require(status.success() == in_success, &format!("the job ended with {status}"))?;

        // The loader falls back on the system's MPI in silence, so its own account is read, process by process.
        let mut loads = 0;
        for log in fs::read_dir(logs)? {
            let log = fs::read(log?.path())?;
            let log = String::from_utf8_lossy(&log);
            let libraries: Vec<_> = mpi_libraries(&log).collect();
            for library in &libraries {
                ensure!(library.canonicalize()?.starts_with(self.bench.prefix), "the job loaded {}", library.display());
            }
            loads += usize::from(!libraries.is_empty());
        }
        output.require(loads >= self.ranks, &format!("only {loads} processes loaded the prefix's library"))?;
        Ok(output)
    }
}

fn mpi_libraries(log: &str) -> impl Iterator<Item = &Path> {
    let started = log.lines().filter_map(|line| Some(Path::new(line.split_once("calling init: ")?.1)));
    started.filter(|path| path.file_name().is_some_and(|name| name.as_encoded_bytes().starts_with(b"libmpi")))
}

impl Output {
    /// An error shows the output's end.
    pub fn require(&self, condition: bool, complaint: &str) -> Result<()> {
        let lines: Vec<_> = self.0.lines().map(|line| format!("    {line:.200}")).collect();
        ensure!(condition, "{complaint}\n{}", lines[lines.len().saturating_sub(12)..].join("\n"));
        Ok(())
    }

    /// Counts lines that hold the words, however they are spaced.
    pub fn has(&self, count: usize, words: &str) -> Result<()> {
        let spaced = |line: &str| format!(" {} ", line.split_whitespace().collect::<Vec<_>>().join(" "));
        let found = self.0.lines().filter(|line| spaced(line).contains(&spaced(words))).count();
        self.require(found == count, &format!("`{words}` is on {found} lines, not {count}"))
    }
}
