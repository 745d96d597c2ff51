//! `cargo xtask import`: reads upstream descriptions and writes their facts to `event_data/`.
//!
//! The catalogue decides what is read: every source that it names, but our own.

mod libpfm;
mod netburst;

use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail, ensure};
use pmukit_core::EventFlags;

use crate::event_data::source::Source;
use crate::event_data::{self, catalogue};

#[derive(clap::Args)]
pub(crate) struct Args {
    /// The folder that holds upstream/ and vectors/p4/; see docs/tables.md
    reference: PathBuf,
    /// Import only the sources whose names start with this, such as `intel/` or `libpfm/skx`
    #[arg(long, default_value = "")]
    only: String,
    /// Debian's libpfm4-dev for i386, unpacked; without it the libpfm sources stay as they are
    #[arg(long, value_name = "DIR")]
    libpfm: Option<PathBuf>,
}

pub(crate) fn run(args: Args) -> Result<()> {
    let upstream = args.reference.join("upstream");
    let oracle = args.libpfm.as_deref().map(libpfm::Program::build).transpose()?;
    let credits = event_data::read(&event_data::folder().join("upstreams.txt"))?;
    let features = catalogue::load()?;
    for id in catalogue::sources(&features).into_iter().filter(|id| id.starts_with(&args.only)) {
        let (project, name) = id.split_once('/').context("a source's name needs a `/`")?;
        let source = match (project, &oracle) {
            ("own", _) | ("libpfm", None) => continue,
            ("libpfm", Some(oracle)) => libpfm::import(oracle, name),
            ("netburst", _) => netburst::import(&args.reference, name),
            _ => import_files(&upstream, project, name),
        };
        let credit = credits.lines().find_map(|line| line.strip_prefix(&format!("{project} ")));
        let credit = credit.with_context(|| format!("upstreams.txt lacks `{project}`"))?.trim();
        let header = format!("Facts about {name} from {credit}.\nWritten by `cargo xtask import`.");
        let text = source.and_then(|source| source.text(&header)).context(id.to_string())?;
        event_data::write(&event_data::source_path(id), text.as_bytes())?;
    }
    Ok(())
}

fn import_files(upstream: &Path, project: &str, name: &str) -> Result<Source> {
    let path = match project {
        "intel" => intel_file(&upstream.join("intel"), name)?,
        "linux" => {
            let folder = upstream.join("linux/tools/perf/pmu-events/arch").join(name);
            if folder.is_dir() { folder } else { folder.with_extension("json") }
        }
        "oprofile-2008" => upstream.join("oprofile/2008/events").join(name),
        "oprofile-1.4" => upstream.join("oprofile/1.4/events").join(name),
        "papi" => upstream.join("papi/src/event_data").join(name),
        _ => bail!("`{project}` is no known upstream"),
    };
    let mut source = load(&path)?;
    if name.starts_with("ppc64/") {
        list_without_group_suffixes(&mut source);
    }
    Ok(source)
}

fn load(path: &Path) -> Result<Source> {
    let document = pmukit_events::files::load(path)?;
    ensure!(!document.has_errors(), "`pmukit check {}` reports errors", path.display());
    Ok(Source::from(&document.table()))
}

/// Finds `*/events/NAME_core.json`, in any letter case.
fn intel_file(perfmon: &Path, name: &str) -> Result<PathBuf> {
    let wanted = format!("{name}_core.json");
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
