//! Where other projects keep a CPU's description.

use std::fs;
use std::path::{Path, PathBuf};

use pmukit_core::{CpuIdentity, Family, Order, Pmu};
use pmukit_upstream::{Upstream, VENDORS};

use super::{LoadError, MapFile, MapRow, TableError};
use crate::Target;

const MAP_FILE: &str = "mapfile.csv";
const LINUX_EVENTS: &str = "tools/perf/pmu-events/arch";
const PAPI_SOURCES: &str = "src";
const OPROFILE_EVENTS: &str = "events";
/// How far below a given folder a checkout may be.
const SEARCH_DEPTH: usize = 2;

/// OProfile's names for the CPU, which are also its folders.
pub(super) fn oprofile_names(target: &Target) -> impl Iterator<Item = &'static str> + use<> {
    let names = target.cpu().into_iter().flat_map(|cpu| cpu.aliases().chain([cpu.name()]));
    names.filter(|name| name.contains('/') || matches!(*name, "avr32" | "rtc"))
}

/// The CPU's folder among PAPI's sources.
pub(super) fn papi_folder(target: &Target) -> Option<PathBuf> {
    let name = match target.cores().first()?.pmu.family {
        Family::Ppc970 => "ppc970",
        Family::Power4 => "power4",
        Family::Power5 => "power5",
        Family::Power5Plus => "power5+",
        _ => return None,
    };
    Some(Path::new("event_data").join(name))
}

/// Checkouts of Intel's perfmon, Linux, PAPI and OProfile.
#[derive(Debug, Default)]
pub(crate) struct Checkouts {
    roots: Vec<PathBuf>,
}

impl Checkouts {
    /// The variable that lists them, or folders that hold them, as `PATH` lists folders.
    const VARIABLE: &str = "PMUKIT_DATA";

    /// Calls `read` with the checkouts that the variable lists, or else with those that
    /// `pmukit data fetch` has made. Its error says which they were.
    pub(crate) fn with<T>(
        read: impl FnOnce(&Self) -> Result<T, LoadError>,
    ) -> Result<T, TableError> {
        let blame_variable = |error| TableError::from(error).because_of(Self::VARIABLE);
        let listed = Self::from_environment().map_err(blame_variable)?;
        if !listed.is_empty() {
            return read(&listed).map_err(blame_variable);
        }
        let cache = pmukit_upstream::cache_folder();
        let in_cache = |vendor: &Upstream<'_>| Some(cache.as_ref()?.join(vendor.name));
        let roots = VENDORS.iter().filter_map(in_cache).filter(|root| root.is_dir()).collect();
        read(&Self { roots }).map_err(TableError::Cache)
    }

    pub(super) fn is_empty(&self) -> bool {
        self.roots.is_empty()
    }

    fn from_environment() -> Result<Self, LoadError> {
        let mut checkouts = Self::default();
        let list = std::env::var_os(Self::VARIABLE).unwrap_or_default();
        for path in std::env::split_paths(&list).filter(|path| !path.as_os_str().is_empty()) {
            fs::read_dir(&path).map_err(|cause| LoadError::Io { path: path.clone(), cause })?;
            let known = checkouts.roots.len();
            checkouts.search(path.clone(), SEARCH_DEPTH);
            if checkouts.roots.len() == known {
                let reason = "it holds no checkout of Intel's perfmon, Linux, PAPI or OProfile";
                return Err(LoadError::Unrecognized { path, reason });
            }
        }
        Ok(checkouts)
    }

    fn search(&mut self, folder: PathBuf, depth: usize) {
        let marks =
            [MAP_FILE, LINUX_EVENTS, "src/papi_events.csv", "src/event_data", OPROFILE_EVENTS];
        if marks.iter().any(|mark| folder.join(mark).exists()) {
            return self.roots.push(folder);
        }
        let Some(depth) = depth.checked_sub(1) else { return };
        let entries = fs::read_dir(folder).into_iter().flatten().flatten();
        let mut children: Vec<_> = entries.map(|entry| entry.path()).collect();
        children.order();
        children.into_iter().for_each(|child| self.search(child, depth));
    }

    /// The files of these kinds that Intel has for `pmu`, or else Linux's folder for it.
    pub(crate) fn mapped(&self, pmu: &Pmu, kinds: &[&str]) -> Result<Vec<PathBuf>, LoadError> {
        // Our catalogue knows better than a map file which models are alike.
        let typical = pmukit_tables::by_name(&pmu.name).and_then(|cpu| cpu.cores().next());
        let identity = typical.and_then(|(typical, _)| typical.identity).or(pmu.identity);
        let Some(identity) = identity else { return Ok(Vec::new()) };
        let linux = Path::new(LINUX_EVENTS).join(match identity {
            CpuIdentity::Arm { .. } => "arm64",
            CpuIdentity::Power { .. } => "powerpc",
            _ => "x86",
        });
        let is_named_for_it = |row: &MapRow| {
            let named = pmukit_tables::by_name(row.path.rsplit('/').next()?)?;
            Some(named.name() == pmu.name)
        };
        let intel = self.roots.iter().map(|root| (root.clone(), kinds));
        let linux = self.below(&linux).into_iter().map(|folder| (folder, &["core"][..]));
        for (folder, kinds) in intel.chain(linux).filter(|(it, _)| it.join(MAP_FILE).is_file()) {
            let map = MapFile::load(folder.join(MAP_FILE))?;
            let applies = |row: &&MapRow| {
                // A row for the rest of a family also takes the models that came after it.
                let is_outdated = row.pattern.ends_with('+') && is_named_for_it(row) == Some(false);
                kinds.contains(&&*row.kind)
                    && (row.core_type.is_none() || row.core_type == pmu.core_type)
                    && !is_outdated
            };
            let by_name = map.rows().iter().filter(|row| is_named_for_it(row) == Some(true));
            let rows = map.matching(identity).chain(by_name).filter(applies);
            let mut paths: Vec<_> = rows.map(|row| folder.join(&row.path)).collect();
            paths.retain(|path| path.exists());
            paths.dedup();
            if !paths.is_empty() {
                return Ok(paths);
            }
        }
        Ok(Vec::new())
    }

    /// PAPI's folders for the CPU, and then OProfile's.
    pub(super) fn named(&self, target: &Target) -> Vec<PathBuf> {
        let papi = papi_folder(target).map(|folder| Path::new(PAPI_SOURCES).join(folder));
        let oprofile = oprofile_names(target).map(|name| Path::new(OPROFILE_EVENTS).join(name));
        papi.into_iter().chain(oprofile).flat_map(|path| self.below(&path)).collect()
    }

    /// `path` in each checkout that has it.
    pub(crate) fn below(&self, path: &Path) -> Vec<PathBuf> {
        self.roots.iter().map(|root| root.join(path)).filter(|path| path.exists()).collect()
    }
}
