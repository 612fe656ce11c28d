//! A lane's operations in progress.

use std::num::NonZeroU32;

use tern_datatype::Buffer;
use tern_error::{Error, Result, ensure};
use tern_transport::{Label, PeerId};

use crate::context::{ContextId, Owner};
use crate::inbound::Arrival;
use crate::lane::LaneId;
use crate::matching::Pattern;
use crate::protocol::Serial;

const SLOT_BITS: u32 = 24;

/// Names an operation until its completion is taken or it is detached.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Ticket(NonZeroU32);

impl Ticket {
    /// A ticket's id has this many bits.
    pub const BITS: u32 = SLOT_BITS + tern_transport::LANES.ilog2();

    #[inline(always)]
    pub(crate) fn new(lane: LaneId, slot: SlotId) -> Self {
        // Slot 0 is never handed out.
        Self(NonZeroU32::new(u32::from(lane.0) << SLOT_BITS | slot.0).unwrap_or(NonZeroU32::MAX))
    }

    /// An id that no live ticket has is refused when it is used.
    #[inline(always)]
    pub fn from_id(id: NonZeroU32) -> Self {
        Self(id)
    }

    #[inline(always)]
    pub fn id(self) -> NonZeroU32 {
        self.0
    }

    #[inline(always)]
    pub fn lane(self) -> LaneId {
        LaneId::wrapping(self.0.get() >> SLOT_BITS)
    }

    #[inline(always)]
    pub(crate) fn slot(self) -> SlotId {
        SlotId(self.0.get() % (1 << SLOT_BITS))
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Status {
    /// A rank, [`Status::ANY`] or [`Status::NULL`].
    pub source: u32,
    /// A tag or [`Status::ANY`].
    pub tag: u32,
    pub bytes: usize,
    pub cancelled: bool,
}

impl Status {
    pub const ANY: u32 = u32::MAX;
    pub const NULL: u32 = u32::MAX - 1;
    pub const EMPTY: Self = Self { source: Self::ANY, tag: Self::ANY, bytes: 0, cancelled: false };
    /// What a receive from the null process gives.
    pub const FROM_NULL: Self = Self { source: Self::NULL, ..Self::EMPTY };

    #[inline(always)]
    pub(crate) fn of(envelope: Pattern, bytes: usize) -> Self {
        Self { source: envelope.source(), tag: envelope.tag(), bytes, cancelled: false }
    }
}

#[must_use]
pub struct Completion {
    pub status: Status,
    pub failure: Option<Box<Failure>>,
}

pub struct Failure {
    pub error: Error,
    /// What the operation's channel belongs to, if that still exists.
    pub owner: Option<Owner>,
}

impl Completion {
    #[inline(always)]
    pub fn of(status: Status) -> Self {
        Self { status, failure: None }
    }

    #[cold]
    pub fn failed(status: Status, error: Error, owner: Option<Owner>) -> Self {
        Self { status, failure: Some(Box::new(Failure { error, owner })) }
    }

    #[inline(always)]
    pub fn into_result(self) -> Result<Status> {
        match self.failure {
            None => Ok(self.status),
            Some(failure) => Err(failure.error),
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct SlotId(pub(crate) u32);

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Stage {
    Vacant,
    Running,
    /// Running, with nobody to take the completion.
    Detached,
    /// A message that a matched probe has set aside.
    Held,
    Complete,
}

pub struct Slot {
    pub stage: Stage,
    /// How many things must still happen. A synchronous send needs both its data to leave and its match.
    pub steps: u8,
    pub context: ContextId,
    /// For a vacant slot, the next vacant one.
    next: u32,
    /// For a send, what it takes to cancel it.
    pub receipt: Option<Receipt>,
    /// A receive's destination.
    pub buffer: Buffer,
    pub status: Status,
    pub error: Option<Error>,
    pub held: Option<Box<Arrival>>,
}

/// Names a message that has been sent.
#[derive(Clone, Copy)]
pub struct Receipt {
    pub peer: PeerId,
    pub serial: Serial,
    /// The receiver's number for the context.
    pub context: NonZeroU32,
}

impl Receipt {
    #[inline(always)]
    pub fn new(peer: PeerId, envelope: Label, serial: Serial) -> Self {
        // No context is 0.
        Self { peer, serial, context: NonZeroU32::new(envelope.word).unwrap_or(NonZeroU32::MAX) }
    }
}

pub struct Slots {
    slots: Vec<Slot>,
    /// The head of the list of vacant slots, or 0.
    vacant: u32,
}

impl Slot {
    fn vacant() -> Self {
        let (context, buffer) = (ContextId::default(), Buffer::empty());
        Self {
            stage: Stage::Vacant,
            steps: 0,
            context,
            next: 0,
            receipt: None,
            buffer,
            status: Status::EMPTY,
            error: None,
            held: None,
        }
    }
}

impl Slots {
    pub fn new() -> Self {
        Self { slots: vec![Slot::vacant()], vacant: 0 }
    }

    #[inline(always)]
    pub fn first_vacant(&self) -> Option<SlotId> {
        (self.vacant != 0).then_some(SlotId(self.vacant))
    }

    /// The first vacant slot, which is made if need be.
    #[inline(always)]
    pub fn vacancy(&mut self) -> Result<SlotId> {
        if self.vacant == 0 {
            self.grow()?;
        }
        Ok(SlotId(self.vacant))
    }

    #[inline(always)]
    pub fn open(&mut self, context: ContextId, buffer: Buffer) -> Result<SlotId> {
        let id = self.vacancy()?;
        self.occupy(id, context, buffer).status = Status::EMPTY;
        Ok(id)
    }

    /// Takes the first vacant slot for an operation that will set its status.
    #[inline(always)]
    pub fn occupy(&mut self, id: SlotId, context: ContextId, buffer: Buffer) -> &mut Slot {
        let slot = &mut self.slots[id.0 as usize];
        (self.vacant, slot.receipt) = (slot.next, None);
        (slot.stage, slot.steps, slot.context) = (Stage::Running, 1, context);
        // Only a running receive's buffer has a datatype to drop.
        std::mem::forget(std::mem::replace(&mut slot.buffer, buffer));
        slot
    }

    /// Takes the first vacant slot for a send that is complete, and can still be cancelled.
    #[inline(always)]
    pub fn open_complete(&mut self, id: SlotId, context: ContextId, receipt: Receipt) {
        let slot = &mut self.slots[id.0 as usize];
        (self.vacant, slot.receipt) = (slot.next, Some(receipt));
        (slot.stage, slot.steps, slot.context, slot.status) = (Stage::Complete, 0, context, Status::EMPTY);
    }

    /// Ends an operation that has succeeded.
    #[inline(always)]
    pub fn take_success(&mut self, id: SlotId) -> Option<Status> {
        let slot =
            self.slots.get(id.0 as usize).filter(|slot| slot.stage == Stage::Complete && slot.error.is_none())?;
        let status = slot.status;
        self.close(id);
        Some(status)
    }

    #[cold]
    fn grow(&mut self) -> Result<()> {
        let count = self.slots.len();
        ensure!(
            count < 1 << SLOT_BITS,
            NoMem,
            "{count} requests are in use, which is the limit; complete or free some"
        );
        self.slots.push(Slot::vacant());
        self.vacant = count as u32;
        Ok(())
    }

    /// For a slot number that comes from the application.
    #[inline(always)]
    pub fn stage(&self, id: SlotId) -> Stage {
        self.slots.get(id.0 as usize).map_or(Stage::Vacant, |slot| slot.stage)
    }

    pub fn context(&self, id: SlotId) -> ContextId {
        self.slots[id.0 as usize].context
    }

    #[inline(always)]
    pub fn get(&mut self, id: SlotId) -> &mut Slot {
        &mut self.slots[id.0 as usize]
    }

    /// Counts one of the slot's steps as done.
    #[inline(always)]
    pub fn step(&mut self, id: SlotId) {
        let slot = self.get(id);
        slot.steps -= 1;
        if slot.steps > 0 {
            return;
        }
        slot.buffer = Buffer::empty();
        match slot.stage {
            Stage::Detached => self.abandon(id),
            _ => slot.stage = Stage::Complete,
        }
    }

    #[inline(never)]
    pub fn abandon(&mut self, id: SlotId) {
        self.get(id).error = None;
        self.close(id);
    }

    /// The slot's error must have been taken.
    #[inline(always)]
    pub fn close(&mut self, id: SlotId) {
        let slot = &mut self.slots[id.0 as usize];
        slot.stage = Stage::Vacant;
        slot.next = std::mem::replace(&mut self.vacant, id.0);
    }
}
