//! The solver beside a plain backtracking search over the same counter masks, and the time to plan
//! a long list.

use std::hint::black_box;
use std::time::Duration;

use criterion::{Criterion, criterion_group, criterion_main};
use pmukit::Target;
use pmukit::plan::PlanOptions;
use pmukit_benches::planning::hundred_events;
use pmukit_solver::{Busy, Demand, place};

/// Gives the first event each free counter in turn, and recurses on the rest. It works on bit masks
/// and allocates nothing, so it is as quick as this method gets.
fn backtrack(masks: &[u64], taken: u64, counters: &mut [u8]) -> bool {
    let Some((mask, rest)) = masks.split_first() else { return true };
    let mut choices = mask & !taken;
    while choices != 0 {
        let counter = choices.trailing_zeros();
        counters[0] = counter as u8;
        if backtrack(rest, taken | 1 << counter, &mut counters[1..]) {
            return true;
        }
        choices &= choices - 1;
    }
    false
}

/// Masks in about the proportions of an Intel table: most events take any counter, some only the
/// lower half, and a few only one.
fn ordinary_sets(events: usize, counters: u32, count: usize) -> Vec<Vec<u64>> {
    let mut state = 0x9e37_79b9_7f4a_7c15_u64;
    let mut mask = move |_| {
        state ^= state << 13;
        state ^= state >> 7;
        state ^= state << 17;
        match (state >> 20) % 100 {
            0..75 => (1 << counters) - 1,
            75..95 => (1 << counters.div_ceil(2).max(4)) - 1,
            _ => 1 << (state >> 40 & 3),
        }
    };
    (0..count).map(|_| (0..events).map(&mut mask).collect()).collect()
}

fn compare(criterion: &mut Criterion, name: &str, sets: &[Vec<u64>]) {
    let demands: Vec<Vec<Demand>> =
        sets.iter().map(|set| set.iter().copied().map(Demand::on).collect()).collect();
    for (set, demands) in sets.iter().zip(&demands) {
        assert_eq!(backtrack(set, 0, &mut [0; 64]), place(demands, Busy::NONE).is_some());
    }
    let mut group = criterion.benchmark_group(name);
    group.bench_function("pmukit", |bencher| {
        bencher.iter(|| {
            for demands in &demands {
                black_box(&place(black_box(demands), Busy::NONE));
            }
        });
    });
    group.bench_function("backtracking", |bencher| {
        bencher.iter(|| {
            for set in sets {
                let mut counters = [0; 64];
                black_box((backtrack(black_box(set), 0, &mut counters), &counters));
            }
        });
    });
    group.finish();
}

fn placement(criterion: &mut Criterion) {
    compare(criterion, "100 ordinary sets of 4", &ordinary_sets(4, 4, 100));
    compare(criterion, "100 ordinary sets of 8", &ordinary_sets(8, 8, 100));
    // Sets that need no second thought are backtracking's best case.
    compare(criterion, "4 on any of 4", &[vec![0xf; 4]]);
    compare(criterion, "8 on any of 8", &[vec![0xff; 8]]);
    compare(criterion, "12 on 11", &[vec![0x7ff; 12]]);
    // With a thirteenth event and two more counters, counting alone cannot refuse them.
    compare(criterion, "12 on 11, and 1 elsewhere", &[[vec![0x7ff; 12], vec![0x1800]].concat()]);
}

fn planning(criterion: &mut Criterion) {
    let mut group = criterion.benchmark_group("plan 100 events");
    for cpu in ["skylakex", "alderlake", "zen3", "amd15h", "p4", "power5", "power7", "power9"] {
        let target = Target::named(cpu).unwrap();
        let events = hundred_events(&target);
        let plan = || target.plan(black_box(&events), &PlanOptions::default()).unwrap();
        let proof = if plan().is_fewest() { "proved" } else { "unproved" };
        let name = format!("{cpu}, {} passes, {proof}", plan().rounds().len());
        group.bench_function(name, |bencher| bencher.iter(plan));
    }
    group.finish();
}

criterion_group! {
    name = benches;
    config = Criterion::default()
        .sample_size(10)
        .warm_up_time(Duration::from_millis(300))
        .measurement_time(Duration::from_secs(1));
    targets = placement, planning
}
criterion_main!(benches);
