//! What Linux says of the processors, in `/proc` and `/sys`. Other systems lack the files.

use std::fs;
use std::path::{Path, PathBuf};

use pmukit_core::{CpuIdentity, CpuSet, Order, SortedMap};

use super::{Cache, Contents, Hypervisor, Processor};

pub(super) fn describe(root: &Path) -> Processor {
    let folder = root.join("sys/devices/system/cpu");
    let online: CpuSet =
        text(folder.join("online")).and_then(|it| it.parse().ok()).unwrap_or_default();
    let cpus: Vec<_> = online.iter().map(|cpu| folder.join(format!("cpu{cpu}"))).collect();
    let groups =
        |file: &str| distinct(cpus.iter().map(|cpu| text(cpu.join(file))).collect::<Option<_>>()?);
    let fastest = |file: &str| {
        let kilohertz = cpus.iter().filter_map(|cpu| positive(cpu.join(file))).max()?;
        Some(u64::from(kilohertz) * 1_000)
    };

    let cpuinfo = text(root.join("proc/cpuinfo")).unwrap_or_default();
    let field = |name| field(&cpuinfo, name);
    let (vendor, model) = names(&cpuinfo);
    let megahertz = field("cpu MHz").or_else(|| field("clock")?.strip_suffix("MHz"));
    let hertz = megahertz.and_then(|it| it.parse::<f64>().ok()).map(|it| (it * 1e6).round() as u64);
    Processor {
        vendor,
        model,
        cpus: count(cpus.len()),
        cores: groups("topology/thread_siblings_list"),
        packages: groups("topology/core_siblings_list"),
        base_hz: fastest("cpufreq/base_frequency"),
        max_hz: fastest("cpufreq/cpuinfo_max_freq"),
        current_hz: hertz.filter(|&hertz| hertz > 0),
        caches: caches(&cpus),
        tlbs: Vec::new(),
        hypervisor: match (text(root.join("sys/hypervisor/type")), field("platform")) {
            (name @ Some(_), _) => Some(Hypervisor::Present(name)),
            (None, Some("pSeries")) => Some(Hypervisor::Present(None)),
            (None, Some("PowerNV")) => Some(Hypervisor::Absent),
            (None, _) => None,
        },
    }
}

/// The first value called `name`, in a file of `name: value` lines.
pub(super) fn field<'a>(file: &'a str, name: &str) -> Option<&'a str> {
    let mut fields = file.lines().filter_map(|line| line.split_once(':'));
    let (_, value) = fields.find(|(found, _)| found.trim() == name)?;
    Some(value.trim()).filter(|value| !value.is_empty())
}

/// The vendor and model of an Arm or POWER processor. On x86, CPUID has them.
fn names(cpuinfo: &str) -> (Option<String>, Option<String>) {
    let hex = |name| u16::from_str_radix(field(cpuinfo, name)?.strip_prefix("0x")?, 16).ok();
    if let (Some(implementer), Some(part)) = (hex("CPU implementer"), hex("CPU part")) {
        let vendor = match implementer {
            0x41 => "Arm".into(),
            0x43 => "Cavium".into(),
            0x46 => "Fujitsu".into(),
            0x48 => "HiSilicon".into(),
            0x4e => "NVIDIA".into(),
            0x51 => "Qualcomm".into(),
            0x61 => "Apple".into(),
            0xc0 => "Ampere".into(),
            other => format!("implementer {other:#x}"),
        };
        let midr = u32::from(implementer) << 24 | 0xf << 16 | u32::from(part) << 4;
        let known = pmukit_tables::by_identity(CpuIdentity::Arm { midr });
        let model = known.map_or_else(|| format!("part {part:#x}"), |cpu| cpu.name().into());
        return (Some(vendor), Some(model));
    }
    let model = field(cpuinfo, "cpu").and_then(|cpu| cpu.split([',', ' ']).next());
    let is_ibm =
        model.is_some_and(|it| ["POWER", "Power", "PPC970"].iter().any(|p| it.starts_with(p)));
    (is_ibm.then(|| "IBM".into()), model.map(String::from))
}

fn caches(cpus: &[PathBuf]) -> Vec<Cache> {
    // Each kind of cache, with the sets of CPUs that share one.
    let mut kinds: SortedMap<Cache, Vec<String>> = SortedMap::default();
    let folders = cpus.iter().filter_map(|cpu| fs::read_dir(cpu.join("cache")).ok()).flatten();
    for folder in folders.flatten().map(|entry| entry.path()) {
        if let Some(cache) = cache(&folder) {
            kinds.or_default(cache).extend(text(folder.join("shared_cpu_list")));
        }
    }
    kinds.into_iter().map(|(kind, all)| Cache { instances: distinct(all), ..kind }).collect()
}

fn distinct(mut lists: Vec<String>) -> Option<u32> {
    lists.order();
    lists.dedup();
    count(lists.len())
}

fn cache(folder: &Path) -> Option<Cache> {
    let kibibytes =
        text(folder.join("size")).and_then(|it| it.strip_suffix('K')?.parse::<u32>().ok());
    Some(Cache {
        level: positive(folder.join("level"))?.try_into().ok()?,
        contents: match text(folder.join("type"))?.as_str() {
            "Data" => Contents::Data,
            "Instruction" => Contents::Instructions,
            "Unified" => Contents::Unified,
            _ => return None,
        },
        size: kibibytes.filter(|&size| size > 0).map(|size| u64::from(size) << 10),
        line_size: positive(folder.join("coherency_line_size")),
        ways: positive(folder.join("ways_of_associativity")),
        instances: None,
    })
}

fn text(path: PathBuf) -> Option<String> {
    Some(fs::read_to_string(path).ok()?.trim().to_owned()).filter(|text| !text.is_empty())
}

/// The kernel writes 0 for what it does not know.
fn positive(path: PathBuf) -> Option<u32> {
    text(path)?.parse().ok().filter(|&number| number > 0)
}

fn count(items: usize) -> Option<u32> {
    items.try_into().ok().filter(|&count| count > 0)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn machine(cpuinfo: &str, cpu_files: &[(String, &str)]) -> Processor {
        let root = tempfile::tempdir().unwrap();
        let in_sysfs =
            cpu_files.iter().map(|(at, text)| (format!("sys/devices/system/cpu/{at}"), *text));
        for (path, text) in in_sysfs.chain([("proc/cpuinfo".into(), cpuinfo)]) {
            let path = root.path().join(path);
            fs::create_dir_all(path.parent().unwrap()).unwrap();
            fs::write(path, format!("{text}\n")).unwrap();
        }
        describe(root.path())
    }

    #[test]
    fn a_hybrid_has_a_cache_for_each_core_type_and_offline_cpus_do_not_count() {
        let mut files = vec![("online".into(), "0-2,4")];
        for (cpu, core, size, ways, kilohertz) in [
            (0, "0-1", "1280K", "10", "4900000"),
            (1, "0-1", "1280K", "10", "4900000"),
            (2, "2", "2048K", "0", "3600000"),
            (3, "3", "1K", "1", "9900000"),
            (4, "4", "2048K", "0", "3600000"),
        ] {
            let of_cpu = [
                ("topology/thread_siblings_list", core),
                ("topology/core_siblings_list", "0-4"),
                ("cpufreq/cpuinfo_max_freq", kilohertz),
                ("cache/index2/level", "2"),
                ("cache/index2/type", "Unified"),
                ("cache/index2/size", size),
                ("cache/index2/ways_of_associativity", ways),
                ("cache/index2/shared_cpu_list", core),
            ];
            files.extend(of_cpu.map(|(file, text)| (format!("cpu{cpu}/{file}"), text)));
        }
        let found = machine("cpu family\t: 6\ncpu MHz\t\t: 2596.122", &files);
        assert_eq!((found.cpus, found.cores, found.packages), (Some(4), Some(3), Some(1)));
        assert_eq!((found.base_hz, found.max_hz), (None, Some(4_900_000_000)));
        assert_eq!((found.current_hz, found.model), (Some(2_596_122_000), None));
        assert_eq!(
            found.caches.iter().map(Cache::to_string).collect::<Vec<_>>(),
            ["L2 unified: 1280 KiB, 10-way", "L2 unified: 2 MiB, 2 of them"]
        );
    }

    #[test]
    fn arm_and_power_are_named() {
        let arm = machine("CPU implementer\t: 0x41\nCPU part\t: 0xfff", &[]);
        assert_eq!((arm.vendor.unwrap(), arm.model.unwrap()), ("Arm".into(), "part 0xfff".into()));

        let cpuinfo = "cpu\t: POWER9 (architected), altivec supported\nclock\t: 2750.000000MHz\n\nplatform\t: pSeries";
        let power = machine(cpuinfo, &[]);
        assert_eq!((power.vendor.unwrap(), power.model.unwrap()), ("IBM".into(), "POWER9".into()));
        assert_eq!(power.current_hz, Some(2_750_000_000));
        assert_eq!(power.hypervisor, Some(Hypervisor::Present(None)));
    }

    #[test]
    fn what_is_missing_or_zero_is_unknown() {
        assert_eq!(machine("cpu MHz\t: 0.000", &[]), Processor::default());
    }
}
