//! One setting: its declaration, and its value, which comes from the environment on first use.

use std::fmt;
use std::marker::PhantomData;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

/// The values that a setting takes. Each is held as a number: itself, 0 or 1, or an index into the names.
#[derive(Clone, Copy, Debug)]
pub enum Kind {
    /// The least and the greatest.
    Integer(u64, u64),
    Flag,
    Choice(&'static [&'static str]),
    /// Any words, which only the environment can give. Its number is always 0.
    Text,
}

/// Even places mean false, odd ones true.
const FLAG_WORDS: &[&str] = &["off", "on", "0", "1", "no", "yes", "false", "true"];

impl Kind {
    pub fn admits(self, value: u64) -> bool {
        match self {
            Kind::Integer(least, greatest) => (least..=greatest).contains(&value),
            Kind::Flag => value <= 1,
            Kind::Text => false,
            Kind::Choice(names) => value < names.len() as u64,
        }
    }

    /// The words for the values 0, 1 and so on. An integer has none.
    pub fn names(self) -> &'static [&'static str] {
        match self {
            Kind::Integer(..) | Kind::Text => &[],
            Kind::Flag => &FLAG_WORDS[..2],
            Kind::Choice(names) => names,
        }
    }

    /// The value as a user writes it.
    pub fn show(self, value: u64) -> String {
        if matches!(self, Kind::Text) {
            return String::new();
        }
        self.names().get(value as usize).map_or_else(|| value.to_string(), |name| name.to_string())
    }
}

impl fmt::Display for Kind {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Kind::Integer(least, greatest) => write!(formatter, "{least} to {greatest}"),
            Kind::Text => formatter.write_str("text"),
            _ => formatter.write_str(&self.names().join(", ")),
        }
    }
}

/// A setting of any type.
pub struct Declaration {
    pub name: &'static str,
    pub kind: Kind,
    pub default: u64,
    pub meaning: &'static str,
    value: AtomicU64,
}

const UNREAD: u64 = u64::MAX;

impl Declaration {
    pub(super) const fn new(name: &'static str, kind: Kind, default: u64, meaning: &'static str) -> Self {
        Self { name, kind, default, meaning, value: AtomicU64::new(UNREAD) }
    }

    #[inline]
    pub fn value(&self) -> u64 {
        match self.value.load(Relaxed) {
            UNREAD => self.read_environment(),
            value => value,
        }
    }

    /// The value in force, as a user writes it.
    pub fn show(&self) -> String {
        match self.kind {
            Kind::Text => std::env::var(self.name).unwrap_or_default(),
            kind => kind.show(self.value()),
        }
    }

    /// Overrides the environment. Returns false, and changes nothing, if the setting cannot take the value.
    #[must_use]
    pub fn set(&self, value: u64) -> bool {
        let admitted = self.kind.admits(value);
        if admitted {
            self.value.store(value, Relaxed);
        }
        admitted
    }

    /// A bad value counts as the default here; start-up refuses it through [`super::check`].
    #[cold]
    fn read_environment(&self) -> u64 {
        let value = std::env::var(self.name).ok().and_then(|text| self.parse(&text).ok()).unwrap_or(self.default);
        self.value.compare_exchange(UNREAD, value, Relaxed, Relaxed).err().unwrap_or(value)
    }

    pub fn parse(&self, text: &str) -> Result<u64, String> {
        let Self { name, kind, .. } = *self;
        let place_among = |words: &[&str]| match words.iter().position(|word| word.eq_ignore_ascii_case(text)) {
            Some(place) => Ok(place as u64),
            None => {
                let nearest = super::nearest(text, words.iter().copied());
                Err(format!("{name} is \"{text}\", which is none of {kind}; the nearest is {nearest}"))
            }
        };
        match kind {
            _ if text.is_empty() => Ok(self.default),
            Kind::Integer(..) => (text.parse().ok().filter(|&value| kind.admits(value)))
                .ok_or_else(|| format!("{name} is \"{text}\", and must be a whole number from {kind}")),
            Kind::Text => Ok(0),
            Kind::Flag => Ok(place_among(FLAG_WORDS)? % 2),
            Kind::Choice(names) => place_among(names),
        }
    }
}

/// A setting whose value is a `T`.
pub struct Setting<T>(Declaration, PhantomData<T>);

impl<T: Value> Setting<T> {
    pub(super) const fn new(declaration: Declaration) -> Self {
        Self(declaration, PhantomData)
    }

    pub const fn declaration(&self) -> &Declaration {
        &self.0
    }

    #[inline]
    pub fn get(&self) -> T {
        T::decode(self.0.value(), self.0.kind)
    }
}

pub trait Value {
    fn decode(value: u64, kind: Kind) -> Self;
}

macro_rules! values {
    ($($type:ty: |$value:ident, $kind:pat_param| $decoded:expr,)*) => {$(
        impl Value for $type {
            #[inline]
            fn decode($value: u64, $kind: Kind) -> Self {
                $decoded
            }
        }
    )*};
}

values! {
    (): |_value, _| (),
    u64: |value, _| value,
    usize: |value, _| value as usize,
    bool: |value, _| value != 0,
    &'static str: |value, kind| kind.names()[value as usize],
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn words_are_read_in_any_case_and_a_wrong_one_gets_the_nearest() {
        let flag = Declaration::new("FLAG", Kind::Flag, 0, "");
        assert_eq!(["Yes", "0", "off", "TRUE"].map(|word| flag.parse(word).unwrap()), [1, 0, 0, 1]);
        let choice = Declaration::new("CHOICE", Kind::Choice(&["ring", "tree"]), 0, "");
        assert!(choice.parse("tere").unwrap_err().ends_with("the nearest is tree"));
    }

    #[test]
    fn only_an_admitted_value_replaces_the_default() {
        let choice = Setting::<&str>::new(Declaration::new("CHOICE", Kind::Choice(&["ring", "tree"]), 0, ""));
        assert!(!choice.declaration().set(2));
        assert_eq!(choice.get(), "ring");
        assert!(choice.declaration().set(1));
        assert_eq!(choice.get(), "tree");
    }
}
