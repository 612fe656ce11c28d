//! A ring of one-line slots, with a ring of bytes for the payloads that do not fit in their slot.

use std::cell::Cell;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};

use tern_system::cache::{LINE, prefetch, prefetch_for_writing};
use tern_system::sync::{AtomicU32, AtomicU64, Padded, UnsafeCell};

use crate::frame::{Control, Label};

/// A store to a line that another core has read waits for that core, and only a few can wait at once. So a producer
/// claims lines this many slots ahead, and a consumer that has fallen behind fetches as far (`stream:8`).
const CLAIMED_AHEAD: u32 = 6;
const FETCHED_AHEAD: u32 = 6;
/// A pair uses its slots in an order that the consumer's processor cannot guess, or that would fetch the lines which
/// the producer has claimed. Any odd step visits them all.
const SCATTER: u32 = 67;
/// `memcpy` writes longer payloads with string instructions, which need no claim.
const LONGEST_CLAIMED: usize = 2 << 10;

/// Producers write `tail`, if there are several; the consumer writes `head`. Both hold a [`Position`].
#[derive(Default)]
#[repr(C)]
pub struct Ends {
    tail: Padded<AtomicU64>,
    head: Padded<AtomicU64>,
}

/// Written only by the producer that reserved it.
#[derive(Default)]
#[repr(C, align(64))]
pub struct Slot {
    /// The count of slots up to and including this one, once it is committed.
    stamp: AtomicU32,
    body: UnsafeCell<Body>,
}

#[derive(Default)]
#[repr(C)]
struct Body {
    control: Control,
    word: u32,
    length: u32,
    key: [u32; 2],
    /// A short payload. In an inbox the last three words name the sender.
    words: [u32; 10],
}

/// Wrapping counts of the slots and bytes that have been used.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
struct Position {
    slots: u32,
    bytes: u32,
}

impl Position {
    #[inline(always)]
    fn from_word(word: u64) -> Self {
        Self { slots: word as u32, bytes: (word >> 32) as u32 }
    }

    #[inline(always)]
    fn word(self) -> u64 {
        u64::from(self.slots) | u64::from(self.bytes) << 32
    }
}

/// Where a ring lies. `INLINE` is the longest payload that its slots hold.
#[derive(Clone, Copy)]
pub struct Ring<const INLINE: usize> {
    ends: *const Ends,
    slots: *const Slot,
    bytes: *mut u8,
    slot_mask: u32,
    byte_mask: u32,
}

pub const PAIR_INLINE: usize = 40;
pub const INBOX_INLINE: usize = 28;

impl<const INLINE: usize> Ring<INLINE> {
    /// # Safety
    /// The memory must outlive every producer and consumer made from the ring, and be used by those alone: one
    /// consumer, and either one producer or any number that call only `send_shared`.
    pub unsafe fn new(ends: *const Ends, slots: *const [Slot], bytes: *mut [u8]) -> Self {
        assert!(slots.len().is_power_of_two() && bytes.len().is_power_of_two());
        let (slot_mask, byte_mask) = (slots.len() as u32 - 1, bytes.len() as u32 - 1);
        Self { ends, slots: slots.cast(), bytes: bytes.cast(), slot_mask, byte_mask }
    }

    /// An empty ring takes a payload of this length wherever its position is.
    #[inline(always)]
    pub fn longest_payload(&self) -> usize {
        (self.byte_mask as usize).div_ceil(2)
    }

    #[inline(always)]
    fn ends<'a>(&self) -> &'a Ends {
        // SAFETY: by the contract of `new`.
        unsafe { &*self.ends }
    }

    #[inline(always)]
    fn slot<'a>(&self, count: u32) -> &'a Slot {
        let index = if INLINE == PAIR_INLINE { count.wrapping_mul(SCATTER) } else { count };
        // SAFETY: the mask keeps the index within the slots given to `new`.
        unsafe { &*self.slots.add((index & self.slot_mask) as usize) }
    }

    /// Where a payload that follows `tail` starts, and the tail after it. A payload never wraps.
    #[inline(always)]
    fn place(&self, tail: Position, length: usize) -> (u32, Position) {
        let slots = tail.slots.wrapping_add(1);
        if length <= INLINE {
            return (tail.bytes, Position { slots, bytes: tail.bytes });
        }
        let rounded = (length as u32).next_multiple_of(LINE as u32);
        let wraps = (tail.bytes & self.byte_mask) + rounded - 1 > self.byte_mask;
        let start = if wraps { (tail.bytes | self.byte_mask).wrapping_add(1) } else { tail.bytes };
        (start, Position { slots, bytes: start.wrapping_add(rounded) })
    }

    /// Visits each line of the payload that follows `position`, on the guess that it is as long as the last.
    #[inline(always)]
    fn for_next_payload(&self, position: Position, length: usize, visit: impl Fn(*const u8)) {
        let start = self.bytes.wrapping_add((self.place(position, length).0 & self.byte_mask) as usize);
        (0..length).step_by(LINE).for_each(|offset| visit(start.wrapping_add(offset)));
    }

    #[inline(always)]
    fn holds(&self, head: Position, tail: Position) -> bool {
        tail.slots.wrapping_sub(head.slots) <= self.slot_mask + 1
            && tail.bytes.wrapping_sub(head.bytes) <= self.byte_mask + 1
    }

    #[inline(always)]
    fn head(&self) -> Position {
        // Pairs with the release in `Consumer::release`: the consumer has finished reading up to here.
        Position::from_word(self.ends().head.load(Acquire))
    }

    #[inline(always)]
    fn payload(&self, body: *mut Body, start: u32, length: usize) -> *mut u8 {
        if length <= INLINE {
            body.wrapping_byte_add(std::mem::offset_of!(Body, words)).cast()
        } else {
            self.bytes.wrapping_add((start & self.byte_mask) as usize)
        }
    }
}

pub struct Producer<const INLINE: usize> {
    ring: Ring<INLINE>,
    tail: Position,
    /// The head as last read, so that the consumer's line is fetched only when the ring looks full.
    head: Position,
}

/// Who has written to an inbox.
pub type Sender = [u32; 3];

/// What goes into a slot.
#[derive(Clone, Copy)]
pub struct Heading {
    pub control: Control,
    pub label: Label,
    pub length: usize,
}

impl<const INLINE: usize> Producer<INLINE> {
    pub fn new(ring: Ring<INLINE>) -> Self {
        Self { ring, tail: Position::default(), head: Position::default() }
    }

    #[inline(always)]
    pub fn ring(&self) -> &Ring<INLINE> {
        &self.ring
    }

    #[inline(always)]
    fn has_room_up_to(&mut self, tail: Position) -> bool {
        self.ring.holds(self.head, tail) || {
            self.head = self.ring.head();
            self.ring.holds(self.head, tail)
        }
    }

    /// The slot is written last, because the consumer keeps taking its line away until then.
    #[inline(always)]
    fn write(
        &mut self,
        (start, tail): (u32, Position),
        heading: Heading,
        sender: Option<Sender>,
        fill: impl FnOnce(*mut u8),
    ) {
        self.tail = tail;
        let slot = self.ring.slot(tail.slots.wrapping_sub(1));
        slot.body.with_mut(
            #[inline(always)]
            |body| {
                fill(self.ring.payload(body, start, heading.length));
                // SAFETY: the slot is reserved for this producer, and the consumer has released it.
                let fields = unsafe { &mut *body };
                (fields.control, fields.word, fields.length) =
                    (heading.control, heading.label.word, heading.length as u32);
                // SAFETY: the field has room for it.
                unsafe { fields.key.as_mut_ptr().cast::<u64>().write_unaligned(heading.label.key) };
                if let Some(sender) = sender {
                    fields.words[7..].copy_from_slice(&sender);
                }
            },
        );
        // Pairs with the acquire in `has_frame`.
        slot.stamp.store(tail.slots, Release);
    }
}

impl Producer<PAIR_INLINE> {
    /// Sends the payload that `fill` writes, or returns false if there is no room.
    #[inline(always)]
    pub fn send(&mut self, heading: Heading, fill: impl FnOnce(*mut u8)) -> bool {
        let (start, tail) = self.ring.place(self.tail, heading.length);
        if !self.has_room_up_to(tail) {
            return false;
        }
        self.write((start, tail), heading, None, fill);
        prefetch_for_writing(self.ring.slot(tail.slots.wrapping_add(CLAIMED_AHEAD)));
        if (PAIR_INLINE + 1..=LONGEST_CLAIMED).contains(&heading.length) {
            self.ring.for_next_payload(tail, heading.length, prefetch_for_writing);
        }
        true
    }
}

impl Producer<INBOX_INLINE> {
    /// Sends the payload that `fill` writes, or returns false if there is no room. Later frames wait behind it.
    pub fn send_shared(&mut self, heading: Heading, sender: Sender, fill: impl FnOnce(*mut u8)) -> bool {
        let shared_tail = &self.ring.ends().tail;
        let mut seen = shared_tail.load(Relaxed);
        loop {
            if Position::from_word(seen) != self.tail {
                // Others have sent since, perhaps so much that the old head would look recent.
                self.head = self.ring.head();
            }
            let (start, tail) = self.ring.place(Position::from_word(seen), heading.length);
            if !self.has_room_up_to(tail) {
                return false;
            }
            match shared_tail.compare_exchange(seen, tail.word(), Relaxed, Relaxed) {
                Ok(_) => break self.write((start, tail), heading, Some(sender), fill),
                Err(moved) => seen = moved,
            }
        }
        prefetch_for_writing(self.ring.slot(self.tail.slots.wrapping_add(CLAIMED_AHEAD)));
        true
    }
}

pub struct Consumer<const INLINE: usize> {
    ring: Ring<INLINE>,
    head: Position,
    /// How many frames in a row were there when first looked for.
    streak: Cell<u32>,
}

impl<const INLINE: usize> Consumer<INLINE> {
    pub fn new(ring: Ring<INLINE>) -> Self {
        Self { ring, head: Position::default(), streak: Cell::new(0) }
    }

    #[inline(always)]
    fn read<R>(&self, read: impl FnOnce(&Body, *mut Body) -> R) -> R {
        // SAFETY: callers have seen the slot's stamp, and its producer writes no more until the release.
        self.ring.slot(self.head.slots).body.with(
            #[inline(always)]
            |body| read(unsafe { &*body }, body.cast_mut()),
        )
    }

    #[inline(always)]
    pub fn has_frame(&self) -> bool {
        // Pairs with the release in `Producer::write`.
        let has_frame = self.ring.slot(self.head.slots).stamp.load(Acquire) == self.head.slots.wrapping_add(1);
        if !has_frame {
            self.streak.set(0);
        }
        has_frame
    }

    /// The oldest frame's heading and payload.
    #[inline(always)]
    pub fn peek(&self) -> Option<(Heading, *const u8)> {
        if !self.has_frame() {
            return None;
        }
        Some(self.read(
            #[inline(always)]
            |fields, body| {
                // SAFETY: the field has that many bytes.
                let key = unsafe { fields.key.as_ptr().cast::<u64>().read_unaligned() };
                let label = Label { word: fields.word, key };
                let heading = Heading { control: fields.control, label, length: fields.length as usize };
                let start = self.ring.place(self.head, heading.length).0;
                (heading, self.ring.payload(body, start, heading.length).cast_const())
            },
        ))
    }

    /// Frees the frame that `peek` gave, whose payload had this length.
    #[inline(always)]
    pub fn release(&mut self, length: usize) {
        self.head = self.ring.place(self.head, length).1;
        self.ring.ends().head.store(self.head.word(), Release);
        let streak = self.streak.replace(self.streak.get().saturating_add(1));
        let fetch = |ahead| prefetch(self.ring.slot(self.head.slots.wrapping_add(ahead)));
        match streak {
            0 => {}
            1 => (1..FETCHED_AHEAD + 1).for_each(fetch),
            _ => fetch(FETCHED_AHEAD),
        }
    }
}

impl Consumer<INBOX_INLINE> {
    /// Who sent the frame that `peek` gave.
    pub fn sender(&self) -> Sender {
        self.read(|fields, _| [fields.words[7], fields.words[8], fields.words[9]])
    }

    /// Whether nothing is reserved, let alone committed.
    pub fn is_empty(&self) -> bool {
        self.ring.ends().tail.load(Relaxed) == self.head.word()
    }
}

#[cfg(all(test, loom))]
mod model {
    use super::*;

    /// Two slots, so that three frames make a producer wait for the consumer and reuse a slot.
    fn small_ring<const INLINE: usize>() -> Ring<INLINE> {
        let slots: Box<[Slot]> = Box::new([Slot::default(), Slot::default()]);
        let bytes = vec![0_u8; 128].into_boxed_slice();
        // SAFETY: the memory is never freed, and each test keeps to the roles that `new` asks for.
        unsafe { Ring::new(Box::into_raw(Box::default()), Box::into_raw(slots), Box::into_raw(bytes)) }
    }

    fn heading(number: u32) -> Heading {
        Heading { control: Control::default(), label: Label { word: number, key: 0 }, length: 0 }
    }

    fn retry<T>(mut attempt: impl FnMut() -> Option<T>) -> T {
        loop {
            match attempt() {
                Some(done) => return done,
                None => loom::thread::yield_now(),
            }
        }
    }

    fn take<const INLINE: usize>(consumer: &mut Consumer<INLINE>) -> u32 {
        let (heading, _) = retry(|| consumer.peek());
        consumer.release(heading.length);
        heading.label.word
    }

    #[test]
    fn a_pair_ring_delivers_in_order_across_a_wrap() {
        loom::model(|| {
            let ring = small_ring::<PAIR_INLINE>();
            let sender = loom::thread::spawn(move || {
                let mut producer = Producer::new(ring);
                (0..3).for_each(|number| retry(|| producer.send(heading(number), |_| {}).then_some(())));
            });
            let mut consumer = Consumer::new(ring);
            assert_eq!([(); 3].map(|()| take(&mut consumer)), [0, 1, 2]);
            sender.join().unwrap();
        });
    }

    #[test]
    fn an_inbox_takes_two_senders_at_once() {
        let mut model = loom::model::Builder::new();
        model.preemption_bound = Some(2);
        model.check(|| {
            let ring = small_ring::<INBOX_INLINE>();
            let send = move |number| {
                retry(|| Producer::new(ring).send_shared(heading(number), [0; 3], |_| {}).then_some(()));
            };
            let other = loom::thread::spawn(move || send(7));
            let mut consumer = Consumer::new(ring);
            send(0);
            let first = take(&mut consumer);
            send(1);
            let mut taken = vec![first, take(&mut consumer), take(&mut consumer)];
            other.join().unwrap();
            taken.remove(taken.iter().position(|&number| number == 7).unwrap());
            assert_eq!(taken, [0, 1]);
        });
    }
}
