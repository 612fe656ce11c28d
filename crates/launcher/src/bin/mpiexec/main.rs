//! Starts a job's ranks, serves them, carries their input and output, and ends them together. One thread does it all.

mod agent;
mod check;
mod descendants;
mod hosts;
mod input;
mod job;
mod launcher;
mod link;
mod local;
mod names;
mod observations;
mod options;
mod output;
mod placement;
mod pmi;
mod poll;
mod process;
mod profile;
mod program;
mod proof;
mod questions;
mod server;
mod signals;
mod sink;
mod sockets;
mod tree;
mod watch;

use std::io::{self, Write};
use std::process::ExitCode;

use launcher::Launcher;
use options::{Action, Options};
use tern_system::settings;

/// Why a job did not succeed, and the exit status that says so.
#[derive(serde::Serialize, serde::Deserialize)]
pub struct Failure {
    pub status: u8,
    pub message: String,
}

impl Failure {
    pub fn new(status: u8, message: impl Into<String>) -> Self {
        Self { status, message: message.into() }
    }

    /// Says first what could not be done.
    pub fn of(self, attempt: &str) -> Self {
        Self::new(self.status, format!("{attempt}: {}", self.message))
    }

    fn usage(message: String) -> Self {
        Self::new(2, message)
    }
}

impl From<io::Error> for Failure {
    fn from(error: io::Error) -> Self {
        let limit = match error.raw_os_error() {
            Some(libc::EMFILE) => "; raise the hard limit on open files (ulimit -Hn)",
            Some(libc::EAGAIN) => "; raise the limit on processes (ulimit -u)",
            Some(libc::ENOMEM) => "; raise the limit on memory (ulimit -v)",
            _ => "",
        };
        Self::new(1, format!("{error}{limit}"))
    }
}

fn main() -> ExitCode {
    ExitCode::from(run().unwrap_or_else(|failure| {
        say(&failure.message);
        failure.status
    }))
}

fn run() -> Result<u8, Failure> {
    let launcher = match options::parse(std::env::args_os().skip(1)).map_err(Failure::usage)? {
        Action::Help => return print(options::USAGE),
        Action::Version => return print(&format!("mpiexec (Tern) {}\n", tern_launcher::VERSION)),
        Action::ServeSingleton => Launcher::new(&Options::default())?.serving_singleton()?,
        Action::Agent => return agent::run(),
        Action::Run(options) => {
            let given = options.commands.iter().flat_map(|command| &command.env).chain(&options.env).cloned();
            let warnings = settings::check(std::env::vars_os().chain(given)).map_err(Failure::usage)?;
            warnings.iter().chain(&options.notes).for_each(|line| say(line));
            Launcher::new(&options)?.running(*options)?
        }
    };
    Ok(launcher.run()?)
}

fn print(text: &str) -> Result<u8, Failure> {
    io::stdout().write_all(text.as_bytes())?;
    Ok(0)
}

/// For when no rank's output is in flight.
fn say(message: &str) {
    _ = writeln!(io::stderr(), "mpiexec: {message}");
}
