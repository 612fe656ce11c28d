//! Starting, cancelling and freeing requests, and those that the application completes.

use tern_error::{Error, Result};
use tern_runtime::{Callbacks, Request, Status};

use crate::{Abi, Array, Call, Constant, Fields, Handle, Reference, Value};

#[inline]
pub fn start(call: &Call, request: Reference) -> Result<()> {
    start_one(call, request.get()?)
}

#[inline(always)]
fn start_one(call: &Call, request: Request) -> Result<()> {
    call.on(request, request.start())?;
    if tern_observer::is_on() {
        tern_observer::started(request);
    }
    Ok(())
}

pub fn startall(call: &Call, requests: Array) -> Result<()> {
    (0..requests.length()?).try_for_each(|index| start_one(call, requests.at(index)?.get()?))
}

pub fn cancel(call: &Call, request: Reference) -> Result<()> {
    let request: Request = request.get()?;
    call.on(request, request.cancel().and_then(|()| super::fortran::cancel_staged(request)))
}

pub fn request_free(call: &Call, request: Reference) -> Result<()> {
    let freed: Request = request.get()?;
    call.on(freed, freed.free())?;
    if tern_observer::is_on() {
        tern_observer::freed_request(freed);
    }
    request.set(Handle::from(Constant::MPI_REQUEST_NULL))
}

struct Generalized {
    abi: &'static Abi,
    query: unsafe extern "C" fn(i64, *mut i32) -> i32,
    free: unsafe extern "C" fn(i64) -> i32,
    cancel: unsafe extern "C" fn(i64, i32) -> i32,
    state: i64,
}

impl Callbacks for Generalized {
    fn query(&self, status: &mut Status) -> Result<()> {
        // SAFETY: the application gave the function for this.
        Error::check_callback(
            "query",
            Fields::lend(self.abi, status, |status| unsafe { (self.query)(self.state, status) }),
        )
    }

    fn free(&self) -> Result<()> {
        // SAFETY: as above.
        Error::check_callback("free", unsafe { (self.free)(self.state) })
    }

    fn cancel(&self, is_complete: bool) -> Result<()> {
        // SAFETY: as above.
        Error::check_callback("cancel", unsafe { (self.cancel)(self.state, is_complete.into()) })
    }
}

pub fn grequest_start(
    call: &Call,
    query_fn: Value,
    free_fn: Value,
    cancel_fn: Value,
    extra_state: i64,
) -> Result<Request> {
    // SAFETY: the fields have the types that the standard gives these callbacks.
    let (query, free, cancel) = unsafe { (query_fn.function()?, free_fn.function()?, cancel_fn.function()?) };
    Request::generalized(Box::new(Generalized { abi: call.abi, query, free, cancel, state: extra_state }))
}

pub fn grequest_complete(request: Request) -> Result<()> {
    request.complete()
}
