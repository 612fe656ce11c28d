//! One lane's connections, and what their completions mean.

use std::collections::VecDeque;
use std::io;
use std::os::fd::BorrowedFd;
use std::sync::Arc;

use rustc_hash::FxHashMap;
use serde::{Deserialize, Serialize};

use super::abi::{IBV_WC_SUCCESS, ibv_wc};
use super::connection::{Connection, HEADER, Offer, PROBE, Stage, read_header};
use super::library::words;
use super::queues::{Queues, RECEIVE};
use super::{Fabric, Transfer};
use crate::frame::{KINDS, Label, PeerId};
use crate::tcp::{LONGEST_FRAME, Piece};

/// What the two ends say over TCP. Each offers, and answers the other's offer.
#[derive(Serialize, Deserialize)]
pub enum Signal {
    Offer(Offer),
    Ready,
    Refusal(String),
}

pub enum News {
    /// It stays where it is until [`Endpoint::release`].
    Frame(Piece),
    /// A transfer's kind and key, and whether the peer ended before it was over.
    Receipt((u8, u64), bool),
    Failure(io::Error),
}

/// The fields are dropped in this order.
pub struct Endpoint {
    connections: FxHashMap<PeerId, Connection>,
    /// By the number of the queue pair.
    peers: FxHashMap<u32, PeerId>,
    /// The connections that are behind, and those whose peers have ended.
    behind: VecDeque<PeerId>,
    ending: Vec<PeerId>,
    /// Transfers that are not over, or whose receipts have not been given.
    transfers: usize,
    failed: VecDeque<(PeerId, (u8, u64))>,
    /// The buffer of the frame that has been given out, or the frame itself if it came in several.
    lent: Option<usize>,
    gathered: Vec<u8>,
    /// Set when the caller may sleep after the next empty poll.
    pub must_rearm: bool,
    /// Cleared by a poll that finds nothing.
    may_have_more: bool,
    queues: Queues,
}

impl Endpoint {
    pub fn new(fabric: Arc<Fabric>, lane: usize) -> io::Result<Self> {
        let (connections, peers, behind, ending, transfers, failed, lent, gathered) = Default::default();
        let (queues, must_rearm, may_have_more) = (Queues::new(fabric, lane)?, false, false);
        Ok(Self {
            connections,
            peers,
            behind,
            ending,
            transfers,
            failed,
            lent,
            gathered,
            must_rearm,
            may_have_more,
            queues,
        })
    }

    pub fn channel(&self) -> BorrowedFd<'_> {
        self.queues.channel()
    }

    pub fn knows(&self, peer: PeerId) -> bool {
        self.connections.contains_key(&peer)
    }

    /// Whether the connection has been found to work. Until then frames wait, and can still go another way.
    pub fn is_up(&self, peer: PeerId) -> bool {
        self.connections.get(&peer).is_some_and(|it| it.stage == Stage::Up)
    }

    /// Whether any connection waits for a [`Signal`].
    pub fn expects_signals(&self) -> bool {
        self.behind.iter().any(|&peer| !self.is_up(peer))
    }

    pub fn open(&mut self, peer: PeerId) -> io::Result<Signal> {
        let connection = Connection::new(&self.queues)?;
        let offer = Signal::Offer(connection.own);
        self.peers.insert(connection.number(), peer);
        self.connections.insert(peer, connection);
        Ok(offer)
    }

    /// Gives the answer, if there is one.
    pub fn hear(&mut self, peer: PeerId, signal: Signal) -> io::Result<Option<Signal>> {
        self.with(peer, |connection, queues| match (signal, connection.stage) {
            (_, Stage::Ending) => Ok(None),
            (Signal::Offer(other), Stage::Offered) => connection.join(queues, other).map(|()| Some(Signal::Ready)),
            (Signal::Ready, Stage::Joined) => {
                connection.stage = Stage::Probing;
                connection.advance(queues).map(|()| None)
            }
            (Signal::Refusal(reason), _) => Err(io::Error::other(format!("it says: {reason}"))),
            _ => Err(io::Error::other("it has spoken out of turn")),
        })
    }

    fn with<T>(&mut self, peer: PeerId, action: impl FnOnce(&mut Connection, &mut Queues) -> T) -> T {
        let connection = self.connections.get_mut(&peer).expect("the connection has been opened");
        let was_behind = connection.is_behind();
        let outcome = action(connection, &mut self.queues);
        if connection.is_behind() && !was_behind && !self.behind.contains(&peer) {
            self.behind.push_back(peer);
        }
        outcome
    }

    pub fn send(
        &mut self,
        peer: PeerId,
        kind: u8,
        label: Label,
        length: usize,
        fill: &dyn Fn(*mut u8),
    ) -> io::Result<bool> {
        self.with(peer, |connection, queues| connection.send(queues, kind, label, length, fill))
    }

    /// The longest payload that would go now as one packet.
    pub fn room_at_once(&self, peer: PeerId) -> usize {
        self.connections.get(&peer).map_or(0, |connection| connection.room_at_once(&self.queues))
    }

    /// For a connection that is up.
    pub fn transfer(&mut self, peer: PeerId, transfer: Transfer) -> io::Result<()> {
        self.transfers += 1;
        self.with(peer, |connection, queues| connection.transfer(queues, transfer))
    }

    /// The peer has ended. The connection is closed once all that it sent has been received.
    pub fn end(&mut self, peer: PeerId) {
        if let Some(connection) = self.connections.get_mut(&peer) {
            connection.stage = Stage::Ending;
            self.ending.push(peer);
        }
    }

    /// Gives the kind, label and payload of each frame that was never posted.
    pub fn close(&mut self, peer: PeerId) -> Vec<(u8, Label, Vec<u8>)> {
        let Some(connection) = self.connections.remove(&peer) else { return Vec::new() };
        self.peers.remove(&connection.number());
        self.behind.retain(|other| *other != peer);
        let (frames, receipts) = connection.close(&mut self.queues);
        self.failed.extend(receipts.into_iter().map(|receipt| (peer, receipt)));
        let split =
            |mut frame: Vec<u8>| read_header(&frame).map(|(kind, label, _)| (kind, label, frame.split_off(HEADER)));
        frames.into_iter().filter_map(split).collect()
    }

    /// Whether something that has been started needs this endpoint to be polled.
    pub fn is_busy(&self) -> bool {
        !self.behind.is_empty() || !self.ending.is_empty() || self.transfers > 0
    }

    pub fn has_unread(&self) -> bool {
        self.may_have_more
    }

    /// Whether every peer's device has acknowledged everything.
    pub fn is_delivered(&self) -> bool {
        self.connections.values().all(Connection::is_idle)
    }

    pub fn poll(&mut self) -> io::Result<Option<(PeerId, News)>> {
        self.may_have_more = true;
        self.queues.refill()?;
        loop {
            if let Some((peer, receipt)) = self.failed.pop_front() {
                self.transfers -= 1;
                return Ok(Some((peer, News::Receipt(receipt, true))));
            }
            if let Some(completion) = self.queues.poll()? {
                match self.take(&completion)? {
                    None => continue,
                    news => return Ok(news),
                }
            }
            if let Some(peer) = self.ending.pop() {
                self.close(peer);
            } else if std::mem::take(&mut self.must_rearm) {
                self.queues.rearm()?;
            } else {
                self.may_have_more = false;
                self.queues.fabric.tidy();
                return Ok(self.fault().or_else(|| self.catch_up()));
            }
        }
    }

    fn fault(&self) -> Option<(PeerId, News)> {
        let fault = self.queues.fabric.fault.get()?;
        Some((*self.connections.keys().next()?, News::Failure(io::Error::other(fault.clone()))))
    }

    /// Connections take turns at being first, since they share the buffers.
    fn catch_up(&mut self) -> Option<(PeerId, News)> {
        for _ in 0..self.behind.len() {
            let peer = self.behind.pop_front()?;
            let connection = self.connections.get_mut(&peer).expect("closing unlists it");
            let advanced = connection.advance(&mut self.queues);
            self.behind.extend(connection.is_behind().then_some(peer));
            if let Err(cause) = advanced {
                return Some((peer, News::Failure(cause)));
            }
        }
        self.behind.rotate_left(self.behind.len().min(1));
        None
    }

    fn take(&mut self, completion: &ibv_wc) -> io::Result<Option<(PeerId, News)>> {
        self.lent = (completion.wr_id & RECEIVE != 0).then_some((completion.wr_id & !RECEIVE) as usize);
        let peer = self.peers.get(&completion.qp_num).copied();
        let news = peer.and_then(|peer| match self.lent {
            _ if completion.status != IBV_WC_SUCCESS => {
                let status = words(self.queues.fabric.device.library.ibv_wc_status_str, completion.status);
                (!self.ending.contains(&peer)).then(|| News::Failure(io::Error::other(status)))
            }
            Some(buffer) => self.take_packet(peer, buffer, completion.byte_len as usize),
            None => {
                let receipt = self.with(peer, Connection::complete)?;
                self.transfers -= 1;
                Some(News::Receipt(receipt, false))
            }
        });
        if !matches!(news, Some(News::Frame(_))) {
            self.release()?;
        }
        // A peer that keeps the queue from ever being empty must not hold up what waits to be sent.
        let failure = if news.is_none() && completion.wr_id & RECEIVE == 0 { self.catch_up() } else { None };
        Ok(peer.zip(news).or(failure))
    }

    fn take_packet(&mut self, peer: PeerId, buffer: usize, length: usize) -> Option<News> {
        // SAFETY: the device has written that much, and leaves the buffer alone until it is offered again.
        let packet = unsafe { std::slice::from_raw_parts(self.queues.buffers.start(buffer), length) };
        let gathered = &mut self.connections.get_mut(&peer)?.gathered;
        let (is_first, so_far) = (gathered.is_empty(), gathered.len() + length);
        if is_first && packet.first() == Some(&PROBE) {
            return None;
        }
        let is_sound =
            |&(kind, _, length): &(u8, _, usize)| kind < KINDS && length <= LONGEST_FRAME && so_far <= HEADER + length;
        let Some((kind, label, length)) = read_header(if is_first { packet } else { gathered }).filter(is_sound) else {
            return Some(News::Failure(io::Error::other("it has sent a malformed frame")));
        };
        let mut frame = packet.as_ptr();
        if !is_first || so_far < HEADER + length {
            gathered.reserve_exact(HEADER + length - gathered.len());
            gathered.extend_from_slice(packet);
            (so_far == HEADER + length).then_some(())?;
            self.gathered = std::mem::take(gathered);
            frame = self.gathered.as_ptr();
        }
        Some(News::Frame(Piece { kind, label, payload: frame.wrapping_add(HEADER), length }))
    }

    pub fn release(&mut self) -> io::Result<()> {
        self.lent.take().map_or(Ok(()), |buffer| self.queues.offer(buffer))
    }
}
