//! The CPU whose events are meant: this machine's, or any other by name.

mod probe;

use std::borrow::Cow;
use std::ops::Deref;
use std::sync::Arc;

use pmukit_core::kernel::Kernel;
use pmukit_perf::Sysfs;
use pmukit_plan::{Core, UnknownCpu, detect};
use pmukit_tables::Cpu;

/// A CPU with its event tables. It resolves, encodes and plans events without touching hardware, by
/// the methods of [`pmukit_plan::Target`]; this type adds what needs an operating system.
#[derive(Clone, Debug)]
pub struct Target {
    pub(crate) pure: pmukit_plan::Target,
    pub(crate) sysfs: Option<Sysfs>,
    /// The description file that the tables came from.
    #[cfg(feature = "files")]
    pub(crate) file: Option<Arc<pmukit_events::files::Document>>,
}

impl Target {
    /// This machine. An unknown model still works, with fewer names: see [`Knowledge`](crate::Knowledge).
    pub fn host() -> Self {
        Self::detect(Sysfs::default(), None)
    }

    /// This machine, with the events of the model called `name`. Nothing checks that they fit.
    /// A core that matches none of a hybrid model's types falls back as an unknown one does.
    pub fn host_assuming(name: &str) -> Result<Self, UnknownCpu> {
        Ok(Self::detect(Sysfs::default(), Some(detect::model(name)?)))
    }

    fn detect(sysfs: Sysfs, assumed: Option<Cpu>) -> Self {
        let kernel: Arc<dyn Kernel> = match cfg!(target_os = "freebsd") {
            true => Arc::new(pmukit_hwpmc::Hwpmc::new([])),
            false => Arc::new(sysfs.clone()),
        };
        let pure = detect::target(probe::probes(&sysfs), kernel, assumed);
        Self { sysfs: Some(sysfs), ..pure.into() }
    }

    /// The CPU with this name, in any letter case: pmukit's own, OProfile's (`i386/core_2`),
    /// libpfm's (`skx`), or an identity (`GenuineIntel-6-55-4`).
    #[inline]
    pub fn named(name: &str) -> Result<Self, UnknownCpu> {
        pmukit_plan::Target::named(name).map(Self::from)
    }

    /// A CPU that the caller describes.
    pub fn from_cores(name: impl Into<Cow<'static, str>>, cores: Vec<Core>) -> Self {
        pmukit_plan::Target::from_cores(name, cores).into()
    }

    /// The kernel's PMUs, if the target is this machine.
    pub fn sysfs(&self) -> Option<&Sysfs> {
        self.sysfs.as_ref()
    }
}

impl From<pmukit_plan::Target> for Target {
    #[inline]
    fn from(pure: pmukit_plan::Target) -> Self {
        Self {
            pure,
            sysfs: None,
            #[cfg(feature = "files")]
            file: None,
        }
    }
}

impl Deref for Target {
    type Target = pmukit_plan::Target;

    #[inline]
    fn deref(&self) -> &Self::Target {
        &self.pure
    }
}
