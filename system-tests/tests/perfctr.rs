//! The perfctr back end against the stand-in for its driver, and the stand-in against the driver's
//! own verdicts.

use std::num::NonZeroU64;
use std::sync::atomic::{AtomicU64, Ordering};

use pmukit::resolve::Syntax;
use pmukit_core::sample::{Delivery, Overflow, Sample, SignalSafe};
use pmukit_core::{
    Admission, Backend, Cause, Children, EventFlags, Failure, ProcessId, Reading, RegisterAddress,
    Request, ResolvedEvent, Scope, Session, Source, SourceKind, Status, Tally, ThreadId,
};
use pmukit_perfctr::kernel::Errno;
use pmukit_sim::{Burst, Signal};
use pmukit_system_tests::perfctr::{CpuControl, INTERRUPTED_AT, Processor, SlotControl, StandIn};

const CALLER: ThreadId = StandIn::CALLER;
const OWN: Scope = Scope::ThisThread(Children::Excluded);

fn try_open(rig: &StandIn, events: &str, scope: &Scope) -> Result<Box<dyn Session>, Failure> {
    let syntax = if events.contains(['_']) { Syntax::Pfm } else { Syntax::Perf };
    rig.backend().open(&rig.target().resolve(events, syntax).unwrap(), scope)
}

fn started(rig: &StandIn, events: &str, scope: &Scope) -> Box<dyn Session> {
    let mut session = try_open(rig, events, scope).unwrap();
    assert_eq!(refusals(&*session), [], "{events}");
    session.start().unwrap();
    session
}

fn refusals(session: &dyn Session) -> Vec<Failure> {
    let refusal = |admission: &Admission| match admission {
        Admission::Refused(failure) => Some(failure.clone()),
        Admission::Counting(_) => None,
    };
    session.admissions().iter().filter_map(refusal).collect()
}

fn tallies(session: &mut dyn Session) -> Vec<Tally> {
    let mut tallies = vec![Tally::default(); session.parts().len()];
    session.read(&mut tallies).unwrap();
    tallies
}

fn counts(session: &mut dyn Session) -> Vec<u64> {
    tallies(session).into_iter().map(|tally| Reading::from(tally).value().unwrap()).collect()
}

fn every(period: u64) -> Option<Overflow> {
    let delivery = Delivery::Buffer { call_chains: false };
    Some(Overflow::new(NonZeroU64::new(period).unwrap(), delivery))
}

/// How many samples each of the first three events has had since the last call.
fn samples(session: &mut dyn Session) -> [u32; 3] {
    let mut found = [0; 3];
    let loss = session.drain(&mut |sample| {
        assert_eq!((sample.address, sample.thread), (INTERRUPTED_AT, CALLER));
        found[sample.event] += 1;
    });
    assert_eq!(loss.unwrap().lost, 0);
    found
}

fn instructions(count: u64) -> Burst {
    Burst::of(Signal::INSTRUCTIONS, count)
}

/// Slots are `map:evntsel[:tag 38]`, after `i` if they interrupt. `+a:b` gives tags 39 and 40.
fn control(slots: &str, ireset: i32) -> CpuControl {
    let mut control = CpuControl { tsc_on: 1, ..CpuControl::default() };
    for (index, slot) in slots.split(' ').enumerate() {
        let fields = slot.trim_start_matches(['i', '+']).split(':');
        let mut numbers = fields.map(|field| u32::from_str_radix(field, 16).unwrap());
        let [map, evntsel, aux] = std::array::from_fn(|_| numbers.next().unwrap_or(0));
        match slot.as_bytes()[0] {
            b'+' => control.shared = [map, evntsel],
            b'i' => control.nrictrs += 1,
            _ => control.nractrs += 1,
        }
        if !slot.starts_with('+') {
            let ireset = if slot.starts_with('i') { ireset } else { 0 };
            control.slots[index] = SlotControl { map, evntsel, ireset, aux };
        }
    }
    control
}

/// The verdicts are those of the checking code of perfctr 2.6.42, run in user space.
#[test]
fn the_stand_in_gives_the_drivers_verdicts() {
    use Processor::{Amd10h, Core2, K8, Pentium, Pentium4, PentiumIii};
    const EINVAL: Result<Option<(u32, u64)>, Errno> = Err(Errno::EINVAL);
    const EPERM: Result<Option<(u32, u64)>, Errno> = Err(Errno::EPERM);
    let verdicts = [
        (Pentium, "0:96 1:C0", Ok(Some((0x11, 0x00c0_0096)))),
        (Pentium, "0:410016", EPERM),
        (Pentium, "0:16", EINVAL),
        (PentiumIii, "0:4100C0 1:10079", Ok(None)),
        (PentiumIii, "1:10012 0:4100C0", Ok(None)),
        (PentiumIii, "1:10012", Ok(None)),
        (PentiumIii, "0:4100C0 1:410079", EPERM),
        (PentiumIii, "0:100C0", EINVAL),
        (Core2, "40000001:410000 i0:5100C0", Ok(Some((0x38d, 0x20)))),
        (Core2, "40000001:10000", EINVAL),
        (Core2, "2:4100C0", EINVAL),
        (Core2, "0:6100C0", EPERM),
        (Core2, "0:5100C0", EINVAL),
        (K8, "1:4100C0 1:410076", EINVAL),
        (K8, "0:4100C0:10", Ok(None)),
        (Amd10h, "0:4100C0:10", EINVAL),
        (Amd10h, "2:43F7E0:4", Ok(None)),
        (Pentium4, "8000000C:3B000:12000204 +1000001:1", Ok(Some((0x3cc, 0x1200_0204)))),
        (Pentium4, "8000000C:3B000:12000204 +1018001:10", EPERM),
        (Pentium4, "8000000C:39000:4000200", Ok(Some((0x3b8, 0x0400_0200)))),
        (Pentium4, "8000000C:39000:4000205", EINVAL),
        (Pentium4, "8000000C:9000:4000204", EINVAL),
        (Pentium4, "8000000C:3F000:4000204", EINVAL),
    ];
    for (processor, slots, expected) in verdicts {
        let (rig, control) = (StandIn::new(processor), control(slots, -100_000));
        assert_eq!(rig.verdict(&control), expected.map(drop), "{slots} on {processor:?}");
        if let Ok(Some(write)) = expected {
            assert!(rig.control_writes(&control).contains(&write), "{slots} on {processor:?}");
        }
    }
    assert_eq!(StandIn::new(Core2).verdict(&control("i0:5100C0", 0)), Err(Errno::EINVAL));
}

#[test]
fn events_become_the_controls_that_upstream_sends() {
    for (processor, events, interrupting, expected) in [
        (Processor::Pentium, "r16:u,r0", None, "0:96 1:C0"),
        (Processor::PentiumIii, "instructions:u,cycles:u", None, "0:4100C0 1:10079"),
        (Processor::PentiumIii, "r12:u", None, "1:10012 0:4100C0"),
        (Processor::Core2, "branches:u,ref-cycles:u", Some(0), "40000002:410000 i0:5100C4"),
        (Processor::Amd10h, "r40000f7e0", None, "0:43F7E0:4"),
        (
            Processor::Pentium4,
            "replay_event:NBOGUS:L1_LD_MISS:u",
            None,
            "8000000C:3B000:12000204 +1000001:1",
        ),
    ] {
        let rig = StandIn::new(processor);
        let mut session = started(&rig, events, &OWN);
        let mut expected = CpuControl { flags: 1, ..control(expected, -100_000) };
        if let Some(event) = interrupting {
            session.set_overflow(event, every(100_000)).unwrap();
            expected.signal = 29;
        }
        assert_eq!(rig.control(CALLER), Some(expected), "{events} on {processor:?}");
    }
}

/// Each processor's whole table, alone and in seeded sets, with a period on one event of each set.
#[test]
fn every_plan_is_accepted_or_refused_beforehand() {
    let mut seed = 0x9e37_79b9_7f4a_7c15_u64;
    let mut below = |limit: usize| {
        seed = seed.wrapping_mul(6_364_136_223_846_793_005).wrapping_add(1);
        (seed >> 33) as usize % limit
    };
    for processor in Processor::ALL.into_iter().filter(|&it| it != Processor::Unknown) {
        let rig = StandIn::new(processor);
        let (target, backend) = (rig.target(), rig.backend());
        let rows = target.cores()[0]
            .table
            .iter()
            .filter(|(_, it)| !it.flags.contains(EventFlags::NEEDS_MASK));
        let mut events: Vec<_> = rows
            .map(|(id, row)| {
                let mut source = Source::new("cpu".into(), SourceKind::Core(0));
                source.request.insert(Request::from(row.selection)).event = Some(id);
                ResolvedEvent::new(row.name, vec![source])
            })
            .collect();
        if events.is_empty() {
            events = target.resolve("r1,r16,r3f", Syntax::Perf).unwrap();
        }
        let mut sets: Vec<Vec<_>> = events.iter().map(|event| vec![event.clone()]).collect();
        sets.extend(
            (0..100).map(|size| {
                (0..2 + size % 19).map(|_| events[below(events.len())].clone()).collect()
            }),
        );

        let mut counted = 0;
        for set in sets {
            let context =
                format!("{:?} on {processor:?}", set.iter().map(|it| &it.name).collect::<Vec<_>>());
            let mut session = backend.open(&set, &OWN).expect(&context);
            for failure in refusals(&*session) {
                assert!(
                    matches!(failure.cause(), Cause::Unsupported | Cause::Conflict),
                    "{context}"
                );
            }
            session.start().expect(&context);
            if let Some(part) = session.parts().get(below(3)).copied() {
                let refusal = session.set_overflow(part.event, every(10_000_000)).err();
                assert!(refusal.is_none_or(|it| !it.message().contains("could not")), "{context}");
            }
            counted += session.parts().len();
        }
        assert!(counted >= events.len().min(100) && rig.is_clean(), "{processor:?}");
    }
}

#[test]
fn a_refusal_gives_the_drivers_reason() {
    use Processor::{
        Atom, K8RevisionE, Nehalem, Pentium, Pentium4, SandyBridge, Unknown, WinChip2,
    };
    for (processor, events, reason, errno) in [
        (Atom, "r2000c0", "allows neither pin control nor AnyThread", Some(Errno::EPERM)),
        (Pentium, "r216", "does not allow pin control", Some(Errno::EPERM)),
        (
            Pentium4,
            "replay_event:NBOGUS:BR_MSP",
            "does not allow the PEBS bits",
            Some(Errno::EPERM),
        ),
        (K8RevisionE, "r7e0", "allows no northbridge event", Some(Errno::EPERM)),
        (Nehalem, "cpu/event=0xb7,umask=1,config1=0x801/", "only bits 0xf7ff", Some(Errno::EINVAL)),
        (Nehalem, "cpu/event=0xb,umask=0x10,config1=4/", "cannot write this event's extra", None),
        (SandyBridge, "ref-cycles", "knows no counter that has this event", Some(Errno::EINVAL)),
        (SandyBridge, "cycles,instructions", "do not fit", None),
        (WinChip2, "r1:u", "no privilege filter", None),
        (WinChip2, "tsc", "no time-stamp counter", None),
        (Unknown, "cycles", "knows no counter of this CPU but its clock", None),
        (Unknown, "page-faults", "counts only the core's hardware events", None),
    ] {
        let session = try_open(&StandIn::new(processor), events, &OWN).unwrap();
        let [failure] = &refusals(&*session)[..] else { panic!("{events} on {processor:?}") };
        assert!(failure.message().contains(reason), "{failure}");
        assert_eq!(failure.errno(), errno.map(|errno| errno.0), "{failure}");
    }
}

#[test]
fn a_strict_group_is_counted_whole_or_not_at_all() {
    let session = try_open(&StandIn::new(Processor::PentiumIii), "r1,{r2,r3},r4", &OWN).unwrap();
    assert_eq!(session.parts().iter().map(|part| part.event).collect::<Vec<_>>(), [0, 3]);
}

#[test]
fn totals_last_across_stops_and_need_no_system_call() {
    use Processor::{Core2, K8, Pentium4, Pentium4HyperThreaded, PentiumIii};
    for processor in [PentiumIii, Pentium4, Pentium4HyperThreaded, Core2, K8] {
        let rig = StandIn::new(processor);
        let mut session = started(&rig, "instructions:u,tsc,cycles:k", &OWN);
        rig.run_instructions(5 << 32);
        let requests = rig.requests();
        assert_eq!(counts(&mut *session), [5 << 32, 5 << 32, 0], "{processor:?}");
        assert!(session.reads_in_user_space() && rig.requests() == requests);

        session.stop().unwrap();
        rig.run_instructions(1000);
        session.start().unwrap();
        rig.run_instructions(7);
        session.stop().unwrap();
        assert_eq!(counts(&mut *session), [(5 << 32) + 7, (5 << 32) + 7, 0], "{processor:?}");
        assert_eq!(tallies(&mut *session)[0].enabled_ns, (5 << 32) + 7);
        drop(session);
        assert!(rig.is_clean());
    }
}

#[test]
fn each_familys_special_case_counts() {
    let check = |processor, events, signal| {
        let rig = StandIn::new(processor);
        let mut session = started(&rig, events, &OWN);
        rig.run(CALLER, &Burst::of(signal, 900));
        assert_eq!(counts(&mut *session), [900], "{events}");
    };
    check(Processor::PentiumIii, "r12", Signal::event(0x12, 0));
    check(Processor::Core2, "ref-cycles", Signal::REFERENCE_CYCLES);
    check(
        Processor::Pentium4,
        "replay_event:NBOGUS:L2_LD_MISS",
        Signal::Replay { cause: 2, kind: 1 },
    );
    let second_escr_only =
        Signal::NetBurst { escr: RegisterAddress(0x3a3), select: 0x1a, mask: 1 << 5 };
    check(Processor::Pentium4, "IOQ_active_entries:ALL_READ", second_escr_only);
    check(Processor::Unknown, "tsc", Signal::INSTRUCTIONS);
}

#[test]
fn a_processor_without_rdpmc_or_a_clock_is_read_by_system_call() {
    for processor in [Processor::Pentium, Processor::WinChip2] {
        let rig = StandIn::new(processor);
        let mut session = started(&rig, "r1", &OWN);
        rig.run(CALLER, &Burst::lasting(300));
        assert_eq!(
            (tallies(&mut *session)[0].enabled_ns, session.reads_in_user_space()),
            (300, false)
        );
    }
}

#[test]
fn a_read_that_is_switched_out_starts_over() {
    let rig = StandIn::new(Processor::Core2);
    let mut session = started(&rig, "instructions,tsc", &OWN);
    rig.run_instructions(1000);
    rig.preempt_next_read(instructions(50));
    assert_eq!(counts(&mut *session), [1050, 1050]);
}

#[test]
fn periods_reorder_the_slots_and_not_the_results() {
    for processor in [Processor::Core2, Processor::K8, Processor::Pentium4] {
        let rig = StandIn::new(processor);
        let mut session = started(&rig, "instructions,branches,cycles", &OWN);
        let mut total = 0;
        for (event, period, expected) in [
            (0, Some(1000), [10, 0, 0]),
            (2, Some(500), [10, 0, 20]),
            (0, Some(2000), [5, 0, 20]),
            (0, None, [0, 0, 20]),
            (2, None, [0, 0, 0]),
        ] {
            session.set_overflow(event, period.and_then(every)).unwrap();
            rig.run_instructions(10_000);
            total += 10_000;
            assert_eq!(samples(&mut *session), expected, "{processor:?}");
            assert_eq!(counts(&mut *session), [total, 0, total], "{processor:?}");
        }
    }
}

#[derive(Debug)]
struct Tick(AtomicU64);

// SAFETY: it only adds to an atomic.
#[allow(unsafe_code)]
unsafe impl SignalSafe for Tick {
    fn on_overflow(&self, _: &Sample<'_>) {
        self.0.fetch_add(1, Ordering::Relaxed);
    }
}

#[test]
fn a_callback_runs_once_for_each_overflow() {
    static TICKS: Tick = Tick(AtomicU64::new(0));
    let rig = StandIn::new(Processor::PentiumIii);
    let mut session = started(&rig, "instructions", &OWN);
    let overflow = every(1000).map(|it| Overflow::new(it.period, Delivery::Signal(&TICKS)));
    session.set_overflow(0, overflow).unwrap();
    rig.run_instructions(7500);

    let too_long = session.set_overflow(0, every((1 << 31) + 1)).unwrap_err();
    assert_eq!(too_long.message(), "the perfctr driver takes no period above 2147483648");
    rig.run_instructions(1000);
    assert_eq!((TICKS.0.load(Ordering::Relaxed), counts(&mut *session)), (8, vec![8500]));
    drop(session);
    assert!(rig.is_clean());
}

#[test]
fn a_full_buffer_reports_its_loss() {
    let rig = StandIn::new(Processor::K8);
    let mut session = started(&rig, "instructions", &OWN);
    session.set_overflow(0, every(100)).unwrap();
    rig.run_instructions(100 * 33_000);
    let mut delivered = 0;
    let lost = session.drain(&mut |_| delivered += 1).unwrap().lost;
    assert!(lost > 0 && delivered + lost == 33_000);
}

#[test]
fn counts_lost_to_a_blocked_signal_are_not_trusted() {
    let rig = StandIn::new(Processor::Core2);
    let mut session = started(&rig, "instructions", &OWN);
    session.set_overflow(0, every(1000)).unwrap();
    rig.block_signals(true);
    rig.run_instructions(5000);
    session.stop().unwrap();
    assert_eq!(Reading::from(tallies(&mut *session)[0]).status(), Status::Disturbed);
    assert!(session.explain(0).unwrap().to_string().contains("SIGIO"));
}

#[test]
fn other_threads_count_on_their_own_handles_through_exec_and_exit() {
    let rig = StandIn::new(Processor::Core2);
    let first = rig.spawn();
    let second = rig.spawn_beside(first);
    let mut own = started(&rig, "instructions", &OWN);
    let mut other = started(
        &rig,
        "instructions",
        &Scope::Processes(vec![ProcessId(first.0)], Children::Excluded),
    );
    rig.exec(first);
    for (thread, count) in [(CALLER, 1), (first, 20), (second, 300)] {
        rig.run(thread, &instructions(count));
    }
    assert_eq!([counts(&mut *own), counts(&mut *other)], [[1], [320]]);
    assert_eq!(other.set_overflow(0, every(1000)).unwrap_err().cause(), Cause::Unsupported);

    rig.exit(second);
    other.stop().unwrap();
    other.start().unwrap();
    rig.run(first, &instructions(4000));
    rig.exit(first);
    assert_eq!(counts(&mut *other), [4320]);
    other.stop().unwrap();
    assert_eq!(other.start().unwrap_err().cause(), Cause::TargetGone);
    assert_eq!(counts(&mut *other), [4320]);
    drop((own, other));
    assert!(rig.is_clean());
}

#[test]
fn nothing_survives_the_callers_exec() {
    let rig = StandIn::new(Processor::Core2);
    std::mem::forget(started(&rig, "instructions", &OWN));
    rig.exec(CALLER);
    assert!(rig.is_clean());
}

#[test]
fn scopes_that_cannot_be_counted_are_errors() {
    let rig = StandIn::new(Processor::Core2);
    let held = started(&rig, "cycles", &OWN);
    let threads = |threads: &[ThreadId]| Scope::Threads(threads.to_vec(), Children::Excluded);
    for (scope, cause) in [
        (OWN, Cause::Busy),
        (Scope::ThisThread(Children::Included), Cause::Unsupported),
        (Scope::Cpus("0".parse().unwrap()), Cause::Unsupported),
        (threads(&[rig.spawn(), rig.spawn_beside(CALLER)]), Cause::Permission),
        (threads(&[ThreadId(9999)]), Cause::TargetGone),
        (threads(&[ThreadId(0)]), Cause::TargetGone),
        (Scope::Processes(vec![ProcessId(9999)], Children::Excluded), Cause::TargetGone),
    ] {
        assert_eq!(try_open(&rig, "cycles", &scope).unwrap_err().cause(), cause, "{scope:?}");
    }
    let command = Scope::Command(ProcessId(rig.spawn().0), Children::Included);
    assert!(try_open(&rig, "cycles", &command).unwrap_err().remedy().unwrap().contains("`-i`"));
    drop(held);
    assert!(rig.is_clean());
}

#[test]
fn a_filter_for_guests_is_refused_even_on_the_time_stamp_counter() {
    let session = try_open(&StandIn::new(Processor::Core2), "tsc:G", &OWN).unwrap();
    assert_eq!((refusals(&*session).len(), session.parts()), (1, &[][..]));
}

#[test]
fn a_failure_at_any_call_of_opening_and_starting_leaves_nothing() {
    for (processor, events) in [(Processor::Core2, "instructions"), (Processor::Power5, "PM_CYC")] {
        let succeeds_after = (0..100).find(|&calls| {
            let rig = StandIn::new(processor);
            let scope = Scope::Threads(vec![CALLER, rig.spawn()], Children::Excluded);
            rig.fail_call_after(calls, false);
            let outcome = try_open(&rig, events, &scope).and_then(|mut it| it.start().map(|()| it));
            assert!(outcome.is_ok() || rig.is_clean(), "call {calls} on {processor:?}");
            outcome.is_ok()
        });
        assert!(succeeds_after.is_some_and(|calls| calls > 10));
    }
}

#[test]
fn after_a_failed_start_no_thread_counts() {
    let rig = StandIn::new(Processor::K8);
    let scope = Scope::Threads(vec![CALLER, rig.spawn()], Children::Excluded);
    let mut session = try_open(&rig, "instructions", &scope).unwrap();
    rig.fail_call_after(1, true);
    session.start().unwrap_err();
    rig.run_instructions(500);
    assert_eq!(Reading::from(tallies(&mut *session)[0]).status(), Status::NotCounted);
}

#[test]
fn powerpc_counts_and_overflows_through_version_2_7() {
    const SEEN: [u32; 8] = [100, 200, 300, 400, 500, 600, 700, 800];
    for processor in [Processor::Ppc970, Processor::Power5] {
        let rig = StandIn::new(processor);
        let mut session = started(&rig, "PM_INST_CMPL:u,PM_CYC:u", &OWN);
        let control = rig.control(CALLER).unwrap();
        let target = rig.target();
        let mut groups = target.cores()[0].table.groups();
        assert!(groups.any(|group| group.registers.mmcr1 == control.mmcrs[1]));
        let [first, second] = [0, 1].map(|slot| u64::from(SEEN[control.slots[slot].map as usize]));

        rig.run_powerpc(CALLER, 10, SEEN, false);
        rig.run_powerpc(CALLER, 10, SEEN, true);
        assert_eq!(counts(&mut *session), [first, second]);
        session.set_overflow(0, every(1000 * first)).unwrap();
        (0..3000).for_each(|_| rig.run_powerpc(CALLER, 10, SEEN, false));
        assert_eq!(samples(&mut *session), [3, 0, 0]);
        assert!(session.reads_in_user_space());
        session.stop().unwrap();
        assert_eq!(counts(&mut *session), [3001 * first, 3001 * second]);
        // A tick is eight cycles at 2 GHz.
        assert_eq!(tallies(&mut *session)[0].enabled_ns, 3002 * 10 * 4);
        drop(session);
        assert!(rig.is_clean());
    }
}

#[test]
fn version_2_7_reads_another_running_thread_without_spoiling_it() {
    let rig = StandIn::new(Processor::Power5);
    let other = rig.spawn();
    let mut session = started(&rig, "PM_CYC:u", &Scope::Threads(vec![other], Children::Excluded));
    for rounds in 1..=3 {
        rig.run_powerpc(other, 10, [100; 8], false);
        assert_eq!(counts(&mut *session), [100 * rounds]);
    }
    rig.run_powerpc(other, 10, [5; 8], false);
    rig.exit(other);
    assert_eq!(counts(&mut *session), [305]);
}

#[test]
fn version_2_7_replaces_inherited_counters_and_no_others() {
    let rig = StandIn::new(Processor::Power5);
    let parent = started(&rig, "PM_CYC:u", &OWN);
    let child = rig.fork(CALLER);
    rig.run_powerpc(child, 10, [7; 8], false);
    let scope = Scope::Threads(vec![child], Children::Excluded);
    let mut session = started(&rig, "PM_INST_CMPL:u", &scope);
    rig.run_powerpc(child, 10, [100; 8], false);
    for taken in [&scope, &OWN] {
        assert_eq!(try_open(&rig, "PM_CYC", taken).unwrap_err().cause(), Cause::Busy);
    }
    assert_eq!(counts(&mut *session), [100]);
    drop((session, parent));
    assert!(rig.is_clean());
}

#[test]
fn an_event_that_counts_tags_is_refused_without_its_tagger() {
    let rig = StandIn::new(Processor::Pentium4);
    let refused = |events| refusals(&*try_open(&rig, events, &OWN).unwrap()).len();
    assert_eq!(refused("execution_event:NBOGUS0,instr_retired:NBOGUSNTAG"), 1);
    assert_eq!(refused("execution_event:NBOGUS0,x87_FP_uop:ALL:TAG0"), 0);
}

#[test]
fn an_early_atom_has_one_fixed_counter() {
    let rig = StandIn::new(Processor::Atom);
    let mut session = try_open(&rig, "cycles,branches,branch-misses,instructions", &OWN).unwrap();
    session.start().unwrap();
    assert_eq!(
        refusals(&*session).iter().map(Failure::cause).collect::<Vec<_>>(),
        [Cause::Conflict]
    );
}

#[test]
fn examining_reports_the_driver_or_its_absence() {
    let rig = StandIn::new(Processor::Core2);
    let findings = rig.backend().examine().into_iter().map(|finding| finding.outcome.unwrap());
    assert_eq!(findings.take(2).collect::<Vec<_>>(), ["version 2.6.41", "counters 0-1, fixed 0-2"]);
    assert!(rig.is_clean());

    if !std::path::Path::new("/dev/perfctr").exists() {
        let target = rig.target();
        let real = pmukit_perfctr::Perfctr::new(&target.cores()[0].pmu, &target.cores()[0].table);
        let cause = real.open(&[], &OWN).unwrap_err().cause();
        assert_eq!(
            cause,
            if cfg!(target_os = "linux") { Cause::NoDriver } else { Cause::Unsupported }
        );
    }
}
