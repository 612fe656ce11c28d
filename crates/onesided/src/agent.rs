//! The handler of a window's active messages: it serves other ranks' calls, and takes the answers to this rank's.
//!
//! Messages between two ranks are handled in order, and so are answered in order: a count says which have been.

use std::collections::{BTreeMap, VecDeque};
use std::sync::atomic::AtomicU32;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::sync::{Arc, Mutex};

use rustc_hash::FxHashMap;
use serde::{Deserialize, Serialize};
use tern_datatype::{Buffer, Datatype};
use tern_error::{Result, bail, ensure};
use tern_messaging::{Active, ActiveMessage, Asker, Channel, Contexts, Handler, Payload, Replier};
use tern_system::sync::lock;

use crate::epoch::LockType;
use crate::update::{Update, store, swap_if_equal};

/// Memory in the target.
#[derive(Clone, Copy, Serialize, Deserialize)]
pub struct Place {
    #[serde(with = "postcard::fixint::le")]
    pub address: u64,
    /// Bytes, or with `has_gaps`, elements of the origin's last [`Order::Layout`].
    pub count: usize,
    pub has_gaps: bool,
}

#[derive(Clone, Copy, Serialize, Deserialize)]
pub enum Order {
    /// The data is a datatype.
    Layout,
    /// Ends the sender's part in an epoch, on a window of two.
    Fence,
    Put(Place),
    Accumulate(Place, Update),
    /// This and the rest, up to `Answer`, are answered.
    Get(Place),
    GetAccumulate(Place, Update),
    /// The data is the new value, and then the one to compare with.
    CompareAndSwap(Place),
    Lock(LockType),
    Unlock(LockType),
    Flush,
    /// `strayed` says that some call of the asker's has missed the attached memory.
    Answer {
        strayed: bool,
    },
}

impl Order {
    pub fn is_answered(self) -> bool {
        !matches!(self, Self::Layout | Self::Fence | Self::Put(_) | Self::Accumulate(..) | Self::Answer { .. })
    }

    pub fn with_message<R>(self, data: Payload, send: impl FnOnce(Active<'_>) -> R) -> R {
        let granule = match self {
            Self::Accumulate(_, update) | Self::GetAccumulate(_, update) => update.unit(),
            _ => 1,
        };
        let mut room = [0; 48];
        send(Active { header: postcard::to_slice(&self, &mut room).expect("every order fits"), data, granule })
    }
}

pub struct Agent {
    rank: u32,
    contexts: Contexts,
    /// By target: how many answers have come whole. Written only by the handler.
    answered: Box<[AtomicU32]>,
    /// How many [`Order::Fence`]s have come. Written only by the handler.
    fences: AtomicU32,
    state: Mutex<State>,
}

#[derive(Default)]
struct State {
    conversations: FxHashMap<u32, Conversation>,
    /// For a dynamic window: each attached region's size, by its base.
    attached: Option<BTreeMap<usize, usize>>,
    /// The lock on this rank's memory: its type and how many hold it, and who waits for it.
    held: Option<(LockType, u32)>,
    waiting: VecDeque<(Asker, u32, LockType)>,
    /// A target that has said that one of this rank's calls strayed.
    missed: Option<u32>,
}

#[derive(Default)]
struct Conversation {
    /// Where the answers that this rank awaits go.
    destinations: VecDeque<Buffer>,
    layout: Option<Datatype>,
    /// A layout, or the values from before an update, as its fragments come.
    gathered: Vec<u8>,
    strayed: bool,
}

impl Agent {
    pub fn install(channel: &Channel, is_dynamic: bool) -> Arc<Self> {
        let agent = Arc::new(Self {
            rank: channel.rank(),
            contexts: channel.contexts().clone(),
            answered: (0..channel.size()).map(|_| AtomicU32::new(0)).collect(),
            fences: AtomicU32::new(0),
            state: Mutex::new(State { attached: is_dynamic.then(BTreeMap::new), ..State::default() }),
        });
        channel.set_handler(agent.clone());
        agent
    }

    /// To be called before each order that is answered, in the same order.
    pub fn expect_answer(&self, target: u32, into: Buffer) {
        lock(&self.state).conversations.entry(target).or_default().destinations.push_back(into);
    }

    /// Whether the target has answered this many orders.
    #[inline]
    pub fn has_answered(&self, target: usize, asked: u32) -> bool {
        self.answered[target].load(Acquire).wrapping_sub(asked).cast_signed() >= 0
    }

    pub fn has_seen_fences(&self, count: u32) -> bool {
        self.fences.load(Acquire).wrapping_sub(count).cast_signed() >= 0
    }

    /// Fails, once, if an answer has told of a call that strayed.
    pub fn check_for_strays(&self) -> Result<()> {
        match lock(&self.state).missed.take() {
            Some(target) => bail!(RmaRange, "a call has missed the memory that rank {target} has attached"),
            None => Ok(()),
        }
    }

    pub fn attach(&self, base: usize, size: usize) -> Result<()> {
        let mut state = lock(&self.state);
        let attached = state.attached.as_mut().expect("the window is dynamic");
        let last = attached.range(..base.saturating_add(size)).next_back();
        let overlaps = size > 0 && last.is_some_and(|(start, length)| *length > 0 && start + length > base);
        ensure!(!overlaps, RmaAttach, "the {size} bytes at {base:#x} overlap memory that is attached already");
        let known = attached.entry(base).or_default();
        *known = size.max(*known);
        Ok(())
    }

    pub fn detach(&self, base: usize) -> Result<()> {
        let removed = lock(&self.state).attached.as_mut().and_then(|attached| attached.remove(&base));
        ensure!(removed.is_some(), Arg, "base is {base:#x}, where no memory is attached");
        Ok(())
    }

    fn answer(&self, replier: &mut Replier<'_>, asker: Asker, to: u32, strayed: bool, data: Payload) {
        Order::Answer { strayed }.with_message(data, |it| replier.answer(asker, self.contexts.of(to), self.rank, it));
    }
}

fn nothing() -> Payload {
    Payload::Borrowed(Buffer::empty())
}

impl Handler for Agent {
    fn handle(&self, message: ActiveMessage<'_>, replier: &mut Replier<'_>) {
        let ActiveMessage { source, offset, data, is_last, .. } = message;
        let order = postcard::from_bytes(message.header).expect("only orders are sent to a window");
        let state = &mut *lock(&self.state);
        let conversation = state.conversations.entry(source).or_default();
        let mut locate = |place| conversation.locate(place, state.attached.as_ref());
        let answer = match order {
            Order::Put(place) => return locate(place).into_iter().for_each(|target| store(&target, offset, data)),
            Order::Accumulate(place, update) => {
                return locate(place).into_iter().for_each(|target| update.apply(&target, offset, data));
            }
            Order::Get(place) => locate(place).map(Payload::Borrowed),
            Order::GetAccumulate(place, update) => locate(place).map(|target| {
                conversation.gather(&target, if is_last { target.len() } else { offset + data.len() });
                update.apply(&target, offset, data);
                Payload::Owned(if is_last { std::mem::take(&mut conversation.gathered) } else { Vec::new() })
            }),
            Order::CompareAndSwap(place) => {
                locate(place).map(|target| Payload::Owned(swap_if_equal(&target, data)[..target.len()].to_vec()))
            }
            Order::Flush | Order::Unlock(_) => None,
            Order::Fence => return self.fences.store(self.fences.load(Relaxed).wrapping_add(1), Release),
            Order::Layout => return conversation.take_layout(data, is_last),
            Order::Lock(kind) => {
                state.waiting.push_back((replier.asker(), source, kind));
                return state.grant(|asker, to| self.answer(replier, asker, to, false, nothing()));
            }
            Order::Answer { strayed } => {
                store(conversation.destinations.front().expect("an answer was asked for"), offset, data);
                state.missed = state.missed.or(strayed.then_some(source));
                if is_last {
                    conversation.destinations.pop_front();
                    let answered = &self.answered[source as usize];
                    answered.store(answered.load(Relaxed).wrapping_add(1), Release);
                }
                return;
            }
        };
        if is_last {
            let strayed = std::mem::take(&mut conversation.strayed);
            self.answer(replier, replier.asker(), source, strayed, answer.unwrap_or_else(nothing));
        }
        if let Order::Unlock(kind) = order {
            state.held = state.held.filter(|&(_, holders)| holders > 1).map(|(_, holders)| (kind, holders - 1));
            state.grant(|asker, to| self.answer(replier, asker, to, false, nothing()));
        }
    }
}

impl State {
    /// Gives the lock to all who can have it now, oldest first.
    fn grant(&mut self, mut tell: impl FnMut(Asker, u32)) {
        self.waiting.retain(|&(asker, rank, kind)| {
            self.held = match (self.held, kind) {
                (None, _) => Some((kind, 1)),
                (Some((LockType::Shared, holders)), LockType::Shared) => Some((kind, holders + 1)),
                _ => return true,
            };
            tell(asker, rank);
            false
        });
    }
}

impl Conversation {
    fn take_layout(&mut self, data: &[u8], is_last: bool) {
        self.gathered.extend_from_slice(data);
        if is_last {
            let layout = Datatype::from_bytes(&std::mem::take(&mut self.gathered));
            self.layout = Some(layout.expect("the origin has made the same datatype"));
        }
    }

    /// Extends the gathered values to the target's first `length` packed bytes.
    fn gather(&mut self, target: &Buffer, length: usize) {
        let start = self.gathered.len();
        self.gathered.resize(length, 0);
        // SAFETY: the origin has checked that the target is this long, and the vector has just been made so.
        unsafe { target.pack(start, self.gathered.as_mut_ptr().add(start), length - start) };
    }

    /// The origin has checked the range unless the window is dynamic.
    fn locate(&mut self, place: Place, attached: Option<&BTreeMap<usize, usize>>) -> Option<Buffer> {
        let layout = place.has_gaps.then(|| self.layout.as_ref().expect("the layout came first"));
        let address = place.address as usize;
        if let Some(attached) = attached {
            let is_attached = |start: usize, length: usize| {
                let mut reached = start;
                while reached - start < length {
                    match attached.range(..=reached).next_back() {
                        Some((base, size)) if base + size > reached => reached = base + size,
                        _ => return false,
                    }
                }
                true
            };
            let is_whole = layout.map_or_else(
                || is_attached(address, place.count),
                |layout| {
                    let mut runs = layout.runs(0, place.count * layout.size());
                    runs.all(|(displacement, length)| is_attached(address.wrapping_add_signed(displacement), length))
                },
            );
            self.strayed |= !is_whole;
            is_whole.then_some(())?;
        }
        let base = std::ptr::with_exposed_provenance_mut(address);
        // SAFETY: the range lies in the window, which the application keeps valid.
        Some(unsafe {
            layout.map_or_else(|| Buffer::contiguous(base, place.count), |it| Buffer::typed(base, place.count, it))
        })
    }
}
