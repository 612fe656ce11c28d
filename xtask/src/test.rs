//! Runs the tests: Rust's, and each C program in `tests/c/CHAPTER/` under `mpiexec` with each ABI.
//!
//! A program's first line says how: `// ranks: 1 2 5`, then optionally `; env: A=1 B=2` (one run for each `env`),
//! `; abi: mpich openmpi`, and `; fails: TEXT` if the job must fail and print that. With the first ABI it also
//! runs over TCP and on pretend nodes, unless it says `; network: no`. With `; counts: both` it is built a second
//! time, with each call turned into its `_c` form.

use std::fs;
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use anyhow::{Context, Result, bail, ensure};
use tern_procedures::Interface;

use crate::command::{self, capture, cargo, cc};
use crate::coverage;
use crate::install::{Build, Layout};

const TIME_LIMIT_SECONDS: &str = "60";
const NETWORKS: [&str; 2] = ["TERN_TRANSPORTS=tcp", "TERN_PRETEND_NODES=2"];

#[derive(Default)]
struct Plan<'a> {
    ranks: Vec<&'a str>,
    environments: Vec<&'a str>,
    interfaces: Option<&'a str>,
    failure: Option<&'a str>,
    needs_one_node: bool,
    both_counts: bool,
}

#[derive(Default)]
pub struct Tally {
    passed: usize,
    failed: usize,
}

/// Starts this program again with no network but loopback, where the system allows that, since some tests listen.
pub fn isolate() -> Result<()> {
    const MARK: &str = "XTASK_ISOLATED";
    if std::env::var_os(MARK).is_some() {
        return Ok(());
    }
    if capture(command::isolated().arg("true")).is_err() {
        println!("cannot make a network namespace, so the tests use this host's network");
        return Ok(());
    }
    command::run(cargo().args(["fetch", "--quiet"]))?;
    Err(command::isolated()
        .arg(std::env::current_exe()?)
        .args(std::env::args_os().skip(1))
        .env(MARK, "1")
        .exec()
        .into())
}

pub fn run(build: &Build, filter: Option<&str>) -> Result<()> {
    let mut tally = Tally::default();
    if filter.is_none() {
        tally.count("cargo test", command::run(cargo().args(["test", "--workspace", "--quiet"])));
        tally.count("loom", check_models());
    }
    let prefix = build.artefacts().join("prefix");
    build.install(&prefix)?;
    if filter.is_none() && build.interfaces.contains(&Interface::Mpich) {
        let is_right = |said: String| {
            ensure!(said == "4 ranks agree that pi is about 3.1415926536\n", "it printed {said:?}");
            Ok(())
        };
        tally.count("examples/pi.c", crate::example::run(&prefix).and_then(is_right));
    }
    let folder = crate::root().join("tests/c");
    let (built, mut programs) = (build.artefacts().join("c-tests"), Vec::new());
    let large_counts = build.artefacts().join("large_counts.h");
    fs::write(&large_counts, coverage::large_count_header())?;
    for source in sources(&folder)? {
        let name = source.strip_prefix(&folder)?.to_string_lossy();
        if filter.is_none_or(|filter| name.contains(filter)) {
            let text = fs::read_to_string(&source)?;
            let plan = Plan::parse(&text).with_context(|| format!("bad first line in {name}"))?;
            for &interface in build.interfaces.iter().filter(|&&interface| plan.covers(interface)) {
                for header in [None].into_iter().chain(plan.both_counts.then_some(Some(&*large_counts))) {
                    let form = if header.is_some() { "_c" } else { "" };
                    let label = format!("{name} {}{form}", interface.name());
                    let program = built.join(interface.name()).join(name.replace(".c", form));
                    match compile(&source, header, interface, &prefix, &program) {
                        Ok(()) => {
                            let on_networks = interface == build.interfaces[0] && header.is_none();
                            plan.run(&label, on_networks, &prefix, &program, &mut tally);
                            programs.push((interface, program));
                        }
                        failure => tally.count(&label, failure),
                    }
                }
            }
        }
    }
    if filter.is_none_or(|filter| "observed".contains(filter)) {
        crate::observed::run(build, &prefix, &mut tally)?;
    }
    for &interface in build.interfaces.iter().filter(|_| filter.is_none_or(str::is_empty)) {
        let programs: Vec<_> = programs.iter().filter(|it| it.0 == interface).map(|it| it.1.clone()).collect();
        let label = format!("{}: the tests call every procedure", interface.name());
        tally.count(&label, coverage::check(interface, &prefix, &programs));
    }
    tally.finish()
}

/// Has loom try every interleaving of the lock-free code's models. Its flag would spoil the usual target folder.
fn check_models() -> Result<()> {
    let mut test = cargo();
    test.args(["test", "--package=tern-system", "--package=tern-transport", "--lib", "model::"]);
    let output = capture(test.env("RUSTFLAGS", "--cfg loom").env("CARGO_TARGET_DIR", crate::target().join("loom")))?;
    ensure!(!output.contains("running 0 tests"), "a crate has no models:\n{output}");
    Ok(())
}

pub fn sources(folder: &Path) -> Result<Vec<PathBuf>> {
    let mut found = Vec::new();
    for entry in fs::read_dir(folder)? {
        let path = entry?.path();
        if path.is_dir() {
            found.extend(sources(&path)?);
        } else if path.extension().is_some_and(|extension| extension == "c") {
            found.push(path);
        }
    }
    found.sort();
    Ok(found)
}

pub fn compile(
    source: &Path,
    header: Option<&Path>,
    interface: Interface,
    prefix: &Path,
    program: &Path,
) -> Result<()> {
    fs::create_dir_all(program.parent().expect("programs are in folders"))?;
    let (layout, lib) = (Layout::of(interface), prefix.join("lib"));
    let mut compile = cc();
    compile.args(["-std=gnu11", "-g", "-Wall", "-Werror", "-pthread"]);
    compile.arg(format!("-DABI_{}", interface.name().to_uppercase()));
    compile.arg("-I").arg(prefix.join(layout.include)).arg("-I").arg(crate::root().join("tests/c"));
    compile.args(header.into_iter().flat_map(|header| [Path::new("-include"), header]));
    compile.arg(source).arg(lib.join(layout.soname)).arg(format!("-Wl,-rpath,{}", lib.display()));
    capture(compile.args(["-lm", "-ldl", "-o"]).arg(program)).map(drop)
}

impl<'a> Plan<'a> {
    fn parse(source: &'a str) -> Result<Self> {
        let line = source.lines().next().and_then(|line| line.strip_prefix("// ")).context("it is no comment")?;
        let mut plan = Self::default();
        for field in line.split("; ") {
            match field.split_once(": ") {
                Some(("ranks", counts)) => plan.ranks.extend(counts.split(' ')),
                Some(("env", settings)) => plan.environments.push(settings),
                Some(("abi", names)) if names.split(' ').all(|name| Interface::from_name(name).is_some()) => {
                    plan.interfaces = Some(names);
                }
                Some(("network", "no")) => plan.needs_one_node = true,
                Some(("counts", "both")) => plan.both_counts = true,
                Some(("fails", text)) => plan.failure = Some(text),
                _ => bail!("cannot read `{field}`"),
            }
        }
        ensure!(!plan.ranks.is_empty(), "it gives no ranks");
        if plan.environments.is_empty() {
            plan.environments.push("");
        }
        Ok(plan)
    }

    fn covers(&self, interface: Interface) -> bool {
        self.interfaces.is_none_or(|names| names.contains(interface.name()))
    }

    fn run(&self, label: &str, on_networks: bool, prefix: &Path, program: &Path, tally: &mut Tally) {
        let plain =
            self.environments.iter().flat_map(|&it| self.ranks.iter().map(move |&ranks| (it.to_owned(), ranks)));
        let most = self.ranks.last().filter(|_| on_networks && !self.needs_one_node);
        let networked =
            most.into_iter().flat_map(|&most| NETWORKS.map(|it| (format!("{it} {}", self.environments[0]), most)));
        for (environment, ranks) in plain.chain(networked) {
            let mut job = Command::new(prefix.join("bin/mpiexec"));
            job.args(["-n", ranks]).arg(program).stdin(Stdio::null()).env("MPIEXEC_TIMEOUT", TIME_LIMIT_SECONDS);
            job.current_dir(program.parent().expect("programs are in folders"));
            job.envs(environment.split(' ').filter_map(|setting| setting.split_once('=')));
            tally.count(format!("{label} -n {ranks} {environment}").trim_end(), self.judge(capture(&mut job)));
        }
    }

    fn judge(&self, outcome: Result<String>) -> Result<()> {
        match (self.failure, outcome) {
            (None, outcome) => outcome.map(drop),
            (Some(_), Ok(_)) => bail!("the job should have failed"),
            (Some(text), Err(error)) if error.to_string().contains(text) => Ok(()),
            (Some(text), Err(error)) => Err(error.context(format!("the job should have printed `{text}`"))),
        }
    }
}

impl Tally {
    /// Ends the process unless something ran and everything passed.
    pub fn finish(self) -> Result<()> {
        println!("{} passed, {} failed", self.passed, self.failed);
        if self.failed > 0 || self.passed == 0 {
            std::process::exit(1);
        }
        Ok(())
    }

    pub fn count(&mut self, label: &str, outcome: Result<()>) {
        match outcome {
            Ok(()) => {
                self.passed += 1;
                println!("ok      {label}");
            }
            Err(error) => {
                self.failed += 1;
                println!("FAILED  {label}\n{error:#}");
            }
        }
    }
}
