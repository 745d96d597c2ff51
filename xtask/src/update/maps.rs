//! The models that an upstream's map files know and our catalogue does not.

use std::path::Path;

use anyhow::Result;
use pmukit_core::CpuIdentity;
use pmukit_events::files::{MapFile, MapRow};

use crate::event_data::catalogue::{Feature, Identities};
use crate::import::LINUX_EVENTS;

/// A line for each row that describes a core of an unlisted model.
pub(super) fn unlisted(checkout: &Path, features: &[Feature]) -> Result<Vec<String>> {
    let listed: Vec<&Identities> =
        features.iter().flat_map(|feature| &feature.cpus).flat_map(|cpu| &cpu.identities).collect();
    let linux = ["arm64", "powerpc", "x86"].map(|name| checkout.join(LINUX_EVENTS).join(name));
    let mut lines = Vec::new();
    for folder in linux.iter().map(|path| &**path).chain([checkout]) {
        let path = folder.join("mapfile.csv");
        if !path.exists() {
            continue;
        }
        let map = MapFile::load(path)?;
        // Linux has copies of Intel's files, which are taken from Intel.
        let is_copy = |row: &MapRow| folder != checkout && row.pattern.starts_with("GenuineIntel");
        let cores = map.rows().iter().filter(|row| matches!(&*row.kind, "core" | "hybridcore"));
        for row in cores.filter(|row| !is_copy(row)) {
            let is_listed = |model: &CpuIdentity| listed.iter().any(|set| set.contains(*model));
            let mut models = candidates(row).filter(|model| row.matches(*model)).peekable();
            // A row that takes the rest of a family says nothing of which models exist.
            let is_open = row.pattern.ends_with('+');
            let is_known = if is_open {
                models.any(|model| is_listed(&model))
            } else {
                models.peek().is_some() && models.all(|model| is_listed(&model))
            };
            if !is_known {
                lines.push(format!("{} ({})", row.pattern, row.path));
            }
        }
    }
    Ok(lines)
}

/// Identities among which are all that a row could match, but for steppings and revisions.
fn candidates(row: &MapRow) -> impl Iterator<Item = CpuIdentity> {
    let texts: Vec<String> = match row.pattern.split('-').collect::<Vec<_>>()[..] {
        [vendor, family, _, ref stepping @ ..] => {
            let steppings = if stepping.is_empty() { 0..1 } else { 0..16 };
            let parts = steppings.flat_map(|step| (0..=u8::MAX).map(move |model| (model, step)));
            parts.map(|(model, step)| format!("{vendor}-{family}-{model:X}-{step:X}")).collect()
        }
        _ => vec![row.pattern.clone()],
    };
    let power = (0..=0xff).map(|version| CpuIdentity::Power { pvr: version << 16 | 0x200 });
    texts.into_iter().filter_map(|text| text.parse().ok()).chain(power)
}
