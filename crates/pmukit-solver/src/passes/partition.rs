//! Divides bundles among passes by asking which sets fit: first fit, then a few reshuffles,
//! then branch and bound, stopping as soon as a lower bound is met.

use alloc::vec::Vec;

use super::{Effort, Split};
use crate::order::falling;
use crate::{Busy, Demand, place};

const RESHUFFLES: usize = 6;
const RIVAL_SEEDS: usize = 8;
/// The exhaustive search recurses once for each bundle, and could never finish with more.
const MOST_BUNDLES_SEARCHED: usize = 256;

type Passes = Vec<Vec<usize>>;

struct Search<'a> {
    bundles: &'a [&'a [Demand]],
    busy: Busy<'a>,
    fits: &'a mut dyn FnMut(&[usize]) -> bool,
    effort: Effort,
    at_least: usize,
    best: Passes,
}

/// `order` holds every bundle, the most awkward first. Each must fit by itself.
pub(super) fn search(
    bundles: &[&[Demand]],
    busy: Busy<'_>,
    order: &[usize],
    at_least: usize,
    effort: Effort,
    fits: &mut dyn FnMut(&[usize]) -> bool,
) -> Split {
    let mut search = Search { bundles, busy, fits, effort, at_least, best: Vec::new() };
    search.best = search.first_fit(order);
    search.effort = effort;
    search.reshuffle();
    search.count_rivals(order);
    let proved = search.is_proved()
        || order.len() <= MOST_BUNDLES_SEARCHED && search.exhaust(order, &mut Vec::new());
    Split::new(search.best, proved)
}

impl Search<'_> {
    fn is_proved(&self) -> bool {
        self.best.len() <= self.at_least
    }

    fn should_stop(&self) -> bool {
        self.is_proved() || self.effort.0 == 0
    }

    /// Adds `bundle` to `pass` if it fits there.
    fn join(&mut self, pass: &mut Vec<usize>, bundle: usize) -> bool {
        self.effort.spend(1);
        pass.push(bundle);
        let fits = (self.fits)(pass);
        if !fits {
            pass.pop();
        }
        fits
    }

    fn first_fit(&mut self, order: &[usize]) -> Passes {
        let (mut passes, mut demands) = (Passes::new(), Vec::new());
        // Passes that had no counters for the previous bundle have none for its like either.
        let (mut previous, mut closed) = (&[][..], 0);
        for &bundle in order {
            if core::mem::replace(&mut previous, self.bundles[bundle]) != previous {
                closed = 0;
            }
            let is_closed = |pass: &&Vec<usize>| {
                demands.clear();
                demands.extend(pass.iter().chain([&bundle]).flat_map(|&it| self.bundles[it]));
                place::<&Demand>(&demands, self.busy).is_none()
            };
            closed += passes[closed..].iter().take_while(is_closed).count();
            if !passes[closed..].iter_mut().any(|pass| self.join(pass, bundle)) {
                passes.push(alloc::vec![bundle]);
            }
        }
        passes
    }

    /// First fit over whole passes in a new order never needs more of them, and often fewer.
    fn reshuffle(&mut self) {
        for round in 0..RESHUFFLES {
            if self.should_stop() {
                return;
            }
            let mut passes = self.best.clone();
            match round % 3 {
                2 => falling(&mut passes, Vec::len),
                _ => passes.reverse(),
            }
            self.best = self.first_fit(&passes.concat());
        }
    }

    /// Bundles of which no two fit together need a pass each.
    fn count_rivals(&mut self, order: &[usize]) {
        let seeds: Vec<usize> = self.best.iter().rev().take(RIVAL_SEEDS).map(|p| p[0]).collect();
        for seed in seeds {
            if self.should_stop() {
                return;
            }
            let mut rivals = alloc::vec![seed];
            for &bundle in order.iter().filter(|&&bundle| bundle != seed) {
                if rivals.iter().all(|&r| self.effort.spend(1) && !(self.fits)(&[r, bundle])) {
                    rivals.push(bundle);
                }
            }
            self.at_least = self.at_least.max(rivals.len());
        }
    }

    /// Tries every way to add `rest` to `passes` that would beat the best. It returns `false` if
    /// the effort ran out first.
    fn exhaust(&mut self, rest: &[usize], passes: &mut Passes) -> bool {
        let Some((&bundle, rest)) = rest.split_first() else {
            self.best = passes.clone();
            return true;
        };
        for index in 0..=passes.len() {
            if self.is_proved() || passes.len().max(index + 1) >= self.best.len() {
                return true;
            }
            if self.effort.0 == 0 {
                return false;
            }
            let opens_a_pass = index == passes.len();
            if opens_a_pass {
                passes.push(alloc::vec![bundle]);
            } else if !self.join(&mut passes[index], bundle) {
                continue;
            }
            if !self.exhaust(rest, passes) {
                return false;
            }
            passes[index].pop();
            if opens_a_pass {
                passes.pop();
            }
        }
        true
    }
}
