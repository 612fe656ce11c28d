//! Snapshots that this host's ranks have been asked for.

use std::collections::HashMap;
use std::io;
use std::os::fd::RawFd;

use serde::{Deserialize, Serialize};
use tern_pmi::ProcessId;
use tern_pmi::protocol::Channel;
use tern_pmi::snapshot::{self, Snapshot};

use crate::poll::{Interest, ReadSet};

#[derive(Clone, Copy, Serialize, Deserialize)]
pub struct Question {
    pub survey: u64,
    pub process: ProcessId,
}

/// It has no snapshot if the process could not be asked, or has hung up.
pub type Answer = (Question, Option<Snapshot>);

/// A stopped rank answers when it goes on, so no question is given up.
pub struct Questions {
    set: ReadSet,
    open: HashMap<RawFd, (Question, Channel)>,
}

impl Questions {
    pub fn new() -> io::Result<Self> {
        Ok(Self { set: ReadSet::new()?, open: HashMap::new() })
    }

    pub fn interest(&self) -> Interest<'_> {
        self.set.interest()
    }

    /// Gives the answer if that is known at once.
    pub fn ask(&mut self, question: Question) -> Option<Answer> {
        let asked = snapshot::ask(question.process).and_then(|channel| Ok((self.set.add(channel.socket())?, channel)));
        let Ok((key, channel)) = asked else { return Some((question, None)) };
        self.open.insert(key, (question, channel));
        None
    }

    pub fn receive(&mut self) -> Vec<Answer> {
        let ready = self.set.ready(self.open.len());
        let answer = |key| {
            let received = self.open.get_mut(&key)?.1.receive();
            if received.as_ref().is_err_and(|error| error.kind() == io::ErrorKind::WouldBlock) {
                return None;
            }
            let (question, channel) = self.open.remove(&key)?;
            self.set.remove(channel.socket());
            Some((question, received.ok()))
        };
        ready.into_iter().filter_map(answer).collect()
    }
}
