//! `--per-rank`: where one rank of a parallel job puts its result.

use std::path::{Path, PathBuf};

use pmukit::ranks::Rank;

use crate::problem::Problem;

/// This process's rank, and its file in `folder`, which is made if need be.
pub(super) fn place(folder: &Path) -> Result<(Rank, PathBuf), Problem> {
    let rank = Rank::of_this_process()?;
    std::fs::create_dir_all(folder).map_err(|error| {
        Problem::unable(format_args!("cannot make the folder {}: {error}", folder.display()))
    })?;
    let file = folder.join(format!("rank-{}.json", rank.number));
    if rank.job.is_none() {
        // If this rank is killed, nothing else would tell an earlier launch's result from its own.
        let _ = std::fs::rename(&file, file.with_added_extension("old"));
    }
    Ok((rank, file))
}
