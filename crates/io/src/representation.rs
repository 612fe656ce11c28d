//! Data representations: how large each basic type is in a file, and how data gets into that form and back.

use std::collections::{BTreeMap, HashMap};
use std::sync::{Arc, Mutex};

use tern_datatype::{Combiner, Datatype, Kind, Named, Typed, external32};
use tern_error::{Result, ensure, error};
use tern_system::sync::lock;

use crate::access::Direction;

/// The application's side of a representation that it has registered.
pub trait Conversion: Send + Sync {
    fn extent(&self, named: Named) -> Result<usize>;

    /// Converts `count` basic elements, which follow the first `position` of `data`, to or from `file`. Gives false if
    /// the application has no function for this direction.
    fn convert(&self, way: Direction, data: &Typed, position: usize, count: usize, file: &mut [u8]) -> Result<bool>;
}

static REGISTERED: Mutex<BTreeMap<String, Arc<dyn Conversion>>> = Mutex::new(BTreeMap::new());

/// Keeps the count of each conversion within an `int`.
const ELEMENTS_AT_ONCE: usize = 1 << 30;

#[derive(Clone)]
pub enum Representation {
    Native,
    External32,
    User(Arc<dyn Conversion>),
}

impl Representation {
    fn predefined(name: &str) -> Option<Self> {
        match name {
            "native" | "internal" => Some(Self::Native),
            "external32" => Some(Self::External32),
            _ => None,
        }
    }

    pub fn forget_registered() {
        *lock(&REGISTERED) = BTreeMap::new();
    }

    pub fn named(name: &str) -> Result<Self> {
        let known = Self::predefined(name).or_else(|| lock(&REGISTERED).get(name).cloned().map(Self::User));
        known.ok_or_else(|| error!(UnsupportedDatarep, "datarep is \"{name}\", which has not been registered"))
    }

    pub fn register(name: &str, conversion: Arc<dyn Conversion>) -> Result<()> {
        let mut registered = lock(&REGISTERED);
        let is_new = Self::predefined(name).is_none() && !registered.contains_key(name);
        ensure!(is_new, DupDatarep, "datarep is \"{name}\", which exists already");
        registered.insert(name.into(), conversion);
        Ok(())
    }

    fn size_of(&self, named: Named) -> Result<usize> {
        match (self, named.kind()) {
            (Self::Native, _) => Ok(named.size()),
            (Self::External32, _) => Ok(external32::size_of(named)),
            (Self::User(_), Kind::Pair(value, index)) => Ok(self.size_of(value)? + self.size_of(index)?),
            (Self::User(conversion), _) => conversion.extent(named),
        }
    }

    /// The datatype as it lies in a file: displacements that count elements scale, and those in bytes do not.
    pub fn in_file(&self, datatype: &Datatype) -> Result<Datatype> {
        if let Self::Native = self { Ok(datatype.clone()) } else { self.rebuild(datatype, &mut HashMap::new()) }
    }

    fn rebuild<'a>(&self, datatype: &'a Datatype, done: &mut HashMap<&'a Datatype, Datatype>) -> Result<Datatype> {
        if let Some(rebuilt) = done.get(datatype) {
            return Ok(rebuilt.clone());
        }
        let rebuilt = match (datatype.olds(), datatype.uniform()) {
            ([], None) => datatype.clone(),
            ([], Some(named)) => {
                Datatype::new(Combiner::Contiguous { count: self.size_of(named)? }, vec![Named::Byte.into()])?
            }
            (olds, _) => {
                let olds = olds.iter().map(|old| self.rebuild(old, done)).collect::<Result<_>>()?;
                Datatype::new(datatype.combiner().clone(), olds)?
            }
        };
        done.insert(datatype, rebuilt.clone());
        Ok(rebuilt)
    }

    /// Converts the basic elements that `file` holds whole, and gives their size in memory.
    pub(crate) fn convert(&self, direction: Direction, data: &Typed, file: &mut [u8]) -> Result<usize> {
        match (self, direction) {
            (Self::Native, _) => unreachable!("native data moves as it is"),
            (Self::External32, Direction::Write) => external32::pack(data, file).map(|()| data.size()),
            (Self::External32, Direction::Read) => external32::unpack(file, data),
            (Self::User(conversion), _) => convert_in_batches(&**conversion, direction, data, file),
        }
    }
}

/// A place in data, or a length of it, by each measure.
#[derive(Clone, Copy, Default)]
struct Mark {
    elements: usize,
    native: usize,
    file: usize,
}

fn convert_in_batches(user: &dyn Conversion, direction: Direction, data: &Typed, file: &mut [u8]) -> Result<usize> {
    let (mut marks, mut end, mut limit) = (vec![Mark::default()], Mark::default(), file.len());
    let mut extents = [None; Named::ALL.len()];
    data.datatype().visit_signature(data.count(), &mut |named, count| {
        let extent = extents[named as usize].map_or_else(|| user.extent(named), Ok)?;
        extents[named as usize] = Some(extent);
        let mut left = count.min((limit - end.file) / extent);
        if left < count {
            limit = end.file + left * extent;
        }
        while left > 0 {
            let taken = left.min(ELEMENTS_AT_ONCE - end.elements % ELEMENTS_AT_ONCE);
            (end.elements, left) = (end.elements + taken, left - taken);
            (end.native, end.file) = (end.native + taken * named.size(), end.file + taken * extent);
            marks.extend(end.elements.is_multiple_of(ELEMENTS_AT_ONCE).then_some(end));
        }
        Ok(())
    })?;
    marks.push(end);
    for (from, to) in marks.iter().zip(&marks[1..]).filter(|(from, to)| to.elements > from.elements) {
        let file = &mut file[from.file..to.file];
        if !user.convert(direction, data, from.elements, to.elements - from.elements, file)? {
            let is_alike = to.native - from.native == file.len();
            ensure!(is_alike, Conversion, "the representation has sizes of its own but no conversion function");
            direction.copy(&data.buffer(), from.native, file);
        }
    }
    Ok(end.native)
}
