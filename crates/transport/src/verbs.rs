//! InfiniBand and RoCE between hosts, through `libibverbs`, which is loaded when it is needed.
//!
//! A process has one [`Fabric`]: a device's port, and the registration cache. A lane has an [`Endpoint`]: a completion
//! queue, a shared receive queue, and a reliable connection to each peer that it has used. The two ends of a connection
//! agree on it over their TCP connection, which has proved who they are, and whose end tells that the peer has ended.

mod abi;
mod buffers;
mod connection;
mod device;
mod endpoint;
mod fabric;
mod library;
mod queues;

pub use connection::{Direction, RemoteMemory, Transfer};
pub use endpoint::{Endpoint, News, Signal};
pub use fabric::{Exposure, Fabric, describe_rdma};
