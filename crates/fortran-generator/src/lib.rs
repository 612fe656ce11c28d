//! Makes the Fortran bindings from the tables: the code of `tern-fortran`, the names that it is exported under,
//! `mpif.h`, and the source of the modules.

mod abi;
mod binding;
mod constants;
mod modules;
mod symbols;
mod wrappers;

pub use constants::header;
pub use modules::{Dialect, modules};
pub use symbols::linker_script;
use tern_procedures::Interface;

/// The standard ABI has no Fortran library.
pub const INTERFACES: [Interface; 2] = [Interface::Mpich, Interface::Openmpi];

/// The generated part of `tern-fortran`.
pub fn library() -> String {
    wrappers::wrappers() + &INTERFACES.map(abi::description).concat() + &symbols::size_functions()
}
