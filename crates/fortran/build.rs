fn main() -> std::io::Result<()> {
    println!("cargo::rerun-if-changed=build.rs");
    let folder = std::path::PathBuf::from(std::env::var_os("OUT_DIR").expect("cargo runs build scripts"));
    std::fs::write(folder.join("generated.rs"), tern_fortran_generator::library())
}
