//! `event_data/metrics/`: presets and metrics. Its README describes the format.

use std::collections::{BTreeMap, BTreeSet};

use anyhow::{Context, Result, bail, ensure};

use super::catalogue::{self, Feature};
use super::records::{self, Record};

/// The first declares the names that the others define.
const FILES: [&str; 7] = ["names", "intel-legacy", "intel", "amd", "arm", "power", "uncore"];

#[derive(Default)]
pub(crate) struct Name {
    pub(crate) name: String,
    pub(crate) papi_name: String,
    pub(crate) group: String,
    pub(crate) parent: String,
    pub(crate) sample: String,
    pub(crate) unit: String,
    pub(crate) description: String,
    pub(crate) definitions: Vec<Definition>,
    /// By core: why its events are not PAPI's, or why it has none where PAPI does.
    pub(crate) unlike_papi: BTreeMap<String, String>,
}

#[derive(Clone, Default)]
pub(crate) struct Definition {
    /// Empty for any core.
    pub(crate) cores: Vec<String>,
    pub(crate) variant: String,
    pub(crate) formula: String,
    pub(crate) caveat: String,
    pub(crate) unlike_papi: String,
}

struct Reader<'a> {
    known_cores: &'a BTreeSet<&'a str>,
    families: BTreeMap<String, Vec<String>>,
    /// Those of the latest `on` record.
    cores: Vec<String>,
    names: Vec<Name>,
}

pub(crate) fn load(features: &[Feature]) -> Result<Vec<Name>> {
    let known_cores = &catalogue::cores(features).map(|core| &*core.name).collect();
    let mut reader =
        Reader { known_cores, families: BTreeMap::new(), cores: Vec::new(), names: Vec::new() };
    for file in FILES {
        let path = super::source_path(&format!("metrics/{file}"));
        records::for_each(&path, |record| reader.read(&record))?;
    }
    Ok(reader.names)
}

impl Reader<'_> {
    fn read(&mut self, record: &Record<'_>) -> Result<()> {
        match (record.first, &record.rest[..]) {
            ("preset" | "metric", [name, words @ ..]) => self.names.push(declaration(name, words)),
            ("family", [name, members @ ..]) => {
                self.families.insert((*name).into(), self.expand(members)?);
            }
            ("on", ["any"]) => self.cores.clear(),
            ("on", members @ [_, ..]) => self.cores = self.expand(members)?,
            (name, ["=", words @ ..]) => self.define(name, words)?,
            (names, ["unlike-papi:", reason @ ..]) => {
                names.split(',').try_for_each(|name| self.explain(name, reason))?;
            }
            _ => bail!(
                "expected `preset`, `metric`, `family`, `on`, `NAME =` or `NAME unlike-papi:`"
            ),
        }
        Ok(())
    }

    fn expand(&self, members: &[&str]) -> Result<Vec<String>> {
        let mut cores = Vec::new();
        for &member in members {
            match self.families.get(member) {
                Some(family) => cores.extend(family.iter().cloned()),
                None if self.known_cores.contains(member) => cores.push(member.into()),
                None => bail!("no core or family is called {member}"),
            }
        }
        Ok(cores)
    }

    fn define(&mut self, name: &str, words: &[&str]) -> Result<()> {
        let (name, variant) = name.split_once('.').unwrap_or((name, ""));
        let definitions = &mut declared(&mut self.names, name)?.definitions;
        let earlier = definitions.iter().filter(|earlier| earlier.variant == variant);
        let twice =
            earlier.flat_map(|earlier| &earlier.cores).find(|core| self.cores.contains(core));
        ensure!(twice.is_none(), "{name} is defined twice for {twice:?}");

        let text = words.join(" ");
        let (formula, caveat) = text.split_once(" caveat: ").unwrap_or((&text, ""));
        definitions.push(Definition {
            cores: self.cores.clone(),
            variant: variant.into(),
            formula: formula.into(),
            caveat: caveat.into(),
            unlike_papi: String::new(),
        });
        Ok(())
    }

    fn explain(&mut self, name: &str, reason: &[&str]) -> Result<()> {
        let reasons = &mut declared(&mut self.names, name)?.unlike_papi;
        for core in &self.cores {
            let earlier = reasons.insert(core.clone(), reason.join(" "));
            ensure!(earlier.is_none(), "{name} has two reasons for {core}");
        }
        Ok(())
    }
}

fn declared<'a>(names: &'a mut [Name], name: &str) -> Result<&'a mut Name> {
    let declared = names.iter_mut().find(|declared| declared.name == name);
    declared.with_context(|| format!("{name} is not declared"))
}

fn declaration(name: &str, words: &[&str]) -> Name {
    let mut declared = Name { name: name.into(), ..Name::default() };
    let mut description = Vec::new();
    for &word in words {
        match records::key_and_value(word) {
            ("papi", short) => declared.papi_name = format!("PAPI_{short}"),
            ("group", group) if !group.is_empty() => declared.group = group.into(),
            ("parent", parent) if !parent.is_empty() => declared.parent = parent.into(),
            ("sample", sample) if !sample.is_empty() => declared.sample = sample.into(),
            ("unit", unit) if !unit.is_empty() => declared.unit = unit.into(),
            _ => description.push(word),
        }
    }
    Name { description: description.join(" "), ..declared }
}
