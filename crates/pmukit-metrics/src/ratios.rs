//! Finding the ratios in a formula. The counts within a ratio must be of the same moments, while
//! two ratios may be counted at different times, since neither grows with the time counted.

use alloc::collections::{BTreeMap, BTreeSet};
use alloc::vec::Vec;

use crate::formula::{Builder, Node, NodeId, Operator};
use crate::{Formula, FormulaError, Value};

/// A formula in which no two ratios share a count.
#[derive(Clone, Debug)]
pub struct Ratios {
    /// It has the same value as the original.
    pub formula: Formula,
    /// For each of its operands, the original's.
    pub origins: Vec<usize>,
    /// The operands that are each ratio's counts. Those that are in no ratio come last, as one.
    pub counts: Vec<Vec<usize>>,
}

impl Formula {
    /// Its smallest parts that stay the same when all counts are doubled. `known` gives constants,
    /// which decide conditionals.
    #[doc(hidden)]
    pub fn ratios(
        &self,
        is_count: &dyn Fn(usize) -> bool,
        known: &dyn Fn(usize) -> Option<f64>,
    ) -> Result<Ratios, FormulaError> {
        let nodes = self.decided(known);
        let mut is_live = alloc::vec![false; nodes.len()];
        is_live[self.root] = true;
        for (id, &node) in nodes.iter().enumerate().rev() {
            if is_live[id] {
                parts(node).for_each(|part| is_live[part] = true);
            }
        }

        let mut builder = Builder::default();
        let (mut origins, mut counts) = (Vec::new(), Vec::new());
        // A node is either open, with the power to which it has its counts, or closed and copied.
        let mut degrees = alloc::vec![None; nodes.len()];
        let mut closed = BTreeMap::new();
        for (id, &node) in nodes.iter().enumerate().filter(|&(id, _)| is_live[id]) {
            let degree = degree(node, &degrees, is_count);
            if degree.is_some_and(|degree| degree != 0) && id != self.root {
                degrees[id] = degree;
                continue;
            }
            let (mut members, mut pending) = (BTreeSet::new(), alloc::vec![id]);
            while let Some(member) = pending.pop() {
                if members.insert(member) {
                    pending.extend(parts(nodes[member]).filter(|&part| degrees[part].is_some()));
                }
            }
            let (first, mut own) = (origins.len(), BTreeMap::new());
            for member in members {
                let copy_of = |part| *own.get(&part).unwrap_or_else(|| &closed[&part]);
                let copy = match nodes[member] {
                    Node::Operand(operand) => {
                        origins.push(operand);
                        builder.namesake(&self.operands()[operand])
                    }
                    number @ Node::Number(_) => builder.push(number),
                    Node::Binary(operator, left, right) => {
                        builder.push(Node::Binary(operator, copy_of(left), copy_of(right)))
                    }
                    Node::Choice { condition, then, otherwise } => {
                        let [condition, then, otherwise] =
                            [condition, then, otherwise].map(copy_of);
                        builder.push(Node::Choice { condition, then, otherwise })
                    }
                };
                own.insert(member, copy?);
            }
            closed.insert(id, own[&id]);
            counts.extend(degree.map(|_| (first..origins.len()).collect()));
        }
        Ok(Ratios { formula: builder.finish(closed[&self.root]), origins, counts })
    }

    /// Its nodes, with a conditional that the constants decide leading only to the branch taken.
    fn decided(&self, known: impl Fn(usize) -> Option<f64>) -> Vec<Node> {
        let values =
            self.values(|operand| known(operand).map_or(Value::unsupported(), Value::exact));
        let decide = |&node: &Node| match node {
            Node::Choice { condition, then, otherwise } => {
                values[condition].number().map_or(node, |number| {
                    let taken = if number != 0.0 { then } else { otherwise };
                    Node::Choice { condition, then: taken, otherwise: taken }
                })
            }
            _ => node,
        };
        self.nodes.iter().map(decide).collect()
    }
}

fn parts(node: Node) -> impl Iterator<Item = NodeId> {
    let parts = match node {
        Node::Number(_) | Node::Operand(_) => [None; 3],
        Node::Binary(_, left, right) => [Some(left), Some(right), None],
        Node::Choice { condition, then, otherwise } => [then, otherwise, condition].map(Some),
    };
    parts.into_iter().flatten()
}

/// `None` if it has no count outside a ratio.
fn degree(node: Node, degrees: &[Option<i32>], is_count: impl Fn(usize) -> bool) -> Option<i32> {
    if let Node::Operand(operand) = node {
        return is_count(operand).then_some(1);
    }
    let first = parts(node).find_map(|part| degrees[part])?;
    let Node::Binary(operator, left, right) = node else { return Some(first) };
    let [left, right] = [left, right].map(|part| degrees[part].unwrap_or(0));
    Some(match operator {
        Operator::Multiply => left.saturating_add(right),
        Operator::Divide => left.saturating_sub(right),
        Operator::Add
        | Operator::Subtract
        | Operator::Remainder
        | Operator::Min
        | Operator::Max => first,
        _ => 0,
    })
}
