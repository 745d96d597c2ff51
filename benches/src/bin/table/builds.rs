//! What it costs to depend on pmukit: cold builds of small programs, outside the workspace.

use std::fs;
use std::path::Path;

use anyhow::Result;
use pmukit_benches::usage::{Whose, usage};

use crate::row::Unit;
use crate::timing::{command, printed};
use crate::{sibling, workspace_root};

/// A crate of ours, and the only features that are wanted of it if not its default ones.
type Dependency = (&'static str, Option<&'static [&'static str]>);

const COUNT: &str = include_str!("../../../examples/count.rs");
const PROGRAMS: [(&str, &str, &[Dependency]); 5] = [
    ("An empty program", "fn main() {}", &[]),
    ("The facade", COUNT, &[("pmukit", None)]),
    ("The facade with `amd-zen` alone", COUNT, &[("pmukit", Some(&["amd-zen"]))]),
    (
        "`pmukit-plan` with `amd-zen` alone",
        include_str!("../../../examples/plan_zen.rs"),
        &[("pmukit-plan", Some(&["amd-zen"]))],
    ),
    (
        "Zen's tables and the encoder",
        include_str!("../../../examples/encode_zen.rs"),
        &[
            ("pmukit-events", Some(&[])),
            ("pmukit-tables", Some(&["amd-zen"])),
            ("pmukit-x86", None),
        ],
    ),
];

pub(crate) fn report() -> Result<()> {
    println!("| Program | Cold build, CPU time | Size | Stripped |\n|---|--:|--:|--:|");
    for (name, source, dependencies) in PROGRAMS {
        let folder = tempfile::tempdir()?;
        let seconds = build(folder.path(), source, dependencies)?;
        let program = folder.path().join("target/release/program");
        printed(&mut command(&program, [""; 0]))?;
        println!("| {name} | {seconds:.1} s | {} |", sizes(&program)?);
    }
    println!("| The `pmukit` command | | {} |", sizes(&sibling("pmukit")?)?);
    Ok(())
}

/// Builds with Cargo's own release profile, and gives the CPU seconds.
fn build(folder: &Path, source: &str, dependencies: &[Dependency]) -> Result<f64> {
    let mut manifest =
        String::from("[package]\nname = \"program\"\nedition = \"2024\"\n[workspace]\n");
    for (name, features) in dependencies {
        let path = serde_json::to_string(&workspace_root().join("crates").join(name))?;
        manifest += &format!("[dependencies.{name}]\npath = {path}\n");
        if let Some(features) = features {
            manifest += &format!("default-features = false\nfeatures = {features:?}\n");
        }
    }
    fs::create_dir(folder.join("src"))?;
    fs::write(folder.join("src/main.rs"), source)?;
    fs::write(folder.join("Cargo.toml"), manifest)?;
    fs::copy(workspace_root().join("Cargo.lock"), folder.join("Cargo.lock"))?;

    let before = usage(Whose::Children).cpu_seconds;
    let arguments = ["build", "--quiet", "--release", "--offline", "--target-dir=target"];
    printed(command(env!("CARGO"), arguments).current_dir(folder).env("RUSTC_WRAPPER", ""))?;
    Ok(usage(Whose::Children).cpu_seconds - before)
}

fn sizes(program: &Path) -> Result<String> {
    let folder = tempfile::tempdir()?;
    let stripped = folder.path().join("stripped");
    printed(command("strip", ["-o"]).args([&stripped, program]))?;
    let size = |path: &Path| fs::metadata(path).map(|file| Unit::Bytes.show(file.len() as f64));
    Ok(format!("{} | {}", size(program)?, size(&stripped)?))
}
