//! Which MPI a program gets, by the loader's own account.

use std::ffi::OsStr;
use std::path::Path;
use std::process::Command;
use std::{env, fmt, io};

use serde::Serialize;

use crate::loading::{Environment, Linkage, abi_of};

#[derive(Serialize)]
pub struct Account {
    program: String,
    /// `None` if it loads no MPI as it starts, or none whose ABI Tern has.
    abi: Option<&'static str>,
    under_mpiexec: Vec<Library>,
    by_itself: Vec<Library>,
    /// Why it cannot run on Tern.
    obstacle: Option<String>,
}

#[derive(Serialize)]
struct Library {
    name: String,
    /// `None` if it is not found.
    path: Option<String>,
}

impl Account {
    pub fn of(name: &OsStr, prefix: &Path) -> io::Result<Self> {
        let program = crate::find_program(name).or_else(|| std::path::absolute(name).ok().filter(|it| it.is_file()));
        let program = program.ok_or_else(|| io::Error::other(format!("there is no program {}", name.display())))?;
        let mut env: Environment = env::vars_os().collect();
        let by_itself = libraries(&program, &env)?;
        let obstacle = Linkage::of(&program).arrange(&mut env, &prefix.join("lib"));
        let under_mpiexec = libraries(&program, &env)?;
        let missing = under_mpiexec.iter().find(|library| library.path.is_none());
        Ok(Self {
            program: program.to_string_lossy().into(),
            abi: under_mpiexec.iter().find_map(|library| abi_of(&library.name)),
            obstacle: obstacle.or(missing.map(|library| format!("Tern has no {}", library.name))),
            under_mpiexec,
            by_itself,
        })
    }
}

/// `ldd` lists nothing for a script or a static program.
fn libraries(program: &Path, env: &Environment) -> io::Result<Vec<Library>> {
    let listing = Command::new("ldd").arg(program).env_clear().envs(env).env("LC_ALL", "C").output();
    let listing = listing.map_err(|cause| io::Error::other(format!("cannot run ldd: {cause}")))?.stdout;
    let library = |line: &str| {
        let line = line.trim().rsplit_once(" (0x").map_or(line.trim(), |(start, _)| start);
        let (name, path) = line.split_once(" => ").unwrap_or((line, line));
        let name = name.rsplit('/').next()?.split(' ').next().filter(|name| name.starts_with("libmpi"))?;
        Some(Library { name: name.into(), path: (path != "not found").then(|| path.into()) })
    };
    Ok(String::from_utf8_lossy(&listing).lines().filter_map(library).collect())
}

impl fmt::Display for Account {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        let program = &self.program;
        match (&self.obstacle, self.abi) {
            (Some(obstacle), _) => writeln!(out, "{program} cannot run on Tern: {obstacle}.")?,
            (None, Some(abi)) => writeln!(out, "{program} needs the {abi} ABI.")?,
            (None, None) => writeln!(out, "{program} loads no MPI as it starts.")?,
        }
        for (heading, libraries) in [("Under mpiexec", &self.under_mpiexec), ("By itself", &self.by_itself)] {
            if !libraries.is_empty() {
                writeln!(out, "\n{heading}")?;
            }
            for Library { name, path } in libraries {
                writeln!(out, "  {name:32} {}", path.as_deref().unwrap_or("not found"))?;
            }
        }
        Ok(())
    }
}
