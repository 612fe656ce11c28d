//! Sending, receiving and probing. A tag of `None` is `MPI_ANY_TAG`.

use tern_datatype::{Buffer, Datatype, Named, Typed};
use tern_error::{Result, error};
use tern_observer::{self as observer, Operation};
use tern_runtime::{Communicator, Completion, Message, Peer, Request, SendMode, Status};

use crate::{Call, Constant, Data, Form, Handle, Reference, Statuses, Value};

/// For a datatype that has been accepted with its buffer, so that it is null only if there is no data.
fn accepted(datatype: Value<'_>) -> &Datatype {
    datatype.get().unwrap_or(Named::Byte.datatype())
}

#[inline(always)]
fn describe(operation: impl FnOnce() -> Operation) {
    if observer::is_on() {
        observer::describe(operation);
    }
}

#[inline(always)]
fn observed(completion: Completion) -> Completion {
    if observer::is_on() {
        observer::received(&completion);
    }
    completion
}

#[inline(always)]
fn report(completion: Completion, status: Statuses) -> Result<()> {
    let completion = observed(completion);
    status.write(completion.status);
    completion.failure.map_or(Ok(()), |failure| Err(failure.error))
}

#[inline(always)]
fn send_in(
    mode: SendMode,
    form: Form,
    (buf, datatype): (Buffer, Value),
    dest: Peer,
    tag: u32,
    comm: &Communicator,
) -> Result<()> {
    describe(|| Operation::on(comm).sending(&buf, accepted(datatype), dest).tagged(tag));
    match form {
        Form::Blocking(_) => comm.send(buf, dest, tag, mode),
        Form::Nonblocking { request } => request.set(comm.start_send(buf, dest, tag, mode)?),
        Form::Persistent { request } => request.set(comm.persistent_send(buf, dest, tag, mode)?),
    }
}

#[inline(always)]
pub fn send(form: Form, comm: &Communicator, buf: Buffer, datatype: Value, dest: Peer, tag: u32) -> Result<()> {
    let mode = if observer::is_checking() { SendMode::Synchronous } else { SendMode::Standard };
    send_in(mode, form, (buf, datatype), dest, tag, comm)
}

pub fn ssend(form: Form, comm: &Communicator, buf: Buffer, datatype: Value, dest: Peer, tag: u32) -> Result<()> {
    send_in(SendMode::Synchronous, form, (buf, datatype), dest, tag, comm)
}

pub fn bsend(form: Form, comm: &Communicator, buf: Buffer, datatype: Value, dest: Peer, tag: u32) -> Result<()> {
    send_in(SendMode::Buffered, form, (buf, datatype), dest, tag, comm)
}

#[inline(always)]
pub fn recv(
    form: Form,
    comm: &Communicator,
    buf: Buffer,
    datatype: Value,
    source: Peer,
    tag: Option<u32>,
) -> Result<()> {
    describe(|| Operation::on(comm).receiving(&buf, accepted(datatype), source));
    match form {
        Form::Blocking(status) => report(comm.receive(buf, source, tag)?, status),
        Form::Nonblocking { request } => request.set(comm.start_receive(buf, source, tag)?),
        Form::Persistent { request } => request.set(comm.persistent_receive(buf, source, tag)?),
    }
}

#[inline]
fn exchange(
    form: Form,
    comm: &Communicator,
    send: (Option<Buffer>, Peer, u32),
    receive: (Buffer, Peer, Option<u32>),
    [sendtype, recvtype]: [Value; 2],
) -> Result<()> {
    describe(|| {
        let sending = Operation::on(comm).sending(send.0.as_ref().unwrap_or(&receive.0), accepted(sendtype), send.1);
        sending.tagged(send.2).receiving(&receive.0, accepted(recvtype), receive.1).in_place(send.0.is_none())
    });
    match form {
        Form::Blocking(status) => report(comm.send_receive(send, receive)?, status),
        Form::Nonblocking { request } => request.set(comm.start_send_receive(send, receive)?),
        Form::Persistent { .. } => unreachable!("the standard has no persistent exchange"),
    }
}

#[inline]
pub fn sendrecv(
    form: Form,
    comm: &Communicator,
    sendbuf: Buffer,
    sendtype: Value,
    dest: Peer,
    sendtag: u32,
    recvbuf: Buffer,
    recvtype: Value,
    source: Peer,
    recvtag: Option<u32>,
) -> Result<()> {
    exchange(form, comm, (Some(sendbuf), dest, sendtag), (recvbuf, source, recvtag), [sendtype, recvtype])
}

pub fn sendrecv_replace(
    form: Form,
    comm: &Communicator,
    buf: Buffer,
    datatype: Value,
    dest: Peer,
    sendtag: u32,
    source: Peer,
    recvtag: Option<u32>,
) -> Result<()> {
    exchange(form, comm, (None, dest, sendtag), (buf, source, recvtag), [datatype; 2])
}

fn found(outcome: Option<Status>, status: Statuses) -> bool {
    outcome.map(|outcome| status.write(outcome)).is_some()
}

pub fn probe(comm: &Communicator, source: Peer, tag: Option<u32>, status: Statuses) -> Result<()> {
    found(comm.probe(source, tag, true)?, status);
    Ok(())
}

pub fn iprobe(comm: &Communicator, source: Peer, tag: Option<u32>, status: Statuses) -> Result<bool> {
    Ok(found(comm.probe(source, tag, false)?, status))
}

fn held(comm: &Communicator, outcome: Option<(Message, Status)>, message: Reference, status: Statuses) -> Result<bool> {
    if let Some((held, _)) = outcome.filter(|_| observer::is_on()) {
        observer::probed(held, comm);
    }
    match outcome {
        Some((held, _)) => message.set(held)?,
        None => message.set(Handle::from(Constant::MPI_MESSAGE_NULL))?,
    }
    Ok(found(outcome.map(|(_, outcome)| outcome), status))
}

pub fn mprobe(comm: &Communicator, source: Peer, tag: Option<u32>, message: Reference, status: Statuses) -> Result<()> {
    message.check()?;
    held(comm, comm.matched_probe(source, tag, true)?, message, status).map(drop)
}

pub fn improbe(
    comm: &Communicator,
    source: Peer,
    tag: Option<u32>,
    message: Reference,
    status: Statuses,
) -> Result<bool> {
    message.check()?;
    held(comm, comm.matched_probe(source, tag, false)?, message, status)
}

pub fn mrecv(call: &Call, form: Form, buf: Data, message: Reference) -> Result<()> {
    let held: Message = message.get()?;
    let start = |into: Buffer| {
        let source = if held == Message::FROM_NULL { Peer::Null } else { Peer::Any };
        describe(|| Operation::on_message(held).receiving(&into, accepted(buf.datatype), source));
        held.start_receive(into)
    };
    let receive = buf.buffer().and_then(start).map_err(|error| call.blame(held.owner(), error))?;
    message.set(Handle::from(Constant::MPI_MESSAGE_NULL))?;
    match form {
        Form::Blocking(status) => call.finish(observed(receive.wait()), status.at(0)),
        Form::Nonblocking { request } | Form::Persistent { request } => request.set(receive),
    }
}

fn all_partitions(buf: Data, partitions: usize) -> Result<Typed> {
    let count: usize = buf.count.get()?;
    let total = count.checked_mul(partitions).ok_or_else(|| error!(Count, "{partitions} times {count} is too many"))?;
    buf.base.typed(total, buf.datatype.get()?)
}

pub fn psend_init(comm: &Communicator, buf: Data, partitions: usize, dest: Peer, tag: u32) -> Result<Request> {
    comm.partitioned_send(all_partitions(buf, partitions)?, partitions, dest, tag)
}

pub fn precv_init(comm: &Communicator, buf: Data, partitions: usize, source: Peer, tag: u32) -> Result<Request> {
    comm.partitioned_receive(all_partitions(buf, partitions)?, partitions, source, tag)
}

pub fn pready(call: &Call, partition: usize, request: Request) -> Result<()> {
    pready_range(call, partition, partition, request)
}

pub fn pready_range(call: &Call, partition_low: usize, partition_high: usize, request: Request) -> Result<()> {
    call.on(request, request.mark_ready(partition_low..=partition_high))
}

pub fn pready_list(call: &Call, array_of_partitions: Vec<usize>, request: Request) -> Result<()> {
    call.on(request, request.mark_ready(array_of_partitions))
}

pub fn parrived(call: &Call, request: Option<Request>, partition: usize) -> Result<bool> {
    request.map_or(Ok(true), |request| call.on(request, request.has_arrived(partition)))
}
