//! Reduction operations.

use std::marker::PhantomData;
use std::sync::Arc;

use tern_datatype::{Operation as Predefined, Reduction};
use tern_error::Result;

use crate::Equivalence;
use crate::universe::without_unwinding;

/// A [`SystemOperation`], or a reference to a [`UserOperation`].
pub trait Operation<T>: Reduces<T> {}

impl<T, O: Reduces<T>> Operation<T> for O {}

/// Other crates cannot name this, so every reduction fits its type.
pub trait Reduces<T> {
    fn reduction(self) -> Result<Reduction>;
}

/// A predefined operation. It applies to each number of an array, or of a struct whose numbers are all of one type.
#[derive(Clone, Copy, Debug)]
pub struct SystemOperation(pub(crate) Predefined);

macro_rules! predefined {
    ($($name:ident $variant:ident $doc:literal,)*) => {
        impl SystemOperation {$(
            #[doc = $doc]
            #[inline]
            pub const fn $name() -> Self {
                Self(Predefined::$variant)
            }
        )*}
    };
}

predefined! {
    max Max "`MPI_MAX`",
    min Min "`MPI_MIN`",
    sum Sum "`MPI_SUM`. Integers wrap.",
    product Prod "`MPI_PROD`. Integers wrap.",
    logical_and Land "`MPI_LAND`",
    logical_or Lor "`MPI_LOR`",
    logical_xor Lxor "`MPI_LXOR`",
    bitwise_and Band "`MPI_BAND`",
    bitwise_or Bor "`MPI_BOR`",
    bitwise_xor Bxor "`MPI_BXOR`",
}

impl<T: Equivalence> Reduces<T> for SystemOperation {
    #[inline(always)]
    fn reduction(self) -> Result<Reduction> {
        Reduction::predefined(self.0, T::datatype())
    }
}

/// An associative closure, which is applied item by item. A panic in it ends the job.
///
/// ```
/// #[derive(Clone, Copy, tern_mpi::Equivalence)]
/// struct Candidate {
///     cost: f64,
///     rank: i32,
/// }
///
/// # let universe = tern_mpi::initialize()?;
/// # let world = universe.world();
/// // Of two that cost the same, the one from the lower rank wins.
/// let cheaper = tern_mpi::UserOperation::associative(|a: Candidate, b| if b.cost < a.cost { b } else { a });
/// let best = world.all_reduce(Candidate { cost: 1.0, rank: world.rank() }, &cheaper)?;
/// assert_eq!(best.rank, 0);
/// # Ok::<(), tern_mpi::Error>(())
/// ```
#[derive(Clone)]
pub struct UserOperation<T>(Reduction, PhantomData<T>);

impl<T: Equivalence> UserOperation<T> {
    /// The first operand comes from lower ranks than the second.
    pub fn associative(combine: impl Fn(T, T) -> T + Send + Sync + 'static) -> Self {
        Self::new(false, combine)
    }

    /// The operands may come in either order, which can be faster.
    pub fn commutative(combine: impl Fn(T, T) -> T + Send + Sync + 'static) -> Self {
        Self::new(true, combine)
    }

    fn new(is_commutative: bool, combine: impl Fn(T, T) -> T + Send + Sync + 'static) -> Self {
        let function = move |input: *const u8, inout: *mut u8, count: usize| {
            without_unwinding("in a reduction's closure", || {
                for index in 0..count {
                    // SAFETY: the engine has laid out so many of `T` at each, though not always with its alignment.
                    unsafe {
                        let (left, right) = (input.cast::<T>().add(index), inout.cast::<T>().add(index));
                        right.write_unaligned(combine(left.read_unaligned(), right.read_unaligned()));
                    }
                }
            });
        };
        Self(Reduction::user(Arc::new(function), is_commutative, T::datatype()), PhantomData)
    }
}

impl<T> Reduces<T> for &UserOperation<T> {
    fn reduction(self) -> Result<Reduction> {
        Ok(self.0.clone())
    }
}
