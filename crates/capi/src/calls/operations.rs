//! Reduction operations, and applying one locally.

use tern_datatype::Typed;
use tern_error::Result;

use crate::objects::op::{self, Callback, Op, UserOp};
use crate::{Call, Data, Reference, Value};

pub fn op_create(call: &Call, user_fn: Value, commute: bool) -> Result<Op> {
    // SAFETY: the application passed this as a function.
    let (callback, is_fortran) = unsafe { user_fn.function_of_any_language::<Callback>() }?;
    Ok(Op::User(UserOp { callback, abi: call.abi, is_fortran, large: call.large, commutative: commute }))
}

pub fn op_free(op: Reference) -> Result<()> {
    op.free::<Op>()
}

pub fn op_commutative(op: &Op) -> bool {
    match op {
        Op::Predefined(operation) => operation.is_commutative(),
        Op::User(user) => user.commutative,
    }
}

pub fn reduce_local(inbuf: Data, inoutbuf: Typed, datatype: Value, op: Value) -> Result<()> {
    let input = inbuf.typed()?;
    inbuf.base.require(!input.starts_with(&inoutbuf), "which is also the output buffer")?;
    op::reduction(op, datatype)?.apply(&input, &inoutbuf)
}
