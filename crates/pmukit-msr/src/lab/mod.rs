//! Experiments with any register, by the names of a [`Catalogue`].
//!
//! ```no_run
//! use pmukit_msr::lab::{Caution, Lab};
//!
//! let lab = Lab::host()?;
//! let changes = lab.catalogue().changes("prefetch=off")?;
//! let applied = lab.apply(&changes, &lab.cpus()?, Caution::Full)?;
//! // Run the benchmark here. Dropping `applied` puts the bits back too.
//! applied.undo()?;
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```

mod applied;
mod dump;
mod watch;

use std::sync::Arc;

use pmukit_core::{Cause, CpuIdentity, CpuNumber, CpuSet, Failure, RegisterAddress};
use pmukit_registers::{Access, Catalogue, Change, Objection};

pub use self::applied::Applied;
pub use self::dump::{Difference, Dump};
pub use self::watch::{Activity, CpuActivity, Overview, PackageActivity, Sample, Watcher};
use crate::processor::Processor;
use crate::{Device, Msr};

/// A machine's registers with their catalogue.
#[derive(Clone, Debug)]
pub struct Lab {
    msr: Msr,
    device: Arc<dyn Device>,
    catalogue: Catalogue,
}

/// How far to heed the catalogue before a write.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Caution {
    /// Any [`Objection`] refuses it.
    Full,
    /// The caller knows better. [`Lab::apply`] still refuses what it could not undo.
    Forced,
}

/// One write, between two reads. A register may refuse to be read.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Written {
    /// The register before.
    pub old: Option<u64>,
    /// What was written to it.
    pub written: u64,
    /// The register after.
    pub new: Option<u64>,
}

impl Lab {
    /// The registers of `msr`'s device, described by `catalogue`.
    pub fn new(msr: Msr, catalogue: Catalogue) -> Result<Self, Failure> {
        let device = msr.device()?;
        Ok(Self { msr: msr.with_device(device.clone()), device, catalogue })
    }

    /// This machine, with its model's built-in catalogue.
    pub fn host() -> Result<Self, Failure> {
        let reader = pmukit_x86::cpuid::native().ok_or_else(crate::device::unsupported)?;
        let identity: CpuIdentity = pmukit_x86::cpuid::identity(&reader);
        Self::new(Msr::default(), Catalogue::for_cpu(identity))
    }

    /// Its catalogue.
    pub fn catalogue(&self) -> &Catalogue {
        &self.catalogue
    }

    /// The online CPUs.
    pub fn cpus(&self) -> Result<CpuSet, Failure> {
        self.device.cpus()
    }

    /// Reads one register.
    pub fn read(&self, cpu: CpuNumber, address: RegisterAddress) -> Result<u64, Failure> {
        self.device.read(cpu, address)
    }

    /// Makes a change for good: nothing puts it back.
    pub fn write(
        &self,
        cpu: CpuNumber,
        change: &Change,
        caution: Caution,
    ) -> Result<Written, Failure> {
        let (address, kept) = (change.register.address, !change.mask());
        let is_write_only = change.register.access == Access::WriteOnly;
        let old = match self.read(cpu, address) {
            Err(failure)
                if (kept == 0 || is_write_only) && failure.cause() == Cause::NoSuchRegister =>
            {
                None
            }
            old => Some(old?),
        };
        let written = old.unwrap_or(0) & kept | self.bits(cpu, change)?;
        if let Some(objection) =
            change.objection(old.unwrap_or(0), written, false).filter(|_| caution == Caution::Full)
        {
            return Err(refusal(&objection, true));
        }
        self.device.write(cpu, address, written)?;
        Ok(Written { old, written, new: self.read(cpu, address).ok() })
    }

    fn bits(&self, cpu: CpuNumber, change: &Change) -> Result<u64, Failure> {
        let bits = change.bits(|address| self.read(cpu, address).ok());
        bits.map_err(|error| Failure::new(Cause::Invalid, error.to_string()))
    }

    fn processor(&self, cpu: CpuNumber) -> Result<Processor, Failure> {
        self.device.check_reads(cpu)?;
        Processor::enumerate(&*self.device, cpu, &[])
    }
}

fn refusal(objection: &Objection, can_be_forced: bool) -> Failure {
    let failure = |cause| Failure::new(cause, objection.to_string());
    match objection {
        Objection::Locked(..) => failure(Cause::Permission)
            .with_remedy("look for a setting in the firmware that leaves it open"),
        _ if can_be_forced => {
            failure(Cause::Invalid).with_remedy("if you know better, add `--force`")
        }
        _ => failure(Cause::Invalid)
            .with_remedy("`pmukit msr write --force` makes a change for good"),
    }
}
