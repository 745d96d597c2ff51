//! Ways to reach the registers: Linux's msr driver, msr-safe and FreeBSD's cpuctl.
//!
//! Writing through a [`Device`] is raw access. Nothing is journalled, shared or restored.

#[cfg(all(target_os = "freebsd", any(target_arch = "x86", target_arch = "x86_64")))]
mod cpuctl;
#[cfg(all(target_os = "linux", any(target_arch = "x86", target_arch = "x86_64")))]
mod linux;
mod recorder;

use std::fmt;
use std::sync::{Arc, LazyLock};
use std::time::{Duration, Instant};

use pmukit_core::{Cause, Counter, CpuNumber, CpuSet, Failure, RdpmcIndex, RegisterAddress};

pub use recorder::Access;
pub(crate) use recorder::Recorder;

pub(crate) const TSC: RegisterAddress = RegisterAddress(0x10);

/// Access to the model-specific registers of a machine's CPUs.
///
/// Every failure is diagnosed: it names the CPU, the register and what would help.
pub trait Device: fmt::Debug + Send + Sync {
    /// Its name in messages, such as `msr-safe`.
    fn name(&self) -> &'static str;

    /// Whether its values are made up.
    fn is_simulated(&self) -> bool {
        false
    }

    /// The online CPUs.
    fn cpus(&self) -> Result<CpuSet, Failure>;

    /// Text that changes whenever the machine boots.
    fn boot_id(&self) -> Result<String, Failure>;

    /// EAX, EBX, ECX and EDX of CPUID, executed on `cpu`.
    fn cpuid(&self, cpu: CpuNumber, leaf: u32, subleaf: u32) -> Result<[u32; 4], Failure>;

    /// Reads one register.
    fn read(&self, cpu: CpuNumber, address: RegisterAddress) -> Result<u64, Failure>;

    /// Writes one register. Success does not prove that the value arrived.
    fn write(&self, cpu: CpuNumber, address: RegisterAddress, value: u64) -> Result<(), Failure>;

    /// Reads several registers, in one call where the device can.
    fn read_many(
        &self,
        cpu: CpuNumber,
        addresses: &[RegisterAddress],
    ) -> Result<Vec<u64>, Failure> {
        addresses.iter().map(|&address| self.read(cpu, address)).collect()
    }

    /// Reads a register that may not exist, once, for a report.
    fn probe(&self, cpu: CpuNumber, address: RegisterAddress) -> Option<u64> {
        self.read(cpu, address).ok()
    }

    /// Reads counters with `rdpmc`, if the calling thread may do so and can run only on `cpu`.
    fn rdpmc(&self, _cpu: CpuNumber, _counters: &[RdpmcIndex]) -> Option<Vec<u64>> {
        None
    }

    /// The time-stamp counter of `cpu`.
    fn time_stamp(&self, cpu: CpuNumber) -> Result<u64, Failure> {
        self.read(cpu, TSC)
    }

    /// Whether the device opens for `cpu`. It accesses no register.
    fn check_reads(&self, _cpu: CpuNumber) -> Result<(), Failure> {
        Ok(())
    }

    /// Whether writes are expected to work, and at what cost. It accesses no register.
    fn check_writes(&self, _cpu: CpuNumber) -> Result<String, Failure> {
        Ok("allowed".into())
    }

    /// Whether it drops bits of a write without an error, as msr-safe does outside its masks.
    fn masks_writes(&self) -> bool {
        false
    }

    /// Marks a counter as taken for the pmukit runs of other users, whose journals are not ours to
    /// read. False if one of them has it. The mark ends with the process.
    fn reserve(&self, _cpu: CpuNumber, _counter: Counter) -> bool {
        true
    }

    /// Undoes [`Device::reserve`].
    fn release(&self, _cpu: CpuNumber, _counter: Counter) {}

    /// A clock that never goes back.
    fn now(&self) -> Duration {
        static EPOCH: LazyLock<Instant> = LazyLock::new(Instant::now);
        EPOCH.elapsed()
    }
}

/// This machine's device. On Linux that is the msr driver, or msr-safe where it is loaded and the
/// driver cannot be written through.
pub fn system() -> Result<Arc<dyn Device>, Failure> {
    #[cfg(all(target_os = "linux", any(target_arch = "x86", target_arch = "x86_64")))]
    return Ok(Arc::new(linux::DeviceFiles::detect()));
    #[cfg(all(target_os = "freebsd", any(target_arch = "x86", target_arch = "x86_64")))]
    return Ok(Arc::new(cpuctl::Cpuctl::default()));
    #[allow(unreachable_code, reason = "reached only on the other targets")]
    Err(unsupported())
}

pub(crate) fn unsupported() -> Failure {
    Failure::new(Cause::Unsupported, "model-specific registers need Linux or FreeBSD on x86")
}
