//! Calling a process that has several addresses, of which any may be dead, silent, or another host's.

use std::io;
use std::net::{SocketAddr, TcpStream};
use std::sync::Arc;
use std::time::{Duration, Instant};

use rustix::io::Errno;
use rustix::net::{AddressFamily, SocketFlags, SocketType, sockopt};

use super::handshake::{self, Expected, Hello, HelloBytes, Nonce, VerdictBytes};
use super::{Key, silence};

/// How long an address has to answer before the next is tried beside it.
const HEAD_START: Duration = Duration::from_millis(100);
const BETWEEN_ROUNDS: Duration = Duration::from_millis(50);

pub struct Dial {
    pub hello: Hello,
    key: Key,
    addresses: Vec<SocketAddr>,
    /// How many of the addresses this round has tried, and how many had nobody listening.
    tried: usize,
    refused: usize,
    attempts: Vec<Attempt>,
    pub next_attempt: Instant,
    patience: Duration,
    deadline: Instant,
    last_failure: Option<io::Error>,
}

struct Attempt {
    socket: TcpStream,
    challenge: Expected<{ size_of::<Nonce>() }>,
    /// Only one attempt at a time says hello, so that the listener never accepts two.
    said: Option<(HelloBytes, Expected<{ size_of::<VerdictBytes>() }>)>,
}

impl Attempt {
    /// Whether a kernel has taken the call, for a process that may be stopped. If so, only its silence ends the wait.
    fn is_held_open(&self, patience: Duration) -> bool {
        self.socket.peer_addr().is_ok()
            && silence::keep_alive(&self.socket, patience).is_ok()
            && sockopt::set_tcp_keepcnt(&self.socket, 3).is_ok()
    }
}

pub enum Outcome {
    Connected(Arc<TcpStream>),
    /// Nobody listens any more.
    Gone,
    Unreachable(io::Error),
}

impl Dial {
    pub fn new(hello: Hello, key: Key, addresses: Vec<SocketAddr>, patience: Duration) -> Self {
        let now = Instant::now();
        let (tried, refused, attempts, last_failure) = Default::default();
        Self {
            hello,
            key,
            addresses,
            tried,
            refused,
            attempts,
            next_attempt: now,
            patience,
            deadline: now + patience,
            last_failure,
        }
    }

    /// The sockets on which [`advance`](Self::advance) waits for input.
    pub fn sockets(&self) -> impl Iterator<Item = &TcpStream> {
        let is_speaking = self.attempts.iter().any(|attempt| attempt.said.is_some());
        self.attempts.iter().filter(move |attempt| attempt.said.is_some() == is_speaking).map(|attempt| &attempt.socket)
    }

    pub fn advance(&mut self, now: Instant) -> Option<Outcome> {
        // Time for which this process was stopped is not the peer's fault.
        self.deadline += now.saturating_duration_since(self.next_attempt);
        if now >= self.deadline && self.attempts.iter().any(|attempt| attempt.is_held_open(self.patience)) {
            self.deadline = now + self.patience;
        }
        let mut index = 0;
        while index < self.attempts.len() {
            match self.converse(index) {
                Ok(None) => index += 1,
                Ok(Some(true)) => return Some(Outcome::Connected(self.attempts.swap_remove(index).socket.into())),
                // The peer is calling this process, and that call wins.
                Ok(Some(false)) => {
                    self.attempts.clear();
                    (self.tried, self.refused, self.next_attempt) = (0, 0, now + HEAD_START);
                    self.deadline = now + self.patience;
                }
                Err(cause) => {
                    self.attempts.remove(index);
                    self.fail(cause, now);
                    index = 0;
                }
            }
        }
        while now >= self.next_attempt && self.tried < self.addresses.len() {
            (self.tried, self.next_attempt) = (self.tried + 1, now + HEAD_START);
            match call(self.addresses[self.tried - 1]) {
                Ok(socket) => self.attempts.push(Attempt { socket, challenge: Expected::default(), said: None }),
                Err(cause) => self.fail(cause, now),
            }
        }
        if self.tried == self.addresses.len() && self.attempts.is_empty() {
            if self.refused > 0 {
                return Some(Outcome::Gone);
            }
            (self.tried, self.next_attempt) = (0, now + BETWEEN_ROUNDS);
        } else if self.tried == self.addresses.len() {
            self.next_attempt = self.deadline;
        }
        (now >= self.deadline || self.addresses.is_empty()).then(|| {
            let cause = self.last_failure.take().map_or("no answer".into(), |cause| cause.to_string());
            Outcome::Unreachable(io::Error::other(format!("{cause}, trying the addresses {:?}", self.addresses)))
        })
    }

    fn fail(&mut self, cause: io::Error, now: Instant) {
        self.refused += usize::from(cause.kind() == io::ErrorKind::ConnectionRefused);
        (self.last_failure, self.next_attempt) = (Some(cause), now);
    }

    /// Gives the verdict, once there is one.
    fn converse(&mut self, index: usize) -> io::Result<Option<bool>> {
        let may_speak = self.attempts.iter().all(|attempt| attempt.said.is_none());
        let Attempt { socket, challenge, said } = &mut self.attempts[index];
        if may_speak && let Some(challenge) = challenge.read(socket)? {
            let hello = self.hello.prove(&self.key, &challenge, &tern_pmi::random()?);
            handshake::say(socket, &hello)?;
            *said = Some((hello, Expected::default()));
        }
        let Some((hello, verdict)) = said else { return Ok(None) };
        let Some(verdict) = verdict.read(socket)? else { return Ok(None) };
        let is_accepted = handshake::check_verdict(&self.key, hello, &verdict);
        is_accepted.map(Some).ok_or_else(|| io::Error::other("whoever answered does not hold the job's key"))
    }
}

fn call(address: SocketAddr) -> io::Result<TcpStream> {
    let family = if address.is_ipv4() { AddressFamily::INET } else { AddressFamily::INET6 };
    let socket =
        rustix::net::socket_with(family, SocketType::STREAM, SocketFlags::CLOEXEC | SocketFlags::NONBLOCK, None)?;
    match rustix::net::connect(&socket, &address) {
        Ok(()) | Err(Errno::INPROGRESS) => Ok(socket.into()),
        Err(cause) => Err(cause.into()),
    }
}
