//! A command that runs while a case looks on.

use std::fs::File;
use std::os::fd::AsRawFd;
use std::process::{Child, Command, ExitStatus, Stdio};
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use rustix::fs::{MemfdFlags, OFlags, fcntl_setfl, memfd_create};
use rustix::process::Pid;

/// Only a hang takes this long, however busy the machine is.
const PATIENCE: Duration = Duration::from_secs(120);

/// Dropping it kills it.
pub struct Job {
    child: Child,
    output: File,
    line: String,
}

pub struct Ending {
    pub status: ExitStatus,
    /// Standard output and error.
    pub output: String,
    line: String,
}

pub fn eventually<T>(what: &str, mut found: impl FnMut() -> Result<Option<T>>) -> Result<T> {
    let start = Instant::now();
    loop {
        if let Some(found) = found()? {
            return Ok(found);
        }
        ensure!(start.elapsed() < PATIENCE, "waited in vain for {what}");
        std::thread::sleep((start.elapsed() / 8).clamp(Duration::from_millis(1), Duration::from_millis(100)));
    }
}

impl Job {
    pub fn start(command: &mut Command, line: &str) -> Result<Self> {
        let output = File::from(memfd_create("output", MemfdFlags::CLOEXEC)?);
        fcntl_setfl(&output, OFlags::APPEND)?;
        let child = command.stdin(Stdio::null()).stdout(output.try_clone()?).stderr(output.try_clone()?).spawn()?;
        Ok(Self { child, output, line: line.into() })
    }

    pub fn pid(&self) -> Pid {
        Pid::from_child(&self.child)
    }

    fn output(&self) -> Result<String> {
        Ok(String::from_utf8_lossy(&std::fs::read(format!("/proc/self/fd/{}", self.output.as_raw_fd()))?).into())
    }

    /// Fails if the job ends first.
    pub fn until(&mut self, what: &str, holds: impl Fn(&str) -> bool) -> Result<()> {
        eventually(what, || {
            let (status, output) = (self.child.try_wait()?, self.output()?);
            ensure!(status.is_none(), "`{}` ended before {what}:\n{output}", self.line);
            Ok(holds(&output).then_some(()))
        })
    }

    pub fn wait(mut self) -> Result<Ending> {
        let (status, output) = (eventually("its end", || Ok(self.child.try_wait()?)), self.output()?);
        Ok(Ending {
            status: status.with_context(|| format!("`{}`:\n{output}", self.line))?,
            output,
            line: self.line.clone(),
        })
    }
}

impl Drop for Job {
    fn drop(&mut self) {
        _ = (self.child.kill(), self.child.wait());
    }
}

impl Ending {
    pub fn require(&self, holds: bool, expected: &str) -> Result<()> {
        ensure!(holds, "expected {expected}, but `{}` ended with {}:\n{}", self.line, self.status, self.output);
        Ok(())
    }

    pub fn is_silent_success(&self) -> Result<()> {
        self.require(self.status.success() && self.output.is_empty(), "silent success")
    }

    pub fn says(&self, words: &str) -> Result<()> {
        self.require(self.output.contains(words), &format!("{words:?}"))
    }
}
