//! Event strings to encodings, by pmukit and by libpfm4.

use std::ffi::CStr;
use std::hint::black_box;

use anyhow::{Context, Result, ensure};
use pmukit::{Syntax, Target};

use crate::libpfm::Libpfm;

/// Skylake-X, by a name that both libraries know.
pub const CPU: &str = "skx";

/// What a new process encodes.
pub const FIRST_EVENT: &str = "BR_MISP_RETIRED:ALL_BRANCHES";

/// Each kind of string, with its target as a share of libpfm4's time. libpfm4 searches its table in
/// order, so the names are from all over it.
pub const KINDS: [(&str, f64, [&CStr; 4]); 4] = [
    ("plain", 0.05, [c"BACLEARS", c"ILD_STALL", c"SQ_MISC", c"UOPS_ISSUED"]),
    (
        "with a mask",
        0.05,
        [
            c"BR_MISP_RETIRED:ALL_BRANCHES",
            c"L2_RQSTS:MISS",
            c"MEM_LOAD_RETIRED:L1_HIT",
            c"UOPS_RETIRED:RETIRE_SLOTS",
        ],
    ),
    (
        "with modifiers",
        0.05,
        [
            c"BR_MISP_RETIRED:ALL_BRANCHES:k",
            c"L2_RQSTS:MISS:u:k",
            c"MEM_LOAD_RETIRED:L1_HIT:c=2:e",
            c"UOPS_ISSUED:ANY:c=1:i:u",
        ],
    ),
    (
        "with several masks",
        0.1,
        [
            c"FP_ARITH_INST_RETIRED:128B_PACKED_DOUBLE:256B_PACKED_DOUBLE:512B_PACKED_DOUBLE",
            c"FP_ARITH:SCALAR_DOUBLE:SCALAR_SINGLE:u",
            c"OFFCORE_RESPONSE_1:DMND_DATA_RD:DMND_CODE_RD:ANY_RESPONSE",
            c"OFFCORE_RESPONSE_0:DMND_DATA_RD:DMND_RFO:L3_MISS:SNP_ANY",
        ],
    ),
];

/// Some strings, on whose encodings the two libraries agree.
#[derive(Debug)]
pub struct Strings<'a> {
    target: Target,
    libpfm: &'a Libpfm,
    for_c: [&'static CStr; 4],
    for_rust: [&'static str; 4],
}

impl<'a> Strings<'a> {
    /// Fails unless both libraries give the same answers.
    pub fn new(libpfm: &'a Libpfm, for_c: [&'static CStr; 4]) -> Result<Self> {
        /// USR, OS, INT and EN, which perf_event keeps out of `config`.
        const SET_BY_KERNEL: u64 = 0x53_0000;
        let target = Target::named(CPU)?;
        let for_rust = for_c.map(|event| event.to_str().unwrap_or_default());
        libpfm.initialize()?;
        for (c, rust) in for_c.into_iter().zip(for_rust) {
            let theirs = libpfm.encode(c).with_context(|| format!("libpfm4 refuses {rust}"))?;
            let ours = target.encode(rust, Syntax::Pfm)?.perf.config;
            ensure!(ours == theirs & !SET_BY_KERNEL, "{rust} is {ours:#x}, not {theirs:#x}");
        }
        Ok(Self { target, libpfm, for_c, for_rust })
    }

    /// pmukit encodes each string once.
    #[inline]
    pub fn ours(&self) {
        for event in self.for_rust {
            black_box(&black_box(&self.target).encode(black_box(event), black_box(Syntax::Pfm)));
        }
    }

    /// libpfm4 encodes each string once.
    #[inline]
    pub fn theirs(&self) {
        for event in self.for_c {
            black_box(self.libpfm.encode(black_box(event)));
        }
    }
}
