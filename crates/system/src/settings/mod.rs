//! Every `TERN_` setting, declared once. `tern-info`, the manual and `MPI_T` all read this table.

mod setting;

pub use setting::{Declaration, Kind, Setting, Value};

macro_rules! settings {
    ($($name:ident: $type:ty = $default:expr, $kind:expr, $meaning:literal;)*) => {
        $(
            #[doc = $meaning]
            pub static $name: Setting<$type> =
                Setting::new(Declaration::new(concat!("TERN_", stringify!($name)), $kind, $default as u64, $meaning));
        )*

        pub static ALL: &[&Declaration] = &[$($name.declaration(),)*];
    };
}

const INT_MAX: u64 = i32::MAX as u64;

// A choice has the type `&str`, and its default is an index into its names.
settings! {
    SPIN_MICROSECONDS: u64 = 2000, Kind::Integer(0, INT_MAX),
        "How long a waiting rank that has a core of its own polls before it sleeps.";
    TRANSPORTS: &str = 0, Kind::Choice(&["auto", "tcp", "verbs"]),
        "With auto, ranks use shared memory within a host, and verbs or else TCP between hosts. The others force one.";
    TCP_INTERFACES: () = 0, Kind::Text,
        "The network interfaces to be reached through, with commas between them. If empty, all that are up.";
    TCP_TIMEOUT_SECONDS: u64 = 30, Kind::Integer(1, 86400),
        "How long a peer's host may leave TCP unanswered before the job ends with an error.";
    VERBS_DEVICE: () = 0, Kind::Text,
        "The RDMA device, such as mlx5_0. If empty, the fastest with an active port, and InfiniBand before RoCE.";
    VERBS_PORT: u64 = 0, Kind::Integer(0, 255),
        "The device's port. With 0 it is chosen as the device is.";
    VERBS_GID_INDEX: () = 0, Kind::Text,
        "The index of the port's address. If empty, RoCE v2 is preferred, and IPv4 within that.";
    VERBS_MTU: &str = 0, Kind::Choice(&["auto", "256", "512", "1024", "2048", "4096"]),
        "The longest packet on a reliable connection. It is never more than the two ports' own.";
    PIN_CACHE_MEGABYTES: usize = 1024, Kind::Integer(0, INT_MAX),
        "How much memory the registration cache keeps pinned. With 0 the program's memory is never pinned, but copied.";
    CONNECT_TIMEOUT_SECONDS: u64 = 120, Kind::Integer(0, INT_MAX),
        "How long MPI_Comm_connect waits to be accepted, unless its info has the key timeout.";
    PRETEND_NODES: u64 = 1, Kind::Integer(1, 1024),
        "For tests: deals each host's ranks in turn to this many nodes, between which they use the network.";
    GRACE_MILLISECONDS: u64 = 1000, Kind::Integer(0, INT_MAX),
        "How long mpiexec lets the processes of a job that is ending run before it kills them.";
    DEADLOCK_REPORTS: bool = true, Kind::Flag,
        "Whether mpiexec looks for deadlocks, and ends a job that it can prove to be in one.";
    STALL_SECONDS: u64 = 60, Kind::Integer(1, INT_MAX),
        "How long nothing must move before mpiexec describes a job that may be in a deadlock, but cannot be proved to be.";
    CHECK: bool = false, Kind::Flag,
        "Whether to look for faults in the program's use of MPI, as mpiexec --check does.";
    PROFILE: () = 0, Kind::Text,
        "If not empty, as mpiexec --profile=NAME: writes NAME.html and NAME.json.";
    REDIRECT: bool = true, Kind::Flag,
        "Whether mpiexec gives a program Tern's library even where an RPATH or a script names another MPI's.";
    UNIVERSE_SIZE: usize = 0, Kind::Integer(0, INT_MAX),
        "The value of MPI_UNIVERSE_SIZE. With 0 it is the number of usable cores, or not set if the job fills them.";
}

impl Declaration {
    /// Whether `mpiexec` reads it, so that changing it in a rank does nothing.
    pub fn is_launchers(&self) -> bool {
        let launchers = [
            GRACE_MILLISECONDS.declaration(),
            DEADLOCK_REPORTS.declaration(),
            STALL_SECONDS.declaration(),
            REDIRECT.declaration(),
        ];
        launchers.iter().any(|it| it.name == self.name)
    }
}

/// The variables through which `mpiexec` tells a rank where it belongs. They are not settings.
pub mod placement {
    pub const LAUNCHER: &str = "TERN_LAUNCHER";
    pub const JOB: &str = "TERN_JOB";
    pub const RANK: &str = "TERN_RANK";
    pub const SIZE: &str = "TERN_SIZE";
    pub const ALL: [&str; 4] = [LAUNCHER, JOB, RANK, SIZE];
}

/// Fails on the first value that its setting cannot take. Otherwise returns a warning for each `TERN_` variable that
/// is no setting.
pub fn check(
    variables: impl IntoIterator<Item = (impl AsRef<std::ffi::OsStr>, impl AsRef<std::ffi::OsStr>)>,
) -> Result<Vec<String>, String> {
    let mut warnings = Vec::new();
    for (name, value) in variables {
        let name = name.as_ref().to_string_lossy();
        if !name.starts_with("TERN_") || placement::ALL.contains(&&*name) {
            continue;
        }
        if let Some(setting) = ALL.iter().find(|setting| setting.name == name) {
            setting.parse(&value.as_ref().to_string_lossy())?;
        } else {
            let nearest = nearest(&name, ALL.iter().map(|setting| setting.name));
            warnings.push(format!("{name} is not a setting and has no effect; the nearest is {nearest}"));
        }
    }
    Ok(warnings)
}

/// The candidate that the fewest edits turn `word` into.
pub fn nearest<'a>(word: &str, candidates: impl IntoIterator<Item = &'a str>) -> &'a str {
    candidates.into_iter().min_by_key(|candidate| strsim::osa_distance(word, candidate)).unwrap_or_default()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_mistyped_name_is_answered_with_the_nearest() {
        let variables = [("TERN_SPIN_MICROSECS", "1"), ("TERN_RANK", "x"), ("TERM", "x"), ("TERN_UNIVERSE_SIZE", "4")];
        let warnings = check(variables).unwrap();
        assert_eq!(warnings.len(), 1);
        assert!(warnings[0].ends_with("the nearest is TERN_SPIN_MICROSECONDS"));
    }

    #[test]
    fn the_manual_lists_the_table() {
        let path = concat!(env!("CARGO_MANIFEST_DIR"), "/../../docs/settings.md");
        let manual = std::fs::read_to_string(path).unwrap();
        let settings = ALL.iter().map(|Declaration { name, kind, default, meaning, .. }| {
            format!("| `{name}` | {kind} | {} | {meaning} |", kind.show(*default))
        });
        let counters =
            crate::counters::ALL.iter().map(|counter| format!("| `{}` | {} |", counter.name, counter.meaning));
        let mut tables = [settings.collect::<Vec<_>>(), counters.collect()].into_iter();
        let lines: Vec<_> = manual.lines().collect();
        let is_row = |line: &str| line.starts_with("| `TERN_");
        let parts = lines.chunk_by(|one, next| is_row(one) == is_row(next));
        let generated: String = parts
            .map(|part| if is_row(part[0]) { tables.next().unwrap().join("\n") } else { part.join("\n") } + "\n")
            .collect();
        if generated != manual {
            std::fs::write(path, generated).unwrap();
            panic!("the tables of docs/settings.md were out of date, and have been generated afresh");
        }
    }

    #[test]
    fn a_bad_value_is_an_error() {
        for value in ["-1", "many", "2147483648"] {
            assert!(check([("TERN_UNIVERSE_SIZE", value)]).unwrap_err().contains(value));
        }
    }

    #[test]
    fn every_default_is_a_value_that_its_setting_takes() {
        for setting in ALL {
            assert_eq!(setting.parse(&setting.kind.show(setting.default)), Ok(setting.default));
        }
    }
}
