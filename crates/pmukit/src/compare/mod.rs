//! Whether a count has changed by more than its noise.
//!
//! ```
//! use pmukit::compare::{Change, Runs, Verdict};
//!
//! let base = Runs::new([1000.0, 1002.0, 998.0]).unwrap();
//! let new = Runs::new([1031.0, 1029.0, 1030.0]).unwrap();
//! let change = Change::between(base, new);
//!
//! assert_eq!(change.percent(), Some(3.0));
//! assert_eq!(change.verdict(1.0), Verdict::Above);
//! assert_eq!(change.verdict(3.0), Verdict::Undecided);
//! assert_eq!(change.verdict(5.0), Verdict::Within);
//! ```
//!
//! With the feature `serde`, a `Comparison` judges two whole results, as `pmukit compare` does,
//! and a `Duel` runs two commands until it can judge them.

#[cfg(feature = "serde")]
mod judgement;
#[cfg(feature = "serde")]
pub(crate) mod likeness;
#[cfg(feature = "serde")]
pub(crate) mod rounds;
#[cfg(feature = "serde")]
pub(crate) mod stored;
mod student;

#[cfg(feature = "serde")]
pub use self::{
    judgement::{Comparison, ELAPSED, Finding, Gate, Kind, Row, Side},
    stored::{ReadError, Stored},
};
#[cfg(feature = "serde")]
pub use crate::experiment::duel::Duel;

/// The share of repeated experiments in which [`Change::margin`] covers the true change.
pub const CONFIDENCE: f64 = 0.95;

/// One event's counts from one or more runs of the same work.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Runs {
    count: usize,
    mean: f64,
    /// The sum of the squared distances from the mean.
    squares: f64,
    least: f64,
    greatest: f64,
}

impl Runs {
    /// `None` if there is no count, or one is outside the range of a 64-bit counter.
    pub fn new(counts: impl IntoIterator<Item = f64>) -> Option<Self> {
        Self::of_either_sign(counts).filter(|runs| runs.least >= 0.0)
    }

    /// A metric may be negative.
    fn of_either_sign(counts: impl IntoIterator<Item = f64>) -> Option<Self> {
        let mut runs =
            Self { count: 0, mean: 0.0, squares: 0.0, least: f64::MAX, greatest: f64::MIN };
        for count in counts {
            if !(0.0..=u64::MAX as f64).contains(&count.abs()) {
                return None;
            }
            // Welford's update, which keeps a small spread among large counts.
            let distance = count - runs.mean;
            runs.count += 1;
            runs.mean += distance / runs.count as f64;
            runs.squares += distance * (count - runs.mean);
            (runs.least, runs.greatest) = (runs.least.min(count), runs.greatest.max(count));
        }
        (runs.count > 0).then_some(runs)
    }

    /// The number of runs.
    pub fn count(self) -> usize {
        self.count
    }

    /// Their mean.
    pub fn mean(self) -> f64 {
        self.mean
    }

    fn freedom(self) -> f64 {
        (self.count - 1) as f64
    }

    fn variance(self) -> Option<f64> {
        (self.count > 1).then(|| self.squares / self.freedom())
    }
}

/// How the mean of a count moved, and how well that is known.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Change {
    base: f64,
    difference: f64,
    margin: Option<f64>,
    /// How far all new runs lie above all of the base, and below, if chance would rarely part them.
    gap: Option<(f64, f64)>,
}

/// Where a [`Change`] stands against a limit.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Verdict {
    /// It is at or below the limit, whatever the noise.
    Within,
    /// The noise reaches to both sides of the limit. More runs would narrow it.
    Undecided,
    /// It is above the limit, whatever the noise.
    Above,
}

impl Change {
    /// The change from `base` to `new`, with Welch's interval. A side that has one run is taken to
    /// be as noisy as the other.
    pub fn between(base: Runs, new: Runs) -> Self {
        let (base_runs, new_runs) = (base.count as f64, new.count as f64);
        let variance_and_freedom = match (base.variance(), new.variance()) {
            (Some(of_base), Some(of_new)) => {
                let (a, b) = (of_base / base_runs, of_new / new_runs);
                Some((a + b, (a + b).powi(2) / (a * a / base.freedom() + b * b / new.freedom())))
            }
            (Some(shared), None) | (None, Some(shared)) => {
                Some((shared / base_runs + shared / new_runs, base.freedom() + new.freedom()))
            }
            (None, None) => None,
        };
        let margin = variance_and_freedom.map(|(variance, freedom)| {
            variance.sqrt() * student::critical_value(CONFIDENCE, freedom)
        });
        // If nothing changed, all orders of the runs are equally likely, and one has the new on top.
        let chance: f64 =
            (1..=new.count).map(|run| run as f64 / (base_runs + run as f64)).product();
        let gap = (chance <= (1.0 - CONFIDENCE) / 2.0)
            .then_some((new.least - base.greatest, base.least - new.greatest));
        Self { base: base.mean, difference: new.mean - base.mean, margin, gap }
    }

    /// The new mean less the base's.
    pub fn difference(self) -> f64 {
        self.difference
    }

    /// How far the true difference may lie to either side. `None` from single runs, which say
    /// nothing of their noise.
    pub fn margin(self) -> Option<f64> {
        self.margin
    }

    /// The difference as a percentage of the base. `None` for a rise from zero.
    pub fn percent(self) -> Option<f64> {
        self.as_percent(self.difference)
    }

    /// The margin as a percentage of the base.
    pub fn margin_percent(self) -> Option<f64> {
        self.as_percent(self.margin?)
    }

    /// Whether the count rose by more than `limit` percent. Single runs are taken at face value, and
    /// a rise from zero is above every limit.
    ///
    /// One wild run widens the margin enough to hide a rise. So it is also above the limit if every
    /// new run is that far above every run of the base, given enough runs, such as four of each.
    pub fn verdict(self, limit: f64) -> Verdict {
        let exceeds =
            |amount| self.as_percent(amount).map_or(amount > 0.0, |percent| percent > limit);
        let margin = self.margin.unwrap_or(0.0);
        let is_above =
            exceeds(self.difference - margin) || self.gap.is_some_and(|(above, _)| exceeds(above));
        match (is_above, exceeds(self.difference + margin)) {
            (true, _) => Verdict::Above,
            (false, true) => Verdict::Undecided,
            (false, false) => Verdict::Within,
        }
    }

    /// The same change in the other direction, so that a [`verdict`](Self::verdict) is about a fall.
    #[must_use]
    pub fn mirrored(self) -> Self {
        Self {
            difference: -self.difference,
            gap: self.gap.map(|(above, below)| (below, above)),
            ..self
        }
    }

    fn as_percent(self, amount: f64) -> Option<f64> {
        let percent = if amount == 0.0 { 0.0 } else { 100.0 * amount / self.base.abs() };
        percent.is_finite().then_some(percent)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn change(base: &[u64], new: &[u64]) -> Change {
        let runs = |counts: &[u64]| Runs::new(counts.iter().map(|&count| count as f64)).unwrap();
        Change::between(runs(base), runs(new))
    }

    /// The margins are from SciPy's `ttest_ind`, with its degrees of freedom rounded down.
    #[test]
    fn margins_agree_with_scipy() {
        const HUGE: u64 = 1 << 40;
        let base = [100, 102, 98, 101, 99];
        for (change, expected) in [
            (change(&base, &[110, 111, 108, 113, 109, 112]), 2.400_165),
            (change(&[1000, 1100, 900], &[1050, 1051, 1049, 1050]), 248.419_981),
            (change(&base, &[110]), 4.808_944),
            (change(&[HUGE], &base.map(|count| count + HUGE)), 4.808_944),
        ] {
            assert!((change.margin().unwrap() / expected - 1.0).abs() < 1e-4, "{change:?}");
        }
    }

    #[test]
    fn only_a_rise_beyond_the_limit_and_the_noise_is_above() {
        let cases: [(&[u64], &[u64], Verdict); 14] = [
            (&[100], &[101], Verdict::Within),
            (&[100], &[102], Verdict::Above),
            (&[100], &[50], Verdict::Within),
            (&[100, 100], &[101, 101], Verdict::Within),
            (&[100, 100], &[102, 102], Verdict::Above),
            (&[90, 100, 110], &[95, 105, 115], Verdict::Undecided),
            (&[90, 100, 110], &[195, 205, 215], Verdict::Above),
            (&[100; 4], &[102, 102, 102, 150], Verdict::Above),
            (&[100; 4], &[101, 102, 102, 150], Verdict::Undecided),
            (&[100, 100, 100, 102], &[102, 102, 102, 150], Verdict::Undecided),
            (&[100; 3], &[102, 102, 150], Verdict::Undecided),
            (&[0], &[0], Verdict::Within),
            (&[0, 0], &[1, 1], Verdict::Above),
            (&[0, 0, 0], &[0, 1, 0], Verdict::Undecided),
        ];
        for (base, new, expected) in cases {
            assert_eq!(change(base, new).verdict(1.0), expected, "{base:?} to {new:?}");
        }
        assert_eq!(change(&[0], &[1]).percent(), None);
    }

    #[test]
    fn runs_must_be_counts() {
        for counts in [&[][..], &[-1.0], &[1.0, f64::NAN], &[1e300]] {
            assert_eq!(Runs::new(counts.iter().copied()), None);
        }
    }
}
