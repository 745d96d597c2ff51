//! Own and inclusive sums, and folded text.

use pmukit_profile::{Amount, Collector, Grouping, Profile};

use crate::elf::{Elf, LOADED_AT, load};
use crate::{folded, sample};

/// Each sample is an event, a period, and a stack of positions in `functions`, innermost first.
fn profile(functions: &[&str], samples: &[(usize, u64, &[u64])]) -> Profile {
    let functions: Vec<_> =
        functions.iter().zip(0..).map(|(&f, at)| (f, at * 0x100, 0x100)).collect();
    let folder = tempfile::tempdir().unwrap();
    let mut collector = Collector::new([("cycles", "count"), ("faults", "count")]);
    load(&mut collector, folder.path(), &Elf::default().functions(&functions).bytes());
    for (&(event, period, stack), within) in samples.iter().zip(1..) {
        let stack: Vec<_> = stack.iter().map(|at| LOADED_AT + at * 0x100 + within).collect();
        let mut sample = sample(1, &stack);
        sample.event = event;
        collector.sample(&sample, period, 0);
    }
    collector.finish()
}

#[test]
fn recursion_counts_once_and_events_stay_apart() {
    let samples: [(_, _, &[_]); 4] =
        [(0, 10, &[1, 1, 1, 0]), (0, 10, &[1, 0]), (0, 50, &[2, 1, 0]), (1, 1, &[0])];
    let profile = profile(&["main", "walk", "leaf"], &samples);
    let amount = |samples, weight| Amount { samples, weight };
    let rows = |event, grouping| {
        let rows = profile.rows(event, grouping).into_iter();
        rows.map(|row| (row.name, row.own, row.inclusive)).collect::<Vec<_>>()
    };
    let by_symbol = [
        ("leaf".into(), amount(1, 50), amount(1, 50)),
        ("walk".into(), amount(2, 20), amount(3, 70)),
        ("main".into(), amount(0, 0), amount(3, 70)),
    ];
    assert_eq!(rows(0, Grouping::Symbol), by_symbol);
    assert_eq!(rows(0, Grouping::Module), [("app".into(), amount(3, 70), amount(3, 70))]);
    assert_eq!(rows(1, Grouping::Symbol), [("main".into(), amount(1, 1), amount(1, 1))]);
    assert_eq!(rows(2, Grouping::Symbol), []);
}

#[test]
fn folded_stacks_merge_and_are_weighted_only_where_periods_vary() {
    for (last_period, expected) in [(10, ["main 1", "main;f 2"]), (70, ["main 70", "main;f 20"])] {
        let samples: [(_, _, &[_]); 3] =
            [(0, 10, &[1, 0]), (0, 10, &[1, 0]), (0, last_period, &[0])];
        assert_eq!(folded(&profile(&["main", "f"], &samples)), expected);
    }
}

#[test]
fn a_name_stays_one_frame() {
    for (name, line) in [
        ("Vec<T>::push", "Vec<T>::push 1"),
        ("<[u8; 4]>::hash", "<[u8: 4]>::hash 1"),
        ("worker 12", "worker_12 1"),
        ("# note", "#_note 1"),
    ] {
        assert_eq!(folded(&profile(&[name], &[(0, 1, &[0])])), [line]);
    }
}
