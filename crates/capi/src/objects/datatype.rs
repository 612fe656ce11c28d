//! Datatypes.

use std::sync::Mutex;

use tern_datatype::{Combiner, Datatype, Named};
use tern_error::Result;

use crate::handle::table;
use crate::{Constant, Handle, Meaning, Object, lock};

/// The one handle of each Fortran kind that has been asked for. These count as predefined, and are never freed.
static FORTRAN_KINDS: Mutex<Vec<(Combiner, Handle)>> = Mutex::new(Vec::new());

pub(super) fn forget_fortran_kinds() {
    std::mem::take(&mut *lock(&FORTRAN_KINDS)).into_iter().for_each(|(_, kind)| drop(Datatype::table().release(kind)));
}

pub(crate) fn is_fortran_kind(datatype: &Datatype) -> bool {
    matches!(datatype.combiner(), Combiner::F90Real { .. } | Combiner::F90Complex { .. } | Combiner::F90Integer { .. })
}

impl Object for Datatype {
    const KIND: Meaning = Meaning::Datatype;
    const NULL: Constant = Constant::MPI_DATATYPE_NULL;

    table!(Datatype);

    fn predefined(constant: Constant) -> Option<Self> {
        let name = constant.name();
        Named::ALL.iter().copied().find(|named| named.name() == name).map(Self::named)
    }

    fn constant(&self) -> Option<Constant> {
        Constant::handle_named(self.as_named()?.name())
    }

    fn into_handle(self) -> Result<Handle> {
        if !is_fortran_kind(&self) {
            return self.constant().map_or_else(|| Self::table().insert(Self::KIND, self), |named| Ok(named.into()));
        }
        let (mut kinds, combiner) = (lock(&FORTRAN_KINDS), self.combiner().clone());
        if let Some(kind) = kinds.iter().find(|kind| kind.0 == combiner) {
            return Ok(kind.1);
        }
        Self::table().insert(Self::KIND, self).inspect(|&handle| kinds.push((combiner, handle)))
    }
}
