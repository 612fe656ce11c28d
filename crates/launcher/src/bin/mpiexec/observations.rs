//! Takes in what ranks observe under `--check` and `--profile`, and reports on it when the job has ended.

use std::collections::BTreeMap;
use std::ffi::OsStr;
use std::path::Path;

use tern_launcher::symbols::Symbols;
use tern_pmi::observation::{Observation, Origin, Profile};
use tern_system::settings;

use crate::check::Check;
use crate::job::Slot;
use crate::launcher::Launcher;
use crate::{Failure, profile};

#[derive(Default)]
pub struct Observations {
    pub has_deadlocked: bool,
    check: Option<Check>,
    /// By rank, for the job of the command line. A rank that runs several programs keeps its longest.
    profiles: BTreeMap<u32, Profile>,
    symbols: Symbols,
}

/// As in `MPI_Send at solver.c:42`.
pub fn describe(origin: &Origin, symbols: &mut Symbols) -> String {
    match &origin.site {
        Some(site) => format!("{} at {}", origin.call, symbols.describe(site)),
        None => origin.call.clone(),
    }
}

impl Launcher {
    pub fn observe(&mut self, slot: Slot, observation: Observation) {
        let Some(process) = self.jobs.get(&slot.job).map(|job| job.process(slot.rank)) else { return };
        let Observations { check, profiles, symbols, .. } = &mut self.observations;
        match (observation, check) {
            (Observation::Profile(profile), _) => {
                if slot.job == 0 && profiles.get(&slot.rank).is_none_or(|other| other.duration < profile.duration) {
                    profiles.insert(slot.rank, profile);
                }
            }
            (Observation::Checking, check) => _ = check.get_or_insert_with(|| Check::new(process.job)),
            (_, None) => {}
            (Observation::Finding(finding), Some(check)) => check.add_finding(process, &finding, symbols),
            (Observation::Remark(origin, text), _) => {
                self.local.output.say(&format!("check: {slot}: {} {text}", describe(&origin, symbols)));
            }
            (Observation::Collective(call), Some(check)) => {
                // Going on would give wrong data or a hang.
                if !check.add_collective(process, call, symbols) {
                    self.fail(Failure::new(1, "the ranks disagree on a collective call"));
                }
            }
            (Observation::Tallies(tallies), Some(check)) => {
                tallies.into_iter().for_each(|(flow, tally)| check.add_tally(flow, tally))
            }
            (Observation::Blind(scope), Some(check)) => check.add_blind(scope, process),
            (Observation::Finished, Some(check)) => check.add_finished(process),
        }
    }

    pub fn conclude_observations(&mut self) -> Result<(), Failure> {
        let Observations { has_deadlocked, check, profiles, mut symbols } = std::mem::take(&mut self.observations);
        let name = self.local.manner.env.get(OsStr::new(settings::PROFILE.declaration().name));
        let (name, is_checked) = (name.filter(|name| !name.is_empty()).cloned(), check.is_some());
        let findings = check.map_or(Vec::new(), |check| check.findings(&mut symbols));
        findings.iter().for_each(|finding| self.local.output.say(&format!("check: {finding}")));
        if is_checked && has_deadlocked {
            self.local.output.say(
                "check: no send is buffered, and every collective waits for all its ranks. A send that waits above is \
                 never received, or completes only thanks to buffering",
            );
        }
        match name {
            Some(_) if profiles.is_empty() => self.local.output.say("there is no profile, since no rank finalized"),
            Some(name) => {
                let report = profile::Report::new(profiles, &mut symbols);
                self.local.output.say(&report.summary());
                let [page, trace] = report.write(Path::new(&name))?.map(|path| path.display().to_string());
                self.local.output.say(&format!("the profile is in {page}, and a trace for Perfetto in {trace}"));
            }
            None => {}
        }
        match findings.len() {
            0 => Ok(()),
            1 => Err(Failure::new(1, "check: 1 finding")),
            count => Err(Failure::new(1, format!("check: {count} findings"))),
        }
    }
}
