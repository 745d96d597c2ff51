//! Linux's `perf_event_attr`, ready for the system call.

use pmukit_core::{Precision, Privilege, SourceKind, Virtualization};
use pmukit_events::strings::parse;

use super::{EventError, EventErrorKind, Syntax};
use crate::Target;

/// `PERF_FORMAT_TOTAL_TIME_ENABLED` and `PERF_FORMAT_TOTAL_TIME_RUNNING`.
const READ_TIMES: u64 = 0b11;

/// A `perf_event_attr` as far as `config2`, a length that every Linux since 2.6.39 takes. Its
/// address can be passed to any binding of `perf_event_open`.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[repr(C)]
#[allow(missing_docs, reason = "perf_event_open(2) describes the fields")]
pub struct PerfEventAttr {
    pub r#type: u32,
    pub size: u32,
    pub config: u64,
    /// Or the frequency.
    pub sample_period: u64,
    pub sample_type: u64,
    pub read_format: u64,
    /// The bit fields, from `disabled` on, as this target's C compiler lays them out.
    pub flags: u64,
    pub wakeup_events: u32,
    pub bp_type: u32,
    pub config1: u64,
    pub config2: u64,
}

const _: () = assert!(size_of::<PerfEventAttr>() == 72);

/// C fills a word's bit fields from the end that comes first in memory.
fn bit_field(position: u32, width: u32, value: u64) -> u64 {
    value << if cfg!(target_endian = "big") { 64 - position - width } else { position }
}

impl Target {
    /// The attributes that open one event, with all its modifiers. It starts disabled, and a read
    /// gives three numbers: the count, the time enabled and the time running. Where the two times
    /// differ, the count is partial.
    ///
    /// No level is excluded unless the string names some, so an ordinary user needs `:u`. `:P` asks
    /// for the highest precision that there is, which the kernel may refuse.
    pub fn perf_event_attr(
        &self,
        event: &str,
        syntax: Syntax,
    ) -> Result<PerfEventAttr, EventError> {
        let (resolved, perf) = self.resolve_one(event, syntax)?;
        if self.kernel.is_none() && matches!(resolved.sources[0].kind, SourceKind::Core(1..)) {
            let message = "the kernel numbers this PMU at boot; give the target a kernel to ask";
            return Err(parse(event, syntax)
                .single()?
                .text()
                .error(EventErrorKind::Unavailable, message));
        }
        let options = resolved.options;
        let excludes = |level| resolved.privilege.is_some_and(|levels| !levels.contains(level));
        let flags = [
            (0, true),
            (2, options.pinned),
            (3, options.exclusive),
            (4, excludes(Privilege::USER)),
            (5, excludes(Privilege::KERNEL)),
            (6, excludes(Privilege::HYPERVISOR)),
            (7, options.exclude_idle),
            (10, resolved.period.is_none() && resolved.frequency.is_some()),
            (19, resolved.virtualization == Virtualization::GuestOnly),
            (20, resolved.virtualization == Virtualization::HostOnly),
        ];
        let precise_ip = match options.precision {
            Precision::Any => 0,
            Precision::Level(level) => level.min(3),
            Precision::Highest => 3,
        };
        let flags = flags.into_iter().map(|(position, on)| bit_field(position, 1, on.into()));
        Ok(PerfEventAttr {
            r#type: perf.kind.0,
            size: size_of::<PerfEventAttr>() as u32,
            config: perf.config,
            sample_period: resolved.period.or(resolved.frequency).map_or(0, u64::from),
            read_format: READ_TIMES,
            flags: flags.fold(bit_field(15, 2, precise_ip.into()), |all, flag| all | flag),
            bp_type: perf.bp_type,
            config1: perf.config1,
            config2: perf.config2,
            ..PerfEventAttr::default()
        })
    }
}
