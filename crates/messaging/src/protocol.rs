//! What the frames mean.
//!
//! A short message is one `SHORT` frame. Any other is a `START` and then `DATA` frames: at once if it is eager, and
//! otherwise when the receiver has matched it and answered `CLEAR`. Eager payload is paid for with credit, which the
//! receiver returns as it matches; a sender without credit falls back on the rendezvous. Both sides count the
//! messages from one to the other, which gives each a serial number.
//!
//! Where there is RDMA, `CLEAR` may name the receive's memory. The sender then writes the data there and says `PLACED`.

use tern_datatype::Buffer;
use tern_system::Shuttles;

/// Never wraps, since a message may stay unmatched while any number of others pass it.
pub type Serial = u64;

/// Label: the context and the envelope. Payload: the data.
pub const SHORT: u8 = 0;
/// Label: the context and the envelope. Payload: a [`Start`].
pub const START: u8 = 1;
/// Key: the serial number. Payload: the next fragment.
pub const DATA: u8 = 2;
/// Key: the serial number of a message that has been matched. Payload: nothing, or the memory that may be written.
pub const CLEAR: u8 = 3;
/// Word: an amount of credit.
pub const CREDIT: u8 = 4;
/// Label: the context and the serial number of a message that its sender wants back.
pub const CANCEL: u8 = 5;
/// Answers `CANCEL`. Label: 1 if the message will never be matched, and the serial number.
pub const VERDICT: u8 = 6;
/// See [`crate::active`].
pub const ACTIVE: u8 = 7;
/// Key: the serial number of a message that has been written to its receive.
pub const PLACED: u8 = 8;
/// From the lane's own port, when an RDMA transfer is over. Label: 1 if the peer has ended, and the slot.
pub const TRANSFERRED: u8 = 9;

/// Longer messages are announced first, and so can be written straight to their receives in pieces, unless they are one
/// fragment for a near peer.
pub const LONGEST_SHORT: usize = 8 << 10;
/// What each sender may have waiting unmatched at each receiver.
pub const CREDIT_WINDOW: usize = 4 << 20;
pub const CREDIT_BATCH: usize = CREDIT_WINDOW / 8;

/// The credit that an eager message takes: its bytes, and about what an unexpected message costs to keep.
#[inline(always)]
pub fn price(length: usize) -> usize {
    length + 128
}

/// Packing is slow enough that the receiver gains by starting early (`vector`).
pub fn fragment_length(data: &Buffer) -> usize {
    match data.as_contiguous() {
        Some(_) => Shuttles::piece_length(data.len()),
        None => (data.len() / 4).next_power_of_two().clamp(LONGEST_SHORT, Shuttles::CAPACITY / 2),
    }
}

/// When a send may complete.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Mode {
    Standard,
    /// Only once it has been matched.
    Synchronous,
}

#[derive(Clone, Copy)]
pub struct Start {
    pub length: usize,
    pub eager: bool,
    pub wants_clear: bool,
}

impl Start {
    pub fn to_bytes(self) -> [u8; 8] {
        ((self.length as u64) << 2 | u64::from(self.eager) << 1 | u64::from(self.wants_clear)).to_le_bytes()
    }

    pub fn from_bytes(bytes: &[u8]) -> Self {
        let bits = u64::from_le_bytes(bytes.try_into().expect("a START frame has 8 bytes"));
        Self { length: (bits >> 2) as usize, eager: bits & 2 != 0, wants_clear: bits & 1 != 0 }
    }
}
