//! Serves PMI-1 and PMI-2 to programs that have loaded MPICH itself.

use std::collections::HashMap;

use tern_pmi::protocol::Reply;
use tern_pmi::wire::{self, MAX_KEY, MAX_VALUE, Message};

use crate::Failure;
use crate::job::{Job, Slot};
use crate::launcher::Launcher;
use crate::server::Key;

/// One job's values, each of the whole job or of one host.
#[derive(Default)]
pub struct Store {
    values: HashMap<Name, String>,
    /// Each with its answer.
    fenced: Vec<(Key, Message)>,
    awaited: HashMap<Name, Vec<(Key, Message)>>,
}

type Name = (Option<u32>, String);

impl Launcher {
    pub fn serve_pmi(&mut self, key: Key, slot: Slot, request: &Message) {
        let who = self.describe(slot);
        if slot.rank == 0 && request.get("cmd") == Some("init") && tern_system::settings::REDIRECT.get() {
            self.local
                .output
                .say(&format!("{who} is not running on Tern: it has loaded another MPI, or speaks PMI itself"));
        }
        let Some(job) = self.jobs.get_mut(&slot.job).filter(|job| slot.rank < job.plan.size) else { return };
        match respond(job, key, slot.rank, request).and_then(|answers| job.check_complete().map(|()| answers)) {
            Ok(answers) => answers.into_iter().for_each(|(key, answer)| self.answer(key, Ok(Reply::Pmi(answer)))),
            Err(failure) => self.fail(failure.of(&who)),
        }
    }
}

fn respond(job: &mut Job, key: Key, rank: u32, request: &Message) -> Result<Vec<(Key, Message)>, Failure> {
    let field = |name| request.get(name).unwrap_or_default();
    let (command, size, appnum) = (field("cmd"), job.plan.size, job.ranks[rank as usize].appnum);
    // PMI-2 names an answer after its request.
    let answer = |pmi1_name: &str, code: i32| {
        let name = if request.is_pmi2 { &format!("{command}-response") } else { pmi1_name };
        let answer = Message::new(request.is_pmi2, name);
        request.get("thrid").into_iter().fold(answer, |answer, thread| answer.with("thrid", thread)).with("rc", code)
    };
    let found = |answer: Message, value: &str| answer.with("found", "TRUE").with("value", value);
    let name = (command.ends_with("nodeattr").then(|| job.plan.placement.host_of(rank)), field("key").to_owned());
    let mut others = Vec::new();
    let own = match command {
        "init" => {
            job.join(rank, false)?;
            let (version, subversion) = if field("pmi_version") == "2" { (2, 0) } else { (1, 1) };
            answer("response_to_init", 0).with("pmi_version", version).with("pmi_subversion", subversion)
        }
        "fullinit" => (answer("", 0).with("pmi-version", 2).with("pmi-subversion", 0))
            .with("rank", rank)
            .with("size", size)
            .with("appnum", appnum)
            .with("debugged", "FALSE")
            .with("pmiverbose", "FALSE"),
        "get_maxes" => {
            answer("maxes", 0).with("kvsname_max", 256).with("keylen_max", MAX_KEY).with("vallen_max", MAX_VALUE)
        }
        "get_appnum" => answer("appnum", 0).with("appnum", appnum),
        "get_universe_size" => answer("universe_size", 0).with("size", size),
        "get_my_kvsname" => answer("my_kvsname", 0).with("kvsname", job.first_id()),
        "job-getid" => answer("", 0).with("jobid", job.first_id()),
        "put" | "kvs-put" | "info-putnodeattr" => {
            let waiting = job.pmi.awaited.remove(&name).into_iter().flatten();
            others.extend(waiting.map(|(key, answer)| (key, found(answer, field("value")))));
            job.pmi.values.insert(name, field("value").into());
            answer("put_result", 0)
        }
        "get" | "kvs-get" | "info-getjobattr" | "info-getnodeattr" => {
            let mapping = (name.1 == wire::MAPPING).then(|| wire::format_mapping(&job.plan.placement));
            match job.pmi.values.get(&name).or(mapping.as_ref().filter(|mapping| mapping.len() < MAX_VALUE)) {
                Some(value) if request.is_pmi2 => found(answer("", 0), value),
                Some(value) => answer("get_result", 0).with("msg", "success").with("value", value),
                None if field("wait").eq_ignore_ascii_case("true") => {
                    job.pmi.awaited.entry(name).or_default().push((key, answer("", 0)));
                    return Ok(others);
                }
                None if request.is_pmi2 => answer("", 0).with("found", "FALSE"),
                None => answer("get_result", -1).with("msg", "no_such_key").with("value", "unknown"),
            }
        }
        "barrier_in" | "kvs-fence" => {
            job.pmi.fenced.push((key, answer("barrier_out", 0)));
            let is_complete = job.pmi.fenced.len() == size as usize;
            return Ok(if is_complete { std::mem::take(&mut job.pmi.fenced) } else { others });
        }
        "finalize" => {
            job.ranks[rank as usize].active = false;
            answer("finalize_ack", 0)
        }
        "abort" => {
            return Err(Failure::new(tern_pmi::exit_status(field("exitcode").parse().unwrap_or(1)), "it has aborted"));
        }
        _ => {
            let command = request.get("mcmd").unwrap_or(command);
            return Err(Failure::new(
                1,
                format!("it has loaded another MPI, to which PMI's {command:?} is not served"),
            ));
        }
    };
    others.push((key, own));
    Ok(others)
}
