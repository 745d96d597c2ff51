//! What is known of one register and of its fields.

use alloc::string::{String, ToString};
use alloc::vec::Vec;
use core::fmt;

use pmukit_core::{Field, RegisterAddress, RegisterBits, Relation, Sharing, Width};

use crate::unit::{Form, Scale};
use crate::{Error, Quantity, Unit};

/// What a register or a field allows.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum Access {
    /// Reading and writing, or the sources do not say.
    #[default]
    ReadWrite,
    /// Only reading.
    ReadOnly,
    /// Only writing, which gives a command.
    WriteOnly,
    /// The CPU sets it, and software can only clear it.
    Sticky,
    /// The first write holds until the machine is reset.
    Once,
}

impl Access {
    pub(crate) const ALL: [Self; 5] =
        [Self::ReadWrite, Self::ReadOnly, Self::WriteOnly, Self::Sticky, Self::Once];

    /// Its name in files and in JSON.
    pub const fn as_str(self) -> &'static str {
        match self {
            Self::ReadWrite => "rw",
            Self::ReadOnly => "ro",
            Self::WriteOnly => "wo",
            Self::Sticky => "sticky",
            Self::Once => "once",
        }
    }
}

/// One register of one model. It prints as its name.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct RegisterInfo {
    /// Its name, which is its number if the catalogue does not know it.
    pub name: String,
    /// Its other names.
    pub aliases: Vec<String>,
    /// Where it is.
    pub address: RegisterAddress,
    /// Who shares it, where the sources say.
    pub sharing: Option<Sharing>,
    /// What it allows.
    pub access: Access,
    /// Its width, if it counts upwards by itself.
    pub counts: Option<Width>,
    /// Reading it may change something.
    pub has_side_effect: bool,
    /// It holds a serial number, a key or an address in the kernel.
    pub is_private: bool,
    /// Its fields, lowest first.
    pub fields: Vec<FieldInfo>,
    /// Its fields were [adopted](crate::Catalogue::adopt), and their encoder can say more of them.
    pub has_encoder: bool,
    /// Its source lists every field, so the other bits are reserved.
    pub(crate) is_complete: bool,
}

/// One field of a register.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct FieldInfo {
    /// Its name.
    pub name: String,
    /// Its bits.
    pub bits: Field,
    /// What it allows.
    pub access: Access,
    /// The bits of the register that it freezes until a reset, once it is set.
    pub locks: u64,
    /// The values that have names.
    pub values: Vec<(u64, String)>,
    /// The only [kind of core](pmukit_core::CoreType::kind) that has it, on a hybrid processor.
    pub core_kind: Option<u8>,
    pub(crate) scale: Option<Scale>,
    /// The bits of the register that must be set for it to mean anything.
    pub(crate) valid: u64,
}

/// A field's unit, for those who convert its values themselves.
#[derive(Clone, Copy, Debug, PartialEq)]
#[non_exhaustive]
pub struct Linear {
    /// The unit.
    pub unit: Unit,
    /// What 1 is worth.
    pub step: f64,
    /// What that depends on.
    pub reference: Option<(Relation, RegisterBits)>,
    /// The register's bit that must be set for the field to mean anything.
    pub valid: Option<u8>,
}

/// Whether two names are equal but for letter case and the vendors' prefixes.
pub(crate) fn is_same_name(one: &str, other: &str) -> bool {
    stem(one).eq_ignore_ascii_case(stem(other))
}

pub(crate) fn stem(name: &str) -> &str {
    strip(strip(name, "MSR_"), "IA32_")
}

pub(crate) fn strip<'a>(name: &'a str, prefix: &str) -> &'a str {
    let split = name.split_at_checked(prefix.len());
    split.filter(|(start, _)| start.eq_ignore_ascii_case(prefix)).map_or(name, |(_, rest)| rest)
}

impl RegisterInfo {
    /// A register of which only the number is known.
    pub fn unknown(address: RegisterAddress) -> Self {
        Self::new(&address.to_string(), address)
    }

    pub(crate) fn new(name: &str, address: RegisterAddress) -> Self {
        Self {
            name: name.into(),
            aliases: Vec::new(),
            address,
            sharing: None,
            access: Access::ReadWrite,
            counts: None,
            has_side_effect: false,
            is_private: false,
            fields: Vec::new(),
            has_encoder: false,
            is_complete: false,
        }
    }

    /// Whether it came from a catalogue.
    pub fn is_known(&self) -> bool {
        !self.name.starts_with("0x")
    }

    /// Its name, and then its aliases.
    pub fn names(&self) -> impl Iterator<Item = &str> {
        core::iter::once(&self.name).chain(&self.aliases).map(String::as_str)
    }

    pub(crate) fn is_called(&self, name: &str) -> bool {
        self.names().any(|known| is_same_name(known, name))
    }

    pub(crate) fn add_alias(&mut self, name: &str) {
        if !self.is_called(name) {
            self.aliases.push(name.into());
        }
    }

    /// The field called `name`, whatever its letter case and underscores.
    pub fn field(&self, name: &str) -> Result<&FieldInfo, Error> {
        self.fields.iter().find(|field| is_same_word(&field.name, name)).ok_or_else(|| {
            let suggestions = self.fields.iter().map(|field| field.name.clone()).collect();
            Error::Unknown {
                owner: self.name.clone(),
                kind: "field",
                text: name.into(),
                suggestions,
            }
        })
    }

    /// The bits that belong to no field.
    pub fn unnamed_bits(&self) -> u64 {
        self.fields.iter().fold(u64::MAX, |rest, field| rest & !field.bits.mask())
    }
}

pub(crate) fn is_same_word(one: &str, other: &str) -> bool {
    fn letters(word: &str) -> impl Iterator<Item = u8> {
        word.trim().bytes().filter(|it| !b"_-".contains(it)).map(|it| it.to_ascii_lowercase())
    }
    letters(one).eq(letters(other))
}

impl fmt::Display for RegisterInfo {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.name)
    }
}

impl FieldInfo {
    /// A field with nothing but a name and bits.
    pub fn new(name: &str, bits: Field) -> Self {
        Self {
            name: name.into(),
            bits,
            access: Access::ReadWrite,
            locks: 0,
            values: Vec::new(),
            core_kind: None,
            scale: None,
            valid: 0,
        }
    }

    /// The field that `HIGH:LOW`, or one bit's number, stands for.
    pub fn of_bits(text: &str) -> Result<Self, Error> {
        let (high, low) = text.split_once(':').unwrap_or((text, text));
        match (high.trim().parse::<u8>(), low.trim().parse::<u8>()) {
            (Ok(high @ ..64), Ok(low)) if low <= high => {
                Ok(Self::new(text, Field::bits("the field", high, low)))
            }
            _ => Err(Error::Invalid(
                "expected bits from 63 to 0, the higher first, as in 47:0".into(),
            )),
        }
    }

    /// The unit of its quantities.
    pub fn unit(&self) -> Option<Unit> {
        self.scale.as_ref().map(|scale| scale.unit)
    }

    /// The register that its quantities depend on, such as RAPL's units.
    pub fn depends_on(&self) -> Option<RegisterAddress> {
        Some(self.scale.as_ref()?.reference?.address)
    }

    /// How its bits become a quantity, if that is by steps of one size.
    pub fn linear(&self) -> Option<Linear> {
        let scale = self.scale.as_ref().filter(|scale| scale.form == Form::Linear)?;
        let reference =
            scale.reference.map(|it| (it.relation, RegisterBits::new(it.address, it.bits)));
        Some(Linear {
            unit: scale.unit,
            step: scale.step,
            reference,
            valid: self.valid.checked_ilog2().map(|bit| bit as u8),
        })
    }

    /// The name of its value in `register`.
    pub fn value_name(&self, register: u64) -> Option<&str> {
        let value = self.bits.get(register);
        self.values.iter().find(|(known, _)| *known == value).map(|(_, name)| name.as_str())
    }

    /// Its value in `register`, in its unit. `read` gives the same CPU's other registers.
    pub fn quantity(
        &self,
        register: u64,
        read: impl FnOnce(RegisterAddress) -> Option<u64>,
    ) -> Option<Quantity> {
        let scale = self.scale.as_ref().filter(|_| register & self.valid == self.valid)?;
        scale.quantity(self.bits.get(register), self.depends_on().and_then(read))
    }
}
