//! Events that Linux's x86 driver would accept, and then count as something else. Most of them are
//! of a CPU that is newer than its kernel.

use std::borrow::Cow;

use pmukit_core::{Cause, CpuSet, Failure, PerfEncoding, PerfType, ResolvedEvent, Scope, Source};

use crate::{KernelPmu, Sysfs, allowed_cpus, run_on};

/// The lower half of a selector, but for AnyThread. Every driver takes these bits or sets them itself.
const COMMON_BITS: u64 = 0xffdf_ffff;
const NEWER_KERNEL: &str = "use a kernel that knows this CPU, or `--backend msr`";

/// `event` as the driver must be asked for it, or with the reason why it cannot be.
pub(crate) fn adapt<'a>(
    event: &'a ResolvedEvent,
    scope: &Scope,
    sysfs: &Sysfs,
) -> Cow<'a, ResolvedEvent> {
    let is_used = |source: &&Source| match (scope, &source.cpus) {
        (Scope::Cpus(chosen), Some(own)) => own.iter().any(|cpu| chosen.contains(cpu)),
        _ => true,
    };
    let of_cores = || event.sources.iter().filter(|it| it.kind.is_core() && it.perf.is_some());
    let shares_a_driver = !matches!(scope, Scope::Cpus(_))
        && of_cores().any(|source| source.cpus.is_some())
        && sysfs.pmu("cpu").is_some();
    match of_cores().filter(is_used).find_map(|source| misreading(source, sysfs)) {
        Some(failure) => Cow::Owned(refused(event, failure)),
        None if shares_a_driver => Cow::Owned(on_every_core(event, sysfs)),
        None => Cow::Borrowed(event),
    }
}

fn refused(event: &ResolvedEvent, failure: Failure) -> ResolvedEvent {
    let mut event = event.clone();
    event.unavailable.get_or_insert(failure);
    event
}

/// One driver for several types of core programs a task's event alike wherever the task runs.
fn on_every_core(event: &ResolvedEvent, sysfs: &Sysfs) -> ResolvedEvent {
    let first = &event.sources[0];
    let alike = event.sources.iter().filter(|source| source.perf == first.perf);
    let covered: CpuSet = alike.flat_map(|source| &source.cpus).flat_map(CpuSet::iter).collect();
    let online = sysfs.online_cpus().unwrap_or_default();
    // The type of a CPU outside this control group is unknown, and no task of ours goes there.
    let reachable = || run_on(&online, allowed_cpus).and_then(Result::ok);
    let covers = |cpus: &CpuSet| cpus.difference(&covered).is_empty();
    let agree = event.sources.iter().all(|source| source.perf == first.perf);
    if !(agree && (covers(&online) || reachable().is_some_and(|cpus| covers(&cpus)))) {
        let message = "this kernel is too old to tell the types of core apart, and the event's code is not the same on all";
        let remedy = "count CPUs, with `-a` or `-C`, or use a kernel that knows this CPU";
        return refused(event, Failure::new(Cause::Unsupported, message).with_remedy(remedy));
    }
    // A source beyond the caller's own, so that the count is put down to no type of core.
    let (mut merged, mut whole) = (event.clone(), first.clone());
    (whole.pmu, whole.cpus) = ("cpu".into(), None);
    merged.sources.iter_mut().for_each(|source| source.perf = None);
    merged.sources.push(whole);
    merged
}

fn misreading(source: &Source, sysfs: &Sysfs) -> Option<Failure> {
    let code =
        source.perf.filter(|it| ![PerfType::HARDWARE, PerfType::CACHE].contains(&it.kind))?;
    let [select, unit_mask, ..] = code.config.to_le_bytes();
    if code.config & !COMMON_BITS == 0 && code.config1 == 0 && select != 0 {
        return None;
    }
    let pmu = sysfs.pmu(&source.pmu).or_else(|| sysfs.pmu("cpu"))?;
    // Only x86 selectors have a counter mask.
    pmu.read("format/cmask")?;
    let known = described_bits(&pmu);
    // Event 0 stands for a fixed counter. One that the driver does not know goes to a general one.
    let is_unknown_counter = select == 0
        && match pmu.read("caps/pmu_name").as_deref() {
            Some("generic_arch_v2+") => unit_mask != 3,
            Some("generic_arch_v5+") => !(3..=16).contains(&unit_mask),
            _ => false,
        };
    let message = match (code.config & !known.config, code.config1 & !known.config1) {
        (0, 0) if is_unknown_counter => "this kernel does not know the event's counter".into(),
        (0, 0) => return None,
        (0, _) => "this kernel would leave out the event's extra register (config1)".into(),
        (bits, _) => format!("this kernel would leave out bits {bits:#x} of the event's code"),
    };
    Some(Failure::new(Cause::Unsupported, message).with_remedy(NEWER_KERNEL))
}

/// The driver masks off what its `format` folder does not describe, without an error.
fn described_bits(pmu: &KernelPmu) -> PerfEncoding {
    let mut bits = PerfEncoding::new(pmu.perf_type(), COMMON_BITS);
    for term in pmu.terms() {
        if let Err(crate::TermError::TooLarge { max }) = pmu.set_term(&mut bits, &term, u64::MAX) {
            // A field that cannot be read describes nothing.
            let _ = pmu.set_term(&mut bits, &term, max);
        }
    }
    bits
}

#[cfg(test)]
mod tests {
    use pmukit_core::{Children, SourceKind};

    use super::*;
    use crate::sysfs::tests::mock;

    const TASK: Scope = Scope::ThisThread(Children::Excluded);
    /// As Linux 6.12 describes a model that it does not know.
    const GENERIC: [(&str, &str); 6] = [
        ("cpu/type", "4"),
        ("cpu/caps/pmu_name", "generic_arch_v5+"),
        ("cpu/format/event", "config:0-7"),
        ("cpu/format/umask", "config:8-15"),
        ("cpu/format/cmask", "config:24-31"),
        ("../../../devices/system/cpu/online", "1000-1001"),
    ];

    fn source(core: usize, config: u64, config1: u64) -> Source {
        let mut source = Source::new("cpu".into(), SourceKind::Core(core));
        source.perf.insert(PerfEncoding::new(PerfType::RAW, config)).config1 = config1;
        source
    }

    #[test]
    fn what_the_driver_would_drop_is_refused() {
        let lion_cove = [
            ("cpu/caps/pmu_name", "lunarlake_hybrid"),
            ("cpu/format/umask", "config:8-15,40-47"),
            ("cpu/format/eq", "config:36"),
            ("cpu/format/offcore_rsp", "config1:0-63"),
        ];
        let (_old_root, old) = mock(&GENERIC);
        let (_new_root, new) = mock(&[&GENERIC[..], &lion_cove].concat());
        for (config, config1, reason) in [
            (0x0180_010e, 0, None),
            (0x0400, 0, None),
            (0x0100, 0, Some("counter")),
            (0x012a, 0x1_0001, Some("config1")),
            (0x0100_0000_01d1, 0, Some("bits 0x10000000000 ")),
            (0x0010_0100_01ae, 0, Some("bits 0x1000000000 ")),
        ] {
            let event = ResolvedEvent::new("event", vec![source(0, config, config1)]);
            assert_eq!(*adapt(&event, &TASK, &new), event);
            match (&adapt(&event, &TASK, &old).unavailable, reason) {
                (Some(failure), Some(words)) => assert!(failure.message().contains(words)),
                (failure, _) => assert_eq!((failure, reason), (&None, None), "{config:#x}"),
            }
        }
    }

    #[test]
    fn one_driver_counts_a_task_only_where_the_types_of_core_agree() {
        let (_root, sysfs) = mock(&GENERIC);
        let hybrid = |codes: &[u64]| {
            let sources = codes.iter().enumerate().map(|(core, &code)| {
                let mut source = source(core, code, 0);
                source.cpus = (1000 + core).to_string().parse().ok();
                source
            });
            ResolvedEvent::new("event", sources.collect())
        };
        let same = hybrid(&[0xc4, 0xc4]);
        let merged = adapt(&same, &TASK, &sysfs);
        let opened: Vec<_> = merged.sources.iter().filter(|it| it.perf.is_some()).collect();
        assert_eq!((&merged.unavailable, opened), (&None, vec![&source(0, 0xc4, 0)]));

        let cpus = Scope::Cpus("1000-1001".parse().unwrap());
        for event in [hybrid(&[0x11c4, 0x7ec4]), hybrid(&[0x01a8])] {
            assert!(adapt(&event, &TASK, &sysfs).unavailable.is_some());
            assert_eq!(*adapt(&event, &cpus, &sysfs), event);
        }
    }
}
