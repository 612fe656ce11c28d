//! A frame, as its sender and its receiver see it.

use std::num::NonZeroU8;

/// A frame's kind is below this. Its meaning is the caller's.
pub const KINDS: u8 = 15;

/// What travels with every frame, in the same cache line as its flag. Its meaning is the caller's.
///
/// It is two scalars, and is never copied as a whole: a wide load of narrow stores waits until they, and so all earlier
/// stores to other cores' lines, have finished.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Label {
    pub word: u32,
    pub key: u64,
}

/// A port's own short name for another process.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub struct PeerId(pub u32);

impl PeerId {
    #[inline(always)]
    pub fn index(self) -> usize {
        self.0 as usize
    }
}

/// What [`Port::skim`](crate::Port::skim) has found.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Skimmed {
    Nothing,
    Taken,
    /// Nothing was taken, but [`Port::receive`](crate::Port::receive) may have a frame.
    Other,
}

/// A frame that has arrived. It stays where it is until it is given to [`Port::release`](crate::Port::release).
#[must_use]
pub struct Frame {
    pub peer: PeerId,
    pub label: Label,
    pub(crate) length: usize,
    pub(crate) payload: *const u8,
    pub(crate) control: Control,
    pub(crate) path: Path,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Path {
    Line,
    PairRing,
    Inbox,
    Network,
    Verbs,
    /// From the port itself, for a transfer that is over.
    Receipt,
}

impl Frame {
    #[inline(always)]
    pub fn kind(&self) -> u8 {
        self.control.kind()
    }

    /// Whether it came the way that long one-way flows do.
    #[inline(always)]
    pub fn is_from_inbox(&self) -> bool {
        self.path == Path::Inbox
    }

    #[inline(always)]
    pub fn payload(&self) -> &[u8] {
        // SAFETY: the sender leaves the bytes alone until the frame is released, which consumes it.
        unsafe { std::slice::from_raw_parts(self.payload, self.length) }
    }
}

/// The word that describes a frame. From bit 0: turn, echo, kind (4), length on a line or shuttle in a ring (5),
/// sequence number (13), and the low 8 bits of the count of frames received in the other direction.
#[derive(Clone, Copy, Default)]
pub(crate) struct Control(pub u32);

impl Control {
    /// More frames than this are never under way between two ports.
    pub const SEQUENCE_SPAN: u32 = 1 << 13;

    #[inline(always)]
    pub fn new(kind: u8, echo: bool, sequence: u32, received: u32) -> Self {
        Self(u32::from(echo) << 1 | u32::from(kind) << 2 | (sequence % Self::SEQUENCE_SPAN) << 11 | received << 24)
    }

    #[inline(always)]
    pub fn on_line(self, turn: bool, length: usize) -> Self {
        Self(self.0 | u32::from(turn) | (length as u32) << 6)
    }

    #[inline(always)]
    pub fn with_shuttle(self, number: NonZeroU8) -> Self {
        Self(self.0 | u32::from(number.get()) << 6)
    }

    #[inline(always)]
    pub fn shuttle(self) -> Option<NonZeroU8> {
        NonZeroU8::new(self.line_length() as u8)
    }

    #[inline(always)]
    pub fn turn(self) -> bool {
        self.0 & 1 != 0
    }

    #[inline(always)]
    pub fn echo(self) -> bool {
        self.0 & 2 != 0
    }

    #[inline(always)]
    pub fn kind(self) -> u8 {
        (self.0 >> 2) as u8 & 15
    }

    #[inline(always)]
    pub fn line_length(self) -> usize {
        (self.0 >> 6) as usize & 31
    }

    #[inline(always)]
    pub fn is_number(self, sequence: u32) -> bool {
        ((self.0 >> 11) ^ sequence).is_multiple_of(Self::SEQUENCE_SPAN)
    }

    /// Whether the frame's sender had, very probably, received all of `sent` frames.
    #[inline(always)]
    pub fn answers(self, sent: u32) -> bool {
        (self.0 >> 24) as u8 == sent as u8
    }
}
