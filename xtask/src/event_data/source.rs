//! The facts that one source gives about one PMU.

use std::collections::BTreeMap;
use std::fmt::Write;

use anyhow::{Context, Result, bail, ensure};
use pmukit_core::table::{EventTable, GroupRegisters, TableBuilder};
use pmukit_core::{Counter, Event, Selection};

use super::fields;
use super::records::{self, Record, key_and_value, number};

/// Starts a group's record. No event has this name, since it holds a colon.
const GROUP: &str = "group:";

/// Events and groups that can still be changed.
#[derive(Clone, Debug, Default, PartialEq)]
pub(crate) struct Source {
    /// By name in capitals.
    rows: BTreeMap<String, Row>,
    pub(crate) groups: Vec<Group>,
}

#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Row {
    pub(crate) name: String,
    /// Its own name is empty.
    pub(crate) facts: Event<'static>,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub(crate) struct Group {
    pub(crate) number: u32,
    pub(crate) registers: GroupRegisters,
    pub(crate) members: Vec<(Counter, String)>,
}

impl Row {
    pub(crate) fn new(name: impl Into<String>, selection: Selection) -> Self {
        Self { name: name.into(), facts: Event::new("", selection) }
    }

    /// The name up to its mask.
    pub(crate) fn event_name(&self) -> &str {
        self.name.split_once('.').map_or(&self.name, |(event, _)| event)
    }

    pub(crate) fn is_mask(&self) -> bool {
        self.name.contains('.')
    }
}

impl Group {
    /// Changes the register that `word` names, or adds the members of a counter.
    pub(super) fn set(&mut self, word: &str) -> Result<()> {
        match key_and_value(word) {
            ("mmcr0", value) => self.registers.mmcr0 = number(value)?,
            ("mmcr1", value) => self.registers.mmcr1 = number(value)?,
            ("mmcra", value) => self.registers.mmcra = number(value)?,
            (counter, names) => {
                let counter = Counter::general(number(counter)?).context("no such counter")?;
                self.members.extend(names.split(',').map(|name| (counter, name.to_string())));
            }
        }
        Ok(())
    }

    fn text(&self) -> String {
        let GroupRegisters { mmcr0, mmcr1, mmcra } = self.registers;
        let mut text =
            format!("{GROUP}{} mmcr0={mmcr0:#x} mmcr1={mmcr1:#x} mmcra={mmcra:#x}", self.number);
        for members in self.members.chunk_by(|a, b| a.0 == b.0) {
            let names: Vec<&str> = members.iter().map(|(_, name)| name.as_str()).collect();
            text += &format!(" {}={}", members[0].0.number(), names.join(","));
        }
        text
    }
}

/// The number in `group:63`.
pub(super) fn group_number(word: &str) -> Result<Option<u32>> {
    word.strip_prefix(GROUP).map(number).transpose()
}

impl Source {
    pub(crate) fn get(&self, name: &str) -> Option<&Row> {
        self.rows.get(&name.to_ascii_uppercase())
    }

    pub(crate) fn get_mut(&mut self, name: &str) -> Option<&mut Row> {
        self.rows.get_mut(&name.to_ascii_uppercase())
    }

    /// Adds a row, unless its name is taken.
    pub(crate) fn add(&mut self, row: Row) {
        self.rows.entry(row.name.to_ascii_uppercase()).or_insert(row);
    }

    pub(crate) fn rows(&self) -> impl Iterator<Item = &Row> + Clone {
        self.rows.values()
    }

    pub(crate) fn rows_mut(&mut self) -> impl Iterator<Item = &mut Row> {
        self.rows.values_mut()
    }

    pub(crate) fn retain(&mut self, mut keep: impl FnMut(&Row) -> bool) {
        self.rows.retain(|_, row| keep(row));
    }

    /// The rows named `event.MASK`.
    pub(crate) fn masks(&self, event: &str) -> impl Iterator<Item = &Row> + use<'_> {
        let event = event.to_ascii_uppercase();
        self.rows.range(format!("{event}.")..format!("{event}/")).map(|(_, row)| row)
    }

    /// The row named `event`, and its masks.
    pub(crate) fn event(&self, event: &str) -> impl Iterator<Item = &Row> + use<'_> {
        self.get(event).into_iter().chain(self.masks(event))
    }

    pub(crate) fn load(id: &str) -> Result<Self> {
        let mut source = Self::default();
        let (path, project) = (super::source_path(id), id.split('/').next().unwrap_or(id));
        ensure!(path.exists(), "there is no {id} yet; `cargo xtask update {project}` imports it");
        records::for_each(&path, |record| source.read(record))?;
        Ok(source)
    }

    pub(crate) fn parse(text: &str) -> Result<Self> {
        let mut source = Self::default();
        records::for_each_in(text, |record| source.read(record))?;
        Ok(source)
    }

    fn read(&mut self, Record { first, rest, defaults }: Record<'_>) -> Result<()> {
        if let Some(number) = group_number(first)? {
            let mut group = Group { number, ..Group::default() };
            rest.iter().try_for_each(|word| group.set(word))?;
            self.groups.push(group);
            return Ok(());
        }
        ensure!(self.get(first).is_none(), "`{first}` is there twice");
        let mut row = Row::new(first, Selection::default());
        defaults.iter().chain(&rest).try_for_each(|word| fields::set(&mut row.facts, word))?;
        self.add(row);
        Ok(())
    }

    /// The file's text. It is read back, so that no fact is lost unnoticed.
    pub(crate) fn text(&self, header: &str) -> Result<String> {
        let rows: Vec<Vec<String>> = self.rows().map(|row| fields::words(&row.facts)).collect();
        let defaults = commonest_words(&rows);
        let mut text: String = header.lines().map(|line| format!("# {line}\n")).collect();
        if !defaults.is_empty() {
            writeln!(text, "defaults {}", defaults.join(" "))?;
        }
        for (row, words) in self.rows().zip(&rows) {
            text += &row.name;
            for word in words.iter().filter(|word| !defaults.contains(&word.as_str())) {
                write!(text, " {word}")?;
            }
            text += "\n";
        }
        self.groups.iter().try_for_each(|group| writeln!(text, "{}", group.text()))?;

        let read_back = Self::parse(&text)?;
        if let Some(row) = self.rows().find(|row| read_back.get(&row.name) != Some(row)) {
            bail!("the format cannot hold {row:?}");
        }
        ensure!(read_back == *self, "the format cannot hold the groups");
        Ok(text)
    }

    pub(crate) fn builder(&self) -> Result<TableBuilder> {
        let mut builder = TableBuilder::new();
        for row in self.rows() {
            builder.add(row.facts.renamed(&row.name));
        }
        for group in &self.groups {
            let members = group.members.iter().map(|(counter, name)| (*counter, name.as_str()));
            builder.add_group(group.number, group.registers, members)?;
        }
        Ok(builder)
    }
}

/// For each of the repetitive facts that every row states, its commonest value.
fn commonest_words(rows: &[Vec<String>]) -> Vec<&str> {
    let commonest = |key: &str| {
        let mut counts = BTreeMap::new();
        for words in rows {
            let word = words.iter().find(|word| word.starts_with(key))?;
            *counts.entry(word.as_str()).or_insert(0) += 1;
        }
        counts.retain(|word, count| *count > 1 && !word.contains('|'));
        counts.into_iter().max_by_key(|&(_, count)| count).map(|(word, _)| word)
    };
    ["on=", "no-smt=", "min=", "period="].into_iter().filter_map(commonest).collect()
}

impl From<&EventTable> for Source {
    fn from(table: &EventTable) -> Self {
        let mut source = Self::default();
        for (_, event) in table.iter() {
            source.add(Row { name: event.name.into(), facts: event.renamed("") });
        }
        for group in table.groups() {
            let named = |(counter, id)| Some((counter, table.name(id)?.to_string()));
            let members = group.members().filter_map(named).collect();
            source.groups.push(Group { number: group.number, registers: group.registers, members });
        }
        source
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn text_is_read_and_written_alike() {
        let text = "\
# A header.
defaults min=500
A code=0x3c on=f1
A.B code=0xb7|0xbb umask=0x1 reg=0x1a6|0x1a7 on=0..3 no-smt=0..7 extra=0x10001 cmask=2 inv alone
C code=0x11 on=any,f0 set=1 min=9 default exclusive
group:3 mmcr0=0x0 mmcr1=0xa mmcra=0x1 0=A,C 2=A.B
";
        let source = Source::parse(text).unwrap();
        assert_eq!(source.get("a.b").unwrap().facts.selection.routes[1].code, 0xbb);
        assert_eq!(source.get("a.b").unwrap().facts.minimum_period, 500);
        assert_eq!(source.text("A header.").unwrap(), text);
        let saved_elsewhere = format!("\u{feff}{}", text.replace('\n', " \r\n\r\n"));
        assert_eq!(Source::parse(&saved_elsewhere).unwrap(), source);
    }

    #[test]
    fn faults_are_reported_with_their_line() {
        for (text, message) in [
            ("A code=1\na code=2", "line 2: `a` is there twice"),
            ("A cmask=256", "line 1: `256` is no number in range"),
            ("A colour=red", "line 1: `colour=red` is no fact about an event"),
            (
                "A code=1|2 on=0|1|2",
                "line 1: `0|1|2` does not have a value for each of the 2 routes",
            ),
        ] {
            assert_eq!(format!("{:#}", Source::parse(text).unwrap_err()), message);
        }
    }
}
