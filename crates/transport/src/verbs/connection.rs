//! One reliable connection: bringing it up, and posting to it in order.
//!
//! A frame is a header and its payload, sent in as many packets as the receiver's buffers make it.

use std::collections::VecDeque;
use std::io;
use std::ptr::{copy_nonoverlapping, null_mut};
use std::sync::Arc;

use serde::{Deserialize, Serialize};
use tern_pinning::{Access, Pinned};
use tern_system::counters;

use super::abi::*;
use super::buffers::SHORTEST_BUFFER;
use super::device::Region;
use super::library::{Owned, check};
use super::queues::Queues;
use crate::frame::Label;

pub const HEADER: usize = 16;
/// Fills the first packet of a connection, which is dropped. No frame is of this kind.
pub const PROBE: u8 = u8::MAX;
const LONGEST_MTU: usize = 4096;
const DEPTH: usize = 64;
const LONGEST_INLINE: usize = 128;
/// Frames are refused while this much waits.
const MOST_WAITING: usize = 128 << 10;
/// About a second for each of eight tries.
const TIMEOUT: u8 = 18;
const TRIES_AGAIN: u8 = 7;
/// A receiver with no buffer is tried again after 0.32 ms, for ever.
const PAUSE_FOR_BUFFER: u8 = 10;
const FOR_EVER: u8 = 7;

/// Memory that a peer has exposed.
#[derive(Clone, Copy, Debug)]
pub struct RemoteMemory {
    pub address: u64,
    pub key: u32,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Direction {
    Write,
    Read,
}

/// Bytes to move to or from a peer's memory.
pub struct Transfer {
    pub direction: Direction,
    pub local: *mut u8,
    pub length: usize,
    pub remote: RemoteMemory,
    /// The kind and key of the frame that this port gives itself when the transfer is over. Its word is 0, or 1 if the
    /// peer has ended first.
    pub receipt: (u8, u64),
}

/// What one end must know of the other.
#[derive(Clone, Copy, Serialize, Deserialize)]
pub struct Offer {
    is_ethernet: bool,
    gid: Gid,
    lid: u16,
    queue_pair: u32,
    first_sequence: u32,
    mtu: u32,
    /// How many reads it serves at once.
    reads: u8,
    buffer_length: u32,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Stage {
    Offered,
    /// This end can receive.
    Joined,
    /// So can the other, and a [`PROBE`] is finding out whether there is a path.
    Probing,
    Up,
    /// The peer has ended, and what it sent before is being received.
    Ending,
}

enum Waiting {
    /// A whole frame, and how much of it has been posted.
    Frame(Vec<u8>, usize),
    /// What is left of a transfer, and its memory unless that is copied.
    Transfer(Transfer, Option<Arc<Pinned<Region>>>),
}

/// What to do when a request completes. They do so in order.
#[derive(Default)]
struct Posted {
    buffer: Option<usize>,
    /// Where a read's bytes go from that buffer.
    destination: Option<(*mut u8, usize)>,
    receipt: Option<(u8, u64)>,
    _pinned: Option<Arc<Pinned<Region>>>,
}

pub struct Connection {
    /// Destroyed first, which stops the device from using what the requests pin.
    pair: Owned<ibv_qp>,
    pub stage: Stage,
    pub own: Offer,
    longest_inline: usize,
    longest_packet: usize,
    waiting: VecDeque<Waiting>,
    waiting_bytes: usize,
    posted: VecDeque<Posted>,
    /// The packets so far of a frame that has several.
    pub gathered: Vec<u8>,
}

fn header(kind: u8, label: Label, length: usize) -> [u8; HEADER] {
    (u128::from(label.key) << 64 | u128::from(label.word) << 32 | (length as u128) << 8 | u128::from(kind))
        .to_le_bytes()
}

/// A frame's kind, label and length.
pub fn read_header(bytes: &[u8]) -> Option<(u8, Label, usize)> {
    let bits = u128::from_le_bytes(*bytes.first_chunk()?);
    Some((bits as u8, Label { word: (bits >> 32) as u32, key: (bits >> 64) as u64 }, (bits as u32 >> 8) as usize))
}

impl Connection {
    pub fn new(queues: &Queues) -> io::Result<Self> {
        let (device, completions) = (&queues.fabric.device, queues.completions.as_ptr());
        let create = |max_inline_data| {
            let cap = ibv_qp_cap { max_send_wr: DEPTH as u32, max_send_sge: 1, max_inline_data, ..Default::default() };
            let (send_cq, recv_cq, srq) = (completions, completions, queues.receives.as_ptr());
            let mut wanted =
                ibv_qp_init_attr { send_cq, recv_cq, srq, cap, qp_type: IBV_QPT_RC, sq_sig_all: 1, _qp_context: 0 };
            // SAFETY: the endpoint drops its connections before its queues.
            let pair = unsafe {
                let made = (device.library.ibv_create_qp)(device.domain.as_ptr(), &mut wanted);
                Owned::new("ibv_create_qp", made, device.library.ibv_destroy_qp)
            };
            Ok((pair?, LONGEST_INLINE.min(wanted.cap.max_inline_data as usize)))
        };
        // A device does not tell how much it can send inline, except by refusing.
        let (pair, longest_inline) =
            queues.fabric.with_room(|| create(LONGEST_INLINE as u32).or_else(|_| create(0)))?;
        let own = Offer {
            is_ethernet: device.is_ethernet(),
            gid: device.address.gid,
            lid: device.port.lid,
            queue_pair: pair.qp_num,
            first_sequence: u32::from_le_bytes(tern_pmi::random()?) >> 8,
            mtu: device.mtu,
            reads: device.limits.max_qp_rd_atom.min(16) as u8,
            buffer_length: queues.buffers.length as u32,
        };
        let (waiting, waiting_bytes, posted, gathered, longest_packet) = Default::default();
        let stage = Stage::Offered;
        let connection =
            Self { pair, stage, own, longest_inline, longest_packet, waiting, waiting_bytes, posted, gathered };
        let (port_num, qp_access_flags) = (device.port_number, IBV_ACCESS_REMOTE_READ | IBV_ACCESS_REMOTE_WRITE);
        let initial = ibv_qp_attr { qp_state: IBV_QPS_INIT, port_num, qp_access_flags, ..Default::default() };
        connection.modify(queues, initial, IBV_QP_PKEY_INDEX | IBV_QP_PORT | IBV_QP_ACCESS_FLAGS)?;
        Ok(connection)
    }

    pub fn number(&self) -> u32 {
        self.own.queue_pair
    }

    fn modify(&self, queues: &Queues, mut state: ibv_qp_attr, fields: i32) -> io::Result<()> {
        let modify = queues.fabric.device.library.ibv_modify_qp;
        // SAFETY: the pair is alive.
        check("ibv_modify_qp", unsafe { modify(self.pair.as_ptr(), &mut state, IBV_QP_STATE | fields) })
    }

    pub fn join(&mut self, queues: &Queues, other: Offer) -> io::Result<()> {
        let (device, own) = (&queues.fabric.device, self.own);
        if other.is_ethernet != own.is_ethernet || (other.buffer_length as usize) < SHORTEST_BUFFER {
            return Err(io::Error::other("its port is of another kind"));
        }
        let is_global =
            own.is_ethernet || device.port.flags & IBV_QPF_GRH_REQUIRED != 0 || own.gid[..8] != other.gid[..8];
        let grh = ibv_global_route {
            dgid: other.gid,
            sgid_index: device.address.gid_index as u8,
            hop_limit: 64,
            ..Default::default()
        };
        let state = ibv_qp_attr {
            ah_attr: ibv_ah_attr {
                grh,
                dlid: other.lid,
                is_global: is_global.into(),
                port_num: device.port_number,
                _service: [0; 3],
            },
            path_mtu: own.mtu.min(other.mtu),
            dest_qp_num: other.queue_pair,
            rq_psn: other.first_sequence,
            sq_psn: own.first_sequence,
            max_dest_rd_atomic: own.reads,
            max_rd_atomic: device.limits.max_qp_init_rd_atom.min(other.reads.into()) as u8,
            min_rnr_timer: PAUSE_FOR_BUFFER,
            timeout: TIMEOUT,
            retry_cnt: TRIES_AGAIN,
            rnr_retry: FOR_EVER,
            ..Default::default()
        };
        let path = IBV_QP_AV | IBV_QP_PATH_MTU | IBV_QP_DEST_QPN;
        let receiving = IBV_QP_RQ_PSN | IBV_QP_MAX_DEST_RD_ATOMIC | IBV_QP_MIN_RNR_TIMER;
        let sending = IBV_QP_SQ_PSN | IBV_QP_MAX_QP_RD_ATOMIC | IBV_QP_TIMEOUT | IBV_QP_RETRY_CNT | IBV_QP_RNR_RETRY;
        self.modify(queues, ibv_qp_attr { qp_state: IBV_QPS_RTR, ..state }, path | receiving)?;
        self.modify(queues, ibv_qp_attr { qp_state: IBV_QPS_RTS, ..state }, sending)?;
        (self.stage, self.longest_packet) = (Stage::Joined, own.buffer_length.min(other.buffer_length) as usize);
        Ok(())
    }

    fn post(&mut self, queues: &mut Queues, request: ibv_send_wr, mut span: ibv_sge, then: Posted) -> io::Result<()> {
        let mut request = ibv_send_wr { sg_list: &mut span, num_sge: (span.length > 0).into(), ..request };
        let post = queues.fabric.device.context.post_send.expect("every provider has it");
        self.posted.push_back(then);
        queues.room -= 1;
        // SAFETY: the memory is inline, or is kept until the completion.
        check("ibv_post_send", unsafe { post(self.pair.as_ptr(), &mut request, &mut null_mut()) })
    }

    /// Posts the `length` bytes that `fill` writes, inline or from a buffer. Returns whether there was room.
    fn post_copy(
        &mut self,
        queues: &mut Queues,
        request: ibv_send_wr,
        length: usize,
        then: Posted,
        fill: impl FnOnce(*mut u8),
    ) -> io::Result<bool> {
        if length <= self.longest_inline && request.opcode != IBV_WR_RDMA_READ {
            let mut bytes = [0_u8; LONGEST_INLINE];
            fill(bytes.as_mut_ptr());
            let span = ibv_sge { addr: bytes.as_ptr().expose_provenance() as u64, length: length as u32, lkey: 0 };
            self.post(queues, ibv_send_wr { send_flags: IBV_SEND_INLINE, ..request }, span, then)?;
        } else if let Some(buffer) = queues.vacant.pop() {
            fill(queues.buffers.start(buffer));
            let span = queues.buffers.span(buffer, length);
            self.post(queues, request, span, Posted { buffer: Some(buffer), ..then })?;
        } else {
            return Ok(false);
        }
        Ok(true)
    }

    fn post_packet(&mut self, queues: &mut Queues, length: usize, fill: impl FnOnce(*mut u8)) -> io::Result<bool> {
        self.post_copy(
            queues,
            ibv_send_wr { opcode: IBV_WR_SEND, ..Default::default() },
            length,
            Posted::default(),
            fill,
        )
    }

    fn can_post(&self, queues: &Queues) -> bool {
        self.stage == Stage::Up && self.posted.len() < DEPTH && queues.room > 0
    }

    /// The longest payload that would go now as one packet.
    pub fn room_at_once(&self, queues: &Queues) -> usize {
        let is_free = self.waiting.is_empty() && self.can_post(queues) && !queues.vacant.is_empty();
        if is_free { self.longest_packet - HEADER } else { 0 }
    }

    pub fn send(
        &mut self,
        queues: &mut Queues,
        kind: u8,
        label: Label,
        length: usize,
        fill: &dyn Fn(*mut u8),
    ) -> io::Result<bool> {
        let write = |frame: *mut u8| {
            // SAFETY: the frame has room for the header and the payload.
            unsafe { frame.cast::<[u8; HEADER]>().write(header(kind, label, length)) };
            fill(frame.wrapping_add(HEADER));
        };
        let is_next = self.waiting.is_empty() && self.can_post(queues) && HEADER + length <= self.longest_packet;
        if is_next && self.post_packet(queues, HEADER + length, write)? {
            return Ok(true);
        }
        if self.stage == Stage::Ending || self.waiting_bytes > MOST_WAITING {
            return Ok(false);
        }
        let mut frame = vec![0; HEADER + length];
        write(frame.as_mut_ptr());
        self.waiting_bytes += frame.len();
        self.waiting.push_back(Waiting::Frame(frame, 0));
        self.advance(queues).map(|()| true)
    }

    pub fn transfer(&mut self, queues: &mut Queues, transfer: Transfer) -> io::Result<()> {
        let bytes = transfer.local.expose_provenance()..transfer.local.addr() + transfer.length;
        let pinned = (bytes.len() > queues.buffers.length).then(|| queues.fabric.pin(bytes, Access::Local)).flatten();
        counters::RDMA_BYTES.add(transfer.length as u64);
        self.waiting.push_back(Waiting::Transfer(transfer, pinned));
        self.advance(queues)
    }

    /// Posts what has been waiting, as far as there is room.
    pub fn advance(&mut self, queues: &mut Queues) -> io::Result<()> {
        if self.stage == Stage::Probing && self.posted.is_empty() && queues.room > 0 {
            // A path may carry short packets and drop long ones.
            let length = self.longest_packet.min(LONGEST_MTU);
            // SAFETY: the packet has room.
            return self.post_packet(queues, length, |packet| unsafe { packet.write_bytes(PROBE, length) }).map(drop);
        }
        while self.can_post(queues)
            && let Some(mut next) = self.waiting.pop_front()
        {
            let (is_posted, is_whole) = match &mut next {
                Waiting::Frame(frame, done) => {
                    let piece = &frame[*done..frame.len().min(*done + self.longest_packet)];
                    // SAFETY: the packet has room for the piece.
                    let fill = |packet| unsafe { copy_nonoverlapping(piece.as_ptr(), packet, piece.len()) };
                    let length = if self.post_packet(queues, piece.len(), fill)? { piece.len() } else { 0 };
                    (*done, self.waiting_bytes) = (*done + length, self.waiting_bytes - length);
                    (length > 0, *done == frame.len())
                }
                Waiting::Transfer(rest, pinned) => match self.post_piece(queues, rest, pinned) {
                    Ok(is_posted) => (is_posted, rest.length == 0),
                    Err(cause) => {
                        // Its receipt is owed, unless the last piece has taken that along.
                        if self.posted.back().is_none_or(|posted| posted.receipt != Some(rest.receipt)) {
                            self.waiting.push_front(next);
                        }
                        return Err(cause);
                    }
                },
            };
            if !is_whole {
                self.waiting.push_front(next);
            }
            if !is_posted {
                break;
            }
        }
        Ok(())
    }

    fn post_piece(
        &mut self,
        queues: &mut Queues,
        rest: &mut Transfer,
        pinned: &Option<Arc<Pinned<Region>>>,
    ) -> io::Result<bool> {
        let longest =
            if pinned.is_some() { queues.fabric.device.port.max_msg_sz as usize } else { queues.buffers.length };
        let (local, length, is_read) = (rest.local, rest.length.min(longest), rest.direction == Direction::Read);
        let opcode = if is_read { IBV_WR_RDMA_READ } else { IBV_WR_RDMA_WRITE };
        let request =
            ibv_send_wr { opcode, remote_addr: rest.remote.address, rkey: rest.remote.key, ..Default::default() };
        let then = Posted { receipt: (length == rest.length).then_some(rest.receipt), ..Posted::default() };
        if let Some(region) = pinned {
            let span = ibv_sge { addr: local.addr() as u64, length: length as u32, lkey: region.keys.lkey };
            self.post(queues, request, span, Posted { _pinned: pinned.clone(), ..then })?;
        } else {
            // SAFETY: the packet has room, and the memory stays valid until the receipt.
            let fill = |packet| unsafe { copy_nonoverlapping(local, packet, if is_read { 0 } else { length }) };
            let then = Posted { destination: is_read.then_some((local, length)), ..then };
            if !self.post_copy(queues, request, length, then, fill)? {
                return Ok(false);
            }
        }
        (rest.local, rest.length) = (local.wrapping_add(length), rest.length - length);
        rest.remote.address += length as u64;
        Ok(true)
    }

    /// The oldest request has succeeded. Gives the receipt, if that ends a transfer.
    pub fn complete(&mut self, queues: &mut Queues) -> Option<(u8, u64)> {
        let Posted { buffer, destination, receipt, .. } = self.posted.pop_front()?;
        if let Some((buffer, (destination, length))) = buffer.zip(destination) {
            // SAFETY: the device has filled the buffer, and the memory stays valid until the receipt.
            unsafe { copy_nonoverlapping(queues.buffers.start(buffer), destination, length) };
        }
        queues.vacant.extend(buffer);
        queues.room += 1;
        if self.stage == Stage::Probing {
            counters::VERBS_CONNECTIONS.add(1);
            self.stage = Stage::Up;
        }
        receipt
    }

    /// Whether [`advance`](Self::advance) has more to do.
    pub fn is_behind(&self) -> bool {
        !self.waiting.is_empty() || self.stage == Stage::Probing
    }

    pub fn is_idle(&self) -> bool {
        self.waiting.is_empty() && self.posted.is_empty()
    }

    /// Gives the frames that were never posted, and the receipts of the transfers that are not over.
    pub fn close(self, queues: &mut Queues) -> (Vec<Vec<u8>>, Vec<(u8, u64)>) {
        drop(self.pair);
        queues.room += self.posted.len();
        queues.vacant.extend(self.posted.iter().filter_map(|posted| posted.buffer));
        let (mut frames, mut receipts) = (Vec::new(), Vec::from_iter(self.posted.iter().filter_map(|it| it.receipt)));
        for waiting in self.waiting {
            match waiting {
                Waiting::Frame(frame, _) => frames.push(frame),
                Waiting::Transfer(transfer, _) => receipts.push(transfer.receipt),
            }
        }
        (frames, receipts)
    }
}
