//! Decoding against the built-in tables.

use pmukit_core::{CounterSet, EventFlags, Request, Route};

use super::*;

#[track_caller]
fn check(cpu: &str, register: &str, value: u64, expected: &[&str]) {
    let target = Target::named(cpu).unwrap();
    let decoding = target.decode(target.register(register).unwrap(), value);
    let best =
        |event: &NamedEvent| event.names.first().map_or("?".to_owned(), |it| it.to_uppercase());
    assert_eq!(decoding.events.iter().map(best).collect::<Vec<_>>(), expected);
}

#[test]
fn values_are_named_from_the_table() {
    check("skylake", "0x186", 0x43_20d1, &["MEM_LOAD_RETIRED.L3_MISS"]);
    check("skylake", "0x186", 0x4300c0, &["INST_RETIRED.ANY_P"]);
    check("skylake", "0x186", 0x1c3_010e, &["UOPS_ISSUED.STALL_CYCLES"]);
    check("skylake", "0x186", 0x347_010e, &["UOPS_ISSUED.ANY:C=3:E=1"]);
    check("skylake", "0x186", 0x43_01b7, &["OFFCORE_RESPONSE"]);
    check("skylake", "0x186", 0x43_55ee, &["?"]);
    check("skylake", "0x186", 0, &[]);
    check("skylake", "0x3f7", 0x11, &["FRONTEND_RETIRED.DSB_MISS"]);
    check("skylake", "fixed_ctr_ctrl", 0x303, &["INST_RETIRED.ANY", "CPU_CLK_UNHALTED.REF_TSC"]);
    check("alderlake", "evtsel", 0x43_412e, &["LONGEST_LAT_CACHE.MISS"; 2]);
    check("zen4", "0xc0010200", 0x1_0043_188e, &["IC_TAG_HIT_MISS.INSTRUCTION_CACHE_MISS"]);
    check("p4", "CRU_ESCR0", 0x400_020c, &["INSTR_RETIRED.NBOGUSNTAG"]);
    check("p4", "CRU_ESCR3", 0xc00_0a0c, &["BRANCH_RETIRED:MMNP:MMTP"]);
}

/// Every event of every x86 table is placed. Some are started, and their counters asked what they count.
#[test]
fn a_started_event_is_given_a_name_with_its_encoding() {
    for cpu in pmukit_tables::cpus() {
        for core in Target::named(cpu.name()).unwrap().cores() {
            let Encoder::X86(pmu) = &core.encoder else { continue };
            // The fields of PERF_METRICS take no counter.
            let events = core.table.iter().filter(|(_, it)| {
                !it.flags.contains(EventFlags::NEEDS_MASK)
                    && !it.selection.routes.counters().is_empty()
            });
            for (index, (_, event)) in events.enumerate() {
                let context = format!("{} on {}", event.name, core.pmu.name);
                let requests = [Request::from(event.selection)];
                let placement = pmu.place(&requests, CounterSet::EMPTY).expect(&context);
                if index % 97 != 0 {
                    continue;
                }
                let program = pmu.program(&requests, &placement).expect(&context);
                let written = |address| {
                    let write = program.start.iter().rfind(|it| it.register.address() == address);
                    Ok::<_, ()>(write.map_or(0, |write| write.value))
                };
                let found = pmu.inspect(placement.slots[0].counter, written).unwrap().request;
                let names = naming::names(&core.table, &found.expect(&context), None);
                let taken = event.selection.routes[usize::from(placement.slots[0].route)];
                let is_equivalent = |name: &String| {
                    let named =
                        core.table.get(core.table.find(name).expect(&context)).unwrap().selection;
                    let same = |route: &Route| {
                        (route.code, route.unit_mask) == (taken.code, taken.unit_mask)
                    };
                    let on_fixed = placement.slots[0].counter.is_fixed();
                    (on_fixed || named.routes.iter().any(same))
                        && (named.filter, named.extra)
                            == (event.selection.filter, event.selection.extra)
                };
                assert!(
                    !names.is_empty() && names.iter().all(is_equivalent),
                    "{context}: {names:?}"
                );
            }
        }
    }
}

#[test]
fn numbers_are_read_as_manuals_and_tools_print_them() {
    for text in ["0x4300c0", " 0X43_00C0 ", "4300C0H", "4391104", "0b10000110000000011000000"] {
        assert_eq!(parse_value(text), Ok(0x4300c0), "{text}");
    }
    for text in ["", "0x", "4300c0", "00430079", "-1", "+1", "0x1g"] {
        assert_eq!(parse_value(text), Err(DecodeError::NotANumber(text.to_owned())));
    }
    let too_large = "0x1_0000_0000_0000_0000";
    assert_eq!(parse_value(too_large), Err(DecodeError::TooLarge(too_large.to_owned())));
}

#[test]
fn a_mistyped_register_gets_suggestions() {
    let core2 = Target::named("core2").unwrap();
    for (text, expected) in [
        ("186", &["0x186"][..]),
        ("perfevtsel", &["IA32_PERFEVTSEL0", "IA32_PERFEVTSEL1"]),
        ("fixed_ctr_ctl", &["IA32_FIXED_CTR_CTRL"]),
        ("0x100000186", &[]),
    ] {
        let Err(DecodeError::UnknownRegister { suggestions, .. }) = core2.register(text) else {
            panic!("`{text}` was taken for a register");
        };
        assert_eq!(suggestions, expected);
    }
}
