//! Every register that is safe to read, as text that any later release reads on any machine.
//!
//! ```text
//! pmukit-dump 1
//! cpu GenuineIntel-6-8F-8      (or `unknown`)
//! simulated                    (only from the simulator)
//! ADDRESS NAME CPUS VALUE      (any number)
//! end
//! ```

use std::collections::BTreeMap;
use std::fmt;
use std::str::FromStr;

use pmukit_core::{
    Cause, CpuIdentity, CpuNumber, CpuSet, Failure, Order, RegisterAddress, SortedMap,
};
use pmukit_registers::{Access, RegisterInfo, parse_number};

use super::Lab;

const VERSION: u32 = 1;
/// 4,096 CPUs with 1,024 registers each. One line can stand for many values.
const MOST_VALUES: usize = 1 << 22;

/// The values of a machine's registers at about one time. It prints as, and parses from, a dump file.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Dump {
    /// The processor that they came from.
    pub identity: Option<CpuIdentity>,
    /// Whether that was the simulator.
    pub is_simulated: bool,
    registers: BTreeMap<RegisterAddress, (String, BTreeMap<CpuNumber, u64>)>,
}

/// A register that two dumps disagree about, in the same way on some CPUs.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Difference {
    /// The register.
    pub address: RegisterAddress,
    /// Its name in the dumps.
    pub name: String,
    /// The CPUs.
    pub cpus: CpuSet,
    /// Its value in each dump, if it is there.
    pub values: [Option<u64>; 2],
}

/// The CPUs that have each value, by their first CPU.
fn fold<T: Ord>(values: impl Iterator<Item = (CpuNumber, T)>) -> Vec<(CpuSet, T)> {
    let groups = SortedMap::grouping(values.map(|(cpu, value)| (value, cpu)));
    let mut groups: Vec<_> =
        groups.into_iter().map(|(value, cpus)| (CpuSet::from_iter(cpus), value)).collect();
    groups.order_by_key(|(cpus, _)| cpus.iter().next());
    groups
}

impl Dump {
    /// Sets one register of one CPU.
    pub fn insert(&mut self, name: &str, address: RegisterAddress, cpu: CpuNumber, value: u64) {
        // The name may come from a file, and go to a terminal.
        let name = || name.replace(|it: char| !it.is_ascii_graphic() || it == '#', "_");
        self.registers
            .entry(address)
            .or_insert_with(|| (name(), BTreeMap::new()))
            .1
            .insert(cpu, value);
    }

    /// One register of one CPU.
    pub fn get(&self, cpu: CpuNumber, address: RegisterAddress) -> Option<u64> {
        self.registers.get(&address)?.1.get(&cpu).copied()
    }

    /// The address and name of each register, with each of its values and the CPUs that hold it.
    pub fn folded(&self) -> impl Iterator<Item = (RegisterAddress, &str, CpuSet, u64)> {
        self.registers.iter().flat_map(|(&address, (name, values))| {
            let groups = fold(values.iter().map(|(&cpu, &value)| (cpu, value)));
            groups.into_iter().map(move |(cpus, value)| (address, name.as_str(), cpus, value))
        })
    }

    /// What differs in `other`, by address.
    pub fn differences(&self, other: &Self) -> Vec<Difference> {
        let registers: SortedMap<_, _> = other.registers.iter().chain(&self.registers).collect();
        let mut differences = Vec::new();
        for (&address, (name, _)) in registers {
            let both = [self, other].into_iter().filter_map(|dump| dump.registers.get(&address));
            let cpus: CpuSet = both.flat_map(|(_, values)| values.keys().copied()).collect();
            let pairs =
                cpus.iter().map(|cpu| (cpu, [self, other].map(|dump| dump.get(cpu, address))));
            for (cpus, values) in fold(pairs.filter(|(_, [one, other])| one != other)) {
                differences.push(Difference { address, name: name.clone(), cpus, values });
            }
        }
        differences
    }
}

impl fmt::Display for Dump {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let identity = self.identity.map_or("unknown".into(), |identity| identity.to_string());
        writeln!(f, "pmukit-dump {VERSION}\ncpu {identity}")?;
        if self.is_simulated {
            writeln!(f, "simulated")?;
        }
        for (address, name, cpus, value) in self.folded() {
            writeln!(f, "{:<#10x} {name:<36} {:<9} {value:#x}", address.0, cpus.to_string())?;
        }
        writeln!(f, "end")
    }
}

impl FromStr for Dump {
    type Err = Failure;

    fn from_str(text: &str) -> Result<Self, Failure> {
        let bad =
            |number, what: &str| Failure::new(Cause::Invalid, format!("line {number}: {what}"));
        let lines = text
            .trim_start_matches('\u{feff}')
            .lines()
            .flat_map(|it| it.split('\r'))
            .zip(1_usize..);
        let lines =
            lines.map(|(line, number)| (line.split('#').next().unwrap_or_default().trim(), number));
        let mut lines = lines.filter(|(line, _)| !line.is_empty());
        let (first, number) = lines.next().unwrap_or(("", 1));
        match first.to_ascii_lowercase().strip_prefix("pmukit-dump").map(|it| it.trim().parse()) {
            Some(Ok(VERSION)) => {}
            Some(Ok(version)) => {
                return Err(bad(number, &format!("version {version} needs a later pmukit")));
            }
            _ => return Err(bad(number, "this is no dump, which starts with `pmukit-dump 1`")),
        }
        let (mut dump, mut total) = (Self::default(), 0);
        let hexadecimal =
            |word: &str| parse_number(word).ok().filter(|_| word.contains(['x', 'X']));
        while let Some((line, number)) = lines.next() {
            let is = |word: &str, keyword| word.eq_ignore_ascii_case(keyword);
            let unclear = || {
                bad(
                    number,
                    "expected an address, a name, CPUs and a value, as in `0x10 TSC 0-3 0x1f`",
                )
            };
            match line.split_whitespace().collect::<Vec<_>>()[..] {
                [word] if is(word, "end") => {
                    return lines.next().map_or(Ok(dump), |(_, number)| {
                        Err(bad(number, "there is more after `end`"))
                    });
                }
                [word] if is(word, "simulated") => dump.is_simulated = true,
                [word, identity] if is(word, "cpu") && is(identity, "unknown") => {}
                [word, identity] if is(word, "cpu") => {
                    dump.identity =
                        Some(identity.parse().map_err(|_| {
                            bad(number, "expected a CPU such as GenuineIntel-6-55-4")
                        })?);
                }
                [address, name, cpus, value] => {
                    let address =
                        hexadecimal(address).and_then(|it| it.try_into().ok()).map(RegisterAddress);
                    let (address, value) = address.zip(hexadecimal(value)).ok_or_else(unclear)?;
                    let cpus: CpuSet = cpus.parse().map_err(|_| unclear())?;
                    total += cpus.len();
                    if total > MOST_VALUES {
                        return Err(bad(
                            number,
                            &format!("a dump has at most {MOST_VALUES} values"),
                        ));
                    } else if cpus
                        .iter()
                        .any(|cpu| dump.get(cpu, address).is_some_and(|it| it != value))
                    {
                        return Err(bad(number, &format!("{address} has another value above")));
                    }
                    cpus.iter().for_each(|cpu| dump.insert(name, address, cpu, value));
                }
                _ => return Err(unclear()),
            }
        }
        Err(Failure::new(Cause::Invalid, "the dump is cut short: its last line is not `end`"))
    }
}

impl Lab {
    /// Reads the catalogue's registers that `wanted` accepts, with those that their units depend on.
    /// It leaves out any whose read has a side effect, and any that a CPU turns out to lack.
    pub fn dump(
        &self,
        cpus: &CpuSet,
        wanted: impl Fn(&RegisterInfo) -> bool,
    ) -> Result<Dump, Failure> {
        let is_safe = |it: &RegisterInfo| !it.has_side_effect && it.access != Access::WriteOnly;
        let chosen = self.catalogue.registers().filter(|register| wanted(register));
        let addresses = chosen.flat_map(|it| {
            it.fields.iter().filter_map(|field| field.depends_on()).chain([it.address])
        });
        let mut addresses: Vec<_> = addresses.collect();
        addresses.order();
        addresses.dedup();
        let registers = addresses.into_iter().map(|address| self.catalogue.at(address));
        let registers: Vec<_> = registers.filter(|register| is_safe(register)).collect();
        let mut dump = Dump {
            identity: self.catalogue.identity(),
            is_simulated: self.device.is_simulated(),
            ..Dump::default()
        };
        for cpu in cpus.iter() {
            self.device.check_reads(cpu)?;
            for register in &registers {
                match self.read(cpu, register.address) {
                    Ok(value) => dump.insert(&register.name, register.address, cpu, value),
                    Err(failure)
                        if matches!(
                            failure.cause(),
                            Cause::NoSuchRegister | Cause::NotAllowlisted
                        ) => {}
                    Err(failure) => return Err(failure),
                }
            }
        }
        Ok(dump)
    }
}
