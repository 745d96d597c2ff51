//! Input that is too large, or is no description at all.

use pmukit_events::files::{self, LoadError, MAX_BYTES, MAX_DIAGNOSTICS, Severity};

use crate::{check_faults, try_load};

#[test]
fn a_file_past_the_limit_is_refused_unread() {
    let file = tempfile::NamedTempFile::new().unwrap();
    file.as_file().set_len(MAX_BYTES as u64 + 1).unwrap();
    assert!(matches!(files::load(file.path()), Err(LoadError::TooLarge { .. })));
}

#[test]
fn an_include_cycle_is_an_error_at_the_include_that_closes_it() {
    check_faults(
        &[("arch/a/events", "include:arch/b\n"), ("arch/b/events", "#\ninclude:arch/../arch/a\n")],
        &[("error events:2 arch/../arch/a", "leads back to itself")],
    );
}

#[test]
fn includes_that_double_at_each_level_are_refused() {
    let level =
        |n: usize| (format!("arch/{n}/events"), format!("include:arch/{}\n", n + 1).repeat(2));
    let levels: Vec<_> = (0..40).map(level).collect();
    let fixture: Vec<_> = levels.iter().map(|(path, text)| (&**path, &**text)).collect();
    assert!(matches!(try_load(&fixture), Err(LoadError::TooManyFiles { .. })));
}

#[test]
fn references_that_multiply_are_refused() {
    let events = "event:0x1 counters:0 um:big name:E :\n".repeat(2000);
    let masks = format!("name:big type:bitmask default:0x1\n{}", "\t0x1 a\n".repeat(2000));
    let outcome = try_load(&[("events", &events), ("unit_masks", &masks)]);
    assert!(matches!(outcome, Err(LoadError::TooLarge { .. })));

    let standard =
        format!(r#"[{{"EventName": "E", "EventCode": "1", "Compat": "{}"}}]"#, "x".repeat(1 << 20));
    let uses = format!("[{}]", [r#"{"ArchStdEvent": "E"}"#; 100].join(","));
    let outcome = try_load(&[("arm64/cpu/uses.json", &uses), ("arm64/standard.json", &standard)]);
    assert!(matches!(outcome, Err(LoadError::TooLarge { .. })));
}

#[test]
fn deep_nesting_is_an_ordinary_error() {
    let nested = format!("{}{}", "[".repeat(100_000), "]".repeat(100_000));
    assert!(try_load(&[("deep.json", &nested)]).unwrap().has_errors());
}

#[test]
fn a_flood_of_warnings_does_not_hide_an_error() {
    let table = format!("EVENT_A 0x1 PMC\n{}UMASK_A 0xZ\n", "stray\n".repeat(MAX_DIAGNOSTICS + 5));
    let document = try_load(&[("table.txt", &table)]).unwrap();
    assert_eq!(document.fault_count(Severity::Warning), MAX_DIAGNOSTICS + 5);
    assert_eq!(document.diagnostics().len(), MAX_DIAGNOSTICS + 1);
    assert!(document.without_errors().is_err());
}

#[test]
fn what_is_no_description_says_why() {
    for (path, text, words) in [
        ("empty", " \n", "it is empty"),
        ("letter", "Dear reader,\n", "none of Intel's"),
        ("remark.json", "// Mine\n[]\n", "before the first bracket"),
        ("wide.json", "[\0]\0", "save it as UTF-8"),
        ("absent/", "", "cannot read"),
    ] {
        let message = try_load(&[(path, text)]).unwrap_err().to_string();
        assert!(message.contains(words), "{message}");
    }
}
