//! The numbers and structures of FreeBSD's `<sys/pmc.h>`, `<sys/module.h>` and `<pmc.h>`.

use std::ffi::c_int;
use std::mem::offset_of;

/// The major version of the kernel interface that [`Allocation`] belongs to: FreeBSD 14 and 15.
pub(crate) const MAJOR_VERSION: u8 = 10;

pub(crate) const OP_VERSION: c_int = 4;
pub(crate) const OP_ALLOCATE: c_int = 7;

pub(crate) const MODE_SYSTEM_COUNTING: u32 = 1;
pub(crate) const MODE_PROCESS_COUNTING: u32 = 3;
pub(crate) const CPU_ANY: i32 = -1;

pub(crate) const FLAG_DESCENDANTS: u32 = 0x2;
pub(crate) const FLAG_EV_PMU: u32 = 0x200;

pub(crate) const CAP_USER: u32 = 1 << 1;
pub(crate) const CAP_SYSTEM: u32 = 1 << 2;
pub(crate) const CAP_READ: u32 = 1 << 5;

/// An allocated counter.
#[derive(Clone, Copy, Debug, Default)]
#[repr(transparent)]
pub(crate) struct PmcId(u32);

impl PmcId {
    /// Its row among those of all classes. The other bits differ between releases.
    pub(crate) fn row(self) -> u32 {
        self.0 & 0xff
    }
}

/// A kind of counter.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[repr(transparent)]
pub(crate) struct Class(u32);

impl Class {
    pub(crate) const TSC: Self = Self(0);
    /// Every AMD from the K8 on.
    pub(crate) const K8: Self = Self(2);
    /// Intel's fixed counters.
    pub(crate) const IAF: Self = Self(6);
    /// Intel's programmable counters.
    pub(crate) const IAP: Self = Self(7);
    pub(crate) const UNCORE_FIXED: Self = Self(8);
    pub(crate) const UNCORE: Self = Self(9);
    pub(crate) const SOFT: Self = Self(0xf);
    pub(crate) const ARMV8: Self = Self(0x11);
    pub(crate) const POWER8: Self = Self(0x15);
}

/// `struct pmc_classinfo`.
#[derive(Clone, Copy, Debug)]
#[repr(C)]
pub(crate) struct ClassInfo {
    pub(crate) class: Class,
    capabilities: u32,
    width: u32,
    pub(crate) rows: u32,
}

/// `struct pmc_cpuinfo`.
#[derive(Clone, Copy, Debug)]
#[repr(C)]
pub(crate) struct CpuInfo {
    pub(crate) cpu_type: u32,
    pub(crate) cpus: u32,
    rows: u32,
    class_count: u32,
    classes: [ClassInfo; 8],
}

impl CpuInfo {
    /// In the order of their rows.
    pub(crate) fn classes(&self) -> impl Iterator<Item = &ClassInfo> {
        self.classes.iter().take(self.class_count as usize)
    }
}

/// The part of a request that says whose work is counted.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Place {
    pub(crate) mode: u32,
    pub(crate) cpu: i32,
    pub(crate) flags: u32,
}

/// `struct pmc_op_pmcallocate`.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[repr(C)]
pub(crate) struct Allocation {
    capabilities: u32,
    cpu: i32,
    pub(crate) class: Class,
    event: u32,
    pub(crate) flags: u32,
    mode: u32,
    id: u32,
    count: u64,
    /// On x86, the event select without its enable bit.
    pub(crate) config: u64,
    /// The offcore value on Intel; on AMD the kind of counter, where 0 is the core's.
    rest: [u64; 3],
}

impl Allocation {
    pub(crate) fn new(class: Class, capabilities: u32, config: u64) -> Self {
        Self { class, capabilities, config, ..Self::default() }
    }

    pub(crate) fn with_flags(self, flags: u32) -> Self {
        Self { flags, ..self }
    }

    /// This event, with the mode, CPU and flags of `place`.
    pub(crate) fn at(self, place: Place) -> Self {
        Self { mode: place.mode, cpu: place.cpu, flags: self.flags | place.flags, ..self }
    }

    /// What the driver wrote back.
    pub(crate) fn id(&self) -> PmcId {
        PmcId(self.id)
    }

    pub(crate) fn has_offcore_value(&self) -> bool {
        self.class == Class::IAP && self.rest[0] != 0
    }
}

/// `struct module_stat`.
#[repr(C)]
pub(crate) struct ModuleStat {
    size: c_int,
    name: [u8; 1024],
    references: c_int,
    id: c_int,
    /// It starts a union that also holds a `long`.
    union_alignment: [usize; 0],
    pub(crate) system_call: c_int,
}

impl ModuleStat {
    pub(crate) const EMPTY: Self = Self {
        size: size_of::<Self>() as c_int,
        name: [0; 1024],
        references: 0,
        id: 0,
        union_alignment: [],
        system_call: 0,
    };
}

const _: () = {
    assert!(size_of::<ClassInfo>() == 16 && offset_of!(ClassInfo, rows) == 12);
    assert!(size_of::<CpuInfo>() == 144);
    assert!(offset_of!(CpuInfo, cpus) == 4 && offset_of!(CpuInfo, class_count) == 12);
    assert!(offset_of!(CpuInfo, classes) == 16);

    assert!(offset_of!(Allocation, cpu) == 4 && offset_of!(Allocation, class) == 8);
    assert!(offset_of!(Allocation, event) == 12 && offset_of!(Allocation, flags) == 16);
    assert!(offset_of!(Allocation, mode) == 20 && offset_of!(Allocation, id) == 24);
    let is_i386 = align_of::<u64>() == 4;
    let (size, count, config) = if is_i386 { (68, 28, 36) } else { (72, 32, 40) };
    assert!(size_of::<Allocation>() == size && offset_of!(Allocation, count) == count);
    assert!(offset_of!(Allocation, config) == config);

    let (size, system_call) = if size_of::<usize>() == 4 { (1040, 1036) } else { (1048, 1040) };
    assert!(size_of::<ModuleStat>() == size && offset_of!(ModuleStat, system_call) == system_call);
};
