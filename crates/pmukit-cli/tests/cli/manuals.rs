//! `pmukit completions` and `pmukit man`.

use crate::{json, pmukit};

#[test]
fn completions_know_the_commands_and_their_flags() {
    for shell in ["bash", "Zsh", "fish"] {
        let script = json(&["completions", shell])["script"].as_str().unwrap().to_owned();
        assert!(script.contains("doctor") && script.contains("single-pass"), "{shell}");
    }
}

#[test]
fn each_command_has_a_man_page() {
    let folder = tempfile::tempdir().unwrap();
    let pages = folder.path().join("man1");
    pmukit().arg("man").arg(&pages).assert().success();
    for (page, flag) in
        [("pmukit.1", "doctor"), ("pmukit-stat.1", "strict"), ("pmukit-msr-read.1", "json")]
    {
        assert!(std::fs::read_to_string(pages.join(page)).unwrap().contains(flag), "{page}");
    }
}
