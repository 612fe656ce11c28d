//! What Tern's commands share.

pub mod account;
pub mod loading;
pub mod picture;
pub mod symbols;

use std::ffi::OsStr;
use std::io;
use std::path::PathBuf;

pub const VERSION: &str = env!("CARGO_PKG_VERSION");
pub const MPI_VERSION: &str = "5.0";

/// The install tree that the running command is in, wherever it has been moved to.
pub fn prefix() -> io::Result<PathBuf> {
    let mut path = std::env::current_exe()?;
    path.pop();
    path.pop();
    Ok(path)
}

/// The file that a shell would run.
pub fn find_program(name: &OsStr) -> Option<PathBuf> {
    let path = std::env::var_os("PATH").filter(|_| !name.as_encoded_bytes().contains(&b'/')).unwrap_or_default();
    let file = std::env::split_paths(&path).map(|folder| folder.join(name)).find(|file| file.is_file())?;
    std::path::absolute(file).ok()
}

const SOCKET_PREFIX: &str = "tern-";

/// A new abstract name, for the socket at which an `mpiexec` serves its host.
pub fn launchers_socket() -> io::Result<String> {
    Ok(format!("{SOCKET_PREFIX}{}", tern_pmi::JobId::random()?))
}

pub fn is_launchers_socket(name: &str) -> bool {
    name.strip_prefix(SOCKET_PREFIX).is_some_and(|id| u64::from_str_radix(id, 16).is_ok())
}
