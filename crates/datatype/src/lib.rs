//! MPI's datatypes, and what is done with the data that they describe: packing and reducing.
//!
//! A [`Datatype`] keeps the [`Combiner`] that made it, its bounds, and a layout: its type map without the
//! types, as a compact nest of loops. The *packed* form of data is its bytes in type-map order with no gaps.
//! Messages carry that form and reductions work on it.

mod array;
mod ascent;
mod buffer;
mod combiner;
mod datatype;
pub mod external32;
mod kernel;
mod layout;
mod map;
mod named;
mod pack;
mod reduction;
mod runs;
mod scratch;
mod serial;
mod signature;
mod strided;
#[cfg(feature = "wide")]
mod wide;

pub use array::{Distributed, Distribution, Order, Slice};
pub use ascent::Ascent;
pub use buffer::{Buffer, Typed};
pub use combiner::Combiner;
pub use datatype::{Datatype, MAX_DEPTH};
pub use kernel::{Kernel, Operation, kernel};
pub use named::{Float, Kind, Named};
pub use reduction::{Reduction, UserFunction};
pub use runs::Runs;
pub use scratch::Scratch;
