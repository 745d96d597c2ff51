//! Changes that undo themselves, and dumps.

use std::fs::{self, DirBuilder, Permissions};
use std::os::unix::fs::{DirBuilderExt, PermissionsExt};

use pmukit_core::{Cause, CpuNumber, Failure, RegisterAddress};
use pmukit_msr::catalogue::Catalogue;
use pmukit_msr::lab::{Applied, Caution, Dump, Lab};
use pmukit_sim::{Model, Trouble};

use crate::events::coded;
use crate::{Handling, SimulatedMsr, started};

/// Every later release must read these files. Never change them.
const JOURNAL_2: &str = include_str!("../fixtures/version-2.journal");
const DUMP_1: &str = include_str!("../fixtures/version-1.dump");

fn lab(model: Model, cpus: u16) -> (SimulatedMsr, Lab) {
    let simulated = SimulatedMsr::new(model, cpus).unwrap();
    let lab = Lab::new(simulated.backend(), Catalogue::for_cpu(SimulatedMsr::identity(model)));
    (simulated, lab.unwrap())
}

fn apply(lab: &Lab, cpus: &str, texts: &str) -> Result<Applied, Failure> {
    let changes: Vec<_> =
        texts.split(' ').flat_map(|text| lab.catalogue().changes(text).unwrap()).collect();
    lab.apply(&changes, &cpus.parse().unwrap(), Caution::Full)
}

fn kill(simulated: &SimulatedMsr, applied: Applied) {
    simulated.machine().inject(0, Trouble::Kill);
    drop(applied);
    simulated.machine().revive();
}

#[test]
fn overlapping_runs_end_with_the_first_value_in_any_order() {
    let (simulated, lab) = lab(Model::SkylakeX, 3);
    // The register is the package's, and each run names another CPU.
    let runs = [
        ("0", "0x620.6:0=0x11", 0x7f_u64, 0x11_u64),
        ("1", "0x620=0x2222", 0xffff, 0x2222),
        ("2", "0x620.3:0=3", 0xf, 3),
    ];
    for order in [[0, 1, 2], [0, 2, 1], [1, 0, 2], [1, 2, 0], [2, 0, 1], [2, 1, 0]] {
        for by_kill in [false, true] {
            let mut live = runs.map(|(cpu, text, ..)| Some(apply(&lab, cpu, text).unwrap()));
            for ending in order {
                let applied = live[ending].take().unwrap();
                if by_kill {
                    kill(&simulated, applied);
                    simulated.backend().recover().unwrap();
                } else {
                    applied.undo().unwrap();
                }
                let standing = runs.iter().zip(&live).filter(|(_, run)| run.is_some());
                let expected =
                    standing.fold(0x0818, |value, ((.., mask, bits), _)| value & !mask | bits);
                assert_eq!(simulated.peek(0x620), expected, "{order:?} after {ending}");
            }
            assert!(simulated.journals().is_empty());
        }
    }
}

#[test]
fn an_error_or_a_kill_at_any_access_leaves_nothing_changed() {
    let (simulated, lab) = lab(Model::SkylakeX, 2);
    let registers = || {
        [0, 1].map(|cpu| {
            [0x1a0, 0x1a4, 0x610]
                .map(|at| simulated.machine().peek(CpuNumber(cpu), RegisterAddress(at)))
        })
    };
    let life = || apply(&lab, "0-1", "prefetch-l2=off turbo=off power-limit=30W")?.undo();
    let before = registers();
    life().unwrap();
    let accesses = simulated.machine().accesses();
    for trouble in [Trouble::Error, Trouble::Kill] {
        for after in 0..accesses {
            simulated.machine().inject(after, trouble);
            let _ = life();
            simulated.machine().revive();
            if trouble == Trouble::Kill {
                simulated.backend().recover().unwrap();
            }
            assert_eq!(
                (registers(), simulated.journals().len()),
                (before, 0),
                "{trouble:?} at {after}"
            );
        }
    }
}

#[test]
fn only_the_runs_own_bits_go_back() {
    let (simulated, lab) = lab(Model::SkylakeX, 1);
    let applied = apply(&lab, "0", "prefetch=off prefetch-l1=on uncore-frequency=2GHz").unwrap();
    assert_eq!((simulated.peek(0x1a4), applied.lapsed()), (0xb, vec![]));
    simulated.poke(0x620, 0x1407);
    assert_eq!(applied.lapsed(), [(RegisterAddress(0x620), "0".parse().unwrap())]);
    drop(applied);
    assert_eq!([0x1a4, 0x620].map(|at| simulated.peek(at)), [0, 0x0807]);
}

#[test]
fn a_swallowed_write_a_counters_register_and_doubtful_sharing_are_refused() {
    let (simulated, lab) = lab(Model::AlderLake, 4);
    let session = started(&simulated.backend(), &[coded(0xc5, 0).0], "0");
    assert_eq!(apply(&lab, "0", "0x38f=0").unwrap_err().cause(), Cause::Busy);
    let first = apply(&lab, "1", "prefetch=off").unwrap();
    assert_eq!(apply(&lab, "3", "prefetch=off").unwrap_err().cause(), Cause::Busy);
    drop((session, first));
    simulated.machine().swallow_writes();
    let failure = apply(&lab, "0", "prefetch-l2=off").unwrap_err();
    assert!(failure.message().ends_with("reads 0x0 after 0x1 was written"), "{failure}");
    assert!(simulated.journals().is_empty());
}

#[test]
fn a_journal_of_version_2_is_recovered() {
    let (simulated, _) = lab(Model::SkylakeX, 1);
    assert_eq!(
        pmukit_msr::reprint_journal(JOURNAL_2, "simulated"),
        Ok(Some(JOURNAL_2.replace("\r\n", "\n")))
    );
    DirBuilder::new().mode(0o700).create(simulated.journal_folder()).unwrap();
    let path = simulated.journal_folder().join("run-4242-0.journal");
    fs::write(&path, JOURNAL_2)
        .and_then(|()| fs::set_permissions(&path, Permissions::from_mode(0o600)))
        .unwrap();
    simulated.poke(0x1a4, 0b1001);
    simulated.backend().recover().unwrap();
    assert_eq!(simulated.peek(0x1a4), 0b1100);
}

#[test]
fn a_dump_of_version_1_is_written_and_read() {
    let (simulated, lab) = lab(Model::SkylakeX, 4);
    simulated.machine().poke(CpuNumber(1), RegisterAddress(0x1a4), 0xf).unwrap();
    let dump = lab.dump(&lab.cpus().unwrap(), |it| [0x1a4, 0x614].contains(&it.address.0)).unwrap();
    assert_eq!(dump.to_string(), DUMP_1.replace("\r\n", "\n"));
    assert_eq!(
        format!("\u{feff}# before\r\n{}", DUMP_1.replace('\n', "\r\n\r\n")).parse(),
        Ok(dump)
    );
    for length in 0..DUMP_1.trim_end().len() {
        assert!(DUMP_1[..length].parse::<Dump>().is_err(), "{length} bytes");
    }
    for (from, to, expected) in [
        ("dump 1", "dump 2", "later pmukit"),
        ("0x208", "208", "line 7"),
        ("0,2-3", "0-3", "another value"),
    ] {
        assert!(
            DUMP_1.replace(from, to).parse::<Dump>().unwrap_err().message().contains(expected),
            "{to}"
        );
    }
}

#[test]
fn a_dump_reads_each_safe_register_once_on_each_cpu() {
    for cpus in [1, 256] {
        let (simulated, lab) = lab(Model::Zen4, cpus);
        lab.dump(&lab.cpus().unwrap(), |_| true).unwrap();
        let safe = lab
            .catalogue()
            .registers()
            .filter(|it| !it.has_side_effect && it.access.as_str() != "wo");
        assert!(
            safe.clone().all(|it| !(0x800..0x900).contains(&it.address.0) && it.address.0 != 0x49)
        );
        assert_eq!(simulated.machine().accesses(), safe.count() as u64 * u64::from(cpus));
    }
}
