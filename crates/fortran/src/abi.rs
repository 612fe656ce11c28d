//! The values of one binary interface.

use tern_procedures::Meaning;

use crate::words::{Storage, Word};

/// The dynamic linker fills these in, since the executable may hold the variables.
pub struct Address(pub *const u8);

// SAFETY: it is only compared.
unsafe impl Sync for Address {}

/// Fortran's variables that stand for constants, each with the constant's value in C.
pub type Sentinels = &'static [(Address, Word)];

pub struct Abi {
    /// Whether a predefined handle is an address in C. Every other handle is the same number in both languages.
    pub has_objects: bool,
    /// Those addresses, by kind and by the handle in Fortran.
    pub objects: [&'static [Address]; Meaning::HANDLES.len()],
    pub buffers: Sentinels,
    pub attachments: Sentinels,
    pub statuses: Sentinels,
    pub weights: Sentinels,
    pub errcodes: Sentinels,
    pub arguments: Sentinels,
    pub conversions: Sentinels,
    /// `MPI_STATUS_IGNORE` and `MPI_STATUSES_IGNORE`, each in `mpi` and in `mpi_f08`.
    pub ignored: [[Address; 2]; 2],
    pub keyvals: &'static [Keyval],
    pub undefined: Word,
    pub in_place: Word,
    pub comm_self: Word,
    pub err_buffer: Word,
    pub cart: Word,
    pub graph: Word,
}

/// A predefined keyval.
pub struct Keyval {
    pub fortran: Word,
    pub c: Word,
    /// What the attribute points to in C, unless it is itself the value.
    pub storage: Option<Storage>,
}

#[allow(improper_ctypes, reason = "Rust defines it too")]
unsafe extern "C" {
    safe static tern_abi: Abi;
    static mut MPI_F_STATUS_IGNORE: *const u8;
    static mut MPI_F08_STATUS_IGNORE: *const u8;
    static mut MPI_F_STATUSES_IGNORE: *const u8;
    static mut MPI_F08_STATUSES_IGNORE: *const u8;
}

#[inline(always)]
pub fn abi() -> &'static Abi {
    &tern_abi
}

/// What C calls the variable at this address.
#[inline(never)]
pub fn translate(sentinels: Sentinels, address: Word) -> Word {
    sentinels.iter().find(|(sentinel, _)| sentinel.0 as Word == address).map_or(address, |&(_, value)| value)
}

/// The reverse of [`translate`], for `mpi_f08`.
pub fn restore(sentinels: Sentinels, value: Word) -> Word {
    sentinels.iter().rfind(|&&(_, of)| of == value).map_or(value, |(sentinel, _)| sentinel.0 as Word)
}

pub fn is_in_place(buffer: Word) -> bool {
    translate(abi().buffers, buffer) == abi().in_place
}

/// Runs when the library is loaded, so that C can recognise the statuses that Fortran ignores.
#[unsafe(no_mangle)]
unsafe extern "C" fn tern_start() {
    let [one, several] = &abi().ignored;
    [MPI_F_STATUS_IGNORE, MPI_F08_STATUS_IGNORE] = [one[0].0, one[1].0];
    [MPI_F_STATUSES_IGNORE, MPI_F08_STATUSES_IGNORE] = [several[0].0, several[1].0];
}
