//! A simulated machine behind the MSR back end's device trait.

use std::path::PathBuf;
use std::sync::{Arc, Mutex, MutexGuard};
use std::time::Duration;

use pmukit_core::{Cause, CpuNumber, CpuSet, Failure, Pmu, RegisterAddress};
use pmukit_sim::{Fault, Machine, Model};
use pmukit_x86::cpuid::{self, CpuIdResult};

use crate::{Device, Msr, locked, system_failure};

/// A simulated machine, with a journal folder of its own. Its clock moves only with its script.
///
/// ```
/// # #[cfg(unix)] {
/// use pmukit_core::{CpuNumber, RegisterAddress};
/// use pmukit_msr::{Device, SimulatedMsr, sim::Model};
///
/// let simulated = SimulatedMsr::new(Model::Core2, 2)?;
/// simulated.write(CpuNumber(1), RegisterAddress(0x186), 0x4100c0)?;
/// let counters = simulated.backend().status(&"1".parse()?)?;
/// assert!(counters[0].enabled);
/// # }
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
#[derive(Clone, Debug)]
pub struct SimulatedMsr {
    machine: Arc<Mutex<Machine>>,
    scratch: Arc<tempfile::TempDir>,
}

impl SimulatedMsr {
    /// An idle machine.
    pub fn new(model: Model, cpus: u16) -> Result<Self, Failure> {
        let scratch = tempfile::tempdir()
            .map_err(|error| system_failure(format_args!("make a temporary folder"), &error))?;
        Ok(Self { machine: Mutex::new(Machine::new(model, cpus)).into(), scratch: scratch.into() })
    }

    /// The machine. Hold it only briefly, since the back end needs it too.
    pub fn machine(&self) -> MutexGuard<'_, Machine> {
        locked(&self.machine)
    }

    /// Its core types, as CPUID describes them.
    pub fn cores(&self) -> Vec<Pmu> {
        let machine = self.machine();
        let mut cores = Vec::new();
        for cpu in machine.cpus().iter() {
            let core = cpuid::pmu(&|leaf, subleaf| {
                let [eax, ebx, ecx, edx] = machine.cpuid(cpu, leaf, subleaf).unwrap_or_default();
                CpuIdResult { eax, ebx, ecx, edx }
            });
            cores.extend(core.filter(|core| !cores.contains(core)));
        }
        cores
    }

    /// Where [`SimulatedMsr::backend`] keeps its journals.
    pub fn journal_folder(&self) -> PathBuf {
        self.scratch.path().join("journals")
    }

    /// The back end on this machine. It has no thread, so it polls and rotates only at a read.
    pub fn backend(&self) -> Msr {
        self.backend_with_thread().without_thread()
    }

    /// The back end as users get it.
    pub fn backend_with_thread(&self) -> Msr {
        let msr = Msr::new(self.cores()).with_journal_folder(self.journal_folder());
        msr.with_device(Arc::new(self.clone()))
    }
}

fn diagnose(fault: Fault) -> Failure {
    let cause = match fault {
        Fault::NoSuchCpu => Cause::CpuOffline,
        Fault::Protection => Cause::NoSuchRegister,
        _ => Cause::System,
    };
    Failure::new(cause, fault.to_string())
}

impl Device for SimulatedMsr {
    fn name(&self) -> &'static str {
        "simulator"
    }

    fn cpus(&self) -> Result<CpuSet, Failure> {
        Ok(self.machine().cpus())
    }

    fn boot_id(&self) -> Result<String, Failure> {
        Ok("simulated".into())
    }

    fn cpuid(&self, cpu: CpuNumber, leaf: u32, subleaf: u32) -> Result<[u32; 4], Failure> {
        self.machine().cpuid(cpu, leaf, subleaf).map_err(diagnose)
    }

    fn read(&self, cpu: CpuNumber, address: RegisterAddress) -> Result<u64, Failure> {
        self.machine().read(cpu, address).map_err(diagnose)
    }

    fn write(&self, cpu: CpuNumber, address: RegisterAddress, value: u64) -> Result<(), Failure> {
        self.machine().write(cpu, address, value).map_err(diagnose)
    }

    fn now(&self) -> Duration {
        self.machine().now()
    }
}
