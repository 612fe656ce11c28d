//! Places in a program's code, in a form that means the same in another process.

use std::ffi::{CStr, OsStr, OsString, c_int, c_void};
use std::ops::Range;
use std::os::unix::ffi::OsStrExt;
use std::path::Path;

use serde::{Deserialize, Serialize};

/// An instruction of a program or library. The launcher's commands turn it into a file and a line.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct Site {
    /// The absolute path of the program or library.
    pub module: OsString,
    /// The address that the instruction has in that file, wherever it was loaded.
    pub address: u64,
}

impl Site {
    /// The call that returns to `address`. It is `None` for code that no file holds, such as a JIT compiler's.
    pub fn of_return(address: usize) -> Option<Self> {
        // The return address itself may belong to the next line, or the next function.
        let call = address.checked_sub(1)?;
        let Segment { name, bias, .. } = Segment::holding(call)?;
        let path = if name.is_empty() { Path::new("/proc/self/exe") } else { Path::new(&name) };
        let module = path.canonicalize().map_or(name.clone(), Into::into);
        Some(Self { module, address: call.wrapping_sub(bias) as u64 })
    }
}

/// A loaded part of a program or library.
struct Segment {
    /// As the loader has it, which is empty for the program.
    name: OsString,
    bias: usize,
    addresses: Range<usize>,
}

impl Segment {
    fn holding(address: usize) -> Option<Self> {
        unsafe extern "C" fn visit(module: *mut libc::dl_phdr_info, _: usize, search: *mut c_void) -> c_int {
            // SAFETY: the loader describes a module that stays loaded during this call, and `search` is from below.
            let (module, (address, found)) = unsafe { (&*module, &mut *search.cast::<(usize, Option<Segment>)>()) };
            // SAFETY: as above. The name is never null.
            let (name, headers) = unsafe {
                (
                    CStr::from_ptr(module.dlpi_name),
                    std::slice::from_raw_parts(module.dlpi_phdr, module.dlpi_phnum.into()),
                )
            };
            let bias = module.dlpi_addr as usize;
            *found = headers
                .iter()
                .filter(|header| header.p_type == libc::PT_LOAD)
                .map(|header| (bias.wrapping_add(header.p_vaddr as usize), header.p_memsz as usize))
                .map(|(start, length)| start..start + length)
                .find(|addresses| addresses.contains(address))
                .map(|addresses| Segment { name: OsStr::from_bytes(name.to_bytes()).into(), bias, addresses });
            found.is_some().into()
        }
        let mut search = (address, None::<Self>);
        // SAFETY: `visit` takes `search` as the type that it has, and only during this call.
        unsafe { libc::dl_iterate_phdr(Some(visit), (&raw mut search).cast()) };
        search.1
    }
}

/// Where a thread entered this library.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Stack {
    /// The library's outermost frames, from the outside in. Their symbols name the procedure.
    pub entry: Vec<Site>,
    pub caller: Option<Site>,
}

impl Stack {
    const ENTRY_FRAMES: usize = 3;

    /// The calling thread's. It is empty if the library's frames cannot be unwound.
    pub fn capture() -> Self {
        struct Walk {
            library: Range<usize>,
            returns: Vec<usize>,
        }
        // The compiler's unwinder, which `std` links. libc's `backtrace` would load it again and never free that.
        unsafe extern "C" {
            fn _Unwind_Backtrace(
                visit: unsafe extern "C" fn(*mut c_void, *mut c_void) -> c_int,
                walk: *mut c_void,
            ) -> c_int;
            fn _Unwind_GetIP(frame: *mut c_void) -> usize;
        }
        /// Anything but 0 ends the walk.
        unsafe extern "C" fn visit(frame: *mut c_void, walk: *mut c_void) -> c_int {
            // SAFETY: the unwinder passes on its own frame, and the walk from below.
            let (address, walk) = unsafe { (_Unwind_GetIP(frame), &mut *walk.cast::<Walk>()) };
            walk.returns.push(address);
            (!walk.library.contains(&address)).into()
        }
        let Some(library) = Segment::holding(visit as *const () as usize) else { return Self::default() };
        let mut walk = Walk { library: library.addresses, returns: Vec::new() };
        // SAFETY: the walk outlives the call, which only reads the stack.
        unsafe { _Unwind_Backtrace(visit, (&raw mut walk).cast()) };
        let Some(caller) = walk.returns.pop().filter(|address| !walk.library.contains(address)) else {
            return Self::default();
        };
        let entry = walk.returns.into_iter().rev().take(Self::ENTRY_FRAMES).filter_map(Site::of_return).collect();
        Self { entry, caller: Site::of_return(caller) }
    }
}
