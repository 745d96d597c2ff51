//! Programs that get pmukit from a git URL, as its users do: those in `outside/`, and the examples
//! of the last release's manual, front pages and `examples/`. They see the last commit.

use std::env;
use std::fmt::Write;
use std::path::{Path, PathBuf};

use anyhow::Result;
use xshell::{Shell, cmd};

use crate::cross::BARE_METAL;
use crate::release;
use crate::toolchain::{self, Library};

/// What the manual and the programs write for the repository.
const PLACEHOLDER: &str = "file:///path/to/pmukit";

pub(crate) fn run() -> Result<()> {
    let (sh, root) = (Shell::new()?, crate::workspace_root());
    let built = env::var_os("CARGO_TARGET_DIR").map_or(root.join("target"), PathBuf::from);
    let built = std::path::absolute(built)?;
    // One workspace and one build folder, so that each crate is built once.
    let folder = root.join("target/outside");
    sh.change_dir(root);
    sh.set_var("CARGO_TARGET_DIR", &built);
    cmd!(sh, "cargo build --quiet --package pmukit-cli").run()?;
    // Cargo keeps what it builds from each URL, so checkouts that share a build folder share a URL.
    let origin = built.join("outside.git");
    sh.remove_path(&origin)?;
    cmd!(sh, "git clone --quiet --bare {root} {origin}").run()?;
    lay_out(&sh, &format!("file://{}", origin.display()), &folder)?;
    sh.change_dir(&folder);

    let hosted = ["--workspace", "--exclude=outside-bare-metal"];
    cmd!(sh, "cargo test --quiet {hosted...}").run()?;
    cmd!(sh, "cargo build --quiet --bins --examples {hosted...}").run()?;
    let programs = built.join("debug");
    cmd!(sh, "{programs}/outside-system-call").run()?;
    let results = cmd!(sh, "{programs}/outside-experiment").read()?;
    if !results.is_empty() {
        sh.write_file("results.json", results)?;
        cmd!(sh, "{programs}/pmukit compare results.json results.json").run()?;
    }

    for features in [&["--bin=placement"][..], &["--bin=registers", "--features=pmukit-plan"]] {
        let cargo = toolchain::cargo(&sh, "run", BARE_METAL, Library::CoreAndAlloc)?;
        cargo.args(["--quiet", "--package=outside-bare-metal"]).args(features).run()?;
    }
    Ok(())
}

/// The release without its crates' code, with the programs of `outside/` in their place.
fn lay_out(sh: &Shell, url: &str, folder: &Path) -> Result<()> {
    release::unpack(sh, folder)?;
    let _inside = sh.push_dir(folder);
    let root = crate::workspace_root();
    cmd!(sh, "cp -r {root}/outside {root}/Cargo.lock .").quiet().run()?;
    for program in sh.read_dir("outside")? {
        let manifest = program.join("Cargo.toml");
        sh.write_file(&manifest, sh.read_file(&manifest)?.replace(PLACEHOLDER, url))?;
    }

    let mut manifest = String::new();
    for line in sh.read_file("Cargo.toml")?.lines().filter(|it| !it.starts_with("default-members"))
    {
        match (line.split_once("path = \"crates/"), line.split_once("version = \"0.1.0\"")) {
            (Some((name, _)), Some((_, rest))) => writeln!(manifest, "{name}git = {url:?}{rest}")?,
            _ if line.starts_with("members") => {
                manifest += "members = [\"doc-tests\", \"examples\", \"outside/*\"]\n"
            }
            _ => writeln!(manifest, "{line}")?,
        }
    }
    sh.write_file("Cargo.toml", manifest)?;

    let mut pages = sh.read_file("doc-tests/src/lib.rs")?;
    let mut needs = sh.read_file("doc-tests/Cargo.toml")?;
    for path in sh.read_dir("crates")? {
        let name = path.file_name().unwrap_or_default().display().to_string();
        let Ok(source) = sh.read_file(path.join("src/lib.rs")) else { continue };
        let page: Vec<_> = source.lines().filter(|line| line.starts_with("//!")).collect();
        writeln!(
            pages,
            "#[cfg(doctest)]\nmod {} {{\n{}\n}}",
            name.replace('-', "_"),
            page.join("\n")
        )?;
        if !needs.contains(&format!("\n{name}.")) && !needs.contains(&format!("\n{name} ")) {
            writeln!(needs, "{name}.workspace = true")?;
        }
    }
    sh.write_file("doc-tests/src/lib.rs", pages)?;
    Ok(sh.write_file("doc-tests/Cargo.toml", needs)?)
}
