//! Counts by core, die, socket, node, thread and cgroup.

use std::fs;
use std::process::Command;

use pmukit_system_tests::{in_guest, skip};

use crate::{assert_faults, both, need_perf};

#[test]
fn cpus_are_gathered_and_named_as_perf_does() {
    need_perf!("-a -e faults:u");
    for flag in ["--per-core", "--per-die", "--per-socket", "--per-node"] {
        let runs = both(&format!("$TOOL stat -x@ -a {flag} -e faults:u $WORK touch 3000"));
        let [perfs, ours] = runs.each_ref().map(|run| {
            // Whatever else runs on the machine counts too.
            let sum: u64 = run.column(2).iter().map(|it| it.parse::<u64>().unwrap()).sum();
            assert!(sum >= 3000, "{}", run.text);
            run.rows().iter().map(|row| [row[0], row[1], row[4]]).collect::<Vec<_>>()
        });
        assert_eq!(ours, perfs);
    }
}

#[test]
fn each_thread_has_its_own_count_host_only() {
    need_perf!();
    let runs = both(
        "mkfifo in out; $WORK thread ready touch 3000 ready <in >out &
         exec 7>in 8<out; read line <&8; ls /proc/$!/task | grep -vx $! >second
         $TOOL stat -x@ --per-thread -p $! -e faults:u -- sh -c 'echo >&7; read line <&8' 2>&1 |
           sed \"s/-$(cat second)@/-second@/\"
         echo >&7; wait",
    );
    let counts = runs.map(|run| {
        let rows = run.rows();
        let (second, others): (Vec<_>, Vec<_>) =
            rows.iter().partition(|row| row[0] == "workload-second");
        assert!(others.iter().all(|row| row[1].parse().unwrap_or(0) < 40), "{}", run.text);
        assert_eq!(second[0][3], "faults:u");
        second[0][1].parse().unwrap()
    });
    assert_faults(counts, 3000);
}

#[test]
fn each_event_counts_only_its_cgroup() {
    if !in_guest() {
        skip!("makes cgroups: run `cargo xtask vm bochs`");
    }
    const ROOT: &str = "/run/cgroups";
    fs::create_dir(ROOT).unwrap();
    assert!(
        Command::new("mount").args(["-t", "cgroup2", "none", ROOT]).status().unwrap().success()
    );
    // Linux gives new cgroups its perf_event controller only once any other has been switched.
    fs::write(format!("{ROOT}/cgroup.subtree_control"), "+pids").unwrap();
    for name in ["a", "b"] {
        fs::create_dir(format!("{ROOT}/{name}")).unwrap();
    }
    let inside =
        |name, pages| format!("(echo 0 >{ROOT}/{name}/cgroup.procs; exec $WORK touch {pages})");
    let work = format!("{}; {}; $WORK touch 4000", inside("a", 1000), inside("b", 2000));
    for (flags, expected) in [
        ("-e faults:u,minor-faults:u -G a", &[("a", 1000), ("a", 1000)][..]),
        ("-e faults:u,faults:u,faults:u -G b,,a", &[("b", 2000), ("", 7000), ("a", 1000)]),
        ("-e faults:u -G a -e faults:u -G b", &[("a", 1000), ("b", 2000)]),
        ("-e faults:u --cgroup b -e faults:u", &[("b", 2000), ("", 7000)]),
    ] {
        let runs = both(&format!("$TOOL stat -x@ -a {flags} sh -c '{work}'"));
        assert!(runs.iter().all(|run| run.succeeded), "{runs:?}");
        for (row, &(cgroup, pages)) in expected.iter().enumerate() {
            assert!(runs.iter().all(|run| run.column(3)[row] == cgroup), "{runs:?}");
            let counts = runs.each_ref().map(|run| run.column(0)[row].parse().expect(&run.text));
            if cgroup.is_empty() {
                // Each tool's own faults are in this count.
                assert!(counts.iter().all(|&count| count > f64::from(pages)), "{runs:?}");
            } else {
                assert_faults(counts, pages);
            }
        }
    }
    for name in ["a", "b"] {
        fs::remove_dir(format!("{ROOT}/{name}")).unwrap();
    }
    assert!(Command::new("umount").arg(ROOT).status().unwrap().success());
    fs::remove_dir(ROOT).unwrap();
}
