//! The scripts of `plan --to wrmsr`, run with an empty `PATH` and shell functions for their tools.
#![cfg(unix)]

use std::fs;

use snapbox::cmd::{Command, OutputAssert};
use snapbox::str;

use crate::pmukit;

const SKYLAKE_X: [&str; 4] = ["GenuineIntel", "6", "85", "4"];

/// Every counter reads 1000. What runs by itself gains 500 at each read, and energy wraps meanwhile.
const RDMSR: &str = r#"
case $4 in
0x38f) echo 8589934592 ;;
0x606) echo 658947 ;;
0xe7) echo 0 ;;
0x641) exit 4 ;;
0x10 | 0xe8) [ -e "$SYSTEM_ROOT/ran" ] && echo 7500 || echo 7000 ;;
0x611 | 0x619) [ -e "$SYSTEM_ROOT/ran" ] && echo 24575 || echo 4294967295 ;;
*) echo 1000 ;;
esac
"#;

/// Runs the script for `line` on CPU 3 of a machine whose CPUs 3 and up are `model`. The command
/// takes `seconds`, and ends with `status`.
fn run(line: &str, model: [&str; 4], seconds: u32, status: u8) -> OutputAssert {
    let planned = pmukit().args(["plan", "--to", "wrmsr"]).args(line.split(' ')).assert().success();
    let root = tempfile::tempdir().unwrap();
    let put = |name: &str, text: &str| {
        let path = root.path().join(name);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(&path, text).unwrap();
    };
    let entry = |cpu: u32| {
        let [vendor, family, model, stepping] =
            if cpu < 3 { ["Other", "5", "1", "0"] } else { model };
        format!(
            "processor\t: {cpu}\nvendor_id\t: {vendor}\ncpu family\t: {family}\nmodel\t\t: {model}\n\
             model name\t: A CPU @ 2GHz\nstepping\t: {stepping}\ncpu MHz\t\t: 2000.0\ncpu cores\t: 4\n\n"
        )
    };
    put("proc/cpuinfo", &[0, 3, 2].map(entry).concat());
    put("proc/uptime", "100.25 7.5\n");
    put("sys/devices/cpu_core/cpus", "0-1,4\n");
    put("sys/devices/cpu_atom/cpus", "2-3,5-7\n");
    put("script", std::str::from_utf8(&planned.get_output().stdout).unwrap());
    let taskset = format!(
        "echo \"ran $3\" >&2; : >\"$SYSTEM_ROOT/ran\"; echo {}.5 1 >\"$SYSTEM_ROOT/proc/uptime\"; exit {status}",
        100 + seconds
    );
    let tools = [
        ("rdmsr", RDMSR),
        ("wrmsr", r#"printf 'cpu %s: %s = %x\n' "$2" "$3" "$4" >&2"#),
        ("taskset", &taskset),
    ];
    let tools: String = tools.map(|(name, body)| format!("{name}() (\n{body}\n)\n")).concat();
    let shell = Command::new("/bin/sh").env("PATH", "/nonexistent").env_remove("ANY_CPU");
    let shell = shell.env("CPU", "3").env("SYSTEM_ROOT", root.path());
    shell.args(["-c", &format!("{tools}. \"$SYSTEM_ROOT/script\""), "script", "work"]).assert()
}

#[test]
fn it_keeps_other_users_bits_and_stops_after_a_failing_command() {
    let core2 = ["GenuineIntel", "6", "23", "6"];
    let ran = run("--cpu core2 -e cpu/event=0xc4,name=$(x)/", core2, 1, 7);
    ran.code(7).stdout_eq("1000\t$(x)\n").stderr_eq(str![[r#"
cpu 3: 0x38f = 200000000
cpu 3: 0xc1 = 0
cpu 3: 0x390 = 1
cpu 3: 0x186 = 4300c4
cpu 3: 0x38f = 200000001
ran work
cpu 3: 0x38f = 200000000
cpu 3: 0x186 = 300c4

"#]]);
}

#[test]
fn it_applies_weights_even_across_passes() {
    run("--cpu skx -e dp-ops", SKYLAKE_X, 1, 0).success().stdout_eq("15000\tdp-ops\n");
    let ran = run("--cpu skx -e branches,dp-ops,dp-ops --reserve 0-1", SKYLAKE_X, 1, 0);
    ran.success().stdout_eq("1000\tbranches\n15000\tdp-ops\n15000\tdp-ops\n");
}

#[test]
fn it_reads_every_event_or_says_which_it_cannot() {
    let events =
        "tsc,cycles,aperf,mperf,energy-pkg,energy-ram,energy-gpu,page-faults,L1-dcache-loads";
    // 24,576 counts of 2^-14 joules, and for memory of 2^-16.
    run(&format!("--cpu skx -e {events}"), SKYLAKE_X, 1, 0).success().stdout_eq(str![[r#"
500	tsc
1000	cycles
500	aperf
-	mperf	this CPU does not meter it
1.500000	energy-pkg
0.375000	energy-ram
-	energy-gpu	this CPU does not meter it
-	page-faults	no register that a script can read counts it
-	L1-dcache-loads	no register that a script can read counts it

"#]]);
    run("--cpu skx -e tsc", SKYLAKE_X, 1, 0).success().stdout_eq("500\ttsc\n");
    for tool in ["wrmsr", "msr-safe"] {
        let planned =
            pmukit().args(["plan", "--cpu=skx", "-e", "cycles,cs", "--to", tool]).assert();
        planned.success().stderr_eq("warning: `cs` is left out: [..]\n");
    }
}

#[test]
fn it_marks_a_count_that_may_have_wrapped() {
    let ran = run("--cpu skx -e cycles,energy-pkg", SKYLAKE_X, 100, 0).success();
    ran.stdout_eq("1000\tcycles\n1.500000\tenergy-pkg\t[..] wrap\n");
}

#[test]
fn it_writes_nothing_on_another_model_or_type_of_core() {
    let alder_lake = ["GenuineIntel", "6", "154", "3"];
    for (line, model, fits) in [
        ("--cpu skx -e branches", SKYLAKE_X, true),
        ("--cpu skx -e branches", ["GenuineIntel", "6", "85", "7"], false),
        ("--cpu clx -e branches", ["GenuineIntel", "6", "85", "7"], true),
        ("--cpu skx -e branches", ["AuthenticAMD", "25", "1", "1"], false),
        ("--cpu zen3 -e branches", ["AuthenticAMD", "25", "33", "0"], true),
        ("--cpu zen4 -e branches", ["AuthenticAMD", "25", "33", "0"], false),
        ("--cpu intel-architectural -e branches", SKYLAKE_X, true),
        ("--cpu adl -e cpu_atom/branches/", alder_lake, true),
        ("--cpu adl -e cpu_core/branches/", alder_lake, false),
        ("--cpu adl_grt -e branches", alder_lake, true),
        ("--cpu adl_glc -e branches", alder_lake, false),
    ] {
        let ran = run(line, model, 1, 0);
        let stderr = String::from_utf8_lossy(&ran.get_output().stderr).into_owned();
        let outcome = (ran.get_output().status.code(), stderr.contains("cpu 3: "));
        assert_eq!(
            outcome,
            (Some(if fits { 0 } else { 4 }), fits),
            "{line} on {model:?}: {stderr}"
        );
    }
}
