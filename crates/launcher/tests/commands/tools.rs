//! The compiler wrappers and `tern-info`.

use std::fs;
use std::os::unix::process::CommandExt;
use std::process::Command;

use tern_system::settings;

use crate::run;

#[test]
fn wrappers_follow_their_name_and_their_prefix() {
    let folder = tempfile::tempdir_in(env!("CARGO_TARGET_TMPDIR")).unwrap();
    let prefix = folder.path().canonicalize().unwrap().join("a prefix");
    fs::create_dir_all(prefix.join("bin")).unwrap();
    fs::hard_link(env!("CARGO_BIN_EXE_mpicc"), prefix.join("bin/mpicc")).unwrap();
    let ask = |name: &str, line: &str| {
        let mut command = Command::new(prefix.join("bin/mpicc"));
        run(command.arg0(name).args(line.split(' '))).lines().concat().replace(prefix.to_str().unwrap(), "P")
    };
    let link = r#"-L"P/lib" -Wl,-rpath,"P/lib" -Wl,--enable-new-dtags"#;
    assert_eq!(ask("mpicc", "-show"), format!(r#"cc -I"P/include" {link} -lmpi"#));
    assert_eq!(ask("mpicxx_abi", "a.cc -link_info"), format!(r#"c++ -I"P/include/mpi_abi" a.cc {link} -lmpi_abi"#));
    assert_eq!(ask("mpicc", "-compile-info"), r#"cc -I"P/include""#);
    assert_eq!(ask("mpicc", "--showme:link"), format!("{link} -lmpi"));
    assert_eq!(ask("mpicc", "--showme:version"), format!("mpicc: Tern {}", tern_launcher::VERSION));
    assert_eq!(ask("mpicc", "-cc=echo -c a.c"), "-IP/include -c a.c");
    assert_eq!(ask("mpicc", "-cc=echo a.o"), format!("-IP/include a.o {} -lmpi", link.replace('"', "")));
}

#[test]
fn tern_info_shows_every_setting_with_its_value() {
    let info = |arguments: &[&str]| {
        run(Command::new(env!("CARGO_BIN_EXE_tern-info")).args(arguments).env("TERN_UNIVERSE_SIZE", "9"))
    };
    assert!(info(&[]).out.contains("TERN_UNIVERSE_SIZE=9 "));
    let json: serde_json::Value = serde_json::from_str(&info(&["--json"]).out).unwrap();
    let listed = json["settings"].as_array().unwrap();
    assert!(listed.iter().map(|setting| &setting["name"]).eq(settings::ALL.iter().map(|setting| setting.name)));
    assert_eq!(info(&["--jsn"]).status, Some(1));
}

#[test]
fn tern_info_says_why_a_transport_is_unusable() {
    let transports = |settings: [(&str, &str); 2]| {
        let said = run(Command::new(env!("CARGO_BIN_EXE_tern-info")).arg("--json").envs(settings)).out;
        let json: serde_json::Value = serde_json::from_str(&said).unwrap();
        [0, 1].map(|index| {
            (json["transports"][index]["usable"] == true, json["transports"][index]["details"].to_string())
        })
    };
    let [memory, tcp] = transports([("TERN_TRANSPORTS", "auto"), ("TERN_TCP_INTERFACES", "lo")]);
    assert!(memory.0 && tcp.0 && tcp.1.contains("lo (127.0.0.1)"), "{memory:?} {tcp:?}");
    let [memory, tcp] = transports([("TERN_TRANSPORTS", "tcp"), ("TERN_TCP_INTERFACES", "absent0")]);
    assert!(
        !memory.0 && memory.1.contains("TERN_TRANSPORTS") && !tcp.0 && tcp.1.contains("absent0"),
        "{memory:?} {tcp:?}"
    );
}
