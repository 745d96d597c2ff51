//! A formula as a list of nodes, each after those that it uses. Every pass over it is a loop, so
//! neither a long sum nor a shared part costs stack or repeated work.

use alloc::collections::BTreeMap;
use alloc::string::String;
use alloc::vec::Vec;

use crate::{FormulaError, MAX_DEPTH, MAX_SIZE, parse};

/// The language of a formula.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Dialect {
    /// pmukit's own. An operand is an event string, so operators need spaces around them.
    Native,
    /// Intel's metrics and thresholds: Python's expressions.
    Intel,
    /// Linux's `MetricExpr`. `pmu@terms@` becomes the operand `pmu/terms/`.
    Linux,
    /// LIKWID's groups, whose operands are counters with their options.
    Likwid,
    /// PAPI's `DERIVED_INFIX`.
    PapiInfix,
    /// PAPI's `DERIVED_POSTFIX`.
    PapiPostfix,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Operator {
    Add,
    Subtract,
    Multiply,
    Divide,
    Remainder,
    Less,
    LessOrEqual,
    Greater,
    GreaterOrEqual,
    Equal,
    Unequal,
    And,
    Or,
    Xor,
    Min,
    Max,
}

/// A position among a formula's nodes.
pub(crate) type NodeId = usize;

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Node {
    Number(f64),
    Operand(usize),
    Binary(Operator, NodeId, NodeId),
    Choice { condition: NodeId, then: NodeId, otherwise: NodeId },
}

/// A parsed formula. What its operands stand for is the caller's business.
#[derive(Clone, Debug, PartialEq)]
pub struct Formula {
    pub(crate) nodes: Vec<Node>,
    pub(crate) root: NodeId,
    operands: Vec<String>,
}

#[derive(Default)]
pub(crate) struct Builder {
    nodes: Vec<Node>,
    operands: Vec<String>,
    positions: BTreeMap<String, usize>,
}

impl Builder {
    pub(crate) fn push(&mut self, node: Node) -> Result<NodeId, FormulaError> {
        if self.nodes.len() == MAX_SIZE {
            return Err(FormulaError::TooBig);
        }
        self.nodes.push(node);
        Ok(self.nodes.len() - 1)
    }

    pub(crate) fn operand(&mut self, name: &str) -> Result<NodeId, FormulaError> {
        let position = self.positions.get(name).copied().unwrap_or_else(|| {
            self.positions.insert(name.into(), self.operands.len());
            self.operands.push(name.into());
            self.operands.len() - 1
        });
        self.push(Node::Operand(position))
    }

    /// An operand of its own, even if another has this name.
    pub(crate) fn namesake(&mut self, name: &str) -> Result<NodeId, FormulaError> {
        self.operands.push(name.into());
        self.push(Node::Operand(self.operands.len() - 1))
    }

    pub(crate) fn finish(self, root: NodeId) -> Formula {
        Formula { nodes: self.nodes, root, operands: self.operands }
    }
}

impl Formula {
    /// Parses `text`, in time that is in proportion to its length.
    pub fn parse(text: &str, dialect: Dialect) -> Result<Self, FormulaError> {
        match dialect {
            Dialect::PapiPostfix => parse::postfix(text),
            _ => parse::infix(text, dialect),
        }
    }

    /// The names that it uses, each once, in the order of their first use.
    pub fn operands(&self) -> &[String] {
        &self.operands
    }

    /// The same with other names for its operands, such as the events behind aliases.
    #[must_use]
    pub fn renamed(mut self, mut rename: impl FnMut(&str) -> String) -> Self {
        self.operands.iter_mut().for_each(|name| *name = rename(name));
        self
    }

    /// The same with other metrics' formulas in place of their names. `definition` gives `None`
    /// for an operand that is no metric. A metric that is used many times is computed once.
    pub fn link<E: From<FormulaError>>(
        &self,
        definition: impl FnMut(&str) -> Result<Option<Self>, E>,
    ) -> Result<Self, E> {
        let mut linker = Linker { builder: Builder::default(), seen: BTreeMap::new(), definition };
        let root = linker.copy(self, 0)?;
        Ok(linker.builder.finish(root))
    }

    /// Each operand's weight, if the formula is a sum of whole multiples, such as `a + 2 * b - c`.
    pub fn weights(&self) -> Option<Vec<i32>> {
        let mut weights = alloc::vec![0_i32; self.operands.len()];
        let mut factors = alloc::vec![None::<i32>; self.nodes.len()];
        factors[self.root] = Some(1);
        for (id, &node) in self.nodes.iter().enumerate().rev() {
            let Some(factor) = factors[id] else { continue };
            let mut pass_on = |to: NodeId, times: i32| {
                let sum = factors[to].unwrap_or(0).checked_add(factor.checked_mul(times)?)?;
                factors[to] = Some(sum);
                Some(())
            };
            match node {
                Node::Operand(operand) => {
                    weights[operand] = weights[operand].checked_add(factor)?
                }
                Node::Binary(operator @ (Operator::Add | Operator::Subtract), left, right) => {
                    pass_on(left, 1)?;
                    pass_on(right, if operator == Operator::Add { 1 } else { -1 })?;
                }
                Node::Binary(Operator::Multiply, left, right) => {
                    match (self.nodes[left], self.nodes[right], left, right) {
                        (Node::Number(times), _, _, other) | (_, Node::Number(times), other, _)
                            if f64::from(times as i32) == times =>
                        {
                            pass_on(other, times as i32)?;
                        }
                        _ => return None,
                    }
                }
                _ => return None,
            }
        }
        Some(weights)
    }
}

struct Linker<F> {
    builder: Builder,
    /// Each name's node, or `None` while its definition is being copied.
    seen: BTreeMap<String, Option<NodeId>>,
    definition: F,
}

impl<E: From<FormulaError>, F: FnMut(&str) -> Result<Option<Formula>, E>> Linker<F> {
    fn copy(&mut self, formula: &Formula, depth: usize) -> Result<NodeId, E> {
        if depth > MAX_DEPTH {
            return Err(FormulaError::TooDeep.into());
        }
        let mut copies = Vec::with_capacity(formula.nodes.len());
        for &node in &formula.nodes {
            copies.push(match node {
                Node::Operand(operand) => self.named(&formula.operands[operand], depth)?,
                Node::Number(_) => self.builder.push(node)?,
                Node::Binary(operator, left, right) => {
                    self.builder.push(Node::Binary(operator, copies[left], copies[right]))?
                }
                Node::Choice { condition, then, otherwise } => self.builder.push(Node::Choice {
                    condition: copies[condition],
                    then: copies[then],
                    otherwise: copies[otherwise],
                })?,
            });
        }
        Ok(copies[formula.root])
    }

    fn named(&mut self, name: &str, depth: usize) -> Result<NodeId, E> {
        if let Some(seen) = self.seen.get(name) {
            return seen.ok_or_else(|| FormulaError::Cycle(name.into()).into());
        }
        self.seen.insert(name.into(), None);
        let node = match (self.definition)(name)? {
            Some(formula) => self.copy(&formula, depth + 1)?,
            None => self.builder.operand(name)?,
        };
        self.seen.insert(name.into(), Some(node));
        Ok(node)
    }
}
