//! MPI's C interface in the program itself, for the C libraries that it links.

use std::ffi::c_int;
use std::sync::Arc;

use tern_capi::argument::Parameter;
use tern_capi::objects::communicator;
use tern_capi::{Constant, Meaning, Value, calls};
use tern_error::{Error, Result};
use tern_runtime::info::Info;

use crate::universe::{LEVEL, Running};
use crate::{Communicator, Universe};

#[allow(nonstandard_style, unused, clippy::all, clippy::undocumented_unsafe_blocks)]
mod library {
    macro_rules! twin {
        ($name:ident, $twin:ident) => {
            #[unsafe(no_mangle)]
            #[unsafe(naked)]
            unsafe extern "C" fn $name() {
                #[cfg(target_arch = "x86_64")]
                std::arch::naked_asm!("jmp {}", sym $twin);
                #[cfg(target_arch = "aarch64")]
                std::arch::naked_asm!("b {}", sym $twin);
            }
        };
    }

    include!(concat!(env!("OUT_DIR"), "/library.rs"));
    include!(concat!(env!("OUT_DIR"), "/twins.rs"));

    pub(super) static MPICH: &Abi = &ABI;
}

use library::MPICH;

unsafe extern "C" {
    fn PMPI_Finalize() -> c_int;
    fn PMPI_Comm_free(comm: &mut c_int) -> c_int;
}

pub fn start() -> Result<(Arc<tern_runtime::Communicator>, Running)> {
    calls::world::init_thread(LEVEL)?;
    // SAFETY: it runs when nothing in Rust uses the engine any more.
    let finalize = || Error::check_callback("finalize", unsafe { PMPI_Finalize() });
    Ok((
        communicator::predefined(Constant::MPI_COMM_WORLD).expect("MPI has started"),
        Running(Some(Box::new(finalize))),
    ))
}

/// A communicator's handle in C.
pub struct Handle(c_int);

impl Drop for Handle {
    fn drop(&mut self) {
        // SAFETY: the handle is this value's. The libraries' delete callbacks run, and their errors go to C's handler.
        unsafe { PMPI_Comm_free(&mut self.0) };
    }
}

impl Communicator {
    /// The `MPI_Comm` to give a C library. It is valid until this communicator is dropped.
    pub fn as_raw(&self) -> Result<c_int> {
        if communicator::predefined(Constant::MPI_COMM_WORLD).is_some_and(|world| Arc::ptr_eq(&world, &self.inner)) {
            return Ok(MPICH[Constant::MPI_COMM_WORLD] as c_int);
        }
        if let Some(handle) = self.handle.get() {
            return Ok(handle.0);
        }
        let raw = MPICH.raw(communicator::register(self.inner.clone(), None, Info::new())?) as c_int;
        Ok(self.handle.get_or_init(|| Handle(raw)).0)
    }
}

impl Universe {
    /// Duplicates an intracommunicator that a C library has made. Collective.
    ///
    /// # Safety
    /// No other thread frees that communicator, or makes a collective call on it, meanwhile.
    pub unsafe fn duplicate_raw(&self, comm: c_int) -> Result<Communicator> {
        static COMM: Parameter = Parameter { abi: MPICH, name: "comm", meaning: Meaning::Comm, width: 4 };
        // SAFETY: in MPICH's ABI a handle is a number, which is checked.
        let original: &tern_runtime::Communicator = unsafe { Value::new(&COMM, comm.into()) }.get()?;
        original.require_intra()?;
        self.world().derive_for_all(Some(original.duplicate()?))
    }
}
