//! Runs a test on several ranks. The test's own process starts itself once for each rank, and serves them PMI-1.

use std::collections::HashMap;
use std::fmt::Debug;
use std::io::{self, Read, Write};
use std::os::fd::OwnedFd;
use std::os::unix::net::UnixStream;
use std::process::{Child, Command};
use std::sync::{Mutex, mpsc};
use std::{env, thread};

use tern_pmi::Placement;
use tern_pmi::wire::{self, Message};
use tern_system::settings::placement;
use tern_system::sync::lock;

use crate::Communicator;

/// Holds the test's name in its ranks.
const MARK: &str = "MPI_RANK_OF_TEST";

/// A rank's exit status. The harness gives 0 for a test that it has not found, or whose panic it has expected.
const PASSED: i32 = 86;

/// What a test may return.
pub trait Outcome {
    /// Panics if the test has failed.
    fn unwrap(self);
}

impl Outcome for () {
    fn unwrap(self) {}
}

impl<E: Debug> Outcome for Result<(), E> {
    fn unwrap(self) {
        self.expect("the test has returned an error");
    }
}

/// What [`macro@crate::test`] calls. `path` is that of the calling test, with its crate's name.
///
/// # Panics
/// If any rank fails. The others are then killed, and all that they printed becomes the test's output.
pub fn run<O: Outcome>(path: &str, rank_counts: &[u32], body: impl FnOnce(&Communicator) -> O) {
    let name = path.split_once("::").map_or(path, |(_, name)| name);
    if env::var(MARK).is_ok_and(|mark| mark == name) {
        let universe = crate::initialize().expect("the rank can join the test's job");
        body(universe.world()).unwrap();
        drop(universe);
        std::process::exit(PASSED);
    }
    for &ranks in rank_counts {
        if let Some(rank) = launch(name, ranks).expect("the test's ranks can be started") {
            panic!("rank {rank} of {ranks} has failed");
        }
    }
}

/// Kills those that still run when it is dropped.
struct Ranks(Vec<Child>);

impl Drop for Ranks {
    fn drop(&mut self) {
        self.0.iter_mut().for_each(|rank| _ = rank.kill().and_then(|()| rank.wait()));
    }
}

/// Gives the first rank to fail.
fn launch(name: &str, size: u32) -> io::Result<Option<u32>> {
    let mapping = wire::format_mapping(&Placement::from_runs([(0, size)]));
    let store =
        &Mutex::new(Store { values: HashMap::from([(wire::MAPPING.into(), mapping)]), fenced: Vec::new(), size });
    let ((mut output, printed), (ended, endings)) = (io::pipe()?, mpsc::channel());
    thread::scope(|threads| {
        threads.spawn(move || {
            let mut bytes = Vec::new();
            _ = output.read_to_end(&mut bytes);
            print!("{}", String::from_utf8_lossy(&bytes));
        });
        let (mut ranks, printed) = (Ranks(Vec::new()), printed);
        for rank in 0..size {
            let ((near, far), ended) = (UnixStream::pair()?, ended.clone());
            let mut command = Command::new(env::current_exe()?);
            command
                .args([name, "--exact", "--include-ignored", "--nocapture", "--quiet"])
                .env_remove(placement::LAUNCHER);
            command.envs([
                (MARK, name),
                ("PMI_FD", "0"),
                ("PMI_RANK", &rank.to_string()),
                ("PMI_SIZE", &size.to_string()),
            ]);
            ranks.0.push(
                command.stdin(OwnedFd::from(far)).stdout(printed.try_clone()?).stderr(printed.try_clone()?).spawn()?,
            );
            threads.spawn(move || {
                _ = serve(near, store);
                ended.send(rank)
            });
        }
        for rank in endings.iter().take(size as usize) {
            if ranks.0[rank as usize].wait()?.code() != Some(PASSED) {
                return Ok(Some(rank));
            }
        }
        Ok(None)
    })
}

struct Store {
    values: HashMap<String, String>,
    fenced: Vec<UnixStream>,
    size: u32,
}

/// Returns when the rank finalizes or ends.
fn serve(mut socket: UnixStream, store: &Mutex<Store>) -> io::Result<()> {
    let mut received = Vec::new();
    loop {
        let request = Message::receive(&socket, &mut received)?;
        let [command, key, value] = ["cmd", "key", "value"].map(|field| request.get(field).unwrap_or_default());
        let (mut store, answer) = (lock(store), Message::new(false, "answer"));
        let answer = match command {
            "finalize" => return socket.write_all(&answer.encode()),
            "put" => {
                store.values.insert(key.into(), value.into());
                answer
            }
            "get" => answer.with("value", store.values.get(key).ok_or(io::ErrorKind::NotFound)?),
            "barrier_in" => {
                store.fenced.push(socket.try_clone()?);
                if store.fenced.len() == store.size as usize {
                    store.fenced.drain(..).for_each(|mut socket| _ = socket.write_all(&answer.encode()));
                }
                continue;
            }
            _ => answer.with("kvsname", "test").with("appnum", 0),
        };
        socket.write_all(&answer.encode())?;
    }
}
