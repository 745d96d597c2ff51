//! Whole duels on seeded noise.

use std::f64::consts::TAU;

use serde_json::json;

use super::*;

const TRIALS: u64 = 100;
const MOST_ROUNDS: usize = 100;

/// SplitMix64.
struct Random(u64);

impl Random {
    fn uniform(&mut self) -> f64 {
        self.0 = self.0.wrapping_add(0x9e37_79b9_7f4a_7c15);
        let mixed = (self.0 ^ self.0 >> 30).wrapping_mul(0xbf58_476d_1ce4_e5b9);
        let mixed = (mixed ^ mixed >> 27).wrapping_mul(0x94d0_49bb_1331_11eb);
        ((mixed ^ mixed >> 31) >> 11) as f64 / (1u64 << 53) as f64
    }

    fn normal(&mut self) -> f64 {
        (-2.0 * (1.0 - self.uniform()).ln()).sqrt() * (TAU * self.uniform()).cos()
    }
}

/// The count of the machine's nth run.
type Noise = fn(&mut Random, f64) -> f64;

const NOISES: [(&str, Noise); 6] = [
    ("normal", |random, _| 1000.0 + 20.0 * random.normal()),
    ("skewed", |random, _| 1000.0 + 10.0 * random.normal().exp()),
    ("spikes", |random, _| 1000.0 + random.normal() + 200.0 * (random.uniform() + 0.05).floor()),
    ("two values", |random, _| 1000.0 + random.uniform().round()),
    ("drift", |random, run| 1000.0 + 3.0 * run + random.normal()),
    ("every other run", |random, run| 1000.0 + 30.0 * (run % 2.0) + random.normal()),
];

fn gate(limit: Option<f64>) -> Gate {
    Gate { fail_above: limit, ..Gate::default() }
}

/// `count` gives an event's count on a side, in the machine's nth run.
fn duel(
    gate: &Gate,
    events: usize,
    is_emulated: bool,
    mut count: impl FnMut(usize, f64) -> f64,
) -> Comparison {
    let mut runs = 0.0;
    let mut round = |order: [usize; 2]| {
        let mut round = order.map(|side| {
            runs += 1.0;
            let event = |_| json!({"name": "a", "status": "measured", "value": count(side, runs)});
            let events: Vec<_> = (0..events).map(event).collect();
            serde_json::from_value(json!({"schema": 1, "events": events})).unwrap()
        });
        round.rotate_left(order[0]);
        round
    };
    let mut rounds = Rounds::after(round([0, 1]), is_emulated, gate);
    while !rounds.is_settled() && rounds.count() < MOST_ROUNDS {
        rounds.add(&round(rounds.order()));
    }
    rounds.comparison()
}

/// In how many trials the gate found `finding`, when the new command did `factor` times the work.
fn found(finding: Finding, noise: Noise, events: usize, factor: f64, limit: f64) -> usize {
    let trial = |&seed: &u64| {
        let mut random = Random(seed);
        let count = |side: usize, run| noise(&mut random, run) * [1.0, factor][side];
        duel(&gate(Some(limit)), events, false, count).worst() == finding
    };
    (0..TRIALS).filter(trial).count()
}

#[test]
fn equal_commands_cry_regression_at_most_once_in_twenty_trials() {
    // A limit of 0 is the hardest: any rise that seems sure is a false alarm.
    let with_many_events = ("six events", NOISES[0].1, 6);
    let cases = NOISES.map(|(name, noise)| (name, noise, 1)).into_iter().chain([with_many_events]);
    for (name, noise, events) in cases {
        let alarms = found(Finding::Regression, noise, events, 1.0, 0.0);
        assert!(alarms as u64 <= TRIALS / 20, "{name}: {alarms} of {TRIALS}");
    }
}

#[test]
fn the_same_looks_through_an_ordinary_interval_would_raise_false_alarms() {
    let cries = |&seed: &u64| {
        let mut random = Random(seed);
        let [base, new] =
            [(); 2].map(|()| [(); MOST_ROUNDS].map(|()| NOISES[0].1(&mut random, 0.0)));
        (2..MOST_ROUNDS).any(|rounds| {
            let [base, new] = [base, new].map(|it| Runs::new(it.into_iter().take(rounds)).unwrap());
            Change::between(base, new).verdict(0.0) == crate::compare::Verdict::Above
        })
    };
    assert!((0..TRIALS).filter(cries).count() as u64 > TRIALS / 20);
}

#[test]
fn a_real_regression_is_caught_and_a_harmless_change_passes() {
    for (name, noise) in NOISES {
        let caught = found(Finding::Regression, noise, 1, 1.1, 5.0);
        let passed = found(Finding::Ok, noise, 1, 1.01, 5.0);
        assert!(caught.min(passed) as u64 >= TRIALS * 19 / 20, "{name}: {caught}, {passed}");
    }
}

#[test]
fn exact_counts_are_judged_after_two_rounds_if_they_do_repeat() {
    let outcome = |is_emulated, count: fn(usize, f64) -> f64| {
        let comparison = duel(&gate(Some(0.05)), 1, is_emulated, count);
        (comparison.worst(), comparison.rounds.unwrap())
    };
    assert_eq!(outcome(true, |side, _| [1e6, 1.001e6][side]), (Finding::Regression, 2));
    assert_eq!(outcome(true, |_, _| 1e6), (Finding::Ok, 2));
    assert_eq!(outcome(false, |side, _| [1e6, 1.001e6][side]), (Finding::Regression, 5));
    // Only the warm-up differs, and it is not in the mean.
    assert_eq!(outcome(true, |_, run| if run == 2.0 { 9e6 } else { 1e6 }), (Finding::Ok, 5));
}

#[test]
fn without_a_limit_it_goes_on_until_the_change_is_known() {
    let mut random = Random(1);
    let comparison = duel(&gate(None), 1, false, |_, run| NOISES[0].1(&mut random, run) + 1000.0);
    assert!(comparison.rows[0].change.unwrap().margin_percent().unwrap() <= 1.0);
}

/// The ratio is integrated here from its definition, over the effect size and the unknown spread.
#[test]
fn the_likelihood_ratio_at_the_margin_is_the_inverse_of_the_risk() {
    let values = [3.0, -1.0, 4.0, 1.0, -5.0, 9.0, 2.0, 6.0];
    let runs = Runs::of_either_sign(values).unwrap();
    let edge = runs.mean - lasting_margin(runs, 0.05);
    let likelihood = |effect: f64| {
        let at = |spread: f64| {
            let squares = values.iter().map(|value| ((value - edge) / spread - effect).powi(2));
            (-squares.sum::<f64>() / 2.0).exp() / spread.powi(values.len() as i32)
        };
        (-20..140).map(|step| at((f64::from(step) / 20.0).exp())).sum::<f64>()
    };
    let effects = (-80..80).map(|step| f64::from(step) / 10.0);
    let weight = |effect: f64| (-effect * effect / 2.0).exp() / TAU.sqrt() / 10.0;
    let ratio = effects.map(|it| weight(it) * likelihood(it)).sum::<f64>() / likelihood(0.0);
    assert!((ratio - 20.0).abs() < 0.01, "{ratio}");
}
