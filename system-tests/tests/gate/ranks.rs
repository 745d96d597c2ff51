//! `stat --per-rank` under Open MPI, and `merge`.

use std::path::Path;
use std::process::Command;

use pmukit_system_tests::{pmukit, program, skip};
use serde_json::Value;

use crate::need;

/// `mpirun` listens on every interface whatever it is told, so it gets a network with loopback alone.
fn mpirun() -> Option<Command> {
    let isolated = |flags| {
        let mut command = Command::new("unshare");
        command.args([flags, "sh", "-c", r#"ip link set lo up && exec mpirun "$@""#, "sh"]);
        command
    };
    let works =
        |flags: &_| isolated(*flags).arg("--version").output().is_ok_and(|it| it.status.success());
    ["-n", "-rn"].into_iter().find(works).map(isolated)
}

/// Each rank runs `script`, in which `$0` is the workload and `$rank` its number.
fn launch(folder: &Path, script: &str) -> (Option<i32>, Value) {
    let on_this_host = "--allow-run-as-root --mca plm isolated --mca oob_tcp_if_include lo \
                        --host localhost:4 --bind-to none -np 4";
    let mut command = mpirun().unwrap();
    command.args(on_this_host.split_whitespace()).arg(program("pmukit"));
    command.args(["stat", "-e", "page-faults:u", "--per-rank"]).arg(folder);
    command.args(["sh", "-c", &format!("rank=$OMPI_COMM_WORLD_RANK; {script}")]);
    println!("{:?}", command.arg(program("workload")).output().unwrap());
    let merged = pmukit().args(["merge", "--json"]).arg(folder).output().unwrap();
    (merged.status.code(), serde_json::from_slice(&merged.stdout).unwrap())
}

#[test]
fn four_ranks_merge_to_the_pages_that_they_touched_host_only() {
    /// The most that the shell and the loader add to a rank's faults.
    const START_UP: u64 = 400;
    need!("page-faults:u");
    if mpirun().is_none() {
        skip!("it needs mpirun, ip and a network namespace");
    }
    let folder = tempfile::tempdir().unwrap();
    let script = r#"set -- 3000 2000 9000 4000; shift $rank; exec "$0" touch $1"#;
    let (status, merged) = launch(folder.path(), script);
    let faults = &merged["events"][0];
    assert_eq!((status, &faults["status"]), (Some(0), &"measured".into()), "{merged}");
    assert_eq!([&merged["ranks"], &merged["hosts"]], [4, 1]);
    assert_eq!([&faults["min_rank"], &faults["max_rank"], &faults["outlier_rank"]], [1, 2, 2]);
    for (field, pages, ranks) in [("value", 18_000, 4), ("min", 2000, 1), ("max", 9000, 1)] {
        let expected = pages..pages + ranks * START_UP;
        assert!(expected.contains(&faults[field].as_u64().unwrap()), "{field}: {faults}");
    }

    // Rank 3 dies without a word once another has written, and its file from above is still there.
    let before = folder.path().join("before");
    std::fs::copy(folder.path().join("rank-0.json"), &before).unwrap();
    let script = format!(
        "[ $rank = 3 ] || exit 0; cd '{}'; while cmp -s before rank-0.json; do sleep 0.1; done; kill -9 $PPID",
        folder.path().display()
    );
    let (status, merged) = launch(folder.path(), &script);
    assert_eq!((status, &merged["events"][0]["status"]), (Some(4), &"partial".into()), "{merged}");
    assert!(merged["events"][0]["max"].as_u64().unwrap() < START_UP, "{merged}");
}
