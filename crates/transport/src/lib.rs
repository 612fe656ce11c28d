//! Ordered frames between processes, and memory that they share. Nothing here knows of tags or communicators.
//!
//! A process has one [`Host`], and a [`Port`] for each lane. A sender fills a frame in place; the
//! receiver reads it in place and releases it. Frames from one port to another arrive in the order of sending.

mod frame;
mod host;
mod port;
mod shm;
mod tcp;
mod verbs;

pub use frame::{Frame, KINDS, Label, PeerId, Skimmed};
pub use host::{Attendance, Host, OtherJob, Roster, TcpOptions};
pub use port::Port;
pub use shm::{Geometry, LANES, Presence, Segment, SegmentName};
#[cfg(fuzzing)]
pub use tcp::parse_in_pieces;
pub use tcp::{Card, Contact, interfaces};
pub use verbs::{Direction, Exposure, RemoteMemory, Transfer, describe_rdma};
