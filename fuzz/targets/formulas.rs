//! Formulas in every dialect: parsed, linked and evaluated.
//!
//! An input is a formula, then on further lines the definitions of `N0`, `N1` and so on.

#![no_main]

use libfuzzer_sys::fuzz_target;
use pmukit_metrics::Dialect::{self, Intel, Likwid, Linux, Native, PapiInfix, PapiPostfix};
use pmukit_metrics::{Formula, FormulaError, Value};

fuzz_target!(|input: &[u8]| {
    let Ok(text) = str::from_utf8(input) else { return };
    let lines: Vec<_> = text.split('\n').collect();
    for dialect in [Native, Intel, Linux, Likwid, PapiInfix, PapiPostfix] {
        let Ok(formula) = parse(lines[0], dialect) else { continue };
        check(&formula);
        let linked = formula.link(|name| {
            let number = name.strip_prefix('N').and_then(|digits| digits.parse::<usize>().ok());
            let definition = number.and_then(|number| lines[1..].get(number));
            definition.map(|line| parse(line, dialect)).transpose()
        });
        linked.iter().for_each(check);
    }
});

fn parse(text: &str, dialect: Dialect) -> Result<Formula, FormulaError> {
    Formula::parse(text, dialect).inspect_err(|error| {
        if let FormulaError::Syntax { span, .. } = error {
            assert!(text.get(span.clone()).is_some(), "{error:?} cannot be underlined");
        }
    })
}

fn check(formula: &Formula) {
    let count = |operand: usize| (operand % 5) as f64;
    let result = formula.evaluate(|operand| Value::exact(count(operand))).number();
    assert!(result.is_err() || result.is_ok_and(f64::is_finite), "{result:?}");

    let is_constant = |operand: usize| operand.is_multiple_of(2);
    let needed = formula.needs(|operand| is_constant(operand).then(|| count(operand)));
    let from_needed = formula.evaluate(|operand| match needed[operand] || is_constant(operand) {
        true => Value::exact(count(operand)),
        false => Value::unsupported(),
    });
    assert_eq!(from_needed.number().ok(), result.ok(), "it needs more than it says");

    if let Some(weights) = formula.weights() {
        let terms = weights.iter().enumerate().map(|(at, &weight)| f64::from(weight) * count(at));
        assert_eq!(result, Ok(terms.sum()), "it is not the sum that {weights:?} make");
    }
}
