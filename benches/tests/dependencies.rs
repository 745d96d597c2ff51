//! The facade's default features stay light, and the planner stands alone.

use std::process::Command;

/// The names of the crates that building `package` alone would compile, on this system.
fn dependencies(package: &str) -> Vec<String> {
    let arguments = "tree --offline --edges normal,build --prefix none --package".split(' ');
    let output = Command::new(env!("CARGO")).args(arguments).arg(package).output().unwrap();
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    let tree = String::from_utf8(output.stdout).unwrap();
    tree.lines().filter_map(|line| Some(line.split_once(' ')?.0.to_owned())).collect()
}

#[test]
fn the_facade_needs_no_command_line_elf_or_json_crate() {
    let (facade, command) = (dependencies("pmukit"), dependencies("pmukit-cli"));
    for kind in ["clap", "anstream", "goblin", "gimli", "serde", "json"] {
        let has = |names: &[String]| names.iter().any(|name| name.contains(kind));
        assert!(has(&command), "the command no longer uses {kind}: look for its replacement");
        assert!(!has(&facade), "{kind} is among {facade:?}");
    }
}

#[test]
fn the_planner_needs_no_back_end_or_operating_system() {
    let planner = dependencies("pmukit-plan");
    for name in ["pmukit-perf", "pmukit-msr", "pmukit-perfctr", "pmukit-hwpmc", "libc", "rustix"] {
        assert!(!planner.iter().any(|it| it == name), "{name} is among {planner:?}");
    }
}
