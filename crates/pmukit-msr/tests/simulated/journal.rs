//! Journals: old versions, other boots, files that cannot be trusted, and ways of ending.

use std::fs::{self, DirBuilder, Permissions};
use std::os::unix::fs::{DirBuilderExt, PermissionsExt, symlink};
use std::path::PathBuf;

use pmukit_core::{Backend, Cause, Counter};
use pmukit_msr::Recovered;
use pmukit_sim::Model;

use crate::events::{coded, fixed, only_events};
use crate::{CPU, Handling, SimulatedMsr, scope, started};

/// Every later release must recover from this file. Never change it.
const VERSION_1: &str = include_str!("../fixtures/version-1.journal");
const REGISTERS: [u32; 4] = [0x186, 0x38d, 0x38f, 0xc1];
const AS_KILLED: [u64; 4] = [0x43_00c4, 0xb3, 0x3_0000_0001, 999];
const RESTORED: [u64; 4] = [0x13_00c5, 0xb0, 0x2_0000_0001, 7];

/// A Core 2 with a watchdog as the fixture's run left it, with `text` as its journal.
fn killed(text: &str) -> (SimulatedMsr, PathBuf) {
    let simulated = SimulatedMsr::new(Model::Core2, 1).unwrap();
    REGISTERS
        .into_iter()
        .zip(AS_KILLED)
        .for_each(|(address, value)| simulated.poke(address, value));
    DirBuilder::new().mode(0o700).create(simulated.journal_folder()).unwrap();
    let path = simulated.journal_folder().join("run-4242-0.journal");
    fs::write(&path, text).unwrap();
    fs::set_permissions(&path, Permissions::from_mode(0o600)).unwrap();
    (simulated, path)
}

#[track_caller]
fn check(simulated: &SimulatedMsr, expected: Result<Recovered, Cause>) {
    let outcome = simulated.backend().recover().and_then(|mut all| all.remove(0).outcome);
    assert_eq!(outcome.map_err(|failure| failure.cause()), expected);
    let restored = matches!(expected, Ok(Recovered::Restored { .. }));
    assert_eq!(REGISTERS.map(|at| simulated.peek(at)), if restored { RESTORED } else { AS_KILLED });
    assert_eq!(simulated.journals().is_empty(), expected.is_ok());
}

#[test]
fn a_journal_is_judged_by_its_version_and_its_boot() {
    let restored = Ok(Recovered::Restored { registers: 3, taken_over: 0 });
    let newer = VERSION_1.replace("journal 1", "journal 3");
    for (text, expected) in [
        (VERSION_1.to_owned(), restored),
        (format!("\u{feff}{}", VERSION_1.replace('\n', "\r\n")), restored),
        (VERSION_1.replace("simulated", "earlier"), Ok(Recovered::Dropped)),
        (newer.replace("simulated", "earlier"), Ok(Recovered::Dropped)),
        (newer, Err(Cause::Unsupported)),
        (VERSION_1.replace("0x38f", "0x10000038f"), Err(Cause::System)),
        (VERSION_1.replace("cpu 0 0 0x100000001", ""), Err(Cause::System)),
        (VERSION_1.repeat(2), Err(Cause::System)),
    ] {
        check(&killed(&text).0, expected);
    }
}

#[test]
fn a_journal_prints_as_it_was_read_and_a_torn_one_is_noticed() {
    let reprint = |text| pmukit_msr::reprint_journal(text, "simulated");
    assert_eq!(reprint(VERSION_1), Ok(Some(VERSION_1.replace("\r\n", "\n"))));
    for length in 0..VERSION_1.trim_end().len() {
        assert!(reprint(&VERSION_1[..length]).is_err(), "{length} bytes");
    }
}

#[test]
fn what_others_could_have_written_or_redirected_is_not_trusted() {
    let open_up = |path: PathBuf| fs::set_permissions(path, Permissions::from_mode(0o777)).unwrap();
    let replace_by_link = |simulated: &SimulatedMsr, path: PathBuf| {
        let elsewhere = simulated.journal_folder().with_file_name("elsewhere");
        fs::rename(&path, &elsewhere).unwrap();
        symlink(elsewhere, path).unwrap();
    };
    for (whole_folder, by_link) in [(false, false), (false, true), (true, false), (true, true)] {
        let (simulated, journal) = killed(VERSION_1);
        let path = if whole_folder { simulated.journal_folder() } else { journal };
        if by_link {
            replace_by_link(&simulated, path)
        } else {
            open_up(path)
        }
        check(&simulated, Err(Cause::Permission));
        let opened = simulated.backend().open(&[coded(0xc5, 0).0], &scope("0"));
        assert_eq!(opened.is_err(), whole_folder);
    }
}

#[test]
fn the_next_run_recovers_and_says_so() {
    let (simulated, _) = killed(VERSION_1);
    let advice = simulated.backend().examine().pop().unwrap().outcome.unwrap_err();
    assert_eq!(advice.remedy(), Some("run `pmukit msr recover`"));
    let rehearsed = simulated.backend().rehearse(|msr| msr.recover().map(drop)).unwrap();
    assert_eq!(rehearsed[1].to_string(), "wrmsr -p 0 0x186 0x1300c5");

    let session = started(&simulated.backend(), &[coded(0xc5, 0).0], "0");
    assert_eq!(session.notes()[1], "restored 3 registers that process 4242 left behind");
    assert_eq!(simulated.backend().recover().unwrap()[0].outcome, Ok(Recovered::StillRunning));
    drop(session);
    assert_eq!(REGISTERS.map(|address| simulated.peek(address)), RESTORED);
}

#[test]
fn recovery_leaves_what_someone_has_taken_since() {
    for victim in [Counter::general(0).unwrap(), Counter::fixed(2).unwrap()] {
        let simulated = SimulatedMsr::new(Model::Core2, 1).unwrap();
        let mut rival_alone = simulated.machine().clone();
        let events = only_events(&[coded(0xc4, 0), coded(0xc5, 0), fixed(0), fixed(2)]);
        simulated.kill(started(&simulated.backend(), &events, "0"));
        simulated.machine().rival_takes(CPU, victim).unwrap();
        rival_alone.rival_takes(CPU, victim).unwrap();
        simulated.backend().recover().unwrap();
        assert_eq!(simulated.machine().controls(), rival_alone.controls());
    }
}

#[test]
fn a_panic_restores_the_registers() {
    let simulated = SimulatedMsr::new(Model::Zen2, 1).unwrap();
    let before = simulated.machine().controls();
    let counting = simulated.clone();
    let thread = std::thread::spawn(move || {
        let _session = started(&counting.backend_with_thread(), &[coded(0xc0, 0).0], "0");
        std::panic::resume_unwind(Box::new(counting.machine().controls()));
    });
    let meanwhile = thread.join().unwrap_err().downcast().unwrap();
    assert_ne!(before, *meanwhile);
    assert_eq!(simulated.machine().controls(), before);
}
