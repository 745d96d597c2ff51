//! Register files: the built-in one and the user's. `docs/registers.md` gives the format.

use alloc::format;
use alloc::string::{String, ToString};
use alloc::vec::Vec;

use pmukit_core::{CoreType, CpuIdentity, RegisterAddress, Relation, Sharing, Width};

use crate::register::{is_same_word, stem};
use crate::unit::{Form, Reference, Scale};
use crate::{
    Access, Catalogue, Error, FieldInfo, RegisterInfo, Setting, Unit, matches_pattern, parse_number,
};

/// Finding a name takes time in proportion to the catalogue, so a user's file has a limit.
const MOST_LINES: usize = 20_000;
const MOST_PARTS: usize = 256;

/// The built-in file speaks of many models at once, so it may name what this one lacks.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Author {
    Generator,
    User,
}

struct Reader<'a> {
    catalogue: &'a mut Catalogue,
    author: Author,
    /// The registers that `field` lines now belong to, or `None` before the first.
    current: Option<Vec<RegisterAddress>>,
    /// Whether those lines list all of their fields.
    lists_all: bool,
}

fn invalid<T>(message: String) -> Result<T, Error> {
    Err(Error::Invalid(message))
}

pub(crate) fn read(catalogue: &mut Catalogue, text: &str, author: Author) -> Result<(), Error> {
    let mut reader = Reader { catalogue, author, current: None, lists_all: false };
    let mut applies = true;
    for (text, line) in
        text.trim_start_matches('\u{feff}').lines().flat_map(|it| it.split('\r')).zip(1..)
    {
        let mut words = text.split('#').next().unwrap_or_default().split_whitespace();
        let outcome = match words.next() {
            _ if author == Author::User && line > MOST_LINES => {
                invalid(format!("a register file has at most {MOST_LINES} lines"))
            }
            Some(keyword) if keyword.eq_ignore_ascii_case("cpus") => {
                reader.current = None;
                let identity = reader.catalogue.identity;
                let fits = words.try_fold(false, |any, word| Ok(is_among(identity, word)? || any));
                fits.map(|fits| applies = fits)
            }
            Some(keyword) if applies => reader.line(keyword, &words.collect::<Vec<_>>()),
            _ => Ok(()),
        };
        outcome.map_err(|error| Error::File { line, message: error.to_string() })?;
    }
    Ok(())
}

/// `pattern` is a vendor, then perhaps a family, then perhaps models: `GenuineIntel-6-4E,8C..8F`.
fn is_among(identity: Option<CpuIdentity>, pattern: &str) -> Result<bool, Error> {
    let bad = || {
        let pattern = pattern.escape_debug();
        Error::Invalid(format!(
            "`{pattern}` names no CPUs, as GenuineIntel-6-55,8F or AuthenticAMD-25 would"
        ))
    };
    let mut parts = pattern.splitn(3, '-');
    let vendor = parts.next().filter(|vendor| vendor.len() == 12).ok_or_else(bad)?;
    let Some(CpuIdentity::X86(identity)) = identity else { return Ok(false) };
    let holds = |list: Option<&str>, radix, wanted: u16| {
        let number = |text| u16::from_str_radix(text, radix).map_err(|_| bad());
        list.map_or(Ok(true), |list| {
            list.split(',').try_fold(false, |any, item| {
                let (first, last) = item.split_once("..").unwrap_or((item, item));
                Ok((number(first)?..=number(last)?).contains(&wanted) || any)
            })
        })
    };
    let family = holds(parts.next(), 10, identity.family)?;
    let model = holds(parts.next(), 16, identity.model.into())?;
    Ok(family && model && identity.vendor.0.eq_ignore_ascii_case(vendor.as_bytes()))
}

fn address(text: &str) -> Result<RegisterAddress, Error> {
    let is_hexadecimal = text.contains(['x', 'X', 'h', 'H']);
    match parse_number(text).map(u32::try_from) {
        Ok(Ok(number)) if is_hexadecimal => Ok(RegisterAddress(number)),
        _ => invalid(format!("`{}` is no address of 32 bits, such as 0x1a4", text.escape_debug())),
    }
}

fn name(text: &str) -> Result<&str, Error> {
    let is_plain = text.bytes().all(|it| it.is_ascii_alphanumeric() || b"_-".contains(&it));
    if is_plain && text.len() <= 80 && text.starts_with(|it: char| it.is_ascii_alphabetic()) {
        return Ok(text);
    }
    invalid(format!(
        "`{}` is no name: use a letter, then letters, digits, _ and -",
        text.escape_debug()
    ))
}

fn choice<T: Copy, const N: usize>(text: &str, options: [(&str, T); N]) -> Result<T, Error> {
    match options.iter().find(|(name, _)| name.eq_ignore_ascii_case(text)) {
        Some(&(_, chosen)) => Ok(chosen),
        None => {
            let names = options.map(|(name, _)| name).join(", ");
            invalid(format!("`{}` is none of {names}", text.escape_debug()))
        }
    }
}

fn key_and_value(word: &str) -> (String, &str) {
    let (key, value) = word.split_once('=').unwrap_or((word, ""));
    (key.to_ascii_lowercase(), value)
}

impl Reader<'_> {
    fn line(&mut self, keyword: &str, words: &[&str]) -> Result<(), Error> {
        match (&*keyword.to_ascii_lowercase(), words) {
            (keyword @ ("register" | "also"), [at, called, attributes @ ..]) => {
                let (at, called) = (address(at)?, name(called)?);
                let register = self
                    .catalogue
                    .registers
                    .entry(at)
                    .or_insert_with(|| RegisterInfo::new(called, at));
                self.lists_all = keyword == "register";
                if !self.lists_all {
                    register.add_alias(called);
                } else if !register.is_called(called) {
                    *register = RegisterInfo::new(called, at);
                }
                let takes_fields = self.lists_all || register.fields.is_empty();
                self.current = Some(takes_fields.then_some(at).into_iter().collect());
                attributes.iter().try_for_each(|word| set_register_attribute(register, word))
            }
            ("amend", [patterns, attributes @ ..]) => {
                let mut found = Vec::new();
                for register in self.catalogue.registers.values_mut() {
                    let fits = |pattern| {
                        register.names().any(|it| matches_pattern(stem(pattern), stem(it)))
                    };
                    if patterns.split(',').any(fits) {
                        found.push(register.address);
                        attributes
                            .iter()
                            .try_for_each(|it| set_register_attribute(register, it))?;
                    }
                }
                if found.is_empty() && self.author == Author::User {
                    return Err(self.catalogue.unknown("register", patterns));
                }
                (self.current, self.lists_all) = (Some(found), false);
                Ok(())
            }
            ("field", [_, ..]) => self.field(words),
            ("setting", [called, parts @ ..]) if !parts.is_empty() => {
                self.setting(name(called)?, parts)
            }
            _ => invalid(
                "expected `register ADDRESS NAME`, `field BITS NAME`, `amend NAME`, \
                 `setting NAME REGISTER.FIELD` or `cpus MODELS`"
                    .into(),
            ),
        }
    }

    /// With bits it makes a field, in place of any that it overlaps. Without, it amends some.
    fn field(&mut self, words: &[&str]) -> Result<(), Error> {
        let Some(current) = &self.current else {
            return invalid("a field needs a register above it".into());
        };
        for at in current {
            let Some(register) = self.catalogue.registers.get_mut(at) else { continue };
            match words {
                [bits, called, attributes @ ..]
                    if bits.starts_with(|it: char| it.is_ascii_digit()) =>
                {
                    let mut field = FieldInfo::new(name(called)?, FieldInfo::of_bits(bits)?.bits);
                    attributes.iter().try_for_each(|word| set_field_attribute(&mut field, word))?;
                    let fields = &mut register.fields;
                    fields.retain(|it| {
                        it.bits.mask() & field.bits.mask() == 0 && !is_same_word(&it.name, called)
                    });
                    fields.insert(
                        fields.partition_point(|it| it.bits.low() < field.bits.low()),
                        field,
                    );
                    register.is_complete |= self.lists_all;
                    register.has_encoder = false;
                }
                [patterns, attributes @ ..] => {
                    let fits = |field: &FieldInfo| {
                        patterns.split(',').any(|it| matches_pattern(it, &field.name))
                    };
                    if self.author == Author::User && !register.fields.iter().any(fits) {
                        return register.field(patterns).map(drop);
                    }
                    for field in register.fields.iter_mut().filter(|field| fits(field)) {
                        attributes.iter().try_for_each(|word| set_field_attribute(field, word))?;
                    }
                }
                [] => {}
            }
        }
        Ok(())
    }

    /// A built-in setting has those of its parts that the model has, unless a fixed one is all that
    /// is left.
    fn setting(&mut self, called: &str, words: &[&str]) -> Result<(), Error> {
        let mut parts = Vec::new();
        for word in words {
            let others = self.catalogue.settings().filter(|it| matches_pattern(word, &it.name));
            let before = parts.len();
            parts.extend(others.flat_map(|setting| setting.parts.clone()));
            let place = word.split('=').next().unwrap_or_default();
            match self.catalogue.place(place.trim_start_matches('!')) {
                _ if parts.len() > MOST_PARTS => {
                    return invalid(format!("a setting has at most {MOST_PARTS} fields"));
                }
                _ if parts.len() > before => {}
                Ok((_, field))
                    if place.starts_with('!')
                        && field.as_ref().is_none_or(|it| it.bits.max() > 1) =>
                {
                    return invalid(format!(
                        "`{}` is not a single bit, so it cannot be inverted",
                        place.escape_debug()
                    ));
                }
                Ok(_) => parts.push(word.to_string()),
                Err(error) if self.author == Author::User => return Err(error),
                Err(_) => {}
            }
        }
        if parts.iter().any(|part| !part.contains('=')) {
            let name = called.to_ascii_lowercase();
            self.catalogue.settings.insert(name.clone(), Setting { name, parts });
        } else if self.author == Author::User {
            return invalid("a setting needs a field without `=`, to take its value".into());
        }
        Ok(())
    }
}

fn access(text: &str) -> Result<Access, Error> {
    choice(text, Access::ALL.map(|access| (access.as_str(), access)))
}

fn set_register_attribute(register: &mut RegisterInfo, word: &str) -> Result<(), Error> {
    let (key, value) = key_and_value(word);
    match (&*key, value) {
        ("scope", _) => {
            register.sharing = Some(choice(
                value,
                [Sharing::Thread, Sharing::Core, Sharing::Module, Sharing::Package]
                    .map(|it| (it.as_str(), it)),
            )?)
        }
        ("access", _) => register.access = access(value)?,
        ("alias", _) => {
            value.split(',').try_for_each(|alias| name(alias).map(|it| register.add_alias(it)))?
        }
        ("counts", _) => match value.parse().ok().and_then(Width::new) {
            None => return invalid("`counts` takes a width from 1 to 64".into()),
            width => register.counts = width,
        },
        ("side-effect", "") => register.has_side_effect = true,
        ("private", "") => register.is_private = true,
        _ => {
            let known = "scope=, access=, alias=, counts=, side-effect or private";
            return invalid(format!("a register takes {known}, and not `{}`", word.escape_debug()));
        }
    }
    Ok(())
}

fn set_field_attribute(field: &mut FieldInfo, word: &str) -> Result<(), Error> {
    let (key, value) = key_and_value(word);
    match &*key {
        "access" => field.access = access(value)?,
        "locks" if value.is_empty() => field.locks = u64::MAX,
        "locks" => field.locks = parse_number(value)?,
        "valid" => field.valid = FieldInfo::of_bits(value)?.bits.mask(),
        "cores" => {
            field.core_kind =
                Some(choice(value, [("atom", CoreType::ATOM), ("core", CoreType::CORE)])?)
        }
        "values" => {
            let pair = |item: &str| {
                let (number, called) = item.split_once(':').unwrap_or((item, ""));
                Ok((parse_number(number)?, name(called)?.to_string()))
            };
            field.values = value.split(',').map(pair).collect::<Result<_, Error>>()?;
        }
        "unit" => {
            let has_step = value.starts_with(|it: char| it.is_ascii_digit());
            let amount = Unit::parse_amount(&format!("{}{value}", if has_step { "" } else { "1" }));
            let Some((step, unit)) = amount.filter(|&(step, _)| step > 0.0) else {
                return invalid(format!(
                    "`{}` is no unit, such as W, s, C or 100MHz",
                    value.escape_debug()
                ));
            };
            field.scale = Some(Scale { unit, step, form: Form::Linear, reference: None });
        }
        "form" | "halved" | "doubled" | "below" | "usual" => match &mut field.scale {
            Some(scale) => set_scale_attribute(scale, &key, value)?,
            None => return invalid(format!("`{key}` needs `unit=` before it")),
        },
        _ => {
            let known = "access=, unit=, values=, locks, valid=, cores=, form=, halved=, doubled=, below= or usual=";
            return invalid(format!("a field takes {known}, and not `{}`", word.escape_debug()));
        }
    }
    Ok(())
}

fn set_scale_attribute(scale: &mut Scale, key: &str, value: &str) -> Result<(), Error> {
    use {Form::*, Relation::*};
    match (key, &mut scale.reference) {
        ("form", _) => {
            scale.form = choice(
                value,
                [("window", Window), ("halvings", Halvings), ("doublings", Doublings)],
            )?;
        }
        ("usual", Some(reference)) => reference.usual = Some(parse_number(value)?),
        ("usual", None) => {
            return invalid("`usual` needs `halved=` or `doubled=` before it".into());
        }
        _ => {
            let relation =
                choice(key, [("halved", Halved), ("doubled", Doubled), ("below", Below)])?;
            let (at, bits) = value.split_once('.').unwrap_or((value, ""));
            let (address, bits) = (address(at)?, FieldInfo::of_bits(bits)?.bits);
            scale.reference = Some(Reference { relation, address, bits, usual: None });
        }
    }
    Ok(())
}
