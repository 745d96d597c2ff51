//! The git commands of a sparse, shallow checkout.

use std::fs;
use std::path::Path;
use std::process::{Command, Output, Stdio};

use crate::{Error, Upstream, writing};

/// The status of `git ls-remote --exit-code` when nothing has the name.
const NO_SUCH_REFERENCE: i32 = 2;
const HASH_LENGTH: usize = 40;
/// Git sets these for its hooks, where they name the user's own repository.
const REPOSITORY_VARIABLES: [&str; 5] =
    ["GIT_DIR", "GIT_WORK_TREE", "GIT_INDEX_FILE", "GIT_OBJECT_DIRECTORY", "GIT_COMMON_DIR"];

struct Git<'a> {
    upstream: &'a Upstream<'a>,
    folder: &'a Path,
}

/// Makes `folder`, with the files and nothing of git's, and gives the revision's lasting name.
pub(crate) fn check_out(upstream: &Upstream<'_>, folder: &Path) -> Result<String, Error> {
    let (git, metadata) = (Git { upstream, folder }, folder.join(".git"));
    let patterns = metadata.join("info");
    fs::create_dir_all(&patterns)
        .and_then(|()| {
            fs::write(patterns.join("sparse-checkout"), upstream.paths.replace(',', "\n"))
        })
        .map_err(writing(folder))?;
    git.run(&["init", "--quiet", "--template="])?;
    git.add_remote()?;
    let (commit, is_tag) = git.fetch()?;
    git.run(&["checkout", "--quiet", "--detach", &commit])?;
    fs::remove_dir_all(&metadata).map_err(writing(&metadata))?;
    Ok(if is_tag { upstream.revision.into() } else { commit })
}

impl Git<'_> {
    fn add_remote(&self) -> Result<(), Error> {
        let repository = self.upstream.repository;
        // Git runs in another folder, so a relative path would mean something else to it.
        let local = std::path::absolute(repository).ok().filter(|path| path.exists());
        let url = local.as_deref().and_then(Path::to_str).unwrap_or(repository);
        self.run(&["remote", "add", "--", "origin", url])?;
        if local.is_some() {
            // Unless told otherwise, a local repository sends every file of the revision.
            let serve = "git -c uploadpack.allowFilter=true upload-pack";
            self.run(&["config", "remote.origin.uploadpack", serve])?;
        }
        Ok(())
    }

    /// Gives the commit's hash, and whether the revision is a tag.
    fn fetch(&self) -> Result<(String, bool), Error> {
        let Upstream { repository, revision, .. } = *self.upstream;
        let missing =
            || Error::NoRevision { repository: repository.into(), revision: revision.into() };
        let fetch = |limits: &[&str], wanted: &[&str]| {
            self.run(
                &[&["fetch", "--quiet", "--no-tags"], limits, &["--", "origin"], wanted].concat(),
            )
        };
        let alone = || fetch(&["--depth=1", "--filter=blob:none"], &[revision]);
        let commit = |name| self.run(&["rev-parse", "--verify", &format!("{name}^{{commit}}")]);

        let listing = self.output(&["ls-remote", "--exit-code", "--", "origin", revision])?;
        if listing.status.code() != Some(NO_SUCH_REFERENCE) {
            let is_tag = self.checked(listing)?.contains("\trefs/tags/");
            return alone().and_then(|_| commit("FETCH_HEAD")).map(|commit| (commit, is_tag));
        }
        if !revision.bytes().all(|byte| byte.is_ascii_hexdigit()) {
            return Err(missing());
        }
        // No server expands an abbreviated hash, so that takes the list of commits.
        if revision.len() < HASH_LENGTH || alone().is_err() {
            fetch(&["--filter=tree:0"], &["HEAD", "+refs/heads/*:refs/remotes/origin/*"])?;
        }
        commit(revision).map(|commit| (commit, false)).map_err(|_| missing())
    }

    fn run(&self, arguments: &[&str]) -> Result<String, Error> {
        self.checked(self.output(arguments)?)
    }

    fn output(&self, arguments: &[&str]) -> Result<Output, Error> {
        let mut git = Command::new("git");
        git.current_dir(self.folder).stdin(Stdio::null()).env("GIT_TERMINAL_PROMPT", "0");
        for variable in REPOSITORY_VARIABLES {
            git.env_remove(variable);
        }
        // The files come as they are stored, no link leads out of the folder, and no work outlives
        // the command.
        for setting in [
            "core.sparseCheckout=true",
            "core.sparseCheckoutCone=false",
            "core.autocrlf=false",
            "core.symlinks=false",
            "maintenance.auto=false",
            "gc.auto=0",
        ] {
            git.args(["-c", setting]);
        }
        git.args(arguments).output().map_err(Error::NoGit)
    }

    fn checked(&self, output: Output) -> Result<String, Error> {
        if output.status.success() {
            return Ok(String::from_utf8_lossy(&output.stdout).trim().into());
        }
        // The first line of a failure has the cause, and the others general advice.
        let said = String::from_utf8_lossy(&output.stderr);
        let cause = said.lines().find(|line| !line.starts_with("warning:"));
        let message = cause.map_or(output.status.to_string(), |line| {
            line.trim_start_matches("fatal: ").replace(char::is_control, " ")
        });
        Err(Error::Git { repository: self.upstream.repository.into(), message })
    }
}
