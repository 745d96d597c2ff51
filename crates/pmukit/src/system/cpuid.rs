//! What an x86 processor says of itself.

use raw_cpuid::{CacheType, CpuId, CpuIdReader};

use pmukit_core::Order;

use super::Contents::{Data, Instructions, Unified};
use super::{Cache, Contents, Hypervisor, Processor, tlb};

/// The caches in leaf 2, which is all that a P6 or an early Pentium 4 has: the byte, level,
/// contents, KiB, ways and line size.
const DESCRIPTORS: &[(u8, u8, Contents, u64, u32, u32)] = &[
    (0x06, 1, Instructions, 8, 4, 32),
    (0x08, 1, Instructions, 16, 4, 32),
    (0x0a, 1, Data, 8, 2, 32),
    (0x0c, 1, Data, 16, 4, 32),
    (0x22, 3, Unified, 512, 4, 64),
    (0x23, 3, Unified, 1024, 8, 64),
    (0x25, 3, Unified, 2048, 8, 64),
    (0x29, 3, Unified, 4096, 8, 64),
    (0x2c, 1, Data, 32, 8, 64),
    (0x30, 1, Instructions, 32, 8, 64),
    (0x41, 2, Unified, 128, 4, 32),
    (0x42, 2, Unified, 256, 4, 32),
    (0x43, 2, Unified, 512, 4, 32),
    (0x44, 2, Unified, 1024, 4, 32),
    (0x45, 2, Unified, 2048, 4, 32),
    (0x60, 1, Data, 16, 8, 64),
    (0x66, 1, Data, 8, 4, 64),
    (0x67, 1, Data, 16, 4, 64),
    (0x68, 1, Data, 32, 4, 64),
    (0x78, 2, Unified, 1024, 4, 64),
    (0x79, 2, Unified, 128, 8, 64),
    (0x7a, 2, Unified, 256, 8, 64),
    (0x7b, 2, Unified, 512, 8, 64),
    (0x7c, 2, Unified, 1024, 8, 64),
    (0x7d, 2, Unified, 2048, 8, 64),
    (0x7f, 2, Unified, 512, 2, 64),
    (0x82, 2, Unified, 256, 8, 32),
    (0x83, 2, Unified, 512, 8, 32),
    (0x84, 2, Unified, 1024, 8, 32),
    (0x85, 2, Unified, 2048, 8, 32),
    (0x86, 2, Unified, 512, 4, 64),
    (0x87, 2, Unified, 1024, 8, 64),
];

pub(super) fn describe(reader: impl CpuIdReader) -> Processor {
    let cpuid = CpuId::with_cpuid_reader(reader.clone());
    let clocks = cpuid.get_processor_frequency_info();
    let hertz = |megahertz: u16| (megahertz > 0).then(|| u64::from(megahertz) * 1_000_000);
    let brand = cpuid.get_processor_brand_string().map(|brand| brand.as_str().trim().to_owned());
    Processor {
        vendor: cpuid.get_vendor_info().map(|vendor| vendor.as_str().to_owned()),
        model: brand.filter(|brand| !brand.is_empty()),
        base_hz: clocks.as_ref().and_then(|clocks| hertz(clocks.processor_base_frequency())),
        max_hz: clocks.and_then(|clocks| hertz(clocks.processor_max_frequency())),
        caches: caches(&cpuid, &descriptors(&reader)),
        tlbs: tlb::all(&reader),
        hypervisor: cpuid.get_feature_info().map(|features| match features.has_hypervisor() {
            true => Hypervisor::Present(hypervisor_name(&reader)),
            false => Hypervisor::Absent,
        }),
        ..Processor::default()
    }
}

/// The bytes of leaf 2, each of which stands for a cache or a TLB. AMD leaves them zero.
pub(super) fn descriptors(reader: &impl CpuIdReader) -> Vec<u8> {
    if reader.cpuid1(0).eax < 2 {
        return Vec::new();
    }
    // The lowest byte is no descriptor, and a register with its top bit set holds none.
    let leaf = reader.cpuid1(2);
    let registers = [leaf.eax & !0xff, leaf.ebx, leaf.ecx, leaf.edx];
    registers.into_iter().filter(|it| it >> 31 == 0).flat_map(u32::to_le_bytes).collect()
}

fn caches(cpuid: &CpuId<impl CpuIdReader>, descriptors: &[u8]) -> Vec<Cache> {
    // The list ends itself, unless a hypervisor answers every subleaf alike.
    let described = cpuid.get_cache_parameters().into_iter().flatten().take(16);
    let mut caches: Vec<_> = described
        .map(|cache| {
            let (ways, line_size) = (cache.associativity(), cache.coherency_line_size());
            let factors = [ways, line_size, cache.physical_line_partitions(), cache.sets()];
            Cache {
                level: cache.level(),
                contents: match cache.cache_type() {
                    CacheType::Data => Data,
                    CacheType::Instruction => Instructions,
                    _ => Unified,
                },
                size: factors.into_iter().try_fold(1_u64, |size, by| size.checked_mul(by as u64)),
                line_size: line_size.try_into().ok(),
                ways: ways.try_into().ok(),
                instances: None,
            }
        })
        .collect();
    if caches.is_empty() {
        let listed = DESCRIPTORS.iter().filter(|(byte, ..)| descriptors.contains(byte));
        caches.extend(listed.map(|&(_, level, contents, kibibytes, ways, line_size)| Cache {
            level,
            contents,
            size: Some(kibibytes << 10),
            line_size: Some(line_size),
            ways: Some(ways),
            instances: None,
        }));
    }
    caches.order();
    caches.dedup();
    caches
}

fn hypervisor_name(reader: &impl CpuIdReader) -> Option<String> {
    let leaf = reader.cpuid1(0x4000_0000);
    let bytes = [leaf.ebx, leaf.ecx, leaf.edx].map(u32::to_le_bytes);
    let signature = str::from_utf8(bytes.as_flattened()).ok()?.trim_end_matches(['\0', ' ']);
    let name = match signature {
        "KVMKVMKVM" => "KVM",
        "Microsoft Hv" => "Hyper-V",
        "VMwareVMware" => "VMware",
        "XenVMMXenVMM" => "Xen",
        "TCGTCGTCGTCG" => "QEMU",
        "bhyve bhyve" => "bhyve",
        other => other,
    };
    (!name.is_empty() && !name.contains(char::is_control)).then(|| name.to_owned())
}

#[cfg(test)]
pub(super) mod tests {
    use raw_cpuid::CpuIdResult;

    use super::*;

    pub(crate) type Leaves = [((u32, u32), [u32; 4])];

    pub(crate) const INTEL: [u32; 4] = [0x20, 0x756e_6547, 0x6c65_746e, 0x4965_6e69];

    /// A processor that answers these leaves and subleaves, and zeroes for the rest.
    pub(crate) fn reader(leaves: &Leaves) -> impl CpuIdReader {
        move |leaf, subleaf| {
            let found = leaves.iter().find(|(at, _)| *at == (leaf, subleaf));
            let [eax, ebx, ecx, edx] = found.map_or([0; 4], |(_, registers)| *registers);
            CpuIdResult { eax, ebx, ecx, edx }
        }
    }

    #[test]
    fn clocks_caches_and_the_hypervisor_are_decoded() {
        let found = describe(reader(&[
            ((0, 0), INTEL),
            ((1, 0), [0x5_0654, 0, 1 << 31, 0]),
            ((4, 0), [0x121, 0x01c0_003f, 0x3f, 0]),
            ((4, 1), [0x163, 0x0280_003f, 0x9fff, 0]),
            ((0x16, 0), [2400, 3700, 100, 0]),
            ((0x4000_0000, 0), [0x4000_0001, 0x4b4d_564b, 0x564b_4d56, 0x4d]),
        ]));
        assert_eq!(found.vendor.unwrap(), "GenuineIntel");
        assert_eq!((found.base_hz, found.max_hz), (Some(2_400_000_000), Some(3_700_000_000)));
        assert_eq!(found.hypervisor.unwrap().to_string(), "KVM");
        assert_eq!(
            found.caches.iter().map(Cache::to_string).collect::<Vec<_>>(),
            [
                "L1 data: 32 KiB, 8-way, 64-byte lines",
                "L3 unified: 28160 KiB, 11-way, 64-byte lines"
            ]
        );
    }

    #[test]
    fn the_descriptors_agree_with_raw_cpuids_descriptions() {
        for &(num, level, _, kibibytes, ways, line_size) in DESCRIPTORS {
            let theirs = raw_cpuid::CacheInfo { num, typ: raw_cpuid::CacheInfoType::Cache }.desc();
            let packed = theirs.replace([' ', '-'], "");
            let size = if kibibytes < 1024 {
                format!(":{kibibytes}K")
            } else {
                format!(":{}M", kibibytes >> 10)
            };
            let figures = [size, format!("{ways}way"), format!("{line_size}byteline")];
            assert!(theirs.starts_with(&level.to_string()), "{theirs}");
            assert!(figures.iter().all(|figure| packed.contains(figure)), "{theirs}");
        }
    }

    #[test]
    fn zeroes_are_unknown() {
        let found =
            describe(reader(&[((0, 0), INTEL), ((0x8000_0000, 0), [0x8000_0008, 0, 0, 0])]));
        let (vendor, hypervisor) = (Some("GenuineIntel".into()), Some(Hypervisor::Absent));
        assert_eq!(found, Processor { vendor, hypervisor, ..Processor::default() });
    }
}
