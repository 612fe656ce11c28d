//! A real pinning device that any Linux host has: io_uring's registered buffers.

use std::io::{self, PipeReader, PipeWriter, Read};
use std::ops::Range;
use std::os::fd::AsRawFd;
use std::sync::{Arc, Mutex};

use io_uring::{IoUring, opcode, types};
use tern_pinning::{Access, Device};

const SLOTS_PER_RING: usize = 1 << 14;

#[derive(Clone)]
pub struct Uring(Arc<Mutex<Rings>>);

struct Rings {
    rings: Vec<IoUring>,
    vacant: Vec<usize>,
    pipe: (PipeReader, PipeWriter),
}

pub struct Region {
    device: Uring,
    slot: usize,
}

impl Uring {
    pub fn new(slots: usize) -> io::Result<Self> {
        let ring = |_| {
            let ring = IoUring::new(2)?;
            ring.submitter().register_buffers_sparse(slots.min(SLOTS_PER_RING) as u32).map(|()| ring)
        };
        let rings = (0..slots.div_ceil(SLOTS_PER_RING)).map(ring).collect::<io::Result<_>>()?;
        Ok(Self(Arc::new(Mutex::new(Rings { rings, vacant: (0..slots).collect(), pipe: io::pipe()? }))))
    }
}

impl Rings {
    fn set(&self, slot: usize, bytes: Range<usize>) -> io::Result<()> {
        let buffer = libc::iovec { iov_base: bytes.start as _, iov_len: bytes.len() };
        let (submitter, index) = (self.rings[slot / SLOTS_PER_RING].submitter(), slot % SLOTS_PER_RING);
        // SAFETY: the kernel pins the pages, and they are only ever read.
        unsafe { submitter.register_buffers_update(index as u32, &[buffer], None) }
    }
}

impl Device for Uring {
    type Region = Region;

    fn pin(&self, bytes: Range<usize>, _: Access) -> io::Result<Region> {
        let mut rings = self.0.lock().unwrap();
        let slot = *rings.vacant.last().ok_or(io::ErrorKind::OutOfMemory)?;
        rings.set(slot, bytes)?;
        rings.vacant.pop();
        Ok(Region { device: self.clone(), slot })
    }
}

impl Region {
    /// What the device sees at an address.
    pub fn read(&self, address: usize) -> u64 {
        let Rings { rings, pipe, .. } = &mut *self.device.0.lock().unwrap();
        let (ring, index) = (&mut rings[self.slot / SLOTS_PER_RING], self.slot % SLOTS_PER_RING);
        let write = opcode::WriteFixed::new(types::Fd(pipe.1.as_raw_fd()), address as _, 8, index as u16);
        // SAFETY: the kernel reads the pinned pages, and is waited for.
        unsafe { ring.submission().push(&write.build()) }.unwrap();
        ring.submit_and_wait(1).unwrap();
        assert_eq!(ring.completion().next().unwrap().result(), 8);
        let mut word = [0; 8];
        pipe.0.read_exact(&mut word).unwrap();
        u64::from_ne_bytes(word)
    }
}

impl Drop for Region {
    fn drop(&mut self) {
        let mut rings = self.device.0.lock().unwrap();
        rings.set(self.slot, 0..0).unwrap();
        rings.vacant.push(self.slot);
    }
}
