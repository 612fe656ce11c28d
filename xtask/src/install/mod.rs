//! Makes an installation: a folder that can be moved, since nothing in it records where it is.

mod manual;

use std::fs;
use std::os::unix::fs::symlink;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result};
use tern_fortran_generator::{self as fortran, Dialect};
use tern_procedures::{Interface, generate};

use crate::command::{capture, cargo, cc, run};

/// Each of the launcher's programs, and the other names that it answers to.
const PROGRAMS: [(&str, &[&str]); 4] = [
    ("mpiexec", &["mpirun"]),
    ("mpicc", &["mpicxx", "mpic++", "mpiCC", "mpicc_abi", "mpicxx_abi", "mpifort", "mpif90", "mpif77"]),
    ("tern-info", &[]),
    ("tern-ps", &[]),
];

pub struct Build {
    pub debug: bool,
    pub interfaces: Vec<Interface>,
}

/// Where an interface's files go in the prefix.
pub struct Layout {
    pub include: &'static str,
    pub soname: &'static str,
    /// Whether `-l` finds its libraries.
    has_link_names: bool,
    /// Other names that programs know it by. A program that names a C++ library and makes only C calls needs no more.
    other_sonames: &'static [&'static str],
    /// The Fortran library, and then the other names of that.
    fortran: &'static [&'static str],
}

const OPENMPI_CXX: &str = "libmpi_cxx.so.40";

impl Layout {
    pub fn of(interface: Interface) -> Self {
        match interface {
            Interface::Mpich => Self {
                include: "include",
                soname: "libmpi.so.12",
                has_link_names: true,
                other_sonames: &["libmpich.so.12", "libmpicxx.so.12", "libmpichcxx.so.12"],
                fortran: &["libmpifort.so.12", "libmpichfort.so.12"],
            },
            Interface::Standard => Self {
                include: "include/mpi_abi",
                soname: "libmpi_abi.so.1",
                has_link_names: true,
                other_sonames: &[],
                fortran: &[],
            },
            Interface::Openmpi => Self {
                include: "include/openmpi",
                soname: "libmpi.so.40",
                has_link_names: false,
                other_sonames: &[],
                fortran: &[
                    "libmpi_mpifh.so.40",
                    "libmpi_usempi.so.40",
                    "libmpi_usempi_ignore_tkr.so.40",
                    "libmpi_usempif08.so.40",
                ],
            },
        }
    }
}

impl Build {
    pub fn artefacts(&self) -> PathBuf {
        crate::target().join(if self.debug { "debug" } else { "release" })
    }

    pub fn install(&self, prefix: &Path) -> Result<()> {
        let mut build = cargo();
        build.args(["build", "--package=tern-launcher", "--features=wrappers", "--package=tern-fortran"]);
        build.args((!self.debug).then_some("--release"));
        run(build.args(self.interfaces.iter().map(|interface| format!("--package=tern-abi-{}", interface.name()))))?;
        for (program, other_names) in PROGRAMS {
            let built = self.artefacts().join(program);
            replace(&prefix.join("bin").join(program), |path| Ok(fs::copy(&built, path).map(drop)?))?;
            for name in other_names {
                replace(&prefix.join("bin").join(name), |path| Ok(symlink(program, path)?))?;
            }
        }
        for &interface in &self.interfaces {
            self.install_interface(interface, prefix)?;
        }
        install_redirector(&prefix.join("lib"))?;
        if self.interfaces.contains(&Interface::Mpich) {
            install_build_files(prefix)?;
        }
        manual::install(prefix)
    }

    fn install_interface(&self, interface: Interface, prefix: &Path) -> Result<()> {
        let (layout, lib, name) = (Layout::of(interface), prefix.join("lib"), interface.name());
        write(&prefix.join(layout.include).join("mpi.h"), &generate::header(interface))?;
        let inputs =
            self.inputs(&format!("exports-{name}.ld"), &generate::linker_script(interface), &format!("abi_{name}"))?;
        self.link(&lib, layout.soname, cc().args(inputs))?;
        if let Some(soname) = layout.fortran.first() {
            let inputs = self.inputs(&format!("fortran-{name}.ld"), &fortran::linker_script(interface), "fortran")?;
            self.link(
                &lib,
                soname,
                cc().args(inputs).arg(lib.join(layout.soname)).args([NEIGHBORS, "-Wl,-init,tern_start"]),
            )?;
        }
        if interface == Interface::Openmpi {
            let mut compile = cc();
            compile.args(["-O2", "-fPIC", NEIGHBORS, "-I"]).arg(prefix.join(layout.include));
            self.link(
                &lib,
                OPENMPI_CXX,
                compile.arg(crate::root().join("crates/abi-openmpi/cxx.c")).arg(lib.join(layout.soname)),
            )?;
        }
        for (soname, others) in [(&layout.soname, layout.other_sonames)].into_iter().chain(layout.fortran.split_first())
        {
            if layout.has_link_names {
                let link_name = soname.trim_end_matches(|it: char| it == '.' || it.is_ascii_digit());
                replace(&lib.join(link_name), |path| Ok(symlink(soname, path)?))?;
            }
            // An empty library that needs the real one: however the files are copied, a process has the state once.
            for name in others {
                replace(&lib.join(name), |path| {
                    let mut link = cc();
                    link.args([
                        "-shared",
                        "-nostdlib",
                        "-Wl,--no-as-needed",
                        NEIGHBORS,
                        &format!("-Wl,-soname,{name}"),
                    ]);
                    run(link.arg(lib.join(soname)).arg("-o").arg(path))
                })?;
            }
        }
        Ok(())
    }

    /// A linker script, and the static library of one of Tern's crates.
    fn inputs(&self, name: &str, script: &str, package: &str) -> Result<[PathBuf; 2]> {
        write(&self.artefacts().join(name), script)?;
        Ok([name, &format!("libtern_{package}.a")].map(|name| self.artefacts().join(name)))
    }

    fn link(&self, lib: &Path, soname: &str, link: &mut Command) -> Result<()> {
        link.args(["-shared", &format!("-Wl,-soname,{soname}")]);
        // Unloading the library would pull the code from under its threads.
        link.args(["-Wl,-z,nodelete,-z,defs,-z,relro,--gc-sections,--as-needed,-O1", "-pthread", "-ldl", "-lm"]);
        replace(&lib.join(soname), |path| {
            run(link.args((!self.debug).then_some("-Wl,--strip-debug")).arg("-o").arg(path))
        })
    }
}

/// Has a library find those beside it.
const NEIGHBORS: &str = "-Wl,--enable-new-dtags,-rpath,$ORIGIN";

/// It names the libraries of every ABI, so that one that is not installed is an error.
fn install_redirector(lib: &Path) -> Result<()> {
    let names = Interface::ALL.map(Layout::of).map(|it| [&[it.soname], it.other_sonames, it.fortran].concat());
    let sonames: String = names.concat().iter().chain([&OPENMPI_CXX]).map(|name| format!("{name:?},")).collect();
    let mut compile = cc();
    compile.args(["-Os", "-shared", "-fPIC", "-nostdlib", "-ffreestanding", "-fno-stack-protector", "-Wl,-z,defs"]);
    compile.arg(format!("-DSONAMES={sonames}")).arg(crate::root().join("crates/launcher/redirect.c"));
    replace(&lib.join("libtern_redirect.so"), |path| run(compile.arg("-o").arg(path)))
}

/// What Fortran compilers and pkg-config read.
fn install_build_files(prefix: &Path) -> Result<()> {
    write(&prefix.join("include/mpif.h"), &fortran::header())?;
    for (name, dialect) in [("gfortran", Dialect::Gfortran), ("portable", Dialect::Portable)] {
        write(&prefix.join(format!("share/tern/modules-{name}.f90")), &fortran::modules(dialect))?;
    }
    for name in ["mpi", "mpi-c", "mpi-cxx", "mpich", "mpi-fort"] {
        let [compile, link] = match name {
            "mpi-fort" => [" -I${libdir}/fortran/default", " -L${libdir}/fortran/default -ltern_modules -lmpifort"],
            _ => [""; 2],
        };
        // pkgconf joins two `-Wl` options that are side by side, and then does not escape their spaces.
        let text = format!(
            "prefix=${{pcfiledir}}/../..\nincludedir=${{prefix}}/include\nlibdir=${{prefix}}/lib\n\n\
             Name: {name}\nDescription: MPI 5.0 from Tern, in the MPICH ABI\nVersion: {}\n\
             Cflags: -I${{includedir}}{compile}\nLibs: -Wl,--enable-new-dtags -L${{libdir}} -Wl,-rpath,${{libdir}}{link} -lmpi\n",
            env!("CARGO_PKG_VERSION")
        );
        write(&prefix.join(format!("lib/pkgconfig/{name}.pc")), &text)?;
    }
    Ok(())
}

/// Has `mpifort` build the modules for the default compiler, which pkg-config's users need. It does that when it is
/// first used in any case, so there need be no compiler yet.
pub fn build_modules(prefix: &Path) {
    _ = capture(Command::new(prefix.join("bin/mpifort")).arg("-show"));
}

fn write(path: &Path, text: &str) -> Result<()> {
    replace(path, |path| Ok(fs::write(path, text)?))
}

/// Makes the file under another name and then renames it, so that running jobs keep the old one.
fn replace(path: &Path, make: impl FnOnce(&Path) -> Result<()>) -> Result<()> {
    let attempt = || -> Result<()> {
        fs::create_dir_all(path.parent().expect("installed files are in folders"))?;
        let fresh = path.with_extension(format!("{}.new", std::process::id()));
        make(&fresh)?;
        Ok(fs::rename(&fresh, path)?)
    };
    attempt().with_context(|| format!("cannot install {}", path.display()))
}
