//! Fortran and C++ programs, built with Tern and with Debian's MPIs; programs that insist on another MPI; the examples.

use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Result, ensure};

use super::Outside;
use super::job::Bench;
use crate::command::{capture, cargo};

/// What `examples/heat.*` print on any number of ranks.
pub const HEAT: &str = "after 1037 steps the middle is at 0.210472576229";

pub fn run(outside: &mut Outside) {
    outside.test("fortran/sections", sections);
    for origin in ["tern", "portable", "mpich", "openmpi"] {
        for (module, option) in [("mpi", "-UF08"), ("mpi_f08", "-DF08")] {
            outside.test(&format!("fortran/{origin}/{module}"), |bench| {
                let source = crate::root().join("tests/fortran/conversions.F90");
                let program = build(
                    bench,
                    origin,
                    &source,
                    &[option, &format!("-DORIGIN_{origin}"), "-O2", "-ffree-line-length-none"],
                )?;
                bench.job(Some(3), 60, program).succeeds()?.has(1, "right")
            });
        }
    }
    for origin in ["mpich", "openmpi"] {
        outside.test(&format!("cxx/{origin}"), |bench| says_hello(bench, &build(bench, origin, &hello("cc"), &[])?));
        outside.test(&format!("redirect/{origin}"), |bench| redirect(bench, origin));
    }
    outside.test("redirect/unknown", unknown_abi);
    outside.test("rust/c-library", rust_with_c_library);
    for language in ["c", "f90", "rs"] {
        outside.test(&format!("examples/heat.{language}"), |bench| heat(bench, language));
    }
}

pub fn hello(suffix: &str) -> PathBuf {
    crate::root().join("tests/project/hello").with_extension(suffix)
}

pub fn says_hello(bench: &Bench, program: &Path) -> Result<()> {
    bench.job(Some(2), 60, program).succeeds()?.has(1, "2 ranks on Tern")
}

fn script(bench: &Bench, name: &str, body: &str) -> Result<PathBuf> {
    let path = bench.folder.join(name);
    fs::write(&path, format!("#!/bin/sh\n{body}\n"))?;
    fs::set_permissions(&path, fs::Permissions::from_mode(0o755))?;
    Ok(path)
}

fn system_libraries() -> String {
    format!("/usr/lib/{}-linux-gnu", std::env::consts::ARCH)
}

/// Builds with Tern; with Tern for a compiler that it does not know to be gfortran; or with one of Debian's MPIs.
fn build(bench: &Bench, origin: &str, source: &Path, options: &[&str]) -> Result<PathBuf> {
    bench.store.packages(&["gfortran"])?;
    let (wrapper, compiler, libraries) = match source.extension().and_then(|suffix| suffix.to_str()) {
        Some("c") => ("mpicc", "cc", &[][..]),
        Some("cc") => ("mpicxx", "c++", &["mpi_cxx"][..]),
        _ => ("mpifort", "gfortran", &["mpi_usempif08", "mpi_usempi_ignore_tkr", "mpi_mpifh"][..]),
    };
    let mut command;
    if origin == "openmpi" {
        let lib = openmpi_headers(bench)?.join(&system_libraries()[1..]);
        command = Command::new(compiler);
        command.args(
            ["openmpi/include", "fortran/gfortran-mod-15/openmpi"].map(|it| format!("-I{}", lib.join(it).display())),
        );
        command
            .arg("-Wl,--no-as-needed")
            .args(libraries.iter().chain(&["mpi"]).map(|name| format!("-l:lib{name}.so.40")));
    } else if origin == "mpich" {
        bench.store.packages(&["libmpich-dev", "mpich"])?;
        command = Command::new(format!("{wrapper}.mpich"));
        command.arg("-Wl,--no-as-needed");
    } else {
        command = Command::new(bench.prefix.join("bin").join(wrapper));
        if origin == "portable" {
            script(bench, "stranger", "[ \"$1\" = --version ] || exec gfortran \"$@\"")?;
            command.arg("-fc=./stranger");
        }
    }
    capture(command.args(options).arg(source).args(["-o", "program"]).current_dir(bench.folder))?;
    Ok(bench.folder.join("program"))
}

/// Unpacked and not installed, which would change what the system's `mpicc` is.
fn openmpi_headers(bench: &Bench) -> Result<PathBuf> {
    bench.store.packages(&["libopenmpi3"])?;
    bench.store.folder("libopenmpi-dev", |folder| {
        let unpack = "apt-get download libopenmpi-dev && dpkg-deb --extract libopenmpi-dev*.deb .";
        capture(Command::new("sh").args(["-c", unpack]).current_dir(folder)).map(drop)
    })
}

fn sections(bench: &Bench) -> Result<()> {
    let program = build(bench, "tern", &crate::root().join("tests/fortran/sections.f90"), &["-O2"])?;
    for (ranks, settings) in
        [(1, None), (3, None), (3, Some(("TERN_TRANSPORTS", "tcp"))), (2, Some(("TERN_CHECK", "on")))]
    {
        bench.job(Some(ranks), 60, &program).with(|command| command.envs(settings)).succeeds()?.has(1, "right")?;
    }
    Ok(())
}

/// The program has a `DT_RPATH` that leads to its own MPI, as conda's have.
fn redirect(bench: &Bench, origin: &str) -> Result<()> {
    bench.store.packages(&["libjemalloc2"])?;
    let system = system_libraries();
    let rpath = format!("-Wl,--disable-new-dtags,-rpath,{system}");
    let program = build(bench, origin, &hello("f90"), &[&rpath])?;
    let account = capture(Command::new(bench.prefix.join("bin/tern-info")).arg("--json").arg(&program))?;
    let account: serde_json::Value = serde_json::from_str(&account)?;
    let are_terns = |list: &str, wanted| {
        let libraries = account[list].as_array().filter(|libraries| !libraries.is_empty());
        let is_terns =
            |library: &serde_json::Value| library["path"].as_str().map(|it| Path::new(it).starts_with(bench.prefix));
        libraries.is_some_and(|libraries| libraries.iter().all(|library| is_terns(library) == Some(wanted)))
    };
    let abi = account["abi"].as_str().map(|name| name.replace(' ', "").to_lowercase());
    ensure!(
        are_terns("under_mpiexec", true) && are_terns("by_itself", false) && abi.as_deref() == Some(origin),
        "{account}"
    );

    says_hello(bench, &program)?;
    says_hello(bench, &script(bench, "wrapper", &format!("LD_LIBRARY_PATH={system} exec ./program"))?)?;
    says_hello(bench, &script(bench, "allocator", "LD_PRELOAD=libjemalloc.so.2 exec ./program")?)?;
    build(bench, origin, &hello("c"), &[&rpath, "-shared", "-fPIC"])?;
    let plugin = "exec python3 -c 'import ctypes; ctypes.CDLL(\"./program\").main(0, None)'";
    says_hello(bench, &script(bench, "plugin", plugin)?)
}

fn unknown_abi(bench: &Bench) -> Result<()> {
    let steps = "cc -shared -xc /dev/null -Wl,-soname,libmpi.so.20 -o libmpi.so.20 && echo 'int main() {}' | \
                 cc -xc - -Wl,--no-as-needed,-rpath,$PWD,./libmpi.so.20 -o old && \
                 echo 'int ompi_mpi_init; int main() {}' | cc -xc - -o whole";
    capture(Command::new("sh").args(["-c", steps]).current_dir(bench.folder))?;
    let launch = |program: &str, redirect: &str| {
        let mut mpiexec = Command::new(bench.prefix.join("bin/mpiexec"));
        let output =
            mpiexec.args(["-n", "1", program]).env("TERN_REDIRECT", redirect).current_dir(bench.folder).output()?;
        anyhow::Ok((output.status.success(), String::from_utf8(output.stderr)?))
    };
    let (succeeded, said) = launch("./old", "on")?;
    ensure!(!succeeded && said.contains("libmpi.so.20 (Tern has no such ABI"), "it said {said:?}");
    ensure!(launch("./old", "off")? == (true, String::new()), "the other MPI was not allowed");
    let (_, said) = launch("./whole", "on")?;
    ensure!(said.contains("cannot run on Tern: Open MPI is linked into it"), "it said {said:?}");
    Ok(())
}

/// The library is linked to Tern's, whose state must stay unused.
fn rust_with_c_library(bench: &Bench) -> Result<()> {
    let library = build(bench, "tern", &crate::root().join("tests/project/shared.c"), &["-shared", "-fPIC"])?;
    fs::rename(library, bench.folder.join("libshared.so"))?;
    let options = ["build", "--workspace", "--features=tern-mpi/c-abi", "--example=shared"];
    capture(cargo().args(options).env("LIBRARY_PATH", bench.folder))?;
    let job = bench.job(Some(2), 60, crate::target().join("debug/examples/shared"));
    job.with(|command| command.env("LD_LIBRARY_PATH", bench.folder)).succeeds()?.has(4, "the sum is 42")
}

pub fn rust_example() -> Result<PathBuf> {
    capture(cargo().args(["build", "--workspace", "--example=heat"]))?;
    Ok(crate::target().join("debug/examples/heat"))
}

fn heat(bench: &Bench, language: &str) -> Result<()> {
    let program = if language == "rs" {
        rust_example()?
    } else {
        build(bench, "tern", &crate::root().join("examples/heat").with_extension(language), &["-O2"])?
    };
    for ranks in [1, 5] {
        let job = bench.job(Some(ranks), 120, &program);
        if language == "rs" { job.without_library() } else { job }.succeeds()?.has(1, HEAT)?;
    }
    Ok(())
}
