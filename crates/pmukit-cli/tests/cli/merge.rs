//! `stat --per-rank` and `merge`, with ranks started by hand. The system tests have a real launcher.

use std::fs;
use std::path::Path;

use serde_json::{Value, json};
use snapbox::str;
use tempfile::TempDir;

use crate::pmukit;

/// Stored ranks must open in every later release, so this is never refreshed.
const STORED: &str = include_str!("../fixtures/rank-1.json");

/// Four ranks on two hosts, with 100, 110, 20 and 120 page faults before `edit`.
fn job(edit: impl Fn(usize, &mut Value)) -> TempDir {
    let folder = tempfile::tempdir().unwrap();
    for (number, faults) in [100, 110, 20, 120].into_iter().enumerate() {
        let mut result: Value = serde_json::from_str(STORED).unwrap();
        result["rank"]["number"] = number.into();
        result["rank"]["host"] = ["a", "b"][number / 2].into();
        result["events"][0]["value"] = faults.into();
        edit(number, &mut result);
        fs::write(folder.path().join(format!("rank-{number}.json")), result.to_string()).unwrap();
    }
    folder
}

fn merge(folder: impl AsRef<Path>, status: i32) -> Value {
    let run = pmukit().args(["merge", "--json"]).arg(folder.as_ref()).assert().code(status);
    serde_json::from_slice(&run.get_output().stdout).unwrap()
}

fn sum(merged: &Value) -> (&str, Option<u64>) {
    (merged["events"][0]["status"].as_str().unwrap(), merged["events"][0]["value"].as_u64())
}

#[test]
fn it_gives_the_sum_the_spread_and_the_rank_that_stands_out() {
    let folder =
        job(|number, result| result["executions"][0]["elapsed_ns"] = (1_000_000 << number).into());
    pmukit().arg("merge").arg(folder.path()).assert().success().stdout_eq(str![[r#"
4 of 4 ranks on 2 hosts

event           sum  least  median  greatest  stands out  status
page-faults:u   350     20     105       120  rank 2      measured
elapsed (msec)        1.00    3.00      8.00  rank 3      measured

"#]]);
    let merged = merge(&folder, 0);
    let fields = ["value", "min", "max", "min_rank", "max_rank", "outlier_rank"];
    assert_eq!(fields.map(|it| merged["events"][0][it].clone()), [350, 20, 120, 2, 3, 2]);
    assert_eq!((&merged["ranks"], &merged["status"]), (&json!(4), &json!("complete")));

    let saved = folder.path().join("merged.json");
    fs::write(&saved, merged.to_string()).unwrap();
    assert_eq!(sum(&merge(&folder, 0)), ("measured", Some(350)));
    pmukit().arg("compare").args([&saved, &saved]).assert().success();
}

#[test]
fn a_rank_that_is_cut_stale_or_unlike_shows_in_the_status() {
    let cut = json!([{"kind": "cut-short", "message": "cut short"}]);
    for (field, value, status, expected, says) in [
        ("/shortfalls", cut, 4, ("partial", Some(350)), "rank 2: cut short"),
        ("/exit_status", json!(137), 4, ("partial", Some(350)), "rank 2: the command failed"),
        ("/rank/job", json!("earlier"), 4, ("partial", Some(330)), "rank 2: no result"),
        ("/events/0/status", json!("not-counted"), 4, ("partial", Some(330)), "only 3 of 4"),
        ("/events/0/name", json!("cs"), 4, ("partial", Some(330)), "only 3 of 4"),
        ("/events/0/status", json!("estimated"), 0, ("estimated", Some(350)), ""),
        ("/cpu/name", json!("power9"), 5, ("mixed", Some(350)), "rank 2: the CPU is power9"),
        ("/backend", json!("valgrind"), 5, ("mixed", None), "the back end is valgrind"),
        ("/simulated", json!(true), 5, ("mixed", None), "simulation is on"),
        ("/events/0/privilege", json!("uk"), 5, ("mixed", None), "the privilege is uk"),
    ] {
        let folder = job(|number, result| {
            if number == 2 {
                *result.pointer_mut(field).unwrap() = value.clone();
                result["rank"]["started_ms"] = 1.into();
            }
        });
        let merged = merge(&folder, status);
        assert_eq!(sum(&merged), expected, "{field}");
        assert!(merged.to_string().contains(says), "{merged}");
    }
}

#[test]
fn a_missing_or_damaged_file_is_a_missing_rank() {
    let folder = job(|_, _| {});
    let file = |number| folder.path().join(format!("rank-{number}.json"));
    pmukit().arg("merge").args([folder.path(), &file(1)]).assert().code(2);
    fs::remove_file(file(3)).unwrap();
    fs::remove_file(file(0)).unwrap();
    fs::write(file(2), &STORED[..100]).unwrap();
    let merged = merge(&folder, 4);
    assert_eq!((sum(&merged), &merged["ranks"]), (("partial", Some(110)), &json!(1)));
    assert_eq!(merged["notes"][0], "ranks 0, 2-3: no result");
    assert!(merged["notes"][1].as_str().unwrap().contains("rank-2.json: EOF"));
    fs::remove_file(file(1)).unwrap();
    pmukit().arg("merge").arg(folder.path()).assert().code(2);
}

#[test]
fn what_ranks_share_is_taken_once_for_each_host() {
    let apart: [&[u32]; 4] = [&[0], &[1], &[0], &[1]];
    for (whole, cpus, status, expected) in [
        (Some("socket"), None, 0, ("measured", Some(110 + 120))),
        (None, Some([&[0, 1][..]; 4]), 0, ("measured", Some(110 + 120))),
        (None, Some(apart), 0, ("measured", Some(350))),
        (Some("socket"), Some(apart), 5, ("mixed", None)),
        (None, Some([&[0, 1], &[1, 2], &[0, 1], &[2, 3]]), 5, ("mixed", None)),
    ] {
        let folder = job(|number, result| {
            result["events"][0]["whole"] = whole.into();
            if let Some(cpus) = cpus {
                result["scope"] = json!({"kind": "cpus", "ids": cpus[number]});
            }
        });
        assert_eq!(sum(&merge(&folder, status)), expected, "{whole:?} {cpus:?}");
    }
}

#[test]
fn results_without_ranks_add_up_unless_they_may_share_a_socket() {
    let folder = job(|_, result| result["rank"] = Value::Null);
    assert_eq!(sum(&merge(&folder, 0)), ("measured", Some(350)));
    let again = folder.path().join("./rank-1.json");
    pmukit().arg("merge").args([folder.path(), &again]).assert().code(2);
    fs::write(folder.path().join("rank-0.json"), "").unwrap();
    pmukit().arg("merge").arg(folder.path()).assert().code(2);
    let folder = job(|_, result| {
        (result["rank"], result["events"][0]["whole"]) = (Value::Null, "socket".into());
    });
    assert_eq!(sum(&merge(&folder, 5)), ("mixed", None));
}

#[test]
#[cfg(target_os = "linux")]
fn a_rank_that_is_killed_does_not_leave_its_earlier_result_in_place() {
    let folder = tempfile::tempdir().unwrap();
    let rank = |script| {
        let command = crate::stat::stat("-e faults:u --per-rank out -- sh -c")?.arg(script);
        Some(command.current_dir(folder.path()).env("PMI_SIZE", "2"))
    };
    for number in ["0", "1"] {
        let Some(command) = rank(":") else { return };
        command.env("PMI_RANK", number).assert().success();
    }
    assert_eq!(merge(folder.path().join("out"), 0)["ranks"], 2);
    rank("kill -9 $PPID").unwrap().env("PMI_RANK", "1").assert().interrupted();
    assert_eq!(merge(folder.path().join("out"), 4)["ranks"], 1);
    rank(":").unwrap().env("PMI_RANK", "2").assert().code(125);
}

#[test]
#[cfg(target_os = "linux")]
fn launches_that_fail_do_not_push_out_a_good_result() {
    let folder = tempfile::tempdir().unwrap();
    for program in ["true", "false", "false"] {
        let Some(command) = crate::stat::stat("-e faults:u --per-rank .") else { return };
        let command = command.arg(program).current_dir(folder.path());
        command.env("PMI_RANK", "0").env("PMI_SIZE", "1").output().unwrap();
    }
    assert_eq!(merge(folder.path().join("rank-0.json.old"), 0)["status"], "complete");
}

#[test]
fn wall_times_and_means_of_registers_have_a_spread_and_no_sum() {
    for (field, value) in [("name", json!("duration_time")), ("sampled", json!(true))] {
        let folder = job(|_, result| {
            let faults = result["events"][0].clone();
            result["events"] = json!([faults, faults]);
            result["events"][0][field] = value.clone();
        });
        let (merged, saved) = (merge(&folder, 0), folder.path().join("merged"));
        fs::write(&saved, merged.to_string()).unwrap();
        pmukit().arg("compare").args([&saved, &saved]).assert().success();
        assert_eq!((sum(&merged), &merged["events"][0]["max"]), (("measured", None), &json!(120)));
    }
}
