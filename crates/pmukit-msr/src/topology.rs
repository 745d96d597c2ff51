//! Which CPUs share a core, a die or a package, from CPUID.

use pmukit_x86::cpuid::CpuIdReader;

const TOPOLOGY: u32 = 0xb;
const FULL_TOPOLOGY: u32 = 0x1f;
const DIE_LEVEL: u32 = 5;
const EXTENDED: u32 = 0x8000_0000;
const AMD_SIZES: u32 = 0x8000_0008;
const AMD_UNITS: u32 = 0x8000_001e;

/// One CPU's place. Each number is unique within the machine.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Topology {
    pub(crate) thread: u32,
    pub(crate) core: u32,
    /// The package's number, unless that is one of Intel's with several dies.
    pub(crate) die: u32,
    pub(crate) package: u32,
    /// Its position among the threads of its core.
    pub(crate) sibling: u32,
    pub(crate) has_siblings: bool,
}

/// Zeros above the highest leaf, where Intel's processors repeat that leaf instead.
pub(crate) fn leaf(reader: &impl CpuIdReader, leaf: u32, subleaf: u32) -> [u32; 4] {
    let exists = leaf <= reader.cpuid2(leaf & EXTENDED, 0).eax;
    let result = exists.then(|| reader.cpuid2(leaf, subleaf));
    result.map_or([0; 4], |it| [it.eax, it.ebx, it.ecx, it.edx])
}

fn bits_for(count: u32) -> u32 {
    count.next_power_of_two().trailing_zeros()
}

impl Topology {
    pub(crate) fn read(reader: &impl CpuIdReader, is_amd: bool) -> Self {
        let leaf = |number, subleaf| leaf(reader, number, subleaf);
        let (apic_id, thread_bits, package_bits) = match leaf(TOPOLOGY, 0) {
            [thread_bits, threads, _, apic_id] if threads > 0 => {
                (apic_id, thread_bits & 0x1f, leaf(TOPOLOGY, 1)[0] & 0x1f)
            }
            _ => {
                let [_, ebx, _, features] = leaf(1, 0);
                let logical = if features >> 28 & 1 == 1 { ebx >> 16 & 0xff } else { 1 };
                let (thread_bits, package_bits) = if is_amd {
                    let stated = leaf(AMD_SIZES, 0)[2] >> 12 & 0xf;
                    let threads = (leaf(AMD_UNITS, 0)[1] >> 8 & 0xff) + 1;
                    (bits_for(threads), stated.max(bits_for(logical)))
                } else {
                    let cores = (leaf(4, 0)[0] >> 26) + 1;
                    (bits_for(logical).saturating_sub(bits_for(cores)), bits_for(logical))
                };
                (ebx >> 24, thread_bits, package_bits)
            }
        };
        // Each level gives the shift to the number of the level above it.
        let levels = (0..8).map(|level| leaf(FULL_TOPOLOGY, level));
        let levels: Vec<_> =
            levels.take_while(|level| !is_amd && level[2] >> 8 & 0xff != 0).collect();
        let below_die = levels.windows(2).find(|pair| pair[1][2] >> 8 & 0xff == DIE_LEVEL);
        let die_bits = below_die.map_or(package_bits, |pair| pair[0][0] & 0x1f);
        Self {
            die: apic_id >> die_bits,
            thread: apic_id,
            core: apic_id >> thread_bits,
            package: apic_id >> package_bits,
            sibling: apic_id & ((1 << thread_bits) - 1),
            has_siblings: thread_bits > 0,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use pmukit_x86::cpuid::CpuIdResult;

    #[track_caller]
    fn check(is_amd: bool, leaves: &[(u32, u32, [u32; 4])], expected: (u32, u32, u32)) {
        let reader = |leaf, subleaf| {
            let found = leaves.iter().find(|row| (row.0, row.1) == (leaf, subleaf));
            let absent = [if leaf & !EXTENDED == 0 { leaf + 0x1e } else { 0 }, 0, 0, 0];
            let [eax, ebx, ecx, edx] = found.map_or(absent, |row| row.2);
            CpuIdResult { eax, ebx, ecx, edx }
        };
        let found = Topology::read(&reader, is_amd);
        assert_eq!((found.package, found.core, found.sibling), expected);
    }

    #[test]
    fn apic_ids_split_into_package_core_and_thread() {
        let two_logical = (1, 0, [0, 0x0302_0000, 0, 1 << 28]);
        check(false, &[two_logical], (1, 1, 1));
        check(false, &[two_logical, (4, 0, [1 << 26, 0, 0, 0])], (1, 3, 0));
        check(
            false,
            &[(0xb, 0, [1, 2, 0x100, 0x47]), (0xb, 1, [6, 56, 0x201, 0x47])],
            (1, 0x23, 1),
        );
        let zen = [
            (1, 0, [0, 0x4540_0000, 0, 1 << 28]),
            (AMD_SIZES, 0, [0, 0, 0x603f, 0]),
            (AMD_UNITS, 0, [0, 0x100, 0, 0]),
        ];
        check(true, &zen, (1, 0x22, 1));
    }
}
