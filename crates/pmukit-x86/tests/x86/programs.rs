//! The order of writes. A write reads `address=value`, and `&owned` if it shares the register.

use pmukit_core::{CounterSet, RegisterWrite};

use crate::{cpu, p4, requests};

#[track_caller]
fn check(name: &str, codes: &str, busy: u64, start: &str, stop: &str) {
    let pmu = cpu(name);
    let requests = requests(&pmu, codes);
    let placement = pmu.place(&requests, CounterSet::from_bits(busy)).unwrap();
    let program = pmu.program(&requests, &placement).unwrap();
    let text = |writes: &[RegisterWrite]| {
        let write = |it: &RegisterWrite| match it.owned {
            u64::MAX => format!("{:x}={:x}", it.register.address().0, it.value),
            owned => format!("{:x}={:x}&{owned:x}", it.register.address().0, it.value),
        };
        writes.iter().map(write).collect::<Vec<_>>().join(" ")
    };
    assert_eq!((text(&program.start).as_str(), text(&program.stop).as_str()), (start, stop));
}

#[test]
fn the_pentium_shares_one_register() {
    check("p5", "96 c0", 0, "11=0&ffffffff 12=0 13=0 11=c00096&ffffffff", "11=16&ffffffff");
    check("p5", "16", 1, "11=0&ffff0000 13=0 11=d60000&ffff0000", "11=160000&ffff0000");
    check("winchip", "1", 0, "11=1&ffff 12=0", "");
    check("c3", "c0", 0, "187=c0 c2=0", "");
}

#[test]
fn the_p6_is_enabled_through_selector_0_last() {
    check("p6", "c0 79", 0, "186=0 187=0 c1=0 c2=0 187=30079 186=4300c0", "186=c0 187=79");
    check("p6", "12", 0, "187=0 c2=0 187=30012 186=400000&400000", "187=12");
    check("coreduo", "12", 0, "187=0 c2=0 187=430012 186=400000&400000", "187=12");
    check("p6", "c0", 2, "186=0&ffffffffffbfffff c1=0 186=4300c0", "186=c0&ffffffffffbfffff");
}

#[test]
fn the_pentium_4_selects_the_escr_that_was_chosen() {
    check(
        "p4",
        p4::L1_MISSES,
        0x1_3000,
        "36e=0 3f1=1000001 3f2=1 3cd=1200020c 30e=0 30e=0 36e=3b000",
        "36e=3a000",
    );
}

#[test]
fn a_global_control_starts_and_stops_everything_at_once() {
    check(
        "core2",
        "c4 1003c 20300",
        2,
        "38f=0&600000001 c1=0 30a=0 30b=0 390=600000001 186=4300c4 38d=120&ff0 38f=600000001&600000001",
        "38f=0&600000001 186=300c4 38d=0&ff0",
    );
    check("skymont", "c4", 3, "38f=0&4 1908=0 390=4 1909=4300c4 38f=4&4", "38f=0&4 1909=300c4");
    check(
        "zen4",
        "c0",
        1,
        "c0000301=0&2 c0010203=0 c0000302=2 c0010202=4300c0 c0000301=2&2",
        "c0000301=0&2 c0010202=300c0",
    );
}

#[test]
fn an_offcore_event_takes_the_code_of_its_register() {
    let pmu = cpu("skylake");
    let requests = requests(&pmu, "1b7/1 1b7/2");
    let program =
        pmu.program(&requests, &pmu.place(&requests, CounterSet::EMPTY).unwrap()).unwrap();
    let written = |address| {
        program.start.iter().rfind(|write| write.register.address().0 == address).unwrap().value
    };
    for (read, wanted) in program.reads.iter().zip([1, 2]) {
        let selector = written(0x186 + read.rdpmc.unwrap().0);
        let register = [(0x4301b7, 0x1a6), (0x4301bb, 0x1a7)].iter().find(|it| it.0 == selector);
        assert_eq!(written(register.unwrap().1), wanted);
    }
}

#[test]
fn amd_counters_have_their_own_enable_bits() {
    check("k8", "c0", 7, "c0010003=0 c0010007=0 c0010003=4300c0", "c0010003=300c0");
    check(
        "zen2",
        "ff03",
        0,
        "c0010200=0 c0010201=0 c0010203=0 c0010202=f004000ff c0010200=43ff03",
        "c0010200=3ff03 c0010202=0",
    );
    check(
        "zen4",
        "1f03",
        0,
        "c0000301=0&3 c0010201=0 c0010203=0 c0000302=3 c0010202=f004000ff c0010200=431f03 c0000301=3&3",
        "c0000301=0&3 c0010200=31f03 c0010202=0",
    );
}

#[test]
fn rdpmc_indices_tell_fixed_counters_apart() {
    let indices = |name| {
        let pmu = cpu(name);
        let index = |counter| pmu.counter_read(counter).rdpmc.map(|index| index.0);
        pmu.counters().iter().map(index).collect::<Option<Vec<_>>>()
    };
    assert_eq!(indices("core2"), Some(vec![0, 1, 0x4000_0000, 0x4000_0001, 0x4000_0002]));
    assert_eq!(indices("p5"), None);
}
