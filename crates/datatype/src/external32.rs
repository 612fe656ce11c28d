//! The portable representation `external32`: big-endian, with sizes that the standard fixes.

use std::ops::Range;

use tern_error::{Result, ensure};

use crate::{Datatype, Float, Kind, Named, Typed};

const _: () = assert!(cfg!(target_endian = "little"));

/// Never more than the native size.
pub const fn size_of(named: Named) -> usize {
    match (named, named.kind()) {
        (Named::Long | Named::UnsignedLong, _) => 4,
        (Named::Wchar, _) => 2,
        (_, Kind::Pair(value, index)) => size_of(value) + size_of(index),
        _ => named.size(),
    }
}

/// The size of one element.
pub fn size(datatype: &Datatype) -> usize {
    datatype.signature().external_size
}

/// Writes the data to the start of `out`. An integer too large for its external size is an error.
///
/// # Panics
/// If `out` is too short.
pub fn pack(data: &Typed, out: &mut [u8]) -> Result<()> {
    let buffer = data.buffer();
    in_pieces(data, usize::MAX, |named, offset, native, external| {
        // SAFETY: the pieces lie within the data.
        unsafe { buffer.pack(offset, native.as_mut_ptr(), native.len()) };
        let (size, external_size) = scalar_sizes(named);
        for (native, external) in native.chunks(size).zip(out[external].chunks_mut(external_size)) {
            let (kept, dropped) = native.split_at(external_size);
            ensure!(
                dropped.iter().all(|&byte| byte == extension(named, kept)),
                Conversion,
                "a value of {} does not fit in the {external_size} bytes that external32 gives it",
                named.name()
            );
            external.copy_from_slice(kept);
            convert_long_double(named, external, true)?;
            external.reverse();
        }
        Ok(())
    })
    .map(drop)
}

/// Sets the data from the start of `from`, as far as that holds whole basic elements. Gives their packed size.
pub fn unpack(from: &[u8], data: &Typed) -> Result<usize> {
    let buffer = data.buffer();
    in_pieces(data, from.len(), |named, offset, native, external| {
        let (size, external_size) = scalar_sizes(named);
        for (native, external) in native.chunks_mut(size).zip(from[external].chunks(external_size)) {
            let (kept, added) = native.split_at_mut(external_size);
            kept.copy_from_slice(external);
            kept.reverse();
            added.fill(extension(named, kept));
            convert_long_double(named, kept, false)?;
        }
        // SAFETY: the pieces lie within the data.
        unsafe { buffer.unpack(offset, native.as_ptr(), native.len()) };
        Ok(())
    })
}

/// Visits pieces of one basic type: its packed offset, room for its native form, and its external range, which
/// ends by `limit`. Gives the packed size of them all.
fn in_pieces(
    data: &Typed,
    mut limit: usize,
    mut visit: impl FnMut(Named, usize, &mut [u8], Range<usize>) -> Result<()>,
) -> Result<usize> {
    let (mut room, mut offset, mut external) = ([0; 4096], 0, 0);
    data.datatype().visit_signature(data.count(), &mut |named, mut count| {
        if count * size_of(named) > limit - external {
            count = (limit - external) / size_of(named);
            limit = external + count * size_of(named);
        }
        while count > 0 {
            let taken = count.min(room.len() / named.size());
            let (length, end) = (taken * named.size(), external + taken * size_of(named));
            visit(named, offset, &mut room[..length], external..end)?;
            (offset, external, count) = (offset + length, end, count - taken);
        }
        Ok(())
    })?;
    Ok(offset)
}

/// The native and external sizes of a number, or of each half of a complex one.
fn scalar_sizes(named: Named) -> (usize, usize) {
    match named.kind() {
        Kind::Complex(float) => (float.size(), float.size()),
        _ => (named.size(), size_of(named)),
    }
}

/// The byte that widens a little-endian integer.
fn extension(named: Named, bytes: &[u8]) -> u8 {
    if named == Named::Long && bytes[bytes.len() - 1] >= 0x80 { 0xff } else { 0 }
}

/// external32 holds a `long double` as binary128. Any other type is left alone.
#[cfg_attr(not(feature = "wide"), allow(unused_variables))]
fn convert_long_double(named: Named, bytes: &mut [u8], to_external: bool) -> Result<()> {
    let extended = matches!(named.kind(), Kind::Real(Float::Extended) | Kind::Complex(Float::Extended));
    ensure!(cfg!(feature = "wide") || !extended, Conversion, "this build has no arithmetic on long double");
    #[cfg(feature = "wide")]
    if extended && let Ok(bytes) = <&mut [u8; 16]>::try_from(bytes) {
        use crate::wide::{Extended, Quad, tern_extended_to_quad, tern_quad_to_extended};
        *bytes =
            if to_external { tern_extended_to_quad(Extended(*bytes)).0 } else { tern_quad_to_extended(Quad(*bytes)).0 };
    }
    Ok(())
}
