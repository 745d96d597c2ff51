//! The last release, which today's crates must stay compatible with.

use std::path::Path;

use anyhow::{Context, Result};
use xshell::{Shell, cmd};

const COMMIT: &str = "dbc37de";

/// Replaces `folder` with the release's files.
pub(crate) fn unpack(sh: &Shell, folder: &Path) -> Result<()> {
    let root = crate::workspace_root();
    let archive = cmd!(sh, "git -C {root} archive {COMMIT}").output().with_context(|| {
        format!("the release {COMMIT} is not in this clone; try `git fetch --unshallow`")
    })?;
    sh.remove_path(folder)?;
    sh.create_dir(folder)?;
    Ok(cmd!(sh, "tar -xmf - -C {folder}").stdin(archive.stdout).quiet().run()?)
}
