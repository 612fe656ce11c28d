//! Stands between C and the callbacks of generalized requests and data representations. Operations and error handlers
//! need nothing here: C calls them itself, and knows them by [`tern_procedures::FORTRAN_CALLBACK`].

use std::mem::transmute;

use tern_procedures::Meaning;

use crate::handles::to_fortran;
use crate::words::{Word, lend, long};

/// Three subroutines, and their extra state.
pub struct State([Word; 3], Word);

impl State {
    fn leak(self) -> Word {
        Box::into_raw(Box::new(self)) as Word
    }

    /// Appends `ierror`. A subroutine ignores the arguments after its own.
    unsafe fn call(&self, which: usize, arguments: &[Word]) -> i32 {
        let (mut words, mut ierror) = ([0; 7], 0);
        words[..arguments.len()].copy_from_slice(arguments);
        words[arguments.len()] = lend(&mut ierror);
        let [a, b, c, d, e, f, g] = words;
        transmute::<Word, unsafe extern "C" fn(Word, Word, Word, Word, Word, Word, Word)>(self.0[which])(
            a, b, c, d, e, f, g,
        );
        ierror as i32
    }
}

/// As in MPICH and Open MPI, the callbacks get the application's own variable, and programs write to it.
pub fn grequest_start_state(query_fn: Word, free_fn: Word, cancel_fn: Word, extra_state: Word) -> Word {
    State([query_fn, free_fn, cancel_fn], extra_state).leak()
}

pub unsafe extern "C" fn query_fn(state: &State, status: Word) -> i32 {
    state.call(0, &[state.1, status])
}

pub unsafe extern "C" fn free_fn(state: Box<State>) -> i32 {
    state.call(1, &[state.1])
}

pub unsafe extern "C" fn cancel_fn(state: &State, complete: i32) -> i32 {
    state.call(2, &[state.1, lend(&mut complete.into())])
}

/// A representation lasts as long as the process.
pub unsafe fn register_datarep_state(read_fn: Word, write_fn: Word, extent_fn: Word, extra_state: Word) -> Word {
    State([read_fn, write_fn, extent_fn], long(extra_state)).leak()
}

/// `numbers` are the datatype, the count and the position.
unsafe fn convert(which: usize, [userbuf, filebuf]: [Word; 2], numbers: [Word; 3], state: &State) -> i32 {
    let [datatype, count, position, extra] =
        &mut [to_fortran(Meaning::Datatype, numbers[0]), numbers[1], numbers[2], state.1];
    state.call(which, &[userbuf, lend(datatype), lend(count), filebuf, lend(position), lend(extra)])
}

pub unsafe extern "C" fn read_conversion_fn(
    user: Word,
    datatype: Word,
    count: Word,
    file: Word,
    at: Word,
    state: &State,
) -> i32 {
    convert(0, [user, file], [datatype, count, at], state)
}

pub unsafe extern "C" fn write_conversion_fn(
    user: Word,
    datatype: Word,
    count: Word,
    file: Word,
    at: Word,
    state: &State,
) -> i32 {
    convert(1, [user, file], [datatype, count, at], state)
}

pub unsafe extern "C" fn dtype_file_extent_fn(datatype: Word, extent: Word, state: &State) -> i32 {
    let [datatype, extra_state] = &mut [to_fortran(Meaning::Datatype, datatype), state.1];
    state.call(2, &[lend(datatype), extent, lend(extra_state)])
}

/// `MPI_F_sync_reg`, and `MPI_CONVERSION_FN_NULL`, which is never called.
#[unsafe(no_mangle)]
extern "C" fn tern_nothing() {}
