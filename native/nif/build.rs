//! Links GCC's unwinder in, so that the library needs only the C library where it is loaded.

fn main() {
    let target = |key| std::env::var(format!("CARGO_CFG_TARGET_{key}")).unwrap_or_default();
    if target("OS") == "linux" && target("ENV") == "gnu" {
        println!("cargo::rustc-link-lib=static:-bundle=gcc_eh");
        if target("ARCH") == "aarch64" {
            // Machine code needs this there, and is linked too late to ask for it.
            println!("cargo::rustc-link-arg=-Wl,--undefined=__clear_cache");
            println!("cargo::rustc-link-lib=static:-bundle=gcc");
        }
    }
    println!("cargo::rerun-if-changed=build.rs");
}
