//! Fortran's modules, which no two compilers store alike. They are built when a compiler first needs them.

use std::ffi::{OsStr, OsString};
use std::fs::{self, File};
use std::hash::{DefaultHasher, Hash, Hasher};
use std::os::unix::fs::symlink;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::{env, io};

use rustix::fs::Access;

/// Holds the modules' own code.
pub const LIBRARY: &str = "tern_modules";

/// The first that is installed is the default.
pub const COMPILERS: [&str; 5] = ["gfortran", "flang", "flang-new", "ifx", "nvfortran"];

/// The folder with the modules for this compiler: in the prefix, or where that is read-only, in the user's cache.
/// `lib/fortran/default` leads to the default compiler's, for build tools that ask no wrapper.
pub fn folder(prefix: &Path, compiler: &[OsString], is_default: bool) -> io::Result<PathBuf> {
    let name = &compiler[0];
    let missing = || format!("cannot find the Fortran compiler {}; install it, or set MPICH_FC", name.display());
    let program = tern_launcher::find_program(name).ok_or_else(|| io::Error::other(missing()))?;
    let sources = ["gfortran", "portable"].map(|dialect| prefix.join(format!("share/tern/modules-{dialect}.f90")));
    let (mut hasher, facts) = (DefaultHasher::new(), fs::metadata(&program)?);
    let text = fs::read(&sources[0]).map_err(|cause| io::Error::other(format!("{}: {cause}", sources[0].display())))?;
    (program.canonicalize()?, facts.len(), facts.modified()?, &compiler[1..], text).hash(&mut hasher);
    let key = format!("{:016x}", hasher.finish());

    let shared = prefix.join("lib/fortran");
    let is_writable = fs::create_dir_all(&shared).is_ok() && rustix::fs::access(&shared, Access::WRITE_OK).is_ok();
    let home = if is_writable || shared.join(&key).exists() { shared } else { cache()? };
    let folder = home.join(&key);
    let lacks_link = || is_default && is_writable && fs::read_link(home.join("default")).ok() != Some((&key).into());
    if !folder.exists() || lacks_link() {
        fs::create_dir_all(&home)?;
        // A parallel make starts many wrappers at once. Some file systems have no locks, and then each builds its own.
        let _lock = File::create(home.join("lock")).inspect(|file| _ = file.lock());
        let scratch = tempfile::tempdir_in(&home)?;
        if !folder.exists() {
            let fresh = scratch.path().join("modules");
            build(&program, &compiler[1..], &sources, &fresh)?;
            fs::rename(fresh, &folder).or_else(|cause| if folder.exists() { Ok(()) } else { Err(cause) })?;
        }
        if lacks_link() {
            symlink(&key, scratch.path().join("default"))?;
            fs::rename(scratch.path().join("default"), home.join("default"))?;
        }
    }
    Ok(folder)
}

fn cache() -> io::Result<PathBuf> {
    let chosen = env::var_os("XDG_CACHE_HOME").map(PathBuf::from).filter(|path| path.is_absolute());
    let cache = chosen.or_else(|| Some(env::home_dir()?.join(".cache")));
    let homeless = "the prefix is read-only, and there is no home to build Fortran's modules in; set XDG_CACHE_HOME";
    Ok(cache.ok_or_else(|| io::Error::other(homeless))?.join("tern/fortran"))
}

fn build(program: &Path, options: &[OsString], [gfortran, portable]: &[PathBuf; 2], folder: &Path) -> io::Result<()> {
    fs::create_dir(folder)?;
    let run = |program: &OsStr, options: &[OsString], arguments: &[&OsStr]| {
        let output = Command::new(program).args(options).args(arguments).current_dir(folder).output();
        let failure =
            |cause| io::Error::other(format!("cannot build Fortran's modules with {}: {cause}", program.display()));
        let output = output.map_err(|cause| failure(cause.to_string()))?;
        let said = String::from_utf8_lossy(&[output.stdout, output.stderr].concat()).into_owned();
        if output.status.success() { Ok(said) } else { Err(failure(format!("{}\n{said}", output.status))) }
    };
    let is_gfortran =
        run(program.as_ref(), options, &["--version".as_ref()]).is_ok_and(|said| said.contains("GNU Fortran"));
    let (source, object) = (if is_gfortran { gfortran } else { portable }, "modules.o".as_ref());
    run(program.as_ref(), options, &["-fPIC".as_ref(), "-c".as_ref(), source.as_ref(), "-o".as_ref(), object])?;
    run("ar".as_ref(), &[], &["rcs".as_ref(), format!("lib{LIBRARY}.a").as_ref(), object])?;
    fs::remove_file(folder.join(object))
}
