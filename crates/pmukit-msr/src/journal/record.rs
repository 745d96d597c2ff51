//! The contents of a journal. Every later release must go on reading each version written here.
//!
//! ```text
//! pmukit-journal 1
//! boot ID                                  (these two lines open every version)
//! pid PID
//! cpu NUMBER BANK COUNTERS                 (any number, each followed by its registers)
//! control ADDRESS MASK BEFORE WRITTEN...
//! count ADDRESS BEFORE
//! order NUMBER                             (version 2)
//! edit CPU ADDRESS MASK ORIGINAL WRITTEN   (version 2, any number)
//! end
//! ```
//!
//! A run with no edits writes version 1, which every release can recover.

use std::fmt;
use std::path::Path;

use pmukit_core::{Cause, CounterSet, CpuNumber, Failure, RegisterAddress};

const LATEST: u32 = 2;

/// One run. It prints as its journal.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Record {
    boot: String,
    pub(crate) pid: u32,
    pub(crate) cpus: Vec<CpuRecord>,
    /// Above that of every run whose edits stood when this one made its own.
    pub(crate) order: u32,
    pub(crate) edits: Vec<Edit>,
}

/// Some bits of any register, changed for the length of a run.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Edit {
    pub(crate) cpu: CpuNumber,
    pub(crate) address: RegisterAddress,
    pub(crate) mask: u64,
    /// Their value before this run and any other that was standing then.
    pub(crate) original: u64,
    pub(crate) written: u64,
}

/// What a run takes on one CPU.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct CpuRecord {
    pub(crate) cpu: CpuNumber,
    /// Equal for CPUs that reach the same registers.
    pub(crate) bank: u32,
    pub(crate) counters: CounterSet,
    pub(crate) controls: Vec<SavedControl>,
    pub(crate) counts: Vec<SavedCount>,
}

/// The run's bits of one control register.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct SavedControl {
    pub(crate) address: RegisterAddress,
    pub(crate) mask: u64,
    pub(crate) before: u64,
    /// Every value that the run may give those bits. Any other is someone else's.
    pub(crate) written: Vec<u64>,
}

/// A counter that the run overwrites.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct SavedCount {
    pub(crate) address: RegisterAddress,
    pub(crate) before: u64,
}

impl fmt::Display for Record {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let version = if self.edits.is_empty() { 1 } else { LATEST };
        writeln!(f, "pmukit-journal {version}\nboot {}\npid {}", self.boot, self.pid)?;
        for CpuRecord { cpu, bank, counters, controls, counts } in &self.cpus {
            writeln!(f, "cpu {cpu} {bank} {:#x}", counters.bits())?;
            for SavedControl { address, mask, before, written } in controls {
                write!(f, "control {address} {mask:#x} {before:#x}")?;
                written.iter().try_for_each(|value| write!(f, " {value:#x}"))?;
                writeln!(f)?;
            }
            for SavedCount { address, before } in counts {
                writeln!(f, "count {address} {before:#x}")?;
            }
        }
        if !self.edits.is_empty() {
            writeln!(f, "order {}", self.order)?;
        }
        for Edit { cpu, address, mask, original, written } in &self.edits {
            writeln!(f, "edit {cpu} {address} {mask:#x} {original:#x} {written:#x}")?;
        }
        writeln!(f, "end")
    }
}

fn hex(word: &str) -> Option<u64> {
    u64::from_str_radix(word.strip_prefix("0x")?, 16).ok()
}

fn address(word: &str) -> Option<RegisterAddress> {
    hex(word)?.try_into().ok().map(RegisterAddress)
}

fn one_word(text: &str) -> String {
    format!("{}", text.as_bytes().escape_ascii()).replace(' ', "_")
}

impl Record {
    pub(crate) fn new(boot: &str, cpus: Vec<CpuRecord>) -> Self {
        Self { boot: one_word(boot), pid: std::process::id(), cpus, order: 0, edits: Vec::new() }
    }

    /// `None` for a journal that was not written since this `boot`, whatever its version.
    pub(super) fn parse(text: &str, boot: &str, path: &Path) -> Result<Option<Self>, Failure> {
        let path = path.display();
        let damaged = |place: fmt::Arguments<'_>| {
            Failure::new(Cause::System, format!("the journal {path} is damaged: {place}"))
                .with_remedy("look at `pmukit msr status`, then remove the file")
        };
        let bad_line = |number| damaged(format_args!("line {number} cannot be understood"));
        let numbered = text.trim_start_matches('\u{feff}').lines().zip(1_usize..);
        let mut lines = numbered.filter(|(line, _)| !line.trim().is_empty());
        let mut next = || lines.next().ok_or_else(|| damaged(format_args!("it is cut short")));
        let mut header = |key: &str| {
            let (line, number) = next()?;
            match line.split_whitespace().collect::<Vec<_>>()[..] {
                [found, value] if found == key => Ok((value, number)),
                _ => Err(bad_line(number)),
            }
        };
        let decimal = |(word, number): (&str, _)| word.parse::<u32>().map_err(|_| bad_line(number));

        let (version, boot) = (decimal(header("pmukit-journal")?)?, one_word(boot));
        let is_this_boot = header("boot")?.0 == boot;
        if !is_this_boot {
            // A file that ends inside the ID says nothing about its boot.
            return next().map(|_| None);
        } else if !(1..=LATEST).contains(&version) {
            let message = format!(
                "the journal {path} has version {version}, which this release does not know"
            );
            return Err(Failure::new(Cause::Unsupported, message)
                .with_remedy("run `pmukit msr recover` from the release that wrote it"));
        }
        let mut record = Self { boot, pid: decimal(header("pid")?)?, ..Self::new("", Vec::new()) };
        loop {
            match next()? {
                (line, _) if line.trim() == "end" => break,
                (line, number) => record.add_line(line).ok_or_else(|| bad_line(number))?,
            }
        }
        lines.next().map_or(Ok(Some(record)), |(_, number)| Err(bad_line(number)))
    }

    fn add_line(&mut self, line: &str) -> Option<()> {
        match line.split_whitespace().collect::<Vec<_>>()[..] {
            ["cpu", cpu, bank, counters] => self.cpus.push(CpuRecord {
                cpu: CpuNumber(cpu.parse().ok()?),
                bank: bank.parse().ok()?,
                counters: CounterSet::from_bits(hex(counters)?),
                controls: Vec::new(),
                counts: Vec::new(),
            }),
            ["control", at, mask, before, ref written @ ..] => {
                self.cpus.last_mut()?.controls.push(SavedControl {
                    address: address(at)?,
                    mask: hex(mask)?,
                    before: hex(before)?,
                    written: written.iter().map(|word| hex(word)).collect::<Option<_>>()?,
                });
            }
            ["count", at, before] => {
                let count = SavedCount { address: address(at)?, before: hex(before)? };
                self.cpus.last_mut()?.counts.push(count);
            }
            ["order", order] => self.order = order.parse().ok()?,
            ["edit", cpu, at, mask, original, written] => {
                let (cpu, address, mask) = (CpuNumber(cpu.parse().ok()?), address(at)?, hex(mask)?);
                let (original, written) = (hex(original)? & mask, hex(written)? & mask);
                self.edits.push(Edit { cpu, address, mask, original, written });
            }
            _ => return None,
        }
        Some(())
    }
}

/// Parses a journal and prints it again, for fuzzing. `None` if it is not from this `boot`.
#[doc(hidden)]
pub fn reprint_journal(text: &str, boot: &str) -> Result<Option<String>, Failure> {
    Ok(Record::parse(text, boot, Path::new("given"))?.map(|record| record.to_string()))
}
