//! What an x86 processor says of itself.

use raw_cpuid::{CacheType, CpuId, CpuIdReader};

use super::{Cache, Contents, Hypervisor, Processor, tlb};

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
        caches: caches(&cpuid),
        tlbs: tlb::all(&reader),
        hypervisor: cpuid.get_feature_info().map(|features| match features.has_hypervisor() {
            true => Hypervisor::Present(hypervisor_name(&reader)),
            false => Hypervisor::Absent,
        }),
        ..Processor::default()
    }
}

fn caches(cpuid: &CpuId<impl CpuIdReader>) -> Vec<Cache> {
    // The list ends itself, unless a hypervisor answers every subleaf alike.
    let described = cpuid.get_cache_parameters().into_iter().flatten().take(16);
    let mut caches: Vec<_> = described
        .map(|cache| {
            let (ways, line_size) = (cache.associativity(), cache.coherency_line_size());
            let factors = [ways, line_size, cache.physical_line_partitions(), cache.sets()];
            Cache {
                level: cache.level(),
                contents: match cache.cache_type() {
                    CacheType::Data => Contents::Data,
                    CacheType::Instruction => Contents::Instructions,
                    _ => Contents::Unified,
                },
                size: factors.into_iter().try_fold(1_u64, |size, by| size.checked_mul(by as u64)),
                line_size: line_size.try_into().ok(),
                ways: ways.try_into().ok(),
                instances: None,
            }
        })
        .collect();
    caches.sort();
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
    fn zeroes_are_unknown() {
        let found =
            describe(reader(&[((0, 0), INTEL), ((0x8000_0000, 0), [0x8000_0008, 0, 0, 0])]));
        let (vendor, hypervisor) = (Some("GenuineIntel".into()), Some(Hypervisor::Absent));
        assert_eq!(found, Processor { vendor, hypervisor, ..Processor::default() });
    }
}
