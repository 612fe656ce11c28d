//! Contiguous copies of array sections, for the calls in which no datatype can describe them.

use tern_procedures::{Meaning, Stage};

use crate::descriptor::Section;
use crate::handles::{store, to_c};
use crate::words::{Word, int, lend};

unsafe extern "C" {
    fn TERN_Request_stage(comm: Word, request: Word, hook: unsafe extern "C" fn(Word, Stage), state: Word) -> i32;
}

#[derive(Default)]
pub struct Staging(Vec<Staged>);

struct Staged {
    section: Section,
    /// Aligned for any type.
    memory: Vec<u128>,
    /// What was copied in, if the call may write. Another operation may own the bytes that this one leaves alone.
    original: Option<Vec<u8>>,
}

impl Staged {
    unsafe fn bytes<'a>(&mut self) -> &'a mut [u8] {
        std::slice::from_raw_parts_mut(self.memory.as_mut_ptr().cast(), self.section.bytes() as usize)
    }

    unsafe fn copy_in(&mut self) {
        let (bytes, length) = (self.bytes(), self.section.run as usize);
        bytes.chunks_mut(length).zip(self.section.runs()).for_each(|(to, from)| from.copy_to(to.as_mut_ptr(), length));
        if let Some(original) = &mut self.original {
            (*bytes).clone_into(original);
        }
    }

    unsafe fn copy_out(&mut self) {
        let (bytes, length) = (self.bytes(), self.section.run as usize);
        let Some(original) = &self.original else { return };
        for ((new, old), run) in bytes.chunks(length).zip(original.chunks(length)).zip(self.section.runs()) {
            (0..length).filter(|&place| new[place] != old[place]).for_each(|place| *run.add(place) = new[place]);
        }
    }
}

impl Staging {
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// Gives the address of the copy.
    pub unsafe fn add(&mut self, section: Section, is_written: bool) -> Word {
        let memory = vec![0; (section.bytes() as usize).div_ceil(size_of::<u128>())];
        let mut copy = Staged { section, memory, original: is_written.then(Vec::new) };
        copy.copy_in();
        let address = copy.memory.as_mut_ptr() as Word;
        self.0.push(copy);
        address
    }

    pub unsafe fn copy_out(&mut self) {
        self.0.iter_mut().for_each(|copy| copy.copy_out());
    }

    /// Replaces the request with one that also does the copying, whichever language starts or completes it.
    pub unsafe fn attach(self, comm: Word, request: Word) -> i32 {
        let mut handle = to_c(Meaning::Request, int(request));
        let state = Box::into_raw(Box::new(self)) as Word;
        let code = TERN_Request_stage(to_c(Meaning::Comm, int(comm)), lend(&mut handle), hook, state);
        store(Meaning::Request, handle, request);
        code
    }
}

unsafe extern "C" fn hook(state: Word, stage: Stage) {
    let staging = state as *mut Staging;
    match stage {
        Stage::Starting => (*staging).0.iter_mut().for_each(|copy| copy.copy_in()),
        Stage::Finished => (*staging).copy_out(),
        Stage::Gone => drop(Box::from_raw(staging)),
    }
}
