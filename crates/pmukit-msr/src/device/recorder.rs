//! The device behind a dry run: it notes each access and makes none.

use std::collections::HashMap;
use std::fmt;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use pmukit_core::{CpuNumber, CpuSet, Failure, RegisterAddress};

use super::Device;
use crate::locked;

/// One access that a dry run left out. It prints as the msr-tools command that would make it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Access {
    /// On which CPU.
    pub cpu: CpuNumber,
    /// To which register.
    pub address: RegisterAddress,
    /// The value written, or `None` for a read.
    pub value: Option<u64>,
}

impl Access {
    /// An access with these fields.
    pub const fn new(cpu: CpuNumber, address: RegisterAddress, value: Option<u64>) -> Self {
        Self { cpu, address, value }
    }
}

impl fmt::Display for Access {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.value {
            Some(value) => write!(f, "wrmsr -p {} {} {value:#x}", self.cpu, self.address),
            None => write!(f, "rdmsr -p {} {}", self.cpu, self.address),
        }
    }
}

/// Has the CPUs of a real device, and registers that start at zero and hold what is written.
#[derive(Debug)]
pub(crate) struct Recorder {
    real: Arc<dyn Device>,
    registers: Mutex<HashMap<(CpuNumber, RegisterAddress), u64>>,
    accesses: Mutex<Vec<Access>>,
}

impl Recorder {
    pub(crate) fn new(real: Arc<dyn Device>) -> Self {
        Self { real, registers: Mutex::default(), accesses: Mutex::default() }
    }

    pub(crate) fn take_accesses(&self) -> Vec<Access> {
        std::mem::take(&mut locked(&self.accesses))
    }
}

impl Device for Recorder {
    fn name(&self) -> &'static str {
        "dry run"
    }

    fn cpus(&self) -> Result<CpuSet, Failure> {
        self.real.cpus()
    }

    fn boot_id(&self) -> Result<String, Failure> {
        self.real.boot_id()
    }

    fn cpuid(&self, cpu: CpuNumber, leaf: u32, subleaf: u32) -> Result<[u32; 4], Failure> {
        self.real.cpuid(cpu, leaf, subleaf)
    }

    fn read(&self, cpu: CpuNumber, address: RegisterAddress) -> Result<u64, Failure> {
        locked(&self.accesses).push(Access::new(cpu, address, None));
        Ok(locked(&self.registers).get(&(cpu, address)).copied().unwrap_or(0))
    }

    fn write(&self, cpu: CpuNumber, address: RegisterAddress, value: u64) -> Result<(), Failure> {
        locked(&self.accesses).push(Access::new(cpu, address, Some(value)));
        locked(&self.registers).insert((cpu, address), value);
        Ok(())
    }

    fn now(&self) -> Duration {
        Duration::ZERO
    }
}
