//! The register laboratory as a user meets it: the catalogue, and the commands on the simulator.

#![cfg(unix)]

use serde_json::{Value, json};
use snapbox::cmd::Command;
use tempfile::TempDir;

use crate::{json, pmukit};

/// A folder with a simulated Skylake server of its own. In a line, `sim` is `pmukit msr` on it.
struct Scene(TempDir);

impl Scene {
    fn new() -> Self {
        Self(tempfile::tempdir().unwrap())
    }

    /// The status, and both outputs.
    fn run(&self, line: &str) -> (Option<i32>, String, String) {
        let line =
            line.replace("sim ", "pmukit msr --simulate skx ").replace("pmukit ", "$PMUKIT ");
        let shell = Command::new("sh").args(["-c", &line]).current_dir(self.0.path());
        let output = shell
            .env("TMPDIR", self.0.path())
            .env("PMUKIT", env!("CARGO_BIN_EXE_pmukit"))
            .output()
            .unwrap();
        let [out, errors] = [output.stdout, output.stderr].map(|it| String::from_utf8(it).unwrap());
        (output.status.code(), out, errors)
    }

    #[track_caller]
    fn out(&self, line: &str) -> String {
        let (status, out, errors) = self.run(line);
        assert_eq!(status, Some(0), "{line}: {errors}");
        out
    }

    #[track_caller]
    fn json(&self, line: &str) -> Value {
        let object: Value = serde_json::from_str(&self.out(line)).unwrap();
        assert_eq!(object["simulated"], true, "{line}");
        object
    }

    #[track_caller]
    fn fails(&self, line: &str, status: i32, expected: &str) {
        let (found, out, errors) = self.run(line);
        assert!(
            found == Some(status) && format!("{out}{errors}").contains(expected),
            "{line}: {found:?} {out}{errors}"
        );
    }
}

fn named<'a>(list: &'a Value, name: &str) -> &'a Value {
    list.as_array()
        .unwrap()
        .iter()
        .find(|it| it["name"] == name)
        .unwrap_or_else(|| panic!("no {name} in {list}"))
}

#[test]
fn decode_gives_units_and_says_what_they_rest_on() {
    let limit = json(&["decode", "--cpu", "skx", "0x610", "0x8168"]);
    let field = named(&limit["fields"], "PowerLimit1");
    assert_eq!(
        [&field["quantity"], &field["unit"], &field["assumes"]],
        [&json!(45.0), &json!("W"), &json!("0x606")]
    );
    let heat = json(&[
        "decode",
        "--cpu",
        "skx",
        "therm_status",
        "0x88370000",
        "--given",
        "0x1a2=0x640000",
    ]);
    assert_eq!(named(&heat["fields"], "DigitalReadout")["quantity"], 45.0);
    assert_eq!(json(&["decode", "--cpu", "zen4", "0x1234", "0x85"])["set_bits"], json!([0, 2, 7]));
}

#[test]
fn the_catalogue_needs_no_hardware() {
    let listed = json(&["msr", "list", "--assume-cpu", "zen4", "prefetch"]);
    assert_eq!(listed["registers"][0]["address"], "0xc0000108");
    let shown = json(&["msr", "info", "--assume-cpu", "skx", "0x186"]);
    assert_eq!(named(&shown["registers"][0]["fields"], "umask")["high"], 15);
    pmukit().args(["msr", "list", "--assume-cpu", "power9"]).assert().code(2);
}

#[test]
fn a_change_lasts_as_long_as_the_command() {
    let scene = Scene::new();
    assert_eq!(
        scene.out("sim write -x 0x1a4 2; sim with prefetch-l2=off -- sim read -x -p 3 0x1a4"),
        "0 -> 2\n1\n"
    );
    assert_eq!(
        scene.out("sim with prefetch=off -- sim read -x 0x1a4; sim read -x 0x1a4"),
        "f\n2\n"
    );
    let inside =
        scene.json("sim with -p 0 power-limit=45W -- sim read --json -p 3 0x610.PowerLimit1");
    assert_eq!(inside["cpus"][0]["quantity"], 45.0);
    scene.fails("sim with turbo=off -- sh -c 'exit 7'", 7, "");
    scene.fails("sim with turbo=off -- sh -c 'kill -TERM $PPID; exec sleep 60'", 143, "");
    scene.fails("sim with turbo=off -- ./absent", 127, "cannot run");
    assert_eq!(scene.out("sim read -u -f TurboModeDisable misc_enable"), "0\n");
    scene.fails(
        "sim with power-limit=45W -- sim write 0x610.PowerLimit1 30W",
        0,
        "something else changed",
    );
}

#[test]
fn a_killed_run_is_recovered_and_a_damaged_journal_is_reported_even_in_a_dry_run() {
    let scene = Scene::new();
    scene.run("sim with prefetch=off -- sh -c 'kill -9 $PPID'");
    assert_eq!(scene.out("sim read -x 0x1a4"), "f\n");
    assert_eq!(scene.json("sim recover --json")["journals"][0]["restored"], 4);
    assert_eq!(scene.out("sim read -x 0x1a4"), "0\n");
    scene.out("umask 77; cd pmukit-simulated-*/*/journals && echo nonsense > run-1-0.journal");
    scene.fails("sim recover --dry-run", 4, "is damaged: line 1");
}

#[test]
fn harmful_writes_are_refused_with_the_reason() {
    let scene = Scene::new();
    for (words, status, expected) in [
        ("with 0x610.Lock=1 -- true", 125, "cannot be undone"),
        ("with --force 0x610.Lock=1 -- true", 125, "cannot be undone"),
        ("with prefetch=off 0x1a4.7=1 -- true", 125, "reserved"),
        ("with 0x3a.EnableVmxOutsideSmx=0 -- true", 125, "locked"),
        ("with prefetch=off", 125, "COMMAND"),
        ("write platform_info 0", 2, "read-only"),
        ("write pkg_power_limit.lock 1", 2, "cannot be undone"),
        ("write 610 0", 2, "did you mean 0x610"),
    ] {
        scene.fails(&format!("sim {words}"), status, expected);
    }
    assert_eq!(scene.out("sim read -x 0x1a4; sim read -f lock 0x610"), "0\n0\n");
    scene.out("sim write --force pkg_power_limit.lock 1");
    scene.fails("sim with power-limit=9W -- true", 125, "locked");
    scene.out("sim reset-simulation && sim with power-limit=9W -- true");
}

#[test]
fn dumps_in_either_form_are_compared_and_decoded() {
    let scene = Scene::new();
    scene.out("sim dump -o a && sim write -p 2 0x1a4 1 && sim dump --json > b");
    assert!(scene.out("grep ^0x1a4 a").ends_with(" 0-3       0x0\n"));
    let changed = json!([{
        "name": "MSR_MISC_FEATURE_CONTROL", "address": "0x1a4", "cpu": 2, "old": "0x0", "value": "0x1",
        "fields": ["L2HardwarePrefetcherDisable"],
    }]);
    assert_eq!(scene.json("pmukit msr diff --json a b")["registers"], changed);
    let shown = scene.json("pmukit msr show --json a 0x19c");
    assert_eq!(named(&shown["registers"][0]["fields"], "DigitalReadout")["quantity"], 45.0);
    scene.fails("grep -v simulated a > real; pmukit msr diff a real", 5, "simulator");
    scene.fails("head -9 a > cut; pmukit msr diff a cut", 2, "cut: the dump is cut short");
}

#[test]
fn a_users_file_adds_settings() {
    let scene = Scene::new();
    scene.out("printf 'amend SPEC_CTRL\\r\\nsetting bypass !SPEC_CTRL.SSBD\\r\\n' > mine");
    assert_eq!(scene.out("sim with --registers mine bypass=off -- sim read -x 0x48"), "4\n");
    scene.fails("echo 'field 99 X' >> mine; sim list --registers mine", 2, "mine: line 3");
}

#[test]
fn watch_shows_frequency_temperature_and_power() {
    let scene = Scene::new();
    let seen = scene.json("sim with turbo=off power-limit=20W -- sim watch --json -n 1 -I 300");
    assert_eq!(
        (seen["cpus"].as_array().unwrap().len(), &seen["cpus"][3]["celsius"]),
        (4, &json!(45.0))
    );
    // A loaded machine parts the reads of one CPU, which blurs the ratios.
    for (figure, expected) in [
        (&seen["cpus"][3]["mhz"], 1000.0),
        (&seen["cpus"][3]["busy"], 0.75),
        (&seen["packages"][0]["watts"], 20.0),
    ] {
        assert!((0.5..2.0).contains(&(figure.as_f64().unwrap() / expected)), "{seen}");
    }
    let samples = scene.json("sim watch --json -n 2 -I 10 -p 1 smi_count");
    assert_eq!(
        (&samples["registers"][1]["value"], &samples["registers"][1]["per_second"]),
        (&json!("0x3"), &json!(0.0))
    );
}

#[test]
fn simulated_counts_are_marked_and_never_set_against_measured_ones() {
    let scene = Scene::new();
    let stat = "pmukit stat --backend msr --simulate skx -C 3 -e instructions -o -";
    for format in ["", "--csv", "-x,", "-I 10"] {
        assert!(
            scene.out(&format!("{stat} {format} -- sleep 0.02")).contains("SIMULATED"),
            "{format}"
        );
    }
    assert_ne!(
        scene.json(&format!("{stat} --json -- sleep 0.02 | tee made-up"))["events"][0]["value"],
        0
    );
    scene.out(r#"sed 's/"simulated": true/"simulated": false/' made-up > measured"#);
    scene.fails("pmukit compare measured made-up", 5, "one result is simulated");
}

#[test]
#[cfg(all(target_os = "linux", target_arch = "x86_64"))]
fn a_snippet_is_counted_or_its_trouble_is_named() {
    let scene = Scene::new();
    if scene.run("command -v as && command -v ld && pmukit stat -e page-faults true").0 != Some(0) {
        use std::io::Write;
        return writeln!(std::io::stderr(), "skipped: snippets need binutils and perf_event")
            .unwrap();
    }
    let snippet = "pmukit snippet -e page-faults --unroll 10 --loops 5";
    // madvise(DONTNEED) on a page, and then a write to it: one fault each time.
    let faulting = "'mov eax, 28; syscall; mov [rdi], al' --init 'mov esi, 4096; mov edx, 4'";
    let counted: Value =
        serde_json::from_str(&scene.out(&format!("{snippet} --json {faulting}"))).unwrap();
    assert_eq!(
        (&counted["events"][0]["value"], &counted["events"][0]["status"]),
        (&json!(1.0), &json!("measured"))
    );
    for (words, expected) in [
        ("'mov rax, [rax]'", "bad address"),
        ("ud2", "SIGILL"),
        ("'mov (%rax), %rbx'", "AT&T's syntax"),
        ("nop --init 'add %rax,%rbx'", "AT&T's syntax"),
        ("'.att_syntax; mov (%rax), %rbx'", "bad address"),
        ("ud2 --init '.att_syntax; mov $1, %eax'", "SIGILL"),
        ("'div rbx'", "divided by zero"),
        ("'mov eax, 60; syscall'", "ended its process"),
        ("--timeout 200 '1: jmp 1b'", "still running after 0.2 s"),
        ("'nop\nfrob'", "snippet:2"),
        ("'again: nop'", "labels must be numbers"),
    ] {
        scene.fails(&format!("{snippet} {words}"), 2, expected);
    }
}

#[test]
fn any_register_is_an_event_beside_the_others() {
    let scene = Scene::new();
    let events = "instructions,energy-pkg,msr/pkg_energy_status/,msr/smi/,msr/0xe8,count/,aperf,\
                  msr/therm_status.DigitalReadout/,msr/0x610.PowerLimit1,name=limit/,msr/0x1a4/,msr/0x1234/";
    let counted = scene.json(&format!(
        "sim with prefetch=off -- pmukit stat --simulate skx --json -o - -e {events} -- sleep 0.2"
    ));
    let amount = |name| {
        let event = named(&counted["events"], name);
        event["value"].as_f64().unwrap() * event["scale"].as_f64().unwrap_or(1.0)
    };
    // The means are over four CPUs, and the package's energy is counted on one of them.
    for (name, expected) in [
        ("msr/smi/", 0.0),
        ("msr/therm_status.DigitalReadout/", 45.0),
        ("limit", 65.0),
        ("msr/0x1a4/", 15.0),
    ] {
        assert!((amount(name) - expected).abs() < 0.01, "{name}: {}", amount(name));
    }
    for (name, twin) in [("msr/pkg_energy_status/", "energy-pkg"), ("msr/0xe8,count/", "aperf")] {
        assert!((0.5..2.0).contains(&(amount(name) / amount(twin))), "{name}: {counted}");
    }
    let wholes = ["instructions", "aperf", "energy-pkg", "msr/pkg_energy_status/"]
        .map(|name| named(&counted["events"], name)["whole"].as_str());
    assert_eq!(wholes, [None, None, Some("socket"), Some("socket")]);
    assert_eq!(named(&counted["events"], "msr/0x1234/")["status"], "unsupported");
    scene.fails(
        "pmukit stat --simulate skx -e msr/therm_statsu/ true",
        125,
        "no register `therm_statsu`",
    );
    scene.fails("pmukit stat --simulate skx -e msr/x2apic_tpr/ true", 125, "not safe to read");
}

#[test]
fn the_simulator_has_every_model_that_the_manual_names() {
    let scene = Scene::new();
    for model in "piii p4 core2 skylake skx spr alderlake k8 zen2 zen4".split(' ') {
        let read = scene.json(&format!("pmukit msr --simulate {model} read --json 0x10"));
        assert_eq!(read["simulated"], true);
    }
}

#[test]
fn a_sampled_register_is_marked_as_a_mean() {
    let events = "-e cycles,msr/therm_status.DigitalReadout/";
    let result =
        Scene::new().json(&format!("pmukit stat --simulate skx --json -o - {events} true"));
    assert_eq!([0, 1].map(|it| result["events"][it]["sampled"] == true), [false, true]);
}
