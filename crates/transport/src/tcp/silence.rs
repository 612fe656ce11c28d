//! Tells a host that no longer answers from a process that merely does not read, as when it is stopped.
//!
//! `TCP_USER_TIMEOUT` cannot: it also ends a connection whose window stays shut, though every probe is answered.

use std::io;
use std::net::TcpStream;
use std::os::fd::AsRawFd;
use std::sync::{Arc, Weak};
use std::time::{Duration, Instant};

use rustix::net::sockopt;
use tern_pmi::ProcessId;

/// How long an answer gets that may just have been asked for.
const LAST_CHANCE: Duration = Duration::from_secs(1);
/// The kernel's limit, so that it does not give up first.
const MOST_KEEPALIVES: u32 = 127;

/// Has the kernel probe an idle connection, which needs no thread at either end.
pub fn keep_alive(socket: &TcpStream, patience: Duration) -> io::Result<()> {
    let between_probes = (patience / 4).max(Duration::from_secs(1));
    sockopt::set_socket_keepalive(socket, true)?;
    sockopt::set_tcp_keepidle(socket, between_probes)?;
    sockopt::set_tcp_keepintvl(socket, between_probes)?;
    Ok(sockopt::set_tcp_keepcnt(socket, MOST_KEEPALIVES)?)
}

/// The error for a peer that is given up.
pub fn loss(process: ProcessId, address: Option<std::net::IpAddr>, cause: &io::Error, patience: Duration) -> io::Error {
    let (at, seconds) = (address.map(|address| format!(" at {address}")).unwrap_or_default(), patience.as_secs());
    io::Error::other(format!("cannot reach {process}{at}: {cause} (TERN_TCP_TIMEOUT_SECONDS is {seconds})"))
}

#[derive(Default)]
pub struct Lookout {
    connections: Vec<Watched>,
    /// No connection can have been silent for too long before this.
    pub next_round: Option<Instant>,
}

struct Watched {
    process: ProcessId,
    socket: Weak<TcpStream>,
    is_suspect: bool,
}

impl Lookout {
    pub fn add(&mut self, process: ProcessId, socket: &Arc<TcpStream>, patience: Duration) -> io::Result<()> {
        self.connections.push(Watched { process, socket: Arc::downgrade(socket), is_suspect: false });
        self.next_round.get_or_insert_with(|| Instant::now() + patience / 2);
        keep_alive(socket, patience)
    }

    /// Fails if a host has left something unanswered, and has been silent for `patience`.
    pub fn look(&mut self, now: Instant, patience: Duration) -> io::Result<()> {
        if self.next_round.is_none_or(|time| now < time) {
            return Ok(());
        }
        self.connections.retain(|watched| watched.socket.strong_count() > 0);
        let mut longest = Duration::ZERO;
        for Watched { process, socket, is_suspect } in &mut self.connections {
            let Some(socket) = socket.upgrade() else { continue };
            let (silence, is_unanswered) = hear(&socket)?;
            let was_suspect = std::mem::replace(is_suspect, is_unanswered && silence + LAST_CHANCE >= patience);
            if was_suspect && is_unanswered && silence >= patience {
                let address = socket.peer_addr().ok().map(|address| address.ip().to_canonical());
                return Err(loss(*process, address, &io::ErrorKind::TimedOut.into(), patience));
            }
            longest = longest.max(silence);
        }
        let pause = patience.saturating_sub(longest + LAST_CHANCE).max(LAST_CHANCE);
        self.next_round = (!self.connections.is_empty()).then_some(now + pause);
        Ok(())
    }
}

/// How long the peer's host has been silent, and whether it has been asked for something meanwhile.
fn hear(socket: &TcpStream) -> io::Result<(Duration, bool)> {
    // SAFETY: the structure is all integers, and the kernel writes no more of it than `length` says.
    let info = unsafe {
        let (mut info, mut length) = (std::mem::zeroed::<libc::tcp_info>(), size_of::<libc::tcp_info>() as _);
        let place = (&raw mut info).cast();
        if libc::getsockopt(socket.as_raw_fd(), libc::IPPROTO_TCP, libc::TCP_INFO, place, &mut length) != 0 {
            return Err(io::Error::last_os_error());
        }
        info
    };
    let silence = info.tcpi_last_ack_recv.min(info.tcpi_last_data_recv);
    // Probes of a shut window come up to two minutes apart, and one of them may be lost.
    let is_unanswered = info.tcpi_probes >= 2 || info.tcpi_unacked > 0 && info.tcpi_last_data_sent < silence;
    Ok((Duration::from_millis(silence.into()), is_unanswered))
}
