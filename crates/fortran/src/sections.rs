//! Calls whose buffers are array sections with gaps. The standard has a call treat one as if it had been copied to
//! contiguous memory. Where it can, a datatype describes the section instead, and nothing is copied.

use std::ffi::CStr;
use std::sync::OnceLock;

use tern_procedures::Meaning;

use crate::abi::abi;
use crate::descriptor::{Axis, Section};
use crate::generated::*;
use crate::handles::{to_c, to_fortran};
use crate::staging::Staging;
use crate::words::{Storage, Word, int, lend, report};

/// What a procedure does with its arguments, which are named by their places.
pub struct Plan {
    pub choices: &'static [Choice],
    pub counts: Storage,
    pub ending: Ending,
    /// The object whose error handler applies.
    pub culprit: Option<(Meaning, usize)>,
    pub ierror: usize,
}

pub struct Choice {
    pub place: usize,
    pub is_written: bool,
    /// The count and the datatype, if they describe just this buffer.
    pub description: Option<[usize; 2]>,
}

/// When the procedure is done with its buffers.
#[derive(Clone, Copy)]
pub enum Ending {
    Return,
    Request { comm: usize, request: usize },
    Unknown,
}

#[derive(Clone, Copy)]
enum Refusal {
    Foreign,
    TooShort,
    Gaps,
}

const MOST_ARGUMENTS: usize = 14;

/// A function ignores the arguments after its own.
#[rustfmt::skip]
type Wrapper = unsafe extern "C" fn(Word, Word, Word, Word, Word, Word, Word, Word, Word, Word, Word, Word, Word, Word);

/// The datatypes that one call has made. An operation that is under way keeps what it uses of them.
#[derive(Default)]
struct Datatypes(Vec<Word>);

impl Plan {
    /// `wrapper` takes the same arguments, but its buffers by address.
    #[inline(never)]
    pub unsafe fn call(&self, wrapper: *const (), arguments: &[Word]) {
        let code = self.attempt(std::mem::transmute::<*const (), Wrapper>(wrapper), arguments);
        report(arguments[self.ierror], code.unwrap_or_else(|refusal| self.raise(refusal, arguments)));
    }

    unsafe fn attempt(&self, wrapper: Wrapper, arguments: &[Word]) -> Result<i32, Refusal> {
        let (mut words, mut layouts) = ([0; MOST_ARGUMENTS], [0; 3]);
        let (mut datatypes, mut staging, one, mut code) = (Datatypes::default(), Staging::default(), &1_i64, 0);
        words[..arguments.len()].copy_from_slice(arguments);
        words[self.ierror] = lend(&mut code);
        for (choice, layout) in self.choices.iter().zip(&mut layouts) {
            let section = Section::new(arguments[choice.place]).ok_or(Refusal::Foreign)?;
            words[choice.place] = section.base;
            if section.axes.is_empty() {
                continue;
            }
            if let Some([count, datatype]) = choice.description {
                let (elements, element) =
                    (self.counts.read(words[count]), to_c(Meaning::Datatype, int(words[datatype])));
                if elements <= 0 {
                    continue;
                }
                if let Some(described) = datatypes.describe(&section, elements, element)? {
                    *layout = to_fortran(Meaning::Datatype, described);
                    (words[count], words[datatype]) = (std::ptr::from_ref(one) as Word, lend(layout));
                    continue;
                }
            }
            if matches!(self.ending, Ending::Unknown) {
                return Err(Refusal::Gaps);
            }
            words[choice.place] = staging.add(section, choice.is_written);
        }
        let [a, b, c, d, e, f, g, h, i, j, k, l, m, n] = words;
        wrapper(a, b, c, d, e, f, g, h, i, j, k, l, m, n);
        match self.ending {
            Ending::Request { comm, request } if code == 0 && !staging.is_empty() => {
                return Ok(staging.attach(words[comm], words[request]));
            }
            _ => staging.copy_out(),
        }
        Ok(code as i32)
    }

    #[cold]
    unsafe fn raise(&self, refusal: Refusal, arguments: &[Word]) -> i32 {
        const REASONS: [&CStr; 3] = [
            c"MPI_ERR_BUFFER: the array descriptor is not gfortran's; build the program with Tern's mpifort",
            c"MPI_ERR_BUFFER: count and datatype need more than the array section holds",
            c"MPI_ERR_BUFFER: the array section has gaps, and this call needs a contiguous one",
        ];
        static CODES: [OnceLock<Word>; REASONS.len()] = [const { OnceLock::new() }; REASONS.len()];
        let code = *CODES[refusal as usize].get_or_init(|| {
            let mut code = 0;
            PMPI_Add_error_code(abi().err_buffer, lend(&mut code));
            PMPI_Add_error_string(code, REASONS[refusal as usize].as_ptr() as Word);
            code
        });
        let own = (Meaning::Comm, abi().comm_self);
        let (kind, handle) = self.culprit.map_or(own, |(kind, place)| (kind, int(arguments[place])));
        let call_errhandler = match kind {
            Meaning::File => PMPI_File_call_errhandler,
            Meaning::Session => PMPI_Session_call_errhandler,
            Meaning::Win => PMPI_Win_call_errhandler,
            _ => PMPI_Comm_call_errhandler,
        };
        call_errhandler(to_c(kind, handle), code);
        code as i32
    }
}

impl Datatypes {
    /// The datatype of the first `count` elements of the section, unless an element would straddle a gap.
    unsafe fn describe(&mut self, section: &Section, count: Word, element: Word) -> Result<Option<Word>, Refusal> {
        let [lower_bound, extent, start, length] = &mut [0; 4];
        if PMPI_Type_get_extent(element, lend(lower_bound), lend(extent)) != 0 {
            return Ok(None);
        }
        PMPI_Type_get_true_extent(element, lend(start), lend(length));
        if *length > 0 && (count - 1).saturating_mul(*extent).max(0).saturating_add(*start + *length) > section.bytes()
        {
            return Err(Refusal::TooShort);
        }
        if *length == 0 || *start < 0 || *start + *length > *extent || section.run % *extent != 0 {
            return Ok(None);
        }
        // Each level is an axis, with the datatype of one step along it and the elements in that step.
        let axes =
            [Axis { extent: section.run / *extent, stride: *extent }].into_iter().chain(section.axes.iter().copied());
        let mut levels: Vec<(Axis, Word, Word)> = Vec::new();
        for axis in axes {
            let (step, elements) = match levels.last() {
                Some(&(inner, step, elements)) => {
                    (self.repeat(inner.extent, inner.stride, step), inner.extent * elements)
                }
                None => (element, 1),
            };
            levels.push((axis, step, elements));
        }
        // The count is so many whole steps along the slowest axis, then so many along the next, and so on.
        let (mut left, mut offset, mut offsets, mut parts) = (count, 0, Vec::new(), Vec::new());
        for &(axis, step, elements) in levels.iter().rev() {
            let steps = left / elements;
            if steps > 0 {
                offsets.push(offset);
                // Only MPICH's ABI has descriptors, and its handles are `int`s.
                parts.push(self.repeat(steps, axis.stride, step) as i32);
                (left, offset) = (left % elements, offset + steps * axis.stride);
            }
        }
        let ones = vec![1_i32; parts.len()];
        let arrays = [ones.as_ptr() as Word, offsets.as_ptr() as Word, parts.as_ptr() as Word];
        let mut whole =
            self.make(|new| PMPI_Type_create_struct(parts.len() as Word, arrays[0], arrays[1], arrays[2], new));
        PMPI_Type_commit(lend(&mut whole));
        Ok(Some(whole))
    }

    unsafe fn repeat(&mut self, count: Word, stride: Word, old: Word) -> Word {
        self.make(|new| PMPI_Type_create_hvector_c(count, 1, stride, old, new))
    }

    fn make(&mut self, constructor: impl FnOnce(Word) -> i32) -> Word {
        let mut new = 0;
        if constructor(lend(&mut new)) == 0 {
            self.0.push(new);
        }
        new
    }
}

impl Drop for Datatypes {
    fn drop(&mut self) {
        // SAFETY: they are datatypes that nobody else knows.
        self.0.iter_mut().for_each(|datatype| _ = unsafe { PMPI_Type_free(lend(datatype)) });
    }
}
