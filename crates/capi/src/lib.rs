//! MPI's C interface: checks, handles and callbacks, written once.
//!
//! An ABI is data here, an [`Abi`], so this crate is compiled once. Each library's generated exports wrap their C
//! arguments in the types of [`argument`] and call a function of [`calls`]; inlining folds the ABI's values in.
//! `CONTRIBUTING.md` says how to add a procedure.

mod abi;
pub mod argument;
mod call;
pub mod calls;
mod code;
mod handle;
mod heap;
pub mod objects;
mod observed;
mod status;
mod table;
mod value;

use tern_system::sync::lock;

pub use abi::{Abi, Constant};
pub use argument::{Array, Data, Reference, Value};
pub use call::{Call, Form};
pub use handle::{Handle, Object, Shared};
pub use heap::Explained;
pub use status::{Fields, Statuses};
pub use table::Table;
pub use tern_procedures::{Interface, Meaning};
pub use value::{Committed, Decode, Encode};

/// What the generated code uses.
pub mod export {
    pub use tern_error::Result;
    pub use tern_observer::IS_ON;

    pub use crate::abi::{Address, predefined_object};
    pub use crate::argument::{Convert, Parameter, Store};
    pub use crate::call::Culprit;
    pub use crate::observed::detour;
    pub use crate::{Abi, Array, Call, Data, Encode, Form, Interface, Meaning, Reference, Statuses, Value};
    pub use crate::{attempt, calls, entrance};

    /// `?` for a labelled block.
    #[macro_export]
    macro_rules! attempt {
        ($block:lifetime, $result:expr) => {
            match $result {
                Ok(value) => value,
                Err(error) => break $block Err(error),
            }
        };
    }
}
