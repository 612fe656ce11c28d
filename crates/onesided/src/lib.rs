//! Windows and one-sided communication.
//!
//! A window whose memory the library allocates on one host is *mapped*: every rank reaches all of it with loads, stores
//! and CPU atomics. Any other is reached by active messages, which the target's [`agent`] handles, on the service
//! thread if the application is computing. Where there is RDMA, puts and gets of contiguous data use that instead.

mod access;
mod agent;
mod epoch;
mod mapped;
mod remote;
mod update;
mod window;

pub use access::Target;
pub use epoch::{Assertions, LockType};
pub use window::{Flavor, Memory, Part, Window};
