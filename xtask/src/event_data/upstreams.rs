//! `upstreams.txt`: where each imported folder comes from, and at which revision.

use std::path::PathBuf;

use anyhow::{Context, Result, bail, ensure};
use pmukit_upstream::Upstream;

use super::records::{self, Record, key_and_value};

#[derive(Default)]
pub(crate) struct Project {
    pub(crate) name: String,
    pub(crate) credit: String,
    /// Whether `pmukit data fetch` gets it.
    pub(crate) is_vendor: bool,
    /// The branch that `--latest` follows, unless the pin is never to move.
    pub(crate) latest: Option<String>,
    pub(crate) revision: String,
    repository: String,
    paths: String,
}

impl Project {
    /// Its files at the pinned revision, unless it has no repository.
    pub(crate) fn upstream(&self) -> Option<Upstream<'_>> {
        let Self { name, repository, revision, paths, .. } = self;
        (!repository.is_empty()).then_some(Upstream { name, repository, revision, paths })
    }
}

pub(crate) fn path() -> PathBuf {
    super::source_path("upstreams")
}

pub(crate) fn load() -> Result<Vec<Project>> {
    let mut projects = Vec::new();
    records::for_each(&path(), |record| read(record).map(|project| projects.push(project)))?;
    Ok(projects)
}

fn read(Record { first, rest, defaults }: Record<'_>) -> Result<Project> {
    let credit = rest.iter().position(|&word| word == "credit:").context("`credit:` is missing")?;
    let mut project = Project {
        name: first.into(),
        credit: rest[credit + 1..].join(" "),
        latest: Some("HEAD".into()),
        ..Project::default()
    };
    for word in defaults.iter().chain(&rest[..credit]) {
        match key_and_value(word) {
            ("git", url) => project.repository = url.into(),
            ("rev", revision) => project.revision = revision.into(),
            ("paths", patterns) => project.paths = patterns.into(),
            ("latest", branch) => project.latest = (branch != "none").then(|| branch.into()),
            ("vendor", "") => project.is_vendor = true,
            _ => bail!("`{word}` is no fact about an upstream"),
        }
    }
    let given = [&project.repository, &project.revision, &project.paths].map(|it| !it.is_empty());
    ensure!(given == [given[0]; 3], "`git`, `rev` and `paths` go together");
    Ok(project)
}

/// The file's text with the projects' present revisions, and its comments as they are.
pub(crate) fn text(projects: &[Project]) -> Result<String> {
    let mut text = super::read(&path())?;
    for (old, new) in load()?.iter().zip(projects).filter(|(a, b)| a.revision != b.revision) {
        let start = |project: &Project| format!("\n{} rev={}", project.name, project.revision);
        ensure!(text.contains(&start(old)), "`rev` must be the first word after `{}`", old.name);
        text = text.replacen(&start(old), &start(new), 1);
    }
    Ok(text)
}
