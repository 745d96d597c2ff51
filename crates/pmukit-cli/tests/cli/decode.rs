//! `pmukit decode`.

use serde_json::json;
use snapbox::str;

use crate::{json, pmukit};

#[test]
fn fields_are_drawn_and_the_event_is_named() {
    pmukit().args(["decode", "--cpu", "core2", "0x186", "0x6100c5"]).assert().success().stdout_eq(
        str![[r#"
IA32_PERFEVTSEL0 (0x186) = 0x6100c5

   bits  field    binary  value  meaning
  31:24  cmask  00000000    0x0  count the cycles with at least this many events
     23  inv           0      0  count the cycles below cmask instead
     22  en            1      1  enable the counter
     20  int           0      0  interrupt on overflow
     19  pc            0      0  toggle the monitoring pin
     18  edge          0      0  count the starts of runs of cycles
     17  os            0      0  count in ring 0
     16  usr           1      1  count in rings 1 to 3
   15:8  umask  00000000    0x0  which kinds of that event
    7:0  event  11000101   0xc5  which event

Bits 0x200000 are set and belong to no known field.

counter 0:  [..]MISPRED[..]  in user mode

"#]],
    );
}

#[test]
fn json_has_the_fields_and_events() {
    let report = json(&["decode", "--cpu", "skx", "ia32_perfevtsel3", "0x4220d1"]);
    assert_eq!(
        (&report["register"], &report["address"]),
        (&json!("IA32_PERFEVTSEL3"), &json!("0x189"))
    );
    assert_eq!(
        report["fields"][1],
        json!({"name": "umask", "high": 15, "low": 8, "value": "0x20", "meaning": "which kinds of that event"})
    );
    let event = json!({
        "name": "MEM_LOAD_RETIRED.L3_MISS", "other_names": [], "core": null,
        "counter": 3, "fixed": false, "user": false, "kernel": true,
    });
    assert_eq!(report["events"], json!([event]));
}

#[test]
fn what_encode_gives_decodes_to_its_event() {
    for (cpu, event, key, register) in [
        ("skx", "uops_issued.stall_cycles", "evtsel", "evtsel"),
        ("zen3", "ic_tag_hit_miss.instruction_cache_miss", "evtsel", "evtsel"),
        ("spr", "ocr.demand_data_rd.l3_miss", "extra", "0x1a6"),
        ("p4", "global_power_events.running", "escr", "fsb_escr0"),
        ("power5", "pm_fpu_fma", "mmcr1", "MMCR1"),
        ("power9", "pm_inst_cmpl", "mmcr1", "798"),
    ] {
        let encoded = json(&["encode", "--cpu", cpu, "-e", event]);
        let value = encoded["events"][0]["registers"][key].as_str().unwrap();
        let events = json(&["decode", "--cpu", cpu, register, value])["events"].to_string();
        assert!(events.to_lowercase().contains(&format!("\"{event}\"")), "{event}: {events}");
    }
}

#[test]
fn bad_arguments_are_explained() {
    for (args, expected) in [
        (["core2", "186", "1"], "did you mean 0x186"),
        (["core2", "misc_enabel", "1"], "did you mean IA32_MISC_ENABLE?"),
        (["core2", "0x186", "4300c0"], "write hexadecimal with 0x"),
        (["core2", "0x186", "0x10000000000000000"], "does not fit in a register's 64 bits"),
        (["arm_n1", "0x186", "1"], "only those of x86 and POWER CPUs are"),
    ] {
        let run = pmukit().args(["decode", "--cpu"]).args(args).assert().code(2).stdout_eq("");
        let message = String::from_utf8_lossy(&run.get_output().stderr);
        assert!(message.contains(expected), "{message}");
    }
}
