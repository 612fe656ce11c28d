//! The command line. Its grammar (long options with one dash, programs separated by colons) comes from the standard
//! and from other MPIs, and fits no argument parser.

use std::ffi::{OsStr, OsString};
use std::os::unix::ffi::OsStrExt;
use std::time::Duration;

use tern_pmi::Command;
use tern_system::settings;

use crate::hosts::{self, Entry};
use crate::{placement, tree};

pub const USAGE: &str = include_str!("usage.txt");

#[derive(Debug, Default)]
pub struct Options {
    /// Without a number of ranks, `maxprocs` is 0.
    pub commands: Vec<Command>,
    /// For every rank, spawned ones too.
    pub env: Vec<(OsString, OsString)>,
    pub tag_output: bool,
    pub bind_to: Option<String>,
    pub report_bindings: bool,
    pub timeout: Option<Duration>,
    /// From host files.
    pub hosts: Vec<Entry>,
    pub per_host: Option<u32>,
    /// Deals ranks to the hosts one by one.
    pub by_host: bool,
    /// Asks for this command, and not for `srun`, even inside Slurm.
    pub ssh: Option<Vec<String>>,
    /// What was asked for and is not done.
    pub notes: Vec<String>,
}

pub enum Action {
    Run(Box<Options>),
    ServeSingleton,
    Agent,
    Help,
    Version,
}

type Result<T> = std::result::Result<T, String>;

pub fn parse(mut arguments: impl Iterator<Item = OsString>) -> Result<Action> {
    let mut options = Options::default();
    if let Some(seconds) = std::env::var_os("MPIEXEC_TIMEOUT").filter(|seconds| !seconds.is_empty()) {
        options.timeout = timeout("MPIEXEC_TIMEOUT", &seconds)?;
    }
    let mut command = Command::default();
    while let Some(argument) = arguments.next() {
        match argument.as_bytes() {
            b"-h" | b"-help" | b"--help" => return Ok(Action::Help),
            b"-V" | b"-version" | b"--version" => return Ok(Action::Version),
            b":" => return Err("a program must come before each colon".into()),
            _ if argument == tern_pmi::protocol::SERVE_FLAG => return Ok(Action::ServeSingleton),
            _ if argument == tree::AGENT_FLAG => return Ok(Action::Agent),
            [b'-', _, ..] if argument != "--" => options.take_option(&argument, &mut arguments, &mut command)?,
            _ => {
                command.argv.extend((argument != "--").then_some(argument));
                let mut more = false;
                command.argv.extend(arguments.by_ref().take_while(|argument| {
                    more = argument == ":";
                    !more
                }));
                if command.argv.is_empty() {
                    break;
                }
                options.commands.push(std::mem::take(&mut command));
                if !more {
                    return Ok(Action::Run(Box::new(options)));
                }
            }
        }
    }
    Err("no program to run; see mpiexec --help".into())
}

impl Options {
    fn take_option(
        &mut self,
        argument: &OsStr,
        arguments: &mut impl Iterator<Item = OsString>,
        command: &mut Command,
    ) -> Result<()> {
        let (option, mut attached) = split_assignment(argument);
        let option = &*option.to_string_lossy();
        let mut value =
            || attached.take().or_else(|| arguments.next()).ok_or_else(|| format!("{option} needs a value"));
        match option.trim_start_matches('-') {
            "n" | "np" | "c" => command.maxprocs = count(option, &value()?)?,
            "wdir" | "wd" => command.wdir = Some(value()?),
            "path" => command.path = Some(value()?),
            name @ ("env" | "genv" | "x") => {
                let (variable, assigned) = split_assignment(&value()?);
                if variable.is_empty() {
                    return Err(format!("{option} needs a variable's name"));
                }
                let assigned = if assigned.is_none() && name != "x" { Some(value()?) } else { assigned };
                let env = if name == "env" { &mut command.env } else { &mut self.env };
                env.extend(assigned.map(|assigned| (variable, assigned)));
            }
            "l" | "tag-output" | "prepend-rank" => self.tag_output = true,
            "bind-to" => _ = placement::binding(self.bind_to.insert(value()?.to_string_lossy().into()))?,
            "check" => self.env.push((settings::CHECK.declaration().name.into(), "on".into())),
            "profile" => {
                let name = attached.take().filter(|name| !name.is_empty()).unwrap_or_else(|| "tern-profile".into());
                self.env.push((settings::PROFILE.declaration().name.into(), name));
            }
            "report-bindings" => self.report_bindings = true,
            "timeout" => self.timeout = timeout(option, &value()?)?,
            "usize" => self.env.push((settings::UNIVERSE_SIZE.declaration().name.into(), value()?)),
            "ppn" | "N" | "npernode" | "perhost" => self.per_host = Some(count(option, &value()?)?),
            "pernode" => self.per_host = Some(1),
            "host" | "hosts" | "H" => {
                let list = command.hosts.take().into_iter().chain([value()?.to_string_lossy().into()]);
                let list = command.hosts.insert(list.collect::<Vec<_>>().join(","));
                hosts::parse_list(list).map_err(|fault| format!("{option}: {fault}"))?;
            }
            "hostfile" | "machinefile" | "f" => {
                let path = value()?;
                let text = std::fs::read(&path).map_err(|error| error.to_string());
                let entries = text.and_then(|text| hosts::parse_file(&String::from_utf8_lossy(&text)));
                self.hosts.extend(entries.map_err(|fault| format!("the host file {}: {fault}", path.display()))?);
            }
            "map-by" => self.take_mapping(option, &value()?.to_string_lossy().to_lowercase())?,
            "bynode" | "rr" => self.by_host = true,
            "ssh" | "launcher-exec" | "bootstrap-exec" => self.take_ssh(option, &value()?)?,
            "launcher" | "bootstrap" => match value()?.as_bytes() {
                b"ssh" => _ = self.ssh.get_or_insert_with(|| vec!["ssh".into()]),
                b"slurm" => self.ssh = None,
                _ => return Err(format!("{option} takes ssh or slurm")),
            },
            "mca" | "gmca" | "prtemca" | "pmixmca" => {
                let (name, setting) = (value()?, value()?);
                if name == "plm_rsh_agent" || name == "plm_ssh_agent" {
                    self.take_ssh(option, &setting)?;
                } else if name == "btl" && (setting == "tcp,self" || setting == "self,tcp") {
                    self.env.push((settings::TRANSPORTS.declaration().name.into(), "tcp".into()));
                } else if !holds_already(&name.to_string_lossy(), &setting.to_string_lossy()) {
                    self.notes.push(format!("{option} {} {} has no effect", name.display(), setting.display()));
                }
            }
            "oversubscribe" | "allow-run-as-root" | "use-hwthread-cpus" | "envall" | "genvall" | "q" | "quiet" => {}
            _ => {
                let known = USAGE.split([' ', ',', '\n']).filter(|word| word.starts_with('-'));
                return Err(format!(
                    "there is no option {option}; the nearest is {}",
                    settings::nearest(option, known)
                ));
            }
        }
        attached.map_or(Ok(()), |_| Err(format!("{option} takes no value")))
    }

    fn take_mapping(&mut self, option: &str, how: &str) -> Result<()> {
        let parts = how.split(':').filter(|part| !["", "oversubscribe"].contains(part));
        match parts.collect::<Vec<_>>()[..] {
            [] | ["slot" | "core" | "hwthread"] => {}
            ["node"] => self.by_host = true,
            ["ppr", ranks, "node"] => self.per_host = Some(count(option, ranks.as_ref())?),
            _ => self.notes.push(format!("{option} {how} has no effect")),
        }
        Ok(())
    }

    fn take_ssh(&mut self, option: &str, command: &OsStr) -> Result<()> {
        let words = shlex::split(&command.to_string_lossy()).filter(|words| !words.is_empty());
        self.ssh = Some(words.ok_or_else(|| format!("{option} needs a command"))?);
        Ok(())
    }

    /// Gives each command its number of ranks, and the launcher its hosts.
    pub fn settle(&mut self, allocation: Vec<Entry>, cores: impl FnOnce() -> u32) -> Result<Vec<Entry>> {
        let mut entries = Vec::new();
        for list in self.commands.iter().filter_map(|command| command.hosts.as_ref()) {
            entries.extend(hosts::parse_list(list)?);
        }
        // As in MPICH, a list before the first program alone is for the whole job.
        if self.commands[1..].iter().all(|command| command.hosts.is_none()) {
            self.commands[0].hosts = None;
        }
        let entries = [entries, self.hosts.clone(), allocation].into_iter().find(|entries| !entries.is_empty());
        let entries = entries.unwrap_or_default();
        if let [Command { maxprocs: ranks @ 0, .. }] = &mut self.commands[..] {
            *ranks = match self.per_host {
                Some(each) => each.saturating_mul(hosts::Hosts::new(&entries, None, false).names.len() as u32),
                None => entries.iter().map(|entry| entry.1).reduce(u32::saturating_add).unwrap_or_else(cores),
            };
        }
        self.commands.iter_mut().for_each(|command| command.maxprocs = command.maxprocs.max(1));
        Ok(entries)
    }
}

/// Whether one of Open MPI's parameters asks for what Tern does anyway.
fn holds_already(name: &str, setting: &str) -> bool {
    let shared_memory = setting.trim_start_matches('^').split(',').any(|part| part == "vader" || part == "sm");
    match name {
        "btl" => shared_memory != setting.starts_with('^'),
        _ => name == "mpi_yield_when_idle" || name.contains("oversubscribe") || setting.contains("oversubscribe"),
    }
}

fn split_assignment(text: &OsStr) -> (OsString, Option<OsString>) {
    let mut parts = text.as_bytes().splitn(2, |&byte| byte == b'=').map(|part| OsStr::from_bytes(part).to_owned());
    (parts.next().unwrap_or_default(), parts.next())
}

fn count(option: &str, text: &OsStr) -> Result<u32> {
    match text.to_string_lossy().parse::<i32>() {
        Ok(count @ 1..) => Ok(count as u32),
        _ => Err(format!("{option} needs a positive whole number, not \"{}\"", text.display())),
    }
}

/// As in other MPIs, zero or less means no limit.
fn timeout(source: &str, text: &OsStr) -> Result<Option<Duration>> {
    match text.to_string_lossy().parse::<f64>() {
        Ok(seconds) if seconds.is_finite() => Ok((seconds > 0.0).then(|| Duration::from_secs_f64(seconds.min(1e9)))),
        _ => Err(format!("{source} needs a number of seconds, not \"{}\"", text.display())),
    }
}
