//! Jobs that go wrong, or look as if they had, with the programs in `tests/faults/`.

mod deadlocks;
mod job;
mod resources;
pub mod soak;

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::Mutex;
use std::time::Instant;

use anyhow::Result;

use self::job::Job;
use crate::command::capture;
use crate::install::Build;
use crate::test::Tally;

/// Most cases sleep most of the time.
const CASES_AT_ONCE: usize = 8;
const SHARED_MEMORY: &str = "TERN_TRANSPORTS=auto";
const TCP: &str = "TERN_TRANSPORTS=tcp";

type Body = Box<dyn Fn(&Rig) -> Result<()> + Send>;

#[derive(Default)]
struct Cases(Vec<(String, Body)>);

impl Cases {
    fn add(&mut self, name: impl Into<String>, body: impl Fn(&Rig) -> Result<()> + Send + 'static) {
        self.0.push((name.into(), Box::new(body)));
    }

    fn add_for_each_transport(&mut self, name: &str, body: impl Fn(&Rig) -> Result<()> + Send + Copy + 'static) {
        for (suffix, transport) in [("shm", SHARED_MEMORY), ("tcp", TCP)] {
            self.add(format!("{name}/{suffix}"), move |rig| body(&Rig { transport, ..rig.clone() }));
        }
    }
}

/// What a case works with.
#[derive(Clone)]
struct Rig {
    prefix: PathBuf,
    programs: PathBuf,
    /// The case's own.
    folder: PathBuf,
    transport: &'static str,
}

impl Rig {
    /// Installs Tern, unless a prefix is given, and builds the programs.
    fn new(build: &Build, prefix: Option<PathBuf>, name: &str, programs: &[&str]) -> Result<Self> {
        let own = build.artefacts().join("prefix");
        if prefix.is_none() {
            build.install(&own)?;
        }
        let folder = build.artefacts().join(name);
        _ = fs::remove_dir_all(&folder);
        let prefix = prefix.unwrap_or(own).canonicalize()?;
        let rig = Self { prefix, programs: folder.join("programs"), folder, transport: SHARED_MEMORY };
        fs::create_dir_all(&rig.programs)?;
        programs.iter().try_for_each(|name| rig.compile(name, &[], &rig.programs.join(name)))?;
        Ok(rig)
    }

    fn source(name: &str) -> PathBuf {
        crate::root().join(format!("tests/faults/{name}.c"))
    }

    fn compile(&self, name: &str, flags: &[&str], program: &Path) -> Result<()> {
        let mut compile = self.tool("mpicc");
        compile.args(["-g", "-Wall", "-Werror", "-pthread", "-I"]).arg(crate::root().join("tests/c")).args(flags);
        capture(compile.arg(Self::source(name)).arg("-o").arg(program)).map(drop)
    }

    fn within(&self, name: &str) -> Result<Self> {
        let folder = self.folder.join(name);
        fs::create_dir_all(&folder)?;
        Ok(Self { folder, ..self.clone() })
    }

    fn tool(&self, name: &str) -> Command {
        Command::new(self.prefix.join("bin").join(name))
    }

    /// Runs a line of the shell, which finds the programs and Tern's commands by their names.
    fn start(&self, line: &str) -> Result<Job> {
        let path = format!("{}:{}/bin:{}", self.programs.display(), self.prefix.display(), std::env::var("PATH")?);
        let mut shell = Command::new("sh");
        shell.args(["-c", &format!("exec env {} {line}", self.transport)]).env("PATH", path);
        Job::start(shell.env("TMPDIR", &self.folder).current_dir(&self.folder), line)
    }

    fn succeeds_silently(&self, line: &str) -> Result<()> {
        self.start(line)?.wait()?.is_silent_success()
    }
}

fn in_parallel<T: Send>(threads: usize, items: impl Iterator<Item = T> + Send, work: impl Fn(T) + Sync) {
    let items = Mutex::new(items);
    let next = || items.lock().expect("no thread panics").next();
    std::thread::scope(|scope| (0..threads).for_each(|_| _ = scope.spawn(|| std::iter::from_fn(next).for_each(&work))));
}

pub fn run(build: &Build, prefix: Option<PathBuf>, filter: &str) -> Result<()> {
    let rig = Rig::new(build, prefix, "faults", &["deadlocks", "floods", "guest", "limits", "patient", "tidy"])?;
    let (mut cases, tally) = (Cases::default(), Mutex::new(Tally::default()));
    deadlocks::add(&mut cases);
    resources::add(&mut cases);
    in_parallel(CASES_AT_ONCE, cases.0.into_iter().filter(|(name, _)| name.contains(filter)), |(name, body)| {
        let (start, outcome) = (Instant::now(), rig.within(&name).and_then(|rig| body(&rig)));
        tally.lock().expect("no thread panics").count(&format!("{name} ({:.1?})", start.elapsed()), outcome);
    });
    tally.into_inner()?.finish()
}
