//! Computing a formula from values that may be missing.

use alloc::vec::Vec;

use pmukit_core::{Reading, Status};

use crate::Formula;
use crate::formula::{Node, Operator};

/// A number and how far it can be trusted, or the lack of one.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Value {
    status: Status,
    number: Result<f64, Gap>,
}

/// Why a formula has no value.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Gap {
    /// The operand at this position has none.
    Operand(usize),
    /// A divisor is zero.
    DivisionByZero,
    /// A result is beyond the range of `f64`.
    Overflow,
}

impl Value {
    /// `number` with this status. A status that has no value drops it.
    pub fn new(number: f64, status: Status) -> Self {
        match (status.has_value(), number.is_finite()) {
            (true, true) => Self { status, number: Ok(number) },
            (true, false) => Self::undefined(Gap::Overflow),
            (false, _) => Self { status, number: Err(Gap::Operand(0)) },
        }
    }

    /// A number that is beyond doubt, such as a constant.
    pub fn exact(number: f64) -> Self {
        Self::new(number, Status::Measured)
    }

    /// An input that the machine cannot give.
    pub fn unsupported() -> Self {
        Self::new(0.0, Status::Unsupported)
    }

    /// No status that promises a number may stand without one.
    fn undefined(gap: Gap) -> Self {
        Self { status: Status::NotCounted, number: Err(gap) }
    }

    /// The worst status of the inputs that were used, or `NotCounted` after a division by zero.
    pub fn status(&self) -> Status {
        self.status
    }

    /// The number, which is finite, or why there is none.
    pub fn number(&self) -> Result<f64, Gap> {
        self.number
    }

    /// The same times `factor`.
    #[must_use]
    pub fn scaled(self, factor: f64) -> Self {
        self.combine(Operator::Multiply, Self::exact(factor))
    }

    fn combine(self, operator: Operator, other: Self) -> Self {
        let worst = if other.status > self.status { other } else { self };
        let (Ok(left), Ok(right)) = (self.number, other.number) else { return worst };
        let number = match operator {
            Operator::Divide | Operator::Remainder if right == 0.0 => {
                return Self::undefined(Gap::DivisionByZero);
            }
            Operator::Add => left + right,
            Operator::Subtract => left - right,
            Operator::Multiply => left * right,
            Operator::Divide => left / right,
            Operator::Remainder => left % right,
            Operator::Less => (left < right).into(),
            Operator::LessOrEqual => (left <= right).into(),
            Operator::Greater => (left > right).into(),
            Operator::GreaterOrEqual => (left >= right).into(),
            Operator::Equal => (left == right).into(),
            Operator::Unequal => (left != right).into(),
            Operator::And => (left != 0.0 && right != 0.0).into(),
            Operator::Or => (left != 0.0 || right != 0.0).into(),
            Operator::Xor => ((left != 0.0) != (right != 0.0)).into(),
            Operator::Min => left.min(right),
            Operator::Max => left.max(right),
        };
        Self::new(number, worst.status)
    }
}

impl From<Reading> for Value {
    fn from(reading: Reading) -> Self {
        Self::new(reading.value().unwrap_or(0) as f64, reading.status())
    }
}

impl Formula {
    /// Computes it, with `operand` giving the value at each position of [`Formula::operands`].
    /// The branch of a conditional that is not taken has no bearing on the result.
    pub fn evaluate(&self, operand: impl FnMut(usize) -> Value) -> Value {
        self.values(operand)[self.root]
    }

    /// For each operand, whether the result can depend on it once the constants are `known`.
    pub fn needs(&self, mut known: impl FnMut(usize) -> Option<f64>) -> Vec<bool> {
        let values =
            self.values(|operand| known(operand).map_or(Value::unsupported(), Value::exact));
        let mut needed = alloc::vec![false; self.operands().len()];
        let mut live = alloc::vec![false; self.nodes.len()];
        live[self.root] = true;
        for (id, &node) in self.nodes.iter().enumerate().rev() {
            match node {
                _ if !live[id] => {}
                Node::Number(_) => {}
                Node::Operand(operand) => needed[operand] = true,
                Node::Binary(_, left, right) => (live[left], live[right]) = (true, true),
                Node::Choice { condition, then, otherwise } => {
                    let holds = values[condition].number.ok().map(|number| number != 0.0);
                    live[condition] = true;
                    live[then] |= holds != Some(false);
                    live[otherwise] |= holds != Some(true);
                }
            }
        }
        needed
    }

    pub(crate) fn values(&self, mut operand: impl FnMut(usize) -> Value) -> Vec<Value> {
        let input = |position| {
            let Value { status, number } = operand(position);
            Value { status, number: number.map_err(|_| Gap::Operand(position)) }
        };
        let inputs: Vec<_> = (0..self.operands().len()).map(input).collect();
        let mut values: Vec<Value> = Vec::with_capacity(self.nodes.len());
        for &node in &self.nodes {
            values.push(match node {
                Node::Number(number) => Value::exact(number),
                Node::Operand(position) => inputs[position],
                Node::Binary(operator, left, right) => {
                    values[left].combine(operator, values[right])
                }
                Node::Choice { condition, then, otherwise } => {
                    let condition = values[condition];
                    condition.number.map_or(condition, |number| {
                        let chosen = values[if number != 0.0 { then } else { otherwise }];
                        Value { status: chosen.status.max(condition.status), ..chosen }
                    })
                }
            });
        }
        values
    }
}
