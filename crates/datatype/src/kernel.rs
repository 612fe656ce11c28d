//! The predefined reduction operations.

use std::num::Wrapping;
use std::ops::{Add, BitAnd, BitOr, BitXor, Mul, Sub};
use std::sync::OnceLock;
use std::sync::atomic::{Ordering, compiler_fence};

use half::{bf16, f16};
use serde::{Deserialize, Serialize};

#[cfg(feature = "wide")]
use crate::wide::{Extended, Quad};
use crate::{Float, Kind, Named};

/// Sets `out[i] = left[i] op right[i]` for `count` *packed* elements, of any alignment. `out` may be either
/// input, but does not otherwise overlap them. `left` is the standard's `in` and `right` its `inout`.
pub type Kernel = unsafe fn(left: *const u8, right: *const u8, out: *mut u8, count: usize);

macro_rules! operations {
    ($($variant:ident $name:literal,)*) => {
        #[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
        #[repr(u8)]
        pub enum Operation {
            $(#[doc = $name] $variant,)*
        }

        impl Operation {
            /// Indexed by `operation as usize`.
            pub const ALL: &[Operation] = &[$(Operation::$variant,)*];

            /// The standard's name for the operation.
            pub const fn name(self) -> &'static str {
                [$($name,)*][self as usize]
            }
        }

        /// Each operation as a type, to make loops of.
        mod rules {
            $(pub struct $variant;)*
        }
    };
}

operations! {
    Max "MPI_MAX",
    Min "MPI_MIN",
    Sum "MPI_SUM",
    Prod "MPI_PROD",
    Land "MPI_LAND",
    Band "MPI_BAND",
    Lor "MPI_LOR",
    Bor "MPI_BOR",
    Lxor "MPI_LXOR",
    Bxor "MPI_BXOR",
    Maxloc "MPI_MAXLOC",
    Minloc "MPI_MINLOC",
    Replace "MPI_REPLACE",
    NoOp "MPI_NO_OP",
}

impl Operation {
    pub const fn is_commutative(self) -> bool {
        !matches!(self, Self::Replace | Self::NoOp)
    }
}

trait Rule<T> {
    fn apply(left: T, right: T) -> T;
}

macro_rules! rules {
    ($($rule:ident [$($bound:tt)*] $type:ty, |$left:pat_param, $right:pat_param| $body:expr;)*) => {
        $(impl<$($bound)*> Rule<$type> for rules::$rule {
            #[inline(always)]
            fn apply($left: $type, $right: $type) -> $type {
                $body
            }
        })*
    };
}

rules! {
    Max [T: PartialOrd] T, |left, right| if left > right { left } else { right };
    Min [T: PartialOrd] T, |left, right| if left < right { left } else { right };
    Sum [T: Add<Output = T>] T, |left, right| left + right;
    Prod [T: Mul<Output = T>] T, |left, right| left * right;
    Band [T: BitAnd<Output = T>] T, |left, right| left & right;
    Bor [T: BitOr<Output = T>] T, |left, right| left | right;
    Bxor [T: BitXor<Output = T>] T, |left, right| left ^ right;
    Land [T: Truth] T, |left, right| T::from(left.is_true() & right.is_true());
    Lor [T: Truth] T, |left, right| T::from(left.is_true() | right.is_true());
    Lxor [T: Truth] T, |left, right| T::from(left.is_true() ^ right.is_true());
    Maxloc [V: Ordered, I: Ordered] Pair<V, I>, |left, right| left.or(right, { left.0 } > { right.0 });
    Minloc [V: Ordered, I: Ordered] Pair<V, I>, |left, right| left.or(right, { left.0 } < { right.0 });
    Replace [T] T, |left, _| left;
    NoOp [T] T, |_, right| right;
}

trait Truth: Copy + PartialEq + From<bool> {
    #[inline(always)]
    fn is_true(self) -> bool {
        self != Self::from(false)
    }
}
impl<T: Copy + PartialEq + From<bool>> Truth for T {}

trait Ordered: Copy + PartialOrd {}
impl<T: Copy + PartialOrd> Ordered for T {}

trait Real: Ordered + Add<Output = Self> + Sub<Output = Self> + Mul<Output = Self> {}
impl<T: Ordered + Add<Output = T> + Sub<Output = T> + Mul<Output = T>> Real for T {}

#[derive(Clone, Copy)]
#[repr(C, packed)]
struct Pair<V, I>(V, I);

impl<V: Ordered, I: Ordered> Pair<V, I> {
    /// Of equal values, the lower index wins.
    #[inline(always)]
    fn or(self, other: Self, better: bool) -> Self {
        if better || ({ self.0 } == { other.0 } && { self.1 } < { other.1 }) { self } else { other }
    }
}

#[derive(Clone, Copy)]
#[repr(C)]
struct Complex<T>(T, T);

impl<T: Real> Add for Complex<T> {
    type Output = Self;

    #[inline(always)]
    fn add(self, other: Self) -> Self {
        Self(self.0 + other.0, self.1 + other.1)
    }
}

impl<T: Real> Mul for Complex<T> {
    type Output = Self;

    #[inline(always)]
    fn mul(self, other: Self) -> Self {
        Self(self.0 * other.0 - self.1 * other.1, self.0 * other.1 + self.1 * other.0)
    }
}

#[inline(always)]
unsafe fn scalar<T: Copy, R: Rule<T>>(left: *const u8, right: *const u8, out: *mut u8, count: usize) {
    let (left, right, out) = (left.cast::<T>(), right.cast::<T>(), out.cast::<T>());
    for index in 0..count {
        // SAFETY: the contract of `Kernel`.
        unsafe {
            out.add(index)
                .write_unaligned(R::apply(left.add(index).read_unaligned(), right.add(index).read_unaligned()))
        }
    }
}

/// Reads a whole group before writing it. A plain loop is vectorised only behind a test that `out` is neither
/// input, which the usual call fails.
#[inline(always)]
unsafe fn grouped<T: Copy, R: Rule<T>, const N: usize>(left: *const u8, right: *const u8, out: *mut u8, count: usize) {
    let whole = count / N * N * size_of::<T>();
    // SAFETY: the contract of `Kernel`; the groups and the rest divide the elements between them.
    unsafe {
        for at in (0..whole).step_by(N * size_of::<T>()) {
            let mut group = left.add(at).cast::<[T; N]>().read_unaligned();
            let other = right.add(at).cast::<[T; N]>().read_unaligned();
            for lane in 0..N {
                group[lane] = R::apply(group[lane], other[lane]);
            }
            out.add(at).cast::<[T; N]>().write_unaligned(group);
            // Or the compiler vectorises across groups, with gathers that take four times as long.
            compiler_fence(Ordering::SeqCst);
        }
        scalar::<T, R>(left.add(whole), right.add(whole), out.add(whole), count % N);
    }
}

/// The loop for this processor. `N` elements fill 64 bytes.
fn vector<T: Copy, R: Rule<T>, const N: usize>() -> Kernel {
    #[cfg(target_arch = "x86_64")]
    {
        macro_rules! when_detected {
            ($name:ident $feature:tt) => {
                #[target_feature(enable = $feature)]
                unsafe fn $name<T: Copy, R: Rule<T>, const N: usize>(l: *const u8, r: *const u8, o: *mut u8, n: usize) {
                    // SAFETY: the contract of `Kernel`.
                    unsafe { grouped::<T, R, N>(l, r, o, n) }
                }
                if is_x86_feature_detected!($feature) {
                    return $name::<T, R, N>;
                }
            };
        }
        when_detected!(avx512 "avx512bw");
        when_detected!(avx2 "avx2");
    }
    grouped::<T, R, N>
}

/// Chooses among the listed operations, with vector loops or with plain ones.
macro_rules! choose {
    ($operation:expr, vector $type:ty: $($rule:ident)*) => {
        match $operation {
            $(Operation::$rule => Some(vector::<$type, rules::$rule, { 64 / size_of::<$type>() }>()),)*
            _ => None,
        }
    };
    ($operation:expr, scalar $type:ty: $($rule:ident)*) => {
        match $operation {
            $(Operation::$rule => Some(scalar::<$type, rules::$rule> as Kernel),)*
            _ => None,
        }
    };
}

/// Signed and unsigned integers differ only in their order.
macro_rules! integer {
    ($operation:expr, $kind:expr, $loops:ident $signed:ty, $unsigned:ty) => {
        match ($operation, $kind) {
            (Operation::Land | Operation::Lor | Operation::Lxor, _) => {
                choose!($operation, scalar $unsigned: Land Lor Lxor)
            }
            (_, Kind::Logical(_)) => None,
            (Operation::Max | Operation::Min, Kind::Signed(_)) => choose!($operation, $loops $signed: Max Min),
            _ => choose!($operation, $loops Wrapping<$unsigned>: Max Min Sum Prod Band Bor Bxor),
        }
    };
}

/// The loop for an operation on a datatype, if the operation is defined on it.
///
/// Like Open MPI, and beyond the standard, it takes `MPI_BYTE` and the one-byte
/// characters for integers, and Fortran's integers for C's.
#[inline]
pub fn kernel(operation: Operation, named: Named) -> Option<Kernel> {
    static CHOSEN: [[OnceLock<Option<Kernel>>; Operation::ALL.len()]; Named::ALL.len()] =
        [const { [const { OnceLock::new() }; Operation::ALL.len()] }; Named::ALL.len()];
    *CHOSEN[named as usize][operation as usize].get_or_init(|| choose_kernel(operation, named))
}

fn choose_kernel(operation: Operation, named: Named) -> Option<Kernel> {
    if !operation.is_commutative() {
        return by_size(operation, named.size());
    }
    match named.kind() {
        kind @ (Kind::Signed(size) | Kind::Unsigned(size) | Kind::Logical(size)) => match size {
            1 => integer!(operation, kind, vector i8, u8),
            2 => integer!(operation, kind, vector i16, u16),
            4 => integer!(operation, kind, vector i32, u32),
            8 => integer!(operation, kind, vector i64, u64),
            _ => integer!(operation, kind, scalar i128, u128),
        },
        Kind::Real(Float::Single) => choose!(operation, vector f32: Max Min Sum Prod),
        Kind::Real(Float::Double) => choose!(operation, vector f64: Max Min Sum Prod),
        Kind::Real(Float::Half) => choose!(operation, scalar f16: Max Min Sum Prod),
        Kind::Real(Float::Brain) => choose!(operation, scalar bf16: Max Min Sum Prod),
        #[cfg(feature = "wide")]
        Kind::Real(Float::Extended) => choose!(operation, scalar Extended: Max Min Sum Prod),
        #[cfg(feature = "wide")]
        Kind::Real(Float::Quad) => choose!(operation, scalar Quad: Max Min Sum Prod),
        Kind::Complex(Float::Single) => choose!(operation, vector Complex<f32>: Sum Prod),
        Kind::Complex(Float::Double) => choose!(operation, vector Complex<f64>: Sum Prod),
        Kind::Complex(Float::Half) => choose!(operation, scalar Complex<f16>: Sum Prod),
        #[cfg(feature = "wide")]
        Kind::Complex(Float::Extended) => choose!(operation, scalar Complex<Extended>: Sum Prod),
        #[cfg(feature = "wide")]
        Kind::Complex(Float::Quad) => choose!(operation, scalar Complex<Quad>: Sum Prod),
        _ => match named {
            Named::FloatInt => choose!(operation, scalar Pair<f32, i32>: Maxloc Minloc),
            Named::DoubleInt => choose!(operation, scalar Pair<f64, i32>: Maxloc Minloc),
            Named::LongInt => choose!(operation, scalar Pair<i64, i32>: Maxloc Minloc),
            Named::ShortInt => choose!(operation, scalar Pair<i16, i32>: Maxloc Minloc),
            #[cfg(feature = "wide")]
            Named::LongDoubleInt => choose!(operation, scalar Pair<Extended, i32>: Maxloc Minloc),
            Named::TwoInt | Named::TwoInteger => choose!(operation, scalar Pair<i32, i32>: Maxloc Minloc),
            Named::TwoReal => choose!(operation, scalar Pair<f32, f32>: Maxloc Minloc),
            Named::TwoDoublePrecision => choose!(operation, scalar Pair<f64, f64>: Maxloc Minloc),
            _ => None,
        },
    }
}

fn by_size(operation: Operation, size: usize) -> Option<Kernel> {
    macro_rules! sizes {
        ($($size:literal)*) => {
            match size {
                $($size => choose!(operation, scalar [u8; $size]: Replace NoOp),)*
                _ => None,
            }
        };
    }
    sizes!(1 2 4 6 8 12 16 20 32)
}
