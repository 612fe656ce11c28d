//! The ways in which users get Tern, and the build tools that must then find it.

use std::path::{Path, PathBuf};
use std::process::Command;
use std::{env, fs};

use anyhow::{Context, Result, ensure};

use super::Outside;
use super::job::Bench;
use super::languages::{HEAT, hello, says_hello};
use crate::command::{capture, cargo};

/// Each tool, its packages, and how it builds `tests/project`.
const TOOLS: [(&str, &[&str], &str); 4] = [
    ("cmake", &["cmake"], "cmake . && make"),
    (
        "meson",
        &["meson"],
        "meson setup built && meson compile -C built && cp built/hello-c built/hello-cc built/hello-f90 .",
    ),
    ("autotools", &["autoconf", "automake", "autoconf-archive"], "aclocal && autoconf && ./configure && make"),
    ("pkg-config", &["pkg-config"], "mpifort -show && make -f pkg-config.mk"),
];

pub fn run(outside: &mut Outside) {
    for (name, packages, steps) in TOOLS {
        outside.test(&format!("build/{name}"), |bench| build_project(bench, packages, steps));
    }
    outside.test("build/rsmpi", rsmpi);
    outside.test("install/wheel", wheel);
    outside.test("install/git", |bench| {
        let url = format!("git+file://{}", crate::root().display());
        in_fresh_venv(bench, &["--config-settings=profile=debug", &url])
    });
    outside.test("install/cargo", cargo_install);
}

/// Runs a shell in the test's folder, with the prefix's programs first in `PATH`.
fn shell(bench: &Bench, steps: &str) -> Result<String> {
    let mut shell = Command::new("sh");
    shell.env("PATH", format!("{}/bin:{}", bench.prefix.display(), env::var("PATH")?));
    capture(
        shell.env("PKG_CONFIG_PATH", bench.prefix.join("lib/pkgconfig")).args(["-c", steps]).current_dir(bench.folder),
    )
}

/// With a prefix that has been moved to a path with spaces.
fn build_project(bench: &Bench, packages: &[&str], steps: &str) -> Result<()> {
    bench.store.packages(&[packages, &["gfortran"]].concat())?;
    let prefix = bench.folder.join("a moved prefix");
    capture(Command::new("cp").arg("--archive").arg(bench.prefix).arg(&prefix))?;
    capture(Command::new("cp").arg("--recursive").arg(crate::root().join("tests/project/.")).arg(bench.folder))?;
    let bench = Bench { prefix: &prefix, ..*bench };
    shell(&bench, steps)?;
    for program in ["hello-c", "hello-cc", "hello-f90"] {
        // By itself, a program shows which MPI the tool found, and that it can find it again.
        let said = shell(&bench, &format!("ldd {program} && ./{program}"))?;
        ensure!(said.contains("a moved prefix/") && said.ends_with("1 ranks on Tern\n"), "{program} said {said}");
        says_hello(&bench, &bench.folder.join(program))?;
    }
    Ok(())
}

fn rsmpi(bench: &Bench) -> Result<()> {
    bench.store.packages(&["libclang-dev"])?;
    let manifest = format!(
        "[package]\nname = 'hello'\nedition = '2024'\n[[bin]]\nname = 'hello'\npath = '{}'\n[workspace]\n\
         [dependencies]\nmpi = {{ version = '=0.8.2', default-features = false }}\n[profile.dev]\ndebug = false\n",
        hello("rs").display()
    );
    fs::write(bench.folder.join("Cargo.toml"), manifest)?;
    shell(bench, "cargo build --target-dir target")?;
    says_hello(bench, &bench.folder.join("target/debug/hello"))
}

/// Where the builds from git go. The checkout's own folder would be spoilt by their paths, and they can share a folder
/// only for one commit, because cargo takes its own clones never to change.
fn clones_target() -> Result<PathBuf> {
    let commit = capture(Command::new("git").args(["rev-parse", "HEAD"]).current_dir(crate::root()))?;
    let all = crate::target().join("clones");
    let folder = all.join(commit.trim());
    if !folder.exists() {
        super::store::empty(&all)?;
    }
    Ok(folder)
}

fn new_venv(folder: &Path) -> Result<Command> {
    capture(Command::new("python3").args(["-m", "venv"]).arg(folder))?;
    Ok(Command::new(folder.join("bin/pip")))
}

fn wheel(bench: &Bench) -> Result<()> {
    let pip = bench.store.venv("pip", |pip| pip.arg("pip"))?.join("bin/pip");
    capture(Command::new(pip).args(["wheel", "--wheel-dir=wheels"]).arg(crate::root()).current_dir(bench.folder))?;
    let wheel = fs::read_dir(bench.folder.join("wheels"))?.next().context("pip has made no wheel")??.path();
    let wheel = wheel.to_string_lossy();
    ensure!(wheel.contains("-py3-none-manylinux_2_"), "the wheel is {wheel}");
    in_fresh_venv(bench, &[&wheel])
}

/// Installs outside the checkout, and runs programs in three languages with no variable set.
fn in_fresh_venv(bench: &Bench, arguments: &[&str]) -> Result<()> {
    bench.store.packages(&["gfortran"])?;
    let scratch = tempfile::tempdir()?;
    let (prefix, examples) = (scratch.path().canonicalize()?.join("a venv"), crate::root().join("examples"));
    let mut pip = new_venv(&prefix)?;
    pip.args(["install", "--no-compile", "mpi4py==4.1.2", "numpy"]).args(arguments);
    capture(pip.env("CARGO_TARGET_DIR", clones_target()?))?;
    let (bench, python) = (Bench { prefix: &prefix, ..*bench }, prefix.join("bin/python"));
    bench.job(Some(4), 120, &python).args(&[examples.join("heat.py")]).succeeds()?.has(1, HEAT)?;
    let alone = capture(Command::new(python).arg(examples.join("heat.py")))?;
    ensure!(alone.trim_end() == HEAT, "without mpiexec, it said {alone:?}");
    for (wrapper, source) in [("mpicc", "heat.c"), ("mpifort", "heat.f90")] {
        capture(Command::new(prefix.join("bin").join(wrapper)).arg(examples.join(source)).current_dir(bench.folder))?;
        bench.job(Some(4), 120, "./a.out").succeeds()?.has(1, HEAT)?;
    }
    Ok(())
}

fn cargo_install(bench: &Bench) -> Result<()> {
    let mut install = cargo();
    install.args(["install", "--locked", "--debug", "--git", &format!("file://{}", crate::root().display()), "--root"]);
    capture(install.arg(bench.folder).env("CARGO_TARGET_DIR", clones_target()?))?;
    ensure!(!bench.folder.join("bin/mpicc").exists(), "it has installed a wrapper that cannot work");
    let bench = Bench { prefix: bench.folder, ..*bench };
    bench.job(Some(3), 120, super::languages::rust_example()?).without_library().succeeds()?.has(1, HEAT)
}
