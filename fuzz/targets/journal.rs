//! The MSR journal's text. No register or file is touched.

#![no_main]

use libfuzzer_sys::fuzz_target;
use pmukit_msr::reprint_journal;

/// The boot that the seed is from.
const BOOT: &str = "simulated";

fuzz_target!(|input: &[u8]| {
    let Ok(text) = str::from_utf8(input) else { return };
    let Ok(Some(printed)) = reprint_journal(text, BOOT) else { return };
    assert_eq!(reprint_journal(&printed, BOOT).unwrap().as_ref(), Some(&printed));
});
