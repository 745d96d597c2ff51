//! The fewest passes. This is the one hard problem here, so the search is bounded and says whether
//! it proved its answer.

mod bound;
mod cover;
mod partition;

use alloc::vec::Vec;
use core::fmt;

pub use cover::fewest_groups;

use crate::order::{falling, rising};
use crate::{Busy, Demand, place};

/// How long the search may go on after its first answer, in steps of about one placement. A count
/// of steps, unlike a time, gives the same answer on every machine.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Effort(pub u64);

impl Effort {
    /// Keeps a hundred events within a few milliseconds.
    pub const DEFAULT: Self = Self(10_000);

    /// Takes `steps`, or says that none were left.
    fn spend(&mut self, steps: usize) -> bool {
        let had_some = self.0 > 0;
        self.0 = self.0.saturating_sub(steps as u64);
        had_some
    }
}

impl Default for Effort {
    fn default() -> Self {
        Self::DEFAULT
    }
}

/// Bundles of events, divided among passes.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Split {
    /// The positions of each pass's bundles, ascending. Passes are in the order of their first.
    pub passes: Vec<Vec<usize>>,
    /// Whether fewer passes are impossible.
    pub proved: bool,
}

impl Split {
    fn new(mut passes: Vec<Vec<usize>>, proved: bool) -> Self {
        passes.iter_mut().for_each(|pass| rising(pass, |&bundle| bundle));
        rising(&mut passes, |pass| pass.first().copied().unwrap_or(0));
        Self { passes, proved }
    }
}

/// A bundle does not fit even in a pass of its own.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Unplaceable {
    /// Its position.
    pub bundle: usize,
}

impl fmt::Display for Unplaceable {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "bundle {} does not fit in a pass of its own", self.bundle)
    }
}

impl core::error::Error for Unplaceable {}

/// Divides `bundles` among the fewest passes that [`place`] accepts. A bundle is one event, or
/// several that must share a pass.
pub fn fewest_passes<B: AsRef<[Demand]>>(
    bundles: &[B],
    busy: Busy<'_>,
    effort: Effort,
) -> Result<Split, Unplaceable> {
    let mut demands: Vec<&Demand> = Vec::new();
    fewest_passes_where(bundles, busy, effort, |pass| {
        demands.clear();
        demands.extend(pass.iter().flat_map(|&bundle| bundles[bundle].as_ref()));
        place(&demands, busy).is_some()
    })
}

/// Like [`fewest_passes`], under rules that a [`Demand`] cannot express: `fits` decides whether the
/// bundles at some positions can share a pass. It must refuse whatever [`place`] would refuse, and
/// accept any part of what it accepts.
pub fn fewest_passes_where<B: AsRef<[Demand]>>(
    bundles: &[B],
    busy: Busy<'_>,
    effort: Effort,
    mut fits: impl FnMut(&[usize]) -> bool,
) -> Result<Split, Unplaceable> {
    let mut order: Vec<usize> = (0..bundles.len()).collect();
    if order.is_empty() {
        return Ok(Split::new(Vec::new(), true));
    }
    if fits(&order) {
        return Ok(Split::new(alloc::vec![order], true));
    }
    if let Some(&bundle) = order.iter().find(|&&bundle| !fits(&[bundle])) {
        return Err(Unplaceable { bundle });
    }
    let bundles: Vec<&[Demand]> = bundles.iter().map(AsRef::as_ref).collect();
    falling(&mut order, |&bundle| awkwardness(bundles[bundle], busy) as usize);
    let at_least = bound::passes_needed(&bundles, busy).max(2);
    Ok(partition::search(&bundles, busy, &order, at_least, effort, &mut fits))
}

/// The largest share of a pass that a bundle takes in any respect. Awkward bundles go in first.
fn awkwardness(bundle: &[Demand], busy: Busy<'_>) -> u32 {
    const WHOLE_PASS: u32 = 1 << 16;
    let share = |demand: &Demand| {
        let counters = demand.usable(demand.counters, busy.counters).count_ones();
        let choices = match demand.routes() {
            _ if demand.excluded != 0 => return 2 * WHOLE_PASS,
            _ if demand.claims().next().is_some() => 1,
            routes if routes.iter().all(|route| route.claim.is_some()) => routes.len() as u32,
            _ => counters,
        };
        WHOLE_PASS / choices.min(counters).max(1)
    };
    bundle.iter().map(share).fold(0, u32::saturating_add)
}
