//! Lists this user's running jobs, and shows who waits for whom in one.

use std::collections::{BTreeMap, BTreeSet};
use std::io::{self, Write};
use std::process::ExitCode;
use std::time::{Duration, Instant};

use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};
use serde::de::DeserializeOwned;
use tern_launcher::picture::{self, Sighting};
use tern_pmi::protocol::{Channel, Reply, Request};
use tern_pmi::snapshot::{self, Overview, Snapshot};
use tern_pmi::{JobId, ProcessId};

const USAGE: &str = "\
Usage: tern-ps [JOB]

Lists your jobs that have a rank or an mpiexec on this host. For JOB, or for a lone job, it shows what each rank waits
for. The start of a job's id is enough.

  -h, --help    Print this
  --version     Print the version
";
/// A stopped process never answers. This is longer than `mpiexec` waits for its ranks.
const PATIENCE: Duration = Duration::from_secs(4);

fn main() -> ExitCode {
    let arguments: Vec<_> = std::env::args_os().skip(1).map(|it| it.to_string_lossy().into_owned()).collect();
    let outcome = match &arguments.iter().map(String::as_str).collect::<Vec<_>>()[..] {
        ["-h" | "--help"] => Ok(USAGE.into()),
        ["--version"] => Ok(format!("tern-ps (Tern) {}\n", tern_launcher::VERSION)),
        [] => Host::find().map(|host| host.list()),
        [job] if !job.starts_with('-') => Host::find().and_then(|host| Ok(host.show(host.choose(job)?))),
        _ => {
            eprint!("{USAGE}");
            return ExitCode::from(2);
        }
    };
    match outcome.and_then(|text| io::stdout().write_all(text.as_bytes())) {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            eprintln!("tern-ps: {error}");
            ExitCode::FAILURE
        }
    }
}

#[derive(Default)]
struct Job {
    /// `None` if nobody has answered.
    overview: Option<Overview>,
    /// The socket of the `mpiexec` that can ask all its hosts.
    launcher: Option<String>,
    /// The ranks on this host, if no `mpiexec` has answered for them.
    ranks: BTreeMap<u32, Option<Snapshot>>,
}

struct Host {
    jobs: BTreeMap<JobId, Job>,
}

impl Host {
    /// Other users' processes refuse, and are refused.
    fn find() -> io::Result<Self> {
        let open_files = getrlimit(Resource::Nofile);
        setrlimit(Resource::Nofile, Rlimit { current: open_files.maximum, ..open_files })?;
        let table =
            std::fs::read("/proc/net/unix").map_err(|error| io::Error::other(format!("/proc/net/unix: {error}")))?;
        let table = String::from_utf8_lossy(&table);
        let names: BTreeSet<_> = table.lines().filter_map(|line| Some(line.rsplit_once(" @")?.1)).collect();
        let mut jobs = BTreeMap::<_, Job>::new();
        let launchers = names.iter().filter(|name| tern_launcher::is_launchers_socket(name));
        for (name, reply) in gather(launchers.map(|&name| (name, request(name, &Request::Jobs)))) {
            let Some(Reply::Jobs(overviews)) = reply else { continue };
            for overview in overviews {
                let job = jobs.entry(overview.id).or_default();
                (job.overview, job.launcher) = (Some(overview), Some(name.into()));
            }
        }
        let others =
            names.iter().filter_map(|name| snapshot::listening_at(name)).filter(|it| !jobs.contains_key(&it.job));
        for (process, snapshot) in gather::<_, Snapshot>(others.map(|process| (process, snapshot::ask(process)))) {
            let job = jobs.entry(process.job).or_default();
            job.overview = snapshot.as_ref().map(|it| it.job.clone()).or(job.overview.take());
            job.ranks.insert(process.rank, snapshot);
        }
        Ok(Self { jobs })
    }

    fn list(&self) -> String {
        let mut text = format!("{:16}  {:>6}  COMMAND\n", "JOB", "RANKS");
        for (id, job) in &self.jobs {
            let known =
                job.overview.as_ref().map(|it| (it.size.to_string(), picture::printable(it.command.trim_end())));
            let (size, command) = known.unwrap_or(("?".into(), "(no answer; perhaps stopped)".into()));
            text += &format!("{id}  {size:>6}  {command}\n");
        }
        match Vec::from_iter(self.jobs.keys())[..] {
            [&lone] => format!("{text}\n{}", self.show(lone)),
            _ => text,
        }
    }

    fn choose(&self, start: &str) -> io::Result<JobId> {
        match Vec::from_iter(self.jobs.keys().filter(|id| id.to_string().starts_with(start)))[..] {
            [&only] => Ok(only),
            [] => Err(io::Error::other(format!("you have no job {start} on this host"))),
            _ => Err(io::Error::other(format!("several jobs start with {start:?}"))),
        }
    }

    fn show(&self, id: JobId) -> String {
        let job = &self.jobs[&id];
        if let Some(name) = &job.launcher {
            return match gather([((), request(name, &Request::Picture(id)))]).pop() {
                Some((_, Some(Reply::Picture(picture)))) => picture + "\n",
                _ => "  the job has ended, or its mpiexec does not answer\n".into(),
            };
        }
        let size = job.overview.as_ref().map_or(0, |it| it.size);
        let unseen = (0..size).map(|rank| (rank, Sighting::OutOfReach));
        let seen = job.ranks.iter().map(|(&rank, it)| (rank, it.clone().map_or(Sighting::Silent, Sighting::Answered)));
        picture::draw(id, &unseen.chain(seen).map(|(rank, it)| (ProcessId { job: id, rank }, it)).collect()) + "\n"
    }
}

fn request(launcher: &str, request: &Request) -> io::Result<Channel> {
    let channel = snapshot::connect(launcher)?;
    channel.send(request, None).map(|()| channel)
}

/// Asks all before it waits for any. Those that could not be asked are left out.
fn gather<K, T: DeserializeOwned>(asking: impl IntoIterator<Item = (K, io::Result<Channel>)>) -> Vec<(K, Option<T>)> {
    let asked: Vec<_> = asking.into_iter().filter_map(|(key, channel)| Some((key, channel.ok()?))).collect();
    let deadline = Instant::now() + PATIENCE;
    let answer = |mut channel: Channel| {
        let left = deadline.saturating_duration_since(Instant::now()).max(Duration::from_millis(1));
        channel.socket().set_nonblocking(false).and(channel.socket().set_read_timeout(Some(left))).ok()?;
        channel.receive().ok()
    };
    asked.into_iter().map(|(key, channel)| (key, answer(channel))).collect()
}
