//! Data that moves by RDMA: long messages, and the one-sided calls of a channel's users.

use tern_datatype::Buffer;
use tern_error::Result;
use tern_transport::{Direction, Exposure, Label, PeerId, RemoteMemory, Transfer};

use crate::channel::Channel;
use crate::lane::State;
use crate::outbound::{Parcel, Precedence, has_ended};
use crate::protocol::{self, Serial};
use crate::request::{SlotId, Ticket};

/// A shorter message is not worth registering its memory, or waiting for its receive.
pub const LONGEST_COPIED: usize = 64 << 10;

/// How many transfers with one peer have been started, and are over. They end in order.
#[derive(Default)]
pub struct Transfers {
    started: u64,
    ended: u64,
    has_failed: bool,
}

impl Transfers {
    pub fn outstanding(&self) -> usize {
        (self.started - self.ended) as usize
    }
}

impl State {
    /// Clears a message to be written straight to its receive, if that can be done. Exactly its bytes are exposed.
    #[inline(never)]
    pub fn invite(&mut self, peer: PeerId, serial: Serial, slot: SlotId, length: usize) -> Option<Exposure> {
        let buffer = &self.slots.get(slot).buffer;
        let start = buffer.as_contiguous().filter(|_| LONGEST_COPIED < length && length <= buffer.len())?;
        let exposure = self.port.expose_to_writes(peer, start.expose_provenance()..start.addr() + length)?;
        let RemoteMemory { address, key } = exposure.memory;
        let (label, memory) = (Label { word: 0, key: serial }, u128::from(key) << 64 | u128::from(address));
        let clear = Parcel::new(protocol::CLEAR, label, &memory.to_le_bytes(), Buffer::empty(), None);
        self.dispatch(peer, clear, Precedence::Ordered);
        Some(exposure)
    }

    /// Writes a cleared message to the memory that its receiver has named. Returns whether it could.
    #[inline(never)]
    pub fn place(&mut self, peer: PeerId, serial: Serial, slot: SlotId, data: &Buffer, invitation: &[u8]) -> bool {
        if !self.can_transfer(peer, data) {
            return false;
        }
        let memory = u128::from_le_bytes(invitation.try_into().expect("a CLEAR frame has 16 bytes or none"));
        let remote = RemoteMemory { address: memory as u64, key: (memory >> 64) as u32 };
        self.start_transfer(peer, Direction::Write, data, remote, slot);
        self.send_control(peer, protocol::PLACED, 0, serial);
        true
    }

    fn can_transfer(&self, peer: PeerId, data: &Buffer) -> bool {
        self.port.has_rdma(peer) && data.as_contiguous().is_some() && !data.is_empty()
    }

    /// The slot takes a step when it is over. Gives its number.
    fn start_transfer(
        &mut self,
        peer: PeerId,
        direction: Direction,
        data: &Buffer,
        remote: RemoteMemory,
        slot: SlotId,
    ) -> u64 {
        let (local, receipt) =
            (data.as_contiguous().expect("it can be transferred"), (protocol::TRANSFERRED, slot.0.into()));
        // SAFETY: the data stays valid until the slot completes.
        unsafe { self.port.transfer(peer, Transfer { direction, local, length: data.len(), remote, receipt }) };
        self.add_debt(peer);
        let transfers = &mut self.peer(peer).transfers;
        transfers.started += 1;
        transfers.started
    }

    pub fn end_transfer(&mut self, peer: PeerId, receipt: Label) {
        let (slot, has_failed) = (SlotId(receipt.key as u32), receipt.word == 1);
        if has_failed {
            self.slots.get(slot).error = Some(has_ended(self.port.process(peer)));
        }
        let transfers = &mut self.peer(peer).transfers;
        (transfers.ended, transfers.has_failed) = (transfers.ended + 1, transfers.has_failed || has_failed);
        self.settle_debt(peer);
        self.slots.step(slot);
    }
}

impl Channel {
    /// Starts to write `data` to a member's memory, or to read it from there, with no work for that member. It keeps no
    /// order with messages. Gives `None` if there is no RDMA to the member or the data has gaps; and otherwise a ticket,
    /// and a number for [`has_transferred`](Self::has_transferred).
    pub fn start_rdma(
        &self,
        with: u32,
        direction: Direction,
        data: &Buffer,
        remote: RemoteMemory,
    ) -> Result<Option<(Ticket, u64)>> {
        let mut state = self.lane.state.lock();
        let (peer, _) = self.route(&mut state, with)?;
        if !state.can_transfer(peer, data) {
            return Ok(None);
        }
        let slot = state.slots.open(self.context, Buffer::empty())?;
        Ok(Some((self.ticket(slot), state.start_transfer(peer, direction, data, remote, slot))))
    }

    /// Gives something once that transfer, and all before it, are over at both ends.
    pub fn has_transferred(&self, with: u32, number: u64) -> Option<Result<()>> {
        let mut state = self.lane.state.lock();
        let (peer, _) = self.route(&mut state, with).expect("the transfer has found the route");
        let Transfers { ended, has_failed, .. } = state.peer(peer).transfers;
        (ended >= number).then(|| if has_failed { Err(has_ended(self.process(with))) } else { Ok(()) })
    }
}
