//! The functions of `libibverbs`, and its three ways of failing.

use std::ffi::{CStr, c_char, c_int, c_uint, c_void};
use std::io;
use std::ptr::NonNull;
use std::sync::OnceLock;

use super::abi::*;

const NAME: &str = "libibverbs.so.1";

macro_rules! functions {
    ($($name:ident($($parameter:ty),*) $(-> $result:ty)?;)*) => {
        pub struct Library {
            $(pub $name: unsafe extern "C" fn($($parameter),*) $(-> $result)?,)*
            _loaded: libloading::Library,
        }

        fn load() -> Result<Library, libloading::Error> {
            // SAFETY: the types are those of the header, and the library stays open beside them.
            unsafe {
                let loaded = libloading::Library::new(NAME)?;
                Ok(Library { $($name: *loaded.get(stringify!($name))?,)* _loaded: loaded })
            }
        }
    };
}

functions! {
    ibv_get_device_list(*mut c_int) -> *mut *mut ibv_device;
    ibv_free_device_list(*mut *mut ibv_device);
    ibv_open_device(*mut ibv_device) -> *mut ibv_context;
    ibv_close_device(*mut ibv_context) -> c_int;
    ibv_query_device(*mut ibv_context, *mut ibv_device_attr) -> c_int;
    ibv_query_port(*mut ibv_context, u8, *mut ibv_port_attr) -> c_int;
    _ibv_query_gid_ex(*mut ibv_context, u32, u32, *mut ibv_gid_entry, u32, usize) -> c_int;
    ibv_is_fork_initialized() -> c_int;
    ibv_get_async_event(*mut ibv_context, *mut ibv_async_event) -> c_int;
    ibv_ack_async_event(*mut ibv_async_event);
    ibv_event_type_str(u32) -> *const c_char;
    ibv_wc_status_str(u32) -> *const c_char;
    ibv_alloc_pd(*mut ibv_context) -> *mut c_void;
    ibv_dealloc_pd(*mut c_void) -> c_int;
    ibv_reg_mr(*mut c_void, *mut c_void, usize, c_int) -> *mut ibv_mr;
    ibv_dereg_mr(*mut ibv_mr) -> c_int;
    ibv_create_comp_channel(*mut ibv_context) -> *mut ibv_comp_channel;
    ibv_destroy_comp_channel(*mut ibv_comp_channel) -> c_int;
    ibv_create_cq(*mut ibv_context, c_int, *mut c_void, *mut ibv_comp_channel, c_int) -> *mut c_void;
    ibv_destroy_cq(*mut c_void) -> c_int;
    ibv_get_cq_event(*mut ibv_comp_channel, *mut *mut c_void, *mut *mut c_void) -> c_int;
    ibv_ack_cq_events(*mut c_void, c_uint);
    ibv_create_srq(*mut c_void, *mut ibv_srq_init_attr) -> *mut ibv_srq;
    ibv_modify_srq(*mut ibv_srq, *mut ibv_srq_attr, c_int) -> c_int;
    ibv_destroy_srq(*mut ibv_srq) -> c_int;
    ibv_create_qp(*mut c_void, *mut ibv_qp_init_attr) -> *mut ibv_qp;
    ibv_modify_qp(*mut ibv_qp, *mut ibv_qp_attr, c_int) -> c_int;
    ibv_destroy_qp(*mut ibv_qp) -> c_int;
}

impl Library {
    /// It is never closed, since its providers cannot be.
    pub fn get() -> io::Result<&'static Self> {
        static LIBRARY: OnceLock<Result<Library, String>> = OnceLock::new();
        let explain = |error: libloading::Error| {
            let cause = std::error::Error::source(&error).map_or(error.to_string(), ToString::to_string);
            format!("{NAME} of rdma-core 35 or later is needed: {cause}")
        };
        LIBRARY.get_or_init(|| load().map_err(explain)).as_ref().map_err(|cause| io::Error::other(cause.clone()))
    }
}

/// The words that one of the library's `_str` functions has for a number.
pub fn words(describe: unsafe extern "C" fn(u32) -> *const c_char, number: u32) -> String {
    // SAFETY: those functions give a static string for any number.
    unsafe { CStr::from_ptr(describe(number)) }.to_string_lossy().into()
}

fn failure(call: &str, cause: io::Error) -> io::Error {
    let advice = if cause.kind() == io::ErrorKind::OutOfMemory { "; see `ulimit -l`" } else { "" };
    io::Error::new(cause.kind(), format!("{call} failed: {cause}{advice}"))
}

/// For a call that returns its error number. Some providers return -1 and set `errno`, whatever the manual says.
pub fn check(call: &str, status: c_int) -> io::Result<()> {
    match status {
        0 => Ok(()),
        1.. => Err(failure(call, io::Error::from_raw_os_error(status))),
        _ => Err(failure(call, io::Error::last_os_error())),
    }
}

/// One of the library's objects, which is destroyed when this is dropped.
pub struct Owned<T> {
    object: NonNull<T>,
    destroy: unsafe extern "C" fn(*mut T) -> c_int,
}

// SAFETY: the library's objects may be used from any thread.
unsafe impl<T> Send for Owned<T> {}
// SAFETY: as above.
unsafe impl<T> Sync for Owned<T> {}

impl<T> Owned<T> {
    /// For a call that returns null and sets `errno`.
    ///
    /// # Safety
    /// `destroy` is the object's destructor, and what the object was made from outlives it.
    pub unsafe fn new(call: &str, object: *mut T, destroy: unsafe extern "C" fn(*mut T) -> c_int) -> io::Result<Self> {
        Ok(Self { object: NonNull::new(object).ok_or_else(|| failure(call, io::Error::last_os_error()))?, destroy })
    }

    pub fn as_ptr(&self) -> *mut T {
        self.object.as_ptr()
    }
}

/// The fields that are declared never change once the object has been made.
impl<T> std::ops::Deref for Owned<T> {
    type Target = T;

    fn deref(&self) -> &T {
        // SAFETY: the object is alive.
        unsafe { self.object.as_ref() }
    }
}

impl<T> Drop for Owned<T> {
    fn drop(&mut self) {
        // SAFETY: by the contract of `new`. It fails only if the device is gone, and then nothing is left to destroy.
        unsafe { (self.destroy)(self.as_ptr()) };
    }
}
