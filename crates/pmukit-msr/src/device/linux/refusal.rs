//! From an error number and the state of the host to a cause and a remedy.

use std::path::Path;
use std::{fs, io};

use pmukit_core::{Cause, CpuNumber, CpuSet, Failure, RegisterAddress};
use rustix::thread::CapabilitySet;

use crate::system_failure;

const ALLOW_WRITES: &str = "/sys/module/msr/parameters/allow_writes";
const ALLOWLIST_REMEDY: &str =
    "have root add the lines that `pmukit plan --to msr-safe` prints to /dev/cpu/msr_allowlist";

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(super) enum Driver {
    Stock,
    MsrSafe,
}

#[derive(Clone, Copy, Debug)]
pub(super) enum Step {
    Open,
    Read(RegisterAddress),
    Write(RegisterAddress, u64),
}

/// What can be seen of the host. `None` stands for a file that could not be read.
#[derive(Clone, Debug, Default)]
pub(super) struct Host {
    online: Option<CpuSet>,
    present: Option<CpuSet>,
    module_is_loaded: bool,
    has_raw_io: bool,
    lockdown: Option<String>,
    allow_writes: Option<String>,
}

impl Host {
    pub(super) fn observe() -> Self {
        let text = |path: &str| fs::read_to_string(path).ok().map(|text| text.trim().to_owned());
        let cpus = |list| text(&format!("/sys/devices/system/cpu/{list}"))?.parse().ok();
        let bracketed = |modes: String| Some(modes.split_once('[')?.1.split_once(']')?.0.into());
        let capabilities = rustix::thread::capabilities(None);
        Self {
            online: cpus("online"),
            present: cpus("present"),
            module_is_loaded: Path::new("/sys/class/msr").exists(),
            has_raw_io: capabilities
                .is_ok_and(|it| it.effective.contains(CapabilitySet::SYS_RAWIO)),
            lockdown: text("/sys/kernel/security/lockdown").and_then(bracketed),
            allow_writes: text(ALLOW_WRITES),
        }
    }

    pub(super) fn absent_cpu(&self, cpu: CpuNumber) -> Option<Failure> {
        let online = self.online.as_ref().filter(|online| !online.contains(cpu))?;
        Some(if self.present.as_ref().is_some_and(|present| present.contains(cpu)) {
            Failure::new(Cause::CpuOffline, format!("CPU {cpu} is offline")).with_remedy(format!(
                "choose from CPUs {online}, or as root `echo 1 > /sys/devices/system/cpu/cpu{cpu}/online`"
            ))
        } else {
            Failure::new(Cause::CpuOffline, format!("there is no CPU {cpu}"))
                .with_remedy(format!("choose from CPUs {online}"))
        })
    }

    pub(super) fn write_policy(&self, driver: Driver) -> Result<String, Failure> {
        if driver == Driver::MsrSafe {
            return Ok("allowed for the registers and bits on the allowlist".into());
        }
        if let Some(mode) = self.lockdown.as_deref().filter(|&mode| mode != "none") {
            let message = format!("kernel lockdown ({mode}) forbids writing MSRs");
            return Err(Failure::new(Cause::Lockdown, message).with_remedy(
                "use `--backend perf`, or boot without lockdown, which Secure Boot often turns on",
            ));
        }
        match self.allow_writes.as_deref() {
            Some("off") => {
                let remedy = format!("use `--backend perf`, or as root `echo on > {ALLOW_WRITES}`");
                let message = "the msr driver's `allow_writes` is off";
                Err(Failure::new(Cause::WritesOff, message).with_remedy(remedy))
            }
            Some("on") => Ok("allowed (allow_writes is on); a write taints the kernel".into()),
            Some(_) => Ok("allowed; a write taints the kernel and is logged".into()),
            None => Ok("allowed, unless allow_writes, which cannot be read, is off".into()),
        }
    }

    pub(super) fn explain(
        &self,
        driver: Driver,
        cpu: CpuNumber,
        step: Step,
        error: &io::Error,
    ) -> Failure {
        let path = driver.path(cpu);
        let path = path.display();
        let refusal =
            |cause, message: String, remedy: &str| Failure::new(cause, message).with_remedy(remedy);
        let stock = driver == Driver::Stock;
        let failure = match (step, error.raw_os_error().unwrap_or(0), self.absent_cpu(cpu)) {
            (_, libc::ENOENT | libc::ENXIO, Some(absent)) => absent,
            (_, libc::ENXIO, None) => refusal(
                Cause::CpuOffline,
                format!("CPU {cpu} went offline"),
                "bring it back, or choose another",
            ),
            (Step::Open, libc::ENOENT, _) if self.module_is_loaded || !stock => refusal(
                Cause::NoDriver,
                format!("the driver is loaded, but {path} is missing"),
                "in a container, pass the devices under /dev/cpu in",
            ),
            (Step::Open, libc::ENOENT, _) => refusal(
                Cause::NoDriver,
                format!("the msr module is not loaded, so there is no {path}"),
                "run `modprobe msr` as root",
            ),
            (Step::Open, libc::EACCES, _) => refusal(
                Cause::Permission,
                format!("the file mode of {path} shuts this user out"),
                if stock {
                    "run as root, or have the file made readable and writable and get CAP_SYS_RAWIO"
                } else {
                    "join the group that owns it"
                },
            ),
            (Step::Open, libc::EPERM, _) if stock && !self.has_raw_io => refusal(
                Cause::Capability,
                format!("opening {path} needs CAP_SYS_RAWIO, whatever its mode"),
                "run as root, or use msr-safe; a file capability does nothing on a nosuid mount",
            ),
            (Step::Open, libc::EPERM, _) => refusal(
                Cause::Permission,
                format!("a device cgroup or a security module forbids opening {path}"),
                "allow the device in the container's or the service's settings",
            ),
            (Step::Open, libc::EIO, _) => {
                Failure::new(Cause::NoPmu, format!("CPU {cpu} has no model-specific registers"))
            }
            (Step::Open, ..) => system_failure(format_args!("open {path}"), error),
            (Step::Read(address), libc::EIO, _) => refusal(
                Cause::NoSuchRegister,
                format!("CPU {cpu} has no register {address}"),
                "check the number against this CPU's manual; a hypervisor may hide it",
            ),
            (Step::Write(address, value), libc::EIO, _) => refusal(
                Cause::NoSuchRegister,
                format!("CPU {cpu} refused {value:#x} for register {address}"),
                "check that the register exists and is writable, and that no reserved bit is set",
            ),
            (Step::Read(address), libc::EACCES, _) if !stock => refusal(
                Cause::NotAllowlisted,
                format!("register {address} is not on msr-safe's allowlist"),
                ALLOWLIST_REMEDY,
            ),
            (Step::Write(address, _), libc::EACCES | libc::EROFS, _) if !stock => refusal(
                Cause::NotAllowlisted,
                format!("msr-safe's allowlist has no write mask for register {address}"),
                ALLOWLIST_REMEDY,
            ),
            (Step::Write(..), libc::EPERM, _) if stock => {
                self.write_policy(driver).err().unwrap_or_else(|| self.hidden_write_ban())
            }
            (Step::Read(address) | Step::Write(address, _), ..) => {
                system_failure(format_args!("access register {address} through {path}"), error)
            }
        };
        failure.with_errno(error.raw_os_error())
    }

    /// The driver has two reasons for EPERM, so a file that clears one convicts the other.
    fn hidden_write_ban(&self) -> Failure {
        let convicted = match (&self.lockdown, &self.allow_writes) {
            (None, Some(_)) => Self { lockdown: Some("mode unknown".into()), ..Self::default() },
            (Some(_), None) => Self { allow_writes: Some("off".into()), ..Self::default() },
            _ => Self::default(),
        };
        convicted.write_policy(Driver::Stock).err().unwrap_or_else(|| {
            let message =
                "the kernel refuses MSR writes: it is locked down, or `allow_writes` is off";
            Failure::new(Cause::Permission, message)
                .with_remedy("run `pmukit doctor` as root to learn which, or use `--backend perf`")
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use libc::{EACCES, EIO, EMFILE, ENOENT, EPERM, EROFS};

    const READ: Step = Step::Read(RegisterAddress(0x186));
    const WRITE: Step = Step::Write(RegisterAddress(0x186), 1);

    #[track_caller]
    fn check(host: &Host, driver: Driver, step: Step, errno: i32, cause: Cause, words: &str) {
        let failure =
            host.explain(driver, CpuNumber(1), step, &io::Error::from_raw_os_error(errno));
        assert_eq!((failure.cause(), failure.errno()), (cause, Some(errno)), "{failure}");
        assert!(failure.to_string().contains(words) && failure.remedy().is_some(), "{failure}");
    }

    #[test]
    fn each_refusal_has_its_own_cause_and_remedy() {
        use Driver::{MsrSafe, Stock};
        let plain = Host::default;
        let cpus = |present: &str| Host {
            online: "0".parse().ok(),
            present: present.parse().ok(),
            ..plain()
        };
        let settings = |lockdown: Option<&str>, allow_writes: Option<&str>| Host {
            lockdown: lockdown.map(Into::into),
            allow_writes: allow_writes.map(Into::into),
            ..plain()
        };
        let loaded = Host { module_is_loaded: true, has_raw_io: true, ..plain() };
        check(&plain(), Stock, Step::Open, ENOENT, Cause::NoDriver, "modprobe msr");
        check(&loaded, Stock, Step::Open, ENOENT, Cause::NoDriver, "container");
        check(&cpus("0-1"), Stock, Step::Open, ENOENT, Cause::CpuOffline, "cpu1/online");
        check(&cpus("0"), Stock, Step::Open, ENOENT, Cause::CpuOffline, "no CPU 1");
        check(&plain(), Stock, Step::Open, EACCES, Cause::Permission, "file mode");
        check(&plain(), Stock, Step::Open, EPERM, Cause::Capability, "CAP_SYS_RAWIO");
        check(&loaded, Stock, Step::Open, EPERM, Cause::Permission, "cgroup");
        check(&plain(), Stock, Step::Open, EMFILE, Cause::DescriptorLimit, "ulimit");
        check(&plain(), Stock, READ, EIO, Cause::NoSuchRegister, "no register 0x186");
        check(&plain(), Stock, WRITE, EIO, Cause::NoSuchRegister, "reserved bit");
        check(&plain(), MsrSafe, READ, EACCES, Cause::NotAllowlisted, "--to msr-safe");
        check(&plain(), MsrSafe, WRITE, EROFS, Cause::NotAllowlisted, "write mask");
        for (lockdown, allow_writes, cause, words) in [
            (Some("integrity"), Some("off"), Cause::Lockdown, "Secure Boot"),
            (Some("none"), Some("off"), Cause::WritesOff, "echo on"),
            (Some("none"), None, Cause::WritesOff, "echo on"),
            (None, Some("default"), Cause::Lockdown, "Secure Boot"),
            (None, None, Cause::Permission, "doctor"),
        ] {
            check(&settings(lockdown, allow_writes), Stock, WRITE, EPERM, cause, words);
        }
    }
}
