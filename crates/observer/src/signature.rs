//! Type signatures, in a form that can be compared in another process.

use std::hash::{Hash, Hasher};

use rustc_hash::FxHasher;
use tern_datatype::{Datatype, Named};
use tern_error::ensure;
use tern_pmi::observation::Signature;

const STRETCHES_SHOWN: usize = 3;

/// That of the first `bytes` of packed data. `None` if it may match any.
pub fn signature(datatype: &Datatype, bytes: usize) -> Option<Signature> {
    let (mut hasher, mut shown, mut stretches) = (FxHasher::default(), Vec::new(), 0);
    let mut close = |(named, count): (Named, usize)| {
        (named.name(), count).hash(&mut hasher);
        stretches += 1;
        shown.extend((stretches <= STRETCHES_SHOWN).then(|| format!("{count} {}", named.name())));
    };
    let (mut open, mut left, mut is_packed) = (None::<(Named, usize)>, bytes, false);
    // The error only ends the walk.
    _ = datatype.visit_signature(bytes.div_ceil(datatype.size().max(1)), &mut |named, count| {
        ensure!(left > 0, Other, "the data has ended");
        let count = count.min(left.div_ceil(named.size()));
        left = left.saturating_sub(count * named.size());
        is_packed |= named == Named::Packed;
        match &mut open {
            Some((same, sum)) if *same == named => *sum += count,
            _ => open.replace((named, count)).into_iter().for_each(&mut close),
        }
        Ok(())
    });
    open.into_iter().for_each(close);
    let text = match stretches {
        0 => "no data".into(),
        1..=STRETCHES_SHOWN => shown.join(" + "),
        _ => shown.join(" + ") + " + ...",
    };
    (!is_packed).then(|| Signature { hash: hasher.finish(), bytes, text })
}
