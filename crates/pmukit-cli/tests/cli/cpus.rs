//! `pmukit cpus`.

use serde_json::{Value, json};

fn cpu_called(alias: &str) -> Value {
    let all = crate::json(&["cpus"]);
    let has_alias = |cpu: &&Value| cpu["aliases"].as_array().unwrap().contains(&json!(alias));
    all["cpus"].as_array().unwrap().iter().find(has_alias).unwrap().clone()
}

#[test]
fn json_has_counters_aliases_and_the_default_event() {
    let core2 = cpu_called("i386/core_2");
    assert_eq!((&core2["name"], &core2["counters"]), (&json!("core2"), &json!(2)));
    let default = json!({"name": "CPU_CLK_UNHALTED", "unit_mask": "0x0", "period": 100_000});
    assert_eq!(core2["default_event"], default);
    assert_eq!(cpu_called("adl_grt")["cores"][1]["counters"], 6);

    let timer = cpu_called("timer");
    assert_eq!((&timer["events"], &timer["default_event"]), (&json!(0), &Value::Null));
}

#[test]
fn text_shows_each_type_of_core() {
    crate::pmukit().args(["cpus", "ADL_G"]).assert().success().stdout_eq(snapbox::str![[r#"
CPU                     Counters     Events  Also called
alderlake [..]  adl, raptorlake, intel_alderlake, adl_glc, adl_grt
  alderlake-goldencove  8 + 4 fixed     319
  alderlake-gracemont   6 + 3 fixed     211

"#]]);
}
