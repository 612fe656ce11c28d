//! How the dynamic loader is brought to give a program Tern's libraries.

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::fs::File;
use std::os::unix::fs::MetadataExt;
use std::path::Path;

use object::read::elf::ElfFile64;
use object::{NativeEndian, Object, ReadCache, elf};
use tern_system::settings;

pub type Environment = BTreeMap<OsString, OsString>;

/// Each ABI, and the names that programs know its libraries by. The first is the C library's own.
pub const ABIS: [(&str, &[&str]); 3] = [
    ("MPICH", &["libmpi.so.12", "libmpich.so.12", "libmpifort.so.12", "libmpichfort.so.12"]),
    ("MPI 5.0 standard", &["libmpi_abi.so.1"]),
    ("Open MPI", &["libmpi.so.40", "libmpi_mpifh.so.40"]),
];

/// The loader's auditor, built from `redirect.c`.
const REDIRECTOR: &str = "libtern_redirect.so";

pub fn abi_of(soname: &str) -> Option<&'static str> {
    ABIS.iter().find(|(_, sonames)| sonames.contains(&soname)).map(|&(name, _)| name)
}

/// What a program's own file says of its MPI. A script's says nothing.
#[derive(Default)]
pub struct Linkage {
    /// One of the names in [`ABIS`].
    soname: Option<String>,
    /// It has a search path that the loader tries before `LD_LIBRARY_PATH`.
    has_rpath: bool,
    holds_openmpi: bool,
    is_privileged: bool,
}

impl Linkage {
    pub fn of(program: &Path) -> Self {
        Self::read(program).unwrap_or_default()
    }

    fn read(program: &Path) -> Option<Self> {
        let file = File::open(program).ok()?;
        let (facts, cache) = (file.metadata().ok()?, ReadCache::new(file));
        let elf = ElfFile64::<NativeEndian, _>::parse(&cache).ok()?;
        let table = elf.elf_dynamic_table().ok()?;
        let needed =
            table.iter().filter(|entry| entry.tag == elf::DT_NEEDED).filter_map(|entry| table.string(entry).ok());
        let soname = needed.map(|name| String::from_utf8_lossy(name).into_owned()).find(|name| abi_of(name).is_some());
        let names = || object::ObjectSection::data(&elf.section_by_name(".strtab")?).ok();
        let holds = |names: &[u8]| names.split(|&byte| byte == 0).any(|name| name == b"ompi_mpi_init");
        Some(Self {
            has_rpath: table.iter().any(|entry| entry.tag == elf::DT_RPATH),
            holds_openmpi: soname.is_none() && names().is_some_and(holds),
            is_privileged: facts.mode() & libc::S_ISUID != 0 && facts.uid() != rustix::process::getuid().as_raw()
                || facts.mode() & libc::S_ISGID != 0 && facts.gid() != rustix::process::getgid().as_raw(),
            soname,
        })
    }

    /// Sets the loader's variables. Gives the reason if the program will not get Tern even so.
    pub fn arrange(&self, env: &mut Environment, lib: &Path) -> Option<String> {
        let redirect = settings::REDIRECT.declaration();
        let chosen = env.get(&OsString::from(redirect.name)).and_then(|text| redirect.parse(text.to_str()?).ok());
        let mut put_first = |variable: &str, path: &Path| {
            let list = env.entry(variable.into()).or_default();
            let others = std::env::split_paths(list).filter(|other| other != path && !list.is_empty());
            *list =
                [path.to_owned()].into_iter().chain(others).map(OsString::from).collect::<Vec<_>>().join(":".as_ref());
        };
        put_first("LD_LIBRARY_PATH", lib);
        if chosen == Some(0) {
            return None;
        }
        let is_there = self.soname.as_ref().is_some_and(|soname| lib.join(soname).exists());
        // Most programs need no more, and so are spared the auditor.
        if (!is_there || self.has_rpath) && lib.join(REDIRECTOR).exists() {
            put_first("LD_AUDIT", &lib.join(REDIRECTOR));
        }
        match &self.soname {
            None => self.holds_openmpi.then(|| "Open MPI is linked into it".into()),
            Some(soname) if !is_there => Some(format!("it needs {soname}, which {} lacks", lib.display())),
            Some(_) => {
                self.is_privileged.then(|| "it is setuid or setgid, so the loader ignores its environment".into())
            }
        }
    }
}
