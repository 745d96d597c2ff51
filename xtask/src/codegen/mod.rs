//! `cargo xtask codegen`: generates `pmukit-tables`, the presets and the errata from `event_data/`.

mod constraints;
mod errata;
mod groups;
pub(crate) mod merge;
mod metrics;
mod presets;
mod render;
mod uncore;
mod validate;
mod vendors;

use std::collections::BTreeMap;
use std::fs;

use anyhow::{Context, Result, bail, ensure};

use crate::event_data::catalogue::{self, Feature};
use crate::event_data::source::Source;
use crate::event_data::upstreams::{self, Project};
use crate::event_data::{self, Files, corrections};

const TABLES: &str = "crates/pmukit-tables/src/generated";

#[derive(clap::Args)]
pub(crate) struct Args {
    /// Change nothing, and fail if the generated files are out of date
    #[arg(long)]
    check: bool,
}

/// Every source by its name.
pub(crate) type Sources = BTreeMap<String, Source>;

pub(crate) fn run(args: Args) -> Result<()> {
    let features = catalogue::load()?;
    let load = |id: &str| Ok((id.to_string(), Source::load(id)?));
    let mut sources = catalogue::sources(&features).into_iter().map(load).collect::<Result<_>>()?;
    let needless = correct(&mut sources)?;
    ensure!(needless.is_empty(), "these corrections no longer apply: {}", needless.join("; "));
    let load = |id: &str| Ok((id.to_string(), event_data::uncore::load(id)?));
    let uncore =
        catalogue::uncore_sources(&features).into_iter().map(load).collect::<Result<_>>()?;
    let mut files = generate(&features, &sources, &uncore, &upstreams::load()?)?;
    files.extend(crate::registers::generate(&Files::new())?);
    if !args.check {
        event_data::write(&files)?;
    } else if let Some((path, _)) = event_data::outdated(&files).next() {
        bail!("{} is out of date; run `cargo xtask codegen`", path.display());
    }
    for entry in fs::read_dir(event_data::root().join(TABLES))? {
        let path = entry?.path();
        ensure!(files.contains_key(&path), "nothing generates {}", path.display());
    }
    Ok(())
}

/// Applies the corrections, and names those that change nothing.
pub(crate) fn correct(sources: &mut Sources) -> Result<Vec<String>> {
    let mut needless = Vec::new();
    for correction in corrections::load()? {
        let source = sources.get_mut(&correction.source);
        let source = source.with_context(|| format!("no CPU uses {}", correction.source))?;
        needless.extend(correction.apply(source)?);
    }
    Ok(needless)
}

/// Every generated file, from corrected sources.
pub(crate) fn generate(
    features: &[Feature],
    sources: &Sources,
    uncore: &event_data::uncore::Sources,
    projects: &[Project],
) -> Result<Files> {
    let others = [
        (metrics::PATH, metrics::generate(features)?),
        (errata::PATH, errata::generate()?),
        (vendors::PATH, vendors::generate(projects)),
    ];
    let mut files = tables(features, sources)?;
    let (module, rows) = uncore::generate(features, uncore)?;
    for (name, text) in [("uncore.rs", module), ("uncore.txt", rows)] {
        files.insert(event_data::root().join(TABLES).join(name), text.into_bytes());
    }
    files.extend(others.map(|(path, text)| (event_data::root().join(path), text.into_bytes())));
    Ok(files)
}

fn tables(features: &[Feature], sources: &Sources) -> Result<Files> {
    validate::names(features)?;
    let folder = event_data::root().join(TABLES);
    let mut files = Files::from([(folder.join("mod.rs"), render::index(features).into_bytes())]);
    let mut faults = Vec::new();
    for feature in features {
        let mut tables = Vec::new();
        for cpu in &feature.cpus {
            for core in &cpu.cores {
                let table = merge::table(core, sources);
                faults.extend(validate::table(cpu, core, &table));
                tables.push(table.builder().context(core.name.clone())?);
            }
        }
        let (bytes, offsets) = pmukit_core::table::TableBuilder::pack(&tables);
        let module = folder.join(render::module_name(feature));
        files.insert(module.with_extension("rs"), render::family(feature, &offsets)?.into_bytes());
        files.insert(module.with_extension("bin"), bytes);
    }
    ensure!(faults.is_empty(), "the tables have faults:\n{}", faults.join("\n"));
    Ok(files)
}
