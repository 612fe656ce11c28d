//! Spawning and connecting.
//!
//! Arguments that count only at the root come as a `Result`, so that a bad one there fails the call everywhere.

use std::os::fd::BorrowedFd;
use std::sync::Arc;
use std::time::Duration;

use rustix::io::retry_on_intr;
use rustix::net::{RecvFlags, SendFlags};
use tern_error::{Result, ensure, error};
use tern_pmi::Command;

use crate::communicator::Communicator;
use crate::process::Process;

pub fn open_port() -> Result<String> {
    let process = Process::current()?;
    Ok(process.ports.open(process, true)?.to_string())
}

pub fn close_port(port: &str) -> Result<()> {
    let process = Process::current()?;
    process.ports.close(process, &port.parse()?)
}

impl Communicator {
    fn bridge_to_others(&self, root: u32, swap: impl FnOnce(&Process, &[u8]) -> Result<Vec<u8>>) -> Result<Arc<Self>> {
        ensure!(root < self.size(), Root, "root is {root}, but the communicator has {} ranks", self.size());
        let process = Process::current()?;
        process.engine.forget_spent_peers();
        process.meet_strangers(|| self.bridge(root, |own| swap(process, own)))
    }

    pub fn accept(&self, port: Result<&str>, root: u32) -> Result<Arc<Self>> {
        self.bridge_to_others(root, |process, own| process.ports.accept(process, &port?.parse()?, own))
    }

    /// The root waits to be accepted for as long as its `patience`.
    pub fn connect(&self, port: Result<&str>, patience: Duration, root: u32) -> Result<Arc<Self>> {
        self.bridge_to_others(root, |process, own| process.ports.call(process, &port?.parse()?, patience, own))
    }

    pub fn spawn(&self, commands: Result<Vec<Command>>, root: u32) -> Result<Arc<Self>> {
        self.bridge_to_others(root, |process, own| {
            let (commands, port) = (commands?, process.ports.open(process, process.nodes.children_may_be_far())?);
            let spawned = process.client.spawn(commands, &port.to_string());
            let children = spawned.and_then(|_| process.ports.accept(process, &port, own));
            process.ports.close(process, &port).and(children)
        })
    }

    /// `MPI_Comm_join`, on a communicator of this process alone. Nothing is left unread on the socket.
    pub fn join(&self, socket: BorrowedFd<'_>) -> Result<Arc<Self>> {
        const LENGTH: usize = 256;
        let own = open_port()?;
        let mut theirs = [0; LENGTH];
        let swapped =
            retry_on_intr(|| rustix::net::send(socket, format!("{own:LENGTH$}").as_bytes(), SendFlags::NOSIGNAL))
                .and_then(|_| retry_on_intr(|| rustix::net::recv(socket, &mut theirs, RecvFlags::WAITALL)));
        let theirs = String::from_utf8_lossy(&theirs);
        let joined = match swapped {
            Err(cause) => Err(error!(Arg, "fd is not a connected socket: {cause}")),
            Ok((received, _)) if received < LENGTH => Err(error!(Other, "the other end closed the socket")),
            Ok(_) if own.as_str() < theirs.trim() => self.accept(Ok(&own), 0),
            Ok(_) => self.connect(Ok(&theirs), Duration::MAX, 0),
        };
        close_port(&own).and(joined)
    }

    /// Waits until all the members have finished with the communicator, which the caller then drops.
    pub fn disconnect(&self) -> Result<()> {
        let channel = self.channel()?;
        self.buffer.flush()?;
        channel.finish_sends();
        self.barrier()?;
        // The barrier's own messages may still lie in a backlog.
        channel.engine().flush();
        Ok(())
    }
}
