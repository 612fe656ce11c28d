//! The cache's entries, by exact range, by address and by age.

use std::collections::BTreeMap;
use std::ops::Range;

use rustc_hash::FxHashMap;

use crate::Access;

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Key {
    pub bytes: Range<usize>,
    pub access: Access,
}

/// The logarithm of a length, and an access. Entries on one shelf never overlap, so that a search of it is one descent.
/// Yet a buffer can be cached beside its halves.
type Shelf = (u32, Access);

impl Key {
    fn shelf(&self) -> Shelf {
        (self.bytes.len().ilog2(), self.access)
    }
}

struct Entry<T> {
    value: T,
    /// When it was last used, and where it stands in `by_age`. A use leaves it there, so that a hit moves nothing.
    used: u64,
    listed: u64,
}

pub struct Entries<T> {
    by_key: FxHashMap<Key, Entry<T>>,
    /// Each entry's end, by its start.
    shelves: BTreeMap<Shelf, BTreeMap<usize, usize>>,
    by_age: BTreeMap<u64, Key>,
    clock: u64,
}

impl<T> Default for Entries<T> {
    fn default() -> Self {
        Self { by_key: FxHashMap::default(), shelves: BTreeMap::new(), by_age: BTreeMap::new(), clock: 0 }
    }
}

fn overlapping(
    (&(_, access), shelf): (&Shelf, &BTreeMap<usize, usize>),
    bytes: Range<usize>,
) -> impl Iterator<Item = Key> {
    let before_end = shelf.range(..bytes.end).rev();
    before_end
        .map(move |(&start, &end)| Key { bytes: start..end, access })
        .take_while(move |it| it.bytes.end > bytes.start)
}

impl<T> Entries<T> {
    /// An entry that serves `wanted`, which counts as a use of it.
    #[inline]
    pub fn find(&mut self, wanted: &Key) -> Option<(Key, &T)> {
        let key = if self.by_key.contains_key(wanted) { wanted.clone() } else { self.find_wider(wanted)? };
        let entry = self.by_key.get_mut(&key)?;
        self.clock += 1;
        entry.used = self.clock;
        Some((key, &entry.value))
    }

    fn find_wider(&self, wanted: &Key) -> Option<Key> {
        let Key { bytes, access: Access::Local } = wanted else { return None };
        let mut at_start =
            self.shelves.range(wanted.shelf()..).flat_map(|it| overlapping(it, bytes.start..bytes.start + 1));
        at_start.find(|key| key.bytes.end >= bytes.end)
    }

    pub fn get(&self, key: &Key) -> Option<&T> {
        self.by_key.get(key).map(|entry| &entry.value)
    }

    /// Removes what cannot stand beside `key`, and returns how many that was.
    pub fn make_way(&mut self, key: &Key) -> usize {
        let shelf = self.shelves.get_key_value(&key.shelf());
        self.remove_all(shelf.into_iter().flat_map(|shelf| overlapping(shelf, key.bytes.clone())).collect())
    }

    /// [`make_way`](Self::make_way) comes first.
    pub fn insert(&mut self, key: Key, value: T) {
        self.clock += 1;
        self.shelves.entry(key.shelf()).or_default().insert(key.bytes.start, key.bytes.end);
        self.by_age.insert(self.clock, key.clone());
        self.by_key.insert(key, Entry { value, used: self.clock, listed: self.clock });
    }

    /// Returns how many that was.
    pub fn remove_overlapping(&mut self, bytes: &Range<usize>) -> usize {
        self.remove_all(self.shelves.iter().flat_map(|shelf| overlapping(shelf, bytes.clone())).collect())
    }

    /// Returns how many were there.
    pub fn remove_all(&mut self, keys: Vec<Key>) -> usize {
        keys.iter().filter_map(|key| self.remove(key)).count()
    }

    fn remove(&mut self, key: &Key) -> Option<T> {
        let entry = self.by_key.remove(key)?;
        self.by_age.remove(&entry.listed);
        let shelf = self.shelves.get_mut(&key.shelf()).expect("every entry is on its shelf");
        shelf.remove(&key.bytes.start);
        if shelf.is_empty() {
            self.shelves.remove(&key.shelf());
        }
        Some(entry.value)
    }

    /// Removes the least recently used of the entries that `is_idle` accepts.
    pub fn remove_oldest(&mut self, is_idle: impl Fn(&T) -> bool) -> Option<T> {
        let mut from = 0;
        loop {
            let (listed, key) = self.by_age.range(from..).next().map(|(&listed, key)| (listed, key.clone()))?;
            let entry = self.by_key.get_mut(&key).expect("only entries are listed");
            if entry.used != listed {
                entry.listed = entry.used;
                self.by_age.remove(&listed);
                self.by_age.insert(entry.listed, key);
            } else if is_idle(&entry.value) {
                return self.remove(&key);
            }
            from = listed + 1;
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The model is a list, oldest first.
    #[test]
    fn entries_behave_as_a_plain_list_does() {
        let (mut random, mut entries, mut list) = (fastrand::Rng::with_seed(1), Entries::default(), Vec::<Key>::new());
        let overlap = |one: &Key, other: &Key| one.bytes.start < other.bytes.end && other.bytes.start < one.bytes.end;
        for _ in 0..50_000 {
            let (start, access) = (random.usize(..200), [Access::Local, Access::RemoteWrite][random.usize(..2)]);
            let (key, before) = (Key { bytes: start..start + random.usize(1..40), access }, list.len());
            let holds = |it: &Key| it.bytes.start <= key.bytes.start && key.bytes.end <= it.bytes.end;
            let serves = |it: &Key| *it == key || access == Access::Local && holds(it);
            match random.u8(..20) {
                0 => {
                    list.retain(|it| !overlap(it, &key));
                    assert_eq!(entries.remove_overlapping(&key.bytes), before - list.len());
                }
                1 => {
                    let is_idle = |it: &Key| it.bytes.start.is_multiple_of(2);
                    assert_eq!(entries.remove_oldest(is_idle), list.iter().position(is_idle).map(|at| list.remove(at)));
                }
                _ => match entries.find(&key) {
                    Some((found, _)) => {
                        assert!(serves(&found));
                        list.remove(list.iter().position(|it| *it == found).unwrap());
                        list.push(found);
                    }
                    None => {
                        assert!(!list.iter().any(serves));
                        list.retain(|it| it.shelf() != key.shelf() || !overlap(it, &key));
                        assert_eq!(entries.make_way(&key), before - list.len());
                        entries.insert(key.clone(), key.clone());
                        list.push(key);
                    }
                },
            }
        }
    }
}
