//! Tests the registration cache on this host under each allocator, and verbs in a guest that has soft-RoCE.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result};
use tern_procedures::Interface;

use crate::command::{self, capture, cargo, cc};
use crate::install::{Build, Layout};
use crate::test::{Tally, compile};

const PACKAGES: [&str; 5] = ["libibverbs-dev", "libjemalloc2", "libmimalloc2.0", "libtcmalloc-minimal4", "hpcc"];
const MIMALLOC: &str = "MIMALLOC_DECOMMIT_DELAY=0 MIMALLOC_SEGMENT_DECOMMIT_DELAY=0 MIMALLOC_PAGE_RESET=1";

/// A name, the settings that make it give memory back at once, and the arguments of the test.
const ALLOCATORS: [(&str, &[&str], &str); 6] = [
    ("changes", &[], "changes"),
    ("glibc", &["MALLOC_MMAP_THRESHOLD_=65536"], "churn 1000000"),
    ("jemalloc", &["LD_PRELOAD=libjemalloc.so.2 MALLOC_CONF=dirty_decay_ms:0,muzzy_decay_ms:0"], "churn 1000000"),
    ("mimalloc", &["LD_PRELOAD=libmimalloc.so.2", MIMALLOC], "churn 1000000"),
    ("tcmalloc", &["LD_PRELOAD=libtcmalloc_minimal.so.4 TCMALLOC_AGGRESSIVE_DECOMMIT=1"], "churn 1000000"),
    ("dlopen", &[MIMALLOC], "churn 100000 libmimalloc.so.2"),
];

const OWN_PROGRAMS: [&str; 5] = ["one_buffer", "freed_block", "long_messages", "finalize_with_events", "broken_path"];
const CHAPTERS: [&str; 4] = ["point_to_point", "collectives", "onesided", "threads"];
/// It takes more memory than the guest has.
const TOO_LARGE: &str = "point_to_point/huge";

/// `wanted` are the starts of tests' names.
pub fn run(debug: bool, is_short: bool, wanted: &[String]) -> Result<()> {
    let mut tally = Tally::default();
    crate::outside::store()?.packages(&PACKAGES)?;
    let wants = |name: &str| wanted.is_empty() || wanted.iter().any(|start| name.starts_with(start));
    if wants("header") {
        let test = test_program(&["--package=tern-transport", "--lib"])?;
        tally.count("header", capture(Command::new(test).args(["--ignored", "the_header_agrees"])).map(drop));
    }
    for (name, settings, arguments) in ALLOCATORS.into_iter().filter(|(name, ..)| wants(&format!("churn/{name}"))) {
        let mut test = Command::new("env");
        test.args(settings.iter().flat_map(|it| it.split(' '))).args(["timeout", "300"]);
        test.arg(test_program(&["--package=tern-pinning", "--test=staleness"])?).args(arguments.split(' '));
        tally.count(&format!("churn/{name}"), command::run(&mut test));
    }
    if wanted.is_empty() || wanted.iter().any(|start| !start.starts_with("churn") && start != "header") {
        tally.count("the guest", in_guest(debug, is_short, wanted));
    }
    tally.finish()
}

/// Builds a Rust test, and gives its path.
fn test_program(which: &[&str]) -> Result<PathBuf> {
    let said = capture(cargo().args(["test", "--no-run", "--message-format=json"]).args(which))?;
    let path = said.rsplit_once("\"executable\":\"").and_then(|(_, rest)| rest.split('"').next());
    Ok(path.context("cargo has named no program")?.into())
}

fn in_guest(debug: bool, is_short: bool, wanted: &[String]) -> Result<()> {
    // Debian's hpcc is built for Open MPI.
    let (interface, tests) = (Interface::Openmpi, crate::root().join("tests"));
    let build = Build { debug, interfaces: vec![interface] };
    let (prefix, programs) = (build.artefacts().join("prefix"), build.artefacts().join("rdma-tests"));
    build.install(&prefix)?;
    let build_one = |source: &Path, name: &str| compile(source, None, interface, &prefix, &programs.join(name));
    OWN_PROGRAMS.iter().try_for_each(|name| build_one(&tests.join(format!("rdma/{name}.c")), name))?;
    let mut chapters = Vec::new();
    for chapter in CHAPTERS {
        for source in crate::test::sources(&tests.join("c").join(chapter))? {
            let name = format!("{chapter}/{}", source.file_stem().context("it has a name")?.display());
            let text = fs::read_to_string(&source)?;
            let most_ranks = text.split([';', '\n']).next().and_then(|ranks| ranks.split(' ').next_back());
            if name != TOO_LARGE {
                build_one(&source, &name)?;
                chapters.push(format!("{name} {}\n", most_ranks.context("it gives no ranks")?));
            }
        }
    }
    fs::write(programs.join("chapters"), chapters.concat())?;
    if !is_short {
        fs::copy(test_program(&["--package=tern-transport", "--test=frames", "--release"])?, programs.join("frames"))?;
        let (mut report, layout) = (cc(), Layout::of(interface));
        report.args(["-shared", "-fPIC", "-I"]).arg(prefix.join(layout.include)).arg("-I").arg(tests.join("c"));
        report.arg(tests.join("rdma/report.c")).arg(prefix.join("lib").join(layout.soname));
        capture(report.arg("-o").arg(programs.join("report")))?;
    }
    let mut guest = Command::new(tests.join("rdma/guest"));
    guest.arg(tests.join("rdma/suite")).args([prefix, programs]).arg(if is_short { "short" } else { "long" });
    command::run(guest.args(wanted).current_dir(crate::root()))
}
