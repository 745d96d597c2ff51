//! Which of Callgrind's costs stand for each of the kernel's generic events.

use pmukit_core::{
    Cause, Failure, GenericEvent, PerfOptions, PerfType, Privilege, ResolvedEvent, Virtualization,
};

use crate::dumps::{COLUMNS, Costs};

/// The caches are the same on every machine, so that their misses are too.
pub(crate) const CACHES: [&str; 3] = ["--I1=32768,8,64", "--D1=32768,8,64", "--LL=8388608,16,64"];

const INSTRUCTIONS: &str = "Valgrind counts a `rep` instruction once for each repetition";
const BRANCHES: &str = "Valgrind's branches are the conditional and indirect ones: unlike a CPU it leaves out direct jumps, direct calls and returns";
const PREDICTOR: &str = "mispredictions are those of Valgrind's simple predictor, not of this CPU";
const CACHE: &str = "cache events are those of a model with 32 KiB first levels, an 8 MiB last level and no prefetching, not of this CPU";

/// How one event is counted.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Recipe {
    columns: &'static [&'static str],
    pub(crate) is_modelled: bool,
    /// How it differs from the hardware's event.
    pub(crate) caveat: &'static str,
}

impl Recipe {
    pub(crate) fn of(event: &ResolvedEvent) -> Result<Self, Failure> {
        let refuse = |message| Failure::new(Cause::Unsupported, message);
        if let Some(failure) = &event.unavailable {
            return Err(failure.clone());
        }
        let code = event.sources.first().and_then(|source| source.perf);
        // The upper half names a type of core.
        let recipe = code.and_then(|code| Self::of_code(code.kind, code.config as u32)).ok_or_else(|| {
            refuse("Valgrind counts only instructions, branches, branch-misses, cache-references, cache-misses, and the loads, stores and misses of L1 and LLC")
        })?;
        if event.privilege.is_some_and(|levels| levels != Privilege::USER) {
            return Err(refuse("Valgrind sees only user code").with_remedy("name no other level"));
        }
        if event.options != PerfOptions::default()
            || event.virtualization == Virtualization::GuestOnly
        {
            return Err(refuse("only perf_event can honour this modifier"));
        }
        Ok(recipe)
    }

    fn of_code(kind: PerfType, code: u32) -> Option<Self> {
        let exact = |columns, caveat| Some(Self { columns, is_modelled: false, caveat });
        let modelled = |columns, caveat| Some(Self { columns, is_modelled: true, caveat });
        let is = |event: GenericEvent| kind == PerfType::HARDWARE && code == event as u32;
        const L1D: u8 = 0;
        const L1I: u8 = 1;
        const LL: u8 = 2;
        const READ: u8 = 0;
        const WRITE: u8 = 1;
        const ACCESS: u8 = 0;
        const MISS: u8 = 1;
        match code.to_le_bytes() {
            _ if is(GenericEvent::Instructions) => exact(&["Ir"], INSTRUCTIONS),
            _ if is(GenericEvent::Branches) => exact(&["Bc", "Bi"], BRANCHES),
            _ if is(GenericEvent::BranchMisses) => modelled(&["Bcm", "Bim"], PREDICTOR),
            _ if is(GenericEvent::CacheReferences) => modelled(&["I1mr", "D1mr", "D1mw"], CACHE),
            _ if is(GenericEvent::CacheMisses) => modelled(&["ILmr", "DLmr", "DLmw"], CACHE),
            _ if kind != PerfType::CACHE => None,
            [L1D, READ, ACCESS, 0] => modelled(&["Dr"], CACHE),
            [L1D, WRITE, ACCESS, 0] => modelled(&["Dw"], CACHE),
            [L1D, READ, MISS, 0] | [LL, READ, ACCESS, 0] => modelled(&["D1mr"], CACHE),
            [L1D, WRITE, MISS, 0] | [LL, WRITE, ACCESS, 0] => modelled(&["D1mw"], CACHE),
            [L1I, READ, MISS, 0] => modelled(&["I1mr"], CACHE),
            [LL, READ, MISS, 0] => modelled(&["DLmr"], CACHE),
            [LL, WRITE, MISS, 0] => modelled(&["DLmw"], CACHE),
            _ => None,
        }
    }

    pub(crate) fn count(&self, costs: &Costs) -> u64 {
        let own = COLUMNS.iter().zip(costs).filter(|(name, _)| self.columns.contains(name));
        own.fold(0, |sum, (_, &cost)| sum.saturating_add(cost))
    }
}
