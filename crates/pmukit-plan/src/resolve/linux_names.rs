//! The names that Linux's Intel driver gives a core's events, for a target that has no kernel to
//! ask. Those that depend on whether SMT or TSX is on are left out.

use alloc::format;
use alloc::sync::Arc;
use alloc::vec::Vec;

use pmukit_core::kernel::{Alias, KernelPmu};

type Names = &'static [(&'static str, &'static str)];

const NEHALEM: Names = &[("mem-loads", "event=0x0b,umask=0x10,ldlat=3")];
const LOADS: Names = &[("mem-loads", "event=0xcd,umask=0x1,ldlat=3")];
const PRECISE_STORES: Names = &[("mem-stores", "event=0xcd,umask=0x2")];
const RETIRED_STORES: Names = &[("mem-stores", "event=0xd0,umask=0x82")];
const AUXILIARY: Names = &[("mem-loads-aux", "event=0x03,umask=0x82")];
const ATOM_MEMORY: Names =
    &[("mem-loads", "event=0xd0,umask=0x5,ldlat=3"), ("mem-stores", "event=0xd0,umask=0x6")];

const SLOT_USES: Names = &[
    ("topdown-slots-issued", "event=0xe,umask=0x1"),
    ("topdown-slots-retired", "event=0xc2,umask=0x2"),
    ("topdown-fetch-bubbles", "event=0x9c,umask=0x1"),
];
const LEVEL_1: Names = &[
    ("slots", "event=0x00,umask=0x4"),
    ("topdown-retiring", "event=0x00,umask=0x80"),
    ("topdown-bad-spec", "event=0x00,umask=0x81"),
    ("topdown-fe-bound", "event=0x00,umask=0x82"),
    ("topdown-be-bound", "event=0x00,umask=0x83"),
];
const LEVEL_2: Names = &[
    ("topdown-heavy-ops", "event=0x00,umask=0x84"),
    ("topdown-br-mispredict", "event=0x00,umask=0x85"),
    ("topdown-fetch-lat", "event=0x00,umask=0x86"),
    ("topdown-mem-bound", "event=0x00,umask=0x87"),
];
const SILVERMONT: Names = &[
    ("topdown-total-slots", "event=0x3c"),
    ("topdown-total-slots.scale", "2"),
    ("topdown-fetch-bubbles", "event=0xca,umask=0x50"),
    ("topdown-fetch-bubbles.scale", "2"),
    ("topdown-slots-issued", "event=0xc2,umask=0x10"),
    ("topdown-slots-retired", "event=0xc2,umask=0x10"),
];
const GOLDMONT: Names = &[
    ("topdown-total-slots", "event=0x3c"),
    ("topdown-total-slots.scale", "3"),
    ("topdown-fetch-bubbles", "event=0x9c"),
    ("topdown-recovery-bubbles", "event=0xca,umask=0x2"),
    ("topdown-slots-issued", "event=0xe"),
    ("topdown-slots-retired", "event=0xc2"),
];
const GOLDMONT_PLUS: Names = &[("topdown-total-slots.scale", "4")];
const ATOM: Names = &[
    ("topdown-retiring", "event=0xc2"),
    ("topdown-bad-spec", "event=0x73"),
    ("topdown-fe-bound", "event=0x71"),
    ("topdown-be-bound", "event=0x74"),
];
const TREMONT: Names = &[("topdown-bad-spec", "event=0x73,umask=0x6")];
const SIERRA_FOREST: Names = &[("topdown-retiring", "event=0x72")];
const SKYMONT: Names = &[
    ("topdown-retiring", "event=0xc2,umask=0x2"),
    ("topdown-fe-bound", "event=0x9c,umask=0x1"),
    ("topdown-be-bound", "event=0xa4,umask=0x2"),
];

/// By the name of the core's table. An earlier list wins.
fn lists(core: &str) -> &'static [Names] {
    match core {
        "nehalemep" | "nehalemex" | "westmereep-sp" | "westmereep-dp" | "westmereex" => &[NEHALEM],
        "sandybridge" | "jaketown" | "ivybridge" | "ivytown" => &[LOADS, PRECISE_STORES, SLOT_USES],
        "haswell" | "haswellx" | "broadwell" | "broadwellx" | "broadwellde" | "skylake"
        | "skylakex" | "cascadelakex" => &[LOADS, RETIRED_STORES, SLOT_USES],
        "icelake" | "icelakex" | "tigerlake" | "rocketlake" => &[LOADS, RETIRED_STORES, LEVEL_1],
        "sapphirerapids" | "emeraldrapids" | "graniterapids" | "alderlake-goldencove" => {
            &[LOADS, PRECISE_STORES, AUXILIARY, LEVEL_1, LEVEL_2]
        }
        "meteorlake-redwoodcove" | "lunarlake-lioncove" | "arrowlake-lioncove" => {
            &[LOADS, PRECISE_STORES, LEVEL_1, LEVEL_2]
        }
        "silvermont" => &[SILVERMONT],
        "goldmont" => &[GOLDMONT],
        "goldmontplus" => &[GOLDMONT_PLUS, GOLDMONT],
        "tremont" => &[TREMONT, ATOM],
        "alderlaken" => &[TREMONT, ATOM, ATOM_MEMORY],
        "alderlake-gracemont" | "meteorlake-crestmont" | "arrowlake-crestmont" => {
            &[ATOM, ATOM_MEMORY]
        }
        "sierraforest" | "grandridge" => &[SIERRA_FOREST, ATOM, ATOM_MEMORY],
        "lunarlake-skymont" | "arrowlake-skymont" => &[SKYMONT, ATOM, ATOM_MEMORY],
        _ => &[],
    }
}

pub(super) fn find(core: &str, name: &str) -> Option<Alias> {
    const FOLDER: &str = "bus/event_source/devices/cpu";
    let events = lists(core).iter().copied().flatten();
    let files = events.map(|&(name, text)| (format!("{FOLDER}/events/{name}"), text.into()));
    let files = Vec::from_iter(files.chain([(format!("{FOLDER}/type"), "4".into())]));
    KernelPmu::named(Arc::new(files), "cpu")?.alias(name)
}
