//! Reading and writing Fortran's integers.

/// An address, or a value of any C type that fits a register.
pub type Word = i64;

/// A default integer or logical.
#[inline(always)]
pub unsafe fn int(address: Word) -> Word {
    (*(address as *const i32)).into()
}

#[inline(always)]
pub unsafe fn set_int(address: Word, value: Word) {
    *(address as *mut i32) = value as i32;
}

/// An address, an offset or a count.
#[inline(always)]
pub unsafe fn long(address: Word) -> Word {
    *(address as *const Word)
}

#[inline(always)]
pub unsafe fn set_long(address: Word, value: Word) {
    *(address as *mut Word) = value;
}

/// For passing a word by address. On a little-endian machine it serves as a default integer too.
pub fn lend(word: &mut Word) -> Word {
    std::ptr::from_mut(word) as Word
}

/// The width of an integer that is not always the same.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Storage {
    Int,
    Long,
}

impl Storage {
    pub unsafe fn read(self, address: Word) -> Word {
        if self == Self::Int { int(address) } else { long(address) }
    }

    pub unsafe fn write(self, address: Word, value: Word) {
        if self == Self::Int { set_int(address, value) } else { set_long(address, value) }
    }
}

/// `ierror` is optional in `mpi_f08`.
#[inline(always)]
pub unsafe fn report(ierror: Word, code: i32) {
    if ierror != 0 {
        set_int(ierror, code.into());
    }
}

/// `MPI_UNDEFINED`, as an index or as their number, is negative and stays as it is.
#[inline]
pub unsafe fn count_from_one(indices: Word, count: Word) {
    for index in (0..count).map(|place| indices + 4 * place) {
        set_int(index, int(index) + Word::from(int(index) >= 0));
    }
}

/// The displacements that MPI-1 gives as default integers.
pub struct Widened(Vec<Word>);

impl Widened {
    pub unsafe fn new(array: Word, count: Word) -> Self {
        Self((0..count).map(|place| int(array + 4 * place)).collect())
    }

    pub fn address(&self) -> Word {
        self.0.as_ptr() as Word
    }
}
