//! The types that can travel, and the buffers that hold them.

use std::any::TypeId;
use std::collections::BTreeMap;
use std::marker::PhantomData;
use std::sync::{PoisonError, RwLock};

use tern_collective::Blocks;
use tern_datatype::{Combiner, Datatype, Named, Typed};
use tern_error::{Result, ensure};

/// A type that has an MPI datatype: a number, a [`Bool`], or a struct that derives it.
///
/// ```
/// #[derive(Clone, Copy, Debug, PartialEq, tern_mpi::Equivalence)]
/// struct Particle {
///     position: [f64; 3],
///     species: u8,
/// }
///
/// # let universe = tern_mpi::initialize()?;
/// # let world = universe.world();
/// let mut particles = vec![Particle { position: [0.0; 3], species: 1 }; 100];
/// world.process_at_rank(0).broadcast_into(&mut particles)?;
/// # Ok::<(), tern_mpi::Error>(())
/// ```
///
/// A peer can send any bytes, so a type for which some are invalid cannot be received. That rules out `bool`:
///
/// ```compile_fail,E0277
/// # let universe = tern_mpi::initialize()?;
/// let mut flag = false;
/// universe.world().any_process().receive_into(&mut flag)?;
/// # Ok::<(), tern_mpi::Error>(())
/// ```
///
/// It rules out `char`, references and enums too, and any struct that holds one:
///
/// ```compile_fail,E0277
/// #[derive(Clone, Copy, tern_mpi::Equivalence)]
/// struct Cell {
///     is_alive: bool,
/// }
/// ```
///
/// ```compile_fail
/// #[derive(Clone, Copy, tern_mpi::Equivalence)]
/// enum Spin {
///     Up,
///     Down,
/// }
/// ```
///
/// # Safety
/// Any bytes are a valid value. The datatype lies within the type, covers all of it but padding, and has its size for
/// an extent.
pub unsafe trait Equivalence: Copy + Send + Sync + 'static {
    /// Whether the datatype is predefined.
    #[doc(hidden)]
    const IS_NAMED: bool = false;

    #[doc(hidden)]
    fn datatype() -> &'static Datatype;
}

/// A truth value that can be received, since any byte but 0 is true. It is `MPI_C_BOOL`.
#[derive(Clone, Copy, Debug, Default)]
#[repr(transparent)]
pub struct Bool(u8);

impl From<bool> for Bool {
    fn from(value: bool) -> Self {
        Self(value.into())
    }
}

impl From<Bool> for bool {
    fn from(value: Bool) -> Self {
        value.0 != 0
    }
}

macro_rules! named {
    ($($type:ty: $named:ident),*) => {$(
        // SAFETY: any bytes are a value, and the datatype has the same size.
        unsafe impl Equivalence for $type {
            const IS_NAMED: bool = { assert!(Named::$named.size() == size_of::<Self>()); true };

            #[inline(always)]
            fn datatype() -> &'static Datatype {
                Named::$named.datatype()
            }
        }
    )*};
}

named!(i8: Int8, i16: Int16, i32: Int32, i64: Int64, i128: Integer16, isize: Int64);
named!(u8: Uint8, u16: Uint16, u32: Uint32, u64: Uint64, usize: Uint64, f32: Float, f64: Double, Bool: CBool);

/// A type that has [`Equivalence`], or an array of such, nested to any depth.
///
/// # Safety
/// It is laid out as `[Self::Item; Self::ITEMS]`.
pub unsafe trait Flat: Copy + 'static {
    /// The innermost type.
    type Item: Equivalence;
    /// How many of it there are.
    const ITEMS: usize;
}

// SAFETY: it is one of itself.
unsafe impl<T: Equivalence> Flat for T {
    type Item = T;
    const ITEMS: usize = 1;
}

// SAFETY: arrays have no gaps.
unsafe impl<F: Flat, const N: usize> Flat for [F; N] {
    type Item = F::Item;
    const ITEMS: usize = N * F::ITEMS;
}

/// What a call sends from or receives into: a value, an array, a slice or a `Vec`. Counts are of the innermost items.
pub trait Buffer {
    /// The innermost type.
    type Item: Equivalence;
    /// What is sent.
    fn items(&self) -> &[Self::Item];
    /// What is overwritten.
    fn items_mut(&mut self) -> &mut [Self::Item];
}

impl<F: Flat> Buffer for [F] {
    type Item = F::Item;

    #[inline(always)]
    fn items(&self) -> &[F::Item] {
        // SAFETY: the promise of `Flat`.
        unsafe { std::slice::from_raw_parts(self.as_ptr().cast(), self.len() * F::ITEMS) }
    }

    #[inline(always)]
    fn items_mut(&mut self) -> &mut [F::Item] {
        // SAFETY: as above.
        unsafe { std::slice::from_raw_parts_mut(self.as_mut_ptr().cast(), self.len() * F::ITEMS) }
    }
}

macro_rules! by_slice {
    ($($type:ty: $shared:path, $exclusive:path;)*) => {$(
        impl<F: Flat> Buffer for $type {
            type Item = F::Item;

            #[inline(always)]
            fn items(&self) -> &[F::Item] {
                $shared(self).items()
            }

            #[inline(always)]
            fn items_mut(&mut self) -> &mut [F::Item] {
                $exclusive(self).items_mut()
            }
        }
    )*};
}

by_slice! {
    F: std::slice::from_ref, std::slice::from_mut;
    Vec<F>: Vec::as_slice, Vec::as_mut_slice;
}

pub(crate) fn zeroed<F: Flat>() -> F {
    // SAFETY: any bytes are a valid item.
    unsafe { std::mem::zeroed() }
}

/// A buffer without its borrow, which the call that has it keeps track of.
#[derive(Clone, Copy)]
pub(crate) struct Span<T> {
    pub start: *mut u8,
    pub len: usize,
    item: PhantomData<T>,
}

impl<T: Equivalence> Span<T> {
    /// The output of a rank that gets none.
    pub const NONE: Self = Self { start: std::ptr::null_mut(), len: 0, item: PhantomData };

    /// # Safety
    /// The engine only reads it, and has finished with it before the borrow ends.
    #[inline(always)]
    pub unsafe fn of(buffer: &(impl Buffer<Item = T> + ?Sized)) -> Self {
        let items = buffer.items();
        Self { start: items.as_ptr().cast_mut().cast(), len: items.len(), item: PhantomData }
    }

    /// # Safety
    /// The engine has finished with it before the borrow ends.
    #[inline(always)]
    pub unsafe fn of_mut(buffer: &mut (impl Buffer<Item = T> + ?Sized)) -> Self {
        let items = buffer.items_mut();
        // An empty slice may start where another buffer does, which the engine would take for a call in place.
        let start = if items.is_empty() { std::ptr::dangling_mut() } else { items.as_mut_ptr() };
        Self { start: start.cast(), len: items.len(), item: PhantomData }
    }

    #[inline(always)]
    pub fn bytes(self) -> usize {
        self.len * size_of::<T>()
    }

    #[inline(always)]
    pub fn buffer(self) -> tern_datatype::Buffer {
        if T::IS_NAMED {
            // SAFETY: the constructor's promise.
            unsafe { tern_datatype::Buffer::contiguous(self.start, self.bytes()) }
        } else {
            self.typed().buffer()
        }
    }

    #[inline(always)]
    pub fn typed(self) -> Typed {
        self.part(0, self.len)
    }

    #[inline(always)]
    fn part(self, first: usize, len: usize) -> Typed {
        assert!(first + len <= self.len);
        // SAFETY: the constructor's promise, for a part of the buffer.
        unsafe { Typed::new(self.start.add(first * size_of::<T>()), len, T::datatype().clone()) }
    }

    #[inline(always)]
    pub fn require(self, name: &str, needed: usize) -> Result<()> {
        let len = self.len;
        ensure!(len == needed, Count, "{name} has {len} items, and the call needs {needed}");
        Ok(())
    }

    /// The length of each of so many equal blocks.
    #[inline(always)]
    pub fn share(self, name: &str, peers: usize) -> Result<usize> {
        let each = self.len.checked_div(peers).unwrap_or(0);
        ensure!(
            each * peers == self.len,
            Count,
            "{name} has {} items, which {peers} ranks cannot share equally",
            self.len
        );
        Ok(each)
    }

    /// The call has as many peers as this is told.
    #[inline(always)]
    pub fn blocks(self, peers: usize) -> Blocks {
        // SAFETY: that many blocks lie within the buffer.
        unsafe { Blocks::regular(self.part(0, self.len.checked_div(peers).unwrap_or(0))) }
    }

    pub fn require_counts(self, name: &str, counts: &[usize], peers: usize) -> Result<()> {
        ensure!(counts.len() == peers, Count, "there are {} counts for {name}, and {peers} ranks", counts.len());
        self.require(name, counts.iter().fold(0, |total, count| count.saturating_add(total)))
    }

    /// Blocks of these lengths, one after another.
    pub fn varying(self, name: &str, counts: &[usize], peers: usize) -> Result<Blocks> {
        self.require_counts(name, counts, peers)?;
        let blocks =
            counts.iter().scan(0, |next, &count| Some(self.part(std::mem::replace(next, *next + count), count)));
        Ok(Blocks::listed(blocks.collect()))
    }
}

/// A struct's field, as a length, an offset and a datatype.
pub fn field<F: Flat>(offset: usize) -> (usize, isize, &'static Datatype) {
    (F::ITEMS, offset as isize, F::Item::datatype())
}

/// The fields travel in the order in which they are declared, however the compiler has arranged them.
pub fn structure<T>(fields: &[(usize, isize, &'static Datatype)]) -> Datatype {
    let (blocks, olds) = fields.iter().map(|&(length, offset, old)| ((length, offset), old.clone())).unzip();
    let resize = |old| Datatype::new(Combiner::Resized { lower_bound: 0, extent: size_of::<T>() as isize }, vec![old]);
    let datatype =
        Datatype::new(Combiner::Struct { blocks }, olds).and_then(resize).expect("a Rust type fits in memory");
    datatype.commit();
    datatype
}

/// The datatype of an instance of a generic struct.
pub fn remembered<T: 'static>(make: impl FnOnce() -> Datatype) -> &'static Datatype {
    static KNOWN: RwLock<BTreeMap<TypeId, &'static Datatype>> = RwLock::new(BTreeMap::new());
    let known = KNOWN.read().unwrap_or_else(PoisonError::into_inner).get(&TypeId::of::<T>()).copied();
    known.unwrap_or_else(|| {
        // Its fields may be generic too, so it is made with no lock held.
        let made = make();
        let mut known = KNOWN.write().unwrap_or_else(PoisonError::into_inner);
        *known.entry(TypeId::of::<T>()).or_insert_with(|| Box::leak(Box::new(made)))
    })
}
