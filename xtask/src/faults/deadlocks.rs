//! Deadlocks are reported, correct programs are left alone, and `tern-ps` shows either.

use std::fs;
use std::time::Duration;

use anyhow::{Context, Result};
use rustix::process::{Pid, Signal, kill_process};

use super::job::Job;
use super::{Cases, Rig};

/// A proof takes about half of this. A busy machine can only make the test weaker.
const TIME_FOR_A_PROOF: Duration = Duration::from_secs(4);
/// Agents that stay on this host.
const HOSTS: &str = r#"--ssh "sh -c 'shift; exec sh -c \"exec \$*\"' sh" -host a.test,b.test,c.test"#;

/// A way of `deadlocks.c`, its ranks, and what the report says. `@name` stands for the line with that comment.
const REPORTS: [(&str, u32, &[&str]); 12] = [
    ("ring", 5, &["ranks 0-4: MPI_Recv at @receive waits for a message from rank-1, tag 5, on MPI_COMM_WORLD"]),
    (
        "tag",
        5,
        &[
            "job\nmpiexec:   cycle: rank 0 -> rank 1 -> rank 0\n",
            "rank 0: MPI_Probe at @probe waits for a message from rank 1, tag 8, on MPI_COMM_WORLD",
            "rank 1: MPI_Ssend at @ssend waits for rank 0 to receive tag 7, on MPI_COMM_WORLD",
            "ranks 2-4: MPI_Barrier at @barrier waits on MPI_COMM_WORLD, without ranks 0-1",
            "rank 1 sent tag 7; rank 0 waits for tag 8",
        ],
    ),
    ("sends", 2, &["rank 0: MPI_Send at @send waits for rank 1 to receive tag 3"]),
    ("communicator", 2, &["from any rank, tag 7", "rank 1 sent tag 7 on ocean; rank 0 waits on MPI_COMM_WORLD"]),
    ("finalize", 3, &["ranks 0, 2: MPI_Finalize", "rank 1: MPI_Barrier"]),
    (
        "requests",
        2,
        &["rank 0: MPI_Waitany", "tag 1, on MPI_COMM_WORLD; for rank 1 to receive tag 2", "rank 1: MPI_Wait "],
    ),
    ("roots", 2, &["ranks 0-1: MPI_Bcast", "do their arguments agree?"]),
    ("lengths", 2, &["rank 0: MPI_Finalize", "rank 1: MPI_Bcast"]),
    ("lock", 2, &["rank 0: MPI_Barrier", "rank 1: MPI_Win_"]),
    ("threads", 2, &["from rank 1, tag 1", "from rank 1, tag 2"]),
    ("funneled", 2, &["from rank 1, tag 2"]),
    ("spawned", 1, &["cycle: rank 0 -> rank 0 of job", "tag 4, on MPI_COMM_PARENT"]),
];

pub fn add(cases: &mut Cases) {
    for (way, ranks, words) in REPORTS {
        cases.add_for_each_transport(&format!("deadlock/{way}"), move |rig| {
            is_reported(rig, &format!("-n {ranks} deadlocks {way}"), words)
        });
    }
    cases.add("deadlock/many", |rig| is_reported(rig, "-n 192 deadlocks tag", &["ranks 2-191: MPI_Barrier"]));
    cases.add("deadlock/hosts", |rig| is_reported(rig, &format!("{HOSTS} -n 5 deadlocks tag"), REPORTS[1].2));
    cases.add("deadlock/off", |rig| {
        let job = rig.start("mpiexec -genv TERN_DEADLOCK_REPORTS off --timeout 4 -n 2 deadlocks ring")?.wait()?;
        job.says("time limit")
    });
    for way in ["slow", "polling", "generalized", "handler", "operation", "relay", "stopped", "stopped-unmet"] {
        cases.add_for_each_transport(&format!("alive/{way}"), move |rig| {
            let mut job =
                rig.start(&format!("TERN_STALL_SECONDS=1 TERN_TCP_TIMEOUT_SECONDS=2 mpiexec -n 2 patient {way}"))?;
            outlast_a_proof(rig, &mut job, "ready")?;
            go(rig)?;
            job.wait()?.is_silent_success()
        });
    }
    cases.add_for_each_transport("alive/connected", |rig| {
        let mut server = rig.start("TERN_STALL_SECONDS=1 mpiexec -n 2 patient server")?;
        outlast_a_proof(rig, &mut server, "port")?;
        let client = rig.start("mpiexec -n 1 patient client")?;
        outlast_a_proof(rig, &mut server, "ready")?;
        go(rig)?;
        server.wait()?.is_silent_success().and(client.wait()?.is_silent_success())
    });
    cases.add("stalled/thread", |rig| {
        let job = stall(rig, "-n 2 patient thread")?;
        go(rig)?;
        let ending = job.wait()?;
        ending.require(ending.status.success() && ending.output.matches("stalled").count() == 1, "one report")?;
        ending.says("rank 0: MPI_Recv").and(ending.says("rank 1: other threads"))
    });
    cases.add("stalled/debugger", |rig| {
        let job = stall(rig, "-n 1 patient debugger")?;
        kill_process(job.pid(), Signal::KILL)?;
        job.wait()?.says("rank 0: under a debugger")
    });
    cases.add("ps/mpiexec", |rig| is_shown(rig, &format!("mpiexec {HOSTS} -n 3"), "rank 2: MPI_Finalize"));
    // The ranks see only PMI's variables, as under another launcher, and `mpiexec` does not know their job's id.
    cases.add("ps/foreign", |rig| {
        is_shown(rig, "env TERN_REDIRECT=off mpiexec -n 2 env -u TERN_LAUNCHER", "rank 1: running")
    });
}

fn with_lines(program: &str, words: &str) -> Result<String> {
    let mut words = words.to_owned();
    for (line, number) in fs::read_to_string(Rig::source(program))?.lines().zip(1..) {
        if let Some((_, name)) = line.strip_suffix(" */").and_then(|line| line.split_once("/* @")) {
            words = words.replace(&format!("@{name} "), &format!("{program}.c:{number} "));
        }
    }
    Ok(words)
}

fn is_reported(rig: &Rig, arguments: &str, words: &[&str]) -> Result<()> {
    let ending = rig.start(&format!("mpiexec {arguments}"))?.wait()?;
    ending.require(ending.status.code() == Some(1) && ending.output.lines().count() < 8, "a short report")?;
    ending.says("mpiexec: deadlock")?;
    words.iter().try_for_each(|words| ending.says(&with_lines("deadlocks", words)?))
}

fn outlast_a_proof(rig: &Rig, job: &mut Job, file: &str) -> Result<()> {
    job.until(file, |_| rig.folder.join(file).exists())?;
    std::thread::sleep(TIME_FOR_A_PROOF);
    job.until("it was let go", |_| true)
}

fn go(rig: &Rig) -> Result<()> {
    if let Ok(stopped) = fs::read_to_string(rig.folder.join("stopped")) {
        kill_process(Pid::from_raw(stopped.parse()?).context("a bad pid")?, Signal::CONT)?;
    }
    Ok(fs::write(rig.folder.join("go"), "")?)
}

fn stall(rig: &Rig, arguments: &str) -> Result<Job> {
    let mut job = rig.start(&format!("TERN_STALL_SECONDS=1 mpiexec {arguments}"))?;
    job.until("a report", |output| output.contains("mpiexec: stalled"))?;
    outlast_a_proof(rig, &mut job, "ready").map(|()| job)
}

fn is_shown(rig: &Rig, launcher: &str, words: &str) -> Result<()> {
    let mark = format!("mark-{}", fastrand::u64(..));
    let mut job = rig.start(&format!("{launcher} patient slow {mark}"))?;
    let receive = with_lines("patient", "rank 0: MPI_Recv at @slow waits for a message from rank 1, tag 0")?;
    let ask = |line: &str| rig.start(line).and_then(Job::wait).map_or_else(|error| error.to_string(), |it| it.output);
    job.until("tern-ps had shown it", |_| {
        let list = ask("tern-ps");
        let mut ids = list.lines().filter(|line| line.contains(&mark)).map(|line| &line[..12]);
        ids.any(|id| [&receive, words].map(|words| ask(&format!("tern-ps {id}")).contains(words)) == [true; 2])
    })?;
    // Only root can become another user, who may have no way into the prefix.
    if fs::read_to_string("/proc/self/uid_map")?.contains("4294967295") && crate::outside::is_root() {
        let stranger = "setpriv --reuid 65534 --regid 65534 --clear-groups /proc/self/fd/3";
        let ending = rig.start(&format!("{stranger} 3<{}/bin/tern-ps", rig.prefix.display()))?.wait()?;
        ending.require(ending.status.success() && ending.output.lines().count() == 1, "an empty list")?;
    }
    go(rig)?;
    job.wait()?.is_silent_success()
}
