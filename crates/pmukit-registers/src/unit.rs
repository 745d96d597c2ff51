//! Between a field's bits and watts, seconds or degrees.

use core::fmt;

use pmukit_core::{Field, RegisterAddress, Relation};

/// What a quantity is measured in.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Unit {
    /// Power.
    Watts,
    /// Energy.
    Joules,
    /// Time.
    Seconds,
    /// Temperature.
    Celsius,
    /// Frequency.
    Megahertz,
    /// Voltage.
    Volts,
}

const SYMBOLS: [(&str, Unit, f64); 14] = [
    ("W", Unit::Watts, 1.0),
    ("mW", Unit::Watts, 1e-3),
    ("kW", Unit::Watts, 1e3),
    ("J", Unit::Joules, 1.0),
    ("s", Unit::Seconds, 1.0),
    ("ms", Unit::Seconds, 1e-3),
    ("us", Unit::Seconds, 1e-6),
    ("µs", Unit::Seconds, 1e-6),
    ("°C", Unit::Celsius, 1.0),
    ("C", Unit::Celsius, 1.0),
    ("MHz", Unit::Megahertz, 1.0),
    ("GHz", Unit::Megahertz, 1e3),
    ("V", Unit::Volts, 1.0),
    ("mV", Unit::Volts, 1e-3),
];

impl Unit {
    /// Its symbol.
    pub fn symbol(self) -> &'static str {
        SYMBOLS.iter().find(|row| row.1 == self).map_or("", |row| row.0)
    }

    /// Reads `45W` or `2.4 GHz` as a number of the plain unit.
    pub(crate) fn parse_amount(text: &str) -> Option<(f64, Self)> {
        let (number, symbol) =
            text.split_at(text.find(|it: char| it.is_alphabetic() || it == '°')?);
        let &(_, unit, worth) = SYMBOLS.iter().find(|row| row.0.eq_ignore_ascii_case(symbol))?;
        let number: f64 = number.trim().parse().ok()?;
        Some((number * worth, unit)).filter(|(amount, _)| amount.is_finite())
    }
}

/// What a quantity rests on.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Basis {
    /// Only values that were read.
    Known,
    /// The usual contents of this register, since its real ones were not to be had.
    Assumed(RegisterAddress),
    /// Nothing was known of this register, so the quantity is the distance below what it holds.
    Below(RegisterAddress),
}

/// A field's value in its unit. It prints with its basis.
#[derive(Clone, Copy, Debug, PartialEq)]
#[non_exhaustive]
pub struct Quantity {
    /// The number.
    pub value: f64,
    /// Its unit.
    pub unit: Unit,
    /// What it rests on.
    pub basis: Basis,
}

impl fmt::Display for Quantity {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let decimals = if self.value < 0.1 { 9 } else { 3 };
        let digits = alloc::format!("{:.decimals$}", self.value);
        write!(f, "{} {}", digits.trim_end_matches('0').trim_end_matches('.'), self.unit.symbol())?;
        match self.basis {
            Basis::Known => Ok(()),
            Basis::Assumed(address) => write!(f, " if {address} holds the usual units"),
            Basis::Below(address) => write!(f, " below the limit in {address}"),
        }
    }
}

/// How a field's bits become a number of steps.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Form {
    Linear,
    /// RAPL's time windows: 2^(bits 4:0) × (1 + bits 6:5 / 4).
    Window,
    /// 2^-n.
    Halvings,
    /// 2^n.
    Doublings,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) struct Reference {
    pub(crate) relation: Relation,
    pub(crate) address: RegisterAddress,
    pub(crate) bits: Field,
    pub(crate) usual: Option<u64>,
}

#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Scale {
    pub(crate) unit: Unit,
    pub(crate) step: f64,
    pub(crate) form: Form,
    pub(crate) reference: Option<Reference>,
}

fn power_of_two(exponent: u64) -> f64 {
    (1_u128 << exponent.min(127)) as f64
}

impl Scale {
    /// `other` is the whole register that it refers to. Hypervisors answer 0 for what they lack.
    pub(crate) fn quantity(&self, raw: u64, other: Option<u64>) -> Option<Quantity> {
        let value = self.step
            * match self.form {
                Form::Linear => raw as f64,
                Form::Window => power_of_two(raw & 0x1f) * (1.0 + (raw >> 5 & 3) as f64 / 4.0),
                Form::Halvings => 1.0 / power_of_two(raw),
                Form::Doublings => power_of_two(raw),
            };
        let quantity = |value, basis| Some(Quantity { value, unit: self.unit, basis });
        let Some(Reference { relation, address, bits, usual }) = self.reference else {
            return quantity(value, Basis::Known);
        };
        let (other, basis) = match other.filter(|&other| other != 0) {
            Some(other) => (bits.get(other), Basis::Known),
            None if relation == Relation::Below => return quantity(value, Basis::Below(address)),
            None => (usual?, Basis::Assumed(address)),
        };
        match relation {
            Relation::Halved => quantity(value / power_of_two(other), basis),
            Relation::Doubled => quantity(value * power_of_two(other), basis),
            Relation::Below => quantity(other as f64 - value, basis),
        }
    }

    /// The bits, up to `max`, that come nearest to `amount`. Otherwise the range that they cover.
    pub(crate) fn nearest(
        &self,
        amount: f64,
        max: u64,
        other: Option<u64>,
    ) -> Result<u64, [Option<Quantity>; 2]> {
        let worth = |raw| self.quantity(raw, other).map_or(f64::NAN, |it| it.value);
        let (low, high) = if worth(0) <= worth(max) { (0, max) } else { (max, 0) };
        if !(worth(low)..=worth(high)).contains(&amount) {
            return Err([low, high].map(|raw| self.quantity(raw, other)));
        }
        let distance = |raw: &u64| (worth(*raw) - amount).abs();
        Ok(match self.form {
            Form::Linear => (((amount - worth(0)) / (worth(1) - worth(0)) + 0.5) as u64).min(max),
            _ => (0..=max.min(127)).min_by(|a, b| distance(a).total_cmp(&distance(b))).unwrap_or(0),
        })
    }
}
