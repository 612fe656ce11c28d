//! Strings, which Fortran pads with blanks and C ends with a null.

use crate::abi::{abi, translate};
use crate::words::Word;

/// A string, or the first of an array of them.
#[derive(Clone, Copy)]
pub struct Characters {
    start: *mut u8,
    length: usize,
}

/// Strings and lists of strings in C's form. The last one made is the argument.
#[derive(Default)]
pub struct Strings {
    strings: Vec<Vec<u8>>,
    lists: Vec<Vec<Word>>,
    last: Word,
}

impl Strings {
    pub fn address(&self) -> Word {
        self.last
    }

    fn add_string(&mut self, text: &[u8]) -> Word {
        self.strings.push([text, &[0]].concat());
        self.last = self.strings[self.strings.len() - 1].as_ptr() as Word;
        self.last
    }

    fn add_list(&mut self, mut items: Vec<Word>) -> Word {
        items.push(0);
        self.last = items.as_ptr() as Word;
        self.lists.push(items);
        self.last
    }
}

impl Characters {
    /// Older compilers pass the length as an `int`.
    pub fn new(start: Word, length: Word) -> Self {
        Self { start: start as *mut u8, length: length as u32 as usize }
    }

    unsafe fn element<'a>(self, index: usize) -> &'a [u8] {
        if self.length == 0 {
            &[]
        } else {
            std::slice::from_raw_parts(self.start.add(index * self.length), self.length)
        }
    }

    pub unsafe fn string(self, keeps_leading_blanks: bool) -> Strings {
        let (text, mut strings) = (self.element(0), Strings::default());
        strings.add_string(if keeps_leading_blanks { text.trim_ascii_end() } else { text.trim_ascii() });
        strings
    }

    pub unsafe fn commands(self, count: Word) -> Strings {
        let mut strings = Strings::default();
        let commands = (0..count).map(|index| strings.add_string(self.element(index as usize).trim_ascii())).collect();
        strings.add_list(commands);
        strings
    }

    /// A blank string ends the list.
    unsafe fn add_row(self, first: usize, stride: usize, strings: &mut Strings) -> Word {
        let row = (first..).step_by(stride).map(|index| self.element(index).trim_ascii());
        let arguments = row.take_while(|text| !text.is_empty()).map(|text| strings.add_string(text)).collect();
        strings.add_list(arguments)
    }

    fn is_null(self) -> bool {
        translate(abi().arguments, self.start as Word) == 0
    }

    pub unsafe fn arguments(self) -> Strings {
        let mut strings = Strings::default();
        if !self.is_null() {
            self.add_row(0, 1, &mut strings);
        }
        strings
    }

    /// Each command's arguments are a row of the array.
    pub unsafe fn argument_lists(self, count: Word) -> Strings {
        let mut strings = Strings::default();
        if !self.is_null() {
            let rows = (0..count).map(|row| self.add_row(row as usize, count as usize, &mut strings)).collect();
            strings.add_list(rows);
        }
        strings
    }
}

/// Room for a string that C returns.
pub struct Text {
    variable: Characters,
    /// Holds no null until C has written a string.
    room: Vec<u8>,
}

impl Text {
    /// `MPI_MAX_LIBRARY_VERSION_STRING`, the greatest limit of any ABI.
    const LONGEST: usize = 8192;

    pub fn new(variable: Characters) -> Self {
        Self { variable, room: vec![b' '; variable.length.max(Self::LONGEST) + 1] }
    }

    pub fn address(&mut self) -> Word {
        self.room.as_mut_ptr() as Word
    }

    pub unsafe fn store(&mut self) {
        if let Some(end) = self.room.iter().position(|&byte| byte == 0) {
            self.room[end..].fill(b' ');
            self.variable.start.copy_from(self.room.as_ptr(), self.variable.length);
        }
    }
}

/// A length of 0 only asks for the length, in both languages.
pub fn with_terminator(length: Word) -> Word {
    if length > 0 { (length + 1).min(i32::MAX.into()) } else { length }
}

pub fn without_terminator(length: Word) -> Word {
    length - Word::from(length > 0)
}
