//! Describes this installation of Tern.

use std::io::{self, Write};
use std::path::Path;
use std::process::ExitCode;

use serde_json::json;
use tern_launcher::account::Account;
use tern_launcher::loading::ABIS;
use tern_launcher::{MPI_VERSION, VERSION};
use tern_system::settings;

const USAGE: &str = "\
Usage: tern-info [--json] [PROGRAM]

Shows Tern's version, its libraries, its transports and its settings. Given a program, shows which ABI it needs, and
which libraries it gets under mpiexec and by itself.

  --json      the same, for programs
  --version   only the version
  -h, --help  this text";

fn main() -> ExitCode {
    match run() {
        Err(error) if error.kind() != io::ErrorKind::BrokenPipe => {
            eprintln!("tern-info: {error}");
            ExitCode::FAILURE
        }
        _ => ExitCode::SUCCESS,
    }
}

fn run() -> io::Result<()> {
    for warning in settings::check(std::env::vars_os()).map_err(io::Error::other)? {
        eprintln!("tern-info: {warning}");
    }
    let (prefix, out) = (tern_launcher::prefix()?, &mut io::stdout().lock());
    let arguments: Vec<_> = std::env::args_os().skip(1).collect();
    let (options, programs): (Vec<_>, Vec<_>) =
        arguments.iter().partition(|it| it.as_encoded_bytes().starts_with(b"-"));
    match (&*options.iter().map(|it| it.to_string_lossy()).collect::<Vec<_>>().join(" "), &programs[..]) {
        ("", []) => text(&prefix, out),
        ("--json", []) => writeln!(out, "{:#}", json(&prefix)),
        ("", [name]) => write!(out, "{}", Account::of(name, &prefix)?),
        ("--json", [name]) => writeln!(out, "{:#}", json!(Account::of(name, &prefix)?)),
        ("--version", []) => writeln!(out, "Tern {VERSION}"),
        ("-h" | "--help", _) => writeln!(out, "{USAGE}"),
        _ => Err(io::Error::other(format!("cannot understand {:?}\n{USAGE}", arguments.join(" ".as_ref())))),
    }
}

/// Each transport, and what it would use on this host or why it cannot be used.
fn transports() -> [(&'static str, Result<String, String>); 2] {
    let memory = match tern_pmi::shared_file() {
        _ if settings::TRANSPORTS.get() == "tcp" => Err("TERN_TRANSPORTS is tcp".into()),
        Ok(_) => Ok("unnamed files".into()),
        Err(cause) => Err(format!("memfd_create fails: {cause}")),
    };
    let tcp = tern_transport::interfaces(&settings::TCP_INTERFACES.declaration().show()).map(|interfaces| {
        let listed: Vec<_> =
            interfaces.iter().map(|interface| format!("{} ({})", interface.name, interface.ip())).collect();
        if listed.is_empty() { "loopback only, so no other host can be reached".into() } else { listed.join(", ") }
    });
    [("shared memory", memory), ("TCP", tcp.map_err(|cause| cause.to_string()))]
}

fn text(prefix: &Path, out: &mut impl Write) -> io::Result<()> {
    writeln!(out, "Tern {VERSION}, MPI {MPI_VERSION}, in {}\n\nABIs", prefix.display())?;
    for (name, sonames) in ABIS {
        let soname = sonames[0];
        let missing = if prefix.join("lib").join(soname).exists() { "" } else { " (not installed)" };
        writeln!(out, "  {name:18}lib/{soname}{missing}")?;
    }
    writeln!(out, "\nTransports")?;
    for (name, state) in transports() {
        writeln!(out, "  {name:18}{}", state.unwrap_or_else(|cause| format!("unusable: {cause}")))?;
    }
    writeln!(out, "\nRDMA\n  {}", tern_transport::describe_rdma().join("\n  "))?;
    writeln!(out, "\nSettings")?;
    for setting in settings::ALL {
        let (name, kind) = (setting.name, setting.kind);
        let (value, default) = (setting.show(), kind.show(setting.default));
        writeln!(out, "  {name}={value} ({kind}; default {default})\n      {}", setting.meaning)?;
    }
    Ok(())
}

fn json(prefix: &Path) -> serde_json::Value {
    let abis = ABIS.map(|(name, sonames)| {
        let library = prefix.join("lib").join(sonames[0]);
        json!({ "name": name, "library": library.to_string_lossy(), "installed": library.exists() })
    });
    let settings = settings::ALL.iter().map(|setting| {
        json!({
            "name": setting.name,
            "value": setting.show(),
            "default": setting.kind.show(setting.default),
            "values": setting.kind.to_string(),
            "meaning": setting.meaning,
        })
    });
    json!({
        "version": VERSION,
        "mpi_version": MPI_VERSION,
        "transports": transports().map(|(name, state)| {
            json!({ "name": name, "usable": state.is_ok(), "details": state.unwrap_or_else(|cause| cause) })
        }),
        "prefix": prefix.to_string_lossy(),
        "abis": abis,
        "rdma": tern_transport::describe_rdma(),
        "settings": settings.collect::<Vec<_>>(),
    })
}
