//! Handles, to and from C.

use smallvec::SmallVec;
use tern_procedures::Meaning;

use crate::abi::abi;
use crate::generated::*;
use crate::words::{Word, int, lend, set_int};

/// A number that is no handle becomes a null pointer, which C refuses.
#[inline(always)]
pub fn to_c(kind: Meaning, handle: Word) -> Word {
    if abi().has_objects && handle >= 0 { object(kind, handle) } else { handle }
}

#[inline(never)]
fn object(kind: Meaning, handle: Word) -> Word {
    abi().objects[kind as usize].get(handle as usize).map_or(0, |object| object.0 as Word)
}

/// C may have written only the low half of `handle`.
#[inline(always)]
pub fn to_fortran(kind: Meaning, handle: Word) -> Word {
    if abi().has_objects && handle > 0 { number(kind, handle) } else { (handle as i32).into() }
}

#[inline(never)]
fn number(kind: Meaning, handle: Word) -> Word {
    let place = abi().objects[kind as usize].iter().position(|object| object.0 as Word == handle);
    place.map_or(handle, |place| place as Word)
}

#[inline(always)]
pub unsafe fn store(kind: Meaning, handle: Word, variable: Word) {
    set_int(variable, to_fortran(kind, handle));
}

/// Writes only a change, because programs commit constants and cancel requests that they may not write.
#[inline(always)]
pub unsafe fn update(kind: Meaning, handle: Word, variable: Word) {
    if handle != to_c(kind, int(variable)) {
        store(kind, handle, variable);
    }
}

/// An array of handles, which is copied only where C's are wider.
pub struct Handles {
    kind: Meaning,
    array: Word,
    wide: SmallVec<[Word; 32]>,
}

impl Handles {
    #[inline(always)]
    pub unsafe fn new(kind: Meaning, array: Word, length: impl FnOnce() -> Word) -> Self {
        let mut handles = Self { kind, array, wide: SmallVec::new() };
        if abi().has_objects {
            handles.widen(length());
        }
        handles
    }

    #[inline(never)]
    unsafe fn widen(&mut self, length: Word) {
        self.wide.extend((0..length).map(|place| to_c(self.kind, int(self.array + 4 * place))));
    }

    #[inline(always)]
    pub fn address(&mut self) -> Word {
        if self.wide.is_empty() { self.array } else { self.wide.as_mut_ptr() as Word }
    }

    pub unsafe fn store(&self) {
        (0..).zip(&self.wide).for_each(|(place, &handle)| update(self.kind, handle, self.array + 4 * place));
    }
}

/// Asks C a question about the communicator that has an `int` for its answer.
unsafe fn ask(question: unsafe extern "C" fn(Word, Word) -> i32, comm: Word) -> Word {
    let mut answer = 0;
    question(to_c(Meaning::Comm, int(comm)), lend(&mut answer));
    (answer as i32).into()
}

pub unsafe fn is_root(root: Word, comm: Word) -> bool {
    ask(PMPI_Comm_rank, comm) == int(root)
}

/// How many ranks a collective call exchanges data with.
pub unsafe fn peers(comm: Word) -> Word {
    ask(if ask(PMPI_Comm_test_inter, comm) == 0 { PMPI_Comm_size } else { PMPI_Comm_remote_size }, comm)
}

/// The numbers of sources and of destinations.
pub unsafe fn neighbors(comm: Word) -> [Word; 2] {
    let (handle, [mut sources, mut destinations, mut weighted]) = (to_c(Meaning::Comm, int(comm)), [0; 3]);
    match ask(PMPI_Topo_test, comm) {
        topology if topology == abi().undefined => [0; 2],
        topology if topology == abi().cart => [2 * ask(PMPI_Cartdim_get, comm); 2],
        topology if topology == abi().graph => {
            PMPI_Graph_neighbors_count(handle, ask(PMPI_Comm_rank, comm), lend(&mut sources));
            [sources; 2]
        }
        _ => {
            PMPI_Dist_graph_neighbors_count(handle, lend(&mut sources), lend(&mut destinations), lend(&mut weighted));
            [sources, destinations]
        }
    }
}

#[unsafe(no_mangle)]
unsafe extern "C" fn tern_handles_are_equal(left: Word, right: Word) -> i32 {
    (int(left) == int(right)).into()
}

#[unsafe(no_mangle)]
unsafe extern "C" fn tern_handles_differ(left: Word, right: Word) -> i32 {
    (int(left) != int(right)).into()
}
