//! Turns a command into what `exec` takes.

use std::env;
use std::ffi::{CString, OsStr, OsString};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use rustix::fs::Access;
pub use tern_launcher::loading::Environment;
use tern_launcher::loading::Linkage;
use tern_pmi::Command;
use tern_system::settings::placement;

use crate::Failure;

/// These differ from rank to rank.
pub const OWN_VARIABLES: [&str; 3] = [placement::RANK, "PMI_RANK", "PMI_FD"];

pub struct Program {
    pub path: CString,
    pub argv: Vec<CString>,
    /// Lacks [`OWN_VARIABLES`].
    pub env: Vec<CString>,
    pub wdir: Option<CString>,
}

impl Program {
    pub fn new(command: &Command, mut env: Environment, lib: &Path) -> Result<Self, Failure> {
        env.extend(command.env.iter().cloned());
        OWN_VARIABLES.into_iter().for_each(|name| _ = env.remove(OsStr::new(name)));
        let wdir = command.wdir.as_ref().map(std::path::absolute).transpose()?;
        if let Some(wdir) = &wdir {
            if !wdir.is_dir() {
                return Err(Failure::new(1, format!("the working directory {} is not a folder", wdir.display())));
            }
            env.insert("PWD".into(), wdir.into());
        }
        let path = find(command, env.get(OsStr::new("PATH")), wdir.as_deref())?;
        let loaded =
            under_valgrind(command).and_then(|inner| find(&inner, env.get(OsStr::new("PATH")), wdir.as_deref()).ok());
        let loaded = loaded.as_ref().unwrap_or(&path);
        if let Some(reason) = Linkage::of(loaded).arrange(&mut env, lib) {
            crate::say(&format!("{} cannot run on Tern: {reason}", loaded.display()));
        }
        Ok(Self {
            path: c_string(&[path.as_ref()])?,
            argv: command.argv.iter().map(|argument| c_string(&[argument])).collect::<Result<_, _>>()?,
            env: env.iter().map(|(name, value)| c_string(&[name, value])).collect::<Result<_, _>>()?,
            wdir: wdir.map(|wdir| c_string(&[wdir.as_ref()])).transpose()?,
        })
    }
}

/// The command that valgrind is to run. Valgrind reports errors in the loader when that has an auditor, and a program
/// that would need none by itself needs none there.
fn under_valgrind(command: &Command) -> Option<Command> {
    let (tool, arguments) = command.argv.split_first()?;
    let argv = arguments.iter().skip_while(|argument| argument.as_bytes().starts_with(b"-")).cloned();
    (Path::new(tool).file_name()? == "valgrind").then(|| Command { argv: argv.collect(), ..command.clone() })
}

/// Like a shell, but as other MPIs do, also looks in the rank's working directory and then in the launcher's.
fn find(command: &Command, path: Option<&OsString>, wdir: Option<&Path>) -> Result<PathBuf, Failure> {
    let name = Path::new(command.argv.first().ok_or_else(|| Failure::new(1, "no program to run"))?);
    let path = path.filter(|_| !name.as_os_str().as_bytes().contains(&b'/'));
    let listed = command.path.iter().chain(path).flat_map(env::split_paths);
    let folders = listed.chain(wdir.map(Path::to_owned)).chain([PathBuf::new()]);
    let mut failure = (127, "no such program");
    for file in folders.map(|folder| folder.join(name)).filter(|file| file.is_file()) {
        if rustix::fs::access(&file, Access::EXEC_OK).is_ok() {
            return Ok(std::path::absolute(file)?);
        }
        failure = (126, "it is not executable");
    }
    Err(Failure::new(failure.0, format!("cannot run {}: {}", name.display(), failure.1)))
}

/// The parts, joined by `=`.
fn c_string(parts: &[&OsStr]) -> Result<CString, Failure> {
    let text = parts.join(OsStr::new("="));
    CString::new(text.as_bytes()).map_err(|_| Failure::new(1, format!("{text:?} holds a null character")))
}
