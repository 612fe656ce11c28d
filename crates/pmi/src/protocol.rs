//! What a rank and its launcher say over a Unix stream socket. A frame is a 32-bit length, then that much postcard.

use std::io::{self, IoSlice, IoSliceMut};
use std::mem::MaybeUninit;
use std::os::fd::{BorrowedFd, OwnedFd};
use std::os::unix::net::UnixStream;

use rustix::io::retry_on_intr;
use rustix::net::{
    RecvAncillaryBuffer, RecvAncillaryMessage, RecvFlags, SendAncillaryBuffer, SendAncillaryMessage, SendFlags,
    recvmsg, sendmsg, sockopt,
};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use crate::observation::Observation;
use crate::snapshot::Overview;
use crate::wire::Message;
use crate::{Command, Job, JobId};

/// Raised with every change to the messages. `Join` and `Refused` keep their place and form, so that a library and a
/// launcher of different versions can say so.
pub const VERSION: u32 = 3;

/// Above the kernel's limit on a program's arguments and environment.
const MAX_FRAME: usize = 16 << 20;

/// The longest service or port name. Replies therefore fit a socket's buffer, and the launcher never waits to send.
pub const MAX_NAME: usize = 4096;

/// Makes `mpiexec` serve the singleton whose connection is its standard input.
pub const SERVE_FLAG: &str = "--serve-singleton";

#[derive(Debug, PartialEq, Serialize, Deserialize)]
pub enum Request {
    /// `job` counts the jobs of one launcher. `Joined` comes with the shared file.
    Join {
        version: u32,
        job: u32,
        rank: u32,
    },
    Spawn {
        commands: Vec<Command>,
        parent_port: String,
    },
    Publish {
        service: String,
        port: String,
    },
    Lookup {
        service: String,
    },
    Unpublish {
        service: String,
        port: String,
    },
    /// Gives the rank's contact, and is answered when every rank of the job has given its own.
    Exchange(Vec<u8>),
    Contact {
        rank: u32,
    },
    /// What a program that has loaded MPICH has said on the descriptor `PMI_FD`.
    Pmi {
        job: u32,
        rank: u32,
        message: Message,
    },
    /// This and the next are `tern-ps`'s, which does not join.
    Jobs,
    Picture(JobId),
    // The rest have no reply.
    SetActive(bool),
    Abort {
        status: i32,
        message: String,
    },
    Leave,
    Observe(Observation),
}

#[derive(Debug, PartialEq, Serialize, Deserialize)]
pub enum Reply {
    Refused(String),
    Joined(Job),
    Spawned(JobId),
    Port(String),
    Contact(Vec<u8>),
    Done,
    Pmi(Message),
    Jobs(Vec<Overview>),
    Picture(String),
}

/// One end of a connection.
pub struct Channel {
    socket: UnixStream,
    received: Vec<u8>,
    file: Option<OwnedFd>,
}

impl Channel {
    /// Any user can reach, or take the name of, an abstract socket. So each end checks who the other is.
    pub fn new(socket: UnixStream) -> io::Result<Self> {
        if sockopt::socket_peercred(&socket)?.uid != rustix::process::geteuid() {
            return Err(io::Error::new(io::ErrorKind::PermissionDenied, "it belongs to another user"));
        }
        Ok(Self { socket, received: Vec::new(), file: None })
    }

    pub fn socket(&self) -> &UnixStream {
        &self.socket
    }

    pub fn send(&self, message: &impl Serialize, file: Option<BorrowedFd<'_>>) -> io::Result<()> {
        let mut frame = postcard::to_extend(message, vec![0; 4]).map_err(io::Error::other)?;
        let length = bounded(frame.len() - 4)? as u32;
        frame[..4].copy_from_slice(&length.to_le_bytes());
        let mut space = [MaybeUninit::uninit(); rustix::cmsg_space!(ScmRights(1))];
        let mut control = SendAncillaryBuffer::new(&mut space);
        if file.is_some() {
            control.push(SendAncillaryMessage::ScmRights(file.as_slice()));
        }
        let mut rest = &frame[..];
        while !rest.is_empty() {
            let sent =
                retry_on_intr(|| sendmsg(&self.socket, &[IoSlice::new(rest)], &mut control, SendFlags::NOSIGNAL))?;
            rest = &rest[sent..];
            control.clear();
        }
        Ok(())
    }

    /// On a nonblocking socket, `WouldBlock` leaves a part of a frame for the next call.
    pub fn receive<T: DeserializeOwned>(&mut self) -> io::Result<T> {
        loop {
            if let Some((length, rest)) = self.received.split_first_chunk()
                && let Some(body) = rest.get(..bounded(u32::from_le_bytes(*length) as usize)?)
            {
                let message = postcard::from_bytes(body).map_err(io::Error::other);
                self.received.drain(..4 + body.len());
                return message;
            }
            self.read_more()?;
        }
    }

    /// The descriptor that came with the latest message.
    pub fn take_file(&mut self) -> Option<OwnedFd> {
        self.file.take()
    }

    fn read_more(&mut self) -> io::Result<()> {
        let mut bytes = [0; 4096];
        let mut space = [MaybeUninit::uninit(); rustix::cmsg_space!(ScmRights(1))];
        let mut control = RecvAncillaryBuffer::new(&mut space);
        let message = retry_on_intr(|| {
            recvmsg(&self.socket, &mut [IoSliceMut::new(&mut bytes)], &mut control, RecvFlags::CMSG_CLOEXEC)
        })?;
        if message.bytes == 0 {
            return Err(io::Error::new(io::ErrorKind::UnexpectedEof, "the connection was closed"));
        }
        if let Some(RecvAncillaryMessage::ScmRights(mut files)) = control.drain().next() {
            self.file = files.next();
        }
        self.received.extend_from_slice(&bytes[..message.bytes]);
        Ok(())
    }
}

fn bounded(length: usize) -> io::Result<usize> {
    if length > MAX_FRAME {
        return Err(io::Error::other(format!("a message of {length} bytes is over the limit of {MAX_FRAME}")));
    }
    Ok(length)
}

#[cfg(test)]
mod tests {
    use std::io::{Read, Write};
    use std::os::fd::AsFd;

    use super::*;

    fn pair() -> (Channel, Channel) {
        let (near, far) = UnixStream::pair().unwrap();
        far.set_nonblocking(true).unwrap();
        (Channel::new(near).unwrap(), Channel::new(far).unwrap())
    }

    #[test]
    fn a_file_arrives_with_its_message_and_closes_on_exec() {
        let (near, mut far) = pair();
        near.send(&Reply::Done, Some(crate::shared_file().unwrap().as_fd())).unwrap();
        assert_eq!(far.receive::<Reply>().unwrap(), Reply::Done);
        assert_eq!(rustix::io::fcntl_getfd(far.take_file().unwrap()).unwrap(), rustix::io::FdFlags::CLOEXEC);
    }

    #[test]
    fn a_frame_may_arrive_byte_by_byte() {
        let (near, mut far) = pair();
        let request = Request::Lookup { service: "ocean".into() };
        near.send(&request, None).unwrap();
        let mut frame = [0; 64];
        let length = far.socket().read(&mut frame).unwrap();
        for byte in &frame[..length] {
            assert_eq!(far.receive::<Request>().unwrap_err().kind(), io::ErrorKind::WouldBlock);
            near.socket().write_all(&[*byte]).unwrap();
        }
        assert_eq!(far.receive::<Request>().unwrap(), request);
    }

    #[test]
    fn an_oversized_or_malformed_frame_is_an_error() {
        for bytes in [&[255, 255, 255, 255][..], &[1, 0, 0, 0, 99], &[6, 0, 0, 0, 1, 255, 255, 255, 255, 15]] {
            let (near, mut far) = pair();
            near.socket().write_all(bytes).unwrap();
            assert_eq!(far.receive::<Request>().unwrap_err().kind(), io::ErrorKind::Other);
        }
    }
}
