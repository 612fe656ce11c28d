//! Tests `mpiexec --check` and `--profile` on the programs in `tests/observed/`.

use std::fs;
use std::path::Path;
use std::process::{Command, Stdio};

use anyhow::{Context, Result, ensure};
use serde_json::{Value, json};

use crate::install::Build;
use crate::test::{Tally, compile};

/// Each fault, and what the job must print. `{mark}` stands for the line of `faults.c` that has this comment.
#[rustfmt::skip]
const FAULTS: [(&str, &[&str]); 10] = [
    ("order", &["MPI_Barrier at {barrier}", "MPI_Bcast at {bcast}", "collective call 1 on MPI_COMM_WORLD, is out of order"]),
    ("root", &["MPI_Ibcast at {root}, collective call 1 on a communicator of 3 ranks", "has root 0", "has root 1"]),
    ("operation", &["MPI_Allreduce at {operation}", "applies MPI_SUM", "applies MPI_MAX"]),
    ("signature", &["MPI_Bcast at {signature}", "has blocks of 2 MPI_INT", "has blocks of 2 MPI_FLOAT"]),
    ("blocks", &[
        "rank 2: MPI_Gatherv at {blocks} sends 2 MPI_INT, which on rank 0 MPI_Gatherv at {blocks} receives as 3 MPI_INT",
        "1 finding",
    ]),
    ("types", &[
        "rank 0: MPI_Send at {sends ints} sends 5 MPI_INT with tag 0, which on rank 1 MPI_Irecv at {takes floats} \
         receives as 5 MPI_FLOAT (the first of 3000)",
        "MPI_Mrecv at {takes ints} receives as 1 MPI_INT",
        "2 findings",
    ]),
    ("buffers", &[
        "ranks 0-2: MPI_Send_init at {changed} has its send buffer changed while it is in flight, before MPI_Waitall at {waits}",
        "ranks 0-2: MPI_Iallreduce at {second receive} receives into memory that is still in use by MPI_Irecv at {first receive}",
        "2 findings",
    ]),
    ("windows", &[
        "ranks 0-2: MPI_Put at {no epoch} is erroneous: no epoch is open",
        "rank 1: MPI_Get at {outside} is erroneous: target_disp is 3",
        "2 findings",
    ]),
    ("leaks", &[
        "ranks 0-2: MPI_Type_contiguous at {datatype} makes an MPI_Datatype that is never freed",
        "ranks 0-2: MPI_Comm_dup at {communicator} makes an MPI_Comm that is never freed",
        "rank 2: MPI_Irecv at {request} makes a request that is never completed or freed",
        "rank 0: MPI_Bsend at {lost} sends 3 MPI_INT with tag 7 to rank 1, which is never received",
        "4 findings",
    ]),
    // Last, because only the first ABI waits for the proof of its deadlock.
    ("buffering", &["deadlock", "MPI_Send", "{ring}", "only thanks to buffering"]),
];

pub fn run(build: &Build, prefix: &Path, tally: &mut Tally) -> Result<()> {
    let (sources, folder) = (crate::root().join("tests/observed"), build.artefacts().join("observed"));
    let source = fs::read_to_string(sources.join("faults.c"))?;
    for (index, &interface) in build.interfaces.iter().enumerate() {
        let label = |test: &str| format!("observed/{test} {}", interface.name());
        for name in ["faults", "profiled"] {
            compile(&sources.join(format!("{name}.c")), None, interface, prefix, &folder.join(name))?;
        }
        let job = |arguments: &[&str], succeeds| job(prefix, &folder, arguments, succeeds);
        for (fault, expected) in &FAULTS[..FAULTS.len() - index.min(1)] {
            let said = job(&["--check", "./faults", fault], false);
            let has_all = |said: String| expected.iter().try_for_each(|words| has(&said, &with_lines(words, &source)));
            tally.count(&label(fault), said.and_then(has_all));
        }
        let is_silent = |said: String| said.is_empty().then_some(()).with_context(|| said);
        tally.count(&label("none"), job(&["--check", "./faults", "none"], true).and_then(is_silent));
        tally.count(&label("unchecked"), job(&["./faults", "buffering"], true).and_then(is_silent));
        let said = job(&["--profile=ring.1", "./profiled"], true);
        tally.count(&label("profile"), said.and_then(|said| check_profile(&said, &folder)));
    }
    Ok(())
}

/// Gives the standard error of a job of 3 ranks.
fn job(prefix: &Path, folder: &Path, arguments: &[&str], succeeds: bool) -> Result<String> {
    let mut job = Command::new(prefix.join("bin/mpiexec"));
    job.args(["-n", "3", "--timeout", "60"]).args(arguments).current_dir(folder).stdin(Stdio::null());
    let output = job.output()?;
    let said = String::from_utf8_lossy(&output.stderr).into_owned();
    ensure!(output.status.code() == Some((!succeeds).into()), "the job ended with {}\n{said}", output.status);
    Ok(said)
}

fn with_lines(words: &str, source: &str) -> String {
    let mark = |line: &str| Some(line.split_once("/* ")?.1.split_once(" */")?.0.to_owned());
    let marks = source.lines().zip(1..).filter_map(|(line, number)| Some((mark(line)?, number)));
    marks.fold(words.into(), |words, (mark, number)| {
        words.replace(&format!("{{{mark}}}"), &format!("faults.c:{number}"))
    })
}

fn has(said: &str, words: &str) -> Result<()> {
    ensure!(said.contains(words), "the job should have printed `{words}`:\n{said}");
    Ok(())
}

fn check_profile(said: &str, folder: &Path) -> Result<()> {
    const SITE: &str = "MPI_Sendrecv at <img src=x onerror=alert(1)>DATA.c:40";
    ["3 ranks ran for", "rank 1 worked longest", SITE].iter().try_for_each(|words| has(said, words))?;
    let page = fs::read_to_string(folder.join("ring.1.html"))?;
    ensure!(!page.contains("<img"), "a name has become markup");
    let data = page.split_once("id=\"profile\">").and_then(|(_, rest)| rest.split_once("</script>"));
    let data: Value = serde_json::from_str(data.context("the page has no data")?.0)?;
    ensure!(data["traffic"] == json!([[0, 1000, 0], [0, 0, 2000], [3000, 0, 0]]), "the traffic is {}", data["traffic"]);
    let sizes = json!([["Message size", "Messages"], ["from 64 B", "10"], ["from 128 B", "10"], ["from 256 B", "10"]]);
    ensure!(data["tables"][2] == sizes, "the sizes are {}", data["tables"][2]);
    let rows = data["tables"][1].as_array().context("there is no table")?;
    let row = rows.iter().find(|row| row[0] == SITE).context("the site has no row")?;
    ensure!(row[1] == "30" && row[5] == "5.9 KiB" && row[4] != "0.000", "the site's row is {row}");
    let trace: Vec<Value> = serde_json::from_slice(&fs::read(folder.join("ring.1.json"))?)?;
    let barriers = trace.iter().filter(|event| event["name"] == "MPI_Barrier" && event["ph"] == "X").count();
    ensure!(barriers == 30, "the trace has {barriers} barriers");
    Ok(())
}
