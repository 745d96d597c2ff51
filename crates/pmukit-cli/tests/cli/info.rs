//! `pmukit info`.

use serde_json::{Value, json};

use crate::pmukit;

#[track_caller]
fn check(cpu: &str, event: &str, field: &str, expected: Value) {
    let info = crate::json(&["info", "--cpu", cpu, event]);
    assert_eq!(info.pointer(field), Some(&expected), "{info:#}");
}

#[test]
fn json_holds_what_the_table_knows() {
    check("skx", "uops_issued.stall_cycles", "/sources/0/perf/config", json!("0x180010e"));
    check("skx", "uops_issued.stall_cycles", "/sources/0/settings", json!(["cmask=1", "inv"]));
    check("skx", "inst_retired.any", "/sources/0/routes/0/fixed_counters", json!([0]));
    check("piii", "FP_ASSIST", "/sources/0/routes/0/counters", json!([1]));
    check("p4", "instr_retired", "/sources/0/routes/1/counters", json!([14, 15, 17]));
    check("alderlake", "br_inst_retired.cond", "/sources/1/perf/config", json!("0x7ec4"));
    check("power5", "PM_IOPS_CMPL_GRP1", "/sources/0/groups", json!([0]));
    check("skx", "page-faults", "/sources/0/perf/type", json!(1));
}

#[test]
fn an_event_that_needs_a_mask_shows_its_masks() {
    check("icx", "longest_lat_cache", "/sources/0/masks/0/name", json!("MISS"));
    check("icx", "longest_lat_cache", "/sources/0/masks/0/unit_mask", json!("0x41"));
}

#[test]
fn text_names_both_offcore_registers() {
    let run = pmukit().args(["info", "--cpu", "spr", "OCR.DEMAND_DATA_RD.ANY_RESPONSE"]).assert();
    run.success().stdout_eq(snapbox::str![[r#"
OCR.DEMAND_DATA_RD.ANY_RESPONSE on sapphirerapids (this model's built-in table)

  PMU           cpu
  Encoding      event 0x2a, unit mask 0x1, through MSR_OFFCORE_RSP_0, on counters 0-3
    or          event 0x2b, unit mask 0x1, through MSR_OFFCORE_RSP_1, on counters 0-3
  Settings      extra=0x10001
  perf_event    type 4, config 0x12a, config1 0x10001
  Usual period  100,003

`pmukit data fetch` gets the vendor's descriptions.

"#]]);
}

#[test]
fn a_misspelt_name_gets_a_suggestion() {
    let run = pmukit().args(["info", "--cpu", "skx", "longest_lat_cach.miss"]).assert().code(2);
    let message = String::from_utf8_lossy(&run.get_output().stderr).to_uppercase();
    assert!(message.contains("LONGEST_LAT_CACHE.MISS"), "{message}");
}
