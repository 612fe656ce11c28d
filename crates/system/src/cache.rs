//! Copies, and hints that start a cache line's trip early. A hint takes any address, since it accesses none.

pub const LINE: usize = 64;
/// How many bytes ahead a long copy asks for lines (`stream:262144`).
const AHEAD: usize = 4 << 10;

#[inline(always)]
pub fn prefetch<T>(address: *const T) {
    // SAFETY: a prefetch has no effect that a program can observe.
    unsafe {
        #[cfg(target_arch = "x86_64")]
        std::arch::asm!("prefetcht0 [{}]", in(reg) address, options(nostack, readonly, preserves_flags));
        #[cfg(target_arch = "aarch64")]
        std::arch::asm!("prfm pldl1keep, [{}]", in(reg) address, options(nostack, readonly, preserves_flags));
    }
}

/// Also takes the line from other cores, so that a later store need not wait for them.
#[inline(always)]
pub fn prefetch_for_writing<T>(address: *const T) {
    // SAFETY: as in `prefetch`. The x86-64 processors that lack the instruction ignore it.
    unsafe {
        #[cfg(target_arch = "x86_64")]
        std::arch::asm!("prefetchw [{}]", in(reg) address, options(nostack, readonly, preserves_flags));
        #[cfg(target_arch = "aarch64")]
        std::arch::asm!("prfm pstl1keep, [{}]", in(reg) address, options(nostack, readonly, preserves_flags));
    }
}

/// `memcpy`, without the call for the few bytes of a small message.
///
/// # Safety
/// As [`std::ptr::copy_nonoverlapping`].
#[inline(always)]
pub unsafe fn copy(from: *const u8, to: *mut u8, length: usize) {
    /// Two moves, which may overlap, cover any length of up to twice their size.
    #[inline(always)]
    unsafe fn ends<const SIZE: usize>(from: *const u8, to: *mut u8, length: usize) {
        // SAFETY: `SIZE <= length`, so both stay within the caller's ranges.
        unsafe {
            to.copy_from_nonoverlapping(from, SIZE);
            to.add(length - SIZE).copy_from_nonoverlapping(from.add(length - SIZE), SIZE);
        }
    }
    // SAFETY: by this function's contract.
    unsafe {
        match length {
            8..=16 => ends::<8>(from, to, length),
            65.. => to.copy_from_nonoverlapping(from, length),
            33.. => ends::<32>(from, to, length),
            17.. => ends::<16>(from, to, length),
            4.. => ends::<4>(from, to, length),
            2.. => ends::<2>(from, to, length),
            1 => ends::<1>(from, to, length),
            0 => {}
        }
    }
}

/// As [`copy`], to memory that is probably in no cache. To memory that is, it takes a tenth longer.
///
/// # Safety
/// As [`std::ptr::copy_nonoverlapping`].
pub unsafe fn copy_to_cold(from: *const u8, to: *mut u8, length: usize) {
    if length <= AHEAD {
        // SAFETY: by this function's contract.
        return unsafe { copy(from, to, length) };
    }
    #[cfg(target_arch = "x86_64")]
    {
        #[target_feature(enable = "avx2")]
        unsafe fn wide(from: *const u8, to: *mut u8, length: usize) {
            // SAFETY: the caller's ranges.
            unsafe { copy_claiming(from, to, length) }
        }
        if is_x86_feature_detected!("avx2") {
            // SAFETY: the caller's ranges, on a processor that has the instructions.
            return unsafe { wide(from, to, length) };
        }
    }
    // SAFETY: the caller's ranges.
    unsafe { copy_claiming(from, to, length) }
}

/// The string instructions that `memcpy` uses wait for each line that is in no cache.
#[inline(always)]
unsafe fn copy_claiming(from: *const u8, to: *mut u8, length: usize) {
    // SAFETY: the length is more than `AHEAD`, and each line that is copied lies within the caller's ranges.
    let line_at = |offset: usize| unsafe { to.add(offset).copy_from_nonoverlapping(from.add(offset), LINE) };
    (0..AHEAD).step_by(LINE).for_each(|offset| prefetch(from.wrapping_add(offset)));
    line_at(0);
    let mut offset = LINE - to.addr() % LINE;
    // Lines past the end may be another core's to write.
    while offset < length - AHEAD {
        prefetch(from.wrapping_add(offset + AHEAD));
        prefetch_for_writing(to.wrapping_add(offset + AHEAD));
        line_at(offset);
        offset += LINE;
    }
    while offset < length - LINE {
        line_at(offset);
        offset += LINE;
    }
    line_at(length - LINE);
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_copy_writes_its_bytes_and_no_others() {
        let source: Vec<u8> = (0..5000).map(|index| (index % 251 + 1) as u8).collect();
        for length in (0..130).chain(AHEAD - 1..AHEAD + 200) {
            for start in 0..=LINE {
                let mut target = vec![0; start + length + LINE];
                // SAFETY: both vectors are long enough.
                unsafe { copy_to_cold(source.as_ptr().add(3), target.as_mut_ptr().add(start), length) };
                assert_eq!(target, [&vec![0; start], &source[3..3 + length], &[0; LINE]].concat());
            }
        }
    }
}
