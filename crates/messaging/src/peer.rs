//! What a lane keeps for each process that it talks to.

use std::collections::VecDeque;
use std::time::{Duration, Instant};

use crate::outbound::Parcel;
use crate::protocol::{CREDIT_WINDOW, Serial};
use crate::rdma::Transfers;

pub struct Peer {
    /// What may still be sent eagerly.
    pub credit: usize,
    /// Credit that is due to the peer.
    pub earned: usize,
    /// How many messages have been sent to the peer, and have come from it.
    pub sent: Serial,
    pub arrived: Serial,
    /// What found no room, in the order in which the peer must see it.
    pub ordered: VecDeque<Parcel>,
    /// The data of cleared messages, which everything else may pass.
    pub bulk: VecDeque<Parcel>,
    /// How many things wait on the peer's progress: answers, the rest of a message, room in a ring.
    pub debts: u32,
    /// Present while the peer is in the lane's list of debtors.
    pub reminder: Option<Reminder>,
    /// How many channels have a route to the peer.
    pub routes: u32,
    pub transfers: Transfers,
}

/// When a debtor that stays silent is next nudged.
#[derive(Default)]
pub struct Reminder {
    pub traffic: u32,
    pub due: Option<Instant>,
    pub patience: Duration,
}

impl Default for Peer {
    fn default() -> Self {
        let (ordered, bulk) = Default::default();
        Self {
            credit: CREDIT_WINDOW,
            earned: 0,
            sent: 0,
            arrived: 0,
            ordered,
            bulk,
            debts: 0,
            reminder: None,
            routes: 0,
            transfers: Transfers::default(),
        }
    }
}

impl Peer {
    /// What waits to be sent or transferred, and takes no credit.
    pub fn queued(&self) -> usize {
        self.ordered.len() + self.transfers.outstanding()
    }

    pub fn has_backlog(&self) -> bool {
        !self.ordered.is_empty() || !self.bulk.is_empty()
    }
}
