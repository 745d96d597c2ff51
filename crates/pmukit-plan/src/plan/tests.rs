//! Promises that hold on every built-in CPU.

use pmukit_core::{GroupRule, Request, ResolvedEvent, Source, SourceKind};

use super::{PlanError, PlanOptions, Trial};
use crate::{Syntax, Target};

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

/// The runs for `list` on a machine that has room for `room` of the events that take a counter,
/// and the number of events that were opened to find them.
fn passes(cpu: &str, list: &str, room: usize) -> (Vec<Vec<usize>>, usize) {
    let target = Target::named(cpu).unwrap();
    let events = target.resolve(list, Syntax::Perf).unwrap();
    let mut opened = 0;
    let trial = |pass: &[usize]| {
        opened += pass.len();
        match pass.iter().filter(|&&event| events[event].sources[0].kind.is_core()).count() {
            _ if room == 0 => Trial::Idle,
            needed if needed > room => Trial::Crowded,
            _ => Trial::Fits,
        }
    };
    (target.passes(&events, &PlanOptions::default(), trial).unwrap(), opened)
}

#[test]
fn runs_follow_the_plan_until_the_machine_disagrees() {
    let check = |list, room, expected: &[&[usize]]| {
        assert_eq!(passes("skylake", list, room).0, expected, "{list}")
    };
    check("r1,r2,r3,r4,r5,faults", 4, &[&[0, 1, 2, 3, 5], &[4]]);
    check("r1,{r2,faults}", 1, &[&[0], &[1, 2]]);
    check("r1,r2,r3,r4,r5", 3, &[&[0, 1, 4], &[2, 3]]);
    check("r1,{r2,r3}", 2, &[&[0], &[1, 2]]);
    check("{r1,r2,r3}:W", 2, &[&[0, 1], &[2]]);
    check("LLC-loads,LLC-stores,dTLB-loads", 2, &[&[0, 1], &[2]]);
    check("r1,r2,r3,r4,r5", 0, &[&[0, 1, 2, 3, 4]]);
}

#[test]
fn trials_grow_no_faster_than_the_events() {
    for (event, room, runs) in
        [("r3c", 3, 334), ("LLC-loads", 4, 250), ("r3c", 0, 1), ("faults", 4, 1)]
    {
        let (passes, opened) = passes("zen3", &[event; 1000].join(","), room);
        assert_eq!(passes.len(), runs, "{event}");
        assert!(opened < 40_000, "{event}: {opened}");
    }
}

const TAGGED: &str = "front_end_event.nbogus,instr_retired.nbogusntag,uops_type.tagloads";

#[test]
fn a_pentium_4_event_is_never_parted_from_its_tagger() {
    assert_eq!(passes("p4", TAGGED, 2).0, [vec![0, 2], vec![1]]);
    assert_eq!(passes("p4", &format!("{{{TAGGED}}}:W"), 2).0, [vec![0, 2], vec![1]]);
    assert_eq!(strict_groups("p4", TAGGED), [Some(0), None, Some(0)]);

    // Only two ESCRs lead to `front_end_event`.
    let target = Target::named("p4").unwrap();
    let list = format!("front_end_event.bogus,front_end_event.nbogus:k,{TAGGED}");
    let error = target.plan(&target.resolve(&list, Syntax::Perf).unwrap(), &PlanOptions::default());
    assert!(error.unwrap_err().to_string().contains("without those that tag for it"));
}

#[test]
fn a_power9_event_keeps_its_companion_when_its_round_is_crowded() {
    assert_eq!(passes("power9", "r16880,r2001e,r46880", 2).0.concat().len(), 3);
    assert!(
        passes("power9", "r16880,r2001e,r46880", 2)
            .0
            .iter()
            .any(|it| it.contains(&0) && it.contains(&2))
    );
}

fn strict_groups(cpu: &str, list: &str) -> Vec<Option<u32>> {
    let target = Target::named(cpu).unwrap();
    let packed = target.pack(&target.resolve(list, Syntax::Perf).unwrap(), &PlanOptions::default());
    let groups = packed.iter().map(|event| event.group.filter(|it| it.rule == GroupRule::Strict));
    groups.map(|group| Some(group?.id)).collect()
}

#[test]
fn top_down_events_of_one_privilege_share_a_group_and_a_run() {
    let list = "r400,r8000,cycles,topdown.slots,r8100:u";
    assert_eq!(strict_groups("icelake", list), [Some(0), Some(0), None, Some(0), Some(1)]);
    assert_eq!(strict_groups("zen3", "r400,r8000"), [None, None]);
    assert_eq!(passes("icelake", list, 4).0, [vec![0, 1, 2, 3], vec![4]]);
}

#[test]
fn linux_is_not_given_enough_events_to_reach_broadwells_upper_counters_in_user_mode() {
    use pmukit_core::{Admission, CounterSet, Privilege};

    let refused = |cpu: &str, privilege| {
        let mut core = Target::named(cpu).unwrap().cores()[0].clone();
        core.pmu.counters = CounterSet::first(8, 3);
        let target =
            Target::from_cores("without SMT", [crate::Core::new(core.pmu, core.table)].into());
        let events =
            target.resolve("r10e,instructions,rc4,rc5,r1c2,r2c2,r1a2", Default::default()).unwrap();
        let admissions: Vec<_> = events.iter().map(|_| Admission::Counting(privilege)).collect();
        let within = target.within_errata(&events, &admissions).unwrap_or_default();
        within
            .into_iter()
            .filter(|it| it.unavailable.is_some())
            .map(|it| it.name)
            .collect::<Vec<_>>()
    };
    assert_eq!(refused("broadwellx", Privilege::USER), ["r2c2", "r1a2"]);
    assert!(refused("broadwellx", Privilege::default()).is_empty());
    assert!(refused("skylakex", Privilege::USER).is_empty());
}
