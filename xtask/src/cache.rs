//! Downloads, kept in the user's cache folder so that every checkout shares them.

use std::env;
use std::fs::File;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use xshell::Shell;

/// The cache's folder `name`, which `fill` makes unless an earlier call completed it.
pub(crate) fn entry(
    sh: &Shell,
    name: &str,
    fill: impl FnOnce(&Path) -> Result<()>,
) -> Result<PathBuf> {
    let cache = env::var_os("XDG_CACHE_HOME")
        .filter(|folder| !folder.is_empty())
        .map(PathBuf::from)
        .or_else(|| Some(env::home_dir()?.join(".cache")))
        .context("no cache folder: set HOME or XDG_CACHE_HOME")?;
    let cache = sh.create_dir(cache.join("pmukit-xtask"))?;
    let lock = File::create(cache.join(format!("{name}.lock")))?;
    lock.lock()?;

    let (folder, stamp) = (cache.join(name), cache.join(name).join(".complete"));
    if !stamp.exists() {
        eprintln!("Fetching {name} into {}", cache.display());
        sh.remove_path(&folder)?;
        sh.create_dir(&folder)?;
        fill(&folder).with_context(|| format!("cannot fetch {name}"))?;
        sh.write_file(stamp, "")?;
    }
    Ok(folder)
}
