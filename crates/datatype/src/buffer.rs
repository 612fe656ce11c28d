//! The application's memory, as a call describes it and as a transfer sees it.

use std::mem::MaybeUninit;
use std::ptr;

use tern_system::cache;

use crate::pack::copy_repeated;
use crate::{Datatype, Named};

/// The `buf, count, datatype` of a call.
#[derive(Clone, Debug)]
pub struct Typed {
    base: *mut u8,
    count: usize,
    datatype: Datatype,
}

// SAFETY: the constructor's promise holds on any thread.
unsafe impl Send for Typed {}
// SAFETY: as above.
unsafe impl Sync for Typed {}

impl Typed {
    /// # Safety
    /// [`Datatype::packed_size`] accepts the count. For as long as this value or one made from it is used, the
    /// data is valid for that use, and nothing else conflicts with it. `base` itself may be null or out of bounds.
    #[inline]
    pub unsafe fn new(base: *mut u8, count: usize, datatype: Datatype) -> Self {
        Self { base, count, datatype }
    }

    #[inline]
    pub fn empty() -> Self {
        Self { base: ptr::dangling_mut(), count: 0, datatype: Datatype::named(Named::Byte) }
    }

    #[inline]
    pub fn base(&self) -> *mut u8 {
        self.base
    }

    #[inline]
    pub fn count(&self) -> usize {
        self.count
    }

    #[inline]
    pub fn datatype(&self) -> &Datatype {
        &self.datatype
    }

    /// The packed length in bytes.
    #[inline]
    pub fn size(&self) -> usize {
        self.count * self.datatype.size()
    }

    /// Whether both have data, and its first byte is the same one. Equal base addresses prove nothing: they may be
    /// `MPI_BOTTOM`, or have datatypes that interleave.
    #[inline]
    pub fn starts_with(&self, other: &Typed) -> bool {
        let start = |data: &Typed| data.base.wrapping_offset(data.datatype.first_byte());
        start(self) == start(other) && self.size() > 0 && other.size() > 0
    }

    #[inline]
    pub fn buffer(&self) -> Buffer {
        // SAFETY: the promise was made to `new`.
        unsafe { Buffer::typed(self.base, self.count, &self.datatype) }
    }
}

/// Memory that reads or is written as a string of packed bytes.
#[derive(Clone, Debug)]
pub struct Buffer {
    base: *mut u8,
    length: usize,
    /// `None` if the bytes are contiguous at `base`.
    layout: Option<Datatype>,
}

// SAFETY: the constructors' promise holds on any thread.
unsafe impl Send for Buffer {}
// SAFETY: as above.
unsafe impl Sync for Buffer {}

impl Buffer {
    /// # Safety
    /// As for [`Typed::new`].
    #[inline]
    pub unsafe fn typed(base: *mut u8, count: usize, datatype: &Datatype) -> Self {
        let length = count * datatype.size();
        let layout = if datatype.is_dense() { None } else { Self::layout(count, datatype) };
        Self { base: if layout.is_none() { base.wrapping_offset(datatype.first_byte()) } else { base }, length, layout }
    }

    fn layout(count: usize, datatype: &Datatype) -> Option<Datatype> {
        (count > 1 || (count == 1 && !datatype.map().layout.is_run())).then(|| datatype.clone())
    }

    /// # Safety
    /// As for [`Typed::new`], of `length` bytes.
    #[inline]
    pub const unsafe fn contiguous(base: *mut u8, length: usize) -> Self {
        Self { base, length, layout: None }
    }

    #[inline]
    pub const fn empty() -> Self {
        Self { base: ptr::dangling_mut(), length: 0, layout: None }
    }

    /// The packed length in bytes.
    #[inline]
    pub fn len(&self) -> usize {
        self.length
    }

    #[inline]
    pub fn is_empty(&self) -> bool {
        self.length == 0
    }

    /// The address may be null if the buffer is empty.
    #[inline]
    pub fn as_contiguous(&self) -> Option<*mut u8> {
        self.layout.is_none().then_some(self.base)
    }

    /// Whether the first `length` packed bytes end inside a basic element. A contiguous buffer cannot tell.
    #[inline]
    pub fn splits_element(&self, length: usize) -> bool {
        self.layout.as_ref().is_some_and(|datatype| length < self.length && datatype.elements_in(length).is_none())
    }

    /// The addresses of the data, piece by piece.
    pub fn ranges(&self) -> impl Iterator<Item = std::ops::Range<usize>> {
        let whole = (self.layout.is_none() && self.length > 0).then_some((0, self.length));
        let runs = self.layout.iter().flat_map(|datatype| datatype.runs(0, self.length)).chain(whole);
        runs.map(|(offset, length)| (self.base.addr().wrapping_add_signed(offset), length)).map(|(at, n)| at..at + n)
    }

    /// The bytes, if they are contiguous.
    #[inline(always)]
    pub fn as_slice(&self) -> Option<&[u8]> {
        let base = self.as_contiguous()?;
        // SAFETY: the constructor's promise. An empty buffer's address may be null.
        Some(if self.length == 0 { &[] } else { unsafe { std::slice::from_raw_parts(base, self.length) } })
    }

    /// Copies packed bytes `offset..offset + length` to `out`.
    ///
    /// # Safety
    /// The range lies within the buffer. `out` takes `length` bytes and does not overlap the buffer.
    #[inline(always)]
    pub unsafe fn pack(&self, offset: usize, out: *mut u8, length: usize) {
        // SAFETY: the caller's promise.
        unsafe { self.copy::<true>(offset, out, length) }
    }

    /// As [`Self::pack`], to memory that another core has read last. One long copy takes such lines over twice as
    /// fast as many small stores, so data with gaps is packed in this core's cache first (`vector:1048576`).
    ///
    /// # Safety
    /// As for [`Self::pack`].
    #[inline]
    pub unsafe fn pack_shared(&self, offset: usize, out: *mut u8, length: usize) {
        // SAFETY: the caller's promise.
        unsafe {
            if self.layout.is_some() && length > 2048 {
                Self::contiguous(out, length).copy_in_pieces(self, offset, length);
            } else {
                self.pack(offset, out, length);
            }
        }
    }

    /// Sets packed bytes `offset..offset + length` from `from`.
    ///
    /// # Safety
    /// The range lies within the buffer, which is writable. `from` has `length` bytes and does not overlap it.
    #[inline(always)]
    pub unsafe fn unpack(&self, offset: usize, from: *const u8, length: usize) {
        // SAFETY: the caller's promise. Unpacking only reads the packed side.
        unsafe { self.copy::<false>(offset, from.cast_mut(), length) }
    }

    #[inline(always)]
    unsafe fn copy<const PACK: bool>(&self, offset: usize, packed: *mut u8, length: usize) {
        debug_assert!(offset + length <= self.length);
        // SAFETY: the promises of the constructor and of `pack` or `unpack`.
        unsafe {
            match &self.layout {
                None if PACK => cache::copy(self.base.wrapping_add(offset), packed, length),
                None => cache::copy(packed, self.base.wrapping_add(offset), length),
                Some(datatype) => {
                    copy_repeated::<PACK>(&datatype.map().layout, datatype.extent(), self.base, offset, length, packed)
                }
            }
        }
    }

    /// Copies as many packed bytes as both buffers have.
    #[inline]
    pub fn copy_from(&self, source: &Buffer) {
        let length = self.length.min(source.length);
        // SAFETY: both constructors' promises, over a range that both buffers have.
        unsafe {
            match (source.as_contiguous(), self.as_contiguous()) {
                (Some(from), Some(to)) => ptr::copy(from, to, length),
                (Some(from), None) => self.unpack(0, from, length),
                (None, Some(to)) => source.pack(0, to, length),
                (None, None) => self.copy_in_pieces(source, 0, length),
            }
        }
    }

    #[inline(never)]
    unsafe fn copy_in_pieces(&self, source: &Buffer, start: usize, length: usize) {
        const PIECE: usize = 16 << 10;
        let mut piece = MaybeUninit::<[u8; PIECE]>::uninit();
        for offset in (0..length).step_by(PIECE) {
            let length = PIECE.min(length - offset);
            // SAFETY: the caller's range, through memory of our own.
            unsafe {
                source.pack(start + offset, piece.as_mut_ptr().cast(), length);
                self.unpack(offset, piece.as_ptr().cast(), length);
            }
        }
    }
}
