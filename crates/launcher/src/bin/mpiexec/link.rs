//! What the launcher and its agents on other hosts say, over the standard streams of `ssh` or `srun`.
//!
//! A message is a line of base64: `srun` passes on only whole lines, and a login script may print lines of its own.

use std::collections::VecDeque;
use std::ffi::OsString;
use std::io;
use std::os::fd::{AsFd, OwnedFd};

use base64::Engine;
use base64::engine::general_purpose::STANDARD_NO_PAD;
use rustix::event::PollFlags;
use rustix::io::Errno;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use tern_pmi::protocol::{Reply, Request};

use crate::Failure;
use crate::job::{Exit, Plan, Slot};
use crate::local::Manner;
use crate::poll::Interest;
use crate::questions::{Answer, Question};
use crate::sink::Destination;
use crate::sockets::ConnectionId;
use crate::tree::Access;

/// Changes with the messages.
const MARK: &[u8] = b"tern-agent-2:";
const MAX_LINE: usize = 64 << 20;

/// Goes down the tree, with the host that it is for, or with none if it is for all.
#[derive(Serialize, Deserialize)]
pub enum Order {
    Setup(Box<Setup>),
    Start(Plan),
    /// Takes back a job that another host could not start.
    Cancel(u32),
    Reply(ConnectionId, Reply),
    Close(ConnectionId),
    Ask(Question),
    Signal(i32),
    /// For rank 0. Empty at the end.
    Input(Vec<u8>),
    /// Whether output must wait for a slow reader.
    Hold(bool),
    Alive,
    /// No rank is left, or none is to be.
    Finish,
}

#[derive(Serialize, Deserialize)]
pub struct Setup {
    pub host: u32,
    pub name: String,
    /// The hosts that this one is to reach.
    pub below: Vec<(u32, String)>,
    pub access: Access,
    pub manner: Manner,
    pub folder: OsString,
}

/// Goes up the tree, with the host that it is from.
#[derive(Serialize, Deserialize)]
pub enum Report {
    Started(u32, Result<(), Failure>),
    /// No request means that the connection has closed.
    Request(ConnectionId, Option<Request>),
    Answer(Answer),
    Exited(Slot, Exit),
    Output(Destination, Vec<u8>),
    InputTaken,
    Failed(Failure),
    Alive,
}

/// Neither end ever waits for the other.
pub struct Link {
    pub reader: OwnedFd,
    writer: OwnedFd,
    received: Vec<u8>,
    unsent: VecDeque<u8>,
}

pub enum Line<T> {
    Message(T),
    Noise(Vec<u8>),
}

pub fn encode(message: &impl Serialize) -> Vec<u8> {
    let body = STANDARD_NO_PAD.encode(postcard::to_stdvec(message).expect("it serialises"));
    [MARK, body.as_bytes(), b"\n"].concat()
}

fn decode<T: DeserializeOwned>(line: &[u8]) -> io::Result<Line<T>> {
    let Some(start) = line.windows(MARK.len()).position(|part| part == MARK) else {
        return Ok(Line::Noise(line.into()));
    };
    let body = STANDARD_NO_PAD.decode(line[start + MARK.len()..].trim_ascii_end()).map_err(io::Error::other)?;
    postcard::from_bytes(&body).map(Line::Message).map_err(io::Error::other)
}

impl Link {
    pub fn new(reader: OwnedFd, writer: OwnedFd) -> io::Result<Self> {
        rustix::io::ioctl_fionbio(&reader, true)?;
        rustix::io::ioctl_fionbio(&writer, true)?;
        Ok(Self { reader, writer, received: Vec::new(), unsent: VecDeque::new() })
    }

    /// Takes what [`encode`] made.
    pub fn queue(&mut self, line: &[u8]) {
        self.unsent.extend(line);
    }

    pub fn queued(&self) -> usize {
        self.unsent.len()
    }

    pub fn write_interest(&self) -> Interest<'_> {
        (self.queued() > 0).then(|| (self.writer.as_fd(), PollFlags::OUT))
    }

    /// A broken link is noticed by reading.
    pub fn flush(&mut self) {
        while self.queued() > 0 {
            match rustix::io::write(&self.writer, self.unsent.as_slices().0) {
                Ok(count) => _ = self.unsent.drain(..count),
                Err(Errno::AGAIN) => return,
                Err(_) => self.unsent.clear(),
            }
        }
    }

    /// Reads once.
    pub fn receive<T: DeserializeOwned>(&mut self) -> io::Result<Vec<Line<T>>> {
        let before = self.received.len();
        self.received.reserve(64 << 10);
        match rustix::io::read(&self.reader, rustix::buffer::spare_capacity(&mut self.received)) {
            Ok(0) => return Err(io::Error::other("the connection was closed")),
            Ok(_) | Err(Errno::AGAIN) => {}
            Err(error) => return Err(error.into()),
        }
        match self.received[before..].iter().rposition(|&byte| byte == b'\n') {
            None if self.received.len() > MAX_LINE => Err(io::Error::other("a message is too long")),
            None => Ok(Vec::new()),
            Some(last) => {
                let lines = self.received.drain(..=before + last);
                lines.as_slice().split_inclusive(|&byte| byte == b'\n').map(decode).collect()
            }
        }
    }
}
