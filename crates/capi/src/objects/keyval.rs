//! Keyvals. A handle lasts until the application has freed it and its last attribute is gone.

use std::sync::{Mutex, OnceLock};

use tern_error::{Error, Result};
use tern_runtime::attributes::{Keyval, WeakKeyval};

use crate::handle::table;
use crate::{Constant, Handle, Meaning, Object, Reference, Value, lock};

type CopyFunction = unsafe extern "C" fn(i64, i32, usize, usize, *mut usize, *mut i32) -> i32;
type DeleteFunction = unsafe extern "C" fn(i64, i32, usize, usize) -> i32;

pub(super) struct Key {
    /// Which kind of object it is for.
    kind: Meaning,
    /// The application's reference.
    owned: Mutex<Option<Keyval>>,
    keyval: OnceLock<WeakKeyval>,
}

impl Object for Key {
    const KIND: Meaning = Meaning::Keyval;
    const NULL: Constant = Constant::MPI_KEYVAL_INVALID;

    table!(Key);
}

/// Frees the handle when the callbacks that own this are dropped.
struct Lease(Handle);

impl Drop for Lease {
    fn drop(&mut self) {
        Key::table().release(self.0);
    }
}

pub fn create(kind: Meaning, copy_fn: Value, delete_fn: Value, extra_state: Value) -> Result<Handle> {
    let handle = Key { kind, owned: Mutex::default(), keyval: OnceLock::new() }.into_handle()?;
    let (number, state, lease) = (handle.bits() as i32, extra_state.raw() as usize, Lease(handle));
    // The standard ABI's default callbacks are sentinels. The null ones are null in every ABI that has sentinels.
    let copies_value = copy_fn.is(Constant::MPI_COMM_DUP_FN);
    // SAFETY: the application passed these as such functions, and a sentinel is not called.
    let (copy_fn, delete_fn) = unsafe { (copy_fn.function::<CopyFunction>(), delete_fn.function::<DeleteFunction>()) };
    let (copy_fn, delete_fn) = (copy_fn.ok(), delete_fn.ok());
    let copy = move |object, value| {
        let Some(copy_fn) = copy_fn.filter(|_| !copies_value) else { return Ok(copies_value.then_some(value)) };
        let (mut copied, mut flag) = (0, 0);
        // SAFETY: the application gave the function for this.
        Error::check_callback("copy", unsafe { copy_fn(object, number, state, value, &mut copied, &mut flag) })?;
        Ok((flag != 0).then_some(copied))
    };
    let delete = move |object, value| {
        let _owned_by_this_closure = &lease;
        // SAFETY: as above.
        Error::check_callback(
            "delete",
            delete_fn.map_or(0, |delete_fn| unsafe { delete_fn(object, number, value, state) }),
        )
    };
    let keyval = Keyval::new(copy, delete);
    Key::table().inspect(handle, |key| {
        key.keyval.get_or_init(|| keyval.downgrade());
        *lock(&key.owned) = Some(keyval);
    });
    Ok(handle)
}

fn key(kind: Meaning, keyval: Value<'_>) -> Result<&Key> {
    let key: &Key = keyval.get().map_err(|_| keyval.reject(format_args!("which is predefined, freed or no keyval")))?;
    keyval.require(key.kind == kind, "which is for another kind of object")?;
    Ok(key)
}

pub fn find(kind: Meaning, keyval: Value) -> Result<Keyval> {
    let alive = key(kind, keyval)?.keyval.get().and_then(WeakKeyval::upgrade);
    alive.ok_or_else(|| keyval.reject(format_args!("which has been freed")))
}

pub fn free(kind: Meaning, keyval: Reference) -> Result<()> {
    // Delete callbacks often free their own keyval, once for each attribute, so freeing twice is no error.
    let _dropped_without_the_lock = lock(&key(kind, keyval.value()?)?.owned).take();
    keyval.set(Key::NULL)
}
