//! `pmukit doctor`. Its verdicts on real obstacles are in the system tests.

use crate::json;

#[test]
fn every_back_end_reports_and_every_failure_has_a_cause() {
    let report = json(&["doctor"]);
    let backends = report["backends"].as_array().unwrap();
    assert!(
        backends
            .iter()
            .map(|backend| &backend["name"])
            .eq(&["perf", "msr", "perfctr", "hwpmc", "valgrind"])
    );
    for backend in backends {
        let findings = backend["findings"].as_array().unwrap();
        assert!(!findings.is_empty());
        assert!(findings.iter().all(|finding| finding["ok"] == finding["cause"].is_null()));
    }
    assert!(report["machine"]["cpus"].as_u64() >= Some(1));
}
