//! Compiles the C fixtures into `OUT_DIR`, for the targets whose tests use them, and lists
//! the pages of the manual there.

use std::path::{Path, PathBuf};
use std::process::Command;
use std::{env, fs};

/// Each product, and the compiler's arguments for it.
const FIXTURES: &[(&str, &[&str])] = &[
    ("libpmc.so", &["-shared", "-fPIC", "fixtures/libpmc.c"]),
    ("libquarter.so", &["-g", "-shared", "-fPIC", "fixtures/quarter.c"]),
    ("stacks", &["-g", "-O2", "-fomit-frame-pointer", "fixtures/stacks.c", "-pthread"]),
    ("watched", &["-fno-PIE", "-no-pie", "fixtures/watched.c"]),
    ("split", &["-g", "-fPIE", "-pie", "fixtures/split.c", "-pthread", "-ldl"]),
    ("split-fixed", &["-g", "-gz", "-fno-PIE", "-no-pie", "fixtures/split.c", "-pthread", "-ldl"]),
];

const X86_64_FIXTURES: &[(&str, &[&str])] = &[
    ("loop", &["-nostdlib", "-static", "-DINSTRUCTIONS=2000000", "fixtures/loop.S"]),
    ("long-loop", &["-nostdlib", "-static", "-DINSTRUCTIONS=100000000", "fixtures/loop.S"]),
];

fn main() {
    println!("cargo::rerun-if-changed=fixtures");
    let variable = |name| env::var(name).unwrap_or_default();
    let list = format!("{}/pages.rs", variable("OUT_DIR"));
    fs::write(list, pages()).expect("the build folder is writable");
    let architecture = variable("CARGO_CFG_TARGET_ARCH");
    if variable("CARGO_CFG_TARGET_OS") != "linux"
        || !["x86_64", "aarch64"].contains(&&*architecture)
    {
        return;
    }
    let compiler = env::var("RUSTC_LINKER").unwrap_or_else(|_| "cc".into());
    let particular = if architecture == "x86_64" { X86_64_FIXTURES } else { &[] };
    for (product, arguments) in FIXTURES.iter().chain(particular) {
        let output = format!("{}/{product}", variable("OUT_DIR"));
        let status =
            Command::new(&compiler).args(*arguments).args(["-Wall", "-o", &output]).status();
        assert!(status.is_ok_and(|status| status.success()), "`{compiler}` cannot build {product}");
    }
}

/// An expression for the name and text of each README and page. A packaged copy finds none.
fn pages() -> String {
    let root = Path::new(&env::var_os("CARGO_MANIFEST_DIR").unwrap_or_default()).join("..");
    let within = |folder: &'static str| {
        let entries = fs::read_dir(root.join(folder)).into_iter().flatten().flatten();
        entries.map(move |entry| Path::new(folder).join(entry.file_name()))
    };
    let readmes = within("crates").chain([PathBuf::new()]).map(|folder| folder.join("README.md"));
    let mut pages: Vec<_> = readmes.chain(within("docs")).collect();
    pages.retain(|page| page.extension() == Some("md".as_ref()) && root.join(page).is_file());
    pages.sort();
    println!("cargo::rerun-if-changed=../docs");
    let entry = |page| format!("({page:?}, include_str!({:?})),", root.join(page));
    format!("&[{}]", pages.iter().map(entry).collect::<String>())
}
