//! A process that no launcher started: a job of one, which starts a launcher only if it needs its services.

use std::os::fd::OwnedFd;
use std::os::unix::net::UnixStream;
use std::path::Path;
use std::process::{Child, Command};
use std::{env, io};

use crate::protocol::{Channel, SERVE_FLAG};
use crate::{Job, JobId, Site};

pub fn job() -> io::Result<Job> {
    let cores = tern_system::topology::usable_cores() as u32;
    let mut arguments = env::args_os().map(|argument| argument.to_string_lossy().into_owned());
    Ok(Job {
        id: JobId::random()?,
        rank: 0,
        size: 1,
        placement: crate::Placement::one_host(),
        secret: crate::random()?,
        launcher_has_other_hosts: false,
        appnum: 0,
        cores,
        parent_port: None,
        command: arguments.next().unwrap_or_default(),
        argv: arguments.collect::<Vec<_>>().join(" "),
        maxprocs: 1,
        wdir: env::current_dir().unwrap_or_default().to_string_lossy().into_owned(),
    })
}

pub fn start_server() -> io::Result<(Channel, Child)> {
    let library = Site::of_return(start_server as *const () as usize + 1);
    let library = library.ok_or_else(|| io::Error::other("the loader does not know this library's path"))?;
    let program = Path::new(&library.module).with_file_name("../bin/mpiexec");
    let (near, far) = UnixStream::pair()?;
    let channel = Channel::new(near)?;
    match Command::new(&program).arg(SERVE_FLAG).stdin(OwnedFd::from(far)).spawn() {
        Ok(server) => Ok((channel, server)),
        Err(error) => Err(io::Error::other(format!("{}: {error}", program.display()))),
    }
}
