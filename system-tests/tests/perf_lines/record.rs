//! `record`'s flags, and `report -i`.

use crate::timing::{PIPES, SWITCHED};
use crate::{assert_faults, both, need_perf};

/// Records every page fault, and gives the total that `report -i` finds.
fn faults_recorded(setup: &str, rest: &str) -> [f64; 2] {
    let report =
        "if [ $TOOL = perf ]; then form=--stdio; else form=--json; fi; $TOOL report -i out $form";
    let script = format!("{setup}; $TOOL record -q -N -o out -e faults:u -c 1 {rest}; {report}");
    let [perfs, ours] = both(&script);
    let total = perfs.text.lines().find_map(|line| line.strip_prefix("# Event count (approx.): "));
    let json: serde_json::Value = serde_json::from_str(&ours.text).expect(&ours.text);
    [total.expect(&perfs.text).parse().unwrap(), json["samples"].as_f64().expect(&ours.text)]
}

#[test]
fn report_opens_the_file_after_i_host_only() {
    need_perf!();
    assert_faults(faults_recorded(":", "$WORK touch 3000"), 3000);
}

#[test]
fn control_switches_the_sampling_host_only() {
    need_perf!();
    assert_faults(faults_recorded(PIPES, &format!("-D -1 --control fd:8,9 {SWITCHED}")), 5000);
}

#[test]
fn max_and_sizes_with_units_mean_the_same_host_only() {
    need_perf!();
    let [perfs, ours] = both("$TOOL record -v -N -o out -e faults:u -F max -m 128K true");
    assert_eq!(ours.number_before("Hz"), perfs.number_before("Hz"));
    // perf's figure includes the page that describes the buffer.
    let bytes = 1024 * ours.number_before("KiB") as usize + rustix::param::page_size();
    assert!(perfs.text.contains(&format!("mmap size {bytes}B")), "{}", perfs.text);
}
