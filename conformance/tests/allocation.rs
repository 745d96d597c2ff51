//! Verdicts, placements, conflicts and numbers of passes, against answers from exhaustive search.
//! Rows that name events go through the built-in tables and the facade, and are judged by the
//! reference data's own description of the hardware.

use std::collections::{HashMap, HashSet};
use std::path::Path;

use pmukit::Target;
use pmukit::plan::{Pass, Plan, PlanError, PlanOptions, Shortage};
use pmukit::resolve::Syntax;
use pmukit_conformance::{Row, read_tsv, reference_data};
use pmukit_solver::{Busy, Cause, Demand};

fn rows(data: &Path, file: &str) -> Vec<Row> {
    let rows = read_tsv(data.join("vectors").join(file));
    assert!(!rows.is_empty(), "{file} is empty");
    rows
}

fn keyed(rows: Vec<Row>, column: &str) -> HashMap<String, Row> {
    rows.into_iter().map(|row| (row[column].clone(), row)).collect()
}

fn hex(text: &str) -> u64 {
    u64::from_str_radix(text.trim_start_matches("0x"), 16).unwrap()
}

fn plan(target: &Target, names: &[&str]) -> Plan {
    try_plan(target, names).unwrap_or_else(|error| panic!("{names:?}: {error}"))
}

fn try_plan(target: &Target, names: &[&str]) -> Result<Plan, PlanError> {
    let events = target
        .resolve(&names.join(","), Syntax::Pfm)
        .unwrap_or_else(|error| panic!("{names:?}: {error}"));
    let plan = target.plan(&events, &PlanOptions::default())?;
    let mut placed = plan.rounds().concat();
    placed.sort_unstable();
    assert!(placed.into_iter().eq(0..names.len()), "{names:?}: each event must be placed once");
    assert_eq!(plan.conflict().is_none(), plan.passes().len() == 1, "{names:?}");
    Ok(plan)
}

/// The members must not fit, and must fit without any one of them.
fn assert_minimal<T: Copy + std::fmt::Debug>(
    all: &[T],
    members: &[usize],
    fits: impl Fn(&[T]) -> bool,
) {
    let without = |left_out: usize| -> Vec<T> {
        members.iter().filter(|&&member| member != left_out).map(|&member| all[member]).collect()
    };
    assert!(!fits(&without(usize::MAX)), "{all:x?}: {members:?} fit");
    assert!(
        members.iter().all(|&member| fits(&without(member))),
        "{all:x?}: {members:?} is not minimal"
    );
}

/// The value that a register holds once a pass has started.
fn written(pass: &Pass, address: u64) -> Option<u64> {
    let writes = pass.program().unwrap().start;
    writes
        .iter()
        .rfind(|write| u64::from(write.register.address().0) == address)
        .map(|write| write.value)
}

#[test]
fn counter_masks() {
    let Some(data) = reference_data() else { return };
    // A success is believed only once its seats have been checked.
    let seated = |masks: &[u64]| {
        let demands: Vec<Demand> = masks.iter().copied().map(Demand::on).collect();
        pmukit_solver::place(&demands, Busy::NONE).is_some_and(|seats| {
            let counters: HashSet<u8> = seats.iter().map(|seat| seat.counter).collect();
            assert_eq!(counters.len(), masks.len(), "{masks:x?}");
            assert!(
                seats.iter().zip(masks).all(|(seat, mask)| mask >> seat.counter & 1 == 1),
                "{masks:x?}"
            );
            true
        })
    };
    for row in rows(&data, "allocation/masks.tsv") {
        let masks: Vec<u64> = row["masks"].split(' ').map(hex).collect();
        let reversed: Vec<u64> = masks.iter().rev().copied().collect();
        let feasible = row["feasible"] == "yes";
        assert_eq!((seated(&masks), seated(&reversed)), (feasible, feasible), "{masks:x?}");

        let conflict = pmukit_solver::conflict(
            &masks.iter().copied().map(Demand::on).collect::<Vec<_>>(),
            Busy::NONE,
        );
        assert_eq!(conflict.is_none(), feasible, "{masks:x?}");
        if let Some(conflict) = conflict {
            let wanted = conflict.members.iter().fold(0, |all, &member| all | masks[member]);
            assert_eq!(conflict.cause, Cause::Counters { wanted });
            assert!((wanted.count_ones() as usize) < conflict.members.len(), "{masks:x?}");
            assert_minimal(&masks, &conflict.members, seated);
        }
    }
}

/// The Pentium 4's wiring, as the reference data has it.
struct Pentium4 {
    events: HashMap<String, Row>,
    escrs: HashMap<String, Row>,
    replay: HashMap<String, Row>,
}

impl Pentium4 {
    const REPLAY_REGISTERS: [(&str, u64); 2] =
        [("pebs_enable", 0x3f1), ("pebs_matrix_vert", 0x3f2)];

    /// Each ESCR and counter that an event can take.
    fn seats(&self, event: &str) -> Vec<(&str, u8)> {
        let escrs = self.events[event.split(':').next().unwrap()]["escrs"].split(',');
        escrs
            .flat_map(|escr| {
                self.escrs[escr]["counters"].split(',').map(move |n| (escr, n.parse().unwrap()))
            })
            .collect()
    }

    /// The distinct values that `events` need in a replay register.
    fn replay_values(&self, events: &[&str], register: &str) -> HashSet<u64> {
        let value = |event: &&str| {
            let metrics = event.split(':').filter_map(|mask| self.replay.get(mask));
            metrics.fold(0, |all, metric| all | hex(&metric[register]))
        };
        events.iter().map(value).filter(|&value| value != 0).collect()
    }

    fn fits(&self, events: &[&str]) -> bool {
        fn extend<'a>(seats: &[Vec<(&'a str, u8)>], taken: &mut Vec<(&'a str, u8)>) -> bool {
            let Some(own) = seats.get(taken.len()) else { return true };
            own.iter().any(|&(escr, counter)| {
                let free = taken.iter().all(|&(e, c)| e != escr && c != counter);
                taken.push((escr, counter));
                let fits = free && extend(seats, taken);
                taken.pop();
                fits
            })
        }
        Self::REPLAY_REGISTERS
            .iter()
            .all(|(register, _)| self.replay_values(events, register).len() <= 1)
            && extend(
                &events.iter().map(|event| self.seats(event)).collect::<Vec<_>>(),
                &mut Vec::new(),
            )
    }

    fn assert_valid(&self, names: &[&str], pass: &Pass) {
        let (mut escrs, mut counters) = (HashSet::new(), HashSet::new());
        for event in pass.events() {
            let (escr, counter) = (event.escr.as_deref().unwrap(), event.counter.number());
            assert!(
                self.seats(names[event.index]).contains(&(escr, counter)),
                "{names:?}: {event:?}"
            );
            assert!(escrs.insert(escr) && counters.insert(counter), "{names:?}: {event:?}");
            let cccr = written(pass, 0x360 + u64::from(counter)).unwrap();
            assert_eq!((cccr >> 13 & 7).to_string(), self.escrs[escr]["escr_select"], "{names:?}");
            assert!(written(pass, hex(&self.escrs[escr]["msr"])).is_some(), "{names:?}");
        }
        let members: Vec<&str> = pass.events().iter().map(|event| names[event.index]).collect();
        for (register, address) in Self::REPLAY_REGISTERS {
            assert_eq!(
                self.replay_values(&members, register),
                written(pass, address).into_iter().collect(),
                "{names:?}"
            );
        }
    }
}

#[test]
fn pentium_4() {
    let Some(data) = reference_data() else { return };
    let reference = Pentium4 {
        events: keyed(rows(&data, "p4/events.tsv"), "name"),
        escrs: keyed(rows(&data, "p4/escrs.tsv"), "name"),
        replay: keyed(rows(&data, "p4/replay.tsv"), "mask"),
    };
    let target = Target::named("netburst_p").unwrap();
    for row in rows(&data, "allocation/p4.tsv") {
        let names: Vec<&str> = row["events"].split(' ').collect();
        let conflict = match try_plan(&target, &names) {
            Ok(plan) => {
                assert!(plan.is_fewest(), "{names:?}");
                plan.passes().iter().for_each(|pass| reference.assert_valid(&names, pass));
                plan.conflict().cloned()
            }
            // Events that share a tagger cannot go to two passes.
            Err(PlanError::Clash(conflict)) if conflict.remedy().contains("tag for it") => {
                assert_minimal(&names, conflict.events(), |events| reference.fits(events));
                assert_eq!(row["feasible"], "no", "{names:?}");
                continue;
            }
            Err(error) => panic!("{names:?}: {error}"),
        };
        assert_eq!(conflict.is_none(), row["feasible"] == "yes", "{names:?}");
        if let Some(conflict) = conflict {
            assert_minimal(&names, conflict.events(), |events| reference.fits(events));
            // A set that is short of ESCRs can also hold a smaller one that is short of counters.
            let causes: &[&str] = match conflict.shortage() {
                Shortage::SharedRegisters => &["replay"],
                Shortage::Escrs => &["escr"],
                _ => &["counter", "escr"],
            };
            assert!(
                causes.iter().any(|cause| row["conflict"].contains(cause)),
                "{names:?}: {conflict}"
            );
        }
    }
}

/// A POWER CPU's groups as the reference data has them, with the corrections that it lists.
struct PowerGroups(HashMap<String, Row>);

impl PowerGroups {
    fn read(data: &Path, cpu: &str) -> Self {
        let mut groups = keyed(rows(data, &format!("allocation/{cpu}-groups.tsv")), "group");
        for row in rows(data, "allocation/group-disagreements.tsv") {
            if row["cpu"] == cpu && row["libpfm3"] == row["oprofile"] && row["libpfm3"] != "-" {
                groups
                    .get_mut(&row["group"])
                    .unwrap()
                    .insert(row["register"].clone(), row["libpfm3"].clone());
            }
        }
        Self(groups)
    }

    fn fits(&self, events: &[&str]) -> bool {
        self.0
            .values()
            .any(|group| events.iter().all(|event| group["events"].split(' ').any(|e| e == *event)))
    }

    fn assert_valid(&self, names: &[&str], pass: &Pass) {
        const FREEZE_HYPERVISOR: u64 = 1;
        let group = &self.0[&pass.group().unwrap().0.to_string()];
        for event in pass.events() {
            let member = group["events"].split(' ').nth(event.counter.number().into());
            assert_eq!(member, Some(names[event.index]), "{names:?}");
        }
        let expected =
            [hex(&group["mmcr0"]) | FREEZE_HYPERVISOR, hex(&group["mmcr1"]), hex(&group["mmcra"])];
        assert_eq!([795, 798, 786].map(|spr| written(pass, spr).unwrap()), expected, "{names:?}");
    }
}

fn check_power(cpu: &str) {
    let Some(data) = reference_data() else { return };
    let (target, groups) = (Target::named(cpu).unwrap(), PowerGroups::read(&data, cpu));
    let checked_plan = |row: &Row| {
        let names: Vec<&str> = row["events"].split(' ').collect();
        let plan = plan(&target, &names);
        plan.passes().iter().for_each(|pass| groups.assert_valid(&names, pass));
        if let Some(conflict) = plan.conflict() {
            assert_minimal(&names, conflict.events(), |events| groups.fits(events));
        }
        assert!(plan.is_fewest(), "{names:?}");
        plan
    };
    let mut single_pass = PlanOptions::default();
    single_pass.single_pass = true;
    for row in rows(&data, &format!("allocation/{cpu}.tsv")) {
        let names: Vec<&str> = row["events"].split(' ').collect();
        let events = target.resolve(&names.join(","), Syntax::Pfm).unwrap();
        match target.plan(&events, &single_pass) {
            Ok(plan) => {
                groups.assert_valid(&names, &plan.passes()[0]);
                let group = plan.passes()[0].group().unwrap().0.to_string();
                assert_eq!(Some(&*group), row["groups"].split(',').next(), "{row:?}");
            }
            Err(PlanError::Clash(conflict)) => {
                assert_eq!(row["feasible"], "no", "{row:?}");
                assert_minimal(&names, conflict.events(), |events| groups.fits(events));
            }
            Err(error) => panic!("{names:?}: {error}"),
        }
    }
    for row in rows(&data, &format!("allocation/{cpu}-cover.tsv")) {
        assert_eq!(checked_plan(&row).passes().len().to_string(), row["min_groups"], "{row:?}");
    }
    for group in groups.0.values() {
        assert_eq!(checked_plan(group).passes().len(), 1, "{group:?}");
    }
}

#[test]
fn power5() {
    check_power("power5");
}

#[test]
fn powerpc_970() {
    check_power("ppc970");
}
