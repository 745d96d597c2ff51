//! `cpus/*.txt`: each CPU's names, identities and counters, and the sources of its events.

use std::cmp::Reverse;
use std::collections::BTreeSet;
use std::fs;
use std::ops::RangeInclusive;

use anyhow::{Context, Result, bail, ensure};
use pmukit_core::{CoreType, CounterSet, CpuIdentity, Family, X86Vendor};

use super::fields::counter_set;
use super::records::{self, Record, hexadecimal, key_and_value, number, range};

/// The CPUs of one file, which become one Cargo feature.
pub(crate) struct Feature {
    pub(crate) name: String,
    pub(crate) cpus: Vec<Cpu>,
}

#[derive(Default)]
pub(crate) struct Cpu {
    pub(crate) name: String,
    pub(crate) aliases: Vec<String>,
    /// The first is typical.
    pub(crate) identities: Vec<Identities>,
    pub(crate) default_event: Option<DefaultEvent>,
    pub(crate) cores: Vec<Core>,
    /// The source of its uncore events.
    pub(crate) uncore: Option<String>,
}

#[derive(Clone)]
pub(crate) struct DefaultEvent {
    pub(crate) name: String,
    pub(crate) unit_mask: u32,
    pub(crate) period: u32,
}

pub(crate) struct Core {
    pub(crate) name: String,
    /// Those that reach this core type alone.
    pub(crate) aliases: Vec<String>,
    pub(crate) family: Family,
    pub(crate) core_type: Option<CoreType>,
    pub(crate) counters: CounterSet,
    pub(crate) counters_without_smt: Option<CounterSet>,
    /// The sources of the events that are listed, the best first.
    pub(crate) events: Vec<String>,
    /// The sources of other tools' names.
    pub(crate) names: Vec<String>,
    /// The source that knows best which counters an event code can use.
    pub(crate) constraints: Option<String>,
}

pub(crate) enum Identities {
    X86 {
        vendor: X86Vendor,
        family: u16,
        models: RangeInclusive<u8>,
        steppings: RangeInclusive<u8>,
    },
    Arm {
        midr: u32,
    },
    Power {
        version: u16,
        revisions: RangeInclusive<u16>,
    },
}

pub(crate) fn load() -> Result<Vec<Feature>> {
    let mut features = Vec::new();
    for entry in fs::read_dir(super::folder().join("cpus"))? {
        let path = entry?.path();
        let name = path.file_stem().unwrap_or_default().to_string_lossy().into_owned();
        let mut cpus = Vec::new();
        records::for_each(&path, |record| read(record, &mut cpus))?;
        features.push(Feature { name, cpus });
    }
    // A look-up tries the features in order, so the likeliest come first.
    let rank = |name: &str| ["power", "arm", "amd-zen", "intel"].iter().position(|n| *n == name);
    features.sort_by_key(|feature| (Reverse(rank(&feature.name)), feature.name.clone()));
    Ok(features)
}

/// Every source that the catalogue names.
pub(crate) fn sources(features: &[Feature]) -> BTreeSet<&str> {
    cores(features).flat_map(Core::sources).collect()
}

/// Every source of uncore events that the catalogue names.
pub(crate) fn uncore_sources(features: &[Feature]) -> BTreeSet<&str> {
    let cpus = features.iter().flat_map(|feature| &feature.cpus);
    cpus.filter_map(|cpu| cpu.uncore.as_deref()).collect()
}

pub(crate) fn cores(features: &[Feature]) -> impl Iterator<Item = &Core> {
    features.iter().flat_map(|feature| &feature.cpus).flat_map(|cpu| &cpu.cores)
}

impl Identities {
    pub(crate) fn contains(&self, identity: CpuIdentity) -> bool {
        match (self, identity) {
            (Self::X86 { vendor, family, models, steppings }, CpuIdentity::X86(cpu)) => {
                (*vendor, *family) == (cpu.vendor, cpu.family)
                    && models.contains(&cpu.model)
                    && cpu.stepping.is_none_or(|stepping| steppings.contains(&stepping))
            }
            (Self::Arm { midr: ours }, CpuIdentity::Arm { midr }) => *ours == midr,
            (Self::Power { version, .. }, CpuIdentity::Power { pvr }) => {
                u32::from(*version) == pvr >> 16
            }
            _ => false,
        }
    }
}

/// `cpu` describes a processor and its core. `hybrid` describes only the processor, and a `core`
/// record follows for each type.
fn read(Record { first, rest, defaults }: Record<'_>, cpus: &mut Vec<Cpu>) -> Result<()> {
    let (name, words) = rest.split_first().context("the name is missing")?;
    let mut cpu = Cpu { name: name.to_string(), ..Cpu::default() };
    let mut core = Core::new(name);
    for word in defaults.iter().chain(words) {
        set(&mut cpu, &mut core, word)?;
    }
    ensure!(first == "hybrid" || !core.counters.is_empty(), "`counters` is missing");
    match first {
        "cpu" => cpus.push(Cpu { cores: vec![core], ..cpu }),
        "hybrid" => cpus.push(cpu),
        "core" => {
            let hybrid = cpus.last_mut().context("a `core` must follow its `hybrid`")?;
            let name = format!("{}-{name}", hybrid.name);
            hybrid.cores.push(Core { name, aliases: cpu.aliases, ..core });
        }
        _ => bail!("`{first}` is not `cpu`, `hybrid` or `core`"),
    }
    Ok(())
}

impl Core {
    pub(crate) fn new(name: &str) -> Self {
        Self {
            name: name.into(),
            aliases: Vec::new(),
            family: Family::Other,
            core_type: None,
            counters: CounterSet::EMPTY,
            counters_without_smt: None,
            events: Vec::new(),
            names: Vec::new(),
            constraints: None,
        }
    }

    pub(crate) fn sources(&self) -> impl Iterator<Item = &str> {
        self.events.iter().chain(&self.names).chain(&self.constraints).map(String::as_str)
    }
}

fn set(cpu: &mut Cpu, core: &mut Core, word: &str) -> Result<()> {
    let list = |text: &str| text.split(',').map(String::from).collect::<Vec<_>>();
    match key_and_value(word) {
        ("alias", names) => cpu.aliases.extend(list(names)),
        ("id", text) => cpu.identities.extend(identities(text)?),
        ("default", "none") => cpu.default_event = None,
        ("default", text) => cpu.default_event = Some(default_event(text)?),
        ("pmu", name) => core.family = family(name)?,
        ("type", text) => {
            let (kind, model) = text.split_once(':').context("expected KIND:MODEL")?;
            core.core_type = Some(CoreType { kind: number(kind)?, native_model: number(model)? });
        }
        ("counters", set) => core.counters = counter_set(set)?,
        ("no-smt", set) => core.counters_without_smt = Some(counter_set(set)?),
        ("events", ids) => core.events = list(ids),
        ("names", ids) => core.names = list(ids),
        ("uncore", id) => cpu.uncore = Some(id.into()),
        ("constraints", id) => core.constraints = Some(id.into()),
        _ => bail!("`{word}` is no fact about a CPU"),
    }
    Ok(())
}

/// Reads `NAME[:UNIT_MASK[:PERIOD]]`.
fn default_event(text: &str) -> Result<DefaultEvent> {
    let mut parts = text.split(':');
    Ok(DefaultEvent {
        name: parts.next().unwrap_or_default().into(),
        unit_mask: parts.next().map_or(Ok(0), number)?,
        period: parts.next().map_or(Ok(100_000), number)?,
    })
}

fn family(name: &str) -> Result<Family> {
    use Family::*;
    if let Some(version) = name.strip_prefix("Intel") {
        return Ok(Intel { version: number(version)? });
    }
    let x86 = [P5, WinChipC6, WinChip2, ViaC3, P6, NetBurst, Amd];
    let power = [Ppc970, Power4, Power5, Power5Plus, Power6, Power7, Power8, Power9, Power10, Pa6t];
    let mut families = x86.into_iter().chain(power).chain([Arm, Other]);
    families.find(|family| format!("{family:?}") == name).context("no such register scheme")
}

/// Reads `GenuineIntel-6-4E,55/0..4`, `midr-410fd0c0` or `pvr-3A,3B/300..FFFF`. What follows
/// `/` limits the stepping or revision.
pub(super) fn identities(text: &str) -> Result<Vec<Identities>> {
    let (prefix, items) = text.rsplit_once('-').context("expected a maker and `-`")?;
    let mut identities = Vec::new();
    for item in items.split(',') {
        let (parts, revisions) = item.split_once('/').map_or((item, None), |(a, b)| (a, Some(b)));
        match prefix.split_once('-') {
            Some((vendor, family)) => identities.push(Identities::X86 {
                vendor: X86Vendor(vendor.as_bytes().try_into().context("no CPUID vendor")?),
                family: number(family)?,
                models: hexadecimal_range(parts)?,
                steppings: revisions.map_or(Ok(0..=15), hexadecimal_range)?,
            }),
            None if prefix == "midr" => {
                identities.push(Identities::Arm { midr: hexadecimal(item)? })
            }
            None if prefix == "pvr" => identities.push(Identities::Power {
                version: hexadecimal(parts)?,
                revisions: revisions.map_or(Ok(0..=u16::MAX), hexadecimal_range)?,
            }),
            None => bail!("`{text}` is no set of identities"),
        }
    }
    Ok(identities)
}

fn hexadecimal_range<T: TryFrom<u64>>(text: &str) -> Result<RangeInclusive<T>> {
    range(text, hexadecimal).map(|(first, last)| first..=last)
}
