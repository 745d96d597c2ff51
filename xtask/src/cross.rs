//! Type checks for the systems that the tests do not run on.

use anyhow::Result;
use xshell::Shell;

use crate::toolchain::{self, Library};

const HOSTED: [&str; 4] = [
    "x86_64-unknown-freebsd",
    "i686-unknown-linux-gnu",
    "x86_64-pc-windows-msvc",
    "aarch64-apple-darwin",
];
pub(crate) const BARE_METAL: &str = "x86_64-unknown-none";
const NO_STD_CRATES: [&str; 10] = [
    "pmukit-core",
    "pmukit-events",
    "pmukit-examples",
    "pmukit-metrics",
    "pmukit-plan",
    "pmukit-power",
    "pmukit-registers",
    "pmukit-solver",
    "pmukit-tables",
    "pmukit-x86",
];

#[derive(clap::Args)]
pub(crate) struct Args {
    /// Targets to check [default: FreeBSD, i686 Linux, Windows, macOS and bare metal]
    targets: Vec<String>,
}

pub(crate) fn run(Args { mut targets }: Args) -> Result<()> {
    let sh = Shell::new()?;
    sh.change_dir(crate::workspace_root());
    if targets.is_empty() {
        targets = HOSTED.into_iter().chain([BARE_METAL]).map(String::from).collect();
    }
    for target in &targets {
        if target.contains("-none") {
            toolchain::cargo(&sh, "check", target, Library::CoreAndAlloc)?
                .arg("--no-default-features")
                .args(NO_STD_CRATES.map(|name| format!("--package={name}")))
                .run()?;
        } else {
            // The system tests are written for Linux. criterion compiles some C, which the host's
            // compiler can do only for targets like its own.
            let foreign_c = target.contains("windows") || target.contains("apple");
            toolchain::cargo(&sh, "check", target, Library::Std)?
                // That C needs none of the target's own headers.
                .env("TARGET_CFLAGS", "-ffreestanding")
                .args(["--workspace", "--exclude=pmukit-benches"])
                .args((!target.contains("linux")).then_some("--exclude=pmukit-system-tests"))
                .args(foreign_c.then_some("--exclude=pmukit-criterion"))
                .run()?;
        }
    }
    Ok(())
}
