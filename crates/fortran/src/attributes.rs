//! Attributes. Fortran's are integers, which C sees as pointers to them. C's are pointers, which Fortran sees as
//! integers.

use std::collections::{BTreeMap, BTreeSet};
use std::mem::transmute;
use std::sync::{Mutex, MutexGuard, PoisonError};

use tern_procedures::Meaning;

use crate::abi::{Keyval, abi};
use crate::handles::to_fortran;
use crate::words::{Storage, Word, lend, long, set_int, set_long};

type CopyFunction = unsafe extern "C" fn(Word, Word, Word, Word, Word, Word, Word);
type DeleteFunction = unsafe extern "C" fn(Word, Word, Word, Word, Word);

/// The integers that Fortran has set, by address. Only a keyval that Fortran has made tells when one can go.
static INTEGERS: Mutex<BTreeMap<Word, Box<Word>>> = Mutex::new(BTreeMap::new());

/// C does not tell when a keyval has gone, so keyvals that are alike share one of these for good.
static STATES: Mutex<BTreeSet<&'static State>> = Mutex::new(BTreeSet::new());

/// A keyval's `extra_state` in C.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
pub struct State {
    kind: usize,
    storage: Storage,
    copy_fn: Word,
    delete_fn: Word,
    extra_state: Word,
}

fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

fn predefined(keyval: Word) -> Option<&'static Keyval> {
    abi().keyvals.iter().find(|predefined| keyval == predefined.fortran || keyval == predefined.c)
}

pub fn c_keyval(keyval: Word) -> Word {
    predefined(keyval).map_or(keyval, |predefined| predefined.c)
}

/// The attribute, in C, that has this value in Fortran.
pub fn hold(value: Word) -> Word {
    let integer = Box::new(value);
    let address = &raw const *integer as Word;
    lock(&INTEGERS).insert(address, integer);
    address
}

/// The reverse of [`hold`].
pub unsafe fn value(keyval: Word, attribute: Word) -> Word {
    match predefined(keyval) {
        Some(predefined) => predefined.storage.map_or(attribute, |storage| storage.read(attribute)),
        None => lock(&INTEGERS).get(&attribute).map_or(attribute, |integer| **integer),
    }
}

pub unsafe fn state(kind: Meaning, storage: Storage, copy_fn: Word, delete_fn: Word, extra_state: Word) -> Word {
    let wanted = State { kind: kind as usize, storage, copy_fn, delete_fn, extra_state: storage.read(extra_state) };
    let mut states = lock(&STATES);
    let state = states.get(&wanted).copied().unwrap_or_else(|| Box::leak(Box::new(wanted)));
    states.insert(state);
    std::ptr::from_ref(state) as Word
}

impl State {
    /// The object, the keyval, the extra state and the attribute, as a callback gets them.
    unsafe fn arguments(&self, object: Word, keyval: i32, attribute: Word) -> [Word; 4] {
        let object = to_fortran(Meaning::HANDLES[self.kind], object);
        [object, keyval.into(), self.extra_state, value(keyval.into(), attribute)]
    }
}

pub unsafe extern "C" fn copy(object: Word, keyval: i32, state: &State, old: Word, new: Word, flag: Word) -> i32 {
    let [object, keyval, extra_state, old] = &mut state.arguments(object, keyval, old);
    let [copied, is_copied, ierror] = &mut [0; 3];
    let copy_fn = transmute::<Word, CopyFunction>(state.copy_fn);
    copy_fn(lend(object), lend(keyval), lend(extra_state), lend(old), lend(copied), lend(is_copied), lend(ierror));
    set_int(flag, *is_copied);
    if *is_copied != 0 && *ierror == 0 {
        set_long(new, hold(state.storage.read(lend(copied))));
    }
    *ierror as i32
}

pub unsafe extern "C" fn delete(object: Word, keyval: i32, attribute: Word, state: &State) -> i32 {
    let ([object, keyval, extra_state, value], ierror) = (&mut state.arguments(object, keyval, attribute), &mut 0);
    let delete_fn = transmute::<Word, DeleteFunction>(state.delete_fn);
    delete_fn(lend(object), lend(keyval), lend(value), lend(extra_state), lend(ierror));
    if *ierror == 0 {
        lock(&INTEGERS).remove(&attribute);
    }
    *ierror as i32
}

#[unsafe(no_mangle)]
unsafe extern "C" fn tern_dup_fn(_: Word, _: Word, _: Word, old: Word, new: Word, flag: Word, ierror: Word) {
    set_long(new, long(old));
    set_int(flag, 1);
    set_int(ierror, 0);
}

/// MPI-1's `MPI_DUP_FN`.
#[unsafe(no_mangle)]
unsafe extern "C" fn tern_int_dup_fn(_: Word, _: Word, _: Word, old: Word, new: Word, flag: Word, ierror: Word) {
    set_int(new, Storage::Int.read(old));
    set_int(flag, 1);
    set_int(ierror, 0);
}

#[unsafe(no_mangle)]
unsafe extern "C" fn tern_null_copy_fn(_: Word, _: Word, _: Word, _: Word, _: Word, flag: Word, ierror: Word) {
    set_int(flag, 0);
    set_int(ierror, 0);
}

#[unsafe(no_mangle)]
unsafe extern "C" fn tern_null_delete_fn(_: Word, _: Word, _: Word, _: Word, ierror: Word) {
    set_int(ierror, 0);
}
