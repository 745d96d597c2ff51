//! Detection from CPUID leaves.

use pmukit_core::{Counter, GenericEvent};
use pmukit_x86::X86Pmu;
use pmukit_x86::cpuid::{self, CpuIdReader, CpuIdResult};

type Leaf = (u32, u32, [u32; 4]);

const VIRTUAL: u32 = 1 << 31;

/// A processor with these leaves. Like Intel's, it answers rubbish above its highest leaf.
fn reader(vendor: &[u8; 12], highest: u32, leaves: &[Leaf]) -> impl CpuIdReader + use<> {
    let word = |at: usize| u32::from_le_bytes(vendor[at..at + 4].try_into().unwrap());
    let mut leaves = leaves.to_vec();
    leaves.push((0, 0, [highest, word(0), word(8), word(4)]));
    leaves.push((0x8000_0000, 0, [0x8000_0008, 0, 0, 0]));
    move |leaf, subleaf| {
        let listed = leaves.iter().find(|row| (row.0, row.1) == (leaf, subleaf));
        let beyond = leaf > highest && !(0x8000_0000..=0x8000_0008).contains(&leaf);
        let [eax, ebx, ecx, edx] = listed.map_or([if beyond { !0 } else { 0 }; 4], |row| row.2);
        CpuIdResult { eax, ebx, ecx, edx }
    }
}

fn intel(highest: u32, signature: u32, features: u32, leaves: &[Leaf]) -> impl CpuIdReader + use<> {
    reader(b"GenuineIntel", highest, &[&[(1, 0, [signature, 0, features, 0])], leaves].concat())
}

fn amd(signature: u32, leaves: &[Leaf]) -> impl CpuIdReader + use<> {
    reader(b"AuthenticAMD", 0x10, &[&[(1, 0, [signature, 0, 0, 0])], leaves].concat())
}

#[track_caller]
fn check(reader: impl CpuIdReader, expected: &str) {
    let counters = cpuid::pmu(&reader)
        .map_or("no PMU".to_owned(), |pmu| format!("{:?}: {}", pmu.family, pmu.counters));
    assert_eq!(format!("{} {counters}", cpuid::identity(&reader)), expected);
}

#[test]
fn intel_counters_are_enumerated() {
    check(intel(1, 0x543, 0, &[]), "GenuineIntel-5-4-3 P5: 0-1");
    check(intel(2, 0x686, 0, &[]), "GenuineIntel-6-8-6 P6: 0-1");
    check(intel(5, 0xf41, 0, &[]), "GenuineIntel-15-4-1 NetBurst: 0-17");
    check(intel(1, 0x480, 0, &[]), "GenuineIntel-4-8-0 no PMU");
    check(intel(0x16, 0x5_0654, VIRTUAL, &[]), "GenuineIntel-6-55-4 no PMU");

    let early_core2 = [(0xa, 0, [0x0728_0202, 0, 0, 0])];
    check(
        intel(0xa, 0x6f6, 0, &early_core2),
        "GenuineIntel-6-F-6 Intel { version: 2 }: 0-1, fixed 0-2",
    );
    check(intel(0xa, 0x6f6, VIRTUAL, &early_core2), "GenuineIntel-6-F-6 Intel { version: 2 }: 0-1");

    let alder_lake = |kind| {
        let common = (0xa, 0, [0x0730_0605, 0, 7, 0x8603]);
        intel(0x20, 0x9_0672, 0, &[common, (7, 0, [0, 0, 0, 1 << 15]), (0x1a, 0, [kind, 0, 0, 0])])
    };
    check(alder_lake(0x4000_0001), "GenuineIntel-6-97-2 Intel { version: 5 }: 0-7, fixed 0-3");
    check(alder_lake(0x2000_0001), "GenuineIntel-6-97-2 Intel { version: 5 }: 0-5, fixed 0-2");
    assert_eq!(cpuid::core_type(&alder_lake(0x2000_0001)).map(|core| core.kind), Some(0x20));
    assert_eq!(cpuid::core_type(&intel(0xa, 0x6f6, 0, &[])), None);
    let untyped_kind = |signature, general: u32| {
        let counters = (0xa, 0, [0x0730_0005 | general << 8, 0, 7, 0x8603]);
        cpuid::core_type(&intel(0x20, signature, 0, &[counters])).map(|core| core.kind)
    };
    assert_eq!(untyped_kind(0x9_0675, 8), Some(0x40), "an i5-12400");
    assert_eq!(untyped_kind(0x9_0672, 6), None, "a guest that may be on either kind");
    assert_eq!(untyped_kind(0x8_06f8, 8), None, "Sapphire Rapids");

    let skymont = [
        (7, 0, [1, 0, 0, 1 << 15]),
        (7, 1, [1 << 8, 0, 0, 0]),
        (0xa, 0, [0x0d30_0806, 0, 7, 0x8603]),
        (0x23, 0, [3, 3, 0, 0]),
        (0x23, 1, [0xff, 0x77, 0, 0]),
    ];
    check(
        intel(0x23, 0xb_06d1, 0, &skymont),
        "GenuineIntel-6-BD-1 Intel { version: 6 }: 0-7, fixed 0-2,4-6",
    );
}

#[test]
fn other_vendors_counters_are_enumerated() {
    let extension = (0x8000_0001, 0, [0, 0, 1 << 23, 0]);
    let version_2 = [(0x8000_0000, 0, [0x8000_0028, 0, 0, 0]), (0x8000_0022, 0, [1, 5, 0, 0])];
    check(amd(0x58c, &[]), "AuthenticAMD-5-8-C no PMU");
    check(amd(0xf5a, &[]), "AuthenticAMD-15-5-A Amd: 0-3");
    check(amd(0x83_0f10, &[extension]), "AuthenticAMD-23-31-0 Amd: 0-5");
    check(amd(0x83_0f10, &[]), "AuthenticAMD-23-31-0 Amd: 0-3");
    check(
        amd(0xa1_0f11, &[version_2[0], version_2[1], extension]),
        "AuthenticAMD-25-11-1 Amd: 0-4",
    );
    check(amd(0xa1_0f11, &version_2), "AuthenticAMD-25-11-1 Amd: 0-3");
    let centaur = |signature| reader(b"CentaurHauls", 1, &[(1, 0, [signature, 0, 0, 0])]);
    check(centaur(0x541), "CentaurHauls-5-4-1 WinChipC6: 0-1");
    check(centaur(0x673), "CentaurHauls-6-7-3 ViaC3: 1");
}

#[test]
fn widths_fields_and_missing_events_come_from_the_processor() {
    // Six events are listed, of which the third is missing. AnyThread is withdrawn.
    let reader =
        intel(0xb, 0x2_06c2, 0, &[(0xa, 0, [0x062c_0403, 0b100, 0, 0x8000 | 40 << 5 | 3])]);
    let assumed = X86Pmu::new(&cpuid::pmu(&reader).unwrap()).unwrap();
    let reported = assumed.clone().with_cpuid(&reader);

    let widths =
        [Counter::general(0), Counter::fixed(0)].map(|it| reported.width(it.unwrap()).bits());
    assert_eq!(widths, [44, 40]);
    let events = [GenericEvent::BusCycles, GenericEvent::Branches, GenericEvent::BranchMisses];
    assert_eq!(events.map(|event| reported.generic(event).is_some()), [false, true, false]);
    assert_eq!(
        [assumed, reported].map(|pmu| pmu.request_from_perf(0x20_003c, 0).is_ok()),
        [true, false]
    );
}

#[test]
fn counter_3_is_avoided_under_the_microcode_that_lends_it_to_transactions() {
    let (force_abort, always_abort) = (1 << 13, 1 << 11);
    for (signature, edx, counters) in [
        (0x5_06e3, force_abort, 0b0111),
        (0x5_06e3, force_abort | always_abort, 0b1111),
        (0x5_06e3, 0, 0b1111),
        (0x3_06c3, force_abort, 0b1111),
    ] {
        let leaves = [(7, 0, [0, 0, 0, edx]), (0xa, 0, [0x0730_0404, 0, 0, 0x603])];
        let reader = intel(0x16, signature, 0, &leaves);
        let pmu = X86Pmu::new(&cpuid::pmu(&reader).unwrap()).unwrap().with_cpuid(&reader);
        let branches = pmu.request_from_perf(0xc4, 0).unwrap();
        assert_eq!(pmu.demand(&branches).unwrap().counters(), counters, "{signature:x}, {edx:x}");
    }
}
