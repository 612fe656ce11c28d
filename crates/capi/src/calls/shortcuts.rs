//! The commonest cases of the calls whose every nanosecond counts.
//!
//! An export tries its `shortcut_` function first, with its arguments unconverted. That gives `None`, having changed
//! nothing, on anything unusual or wrong, and the procedure's own function then runs and says what is wrong.

use tern_collective::{Shape, Small};
use tern_datatype::{Buffer, Datatype, Operation, kernel};
use tern_error::Result;
use tern_onesided::Window;
use tern_runtime::{Communicator, Request, Status};

use crate::objects::communicator::Comm;
use crate::objects::op::Op;
use crate::objects::request;
use crate::objects::window::Win;
use crate::{Array, Constant, Data, Handle, Reference, Statuses, Value};

type Shortcut = Option<Result<()>>;

#[inline(always)]
fn communicator(comm: Value<'_>) -> Option<&Communicator> {
    comm.peek::<Comm>().map(Comm::communicator)
}

#[inline(always)]
fn natural(number: Value) -> Option<u32> {
    (0..=i32::MAX.into()).contains(&number.raw()).then_some(number.raw() as u32)
}

/// `Some(None)` for the wildcard.
#[inline(always)]
fn natural_or(wildcard: Constant, number: Value) -> Option<Option<u32>> {
    natural(number).map(Some).or_else(|| number.is(wildcard).then_some(None))
}

/// The length of data that has no gaps and starts at its buffer's address.
#[inline(always)]
fn plain_length(count: Value, datatype: Value) -> Option<usize> {
    Some(datatype.peek::<Datatype>()?.plain_size()? as usize * natural(count)? as usize)
}

/// Refuses every ABI's `MPI_BOTTOM` and `MPI_IN_PLACE`.
#[inline(always)]
fn address(buffer: Value) -> Option<*mut u8> {
    (buffer.raw() > 1).then_some(buffer.raw() as *mut u8)
}

#[inline(always)]
fn plain(data: Data) -> Option<Buffer> {
    let length = plain_length(data.count, data.datatype)?;
    // SAFETY: the application promises the memory.
    (data.base.raw() > 1 || length == 0).then(|| unsafe { Buffer::contiguous(data.base.raw() as *mut u8, length) })
}

#[inline(always)]
fn statuses(status: Value) -> Option<Statuses> {
    (status.raw() != 0 || status.is(Constant::MPI_STATUS_IGNORE)).then(|| Statuses::new(status))
}

#[inline(always)]
pub fn shortcut_send(buf: Data, dest: Value, tag: Value, comm: Value, request: Option<Reference>) -> Shortcut {
    let (comm, data, dest, tag) = (communicator(comm)?, plain(buf)?, natural(dest)?, natural(tag)?);
    match request {
        None => comm.try_send(&data, dest, tag).map(Ok),
        Some(request) if request.is_null() => None,
        Some(request) => Some(request.set(comm.try_start_send(&data, dest, tag)?)),
    }
}

#[inline(always)]
pub fn shortcut_recv(
    buf: Data,
    source: Value,
    tag: Value,
    comm: Value,
    status: Option<Reference>,
    request: Option<Reference>,
) -> Shortcut {
    let (comm, into) = (communicator(comm)?, plain(buf)?);
    let (source, tag) = (natural_or(Constant::MPI_ANY_SOURCE, source)?, natural_or(Constant::MPI_ANY_TAG, tag)?);
    match request {
        None => {
            statuses(status?.0)?.write(comm.try_receive(&into, source, tag)?);
            Some(Ok(()))
        }
        Some(request) if request.is_null() => None,
        Some(request) => Some(request.set(comm.try_start_receive(into, source, tag)?)),
    }
}

#[inline(always)]
pub fn shortcut_wait(request: Option<Reference>, status: Option<Reference>) -> Shortcut {
    let (request, status) = (request.filter(|request| !request.is_null())?, statuses(status?.0)?);
    let started = request::peek(request.value().ok()?)?;
    let outcome: Status = started.reaper()?.reap(started)?;
    status.write(outcome);
    Some(request.set(Handle::from(Constant::MPI_REQUEST_NULL)))
}

#[inline(always)]
fn request_at(requests: Array, index: usize) -> Option<Request> {
    request::peek(requests.at(index).ok()?)
}

/// Completes the requests from `start` on for as long as each is a success that needs no waiting, and gives the index
/// of the first that is not.
#[inline(always)]
pub(crate) fn reap(requests: Array, start: usize, count: usize, statuses: Statuses) -> usize {
    let Some(mut reaper) = request_at(requests, start).and_then(Request::reaper) else { return start };
    let mut index = start;
    while index < count
        && let Some(request) = request_at(requests, index)
        && let Some(status) = reaper.reap(request)
    {
        _ = requests.set(index, Handle::from(Constant::MPI_REQUEST_NULL));
        if let Some(fields) = statuses.at(index) {
            fields.write(status);
            fields.set(Constant::MPI_F_ERROR, 0);
        }
        index += 1;
    }
    index
}

/// Blocking, or with a request, nonblocking.
#[inline(always)]
fn small(comm: Value, request: Option<Reference>, call: impl FnOnce(&Communicator) -> Option<Small>) -> Shortcut {
    let comm = communicator(comm)?;
    match request {
        None => comm.try_run(call(comm)?),
        Some(request) if request.is_null() => None,
        Some(request) => Some(comm.try_start(call(comm)?)?.and_then(|started| request.set(started))),
    }
}

#[inline(always)]
fn root_in(comm: &Communicator, root: Value) -> Option<usize> {
    natural(root).filter(|&root| root < comm.size()).map(|root| root as usize)
}

/// The input of a call that may be in place at `place`.
#[inline(always)]
fn input(sendbuf: Value, recvbuf: *mut u8, place: *mut u8) -> Option<*const u8> {
    let apart = || address(sendbuf).filter(|&start| start != recvbuf && start != place);
    (if sendbuf.is(Constant::MPI_IN_PLACE) { Some(place) } else { apart() }).map(<*mut u8>::cast_const)
}

#[inline(always)]
pub fn shortcut_barrier(comm: Value, request: Option<Reference>) -> Shortcut {
    small(
        comm,
        request,
        #[inline(always)]
        |_| Some(Small::BARRIER),
    )
}

/// For a rank that only sends, or only receives.
#[inline(always)]
fn one_block(shape: Shape, data: Data) -> Option<Small> {
    let (start, length) = (address(data.base)?, plain_length(data.count, data.datatype)?);
    // SAFETY: the application promises the memory.
    Some(unsafe { Small::new(shape, start, start, length) })
}

#[inline(always)]
pub fn shortcut_bcast(buffer: Data, root: Value, comm: Value, request: Option<Reference>) -> Shortcut {
    small(
        comm,
        request,
        #[inline(always)]
        |comm| one_block(Shape::Bcast { root: root_in(comm, root)? }, buffer),
    )
}

#[inline(always)]
fn exchange(shape: Shape, sendbuf: Data, recvbuf: Data, comm: &Communicator) -> Option<Small> {
    let (output, length) = (address(recvbuf.base)?, plain_length(recvbuf.count, recvbuf.datatype)?);
    let sent = if sendbuf.is_in_place() && matches!(shape, Shape::Gather { .. }) {
        length
    } else {
        plain_length(sendbuf.count, sendbuf.datatype)?
    };
    (sent == length && !(sendbuf.is_in_place() && matches!(shape, Shape::Alltoall))).then_some(())?;
    let input = input(sendbuf.base, output, output.wrapping_add(comm.rank() as usize * length))?;
    // SAFETY: the application promises the memory.
    Some(unsafe { Small::new(shape, input, output, length) })
}

#[inline(always)]
pub fn shortcut_allgather(sendbuf: Data, recvbuf: Data, comm: Value, request: Option<Reference>) -> Shortcut {
    small(
        comm,
        request,
        #[inline(always)]
        |comm| exchange(Shape::Gather { root: None }, sendbuf, recvbuf, comm),
    )
}

#[inline(always)]
pub fn shortcut_gather(sendbuf: Data, recvbuf: Data, root: Value, comm: Value, request: Option<Reference>) -> Shortcut {
    small(
        comm,
        request,
        #[inline(always)]
        |comm| match root_in(comm, root)? {
            root if root == comm.rank() as usize => {
                exchange(Shape::Gather { root: Some(root) }, sendbuf, recvbuf, comm)
            }
            root => one_block(Shape::Gather { root: Some(root) }, sendbuf),
        },
    )
}

#[inline(always)]
pub fn shortcut_scatter(
    sendbuf: Data,
    recvbuf: Data,
    root: Value,
    comm: Value,
    request: Option<Reference>,
) -> Shortcut {
    small(
        comm,
        request,
        #[inline(always)]
        |comm| {
            let root = root_in(comm, root)?;
            if root != comm.rank() as usize {
                return one_block(Shape::Scatter { root }, recvbuf);
            }
            let (input, length) = (address(sendbuf.base)?, plain_length(sendbuf.count, sendbuf.datatype)?);
            let fits = |&output: &*mut u8| {
                output != input.wrapping_add(root * length)
                    && plain_length(recvbuf.count, recvbuf.datatype) == Some(length)
            };
            let output =
                if recvbuf.is_in_place() { std::ptr::null_mut() } else { address(recvbuf.base).filter(fits)? };
            // SAFETY: the application promises the memory.
            Some(unsafe { Small::new(Shape::Scatter { root }, input, output, length) })
        },
    )
}

#[inline(always)]
pub fn shortcut_alltoall(sendbuf: Data, recvbuf: Data, comm: Value, request: Option<Reference>) -> Shortcut {
    small(
        comm,
        request,
        #[inline(always)]
        |comm| exchange(Shape::Alltoall, sendbuf, recvbuf, comm),
    )
}

/// Not `MPI_REPLACE` or `MPI_NO_OP`, for which the order of the operands matters.
#[inline(always)]
fn commutative(op: Value) -> Option<Operation> {
    let Op::Predefined(operation) = *op.peek::<Op>()? else { return None };
    operation.is_commutative().then_some(operation)
}

/// With no `recvbuf`, this rank only sends.
#[inline(always)]
fn reduction(sendbuf: Data, recvbuf: Option<Value>, op: Value, root: Option<usize>) -> Option<Small> {
    let (operation, datatype) = (commutative(op)?, sendbuf.datatype.peek::<Datatype>()?);
    let shape = Shape::Reduce {
        root,
        kernel: kernel(operation, datatype.as_named()?)?,
        count: natural(sendbuf.count)? as usize,
    };
    let (input, output) = match recvbuf {
        Some(recvbuf) => (input(sendbuf.base, address(recvbuf)?, address(recvbuf)?)?, address(recvbuf)?),
        None => (address(sendbuf.base)?.cast_const(), std::ptr::null_mut()),
    };
    // SAFETY: the application promises the memory.
    Some(unsafe { Small::new(shape, input, output, plain_length(sendbuf.count, sendbuf.datatype)?) })
}

#[inline(always)]
pub fn shortcut_allreduce(
    sendbuf: Data,
    recvbuf: Data,
    op: Value,
    comm: Value,
    request: Option<Reference>,
) -> Shortcut {
    small(
        comm,
        request,
        #[inline(always)]
        |_| reduction(sendbuf, Some(recvbuf.base), op, None),
    )
}

#[inline(always)]
pub fn shortcut_reduce(
    sendbuf: Data,
    recvbuf: Data,
    op: Value,
    root: Value,
    comm: Value,
    request: Option<Reference>,
) -> Shortcut {
    small(
        comm,
        request,
        #[inline(always)]
        |comm| {
            let root = root_in(comm, root)?;
            reduction(sendbuf, (root == comm.rank() as usize).then_some(recvbuf.base), op, Some(root))
        },
    )
}

#[inline(always)]
pub fn shortcut_reduce_local(inbuf: Data, inoutbuf: Data, op: Value) -> Shortcut {
    let datatype = inbuf.datatype.peek::<Datatype>().filter(|datatype| datatype.plain_size().is_some())?;
    let (input, inout) = (address(inbuf.base)?, address(inoutbuf.base)?);
    let (kernel, count) = (kernel(commutative(op)?, datatype.as_named()?)?, natural(inbuf.count)?);
    // SAFETY: the application promises the memory.
    (input != inout).then(|| unsafe { kernel(input, inout, inout, count as usize) }).map(Ok)
}

#[inline(always)]
fn window(win: Value<'_>) -> Option<&Window> {
    win.peek::<Win>().map(Win::window)
}

/// The origin's data, and the target's as this process has it mapped.
#[inline(always)]
fn both_sides(origin: Data, [rank, disp, count, datatype]: [Value; 4], win: Value) -> Option<[Buffer; 2]> {
    let origin = plain(origin).filter(|origin| plain_length(count, datatype) == Some(origin.len()))?;
    window(win)?.try_map(natural(rank)?, disp.raw() as isize, origin.len()).map(|target| [origin, target])
}

#[inline(always)]
pub fn shortcut_put(
    origin_addr: Data,
    target_rank: Value,
    target_disp: Value,
    target_count: Value,
    target_datatype: Value,
    win: Value,
) -> Shortcut {
    let [origin, target] = both_sides(origin_addr, [target_rank, target_disp, target_count, target_datatype], win)?;
    target.copy_from(&origin);
    Some(Ok(()))
}

#[inline(always)]
pub fn shortcut_get(
    origin_addr: Data,
    target_rank: Value,
    target_disp: Value,
    target_count: Value,
    target_datatype: Value,
    win: Value,
) -> Shortcut {
    let [origin, target] = both_sides(origin_addr, [target_rank, target_disp, target_count, target_datatype], win)?;
    origin.copy_from(&target);
    Some(Ok(()))
}

#[inline(always)]
pub fn shortcut_fetch_and_op(
    origin_addr: Value,
    result_addr: Value,
    datatype: Value,
    target_rank: Value,
    target_disp: Value,
    op: Value,
    win: Value,
) -> Shortcut {
    let (datatype, operation) = (datatype.peek::<Datatype>()?, commutative(op)?);
    let (size, kernel) = (datatype.plain_size()? as usize, kernel(operation, datatype.as_named()?)?);
    // SAFETY: the application promises one element at each.
    let [origin, result] =
        [address(origin_addr)?, address(result_addr)?].map(|it| unsafe { Buffer::contiguous(it, size) });
    window(win)?.try_fetch_and_op(&origin, &result, natural(target_rank)?, target_disp.raw() as isize, kernel).map(Ok)
}

#[inline(always)]
pub fn shortcut_win_flush(rank: Value, win: Value) -> Shortcut {
    window(win)?.try_flush(natural(rank)?).map(Ok)
}
