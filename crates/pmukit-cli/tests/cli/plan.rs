//! `pmukit plan`.

use serde_json::{Value, json};
use snapbox::str;

use crate::pmukit;

fn arguments(line: &str) -> Vec<&str> {
    std::iter::once("plan").chain(line.split(' ')).collect()
}

fn plan(line: &str) -> Value {
    crate::json(&arguments(line))
}

fn stdout(line: &str) -> String {
    let run = pmukit().args(arguments(line)).assert().success();
    String::from_utf8(run.get_output().stdout.clone()).unwrap()
}

/// The positions of each pass's events.
fn passes(plan: &Value) -> Vec<Vec<u64>> {
    let indices = |pass: &Value| {
        pass["events"]
            .as_array()
            .unwrap()
            .iter()
            .map(|event| event["index"].as_u64().unwrap())
            .collect()
    };
    plan["passes"].as_array().unwrap().iter().map(indices).collect()
}

/// What a register holds once the first pass has started.
fn written<'a>(plan: &'a Value, address: &str) -> &'a Value {
    let writes = plan["passes"][0]["writes"].as_array().unwrap();
    &writes.iter().rfind(|write| write["address"] == address).unwrap()["value"]
}

#[test]
fn text_draws_passes_against_counters() {
    snapbox::assert_data_eq!(
        stdout("--cpu core2 -e mul,branches,div,ref-cycles,page-faults --reserve fixed1"),
        str![[r#"
core2: 4 events in 2 passes, the fewest possible

                   pass 1      pass 2
  counter 0        branches    -
  counter 1        mul         div
  fixed counter 0  -           -
  fixed counter 1  (reserved)  (reserved)
  fixed counter 2  ref-cycles  -

No core counter is needed for page-faults.

Why one pass is not enough
  `mul` and `div` both need counter 1, which counts one event at a time. Leave one of them out, or
  count it in another pass.

"#]]
    );
}

#[test]
fn events_are_divided_as_the_options_allow() {
    let check = |line: &str, expected: &[&[u64]]| {
        let plan = plan(line);
        assert_eq!(passes(&plan), expected, "{line}");
        assert_eq!(plan["fewest"], true, "{line}");
    };
    check("--cpu core2 -e branches,mul", &[&[0, 1]]);
    check("--cpu core2 -e branches,mul --reserve 0", &[&[0], &[1]]);
    check("--cpu core2 -e branches,{branch-misses,mul}", &[&[0], &[1, 2]]);
    check("--cpu core2 -e {mul,div}:W", &[&[0], &[1]]);
    check("--cpu skx -e r1c4,r2c4,r4c4,r8c4,r10c4", &[&[0, 1, 2, 3], &[4]]);
    check("--cpu skx -e r1c4,r2c4,r4c4,r8c4,r10c4 --smt off", &[&[0, 1, 2, 3, 4]]);
    check("--cpu neoverse-n1 -e r1,r2,r3,r4,r5,r8,cpu_cycles", &[&[0, 1, 2, 3, 4, 5, 6]]);
    check(
        "--cpu alderlake -e r1c4,r2c4,r8c4,r10c4,r20c4,r40c4,r80c4",
        &[&[0, 1, 2, 3, 4, 5, 6], &[0, 1, 2, 3, 4, 5], &[6]],
    );
    check("--cpu power5 -e PM_CYC:u,PM_INST_CMPL:k,PM_INST_DISP:u", &[&[0, 2], &[1]]);
    check("--cpu power9 -e r16880,r100f8,r46880", &[&[2, 0], &[1]]);
    check("--cpu zen3 -e page-faults", &[]);
}

#[test]
fn a_clash_is_explained_and_exits_with_3() {
    let check = |line: &str, events: &[u64], resource: &str, explanation: &str| {
        let mut args = arguments(line);
        args.push("--single-pass");
        pmukit()
            .args(&args)
            .assert()
            .code(3)
            .stdout_eq("")
            .stderr_eq(format!("error: {explanation}\n...\n"));
        let run = pmukit().args(&args).arg("--json").assert().code(3);
        let plan: Value = serde_json::from_slice(&run.get_output().stdout).unwrap();
        let found = (&plan["passes"], &plan["conflict"]["events"], &plan["conflict"]["resource"]);
        assert_eq!(found, (&json!([]), &json!(events), &json!(resource)), "{line}");
    };
    check(
        "--cpu core2 -e mul --reserve 1",
        &[0],
        "counter 1",
        "`mul` can only use counter 1, which is reserved.",
    );
    check(
        "--cpu k8 -e r40,r41,r42 --reserve 0,3",
        &[0, 1, 2],
        "counters 0-3",
        "`r42` finds no free counter: these 3 events can only use counters 0-3, where `r40` holds \
         counter 1, `r41` holds counter 2 and counters 0,3 are reserved.",
    );
    check(
        "--cpu skx -e frontend_retired.dsb_miss,instructions,branches",
        &[0, 2],
        "general counters",
        "`frontend_retired.dsb_miss` must be the only event on the general counters (Intel marks it \
         TakenAlone), which leaves no room for `branches`.",
    );
    let offcore =
        (1..=3).map(|n| format!("cpu/event=0xb7,umask=1,offcore_rsp=0x1000{n},name=o{n}/"));
    check(
        &format!("--cpu skx -e {}", offcore.collect::<Vec<_>>().join(",")),
        &[0, 1, 2],
        "OFFCORE_RSP_0 and OFFCORE_RSP_1",
        "`o1`, `o2` and `o3` need different values in OFFCORE_RSP_0 and OFFCORE_RSP_1, which each \
         hold one value for all counters.",
    );
    check(
        "--cpu zen2 -e r103,r203,r403,branches",
        &[0, 1, 2, 3],
        "counters 0-5",
        "[..]: `r103`, `r203` and `r403` each take an even counter and the next one too.",
    );
    check(
        "--cpu p4 -e instr_retired.nbogusntag,uops_retired.nbogus --hyper-thread 1",
        &[0, 1],
        "CRU_ESCR1",
        "[..] each need an event selection register (ESCR) of their own, and can only use CRU_ESCR1.",
    );
    check(
        "--cpu ppc970 -e PM_ST_REF_L1,PM_CYC,PM_ISLB_MISS",
        &[0, 2],
        "event group",
        "ppc970 counts events in ready-made groups, one group at a time, and no group holds both \
         `PM_ST_REF_L1` and `PM_ISLB_MISS`.",
    );
    check(
        "--cpu power9 -e r16880",
        &[0],
        "PMC4",
        "`r16880` counts only while an L2 or L3 event with the same select is on PMC4.",
    );
}

#[test]
fn what_cannot_be_planned_says_why() {
    let check = |line: &str, status, message: &str| {
        let run = pmukit().args(arguments(line)).assert().code(status);
        let stderr = String::from_utf8_lossy(&run.get_output().stderr);
        assert!(stderr.contains(message), "{line}: {stderr}");
    };
    check("--cpu core2 -e {mul,div}", 3, "move one of them out of the braces");
    check("--cpu core2", 2, "no event was given");
    check("--cpu core2 -e mul --reserve 2", 2, "core2 has no counter 2");
    check("--cpu core2 -e mul --reserve 1-0", 2, "such as 3, 0-2 or fixed1");
    check("--cpu core2 -e mul --hyper-thread 0", 2, "is for the Pentium 4");
    check("--cpu core2 -e branches,mul --period 3000000000", 2, "cannot count `branches`");
    check("--cpu core2 -e mul --period 1000 --to wrmsr", 2, "must not enable interrupts");
    check("--cpu alderlake -e branches --to wrmsr", 2, "one type of core");
    check("--cpu power9 -e cycles --to msr-safe", 2, "no model-specific registers");
}

#[test]
fn writes_hold_privilege_and_preloads() {
    let check = |line: &str, address, value: &str| {
        assert_eq!(written(&plan(line), address), value, "{line}")
    };
    check("--cpu core2 -e branches:u", "0x186", "0x4100c4");
    check("--cpu k8 -e r76 --period 4096", "0xc0010004", "0xfffffffff000");
    check("--cpu power5 -e PM_CYC:u", "0x31b", "0x40000001");
    check("--cpu power5 -e PM_RUN_CYC --period 4096", "0x313", "0x7ffff000");
    check("--cpu power9 -e r1e,r2", "0x31e", "0x1e020000");
    check("--cpu power9 -e r1e,r2", "0x311", "0x0");
    check("--cpu power10 -e r600f4:u,r500fa:u", "0x311", "0x8241000");
    check("--cpu pa6t -e GRP1_CYCLES,GRP1_TLB_MISS_D__NS", "0x31e", "0xa8c0cab1");
}

#[test]
fn a_tagged_event_is_flagged_without_its_tagger_and_never_parted_from_it() {
    let warnings =
        |events: &str| plan(&format!("--cpu p4 -e {events}"))["warnings"].as_array().unwrap().len();
    assert_eq!(warnings("front_end_event.nbogus"), 1);
    assert_eq!(warnings("front_end_event.nbogus,uops_type.tagloads"), 0);
    let one_counter =
        arguments("--cpu p4 -e front_end_event.nbogus,uops_type.tagloads --reserve 13-17");
    pmukit().args(one_counter).assert().code(3);
}

#[test]
fn also_lists_exactly_what_would_fit() {
    let also = |line| plan(line)["passes"][0]["also"].as_array().unwrap().clone();
    let beside_mul = also("--cpu core2 -e mul --also");
    assert!(beside_mul.contains(&json!("FP_COMP_OPS_EXE")) && !beside_mul.contains(&json!("DIV")));
    assert_eq!(also("--cpu k8 -e r40,r41,r42,r43 --also"), [] as [Value; 0]);
}

#[test]
fn the_allowlist_gives_only_our_bits_of_shared_registers() {
    snapbox::assert_data_eq!(
        stdout("--cpu core2 -e mul,ref-cycles,msr/tsc/ --to msr-safe"),
        str![[r#"
# MSR      write mask
0x00000010 0x0000000000000000 # TSC
0x000000C2 0xFFFFFFFFFFFFFFFF # IA32_PMC1
0x00000186 0x0000000000000000 # IA32_PERFEVTSEL0
0x00000187 0xFFFFFFFFFFFFFFFF # IA32_PERFEVTSEL1
0x0000030B 0xFFFFFFFFFFFFFFFF # IA32_FIXED_CTR2
0x0000038D 0x0000000000000F00 # IA32_FIXED_CTR_CTRL
0x0000038F 0x0000000400000002 # IA32_PERF_GLOBAL_CTRL
0x00000390 0x0000000400000002 # IA32_PERF_GLOBAL_OVF_CTRL

"#]]
    );
}

#[test]
fn json_gives_each_term_its_weight() {
    let plan = plan("--cpu skx -e dp-ops");
    let events = plan["passes"][0]["events"].as_array().unwrap();
    assert!(events.iter().all(|event| event["sum"] == "dp-ops"));
    assert_eq!(events.iter().map(|event| event["weight"].as_i64().unwrap()).sum::<i64>(), 15);
}

#[test]
fn the_pa6t_has_40_bits_and_a_preload() {
    let plan = plan("--cpu pa6t --syntax operf -e CYCLES:100000");
    let read = &plan["passes"][0]["events"][0]["read"];
    assert_eq!(read["width"], 40);
    assert_eq!(written(&plan, read["address"].as_str().unwrap()), "0x7ffffe7960");
}

#[test]
fn every_power_group_is_listed_and_can_be_planned_by_number() {
    for cpu in ["power4", "ppc970", "power5", "power5+", "power6", "power7", "pa6t"] {
        let listing = crate::json(&["list", "--cpu", cpu, "groups"]);
        let groups = listing["groups"].as_array().unwrap();
        for group in [&groups[0], &groups[groups.len() / 2], &groups[groups.len() - 1]] {
            let number = group["name"].as_str().unwrap();
            let plan = plan(&format!("--cpu {cpu} --group {number}"));
            let [pass] = &plan["passes"].as_array().unwrap()[..] else { panic!("{plan}") };
            assert_eq!(pass["group"].to_string(), number);
            for event in pass["events"].as_array().unwrap() {
                let (register, name) = (&event["read"]["register"], &event["name"]);
                let seat = format!("{register}={name}").replace('"', "");
                assert!(
                    group["definition"].as_str().unwrap().split(' ').any(|it| it == seat),
                    "{seat}"
                );
            }
        }
    }
    // PAPI's power5/groups gives these registers.
    let chosen = plan("--cpu power5 --group 23 -e PM_RUN_CYC");
    assert_eq!(written(&chosen, "0x31e"), "0x40c00000868e028a");
    for (line, status) in [
        ("--cpu power5 --group 23 -e PM_FPU_FMA", 3),
        ("--cpu power5 --group 999", 2),
        ("--cpu power9 --group 1", 2),
    ] {
        pmukit().args(arguments(line)).assert().code(status);
    }
}

#[test]
fn hwpmcs_names_for_cpus_are_known() {
    for (name, cpu) in
        [("INTEL_CORE2", "core2"), ("INTEL_SKYLAKE_XEON", "skylakex"), ("AMD_K8", "k8")]
    {
        assert_eq!(plan(&format!("--cpu {name} -e cycles"))["cpu"], cpu);
    }
}
