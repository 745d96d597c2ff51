//! The facts about a machine that formulas use, under each format's names for them.

use std::cell::OnceCell;
use std::fs;

use pmukit_core::CpuIdentity;
use pmukit_metrics::Value;

use super::Source;
use crate::system::Processor;
use crate::{Core, Target};

/// The variant and revision fields of an Arm MIDR.
const MIDR_VERSION: u64 = 0x00f0_000f;

pub(super) struct Machine<'a> {
    target: &'a Target,
    processor: OnceCell<Processor>,
}

impl<'a> Machine<'a> {
    pub(super) fn new(target: &'a Target) -> Self {
        Self { target, processor: OnceCell::new() }
    }

    /// What the constant `name` is on `core`.
    pub(super) fn constant(&self, name: &str, core: Option<&Core>) -> Source {
        let name = name.to_ascii_lowercase();
        let count = |of: fn(&Processor) -> Option<u32>| Some(f64::from(of(self.processor()?)?));
        let base_hz = || Some(self.processor()?.base_hz? as f64);
        let number = match &*name {
            "duration_time" | "time" | "durationtimeinseconds" => return Source::Time(1.0),
            "durationtimeinmilliseconds" => return Source::Time(1e3),
            "tsc_ticks" => return base_hz().map_or(Source::Unknown, Source::Time),
            "system_tsc_freq" => base_hz(),
            "inverseclock" => base_hz().map(f64::recip),
            "clock_rate" => self.processor().and_then(|it| Some(it.max_hz.or(it.base_hz)? as f64)),
            "smt_on" | "hyperthreading_on" => self.threads().map(|threads| (threads > 1.0).into()),
            "threads_per_core" => self.threads(),
            "num_cpus"
            | "num_cpus_online"
            | "system.sockets[0].cpus.count * system.socket_count" => count(|it| it.cpus),
            "num_cores" => count(|it| it.cores),
            "num_packages" | "num_sockets" | "socket_count" => count(|it| it.packages),
            "cores_per_socket" => count(|it| it.cores?.checked_div(it.packages?)),
            "slots" => core.and_then(|core| self.slots(core)),
            _ => match name.strip_prefix("strcmp_cpuid_str(") {
                Some(argument) => self.is_at_least(argument.trim_end_matches(')')).map(f64::from),
                None => name.parse().ok().filter(|number: &f64| number.is_finite()),
            },
        };
        number.map_or(Source::Unknown, |number| Source::Constant(Value::exact(number)))
    }

    /// `None` for a CPU that is only named.
    fn processor(&self) -> Option<&Processor> {
        self.target.sysfs().map(|_| self.processor.get_or_init(Processor::detect))
    }

    /// Rounded up, since only some cores of a hybrid part have two.
    fn threads(&self) -> Option<f64> {
        let processor = self.processor()?;
        Some(processor.cpus?.div_ceil(processor.cores.filter(|&cores| cores > 0)?).into())
    }

    /// The width of an Arm core, as its kernel reports it.
    fn slots(&self, core: &Core) -> Option<f64> {
        let folder = self.target.sysfs()?.root().join("bus/event_source/devices");
        let text = fs::read_to_string(folder.join(&*core.perf_name).join("caps/slots")).ok()?;
        hexadecimal(text.trim()).filter(|&slots| slots > 0).map(|slots| slots as f64)
    }

    /// Whether this is the Arm part that `midr` names, in that version or a later one.
    fn is_at_least(&self, midr: &str) -> Option<bool> {
        let CpuIdentity::Arm { midr: ours } = self.target.identity()? else { return None };
        let (ours, theirs) = (u64::from(ours), hexadecimal(midr)?);
        Some(ours & !MIDR_VERSION == theirs & !MIDR_VERSION && ours >= theirs)
    }
}

fn hexadecimal(text: &str) -> Option<u64> {
    u64::from_str_radix(text.strip_prefix("0x")?, 16).ok()
}
