//! FreeBSD's cpuctl: a file for each CPU, driven by ioctls.

use std::collections::HashMap;
use std::fs::File;
use std::io;
use std::path::Path;
use std::sync::{Arc, Mutex};

use pmukit_core::{Cause, CpuNumber, CpuSet, Failure, RegisterAddress};

use super::Device;
use crate::sys::freebsd;
use crate::{locked, system_failure};

#[derive(Debug, Default)]
pub(super) struct Cpuctl {
    files: Mutex<HashMap<CpuNumber, Arc<File>>>,
}

fn path(cpu: CpuNumber) -> String {
    format!("/dev/cpuctl{cpu}")
}

fn explain(cpu: CpuNumber, address: Option<RegisterAddress>, error: &io::Error) -> Failure {
    let is_loaded = Path::new(&path(CpuNumber(0))).exists();
    let path = path(cpu);
    let failure = match (error.raw_os_error().unwrap_or(0), address) {
        (libc::ENOENT, _) if !is_loaded => {
            Failure::new(Cause::NoDriver, "the cpuctl module is not loaded")
                .with_remedy("run `kldload cpuctl` as root")
        }
        (libc::ENOENT | libc::ENXIO, _) => {
            Failure::new(Cause::CpuOffline, format!("CPU {cpu} is absent or disabled"))
                .with_remedy("choose a CPU that `cpuset -g` lists")
        }
        (libc::EACCES, _) => {
            Failure::new(Cause::Permission, format!("the file mode of {path} shuts this user out"))
                .with_remedy("run as root")
        }
        (libc::EPERM, _) => {
            Failure::new(Cause::Lockdown, format!("the secure level forbids writing to {path}"))
                .with_remedy("use `--backend hwpmc`, or boot with a kern.securelevel below 1")
        }
        (libc::EIO | libc::EFAULT, Some(address)) => {
            Failure::new(Cause::NoSuchRegister, format!("CPU {cpu} refused register {address}"))
                .with_remedy("check that the register exists, and that no reserved bit is set")
        }
        _ => system_failure(format_args!("use {path}"), error),
    };
    failure.with_errno(error.raw_os_error())
}

impl Cpuctl {
    fn open(&self, cpu: CpuNumber) -> Result<Arc<File>, Failure> {
        let mut files = locked(&self.files);
        if let Some(file) = files.get(&cpu) {
            return Ok(file.clone());
        }
        let file = File::options().read(true).write(true).open(path(cpu));
        let file = Arc::new(file.map_err(|error| explain(cpu, None, &error))?);
        files.insert(cpu, file.clone());
        Ok(file)
    }
}

impl Device for Cpuctl {
    fn name(&self) -> &'static str {
        "cpuctl"
    }

    fn cpus(&self) -> Result<CpuSet, Failure> {
        self.open(CpuNumber(0))?;
        let devices = std::fs::read_dir("/dev");
        let devices = devices.map_err(|error| system_failure(format_args!("list /dev"), &error))?;
        let number = |name: &str| name.strip_prefix("cpuctl")?.parse().ok().map(CpuNumber);
        Ok(devices.flatten().filter_map(|entry| number(entry.file_name().to_str()?)).collect())
    }

    fn boot_id(&self) -> Result<String, Failure> {
        let id = freebsd::boot_id().map(|id| format!("{id:032x}"));
        id.map_err(|error| system_failure(format_args!("read kern.boot_id"), &error))
    }

    fn cpuid(&self, cpu: CpuNumber, leaf: u32, subleaf: u32) -> Result<[u32; 4], Failure> {
        freebsd::cpuid(&*self.open(cpu)?, leaf, subleaf).map_err(|error| explain(cpu, None, &error))
    }

    fn read(&self, cpu: CpuNumber, address: RegisterAddress) -> Result<u64, Failure> {
        let value = freebsd::read_msr(&*self.open(cpu)?, address);
        value.map_err(|error| explain(cpu, Some(address), &error))
    }

    fn write(&self, cpu: CpuNumber, address: RegisterAddress, value: u64) -> Result<(), Failure> {
        let written = freebsd::write_msr(&*self.open(cpu)?, address, value);
        written.map_err(|error| explain(cpu, Some(address), &error))
    }

    fn check_reads(&self, cpu: CpuNumber) -> Result<(), Failure> {
        self.open(cpu).map(drop)
    }

    fn check_writes(&self, cpu: CpuNumber) -> Result<String, Failure> {
        self.open(cpu).map(|_| "allowed".into())
    }
}
