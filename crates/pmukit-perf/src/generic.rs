//! Generic events on an Arm machine with several types of core.
//!
//! The upper half of such an event's code names its PMU. Arm's driver takes that only from Linux
//! 6.6. Older kernels refuse the event or, before 5.13, give a cache event to whichever PMU came
//! first. There the event is opened by its own code, under its PMU's own type.

use std::fs::File;
use std::io;

use perf_event_open_sys::bindings as abi;
use pmukit_core::{PerfEncoding, PerfType};

use crate::attributes::{self, Attributes};
use crate::place::Place;
use crate::{OpenCall, Sysfs};

/// Opens any event, and a generic one that names its PMU in whichever way this kernel takes it.
pub(crate) fn open(
    (open, sysfs): (OpenCall, &Sysfs),
    attributes: &Attributes,
    place: Place,
    leader: Option<&File>,
) -> io::Result<File> {
    let kind = PerfType(attributes.type_);
    let pmu = PerfType((attributes.config >> abi::PERF_PMU_TYPE_SHIFT) as u32);
    if ![PerfType::HARDWARE, PerfType::CACHE].contains(&kind)
        || pmu.0 == 0
        || is_understood(open, pmu)
    {
        return open(attributes, place, leader);
    }
    let own = own_code(sysfs, pmu, kernel_names(kind, attributes.config as u32));
    let own = own.ok_or(io::Error::from_raw_os_error(libc::ENOENT))?;
    let mut attributes = *attributes;
    (attributes.type_, attributes.config) = (own.kind.0, own.config);
    open(&attributes, place, leader)
}

/// `event`, one of the generic hardware events, on the PMU `pmu`.
pub(crate) fn on_pmu(event: u32, pmu: PerfType) -> PerfEncoding {
    PerfEncoding::new(
        PerfType::HARDWARE,
        u64::from(pmu.0) << abi::PERF_PMU_TYPE_SHIFT | u64::from(event),
    )
}

/// Every core counts cycles.
fn is_understood(open: OpenCall, pmu: PerfType) -> bool {
    let mut cycles = attributes::user_only(PerfType::HARDWARE, 0);
    cycles.config = on_pmu(abi::PERF_COUNT_HW_CPU_CYCLES, pmu).config;
    let refusal = open(&cycles, Place::THIS_THREAD, None).err().and_then(|it| it.raw_os_error());
    !matches!(refusal, Some(libc::ENOENT | libc::EINVAL))
}

/// The kernel lists only the events that the core says it has.
fn own_code(sysfs: &Sysfs, kind: PerfType, names: &[&str]) -> Option<PerfEncoding> {
    let pmu = sysfs.core_pmus().into_iter().find(|pmu| pmu.perf_type() == kind)?;
    let alias = names.iter().find_map(|name| pmu.alias(name))?;
    let code = u64::from_str_radix(alias.terms.strip_prefix("event=0x")?, 16).ok()?;
    Some(PerfEncoding::new(kind, code))
}

/// What a newer kernel would count, by its names in `events/`, the best first.
fn kernel_names(kind: PerfType, event: u32) -> &'static [&'static str] {
    const MISS: u32 = abi::PERF_COUNT_HW_CACHE_RESULT_MISS << 16;
    if kind == PerfType::HARDWARE {
        return match event {
            abi::PERF_COUNT_HW_CPU_CYCLES => &["cpu_cycles", "cycles"],
            abi::PERF_COUNT_HW_INSTRUCTIONS => &["inst_retired", "instructions"],
            abi::PERF_COUNT_HW_CACHE_REFERENCES => &["l1d_cache"],
            abi::PERF_COUNT_HW_CACHE_MISSES => &["l1d_cache_refill"],
            abi::PERF_COUNT_HW_BRANCH_INSTRUCTIONS => &["br_retired", "pc_write_retired"],
            abi::PERF_COUNT_HW_BRANCH_MISSES => &["br_mis_pred"],
            abi::PERF_COUNT_HW_BUS_CYCLES => &["bus_cycles"],
            abi::PERF_COUNT_HW_STALLED_CYCLES_FRONTEND => &["stall_frontend"],
            abi::PERF_COUNT_HW_STALLED_CYCLES_BACKEND => &["stall_backend"],
            _ => &[],
        };
    }
    // The operation between the two is 0 for a read, and no other has a common event.
    match (event & !MISS, event & MISS != 0) {
        (abi::PERF_COUNT_HW_CACHE_L1D, false) => &["l1d_cache"],
        (abi::PERF_COUNT_HW_CACHE_L1D, true) => &["l1d_cache_refill"],
        (abi::PERF_COUNT_HW_CACHE_L1I, false) => &["l1i_cache"],
        (abi::PERF_COUNT_HW_CACHE_L1I, true) => &["l1i_cache_refill"],
        (abi::PERF_COUNT_HW_CACHE_LL, false) => &["ll_cache_rd"],
        (abi::PERF_COUNT_HW_CACHE_LL, true) => &["ll_cache_miss_rd"],
        (abi::PERF_COUNT_HW_CACHE_DTLB, false) => &["l1d_tlb"],
        (abi::PERF_COUNT_HW_CACHE_DTLB, true) => &["l1d_tlb_refill"],
        (abi::PERF_COUNT_HW_CACHE_ITLB, false) => &["l1i_tlb"],
        (abi::PERF_COUNT_HW_CACHE_ITLB, true) => &["l1i_tlb_refill"],
        (abi::PERF_COUNT_HW_CACHE_BPU, false) => &["br_pred"],
        (abi::PERF_COUNT_HW_CACHE_BPU, true) => &["br_mis_pred"],
        _ => &[],
    }
}

#[cfg(test)]
mod tests {
    use std::cell::Cell;

    use super::*;
    use crate::sysfs::tests::mock;

    thread_local!(static OPENED: Cell<(u32, u64)> = const { Cell::new((0, 0)) });

    fn linux_6_6(attributes: &Attributes, _: Place, _: Option<&File>) -> io::Result<File> {
        OPENED.set((attributes.type_, attributes.config));
        File::open("/dev/null")
    }

    fn linux_6_1(attributes: &Attributes, place: Place, _: Option<&File>) -> io::Result<File> {
        match attributes.type_ {
            0 | 3 => Err(io::Error::from_raw_os_error(libc::ENOENT)),
            _ => linux_6_6(attributes, place, None),
        }
    }

    fn linux_5_10(attributes: &Attributes, place: Place, _: Option<&File>) -> io::Result<File> {
        match attributes.type_ {
            0 => Err(io::Error::from_raw_os_error(libc::EINVAL)),
            _ => linux_6_6(attributes, place, None),
        }
    }

    #[test]
    fn an_old_kernel_gets_the_cores_own_code_if_the_core_has_the_event() {
        let (_root, sysfs) = mock(&[
            ("armv8_cortex_a55/type", "8"),
            ("armv8_cortex_a55/cpus", "0-3"),
            ("armv8_cortex_a55/events/stall_backend", "event=0x0024"),
            ("armv8_cortex_a76/type", "9"),
            ("armv8_cortex_a76/cpus", "4-7"),
            ("armv8_cortex_a76/events/inst_retired", "event=0x0008"),
            ("armv8_cortex_a76/events/l1d_tlb_refill", "event=0x0005"),
        ]);
        let opened = |kernel: OpenCall, kind, config| {
            let attributes = attributes::plain(PerfEncoding::new(PerfType(kind), config));
            let file = open((kernel, &sysfs), &attributes, Place::THIS_THREAD, None);
            file.map(|_| OPENED.get()).map_err(|error| error.raw_os_error())
        };
        assert_eq!(opened(linux_6_6, 0, 0x9_0000_0001), Ok((0, 0x9_0000_0001)));
        for kernel in [linux_6_1, linux_5_10] {
            assert_eq!(opened(kernel, 0, 0x9_0000_0001), Ok((9, 0x08)));
            assert_eq!(opened(kernel, 3, 0x9_0001_0003), Ok((9, 0x05)));
            assert_eq!(opened(kernel, 0, 0x8_0000_0008), Ok((8, 0x24)));
            assert_eq!(opened(kernel, 0, 0x9_0000_0008), Err(Some(libc::ENOENT)));
            assert_eq!(opened(kernel, 3, 0x9_0001_0103), Err(Some(libc::ENOENT)));
        }
    }
}
