//! `data fetch` from local repositories, and what its files add to the other commands.

use std::fs;
use std::path::Path;

use snapbox::cmd::Command;
use snapbox::str;
use tempfile::TempDir;

const PERFMON: [(&str, &str); 4] = [
    (
        "mapfile.csv",
        "Family-model,Version,Filename,EventType
GenuineIntel-6-55-[01234],V1,/SKX/events/skylakex_core.json,core
GenuineIntel-6-55-[01234],V1,/SKX/events/skylakex_uncore.json,uncore
GenuineIntel-6-55-[01234],V1,/SKX/metrics/skylakex_metrics.json,metrics",
    ),
    (
        "SKX/events/skylakex_core.json",
        r#"{"Header": {}, "Events": [{"EventName": "LSD.UOPS", "EventCode": "0xa8", "UMask": "0x01",
            "Counter": "0", "BriefDescription": "Work from the \u001b[31mlittle loop buffer."}]}"#,
    ),
    (
        "SKX/events/skylakex_uncore.json",
        r#"{"Header": {}, "Events": [{"EventName": "UNC_M_CAS_COUNT.RD", "Unit": "iMC",
            "EventCode": "0x4", "UMask": "0x3", "PublicDescription": "Lines from afar."}]}"#,
    ),
    (
        "SKX/metrics/skylakex_metrics.json",
        r#"{"Header": {}, "Metrics": [
            {"MetricName": "Looping", "Formula": "2 * a", "Events": [{"Name": "LSD.UOPS", "Alias": "a"}]},
            {"MetricName": "cpi", "Formula": "3 * a", "Events": [{"Name": "LSD.UOPS", "Alias": "a"}]}]}"#,
    ),
];

const LINUX: [(&str, &str); 4] = [
    (
        "tools/perf/pmu-events/arch/x86/mapfile.csv",
        "Family-model,Version,Filename,EventType
AuthenticAMD-25-[[:xdigit:]],v1,amdzen3,core
AuthenticAMD-25-[[:xdigit:]]+,v1,amdzen4,core
AuthenticAMD-26-[[:xdigit:]]+,v1,amdzen5,core",
    ),
    (
        "tools/perf/pmu-events/arch/x86/amdzen3/all.json",
        r#"[{"EventName": "ex_ret_instr", "EventCode": "0xc0", "BriefDescription": "Of the third."},
            {"MetricName": "ipc", "MetricExpr": "7 * ex_ret_brn"},
            {"MetricName": "twice", "MetricExpr": "2 * ipc"}]"#,
    ),
    (
        "tools/perf/pmu-events/arch/x86/amdzen4/all.json",
        r#"[{"EventName": "ex_ret_instr", "EventCode": "0xc0", "BriefDescription": "Of the fourth."}]"#,
    ),
    (
        "tools/perf/pmu-events/arch/x86/amdzen5/all.json",
        r#"[{"EventName": "ex_ret_instr", "EventCode": "0xc0", "BriefDescription": "Of the fifth."}]"#,
    ),
];

fn repository(path: &Path, files: &[(&str, &str)]) {
    for (name, text) in files {
        fs::create_dir_all(path.join(name).parent().unwrap()).unwrap();
        fs::write(path.join(name), text).unwrap();
    }
    let author = "-c user.name=test -c user.email=test@example.org";
    for line in ["init", "add .", &format!("{author} commit --message=Files")] {
        let git = Command::new("git").env_clear().env("PATH", std::env::var_os("PATH").unwrap());
        git.current_dir(path).args(line.split(' ')).assert().success();
    }
}

/// A folder with `mirrors/intel`, `mirrors/linux` and `other`, in which the cache is made.
fn home() -> TempDir {
    let home = TempDir::new().unwrap();
    repository(&home.path().join("mirrors/intel"), &PERFMON);
    repository(&home.path().join("mirrors/linux"), &LINUX);
    repository(&home.path().join("other"), &[("README", "")]);
    home
}

fn pmukit(home: &TempDir, line: &str) -> Command {
    let command = crate::pmukit().env("XDG_CACHE_HOME", home.path());
    command.env("GIT_ALLOW_PROTOCOL", "file").current_dir(home.path()).args(line.split(' '))
}

fn printed(home: &TempDir, line: &str) -> String {
    String::from_utf8(pmukit(home, line).assert().success().get_output().stdout.clone()).unwrap()
}

#[test]
fn after_a_fetch_descriptions_are_shown_and_searched() {
    let home = home();
    assert!(printed(&home, "info --cpu skx lsd.uops").contains("`pmukit data fetch`"));
    pmukit(&home, "data fetch --from mirrors/intel").assert().success().stderr_eq(str![[r#"
warning: mirrors/intel has no revision [..], which the tables come from; HEAD stands in for it

"#]]);
    let info = printed(&home, "info --cpu skx lsd.uops");
    assert!(info.contains("little loop buffer") && !info.contains("data fetch"), "{info}");
    assert!(printed(&home, "list --cpu skx afar").contains("UNC_M_CAS_COUNT.RD"));
    let found = printed(&home, "list --cpu skx LITTLE --json");
    assert!(found.contains("LSD.UOPS") && !found.contains("\\u001b"), "{found}");
}

#[test]
fn vendors_metrics_work_by_name_and_hide_none_of_ours() {
    let home = home();
    let ours =
        ["info --cpu skx cpi", "info --cpu zen3 ipc"].map(|line| (line, printed(&home, line)));
    pmukit(&home, "info --cpu skx looping").assert().code(2);
    printed(&home, "data fetch --from mirrors");

    assert!(printed(&home, "info --cpu skx looping").contains("LSD.UOPS"));
    let listed = printed(&home, "list --cpu skx metrics");
    assert_eq!((listed.matches("Looping").count(), listed.matches(" cpi ").count()), (1, 1));
    for (line, before) in ours {
        assert_eq!(printed(&home, line), before);
    }
    // Within the vendor's file, a name keeps the vendor's meaning.
    assert!(printed(&home, "info --cpu zen3 twice").contains("ex_ret_brn"));
    let stat = pmukit(&home, "stat --assume-cpu skx -e task-clock -M looping --json -o - -- true");
    assert!(String::from_utf8_lossy(&stat.output().unwrap().stdout).contains("\"Looping\""));
}

#[test]
fn a_map_file_that_is_behind_gives_no_other_models_files() {
    let home = home();
    printed(&home, "data fetch --from mirrors/linux");
    assert!(printed(&home, "info --cpu AuthenticAMD-25-30 ex_ret_instr").contains("Of the third"));
    assert!(printed(&home, "info --cpu zen5 ex_ret_instr").contains("Of the fifth"));
    assert!(!printed(&home, "info --cpu zen6 ex_ret_instr").contains("Of the"));
}

#[test]
fn a_fetch_that_fails_keeps_the_earlier_files() {
    let home = home();
    printed(&home, "data fetch --from mirrors/intel");
    pmukit(&home, "data fetch --from other").assert().code(2).stderr_eq(str![[r#"
error: other is neither Intel's perfmon nor Linux

"#]]);
    pmukit(&home, "data fetch --from nowhere").assert().code(2).stderr_eq(str![[r#"
error: cannot fetch from nowhere: [..]

"#]]);
    assert!(printed(&home, "info --cpu skx lsd.uops").contains("little loop buffer"));
    assert_eq!(home.path().join("pmukit/data").read_dir().unwrap().count(), 1);
}
