//! The events that Linux counts for its generic names.

use pmukit_core::Family;
use pmukit_core::GenericEvent::{self, *};

/// A generic event with its perf_event code and, on CPUs that count in groups, its name in a table.
type Row = (GenericEvent, u64, &'static str);

pub(crate) const fn events(family: Family) -> &'static [Row] {
    match family {
        Family::Ppc970 => &[
            (Cycles, 0x7, "PM_CYC"),
            (Instructions, 0x1, "PM_INST_CMPL"),
            (CacheReferences, 0x8810, "PM_LD_REF_L1"),
            (CacheMisses, 0x3810, "PM_LD_MISS_L1"),
            (Branches, 0x431, "PM_BR_ISSUED"),
            (BranchMisses, 0x327, "PM_GRP_BR_MPRED"),
        ],
        Family::Power5 => &[
            (Cycles, 0xf, "PM_CYC"),
            (Instructions, 0x10_0009, "PM_INST_CMPL"),
            (CacheReferences, 0x4c_1090, "PM_LD_REF_L1"),
            (CacheMisses, 0x3c_1088, "PM_LD_MISS_L1"),
            (Branches, 0x2_30e4, "PM_BR_ISSUED"),
            (BranchMisses, 0x2_30e5, "PM_BR_MPRED_CR"),
        ],
        Family::Power5Plus => &[
            (Cycles, 0xf, "PM_CYC"),
            (Instructions, 0x10_0009, "PM_INST_CMPL"),
            (CacheReferences, 0x1c_10a8, "PM_LD_REF_L1"),
            (CacheMisses, 0x3c_1088, "PM_LD_MISS_L1"),
            (Branches, 0x2_30e4, "PM_BR_ISSUED"),
            (BranchMisses, 0x2_30e5, "PM_BR_MPRED_CR"),
        ],
        Family::Power6 => &[
            (Cycles, 0x1e, "PM_CYC"),
            (Instructions, 0x2, "PM_INST_CMPL"),
            (CacheReferences, 0x28_0030, "PM_LD_REF_L1"),
            (CacheMisses, 0x30_000c, "PM_LD_MISS_L1"),
            (Branches, 0x4_10a0, "PM_BR_PRED"),
            (BranchMisses, 0x40_0052, "PM_BR_MPRED"),
        ],
        Family::Power7 => &[
            (Cycles, 0x1e, "PM_CYC"),
            (Instructions, 0x2, "PM_INST_CMPL"),
            (CacheReferences, 0xc880, "PM_LD_REF_L1"),
            (CacheMisses, 0x4_00f0, "PM_LD_MISS_L1"),
            (Branches, 0x1_0068, "PM_BRU_FIN"),
            (BranchMisses, 0x4_00f6, "PM_BR_MPRED"),
            (StalledCyclesFrontend, 0x1_00f8, "PM_GCT_NOSLOT_CYC"),
            (StalledCyclesBackend, 0x4_000a, "PM_CMPLU_STALL"),
        ],
        Family::Power8 => &[
            (Cycles, 0x1e, "PM_CYC"),
            (Instructions, 0x2, "PM_INST_CMPL"),
            (CacheReferences, 0x1_00ee, "PM_LD_REF_L1"),
            (CacheMisses, 0x3_e054, "PM_LD_MISS_L1"),
            (Branches, 0x1_0068, "PM_BRU_FIN"),
            (BranchMisses, 0x4_00f6, "PM_BR_MPRED_CMPL"),
            (StalledCyclesFrontend, 0x1_00f8, "PM_GCT_NOSLOT_CYC"),
            (StalledCyclesBackend, 0x4_000a, "PM_CMPLU_STALL"),
        ],
        Family::Power9 => &[
            (Cycles, 0x1e, "PM_CYC"),
            (Instructions, 0x2, "PM_INST_CMPL"),
            (CacheReferences, 0x1_00fc, "PM_LD_REF_L1"),
            (CacheMisses, 0x2_c04e, "PM_LD_MISS_L1_FIN"),
            (Branches, 0x4_d05e, "PM_BR_CMPL"),
            (BranchMisses, 0x4_00f6, "PM_BR_MPRED_CMPL"),
            (StalledCyclesFrontend, 0x1_00f8, "PM_ICT_NOSLOT_CYC"),
            (StalledCyclesBackend, 0x1_e054, "PM_CMPLU_STALL"),
        ],
        Family::Power10 => &[
            (Cycles, 0x6_00f4, "PM_CYC"),
            (Instructions, 0x5_00fa, "PM_INST_CMPL"),
            (CacheReferences, 0x1_00fc, "PM_LD_REF_L1"),
            (CacheMisses, 0x4_00f0, "PM_LD_DEMAND_MISS_L1_FIN"),
            (Branches, 0x2_f04a, "PM_BR_FIN"),
            (BranchMisses, 0x3_e098, "PM_MPRED_BR_FIN"),
        ],
        _ => &[],
    }
}
