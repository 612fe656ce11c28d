//! The origin's side of a window that is reached by active messages.

use tern_datatype::{Buffer, Datatype};
use tern_error::Result;
use tern_messaging::{Channel, Payload, Ticket};

use crate::agent::{Agent, Order, Place};

/// What this rank has sent to one target.
#[derive(Clone, Default)]
pub struct Sent {
    /// How many answers have been asked for.
    pub asked: u32,
    /// Whether an order has been sent since the last one that is answered.
    pub is_unconfirmed: bool,
    /// Whether such an order may not have left its buffer yet.
    is_queued: bool,
    /// The number of the last RDMA transfer, or 0.
    pub last_transfer: u64,
    /// The datatype that the target has.
    layout: Option<Datatype>,
}

impl Sent {
    /// Whether some order is not known to be complete: at the origin, or with `at_target`, there too.
    pub fn needs_flush(&self, at_target: bool) -> bool {
        if at_target { self.is_unconfirmed } else { self.is_queued }
    }
}

/// Used with the window's epochs locked, which keeps the orders of different threads apart.
pub struct Sender<'a> {
    pub agent: &'a Agent,
    pub channel: &'a Channel,
    pub target: u32,
    pub sent: &'a mut Sent,
}

impl Sender<'_> {
    /// The answer, if the order has one, goes to `into`. Gives a ticket if the data has not left yet.
    pub fn send(&mut self, order: Order, data: Payload, into: Buffer) -> Result<Option<Ticket>> {
        let is_answered = order.is_answered();
        if is_answered {
            self.channel.connect(self.target)?;
            self.agent.expect_answer(self.target, into);
            self.sent.asked = self.sent.asked.wrapping_add(1);
        }
        let ticket = order.with_message(data, |message| self.channel.send_active(self.target, message, is_answered))?;
        if ticket.is_some() {
            self.channel.await_room(self.target)?;
        }
        self.sent.is_unconfirmed = !is_answered;
        self.sent.is_queued = !is_answered && (self.sent.is_queued || ticket.is_some());
        Ok(ticket)
    }

    /// As [`send`](Self::send), for an order whose departure nobody waits for.
    pub fn post(&mut self, order: Order, data: Payload) -> Result<()> {
        self.send(order, data, Buffer::empty())?.map_or(Ok(()), |ticket| self.channel.engine().detach(ticket))
    }

    pub fn signal(&mut self, order: Order) -> Result<()> {
        self.post(order, Payload::Borrowed(Buffer::empty()))
    }

    /// Describes `count` elements at `address` in the target, and first sends the datatype if it needs that.
    pub fn place(&mut self, address: usize, count: usize, datatype: &Datatype) -> Result<Place> {
        // SAFETY: the buffer is only asked for its shape.
        let shape = unsafe { Buffer::typed(std::ptr::without_provenance_mut(address), count, datatype) };
        if let Some(start) = shape.as_contiguous() {
            return Ok(Place { address: start.addr() as u64, count: shape.len(), has_gaps: false });
        }
        if self.sent.layout.as_ref() != Some(datatype) {
            self.post(Order::Layout, Payload::Owned(datatype.to_bytes()))?;
            self.sent.layout = Some(datatype.clone());
        }
        Ok(Place { address: address as u64, count, has_gaps: true })
    }
}
