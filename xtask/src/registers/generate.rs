//! Joins the imported registers and our own into the one file that `pmukit-registers` holds.

use std::collections::HashMap;

use anyhow::{Context, Result, bail, ensure};
use pmukit_registers::matches_pattern;

use crate::event_data::{self, Files};

const PATH: &str = "crates/pmukit-registers/src/generated/registers.txt";

#[derive(Default)]
struct Generator {
    groups: HashMap<String, Vec<String>>,
    /// The name to use for each name that upstream gives to the same register.
    preferred: HashMap<String, String>,
    /// Patterns for the registers whose fields `pmukit-x86` defines.
    fieldless: Vec<String>,
    imported: Files,
    output: String,
}

/// `imported` holds the facts that are newer than those on the disk.
pub(crate) fn generate(imported: &Files) -> Result<Files> {
    let mut generator = Generator { imported: imported.clone(), ..Generator::default() };
    generator.output += "# Written by `cargo xtask codegen` from event_data/registers/, whose files credit the sources.\n";
    for name in ["models.txt", "own.txt"] {
        let text = event_data::read(&super::folder().join(name))?.replace("\\\n", " ");
        for line in text.lines() {
            let words: Vec<_> =
                line.split('#').next().unwrap_or_default().split_whitespace().collect();
            generator.line(&words).with_context(|| format!("registers/{name}: `{line}`"))?;
        }
    }
    Ok(Files::from([(event_data::root().join(PATH), generator.output.into_bytes())]))
}

fn fits(pattern: &str, name: &str) -> bool {
    matches_pattern(pattern, name.trim_start_matches("MSR_").trim_start_matches("IA32_"))
}

impl Generator {
    fn line(&mut self, words: &[&str]) -> Result<()> {
        match words {
            [] => {}
            ["group", name, members @ ..] => {
                drop(self.groups.insert(name.to_string(), self.expand(members)))
            }
            ["same", name, others @ ..] => {
                self.preferred
                    .extend(others.iter().map(|other| (other.to_string(), name.to_string())));
            }
            ["fieldless", patterns @ ..] => self.fieldless = self.expand(patterns),
            ["cpus", members @ ..] => {
                let cpus = self.expand(members);
                ensure!(
                    cpus.iter().all(|it| it.split('-').next().is_some_and(|it| it.len() == 12)),
                    "unknown group"
                );
                self.output += &format!("cpus {}\n", cpus.join(" "));
            }
            ["take", source] => self.take(source, &[], false)?,
            ["take", source, "only", patterns @ ..] => {
                self.take(source, &self.expand(patterns), true)?
            }
            ["take", source, "except", patterns @ ..] => {
                self.take(source, &self.expand(patterns), false)?
            }
            ["take", ..] => bail!("expected `only` or `except`"),
            _ => self.output += &(words.join(" ") + "\n"),
        }
        Ok(())
    }

    fn expand(&self, words: &[&str]) -> Vec<String> {
        let members =
            |word: &&str| self.groups.get(*word).cloned().unwrap_or(vec![word.to_string()]);
        words.iter().flat_map(members).collect()
    }

    /// Copies the registers of `source` that fit `patterns`, or those that do not.
    fn take(&mut self, source: &str, patterns: &[String], fitting: bool) -> Result<()> {
        let path = super::folder().join(format!("{source}.txt"));
        let text = match self.imported.get(&path) {
            Some(bytes) => String::from_utf8(bytes.clone())?,
            None => event_data::read(&path)?,
        };
        let (mut takes_fields, before) = (false, self.output.len());
        for line in text.lines().filter(|line| !line.starts_with('#')) {
            let words: Vec<_> = line.split(' ').collect();
            let [keyword @ ("register" | "also"), address, name, ref attributes @ ..] = words[..]
            else {
                self.output.extend(takes_fields.then(|| format!("{line}\n")));
                continue;
            };
            let is_taken = patterns.iter().any(|pattern| fits(pattern, name)) == fitting;
            takes_fields = is_taken && !self.fieldless.iter().any(|pattern| fits(pattern, name));
            if is_taken {
                let names =
                    self.preferred.get(name).map_or(name.into(), |it| format!("{it} alias={name}"));
                self.output +=
                    &([&[keyword, address, &names], attributes].concat().join(" ") + "\n");
            }
        }
        ensure!(self.output.len() > before, "nothing fits");
        Ok(())
    }
}
