//! `pmukit encode`.

use serde_json::json;
use snapbox::str;

use crate::{json, pmukit};

#[test]
fn text_shows_registers_and_perfs_fields() {
    let events = "uops_issued.stall_cycles:u,OFFCORE_RESPONSE_0:DMND_RFO,page-faults";
    pmukit().args(["encode", "--cpu", "skx", "-e", events]).assert().success().stdout_eq(str![[
        r#"
uops_issued.stall_cycles:u on cpu
  evtsel  0x1c1010e
  perf    type=4 config=0x180010e exclude_kernel exclude_hv
  counts  user

OFFCORE_RESPONSE_0:DMND_RFO on cpu
  evtsel  0x4301b7
  extra   0x10002  [..] at 0x1a6
  perf    type=4 config=0x1b7 config1=0x10002
  counts  user and kernel

page-faults on software
  perf    type=1 config=0x2
  counts  user and kernel

"#
    ]]);
}

#[test]
fn json_has_each_familys_registers() {
    for (cpu, syntax, event, registers, config) in [
        ("core2", "perf", "instructions:k", json!({"evtsel": "0x4200c0"}), "0x1"),
        (
            "zen3",
            "perf",
            "cpu/event=0x28f,umask=3/",
            json!({"evtsel": "0x20043038f"}),
            "0x20000038f",
        ),
        ("arm_n1", "pfm", "INST_RETIRED", json!({"evtsel": "0x8"}), "0x8"),
        (
            "netburst",
            "pfm",
            "replay_event:NBOGUS:L1_LD_MISS:u",
            json!({"escr": "0x12000204", "cccr": "0x3b000", "pebs_enable": "0x1000001", "pebs_matrix_vert": "0x1"}),
            "0x4a00020f0003b001",
        ),
    ] {
        let report = json(&["encode", "--cpu", cpu, "--syntax", syntax, "-e", event]);
        let encoded = &report["events"][0];
        assert_eq!((&encoded["name"], &encoded["registers"]), (&json!(event), &registers));
        assert_eq!(encoded["perf"]["config"], config, "{event}");
        assert_eq!(encoded["perf"]["exclude_user"], event.ends_with(":k"));
        assert_eq!(encoded["perf"]["exclude_kernel"], event.ends_with(":u"));
    }
    let hybrid = json(&["encode", "--cpu", "alderlake", "-e", "br_inst_retired.near_call"]);
    let atom = &hybrid["events"][0]["sources"][1];
    assert_eq!((&atom["pmu"], &atom["perf"]["config"]), (&json!("cpu_atom"), &json!("0xf9c4")));
}

#[test]
fn an_x86_file_alone_has_the_common_selector() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("future_core.json");
    let event = json!({"EventName": "NEW.THING", "EventCode": "0x9a", "UMask": "0x21", "Counter": "0,1", "CounterMask": "2"});
    std::fs::write(&path, json!({"Header": {}, "Events": [event]}).to_string()).unwrap();
    let report = json(&["encode", "--table", path.to_str().unwrap(), "-e", "new.thing"]);
    assert_eq!(report["events"][0]["registers"]["evtsel"], "0x243219a");
    assert_eq!(report["events"][0]["perf"]["config"], "0x200219a");
}

#[test]
fn translations_come_one_a_line() {
    let args = ["encode", "--cpu", "skl", "-e", "r180010e:u", "-e", "lsd.uops", "--to", "likwid"];
    pmukit()
        .args(args)
        .assert()
        .success()
        .stdout_eq("UOPS_ISSUED_STALL_CYCLES:PMC0\nLSD_UOPS:PMC1:KERNEL\n");
    assert_eq!(json(&args)["events"][1]["translation"], "LSD_UOPS:PMC1:KERNEL");
}

#[test]
fn faults_have_their_status_and_their_way_out() {
    for (args, status, words) in [
        (&["-e", "cycles,branch-mises"][..], 2, "did you mean `branch-misses`?"),
        (&["-e", "LSD_UOPS:PMC0"], 2, "it is valid with `--syntax likwid`"),
        (&["-e", "lsd.uops:c=2", "--to", "operf"], 2, "operf has no way to write"),
        (&["-e", "cycles", "--to", "vtune"], 2, "is not one of perf, pfm"),
        (&[], 2, "no event was given"),
        (&["-e", "uncore_imc/event=4/"], 4, "only a running kernel can describe"),
    ] {
        let run = pmukit()
            .args(["encode", "--cpu", "skl"])
            .args(args)
            .assert()
            .code(status)
            .stdout_eq("");
        let stderr = String::from_utf8_lossy(&run.get_output().stderr);
        assert!(stderr.contains(words), "{args:?}: {stderr}");
    }
}

#[test]
fn events_need_no_flag_where_no_command_is_run() {
    for command in ["encode", "plan"] {
        let bare = json(&[command, "mul,branches", "--cpu", "core2", "div"]);
        assert_eq!(bare, json(&[command, "--cpu", "core2", "-e", "mul,branches", "-e", "div"]));
        // Their order would be in doubt.
        pmukit().args([command, "--cpu", "core2", "mul", "-e", "div"]).assert().code(2);
    }
}

#[test]
fn a_named_cpus_uncore_event_is_shown_as_its_terms() {
    let definition = "uncore_imc/event=0x5,umask=0xcf/";
    let on_spr = |command| json(&[command, "--cpu", "spr", "unc_m_cas_count.rd"]);
    assert_eq!(on_spr("encode")["events"][0]["definition"], definition);
    assert_eq!(on_spr("list")["events"][0]["definition"], definition);
    assert_eq!(on_spr("info")["uncore"]["definition"], definition);
    pmukit()
        .args(["encode", "--cpu", "zen4", "umc_cas_cmd.wr"])
        .assert()
        .success()
        .stdout_eq("umc_cas_cmd.wr\n  perf  amd_umc/event=0xa,rdwrmask=0x2/\n");
}
