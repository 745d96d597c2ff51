//! From `REGISTER.FIELD=VALUE` or a setting to bits, and the reasons not to write them.

use alloc::format;
use alloc::string::{String, ToString};
use alloc::vec::Vec;
use core::fmt;

use pmukit_core::{Field, RegisterAddress};

use crate::register::is_same_word;
use crate::{Access, Basis, Catalogue, Error, FieldInfo, RegisterInfo, Unit, parse_number};

#[derive(Clone, Copy, Debug, PartialEq)]
enum Amount {
    Bits(u64),
    /// In the field's unit.
    Measure(f64),
}

/// A new value for a register or for one field. It prints as that place's name.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct Change {
    /// The register.
    pub register: RegisterInfo,
    /// The field, unless the whole register is meant.
    pub field: Option<FieldInfo>,
    amount: Amount,
}

/// A reason not to make a write.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum Objection {
    /// It would change this read-only register or field.
    #[error("{0} is read-only")]
    ReadOnly(String),
    /// It would change these bits of this register, which belong to no field.
    #[error("bits {1:#x} of {0} are reserved, as far as the catalogue knows")]
    Reserved(String, u64),
    /// The register is locked by this field.
    #[error("{0} is locked until the next reset, since its {1} is set")]
    Locked(String, String),
    /// This place could not be put back, for this reason.
    #[error("a write to {0} cannot be undone: {1}")]
    Irreversible(String, &'static str),
}

impl Catalogue {
    /// The register, and the field, of `REGISTER`, `REGISTER.FIELD` or `REGISTER.HIGH:LOW`.
    pub fn place(&self, text: &str) -> Result<(RegisterInfo, Option<FieldInfo>), Error> {
        let (register, field) = text.split_once('.').map_or((text, None), |it| (it.0, Some(it.1)));
        let register = self.find(register)?.into_owned();
        let field = field.map(|field| register.field_or_bits(field)).transpose()?;
        Ok((register, field))
    }

    /// What `PLACE=VALUE` or `SETTING=VALUE` asks for.
    pub fn changes(&self, text: &str) -> Result<Vec<Change>, Error> {
        let Some((name, value)) = text.split_once('=') else {
            return Err(Error::Invalid(format!(
                "`{}` has no value; write REGISTER=VALUE, REGISTER.FIELD=VALUE or, say, prefetch=off",
                text.escape_debug()
            )));
        };
        let Some(setting) = self.setting(name) else {
            let (register, field) = self.place(name).map_err(|error| match error {
                Error::Unknown { kind: "register", text, .. } => {
                    self.unknown("setting or register", &text)
                }
                other => other,
            })?;
            return Ok(alloc::vec![Change::new(register, field, value)?]);
        };
        setting.parts.iter().map(|part| self.change_of_part(part, value)).collect()
    }

    fn change_of_part(&self, part: &str, value: &str) -> Result<Change, Error> {
        let (place, value) = part.split_once('=').unwrap_or((part, value));
        let (register, field) = self.place(place.trim_start_matches('!'))?;
        let value = value.trim();
        let is_bare = parse_number(value).is_ok() || value.parse::<f64>().is_ok();
        let unit = field.as_ref().and_then(FieldInfo::unit);
        if let Some(symbol) = unit.filter(|_| is_bare && !part.contains('=')).map(Unit::symbol) {
            let or = if symbol == "MHz" { format!(" or {value}GHz") } else { "".into() };
            let message = format!("`{value}` needs a unit, as in {value}{symbol}{or}");
            return Err(Error::Invalid(message));
        }
        let mut change = Change::new(register, field, value)?;
        if let (Amount::Bits(bits), true) = (&mut change.amount, place.starts_with('!')) {
            *bits ^= 1;
        }
        Ok(change)
    }
}

impl RegisterInfo {
    /// The field with this name, or at `HIGH:LOW`.
    pub fn field_or_bits(&self, text: &str) -> Result<FieldInfo, Error> {
        if !text.trim().starts_with(|it: char| it.is_ascii_digit()) {
            return self.field(text).cloned();
        }
        let bare = FieldInfo::of_bits(text.trim())?;
        let named = self.fields.iter().find(|field| field.bits.mask() == bare.bits.mask());
        Ok(named.cloned().unwrap_or(bare))
    }
}

impl Change {
    /// `value` is a number, one of the field's names for a value, an amount such as `45W`, or `on` or
    /// `off` for a single bit.
    pub fn new(
        register: RegisterInfo,
        field: Option<FieldInfo>,
        value: &str,
    ) -> Result<Self, Error> {
        let mut change = Self { register, field, amount: Amount::Bits(0) };
        change.amount = change.parse(value.trim())?;
        match change.amount {
            Amount::Bits(bits) if bits > change.place().max() => Err(Error::Invalid(format!(
                "{bits:#x} is too large for {change}, which holds at most {:#x}",
                change.place().max()
            ))),
            _ => Ok(change),
        }
    }

    fn parse(&self, text: &str) -> Result<Amount, Error> {
        let (number, Some(field)) = (parse_number(text), &self.field) else {
            return parse_number(text).map(Amount::Bits);
        };
        let switch = [(0, "off"), (1, "on")].into_iter().filter(|_| field.bits.max() == 1);
        let names = field.values.iter().map(|(value, name)| (*value, name.as_str())).chain(switch);
        let named = names.clone().find(|(_, name)| is_same_word(name, text));
        match (number, named, Unit::parse_amount(text)) {
            (_, Some((bits, _)), _) | (Ok(bits), ..) => Ok(Amount::Bits(bits)),
            (.., Some((amount, unit))) if field.unit() == Some(unit) => Ok(Amount::Measure(amount)),
            (Err(error), ..) => {
                let mut forms: Vec<_> = names.map(|(_, name)| name.to_string()).collect();
                forms.extend(field.unit().map(|unit| format!("an amount in {}", unit.symbol())));
                if forms.is_empty() {
                    return Err(error);
                }
                let (forms, text) = (forms.join(", "), text.escape_debug());
                Err(Error::Invalid(format!(
                    "{self} takes {forms} or a whole number, and not `{text}`"
                )))
            }
        }
    }

    fn place(&self) -> Field {
        self.field.as_ref().map_or(Field::bits("a register", 63, 0), |field| field.bits)
    }

    /// The bits that it gives a value.
    pub fn mask(&self) -> u64 {
        self.place().mask()
    }

    /// Their value, in place. An amount becomes the nearest that the field can hold, for which `read`
    /// gives the same CPU's units register.
    pub fn bits(&self, read: impl FnOnce(RegisterAddress) -> Option<u64>) -> Result<u64, Error> {
        let scale = self.field.as_ref().and_then(|field| field.scale.as_ref());
        let (amount, scale) = match (self.amount, scale) {
            (Amount::Measure(amount), Some(scale)) => (amount, scale),
            (Amount::Measure(_), None) => return Ok(0),
            (Amount::Bits(bits), _) => return Ok(bits << self.place().low()),
        };
        let other = scale.reference.and_then(|reference| read(reference.address));
        let is_known = scale.quantity(0, other).is_some_and(|it| it.basis == Basis::Known);
        let worth = |bits| scale.quantity(bits, other).map(|it| it.value);
        match scale.nearest(amount, self.place().max(), other) {
            Ok(0) if is_known && amount > 0.0 && worth(0) == Some(0.0) => {
                let (step, symbol) = (worth(1).unwrap_or_default(), scale.unit.symbol());
                Err(Error::Invalid(format!(
                    "{self} has steps of {step} {symbol}, so {amount} {symbol} would become 0"
                )))
            }
            Ok(bits) if is_known => Ok(bits << self.place().low()),
            Err([Some(low), Some(high)]) if is_known => Err(Error::Invalid(format!(
                "{self} holds from {low} to {high}, and not {amount} {}",
                scale.unit.symbol()
            ))),
            _ => Err(Error::Invalid(format!(
                "the units of {self} cannot be read; give its bits as a number"
            ))),
        }
    }

    /// Why the register should not go from `old` to `new`, the gravest reason first. With `to_undo`,
    /// a write that does no lasting harm but cannot be taken back is one too.
    pub fn objection(&self, old: u64, new: u64, to_undo: bool) -> Option<Objection> {
        let (register, changed) = (&self.register, (old ^ new) & self.mask());
        let name = |field: &FieldInfo| format!("{register}.{}", field.name);
        let touched = || register.fields.iter().filter(|field| field.bits.mask() & changed != 0);
        let irreversible = |name, why| Some(Objection::Irreversible(name, why));
        if let Some(lock) =
            register.fields.iter().find(|it| it.bits.get(old) != 0 && it.locks & changed != 0)
        {
            return Some(Objection::Locked(register.name.clone(), lock.name.clone()));
        }
        for field in touched() {
            match field.access {
                _ if field.locks != 0 => {
                    return irreversible(name(field), "it locks until the next reset");
                }
                Access::Once => return irreversible(name(field), "it holds until the next reset"),
                Access::Sticky if to_undo => {
                    return irreversible(name(field), "only the CPU can set it");
                }
                _ => {}
            }
        }
        if to_undo && register.access == Access::WriteOnly {
            return irreversible(register.name.clone(), "it gives a command");
        } else if register.access == Access::ReadOnly {
            return Some(Objection::ReadOnly(register.name.clone()));
        } else if to_undo && register.counts.is_some() {
            return irreversible(register.name.clone(), "it counts by itself");
        }
        let mut aimed_at = touched().chain(&self.field);
        if let Some(field) = aimed_at.find(|field| field.access == Access::ReadOnly) {
            return Some(Objection::ReadOnly(name(field)));
        }
        let reserved = changed & register.unnamed_bits();
        (register.is_complete && reserved != 0)
            .then(|| Objection::Reserved(register.name.clone(), reserved))
    }
}

impl fmt::Display for Change {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}", self.register)?;
        self.field.iter().try_for_each(|field| write!(f, ".{}", field.name))
    }
}
