//! Builds what runs in a guest.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use serde_json::Value;
use xshell::{Shell, cmd};

use super::debian;
use super::guest::Machine;
use crate::toolchain::{self, Library};

const TEST_PACKAGE: &str = "pmukit-system-tests";

/// Private copies of the build's products, which another build cannot replace under us.
pub(super) struct Programs {
    /// What every boot has, laid out as in the guest.
    pub(super) root: PathBuf,
    /// The test binaries, by the names of their files.
    pub(super) tests: PathBuf,
}

pub(super) fn programs(
    sh: &Shell,
    machine: &Machine,
    tests: &[&str],
    folder: &Path,
) -> Result<Programs> {
    let architecture = machine.system.architecture;
    let compiler = debian::compiler(sh, architecture)?;
    let cargo = match architecture.rust_target {
        Some(target) => toolchain::cargo(sh, "build", target, Library::Std)?
            .arg(format!("--config=target.{target}.linker='{compiler}'")),
        None => cmd!(sh, "cargo build"),
    };
    let messages = cargo
        .args(["--quiet", "--message-format=json-render-diagnostics", "--bins"])
        .args(["--package", TEST_PACKAGE])
        .args(machine.has_command_line.then_some("--package=pmukit-cli"))
        .args(tests.iter().map(|name| format!("--test={name}")))
        .read()?;

    let root = sh.create_dir(folder.join("root"))?;
    let programs = Programs { root, tests: sh.create_dir(folder.join("tests"))? };
    let binaries = sh.create_dir(programs.root.join("opt"))?;
    for line in messages.lines() {
        let message: Value = serde_json::from_str(line).context("cannot read Cargo's output")?;
        let target = &message["target"];
        if let (Some(built), Some(name)) = (message["executable"].as_str(), target["name"].as_str())
        {
            let copy =
                if target["kind"][0] == "test" { &programs.tests } else { &binaries }.join(name);
            match architecture.rust_target {
                Some(_) => sh.copy_file(built, copy)?,
                None => cmd!(sh, "strip -o {copy} {built}").quiet().run()?,
            }
        } else if let Some(out_dir) = message["out_dir"].as_str()
            && message["package_id"].as_str().is_some_and(|id| id.contains(TEST_PACKAGE))
        {
            // At the same path, so that `env!("OUT_DIR")` finds the fixtures in the guest too.
            cmd!(sh, "cp -r --parents {out_dir}").arg(&programs.root).quiet().run()?;
        }
    }

    let libraries = sh.create_dir(programs.root.join("lib"))?;
    for name in [architecture.loader, "libc.so.6", "libm.so.6", "libgcc_s.so.1"] {
        let path = cmd!(sh, "{compiler} -print-file-name={name}").read()?;
        ensure!(path != name, "{compiler} has no {name}");
        sh.copy_file(path, libraries.join(name))?;
    }
    Ok(programs)
}
