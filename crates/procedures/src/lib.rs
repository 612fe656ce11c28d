//! The tables of MPI's procedures and constants, and everything that is generated from them.
//!
//! `CONTRIBUTING.md` describes the rows. The parsers panic on a bad one, since they run in the build.

mod constant;
mod function;
pub mod generate;
mod meaning;
mod procedure;

pub use constant::{Constant, Definition, constants};
pub use meaning::Meaning;
pub use procedure::{Direction, Parameter, Procedure, Shape, Signature, procedures};

/// A bit that no address has. The Fortran library sets it in an operation's or error handler's function, which is then
/// given its handle as an integer.
pub const FORTRAN_CALLBACK: i64 = i64::MIN;

/// What `TERN_Request_stage` tells the Fortran library about a request.
#[derive(Clone, Copy)]
#[repr(C)]
pub enum Stage {
    /// A persistent request is about to start.
    Starting,
    Finished,
    /// Nothing more will be told.
    Gone,
}

/// One of the three binary interfaces.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Interface {
    Mpich,
    Standard,
    Openmpi,
}

impl Interface {
    /// In the order of the columns of the table of constants.
    pub const ALL: [Self; 3] = [Self::Mpich, Self::Standard, Self::Openmpi];

    pub const fn name(self) -> &'static str {
        match self {
            Self::Mpich => "mpich",
            Self::Standard => "standard",
            Self::Openmpi => "openmpi",
        }
    }

    pub fn from_name(name: &str) -> Option<Self> {
        Self::ALL.into_iter().find(|interface| interface.name() == name)
    }
}

/// The rows of a table, each with the text of the last `[heading]` above it.
fn rows(table: &'static str) -> impl Iterator<Item = (Option<&'static str>, &'static str)> {
    let mut heading = None;
    table.lines().filter(|line| !line.is_empty() && !line.starts_with('#')).filter_map(move |line| {
        match line.strip_prefix('[') {
            Some(rest) => heading = rest.strip_suffix(']'),
            None => return Some((heading, line)),
        }
        None
    })
}

/// Splits `head(a, b(c, d))tail` into the head, the items and the tail.
fn split_list(text: &str) -> Option<(&str, Vec<&str>, &str)> {
    let (head, rest) = text.split_once('(')?;
    let (mut items, mut start, mut depth) = (Vec::new(), 0, 0);
    for (at, character) in rest.char_indices() {
        match character {
            ',' | ')' if depth == 0 => {
                items.extend(Some(rest[start..at].trim()).filter(|item| !item.is_empty()));
                start = at + 1;
                if character == ')' {
                    return Some((head, items, &rest[start..]));
                }
            }
            '(' | '[' | '<' => depth += 1,
            ')' | ']' | '>' => depth -= 1,
            _ => {}
        }
    }
    None
}
