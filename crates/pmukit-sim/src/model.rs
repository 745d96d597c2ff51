//! The processors that can be simulated, and how each answers CPUID.

use pmukit_core::CpuNumber;

/// A processor to simulate. Its CPUs are in one package, except that Intel's up to
/// Core 2 have a package for each core.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Model {
    /// A Pentium III: two 40-bit counters with one enable bit between them.
    P6,
    /// A Prescott without Hyper-Threading: 18 counters of 40 bits behind ESCRs and CCCRs.
    Pentium4,
    /// A Prescott whose CPUs 2n and 2n + 1 share every counter.
    Pentium4HyperThreaded,
    /// A Penryn: two general and three fixed counters of 40 bits, and a global control.
    Core2,
    /// Four general and three fixed counters of 48 bits, offcore and front-end registers, RAPL.
    Skylake,
    /// The same as a server.
    SkylakeX,
    /// Eight general and four fixed counters of 48 bits, offcore and front-end registers, RAPL.
    SapphireRapids,
    /// A hybrid part. Even CPUs are like Sapphire Rapids; odd ones are Gracemont, with six general
    /// and three fixed counters.
    AlderLake,
    /// An Opteron: four 48-bit counters with 8-bit event codes.
    K8,
    /// Six 48-bit counters with 12-bit codes, and RAPL.
    Zen2,
    /// The same under PerfMonV2's global control.
    Zen4,
}

/// The registers of one core.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Design {
    P6,
    NetBurst,
    Intel(IntelDesign),
    K8,
    Zen { global_control: bool },
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct IntelDesign {
    pub(crate) version: u32,
    pub(crate) general: u32,
    pub(crate) fixed: u32,
    pub(crate) width: u32,
    /// The selections, as unit mask << 8 | event, that use the two offcore response registers.
    pub(crate) offcore: Option<[u16; 2]>,
    pub(crate) front_end: bool,
}

const PENRYN: IntelDesign =
    IntelDesign { version: 2, general: 2, fixed: 3, width: 40, offcore: None, front_end: false };
const GOLDEN_COVE: IntelDesign = IntelDesign {
    version: 5,
    general: 8,
    fixed: 4,
    width: 48,
    offcore: Some([0x012a, 0x012b]),
    front_end: true,
};
const SKYLAKE: IntelDesign = IntelDesign {
    version: 4,
    general: 4,
    fixed: 3,
    offcore: Some([0x01b7, 0x01bb]),
    ..GOLDEN_COVE
};
const GRACEMONT: IntelDesign = IntelDesign {
    general: 6,
    fixed: 3,
    offcore: Some([0x01b7, 0x02b7]),
    front_end: false,
    ..GOLDEN_COVE
};

const EXTENDED: u32 = 0x8000_0000;

impl Model {
    /// Every model. Of two with one identity, the plainer comes first.
    pub const ALL: &[Self] = &[
        Self::P6,
        Self::Pentium4,
        Self::Pentium4HyperThreaded,
        Self::Core2,
        Self::Skylake,
        Self::SkylakeX,
        Self::SapphireRapids,
        Self::AlderLake,
        Self::K8,
        Self::Zen2,
        Self::Zen4,
    ];

    pub(crate) fn design(self, cpu: CpuNumber) -> Design {
        match self {
            Self::P6 => Design::P6,
            Self::Pentium4 | Self::Pentium4HyperThreaded => Design::NetBurst,
            Self::Core2 => Design::Intel(PENRYN),
            Self::Skylake | Self::SkylakeX => Design::Intel(SKYLAKE),
            Self::AlderLake if cpu.0 % 2 == 1 => Design::Intel(GRACEMONT),
            Self::SapphireRapids | Self::AlderLake => Design::Intel(GOLDEN_COVE),
            Self::K8 => Design::K8,
            Self::Zen2 => Design::Zen { global_control: false },
            Self::Zen4 => Design::Zen { global_control: true },
        }
    }

    pub(crate) fn threads_per_core(self) -> u32 {
        if self == Self::Pentium4HyperThreaded { 2 } else { 1 }
    }

    pub(crate) fn is_amd(self) -> bool {
        matches!(self, Self::K8 | Self::Zen2 | Self::Zen4)
    }

    /// Leaf 1's EAX, the highest basic leaf and the highest extended leaf.
    fn signature(self) -> (u32, u32, u32) {
        match self {
            Self::P6 => (0x686, 2, 0),
            Self::Pentium4 | Self::Pentium4HyperThreaded => (0xf41, 5, EXTENDED + 8),
            Self::Core2 => (0x1_0676, 0xa, EXTENDED + 8),
            Self::Skylake => (0x5_06e3, 0x16, EXTENDED + 8),
            Self::SkylakeX => (0x5_0654, 0x16, EXTENDED + 8),
            Self::SapphireRapids => (0x8_06f8, 0x20, EXTENDED + 8),
            Self::AlderLake => (0x9_0672, 0x20, EXTENDED + 8),
            Self::K8 => (0xf5a, 1, EXTENDED + 0x18),
            Self::Zen2 => (0x83_0f10, 0x10, EXTENDED + 0x20),
            Self::Zen4 => (0xa1_0f11, 0x10, EXTENDED + 0x28),
        }
    }

    /// EAX, EBX, ECX and EDX of the leaves that describe the processor and its counters.
    pub(crate) fn cpuid(self, cpu: CpuNumber, leaf: u32, subleaf: u32) -> [u32; 4] {
        let (signature, highest, highest_extended) = self.signature();
        if leaf > if leaf < EXTENDED { highest } else { highest_extended } {
            return [0; 4];
        }
        let word = u32::from_le_bytes;
        let hybrid = self == Self::AlderLake;
        match (leaf, subleaf, self.design(cpu)) {
            (0, ..) if self.is_amd() => [highest, word(*b"Auth"), word(*b"cAMD"), word(*b"enti")],
            (0, ..) => [highest, word(*b"Genu"), word(*b"ntel"), word(*b"ineI")],
            (1, _, design) => {
                let threads = self.threads_per_core();
                let capabilities = u32::from(matches!(design, Design::Intel(_))) << 15;
                let tsc_msr_mmx = 1 << 4 | 1 << 5 | 1 << 23;
                let features = tsc_msr_mmx | u32::from(threads > 1) << 28;
                [signature, cpu.0 << 24 | threads << 16, capabilities, features]
            }
            (6, ..) => [0, 0, 1, 0],
            (7, 0, _) => [0, 0, 0, u32::from(hybrid) << 15],
            (0xa, _, Design::Intel(IntelDesign { version, general, fixed, width, .. })) => {
                let (fixed_mask, no_any_thread) =
                    if version >= 5 { ((1 << fixed) - 1, 1 << 15) } else { (0, 0) };
                let eax = 7 << 24 | width << 16 | general << 8 | version;
                [eax, 0, fixed_mask, no_any_thread | width << 5 | fixed]
            }
            (0xb, 0, _) => [0, 1, 0x100, cpu.0],
            (0xb, 1, _) => [16, 0xffff, 0x201, cpu.0],
            (0x1a, _, Design::Intel(GRACEMONT)) => [0x2000_0001, 0, 0, 0],
            (0x1a, ..) if hybrid => [0x4000_0001, 0, 0, 0],
            (EXTENDED, ..) => [highest_extended, 0, 0, 0],
            (0x8000_0001, _, Design::Zen { .. }) => [signature, 0, 1 << 23, 0],
            (0x8000_0007, _, Design::Zen { .. }) => [0, 0, 0, 1 << 14],
            (0x8000_0008, ..) if self.is_amd() => [0, 0, 8 << 12, 0],
            (0x8000_0022, ..) => [1, 6, 0, 0],
            _ => [0; 4],
        }
    }
}
