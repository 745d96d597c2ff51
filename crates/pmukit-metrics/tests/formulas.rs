//! The engine: grammar, missing values, limits and hostile text.

use pmukit_core::Status;
use pmukit_metrics::Dialect::{self, *};
use pmukit_metrics::{Formula, FormulaError, Gap, MAX_DEPTH, MAX_SIZE, Value, builtin};
use proptest::prelude::*;
use proptest::test_runner::RngSeed;

fn value_of(name: &str) -> Value {
    match name {
        "a" | "N0" | "PMC0:EDGEDETECT" | "task-clock" | "pmu/x-y,z=1/" | "m_..b(%)" => {
            Value::exact(6.0)
        }
        "b" | "N1" | "#" | "#slots" => Value::exact(4.0),
        "guess" => Value::new(2.0, Status::Estimated),
        "idle" => Value::new(0.0, Status::NotCounted),
        _ => Value::unsupported(),
    }
}

fn evaluate(formula: &Formula) -> Value {
    formula.evaluate(|operand| value_of(&formula.operands()[operand]))
}

#[track_caller]
fn check(dialect: Dialect, text: &str, status: Status, number: Result<f64, Gap>) {
    let value = evaluate(&Formula::parse(text, dialect).unwrap());
    assert_eq!((value.status(), value.number()), (status, number), "{text}");
}

#[test]
fn each_dialect_computes() {
    for (dialect, text, number) in [
        (Native, "task-clock / 2 - b", -1.0),
        (Intel, "a - b - 1 + 2 * -3", -5.0),
        (Intel, "1 if a > = 7 else 2 if b < 5 else 3", 2.0),
        (Intel, "max(a, min(b, 1e9)) / 4", 1.5),
        (Intel, "m_..b(%) >5 && b > 5 || 0", 0.0),
        (Linux, r"d_ratio(pmu@x\-y\,z\=1@, #slots)", 1.5),
        (Linux, "1 | 1 ^ 1", 1.0),
        (Likwid, "1.E-01*(PMC0:EDGEDETECT+4)", 1.0),
        (PapiInfix, "(N0-N1)*#", 8.0),
        (PapiPostfix, "N0|N1|-|3|*|#|/|", 1.5),
    ] {
        check(dialect, text, Status::Measured, Ok(number));
    }
}

#[test]
fn a_result_is_no_better_than_the_inputs_that_it_uses() {
    check(Intel, "a / guess", Status::Estimated, Ok(3.0));
    check(Intel, "a if guess > 1 else absent", Status::Estimated, Ok(6.0));
    check(Intel, "0 * idle", Status::NotCounted, Err(Gap::Operand(0)));
    check(Intel, "max(idle, absent)", Status::Unsupported, Err(Gap::Operand(1)));
    check(Intel, "a if idle else b", Status::NotCounted, Err(Gap::Operand(1)));
    check(Linux, "min(1, d_ratio(a, b - 4))", Status::NotCounted, Err(Gap::DivisionByZero));
    check(Intel, "1e300 * 1e300", Status::NotCounted, Err(Gap::Overflow));
}

#[test]
fn faults_have_their_place() {
    for (dialect, text, place) in [
        (Intel, "", 0..0),
        (Intel, "a + (b", 6..6),
        (Intel, "a b", 2..3),
        (Intel, "a $ é", 2..3),
        (Intel, "a if b", 6..6),
        (Intel, "exp(a)", 3..4),
        (Likwid, "PMC0^2", 4..5),
        (PapiPostfix, "N0|+", 3..4),
        (PapiPostfix, "N0|N1", 5..5),
    ] {
        let Err(FormulaError::Syntax { span, .. }) = Formula::parse(text, dialect) else {
            panic!("{text} was not refused")
        };
        assert_eq!(span, place, "{text}");
    }
}

#[test]
fn limits_are_kept() {
    let nested = |depth| format!("{}a{}", "(".repeat(depth), ")".repeat(depth));
    check(Intel, &nested(MAX_DEPTH), Status::Measured, Ok(6.0));
    check(Intel, &vec!["1"; 20_000].join("+"), Status::Measured, Ok(20_000.0));
    for (dialect, text, error) in [
        (Intel, nested(MAX_DEPTH + 1), FormulaError::TooDeep),
        (Intel, "-".repeat(1_000_000), FormulaError::TooDeep),
        (Linux, "a if b else ".repeat(1_000), FormulaError::TooDeep),
        (Linux, "min(a,".repeat(1_000), FormulaError::TooDeep),
        (PapiPostfix, "N0|".repeat(1_000), FormulaError::TooDeep),
        (Likwid, "1+".repeat(MAX_SIZE), FormulaError::TooBig),
    ] {
        assert_eq!(Formula::parse(&text, dialect), Err(error));
    }
}

#[test]
fn references_are_computed_once_and_cycles_refused() {
    let link = |define: &dyn Fn(usize) -> String| {
        Formula::parse("m0", Linux).unwrap().link(|name| {
            let number = name.strip_prefix('m').map(|number| number.parse().unwrap());
            number.map(|number| Formula::parse(&define(number), Linux)).transpose()
        })
    };
    let doubling = |n| if n == 60 { "b".into() } else { format!("m{0} + m{0}", n + 1) };
    assert_eq!(evaluate(&link(&doubling).unwrap()).number(), Ok(4.0 * 2_f64.powi(60)));
    assert_eq!(link(&|n| format!("1 + m{}", (n + 1) % 3)), Err(FormulaError::Cycle("m0".into())));
    assert_eq!(link(&|n| format!("m{}", n + 1)), Err(FormulaError::TooDeep));
    let tree =
        |n| if n > 1 << 30 { "a".into() } else { format!("m{} + m{}", 2 * n + 1, 2 * n + 2) };
    assert_eq!(link(&tree), Err(FormulaError::TooBig));
}

#[test]
fn a_branch_that_is_never_taken_needs_no_input() {
    let formula = Formula::parse("a if smt else b", Intel).unwrap();
    assert_eq!(formula.needs(|operand| (operand == 1).then_some(0.0)), [false, true, true]);
    assert_eq!(formula.needs(|_| None), [true; 3]);
}

#[test]
fn sums_give_their_weights() {
    let weights = |text| Formula::parse(text, Native).unwrap().weights();
    assert_eq!(weights("a + 2 * (b - c) + a * 3 + 0 * d"), Some(vec![4, 2, -2, 0]));
    assert_eq!([weights("a * b"), weights("a + 1"), weights("0.5 * a")], [None, None, None]);
}

#[test]
fn built_in_formulas_parse_and_presets_are_sums() {
    for entry in builtin::all() {
        assert!(entry.is_preset() || entry.definitions().next().is_some(), "{}", entry.name);
        for definition in entry.definitions() {
            let formula = Formula::parse(definition.formula, Native).expect(definition.formula);
            assert!(!entry.is_preset() || formula.weights().is_some(), "{}", definition.formula);
        }
    }
}

proptest! {
    #![proptest_config(ProptestConfig {
        cases: 2_000,
        rng_seed: RngSeed::Fixed(8),
        failure_persistence: None,
        ..ProptestConfig::default()
    })]

    #[test]
    fn no_text_panics_or_gives_an_infinity(words in prop::collection::vec(prop::sample::select(&[
        "a", "b", "N0", "idle", "0", "1e308", "1e", "0x", "0x1f", ".", "#", "(", ")", "(%)", ",", "+", "-",
        "*", "/", "%", "|", "&", "^", ">", " =", " ", " if ", " else ", "min(", "has_event(", "\\", "@",
        "é", "\u{a0}",
    ][..]), 0..12)) {
        let text = words.concat();
        for dialect in [Native, Intel, Linux, Likwid, PapiInfix, PapiPostfix] {
            match Formula::parse(&text, dialect) {
                Ok(formula) => {
                    let value = evaluate(&formula);
                    prop_assert_eq!(value.number().is_ok_and(f64::is_finite), value.status().has_value());
                    prop_assert!(formula.weights().is_none_or(|it| it.len() == formula.operands().len()));
                }
                Err(FormulaError::Syntax { span, .. }) => prop_assert!(text.get(span).is_some()),
                Err(other) => prop_assert!(false, "{other}"),
            }
        }
    }
}
