//! Judging two commands again and again while their runs come in, without raising false alarms.

use super::stored::{Entry, Object};
use super::{CONFIDENCE, Change, Comparison, Finding, Gate, Row, Runs};

/// Judging takes time in proportion to the rounds, so it waits until they have grown by this part.
const GROWTH_BETWEEN_LOOKS: usize = 32;

/// Without a limit, a change is known well enough at this margin, or at half its own size.
const FINE_MARGIN_PERCENT: f64 = 1.0;

/// The runs so far of the base and the new command, which are sides 0 and 1.
pub(crate) struct Rounds<'a> {
    gate: &'a Gate,
    warm_up: [Object; 2],
    counted: [Object; 2],
    count: usize,
    next_look: usize,
    /// The back end adds no noise, and every count so far has been that of the warm-up.
    is_exact: bool,
}

impl<'a> Rounds<'a> {
    pub(crate) fn after(warm_up: [Object; 2], is_emulated: bool, gate: &'a Gate) -> Self {
        let counted = warm_up.each_ref().map(Object::emptied);
        Self { gate, warm_up, counted, count: 0, next_look: 0, is_exact: is_emulated }
    }

    /// The sides in the order of the next round. This is the Thue-Morse sequence, which gives each
    /// its share of going first, cancels a steady drift, and has no period for a disturbance to match.
    pub(crate) fn order(&self) -> [usize; 2] {
        if self.count.count_ones().is_multiple_of(2) { [0, 1] } else { [1, 0] }
    }

    pub(crate) fn count(&self) -> usize {
        self.count
    }

    pub(crate) fn add(&mut self, round: &[Object; 2]) {
        for ((counted, warm_up), run) in self.counted.iter_mut().zip(&self.warm_up).zip(round) {
            counted.absorb(run);
            if run.shortfall().is_some() {
                self.next_look = 0;
            }
            let mut events = warm_up.events.iter().zip(&run.events);
            self.is_exact &= events.all(|(before, now)| before.runs() == now.runs());
        }
        self.count += 1;
    }

    /// Whether more rounds have nothing to add to the verdict.
    pub(crate) fn is_settled(&mut self) -> bool {
        if self.count < self.next_look {
            return false;
        }
        self.next_look = self.count + 1 + self.count / GROWTH_BETWEEN_LOOKS;
        let comparison = self.comparison();
        let has_limit = self.gate.fail_above.or(self.gate.fail_below).is_some();
        let is_rough = |change: Change| {
            change.margin > Some(change.difference.abs() / 2.0)
                && change.margin_percent().is_none_or(|margin| margin > FINE_MARGIN_PERCENT)
        };
        let is_open = |row: &Row| match row.finding {
            Finding::Ok => !has_limit && row.change.is_some_and(is_rough),
            finding => finding == Finding::Undecided,
        };
        comparison.worst() >= Finding::NotComparable || !comparison.rows.iter().any(is_open)
    }

    /// Before the first round it is that of the warm-up, which can only show what is amiss.
    pub(crate) fn comparison(&self) -> Comparison {
        let [base, new] = if self.count == 0 { &self.warm_up } else { &self.counted };
        let judged =
            if self.gate.only.is_empty() { base.events.len() } else { self.gate.only.len() };
        // Any one row can fail the gate, so they share the risk.
        let risk = (1.0 - CONFIDENCE) / judged.max(1) as f64;
        let paired = |base: &Entry, new: &Entry| {
            let (before, after) = (base.runs()?.mean, new.runs()?.mean);
            let differences = new.series().zip(base.series()).map(|(new, base)| new - base);
            let margin = match Runs::of_either_sign(differences).filter(|_| self.count > 1) {
                Some(differences) if self.is_exact && differences.squares == 0.0 => 0.0,
                Some(differences) => lasting_margin(differences, risk),
                None => f64::INFINITY,
            };
            Some(Change {
                base: before,
                difference: after - before,
                margin: Some(margin),
                gap: None,
            })
        };
        Comparison { rounds: Some(self.count), ..Comparison::by(&paired, base, new, self.gate) }
    }
}

/// A margin around the mean of normal values that holds after every one of them at once, but for
/// `risk`. It is infinite for the first few.
///
/// Student's interval holds for one look, and fails sooner or later under many. This one has the
/// means for which the t-test's likelihood ratio, averaged over a standard normal effect size, is
/// below `1 / risk`. At the true mean that ratio is a martingale, so Ville's inequality bounds the
/// chance that it ever gets there.
fn lasting_margin(values: Runs, risk: f64) -> f64 {
    let count = values.count as f64;
    let root = (risk * risk / (count + 1.0)).powf(count.recip());
    let room = (count + 1.0) * root - 1.0;
    if room <= 0.0 {
        return f64::INFINITY;
    }
    (values.squares / count * (count + 1.0) * (1.0 - root) / room).sqrt()
}

#[cfg(test)]
mod tests;
