//! Messages between processes: matching, the eager and rendezvous protocols, flow control, requests and progress.
//!
//! A process has one [`Engine`], which has lanes. A lane owns a transport port, matching queues and requests, all
//! behind one biased lock. A [`Channel`] is a group of processes with a context on one lane; everything is sent
//! through one. User code never runs with a lane locked.

mod active;
mod channel;
mod context;
mod engine;
mod findings;
mod idle;
mod inbound;
mod lane;
mod matching;
mod outbound;
mod peer;
mod protocol;
mod rdma;
mod request;
mod service;
mod shortcuts;
mod task;
mod vigil;
mod waiting;

pub use active::{Active, ActiveMessage, Asker, Handler, Payload, Replier};
pub use channel::{Channel, Contexts, Members, Transfer};
pub use context::{ContextId, Owner, Plane, ReservedContext};
pub use engine::{Engine, Options};
pub use findings::Findings;
pub use idle::{idle_time, time_idleness};
pub use lane::LaneId;
pub use matching::Pattern;
pub use protocol::Mode;
pub use request::{Completion, Failure, Status, Ticket};
pub use service::{Errand, Service};
pub use shortcuts::Reaper;
pub use task::Thread;
pub use tern_transport::{Card, Contact, Geometry, Host, LANES, OtherJob, Roster, Segment, SegmentName, TcpOptions};
pub use tern_transport::{Direction, Exposure, RemoteMemory};
