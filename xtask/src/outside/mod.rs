//! Installs other people's programs and test suites, and runs them on Tern. See `docs/outside-suites.md`.

mod cluster;
mod installs;
mod job;
mod languages;
mod mpi4py;
mod mpich;
mod programs;
mod store;

pub use store::is_root;

use std::path::PathBuf;
use std::{env, fs};

use anyhow::{Context, Result};

use crate::install::Build;
use crate::test::Tally;
use store::Store;

pub struct Outside {
    prefix: PathBuf,
    store: Store,
    /// Holds a working folder for each test, with its output.
    runs: PathBuf,
    wanted: Vec<String>,
    tally: Tally,
}

pub fn store() -> Result<Store> {
    Store::new(&env::var_os("OUTSIDE_SUITES").map_or_else(|| crate::target().join("outside"), PathBuf::from))
}

/// Without a `prefix`, builds and installs one.
pub fn run(build: &Build, prefix: Option<PathBuf>, wanted: Vec<String>, on_cluster: bool) -> Result<()> {
    if on_cluster && !(is_root() && crate::command::capture(crate::command::isolated().arg("true")).is_ok()) {
        println!("skipped: the cluster tests need root, with the right to make namespaces");
        return Ok(());
    }
    let own = build.artefacts().join("prefix");
    if prefix.is_none() {
        build.install(&own)?;
    }
    let prefix = prefix.unwrap_or(own);
    let mut outside = Outside {
        prefix: prefix.canonicalize().with_context(|| format!("no prefix at {}", prefix.display()))?,
        store: store()?,
        runs: crate::target().join(if on_cluster { "cluster-runs" } else { "outside-runs" }),
        wanted,
        tally: Tally::default(),
    };
    if on_cluster {
        cluster::run(&mut outside);
        return outside.tally.finish();
    }
    programs::run(&mut outside);
    languages::run(&mut outside);
    installs::run(&mut outside);
    mpi4py::run(&mut outside);
    mpich::run(&mut outside);
    outside.tally.finish()
}

impl Outside {
    fn wants(&self, name: &str) -> bool {
        self.wanted.is_empty() || self.wanted.iter().any(|start| name.starts_with(start))
    }

    /// Whether any test whose name starts with `group` may be wanted.
    fn wants_some(&self, group: &str) -> bool {
        self.wants(group) || self.wanted.iter().any(|start| start.starts_with(group))
    }

    /// Runs the test, if it is wanted, in an empty folder. Only a failure's folder is kept.
    fn test(&mut self, name: &str, body: impl FnOnce(&job::Bench<'_>) -> Result<()>) {
        if !self.wants(name) {
            return;
        }
        let (folder, began) = (self.runs.join(name.replace([' ', ':'], "_")), std::time::Instant::now());
        let attempt = || {
            store::empty(&folder)?;
            body(&job::Bench { prefix: &self.prefix, store: &self.store, folder: &folder, lab: None })
                .with_context(|| format!("see {}", folder.display()))?;
            Ok(fs::remove_dir_all(&folder)?)
        };
        let outcome = attempt();
        self.tally.count(&format!("{name} ({:.1} s)", began.elapsed().as_secs_f64()), outcome);
    }
}
