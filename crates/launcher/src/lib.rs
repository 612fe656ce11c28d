//! What Tern's commands share.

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
