//! The infix and postfix grammars.

use alloc::format;
use alloc::vec::Vec;

use crate::formula::{Builder, Node, NodeId, Operator};
use crate::tokens::{Token, Tokens, number};
use crate::{Dialect, Formula, FormulaError, MAX_DEPTH};

/// Linux's questions about the machine. Each call is one operand, spelt `function(argument)`.
const QUESTIONS: [&str; 3] = ["has_event", "source_count", "strcmp_cpuid_str"];

/// An operator and how tightly it binds. Unlike Python's, `&` and `|` bind less than comparisons,
/// which is what both perf and Intel's thresholds mean.
fn operator(sign: &str) -> Option<(Operator, u8)> {
    Some(match sign {
        "|" | "||" => (Operator::Or, 0),
        "^" => (Operator::Xor, 1),
        "&" | "&&" => (Operator::And, 2),
        "<" => (Operator::Less, 3),
        "<=" => (Operator::LessOrEqual, 3),
        ">" => (Operator::Greater, 3),
        ">=" => (Operator::GreaterOrEqual, 3),
        "==" => (Operator::Equal, 3),
        "!=" => (Operator::Unequal, 3),
        "+" => (Operator::Add, 4),
        "-" => (Operator::Subtract, 4),
        "*" => (Operator::Multiply, 5),
        "/" => (Operator::Divide, 5),
        "%" => (Operator::Remainder, 5),
        _ => return None,
    })
}

pub(crate) fn infix(text: &str, dialect: Dialect) -> Result<Formula, FormulaError> {
    let tokens = Tokens::new(text, dialect)?;
    let mut parser = Parser { tokens, dialect, builder: Builder::default() };
    let root = parser.expression(0)?;
    if parser.tokens.current != Token::End {
        return Err(parser.tokens.expected("an operator"));
    }
    Ok(parser.builder.finish(root))
}

struct Parser<'a> {
    tokens: Tokens<'a>,
    dialect: Dialect,
    builder: Builder,
}

impl Parser<'_> {
    fn takes(&mut self, word: &str) -> Result<bool, FormulaError> {
        let is_next = self.tokens.spelling() == word;
        if is_next {
            self.tokens.advance()?;
        }
        Ok(is_next)
    }

    fn needs(&mut self, word: &str, expected: &'static str) -> Result<(), FormulaError> {
        if self.takes(word)? { Ok(()) } else { Err(self.tokens.expected(expected)) }
    }

    fn expression(&mut self, depth: usize) -> Result<NodeId, FormulaError> {
        let then = self.binary(0, depth)?;
        if !self.takes("if")? {
            return Ok(then);
        }
        let condition = self.binary(0, depth)?;
        self.needs("else", "`else`")?;
        let otherwise = self.expression(depth + 1)?;
        self.builder.push(Node::Choice { condition, then, otherwise })
    }

    fn binary(&mut self, loosest: u8, depth: usize) -> Result<NodeId, FormulaError> {
        let mut left = self.primary(depth)?;
        while let Token::Sign(sign) = self.tokens.current
            && let Some((operator, binding)) = operator(sign)
            && binding >= loosest
        {
            // In LIKWID's and PAPI's formulas these would mean something else, or nothing.
            if binding < 4 && matches!(self.dialect, Dialect::Likwid | Dialect::PapiInfix) {
                return Err(self.tokens.expected("one of `+ - * / %`"));
            }
            self.tokens.advance()?;
            let right = self.binary(binding + 1, depth)?;
            left = self.builder.push(Node::Binary(operator, left, right))?;
        }
        Ok(left)
    }

    fn primary(&mut self, depth: usize) -> Result<NodeId, FormulaError> {
        if depth > MAX_DEPTH {
            return Err(FormulaError::TooDeep);
        }
        let misplaced = self.tokens.expected("a number, a name or `(`");
        match self.tokens.advance()? {
            Token::Number(value) => self.builder.push(Node::Number(value)),
            Token::Sign("+") => self.primary(depth + 1),
            Token::Sign("-") => {
                let zero = self.builder.push(Node::Number(0.0))?;
                let negated = self.primary(depth + 1)?;
                self.builder.push(Node::Binary(Operator::Subtract, zero, negated))
            }
            Token::Sign("(") => {
                let inner = self.expression(depth + 1)?;
                self.needs(")", "`)`")?;
                Ok(inner)
            }
            Token::Name(name) if name == "if" || name == "else" => Err(misplaced),
            Token::Name(name) if self.tokens.current == Token::Sign("(") => self.call(&name, depth),
            Token::Name(name) => self.builder.operand(&name),
            _ => Err(misplaced),
        }
    }

    fn call(&mut self, function: &str, depth: usize) -> Result<NodeId, FormulaError> {
        let operator = match &*function.to_ascii_lowercase() {
            "min" => Operator::Min,
            "max" => Operator::Max,
            // perf makes this 0 for a divisor of 0, which would pass for a measurement.
            "d_ratio" => Operator::Divide,
            question if QUESTIONS.contains(&question) => return self.question(question),
            _ => return Err(self.tokens.expected("`min`, `max` or `d_ratio` before `(`")),
        };
        self.tokens.advance()?;
        let left = self.expression(depth + 1)?;
        self.needs(",", "`,`")?;
        let right = self.expression(depth + 1)?;
        self.needs(")", "`)`")?;
        self.builder.push(Node::Binary(operator, left, right))
    }

    fn question(&mut self, function: &str) -> Result<NodeId, FormulaError> {
        self.tokens.advance()?;
        let operand = match &self.tokens.current {
            Token::Name(name) => format!("{function}({name})"),
            Token::Number(_) => format!("{function}({})", self.tokens.spelling()),
            _ => return Err(self.tokens.expected("a name")),
        };
        self.tokens.advance()?;
        self.needs(")", "`)`")?;
        self.builder.operand(&operand)
    }
}

pub(crate) fn postfix(text: &str) -> Result<Formula, FormulaError> {
    let mut builder = Builder::default();
    let mut stack = Vec::new();
    let mut start = 0;
    for field in text.split('|') {
        let span = start..start + field.len();
        start = span.end + 1;
        let wrong = |expected| FormulaError::Syntax { expected, span: span.clone() };
        let is_index = |digits: &str| digits.parse::<u16>().is_ok();
        let word = field.trim();
        let node = match (operator(word), number(word)) {
            _ if word.is_empty() => continue,
            _ if word == "#" || word.strip_prefix('N').is_some_and(is_index) => {
                builder.operand(word)?
            }
            (Some((operator, 4..)), _) => {
                let operands = stack.pop().zip(stack.pop());
                let (right, left) = operands.ok_or_else(|| wrong("another operand"))?;
                builder.push(Node::Binary(operator, left, right))?
            }
            (_, Some((value, length))) if length == word.len() && value.is_finite() => {
                builder.push(Node::Number(value))?
            }
            _ => return Err(wrong("`N0`, `#`, a number or one of `+ - * /`")),
        };
        stack.push(node);
        if stack.len() > MAX_DEPTH {
            return Err(FormulaError::TooDeep);
        }
    }
    let span = text.len()..text.len();
    match stack[..] {
        [root] => Ok(builder.finish(root)),
        [] => Err(FormulaError::Syntax { expected: "an operand", span }),
        _ => Err(FormulaError::Syntax { expected: "an operator", span }),
    }
}
