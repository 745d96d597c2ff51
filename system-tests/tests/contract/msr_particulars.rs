//! Where the facade and the MSR back end meet beyond the contract, on the simulator.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use pmukit::plan::PlanOptions;
use pmukit::resolve::Syntax;
use pmukit::{Cause, Counters, CpuNumber, CpuSet, Scope, Target};
use pmukit_core::{Failure, RegisterAddress};
use pmukit_msr::SimulatedMsr;
use pmukit_msr::{Device, Msr};
use pmukit_perf::allowed_cpus;
use pmukit_sim::{Burst, Model, Signal};

/// msr-safe's rules: an unlisted register is closed, one with mask 0 is read-only, and bits outside
/// the mask silently keep their value.
#[derive(Debug)]
struct MsrSafe {
    machine: SimulatedMsr,
    masks: BTreeMap<RegisterAddress, u64>,
}

impl MsrSafe {
    fn new(machine: &SimulatedMsr, allowlist: &str) -> Self {
        let entry = |line: &str| {
            let mut numbers = line.split(' ').map(|it| u64::from_str_radix(&it[2..], 16).unwrap());
            (RegisterAddress(numbers.next().unwrap() as u32), numbers.next().unwrap())
        };
        let masks = allowlist.lines().filter(|line| !line.starts_with('#')).map(entry).collect();
        Self { machine: machine.clone(), masks }
    }

    fn mask(&self, address: RegisterAddress, least: u64) -> Result<u64, Failure> {
        let mask = self.masks.get(&address).copied().filter(|&mask| mask >= least);
        mask.ok_or_else(|| Failure::new(Cause::NotAllowlisted, format!("{address} is withheld")))
    }
}

impl Device for MsrSafe {
    fn name(&self) -> &'static str {
        "msr-safe"
    }

    fn cpus(&self) -> Result<CpuSet, Failure> {
        self.machine.cpus()
    }

    fn boot_id(&self) -> Result<String, Failure> {
        self.machine.boot_id()
    }

    fn cpuid(&self, cpu: CpuNumber, leaf: u32, subleaf: u32) -> Result<[u32; 4], Failure> {
        self.machine.cpuid(cpu, leaf, subleaf)
    }

    fn read(&self, cpu: CpuNumber, address: RegisterAddress) -> Result<u64, Failure> {
        self.mask(address, 0).and_then(|_| self.machine.read(cpu, address))
    }

    fn write(&self, cpu: CpuNumber, address: RegisterAddress, value: u64) -> Result<(), Failure> {
        let mask = self.mask(address, 1)?;
        let kept = if mask == u64::MAX { 0 } else { self.machine.read(cpu, address)? & !mask };
        self.machine.write(cpu, address, value & mask | kept)
    }

    fn masks_writes(&self) -> bool {
        true
    }

    fn now(&self) -> Duration {
        self.machine.now()
    }
}

fn open(target: &Target, backend: Msr, events: &str) -> Result<Counters, pmukit::Error> {
    let builder = Counters::builder().target(target.clone()).custom_backend(backend);
    builder.scope(Scope::Cpus("0-1".parse().unwrap())).require_all(true).open(events)
}

/// Every event gets a value through nothing but the plan's allowlist, and the registers return.
#[track_caller]
fn check(model: Model, cpu: &str, events: &str) {
    let target = Target::named(cpu).unwrap();
    let resolved = target.resolve(events, Syntax::Perf).unwrap();
    let plan = target.plan(&resolved, &PlanOptions::default()).unwrap();
    let allowlist = plan.allowlist().unwrap().to_string();
    // A hyper-thread's half of a Pentium 4 has one ESCR for cycles, which the watchdog would take.
    for watchdog in [false, model != Model::Pentium4HyperThreaded] {
        let simulated = SimulatedMsr::new(model, 2).unwrap();
        if watchdog {
            simulated.machine().start_watchdog().unwrap();
        }
        let before = simulated.machine().controls();
        let device = Arc::new(MsrSafe::new(&simulated, &allowlist));
        let context = format!("{model:?}, watchdog {watchdog}");
        let mut counters = open(&target, simulated.backend().with_device(device), events)
            .unwrap_or_else(|error| panic!("{context}: {error}"));
        counters.start().unwrap();
        for _ in 0..2 * resolved.len() {
            simulated.machine().idle(Duration::from_millis(25));
            counters.read().unwrap();
        }
        let readings = counters.stop().unwrap();
        assert!(readings.iter().all(|event| event.value().is_some()), "{context}: {readings}");
        drop(counters);
        assert_eq!(simulated.machine().controls(), before, "{context}");
    }
}

#[test]
fn the_allowlist_of_a_plan_is_enough_for_the_back_end() {
    let crowd = ["branches,branch-misses"; 5].join(",");
    for (model, cpu, particular) in [
        (Model::P6, "piii", "tsc"),
        (Model::Pentium4, "p4-prescott", "tsc"),
        (Model::Pentium4HyperThreaded, "p4-prescott", "tsc"),
        (Model::Core2, "core2", "ref-cycles"),
        (
            Model::SapphireRapids,
            "sapphirerapids",
            "ocr.demand_data_rd.any_response,frontend_retired.l1i_miss,power/energy-pkg/,msr/aperf/",
        ),
        (Model::AlderLake, "alderlake", "ocr.demand_data_rd.any_response"),
        (Model::K8, "k8", "tsc"),
        (Model::Zen2, "zen2", "fp_ret_sse_avx_ops.all,power/energy-pkg/"),
        (Model::Zen4, "zen4", "fp_ret_sse_avx_ops.all,power/energy-cores/"),
    ] {
        for events in ["cycles,instructions:u", &format!("instructions,{crowd}"), particular] {
            check(model, cpu, events);
        }
    }
}

#[test]
fn without_a_scope_the_caller_is_kept_on_one_cpu_and_that_is_counted() {
    let allowed = allowed_cpus().unwrap();
    let simulated =
        SimulatedMsr::new(Model::Core2, allowed.iter().last().unwrap().0 as u16 + 1).unwrap();
    let builder = Counters::builder().target(Target::named("core2").unwrap());
    let mut counters = builder.custom_backend(simulated.backend()).open("instructions").unwrap();
    let here = allowed_cpus().unwrap();
    assert_eq!((counters.scope(), here.len()), (&Scope::Cpus(here.clone()), 1));

    let work = |cpu| {
        let count = if here.contains(cpu) { 7 } else { 1_000 };
        simulated.machine().emit(cpu, &Burst::of(Signal::INSTRUCTIONS, count)).unwrap();
    };
    let ((), readings) = counters.measure(|| allowed.iter().for_each(work)).unwrap();
    assert_eq!(readings.get(0).unwrap().value(), Some(7));
    drop(counters);
    assert_eq!(allowed_cpus().unwrap(), allowed);
}

#[test]
#[allow(unsafe_code, reason = "the standard library cannot fork without an exec")]
fn a_forked_child_touches_no_register() {
    let simulated = SimulatedMsr::new(Model::Core2, 2).unwrap();
    let target = Target::named("core2").unwrap();
    let mut counters = open(&target, simulated.backend(), "instructions").unwrap();
    let accesses = simulated.machine().accesses();
    // SAFETY: the child only allocates, which glibc allows, and leaves through `_exit`.
    let status = unsafe {
        let child = libc::fork();
        if child == 0 {
            let refused = counters.start().is_err() && counters.read().is_err();
            drop(counters);
            libc::_exit((!refused || simulated.machine().accesses() != accesses).into());
        }
        let mut status = -1;
        libc::waitpid(child, &mut status, 0);
        status
    };
    assert_eq!(status, 0);
}
