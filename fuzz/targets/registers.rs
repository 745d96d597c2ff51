//! A change such as `power-limit=45W` on the first line, and a register file after it.

#![no_main]

use libfuzzer_sys::fuzz_target;
use pmukit_registers::Catalogue;

fuzz_target!(|input: &str| {
    let (change, file) = input.split_once('\n').unwrap_or((input, ""));
    let mut catalogue = Catalogue::default();
    if catalogue.add_file(file).is_err() {
        return;
    }
    for field in catalogue.registers().flat_map(|register| &register.fields) {
        for value in [0, 0xa0e03, u64::MAX] {
            let _ = field.quantity(value, |_| Some(value)).map(|it| it.to_string());
        }
    }
    for change in catalogue.changes(change).unwrap_or_default() {
        if let Ok(bits) = change.bits(|_| Some(0xa0e03)) {
            assert_eq!(bits & !change.mask(), 0, "{change} reaches outside its field");
        }
    }
});
