//! The machines that Bochs plays, with the PMU model in `xtask/bochs`.
//!
//! A CPU is a list of words, of which a later one overrides an earlier:
//!
//! | Word | Meaning |
//! |---|---|
//! | `amd`, `netburst` | The kind of PMU, if it is not Intel's architectural one |
//! | `signature` | EAX of CPUID leaf 1 |
//! | `version`, `general`, `fixed`, `width` | The PMU's version, counters and bits |
//! | `full-width-writes` | Intel's general counters have their second address |
//! | `offcore`, `second-offcore` | The codes that use the two response registers |
//! | `metrics` | The value of PERF_METRICS, if the CPU has it |
//! | `hybrid`, `core-type`, `common-general` | CPUID's flag, its leaf 0x1A, and the counters that leaf 0xA names |
//! | `hypervisor` | It is a guest of KVM, without energy or uncore registers |
//! | `0xCODE=RATE` | Events for each instruction. Any other code has a rate made from the code |
//!
//! An instruction takes 20 cycles. The rates that are given make every pipeline spend its slots
//! alike, by its vendor's formulas: 40% retiring, 10% bad speculation, 20% front end, 30% back end.

use anyhow::{Context, Result};

pub(super) struct X86Machine {
    pub(super) name: &'static str,
    /// The model of Bochs that gives the instruction set and the rest of CPUID.
    pub(super) base: &'static str,
    pub(super) cpus: &'static [&'static [&'static str]],
}

const HASWELL: &str = "corei7_haswell_4770";

const SKYLAKE: &str = "version=4 general=4 fixed=3 width=48 full-width-writes
    offcore=0x01b7 second-offcore=0x01bb
    0x02c2=32 0x010e=36 0x010d=1 0x019c=16 0x013c=15 0x023c=15
    0x0400019c=3 0x00c5=6 0x010401c3=2 0x04c2=5
    0x140014a3=7 0x40a6=1 0x040004a3=7 0x02a6=2 0x04a6=5";
const SUNNY_COVE: &str = "version=5 general=8 fixed=4 width=48 full-width-writes
    offcore=0x01b7 second-offcore=0x01bb metrics=0x40401966
    0x01a4=100 0x02c2=40 0x019c=25 0x100d=5 0x02a4=25 0x0104010d=1
    0x0500019c=4 0x00c5=6 0x010401c3=2 0x0156=3 0x01000156=2 0x0479=10 0x3079=2 0x010e=45
    0x140014a3=7 0x020040a6=1 0x040004a3=7 0x02a6=2 0x04a6=5";
const GOLDEN_COVE: &str = "version=5 general=8 fixed=4 width=48 full-width-writes
    offcore=0x012a second-offcore=0x012b metrics=0x33330a1a4c400d66
    0x01a4=120 0x02c2=48 0x019c=30 0x10ad=6 0x02a4=36 0x04a4=7
    0x013c=15 0x01c2=12 0x08a4=5 0x10a4=24 0x0600019c=4";
const GRACEMONT: &str = "version=5 general=6 fixed=3 width=48 full-width-writes
    offcore=0x01b7 second-offcore=0x02b7
    0x013c=15 0x00c2=40 0x0073=10 0x0071=20 0x0074=30";
const ZEN_4: &str = "amd version=2 general=6
    0xc1=48 0x07aa=60 0x1000001a0=24 0x100001ea0=36 0x1000060a0=0
    0x1060001a0=3 0xc3=6 0x96=2 0xa2d6=10 0x02d6=15 0x1000000c2=12";

const ALDER_LAKE: &str = "signature=0x90672 hybrid common-general=6";
/// Linux 6.12 does not know it.
const PANTHER_LAKE: &str = "signature=0xc06c2 hybrid common-general=8 general=8";
const KVM: &str = "hypervisor version=2 fixed=3 metrics=0";

const MACHINES: &[X86Machine] = &[
    X86Machine {
        name: "pentium4",
        base: "p4_prescott_celeron_336",
        cpus: &[&["netburst signature=0xf41"]],
    },
    X86Machine {
        name: "core2",
        base: "core2_penryn_t9600",
        cpus: &[&["signature=0x10676 version=2 general=2 fixed=3 width=40"]],
    },
    X86Machine { name: "skylake", base: HASWELL, cpus: &[&[SKYLAKE, "signature=0x506e3"]] },
    X86Machine { name: "icelake", base: HASWELL, cpus: &[&[SUNNY_COVE, "signature=0x606a6"]] },
    X86Machine {
        name: "sapphirerapids",
        base: HASWELL,
        cpus: &[&[GOLDEN_COVE, "signature=0x806f8"]],
    },
    X86Machine {
        name: "sapphirerapids-guest",
        base: HASWELL,
        cpus: &[&[GOLDEN_COVE, "signature=0x806f8", KVM]],
    },
    X86Machine {
        name: "alderlake",
        base: HASWELL,
        cpus: &[
            &[GOLDEN_COVE, ALDER_LAKE, "core-type=0x40000001"],
            &[GRACEMONT, ALDER_LAKE, "core-type=0x20000001"],
        ],
    },
    X86Machine {
        name: "alderlake-without-e-cores",
        base: HASWELL,
        cpus: &[&[GOLDEN_COVE, "signature=0x90675"]],
    },
    X86Machine {
        name: "pantherlake",
        base: HASWELL,
        cpus: &[
            &[GOLDEN_COVE, PANTHER_LAKE, "core-type=0x40000004"],
            &[GRACEMONT, PANTHER_LAKE, "core-type=0x20000004"],
        ],
    },
    X86Machine { name: "zen2", base: "ryzen", cpus: &[&["amd general=6 signature=0x870f10"]] },
    X86Machine { name: "zen4", base: "ryzen", cpus: &[&[ZEN_4, "signature=0xa10f11"]] },
    X86Machine {
        name: "zen2-guest",
        base: "ryzen",
        cpus: &[&["amd general=4 signature=0x830f10 hypervisor"]],
    },
];

pub(super) fn named(name: &str) -> Result<&'static X86Machine> {
    let found = MACHINES.iter().find(|machine| machine.name == name);
    found.with_context(|| format!("no machine `{name}`: there are {}", names().join(", ")))
}

pub(super) fn names() -> Vec<&'static str> {
    MACHINES.iter().map(|machine| machine.name).collect()
}
