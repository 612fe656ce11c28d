//! TCP between hosts.
//!
//! Each pair of ports has one connection, made on first use. The [`Switchboard`], which the service thread operates,
//! makes and accepts connections and checks who is at the other end. It then hands them to the lane's [`Network`],
//! which reads and writes each as a [`Stream`] of frames.

mod card;
mod dial;
mod handshake;
mod network;
mod silence;
mod stream;
mod switchboard;

pub use card::{Card, Contact, Key, interfaces};
pub use network::Network;
#[cfg(fuzzing)]
pub use stream::parse_in_pieces;
pub use stream::{LONGEST_FRAME, Piece};
pub use switchboard::{Keys, Switchboard};
