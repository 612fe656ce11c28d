//! What Tern's commands share.

pub mod picture;
pub mod symbols;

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

const SOCKET_PREFIX: &str = "tern-";

/// A new abstract name, for the socket at which an `mpiexec` serves its host.
pub fn launchers_socket() -> io::Result<String> {
    Ok(format!("{SOCKET_PREFIX}{}", tern_pmi::JobId::random()?))
}

pub fn is_launchers_socket(name: &str) -> bool {
    name.strip_prefix(SOCKET_PREFIX).is_some_and(|id| u64::from_str_radix(id, 16).is_ok())
}
