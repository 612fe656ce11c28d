//! Reduction operations.

use std::ffi::c_void;
use std::sync::Arc;

use tern_datatype::{Datatype, Named, Operation, Reduction};
use tern_error::Result;

use crate::handle::table;
use crate::{Abi, Committed, Constant, Interface, Meaning, Object, Shared, Value};

/// `MPI_User_function` or `MPI_User_function_c`, with any ABI's datatype handle.
pub(crate) type Callback = unsafe extern "C" fn(*const u8, *mut u8, *mut c_void, *mut c_void);

#[derive(Clone, Copy)]
pub enum Op {
    Predefined(Operation),
    User(UserOp),
}

#[derive(Clone, Copy)]
pub struct UserOp {
    pub(crate) callback: Callback,
    /// The ABI of the library that made it.
    pub(crate) abi: &'static Abi,
    pub(crate) is_fortran: bool,
    pub(crate) large: bool,
    pub(crate) commutative: bool,
}

impl Object for Op {
    const KIND: Meaning = Meaning::Op;
    const NULL: Constant = Constant::MPI_OP_NULL;

    table!(Op);

    fn predefined(constant: Constant) -> Option<Self> {
        let name = constant.name();
        Operation::ALL.iter().copied().find(|operation| operation.name() == name).map(Self::Predefined)
    }
}

/// The `op` and `datatype` of a reduction, checked against each other.
#[inline(always)]
pub(crate) fn reduction(op: Value, datatype: Value) -> Result<Reduction> {
    let Committed(committed) = datatype.get()?;
    match *op.get::<&Op>()? {
        Op::Predefined(operation) => {
            op.require(operation.is_commutative(), "which is for one-sided calls only")?;
            // Open MPI adds and compares bytes as numbers, and programs built for it do.
            if committed.uniform() == Some(Named::Byte) && op.abi().interface != Interface::Openmpi {
                let bitwise = matches!(operation, Operation::Band | Operation::Bor | Operation::Bxor);
                op.require(bitwise, "which is not defined on MPI_BYTE")?;
            }
            Reduction::predefined(operation, committed)
        }
        Op::User(user) => user.reduction(datatype),
    }
}

impl UserOp {
    fn reduction(self, datatype: Value) -> Result<Reduction> {
        // The callback is given the handle, even if the application has freed it since.
        let shared: Shared<Datatype> = datatype.get()?;
        let most = if self.large { i64::MAX as usize } else { i32::MAX as usize };
        let function = move |input: *const u8, inout: *mut u8, count: usize| {
            for done in (0..count).step_by(most) {
                let offset = shared.extent().wrapping_mul(done as isize);
                // On a little-endian machine these serve as `int`s too.
                let mut length = most.min(count - done) as i64;
                let mut handle = self.abi.for_callback(shared.handle(), self.is_fortran);
                let (input, inout) = (input.wrapping_offset(offset), inout.wrapping_offset(offset));
                // SAFETY: the application promises a function of this type, and the reduction promises the data.
                unsafe { (self.callback)(input, inout, (&raw mut length).cast(), (&raw mut handle).cast()) };
            }
        };
        Ok(Reduction::user(Arc::new(function), self.commutative, datatype.get()?))
    }
}
