//! The library takes no more than it must, says when it lacks something, and leaves nothing behind.

use anyhow::{Result, ensure};

use super::{Cases, Rig};

const VALGRIND: &str = "valgrind -q --error-exitcode=9 --leak-check=full --default-suppressions=no";

pub fn add(cases: &mut Cases) {
    cases.add_for_each_transport("residue/plain", |rig| rig.succeeds_silently("mpiexec -n 3 tidy plain"));
    cases.add_for_each_transport("residue/valgrind", |rig| {
        rig.succeeds_silently(&format!(
            "mpiexec -n 2 {VALGRIND} --show-leak-kinds=all --errors-for-leak-kinds=all tidy checked"
        ))
    });
    cases.add("residue/valgrind-launcher", |rig| {
        rig.succeeds_silently(&format!("{VALGRIND} mpiexec -n 2 tidy plain"))?;
        let ending = rig.start(&format!("{VALGRIND} mpiexec -n 2 deadlocks tag"))?.wait()?;
        ending.require(ending.status.code() == Some(1) && !ending.output.contains("=="), "only the report")
    });
    cases.add_for_each_transport("residue/address-sanitizer", |rig| {
        rig.compile("tidy", &["-fsanitize=address"], &rig.folder.join("sanitized"))?;
        // With many bits of randomness in addresses, older sanitizers crash on starting.
        rig.succeeds_silently("mpiexec -n 2 setarch -R ./sanitized checked")
    });
    for way in ["denied", "denied-late", "children", "idle"] {
        cases.add_for_each_transport(&format!("guest/{way}"), move |rig| {
            rig.succeeds_silently(&format!("mpiexec -n 2 guest {way}"))
        });
    }
    for way in ["short", "long", "collective", "window", "last"] {
        cases.add_for_each_transport(&format!("flood/{way}"), move |rig| {
            rig.succeeds_silently(&format!("mpiexec -n 2 floods {way}"))
        });
    }
    cases.add_for_each_transport("limit/descriptors", |rig| {
        // A call for which there is no descriptor is tried again until the time is out.
        sweep(
            rig,
            (0..32).map(|room| format!("TERN_TCP_TIMEOUT_SECONDS=1 mpiexec -n 3 limits descriptors {room}")),
            "ulimit -n",
        )
    });
    cases.add_for_each_transport("limit/addresses", |rig| {
        let rooms = (1..24).map(|step| step * step * 256).chain([1 << 20]);
        sweep(rig, rooms.map(|room| format!("mpiexec -n 3 limits addresses {room}")), "ulimit -v")
    });
    cases.add("limit/memory", |rig| rig.start("mpiexec -n 2 limits memory 4096")?.wait()?.says("ulimit -d"));
    cases.add("limit/launcher", |rig| {
        sweep(rig, (4..48).map(|most| format!("prlimit --nofile={most} mpiexec -n 3 true")), "ulimit -Hn")
    });
}

/// Each line has more room than the last. The first fails and the last succeeds, and each failure names the limit.
fn sweep(rig: &Rig, lines: impl Iterator<Item = String>, limit: &str) -> Result<()> {
    let mut successes = Vec::new();
    for line in lines {
        let ending = rig.start(&line)?.wait()?;
        ending.is_silent_success().or_else(|_| ending.says(limit))?;
        successes.push(ending.status.success());
    }
    ensure!((successes.first(), successes.last()) == (Some(&false), Some(&true)), "the successes are {successes:?}");
    Ok(())
}
