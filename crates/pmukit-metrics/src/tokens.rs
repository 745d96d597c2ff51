//! The words of an infix formula. The dialects differ only in what a name may hold.

use alloc::borrow::Cow;
use alloc::string::String;
use core::ops::Range;

use crate::{Dialect, FormulaError};

/// Longer ones first.
const SIGNS: [&str; 19] = [
    "&&", "||", "<=", ">=", "==", "!=", "<", ">", "&", "|", "^", "+", "-", "*", "/", "%", "(", ")",
    ",",
];

#[derive(Clone, Debug, PartialEq)]
pub(crate) enum Token<'a> {
    Number(f64),
    Name(Cow<'a, str>),
    Sign(&'static str),
    End,
}

pub(crate) struct Tokens<'a> {
    text: &'a str,
    dialect: Dialect,
    pub(crate) current: Token<'a>,
    span: Range<usize>,
}

impl<'a> Tokens<'a> {
    pub(crate) fn new(text: &'a str, dialect: Dialect) -> Result<Self, FormulaError> {
        let mut tokens = Self { text, dialect, current: Token::End, span: 0..0 };
        tokens.advance()?;
        Ok(tokens)
    }

    /// An error at the current token.
    pub(crate) fn expected(&self, expected: &'static str) -> FormulaError {
        FormulaError::Syntax { expected, span: self.span.clone() }
    }

    /// The current token as it was written.
    pub(crate) fn spelling(&self) -> &'a str {
        &self.text[self.span.clone()]
    }

    /// Moves on, and gives the token that was current.
    pub(crate) fn advance(&mut self) -> Result<Token<'a>, FormulaError> {
        let rest = self.text[self.span.end..].trim_start();
        let start = self.text.len() - rest.len();
        let Some((token, length)) = self.first_of(rest) else {
            self.span = start..start + rest.chars().next().map_or(0, char::len_utf8);
            return Err(self.expected("a number, a name or an operator"));
        };
        self.span = start..start + length;
        Ok(core::mem::replace(&mut self.current, token))
    }

    fn first_of(&self, rest: &'a str) -> Option<(Token<'a>, usize)> {
        if rest.is_empty() {
            return Some((Token::End, 0));
        }
        // Some of Intel's files have a space inside these.
        for (written, sign) in [("> =", ">="), ("< =", "<=")] {
            if rest.starts_with(written) {
                return Some((Token::Sign(sign), written.len()));
            }
        }
        if let Some(sign) = SIGNS.into_iter().find(|sign| rest.starts_with(sign)) {
            return Some((Token::Sign(sign), sign.len()));
        }
        let name = &rest[..self.name_length(rest)];
        match number(rest) {
            // A name can start with digits, as `64bit_MMX_uop` does.
            Some((value, length)) if length >= name.len() => {
                value.is_finite().then_some((Token::Number(value), length))
            }
            _ if name.is_empty() => None,
            _ if self.dialect == Dialect::Linux => {
                Some((Token::Name(unescape(name).into()), name.len()))
            }
            _ => Some((Token::Name(name.into()), name.len())),
        }
    }

    fn name_length(&self, rest: &str) -> usize {
        let mut escaped = false;
        let ends = |c: char| {
            let plain = c.is_ascii_alphanumeric() || "_.#".contains(c);
            !match self.dialect {
                Dialect::Native => !c.is_whitespace() && !"(),".contains(c),
                Dialect::Intel => plain || "[]".contains(c),
                Dialect::Likwid => plain || ":=".contains(c),
                Dialect::Linux => {
                    let was_escaped = escaped;
                    escaped = !escaped && c == '\\';
                    plain || was_escaped || "\\@:?".contains(c)
                }
                Dialect::PapiInfix | Dialect::PapiPostfix => plain,
            }
        };
        let length = rest.find(ends).unwrap_or(rest.len());
        // The names in Intel's thresholds end with their unit.
        let has_unit = self.dialect == Dialect::Intel && rest[length..].starts_with("(%)");
        length + if has_unit { "(%)".len() } else { 0 }
    }
}

fn unescape(name: &str) -> String {
    let mut plain = String::new();
    let mut chars = name.chars();
    while let Some(c) = chars.next() {
        plain.push(match c {
            '\\' => chars.next().unwrap_or(c),
            '@' => '/',
            _ => c,
        });
    }
    plain
}

/// The number with which `text` starts, and its length.
pub(crate) fn number(text: &str) -> Option<(f64, usize)> {
    let end_of = |from: usize, belongs: fn(char) -> bool| {
        text[from..].find(|c| !belongs(c)).map_or(text.len(), |length| from + length)
    };
    if text.starts_with("0x") || text.starts_with("0X") {
        let end = end_of(2, |c| c.is_ascii_hexdigit());
        return Some((u64::from_str_radix(&text[2..end], 16).ok()? as f64, end));
    }
    let mut end = end_of(0, |c| c.is_ascii_digit() || c == '.');
    if end > 0 && text[end..].starts_with(['e', 'E']) {
        let digits = end + 1 + usize::from(text[end + 1..].starts_with(['+', '-']));
        end = end_of(digits, |c| c.is_ascii_digit());
    }
    Some((text[..end].parse().ok()?, end))
}
