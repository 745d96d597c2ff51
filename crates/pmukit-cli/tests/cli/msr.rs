//! `pmukit msr`, as far as it touches no register. The rest runs in the guests of `cargo xtask vm`.

#![cfg(all(target_os = "linux", target_arch = "x86_64"))]

use crate::pmukit;

#[track_caller]
fn check(words: &str, status: i32, expected: &str) {
    let fixed = ["msr", "read", "--dry-run"];
    let run = pmukit().args(fixed).args(words.split(' ')).assert().code(status);
    let output = run.get_output();
    let text = String::from_utf8_lossy(if status == 0 { &output.stdout } else { &output.stderr });
    assert!(text.contains(expected), "{words}: {text}");
}

#[test]
fn a_register_is_a_name_or_a_number() {
    check("TSC", 0, "\nrdmsr -p 0 0x10\n");
    check("-p 2-3 0x186", 0, "\nrdmsr -p 2 0x186\nrdmsr -p 3 0x186\n");
    check("--cpu 1 0XC0010200", 0, "\nrdmsr -p 1 0xc0010200\n");
    check("16", 0, "\nrdmsr -p 0 0x10\n");
    check("--json tsc", 0, r#""address": "0x10""#);
}

#[test]
fn a_typo_is_an_error_and_never_register_0() {
    check("tsx", 2, "did you mean TSC");
    check("10", 2, "did you mean 0x10");
    check("0x18g", 2, "0x18g");
    check("0x100000186", 2, "32 bits");
    check("-p x 0x186", 2, "not a CPU");
    check("-f 3:4 0x186", 2, "the higher first");
}
