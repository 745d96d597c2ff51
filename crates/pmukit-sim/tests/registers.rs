//! Literal register values, and what the model must count with them.

use pmukit_core::{Counter, CounterSet, CpuNumber, RdpmcIndex, RegisterAddress};
use pmukit_sim::{Burst, Fault, Machine, Model, Signal, Trouble};

const CPU: CpuNumber = CpuNumber(0);

fn programmed(model: Model, writes: &[(u32, u64)]) -> Machine {
    let mut machine = Machine::new(model, 2);
    for &(address, value) in writes {
        machine.write(CPU, RegisterAddress(address), value).unwrap();
    }
    machine
}

/// The script has `signal` twice a cycle for 100 user cycles, then 10 quiet user cycles, then
/// `signal` once in each of 7 kernel cycles.
#[track_caller]
fn check(model: Model, signal: Signal, writes: &[(u32, u64)], counter: u32, expected: u64) {
    let mut machine = programmed(model, writes);
    let busy = Burst::lasting(100).with(signal, 2);
    for burst in [busy, Burst::lasting(10), Burst::of(signal, 7).in_kernel()] {
        machine.emit(CPU, &burst).unwrap();
    }
    assert_eq!(machine.read(CPU, RegisterAddress(counter)), Ok(expected), "{writes:x?}");
}

#[test]
fn an_event_select_filters_by_ring_threshold_and_edge() {
    for (selector, expected) in [
        (0x0043_00c0, 207),
        (0x0041_00c0, 200),
        (0x0042_00c0, 7),
        (0x0003_00c0, 0),
        (0x0043_01c0, 0),
        (0x0243_00c0, 100),
        (0x02c3_00c0, 17),
        (0x0147_00c0, 2),
    ] {
        check(Model::K8, Signal::INSTRUCTIONS, &[(0xc001_0000, selector)], 0xc001_0004, expected);
    }
}

#[test]
fn every_enable_is_needed() {
    let retired = Signal::INSTRUCTIONS;
    check(Model::P6, retired, &[(0x187, 0x100c0)], 0xc2, 0);
    check(Model::P6, retired, &[(0x187, 0x100c0), (0x186, 0x40_0000)], 0xc2, 200);
    check(Model::Core2, retired, &[(0x38d, 2)], 0x309, 0);
    check(Model::Core2, retired, &[(0x38d, 2), (0x38f, 1 << 32)], 0x309, 200);
    check(Model::Core2, retired, &[(0x38d, 1), (0x38f, 1 << 32)], 0x309, 7);
    check(Model::Zen4, retired, &[(0xc001_0202, 0x4100c0)], 0xc001_0203, 0);
    check(Model::Zen4, retired, &[(0xc001_0202, 0x4100c0), (0xc000_0301, 2)], 0xc001_0203, 200);
    check(Model::Zen2, retired, &[(0xc001_0001, 0x4100c0)], 0xc001_0203, 200);
}

#[test]
fn some_events_need_a_certain_counter_or_a_second_register() {
    check(Model::P6, Signal::event(0x12, 0), &[(0x186, 0x41_0012)], 0xc1, 0);
    check(
        Model::Zen2,
        Signal::event(0x4e0, 0xf7),
        &[(0xc001_0200, 0x4_0041_f7e0)],
        0xc001_0201,
        200,
    );
    let flops = [(0xc001_0200, 0x41_ff03), (0xc001_0202, 0xf_0040_00ff)];
    check(Model::Zen2, Signal::event(3, 0xff), &flops[..1], 0xc001_0201, 0);
    check(Model::Zen2, Signal::event(3, 0xff), &flops, 0xc001_0201, 200);
    for (register, expected) in [(0x1a6, 0), (0x1a7, 200)] {
        let writes = [(register, 0x10003), (0x186, 0x41_012b), (0x38f, 1)];
        check(Model::SapphireRapids, Signal::Offcore(0x10001), &writes, 0xc1, expected);
    }
}

#[test]
fn a_pentium_4_signal_must_pass_its_escr_and_cccr() {
    let p4 = Model::Pentium4;
    let retired = Signal::NetBurst { escr: RegisterAddress(0x3b8), select: 2, mask: 1 };
    check(p4, retired, &[(0x3b8, 0x0400_0204), (0x36c, 0x39000)], 0x30c, 200);
    check(p4, retired, &[(0x3b9, 0x0400_0208), (0x36e, 0x39000)], 0x30e, 7);
    check(p4, retired, &[(0x3b9, 0x0400_0204), (0x36c, 0x39000)], 0x30c, 0);
    check(p4, retired, &[(0x3cc, 0x0400_0204), (0x36c, 0x3b000)], 0x30c, 0);
    check(p4, retired, &[(0x3b8, 0x0400_020c), (0x36c, 0x17_9000)], 0x30c, 100);
    let sibling_only = [(0x3b8, 0x0400_0203), (0x36c, 0x39000)];
    check(Model::Pentium4HyperThreaded, retired, &sibling_only, 0x30c, 0);
}

#[test]
fn retirement_counts_only_what_was_tagged() {
    let p4 = Model::Pentium4;
    let replay = [(0x3cc, 0x1200_0204), (0x36c, 0x3b000), (0x3f2, 1), (0x3f1, 0x100_0001)];
    check(p4, Signal::Replay { cause: 1, kind: 1 }, &replay, 0x30c, 200);
    check(p4, Signal::Replay { cause: 1, kind: 1 }, &replay[..3], 0x30c, 0);
    check(p4, Signal::Replay { cause: 2, kind: 1 }, &replay, 0x30c, 0);
    let x87 = Signal::NetBurst { escr: RegisterAddress(0x3a4), select: 4, mask: 0x8000 };
    let execution = [(0x3cc, 0x1800_0204), (0x36c, 0x3b000), (0x3a4, 0x0900_0034)];
    check(p4, x87, &execution, 0x30c, 200);
    check(p4, x87, &execution[..2], 0x30c, 0);
    let load = Signal::NetBurst { escr: RegisterAddress(0x3bc), select: 2, mask: 2 };
    let front_end = [(0x3cc, 0x1000_0204), (0x36c, 0x3b000), (0x3bd, 0x0400_0404)];
    check(p4, load, &front_end, 0x30c, 200);
    check(p4, load, &front_end[..2], 0x30c, 0);
}

#[test]
fn reserved_bits_and_absent_registers_fault() {
    for (model, address, value) in [
        (Model::P6, 0x187, 0x40_0000),
        (Model::Core2, 0x186, 0x20_0000),
        (Model::Core2, 0x188, 0),
        (Model::Core2, 0x309, 1 << 40),
        (Model::Core2, 0x38e, 0),
        (Model::Pentium4, 0x3ba, 0),
        (Model::Pentium4, 0x3b8, 1),
        (Model::K8, 0xc001_0000, 1 << 32),
        (Model::Zen2, 0xc000_0301, 1),
    ] {
        let written = Machine::new(model, 1).write(CPU, RegisterAddress(address), value);
        assert_eq!(written, Err(Fault::Protection), "{model:?} {address:#x}");
    }
}

#[test]
fn a_counter_extends_its_sign_wraps_and_interrupts() {
    let writes = [(0xc1, 0xffff_fffe), (0x186, 0x51_00c0), (0x38f, 1)];
    let mut machine = programmed(Model::Core2, &writes);
    assert_eq!(machine.rdpmc(CPU, RdpmcIndex(0)), Ok(0xff_ffff_fffe));
    machine.emit(CPU, &Burst::of(Signal::INSTRUCTIONS, 5)).unwrap();
    assert_eq!(machine.rdpmc(CPU, RdpmcIndex(0)), Ok(3));
    assert_eq!(machine.read(CPU, RegisterAddress(0x38e)), Ok(1));
    assert_eq!(machine.take_interrupts(CPU), Ok(CounterSet::first(1, 0)));
    assert!(machine.interrupt_was_enabled());
}

#[test]
fn trouble_comes_at_the_chosen_access() {
    let mut machine = Machine::new(Model::Core2, 1);
    machine.inject(1, Trouble::Error);
    machine.inject(2, Trouble::Rival(CPU, Counter::general(0).unwrap()));
    machine.inject(3, Trouble::Kill);
    let reads: Vec<_> = (0..5).map(|_| machine.read(CPU, RegisterAddress(0x186)).ok()).collect();
    assert_eq!(reads, [Some(0), None, Some(0x53_003c), None, None]);
    machine.revive();
    assert_eq!(machine.read(CPU, RegisterAddress(0x38f)), Ok(1));
}
