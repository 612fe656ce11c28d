//! What Tern needs of the operating system. Nothing here knows of MPI.

mod bell;
mod biased;
pub mod cache;
pub mod counters;
pub mod settings;
mod shuttles;
pub mod sync;
mod thread;
pub mod topology;

pub use bell::{Armed, Bell};
pub use biased::{BiasedLock, Guard, prepare_biased_locks};
pub use shuttles::{ShuttleMemory, Shuttles};
pub use thread::{Census, StoppableThread, Summons};
