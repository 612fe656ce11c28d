//! Answers the requests of ranks, whichever host they are on.

use std::collections::BTreeMap;

use rustix::process::Pid;
use tern_pmi::protocol::{MAX_NAME, Reply, Request, VERSION};

use crate::Failure;
use crate::job::Slot;
use crate::launcher::Launcher;
use crate::link::Order;
use crate::names::Names;
use crate::sockets::ConnectionId;

/// A connection, and the host whose agent holds it, unless the launcher does.
pub type Key = (Option<u32>, ConnectionId);

#[derive(Default)]
pub struct Server {
    members: BTreeMap<Key, Member>,
    names: Names,
    /// The process that started this launcher for its services, until it leaves.
    pub singleton: Option<Pid>,
}

#[derive(Clone, Copy)]
enum Member {
    NotYet,
    Rank(Slot),
    Singleton { active: bool },
}

impl Launcher {
    pub fn serving_singleton(mut self) -> std::io::Result<Self> {
        let sockets = &mut self.local.sockets;
        let connection = sockets.add(rustix::stdio::stdin().try_clone_to_owned()?.into())?;
        self.server.singleton = sockets.peer(connection).inspect(|&pid| sockets.tie(connection, pid));
        self.server.members.insert((None, connection), Member::Singleton { active: true });
        Ok(self)
    }

    /// Handles all that this host's ranks have sent.
    pub fn serve(&mut self) {
        match self.local.sockets.receive() {
            Ok(requests) => requests.into_iter().for_each(|(id, request)| self.handle((None, id), request)),
            Err(failure) => self.fail(failure),
        }
    }

    pub fn handle(&mut self, key: Key, request: Option<Request>) {
        let Some(request) = request else { return self.disconnect(key) };
        let reply = match (request, self.server.members.get(&key).copied().unwrap_or(Member::NotYet)) {
            (Request::Join { version, job, rank }, Member::NotYet) => self.join(key, version, Slot { job, rank }),
            (Request::Pmi { job, rank, message }, _) => return self.serve_pmi(key, Slot { job, rank }, &message),
            (Request::Jobs, _) => Ok(self.list_jobs()),
            (Request::Picture(job), _) => return self.show(key, job),
            (Request::Join { .. }, _) | (_, Member::NotYet) => return self.disconnect(key),
            (Request::Spawn { parent_port, .. }, _) if parent_port.len() > MAX_NAME => {
                Err("the port name is too long".into())
            }
            (Request::Spawn { commands, parent_port }, _) => match self.spawn(commands, parent_port, key) {
                Ok(()) => return,
                Err(failure) => Err(failure.message),
            },
            (Request::Publish { service, port }, _) => self.server.names.publish(service, port, key),
            (Request::Lookup { service }, _) => self.server.names.lookup(&service),
            (Request::Unpublish { service, port }, _) => self.server.names.unpublish(&service, &port),
            (Request::Exchange(contact), Member::Rank(slot)) if contact.len() <= MAX_NAME => {
                return self.exchange(slot, contact);
            }
            (Request::Contact { rank }, Member::Rank(slot)) => {
                let contact = self.jobs.get_mut(&slot.job).and_then(|job| job.contacts(slot.rank).get(&rank).cloned());
                contact.map(Reply::Contact).ok_or_else(|| format!("rank {rank} has given no contact"))
            }
            (Request::Observe(observation), Member::Rank(slot)) => return self.observe(slot, observation),
            (Request::Exchange(_) | Request::Contact { .. } | Request::Observe(_), _) => return self.disconnect(key),
            (Request::SetActive(active), _) => return self.set_active(key, active),
            (Request::Leave, _) => {
                self.set_active(key, false);
                return self.disconnect(key);
            }
            (Request::Abort { status, message }, Member::Rank(slot)) => {
                let message = format!("{}: {message}", self.describe(slot));
                return self.fail(Failure::new(tern_pmi::exit_status(status), message));
            }
            // It prints its own message and exits by itself.
            (Request::Abort { .. }, Member::Singleton { .. }) => return self.disconnect(key),
        };
        self.answer(key, reply);
    }

    pub fn answer(&mut self, (host, connection): Key, reply: Result<Reply, String>) {
        let reply = reply.unwrap_or_else(|reason| Reply::Refused(format!("{reason:.MAX_NAME$}")));
        match host {
            None => self.local.reply(connection, reply),
            Some(_) => self.tree.send(host, &Order::Reply(connection, reply)),
        }
    }

    fn join(&mut self, key: Key, version: u32, slot: Slot) -> Result<Reply, String> {
        if version != VERSION {
            return Err("this library and mpiexec come from different versions of Tern".into());
        }
        let rank = self.rank(slot).ok_or_else(|| format!("there is no {slot}"))?;
        if rank.connection.is_some() {
            return Err(format!("another process is already {slot}; to run an MPI program from a rank, use mpiexec"));
        }
        if rank.active {
            return Err(format!("the last program of {slot} ended without calling MPI_Finalize"));
        }
        let job = self.jobs.get_mut(&slot.job).expect("the rank is in it");
        let joined = job.join(slot.rank, !self.hosts.are_all_own()).map_err(|error| Failure::from(error).message)?;
        job.ranks[slot.rank as usize].connection = Some(key);
        self.server.members.insert(key, Member::Rank(slot));
        self.watch.own_jobs.insert(joined.id);
        if let Err(failure) = job.check_complete() {
            self.fail(failure);
        }
        Ok(Reply::Joined(joined))
    }

    fn exchange(&mut self, slot: Slot, contact: Vec<u8>) {
        let Some(job) = self.jobs.get_mut(&slot.job) else { return };
        job.contacts(slot.rank).insert(slot.rank, contact);
        if job.contacts(slot.rank).len() == job.ranks.len() {
            let keys: Vec<_> = job.ranks.iter().filter_map(|rank| rank.connection).collect();
            keys.into_iter().for_each(|key| self.answer(key, Ok(Reply::Done)));
        }
    }

    fn set_active(&mut self, key: Key, now: bool) {
        match self.server.members.get_mut(&key).expect("the request came from it") {
            Member::Singleton { active } => *active = now,
            &mut Member::Rank(slot) => self.rank(slot).into_iter().for_each(|rank| rank.active = now),
            Member::NotYet => {}
        }
    }

    fn disconnect(&mut self, key: Key) {
        match key {
            (None, connection) => self.local.sockets.close(connection),
            (host, connection) => self.tree.send(host, &Order::Close(connection)),
        }
        self.server.names.withdraw(key);
        match self.server.members.remove(&key).unwrap_or(Member::NotYet) {
            Member::Rank(slot) => {
                if let Some(rank) = self.rank(slot) {
                    rank.connection = None;
                    if rank.active {
                        self.vanished(slot);
                    }
                }
            }
            Member::Singleton { active } => {
                self.server.singleton = None;
                if active {
                    self.fail(Failure::new(1, "the process that started this job ended without calling MPI_Finalize"));
                }
            }
            Member::NotYet => {}
        }
    }
}
