//! The driver as the rest of the crate sees it: its CPU, and counters that release themselves.

use std::ffi::CStr;

use pmukit_core::{Cause, Counter, CounterSet, Failure, Width};

use crate::abi::{Allocation, Class, CpuInfo, FLAG_EV_PMU, MAJOR_VERSION, Place, PmcId};
use crate::errno::Errno;
use crate::sys::{Libpmc, SystemCall};

#[derive(Debug)]
pub(crate) struct Driver {
    pub(crate) library: Libpmc,
    pub(crate) info: CpuInfo,
    /// Absent unless we know the layout of its requests.
    system_call: Option<SystemCall>,
}

impl Driver {
    pub(crate) fn connect(library: Libpmc) -> Result<Self, Failure> {
        let info = library.init().map_err(Errno::at_init)?;
        let known = |&(_, version): &_| version >> 24 == u32::from(MAJOR_VERSION);
        let system_call = library.system_call().ok().filter(known).map(|(call, _)| call);
        Ok(Self { library, info, system_call })
    }

    /// The way to give an event select or a privilege level of our own.
    pub(crate) fn system_call(&self) -> Result<SystemCall, Failure> {
        self.system_call.ok_or_else(|| {
            let message = format!(
                "the hwpmc driver's interface is not version {MAJOR_VERSION}, which pmukit knows"
            );
            Failure::new(Cause::Unsupported, message).with_remedy("use FreeBSD 14 or 15")
        })
    }

    /// The counters of `class`. AMD's includes those of the L3 cache and the data fabric.
    pub(crate) fn counters(&self, class: Class) -> CounterSet {
        let found = self.info.classes().find(|info| info.class == class);
        let rows = found.map_or(0, |info| info.rows.try_into().unwrap_or(u8::MAX));
        if class == Class::IAF { CounterSet::first(0, rows) } else { CounterSet::first(rows, 0) }
    }

    /// The counter that `pmc`, of `class`, was given.
    pub(crate) fn counter_of(&self, pmc: &Pmc, class: Class) -> Option<Counter> {
        let earlier = self.info.classes().take_while(|info| info.class != class);
        let number = pmc.id.row().checked_sub(earlier.map(|info| info.rows).sum())?;
        self.counters(class).iter().nth(number as usize)
    }

    pub(crate) fn allocate(&self, call: SystemCall, wanted: Allocation) -> Result<Pmc, Errno> {
        // Drivers that know this flag require it, and the others reject it; both say EINVAL.
        let with = |flags| self.library.allocate(call, wanted.with_flags(flags));
        let id = match with(wanted.flags | FLAG_EV_PMU) {
            Err(Errno::INVAL) => with(wanted.flags & !FLAG_EV_PMU),
            outcome => outcome,
        };
        id.map(|id| Pmc { library: self.library.clone(), id })
    }

    pub(crate) fn allocate_named(&self, name: &CStr, place: Place) -> Result<Pmc, Errno> {
        let id = self.library.allocate_named(name, place)?;
        Ok(Pmc { library: self.library.clone(), id })
    }

    /// Makes the counts of other processes current.
    ///
    /// The driver collects a thread's count only when it leaves its CPU, which a busy thread may
    /// not do for as long as it has the CPU to itself. Running on each CPU in turn forces that.
    pub(crate) fn collect(&self) -> Result<(), Failure> {
        const WORD: usize = usize::BITS as usize;
        let cpus = self.info.cpus as usize;
        // Older kernels refuse a mask shorter than their own, of 256 bits.
        let empty = vec![0; cpus.max(256).div_ceil(WORD)];
        let mut original = empty.clone();
        let failed = |errno: Errno| errno.unexpected("move this thread among the CPUs");
        self.library.get_affinity(&mut original).map_err(failed)?;
        for cpu in 0..cpus {
            let mut only = empty.clone();
            only[cpu / WORD] = 1 << (cpu % WORD);
            // A CPU that is absent, or outside our cpuset, cannot be visited.
            let _ = self.library.set_affinity(&mut only);
        }
        self.library.set_affinity(&mut original).map_err(failed)
    }
}

/// An allocated counter. Dropping it stops, detaches and releases it.
#[derive(Debug)]
pub(crate) struct Pmc {
    library: Libpmc,
    id: PmcId,
}

impl Pmc {
    pub(crate) fn attach(&self, process: i32) -> Result<(), Failure> {
        self.library.attach(self.id, process).map_err(|errno| errno.at_attach(process))
    }

    pub(crate) fn start(&self) -> Result<(), Failure> {
        self.library.start(self.id).map_err(Errno::at_start)
    }

    pub(crate) fn stop(&self) -> Result<(), Failure> {
        self.library.stop(self.id).map_err(|errno| errno.unexpected("stop a counter"))
    }

    pub(crate) fn read(&self) -> Result<u64, Failure> {
        self.library.read(self.id).map_err(|errno| errno.unexpected("read a counter"))
    }

    /// Where a value read from the hardware wraps.
    pub(crate) fn width(&self) -> Result<Width, Failure> {
        let bits = self.library.width(self.id).map_err(|errno| errno.unexpected("tell a width"))?;
        let width = u8::try_from(bits).ok().and_then(Width::new);
        // The driver itself extends the 32-bit counters of Arm and POWER.
        Ok(width.filter(|&width| width > Width::BITS_32).unwrap_or(Width::BITS_64))
    }
}

impl Drop for Pmc {
    fn drop(&mut self) {
        let _ = self.library.release(self.id);
    }
}
