//! The shapes of the generated catalogue. Records hold offsets rather than pointers, so the loader
//! has nothing to patch when a program starts.

// Which of these are constructed depends on the features.
#![allow(dead_code)]

use core::cmp::Ordering;

use pmukit_core::{CoreType, CpuIdentity, Family, X86Vendor};

/// Everything that one Cargo feature adds.
pub(crate) struct CpuFamily {
    pub(crate) tables: &'static [u8],
    pub(crate) text: &'static str,
    pub(crate) cpus: &'static [CpuRecord],
    pub(crate) cores: &'static [CoreRecord],
    /// Each CPU's aliases, side by side.
    pub(crate) aliases: &'static [Span],
    /// Every name and alias with its CPU, in the order of [`compare_names`].
    pub(crate) names: &'static [(Span, u16)],
    /// The first match wins.
    pub(crate) identities: &'static [(Pattern, u16)],
}

impl CpuFamily {
    #[inline]
    pub(crate) fn text(&self, span: Span) -> &'static str {
        &self.text[span.range()]
    }
}

/// Shorter names first, so that most comparisons read no text. `known` is in lower case.
#[inline]
pub(crate) fn compare_names(known: &[u8], typed: &[u8]) -> Ordering {
    let letters = || known.iter().copied().cmp(typed.iter().map(u8::to_ascii_lowercase));
    known.len().cmp(&typed.len()).then_with(letters)
}

/// A start and an end in one of a family's arrays.
#[derive(Clone, Copy)]
pub(crate) struct Span(pub(crate) u16, pub(crate) u16);

impl Span {
    #[inline]
    pub(crate) fn range(self) -> core::ops::Range<usize> {
        self.0.into()..self.1.into()
    }
}

pub(crate) struct CpuRecord {
    pub(crate) name: Span,
    pub(crate) aliases: Span,
    pub(crate) cores: Span,
    pub(crate) typical: Option<CpuIdentity>,
    /// Name, unit mask and period.
    pub(crate) default_event: Option<(Span, u32, u32)>,
    /// One core type of a hybrid part that has a record of its own.
    pub(crate) is_core_type: bool,
}

pub(crate) struct CoreRecord {
    pub(crate) name: Span,
    pub(crate) family: Family,
    pub(crate) core_type: Option<CoreType>,
    pub(crate) counters: u64,
    pub(crate) counters_without_smt: Option<u64>,
    pub(crate) table: u32,
}

/// A set of identities.
pub(crate) enum Pattern {
    /// Vendor, family, first and last model, and a mask of steppings.
    X86(X86Vendor, u16, u8, u8, u16),
    /// A MIDR of any variant and revision.
    Arm(u32),
    /// The PVR's upper half, and the first and last value of its lower half.
    Power(u16, u16, u16),
}

impl Pattern {
    pub(crate) fn matches(&self, identity: CpuIdentity) -> bool {
        const VARIANT_AND_REVISION: u32 = 0x00f0_000f;
        match (self, identity) {
            (&Self::X86(vendor, family, first, last, steppings), CpuIdentity::X86(cpu)) => {
                let has_stepping = |n: u8| steppings.checked_shr(n.into()).unwrap_or(0) & 1 == 1;
                (first..=last).contains(&cpu.model)
                    && (cpu.vendor, cpu.family) == (vendor, family)
                    && cpu.stepping.is_none_or(has_stepping)
            }
            (&Self::Arm(part), CpuIdentity::Arm { midr }) => midr & !VARIANT_AND_REVISION == part,
            (&Self::Power(version, first, last), CpuIdentity::Power { pvr }) => {
                pvr >> 16 == u32::from(version) && (first..=last).contains(&(pvr as u16))
            }
            _ => false,
        }
    }
}
