//! Counts, and how far each can be trusted.

use core::fmt;

/// How far a reading can be trusted, best first: the worst of several is their maximum.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Status {
    /// It was on a counter the whole time.
    Measured,
    /// It shared a counter, and was scaled up from the time that it had one. Or it
    /// [comes from a model](Reading::is_modelled).
    Estimated,
    /// Someone else changed the registers, a wrap may have been missed, or work escaped. No value.
    Disturbed,
    /// It never got a counter. No value.
    NotCounted,
    /// The machine cannot count it. No value.
    Unsupported,
}

impl Status {
    /// Every status, best first.
    pub const ALL: [Self; 5] =
        [Self::Measured, Self::Estimated, Self::Disturbed, Self::NotCounted, Self::Unsupported];

    /// Its name in JSON, such as `not-counted`.
    pub const fn as_str(self) -> &'static str {
        match self {
            Self::Measured => "measured",
            Self::Estimated => "estimated",
            Self::Disturbed => "disturbed",
            Self::NotCounted => "not-counted",
            Self::Unsupported => "unsupported",
        }
    }

    /// Whether a reading with this status has a number.
    pub const fn has_value(self) -> bool {
        matches!(self, Self::Measured | Self::Estimated)
    }
}

impl fmt::Display for Status {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(self.as_str())
    }
}

/// A back end's running totals for one counter. Subtract two with [`Tally::since`] before making a
/// [`Reading`]: scaled totals cannot be subtracted.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Tally {
    /// The events seen, widened to 64 bits.
    pub raw: u64,
    /// The time for which it should have counted.
    pub enabled_ns: u64,
    /// The time for which it had a counter.
    pub running_ns: u64,
    /// How often the back end found its registers changed or a wrap in doubt.
    pub disturbances: u32,
    /// It was on a counter when this was read. That proves a count whose times stood still, as
    /// they do between user-space reads on a machine without a usable clock.
    pub on_counter: bool,
    /// It comes from a model of a cache or a predictor, so it is an estimate at best.
    pub modelled: bool,
}

impl Tally {
    /// An undisturbed tally.
    #[inline]
    pub const fn new(raw: u64, enabled_ns: u64, running_ns: u64) -> Self {
        Self { raw, enabled_ns, running_ns, disturbances: 0, on_counter: false, modelled: false }
    }

    /// What was added after `earlier`.
    #[inline]
    #[must_use]
    pub const fn since(self, earlier: Self) -> Self {
        Self {
            raw: self.raw.wrapping_sub(earlier.raw),
            enabled_ns: self.enabled_ns.saturating_sub(earlier.enabled_ns),
            running_ns: self.running_ns.saturating_sub(earlier.running_ns),
            disturbances: self.disturbances.saturating_sub(earlier.disturbances),
            on_counter: self.on_counter,
            modelled: self.modelled,
        }
    }
}

/// A count with its caveats.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Reading {
    status: Status,
    value: u64,
    raw: u64,
    enabled_ns: u64,
    running_ns: u64,
}

impl Reading {
    /// An event that the machine cannot count.
    pub const UNSUPPORTED: Self = Self::absent(Status::Unsupported);
    /// An event that was never started. Adding it to another reading changes nothing.
    pub const NOT_COUNTED: Self = Self::absent(Status::NotCounted);

    const fn absent(status: Status) -> Self {
        Self { status, value: 0, raw: 0, enabled_ns: 0, running_ns: 0 }
    }

    /// A count that is exact by definition, such as one that the user wrote into a counter.
    pub const fn exact(count: u64) -> Self {
        Self { status: Status::Measured, value: count, raw: count, enabled_ns: 0, running_ns: 0 }
    }

    /// How far it can be trusted.
    pub const fn status(&self) -> Status {
        self.status
    }

    /// The count, scaled if it is an estimate. `None` where there is no trustworthy number.
    pub const fn value(&self) -> Option<u64> {
        if self.status.has_value() { Some(self.value) } else { None }
    }

    /// Whether it is an estimate because it comes from a model, and not for lack of time on a counter.
    pub const fn is_modelled(&self) -> bool {
        matches!(self.status, Status::Estimated) && self.running_ns >= self.enabled_ns
    }

    /// What the counter showed, unscaled and whatever the status.
    pub const fn raw(&self) -> u64 {
        self.raw
    }

    /// The time for which it should have counted.
    pub const fn enabled_ns(&self) -> u64 {
        self.enabled_ns
    }

    /// The time for which it had a counter.
    pub const fn running_ns(&self) -> u64 {
        self.running_ns
    }

    /// The share of the time for which it had a counter, from 0 to 1.
    pub fn coverage(&self) -> f64 {
        match self.status {
            Status::Measured => 1.0,
            _ if self.enabled_ns == 0 => 0.0,
            _ => self.running_ns as f64 / self.enabled_ns as f64,
        }
    }

    /// The total of readings of one event from several CPUs, threads, core types or periods.
    ///
    /// Each is scaled by its own times. One that was never due to count adds nothing. One that was
    /// due and never got a counter is filled in at the others' rate, which makes the total an
    /// estimate.
    pub fn total(readings: impl IntoIterator<Item = Self>) -> Self {
        let mut total = Self::NOT_COUNTED;
        let mut worst = None;
        let mut missed_ns = 0_u64;
        for reading in readings {
            total.value = total.value.saturating_add(reading.value);
            total.raw = total.raw.saturating_add(reading.raw);
            total.enabled_ns = total.enabled_ns.saturating_add(reading.enabled_ns);
            total.running_ns = total.running_ns.saturating_add(reading.running_ns);
            match reading.status {
                Status::NotCounted => missed_ns = missed_ns.saturating_add(reading.enabled_ns),
                status => worst = worst.max(Some(status)),
            }
        }
        total.status = worst.unwrap_or(Status::NotCounted);
        if missed_ns > 0 && total.status.has_value() {
            match total.enabled_ns - missed_ns {
                0 => total.status = Status::NotCounted,
                seen_ns => {
                    total.status = Status::Estimated;
                    total.value = scale(total.value, total.enabled_ns, seen_ns);
                }
            }
        }
        total
    }

    /// For a [sampled](crate::Following::Sampled) register, or a total of them: its mean over the
    /// time and the CPUs, in thousandths.
    #[must_use]
    pub fn into_mean(self) -> Self {
        match self.running_ns {
            _ if self.raw == u64::MAX => Self { status: Status::Disturbed, ..self },
            0 => Self { status: self.status.max(Status::NotCounted), ..self },
            time => {
                let (time, sum) = (u128::from(time), u128::from(self.raw) * 1_000_000);
                Self { value: ((sum + time / 2) / time) as u64, ..self }
            }
        }
    }

    /// The sum of different events' readings, each times its weight. It has the worst of their
    /// statuses and the times of the least covered. A sum below zero is `Disturbed`.
    pub fn weighted_sum(terms: impl IntoIterator<Item = (i32, Self)>) -> Self {
        let (mut value, mut raw) = (0_i128, 0_i128);
        let mut worst = None::<Self>;
        for (weight, term) in terms {
            value = value.saturating_add(i128::from(weight) * i128::from(term.value));
            raw = raw.saturating_add(i128::from(weight) * i128::from(term.raw));
            let rank = |reading: Self| (reading.status, -reading.coverage(), reading.enabled_ns);
            worst = worst.filter(|&worst| rank(worst) >= rank(term)).or(Some(term));
        }
        let mut sum = worst.unwrap_or(Self::NOT_COUNTED);
        if value < 0 {
            sum.status = sum.status.max(Status::Disturbed);
        }
        let narrow = |count: i128| count.max(0).try_into().unwrap_or(u64::MAX);
        Self {
            value: if sum.status.has_value() { narrow(value) } else { 0 },
            raw: narrow(raw),
            ..sum
        }
    }
}

impl From<Tally> for Reading {
    #[inline]
    fn from(tally: Tally) -> Self {
        let Tally { raw, enabled_ns, running_ns, .. } = tally;
        let (status, value) = if tally.disturbances > 0 {
            (Status::Disturbed, 0)
        } else if running_ns >= enabled_ns && (running_ns > 0 || tally.on_counter) {
            (if tally.modelled { Status::Estimated } else { Status::Measured }, raw)
        } else if running_ns == 0 {
            (Status::NotCounted, 0)
        } else {
            (Status::Estimated, scale(raw, enabled_ns, running_ns))
        };
        Self { status, value, raw, enabled_ns, running_ns }
    }
}

/// `count * whole / part`, rounded, with a 128-bit product.
fn scale(count: u64, whole: u64, part: u64) -> u64 {
    let part = u128::from(part);
    let scaled = (u128::from(count) * u128::from(whole) + part / 2) / part;
    scaled.try_into().unwrap_or(u64::MAX)
}

/// Prints as `1200`, `1200 (estimated from 50.0% of the time)`, `1200 (from a model)` or `not-counted`.
impl fmt::Display for Reading {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.status {
            Status::Measured => write!(f, "{}", self.value),
            Status::Estimated if self.is_modelled() => write!(f, "{} (from a model)", self.value),
            Status::Estimated => {
                let percent = 100.0 * self.coverage();
                write!(f, "{} (estimated from {percent:.1}% of the time)", self.value)
            }
            status => write!(f, "{status}"),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn reading(raw: u64, enabled_ns: u64, running_ns: u64) -> Reading {
        Tally::new(raw, enabled_ns, running_ns).into()
    }

    fn summary(reading: Reading) -> (Status, Option<u64>) {
        (reading.status(), reading.value())
    }

    #[test]
    fn no_running_time_means_no_number() {
        assert_eq!(summary(reading(0, 1_000, 0)), (Status::NotCounted, None));
        assert_eq!(summary(reading(0, 0, 0)), (Status::NotCounted, None));
        assert_eq!(summary(reading(0, 1_000, 1_000)), (Status::Measured, Some(0)));
    }

    #[test]
    fn a_counter_seen_running_is_measured_though_its_times_stood_still() {
        let seen = Tally { on_counter: true, ..Tally::new(7, 0, 0) };
        assert_eq!(summary(seen.into()), (Status::Measured, Some(7)));
    }

    #[test]
    fn a_models_count_is_an_estimate_that_says_so() {
        let modelled = Tally { modelled: true, ..Tally::new(7, 10, 10) }.since(Tally::default());
        let total = Reading::total([modelled.into(), reading(1, 10, 10)]);
        assert_eq!(summary(total), (Status::Estimated, Some(8)));
        assert_eq!(alloc::format!("{total}"), "8 (from a model)");
        assert!(!reading(7, 10, 5).is_modelled() && !reading(7, 10, 10).is_modelled());
    }

    #[test]
    fn differences_are_scaled_rather_than_totals() {
        let earlier = Tally::new(1_000, 1_000, 1_000);
        let later = Tally::new(1_100, 2_000, 1_250);
        assert_eq!(summary(later.since(earlier).into()), (Status::Estimated, Some(400)));
    }

    #[test]
    fn scaling_survives_a_product_beyond_64_bits() {
        let hour_ns = 3_600_000_000_000;
        assert_eq!(
            reading(5_000_000_000_000, hour_ns, hour_ns / 2).value(),
            Some(10_000_000_000_000)
        );
    }

    #[test]
    fn a_disturbance_spoils_only_the_interval_that_holds_it() {
        let spoilt = Tally { disturbances: 1, ..Tally::new(10, 10, 10) };
        let later = Tally { disturbances: 1, ..Tally::new(30, 20, 20) };
        assert_eq!(summary(spoilt.into()), (Status::Disturbed, None));
        assert_eq!(summary(later.since(spoilt).into()), (Status::Measured, Some(20)));
    }

    #[test]
    fn a_weighted_sum_is_no_better_than_its_worst_term() {
        let sum = |terms: &[(i32, Reading)]| summary(Reading::weighted_sum(terms.iter().copied()));
        let (whole, half) = (reading(10, 100, 100), reading(10, 100, 50));
        assert_eq!(sum(&[(1, whole), (4, whole)]), (Status::Measured, Some(50)));
        assert_eq!(sum(&[(1, half), (-1, whole)]), (Status::Estimated, Some(10)));
        assert_eq!(sum(&[(1, whole), (-1, half)]), (Status::Disturbed, None));
        assert_eq!(sum(&[(1, whole), (0, reading(0, 100, 0))]), (Status::NotCounted, None));
    }

    #[test]
    fn totals_scale_each_part_by_its_own_times() {
        let total = |parts: &[Reading]| summary(Reading::total(parts.iter().copied()));
        let busy = reading(100, 1_000, 500);
        let quiet = reading(10, 1_000, 1_000);
        assert_eq!(total(&[busy, quiet]), (Status::Estimated, Some(210)));
        assert_eq!(total(&[quiet, reading(0, 0, 0)]), (Status::Measured, Some(10)));
        assert_eq!(total(&[quiet, reading(0, 1_000, 0)]), (Status::Estimated, Some(20)));
        assert_eq!(total(&[Reading::exact(5), reading(0, 1_000, 0)]), (Status::NotCounted, None));
        assert_eq!(total(&[quiet, Reading::UNSUPPORTED]), (Status::Unsupported, None));
        assert_eq!(total(&[]), (Status::NotCounted, None));
    }
}
