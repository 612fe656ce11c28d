//! What data a call moves, and between whom.

use tern_collective::{Blocks, Collective, Root};
use tern_datatype::{Buffer, Datatype, Typed};
use tern_pmi::observation::{ScopeId, Subject};
use tern_runtime::{Communicator, Group, Message, Peer};

use crate::scope::Scope;
use crate::with_state;

pub struct Operation {
    pub(crate) scope: Scope,
    pub(crate) kind: Kind,
    pub(crate) outgoing: Vec<Part>,
    pub(crate) incoming: Vec<Part>,
    /// Whether what comes in replaces what goes out.
    pub(crate) is_in_place: bool,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Kind {
    /// With the tag of what is sent.
    Message(u32),
    /// With the call's number, if its blocks have to be matched pair by pair.
    Collective(Option<u64>),
    OneSided,
}

pub(crate) struct Part {
    /// `None` for a reduction, and for a receive, whose status tells.
    pub peer: Option<u32>,
    pub data: Buffer,
    pub datatype: Datatype,
}

impl Kind {
    pub fn subject(self) -> Option<Subject> {
        match self {
            Self::Message(tag) => Some(Subject::Tag(tag)),
            Self::Collective(number) => number.map(Subject::Collective),
            Self::OneSided => None,
        }
    }
}

impl Part {
    fn of(peer: Option<usize>, data: &Typed) -> Self {
        Self { peer: peer.map(|peer| peer as u32), data: data.buffer(), datatype: data.datatype().clone() }
    }
}

impl Operation {
    fn new(scope: Scope, kind: Kind) -> Self {
        Self { scope, kind, outgoing: Vec::new(), incoming: Vec::new(), is_in_place: false }
    }

    /// A point-to-point call, to which its halves are then added.
    pub fn on(comm: &Communicator) -> Self {
        Self::new(with_state(|state| state.scopes.of(comm)), Kind::Message(0))
    }

    /// As [`on`](Self::on) the communicator that the message was probed on.
    pub fn on_message(message: Message) -> Self {
        let scope = with_state(|state| state.scopes.take_message(message));
        Self::new(scope.unwrap_or(Scope { id: ScopeId(0), peers: Group::EMPTY }), Kind::Message(0))
    }

    /// A one-sided call, to which what it sends is then added.
    pub fn on_window(group: &Group) -> Self {
        Self::new(Scope { id: ScopeId(0), peers: group.clone() }, Kind::OneSided)
    }

    pub fn sending(mut self, data: &Buffer, datatype: &Datatype, dest: Peer) -> Self {
        if let Peer::Rank(rank) = dest {
            self.outgoing.push(Part { peer: Some(rank), data: data.clone(), datatype: datatype.clone() });
        }
        self
    }

    pub fn tagged(self, tag: u32) -> Self {
        Self { kind: Kind::Message(tag), ..self }
    }

    pub fn receiving(mut self, into: &Buffer, datatype: &Datatype, source: Peer) -> Self {
        if source != Peer::Null {
            self.incoming.push(Part { peer: None, data: into.clone(), datatype: datatype.clone() });
        }
        self
    }

    pub fn in_place(self, is_in_place: bool) -> Self {
        Self { is_in_place, ..self }
    }

    pub(crate) fn collective(comm: &Communicator, call: &Collective, number: u64) -> Self {
        let is_pairwise = call.reduction().is_none() && common_blocks(comm, call).is_none();
        let mut this = Self { kind: Kind::Collective(is_pairwise.then_some(number)), ..Self::on(comm) };
        let (me, peers) = (comm.rank() as usize, comm.peer_group().size() as usize);
        let is_me = |peer: usize| peer == me && !comm.is_inter();
        let each = |blocks: &Blocks| Vec::from_iter((0..peers).map(|peer| Part::of(Some(peer), &blocks.typed(peer))));
        let each_other =
            |blocks: &Blocks| each(blocks).into_iter().filter(|part| part.peer.is_some_and(|it| !is_me(it as usize)));
        // The leaves' side and the root's side of a call that has a root.
        let rooted = |own: Option<&Typed>, blocks: &Blocks, root: Root| match (root, own) {
            (Root::Elsewhere, _) => (Vec::new(), Vec::new()),
            (Root::Here, _) => (Vec::new(), each(blocks)),
            (Root::Rank(_), None) => (Vec::new(), each_other(blocks).collect()),
            (Root::Rank(root), Some(own)) => {
                (vec![Part::of(Some(root), own)], if is_me(root) { each(blocks) } else { Vec::new() })
            }
        };
        let listed = |blocks: &Blocks, peers: &[Option<usize>]| {
            let parts = peers.iter().enumerate().filter(|(_, peer)| peer.is_some());
            Vec::from_iter(parts.map(|(index, &peer)| Part::of(peer, &blocks.typed(index))))
        };
        match call {
            Collective::Barrier => {}
            Collective::Bcast { data, root } => {
                let own = Some(data).filter(|_| !matches!(*root, Root::Rank(root) if is_me(root)));
                (this.incoming, this.outgoing) = rooted(own, &Blocks::same(data.clone()), *root);
            }
            Collective::Gather { send, receive, root, .. } => {
                (this.outgoing, this.incoming) = rooted(send.as_ref(), receive, *root);
            }
            Collective::Scatter { send, receive, root, .. } => {
                (this.incoming, this.outgoing) = rooted(receive.as_ref(), send, *root);
            }
            Collective::Allgather { send, receive } => {
                this.outgoing = each(&Blocks::same(send.clone().unwrap_or_else(|| receive.typed(me))));
                this.incoming = each(receive);
            }
            Collective::Alltoall { send, receive } => {
                (this.outgoing, this.incoming) = (each(send.as_ref().unwrap_or(receive)), each(receive));
                this.is_in_place = send.is_none();
            }
            Collective::Neighbor { send, receive, neighbors } => {
                this.outgoing = listed(send, &neighbors.destinations);
                this.incoming = listed(receive, &neighbors.sources);
            }
            Collective::Reduce { send, receive, .. }
            | Collective::Allreduce { send, receive, .. }
            | Collective::Scan { send, receive, .. } => {
                this.outgoing.push(Part::of(None, send.as_ref().unwrap_or(receive)));
                this.incoming.push(Part::of(None, receive));
                this.is_in_place = send.is_none();
            }
            Collective::ReduceScatter { send, receive, .. } => {
                this.outgoing.push(Part::of(None, send));
                this.incoming.push(Part::of(None, receive));
                this.is_in_place = send.base() == receive.base();
            }
        }
        this
    }
}

/// This rank's blocks, if all the blocks of the call must have one signature on every rank.
pub(crate) fn common_blocks(comm: &Communicator, call: &Collective) -> Option<Vec<Typed>> {
    let first = |blocks: &Blocks| blocks.regular_size().map(|_| blocks.typed(0));
    Some(match call {
        _ if comm.is_inter() => return None,
        Collective::Barrier => Vec::new(),
        Collective::Bcast { data, .. } | Collective::ReduceScatter { send: data, .. } => vec![data.clone()],
        Collective::Gather { send: own, receive: blocks, root, varying: false }
        | Collective::Scatter { send: blocks, receive: own, root, varying: false } => {
            own.iter().cloned().chain(first(blocks).filter(|_| *root == Root::Rank(comm.rank() as usize))).collect()
        }
        Collective::Allgather { send, receive } => send.iter().cloned().chain([first(receive)?]).collect(),
        Collective::Alltoall { send, receive } => vec![first(send.as_ref().unwrap_or(receive))?, first(receive)?],
        Collective::Reduce { send, receive, .. }
        | Collective::Allreduce { send, receive, .. }
        | Collective::Scan { send, receive, .. } => vec![send.as_ref().unwrap_or(receive).clone()],
        Collective::Gather { .. } | Collective::Scatter { .. } | Collective::Neighbor { .. } => return None,
    })
}
