//! The one-sided calls that move data. Each also serves the form that gives a request.

use tern_datatype::{Buffer, Operation, Typed};
use tern_error::Result;
use tern_onesided::{Target, Window};
use tern_runtime::{Peer, Request};

use crate::objects::op::Op;
use crate::{Committed, Data, Form, Value};

#[inline(always)]
fn target(rank: Peer, displacement: isize, count: usize, Committed(datatype): Committed<'_>) -> Target<'_> {
    Target { rank, displacement, count, datatype }
}

#[inline(always)]
fn perform(form: Form, call: impl FnOnce(bool) -> Result<Request>) -> Result<()> {
    let started = call(!matches!(form, Form::Blocking(_)))?;
    if let Form::Nonblocking { request } = form { request.set(started) } else { Ok(()) }
}

#[inline(always)]
fn note_sent(win: &Window, origin: &Buffer, target: Target) {
    if tern_observer::is_on() {
        tern_observer::describe(|| {
            tern_observer::Operation::on_window(win.group()).sending(origin, target.datatype, target.rank)
        });
    }
}

#[inline(always)]
fn predefined(op: Value) -> Result<Operation> {
    match *op.get::<&Op>()? {
        Op::Predefined(operation) => Ok(operation),
        Op::User(_) => Err(op.reject(format_args!("but one-sided calls take only predefined operations"))),
    }
}

#[inline]
pub fn put(
    form: Form,
    win: &Window,
    origin_addr: Buffer,
    target_rank: Peer,
    target_disp: isize,
    target_count: usize,
    target_datatype: Committed,
) -> Result<()> {
    let target = target(target_rank, target_disp, target_count, target_datatype);
    note_sent(win, &origin_addr, target);
    perform(form, |wants_request| win.put(origin_addr, target, wants_request))
}

#[inline]
pub fn get(
    form: Form,
    win: &Window,
    origin_addr: Buffer,
    target_rank: Peer,
    target_disp: isize,
    target_count: usize,
    target_datatype: Committed,
) -> Result<()> {
    let target = target(target_rank, target_disp, target_count, target_datatype);
    perform(form, |wants_request| win.get(origin_addr, target, wants_request))
}

pub fn accumulate(
    form: Form,
    win: &Window,
    origin_addr: Typed,
    target_rank: Peer,
    target_disp: isize,
    target_count: usize,
    target_datatype: Committed,
    op: Value,
) -> Result<()> {
    let (target, operation) = (target(target_rank, target_disp, target_count, target_datatype), predefined(op)?);
    op.require(operation != Operation::NoOp, "which is only for calls that fetch")?;
    note_sent(win, &origin_addr.buffer(), target);
    perform(form, |wants_request| win.accumulate(&origin_addr, None, target, operation, wants_request))
}

pub fn get_accumulate(
    form: Form,
    win: &Window,
    origin_addr: Data,
    result_addr: Buffer,
    target_rank: Peer,
    target_disp: isize,
    target_count: usize,
    target_datatype: Committed,
    op: Value,
) -> Result<()> {
    let (target, operation) = (target(target_rank, target_disp, target_count, target_datatype), predefined(op)?);
    let origin = if operation == Operation::NoOp { Typed::empty() } else { origin_addr.typed()? };
    note_sent(win, &origin.buffer(), target);
    perform(form, |wants_request| win.accumulate(&origin, Some(result_addr), target, operation, wants_request))
}

#[inline]
pub fn fetch_and_op(
    win: &Window,
    origin_addr: Value,
    result_addr: Value,
    datatype: Committed,
    target_rank: Peer,
    target_disp: isize,
    op: Value,
) -> Result<()> {
    let (operation, result) = (predefined(op)?, result_addr.typed(1, datatype)?.buffer());
    let origin = if operation == Operation::NoOp { Typed::empty() } else { origin_addr.typed(1, datatype)? };
    win.accumulate(&origin, Some(result), target(target_rank, target_disp, 1, datatype), operation, false).map(drop)
}

pub fn compare_and_swap(
    win: &Window,
    origin_addr: Value,
    compare_addr: Value,
    result_addr: Value,
    datatype: Committed,
    target_rank: Peer,
    target_disp: isize,
) -> Result<()> {
    let one = |address: Value| address.typed(1, datatype).map(|element| element.buffer());
    let target = target(target_rank, target_disp, 1, datatype);
    win.compare_and_swap(one(origin_addr)?, one(compare_addr)?, one(result_addr)?, target)
}
