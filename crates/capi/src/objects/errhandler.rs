//! Error handlers, and which one an error goes to.

use std::any::Any;
use std::sync::Arc;

use tern_error::Result;
use tern_runtime::Decorations;

use super::{communicator, decorations};
use crate::call::Culprit;
use crate::handle::table;
use crate::{Abi, Constant, Handle, Meaning, Object, Shared, Value, code, lock};

/// Handles of either width fit a register, and the low half of an `i64` lies first.
type Function = unsafe extern "C" fn(object: *mut i64, code: *mut i32, ...);

#[derive(Clone, Copy)]
pub enum Errhandler {
    /// The launcher ends a job as a whole, so this is `MPI_ERRORS_ABORT` too.
    Fatal,
    Return,
    User {
        kind: Meaning,
        function: Function,
        is_fortran: bool,
    },
}

impl Object for Errhandler {
    const KIND: Meaning = Meaning::Errhandler;
    const NULL: Constant = Constant::MPI_ERRHANDLER_NULL;

    table!(Errhandler);

    fn predefined(constant: Constant) -> Option<Self> {
        match constant {
            Constant::MPI_ERRORS_ARE_FATAL | Constant::MPI_ERRORS_ABORT => Some(Self::Fatal),
            Constant::MPI_ERRORS_RETURN => Some(Self::Return),
            _ => None,
        }
    }
}

impl Errhandler {
    pub fn user(kind: Meaning, function: Value) -> Result<Self> {
        // SAFETY: the application passed this as such a function.
        let (function, is_fortran) = unsafe { function.function_of_any_language() }?;
        Ok(Self::User { kind, function, is_fortran })
    }

    /// The handler that an argument gives for an object of this kind.
    pub fn for_kind(kind: Meaning, errhandler: Value) -> Result<Shared<Self>> {
        let handler: Shared<Self> = errhandler.get()?;
        match *handler {
            Self::User { kind: own, .. } if own != kind => {
                Err(errhandler.reject(format_args!("which is for an {}, not an {}", own.c_type(), kind.c_type())))
            }
            _ => Ok(handler),
        }
    }
}

/// An object's error handler. Where there is none, errors are fatal.
#[derive(Clone, Default)]
pub struct Installed(Option<(Shared<Errhandler>, Handle)>);

impl Installed {
    pub fn on(object: &Decorations) -> Self {
        let slot = lock(&object.error_handler).clone();
        slot.and_then(|installed| installed.downcast_ref::<Self>().cloned()).unwrap_or_default()
    }

    /// The handler of whatever a request or message belongs to.
    pub fn on_owner(owner: &(dyn Any + Send + Sync)) -> Option<Self> {
        decorations::of_owner(owner).map(Self::on)
    }

    pub fn install(object: &Decorations, handle: Handle, handler: Option<Shared<Errhandler>>) {
        let installed = Arc::new(Self(handler.map(|handler| (handler, handle))));
        *lock(&object.error_handler) = Some(installed);
    }

    pub fn handler(self) -> Option<Shared<Errhandler>> {
        self.0.map(|(handler, _)| handler)
    }

    /// Gives the code that the call is to return, which the application's handler may have changed.
    pub fn invoke(&self, abi: &Abi, mut code: i32) -> i32 {
        match self.0.as_ref().map(|(handler, object)| (**handler, *object)) {
            Some((Errhandler::Return, _)) => {}
            // SAFETY: the application gave the function for this.
            Some((Errhandler::User { function, is_fortran, .. }, object)) => unsafe {
                function(&mut abi.for_callback(object, is_fortran), &mut code)
            },
            Some((Errhandler::Fatal, _)) | None => {
                let status = code::class(abi, code).ok().filter(|class| (1..126).contains(class)).unwrap_or(1);
                tern_runtime::abort(status, &code::string(abi, code).unwrap_or_else(|_| format!("error code {code}")))
            }
        }
        code
    }
}

/// `None` if the error is only to be returned.
pub(crate) fn of(culprit: Culprit) -> Option<Installed> {
    let named = match culprit {
        Culprit::Nobody => return None,
        Culprit::Files => Some(Installed::on(decorations::of_null_file())),
        Culprit::Object(object) if object.meaning() == Meaning::File => {
            Some(Installed::on(decorations::with_errhandler(object).unwrap_or(decorations::of_null_file())))
        }
        Culprit::Object(object) => object.get().ok().map(Installed::on),
        Culprit::Errhandler(errhandler) => errhandler.get().ok().map(|handler: Shared<Errhandler>| {
            let is_for_session = matches!(*handler, Errhandler::User { kind: Meaning::Session, .. });
            let null = if is_for_session { Constant::MPI_SESSION_NULL } else { Constant::MPI_COMM_NULL };
            Installed(Some((handler, null.into())))
        }),
        Culprit::Process => None,
    };
    // Before MPI 4.0 the other errors went to `MPI_COMM_WORLD`, so old programs set a handler only there.
    let predefined =
        [Constant::MPI_COMM_SELF, Constant::MPI_COMM_WORLD].into_iter().filter_map(communicator::predefined);
    let mut handlers = predefined.map(|comm| Installed::on(&comm.decorations)).filter(|handler| handler.0.is_some());
    Some(named.or_else(|| handlers.next()).unwrap_or_default())
}
