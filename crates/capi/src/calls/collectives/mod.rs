//! Collective calls. Each function serves the blocking, nonblocking and persistent forms, and looks only at the
//! arguments that are significant on the calling rank.

mod blocks;
pub mod exchanges;
pub mod reductions;
pub mod rooted;

use tern_collective::{Collective, Root};
use tern_datatype::Typed;
use tern_error::Result;
use tern_runtime::Communicator;

use crate::{Constant, Data, Form, Interface, Value};

#[inline(always)]
fn perform(form: Form, comm: &Communicator, call: Collective) -> Result<()> {
    if tern_observer::is_on() {
        tern_observer::collective(comm, &call, matches!(form, Form::Blocking(_)))?;
    }
    match form {
        Form::Blocking(_) => comm.run(&call),
        Form::Nonblocking { request } => request.set(comm.start(call)?),
        Form::Persistent { request } => request.set(comm.persistent_collective(call)?),
    }
}

#[inline]
pub fn barrier(form: Form, comm: &Communicator) -> Result<()> {
    perform(form, comm, Collective::Barrier)
}

/// How many ranks the call exchanges data with.
#[inline(always)]
fn peers(comm: &Communicator) -> usize {
    comm.peer_group().size() as usize
}

/// The root, and whether it is the calling rank.
#[inline(always)]
fn find_root(root: Value, comm: &Communicator) -> Result<(Root, bool)> {
    match root.raw() as usize {
        rank if rank < peers(comm) => Ok((Root::Rank(rank), rank == comm.rank() as usize && !comm.is_inter())),
        _ if comm.is_inter() && root.is(Constant::MPI_ROOT) => Ok((Root::Here, true)),
        _ if comm.is_inter() && root.is(Constant::MPI_PROC_NULL) => Ok((Root::Elsewhere, false)),
        _ => Err(root.reject(format_args!("but the ranks are 0 to {}", peers(comm) - 1))),
    }
}

/// A buffer that may be `MPI_IN_PLACE` on an intracommunicator, where it then stands for `place`.
#[inline(always)]
fn or_in_place(data: Data, comm: &Communicator, place: impl FnOnce() -> Typed) -> Result<Option<Typed>> {
    if comm.is_inter() {
        return data.typed().map(Some);
    }
    if data.is_in_place() {
        return Ok(None);
    }
    let (typed, place) = (data.typed()?, place());
    if !typed.starts_with(&place) {
        return Ok(Some(typed));
    }
    // Programs built for Open MPI get away with this, and their meaning is plain.
    let tolerated = data.base.abi().interface == Interface::Openmpi
        && (typed.count(), typed.datatype()) == (place.count(), place.datatype());
    data.base.require(tolerated, ALIASED).map(|()| None)
}

const ALIASED: &str = "which is also the call's other buffer: use MPI_IN_PLACE";
