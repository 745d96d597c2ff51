//! A simulated machine behind the MSR back end's device trait.

mod history;

use std::path::PathBuf;
use std::sync::{Arc, Mutex, MutexGuard};
use std::time::Duration;

use pmukit_core::{Cause, CpuIdentity, CpuNumber, CpuSet, Failure, Pmu, RegisterAddress};
use pmukit_sim::{Fault, Machine, Model};
use pmukit_x86::cpuid::{self, CpuIdReader, CpuIdResult};

use self::history::History;
use crate::journal::{Folder, user};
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
    folder: PathBuf,
    /// Removes the folder with the last clone.
    scratch: Option<Arc<tempfile::TempDir>>,
    history: Option<Arc<Mutex<History>>>,
}

impl SimulatedMsr {
    /// An idle machine.
    pub fn new(model: Model, cpus: u16) -> Result<Self, Failure> {
        let scratch = tempfile::tempdir()
            .map_err(|error| system_failure(format_args!("make a temporary folder"), &error))?;
        Ok(Self {
            machine: Mutex::new(Machine::new(model, cpus)).into(),
            folder: scratch.path().into(),
            scratch: Some(scratch.into()),
            history: None,
        })
    }

    /// The machine of `pmukit --simulate`. All of this user's processes share it, it keeps its
    /// registers until [`SimulatedMsr::reboot`], and it runs a made-up workload in real time.
    pub fn lasting(model: Model, cpus: u16) -> Result<Self, Failure> {
        let home = std::env::temp_dir().join(format!("pmukit-simulated-{}", user()));
        let folder = home.join(format!("{model:?}-{cpus}"));
        Folder::create(&home).and_then(|_| Folder::create(&folder))?;
        let history = History::open(&folder.join("writes")).map_err(history_failure)?;
        let machine = Mutex::new(Machine::new(model, cpus)).into();
        let simulated =
            Self { machine, folder, scratch: None, history: Some(Mutex::new(history).into()) };
        simulated.catch_up(CpuNumber(0)).map(|()| simulated)
    }

    /// Parts a lasting machine from the other processes: it keeps what they have written so far, and
    /// they see nothing more of it.
    pub fn detached(self) -> Result<Self, Failure> {
        self.history.iter().for_each(|history| locked(history).detach());
        let Self { folder, scratch, .. } = Self::new(Model::P6, 0)?;
        Ok(Self { folder, scratch, ..self })
    }

    /// Ends the machine with its journals, so that the next [`SimulatedMsr::lasting`] starts afresh.
    pub fn reboot(self) -> Result<(), Failure> {
        std::fs::remove_dir_all(&self.folder).map_err(history_failure)
    }

    fn catch_up(&self, cpu: CpuNumber) -> Result<(), Failure> {
        let Some(mut history) = self.history.as_deref().map(locked) else { return Ok(()) };
        let mut machine = self.machine();
        history.replay(&mut machine).map_err(history_failure)?;
        machine.work_until(cpu, history.now()).map_err(|fault| diagnose(fault, cpu, "work"))
    }

    /// The machine. Hold it only briefly, since the back end needs it too.
    pub fn machine(&self) -> MutexGuard<'_, Machine> {
        locked(&self.machine)
    }

    /// What a machine of that model says it is.
    pub fn identity(model: Model) -> CpuIdentity {
        cpuid::identity(&reader(&Machine::new(model, 1), CpuNumber(0)))
    }

    /// Its core types, as CPUID describes them.
    pub fn cores(&self) -> Vec<Pmu> {
        let machine = self.machine();
        let mut cores = Vec::new();
        for cpu in machine.cpus().iter() {
            let core = cpuid::pmu(&reader(&machine, cpu));
            cores.extend(core.filter(|core| !cores.contains(core)));
        }
        cores
    }

    /// Where [`SimulatedMsr::backend`] keeps its journals.
    pub fn journal_folder(&self) -> PathBuf {
        self.folder.join("journals")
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

fn reader(machine: &Machine, cpu: CpuNumber) -> impl CpuIdReader {
    move |leaf, subleaf| {
        let [eax, ebx, ecx, edx] = machine.cpuid(cpu, leaf, subleaf).unwrap_or_default();
        CpuIdResult { eax, ebx, ecx, edx }
    }
}

fn history_failure(error: std::io::Error) -> Failure {
    system_failure(
        format_args!("keep the simulated machine in {}", std::env::temp_dir().display()),
        &error,
    )
}

fn diagnose(fault: Fault, cpu: CpuNumber, action: impl std::fmt::Display) -> Failure {
    let failure =
        |cause| Failure::new(cause, format!("the simulated CPU {cpu} cannot {action}: {fault}"));
    match fault {
        Fault::NoSuchCpu => {
            Failure::new(Cause::CpuOffline, format!("the simulated machine has no CPU {cpu}"))
        }
        Fault::Protection => failure(Cause::NoSuchRegister)
            .with_remedy("the register is absent or read-only, or a bit is reserved or locked"),
        _ => failure(Cause::System),
    }
}

impl Device for SimulatedMsr {
    fn name(&self) -> &'static str {
        "simulator"
    }

    fn is_simulated(&self) -> bool {
        true
    }

    fn cpus(&self) -> Result<CpuSet, Failure> {
        Ok(self.machine().cpus())
    }

    fn boot_id(&self) -> Result<String, Failure> {
        Ok("simulated".into())
    }

    fn cpuid(&self, cpu: CpuNumber, leaf: u32, subleaf: u32) -> Result<[u32; 4], Failure> {
        self.machine().cpuid(cpu, leaf, subleaf).map_err(|fault| diagnose(fault, cpu, "run CPUID"))
    }

    fn read(&self, cpu: CpuNumber, address: RegisterAddress) -> Result<u64, Failure> {
        self.catch_up(cpu)?;
        self.machine()
            .read(cpu, address)
            .map_err(|fault| diagnose(fault, cpu, format_args!("read {address}")))
    }

    fn write(&self, cpu: CpuNumber, address: RegisterAddress, value: u64) -> Result<(), Failure> {
        self.catch_up(cpu)?;
        let written = self.machine().write(cpu, address, value);
        written
            .map_err(|fault| diagnose(fault, cpu, format_args!("write {value:#x} to {address}")))?;
        let record = |history: &Arc<_>| History::record(&mut locked(history), cpu, address, value);
        self.history.iter().try_for_each(record).map_err(history_failure)
    }

    fn now(&self) -> Duration {
        self.history.as_deref().map_or_else(|| self.machine().now(), |it| locked(it).now())
    }
}
