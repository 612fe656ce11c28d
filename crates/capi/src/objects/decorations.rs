//! Finds the name, attributes and error handler of an object of any kind. A new kind of object adds its arms here.

use std::any::Any;
use std::collections::BTreeMap;
use std::sync::{Arc, LazyLock, Mutex};

use tern_datatype::Datatype;
use tern_error::Result;
use tern_io::File;
use tern_onesided::Window;
use tern_runtime::{Communicator, Decorations, Session};

use super::errhandler::{Errhandler, Installed};
use crate::handle::invalid;
use crate::{Constant, Decode, Handle, Meaning, Shared, Value, lock};

/// Only the few datatypes that have been decorated pay for it.
static OF_DATATYPES: Mutex<BTreeMap<Handle, Arc<Decorations>>> = Mutex::new(BTreeMap::new());

impl<'call> Decode<'call> for &'call Decorations {
    fn decode(object: Value<'call>) -> Result<Self> {
        match object.meaning() {
            Meaning::Comm => Ok(&object.get::<&Communicator>()?.decorations),
            Meaning::File => Ok(&object.get::<&Arc<File>>()?.decorations),
            Meaning::Session => Ok(&object.get::<&Arc<Session>>()?.decorations),
            Meaning::Win => Ok(&object.get::<&Window>()?.decorations),
            Meaning::Datatype => {
                object.get::<&Datatype>()?;
                // SAFETY: the entry stays until the handle is freed, which is not during a call that is given it.
                Ok(unsafe { &*Arc::as_ptr(&of_datatype(object.handle())) })
            }
            _ => Err(invalid(object)),
        }
    }
}

/// Those of what a request belongs to.
pub fn of_owner(owner: &(dyn Any + Send + Sync)) -> Option<&Decorations> {
    let of_window = || owner.downcast_ref::<Window>().map(|window| &window.decorations);
    let of_file = || owner.downcast_ref::<File>().map(|file| &file.decorations);
    owner
        .downcast_ref::<Communicator>()
        .map(|communicator| &communicator.decorations)
        .or_else(of_window)
        .or_else(of_file)
}

/// As decoding does, but `MPI_FILE_NULL` has an error handler too.
pub fn with_errhandler(object: Value<'_>) -> Result<&Decorations> {
    let is_null_file = object.meaning() == Meaning::File && object.is_handle(Constant::MPI_FILE_NULL);
    if is_null_file { Ok(of_null_file()) } else { object.get() }
}

/// Its error handler is the one that files start with.
pub fn of_null_file() -> &'static Decorations {
    static NULL_FILE: LazyLock<Decorations> = LazyLock::new(|| {
        let (decorations, handler) =
            (Decorations::default(), Shared::<Errhandler>::predefined(Constant::MPI_ERRORS_RETURN));
        Installed::install(&decorations, Constant::MPI_FILE_NULL.into(), handler);
        decorations
    });
    &NULL_FILE
}

/// Those of datatypes and of `MPI_FILE_NULL`. No callback runs.
pub(super) fn forget_all() {
    let _dropped_without_the_lock = std::mem::take(&mut *lock(&OF_DATATYPES));
    lock(&of_null_file().error_handler).take();
}

fn of_datatype(handle: Handle) -> Arc<Decorations> {
    let name = || Mutex::new(handle.constant().map_or("", Constant::name).to_owned());
    let fresh = || Arc::new(Decorations { name: name(), ..Decorations::default() });
    lock(&OF_DATATYPES).entry(handle).or_insert_with(fresh).clone()
}

/// Runs the copy callbacks of `MPI_Type_dup`.
pub fn copy_datatype_attributes(original: Value, duplicate: Handle) -> Result<()> {
    let Some(decorations) = lock(&OF_DATATYPES).get(&original.handle()).cloned() else { return Ok(()) };
    let copy = of_datatype(duplicate);
    decorations.attributes.copy_to(original.raw(), &copy.attributes).inspect_err(|_| {
        // The copy callback's failure is the one to report.
        let _ = copy.attributes.clear(original.abi().raw(duplicate));
        lock(&OF_DATATYPES).remove(&duplicate);
    })
}

/// Runs the delete callbacks of a datatype handle that is about to be freed.
pub fn strip_datatype(datatype: Value) -> Result<()> {
    let Some(decorations) = lock(&OF_DATATYPES).get(&datatype.handle()).cloned() else { return Ok(()) };
    decorations.attributes.clear(datatype.raw())?;
    lock(&OF_DATATYPES).remove(&datatype.handle());
    Ok(())
}
