//! Where a PMU's terms go in `config`: by the kernel's description, or by the family's standard.

use alloc::string::String;
use alloc::vec::Vec;

use pmukit_core::kernel::{KernelPmu, TermError};
use pmukit_core::{Family, Field, PerfEncoding};
use pmukit_events::strings::Term;

use super::{EventError, EventErrorKind as Kind};
use crate::{arm, spelling};

const SELECTOR: &[Field] = &[
    Field::bits("event", 7, 0),
    Field::bits("umask", 15, 8),
    Field::bit("edge", 18),
    Field::bit("pc", 19),
    Field::bit("inv", 23),
    Field::bits("cmask", 31, 24),
];
// A name that comes twice is a split field, its low bits first.
const AMD: &[Field] = &[Field::bits("event", 35, 32)];
const INTEL: &[Field] = &[
    Field::bits("umask", 47, 40),
    Field::bit("any", 21),
    Field::bit("in_tx", 32),
    Field::bit("in_tx_cp", 33),
    Field::bit("eq", 36),
];
const INTEL_CONFIG1: &[Field] = &[
    Field::bits("offcore_rsp", 63, 0),
    Field::bits("ldlat", 15, 0),
    Field::bits("frontend", 23, 0),
];
const NETBURST: &[Field] =
    &[Field::bits("cccr", 31, 0), Field::bits("escr", 62, 32), Field::bit("ht", 63)];
const WHOLE_CODE: &[Field] = &[Field::bits("event", 63, 0)];

const WORDS: [&str; 3] = ["config", "config1", "config2"];

pub(super) enum Format {
    Kernel(KernelPmu),
    Standard(Family),
}

impl Format {
    /// Each field, with the position of its word in [`WORDS`].
    fn standard_fields(family: Family) -> impl Iterator<Item = (usize, Field)> + Clone {
        let (common, own, config1): (&[Field], &[Field], &[Field]) = match family {
            Family::P6 => (SELECTOR, &[], &[]),
            Family::Intel { .. } => (SELECTOR, INTEL, INTEL_CONFIG1),
            Family::Amd => (SELECTOR, AMD, &[]),
            Family::NetBurst => (NETBURST, &[], &[]),
            Family::Arm => (&[arm::EVENT], &[], arm::CONFIG1),
            _ => (WHOLE_CODE, &[], &[]),
        };
        common
            .iter()
            .chain(own)
            .map(|&field| (0, field))
            .chain(config1.iter().map(|&field| (1, field)))
    }

    pub(super) fn keys(&self) -> Vec<String> {
        let mut keys = match self {
            Self::Kernel(pmu) => pmu.terms(),
            Self::Standard(family) => {
                Self::standard_fields(*family).map(|(_, field)| field.name().into()).collect()
            }
        };
        keys.extend(WORDS.map(String::from));
        keys
    }

    /// Puts the term's value in its field, in place of what was there.
    pub(super) fn set(
        &self,
        encoding: &mut PerfEncoding,
        term: Term<'_>,
    ) -> Result<(), EventError> {
        let (key, value) = (term.key(), term.number()?);
        self.set_named(encoding, &key.as_str().to_ascii_lowercase(), value).map_err(|error| {
            match error {
                TermError::Unknown => {
                    let common = ["name", "period", "freq", "percore"].map(String::from);
                    let similar =
                        spelling::similar(key.as_str(), self.keys().into_iter().chain(common));
                    key.error(Kind::UnknownModifier, format_args!("the PMU has no term {key}"))
                        .with_suggestions(similar)
                }
                TermError::TooLarge { max } => {
                    let message =
                        format_args!("{key} takes a value up to {max:#x}, not {value:#x}");
                    term.value().unwrap_or(key).error(Kind::OutOfRange, message)
                }
                other => key.error(Kind::UnsupportedModifier, format_args!("{key}: {other}")),
            }
        })
    }

    fn set_named(
        &self,
        encoding: &mut PerfEncoding,
        key: &str,
        value: u64,
    ) -> Result<(), TermError> {
        let words = [&mut encoding.config, &mut encoding.config1, &mut encoding.config2];
        if let Some(word) = WORDS.iter().position(|&word| word == key) {
            *words[word] = value;
            return Ok(());
        }
        let fields = match self {
            Self::Kernel(pmu) => return pmu.set_term(encoding, key, value),
            Self::Standard(family) => {
                Self::standard_fields(*family).filter(|(_, field)| field.name() == key)
            }
        };
        let width: u32 = fields.clone().map(|(_, field)| field.max().count_ones()).sum();
        let max = u64::MAX.checked_shr(64 - width).ok_or(TermError::Unknown)?;
        if value > max {
            return Err(TermError::TooLarge { max });
        }
        let mut rest = value;
        for (word, field) in fields {
            *words[word] = *words[word] & !field.mask() | (rest & field.max()) << field.low();
            rest = rest.unbounded_shr(field.max().count_ones());
        }
        Ok(())
    }
}
