//! Builds, installs and tests Tern.

mod command;
mod conformance;
mod coverage;
mod example;
mod faults;
mod install;
mod instructions;
mod observed;
mod outside;
mod rdma;
mod test;

use std::path::{Path, PathBuf};
use std::process::ExitCode;

use anyhow::{Result, bail, ensure};
use pico_args::Arguments;
use tern_procedures::Interface;

use install::Build;

const USAGE: &str = "\
usage: cargo xtask install --prefix DIR [--debug] [--abi ABI] [--no-modules]
       cargo xtask example
       cargo xtask test [--debug] [--abi ABI] [FILTER]
       cargo xtask faults [--debug] [--abi ABI] [--prefix DIR] [FILTER]
       cargo xtask soak [--debug] [--abi ABI] [--prefix DIR] [--short]
       cargo xtask rdma [--debug] [--short] [NAME ...]
       cargo xtask conformance [--debug] [--abi ABI]
       cargo xtask instructions [--abi ABI]
       cargo xtask outside [--debug] [--abi ABI] [--prefix DIR] [SUITE ...]
       cargo xtask cluster [--debug] [--abi ABI] [--prefix DIR] [SUITE ...]

  --debug    build without optimisation, which is quicker
  --abi ABI  only one of mpich, standard and openmpi
  --short    a small part of the jobs
  NAME       only the RDMA tests whose name starts with this: see docs/rdma.md
  FILTER     only the C tests or faults whose path contains this, and no Rust tests
  --no-modules
             leave Fortran's modules to be built when mpifort is first used
  SUITE      only the outside tests whose name starts with this: see docs/outside-suites.md";

fn main() -> ExitCode {
    run().inspect_err(|error| eprintln!("error: {error:#}")).map_or(ExitCode::FAILURE, |()| ExitCode::SUCCESS)
}

fn run() -> Result<()> {
    let mut arguments = Arguments::from_env();
    if arguments.contains(["-h", "--help"]) {
        println!("{USAGE}");
        return Ok(());
    }
    let task = arguments.subcommand()?;
    let only = arguments.opt_value_from_fn("--abi", |name| Interface::from_name(name).ok_or("no such ABI"))?;
    let interfaces = only.map_or(Interface::ALL.to_vec(), |interface| vec![interface]);
    let build = Build { debug: arguments.contains("--debug"), interfaces };
    match task.as_deref() {
        Some("install") => {
            let prefix: PathBuf = arguments.value_from_str("--prefix")?;
            let has_modules = !arguments.contains("--no-modules");
            finish(arguments)?;
            build.install(&prefix)?;
            if has_modules {
                install::build_modules(&prefix);
            }
            Ok(())
        }
        Some("test") => {
            let filter: Option<String> = arguments.opt_free_from_str()?;
            finish(arguments)?;
            test::isolate()?;
            test::run(&build, filter.as_deref())
        }
        Some(name @ ("faults" | "soak")) => {
            let (prefix, is_short) =
                (arguments.opt_value_from_str("--prefix")?, name == "soak" && arguments.contains("--short"));
            let filter: Option<String> = if name == "faults" { arguments.opt_free_from_str()? } else { None };
            finish(arguments)?;
            test::isolate()?;
            match name {
                "faults" => faults::run(&build, prefix, &filter.unwrap_or_default()),
                _ => faults::soak::run(&build, prefix, is_short),
            }
        }
        Some("rdma") => {
            let is_short = arguments.contains("--short");
            rdma::run(build.debug, is_short, &names(arguments)?)
        }
        Some("example") => {
            finish(arguments)?;
            let prefix = target().join("tern");
            build.install(&prefix)?;
            println!("Tern is installed in {}\n{}", prefix.display(), example::run(&prefix)?.trim_end());
            Ok(())
        }
        Some("conformance") => finish(arguments).and_then(|()| conformance::run(&build)),
        Some("instructions") => finish(arguments).and_then(|()| instructions::run(&build)),
        Some(name @ ("outside" | "cluster")) => {
            let prefix = arguments.opt_value_from_str("--prefix")?;
            outside::run(&build, prefix, names(arguments)?, name == "cluster")
        }
        _ => bail!("{USAGE}"),
    }
}

fn names(mut arguments: Arguments) -> Result<Vec<String>> {
    Ok(std::iter::from_fn(|| arguments.opt_free_from_str().transpose()).collect::<Result<_, _>>()?)
}

fn finish(arguments: Arguments) -> Result<()> {
    let rest = arguments.finish();
    ensure!(rest.is_empty(), "unexpected arguments {rest:?}\n{USAGE}");
    Ok(())
}

/// The top of the repository.
fn root() -> &'static Path {
    Path::new(env!("CARGO_MANIFEST_DIR")).parent().expect("xtask is in the repository")
}

/// Where cargo builds.
fn target() -> PathBuf {
    root().join(std::env::var_os("CARGO_TARGET_DIR").unwrap_or_else(|| "target".into()))
}
