//! The calls that move data.
//!
//! With `wants_request`, each gives a request that completes when the origin's buffers are free; otherwise the next
//! synchronisation does that. Every [`Buffer`] stays valid until then.

use std::future::poll_fn;
use std::sync::Arc;
use std::task::Poll;

use tern_datatype::{Buffer, Datatype, Kernel, Kind, Named, Operation, Typed};
use tern_error::{Error, Result, bail, ensure, error};
use tern_messaging::{Direction, Payload, RemoteMemory};
use tern_runtime::{Peer, Request, Status, Thread};

use crate::agent::{Agent, Order, Place};
use crate::remote::Sender;
use crate::update::{Update, WIDEST_SWAP, with_packed};
use crate::window::{Flavor, Way, Window};

/// The memory that a call names in its target.
#[derive(Clone, Copy)]
pub struct Target<'a> {
    pub rank: Peer,
    pub displacement: isize,
    pub count: usize,
    pub datatype: &'a Datatype,
}

/// A target that has been checked.
#[derive(Clone, Copy)]
struct Located<'a> {
    rank: usize,
    address: usize,
    count: usize,
    datatype: &'a Datatype,
}

impl Located<'_> {
    /// Unless the window is mapped, it may only be asked for its shape.
    #[inline(always)]
    fn buffer(self) -> Buffer {
        // SAFETY: `locate` has checked that it lies in the window.
        unsafe { Buffer::typed(std::ptr::with_exposed_provenance_mut(self.address), self.count, self.datatype) }
    }
}

impl Window {
    /// Contiguous memory of a mapped window, if an epoch gives access to it.
    #[inline(always)]
    pub fn try_map(&self, rank: u32, displacement: isize, length: usize) -> Option<Buffer> {
        let part = self.parts.get(rank as usize).filter(|_| matches!(self.way, Way::Mapped(_)))?;
        let offset = usize::try_from(displacement).ok()?.checked_mul(part.displacement_unit)?;
        (offset.checked_add(length)? <= part.size && self.epochs.lock_if_favoured()?.admit(rank as usize)).then(|| {
            // SAFETY: it lies in the window.
            unsafe { Buffer::contiguous(std::ptr::with_exposed_provenance_mut(part.base + offset), length) }
        })
    }

    /// Each buffer holds one contiguous element, of the kernel's type. The kernel is commutative.
    #[inline(always)]
    pub fn try_fetch_and_op(
        &self,
        origin: &Buffer,
        result: &Buffer,
        rank: u32,
        displacement: isize,
        kernel: Kernel,
    ) -> Option<()> {
        let Way::Mapped(mapped) = &self.way else { return None };
        let (target, length) = (self.try_map(rank, displacement, origin.len())?.as_contiguous()?, origin.len());
        let (operand, result) = (origin.as_contiguous()?, result.as_contiguous()?);
        // SAFETY: each has one element.
        mapped.atomically(
            rank as usize,
            #[inline(always)]
            || unsafe {
                tern_system::cache::copy(target, result, length);
                kernel(target, operand, target, 1);
            },
        );
        Some(())
    }

    /// Checks the target and the epoch. Gives `None` if there is nothing to do.
    #[inline(always)]
    fn locate<'a>(&self, target: Target<'a>) -> Result<Option<Located<'a>>> {
        let Target { displacement, count, datatype, .. } = target;
        let Some(rank) = self.rank("target_rank", target.rank)? else { return Ok(None) };
        self.admit(rank)?;
        if datatype.packed_size(count)? == 0 {
            return Ok(None);
        }
        let (part, span) = (self.parts[rank], datatype.span(count)?);
        let offset = displacement.checked_mul(part.displacement_unit as isize);
        let fits = |offset: isize| {
            offset.checked_add(span.start).is_some_and(|start| start >= 0)
                && offset.checked_add(span.end).is_some_and(|end| end as usize <= part.size)
        };
        match offset.filter(|&offset| self.flavor() == Flavor::Dynamic || fits(offset) && displacement >= 0) {
            Some(offset) => Ok(Some(Located { rank, address: part.base.wrapping_add_signed(offset), count, datatype })),
            None => Err(out_of_range(target, rank, part.size)),
        }
    }

    #[inline(never)]
    fn order(
        &self,
        agent: &Arc<Agent>,
        at: Located<'_>,
        order: impl FnOnce(Place) -> Order,
        (data, into): (Payload, Buffer),
        wants_request: bool,
    ) -> Result<Request> {
        let mut epochs = self.epochs.lock();
        let mut sender = Sender { agent, channel: self.channel(), target: at.rank as u32, sent: epochs.sent(at.rank) };
        let order = order(sender.place(at.address, at.count, at.datatype)?);
        let (ticket, asked) = (sender.send(order, data, into)?, sender.sent.asked);
        drop(epochs);
        if wants_request && !order.is_answered() {
            return Ok(ticket.map_or(Request::COMPLETE, Request::from));
        }
        ticket.map(|ticket| self.channel().engine().detach(ticket)).transpose()?;
        if !wants_request {
            return Ok(Request::COMPLETE);
        }
        let (agent, rank) = (agent.clone(), at.rank);
        let answered = poll_fn(move |_| match agent.has_answered(rank, asked) {
            true => Poll::Ready(agent.check_for_strays().map(|()| Status::EMPTY)),
            false => Poll::Pending,
        });
        self.communicator.spawn_task(Thread::Any, answered)
    }

    /// Gives `None` if the call cannot go by RDMA.
    #[inline(never)]
    fn transfer(
        &self,
        direction: Direction,
        origin: &Buffer,
        at: Located<'_>,
        wants_request: bool,
    ) -> Result<Option<Request>> {
        let Some(key) = self.parts[at.rank].remote_key() else { return Ok(None) };
        let target = at.buffer();
        let Some((local, start)) = origin.as_contiguous().zip(target.as_contiguous()) else { return Ok(None) };
        // SAFETY: it is the start of the origin's buffer.
        let data = unsafe { Buffer::contiguous(local, origin.len().min(target.len())) };
        let (mut epochs, remote) = (self.epochs.lock(), RemoteMemory { address: start.addr() as u64, key });
        let Some((ticket, number)) = self.channel().start_rdma(at.rank as u32, direction, &data, remote)? else {
            return Ok(None);
        };
        epochs.sent(at.rank).last_transfer = number;
        drop(epochs);
        self.channel().await_room(at.rank as u32)?;
        if wants_request {
            return Ok(Some(ticket.into()));
        }
        self.channel().engine().detach(ticket).map(|()| Some(Request::COMPLETE))
    }

    #[inline]
    pub fn put(&self, origin: Buffer, target: Target<'_>, wants_request: bool) -> Result<Request> {
        let Some(at) = self.locate(target)? else { return Ok(Request::COMPLETE) };
        require_room("the origin", origin.len(), "the target", at.count * at.datatype.size())?;
        match &self.way {
            Way::Mapped(_) => at.buffer().copy_from(&origin),
            Way::Remote(agent) => {
                if let Some(request) = self.transfer(Direction::Write, &origin, at, wants_request)? {
                    return Ok(request);
                }
                return self.order(agent, at, Order::Put, (Payload::Borrowed(origin), Buffer::empty()), wants_request);
            }
        }
        Ok(Request::COMPLETE)
    }

    #[inline]
    pub fn get(&self, origin: Buffer, target: Target<'_>, wants_request: bool) -> Result<Request> {
        let Some(at) = self.locate(target)? else { return Ok(Request::COMPLETE) };
        require_room("the target", at.count * at.datatype.size(), "the origin", origin.len())?;
        match &self.way {
            Way::Mapped(_) => origin.copy_from(&at.buffer()),
            Way::Remote(agent) => {
                if let Some(request) = self.transfer(Direction::Read, &origin, at, wants_request)? {
                    return Ok(request);
                }
                return self.order(agent, at, Order::Get, (Payload::Borrowed(Buffer::empty()), origin), wants_request);
            }
        }
        Ok(Request::COMPLETE)
    }

    /// `MPI_Accumulate`, or with a `result`, `MPI_Get_accumulate`. `origin` is empty for `MPI_NO_OP`.
    #[inline]
    pub fn accumulate(
        &self,
        origin: &Typed,
        result: Option<Buffer>,
        target: Target<'_>,
        operation: Operation,
        wants_request: bool,
    ) -> Result<Request> {
        let Some(at) = self.locate(target)? else { return Ok(Request::COMPLETE) };
        let update = Update::new(operation, basic_type(origin, at.datatype)?)?;
        let (operand, length) = (origin.buffer(), at.count * at.datatype.size());
        require_room("the origin", operand.len(), "the target", length)?;
        result.as_ref().map(|result| require_room("the target", length, "the result", result.len())).transpose()?;
        match &self.way {
            Way::Mapped(mapped) => mapped.accumulate(at.rank, update, &at.buffer(), &operand, result.as_ref()),
            Way::Remote(agent) => {
                let order = if result.is_some() { Order::GetAccumulate } else { Order::Accumulate };
                let buffers = (Payload::Borrowed(operand), result.unwrap_or(Buffer::empty()));
                return self.order(agent, at, |place| order(place, update), buffers, wants_request);
            }
        }
        Ok(Request::COMPLETE)
    }

    /// Each buffer holds one element of the target's datatype.
    pub fn compare_and_swap(&self, new: Buffer, expected: Buffer, result: Buffer, target: Target<'_>) -> Result<()> {
        let is_discrete = |named: Named| {
            matches!(named.kind(), Kind::Signed(_) | Kind::Unsigned(_) | Kind::Logical(_) | Kind::Opaque(_))
                && named.datatype() == target.datatype
        };
        ensure!(
            target.datatype.uniform().is_some_and(is_discrete),
            Type,
            "datatype is no integer, logical or byte type"
        );
        let Some(at) = self.locate(target)? else { return Ok(()) };
        let (size, mut operands) = (at.datatype.size(), [0; 2 * WIDEST_SWAP]);
        for (buffer, room) in [new, expected].iter().zip(operands.chunks_mut(size)) {
            with_packed(buffer, 0, size, |bytes| room.copy_from_slice(bytes));
        }
        match &self.way {
            Way::Mapped(mapped) => mapped.compare_and_swap(at.rank, &at.buffer(), &operands[..2 * size], &result),
            Way::Remote(agent) => {
                self.order(
                    agent,
                    at,
                    Order::CompareAndSwap,
                    (Payload::Owned(operands[..2 * size].into()), result),
                    false,
                )?;
            }
        }
        Ok(())
    }
}

#[inline(always)]
fn basic_type(origin: &Typed, target: &Datatype) -> Result<Named> {
    let Some(named) = target.uniform() else { bail!(Type, "target_datatype mixes basic types") };
    let is_alike = |other: Named| other == named || other.kind() == named.kind();
    let agrees = origin.size() == 0 || origin.datatype().uniform().is_some_and(is_alike);
    ensure!(agrees, Type, "target_datatype is made of {}, but origin_datatype is not", named.name());
    Ok(named)
}

#[inline(always)]
fn require_room(source: &str, length: usize, destination: &str, room: usize) -> Result<()> {
    ensure!(length <= room, Truncate, "{source} has {length} bytes, but {destination} holds {room}");
    Ok(())
}

#[cold]
fn out_of_range(Target { displacement, count, .. }: Target<'_>, rank: usize, size: usize) -> Error {
    if displacement < 0 {
        return error!(Disp, "target_disp is {displacement}, which is negative");
    }
    error!(
        RmaRange,
        "target_disp is {displacement} and target_count is {count}, which lies outside rank {rank}'s {size} bytes"
    )
}
