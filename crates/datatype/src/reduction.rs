//! An operation together with the datatype that it works on.

use std::sync::Arc;

use tern_error::{Result, bail};

use crate::{Buffer, Datatype, Kernel, Kind, Named, Operation, Scratch, Typed, kernel};

/// Sets `inout[i] = input[i] op inout[i]` for `count` elements, laid out as their datatype says.
pub type UserFunction = Arc<dyn Fn(*const u8, *mut u8, usize) + Send + Sync>;

/// Combines *packed* data, so that algorithms need not know about layouts.
#[derive(Clone)]
pub struct Reduction(Form);

#[derive(Clone)]
enum Form {
    Predefined { kernel: Kernel, unit: u32, operation: Operation, named: Named },
    User { function: UserFunction, datatype: Datatype, commutative: bool },
}

impl Reduction {
    /// The datatype is one that the operation is defined on, or is derived from one such alone.
    #[inline]
    pub fn predefined(operation: Operation, datatype: &Datatype) -> Result<Self> {
        let (applied, named) = match datatype.uniform() {
            Some(named) => (operation, named),
            None if datatype.size() == 0 => (Operation::NoOp, Named::Byte),
            None => bail!(Op, "{} is not defined on a datatype that mixes basic types", operation.name()),
        };
        let Some(kernel) = kernel(applied, named) else {
            bail!(Op, "{} is not defined on {}", operation.name(), named.name());
        };
        let unit = named.datatype().size() as u32;
        Ok(Self(Form::Predefined { kernel, unit, operation, named }))
    }

    pub fn user(function: UserFunction, commutative: bool, datatype: &Datatype) -> Self {
        Self(Form::User { function, datatype: datatype.clone(), commutative })
    }

    /// Whether combining runs the application's code, which only its own threads may do.
    #[inline]
    pub fn is_user(&self) -> bool {
        matches!(self.0, Form::User { .. })
    }

    #[inline]
    pub fn is_commutative(&self) -> bool {
        match self.0 {
            Form::Predefined { operation, .. } => operation.is_commutative(),
            Form::User { commutative, .. } => commutative,
        }
    }

    pub fn name(&self) -> &'static str {
        match self.0 {
            Form::Predefined { operation, .. } => operation.name(),
            Form::User { commutative: true, .. } => "a commutative user operation",
            Form::User { .. } => "a user operation that is not commutative",
        }
    }

    /// Whether the result is known not to depend on how the operands are grouped.
    #[inline]
    pub fn is_exact(&self) -> bool {
        matches!(self.0, Form::Predefined { named, .. } if !matches!(named.kind(), Kind::Real(_) | Kind::Complex(_)))
    }

    /// Packed data may be divided at multiples of this many bytes. It is never 0.
    #[inline]
    pub fn unit(&self) -> usize {
        match &self.0 {
            Form::Predefined { unit, .. } => *unit as usize,
            Form::User { datatype, .. } => datatype.size().max(1),
        }
    }

    /// A predefined operation's loop, and the packed size of the elements that it counts.
    #[inline]
    pub fn kernel(&self) -> Option<(Kernel, usize)> {
        match self.0 {
            Form::Predefined { kernel, unit, .. } => Some((kernel, unit as usize)),
            Form::User { .. } => None,
        }
    }

    /// Sets `out = left op right` over `bytes` of packed data. It fails only for want of memory in which to lay
    /// data out for a user's function, which needs none for aligned, dense data where `out` is not `left`.
    ///
    /// # Safety
    /// All three have `bytes` bytes, a multiple of [`Self::unit`]. `out` is an input or overlaps neither.
    #[inline]
    pub unsafe fn combine(&self, left: *const u8, right: *const u8, out: *mut u8, bytes: usize) -> Result<()> {
        // SAFETY: the caller's promise.
        unsafe {
            match &self.0 {
                Form::Predefined { kernel, unit, .. } => kernel(left, right, out, bytes / *unit as usize),
                Form::User { .. } if bytes == 0 => {}
                Form::User { function, datatype, .. } => call_packed(function, datatype, left, right, out, bytes)?,
            }
        }
        Ok(())
    }

    /// Sets `inout = input op inout` where the data lies. Both have the datatype that the reduction was made for.
    pub fn apply(&self, input: &Typed, inout: &Typed) -> Result<()> {
        let count = input.count().min(inout.count());
        if let Form::User { function, .. } = &self.0 {
            if count > 0 {
                function(input.base(), inout.base(), count);
            }
            return Ok(());
        }
        let (input, inout) = (input.buffer(), inout.buffer());
        let bytes = input.len().min(inout.len());
        // SAFETY: the promises of both `Typed`, and temporary memory of the size that is used.
        unsafe {
            if let (Some(left), Some(right)) = (input.as_contiguous(), inout.as_contiguous()) {
                return self.combine(left, right, right, bytes);
            }
            let piece = bytes.min(1024 * self.unit());
            let room = Scratch::new(2 * piece)?;
            let (left, right) = (room.as_ptr(), room.as_ptr().add(piece));
            for offset in (0..bytes).step_by(piece.max(1)) {
                let length = piece.min(bytes - offset);
                input.pack(offset, left, length);
                inout.pack(offset, right, length);
                self.combine(left, right, right, length)?;
                inout.unpack(offset, right, length);
            }
        }
        Ok(())
    }
}

unsafe fn call_packed(
    function: &UserFunction,
    datatype: &Datatype,
    left: *const u8,
    right: *const u8,
    out: *mut u8,
    bytes: usize,
) -> Result<()> {
    let count = bytes / datatype.size();
    // Where packed data can be handed to the function as it is, the base address to give.
    let as_laid_out = |packed: *const u8| {
        let base = packed.cast_mut().wrapping_offset(datatype.first_byte().wrapping_neg());
        (datatype.is_dense() && base.addr().is_multiple_of(datatype.alignment())).then_some(base)
    };
    // SAFETY: the promise of `combine`. Each copy lives until the end of the block.
    unsafe {
        let (input, _copy) = match as_laid_out(left) {
            Some(base) => (base, Scratch::default()),
            None => lay_out(left, count, datatype)?,
        };
        if let Some(inout) = as_laid_out(out).filter(|_| left != out) {
            if right != out {
                std::ptr::copy_nonoverlapping(right, out, bytes);
            }
            function(input, inout, count);
        } else {
            let (inout, _copy) = lay_out(right, count, datatype)?;
            function(input, inout, count);
            Buffer::typed(inout, count, datatype).pack(0, out, bytes);
        }
    }
    Ok(())
}

/// Unpacks into new memory, and gives its base address.
unsafe fn lay_out(packed: *const u8, count: usize, datatype: &Datatype) -> Result<(*mut u8, Scratch)> {
    // A function that assigns whole C structures also touches the padding at their ends.
    let (data, padding) = (datatype.span(count)?, Scratch::ALIGNMENT as isize);
    let last = datatype.extent().saturating_mul(count as isize);
    let (start, end) = match datatype.lower_bound() {
        lower if last > 0 => (data.start.min(lower), data.end.max(lower.saturating_add(last))),
        _ => (data.start, data.end),
    };
    let start = start & -padding;
    let room = Scratch::new(end.abs_diff(start))?;
    let base = room.as_ptr().wrapping_offset(start.wrapping_neg());
    // SAFETY: the room covers the span of the data, and the caller vouches for `packed`.
    unsafe { Buffer::typed(base, count, datatype).unpack(0, packed, count * datatype.size()) };
    Ok((base, room))
}
