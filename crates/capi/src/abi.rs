//! The values of one binary interface.

use std::ops::Index;

use tern_error::Class;

use crate::{Handle, Interface, Meaning};

include!(concat!(env!("OUT_DIR"), "/constant.rs"));

impl Constant {
    pub fn name(self) -> &'static str {
        NAMES.split(' ').nth(self as usize).unwrap_or_default()
    }

    /// The predefined handle of this name.
    pub fn handle_named(name: &str) -> Option<Self> {
        NAMES.split(' ').zip(PREDEFINED).find(|(candidate, _)| *candidate == name).map(|(_, (constant, _))| constant)
    }
}

/// `abi[Constant::MPI_ANY_TAG]` is a constant's value.
pub struct Abi {
    pub interface: Interface,
    /// A predefined handle's entry is its integer form.
    values: [i64; CONSTANTS],
    /// Open MPI's predefined handles. The dynamic linker fills them in, since the executable may hold the objects.
    objects: Option<[Address; PREDEFINED.len()]>,
    /// The predefined handle, if any, that has each [`slot`].
    ordinals: [u8; SLOTS],
}

pub struct Address(pub *const u8);

impl Address {
    pub const ABSENT: Self = Self(ABSENT as *const u8);
}

// SAFETY: nothing writes to the objects.
unsafe impl Sync for Address {}

/// The contents of one of Open MPI's predefined objects: only a tag that says which it is.
pub const fn predefined_object<const WORDS: usize>(ordinal: u64) -> [u64; WORDS] {
    let mut object = [0; WORDS];
    object[0] = ordinal;
    object
}

const SLOTS: usize = 1 << 13;
/// The value of a constant that the ABI lacks.
pub(crate) const ABSENT: i64 = i64::MIN;

/// A perfect hash of the predefined handles that are numbers.
#[inline(always)]
const fn slot(interface: Interface, raw: i64) -> usize {
    match interface {
        Interface::Mpich => ((raw as u32 >> 26) << 7 | raw as u32 & 0x7f) as usize,
        _ => raw as usize % SLOTS,
    }
}

impl Abi {
    pub const fn new(
        interface: Interface,
        values: [i64; CONSTANTS],
        objects: Option<[Address; PREDEFINED.len()]>,
    ) -> Self {
        let mut ordinals = [u8::MAX; SLOTS];
        let mut ordinal = 0;
        while objects.is_none() && ordinal < PREDEFINED.len() {
            if values[ordinal] != ABSENT {
                let entry = &mut ordinals[slot(interface, values[ordinal])];
                assert!(*entry == u8::MAX || values[*entry as usize] == values[ordinal], "two handles share a slot");
                *entry = ordinal as u8;
            }
            ordinal += 1;
        }
        Self { interface, values, objects, ordinals }
    }

    #[inline(always)]
    fn predefined(&self, ordinal: usize) -> i64 {
        let object = self.objects.as_ref().and_then(|objects| objects.get(ordinal));
        object.map_or(self.values[ordinal], |object| object.0 as i64)
    }

    /// The C value of a handle.
    #[inline(always)]
    pub fn raw(&self, handle: Handle) -> i64 {
        handle.ordinal().map_or(handle.bits(), |ordinal| self.predefined(ordinal))
    }

    /// The value of a handle for a callback in either language.
    pub(crate) fn for_callback(&self, handle: Handle, is_fortran: bool) -> i64 {
        handle.ordinal().filter(|_| is_fortran).map_or(self.raw(handle), |ordinal| self.values[ordinal])
    }

    /// The only predefined handle that this value could be.
    ///
    /// # Safety
    /// Where handles are addresses, a value that could be an address is readable.
    #[inline(always)]
    pub(crate) unsafe fn candidate(&self, raw: i64) -> u8 {
        match self.objects {
            None => self.ordinals[slot(self.interface, raw)],
            Some(_) if raw < 0x10000 => u8::MAX,
            // SAFETY: the caller's promise.
            Some(_) => unsafe { *(raw as *const u8) },
        }
    }

    /// The C value of the handle of this kind that has this integer form.
    pub(crate) fn raw_from_integer(&self, kind: Meaning, integer: i64) -> i64 {
        let predefined = PREDEFINED.iter().find(|&&(constant, of)| of == kind && self[constant] == integer);
        match predefined {
            Some(&(constant, _)) => self.raw(constant.into()),
            None if self.objects.is_none() || Handle::from_bits(integer).is_some() => integer,
            None => 0,
        }
    }

    /// The name of the constant that has this prefix and this value.
    pub(crate) fn find(&self, prefix: &str, value: i64) -> Option<&'static str> {
        NAMES
            .split(' ')
            .zip(&self.values)
            .find(|&(name, &of)| of == value && name.starts_with(prefix))
            .map(|(name, _)| name)
    }

    /// One of the `MPI_MAX_` constants.
    pub fn limit(&self, constant: Constant) -> usize {
        self[constant] as usize
    }

    pub fn class_code(&self, class: Class) -> i32 {
        self[CLASSES[class as usize]] as i32
    }
}

impl Index<Constant> for Abi {
    type Output = i64;

    #[inline(always)]
    fn index(&self, constant: Constant) -> &i64 {
        &self.values[constant as usize]
    }
}
