//! Cargo for other targets, whether or not their standard library is installed.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use xshell::{Cmd, Shell, cmd};

use crate::cache;

/// The parts of the standard library that a target has.
#[derive(Clone, Copy)]
pub(crate) enum Library {
    Std,
    CoreAndAlloc,
}

/// `cargo SUBCOMMAND` for `target`, in the `guest` profile.
pub(crate) fn cargo<'a>(
    sh: &'a Shell,
    subcommand: &str,
    target: &str,
    library: Library,
) -> Result<Cmd<'a>> {
    let cargo = cmd!(sh, "cargo {subcommand} --profile guest --target {target}");
    if Path::new(&cmd!(sh, "rustc --print target-libdir --target {target}").read()?).exists() {
        return Ok(cargo);
    }
    let build_std = match library {
        Library::Std => "-Zbuild-std",
        Library::CoreAndAlloc => "-Zbuild-std=core,alloc",
    };
    let source = library_source(sh).with_context(|| {
        format!("no standard library for {target}: run `rustup target add {target}`")
    })?;
    // The second variable is unofficial, and the only way to name sources outside the toolchain.
    Ok(cargo.arg(build_std).env("RUSTC_BOOTSTRAP", "1").env("__CARGO_TESTS_ONLY_SRC_ROOT", source))
}

/// The standard library's source: the toolchain's own, or else conda-forge's of the same version.
fn library_source(sh: &Shell) -> Result<PathBuf> {
    const SOURCE: &str = "lib/rustlib/src/rust/library";
    let installed = Path::new(&cmd!(sh, "rustc --print sysroot").read()?).join(SOURCE);
    if installed.exists() {
        return Ok(installed);
    }
    let banner = cmd!(sh, "rustc --version").read()?;
    let version = banner.split(' ').nth(1).context("rustc gave no version")?;
    let folder = cache::entry(sh, &format!("rust-src-{version}"), |folder| {
        let create = cmd!(sh, "micromamba create -q -y -p {folder}/prefix -c conda-forge");
        Ok(create.arg("--no-deps").arg(format!("rust-src={version}")).run()?)
    })?;
    Ok(folder.join("prefix").join(SOURCE))
}
