//! MPI for Rust. The crate holds Tern's engine itself, so it needs no C library, no C compiler and no libclang.
//!
//! ```
//! use tern_mpi::SystemOperation;
//!
//! let universe = tern_mpi::initialize()?;
//! let world = universe.world();
//! let (rank, size) = (world.rank(), world.size());
//!
//! // Each rank sends its number to the next.
//! let mut received = -1;
//! tern_mpi::scope(|scope| {
//!     world.any_process().immediate_receive_into(scope, &mut received)?;
//!     world.process_at_rank((rank + 1) % size).send(&rank)
//! })?;
//!
//! let sum = world.all_reduce(received, SystemOperation::sum())?;
//! assert_eq!(sum, size * (size - 1) / 2);
//! # Ok::<(), tern_mpi::Error>(())
//! ```
//!
//! Run a program with `mpiexec -n 4 target/release/program`. By itself it is a job of one rank.
//!
//! | To | See |
//! |---|---|
//! | Send and receive | [`Process`], and [`scope`] for calls that do not block |
//! | Use your own types | [`Equivalence`], [`Buffer`] |
//! | Call collectives | [`Communicator`], and [`Process`] for those with a root |
//! | Reduce with a closure | [`UserOperation`] |
//! | Arrange ranks in a grid | [`CartesianCommunicator`] |
//! | Use other ranks' memory | [`Window`] |
//! | Read and write files together | [`File`] |
//! | Test on several ranks | [`macro@test`] |
//!
//! The names follow rsmpi's. Here the methods need no traits, and every call that can fail gives a [`Result`].

#![warn(missing_docs)]

#[cfg(feature = "c-abi")]
mod c_abi;
mod collective;
mod communicator;
mod data;
mod file;
mod operation;
mod point_to_point;
mod request;
pub mod testing;
mod topology;
mod universe;
mod window;

pub use communicator::{Communicator, Group};
pub use data::{Bool, Buffer, Equivalence, Flat};
pub use file::{File, Position};
pub use operation::{Operation, SystemOperation, UserOperation};
pub use point_to_point::{Process, Status, send_receive_into};
pub use request::{Request, Scope, scope, wait_any};
pub use tern_error::{Class, Error, Result};
pub use tern_io::AccessMode;
/// Implements [`trait@Equivalence`] for a struct whose fields have it, or are arrays of such.
pub use tern_mpi_macros::Equivalence;
/// Makes a test of a function that takes the world, and runs it on two ranks under plain `cargo test`. `ranks = 4`
/// chooses another number, and `ranks(1, 4)` runs it once on each. It needs no `mpiexec`.
///
/// ```
/// #[tern_mpi::test(ranks(1, 4))]
/// fn the_ranks_are_counted(world: &tern_mpi::Communicator) -> tern_mpi::Result<()> {
///     assert_eq!(world.all_reduce(1, tern_mpi::SystemOperation::sum())?, world.size());
///     Ok(())
/// }
/// ```
pub use tern_mpi_macros::test;
pub use tern_onesided::LockType;
pub use topology::{CartesianCommunicator, balanced_dimensions};
pub use universe::{Universe, initialize};
pub use window::{Access, Locked, Passive, Window};

/// A process's number in a communicator.
pub type Rank = i32;

/// Tells messages apart. It is not negative.
pub type Tag = i32;

#[doc(hidden)]
pub mod __macros {
    pub use tern_datatype::Datatype;

    pub use crate::data::{field, remembered, structure};
}
