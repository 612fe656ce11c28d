//! Names the program's calls, and tells the launcher of them.

use rustc_hash::{FxHashMap, FxHashSet};
use tern_pmi::Site;
use tern_pmi::observation::{Finding, Observation, Origin};
use tern_runtime::Process;

/// A call in the program.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct Place {
    pub call: &'static str,
    caller: usize,
}

#[derive(Default)]
pub struct Reporter {
    /// Filled in when a caller is first seen, since its library may be unloaded later.
    callers: FxHashMap<usize, Caller>,
    told: FxHashSet<(Place, Option<Place>, &'static str)>,
}

struct Caller {
    site: Option<Site>,
    /// Whether it is one of Tern's own libraries, such as the Fortran one.
    is_binding: bool,
}

pub fn tell(observation: Observation) {
    if let Ok(process) = Process::current() {
        process.client().observe(observation);
    }
}

impl Reporter {
    fn caller(&mut self, address: usize) -> &Caller {
        self.callers
            .entry(address)
            .or_insert_with(|| Caller { site: Site::of_return(address), is_binding: tern_pmi::is_terns(address) })
    }

    /// For the current call.
    pub fn place(&mut self, call: &'static str, mut caller: usize) -> Place {
        if self.caller(caller).is_binding {
            caller = tern_pmi::applications_caller().unwrap_or(caller);
            self.caller(caller);
        }
        Place { call, caller }
    }

    pub fn origin(&mut self, place: Place) -> Origin {
        Origin { call: place.call.into(), site: self.caller(place.caller).site.clone() }
    }

    /// Each kind of finding is told once for each place.
    pub fn find(&mut self, place: Place, kind: &'static str, detail: &str, other: Option<Place>) {
        if self.told.insert((place, other, kind)) {
            let (origin, other) = (self.origin(place), other.map(|other| self.origin(other)));
            tell(Observation::Finding(Finding { origin, text: format!("{kind}{detail}"), other }));
        }
    }

    pub fn remark(&mut self, place: Place, text: &'static str) {
        if self.told.insert((place, None, text)) {
            tell(Observation::Remark(self.origin(place), text.into()));
        }
    }
}
