//! Buffers in shared memory that two processes pass back and forth.
//!
//! A core that has just read a line can write it sooner than a line that the other core read last. So whoever receives
//! a shuttle keeps it, and sends in the one that came last. Nothing asks for a shuttle back: data that flows only one
//! way soon finds none, and takes a ring.

use std::num::NonZeroU8;

use crate::cache::LINE;

/// A shuttle's number has this many bits, and is never 0.
const NUMBER_BITS: u32 = 4;
const COUNT: usize = (1 << NUMBER_BITS) - 1;
/// Shorter data gains nothing over a ring, whose next lines are claimed ahead.
const SHORTEST: usize = 257;

#[repr(C, align(4096))]
pub struct ShuttleMemory([[u8; Shuttles::CAPACITY]; COUNT]);

/// One side's view.
pub struct Shuttles {
    memory: *mut ShuttleMemory,
    /// The numbers of those that this side holds, with the latest in the lowest bits.
    held: u64,
}

impl Shuttles {
    pub const CAPACITY: usize = 64 << 10;

    /// Cuts data into the fewest pieces that fit, for each costs a trip between the cores (`halo:65536`). They are of
    /// one length, since a shuttle is quickest to write as far as it has just been read (`pingpong:98304`).
    #[inline]
    pub fn piece_length(total: usize) -> usize {
        total.div_ceil(total.div_ceil(Self::CAPACITY).max(1)).next_multiple_of(LINE)
    }

    /// Sides 0 and 1 start with about half each.
    pub fn new(memory: *mut ShuttleMemory, side: usize) -> Self {
        Self { memory, held: [0x8765_4321, 0xfed_cba9][side] }
    }

    /// A shuttle for `length` bytes, if this side holds one and they suit it. It is then the other side's to keep.
    #[inline(always)]
    pub fn take(&mut self, length: usize) -> Option<NonZeroU8> {
        if !(SHORTEST..=Self::CAPACITY).contains(&length) {
            return None;
        }
        let number = NonZeroU8::new(self.held as u8 & COUNT as u8)?;
        self.held >>= NUMBER_BITS;
        Some(number)
    }

    /// For a shuttle that this side has finished reading, or has taken and not sent.
    #[inline(always)]
    pub fn keep(&mut self, number: NonZeroU8) {
        self.held = self.held << NUMBER_BITS | u64::from(number.get());
    }

    #[inline(always)]
    pub fn bytes(&self, number: NonZeroU8) -> *mut u8 {
        self.memory.cast::<u8>().wrapping_add(usize::from(number.get() - 1) * Self::CAPACITY)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_shuttle_has_one_holder_and_the_latest_goes_first() {
        let [mut first, mut second] = [0, 1].map(|side| Shuttles::new(std::ptr::null_mut(), side));
        assert_eq!([SHORTEST - 1, Shuttles::CAPACITY + 1].map(|length| first.take(length)), [None; 2]);
        let sent: Vec<_> = std::iter::from_fn(|| first.take(SHORTEST)).collect();
        sent.iter().for_each(|&number| second.keep(number));
        let mut all: Vec<_> = std::iter::from_fn(|| second.take(Shuttles::CAPACITY)).collect();
        assert_eq!(all.first(), sent.last());
        all.sort();
        let offsets: Vec<_> = all.iter().map(|&number| second.bytes(number).addr()).collect();
        assert_eq!(offsets, Vec::from_iter((0..size_of::<ShuttleMemory>()).step_by(Shuttles::CAPACITY)));
    }
}
