//! Registers over time: chosen ones, or the everyday view of frequency, temperature and power.

use std::collections::BTreeMap;
use std::time::Duration;

use pmukit_core::{
    Backend, Cause, CpuNumber, CpuSet, EnergyDomain, Failure, FreeRunning, ResolvedEvent, Scope,
    Session, SortedMap, Source, SourceKind, Tally, Width,
};
use pmukit_registers::{Basis, FieldInfo, Quantity, RegisterInfo};

use super::Lab;
use crate::topology::Topology;

/// RAPL's 32 bits can wrap in little more than this.
const NARROW_WRAP: Duration = Duration::from_secs(30);

/// Reads the same registers again and again.
#[derive(Debug)]
pub struct Watcher<'a> {
    lab: &'a Lab,
    places: &'a [(RegisterInfo, Option<FieldInfo>)],
    cpus: CpuSet,
    last: SortedMap<(CpuNumber, usize), (u64, Duration)>,
}

/// One register of one CPU, at one time.
#[derive(Clone, Copy, Debug, PartialEq)]
#[non_exhaustive]
pub struct Sample {
    /// Its position among the watched places.
    pub place: usize,
    /// The CPU.
    pub cpu: CpuNumber,
    /// The whole register.
    pub value: u64,
    /// The watched field in its unit or, if the register has only one field with a unit, that.
    pub quantity: Option<Quantity>,
    /// For a register that counts, its gain in a second since the last sample, in that unit if it has
    /// one. `None` where a wrap may have been missed.
    pub rate: Option<f64>,
}

impl Watcher<'_> {
    /// Reads every place on every CPU.
    pub fn sample(&mut self) -> Result<Vec<Sample>, Failure> {
        let mut samples = Vec::new();
        for cpu in self.cpus.iter() {
            for (place, (register, field)) in self.places.iter().enumerate() {
                let (value, now) = (self.lab.read(cpu, register.address)?, self.lab.device.now());
                let measured: Vec<_> =
                    register.fields.iter().filter(|it| it.unit().is_some()).collect();
                let shown =
                    field.as_ref().or(measured.first().copied().filter(|_| measured.len() == 1));
                let in_unit =
                    |value| shown?.quantity(value, |address| self.lab.read(cpu, address).ok());
                let earlier = self.last.insert((cpu, place), (value, now));
                let rate = register.counts.zip(earlier).and_then(|(width, (earlier, then))| {
                    let (gain, time) = (width.elapsed(earlier, value), now.saturating_sub(then));
                    // Half the range in one step is a register that someone has reset.
                    let is_sound = if width <= Width::BITS_40 {
                        time < NARROW_WRAP
                    } else {
                        gain < width.max() / 2
                    };
                    let gain = match in_unit(gain) {
                        Some(quantity) => {
                            (quantity.basis == Basis::Known).then_some(quantity.value)?
                        }
                        None => gain as f64,
                    };
                    (is_sound && !time.is_zero()).then(|| gain / time.as_secs_f64())
                });
                samples.push(Sample { place, cpu, value, quantity: in_unit(value), rate });
            }
        }
        Ok(samples)
    }
}

/// What the machine did between two samples. A figure that it does not meter is `None`.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct Activity {
    /// Each CPU.
    pub cpus: Vec<CpuActivity>,
    /// Each package that holds one of them.
    pub packages: Vec<PackageActivity>,
}

/// One CPU's part of an [`Activity`].
#[derive(Clone, Copy, Debug, PartialEq)]
#[non_exhaustive]
pub struct CpuActivity {
    /// The CPU.
    pub cpu: CpuNumber,
    /// A number that the threads of its core share.
    pub core: u32,
    /// Its package.
    pub package: u32,
    /// Its real frequency while it was awake.
    pub megahertz: Option<f64>,
    /// The share of the time for which it was awake, from 0 to 1.
    pub busy: Option<f64>,
    /// Its core's temperature at the end.
    pub celsius: Option<f64>,
}

/// One package's part of an [`Activity`].
#[derive(Clone, Copy, Debug, PartialEq)]
#[non_exhaustive]
pub struct PackageActivity {
    /// The package.
    pub package: u32,
    /// Its mean power.
    pub watts: Option<f64>,
    /// That of its memory.
    pub dram_watts: Option<f64>,
    /// Its temperature at the end.
    pub celsius: Option<f64>,
}

const METERS: [FreeRunning; 5] = [
    FreeRunning::Tsc,
    FreeRunning::Aperf,
    FreeRunning::Mperf,
    FreeRunning::Energy(EnergyDomain::Package),
    FreeRunning::Energy(EnergyDomain::Dram),
];
const JOULE: f64 = (1_u64 << 32) as f64;

/// The everyday view. It only reads.
#[derive(Debug)]
pub struct Overview<'a> {
    lab: &'a Lab,
    /// The back end keeps count across wraps, and knows each model's units and dies.
    session: Box<dyn Session>,
    topology: SortedMap<CpuNumber, Topology>,
    last: Vec<Tally>,
}

impl Overview<'_> {
    /// What has happened since the last call, or since it was made.
    pub fn sample(&mut self) -> Result<Activity, Failure> {
        let mut tallies = self.last.clone();
        self.session.read(&mut tallies)?;
        // Each meter's gain in a second, by CPU or by package.
        let mut rates = BTreeMap::<_, Option<f64>>::new();
        for ((part, now), then) in self.session.parts().iter().zip(&tallies).zip(&self.last) {
            let Some((cpu, place)) = part.cpu.and_then(|cpu| Some((cpu, self.topology.get(&cpu)?)))
            else {
                continue;
            };
            let owner = if matches!(METERS[part.event], FreeRunning::Energy(_)) {
                place.package
            } else {
                cpu.0
            };
            let gain = now.since(*then);
            let rate = (gain.disturbances == 0 && gain.enabled_ns > 0)
                .then(|| gain.raw as f64 * 1e9 / gain.enabled_ns as f64);
            let sum = rates.entry((part.event, owner)).or_insert(Some(0.0));
            *sum = sum.zip(rate).map(|(sum, rate)| sum + rate);
        }
        self.last = tallies;
        let rates =
            |owner| std::array::from_fn(|meter| rates.get(&(meter, owner)).copied().flatten());
        let (mut cpus, mut packages) = (Vec::new(), SortedMap::default());
        for (&cpu, &Topology { core, package, .. }) in self.topology.iter() {
            let [tsc, aperf, mperf, ..]: [_; METERS.len()] = rates(cpu.0);
            let busy = mperf.zip(tsc).filter(|(_, tsc)| *tsc > 0.0).map(|(mperf, tsc)| mperf / tsc);
            let megahertz = aperf
                .zip(busy)
                .filter(|(_, busy)| *busy > 0.0)
                .map(|(aperf, busy)| aperf / busy / 1e6);
            let celsius = self.celsius(cpu, "IA32_THERM_STATUS");
            // The two registers are read a moment apart.
            cpus.push(CpuActivity {
                cpu,
                core,
                package,
                megahertz,
                busy: busy.map(|it| it.min(1.0)),
                celsius,
            });
            packages.or_insert_with(package, || {
                let [.., watts, dram_watts] = rates(package).map(|rate| Some(rate? / JOULE));
                PackageActivity {
                    package,
                    watts,
                    dram_watts,
                    celsius: self.celsius(cpu, "IA32_PACKAGE_THERM_STATUS"),
                }
            });
        }
        Ok(Activity { cpus, packages: packages.into_values().collect() })
    }

    fn celsius(&self, cpu: CpuNumber, register: &str) -> Option<f64> {
        let register = self.lab.catalogue.named(register)?;
        let read = |address| self.lab.read(cpu, address).ok().filter(|&value| value != 0);
        let quantity =
            register.field("DigitalReadout").ok()?.quantity(read(register.address)?, read)?;
        (quantity.basis == Basis::Known).then_some(quantity.value)
    }
}

impl Lab {
    /// Watches registers or fields, as [`Catalogue::place`](pmukit_registers::Catalogue::place) gives them.
    pub fn watch<'a>(
        &'a self,
        places: &'a [(RegisterInfo, Option<FieldInfo>)],
        cpus: &CpuSet,
    ) -> Watcher<'a> {
        Watcher { lab: self, places, cpus: cpus.clone(), last: SortedMap::default() }
    }

    /// Starts to watch the frequency, busy share and temperature of `cpus`, and their packages' power.
    pub fn overview(&self, cpus: &CpuSet) -> Result<Overview<'_>, Failure> {
        let events = METERS.map(|meter| {
            let mut source = Source::new("msr".into(), SourceKind::Other);
            source.free_running = Some(meter);
            ResolvedEvent::new("meter", vec![source])
        });
        let topology = cpus
            .iter()
            .map(|cpu| Ok((cpu, self.processor(cpu)?.topology)))
            .collect::<Result<_, Failure>>()?;
        let mut session = self.msr.open(&events, &Scope::Cpus(cpus.clone()))?;
        if !self.msr.is_rehearsal
            && session.parts().iter().all(|part| METERS[part.event] == FreeRunning::Tsc)
        {
            let failure = Failure::new(
                Cause::NoSuchRegister,
                "this machine meters neither frequency nor power",
            );
            return Err(failure.with_remedy(
                "name the registers to watch; `pmukit msr dump` shows those that answer",
            ));
        }
        session.start()?;
        let last = vec![Tally::default(); session.parts().len()];
        Ok(Overview { lab: self, session, topology, last })
    }
}
