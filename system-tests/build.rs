//! Compiles the C fixtures into `OUT_DIR`, for the targets whose tests use them.

use std::env;
use std::process::Command;

/// Each product, and the compiler's arguments for it.
const FIXTURES: &[(&str, &[&str])] = &[
    ("libpmc.so", &["-shared", "-fPIC", "fixtures/libpmc.c"]),
    ("libquarter.so", &["-g", "-shared", "-fPIC", "fixtures/quarter.c"]),
    ("split", &["-g", "-fPIE", "-pie", "fixtures/split.c", "-pthread", "-ldl"]),
    ("split-fixed", &["-g", "-gz", "-fno-PIE", "-no-pie", "fixtures/split.c", "-pthread", "-ldl"]),
];

fn main() {
    println!("cargo::rerun-if-changed=fixtures");
    let variable = |name| env::var(name).unwrap_or_default();
    let architecture = variable("CARGO_CFG_TARGET_ARCH");
    if variable("CARGO_CFG_TARGET_OS") != "linux"
        || !["x86_64", "aarch64"].contains(&&*architecture)
    {
        return;
    }
    let compiler = env::var("RUSTC_LINKER").unwrap_or_else(|_| "cc".into());
    for (product, arguments) in FIXTURES {
        let output = format!("{}/{product}", variable("OUT_DIR"));
        let status =
            Command::new(&compiler).args(*arguments).args(["-Wall", "-o", &output]).status();
        assert!(status.is_ok_and(|status| status.success()), "`{compiler}` cannot build {product}");
    }
}
