fn main() {
    println!("cargo::rerun-if-changed=src/wide.c");
    #[cfg(feature = "wide")]
    cc::Build::new().file("src/wide.c").compile("tern_wide");
}
