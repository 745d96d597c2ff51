//! The text of `msr dump`.

#![no_main]

use libfuzzer_sys::fuzz_target;
use pmukit_msr::lab::Dump;

fuzz_target!(|input: &str| {
    let Ok(dump) = input.parse::<Dump>() else { return };
    let again: Dump = dump.to_string().parse().unwrap();
    assert!(again.differences(&dump).is_empty() && again.identity == dump.identity);
});
