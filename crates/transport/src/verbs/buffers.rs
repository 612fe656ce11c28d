//! A lane's own pinned memory, through which frames pass, and whatever cannot be pinned where it is.

use std::io;
use std::ops::Range;

use rustix::mm::{Advice, MapFlags, ProtFlags};

use super::Fabric;
use super::abi::ibv_sge;
use super::device::Region;
use crate::LANES;

pub const SHORTEST_BUFFER: usize = 512;
/// Holds the longest message that goes as one frame.
const LONGEST_BUFFER: usize = (8 << 10) + 128;
const LONGEST_BLOCK: usize = 32;
const MOST_BLOCKS: usize = 16;

/// Blocks of equal buffers, which are numbered in order.
pub struct Buffers {
    blocks: Vec<Block>,
    pub length: usize,
    pub per_block: usize,
    pub most_blocks: usize,
}

struct Block {
    region: Region,
    memory: Mapped,
}

struct Mapped(Range<usize>);

impl Buffers {
    /// All lanes together stay within the locked-memory limit. The first, which is often the only one, may use half.
    pub fn new(lane: usize) -> Self {
        let share = tern_pinning::lockable_bytes() / if lane == 0 { 2 } else { 2 * LANES };
        let length = (share / 16).clamp(SHORTEST_BUFFER, LONGEST_BUFFER) & !63;
        let block = (share / 2).max(rustix::param::page_size()).min(LONGEST_BLOCK * length);
        Self {
            blocks: Vec::new(),
            length,
            per_block: block / length,
            most_blocks: (share / block).clamp(2, MOST_BLOCKS),
        }
    }

    /// Gives the numbers of the new buffers, which are none once the lane has its share.
    pub fn grow(&mut self, fabric: &Fabric) -> io::Result<Range<usize>> {
        let first = self.blocks.len() * self.per_block;
        if self.blocks.len() < self.most_blocks {
            let memory = Mapped::new(self.per_block * self.length)?;
            let region = fabric.with_room(|| fabric.device.register(memory.0.clone(), 0))?;
            self.blocks.push(Block { region, memory });
        }
        Ok(first..self.blocks.len() * self.per_block)
    }

    pub fn start(&self, number: usize) -> *mut u8 {
        let block = &self.blocks[number / self.per_block];
        std::ptr::with_exposed_provenance_mut(block.memory.0.start + number % self.per_block * self.length)
    }

    /// A buffer's first `length` bytes, as the device is told of them.
    pub fn span(&self, number: usize, length: usize) -> ibv_sge {
        let lkey = self.blocks[number / self.per_block].region.keys.lkey;
        ibv_sge { addr: self.start(number).addr() as u64, length: length as u32, lkey }
    }
}

impl Mapped {
    fn new(length: usize) -> io::Result<Self> {
        // SAFETY: the mapping is new, and the advice changes none of its contents.
        unsafe {
            let rights = ProtFlags::READ | ProtFlags::WRITE;
            let start = rustix::mm::mmap_anonymous(std::ptr::null_mut(), length, rights, MapFlags::PRIVATE)?;
            let mapped = Self(start.expose_provenance()..start.addr() + length);
            rustix::mm::madvise(start, length, Advice::LinuxDontFork)?;
            Ok(mapped)
        }
    }
}

impl Drop for Mapped {
    fn drop(&mut self) {
        // SAFETY: nothing refers to the memory any more.
        _ = unsafe { rustix::mm::munmap(std::ptr::with_exposed_provenance_mut(self.0.start), self.0.len()) };
    }
}
