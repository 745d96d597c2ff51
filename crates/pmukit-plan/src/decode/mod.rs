//! From a register's value to its fields, and to the names of the events that it selects.
//!
//! ```
//! use pmukit_plan::Target;
//!
//! let core2 = Target::named("core2")?;
//! let decoding = core2.decode(core2.register("0x186")?, 0x4300c5);
//! assert_eq!(decoding.register.to_string(), "IA32_PERFEVTSEL0");
//! assert!(decoding.events[0].names[0].to_uppercase().contains("MISPRED"));
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```

#[cfg(feature = "registers")]
mod catalogue;
mod naming;
#[cfg(test)]
mod tests;

use alloc::borrow::ToOwned;
use alloc::string::{String, ToString};
use alloc::vec::Vec;
use alloc::{format, vec};
pub use pmukit_core::DecodedField;

use pmukit_core::{
    BadNumber, Counter, Decoded, Order, Register, RegisterAddress, Request, read_number,
};

use crate::spelling::slips;
use crate::{Core, Encoder, Target};

const SUGGESTIONS: usize = 3;

/// A register's value, taken apart.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Decoding {
    /// The register.
    pub register: Register,
    /// Its whole value.
    pub value: u64,
    /// The fields that this CPU has there, lowest first.
    pub fields: Vec<DecodedField>,
    /// The set bits that belong to no field: reserved ones, or ones that pmukit does not describe.
    pub unknown_bits: u64,
    /// The events that the value selects. On a hybrid CPU, those of each type of core.
    pub events: Vec<NamedEvent>,
}

/// An event that a register selects.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct NamedEvent {
    /// The position of its core among the target's.
    pub core: usize,
    /// The counter that counts it, where the register tells.
    pub counter: Option<Counter>,
    /// The names that fit it, the best first, as [`Core::name_of`] spells them.
    pub names: Vec<String>,
    /// As much of the event as the register holds.
    pub request: Request,
}

/// Text that names no register, or is no value.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum DecodeError {
    /// The target has no such register.
    #[error("{cpu} has no counter register `{text}`")]
    #[non_exhaustive]
    UnknownRegister {
        /// The target's name.
        cpu: String,
        /// What was typed.
        text: String,
        /// What may have been meant.
        suggestions: Vec<String>,
    },
    /// The target is an Arm CPU, or a table alone.
    #[error("the registers of {0} are not known; only those of x86 and POWER CPUs are")]
    NoRegisters(String),
    /// The text is no number.
    #[error("`{0}` is not a number; write hexadecimal with 0x, as in 0x4300c0")]
    NotANumber(String),
    /// The number needs more than 64 bits.
    #[error("`{0}` does not fit in a register's 64 bits")]
    TooLarge(String),
}

/// Reads a register's value or number: decimal, `0x4300c0`, `4300C0H` as in the manuals, or `0b101`.
/// Underscores may part the digits.
pub fn parse_value(text: &str) -> Result<u64, DecodeError> {
    read_number(text).map_err(|why| match why {
        BadNumber::Malformed => DecodeError::NotANumber(text.to_owned()),
        BadNumber::TooLarge => DecodeError::TooLarge(text.to_owned()),
    })
}

impl Target {
    /// Every register that [`Target::decode`] knows for this CPU, by address.
    pub fn registers(&self) -> Vec<Register> {
        let mut registers: Vec<_> = self.cores().iter().flat_map(registers_of).collect();
        registers.order_by_key(|register| register.address());
        registers.dedup();
        registers
    }

    /// The register with this name, in any letter case, or with this number.
    pub fn register(&self, text: &str) -> Result<Register, DecodeError> {
        let text = text.trim();
        let named = self.cores().iter().find_map(|core| match &core.encoder {
            Encoder::X86(pmu) => pmu.register_named(text),
            Encoder::Power(pmu) => pmu.register_named(text),
            _ => None,
        });
        let registers = self.registers();
        let numbered = |text: &str| {
            let address = RegisterAddress(parse_value(text).ok()?.try_into().ok()?);
            registers.iter().copied().find(|register| register.address() == address)
        };
        if let Some(register) = named.or_else(|| numbered(text)) {
            return Ok(register);
        }
        if registers.is_empty() {
            return Err(DecodeError::NoRegisters(self.name().to_owned()));
        }
        let suggestions = match numbered(&format!("0x{text}")) {
            Some(register) => vec![register.address().to_string()],
            None => similar_names(text, &registers),
        };
        let (cpu, text) = (self.name().to_owned(), text.to_owned());
        Err(DecodeError::UnknownRegister { cpu, text, suggestions })
    }

    /// Takes `value` apart as the contents of `register`, and names the events that it selects.
    pub fn decode(&self, register: Register, value: u64) -> Decoding {
        let mut fullest = Decoded::new(register, value);
        let mut events: Vec<NamedEvent> = Vec::new();
        for (position, core) in self.cores().iter().enumerate() {
            let decoded = match &core.encoder {
                Encoder::X86(pmu) => pmu.decode(register, value),
                Encoder::Power(pmu) => pmu.decode(register, value, &core.table),
                _ => continue,
            };
            for event in &decoded.events {
                let (counter, request) = (event.counter, event.request);
                let names = naming::names(&core.table, &request, counter);
                // One value can leave a counter several events, which other registers tell apart.
                match events
                    .iter_mut()
                    .find(|known| (known.core, known.counter) == (position, counter))
                {
                    Some(known) => {
                        if known.names.is_empty() && !names.is_empty() {
                            known.request = request;
                        }
                        known.names.extend(names);
                    }
                    None => events.push(NamedEvent { core: position, counter, names, request }),
                }
            }
            if decoded.fields.len() > fullest.fields.len() {
                fullest = decoded;
            }
        }
        let unknown_bits = fullest.unknown_bits();
        Decoding { register, value, fields: fullest.fields, unknown_bits, events }
    }
}

impl Core {
    /// The name of the table's event that `request` selects, if there is one.
    ///
    /// Where no row fits exactly, it is spelt as libpfm would: with several masks, as in
    /// `L2_RQSTS:MISS:HIT`, and with the modifiers that the row lacks, as in `UOPS_ISSUED.ANY:c=2`.
    pub fn name_of(&self, request: &Request) -> Option<String> {
        naming::names(&self.table, request, None).into_iter().next()
    }
}

fn registers_of(core: &Core) -> Vec<Register> {
    match &core.encoder {
        Encoder::X86(pmu) => pmu.all_registers(),
        Encoder::Power(pmu) => pmu.all_registers().collect(),
        _ => Vec::new(),
    }
}

/// The names that contain `text`, or else those within two edits of it.
fn similar_names(text: &str, registers: &[Register]) -> Vec<String> {
    let typed = text.to_ascii_uppercase();
    let names = || registers.iter().map(Register::to_string);
    let mut similar: Vec<_> = names().filter(|name| name.contains(&typed)).collect();
    if similar.is_empty() && typed.len() < 64 {
        let distance = |name: &String| {
            let forms =
                [name.as_str(), name.trim_start_matches("IA32_").trim_start_matches("MSR_")];
            forms.map(|form| slips(form, &typed)).into_iter().min()
        };
        similar.extend(names().filter(|name| distance(name) <= Some(2)));
        similar.order_by_key(distance);
    }
    similar.dedup();
    similar.truncate(SUGGESTIONS);
    similar
}
