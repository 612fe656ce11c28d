//! The queues of posted receives and of unexpected messages.
//!
//! Most matches are among the few oldest entries, so those are simply looked at. Anything deeper is found through a
//! hash index that is built on demand. Each entry is indexed once, so a match costs O(1), amortised, at any depth.

use rustc_hash::FxHashMap;

const ANY: u32 = u32::MAX;
const LOOKED_AT: usize = 8;
const NONE: u32 = u32::MAX;

/// A source and a tag, either of which may be a wildcard.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Pattern(pub(crate) u64);

/// The bits that each of the four shapes of pattern ignores.
const SHAPES: [u64; 4] = [0, ANY as u64, (ANY as u64) << 32, u64::MAX];

impl Pattern {
    #[inline(always)]
    pub fn new(source: Option<u32>, tag: Option<u32>) -> Self {
        Self::exact(source.unwrap_or(ANY), tag.unwrap_or(ANY))
    }

    #[inline(always)]
    pub fn exact(source: u32, tag: u32) -> Self {
        Self(u64::from(source) | u64::from(tag) << 32)
    }

    #[inline(always)]
    pub(crate) fn source(self) -> u32 {
        self.0 as u32
    }

    #[inline(always)]
    pub(crate) fn tag(self) -> u32 {
        (self.0 >> 32) as u32
    }

    #[inline(always)]
    fn shape(self) -> usize {
        usize::from(self.source() == ANY) | usize::from(self.tag() == ANY) << 1
    }

    #[inline(always)]
    fn widened(self, shape: usize) -> Self {
        Self(self.0 | SHAPES[shape])
    }

    #[inline(always)]
    pub(crate) fn accepts(self, envelope: Self) -> bool {
        self == envelope || self == envelope.widened(self.shape())
    }
}

/// Entries in order of arrival. A removed one leaves a hole until holes are the great majority.
pub struct Queue<T> {
    entries: Vec<(Pattern, Option<T>)>,
    /// No entry before this is live.
    first: usize,
    live: usize,
    /// One for each shape.
    indexes: Option<Box<[Index; 4]>>,
    is_indexed: bool,
}

/// Chains of the entries whose patterns are equal once they are widened to one shape.
#[derive(Default)]
struct Index {
    ends: FxHashMap<Pattern, (u32, u32)>,
    /// Has an element for each entry that is indexed so far.
    next: Vec<u32>,
}

impl<T> Default for Queue<T> {
    fn default() -> Self {
        Self { entries: Vec::new(), first: 0, live: 0, indexes: None, is_indexed: false }
    }
}

impl<T> Queue<T> {
    #[inline(always)]
    pub fn is_empty(&self) -> bool {
        self.live == 0
    }

    #[inline(always)]
    pub fn push(&mut self, pattern: Pattern, value: T) {
        if self.entries.len() >= self.entries.capacity() {
            self.make_room();
        }
        self.entries.push((pattern, Some(value)));
        self.live += 1;
    }

    /// Pushes only if that needs no memory.
    #[inline(always)]
    pub fn push_within_capacity(&mut self, pattern: Pattern, value: T) -> bool {
        let has_room = self.entries.len() < self.entries.capacity();
        if has_room {
            self.push(pattern, value);
        }
        has_room
    }

    /// In a queue of receives, the oldest, if it accepts `envelope`.
    #[inline(always)]
    pub fn oldest_if(&self, envelope: Pattern) -> Option<&T> {
        self.entries.get(self.first).filter(|(wanted, _)| wanted.accepts(envelope))?.1.as_ref()
    }

    #[inline(always)]
    pub fn remove_oldest(&mut self) {
        self.remove(self.first);
    }

    #[inline(never)]
    fn make_room(&mut self) {
        if self.live < self.entries.len() / 2 {
            self.entries.retain(|(_, value)| value.is_some());
            self.restart();
        }
    }

    #[inline(always)]
    fn restart(&mut self) {
        self.first = 0;
        if self.is_indexed {
            self.clear_indexes();
        }
    }

    #[inline(never)]
    fn clear_indexes(&mut self) {
        self.indexes.iter_mut().for_each(|indexes| indexes.iter_mut().for_each(Index::clear));
        self.is_indexed = false;
    }

    pub fn get(&self, position: usize) -> (Pattern, &T) {
        let (pattern, value) = &self.entries[position];
        (*pattern, value.as_ref().expect("the position is a live entry's"))
    }

    #[inline(always)]
    pub fn remove(&mut self, position: usize) -> (Pattern, T) {
        let (pattern, value) = &mut self.entries[position];
        let removed = (*pattern, value.take().expect("the position is a live entry's"));
        self.live -= 1;
        if self.live == 0 {
            // SAFETY: shortening is always sound, and every value has been taken, so nothing leaks.
            unsafe { self.entries.set_len(0) };
            self.restart();
        } else if position == self.first {
            self.first += 1;
            while self.entries[self.first].1.is_none() {
                self.first += 1;
            }
        }
        removed
    }

    /// Searches by value, for cancelling.
    pub fn position(&self, wanted: impl Fn(&T) -> bool) -> Option<usize> {
        (self.first..self.entries.len()).find(|&position| self.entries[position].1.as_ref().is_some_and(&wanted))
    }

    pub fn iter(&self) -> impl Iterator<Item = (Pattern, &T)> {
        self.entries[self.first..].iter().filter_map(|(pattern, value)| Some((*pattern, value.as_ref()?)))
    }

    pub fn into_entries(self) -> impl Iterator<Item = (Pattern, T)> {
        self.entries.into_iter().filter_map(|(pattern, value)| Some((pattern, value?)))
    }

    /// In a queue of messages, the oldest that `wanted` accepts.
    #[inline(always)]
    pub fn find_message(&mut self, wanted: Pattern) -> Option<usize> {
        self.find(|envelope| wanted.accepts(envelope), |queue| queue.look_up(wanted.shape(), wanted))
    }

    /// In a queue of receives, the oldest that accepts `envelope`.
    #[inline(always)]
    pub fn find_receive(&mut self, envelope: Pattern) -> Option<usize> {
        self.find(|wanted| wanted.accepts(envelope), |queue| queue.look_up_every_shape(envelope))
    }

    #[inline(always)]
    fn find(
        &mut self,
        fits: impl Fn(Pattern) -> bool,
        deeper: impl FnOnce(&mut Self) -> Option<usize>,
    ) -> Option<usize> {
        for position in self.first..self.first + LOOKED_AT {
            let (pattern, value) = self.entries.get(position)?;
            if fits(*pattern) && value.is_some() {
                return Some(position);
            }
        }
        deeper(self)
    }

    #[inline(never)]
    fn look_up_every_shape(&mut self, envelope: Pattern) -> Option<usize> {
        (0..SHAPES.len()).filter_map(|shape| self.look_up(0, envelope.widened(shape))).min()
    }

    /// The oldest live entry whose pattern, widened to `shape`, is `key`.
    #[inline(never)]
    fn look_up(&mut self, shape: usize, key: Pattern) -> Option<usize> {
        self.is_indexed = true;
        let index = &mut self.indexes.get_or_insert_default()[shape];
        for (pattern, value) in &self.entries[index.next.len()..] {
            index.append(value.is_some().then(|| pattern.widened(shape)));
        }
        let (oldest, _) = index.ends.get_mut(&key)?;
        while *oldest != NONE && self.entries[*oldest as usize].1.is_none() {
            *oldest = index.next[*oldest as usize];
        }
        (*oldest != NONE).then_some(*oldest as usize)
    }
}

impl Index {
    #[inline(always)]
    fn append(&mut self, key: Option<Pattern>) {
        let position = self.next.len() as u32;
        self.next.push(NONE);
        if let Some(key) = key {
            let (oldest, newest) = self.ends.entry(key).or_insert((NONE, NONE));
            match *oldest {
                NONE => *oldest = position,
                _ => self.next[*newest as usize] = position,
            }
            *newest = position;
        }
    }

    #[inline(always)]
    fn clear(&mut self) {
        if !self.next.is_empty() {
            // Clearing costs as much as the table is large, so it must not stay large after one burst.
            self.ends.shrink_to(4 * self.next.len());
            self.ends.clear();
            self.next.clear();
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Runs a queue beside a plain list that is scanned.
    fn agrees_with_a_scan(holds_receives: bool) {
        for seed in 0..200 {
            let mut random = fastrand::Rng::with_seed(seed);
            let (mut queue, mut list) = (Queue::default(), Vec::new());
            let (span, growth) = (random.u32(1..12), random.u32(30..70));
            for number in 0..2000 {
                let pushing = random.u32(0..100) < growth;
                let mut field =
                    || Some(random.u32(0..span)).filter(|_| pushing != holds_receives || random.u8(..4) > 0);
                let pattern = Pattern::new(field(), field());
                if pushing {
                    queue.push(pattern, number);
                    list.push((pattern, number));
                    continue;
                }
                let fits = |held: Pattern| if holds_receives { held.accepts(pattern) } else { pattern.accepts(held) };
                let expected = list.iter().position(|&(held, _)| fits(held)).map(|position| list.remove(position));
                let found = if holds_receives { queue.find_receive(pattern) } else { queue.find_message(pattern) };
                assert_eq!(found.map(|position| queue.remove(position)), expected, "seed {seed}");
            }
        }
    }

    #[test]
    fn the_oldest_fitting_receive_is_found() {
        agrees_with_a_scan(true);
    }

    #[test]
    fn the_oldest_fitting_message_is_found() {
        agrees_with_a_scan(false);
    }

    #[test]
    fn one_old_entry_does_not_keep_the_holes_behind_it() {
        let mut queue = Queue::default();
        queue.push(Pattern::exact(0, 0), ());
        for tag in 1..100_000 {
            queue.push(Pattern::exact(0, tag), ());
            let position = queue.find_message(Pattern::exact(0, tag)).unwrap();
            queue.remove(position);
        }
        assert!(queue.entries.capacity() < 64);
    }
}
