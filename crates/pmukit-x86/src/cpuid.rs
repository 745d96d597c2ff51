//! What CPUID says about a processor and its counters.
//!
//! Each function takes a reader, so a recorded dump or a simulator can stand in for the
//! instruction. On a hybrid processor the answers are those of the core that runs the call: pin the
//! thread first. Keep them, too, since a hypervisor takes microseconds over each leaf.
//!
//! ```
//! use pmukit_x86::cpuid;
//!
//! if let Some(reader) = cpuid::native() {
//!     println!("{} has {:?}", cpuid::identity(&reader), cpuid::pmu(&reader));
//! }
//! ```

use alloc::borrow::Cow;

use pmukit_core::{
    CoreType, CounterSet, CpuIdentity, Family, Field, Pmu, Width, X86Identity, X86Vendor,
};
pub use raw_cpuid::{CpuIdReader, CpuIdResult};

use crate::intel::Intel;
use crate::microarchitecture::Microarchitecture;
use crate::pentium::CYRIX;
use crate::pmu::{Scheme, X86Pmu};
use crate::registers::{EventSelect, IntelEventSelect};

const ARCHITECTURAL: u32 = 0xa;
const HYBRID: u32 = 0x1a;
const PER_CORE_COUNTERS: u32 = 0x23;
const EXTENDED: u32 = 0x8000_0000;
const AMD_FEATURES: u32 = 0x8000_0001;
const AMD_COUNTERS: u32 = 0x8000_0022;

/// The CPUID instruction itself, or `None` where the target has none.
pub fn native() -> Option<fn(u32, u32) -> CpuIdResult> {
    #[cfg(any(all(target_arch = "x86", target_feature = "sse"), target_arch = "x86_64"))]
    #[cfg(not(target_env = "sgx"))]
    return Some(raw_cpuid::native_cpuid::cpuid_count);
    #[allow(unreachable_code, reason = "reached on the other targets")]
    None
}

/// The processor's vendor, family, model and stepping.
pub fn identity(reader: &impl CpuIdReader) -> CpuIdentity {
    CpuIdentity::X86(Leaves::new(reader).identity())
}

/// This core's type, on a hybrid processor.
pub fn core_type(reader: &impl CpuIdReader) -> Option<CoreType> {
    Leaves::new(reader).core_type()
}

/// This core's counters, or `None` if it has none or its hypervisor hides them.
///
/// The Pentium, the P6 and the Pentium 4 do not enumerate their counters, and AMD's processors
/// enumerate only what they have beyond the K7's four. For them a hypervisor may still hide what
/// is given here.
pub fn pmu(reader: &impl CpuIdReader) -> Option<Pmu> {
    let leaves = Leaves::new(reader);
    let identity = leaves.identity();
    let general = |count| CounterSet::first(count, 0);
    let (name, family, counters) = match (identity.vendor, identity.family, identity.model) {
        (X86Vendor::AMD | X86Vendor::HYGON, 6.., _) => ("amd", Family::Amd, leaves.amd_counters()),
        (X86Vendor::INTEL, 5, 1..=4 | 7 | 8) | (CYRIX, 6, _) => ("p5", Family::P5, general(2)),
        (X86Vendor::INTEL, 6, 1..=0xd | 0x15) if !leaves.is_virtual() => {
            ("p6", Family::P6, general(2))
        }
        (X86Vendor::INTEL, 0xf, _) if !leaves.is_virtual() => {
            ("netburst", Family::NetBurst, general(18))
        }
        (X86Vendor::CENTAUR, 5, 4) => ("winchip-c6", Family::WinChipC6, general(2)),
        (X86Vendor::CENTAUR, 5, 8 | 9) => ("winchip-2", Family::WinChip2, general(2)),
        (X86Vendor::CENTAUR, 6, 6..=9) => ("via-c3", Family::ViaC3, CounterSet::new(0b10, 0)),
        _ => {
            let (version, counters) = leaves.architectural_counters()?;
            ("architectural", Family::Intel { version }, counters)
        }
    };
    let mut pmu = Pmu::new(Cow::Borrowed(name), family, counters);
    pmu.identity = Some(CpuIdentity::X86(identity));
    pmu.core_type = leaves.core_type();
    Some(pmu)
}

impl X86Pmu {
    /// Takes from CPUID what [`X86Pmu::new`] assumes from the model: the counters' widths, the
    /// optional fields, the architectural events that are missing, which of AMD's registers exist,
    /// and the errata that depend on the microcode.
    #[must_use]
    pub fn with_cpuid(mut self, reader: &impl CpuIdReader) -> Self {
        let leaves = Leaves::new(reader);
        self.errata.leaf_7_edx = leaves.get(7, 0).edx;
        match &mut self.scheme {
            Scheme::Intel(intel) if intel.version > 0 => {
                let leaf = leaves.get(ARCHITECTURAL, 0);
                if bits(leaf.eax, 7, 0) > 0 {
                    leaves.refine(intel, leaf);
                    let width = |bits: u32| Width::new(bits as u8);
                    self.general_width =
                        width(bits(leaf.eax, 23, 16)).unwrap_or(self.general_width);
                    self.fixed_width = width(bits(leaf.edx, 12, 5)).unwrap_or(self.general_width);
                }
            }
            Scheme::Amd(amd) => {
                amd.extended = leaves.has_amd_extension();
                amd.global_control = amd.extended && bit(leaves.get(AMD_COUNTERS, 0).eax, 0);
            }
            _ => {}
        }
        self
    }
}

fn bits(register: u32, high: u8, low: u8) -> u32 {
    Field::bits("", high, low).get(register.into()) as u32
}

fn bit(register: u32, number: u8) -> bool {
    bits(register, number, number) == 1
}

/// A reader that gives zeros above the highest leaf, where Intel's processors repeat that leaf.
struct Leaves<'a, R> {
    reader: &'a R,
    first: CpuIdResult,
}

impl<'a, R: CpuIdReader> Leaves<'a, R> {
    fn new(reader: &'a R) -> Self {
        Self { reader, first: reader.cpuid2(0, 0) }
    }

    fn get(&self, leaf: u32, subleaf: u32) -> CpuIdResult {
        let highest =
            if leaf < EXTENDED { self.first } else { self.reader.cpuid2(EXTENDED, 0) }.eax;
        if leaf <= highest {
            self.reader.cpuid2(leaf, subleaf)
        } else {
            CpuIdResult { eax: 0, ebx: 0, ecx: 0, edx: 0 }
        }
    }

    fn identity(&self) -> X86Identity {
        let words = [self.first.ebx, self.first.edx, self.first.ecx].map(u32::to_le_bytes);
        let vendor = X86Vendor(core::array::from_fn(|byte| words[byte / 4][byte % 4]));
        let signature = self.get(1, 0).eax;
        let (mut family, mut model) = (bits(signature, 11, 8), bits(signature, 7, 4));
        if family >= 6 {
            model |= bits(signature, 19, 16) << 4;
        }
        if family == 0xf {
            family += bits(signature, 27, 20);
        }
        let stepping = Some(bits(signature, 3, 0) as u8);
        X86Identity { vendor, family: family as u16, model: model as u8, stepping }
    }

    fn is_virtual(&self) -> bool {
        bit(self.get(1, 0).ecx, 31)
    }

    /// A hybrid design sold with one kind of core reports its type without the hybrid flag, or not
    /// at all. Then eight general counters tell a Golden Cove, since a Gracemont has six.
    fn core_type(&self) -> Option<CoreType> {
        let leaf = self.get(HYBRID, 0).eax;
        let kind = bits(leaf, 31, 24) as u8;
        if kind != 0 {
            return Some(CoreType { kind, native_model: bits(leaf, 23, 0) });
        }
        let atom = CoreType { kind: CoreType::ATOM, native_model: 1 };
        let core = |core_type| Microarchitecture::of(Some(self.identity()), core_type);
        let is_golden_cove = core(None) == Microarchitecture::GoldenCove
            && core(Some(atom)) == Microarchitecture::Gracemont
            && bits(self.get(ARCHITECTURAL, 0).eax, 15, 8) >= 8;
        is_golden_cove.then_some(CoreType { kind: CoreType::CORE, ..atom })
    }

    /// Subleaf 0 of leaf 0x23, where it is valid.
    fn per_core_features(&self) -> Option<CpuIdResult> {
        let valid = self.first.eax >= PER_CORE_COUNTERS
            && self.get(7, 0).eax >= 1
            && bit(self.get(7, 1).eax, 8);
        valid.then(|| self.get(PER_CORE_COUNTERS, 0))
    }

    fn architectural_counters(&self) -> Option<(u8, CounterSet)> {
        let leaf = self.get(ARCHITECTURAL, 0);
        let (version, mut general) = (bits(leaf.eax, 7, 0) as u8, bits(leaf.eax, 15, 8) as u8);
        if version == 0 || general == 0 {
            return None;
        }
        if self.per_core_features().is_some_and(|features| bit(features.eax, 1)) {
            let masks = self.get(PER_CORE_COUNTERS, 1);
            return Some((version, CounterSet::new(masks.eax, masks.ebx)));
        }
        let mut fixed = if version >= 2 { bits(leaf.edx, 4, 0) as u8 } else { 0 };
        // Early Core 2 parts report no fixed counters, and have three.
        if matches!(version, 2..=4) && fixed < 3 && !self.is_virtual() {
            fixed = 3;
        }
        // Alder Lake's leaf 0xA gives only what both kinds of core have.
        let core = Microarchitecture::of(Some(self.identity()), self.core_type());
        if core == Microarchitecture::GoldenCove && (general, fixed) == (6, 3) {
            let hybrid = bit(self.get(7, 0).edx, 15);
            (general, fixed) = if hybrid { (8, 4) } else { (general, fixed) };
        }
        let listed = CounterSet::new(0, if version >= 5 { leaf.ecx } else { 0 });
        Some((version, CounterSet::first(general, fixed) | listed))
    }

    /// `leaf` is leaf 0xA.
    fn refine(&self, intel: &mut Intel, leaf: CpuIdResult) {
        let beyond_the_list = u32::MAX.checked_shl(bits(leaf.eax, 31, 24)).unwrap_or(0);
        intel.missing_events = leaf.ebx | beyond_the_list;
        let features = self.per_core_features().map_or(0, |features| features.ebx);
        let any_thread = bits(leaf.eax, 7, 0) >= 3 && !bit(leaf.edx, 15);
        let mut set = |field: Field, present| {
            intel.valid_bits = intel.valid_bits & !field.mask() | field.flag(present);
        };
        set(EventSelect::ANY_THREAD, any_thread);
        set(IntelEventSelect::SECOND_UNIT_MASK, bit(features, 0));
        set(IntelEventSelect::EQUAL, bit(features, 1));
        let structured = self.get(7, 0).ebx;
        let (lock_elision, transactions) = (bit(structured, 4), bit(structured, 11));
        set(IntelEventSelect::IN_TRANSACTION, lock_elision || transactions);
        set(IntelEventSelect::CHECKPOINTED, lock_elision || transactions);
    }

    fn has_amd_extension(&self) -> bool {
        bit(self.get(AMD_FEATURES, 0).ecx, 23)
    }

    /// A guest that is not shown the extension still has four counters, at the K7's addresses.
    fn amd_counters(&self) -> CounterSet {
        let leaf = self.get(AMD_COUNTERS, 0);
        let count = match (self.has_amd_extension(), bit(leaf.eax, 0)) {
            (false, _) => 4,
            (true, false) => 6,
            (true, true) => bits(leaf.ebx, 3, 0) as u8,
        };
        CounterSet::first(count, 0)
    }
}
