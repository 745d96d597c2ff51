//! One model's registers and settings, and finding them by what people type.

use alloc::borrow::Cow;
use alloc::collections::BTreeMap;
use alloc::format;
use alloc::string::{String, ToString};
use alloc::vec::Vec;

use pmukit_core::{CpuIdentity, Field, Order, Register, RegisterAddress, Width};

use crate::file::{self, Author};
use crate::register::{is_same_name, is_same_word, stem, strip};
use crate::{Error, FieldInfo, RegisterInfo, parse_number};

const BUILT_IN: &str = include_str!("generated/registers.txt");
const SUGGESTIONS: usize = 4;

/// The registers and settings of one model.
///
/// A register may be listed and still be absent from a machine: many depend on a CPUID flag, on the
/// firmware or on a hypervisor.
#[derive(Clone, Debug, Default)]
pub struct Catalogue {
    pub(crate) identity: Option<CpuIdentity>,
    pub(crate) registers: BTreeMap<RegisterAddress, RegisterInfo>,
    pub(crate) settings: BTreeMap<String, Setting>,
}

/// A name for some fields that are set together, such as `prefetch`.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Setting {
    /// Its name.
    pub name: String,
    /// Its fields, each as `REGISTER.FIELD`. One with `!` in front is set by `off`, and one with
    /// `=VALUE` behind always gets that value.
    pub parts: Vec<String>,
}

/// Whether `name` fits `pattern` in any letter case, where `*` stands for any run of characters.
pub fn matches_pattern(pattern: &str, name: &str) -> bool {
    let mut pieces = pattern.as_bytes().split(|&byte| byte == b'*');
    let (first, mut rest) = (pieces.next().unwrap_or_default(), name.as_bytes());
    match rest.split_at_checked(first.len()) {
        Some((start, after)) if start.eq_ignore_ascii_case(first) => rest = after,
        _ => return false,
    }
    let Some(last) = pieces.next_back() else { return rest.is_empty() };
    for piece in pieces.filter(|piece| !piece.is_empty()) {
        match rest.windows(piece.len()).position(|found| found.eq_ignore_ascii_case(piece)) {
            Some(at) => rest = &rest[at + piece.len()..],
            None => return false,
        }
    }
    rest.len() >= last.len() && rest[rest.len() - last.len()..].eq_ignore_ascii_case(last)
}

impl Catalogue {
    /// The built-in registers of a processor. An unknown model of Intel's has the architectural ones.
    pub fn for_cpu(identity: CpuIdentity) -> Self {
        let mut catalogue = Self { identity: Some(identity), ..Self::default() };
        let outcome = file::read(&mut catalogue, BUILT_IN, Author::Generator);
        debug_assert_eq!(outcome, Ok(()));
        catalogue
    }

    /// Adds the registers and settings of a register file, whose format is in pmukit's manual.
    /// After an error the catalogue is as it was.
    pub fn add_file(&mut self, text: &str) -> Result<(), Error> {
        let mut extended = self.clone();
        file::read(&mut extended, text, Author::User)?;
        *self = extended;
        Ok(())
    }

    /// Adds a register that an encoder knows, under the encoder's name. `counts` is its width if it
    /// is a counter. It gets `fields` unless it has some of its own.
    pub fn adopt(
        &mut self,
        register: Register,
        counts: Option<Width>,
        fields: impl Iterator<Item = Field>,
    ) {
        let known = self.rename(register);
        known.counts = known.counts.or(counts);
        if known.fields.is_empty() {
            known.fields.extend(fields.map(|field| FieldInfo::new(field.name(), field)));
            known.has_encoder = true;
        }
    }

    /// The entry at `register`'s address, under its name. An earlier name stays as an alias.
    fn rename(&mut self, register: Register) -> &mut RegisterInfo {
        let (name, address) = (register.to_string(), register.address());
        let known =
            self.registers.entry(address).or_insert_with(|| RegisterInfo::new(&name, address));
        let earlier = core::mem::replace(&mut known.name, name);
        known.aliases.retain(|alias| *alias != known.name);
        known.add_alias(&earlier);
        known
    }

    /// Gives the register at `address` one more name.
    pub fn add_alias(&mut self, address: RegisterAddress, name: &str) {
        self.registers.get_mut(&address).into_iter().for_each(|known| known.add_alias(name));
    }

    /// The model that it describes.
    pub fn identity(&self) -> Option<CpuIdentity> {
        self.identity
    }

    /// Every register, by address.
    pub fn registers(&self) -> impl Iterator<Item = &RegisterInfo> + Clone {
        self.registers.values()
    }

    /// Every setting, by name.
    pub fn settings(&self) -> impl Iterator<Item = &Setting> + Clone {
        self.settings.values()
    }

    /// The setting called `name`, in any letter case.
    pub fn setting(&self, name: &str) -> Option<&Setting> {
        self.settings().find(|setting| is_same_word(&setting.name, name))
    }

    /// The register at `address`, known or not.
    pub fn at(&self, address: RegisterAddress) -> Cow<'_, RegisterInfo> {
        let known = self.registers.get(&address);
        known.map_or_else(|| Cow::Owned(RegisterInfo::unknown(address)), Cow::Borrowed)
    }

    /// The register called `name`, in any letter case and with or without `MSR_`, `IA32_` and `PERF_`.
    pub fn named(&self, name: &str) -> Option<&RegisterInfo> {
        let name = name.trim();
        let short = strip(stem(name), "PERF_");
        // Linux's MSR_IA32_PMC0 is not Intel's IA32_PMC0, so the closest spelling goes first.
        let tests: [&dyn Fn(&RegisterInfo) -> bool; 3] = [
            &|register| is_same_name(&register.name, name),
            &|register| register.is_called(name),
            &|register| {
                register.names().any(|it| strip(stem(it), "PERF_").eq_ignore_ascii_case(short))
            },
        ];
        tests.into_iter().find_map(|test| self.registers().find(|register| test(register)))
    }

    /// The register with this name or number. Any number is a register, but a decimal one is refused
    /// if it may have been meant as hexadecimal.
    pub fn find(&self, text: &str) -> Result<Cow<'_, RegisterInfo>, Error> {
        let text = text.trim();
        if let Some(register) = self.named(text) {
            return Ok(Cow::Borrowed(register));
        }
        let number = match parse_number(text) {
            Err(Error::NotANumber(_)) => return Err(self.unknown("register", text)),
            number => number.ok().and_then(|number| u32::try_from(number).ok()),
        };
        let too_large = || Error::Invalid(format!("`{text}` is past a register number's 32 bits"));
        let register = self.at(RegisterAddress(number.ok_or_else(too_large)?));
        let unprefixed = u32::from_str_radix(text, 16)
            .ok()
            .filter(|_| text.bytes().all(|it| it.is_ascii_digit()));
        match unprefixed.map(RegisterAddress).filter(|&other| other != register.address) {
            Some(other) if !register.is_known() || self.is_known_anywhere(other) => {
                Err(Error::Ambiguous { typed: text.into(), decimal: register.address.0.into() })
            }
            _ => Ok(register),
        }
    }

    fn is_known_anywhere(&self, address: RegisterAddress) -> bool {
        self.registers.contains_key(&address) || BUILT_IN.contains(&format!(" {address} "))
    }

    pub(crate) fn unknown(&self, kind: &'static str, text: &str) -> Error {
        let mut suggestions = Vec::new();
        if u32::from_str_radix(text, 16).is_ok() && text.contains(|it: char| it.is_ascii_digit()) {
            suggestions.push(format!("0x{text}"));
        } else {
            let settings = self.settings.keys().filter(|_| kind != "register");
            let names = settings.chain(self.registers().map(|register| &register.name));
            let mut ranked: Vec<_> =
                names.filter_map(|name| Some((likeness(text, name)?, name))).collect();
            ranked.order_by_key(|&(distance, _)| distance);
            suggestions.extend(ranked.iter().take(SUGGESTIONS).map(|&(_, name)| name.clone()));
        }
        let owner = self.identity.map_or("this CPU".into(), |identity| identity.to_string());
        Error::Unknown { owner, kind, text: text.into(), suggestions }
    }
}

/// How many letters of the longer name lie between the start and the end that both share, if that is
/// a slip of the finger. A name that holds the text comes after those.
fn likeness(text: &str, name: &str) -> Option<usize> {
    let (text, name) = (stem(text).to_ascii_uppercase(), stem(name).to_ascii_uppercase());
    let start = text.bytes().zip(name.bytes()).take_while(|(a, b)| a == b).count();
    let end = text.bytes().rev().zip(name.bytes().rev()).take_while(|(a, b)| a == b).count();
    match text.len().max(name.len()).saturating_sub(start + end) {
        slip @ ..=2 if slip < start + end => Some(slip),
        _ => name.contains(&text).then_some(name.len() + 2),
    }
}
