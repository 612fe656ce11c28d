//! The call in progress: how it completes, and where its error goes.

use std::cell::Cell;

use tern_error::{Error, Result};
use tern_runtime::info::Info;
use tern_runtime::{Completion, Owner, Request};

use crate::objects::errhandler::{self, Installed};
use crate::{Abi, Fields, Reference, Statuses, Value, code};

/// A function that has a parameter `call` gets this.
pub struct Call {
    pub abi: &'static Abi,
    pub name: &'static str,
    /// Whether this is the large-count form.
    pub large: bool,
    handler: Cell<Option<Box<Installed>>>,
}

/// A function that has a parameter `form` gets this, and so can serve several rows of the table.
#[derive(Clone, Copy)]
pub enum Form<'call> {
    Blocking(Statuses<'call>),
    Nonblocking { request: Reference<'call> },
    Persistent { request: Reference<'call> },
}

/// Whose error handler the row says to use.
#[derive(Clone, Copy)]
pub enum Culprit<'call> {
    Object(Value<'call>),
    /// An error handler given for an object that the call was to make.
    Errhandler(Value<'call>),
    /// `MPI_FILE_NULL`'s.
    Files,
    /// `MPI_COMM_SELF`'s, or else the initial one.
    Process,
    /// The tool interface only returns its errors.
    Nobody,
}

impl Call {
    #[inline(always)]
    pub fn new(abi: &'static Abi, name: &'static str, large: bool) -> Self {
        Self { abi, name, large, handler: Cell::new(None) }
    }

    /// Sends this call's error to the handler of a request's or message's owner.
    #[cold]
    pub fn blame(&self, owner: Option<Owner>, error: Error) -> Error {
        self.handler.set(owner.and_then(|owner| Installed::on_owner(&*owner)).map(Box::new));
        error
    }

    /// Sends the error, if there is one, to the request's handler.
    #[inline(always)]
    pub fn on<T>(&self, request: Request, outcome: Result<T>) -> Result<T> {
        outcome.map_err(|error| self.blame(request.owner(), error))
    }

    /// Reports how an operation ended.
    #[inline(always)]
    pub fn finish(&self, completion: Completion, status: Option<Fields>) -> Result<()> {
        if let Some(fields) = status {
            fields.write(completion.status);
        }
        completion.failure.map_or(Ok(()), |failure| Err(self.blame(failure.owner, failure.error)))
    }

    /// The code of an error that goes into a status.
    pub fn code(&self, error: &Error) -> i32 {
        if tern_observer::is_on() {
            tern_observer::failed(error);
        }
        code::encode(self.abi, self.name, error)
    }

    #[cold]
    #[inline(never)]
    pub fn raise(self, culprit: Culprit, error: Error) -> i32 {
        let code = self.code(&error);
        let handler = self.handler.take().map(|handler| *handler).or_else(|| errhandler::of(culprit));
        handler.map_or(code, |handler| handler.invoke(self.abi, code))
    }
}

impl<'call> Form<'call> {
    #[inline(always)]
    pub fn nonblocking(request: Reference<'call>) -> Result<Self> {
        request.check().map(|()| Self::Nonblocking { request })
    }

    /// No hint is used, so `info` is only checked.
    #[inline(always)]
    pub fn persistent(request: Reference<'call>, info: Option<Value>) -> Result<Self> {
        info.map(Value::get::<Info>).transpose()?;
        request.check().map(|()| Self::Persistent { request })
    }
}

impl<'call> Culprit<'call> {
    pub fn referenced(object: Reference<'call>) -> Self {
        object.value().map_or(Self::Process, Self::Object)
    }
}
