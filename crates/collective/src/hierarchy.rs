//! Collectives over several nodes: shared memory within each, and one stream between them.

use std::collections::HashMap;
use std::sync::Arc;

use tern_datatype::{Buffer, Datatype, Named, Reduction, Typed};
use tern_error::{Error, Result, error};
use tern_messaging::Channel;

use crate::direct::Holder;
use crate::packed::{Packed, Span};
use crate::{Blocks, ChannelTeam, Collective, Root, Team};

/// A channel's members, by node. The lowest rank on a node leads it.
pub struct Hierarchy {
    /// By rank: its node, and its place there.
    places: Vec<(u32, u32)>,
    /// By node: how many ranks the earlier nodes have. One more follows the last.
    starts: Vec<usize>,
    /// If so, combining by node keeps the order of the ranks.
    is_in_blocks: bool,
    rank: usize,
    own_node: usize,
    node: Channel,
    /// Only a leader has it.
    leaders: Option<Channel>,
}

impl Hierarchy {
    /// Calls within a node add this to their tag, because its ranks are numbered afresh.
    pub const NODE_TAG: u32 = 1 << 30;

    /// `circles` gives, by rank, a number that is equal for those on one node. With one node, or one rank on each,
    /// there is nothing to gain.
    pub fn new(channel: &Channel, circles: impl Iterator<Item = u32>) -> Option<Self> {
        let (mut numbers, mut nodes) = (HashMap::new(), Vec::<Vec<u32>>::new());
        let place = |(circle, rank)| {
            let node = *numbers.entry(circle).or_insert(nodes.len());
            nodes.resize_with(nodes.len().max(node + 1), Vec::new);
            nodes[node].push(rank);
            (node as u32, nodes[node].len() as u32 - 1)
        };
        let places: Vec<_> = circles.zip(0..).map(place).collect();
        if nodes.len() == 1 || nodes.len() == places.len() {
            return None;
        }
        let (own_node, own_place) = places[channel.rank() as usize];
        let leaders: Vec<_> = nodes.iter().map(|members| members[0]).collect();
        let ends = nodes.iter().scan(0, |end, members| Some(*end + members.len()).inspect(|next| *end = *next));
        Some(Self {
            starts: [0].into_iter().chain(ends).collect(),
            is_in_blocks: places.is_sorted(),
            places,
            rank: channel.rank() as usize,
            own_node: own_node as usize,
            node: channel.subset(own_place, &nodes[own_node as usize]),
            leaders: (own_place == 0).then(|| channel.subset(own_node, &leaders)),
        })
    }

    pub fn ranks_on_node(&self) -> u32 {
        self.node.size()
    }

    /// Rests only on what all ranks agree on.
    pub fn serves(&self, call: &Collective) -> bool {
        match call {
            Collective::Barrier | Collective::Bcast { .. } => true,
            Collective::Allgather { receive, .. } => receive.regular_size().is_some(),
            Collective::Reduce { reduction, .. } | Collective::Allreduce { reduction, .. } => {
                self.is_in_blocks || reduction.is_commutative()
            }
            _ => false,
        }
    }

    /// `holder` has the turn in the queue of this rank's node. As elsewhere, a step that fails does not stop the rest.
    pub async fn run(&self, call: &Collective, tag: u32, holder: Holder<'_>) -> Result<()> {
        let node = ChannelTeam { channel: &self.node, tag: tag | Self::NODE_TAG };
        let leaders = self.leaders.as_ref().map(|channel| ChannelTeam { channel, tag });
        let mut levels = Levels { hierarchy: self, holder, node, leaders, outcome: Ok(()) };
        match call {
            Collective::Barrier => {
                levels.on_node(Collective::Barrier).await;
                levels.among_leaders(Collective::Barrier).await;
                levels.on_node(Collective::Barrier).await;
            }
            Collective::Bcast { data, root } => levels.bcast(data, root.rank()?).await,
            Collective::Allgather { send, receive } => levels.allgather(send.as_ref(), receive).await?,
            Collective::Reduce { send, receive, reduction, root } => {
                levels.reduce(send.as_ref().unwrap_or(receive), receive, reduction, root.rank()?).await?;
            }
            Collective::Allreduce { send, receive, reduction } => {
                let in_place =
                    || Collective::Allreduce { send: None, receive: receive.clone(), reduction: reduction.clone() };
                levels.on_node(reduce(send.clone(), receive.clone(), reduction, 0)).await;
                levels.among_leaders(in_place()).await;
                levels.spread(receive.clone()).await;
            }
            _ => unreachable!("the hierarchy does not serve the call"),
        }
        levels.outcome
    }
}

struct Levels<'a> {
    hierarchy: &'a Hierarchy,
    holder: Holder<'a>,
    node: ChannelTeam<'a>,
    leaders: Option<ChannelTeam<'a>>,
    outcome: Result<()>,
}

fn bytes(span: Span<'_>) -> Typed {
    // SAFETY: each user ends its steps before it drops the span's owner.
    unsafe { Typed::new(span.start(), span.len(), Datatype::named(Named::Byte)) }
}

#[cold]
fn failed_on_the_way() -> Error {
    error!(Other, "the ranks disagree on a length, or the rank that leads this one's host has failed")
}

fn reduce(send: Option<Typed>, receive: Typed, reduction: &Reduction, root: usize) -> Collective {
    Collective::Reduce { send, receive, reduction: reduction.clone(), root: Root::Rank(root) }
}

impl Levels<'_> {
    fn note<T>(&mut self, result: Result<T>) {
        self.outcome = std::mem::replace(&mut self.outcome, Ok(())).and(result.map(drop));
    }

    async fn on_node(&mut self, call: Collective) {
        let result = Box::pin(self.holder.run(&call, &self.node)).await;
        self.note(result);
    }

    async fn among_leaders(&mut self, call: Collective) {
        if let Some(leaders) = &self.leaders {
            let result = Box::pin(call.run_after(leaders, None, self.outcome.clone())).await;
            self.note(result);
        }
    }

    /// From the leader to its node, and then whether that is a result.
    async fn spread(&mut self, data: Typed) {
        let is_empty = data.size() == 0;
        self.on_node(Collective::Bcast { data, root: Root::Rank(0) }).await;
        if is_empty {
            return;
        }
        let mut has_failed = u8::from(self.outcome.is_err());
        // SAFETY: the byte outlives the call.
        let data = unsafe { Typed::new(&raw mut has_failed, 1, Datatype::named(Named::Byte)) };
        self.on_node(Collective::Bcast { data, root: Root::Rank(0) }).await;
        self.note(if has_failed == 0 { Ok(()) } else { Err(failed_on_the_way()) });
    }

    fn place_of(&self, rank: usize) -> (usize, usize) {
        let (node, place) = self.hierarchy.places[rank];
        (node as usize, place as usize)
    }

    async fn bcast(&mut self, data: &Typed, root: usize) {
        let (node, place) = self.place_of(root);
        let from = |root| Collective::Bcast { data: data.clone(), root: Root::Rank(root) };
        let needs_fetching = node == self.hierarchy.own_node && place != 0;
        if needs_fetching {
            self.on_node(from(place)).await;
        }
        self.among_leaders(from(node)).await;
        if !needs_fetching {
            self.spread(data.clone()).await;
        }
    }

    async fn reduce(&mut self, input: &Typed, output: &Typed, reduction: &Reduction, root: usize) -> Result<()> {
        let (node, place) = self.place_of(root);
        let room = Packed::temporary(if self.leaders.is_some() { input.size() } else { 0 })?;
        let partial = bytes(room.span());
        self.on_node(reduce(Some(input.clone()), partial.clone(), reduction, 0)).await;
        self.among_leaders(reduce(None, partial.clone(), reduction, node)).await;
        let transfer = match self.node.rank() {
            _ if node != self.hierarchy.own_node => return Ok(()),
            0 if place == 0 => {
                output.buffer().copy_from(&partial.buffer());
                return Ok(());
            }
            0 => self.node.send(place, if self.outcome.is_ok() { partial.buffer() } else { Buffer::empty() }),
            own if own == place => {
                let length = self.node.receive(0, output.buffer()).await?;
                return if length == output.size() { Ok(()) } else { Err(failed_on_the_way()) };
            }
            _ => return Ok(()),
        };
        transfer.await.map(drop)
    }

    /// The blocks travel in the order of the nodes, and are put in the order of the ranks at the end.
    async fn allgather(&mut self, send: Option<&Typed>, receive: &Blocks) -> Result<()> {
        let Hierarchy { places, starts, own_node, rank, .. } = self.hierarchy;
        let (block, own_place) = (receive.size(0), self.node.rank());
        let room = Packed::temporary(block * places.len())?;
        let blocks = |first: usize, count: usize| room.span().part(first * block..(first + count) * block);
        if send.is_none() {
            blocks(starts[*own_node] + own_place, 1).buffer().copy_from(&receive.block(*rank));
        }
        // SAFETY: the room has a block for each rank of the node from there on.
        let of_node = unsafe { Blocks::regular(bytes(blocks(starts[*own_node], 1))) };
        self.on_node(Collective::Allgather { send: send.cloned(), receive: of_node }).await;
        let by_node: Arc<[Typed]> = starts.windows(2).map(|ends| bytes(blocks(ends[0], ends[1] - ends[0]))).collect();
        self.among_leaders(Collective::Allgather { send: None, receive: Blocks::listed(by_node) }).await;
        self.spread(bytes(room.span())).await;
        for (rank, &(node, place)) in places.iter().enumerate() {
            receive.block(rank).copy_from(&blocks(starts[node as usize] + place as usize, 1).buffer());
        }
        Ok(())
    }
}
