//! Where other projects keep a CPU's description.

use std::fs;
use std::path::{Path, PathBuf};

use pmukit_core::{CpuIdentity, Family, Pmu};

use super::{LoadError, MapFile, MapRow};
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
    pub(crate) const VARIABLE: &str = "PMUKIT_DATA";

    pub(crate) fn from_environment() -> Result<Self, LoadError> {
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
        children.sort();
        children.into_iter().for_each(|child| self.search(child, depth));
    }

    /// The descriptions of one of these kinds that Intel's map files, and then Linux's, give `pmu`.
    pub(crate) fn mapped(&self, pmu: &Pmu, kinds: &[&str]) -> Result<Vec<PathBuf>, LoadError> {
        let Some(identity) = pmu.identity else { return Ok(Vec::new()) };
        let linux = Path::new(LINUX_EVENTS).join(match identity {
            CpuIdentity::Arm { .. } => "arm64",
            CpuIdentity::Power { .. } => "powerpc",
            _ => "x86",
        });
        let applies = |row: &&MapRow| {
            kinds.contains(&&*row.kind)
                && (row.core_type.is_none() || row.core_type == pmu.core_type)
        };
        let mut paths = Vec::new();
        for folder in self.roots.iter().cloned().chain(self.below(&linux)) {
            if folder.join(MAP_FILE).is_file() {
                let map = MapFile::load(folder.join(MAP_FILE))?;
                paths.extend(
                    map.matching(identity).filter(applies).map(|row| folder.join(&row.path)),
                );
            }
        }
        paths.retain(|path| path.exists());
        Ok(paths)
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
