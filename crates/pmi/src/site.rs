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
    const ENTRY_FRAMES: usize = 8;

    /// The calling thread's. It is empty if the library's frames cannot be unwound.
    pub fn capture() -> Self {
        let (Some(library), (inner, Some(caller))) = (own_segment(), unwind()) else { return Self::default() };
        let entry = inner.into_iter().rev().filter(|address| library.addresses.contains(address));
        Self {
            entry: entry.take(Self::ENTRY_FRAMES).filter_map(Site::of_return).collect(),
            caller: Site::of_return(caller),
        }
    }
}

fn own_segment() -> Option<Segment> {
    Segment::holding(own_segment as *const () as usize)
}

/// Whether the code at `address` is this library's, or that of one of Tern's bindings, such as the Fortran one.
pub fn is_terns(address: usize) -> bool {
    let is_binding =
        |path: &OsStr| Path::new(path).file_name().is_some_and(|name| name.as_bytes().starts_with(b"libmpi"));
    Segment::holding(address).is_some_and(|segment| {
        is_binding(&segment.name) || segment.addresses.contains(&(own_segment as *const () as usize))
    })
}

/// The address at which this thread will return to the application.
pub fn applications_caller() -> Option<usize> {
    unwind().1
}

/// This thread's return addresses within Tern, from the inside out, and the first beyond.
fn unwind() -> (Vec<usize>, Option<usize>) {
    // The compiler's unwinder, which `std` links. libc's `backtrace` would load it again and never free that.
    unsafe extern "C" {
        fn _Unwind_Backtrace(
            visit: unsafe extern "C" fn(*mut c_void, *mut c_void) -> c_int,
            returns: *mut c_void,
        ) -> c_int;
        fn _Unwind_GetIP(frame: *mut c_void) -> usize;
    }
    /// Anything but 0 ends the walk.
    unsafe extern "C" fn visit(frame: *mut c_void, returns: *mut c_void) -> c_int {
        // SAFETY: the unwinder passes on its own frame, and the vector from below.
        let (address, returns) = unsafe { (_Unwind_GetIP(frame), &mut *returns.cast::<Vec<usize>>()) };
        returns.push(address);
        (!is_terns(address)).into()
    }
    let mut returns = Vec::<usize>::new();
    // SAFETY: the vector outlives the call, which only reads the stack.
    unsafe { _Unwind_Backtrace(visit, (&raw mut returns).cast()) };
    let caller = returns.pop_if(|address| !is_terns(*address));
    (returns, caller)
}
