//! Compares the public API with the last release's, so that each removal is a choice.
//!
//! Both are read from their source, with every feature and target at once. It sees paths, members,
//! the types in signatures and the traits implemented, but not what a macro defines.

mod items;
mod paths;

use std::collections::BTreeSet;

use anyhow::{Result, bail};
use xshell::Shell;

use crate::release;

const ACCEPTED: &str = "xtask/api-removed.txt";
const HEADING: &str = "\
# What the last release had and today's crates lack, or have with other types. Each line was accepted
# with `cargo xtask api --accept`. If the manual showed it, CHANGELOG.md has the upgrade step.
";

#[derive(clap::Args)]
pub(crate) struct Args {
    /// Record today's removals as meant
    #[arg(long)]
    accept: bool,
}

pub(crate) fn run(Args { accept }: Args) -> Result<()> {
    let (sh, root) = (Shell::new()?, crate::workspace_root());
    sh.change_dir(root);
    let released = sh.create_temp_dir()?;
    release::unpack(&sh, released.path())?;
    let before = paths::public(&items::read_crates(released.path())?);
    let today = paths::public(&items::read_crates(root)?);
    let removed: BTreeSet<_> = before.difference(&today).map(String::as_str).collect();
    if accept {
        let lines: String = removed.iter().map(|line| format!("{line}\n")).collect();
        return Ok(sh.write_file(ACCEPTED, HEADING.to_owned() + &lines)?);
    }
    let accepted = sh.read_file(ACCEPTED)?;
    let unmeant: Vec<_> = removed.difference(&accepted.lines().collect()).copied().collect();
    if !unmeant.is_empty() {
        let list = unmeant.join("\n  ");
        bail!(
            "gone or changed since the release:\n  {list}\nrestore each, or run `cargo xtask api --accept`"
        );
    }
    println!("{} of the release's {} entries are gone, all by choice", removed.len(), before.len());
    Ok(())
}
