//! Event strings in every dialect: resolved, encoded, and printed in another dialect.
//!
//! An input is three bytes, which choose the CPU and the two dialects, and then the string.

#![no_main]

use std::sync::LazyLock;

use libfuzzer_sys::fuzz_target;
use pmukit::Target;
use pmukit_events::strings::{EventError, Syntax, parse, request};

/// One CPU for each way of encoding.
static TARGETS: LazyLock<[Target; 12]> = LazyLock::new(|| {
    let names = "skylake alderlake zen4 k8 core2 p5 p4 neoverse-n1 power5 power9 pa6t mips-24k";
    let mut targets = names.split(' ').map(|name| Target::named(name).unwrap());
    std::array::from_fn(|_| targets.next().unwrap())
});

fuzz_target!(|input: &[u8]| {
    let [cpu, from, to, text @ ..] = input else { return };
    let Ok(text) = str::from_utf8(text) else { return };
    let target = choose(&*TARGETS, *cpu);
    let (from, to) = (*choose(Syntax::ALL, *from), *choose(Syntax::ALL, *to));
    let is_known = check_lookup(target, text, from);
    // Advice on a bad string searches other CPUs' tables, so only a few get that far.
    if !is_known && input.iter().fold(0, |sum, byte| byte.wrapping_add(sum)) != 0 {
        return;
    }

    let encoding = target.encode(text, from).inspect_err(|error| check_error(error, text));
    let Ok(events) = target.resolve(text, from).inspect_err(|error| check_error(error, text))
    else {
        return assert!(encoding.is_err(), "it encodes but does not resolve");
    };
    for source in events.iter().flat_map(|event| &event.sources) {
        let _ = target.register_values(source);
    }
    match target.translate(&[text], from, to) {
        Err((_, error)) => check_error(&error, text),
        Ok(spellings) => spellings.iter().for_each(|spelling| {
            target.resolve(spelling, to).unwrap_or_else(|error| panic!("{spelling}: {error}"));
        }),
    }
});

/// Counts from the letter `a`, so that seeds can be typed.
fn choose<T>(choices: &[T], letter: u8) -> &T {
    &choices[usize::from(letter.wrapping_sub(b'a')) % choices.len()]
}

/// Whether every event of the list is the table's, a built-in one, or made of terms.
fn check_lookup(target: &Target, text: &str, syntax: Syntax) -> bool {
    let (pmu, table) = (&target.cores()[0].pmu, &target.cores()[0].table);
    let full = parse(text, syntax).single().and_then(|spec| spec.lookup(pmu, table));
    assert_eq!(request(text, syntax, pmu, table).ok(), full.ok().map(|(request, _)| request));
    parse(text, syntax).all(|spec| {
        spec.inspect_err(|error| check_error(error, text)).is_ok_and(|spec| {
            spec.lookup(pmu, table).inspect_err(|error| check_error(error, text)).is_ok()
                || spec.builtin(table).is_some()
                || spec.terms().is_some() && spec.pmu().is_some_and(|it| it.as_str() == "cpu")
        })
    })
}

fn check_error(error: &EventError, text: &str) {
    assert!(text.get(error.span()).is_some(), "{error:?} cannot be underlined");
}
