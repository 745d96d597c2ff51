//! Requests that the hardware accepts, and that will not count what their author expects.

use alloc::vec::Vec;
use core::fmt;

use pmukit_core::{Request, Route};

use crate::extra;
use crate::intel::{self, Intel};
use crate::microarchitecture::Microarchitecture;
use crate::netburst::{numbering as events, tags};
use crate::pmu::{Scheme, X86Pmu};

/// Something to know about one request. It prints as a sentence that follows the event's name.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Warning {
    /// The request's position.
    pub request: usize,
    /// What is wrong.
    pub kind: WarningKind,
}

/// What a [`Warning`] is about.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum WarningKind {
    /// A replay metric with neither NBOGUS nor BOGUS.
    #[error("a replay metric counts nothing without NBOGUS or BOGUS; add :NBOGUS")]
    ReplayWithoutMask,
    /// Any other Pentium 4 event with an event mask of 0.
    #[error("with an empty event mask it counts and tags nothing; add a mask")]
    EmptyMask,
    /// A replay event with no metric.
    #[error("it counts only what a replay metric tags, and has none; add one such as :L1_LD_MISS")]
    ReplayWithoutMetric,
    /// A Pentium 4 event that counts tags, which no event beside it sets.
    #[error("it counts only tagged micro-operations; add {tagger} to the same pass to tag them")]
    MissingTagger {
        /// An event that would set them.
        tagger: &'static str,
    },
    /// A cascaded Pentium 4 counter.
    #[error("a cascaded counter stays at 0 until its partner counter overflows")]
    Cascaded,
    /// An offcore or front-end event with 0 in its extra register.
    #[error("its extra register is 0, so it counts nothing; name a mask or give config1")]
    EmptyExtra,
    /// An offcore response that names suppliers or snoop results beside the bit for any response.
    #[error("any response (bit 16) overrides its supplier and snoop bits; name a supplier instead")]
    SuppliersIgnored,
    /// An offcore response with bits that the processor has and Linux's driver does not know.
    #[error(
        "Linux 6.12 refuses bits 46 and 47 of its response as invalid; the msr back end takes them"
    )]
    RefusedByLinux,
    /// A load latency event.
    #[error(
        "load latency events count only while sampled precisely, as by `pmukit record` with `:p`"
    )]
    NeedsPebs,
    /// A filter on an event that only a fixed counter has.
    #[error("only a fixed counter has this event, and with a filter it cannot use one")]
    FilteredFixedEvent,
    /// A northbridge event of AMD's K8 to family 14h.
    #[error("it counts for the whole node, and only one core at a time may count it")]
    SharedNorthbridge,
    /// Zen 5's floating-point event with a type of operand, but no operation.
    #[error("its mask selects no operation, so it may count nothing; add the mask `all`")]
    NoOperation,
}

impl WarningKind {
    /// Whether the event would read 0 or too little, whatever happened, if it were only counted.
    pub const fn spoils_counting(self) -> bool {
        matches!(
            self,
            Self::ReplayWithoutMask
                | Self::ReplayWithoutMetric
                | Self::MissingTagger { .. }
                | Self::NeedsPebs
                | Self::EmptyExtra
        )
    }
}

impl fmt::Display for Warning {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.kind.fmt(f)
    }
}

impl X86Pmu {
    /// Why `request` would not count what its masks say, whatever is counted beside it.
    #[doc(hidden)]
    #[inline]
    pub fn overridden_masks(&self, request: &Request) -> Option<WarningKind> {
        let route = request.selection.routes.first()?;
        match self.scheme {
            Scheme::Intel(intel) if request.selection.extra.is_some() => {
                on_intel(intel, request, route).filter(|&it| it == WarningKind::SuppliersIgnored)
            }
            Scheme::Amd(amd) => amd.selects_no_operation(route).then_some(WarningKind::NoOperation),
            _ => None,
        }
    }

    /// What the user should know before trusting the counts of `requests`, counted together.
    pub fn warnings(&self, requests: &[Request]) -> Vec<Warning> {
        let mut warnings = Vec::new();
        for (position, request) in requests.iter().enumerate() {
            let Some(route) = request.selection.routes.first() else { continue };
            let kinds = match self.scheme {
                Scheme::Pentium(_) => [None, None],
                Scheme::NetBurst(_) => [
                    on_netburst(request, route, requests),
                    request.netburst.cascade.then_some(WarningKind::Cascaded),
                ],
                Scheme::Intel(intel) => [on_intel(intel, request, route), None],
                Scheme::Amd(amd) => [
                    amd.is_shared_northbridge_event(route)
                        .then_some(WarningKind::SharedNorthbridge),
                    amd.selects_no_operation(route).then_some(WarningKind::NoOperation),
                ],
            };
            let kinds = kinds.into_iter().flatten();
            warnings.extend(kinds.map(|kind| Warning { request: position, kind }));
        }
        warnings
    }
}

fn on_intel(intel: Intel, request: &Request, route: &Route) -> Option<WarningKind> {
    if intel.is_fixed_only(route) && !intel::fits_a_fixed_counter(request.selection.filter) {
        return Some(WarningKind::FilteredFixedEvent);
    }
    match intel.extra(&request.selection, route).ok()?? {
        (extra::LATENCY, _) => Some(WarningKind::NeedsPebs),
        (extra::FRONT_END, 1..) => None,
        (_, 0) => Some(WarningKind::EmptyExtra),
        (_, response)
            if intel.core == Microarchitecture::Gracemont
                && response & extra::GRACEMONT_STREAMING != 0 =>
        {
            Some(WarningKind::RefusedByLinux)
        }
        (_, response) => {
            is_overridden(intel.core, response).then_some(WarningKind::SuppliersIgnored)
        }
    }
}

/// Whether `response` asks for some responses, and also for any.
fn is_overridden(core: Microarchitecture, response: u64) -> bool {
    use Microarchitecture::*;
    const ANY_RESPONSE: u64 = 1 << 16;
    const SUPPLIERS_AND_SNOOPS: u64 = 0x3f_fffe_0000;
    let any_snoop = match core {
        SandyBridge | SandyBridgeServer | Haswell | Skylake => 0x3f_8000_0000,
        Silvermont => 0x36_8000_0000,
        Goldmont => 0,
        _ => return false,
    };
    response & ANY_RESPONSE != 0 && ![0, any_snoop].contains(&(response & SUPPLIERS_AND_SNOOPS))
}

fn on_netburst(request: &Request, route: &Route, all: &[Request]) -> Option<WarningKind> {
    let has_metric = request.selection.tagging.pebs_enable != 0;
    if route.unit_mask == 0 {
        return Some(if has_metric {
            WarningKind::ReplayWithoutMask
        } else {
            WarningKind::EmptyMask
        });
    }
    if events::number_of(route) == Some(events::REPLAY_EVENT) && !has_metric {
        return Some(WarningKind::ReplayWithoutMetric);
    }
    let is_missing = |need: &tags::Need| !all.iter().any(|other| need.is_met_by(other));
    let missing = tags::needs(request).into_iter().find(is_missing)?;
    Some(WarningKind::MissingTagger { tagger: missing.example })
}
