//! Makes an installation: a folder that can be moved, since nothing in it records where it is.

use std::fs;
use std::os::unix::fs::symlink;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use tern_procedures::{Interface, generate};

use crate::command::{cargo, cc, run};

/// Each of the launcher's programs, and the other names that it answers to.
const PROGRAMS: [(&str, &[&str]); 4] =
    [("mpiexec", &["mpirun"]), ("mpicc", &["mpicxx", "mpicc_abi", "mpicxx_abi"]), ("tern-info", &[]), ("tern-ps", &[])];

pub struct Build {
    pub debug: bool,
    pub interfaces: Vec<Interface>,
}

/// Where an interface's files go in the prefix.
pub struct Layout {
    pub include: &'static str,
    pub soname: &'static str,
    /// What `-l` finds.
    link_name: Option<&'static str>,
    /// A name that other distributions give the same interface.
    second_soname: Option<&'static str>,
}

impl Layout {
    pub fn of(interface: Interface) -> Self {
        let (include, soname, link_name, second_soname) = match interface {
            Interface::Mpich => ("include", "libmpi.so.12", Some("libmpi.so"), Some("libmpich.so.12")),
            Interface::Standard => ("include/mpi_abi", "libmpi_abi.so.1", Some("libmpi_abi.so"), None),
            Interface::Openmpi => ("include/openmpi", "libmpi.so.40", None, None),
        };
        Self { include, soname, link_name, second_soname }
    }
}

impl Build {
    pub fn artefacts(&self) -> PathBuf {
        crate::target().join(if self.debug { "debug" } else { "release" })
    }

    pub fn install(&self, prefix: &Path) -> Result<()> {
        let mut build = cargo();
        build.args(["build", "--package", "tern-launcher"]).args((!self.debug).then_some("--release"));
        run(build.args(self.interfaces.iter().map(|interface| format!("--package=tern-abi-{}", interface.name()))))?;
        for (program, other_names) in PROGRAMS {
            let built = self.artefacts().join(program);
            replace(&prefix.join("bin").join(program), |path| Ok(fs::copy(&built, path).map(drop)?))?;
            for name in other_names {
                replace(&prefix.join("bin").join(name), |path| Ok(symlink(program, path)?))?;
            }
        }
        self.interfaces.iter().try_for_each(|&interface| self.install_interface(interface, prefix))
    }

    fn install_interface(&self, interface: Interface, prefix: &Path) -> Result<()> {
        let (layout, lib) = (Layout::of(interface), prefix.join("lib"));
        replace(&prefix.join(layout.include).join("mpi.h"), |path| Ok(fs::write(path, generate::header(interface))?))?;
        replace(&lib.join(layout.soname), |path| self.link(interface, path))?;
        if let Some(name) = layout.link_name {
            replace(&lib.join(name), |path| Ok(symlink(layout.soname, path)?))?;
        }
        // An empty library that needs the real one: however the files are copied, a process has the state once.
        if let Some(name) = layout.second_soname {
            replace(&lib.join(name), |path| {
                let mut link = cc();
                link.args([
                    "-shared",
                    "-nostdlib",
                    "-Wl,--no-as-needed,-rpath,$ORIGIN",
                    &format!("-Wl,-soname,{name}"),
                ]);
                run(link.arg(lib.join(layout.soname)).arg("-o").arg(path))
            })?;
        }
        Ok(())
    }

    fn link(&self, interface: Interface, output: &Path) -> Result<()> {
        let script = self.artefacts().join(format!("exports-{}.ld", interface.name()));
        fs::write(&script, generate::linker_script(interface))?;
        let mut link = cc();
        link.arg("-shared").arg(script).arg(self.artefacts().join(format!("libtern_abi_{}.a", interface.name())));
        link.arg(format!("-Wl,-soname,{}", Layout::of(interface).soname));
        // Unloading the library would pull the code from under its threads.
        link.args(["-Wl,-z,nodelete,-z,defs,-z,relro,--gc-sections,--as-needed,-O1", "-pthread", "-ldl", "-lm"]);
        run(link.args((!self.debug).then_some("-Wl,--strip-debug")).arg("-o").arg(output))
    }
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
