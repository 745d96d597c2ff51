//! The back end: scopes to the driver's modes, and events to admitted counters.

use std::panic::RefUnwindSafe;
use std::sync::Arc;
use std::time::{Duration, Instant};

use pmukit_core::kernel::Kernel;
use pmukit_core::{
    Admission, Backend, Capabilities, Cause, Children, CpuNumber, Failure, Finding, GroupRule,
    Order, Part, Pmu, Privilege, ProcessId, ResolvedEvent, Scope, Session, Width,
};

use crate::abi::{self, Class, Place};
use crate::allocate::{allocate, explain};
use crate::clock::Clock;
use crate::driver::Driver;
use crate::names::needs_no_counter;
use crate::recipe::{Recipe, general_class};
use crate::session::{Counting, HwpmcSession, Reach};
use crate::sys::Libpmc;
use crate::widen::Widener;

/// Counting through FreeBSD's hwpmc driver.
#[derive(Clone, Debug)]
pub struct Hwpmc {
    pmus: Vec<Pmu>,
    library: Option<Libpmc>,
    clock: Clock,
}

impl Hwpmc {
    /// The back end for a machine with these core types, in the order that sources number them.
    /// Without any it counts only libpmc's own event names. Nothing is loaded until it is used.
    pub fn new<'a>(pmus: impl IntoIterator<Item = &'a Pmu>) -> Self {
        let origin = Instant::now();
        let clock = Clock(Arc::new(move || origin.elapsed()));
        Self { pmus: pmus.into_iter().cloned().collect(), library: None, clock }
    }

    /// Uses `library` in place of the system's.
    #[must_use]
    pub fn with_library(self, library: Libpmc) -> Self {
        Self { library: Some(library), ..self }
    }

    /// Uses a stand-in's clock to judge whether a counter can have wrapped.
    #[doc(hidden)]
    #[must_use]
    pub fn with_clock(
        self,
        now: impl Fn() -> Duration + Send + Sync + RefUnwindSafe + 'static,
    ) -> Self {
        Self { clock: Clock(Arc::new(now)), ..self }
    }

    fn connect(&self) -> Result<Driver, Failure> {
        Driver::connect(self.library.clone().map_or_else(Libpmc::system, Ok)?)
    }

    /// The rows that count a core's events: not software, the TSC, or what lies outside the core.
    fn usable_counters(&self, driver: &Driver) -> usize {
        let other = [Class::SOFT, Class::TSC, Class::UNCORE, Class::UNCORE_FIXED];
        let classes = driver.info.classes().filter(|info| !other.contains(&info.class));
        let known = self.pmus.iter().filter(|pmu| general_class(pmu).is_some());
        let usable =
            |class| known.clone().fold(driver.counters(class), |all, pmu| all & pmu.counters);
        classes.map(|info| usable(info.class).len()).sum()
    }

    fn recipe(
        &self,
        driver: &Driver,
        event: &ResolvedEvent,
        scope: &Scope,
    ) -> Result<(Recipe, Privilege), Failure> {
        let needs_counter = event.sources.iter().any(|source| {
            source.kind.is_core() && !source.libpmc_name.as_deref().is_some_and(needs_no_counter)
        });
        if needs_counter && self.usable_counters(driver) == 0 {
            return Err(no_pmu());
        }
        let (recipe, privilege) = Recipe::new(driver, &self.pmus, event)?;
        if recipe.leaks(driver, &self.pmus)
            && !matches!(scope, Scope::Cpus(cpus) if cpus.len() == 1)
        {
            let message = "this CPU's hyper-threads add to each other's counts of this event";
            return Err(Failure::new(Cause::Unsupported, message)
                .with_remedy("count one CPU, turn SMT off, or use `--backend msr`"));
        }
        Ok((recipe, privilege))
    }
}

fn no_pmu() -> Failure {
    Failure::new(Cause::NoPmu, "no PMU: the hwpmc driver found no hardware counters").with_remedy(
        "in a virtual machine, have the hypervisor pass the PMU through; otherwise this CPU may \
         be newer than the driver",
    )
}

/// FreeBSD describes no PMU in files. What it adds to a target is libpmc's names.
impl Kernel for Hwpmc {
    fn read(&self, _path: &str) -> Option<String> {
        None
    }

    fn list(&self, _path: &str) -> Vec<String> {
        Vec::new()
    }

    fn libpmc_names(&self) -> Vec<String> {
        self.connect().map(|driver| driver.event_names()).unwrap_or_default()
    }

    fn has_libpmc_name(&self, name: &str) -> bool {
        self.connect().is_ok_and(|driver| driver.has_event(name))
    }
}

impl Backend for Hwpmc {
    fn name(&self) -> &'static str {
        "hwpmc"
    }

    fn capabilities(&self) -> Capabilities {
        Capabilities::PROCESS | Capabilities::CHILDREN | Capabilities::CPUS
    }

    fn open(&self, events: &[ResolvedEvent], scope: &Scope) -> Result<Box<dyn Session>, Failure> {
        let driver = self.connect()?;
        let Targets { places, processes, reach, notes } = Targets::new(scope, driver.info.cpus)?;
        let mut outcomes: Vec<_> =
            events.iter().map(|event| self.recipe(&driver, event, scope)).collect();
        // The trial needs a free counter.
        let is_narrow = reach.is_process && !driver.writes_full_width();
        refuse_what_does_not_fit(&driver, events, &mut outcomes, places[0])?;

        let (admitted, recipes): (Vec<_>, Vec<_>) = (outcomes.iter().enumerate())
            .filter_map(|(event, outcome)| Some((event, &outcome.as_ref().ok()?.0)))
            .unzip();
        let (mut parts, mut counters) = (Vec::new(), Vec::new());
        for place in places {
            let cpu = u32::try_from(place.cpu).ok().map(CpuNumber);
            let pmcs = allocate(&driver, &recipes, place)?.ok_or_else(|| {
                let of_cpu = cpu.map(|cpu| format!(" of CPU {cpu}")).unwrap_or_default();
                Failure::new(Cause::Busy, format!("another program holds counters{of_cpu}"))
            })?;
            for (pmc, &event) in pmcs.into_iter().zip(&admitted) {
                processes.iter().try_for_each(|&process| pmc.attach(process))?;
                let is_cut = is_narrow && driver.is_intel_general(&pmc);
                let width = if is_cut { Width::BITS_32 } else { pmc.width()? };
                let cpus = if reach.is_process { driver.info.cpus } else { 1 };
                counters.push((pmc, Widener::new(width, cpus)));
                parts.push(Part::new(event, 0, cpu));
            }
        }
        let admissions = (outcomes.into_iter())
            .map(|outcome| {
                outcome.map_or_else(Admission::Refused, |(_, at)| Admission::Counting(at))
            })
            .collect();
        let counting =
            Counting { driver, clock: self.clock.clone(), reach, counters, last_read: None };
        Ok(Box::new(HwpmcSession::new(counting, admissions, parts, notes)))
    }

    fn examine(&self) -> Vec<Finding> {
        let driver = match self.connect() {
            Ok(driver) => driver,
            Err(failure) => return vec![Finding { subject: "driver", outcome: Err(failure) }],
        };
        let abi::CpuInfo { cpu_type, cpus, .. } = driver.info;
        let name =
            driver.library.cpu_type_name(cpu_type).unwrap_or_else(|| format!("type {cpu_type:#x}"));
        let counters = match self.usable_counters(&driver) {
            0 => Err(no_pmu()),
            count => Ok(format!("{count} on each CPU")),
        };
        let raw = driver.system_call().map(|_| "available".into());
        [
            ("driver", Ok(format!("loaded, for {cpus} CPUs of {name}"))),
            ("counters", counters),
            ("raw encodings and privilege", raw),
        ]
        .map(|(subject, outcome)| Finding { subject, outcome })
        .into()
    }
}

/// Admits events in the order asked while they fit, and a strict group whole or not at all.
fn refuse_what_does_not_fit<T>(
    driver: &Driver,
    events: &[ResolvedEvent],
    outcomes: &mut [Result<(Recipe, T), Failure>],
    place: Place,
) -> Result<(), Failure> {
    let strict_group = |event: usize| events[event].group.filter(|it| it.rule == GroupRule::Strict);
    let mut admitted: Vec<usize> = Vec::new();
    for event in 0..events.len() {
        if outcomes[event].is_err() || admitted.contains(&event) {
            continue;
        }
        let unit: Vec<_> = match strict_group(event) {
            None => vec![event],
            group => (0..events.len()).filter(|&other| strict_group(other) == group).collect(),
        };
        let recipe = |event: usize| outcomes[event].as_ref().ok().map(|(recipe, _)| recipe);
        let trial: Option<Vec<_>> = admitted.iter().chain(&unit).map(|&it| recipe(it)).collect();
        if let Some(trial) = &trial
            && allocate(driver, trial, place)?.is_some()
        {
            admitted.extend(unit);
            continue;
        }
        let is_whole = trial.is_some();
        for member in unit {
            if let Ok((recipe, _)) = &outcomes[member] {
                outcomes[member] = Err(if is_whole {
                    explain(driver, recipe, place)
                } else {
                    Failure::new(Cause::Conflict, "another event of its group cannot be counted")
                });
            }
        }
    }
    Ok(())
}

/// A scope in the driver's terms.
struct Targets {
    /// Every event gets a counter in each. There is at least one.
    places: Vec<Place>,
    processes: Vec<i32>,
    reach: Reach,
    notes: Vec<String>,
}

impl Targets {
    fn new(scope: &Scope, cpu_count: u32) -> Result<Self, Failure> {
        match scope {
            Scope::Processes(ids, children) if !ids.is_empty() => Self::processes(ids, *children),
            // A held command has no children yet.
            Scope::Command(id, Children::Included) => Self::processes(&[*id], Children::Included)
                .map(|it| Self { notes: Vec::new(), ..it }),
            Scope::Command(id, children) => Self::processes(&[*id], *children),
            Scope::Cpus(cpus) if !cpus.is_empty() => {
                if let Some(cpu) = cpus.iter().find(|cpu| cpu.0 >= cpu_count) {
                    return Err(Failure::new(Cause::CpuOffline, format!("there is no CPU {cpu}")));
                }
                let mode = abi::MODE_SYSTEM_COUNTING;
                Ok(Self {
                    places: cpus
                        .iter()
                        .map(|cpu| Place { mode, cpu: cpu.0 as i32, flags: 0 })
                        .collect(),
                    processes: Vec::new(),
                    reach: Reach { hardware: true, time_slices: false, is_process: false },
                    notes: Vec::new(),
                })
            }
            Scope::Processes(..) | Scope::Cpus(_) => {
                Err(Failure::new(Cause::Invalid, "the scope names nothing to count"))
            }
            _ => Err(Failure::new(Cause::Unsupported, "hwpmc cannot count a single thread")
                .with_remedy("count the whole process")),
        }
    }

    fn processes(ids: &[ProcessId], children: Children) -> Result<Self, Failure> {
        let mut processes = Vec::new();
        for &ProcessId(id) in ids {
            // The driver would take 0 for the caller.
            let process = i32::try_from(id).ok().filter(|&process| process > 0);
            let missing = || Failure::new(Cause::TargetGone, format!("there is no process {id}"));
            processes.push(process.ok_or_else(missing)?);
        }
        processes.order();
        processes.dedup();

        let own = ProcessId(std::process::id());
        let reach = Reach {
            hardware: ids.contains(&own),
            time_slices: ids.iter().any(|&id| id != own),
            is_process: true,
        };
        let (flags, note) = match children {
            Children::Included => {
                (abi::FLAG_DESCENDANTS, "hwpmc also counts children that exist already")
            }
            Children::Excluded => (0, "hwpmc also counts threads that start later"),
        };
        let lag =
            "of this process's other threads and children, hwpmc counts only finished time slices";
        let notes =
            [note].into_iter().chain(reach.hardware.then_some(lag)).map(Into::into).collect();
        let place = Place { mode: abi::MODE_PROCESS_COUNTING, cpu: abi::CPU_ANY, flags };
        Ok(Self { places: vec![place], processes, reach, notes })
    }
}
