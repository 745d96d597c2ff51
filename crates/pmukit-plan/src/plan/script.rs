//! A plan as a shell script for msr-tools. Making it touches no register.

use alloc::borrow::ToOwned;
use alloc::format;
use alloc::string::{String, ToString};
use alloc::vec::Vec;
use core::fmt;

use pmukit_core::{
    CoreType, CpuIdentity, Family, FreeRunning, Program, RegisterAddress, RegisterWrite,
    ResolvedEvent, SortedMap, Width,
};
use pmukit_x86::{EnergyMeter, EnergyUnit};

use super::{Pass, Plan, PlanError};
use crate::{Core, Encoder};

/// The least time in which an energy register wraps, at 1 kW in steps of 15 microjoules.
const ENERGY_WRAP_SECONDS: u64 = 65;

/// A POSIX shell script that counts a command with `wrmsr` and `rdmsr`, once for each pass. It
/// prints as the script.
#[derive(Clone, Debug)]
pub struct WrmsrScript<'a> {
    core: &'a Core,
    passes: Vec<(&'a Pass, Program)>,
    /// By the event's position.
    meters: SortedMap<usize, Meter>,
    /// One for each reading, in the order asked.
    lines: Vec<Line<'a>>,
}

/// A register that runs by itself, and is read around the first pass.
#[derive(Clone, Copy, Debug)]
enum Meter {
    Cycles(RegisterAddress),
    Energy(EnergyMeter),
}

#[derive(Clone, Debug)]
struct Line<'a> {
    name: &'a str,
    /// Each event's position and weight, or `None` if one of them cannot be read.
    terms: Option<Vec<(usize, i32)>>,
}

impl Plan {
    /// The script that runs the passes of one type of core, given by position. An event with a
    /// period is refused, since the kernel has no handler for an interrupt that a script sets up.
    pub fn wrmsr_script(&self, core: usize) -> Result<WrmsrScript<'_>, PlanError> {
        let passes = self.passes.iter().filter(|pass| pass.core() == core);
        let passes = passes.map(|pass| {
            pass.x86()?;
            match pass.requests.iter().position(|request| request.period.is_some()) {
                Some(position) => {
                    let reason = "a script must not enable interrupts; leave out the period";
                    Err(pass.invalid(position, reason.to_owned()))
                }
                None => Ok((pass, pass.program()?)),
            }
        });
        let passes: Vec<_> = passes.collect::<Result<_, PlanError>>()?;
        let no_msrs = |name: &str| PlanError::NoMsrs { cpu: name.into() };
        let core = self.cores.get(core).ok_or_else(|| no_msrs("that type of core"))?;
        if !matches!(core.encoder, Encoder::X86(_)) {
            return Err(no_msrs(&core.pmu.name));
        }
        let meters = self.irregular.iter().filter_map(|(at, it)| Some((*at, meter(core, it)?)));
        let mut script = WrmsrScript { core, passes, meters: meters.collect(), lines: Vec::new() };

        let placed = self.passes.iter().flat_map(Pass::events);
        let mut lines: Vec<_> =
            placed.map(|it| (it.index, Some(script.line(&it.name, [(it.index, 1)])))).collect();
        for entry in self.irregular.chunk_by(|earlier, later| later.1.continues(&earlier.1)) {
            lines.extend(entry.iter().map(|&(index, _)| (index, None)));
            let weight = |event: &ResolvedEvent| event.term.as_ref().map_or(1, |term| term.weight);
            let terms = entry.iter().map(|(index, event)| (*index, weight(event)));
            lines.push((entry[0].0, Some(script.line(entry[0].1.reading_name(), terms))));
        }
        // The last word on each event holds, so a sum stands in the place of its terms.
        script.lines = SortedMap::from_iter(lines).into_values().flatten().collect();
        Ok(script)
    }
}

fn meter(core: &Core, event: &ResolvedEvent) -> Option<Meter> {
    let Encoder::X86(x86) = &core.encoder else { return None };
    let name = match (event.sources.iter().find_map(|it| it.free_running)?, core.pmu.identity) {
        (FreeRunning::Tsc, _) => "TSC",
        (FreeRunning::Aperf, _) => "APERF",
        (FreeRunning::Mperf, _) => "MPERF",
        // The models that count in microjoules share their table with one that does not.
        (FreeRunning::Energy(domain), Some(CpuIdentity::X86(identity))) => {
            let meter = EnergyMeter::of(identity, domain);
            return meter.filter(|it| it.unit != EnergyUnit::Microjoules).map(Meter::Energy);
        }
        _ => return None,
    };
    let counts_all = event.privilege.is_none_or(|levels| levels.contains(Default::default()));
    x86.register_named(name).filter(|_| counts_all).map(|it| Meter::Cycles(it.address()))
}

impl Meter {
    fn address(self) -> RegisterAddress {
        match self {
            Self::Cycles(address) | Self::Energy(EnergyMeter { address, .. }) => address,
        }
    }
}

impl<'a> WrmsrScript<'a> {
    /// The names of the events that it cannot read, for which it prints no number.
    pub fn left_out(&self) -> impl Iterator<Item = &'a str> {
        self.lines.iter().filter(|line| line.terms.is_none()).map(|line| line.name)
    }

    /// Whether it reads nothing at all.
    pub fn is_empty(&self) -> bool {
        self.passes.is_empty() && self.meters.is_empty()
    }

    fn line(&self, name: &'a str, terms: impl IntoIterator<Item = (usize, i32)>) -> Line<'a> {
        let is_read = |&(index, _): &(usize, i32)| {
            let mut placed = self.passes.iter().flat_map(|(pass, _)| pass.events());
            self.meters.contains_key(&index) || placed.any(|event| event.index == index)
        };
        Line { name, terms: terms.into_iter().map(|term| Some(term).filter(is_read)).collect() }
    }

    fn write_checks(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let pmu = &self.core.pmu;
        let name = quoted(&pmu.name);
        let model = pmu.identity.and_then(pmukit_tables::by_identity);
        let tests: Vec<String> = match (model, pmu.identity, pmu.family) {
            (Some(model), ..) => (model.x86_models())
                .map(|(vendor, family, models, steppings)| {
                    let (vendor, (first, last)) =
                        (quoted(&vendor.to_string()), models.into_inner());
                    format!("is_model {vendor} {family} {first} {last} {steppings:#x}")
                })
                .collect(),
            (_, Some(CpuIdentity::X86(it)), _) => {
                let vendor = quoted(&it.vendor.to_string());
                [format!("is_model {vendor} {0} {1} {1} 0xffff", it.family, it.model)].into()
            }
            (.., Family::Amd) => ["AuthenticAMD", "HygonGenuine"].map(vendor_test).into(),
            _ => [vendor_test("GenuineIntel")].into(),
        };
        writeln!(f, "\n{} ||", tests.join(" ||\n    "))?;
        writeln!(
            f,
            "    refuse \"CPU $cpu ($vendor, family $family, model $model) is not \"{name}"
        )?;
        if let Some(CoreType { kind, .. }) =
            pmu.core_type.filter(|_| model.is_some_and(|it| it.cores().len() > 1))
        {
            let kernel_name = match &*self.core.perf_name {
                "cpu_lowpower" => "cpu_lowpower",
                _ if kind == CoreType::ATOM => "cpu_atom",
                _ => "cpu_core",
            };
            writeln!(
                f,
                "is_type {kernel_name} || refuse \"Linux does not list CPU $cpu under {kernel_name}\""
            )?;
        }
        Ok(())
    }

    /// Leaves each event's count in `countN`, and in `wrappedN` whether it may have wrapped.
    fn write_pass(&self, f: &mut fmt::Formatter<'_>, round: usize) -> fmt::Result {
        let (pass, idle) = (self.passes.get(round), Program::default());
        let program = pass.map_or(&idle, |(_, program)| program);
        let meters = || self.meters.iter().filter(|_| round == 0);
        writeln!(f, "\n# Pass {} of {}", round + 1, self.passes.len().max(1))?;
        writeln!(f, "stop() {{\n    trap - EXIT")?;
        program.stop.iter().try_for_each(|write| write_line(f, "    ", write))?;
        writeln!(f, "}}\nbegan=$(seconds)")?;
        for (index, meter) in meters() {
            // A register that this part lacks reads 0, or cannot be read.
            writeln!(f, "first{index}=$(get {}) || first{index}=0", meter.address())?;
        }
        writeln!(f, "trap stop EXIT")?;
        program.start.iter().try_for_each(|write| write_line(f, "", write))?;
        writeln!(f, "taskset -c \"$cpu\" \"$@\" || status=$?\nstop")?;
        for (index, meter) in meters() {
            writeln!(f, "[ \"$first{index}\" = 0 ] || last{index}=$(get {})", meter.address())?;
        }
        writeln!(f, "took=$(($(seconds) - began))")?;
        let events = pass.into_iter().flat_map(|(pass, _)| pass.events());
        for (event, read) in events.zip(&program.reads) {
            let (index, address) = (event.index, read.register.address());
            // The most events in a second, on the cores that have counters of this width.
            let rate = if read.width <= Width::BITS_40 { 16_000_000_000 } else { 64_000_000_000 };
            writeln!(f, "count{index}=$(get {address})")?;
            writeln!(f, "wrapped{index}=$((took >= {}))", read.width.max() / rate)?;
        }
        for (index, meter) in meters() {
            let (mask, wrapped) = match meter {
                Meter::Cycles(_) => ("", "0".into()),
                Meter::Energy(_) => {
                    (" & 0xffffffff", format!("$((took >= {ENERGY_WRAP_SECONDS}))"))
                }
            };
            writeln!(
                f,
                "count{index}=$((${{last{index}:-0}} - first{index}{mask})) wrapped{index}={wrapped}"
            )?;
        }
        Ok(())
    }

    fn write_report(&self, f: &mut fmt::Formatter<'_>, line: &Line<'_>) -> fmt::Result {
        let name = quoted(line.name);
        let Some(terms) = &line.terms else {
            return writeln!(f, "omit {name} 'no register that a script can read counts it'");
        };
        let join = |part: fn(&(usize, i32)) -> String| {
            terms.iter().map(part).collect::<Vec<_>>().join(" + ")
        };
        let mut count =
            format!("$(({}))", join(|(index, weight)| format!("{weight} * count{index}")));
        let wrapped = join(|(index, _)| format!("wrapped{index}"));
        for (index, meter) in
            terms.iter().filter_map(|(index, _)| Some((index, self.meters.get(index)?)))
        {
            if let Meter::Energy(EnergyMeter { units, unit, .. }) = meter {
                let exponent = match unit {
                    EnergyUnit::Fixed(exponent) => exponent.to_string(),
                    _ => format!("$(($(get {units}) >> 8 & 0x1f))"),
                };
                count = format!("\"$(joules {count} {exponent})\"");
            }
            write!(
                f,
                "[ \"$first{index}\" = 0 ] && omit {name} 'this CPU does not meter it' ||\n    "
            )?;
        }
        writeln!(f, "report {count} {name} $(({wrapped}))")
    }
}

impl fmt::Display for WrmsrScript<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(include_str!("script.sh"))?;
        self.write_checks(f)?;
        (0..self.passes.len().max(1)).try_for_each(|round| self.write_pass(f, round))?;
        writeln!(f)?;
        self.lines.iter().try_for_each(|line| self.write_report(f, line))?;
        writeln!(f, "exit \"$status\"")
    }
}

fn vendor_test(vendor: &str) -> String {
    format!("[ \"$vendor\" = {vendor} ]")
}

fn quoted(text: &str) -> String {
    format!("'{}'", text.replace('\'', r"'\''"))
}

/// Where other counters own bits of the register, the line reads it first and keeps them.
fn write_line(f: &mut fmt::Formatter<'_>, indent: &str, write: &RegisterWrite) -> fmt::Result {
    let RegisterWrite { register, value, owned, .. } = *write;
    let address = register.address();
    if owned == u64::MAX {
        return writeln!(f, "{indent}wrmsr -p \"$cpu\" {address} {value:#x} # {register}");
    }
    // An assignment of its own, so that a failed read ends the script.
    writeln!(f, "{indent}old=$(get {address})")?;
    writeln!(
        f,
        "{indent}wrmsr -p \"$cpu\" {address} $((old & ~{owned:#x} | {value:#x})) # {register}"
    )
}
