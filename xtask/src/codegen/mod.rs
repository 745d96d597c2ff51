//! `cargo xtask codegen`: generates `pmukit-tables`, the presets and the errata from `event_data/`.

mod constraints;
mod errata;
mod groups;
mod merge;
mod metrics;
mod render;
mod validate;

use std::collections::BTreeMap;
use std::fs;

use anyhow::{Context, Result, ensure};

use crate::event_data::catalogue::{self, Feature};
use crate::event_data::source::Source;
use crate::event_data::{self, corrections};

#[derive(clap::Args)]
pub(crate) struct Args {
    /// Change nothing, and fail if the generated files are out of date
    #[arg(long)]
    check: bool,
}

/// Every source by its name, corrected.
type Sources = BTreeMap<String, Source>;

pub(crate) fn run(args: Args) -> Result<()> {
    let folder = crate::workspace_root().join("crates/pmukit-tables/src/generated");
    let features = catalogue::load()?;
    let presets = metrics::generate(&features)?.into_bytes();
    let files = generate(&features)?;
    let tables = files.iter().map(|(name, contents)| (folder.join(name), contents));
    let errata = errata::generate()?.into_bytes();
    let others = [(metrics::PATH, &presets), (errata::PATH, &errata)];
    let others = others.map(|(path, contents)| (crate::workspace_root().join(path), contents));
    for (path, contents) in tables.chain(others) {
        if args.check {
            let fresh = fs::read(&path).is_ok_and(|old| old == *contents);
            ensure!(fresh, "{} is out of date; run `cargo xtask codegen`", path.display());
        } else {
            event_data::write(&path, contents)?;
        }
    }
    for entry in fs::read_dir(&folder)? {
        let name = entry?.file_name().to_string_lossy().into_owned();
        ensure!(files.contains_key(&name), "nothing generates {name} in {}", folder.display());
    }
    Ok(())
}

fn generate(features: &[Feature]) -> Result<BTreeMap<String, Vec<u8>>> {
    validate::names(features)?;
    let sources = corrected_sources(features)?;
    let mut files = BTreeMap::from([("mod.rs".to_string(), render::index(features).into_bytes())]);
    let mut faults = Vec::new();
    for feature in features {
        let mut tables = Vec::new();
        for cpu in &feature.cpus {
            for core in &cpu.cores {
                let table = merge::table(core, &sources);
                faults.extend(validate::table(cpu, core, &table));
                tables.push(table.builder().context(core.name.clone())?);
            }
        }
        let (bytes, offsets) = pmukit_core::table::TableBuilder::pack(&tables);
        let module = render::module_name(feature);
        files.insert(format!("{module}.rs"), render::family(feature, &offsets)?.into_bytes());
        files.insert(format!("{module}.bin"), bytes);
    }
    ensure!(faults.is_empty(), "the tables have faults:\n{}", faults.join("\n"));
    Ok(files)
}

fn corrected_sources(features: &[Feature]) -> Result<Sources> {
    let load = |id: &str| Ok((id.to_string(), Source::load(id)?));
    let mut sources =
        catalogue::sources(features).into_iter().map(load).collect::<Result<Sources>>()?;
    for correction in corrections::load()? {
        let source = sources.get_mut(&correction.source);
        correction.apply(source.with_context(|| format!("no CPU uses {}", correction.source))?)?;
    }
    Ok(sources)
}
