//! The datatype object.

use std::fmt;
use std::ptr::NonNull;
use std::sync::atomic::{AtomicBool, AtomicU32, Ordering};
use std::sync::{Arc, Mutex, PoisonError};

use tern_error::{Result, ensure, error};

use crate::combiner::overflow;
use crate::layout::Layout;
use crate::map::{Bounds, Map};
use crate::signature::Signature;
use crate::{Combiner, Kind, Named};

/// How deeply constructors may nest. It bounds every recursion over a datatype.
pub const MAX_DEPTH: usize = 1024;

/// One word. Derived datatypes are counted; cloning or dropping a predefined one touches no atomic.
/// Datatypes are equal if they are the same object.
#[derive(PartialEq, Eq, Hash)]
pub struct Datatype(NonNull<Node>);

// SAFETY: it is a `&'static Node` or an `Arc<Node>`, and a `Node` is both.
unsafe impl Send for Datatype {}
// SAFETY: as above.
unsafe impl Sync for Datatype {}

pub(crate) struct Node {
    /// Set for the statics, and only for them.
    named: Option<Named>,
    /// Any number of elements is one contiguous run.
    dense: bool,
    /// Publishes nothing else, so relaxed accesses do.
    committed: AtomicBool,
    /// See [`Datatype::plain_size`]. It is 0 until the commit, and for any other datatype.
    plain_size: AtomicU32,
    large_count: bool,
    depth: usize,
    lower_bound: isize,
    extent: isize,
    map: Map,
    signature: Signature,
    combiner: Combiner,
    olds: Vec<Datatype>,
}

/// The one predefined map with a gap inside, which a constant cannot describe.
static SHORT_INT: Mutex<Option<Box<Map>>> = Mutex::new(None);

#[cold]
fn short_int() -> &'static Map {
    let member = |named: Named, at| named.node().map.clone().shifted(at);
    let make = || Map::joined([member(Named::Short, 0), member(Named::Int, 4)]).expect("eight bytes do not overflow");
    let mut cached = SHORT_INT.lock().unwrap_or_else(PoisonError::into_inner);
    // SAFETY: the box stays until `forget_cached`, whose caller knows that no reference is in use.
    unsafe { &*std::ptr::from_ref(&**cached.get_or_insert_with(|| make().into())) }
}

impl Node {
    pub(crate) const fn predefined(named: Named) -> Self {
        let (size, alignment) = (named.size(), named.alignment());
        let end = match named.kind() {
            Kind::Pair(value, index) => value.size().next_multiple_of(index.alignment()) + index.size(),
            _ => size,
        };
        let extent = end.next_multiple_of(alignment);
        let entries = Some((0, extent as isize));
        let bounds = match named {
            Named::Lb => Bounds { lower: Some(0), entries, ..Bounds::EMPTY },
            Named::Ub => Bounds { upper: Some(0), entries, ..Bounds::EMPTY },
            _ => Bounds { data: Some((0, end as isize)), entries, alignment, ..Bounds::EMPTY },
        };
        Self {
            named: Some(named),
            dense: extent == size,
            committed: AtomicBool::new(true),
            plain_size: AtomicU32::new(if extent == size { size as u32 } else { 0 }),
            large_count: false,
            depth: 0,
            lower_bound: 0,
            extent: extent as isize,
            map: Map { layout: Layout::run(size), bounds },
            signature: Signature::of(named),
            combiner: Combiner::Named(named),
            olds: Vec::new(),
        }
    }
}

impl Datatype {
    #[inline]
    pub const fn named(named: Named) -> Self {
        Self(NonNull::from_ref(named.node()))
    }

    /// Applies a constructor to its old datatypes: one for each block of a struct, none for a Fortran kind,
    /// otherwise one. The cost grows with the arguments, never with the number of elements.
    pub fn new(combiner: Combiner, olds: Vec<Datatype>) -> Result<Self> {
        Self::with_envelope(combiner, olds, false)
    }

    /// As [`Self::new`], remembering whether the constructor was called in its large-count form.
    pub fn with_envelope(combiner: Combiner, olds: Vec<Datatype>, large_count: bool) -> Result<Self> {
        let mut map = combiner.map(&olds)?;
        if let Combiner::Named(named) = combiner {
            return Ok(Self::named(named));
        }
        let levels = if let Combiner::Darray { axes, .. } = &combiner { axes.len() } else { 1 };
        let depth = levels + olds.iter().map(|old| old.node().depth).max().unwrap_or(0);
        ensure!(depth <= MAX_DEPTH, Type, "datatypes nest at most {MAX_DEPTH} deep");
        let (lower_bound, extent) = map.bounds.extent().ok_or_else(overflow)?;
        // As in MPICH and Open MPI, and as programs assume, a datatype keeps its padding inside others.
        map.bounds.entries = map.bounds.entries.map(|(first, end)| (first, end.max(lower_bound + extent)));
        let basic = combiner.basic()?;
        let size = map.layout.size;
        let node = Node {
            named: None,
            dense: size == 0 || (map.layout.is_run() && extent == size as isize),
            committed: AtomicBool::new(basic.is_some() || (combiner == Combiner::Dup && olds[0].is_committed())),
            plain_size: AtomicU32::new(0),
            large_count,
            depth,
            lower_bound,
            extent,
            map,
            signature: basic.map_or_else(|| Signature::derived(&combiner, &olds, size), Signature::of),
            combiner,
            olds,
        };
        // SAFETY: an `Arc` never points at null.
        Ok(Self(unsafe { NonNull::new_unchecked(Arc::into_raw(Arc::new(node)).cast_mut()) }))
    }

    #[inline]
    fn node(&self) -> &Node {
        // SAFETY: the node is a static, or this value holds one of its counts.
        unsafe { self.0.as_ref() }
    }

    /// Frees what has been worked out for predefined datatypes.
    ///
    /// # Safety
    /// No datatype is in use during the call.
    pub unsafe fn forget_cached() {
        SHORT_INT.lock().unwrap_or_else(PoisonError::into_inner).take();
    }

    pub(crate) fn map(&self) -> &Map {
        if self.as_named() == Some(Named::ShortInt) { short_int() } else { &self.node().map }
    }

    pub(crate) fn signature(&self) -> &Signature {
        &self.node().signature
    }

    /// The displacement of the first byte in type-map order.
    #[inline]
    pub(crate) fn first_byte(&self) -> isize {
        self.node().map.layout.offset
    }

    #[inline]
    pub fn as_named(&self) -> Option<Named> {
        self.node().named
    }

    /// Whether any number of elements lies in memory just as it is packed, from the true lower bound on.
    #[inline]
    pub fn is_dense(&self) -> bool {
        self.node().dense
    }

    /// The size of a committed datatype of modest size whose elements lie just as they are packed, from their buffer's
    /// address on.
    #[inline(always)]
    pub fn plain_size(&self) -> Option<u32> {
        Some(self.node().plain_size.load(Ordering::Relaxed)).filter(|&size| size != 0)
    }

    /// Construction has already done the work, so this only permits communication.
    pub fn commit(&self) {
        if !self.is_committed() {
            let is_plain = self.is_dense() && self.first_byte() == 0 && self.size() <= i32::MAX as usize;
            self.node().plain_size.store(if is_plain { self.size() as u32 } else { 0 }, Ordering::Relaxed);
            self.node().committed.store(true, Ordering::Relaxed);
        }
    }

    #[inline]
    pub fn is_committed(&self) -> bool {
        self.node().committed.load(Ordering::Relaxed)
    }

    #[inline]
    pub fn size(&self) -> usize {
        self.node().map.layout.size
    }

    /// The size of `count` elements, if an address can hold it.
    #[inline]
    pub fn packed_size(&self, count: usize) -> Result<usize> {
        let size = self.size();
        let bytes = size.checked_mul(count).filter(|&bytes| bytes <= isize::MAX as usize);
        bytes.ok_or_else(move || error!(Count, "{count} elements of {size} bytes do not fit in 63 bits"))
    }

    pub fn lower_bound(&self) -> isize {
        self.node().lower_bound
    }

    #[inline]
    pub fn extent(&self) -> isize {
        self.node().extent
    }

    pub fn true_lower_bound(&self) -> isize {
        self.node().map.bounds.data.map_or(0, |(first, _)| first)
    }

    pub fn true_extent(&self) -> isize {
        self.node().map.bounds.data.map_or(0, |(first, end)| end - first)
    }

    /// The displacements between which the data of `count` elements lies.
    pub fn span(&self, count: usize) -> Result<std::ops::Range<isize>> {
        if count == 0 || self.size() == 0 {
            return Ok(0..0);
        }
        let span = || {
            let last = crate::map::scaled(count - 1, self.extent())?;
            let start = self.true_lower_bound().checked_add(last.min(0))?;
            Some(start..start.checked_add(self.true_extent().checked_add(last.checked_abs()?)?)?)
        };
        span().ok_or_else(overflow)
    }

    pub(crate) fn alignment(&self) -> usize {
        self.node().map.bounds.alignment
    }

    pub fn combiner(&self) -> &Combiner {
        &self.node().combiner
    }

    /// The datatypes that the constructor was given.
    pub fn olds(&self) -> &[Datatype] {
        &self.node().olds
    }

    pub fn is_large_count(&self) -> bool {
        self.node().large_count
    }

    #[inline(never)]
    fn release(node: NonNull<Node>) {
        // SAFETY: only `drop` calls this, with the count that its value held.
        unsafe { Arc::decrement_strong_count(node.as_ptr()) }
    }
}

impl Clone for Datatype {
    #[inline]
    fn clone(&self) -> Self {
        if self.as_named().is_none() {
            // SAFETY: a node that is not a static came from `Arc::into_raw`, and `self` keeps it alive.
            unsafe { Arc::increment_strong_count(self.0.as_ptr()) }
        }
        Self(self.0)
    }
}

impl Drop for Datatype {
    #[inline]
    fn drop(&mut self) {
        if self.as_named().is_none() {
            Self::release(self.0);
        }
    }
}

impl From<Named> for Datatype {
    #[inline]
    fn from(named: Named) -> Self {
        Self::named(named)
    }
}

impl fmt::Display for Datatype {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str(self.as_named().map_or("a derived datatype", Named::name))
    }
}

impl fmt::Debug for Datatype {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "{:?} of {:?}", self.combiner(), self.olds())
    }
}
