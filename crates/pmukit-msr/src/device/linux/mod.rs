//! Linux's msr driver and msr-safe: a file for each CPU, whose offset is the register number.

mod affinity;
mod refusal;

use std::collections::HashMap;
use std::fs::{self, File};
use std::io;
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};
use std::sync::{Arc, LazyLock, Mutex, OnceLock};

use msru::Accessor;
use pmukit_core::{Cause, Counter, CpuNumber, CpuSet, Failure, RdpmcIndex, RegisterAddress};
use pmukit_x86::cpuid::CpuIdReader;

use self::refusal::{Driver, Host, Step};
use super::{Device, TSC};
use crate::{locked, sys, system_failure};

#[derive(Debug)]
struct OpenFile {
    file: File,
    /// Why it could be opened for reading only.
    read_only: Option<Failure>,
}

#[derive(Debug)]
pub(super) struct DeviceFiles {
    driver: Driver,
    files: Mutex<HashMap<(Driver, CpuNumber), Arc<OpenFile>>>,
    /// Each answer costs a move to that CPU.
    cpuid: Mutex<HashMap<(CpuNumber, u32, u32), [u32; 4]>>,
    batch: OnceLock<Option<File>>,
}

fn msr_safe_is_loaded() -> bool {
    Path::new("/dev/cpu/msr_batch").exists() || Driver::MsrSafe.path(CpuNumber(0)).exists()
}

impl DeviceFiles {
    fn new(driver: Driver) -> Self {
        Self { driver, files: Mutex::default(), cpuid: Mutex::default(), batch: OnceLock::new() }
    }

    /// The stock driver comes first because msr-safe's allowlist binds root too.
    pub(super) fn detect() -> Self {
        let stock = Self::new(Driver::Stock);
        if msr_safe_is_loaded() && stock.check_writes(CpuNumber(0)).is_err() {
            Self::new(Driver::MsrSafe)
        } else {
            stock
        }
    }

    fn open(&self, driver: Driver, cpu: CpuNumber) -> Result<Arc<OpenFile>, Failure> {
        let mut files = locked(&self.files);
        if let Some(open) = files.get(&(driver, cpu)) {
            return Ok(open.clone());
        }
        let open = |write| {
            let opened = File::options().read(true).write(write).open(driver.path(cpu));
            opened.map_err(|error| Host::observe().explain(driver, cpu, Step::Open, &error))
        };
        let open = Arc::new(match open(true) {
            Ok(file) => OpenFile { file, read_only: None },
            Err(refusal) if refusal.errno() == Some(libc::EACCES) => {
                OpenFile { file: open(false)?, read_only: Some(refusal) }
            }
            Err(refusal) => return Err(refusal),
        });
        files.insert((driver, cpu), open.clone());
        Ok(open)
    }

    fn open_for_writing(&self, cpu: CpuNumber) -> Result<Arc<OpenFile>, Failure> {
        let open = self.open(self.driver, cpu)?;
        open.read_only.clone().map_or(Ok(open), Err)
    }

    fn explain(&self, cpu: CpuNumber, step: Step, error: &io::Error) -> Failure {
        Host::observe().explain(self.driver, cpu, step, error)
    }

    /// The file whose byte-range locks are reservations: the one that every user can reach.
    fn shared_file(&self, cpu: CpuNumber) -> Option<Arc<OpenFile>> {
        let msr_safe = msr_safe_is_loaded().then(|| self.open(Driver::MsrSafe, cpu).ok());
        msr_safe.flatten().or_else(|| self.open(self.driver, cpu).ok())
    }

    fn batch_file(&self) -> Option<&File> {
        let open = || {
            // Only version 1's layout is known. The oldest releases have no version file.
            let version = fs::read_to_string("/dev/cpu/msr_safe_version");
            let known = version.map_or_else(
                |error| error.kind() == io::ErrorKind::NotFound,
                |version| version.starts_with("1."),
            );
            let usable = known && self.driver == Driver::MsrSafe;
            usable
                .then(|| File::options().read(true).write(true).open("/dev/cpu/msr_batch").ok())?
        };
        self.batch.get_or_init(open).as_ref()
    }
}

impl Driver {
    fn path(self, cpu: CpuNumber) -> PathBuf {
        let name = if self == Self::Stock { "msr" } else { "msr_safe" };
        format!("/dev/cpu/{cpu}/{name}").into()
    }
}

fn read_text(path: &str) -> Result<String, Failure> {
    fs::read_to_string(path).map_err(|error| system_failure(format_args!("read {path}"), &error))
}

/// Setting 1 allows `rdpmc` only while a perf event is mapped, and a forbidden one is a SIGSEGV.
fn rdpmc_is_always_allowed() -> bool {
    static ALLOWED: LazyLock<bool> = LazyLock::new(|| {
        let setting = |pmu| fs::read_to_string(format!("/sys/devices/{pmu}/rdpmc"));
        setting("cpu").or_else(|_| setting("cpu_core")).is_ok_and(|setting| setting.trim() == "2")
    });
    *ALLOWED
}

impl Device for DeviceFiles {
    fn name(&self) -> &'static str {
        if self.driver == Driver::Stock { "msr driver" } else { "msr-safe" }
    }

    fn cpus(&self) -> Result<CpuSet, Failure> {
        let path = "/sys/devices/system/cpu/online";
        let list = read_text(path)?.parse();
        list.map_err(|error| Failure::new(Cause::System, format!("{path}: {error}")))
    }

    fn boot_id(&self) -> Result<String, Failure> {
        Ok(read_text("/proc/sys/kernel/random/boot_id")?.trim().to_owned())
    }

    fn cpuid(&self, cpu: CpuNumber, leaf: u32, subleaf: u32) -> Result<[u32; 4], Failure> {
        if let Some(&answer) = locked(&self.cpuid).get(&(cpu, leaf, subleaf)) {
            return Ok(answer);
        }
        let reader = pmukit_x86::cpuid::native().ok_or_else(super::unsupported)?;
        let result = affinity::run_on(cpu, || reader.cpuid2(leaf, subleaf))?;
        let answer = [result.eax, result.ebx, result.ecx, result.edx];
        locked(&self.cpuid).insert((cpu, leaf, subleaf), answer);
        Ok(answer)
    }

    fn read(&self, cpu: CpuNumber, address: RegisterAddress) -> Result<u64, Failure> {
        let mut bytes = [0; 8];
        let read = self.open(self.driver, cpu)?.file.read_exact_at(&mut bytes, address.0.into());
        read.map_err(|error| self.explain(cpu, Step::Read(address), &error))?;
        Ok(u64::from_le_bytes(bytes))
    }

    fn write(&self, cpu: CpuNumber, address: RegisterAddress, value: u64) -> Result<(), Failure> {
        let open = self.open_for_writing(cpu)?;
        let written = open.file.write_all_at(&value.to_le_bytes(), address.0.into());
        written.map_err(|error| self.explain(cpu, Step::Write(address, value), &error))
    }

    fn read_many(
        &self,
        cpu: CpuNumber,
        addresses: &[RegisterAddress],
    ) -> Result<Vec<u64>, Failure> {
        match self.batch_file().and_then(|file| sys::linux::read_batch(file, cpu, addresses)) {
            Some(values) => Ok(values),
            // After a failed batch, single reads tell which register was refused, and why.
            None => addresses.iter().map(|&address| self.read(cpu, address)).collect(),
        }
    }

    fn probe(&self, cpu: CpuNumber, address: RegisterAddress) -> Option<u64> {
        // msru knows only the stock driver, and opens it for writing too.
        if self.driver == Driver::Stock && self.open_for_writing(cpu).is_ok() {
            msru::Msr::new(address.0, cpu.0.try_into().ok()?).ok()?.read().ok()
        } else {
            self.read(cpu, address).ok()
        }
    }

    fn rdpmc(&self, cpu: CpuNumber, counters: &[RdpmcIndex]) -> Option<Vec<u64>> {
        let allowed = rdpmc_is_always_allowed() && affinity::is_confined_to(cpu);
        allowed.then(|| counters.iter().map(|&index| sys::linux::rdpmc(index)).collect())
    }

    fn time_stamp(&self, cpu: CpuNumber) -> Result<u64, Failure> {
        let here = || sys::time_stamp().ok_or_else(super::unsupported);
        if affinity::is_confined_to(cpu) {
            return here();
        }
        match self.read(cpu, TSC) {
            // A hypervisor can hide the register, and msr-safe can withhold it.
            Ok(0) | Err(_) => affinity::run_on(cpu, here)?,
            time_stamp => time_stamp,
        }
    }

    fn check_reads(&self, cpu: CpuNumber) -> Result<(), Failure> {
        self.open(self.driver, cpu).map(drop)
    }

    fn check_writes(&self, cpu: CpuNumber) -> Result<String, Failure> {
        self.open_for_writing(cpu)?;
        Host::observe().write_policy(self.driver)
    }

    fn masks_writes(&self) -> bool {
        self.driver == Driver::MsrSafe
    }

    fn reserve(&self, cpu: CpuNumber, counter: Counter) -> bool {
        let Some(open) = self.shared_file(cpu) else { return true };
        let locked = sys::linux::set_byte_lock(&open.file, counter.bit(), true);
        !locked.is_err_and(|error| error.kind() == io::ErrorKind::WouldBlock)
    }

    fn release(&self, cpu: CpuNumber, counter: Counter) {
        if let Some(open) = self.shared_file(cpu) {
            // Closing the file releases it anyway.
            let _ = sys::linux::set_byte_lock(&open.file, counter.bit(), false);
        }
    }
}
