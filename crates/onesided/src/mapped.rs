//! A window in shared memory.

use std::sync::atomic::AtomicU32;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};

use tern_datatype::Buffer;
use tern_error::{Result, error};
use tern_messaging::{Segment, SegmentName};
use tern_runtime::Communicator;
use tern_system::sync::Padded;

use crate::epoch::LockType;
use crate::update::{PIECE, Update, store, swap_if_equal, with_packed};
use crate::window::Part;

const EXCLUSIVE: u32 = u32::MAX;
const PAGE: usize = 4096;

/// One for each rank, at the start of the segment. Any rank writes it.
#[repr(C)]
struct Guards {
    /// How many ranks hold `MPI_Win_lock`'s shared lock, or [`EXCLUSIVE`].
    holders: Padded<AtomicU32>,
    /// Held for each piece of an accumulating call. Unlike an atomic for each element, it lets kernels use vectors.
    updating: Padded<AtomicU32>,
}

pub struct Mapped(Segment);

impl Mapped {
    /// Collective. Sets the base of each part, which comes in as whether that rank needs contiguous memory.
    pub fn allocate(communicator: &Communicator, parts: &mut [Part]) -> Result<Self> {
        let (host, is_contiguous) = (communicator.channel()?.engine().host(), parts.iter().any(|part| part.base != 0));
        let mut length = (parts.len() * size_of::<Guards>()).next_multiple_of(PAGE);
        for part in parts.iter_mut() {
            let alignment = if is_contiguous { 1 } else { part.size.min(PAGE).next_power_of_two().max(128) };
            part.base = length.checked_next_multiple_of(alignment).unwrap_or(usize::MAX);
            length = part.base.saturating_add(part.size);
        }
        let mut created = None;
        let name = communicator.broadcast_outcome(0, || {
            let segment = Segment::create(host, length, parts.len()).map_err(|cause| error!(NoMem, "{cause}"))?;
            Ok(postcard::to_stdvec(&created.insert(segment).name()).expect("it serialises"))
        })?;
        let name: SegmentName = postcard::from_bytes(&name).expect("rank 0 has serialised it");
        let segment = created.map_or_else(|| Segment::open(host, name), Ok);
        let failed = communicator.allgather_value(u8::from(segment.is_err()))?.iter().position(|&failed| failed == 1);
        let segment = segment.map_err(|cause| error!(NoMem, "{cause}"))?;
        if let Some(rank) = failed {
            return Err(error!(NoMem, "rank {rank} cannot map the window's {length} bytes"));
        }
        parts.iter_mut().for_each(|part| part.base += segment.start().expose_provenance());
        Ok(Self(segment))
    }

    #[inline(always)]
    fn guards(&self, rank: usize) -> &Guards {
        // SAFETY: callers have checked the rank, the segment starts with each rank's guards, and zeroes are valid.
        unsafe { &*self.0.start().cast::<Guards>().add(rank) }
    }

    pub fn try_lock(&self, rank: usize, kind: LockType) -> bool {
        let one_more = |holders| match kind {
            LockType::Shared => (holders != EXCLUSIVE).then(|| holders + 1),
            LockType::Exclusive => (holders == 0).then_some(EXCLUSIVE),
        };
        // Pairs with the release in `unlock`.
        self.guards(rank).holders.fetch_update(Acquire, Relaxed, one_more).is_ok()
    }

    pub fn is_locked_exclusively(&self, rank: usize) -> bool {
        self.guards(rank).holders.load(Relaxed) == EXCLUSIVE
    }

    pub fn unlock(&self, rank: usize, kind: LockType) {
        let held = if kind == LockType::Shared { 1 } else { EXCLUSIVE };
        self.guards(rank).holders.fetch_sub(held, Release);
    }

    #[inline(always)]
    pub fn atomically(&self, rank: usize, action: impl FnOnce()) {
        let updating = &self.guards(rank).updating;
        if updating.swap(1, Acquire) != 0 {
            wait_for_turn(updating);
        }
        action();
        updating.store(0, Release);
    }

    /// Applies `operand` to the start of `target`, and gives the `result` what was there before.
    #[inline(always)]
    pub fn accumulate(&self, rank: usize, update: Update, target: &Buffer, operand: &Buffer, result: Option<&Buffer>) {
        let (length, mut offset) = (if result.is_some() { target.len() } else { operand.len() }, 0);
        while offset < length {
            let part_of = |buffer: &Buffer| buffer.len().saturating_sub(offset).min(PIECE);
            with_packed(operand, offset.min(operand.len()), part_of(operand), |operand| {
                self.atomically(rank, || {
                    if let Some(result) = result {
                        with_packed(target, offset, part_of(target), |before| store(result, offset, before));
                    }
                    update.apply(target, offset, operand);
                });
            });
            offset += PIECE;
        }
    }

    /// `operands` is the new value and then the one to compare with.
    pub fn compare_and_swap(&self, rank: usize, target: &Buffer, operands: &[u8], result: &Buffer) {
        self.atomically(rank, || store(result, 0, &swap_if_equal(target, operands)[..target.len()]));
    }
}

#[cold]
fn wait_for_turn(updating: &AtomicU32) {
    for spins in 0_u32.. {
        if updating.load(Relaxed) == 0 && updating.swap(1, Acquire) == 0 {
            return;
        }
        // The holder never waits, but may have lost its core.
        if spins < 200 { std::hint::spin_loop() } else { std::thread::yield_now() }
    }
}
