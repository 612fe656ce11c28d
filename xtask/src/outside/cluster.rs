//! Jobs on several hosts, under each launcher. `tests/cluster/lab` makes the hosts.

use std::fs;
use std::path::PathBuf;
use std::process::Command;

use anyhow::Result;

use super::job::{Bench, Job, Lab};
use super::{Outside, programs};
use crate::command::{capture, cc};

/// Each starts two ranks on each of two hosts.
const LAUNCHERS: [(&str, &str, &str); 6] = [
    ("ssh", "2 ipv4", "mpiexec -host n1:2,n2:2"),
    ("salloc", "2 slurm", "salloc -N2 --ntasks-per-node=2 mpiexec"),
    ("pmi2", "2 slurm", "srun --mpi=pmi2 -K -N2 --ntasks-per-node=2"),
    ("pmix", "2 slurm", "srun --mpi=pmix -K -N2 --ntasks-per-node=2"),
    ("hydra", "2 ipv4", "mpiexec.hydra -launcher-exec /run/lab/bin/ssh -hosts n1:2,n2:2 -n 4"),
    ("mpirun", "2 ipv4", "mpirun.openmpi --allow-run-as-root --mca oob_tcp_if_include 10.77.0.0/24 -H n1:2,n2:2"),
];

const CUT: &str = "ip link set link2 down";
const KILL: &str = "ip link set link2 down; kill -KILL $(ip netns pids n2)";

pub fn run(outside: &mut Outside) {
    let mut test = |name: &str, hosts, launcher, body: &dyn Fn(&Bench<'_>) -> Result<()>| {
        outside.test(name, |bench| {
            let software = software(bench)?;
            body(&Bench { lab: Some(Lab { software: &software, hosts, launcher }), ..*bench })
        });
    };
    for (name, hosts, launcher) in LAUNCHERS {
        test(&format!("reduce/{name}"), hosts, launcher, &|bench| reduce(bench, 4, 2, ""));
        test(&format!("abort/{name}"), hosts, launcher, &|bench| {
            let output = job(bench, 4, &["2", "abort"])?.ends(false)?;
            output.require(output.0.contains("rank 3") && !output.0.contains("lab:"), "no clean abort")
        });
        test(&format!("lammps/{name}"), hosts, launcher, &|bench| programs::lammps(bench, Some(4)));
        test(&format!("hpcc/{name}"), hosts, launcher, &|bench| programs::hpcc(bench, 2, 2));
    }
    test("reduce/ipv6", "2 ipv6", "mpiexec -host n1:2,n2:2", &|bench| reduce(bench, 4, 2, ""));
    test("reduce/login", "2 ipv4", "mpiexec -host n1,login,n2 -n 7", &|bench| reduce(bench, 7, 3, ""));
    let many = format!("mpiexec -ppn 12 -host {}", (1..=16).map(|n| format!("n{n}")).collect::<Vec<_>>().join(","));
    test("many", "16 ipv4", &many, &|bench| reduce(bench, 192, 16, ""));
    test("spawn", "3 ipv4", "mpiexec -host n1:2,n2:2,n3 -n 4", &|bench| reduce(bench, 4, 2, "spawn"));
    test("deadlock", "2 ipv4", "mpiexec -host n1:2,n2:2", &|bench| {
        job(bench, 4, &["2", "deadlock"])?.ends(false)?.has(1, "ranks 0-3: MPI_Ssend")
    });
    test("refusal/none", "2 slurm", "srun --mpi=none -N2", &|bench| {
        let output = job(bench, 2, &["2"])?.ends(false)?;
        output.has(2, "--mpi=pmi2,")
    });
    test("refusal/unreachable", "2 ipv4", "mpiexec -host n1,10.77.0.99", &|bench| {
        let output = job(bench, 0, &["2"])?.ends(false)?;
        output.has(1, "cannot start mpiexec on host 10.77.0.99:")?;
        output.has(0, "lab:")
    });
    for (name, damage) in [("cut", CUT), ("killed", KILL)] {
        test(&format!("lost/{name}"), "2 ipv4", "", &|bench| lose_host(bench, damage));
    }
    // Over TCP, MPICH's own MPI_Finalize can hang: a rank flushes to peers that have stopped making progress.
    test("serve/mpich/hosts", "2 ipv4", "mpiexec -host n1:2,n2:2", &|bench| {
        let output = mpich_job(bench, "UCX_TLS=self,tcp")?.args(&["2", "quit"]).ends(false)?;
        output.has(1, "4 ranks on 2 hosts")?;
        output.require(output.0.contains("MPI_Abort") && !output.0.contains("time limit"), "no clean abort")
    });
    test("serve/mpich/host", "2 ipv4", "mpiexec -host n2:4", &|bench| {
        mpich_job(bench, "UCX_TLS=self,sm")?.args(&["1"]).succeeds()?.has(1, "4 ranks on 1 hosts")
    });
    test("serve/pmi2", "2 ipv4", "mpiexec -host n1:2,n2:2", &serve_pmi2);
}

/// Daemons are unpacked and not installed, so that none starts outside the lab.
fn software(bench: &Bench) -> Result<PathBuf> {
    const UNPACK: &str = r#"
        mkdir -p usr/lib usr/bin usr/sbin && ln -s usr/lib usr/bin usr/sbin .
        wanted=$(apt-get -s install --reinstall --no-install-recommends "$@" | awk '/^Inst/ { print $2 }')
        apt-get -qq -o APT::Sandbox::User=root download $wanted
        for deb in *.deb; do dpkg-deb --fsys-tarfile "$deb" | tar x --keep-directory-symlink; rm "$deb"; done
        for daemon in slurmctld slurmd slurmstepd; do ln -s $daemon-wlm usr/sbin/$daemon; done"#;
    bench.store.packages(&["iproute2", "openssh-client", "mpich", "libmpich-dev", "openmpi-bin"])?;
    bench.store.folder("cluster", |folder| {
        let packages = "openssh-server slurmctld slurmd slurm-client munge libpmix-dev libpmi2-0 libpmi2-0-dev";
        capture(Command::new("sh").args(["-ec", UNPACK, "sh"]).args(packages.split(' ')).current_dir(folder)).map(drop)
    })
}

fn compile(bench: &Bench, compiler: &mut Command, name: &str) -> Result<PathBuf> {
    let program = bench.folder.join(name);
    let source = crate::root().join(format!("tests/cluster/{name}.c"));
    capture(compiler.arg(source).arg("-o").arg(&program))?;
    Ok(program)
}

fn hosts_program(bench: &Bench) -> Result<PathBuf> {
    compile(bench, &mut Command::new(bench.prefix.join("bin/mpicc")), "hosts")
}

fn job<'a>(bench: &'a Bench, ranks: usize, arguments: &[&str]) -> Result<Job<'a>> {
    Ok(bench.job(Some(ranks), 90, hosts_program(bench)?).args(arguments))
}

fn reduce(bench: &Bench, ranks: usize, hosts: usize, mode: &str) -> Result<()> {
    job(bench, ranks, &[&hosts.to_string(), mode])?.succeeds()?.has(1, &format!("{ranks} ranks on {hosts} hosts"))
}

fn lose_host(bench: &Bench, damage: &str) -> Result<()> {
    let script = format!(
        "(until [ -e streaming ]; do sleep 0.1; done; {damage}) &
        TERN_TCP_TIMEOUT_SECONDS=2 exec {} -host n1,n2 {} 2 stream",
        bench.prefix.join("bin/mpiexec").display(),
        hosts_program(bench)?.display(),
    );
    fs::write(bench.folder.join("script"), script)?;
    let output = bench.job(Some(2), 60, "sh").args(&["script"]).ends(false)?;
    let names_peer = |line: &str| {
        line.starts_with("mpiexec: rank 0 on host n1:") && line.contains("rank 1") && line.contains("10.77.0.2")
    };
    output.require(output.0.lines().any(names_peer) && !output.0.contains("lab:"), "no clean end that names the peer")
}

/// Tern's library is kept away, and the program must load none of the prefix's.
fn mpich_job<'a>(bench: &'a Bench, transports: &str) -> Result<Job<'a>> {
    let program = compile(bench, &mut Command::new("mpicc.mpich"), "hosts")?;
    let settings = ["-u", "LD_LIBRARY_PATH", "-u", "LD_AUDIT", "-u", "LD_DEBUG", transports, "UCX_NET_DEVICES=eth0"];
    Ok(bench.job(Some(0), 60, "env").args(&settings).args(&[&program]))
}

fn serve_pmi2(bench: &Bench) -> Result<()> {
    let usr = software(bench)?.join("usr");
    let library = usr.join(format!("lib/{}-linux-gnu/libpmi2.so", std::env::consts::ARCH));
    let program =
        compile(bench, cc().arg("-I").arg(usr.join("include")).arg("-Wl,--no-as-needed").arg(library), "pmi2")?;
    bench.job(Some(0), 60, program).succeeds()?.has(4, "(vector,(0,2,2))")
}
