//! The peers that are C programs.

use std::path::PathBuf;

use anyhow::{Context, Result};

use crate::timing::{command, printed};
use crate::{sibling, workspace_root};

/// Compiles `peers/NAME.c`, and gives the program.
pub(crate) fn compile(name: &str, libraries: &[&str]) -> Result<PathBuf> {
    let (source, program) =
        (workspace_root().join(format!("benches/peers/{name}.c")), sibling(name)?);
    printed(command("cc", ["-O2", "-o"]).args([&program, &source]).args(libraries))
        .with_context(|| format!("cannot compile {name}.c"))?;
    Ok(program)
}
