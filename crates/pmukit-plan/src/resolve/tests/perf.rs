//! perf's grammar.

use pmukit_core::{Group, GroupRule, Precision, Virtualization};

use super::{Syntax::Perf, check, cpu, one};
use crate::resolve::builtin_names;

#[test]
fn names_that_need_no_table() {
    check(
        &cpu("skx"),
        Perf,
        &[
            ("cycles,cpu-cycles,instructions,ref-cycles", "0:0x0, 0:0x0, 0:0x1, 0:0x9"),
            ("branch-misses,Branch-Misses", "0:0x5, 0:0x5"),
            ("task-clock,faults,cs,emulation-faults", "1:0x1, 1:0x2, 1:0x3, 1:0x8"),
            ("dTLB-store-misses,L1-dcache-loads,LLC-prefetches", "3:0x10103, 3:0x0, 3:0x202"),
            ("branch-load-misses,l1d-miss", "3:0x10005, 3:0x10000"),
            ("iTLB-stores", "unknown-event `iTLB-stores`"),
            ("r1a8,r0x1a8:k", "4:0x1a8, 4:0x1a8 k"),
            ("r5301c2,r41010e,r41010e:k", "4:0x1c2, 4:0x10e u, 4:0x10e k"),
            ("r8000000000000000", "out-of-range `r8000000000000000`"),
            ("software/config=2/u", "1:0x2 u"),
        ],
    );
}

#[test]
fn every_listed_name_resolves() {
    let skylake = cpu("skx");
    for event in builtin_names() {
        let sources = one(&skylake, Perf, &event.name).sources;
        assert_eq!(sources.len(), 1, "{}", event.name);
        event
            .aliases
            .iter()
            .for_each(|alias| assert_eq!(one(&skylake, Perf, alias).sources, sources));
    }
    assert_eq!(one(&skylake, Perf, "task-clock").unit.unwrap().name, "msec");
}

#[test]
fn terms_follow_the_familys_format() {
    check(
        &cpu("skx"),
        Perf,
        &[
            ("cpu/event=0xa8,umask=0x1,cmask=1,name=lsd/u,cs", "4:0x10001a8 u, 1:0x3"),
            ("cpu/event=60,any,edge,inv=0/", "4:0x24003c"),
            ("cpu/r1a8/,cpu/r0x1a8,cmask=2/,cpu/config=0x1a8/", "4:0x1a8, 4:0x20001a8, 4:0x1a8"),
            ("cpu/event=0xb7,umask=1,offcore_rsp=0x10001/", "4:0x1b7:0x10001"),
            ("cpu/lsd.uops,cmask=4/k,lsd.uops/cmask=4/k", "4:0x40001a8 k, 4:0x40001a8 k"),
            ("cpu/lsd.uops,config1=0/", "4:0x1a8"),
            ("cpu/cycles/,cycles/period=1000/,cycles/cmask=2/", "0:0x0, 0:0x0, 4:0x200003c"),
            ("offcore_response/offcore_rsp=0x10001/", "4:0x1b7:0x10001"),
            ("cpu/event=0x100/", "out-of-range `0x100`"),
            ("cpu/event=0x3c,cmask=256/", "out-of-range `256`"),
            ("cpu/event=010/", "ambiguous `010`"),
            ("cpu/event=1,event=2/", "set-twice `event`"),
            ("cpu/event=0x3c,umsk=1/", "unknown-modifier `umsk`"),
            ("cpu/event=0x3c,ldlat=3/", "unsupported-modifier `cpu/event=0x3c,ldlat=3/`"),
            ("cpu/event=/", "missing-value `event`"),
            ("cpu/cmask=1/", "missing-value `cpu/cmask=1/`"),
            ("cpu/no_such/", "unknown-event `no_such`"),
            ("cpuu/event=1/", "unknown-event `cpuu`"),
            ("uncore_imc/cas_count_read/", "unavailable"),
            ("page-faults/cmask=1/", "unsupported-modifier `cmask`"),
        ],
    );
    check(
        &cpu("zen3"),
        Perf,
        &[
            ("cpu/event=0x28f,umask=3/,r20000038f", "4:0x20000038f, 4:0x20000038f"),
            ("cpu/event=0x76,any/", "unknown-modifier `any`"),
        ],
    );
    check(&cpu("spr"), Perf, &[("cpu/event=0x3c,any/", "out-of-range `cpu/event=0x3c,any/`")]);
    check(
        &cpu("arm_n1"),
        Perf,
        &[
            ("cpu/event=0x11,long/,inst_retired", "4:0x11:0x1, 4:0x8"),
            ("inst_retired/cmask=1/", "unsupported-modifier `cmask`"),
            ("r10000", "out-of-range `r10000`"),
        ],
    );
}

#[test]
fn punctuation_is_checked_and_blanks_are_not() {
    check(
        &cpu("skx"),
        Perf,
        &[
            ("\u{feff} cycles , { cs , faults : u } : k \r\n", "0:0x0, 1:0x3 k, 1:0x2 uk"),
            ("cpu/ event = 0x3c , name='a,b/c' /", "4:0x3c"),
            ("", "malformed ``"),
            ("cs,,cs", "malformed ``"),
            ("cs,", "malformed ``"),
            ("cs:", "malformed ``"),
            ("{}", "malformed ``"),
            ("{cs,cs", "malformed `{`"),
            ("cs}", "malformed `}`"),
            ("{cs,{cs}}", "malformed `{`"),
            ("{cs}:x", "unknown-modifier `:x`"),
            ("cpu/event=1", "malformed `/`"),
            ("cpu/event=1,/", "malformed ``"),
        ],
    );
}

#[test]
fn modifiers_and_groups() {
    let skylake = cpu("skx");
    check(
        &skylake,
        Perf,
        &[
            ("{cycles:k,instructions}:u,branches", "0:0x0 uk, 0:0x1 u, 0:0x4"),
            ("cycles:pppp", "out-of-range `pppp`"),
            ("cycles:b", "unsupported-modifier `b`"),
            ("cycles:h", "unsupported-modifier `cycles:h`"),
            ("cycles:z", "unknown-modifier `z`"),
            ("cycles/period=1,freq=2/", "set-twice `cycles/period=1,freq=2/`"),
        ],
    );
    let events = skylake.resolve_all(&["{cs,cs},cs", "{cs}:W,{cs,cs:W}"], Perf).unwrap();
    let groups: Vec<_> = events.iter().map(|event| event.group).collect();
    let (strict, weak) =
        (Group { id: 0, rule: GroupRule::Strict }, Group { id: 1, rule: GroupRule::Weak });
    let shared = Some(Group { id: 2, ..weak });
    assert_eq!(groups, [Some(strict), Some(strict), None, Some(weak), shared, shared]);

    let event = one(&skylake, Perf, "cpu/cycles,name='my, own',period=0x100,percore/ppGIDeS");
    let options = event.options;
    assert_eq!((&*event.name, event.period.map(u64::from)), ("my, own", Some(256)));
    assert_eq!(
        (options.precision, event.virtualization),
        (Precision::Level(2), Virtualization::GuestOnly)
    );
    assert!(
        options.per_core
            && options.exclude_idle
            && options.pinned
            && options.exclusive
            && options.sample_read
    );
    assert_eq!(one(&skylake, Perf, "cycles:P").options.precision, Precision::Highest);
}

#[test]
fn libpfms_forms_are_taken_where_they_have_one_reading() {
    check(
        &cpu("skx"),
        Perf,
        &[
            ("UOPS_ISSUED:ANY:c=1:i,skx::UOPS_ISSUED:ANY:e=1:c=1:u", "4:0x180010e, 4:0x104010e u"),
            ("uops_issued.any:c2:e1,uops_issued.any:cmask=2", "4:0x204010e, 4:0x200010e"),
            ("uops_issued.any:e", "4:0x10e"),
            ("UOPS_ISSUED:ANY:c=1:e", "ambiguous `e`"),
            ("UOPS_ISSUED:ANY:I", "ambiguous `I`"),
            ("uops_issued.any:100000", "ambiguous `100000`"),
        ],
    );
    check(&cpu("p6"), Perf, &[("L2_LD:I", "ambiguous `I`"), ("L2_LD.I", "4:0x129")]);
    // These two masks are spelt with perf's letters for "pinned" and "not idle".
    let request = |text| super::one(&cpu("p4"), Perf, text).sources[0].request.unwrap();
    assert_eq!(request("TC_deliver_mode:DD:ID:u").selection.routes[0].unit_mask, 0x41);
}

#[test]
fn errors_show_the_way_out() {
    let skylake = cpu("skx");
    for (list, expected) in [
        ("cycels", "skylakex has no event `cycels`; did you mean `cycles`?"),
        (
            "br_misp_retired.all_branchs:u",
            "skylakex has no event `br_misp_retired.all_branchs`; did you mean `br_misp_retired.all_branches`?",
        ),
        (
            "UOPS_ISSUED:STAL_CYCLES",
            "`UOPS_ISSUED` has no mask or modifier `STAL_CYCLES`; did you mean `STALL_CYCLES`?",
        ),
        ("lsd.uops:c=300", "`c` takes a value from 0 to 255, not 300"),
    ] {
        assert_eq!(skylake.resolve(list, Perf).unwrap_err().to_string(), expected);
    }
}

#[test]
fn a_missing_mask_is_not_blamed_on_the_dialect() {
    let error = cpu("skx").resolve("cycle_activity", Perf).unwrap_err();
    assert!(
        error.help().unwrap().starts_with("did you mean `CYCLE_ACTIVITY.CYCLES_L1D_MISS`"),
        "{error}"
    );
}

#[test]
fn oprofiles_numbers_are_not_passed_off_as_perfs() {
    check(&cpu("alpha/ev6"), Perf, &[("COND_BRANCHES,r1", "none, 4:0x1")]);
}

#[test]
fn an_event_that_needs_precise_sampling_says_so_once() {
    let warnings = |text: &str| one(&cpu("spr"), Perf, text).warnings.len();
    let event = "mem_trans_retired.load_latency_gt_4";
    assert_eq!((warnings(event), warnings(&format!("{event}:p"))), (1, 0));
}

#[test]
fn a_vendors_name_may_hold_colons() {
    let name = "OFFCORE_RESPONSE:request=DEMAND_RFO:response=ANY_RESPONSE";
    let rows = [(name, "4:0x1b7:0x10002"), (&format!("{name}:u"), "4:0x1b7:0x10002 u")];
    check(&cpu("cascadelakex"), Perf, &rows);
}

#[test]
fn a_raw_code_gets_the_counters_of_its_event() {
    let request = one(&cpu("hsw"), Perf, "r148").sources[0].request.unwrap();
    assert_eq!(request.selection.routes.counters().to_string(), "2");
}
