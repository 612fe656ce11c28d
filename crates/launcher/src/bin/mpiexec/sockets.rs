//! The connections of this host's ranks.

use std::collections::hash_map::Entry;
use std::collections::{BTreeMap, HashMap};
use std::io::{self, ErrorKind, Write};
use std::os::fd::{AsFd, AsRawFd, OwnedFd, RawFd};
use std::os::linux::net::SocketAddrExt;
use std::os::unix::net::{SocketAddr, UnixListener, UnixStream};

use rustix::process::Pid;
use serde::{Deserialize, Serialize};
use tern_pmi::protocol::{Channel, Reply, Request};
use tern_pmi::wire::Message;
use tern_pmi::{Job, JobId};

use crate::Failure;
use crate::descendants::Lifeline;
use crate::job::Slot;
use crate::poll::{Interest, ReadSet};

/// Never used again, so that a late reply cannot reach another process.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct ConnectionId(u64, RawFd);

pub struct Sockets {
    /// The listener's abstract name, which leaves no file behind.
    pub name: String,
    set: ReadSet,
    listener: UnixListener,
    connections: BTreeMap<RawFd, Connection>,
    accepted: u64,
    /// Each job's shared file, and how many ranks lack it. It is then closed, so that its memory goes with the ranks.
    files: HashMap<JobId, (OwnedFd, usize)>,
}

struct Connection {
    id: ConnectionId,
    channel: Channel,
    lifeline: Option<Lifeline>,
    /// If this is a rank's `PMI_FD`: the rank, and what has come of its next message.
    pmi: Option<(Slot, Vec<u8>)>,
}

impl Connection {
    fn receive(&mut self) -> io::Result<Request> {
        let Some((Slot { job, rank }, received)) = &mut self.pmi else { return self.channel.receive() };
        Ok(Request::Pmi { job: *job, rank: *rank, message: Message::receive(self.channel.socket(), received)? })
    }
}

impl Sockets {
    pub fn new() -> io::Result<Self> {
        let name = tern_launcher::launchers_socket()?;
        let listener = UnixListener::bind_addr(&SocketAddr::from_abstract_name(&name)?)?;
        listener.set_nonblocking(true)?;
        let set = ReadSet::new()?;
        set.add(&listener)?;
        Ok(Self { name, set, listener, connections: BTreeMap::new(), accepted: 0, files: HashMap::new() })
    }

    pub fn interest(&self) -> Interest<'_> {
        self.set.interest()
    }

    pub fn add(&mut self, socket: UnixStream) -> io::Result<ConnectionId> {
        socket.set_nonblocking(true)?;
        let channel = Channel::new(socket)?;
        self.accepted += 1;
        let id = ConnectionId(self.accepted, self.set.add(channel.socket())?);
        self.connections.insert(id.1, Connection { id, channel, lifeline: None, pmi: None });
        Ok(id)
    }

    /// Gives the rank's end.
    pub fn open_pmi(&mut self, slot: Slot) -> io::Result<OwnedFd> {
        let (near, far) = UnixStream::pair()?;
        let id = self.add(near)?;
        self.get(id).expect("it was just added").pmi = Some((slot, Vec::new()));
        Ok(far.into())
    }

    /// All that has been sent. No request means that the connection has closed. A new connection comes last, after
    /// the farewell of the rank's last program.
    pub fn receive(&mut self) -> Result<Vec<(ConnectionId, Option<Request>)>, Failure> {
        let mut keys = self.set.ready(self.connections.len() + 1);
        if let Some(place) = keys.iter().position(|&key| key == self.listener.as_raw_fd()) {
            keys.remove(place);
            match self.listener.accept().and_then(|(socket, _)| self.add(socket)) {
                Ok(id) => keys.push(id.1),
                Err(error) => match error.kind() {
                    ErrorKind::WouldBlock | ErrorKind::ConnectionAborted | ErrorKind::PermissionDenied => {}
                    _ => return Err(Failure::from(error).of("cannot accept a rank's connection")),
                },
            }
        }
        let mut requests = Vec::new();
        for key in keys {
            while let Some(connection) = self.connections.get_mut(&key) {
                let id = connection.id;
                match connection.receive() {
                    Ok(request) => requests.push((id, Some(request))),
                    Err(error) if error.kind() == ErrorKind::WouldBlock => break,
                    Err(_) => {
                        self.close(id);
                        requests.push((id, None));
                    }
                }
            }
        }
        Ok(requests)
    }

    fn get(&mut self, id: ConnectionId) -> Option<&mut Connection> {
        self.connections.get_mut(&id.1).filter(|connection| connection.id == id)
    }

    pub fn peer(&mut self, id: ConnectionId) -> Option<Pid> {
        Some(rustix::net::sockopt::socket_peercred(self.get(id)?.channel.socket()).ok()?.pid)
    }

    /// Has the process killed if this one dies while they are connected.
    pub fn tie(&mut self, id: ConnectionId, pid: Pid) {
        if let Some(connection) = self.get(id) {
            connection.lifeline = Lifeline::to_process(pid).ok();
        }
    }

    pub fn send(&mut self, id: ConnectionId, reply: &Reply) {
        let file = if let Reply::Joined(job) = reply { self.file_of(job).map(Some) } else { Ok(None) };
        let Some(Connection { channel, .. }) = self.get(id) else { return };
        let sent = match (reply, file) {
            (Reply::Pmi(message), _) => channel.socket().write_all(&message.encode()),
            (_, Ok(file)) => channel.send(reply, file.as_ref().map(AsFd::as_fd)),
            (_, Err(error)) => channel.send(&Reply::Refused(Failure::from(error).message), None),
        };
        if sent.is_err() {
            // The next read then finds it closed.
            _ = channel.socket().shutdown(std::net::Shutdown::Both);
        }
    }

    fn file_of(&mut self, job: &Job) -> io::Result<OwnedFd> {
        let mut entry = match self.files.entry(job.id) {
            Entry::Occupied(entry) => entry,
            Entry::Vacant(entry) => entry.insert_entry((tern_pmi::shared_file()?, job.neighbors().count())),
        };
        entry.get_mut().1 -= 1;
        if entry.get().1 == 0 { Ok(entry.remove().0) } else { entry.get().0.try_clone() }
    }

    pub fn close(&mut self, id: ConnectionId) {
        if self.get(id).is_some() {
            self.set.remove(self.connections.remove(&id.1).expect("it is there").channel.socket());
        }
    }
}
