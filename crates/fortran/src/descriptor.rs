//! gfortran's array descriptors, by which `mpi_f08` passes buffers.

use smallvec::SmallVec;

use crate::words::Word;

/// The layout since gfortran 8. One [`Bounds`] for each dimension follows.
#[repr(C)]
struct Descriptor {
    base: Word,
    offset: Word,
    element_length: Word,
    version: i32,
    rank: u8,
    type_code: u8,
    attribute: i16,
    /// The bytes in one step of a stride.
    span: Word,
}

#[repr(C)]
struct Bounds {
    stride: Word,
    lower: Word,
    upper: Word,
}

/// A dimension of an array.
#[derive(Clone, Copy)]
pub struct Axis {
    pub extent: Word,
    /// In bytes.
    pub stride: Word,
}

/// An array as runs of bytes.
pub struct Section {
    pub base: Word,
    pub run: Word,
    /// The fastest first. An array that is contiguous has none.
    pub axes: SmallVec<[Axis; 4]>,
}

#[inline(always)]
pub unsafe fn base(descriptor: Word) -> Word {
    (*(descriptor as *const Descriptor)).base
}

/// The element's length and the axes, unless the descriptor is another compiler's.
#[inline(always)]
unsafe fn read(descriptor: Word) -> Option<(Word, impl Iterator<Item = Axis>)> {
    let descriptor = descriptor as *const Descriptor;
    let Descriptor { element_length, version, rank, type_code, span, .. } = *descriptor;
    // Intel's compilers keep flags where the version is.
    (rank <= 15 && (version == 0 || type_code != 0)).then(|| {
        let bounds = std::slice::from_raw_parts(descriptor.add(1).cast::<Bounds>(), rank.into());
        let step = if span == 0 { element_length } else { span };
        (
            element_length,
            bounds.iter().map(move |it| Axis { extent: it.upper - it.lower + 1, stride: it.stride * step }),
        )
    })
}

/// The address of an array that is plainly contiguous.
#[inline(never)]
pub unsafe fn contiguous(descriptor: Word) -> Option<Word> {
    let (length, mut axes) = read(descriptor)?;
    axes.try_fold(length, |run, axis| (axis.stride == run).then(|| run.wrapping_mul(axis.extent)))?;
    Some(base(descriptor))
}

impl Section {
    pub unsafe fn new(descriptor: Word) -> Option<Self> {
        let (run, axes) = read(descriptor)?;
        let mut section = Self { base: base(descriptor), run, axes: SmallVec::new() };
        for axis in axes.filter(|axis| axis.extent != 1) {
            // The array is empty, or else is of assumed size and so contiguous.
            if axis.extent <= 0 || run == 0 {
                section.axes.clear();
                break;
            } else if section.axes.is_empty() && axis.stride == section.run {
                section.run *= axis.extent;
            } else {
                section.axes.push(axis);
            }
        }
        Some(section)
    }

    pub fn bytes(&self) -> Word {
        self.axes.iter().map(|axis| axis.extent).product::<Word>() * self.run
    }

    /// The address of each run, in array element order.
    pub fn runs(&self) -> impl Iterator<Item = *mut u8> {
        let (mut address, mut indices) = (self.base, vec![0; self.axes.len()]);
        (0..self.bytes() / self.run).map(move |_| {
            let current = address;
            for (axis, index) in self.axes.iter().zip(&mut indices) {
                (address, *index) = (address + axis.stride, *index + 1);
                if *index < axis.extent {
                    break;
                }
                (address, *index) = (address - axis.extent * axis.stride, 0);
            }
            current as *mut u8
        })
    }
}
