//! An x86 processor's TLBs, from whichever of three descriptions CPUID offers.

use pmukit_core::{CpuIdentity, Order, X86Vendor};
use raw_cpuid::{CpuId, CpuIdReader, DatType};

use super::Contents::{self, Data, Instructions, Loads, Stores, Unified};
use super::Tlb;

const K4: u64 = 4 << 10;
const M2: u64 = 2 << 20;
const M4: u64 = 4 << 20;
const G1: u64 = 1 << 30;

/// The byte, level, contents, page sizes, entries and ways.
/// A level or ways of 0 is one that the descriptor leaves out.
type Descriptor = (u8, u8, Contents, &'static [u64], u32, u32);

/// The TLBs in Intel's leaf 2.
const DESCRIPTORS: &[Descriptor] = &[
    (0x01, 0, Instructions, &[K4], 32, 4),
    (0x02, 0, Instructions, &[M4], 2, 2),
    (0x03, 0, Data, &[K4], 64, 4),
    (0x04, 0, Data, &[M4], 8, 4),
    (0x05, 2, Data, &[M4], 32, 4),
    (0x0b, 0, Instructions, &[M4], 4, 4),
    (0x4f, 0, Instructions, &[K4], 32, 0),
    (0x50, 0, Instructions, &[K4, M2, M4], 64, 0),
    (0x51, 0, Instructions, &[K4, M2, M4], 128, 0),
    (0x52, 0, Instructions, &[K4, M2, M4], 256, 0),
    (0x55, 0, Instructions, &[M2, M4], 7, 7),
    (0x56, 1, Data, &[M4], 16, 4),
    (0x57, 1, Data, &[K4], 16, 4),
    (0x59, 1, Data, &[K4], 16, 16),
    (0x5a, 1, Data, &[M2, M4], 32, 4),
    (0x5b, 0, Data, &[K4, M4], 64, 0),
    (0x5c, 0, Data, &[K4, M4], 128, 0),
    (0x5d, 0, Data, &[K4, M4], 256, 0),
    (0x61, 0, Instructions, &[K4], 48, 48),
    (0x63, 0, Data, &[M2, M4], 32, 4),
    (0x63, 0, Data, &[G1], 4, 4),
    (0x64, 0, Data, &[K4], 512, 4),
    (0x6a, 1, Data, &[K4], 64, 8),
    (0x6b, 0, Data, &[K4], 256, 8),
    (0x6c, 0, Data, &[M2, M4], 128, 8),
    (0x6d, 0, Data, &[G1], 16, 16),
    (0x76, 0, Instructions, &[M2, M4], 8, 8),
    (0xa0, 0, Data, &[K4], 32, 32),
    (0xb0, 0, Instructions, &[K4], 128, 4),
    (0xb1, 0, Instructions, &[M2], 8, 4),
    (0xb2, 0, Instructions, &[K4], 64, 4),
    (0xb3, 0, Data, &[K4], 128, 4),
    (0xb4, 2, Data, &[K4], 256, 4),
    (0xb5, 0, Instructions, &[K4], 64, 8),
    (0xb6, 0, Instructions, &[K4], 128, 8),
    (0xba, 2, Data, &[K4], 64, 4),
    (0xc0, 0, Data, &[K4, M4], 8, 4),
    (0xc1, 2, Unified, &[K4, M2], 1024, 8),
    (0xc2, 0, Data, &[M2, M4], 16, 4),
    (0xc3, 2, Unified, &[K4, M2], 1536, 6),
    (0xc3, 2, Unified, &[G1], 16, 4),
    (0xc4, 0, Data, &[M2, M4], 32, 4),
    (0xca, 2, Unified, &[K4], 512, 4),
];

pub(super) fn all(reader: &impl CpuIdReader) -> Vec<Tlb> {
    let CpuIdentity::X86(identity) = pmukit_x86::cpuid::identity(reader) else { return Vec::new() };
    let mut tlbs = match identity.vendor {
        X86Vendor::AMD | X86Vendor::HYGON => amd(reader, identity.family),
        X86Vendor::INTEL => Some(enumerated(reader))
            .filter(|tlbs| !tlbs.is_empty())
            .unwrap_or_else(|| by_descriptor(reader)),
        _ => Vec::new(),
    };
    tlbs.retain(|tlb| tlb.entries > 0);
    tlbs.order_by_key(|tlb| {
        (tlb.level.unwrap_or(1), tlb.contents, tlb.page_sizes.first().copied())
    });
    tlbs
}

/// Intel's leaf 0x18.
fn enumerated(reader: &impl CpuIdReader) -> Vec<Tlb> {
    let described =
        CpuId::with_cpuid_reader(reader.clone()).get_deterministic_address_translation_info();
    let tlb = |tlb: raw_cpuid::DatInfo| {
        let pages = [
            (K4, tlb.has_4k_entries()),
            (M2, tlb.has_2mb_entries()),
            (M4, tlb.has_4mb_entries()),
            (G1, tlb.has_1gb_entries()),
        ];
        let entries = tlb.sets().checked_mul(tlb.ways().into())?;
        Some(Tlb {
            level: Some(tlb.cache_level()),
            contents: match tlb.cache_type() {
                DatType::DataTLB => Data,
                DatType::InstructionTLB => Instructions,
                DatType::UnifiedTLB => Unified,
                DatType::LoadOnly => Loads,
                DatType::StoreOnly => Stores,
                DatType::Null | DatType::Unknown => return None,
            },
            page_sizes: pages.into_iter().filter_map(|(size, held)| held.then_some(size)).collect(),
            entries,
            ways: Some(if tlb.is_fully_associative() { entries } else { tlb.ways().into() }),
        })
    };
    described.into_iter().flatten().filter_map(tlb).collect()
}

/// Intel's leaf 2.
fn by_descriptor(reader: &impl CpuIdReader) -> Vec<Tlb> {
    let bytes = super::cpuid::descriptors(reader);
    (DESCRIPTORS.iter().filter(|(byte, ..)| bytes.contains(byte)))
        .map(|&(_, level, contents, pages, entries, ways)| Tlb {
            level: (level > 0).then_some(level),
            contents,
            page_sizes: pages.into(),
            entries,
            ways: (ways > 0).then_some(ways),
        })
        .collect()
}

/// AMD's leaves, in which each register has a data TLB above an instruction TLB.
fn amd(reader: &impl CpuIdReader, family: u16) -> Vec<Tlb> {
    let highest = reader.cpuid1(0x8000_0000).eax;
    let leaf = |number| {
        let result = (number <= highest).then(|| reader.cpuid1(number));
        result.map_or((0, 0), |result| (result.eax, result.ebx))
    };
    let (first, second, huge) = (leaf(0x8000_0005), leaf(0x8000_0006), leaf(0x8000_0019));
    // From Zen 5 on, second-level sizes are in units of 32, and a bit says so. Some hypervisors hide
    // the bit and others invent the sizes, so without it they are unknown.
    let in_units_of_32 = leaf(0x8000_0021).0 >> 14 & 1 == 1;
    let (unit, huge_unit) = match (in_units_of_32, family >= 0x1a) {
        (true, _) => (32, 0),
        (false, true) => (0, 0),
        (false, false) => (1, 1),
    };
    // Level, page size, register, bits of the entry count, and its unit.
    let registers = [
        (1, K4, first.1, 8, 1),
        (1, M2, first.0, 8, 1),
        (1, G1, huge.0, 12, 1),
        (2, K4, second.1, 12, unit),
        (2, M2, second.0, 12, unit),
        (2, G1, huge.1, 12, huge_unit),
    ];
    let mut tlbs = Vec::new();
    for (level, page, register, bits, unit) in registers {
        for (contents, half) in [(Data, register >> 16), (Instructions, register & 0xffff)] {
            let entries = (half & ((1 << bits) - 1)) * unit;
            // The codes of the four-bit form stand for ranges of ways, but for the last.
            let ways = match (bits, half >> bits) {
                (8, 0xff) | (12, 0xf) => Some(entries),
                (8, ways @ 1..) => Some(ways),
                _ => None,
            };
            tlbs.push(Tlb { level: Some(level), contents, page_sizes: vec![page], entries, ways });
        }
    }
    tlbs
}

#[cfg(test)]
mod tests {
    use super::super::cpuid::tests::{INTEL, Leaves, reader};
    use super::*;

    #[track_caller]
    fn check(leaves: &Leaves, expected: &[&str]) {
        assert_eq!(all(&reader(leaves)).iter().map(Tlb::to_string).collect::<Vec<_>>(), expected);
    }

    #[test]
    fn intel_descriptors_serve_where_nothing_is_enumerated() {
        let descriptors = ((2, 0), [0x0000_0301, 0x8000_005b, 0xc3, 0]);
        check(
            &[((0, 0), INTEL), descriptors],
            &[
                "data: 64 entries for 4 KiB pages, 4-way",
                "L2 unified: 1536 entries for 4 KiB or 2 MiB pages, 6-way",
                "L2 unified: 16 entries for 1 GiB pages, 4-way",
            ],
        );
        check(
            &[
                ((0, 0), INTEL),
                descriptors,
                ((0x18, 0), [2, 0, 0, 0]),
                ((0x18, 1), [0, 0x0010_0009, 1, 0x125]),
                ((0x18, 2), [0, 0x0008_0003, 0x80, 0x43]),
            ],
            &[
                "L1 stores: 16 entries for 4 KiB or 1 GiB pages, fully associative",
                "L2 unified: 1024 entries for 4 KiB or 2 MiB pages, 8-way",
            ],
        );
    }

    #[test]
    fn amd_second_level_sizes_are_scaled_or_left_out_from_zen_5_on() {
        let first = "L1 data: 96 entries for 4 KiB pages, fully associative";
        for (signature, features, expected) in [
            (0xa1_0f11, 0, &[first, "L2 data: 128 entries for 4 KiB pages"][..]),
            (0xb0_0f21, 1 << 14, &[first, "L2 data: 4096 entries for 4 KiB pages"]),
            (0xb0_0f21, 0, &[first]),
        ] {
            let leaves = [
                ((0, 0), [0x10, 0x6874_7541, 0x444d_4163, 0x6974_6e65]),
                ((1, 0), [signature, 0, 0, 0]),
                ((0x8000_0000, 0), [0x8000_0021, 0, 0, 0]),
                ((0x8000_0005, 0), [0, 0xff60_0000, 0, 0]),
                ((0x8000_0006, 0), [0, 0x6080_0000, 0, 0]),
                ((0x8000_0021, 0), [features, 0, 0, 0]),
            ];
            check(&leaves, expected);
        }
    }

    #[test]
    fn the_descriptors_agree_with_raw_cpuids_descriptions() {
        for &(byte, _, contents, _, entries, ways) in DESCRIPTORS {
            let theirs =
                raw_cpuid::CacheInfo { num: byte, typ: raw_cpuid::CacheInfoType::TLB }.desc();
            assert!(theirs.contains(&format!("{entries} entries")), "{theirs}");
            assert_eq!(theirs.starts_with("Instruction"), contents == Instructions, "{theirs}");
            let is_full = ways == entries && theirs.contains("fully");
            assert!(is_full || ways == 0 || theirs.contains(&format!("{ways}-way")), "{theirs}");
        }
    }
}
