//! Fetching from a local repository with two commits.

use std::fs;
use std::path::Path;
use std::process::Command;

use pmukit_upstream::{Error, Upstream};
use tempfile::TempDir;

fn git(repository: &Path, arguments: &[&str]) -> String {
    let mut git = Command::new("git");
    git.env_clear().env("PATH", std::env::var_os("PATH").unwrap()).current_dir(repository);
    git.args(["-c", "user.name=test", "-c", "user.email=test@example.org"]);
    let output = git.args(arguments).output().unwrap();
    assert!(output.status.success(), "{output:?}");
    String::from_utf8(output.stdout).unwrap().trim().into()
}

/// The repository, and the hashes of its commits, in which `map` says `old` and then `new`.
fn repository() -> (TempDir, [String; 2]) {
    let folder = TempDir::new().unwrap();
    let path = folder.path();
    git(path, &["init", "--quiet"]);
    let commits = ["old", "new"].map(|text| {
        fs::write(path.join("map"), text).unwrap();
        fs::write(path.join("unwanted"), text).unwrap();
        git(path, &["add", "."]);
        git(path, &["commit", "--quiet", "--message", text]);
        git(path, &["tag", "--annotate", "--message", text, text]);
        git(path, &["rev-parse", "HEAD"])
    });
    (folder, commits)
}

fn upstream<'a>(repository: &'a str, revision: &'a str) -> Upstream<'a> {
    Upstream { name: "vendor", repository, revision, paths: "/map" }
}

#[test]
fn each_kind_of_revision_gives_its_files_and_no_others() {
    let ((folder, [old, new]), parent) = (repository(), TempDir::new().unwrap());
    let path = folder.path().to_str().unwrap();
    for repository in [path, &format!("file://{path}")] {
        for (revision, text, name) in [
            ("HEAD", "new", &*new),
            ("old", "old", "old"),
            (&old, "old", &old),
            (&old[..7], "old", &old),
        ] {
            let checkout = upstream(repository, revision).fetch(parent.path()).unwrap();
            assert_eq!(fs::read_to_string(checkout.path().join("map")).unwrap(), text);
            assert_eq!(checkout.path().read_dir().unwrap().count(), 1);
            assert_eq!(checkout.revision(), name);
        }
    }
    assert_eq!(parent.path().read_dir().unwrap().count(), 0);
}

#[test]
fn a_failure_names_its_cause_and_leaves_nothing() {
    let ((folder, _), parent) = (repository(), TempDir::new().unwrap());
    let path = folder.path().to_str().unwrap();
    let error = |upstream: Upstream<'_>| upstream.fetch(parent.path()).unwrap_err();
    for revision in ["v9", "abcdef0", &"a".repeat(40), "--all"] {
        assert!(matches!(error(upstream(path, revision)), Error::NoRevision { .. }), "{revision}");
    }
    let other = Upstream { paths: "/absent,/map", ..upstream(path, "HEAD") };
    assert!(matches!(error(other), Error::OtherProject { .. }));
    assert!(matches!(error(upstream(&format!("{path}/gone"), "HEAD")), Error::Git { .. }));
    assert_eq!(parent.path().read_dir().unwrap().count(), 0);
}
