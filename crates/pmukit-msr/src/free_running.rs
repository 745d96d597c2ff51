//! The registers that count by themselves: the TSC, APERF, MPERF and RAPL, and any other that an event names.
//! They are only ever read.

use std::ops::Range;
use std::time::Duration;

use pmukit_core::{
    Cause, EnergyDomain, Failure, Following, FreeRunning, MeteredRegister, RegisterAddress,
    Relation, Sharing, Whole, Width,
};
use pmukit_x86::{EnergyMeter, EnergyUnit};

use crate::device::{Device, TSC};
use crate::processor::Processor;
use crate::widen::Widener;

const MPERF: RegisterAddress = RegisterAddress(0xe7);
pub(crate) const APERF: RegisterAddress = RegisterAddress(0xe8);
/// The family and model of Cascade Lake-AP, whose two dies each have their own registers.
const METERED_BY_DIE: (u16, u8) = (6, 0x55);

/// More than any one register meters.
const MOST_WATTS: f64 = 2_000.0;
/// Energy is reported in units of 2^-32 joules.
const JOULE: u128 = 1 << 32;

/// How long a narrow register that is known to be slow takes to wrap, at the least.
const SLOW_WRAP: Duration = Duration::from_secs(16);
/// A meter is read four times in its wrap time, so a sampled one every 10 ms.
const SAMPLING: Duration = Duration::from_millis(40);

/// A register that an event named.
#[derive(Clone, Debug)]
struct Named {
    register: MeteredRegister,
    /// What its value is the distance below.
    limit: Option<u64>,
    last: Option<u64>,
    /// The sum of its samples, each times the nanoseconds for which it held.
    area: u128,
}

impl Named {
    fn value(&self, register: u64) -> Option<u64> {
        let value = self.register.bits.field().get(register);
        let is_valid = self.register.valid.is_none_or(|bit| register >> bit & 1 == 1);
        self.limit.map_or(Some(value), |limit| limit.checked_sub(value)).filter(|_| is_valid)
    }

    /// The gain of the area, in microseconds. The value is taken to move evenly between two reads.
    fn sample(&mut self, register: u64, nanoseconds: u64) -> Option<u64> {
        let (value, before) = (self.value(register), self.area);
        let last = std::mem::replace(&mut self.last, value);
        self.area += (u128::from(last?) + u128::from(value?)).checked_mul(nanoseconds.into())? / 2;
        u64::try_from(self.area / 1000).ok().map(|total| total - (before / 1000) as u64)
    }
}

/// One free-running register of one CPU.
#[derive(Clone, Debug)]
pub(crate) struct Meter {
    pub(crate) origin: (usize, usize),
    pub(crate) whole: Option<Whole>,
    address: RegisterAddress,
    /// What one count is worth, as a fraction.
    worth: (u128, u128),
    pub(crate) widener: Widener,
    named: Option<Named>,
}

/// Equal for the CPUs that share the register, of which only one must be read.
pub(crate) fn sharing_key(processor: &Processor, kind: FreeRunning) -> u32 {
    match kind {
        FreeRunning::Energy(EnergyDomain::Platform) => 0,
        FreeRunning::Energy(EnergyDomain::Cores) if processor.is_amd() => processor.topology.core,
        // Later parts may list dies too, and still meter the package as a whole.
        FreeRunning::Energy(_)
            if METERED_BY_DIE == (processor.identity.family, processor.identity.model) =>
        {
            processor.topology.die
        }
        FreeRunning::Energy(_) => processor.topology.package,
        FreeRunning::Register(register) if register.sharing == Some(Sharing::Package) => {
            sharing_key(processor, FreeRunning::Energy(EnergyDomain::Package))
        }
        FreeRunning::Register(register) => processor.sharing_key(register.sharing),
        _ => processor.cpu.0,
    }
}

fn energy_worth(unit: EnergyUnit, units: u64) -> (u128, u128) {
    let exponent = EnergyMeter::EXPONENT.get(units);
    match unit {
        EnergyUnit::Stated => (JOULE >> exponent, 1),
        EnergyUnit::Microjoules => (JOULE << exponent, 1_000_000),
        EnergyUnit::Fixed(exponent) => (JOULE >> exponent, 1),
    }
}

impl Meter {
    /// With `verify`, a register that reads 0 is taken to be absent: all of these have been running
    /// since power-on, and hypervisors and unused RAPL domains answer with zeros. Without, APERF and
    /// MPERF are taken to be present, so that a dry run shows their reads on any machine.
    pub(crate) fn open(
        device: &dyn Device,
        processor: &Processor,
        kind: FreeRunning,
        origin: (usize, usize),
        verify: bool,
    ) -> Result<Self, Failure> {
        let cpu = processor.cpu;
        let absent = |what: &str| {
            Failure::new(Cause::NoSuchRegister, format!("CPU {cpu} does not meter {what}"))
                .with_remedy("`pmukit doctor` lists what it does meter")
        };
        let cycles = |address| Self {
            origin,
            whole: None,
            address,
            worth: (1, 1),
            widener: Widener::of_events(Width::BITS_64),
            named: None,
        };
        let (meter, what) = match kind {
            FreeRunning::Register(register) => {
                return Self::of_register(device, processor, register, origin, verify);
            }
            FreeRunning::Tsc => (cycles(TSC), "time"),
            FreeRunning::Aperf if processor.has_aperf || !verify => (cycles(APERF), "APERF"),
            FreeRunning::Mperf if processor.has_aperf || !verify => (cycles(MPERF), "MPERF"),
            FreeRunning::Energy(domain) => {
                let what = "the energy of that domain";
                let EnergyMeter { address, units, unit, .. } =
                    EnergyMeter::of(processor.identity, domain).ok_or_else(|| absent(what))?;
                let worth = energy_worth(unit, device.read(cpu, units)?);
                let joules_per_wrap = worth.0 as f64 / worth.1 as f64;
                let wrap_time = Duration::from_secs_f64(joules_per_wrap / MOST_WATTS);
                let widener = Widener::of_steps(Width::BITS_32, wrap_time);
                let is_per_core = domain == EnergyDomain::Cores && processor.is_amd();
                let whole = Some(if is_per_core { Whole::Core } else { Whole::Socket });
                (Self { origin, whole, address, worth, widener, named: None }, what)
            }
            _ => return Err(absent("APERF and MPERF")),
        };
        if verify && meter.read(device, processor)? == 0 { Err(absent(what)) } else { Ok(meter) }
    }

    fn of_register(
        device: &dyn Device,
        processor: &Processor,
        register: MeteredRegister,
        origin: (usize, usize),
        verify: bool,
    ) -> Result<Self, Failure> {
        let (cpu, address, field) = (processor.cpu, register.bits.address, register.bits.field());
        let (mut worth, mut limit) = ((1, 1), None);
        if let Some((relation, other)) = register.reference {
            let whole = device.read(cpu, other.address)?;
            if verify && whole == 0 {
                let message =
                    format!("its unit depends on {}, which reads 0 on CPU {cpu}", other.address);
                return Err(Failure::new(Cause::NoSuchRegister, message));
            }
            let value = other.field().get(whole);
            match (relation, register.following) {
                (Relation::Below, _) => limit = Some(value),
                (Relation::Doubled, _) => worth = (1 << value.min(32), 1),
                (Relation::Halved, Following::Sampled) => worth = (1, 1 << value.min(64)),
                (Relation::Halved, _) => worth = (JOULE, 1 << value.min(64)),
            }
        }
        let width = Width::new(field.high() - field.low() + 1).unwrap_or(Width::BITS_64);
        let widener = match register.following {
            Following::Sampled => Widener::of_steps(width, SAMPLING),
            Following::Slow if width <= Width::BITS_32 => Widener::of_steps(width, SLOW_WRAP),
            _ => Widener::of_events(width),
        };
        if field.get(device.read(cpu, address)?) > u32::MAX.into()
            && register.following == Following::Sampled
        {
            let failure = Failure::new(
                Cause::NoSuchRegister,
                format!("register {address} holds too large a value to average"),
            );
            return Err(failure.with_remedy("name one of its fields, or add `count` if it counts"));
        }
        Ok(Self {
            origin,
            whole: match register.sharing {
                Some(Sharing::Package) => Some(Whole::Socket),
                Some(Sharing::Module) => Some(Whole::Cluster),
                Some(Sharing::Core) => Some(Whole::Core),
                _ => None,
            },
            address,
            worth,
            widener,
            named: Some(Named { register, limit, last: None, area: 0 }),
        })
    }

    /// Takes `value`, read no earlier than `time`, as the starting point.
    pub(crate) fn restart(&mut self, mut value: u64, time: Duration) {
        if let Some(named) = &mut self.named {
            named.last = named.value(value);
            value = named.register.bits.field().get(value);
        }
        self.widener.restart(value, time);
    }

    /// The gain up to `value`, read within `time` and `nanoseconds` after the last. `None` if it is in doubt.
    pub(crate) fn advance(
        &mut self,
        value: u64,
        time: &Range<Duration>,
        nanoseconds: u64,
    ) -> Option<u64> {
        match &mut self.named {
            Some(named) if named.register.following == Following::Sampled => {
                named.sample(value, nanoseconds)
            }
            Some(named) => self.widener.advance(named.register.bits.field().get(value), time),
            None => self.widener.advance(value, time),
        }
    }

    pub(crate) fn read(&self, device: &dyn Device, processor: &Processor) -> Result<u64, Failure> {
        match self.address {
            TSC => device.time_stamp(processor.cpu),
            address => device.read(processor.cpu, address),
        }
    }

    /// `counts` in the unit that is reported.
    pub(crate) fn scale(&self, counts: u64) -> u64 {
        (u128::from(counts) * self.worth.0 / self.worth.1) as u64
    }
}

#[cfg(test)]
mod tests {
    use pmukit_core::CpuIdentity;

    use super::*;

    #[test]
    fn some_models_overrule_the_units_register() {
        for (model, domain, units, microjoules) in [
            ("AuthenticAMD-25-1", EnergyDomain::Package, 0xa_1003, 15),
            ("GenuineIntel-6-55", EnergyDomain::Package, 0xa_0e03, 61),
            ("GenuineIntel-6-55", EnergyDomain::Dram, 0xa_0e03, 15),
            ("GenuineIntel-6-8f", EnergyDomain::Dram, 0xa_0e03, 61),
            ("GenuineIntel-6-8f", EnergyDomain::Platform, 0xa_0e03, 1_000_000),
            ("GenuineIntel-6-37", EnergyDomain::Package, 0x505, 32),
        ] {
            let Ok(CpuIdentity::X86(identity)) = model.parse() else { panic!("{model}") };
            let (numerator, denominator) =
                energy_worth(EnergyMeter::of(identity, domain).unwrap().unit, units);
            assert_eq!(numerator * 1_000_000 / denominator / JOULE, microjoules, "{model}");
        }
    }
}
