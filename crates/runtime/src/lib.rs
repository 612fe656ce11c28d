//! MPI's objects and their semantics, free of any ABI's handles and constants.

pub mod attributes;
mod buffered;
mod collectives;
mod communicator;
mod construction;
mod control;
mod dynamic;
mod generalized;
mod group;
mod hardware;
pub mod info;
mod introduction;
mod nodes;
mod partitioned;
mod point_to_point;
mod ports;
mod process;
mod request;
mod session;
mod snapshots;
pub mod topology;

pub use buffered::{Attached, BufferSlot};
pub use communicator::{Communicator, Decorations};
pub use control::Plain;
pub use dynamic::{close_port, open_port};
pub use generalized::Callbacks;
pub use group::{Comparison, Group};
pub use hardware::{SplitType, hardware_resources};
pub use point_to_point::{Message, Peer, SendMode};
pub use process::{Process, abort};
pub use request::{Reaper, Request};
pub use session::{Session, ThreadLevel, World};
pub use tern_messaging::{Completion, Failure, Owner, Status, Thread};
pub use tern_pmi::{Command, Job, ProcessId};
