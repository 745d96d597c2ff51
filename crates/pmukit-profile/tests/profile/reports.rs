//! Own and inclusive sums, and folded text.

use pmukit_core::{ProcessId, ThreadId};
use pmukit_profile::{Amount, Change, Collector, Grouping, Inlined, Profile, Row};

use crate::elf::{Elf, LOADED_AT, load};
use crate::{collector, folded, sample};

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

#[test]
fn neighbours_count_each_call_once_for_each_stack() {
    let samples: [(_, _, &[_]); 4] =
        [(0, 10, &[1, 1, 1, 0]), (0, 20, &[2, 1, 0]), (0, 40, &[1, 2, 0]), (0, 80, &[0])];
    let profile = profile(&["main", "walk", "leaf"], &samples);
    let walk = profile.rows(0, Grouping::Symbol).into_iter().find(|it| it.name == "walk").unwrap();
    let found = profile.neighbours(0, &walk, Inlined::Hidden);
    let show = |rows: &[Row<'_>]| -> Vec<_> {
        rows.iter().map(|it| format!("{} {}", it.name, it.inclusive.weight)).collect()
    };
    assert_eq!(show(&found.callers), ["leaf 40", "main 30", "walk 10"]);
    assert_eq!(show(&found.callees), ["leaf 20", "walk 10"]);
}

#[test]
fn changes_pair_functions_by_name_and_know_their_noise() {
    let run = |functions: &[&str], counts: &[usize]| {
        let stacks = [[0], [1], [2]];
        let samples = counts.iter().zip(&stacks).flat_map(|(&n, it)| vec![(0, 5, &it[..]); n]);
        profile(functions, &samples.collect::<Vec<_>>())
    };
    let before = run(&["same", "grows", "goes"], &[50, 10, 30]);
    let after = run(&["grows", "same"], &[60, 55]);
    let [before, after] = [&before, &after].map(|it| it.rows(0, Grouping::Symbol));
    let changes = Change::between(before, after, |row| row.own);
    let changes: Vec<_> = (changes.iter())
        .map(|it| (&*it.name, it.before.weight, it.after.weight, it.is_within_noise()))
        .collect();
    assert_eq!(
        changes,
        [("grows", 50, 300, false), ("goes", 150, 0, false), ("same", 250, 275, true)]
    );
}

#[test]
fn narrow_frames_count_for_their_callers() {
    let samples: [(_, _, &[_]); 4] =
        [(0, 6, &[2, 1, 0]), (0, 7, &[3, 1, 0]), (0, 5, &[3, 2, 0]), (0, 82, &[3, 0])];
    let mut text = Vec::new();
    let profile = profile(&["main", "a", "b", "c"], &samples);
    profile.write_folded_above(0.1, 0, Inlined::Shown, &mut text).unwrap();
    assert_eq!(String::from_utf8(text).unwrap(), "main 5\nmain;a 13\nmain;c 82\n");
}

#[test]
fn threads_past_the_first_thousands_share_a_row_by_name() {
    let mut collector = collector();
    collector.name_thread(ProcessId(1), ThreadId(1), "server");
    for id in 2..10_002 {
        collector.name_thread(ProcessId(1), ThreadId(id), "worker");
        let mut sample = sample(1, &[0x10]);
        sample.thread = ThreadId(id);
        collector.sample(&sample, 1, 0);
    }
    let profile = collector.finish();
    let first = |grouping| {
        let rows = profile.rows(0, grouping);
        (rows.len(), rows[0].name.to_string(), rows[0].id, rows[0].own.samples)
    };
    assert_eq!(first(Grouping::Thread), (4097, "worker".into(), None, 10_000 - 4096));
    assert_eq!(first(Grouping::Process), (1, "server".into(), Some(1), 10_000));
}
