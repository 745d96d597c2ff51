//! Stored results, as `compare` and `merge` take them. A line `--` parts one from the next.

#![no_main]

use libfuzzer_sys::fuzz_target;
use pmukit::compare::{Comparison, Gate, Stored};
use pmukit::ranks::Merged;

fuzz_target!(|input: &[u8]| {
    let text = String::from_utf8_lossy(input);
    let results: Vec<_> =
        text.split("\n--\n").filter_map(|one| Stored::read(one.as_bytes()).ok()).collect();
    if let Some((base, new)) = results.first().zip(results.last()) {
        Comparison::new(base, new, &Gate::default()).worst();
    }
    if let Ok(merged) = Merged::new(results) {
        assert!(merged.ranks as u64 <= merged.expected_ranks);
    }
});
