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
        let old = file.with_added_extension("old");
        let _ = if fell_short(&file) && old.exists() {
            std::fs::remove_file(&file)
        } else {
            std::fs::rename(&file, old)
        };
    }
    Ok((rank, file))
}

/// Such a result never destroys an earlier one.
fn fell_short(file: &Path) -> bool {
    #[derive(serde::Deserialize)]
    struct Outline {
        shortfalls: Vec<serde::de::IgnoredAny>,
    }
    let file = Some(file).filter(|it| it.is_file()).and_then(|it| std::fs::File::open(it).ok());
    let outline = file.and_then(|it| serde_json::from_reader(std::io::BufReader::new(it)).ok());
    outline.is_some_and(|it: Outline| !it.shortfalls.is_empty())
}
