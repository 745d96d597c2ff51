//! Reads the facts of upstream descriptions. `cargo xtask import` does so from plain folders.
//!
//! The catalogue decides what is read: every source that it names, but our own.

mod libpfm;
mod netburst;
mod uncore;

use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail, ensure};
use pmukit_core::EventFlags;

use crate::event_data::source::Source;
use crate::event_data::uncore::Events;
use crate::event_data::{catalogue, upstreams};
use crate::update::Update;

pub(crate) const LINUX_EVENTS: &str = "tools/perf/pmu-events/arch";

#[derive(clap::Args)]
pub(crate) struct Args {
    /// The folder that holds upstream/ and vectors/p4/; see event_data/README.md
    reference: PathBuf,
    /// Import only the sources whose names start with this, such as `intel/` or `libpfm/skx`
    #[arg(long, default_value = "")]
    only: String,
    /// libpfm's source code, if it is not in upstream/libpfm
    #[arg(long, value_name = "DIR")]
    libpfm: Option<PathBuf>,
}

pub(crate) fn run(Args { reference, only, libpfm }: Args) -> Result<()> {
    let (projects, features) = (upstreams::load()?, catalogue::load()?);
    let mut wanted = catalogue::sources(&features);
    wanted.extend(catalogue::uncore_sources(&features));
    wanted.extend(crate::registers::PROJECTS);
    wanted.retain(|id| id.starts_with(&only) && !id.starts_with("own/"));
    ensure!(!wanted.is_empty(), "`--only {only}` matches no imported source that cpus/ names");

    let mut update = Update::new(&features);
    let is_wanted = |name: &str| wanted.iter().any(|id| id.split('/').next() == Some(name));
    for project in projects.iter().filter(|project| is_wanted(&project.name)) {
        let folder = match (&*project.name, &libpfm) {
            ("libpfm", Some(folder)) => folder.clone(),
            ("linux-msr", _) => reference.join("upstream/linux"),
            ("netburst", _) => reference.join("vectors/p4"),
            (name, _) => reference.join("upstream").join(name.replace('-', "/")),
        };
        if folder.is_dir() {
            update.read(project, &folder, &only)?;
        } else {
            eprintln!("{} stays as it is: there is no {}", project.name, folder.display());
        }
    }
    ensure!(!update.is_empty(), "{} holds nothing to import", reference.display());
    update.finish(&projects)
}

/// Reads sources from one project's files.
pub(crate) struct Importer<'a> {
    project: &'a str,
    folder: &'a Path,
    libpfm: Option<libpfm::Program>,
}

impl<'a> Importer<'a> {
    pub(crate) fn new(project: &'a str, folder: &'a Path) -> Self {
        Self { project, folder, libpfm: None }
    }

    /// `name` is a source's name without its project's.
    pub(crate) fn read(&mut self, name: &str) -> Result<Source> {
        // What follows a `-` tells two revisions of one project apart.
        let path = match self.project.split('-').next().unwrap_or_default() {
            "intel" => intel_file(self.folder, name, "core")?,
            "linux" => {
                let folder = self.folder.join(LINUX_EVENTS).join(name);
                let file = folder.with_extension("json");
                if file.is_file() { file } else { folder }
            }
            "oprofile" => self.folder.join("events").join(name),
            "papi" => self.folder.join("src/event_data").join(name),
            "netburst" => return netburst::import(self.folder, name),
            "libpfm" => {
                let built = self.libpfm.take();
                let program = built.map_or_else(|| libpfm::Program::build(self.folder), Ok)?;
                return libpfm::import(self.libpfm.insert(program), name);
            }
            other => bail!("there is no importer for `{other}`"),
        };
        let mut source = load(&path)?;
        if name.starts_with("ppc64/") {
            list_without_group_suffixes(&mut source);
        }
        Ok(source)
    }

    /// `name` is `uncore/` and the upstream's name for a CPU.
    pub(crate) fn read_uncore(&self, name: &str) -> Result<Events> {
        let model = name.strip_prefix("uncore/").context("expected PROJECT/uncore/NAME")?;
        let path = match self.project {
            "intel" => intel_file(self.folder, model, "uncore")?,
            _ => self.folder.join(LINUX_EVENTS).join("x86").join(model),
        };
        uncore::import(&path, model)
    }
}

fn load(path: &Path) -> Result<Source> {
    let document = pmukit_events::files::load(path)?.without_errors()?;
    Ok(Source::from(&document.table()))
}

/// Finds `*/events/NAME_KIND.json`, in any letter case.
fn intel_file(perfmon: &Path, name: &str, kind: &str) -> Result<PathBuf> {
    let wanted = format!("{name}_{kind}.json");
    let models = fs::read_dir(perfmon).context(perfmon.display().to_string())?.flatten();
    let mut files = models.flat_map(|model| fs::read_dir(model.path().join("events"))).flatten();
    let found =
        files.find_map(|file| file.ok().filter(|f| f.file_name().eq_ignore_ascii_case(&wanted)));
    Ok(found.with_context(|| format!("{} holds no {wanted}", perfmon.display()))?.path())
}

/// OProfile names a POWER event once for each of its groups. The plain name is the one to list.
fn list_without_group_suffixes(source: &mut Source) {
    for row in source.rows_mut() {
        let group = row.name.rsplit_once("_GRP").and_then(|(_, n)| n.parse::<u32>().ok());
        row.facts.flags.set(EventFlags::ALIAS, group.is_some());
    }
}
