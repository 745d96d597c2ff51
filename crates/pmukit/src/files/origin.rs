//! Which CPU a description was written for, as far as its heading, its name and its place tell.

use pmukit_core::Pmu;
use pmukit_plan::Target;
use pmukit_tables::{Cpu, by_name};

use super::{Document, Format};

/// LIKWID's names for CPUs, where no other tool has them.
const LIKWID_NAMES: [(&str, &str); 21] = [
    ("sandybridgeep", "jaketown"),
    ("ivybridgeep", "ivytown"),
    ("haswellep", "haswellx"),
    ("broadwellep", "broadwellx"),
    ("broadwelld", "broadwellde"),
    ("sierraforrest", "sierraforest"),
    ("pentiumm", "pentium-m"),
    ("interlagos", "amd15h"),
    ("kabini", "amd16h"),
    ("zen", "zen1"),
    ("zen4c", "zen4"),
    ("a15", "armv7-ca15"),
    ("a57", "cortex-a57"),
    ("arm8", "arm-architectural"),
    ("arm64fx", "a64fx"),
    ("arm8-n1", "neoverse-n1"),
    ("neon1", "neoverse-n1"),
    ("arm8-tx2", "thunderx2"),
    ("cavtx2", "thunderx2"),
    ("graviton3", "neoverse-v1"),
    ("nvidiagrace", "neoverse-v2"),
];

/// CPUs' names that a file more likely has as plain words.
const PLAIN_WORDS: [&str; 4] = ["core", "atom", "timer", "rtc"];

fn model(name: &str) -> Option<Cpu> {
    by_name(name).or_else(|| {
        let name = name.to_ascii_lowercase().replace('_', "-");
        let mut aliases = LIKWID_NAMES.iter();
        let alias = aliases.find(|(theirs, _)| *theirs == name || *theirs == name.replace('-', ""));
        by_name(alias.map_or(&name, |(_, ours)| ours))
    })
}

/// The model in the heading or the name of one of LIKWID's tables.
pub(super) fn of_likwid_table(document: &Document) -> Option<Cpu> {
    let own = document.path().file_name().and_then(|name| name.to_str());
    let names = document.stated_name().into_iter().chain(own);
    names
        .filter_map(|name| name.strip_prefix("perfmon_")?.split_once("_events"))
        .find_map(|it| model(it.0))
}

/// The model that a file is named after: `skylakex_core.json`, `skx-metrics.json`.
fn of_file(document: &Document) -> Option<Cpu> {
    let stem = Some(document.path()).filter(|path| !path.is_dir())?.file_stem()?.to_str()?;
    let whole = [stem.strip_suffix("_core").unwrap_or(stem), stem.split('_').next()?];
    let mut names = whole.into_iter().chain(stem.split(['_', '-', '.', ' ']));
    names.find_map(|name| model(name).filter(|_| !PLAIN_WORDS.contains(&&*name.to_lowercase())))
}

/// The model that a description's folder is named after, as every upstream's are.
pub(super) fn of_folder(document: &Document) -> Option<Cpu> {
    let path = document.path().canonicalize().ok()?;
    let names = path.ancestors().find(|path| path.is_dir())?.iter().rev();
    let mut names = names.map(|name| name.to_str().unwrap_or_default());
    let name = names.find(|name| !matches!(*name, "events" | "metrics"))?;
    let architecture = names.next().unwrap_or_default();
    by_name(&format!("{architecture}/{name}"))
        .or_else(|| model(name))
        .or_else(|| by_name(&format!("ppc64/{name}")))
}

/// How a description stands to a target.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Origin {
    /// It names the target's model or architecture, or is itself all that is known of the target.
    Ours,
    Other(&'static str),
    Unknown,
}

impl Origin {
    pub(crate) fn of(document: &Document, target: &Target) -> Self {
        let is_alone = target.cpu().is_none() && target.identity().is_none();
        // PAPI's presets are chosen by their `CPU` lines.
        if is_alone || matches!(document.format(), Format::PapiPresets | Format::LinuxStandard) {
            return Self::Ours;
        }
        let named = of_likwid_table(document).or_else(|| of_file(document));
        let Some(model) = named.or_else(|| of_folder(document)) else { return Self::Unknown };
        let is_ours = |pmu: &Pmu| target.cores().iter().any(|core| core.pmu.name == pmu.name);
        if model.name().ends_with("-architectural") || model.cores().any(|(pmu, _)| is_ours(&pmu)) {
            Self::Ours
        } else {
            Self::Other(model.name())
        }
    }
}
