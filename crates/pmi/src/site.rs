//! Places in a program's code, in a form that means the same in another process.

use std::ffi::{CStr, OsStr, OsString, c_int, c_void};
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
        let Segment { name, bias } = Segment::holding(call)?;
        let path = if name.is_empty() { Path::new("/proc/self/exe") } else { Path::new(&name) };
        let module = path.canonicalize().map_or(name.clone(), Into::into);
        Some(Self { module, address: call.wrapping_sub(bias) as u64 })
    }
}

/// A loaded part of a program or library.
pub(crate) struct Segment {
    /// As the loader has it, which is empty for the program.
    pub name: OsString,
    pub bias: usize,
}

impl Segment {
    pub fn holding(address: usize) -> Option<Self> {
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
                .map(|_| Segment { name: OsStr::from_bytes(name.to_bytes()).into(), bias });
            found.is_some().into()
        }
        let mut search = (address, None::<Self>);
        // SAFETY: `visit` takes `search` as the type that it has, and only during this call.
        unsafe { libc::dl_iterate_phdr(Some(visit), (&raw mut search).cast()) };
        search.1
    }
}
