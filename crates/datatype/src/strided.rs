//! The innermost loops of packing: equal blocks at equal distances. None of them touches a gap.

use std::ptr::copy_nonoverlapping;

#[derive(Clone, Copy)]
pub(crate) struct Rows {
    pub memory: *mut u8,
    pub stride: isize,
    pub packed: *mut u8,
    pub packed_stride: usize,
    pub count: usize,
}

impl Rows {
    #[inline(always)]
    pub fn skip(&mut self, rows: usize) {
        self.memory = self.memory.wrapping_offset(self.stride.wrapping_mul(rows as isize));
        self.packed = self.packed.wrapping_add(self.packed_stride * rows);
        self.count -= rows;
    }
}

#[inline(always)]
pub(crate) unsafe fn copy_run<const PACK: bool>(memory: *mut u8, packed: *mut u8, length: usize) {
    let (from, to) = if PACK { (memory, packed) } else { (packed, memory) };
    // SAFETY: the caller vouches for both.
    unsafe { copy_nonoverlapping(from, to, length) }
}

/// # Safety
/// `block` bytes of each row are valid on both sides, and the sides do not overlap.
pub(crate) unsafe fn copy<const PACK: bool>(rows: Rows, block: usize) {
    // SAFETY: each loop touches only the rows' blocks.
    unsafe {
        #[cfg(target_arch = "x86_64")]
        let rows = if avx512::suits(&rows, block) { avx512::copy::<PACK>(rows, block) } else { rows };
        match block {
            1 => each_row(rows, |memory, packed| copy_run::<PACK>(memory, packed, 1)),
            2 => each_row(rows, |memory, packed| copy_run::<PACK>(memory, packed, 2)),
            4 => each_row(rows, |memory, packed| copy_run::<PACK>(memory, packed, 4)),
            8 => each_row(rows, |memory, packed| copy_run::<PACK>(memory, packed, 8)),
            16 => each_row(rows, |memory, packed| copy_run::<PACK>(memory, packed, 16)),
            3 => copy_ends::<PACK, 2>(rows, block),
            5..8 => copy_ends::<PACK, 4>(rows, block),
            9..16 => copy_ends::<PACK, 8>(rows, block),
            17..=32 => copy_ends::<PACK, 16>(rows, block),
            33..=64 => copy_ends::<PACK, 32>(rows, block),
            65..=128 => copy_ends::<PACK, 64>(rows, block),
            _ => each_row(rows, |memory, packed| copy_run::<PACK>(memory, packed, block)),
        }
    }
}

/// Two moves of a fixed size, which may overlap, cover any block of up to twice that size.
unsafe fn copy_ends<const PACK: bool, const HALF: usize>(rows: Rows, block: usize) {
    // SAFETY: `HALF <= block`, so both moves stay inside it.
    each_row(rows, |memory, packed| unsafe {
        copy_run::<PACK>(memory, packed, HALF);
        copy_run::<PACK>(memory.add(block - HALF), packed.add(block - HALF), HALF);
    })
}

#[inline(always)]
fn each_row(rows: Rows, copy: impl Fn(*mut u8, *mut u8)) {
    // Locals stay in registers. The compiler must assume that each copy changes `rows`, whose address has escaped.
    let Rows { mut memory, stride, mut packed, packed_stride, count } = rows;
    let mut next = || {
        copy(memory, packed);
        (memory, packed) = (memory.wrapping_offset(stride), packed.wrapping_add(packed_stride));
    };
    (0..count / 4).for_each(|_| (0..4).for_each(|_| next()));
    (0..count % 4).for_each(|_| next());
}

#[cfg(target_arch = "x86_64")]
mod avx512 {
    use std::arch::x86_64::*;

    use tern_system::cache::{LINE, prefetch};

    use super::Rows;

    /// How many bytes ahead packed data is fetched, since another core has often just written it (`vector:1048576`).
    const AHEAD: usize = 2 << 10;

    /// Whether whole 32-bit lanes describe the rows, with at least four rows in a vector.
    #[inline]
    pub fn suits(rows: &Rows, block: usize) -> bool {
        rows.count >= 32
            && matches!(rows.stride, 8 | 12 | 16)
            && matches!(block, 4 | 8 | 12)
            && block < rows.stride as usize
            && rows.packed_stride == block
            && is_x86_feature_detected!("avx512f")
    }

    /// Copies a vector of rows at a time and returns the rest. A masked lane is neither read nor written.
    #[target_feature(enable = "avx512f")]
    pub unsafe fn copy<const PACK: bool>(mut rows: Rows, block: usize) -> Rows {
        let (lanes, pitch) = (block / 4, rows.stride as usize / 4);
        let at_once = 16 / pitch;
        let spread = (0..at_once).fold(0u16, |mask, row| mask | ((1 << lanes) - 1) << (row * pitch));
        let close = (1u16 << (at_once * lanes)) - 1;
        if !PACK {
            (0..AHEAD.min(rows.count * block))
                .step_by(LINE)
                .for_each(|offset| prefetch(rows.packed.wrapping_add(offset)));
        }
        while rows.count >= at_once {
            let (memory, packed) = (rows.memory.cast(), rows.packed.cast());
            if !PACK {
                prefetch(rows.packed.wrapping_add(AHEAD));
            }
            // SAFETY: the masks select the blocks of `at_once` rows.
            unsafe {
                if PACK {
                    let data = _mm512_maskz_compress_epi32(spread, _mm512_maskz_loadu_epi32(spread, memory));
                    _mm512_mask_storeu_epi32(packed, close, data);
                } else {
                    let data = _mm512_maskz_expand_epi32(spread, _mm512_maskz_loadu_epi32(close, packed));
                    _mm512_mask_storeu_epi32(memory, spread, data);
                }
            }
            rows.skip(at_once);
        }
        rows
    }
}
