//! The compiler wrappers. The name under which this program runs chooses the language and the ABI.

mod modules;

use std::env;
use std::ffi::OsString;
use std::io::{self, Write};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::process::CommandExt;
use std::path::Path;
use std::process::{Command, ExitCode};

type Words = Vec<OsString>;

/// Options with which a compiler stops before linking.
const NO_LINKING: [&str; 6] = ["-c", "-S", "-E", "-M", "-MM", "-fsyntax-only"];

fn main() -> ExitCode {
    let mut arguments = env::args_os();
    let path = arguments.next().unwrap_or_default();
    let name = Path::new(&path).file_name().unwrap_or_default().to_string_lossy();
    run(&name, arguments.collect()).map_or_else(
        |error| {
            eprintln!("{name}: {error}");
            ExitCode::FAILURE
        },
        |()| ExitCode::SUCCESS,
    )
}

fn run(name: &str, mut arguments: Words) -> io::Result<()> {
    if arguments == ["--help"] {
        return io::stdout().write_all(include_bytes!("usage.txt"));
    }
    let query = arguments.iter().position(|argument| query(argument).is_some());
    let query = query.and_then(|place| self::query(&arguments.remove(place)));
    if query.as_deref() == Some("showme:version") {
        return writeln!(io::stdout(), "{name}: Tern {}", tern_launcher::VERSION);
    }
    let (prefix, is_fortran) = (tern_launcher::prefix()?, name.starts_with("mpif"));
    let (compiler, is_default) = compiler(name, is_fortran, &mut arguments);
    let (include, library) = if name.contains("_abi") { ("include/mpi_abi", "mpi_abi") } else { ("include", "mpi") };
    let lib = OsString::from(prefix.join("lib"));
    let (mut includes, mut folders) = (vec![prefix.join(include).into()], vec![lib.clone()]);
    let mut libraries: Words = vec![library.into()];
    if is_fortran {
        let modules = OsString::from(modules::folder(&prefix, &compiler, is_default)?);
        includes.push(modules.clone());
        folders.push(modules);
        libraries.splice(..0, [modules::LIBRARY.into(), "mpifort".into()]);
    }
    let joined = |option: &str, value: &OsString| OsString::from_iter([option.as_ref(), value.as_os_str()]);
    let each = |option: &str, values: &Words| values.iter().map(|value| joined(option, value)).collect::<Words>();
    let compile = each("-I", &includes);
    // `-Wl,` would split a path at its commas, but more build tools understand it than `-Xlinker`.
    let runpath = match lib.as_bytes().contains(&b',') {
        true => vec!["-Xlinker".into(), joined("-rpath=", &lib)],
        false => vec![joined("-Wl,-rpath,", &lib)],
    };
    let link = [each("-L", &folders), runpath, vec!["-Wl,--enable-new-dtags".into()], each("-l", &libraries)].concat();

    // Alone, `-v` asks for the compiler's version, and a library would make it link.
    let links = !arguments.iter().any(|argument| NO_LINKING.iter().any(|option| argument == option))
        && (query.is_some() || arguments.iter().any(|argument| argument != "-v"));
    let command = |links| [&compiler[..], &compile, &arguments, if links { &link } else { &[] }].concat();
    match query.as_deref() {
        None => {
            let words = command(links);
            let error = Command::new(&words[0]).args(&words[1..]).exec();
            Err(io::Error::other(format!("cannot run {}: {error}", words[0].display())))
        }
        Some("show" | "showme") => print(&command(links)),
        Some("compile-info") => print(&command(false)),
        Some("link-info") => print(&command(true)),
        Some("showme:command") => print(&compiler),
        Some("showme:compile" | "show-compile-info") => print(&compile),
        Some("showme:link" | "show-link-info") => print(&link),
        Some("showme:incdirs") => print(&includes),
        Some("showme:libdirs") => print(&folders),
        Some("showme:libs") => print(&libraries),
        Some(other) => Err(io::Error::other(format!("there is no query -{other}"))),
    }
}

/// The question that an argument asks of the wrapper itself, in one spelling.
fn query(argument: &OsString) -> Option<String> {
    let name = argument.to_str()?.strip_prefix('-')?.trim_start_matches('-').replace('_', "-");
    let known = ["show", "compile-info", "link-info", "show-compile-info", "show-link-info"].contains(&&*name);
    (known || name.starts_with("showme")).then_some(name)
}

/// The compiler, chosen as the wrappers of MPICH and Open MPI let it be, and whether it is the default. Takes the option
/// for it out of `arguments`.
fn compiler(name: &str, is_fortran: bool, arguments: &mut Words) -> (Words, bool) {
    let (options, variables, default): (&[_], _, _) = if is_fortran {
        let installed =
            modules::COMPILERS.into_iter().find(|name| tern_launcher::find_program(name.as_ref()).is_some());
        (&["-fc=", "-f90=", "-f77="], ["MPICH_FC", "OMPI_FC"], installed.unwrap_or(modules::COMPILERS[0]))
    } else if ["cxx", "c++", "CC"].iter().any(|mark| name.contains(mark)) {
        (&["-cxx="], ["MPICH_CXX", "OMPI_CXX"], "c++")
    } else {
        (&["-cc="], ["MPICH_CC", "OMPI_CC"], "cc")
    };
    let is_choice = |argument: &mut OsString| options.iter().any(|it| argument.as_bytes().starts_with(it.as_bytes()));
    let given = arguments.extract_if(.., is_choice).last();
    let chosen = given.and_then(|argument| Some(argument.to_string_lossy().split_once('=')?.1.to_owned()));
    let chosen = chosen.or_else(|| variables.iter().find_map(|variable| env::var(variable).ok()));
    let words = chosen.and_then(|command| shlex::split(&command)).filter(|words| !words.is_empty());
    words.map_or_else(|| (vec![default.into()], true), |words| (words.into_iter().map(OsString::from).collect(), false))
}

/// Quotes for a shell, in the one form that CMake also reads: `-I"/a b"`.
fn print(words: &[OsString]) -> io::Result<()> {
    let quote = |word: &OsString| {
        let word = word.as_bytes();
        if !word.is_empty() && word.iter().all(|byte| byte.is_ascii_alphanumeric() || b"+,-./:=@_".contains(byte)) {
            return word.to_vec();
        }
        let option = ["-I", "-L", "-Wl,-rpath,"].into_iter().find(|option| word.starts_with(option.as_bytes()));
        let (option, value) = word.split_at(option.map_or(0, str::len));
        let escaped =
            value.iter().flat_map(|&byte| b"\"$\\`".contains(&byte).then_some(b'\\').into_iter().chain([byte]));
        [option, b"\"", &escaped.collect::<Vec<_>>(), b"\""].concat()
    };
    io::stdout().write_all(&[words.iter().map(quote).collect::<Vec<_>>().join(&b' '), vec![b'\n']].concat())
}
