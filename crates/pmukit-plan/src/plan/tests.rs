//! Promises that hold on every built-in CPU.

use pmukit_core::{Request, ResolvedEvent, Source, SourceKind};

use super::{PlanError, PlanOptions};
use crate::Target;

fn fit(target: &Target, events: &[ResolvedEvent]) -> bool {
    let options = PlanOptions { single_pass: true, ..PlanOptions::default() };
    target
        .plan(events, &options)
        .is_ok_and(|plan| plan.passes().iter().all(|pass| pass.program().is_ok()))
}

/// About 24 events from all over the first core's table, each of which can be counted alone.
fn sample(target: &Target) -> Vec<ResolvedEvent> {
    let table = &target.cores()[0].table;
    let events = table.iter().step_by(table.len() / 24 + 1).map(|(id, event)| {
        let mut source = Source::new("cpu".into(), SourceKind::Core(0));
        let request = source.request.insert(Request::from(event.selection));
        request.event = Some(id);
        ResolvedEvent::new(event.name, vec![source])
    });
    events.filter(|event| fit(target, std::slice::from_ref(event))).collect()
}

#[test]
fn every_event_is_placed_once_and_every_conflict_is_minimal() {
    let mut conflicts = 0;
    for cpu in pmukit_tables::cpus().map(|cpu| cpu.name()) {
        let target = Target::named(cpu).unwrap();
        let events = sample(&target);
        let plan = target.plan(&events, &PlanOptions::default()).unwrap();
        let mut placed = plan.rounds().concat();
        placed.sort_unstable();
        assert!(placed.into_iter().eq(0..events.len()), "{cpu}");
        assert!(plan.passes().iter().all(|pass| pass.program().is_ok()), "{cpu}");
        assert_eq!(plan.conflict().is_some(), plan.passes().len() > 1, "{cpu}");

        let Some(conflict) = plan.conflict() else { continue };
        let without = |left_out: Option<&usize>| -> Vec<_> {
            let rest = conflict.events().iter().filter(|&event| Some(event) != left_out);
            rest.map(|&event| events[event].clone()).collect()
        };
        assert!(!fit(&target, &without(None)), "{cpu}: {conflict}");
        assert!(
            conflict.events().iter().all(|event| fit(&target, &without(Some(event)))),
            "{cpu}: {conflict}"
        );
        conflicts += 1;
    }
    assert!(conflicts > 50);
}

#[test]
fn core_types_can_be_made_to_share_one_division() {
    let target = Target::named("alderlake").unwrap();
    let events =
        target.resolve("r1c4,r2c4,r8c4,r10c4,r20c4,r40c4,r80c4", Default::default()).unwrap();
    let options = PlanOptions { across_core_types: true, ..PlanOptions::default() };
    let plan = target.plan(&events, &options).unwrap();
    assert_eq!(plan.rounds(), [vec![0, 1, 2, 3, 4, 5], vec![6]]);
    assert_eq!(plan.passes().len(), 4);
    assert_eq!(plan.conflict().unwrap().core(), 1);
}

#[test]
fn power9_fits_more_for_a_task_than_for_a_cpu() {
    let target = Target::named("power9").unwrap();
    let events = target.resolve("r100f8,r200f8,r300f8,r400f8,cycles", Default::default()).unwrap();
    let plan = |per_task| {
        target.plan(&events, &PlanOptions { per_task, single_pass: true, ..PlanOptions::default() })
    };
    assert!(matches!(plan(false), Err(PlanError::Clash(_))));
    assert_eq!(plan(true).unwrap().passes()[0].events()[4].counter.number(), 5);
}
