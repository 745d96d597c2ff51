//! `cargo xtask update`: fetches upstreams with git, imports them and generates the tables.

mod maps;
mod report;

use std::collections::BTreeMap;
use std::env;
use std::path::Path;

use anyhow::{Context, Result, bail, ensure};
use pmukit_upstream::{Checkout, Error, Upstream};

use crate::event_data::catalogue::{self, Feature};
use crate::event_data::source::Source;
use crate::event_data::upstreams::{self, Project};
use crate::event_data::{self, Files, uncore};
use crate::{codegen, import, registers};

#[derive(clap::Args)]
pub(crate) struct Args {
    /// Names from event_data/upstreams.txt [default: all, or all that `--from` holds]
    #[arg(value_name = "SOURCE")]
    sources: Vec<String>,
    /// Move each pin to the newest commit
    #[arg(long)]
    latest: bool,
    /// Move one source's pin to this tag, branch or commit
    #[arg(long, conflicts_with = "latest")]
    rev: Option<String>,
    /// One source's checkout or mirror, or a folder with a repository named after each source
    #[arg(long, value_name = "PATH|URL")]
    from: Option<String>,
}

pub(crate) fn run(args: Args) -> Result<()> {
    let (mut projects, features) = (upstreams::load()?, catalogue::load()?);
    let mut update = Update::new(&features);
    for (position, repository) in args.chosen(&projects)? {
        let project = &mut projects[position];
        let pinned = project.upstream().context("it has no repository")?;
        let moved = args.rev.as_deref().or(project.latest.as_deref().filter(|_| args.latest));
        let revision = moved.unwrap_or(pinned.revision);
        let upstream = Upstream { repository: &repository, revision, ..pinned };
        let checkout = match fetch(upstream) {
            // A copy with a history of its own serves, if it has the same facts.
            Err(lack @ Error::NoRevision { .. }) if args.from.is_some() && moved.is_none() => {
                update.doubts.push((project.name.clone(), lack));
                fetch(Upstream { revision: "HEAD", ..upstream })
            }
            fetched => fetched,
        }?;
        update.read(project, &checkout.path(), "")?;
        if moved.is_some() && checkout.revision() != project.revision {
            let pin = format!("{}: {} -> {}", project.name, project.revision, checkout.revision());
            update.pins.push(pin);
            project.revision = checkout.revision().into();
        }
    }
    update.finish(&projects)
}

fn fetch(upstream: Upstream<'_>) -> Result<Checkout, Error> {
    eprintln!("Fetching {} {} from {}", upstream.name, upstream.revision, upstream.repository);
    upstream.fetch(&env::temp_dir())
}

impl Args {
    /// The position of each project to fetch, and its repository.
    fn chosen(&self, projects: &[Project]) -> Result<Vec<(usize, String)>> {
        let known: Vec<_> =
            (0..).zip(projects).filter_map(|(n, p)| Some((n, p.upstream()?))).collect();
        let names: Vec<_> = known.iter().map(|(_, upstream)| upstream.name).collect();
        if let Some(unknown) = self.sources.iter().find(|name| !names.contains(&name.as_str())) {
            bail!("no source is called `{unknown}`; there are {}", names.join(", "));
        }
        let is_one = self.sources.len() == 1;
        ensure!(is_one || self.rev.is_none(), "`--rev` moves one pin, so name one source");

        let mut chosen = Vec::new();
        for (position, upstream) in known {
            let is_named = self.sources.iter().any(|name| name == upstream.name);
            if !is_named && !self.sources.is_empty() {
                continue;
            }
            let Some(from) = &self.from else {
                chosen.push((position, upstream.repository.into()));
                continue;
            };
            match upstream.mirror_in(from).or(is_one.then(|| from.clone())) {
                Some(repository) => chosen.push((position, repository)),
                None => ensure!(!is_named, "{from} has no repository called {}", upstream.name),
            }
        }
        ensure!(
            !chosen.is_empty(),
            "`--from` has no repository named after a source; if it is one source's, name it: {}",
            names.join(", ")
        );
        Ok(chosen)
    }
}

/// What has been read from upstreams. Nothing is written until all of it has made valid tables.
pub(crate) struct Update<'a> {
    features: &'a [Feature],
    imported: BTreeMap<String, Source>,
    uncore: uncore::Sources,
    files: Files,
    pins: Vec<String>,
    unlisted_models: Vec<String>,
    /// The projects that were read at another revision than their pin's, and why.
    doubts: Vec<(String, Error)>,
}

impl<'a> Update<'a> {
    pub(crate) fn new(features: &'a [Feature]) -> Self {
        let (imported, uncore, files, pins, unlisted_models, doubts) = Default::default();
        Self { features, imported, uncore, files, pins, unlisted_models, doubts }
    }

    pub(crate) fn is_empty(&self) -> bool {
        self.files.is_empty()
    }

    /// Reads those of a project's sources whose names start with `only`.
    pub(crate) fn read(&mut self, project: &Project, folder: &Path, only: &str) -> Result<()> {
        self.files.extend(registers::import(project, folder)?);
        let mut importer = import::Importer::new(&project.name, folder);
        let of_uncore = catalogue::uncore_sources(self.features);
        for &id in catalogue::sources(self.features).union(&of_uncore) {
            let Some((_, name)) = id.split_once('/').filter(|(of, _)| *of == project.name) else {
                continue;
            };
            if !id.starts_with(only) {
                continue;
            }
            let header = format!(
                "Facts about {name} from {}.\nWritten by `cargo xtask update`; upstreams.txt has the revision.",
                project.credit
            );
            let failed = || format!("cannot import {id}");
            let text = if of_uncore.contains(id) {
                let events = importer.read_uncore(name).with_context(failed)?;
                uncore::text(&header, self.uncore.entry(id.into()).or_insert(events))
            } else {
                let source = importer.read(name).with_context(failed)?;
                let source = self.imported.entry(id.into()).or_insert(source);
                source.text(&header).context(id.to_string())?
            };
            self.files.insert(event_data::source_path(id), text.into_bytes());
        }
        if only.is_empty() && !registers::PROJECTS.contains(&&*project.name) {
            self.unlisted_models.extend(maps::unlisted(folder, self.features)?);
        }
        Ok(())
    }

    /// Generates the tables, reports what changes, and writes it all.
    pub(crate) fn finish(mut self, projects: &[Project]) -> Result<()> {
        let (mut before, mut after) = (codegen::Sources::new(), self.imported.clone());
        for id in catalogue::sources(self.features) {
            let is_new = self.imported.contains_key(id) && !event_data::source_path(id).exists();
            let committed = if is_new { Source::default() } else { Source::load(id)? };
            after.entry(id.into()).or_insert_with(|| committed.clone());
            before.insert(id.into(), committed);
        }
        let mut changed: Vec<_> =
            before.keys().filter(|id| before[*id] != after[*id]).cloned().collect();
        codegen::correct(&mut before)?;
        let needless = codegen::correct(&mut after)?;

        report::section("Pins", &self.pins);
        report::events(self.features, &before, &after);
        for id in catalogue::uncore_sources(self.features) {
            let is_new = self.uncore.contains_key(id) && !event_data::source_path(id).exists();
            let committed = if is_new { uncore::Events::new() } else { uncore::load(id)? };
            let events = self.uncore.entry(id.into()).or_insert_with(|| committed.clone());
            report::uncore(id, &committed, events);
            changed.extend((committed != *events).then(|| id.to_owned()));
        }
        report::section("Corrections that are now needless; delete them", &needless);
        self.unlisted_models.sort();
        self.unlisted_models.dedup();
        report::section("Models that a map file has and cpus/ lacks", &self.unlisted_models);
        report::section("Cores without presets", &report::without_presets(self.features)?);
        for (name, lack) in &self.doubts {
            ensure!(
                !changed.iter().any(|id| id.split('/').next() == Some(name)),
                "{lack}, and its HEAD has other facts; `--rev HEAD` takes them and moves the pin"
            );
            println!("{lack}, but its HEAD has the same facts.");
        }

        self.files.extend(codegen::generate(self.features, &after, &self.uncore, projects)?);
        self.files.extend(registers::generate(&self.files)?);
        self.files.insert(upstreams::path(), upstreams::text(projects)?.into_bytes());
        println!("{} files changed.", event_data::write(&self.files)?);
        Ok(())
    }
}
