//! What depends on the machine: sysfs, tracefs and types of core.

use pmukit_core::{EnergyDomain, FreeRunning};

use super::{Syntax, Syntax::Perf, check, cpu, one};
use crate::Target;

const DEVICES: &[(&str, &str)] = &[
    ("cpu_core/type", "4"),
    ("cpu_core/cpus", "0-3"),
    ("cpu_core/format/event", "config:0-7"),
    ("cpu_core/format/umask", "config:8-15"),
    ("cpu_core/format/ldlat", "config1:0-15"),
    ("cpu_core/format/future", "config:60"),
    ("cpu_core/events/topdown-retiring", "event=0x00,umask=0x80"),
    ("cpu_core/events/mem-loads", "event=0xcd,umask=0x1,ldlat=3"),
    ("cpu_atom/type", "10"),
    ("cpu_atom/cpus", "4-7"),
    ("cpu_atom/format/event", "config:0-7"),
    ("msr/type", "20"),
    ("msr/format/event", "config:0-63"),
    ("msr/events/smi", "event=0x04"),
    ("msr/events/cpu_thermal_margin", "event=0x07"),
    ("msr/events/cpu_thermal_margin.snapshot", "1"),
    ("power/type", "21"),
    ("power/cpumask", "0"),
    ("power/format/event", "config:0-7"),
    ("power/events/energy-pkg", "event=0x02"),
    ("power/events/energy-pkg.scale", "2.3283064365386962890625e-10"),
    ("power/events/energy-pkg.unit", "Joules"),
    ("uncore_imc_0/type", "30"),
    ("uncore_imc_0/format/event", "config:0-7"),
    ("uncore_imc_0/format/rank", "config1:4-7"),
    ("uncore_imc_0/events/cas_count_read", "event=4"),
    ("uncore_imc_0/events/cas_count_read.scale", "6.103515625e-5"),
    ("uncore_imc_0/events/cas_count_read.unit", "MiB"),
    ("uncore_imc_0/events/by_rank", "event=5,rank=?"),
    ("uncore_imc_1/type", "31"),
    ("uncore_imc_1/format/event", "config:0-7"),
    ("uncore_imc_1/events/cas_count_read", "event=4"),
    ("uncore_imc_1/events/cas_count_read.scale", "6.103515625e-5"),
    ("uncore_imc_1/events/cas_count_read.unit", "MiB"),
];

fn alder_lake() -> Target {
    let devices = DEVICES
        .iter()
        .map(|&(path, text)| (format!("bus/event_source/devices/{path}"), text.into()));
    let tracepoint = ("kernel/tracing/events/sched/sched_switch/id".into(), "316".into());
    cpu("alderlake").with_kernel(Vec::from_iter(devices.chain([tracepoint])))
}

#[test]
fn a_hybrid_part_has_a_source_for_each_type_of_core() {
    let target = alder_lake();
    check(
        &target,
        Perf,
        &[
            ("instructions", "0:0x400000001+0:0xa00000001"),
            ("LLC-loads:u", "3:0x400000002+3:0xa00000002 u"),
            ("cpu_atom/cycles/", "0:0xa00000000"),
            ("br_inst_retired.near_call", "4:0x2c4+10:0xf9c4"),
            ("cpu_atom/br_inst_retired.near_call/", "10:0xf9c4"),
            ("adl_grt::BR_INST_RETIRED:NEAR_CALL", "10:0xf9c4"),
            ("cpu_atom/event=0x3c/", "10:0x3c"),
            ("cpu_atom/event=0x3c,umask=1/", "unknown-modifier `umask`"),
            ("cpu_atom/lsd.uops/", "unknown-event `lsd.uops`"),
            ("lsd.uops", "4:0x1a8"),
        ],
    );
    let warnings = |text| one(&target, Perf, text).warnings.join("; ");
    assert_eq!(
        warnings("lsd.uops"),
        "only cpu_core has this event; what runs on cpu_atom is not counted"
    );
    assert_eq!(warnings("cpu_core/lsd.uops/"), "");
    assert!(warnings("r3c").starts_with("a raw code can mean another event"));
    assert!(
        target
            .encode("cycles", Perf)
            .unwrap_err()
            .message()
            .ends_with("cpu_core, cpu_atom; name one")
    );
    assert_eq!(
        target.translate(&["cpu_atom/event=0xc5/u"], Perf, Perf).unwrap(),
        ["cpu_atom/br_misp_retired.all_branches/u"]
    );
}

#[test]
fn sysfs_gives_formats_names_and_units() {
    let target = alder_lake();
    check(
        &target,
        Perf,
        &[
            ("cpu_core/mem-loads/,cpu_core/mem-loads,ldlat=30/", "4:0x1cd:0x3, 4:0x1cd:0x1e"),
            ("topdown-retiring", "4:0x8000"),
            ("cpu_core/event=0x3c,future/", "4:0x100000000000003c"),
            ("power/energy-pkg/,energy-pkg,power/event=2/", "21:0x2, 21:0x2, 21:0x2"),
            (
                "msr/smi/,msr/cpu_thermal_margin/,cpu_thermal_margin",
                "20:0x4, unavailable, unavailable",
            ),
            ("uncore_imc_1/cas_count_read/", "31:0x4"),
            (
                "uncore_imc/cas_count_read/,imc/event=4/,cas_count_read",
                "30:0x4+31:0x4, 30:0x4+31:0x4, 30:0x4+31:0x4",
            ),
            ("uncore_imc_0/by_rank,rank=3/", "30:0x5:0x30"),
            ("uncore_imc_0/by_rank/", "missing-value `by_rank`"),
            ("uncore_imc_0/by_rank,rank=16/", "out-of-range `16`"),
            ("uncore_imc_0/cas_count_raed/", "unknown-event `cas_count_raed`"),
            ("uncore_cha/event=1/u,cstate_core/c6-residency/", "unavailable u, unavailable"),
            ("sched:sched_switch,sched:sched_switch:k", "2:0x13c, 2:0x13c k"),
            ("sched:sched_other,syscalls:sys_enter_read", "unavailable, unavailable"),
            ("shed:sched_switch", "unknown-event `shed`"),
        ],
    );
    let unit = one(&target, Perf, "imc/cas_count_read/").unit.unwrap();
    assert_eq!((unit.scale, &*unit.name), (64.0 / 1048576.0, "MiB"));
    assert_eq!(one(&target, Perf, "topdown-retiring").sources[0].request, None);
}

#[test]
fn the_list_of_names_holds_only_what_can_be_counted() {
    let names = alder_lake().event_names();
    let times = |name: &str| names.iter().filter(|it| it.eq_ignore_ascii_case(name)).count();
    assert_eq!(["cycles", "br_inst_retired.near_call", "lsd.uops", "msr/smi/"].map(times), [1; 4]);
    assert_eq!(["msr/cpu_thermal_margin/", "uncore_imc_0/by_rank/"].map(times), [0; 2]);
    assert!(!cpu("power9").event_names().contains(&"tsc".to_owned()));
}

#[test]
fn a_small_cores_attributes_need_the_kernels_number() {
    let event = "cpu_atom/event=0xc5/";
    assert_eq!(alder_lake().perf_event_attr(event, Perf).unwrap().r#type, 10);
    assert!(cpu("alderlake").perf_event_attr(event, Perf).is_err());
}

#[test]
fn free_running_registers_are_known_without_sysfs() {
    let target = alder_lake();
    for (syntax, text, register, has_perf) in [
        (Perf, "msr/tsc/", FreeRunning::Tsc, false),
        (Perf, "aperf", FreeRunning::Aperf, false),
        (Perf, "power/energy-pkg/", FreeRunning::Energy(EnergyDomain::Package), true),
        (Perf, "power/energy-ram/", FreeRunning::Energy(EnergyDomain::Dram), false),
        (Syntax::Pfm, "rapl::RAPL_ENERGY_DRAM", FreeRunning::Energy(EnergyDomain::Dram), false),
        (Syntax::Likwid, "PWR_PKG_ENERGY:PWR0", FreeRunning::Energy(EnergyDomain::Package), true),
    ] {
        let event = one(&target, syntax, text);
        assert_eq!(
            (event.sources[0].free_running, event.sources[0].perf.is_some()),
            (Some(register), has_perf),
            "{text}"
        );
        let joules = matches!(register, FreeRunning::Energy(_)).then_some(2f64.powi(-32));
        assert_eq!((event.unit.map(|unit| unit.scale), event.privilege), (joules, None), "{text}");
    }
    check(&cpu("power9"), Perf, &[("tsc", "unavailable")]);
}

/// The codes are those of Linux 6.12's `arch/x86/events/intel/core.c`.
#[test]
fn the_drivers_names_are_known_without_a_kernel() {
    let names = "slots,topdown-retiring,mem-loads,cpu/mem-loads,ldlat=30/";
    check(&cpu("icx"), Perf, &[(names, "4:0x400, 4:0x8000, 4:0x1cd:0x3, 4:0x1cd:0x1e")]);
    check(&cpu("icx"), Perf, &[("topdown-mem-bound", "unknown-event `topdown-mem-bound`")]);
    check(&cpu("skx"), Perf, &[("mem-stores", "4:0x82d0"), ("slots", "unknown-event `slots`")]);
    check(&cpu("nehalemep"), Perf, &[("mem-loads", "4:0x100b:0x3")]);
    check(&cpu("lunarlake"), Perf, &[("topdown-be-bound", "4:0x8300+4:0x2a4")]);
    check(&cpu("alderlake"), Perf, &[("cpu_atom/mem-loads/", "4:0x5d0:0x3")]);
    let total = one(&cpu("goldmontplus"), Perf, "topdown-total-slots");
    assert_eq!(total.unit.map(|unit| unit.scale), Some(4.0));
    // A running kernel has the last word.
    check(&alder_lake(), Perf, &[("topdown-be-bound", "unknown-event `topdown-be-bound`")]);
}

/// Arm's lists give the A53 event 0x0c alone, the A76 event 0x21, and the A72 neither.
#[test]
fn a_generic_event_has_only_a_code_that_the_arm_core_has() {
    for (core, code) in
        [("cortex-a53", Some(0x0c)), ("cortex-a76", Some(0x21)), ("cortex-a72", None)]
    {
        let request = one(&cpu(core), Perf, "branches").sources[0].request;
        assert_eq!(request.map(|request| request.selection.routes[0].code), code, "{core}");
    }
}
