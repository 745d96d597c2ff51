//! Builds the command and the benchmarks, and runs their table.

use std::ffi::OsString;

use anyhow::Result;
use xshell::{Shell, cmd};

const BENCHES: [&str; 2] = ["--profile=bench", "--package=pmukit-benches"];

#[derive(clap::Args)]
#[command(disable_help_flag = true)]
pub(crate) struct Args {
    /// Arguments for the table, `--help` among them
    #[arg(allow_hyphen_values = true, trailing_var_arg = true)]
    arguments: Vec<OsString>,
}

pub(crate) fn run(Args { arguments }: Args) -> Result<()> {
    let sh = Shell::new()?;
    let manifest = crate::workspace_root().join("Cargo.toml");
    let build = || cmd!(sh, "cargo build --manifest-path {manifest}").quiet();
    build().args(["--release", "--package=pmukit-cli"]).run()?;
    build().args(BENCHES).run()?;
    let table = cmd!(sh, "cargo run --quiet --manifest-path {manifest} --bin=table").quiet();
    Ok(table.args(BENCHES).arg("--").args(arguments).run()?)
}
