//! Programs that were built for other MPIs, run as they are.

use std::fs::{self, File};
use std::path::PathBuf;
use std::process::Command;

use anyhow::Result;

use super::Outside;
use super::job::{Bench, Output};
use crate::command::capture;

pub fn run(outside: &mut Outside) {
    for (rows, columns) in [(1, 2), (2, 2)] {
        outside.test(&format!("hpcc/{}", rows * columns), |bench| hpcc(bench, rows, columns));
    }
    for (name, ranks) in [("2", Some(2)), ("4", Some(4)), ("singleton", None)] {
        outside.test(&format!("lammps/{name}"), |bench| lammps(bench, ranks));
    }
    outside.test("netpipe", netpipe);
    for abi in ["mpich", "openmpi"] {
        for (program, tests) in [("xdlu", 240), ("xdllt", 432), ("xdqr", 352)] {
            outside.test(&format!("scalapack/{abi}/{program}"), |bench| scalapack(bench, abi, program, tests));
        }
        outside.test(&format!("scalapack/{abi}/xFbtest"), |bench| blacs(bench, abi));
        outside.test(&format!("scalapack/{abi}/xdhseqr"), |bench| hessenberg(bench, abi));
    }
    for (part, ranks, headings) in [("MPI1", 2, 19), ("MPI1", 5, 53), ("NBC", 2, 13), ("RMA", 2, 26)] {
        outside.test(&format!("imb/{part}/{ranks}"), |bench| imb(bench, part, ranks, headings));
    }
    outside.test("hdf5", hdf5);
}

pub fn hpcc(bench: &Bench, rows: usize, columns: usize) -> Result<()> {
    bench.store.packages(&["hpcc"])?;
    let values = [("Ns", 2000), ("NBs", 80), ("Ps", rows), ("Qs", columns)];
    let example = fs::read_to_string("/usr/share/doc/hpcc/examples/_hpccinf.txt")?;
    let input = example.lines().map(|line| {
        let changed = values.iter().find(|(name, _)| line.split_whitespace().skip(1).eq([*name]));
        changed.map_or_else(|| format!("{line}\n"), |(name, value)| format!("{value} {name}\n"))
    });
    fs::write(bench.folder.join("hpccinf.txt"), input.collect::<String>())?;
    bench.job(Some(rows * columns), 600, "hpcc").succeeds()?;
    let report = Output(fs::read_to_string(bench.folder.join("hpccoutf.txt"))?);
    report.has(1, "Success=1")?;
    report.has(1, "HPL_N=2000")?;
    report.has(1, "1 tests completed and passed residual checks,")?;
    report.has(0, "FAILED")
}

pub fn lammps(bench: &Bench, ranks: Option<usize>) -> Result<()> {
    bench.store.packages(&["lammps", "lammps-examples"])?;
    let input = File::open("/usr/share/lammps/examples/melt/in.melt")?;
    let output = bench.job(ranks, 120, "lmp").with(|command| command.stdin(input)).succeeds()?;
    output.has(1, &format!("on {} procs for 250 steps", ranks.unwrap_or(1)))?;
    // Step, temperature, pair energy, molecular energy and total energy.
    output.has(1, "250 1.6645597 -4.7774327 0 -2.2812174")
}

fn netpipe(bench: &Bench) -> Result<()> {
    bench.store.packages(&["netpipe-mpich2"])?;
    let output = bench.job(Some(2), 120, "NPmpich2").args(&["-i", "-n", "20", "-u", "1048576"]).succeeds()?;
    output.has(36, "Integrity check passed")
}

fn scalapack_tests(bench: &Bench, abi: &str) -> Result<PathBuf> {
    bench.store.packages(&["scalapack-mpi-test"])?;
    Ok(format!("/usr/lib/{}-linux-gnu/scalapack/{abi}-tests", std::env::consts::ARCH).into())
}

fn scalapack(bench: &Bench, abi: &str, program: &str, tests: usize) -> Result<()> {
    let folder = scalapack_tests(bench, abi)?;
    let input = format!("{}.dat", program["xd".len()..].to_uppercase());
    fs::copy(folder.join(&input), bench.folder.join(input))?;
    let output = bench.job(Some(4), 300, folder.join(program)).succeeds()?;
    output.has(1, &format!("{tests} tests completed and passed residual checks."))?;
    output.has(1, "0 tests completed and failed residual checks.")
}

/// Intel's benchmarks check no data. They show that every call is there and completes.
fn imb(bench: &Bench, part: &str, ranks: usize, headings: usize) -> Result<()> {
    let venv = bench.store.venv("impi-rt-2021.18.1", |pip| pip.args(["--no-deps", "impi-rt==2021.18.1"]))?;
    // Away from the MPI that it comes with.
    let program = bench.folder.join("IMB");
    fs::copy(venv.join(format!("bin/IMB-{part}")), &program)?;
    let output =
        bench.job(Some(ranks), 600, program).args(&["-msglog", "0:16", "-iter", "100", "-time", "1"]).succeeds()?;
    output.has(headings, "# Benchmarking")?;
    output.has(1, "All processes entering MPI_Finalize")
}

fn hdf5(bench: &Bench) -> Result<()> {
    bench.store.packages(&["libhdf5-mpich-dev", "libhdf5-doc"])?;
    let source = capture(Command::new("zcat").arg("/usr/share/doc/libhdf5-doc/examples/ph5example.c.gz"))?;
    fs::write(bench.folder.join("example.c"), source)?;
    capture(Command::new("h5pcc.mpich").args(["-shlib", "-o", "example", "example.c"]).current_dir(bench.folder))?;
    let output = bench.job(Some(2), 120, "./example").args(&["-f", "."]).succeeds()?;
    output.has(1, "PHDF5 tests finished with no errors")
}

/// The BLACS's own tests, through their Fortran interface. The last one aborts the job on purpose.
fn blacs(bench: &Bench, abi: &str) -> Result<()> {
    let folder = scalapack_tests(bench, abi)?.join("BLACS");
    for input in ["bsbr.dat", "bt.dat", "comb.dat", "sdrv.dat"] {
        fs::copy(folder.join(input), bench.folder.join(input))?;
    }
    let output = bench.job(Some(4), 300, folder.join("xFbtest")).ends(false)?;
    // One summary for each kind of call and type of data.
    output.has(22, "0 FAILED.")?;
    output.require(output.0.matches("FAILED").count() == 22, "a test has failed")?;
    output.has(1, "DONE BLACS_GRIDEXIT")
}

fn hessenberg(bench: &Bench, abi: &str) -> Result<()> {
    let output = bench.job(Some(4), 600, scalapack_tests(bench, abi)?.join("xdhseqr")).succeeds()?;
    output.has(1, "PASSED")?;
    output.has(0, "FAILED")
}
