fn main() {
    println!("cargo::rerun-if-changed=build.rs");
    #[cfg(feature = "c-abi")]
    export_c_interface();
}

/// Generates MPICH's library, and its header for the build scripts of dependents.
#[cfg(feature = "c-abi")]
fn export_c_interface() {
    use tern_procedures::{Interface, Procedure, generate, procedures};

    generate::build_library(Interface::Mpich);
    let (folder, procedures) = (std::env::var("OUT_DIR").expect("cargo runs build scripts"), procedures());
    // The shared library gets these names from a linker script, which a crate cannot give its dependents.
    let signatures =
        procedures.iter().filter(|row| row.interfaces.contains(&Interface::Mpich)).flat_map(Procedure::signatures);
    let twins =
        signatures.filter_map(|signature| Some(format!("twin!({}, {});\n", signature.name(), signature.twin()?)));
    for (name, text) in [("twins.rs", twins.collect()), ("mpi.h", generate::header(Interface::Mpich))] {
        std::fs::write(format!("{folder}/{name}"), text).expect("the build folder is writable");
    }
    println!("cargo::metadata=include={folder}");
}
