//! The driver as the rest of the crate sees it: its CPU, and counters that release themselves.

use std::ffi::CStr;

use pmukit_core::{Cause, Counter, CounterSet, Failure, Width};

use crate::abi::{self, Allocation, Class, CpuInfo, FLAG_EV_PMU, MAJOR_VERSION, Place, PmcId};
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

    pub(crate) fn has_class(&self, class: Class) -> bool {
        !self.counters(class).is_empty()
    }

    /// The class of the row that `pmc` was given, and its number there.
    fn row_of(&self, pmc: &Pmc) -> Option<(Class, u32)> {
        let mut rows =
            self.info.classes().flat_map(|info| (0..info.rows).map(|row| (info.class, row)));
        rows.nth(pmc.id.row() as usize)
    }

    /// The counter that `pmc` was given.
    pub(crate) fn counter_of(&self, pmc: &Pmc) -> Option<Counter> {
        let (class, number) = self.row_of(pmc)?;
        self.counters(class).iter().nth(number as usize)
    }

    pub(crate) fn is_intel_general(&self, pmc: &Pmc) -> bool {
        self.row_of(pmc).is_some_and(|(class, _)| class == Class::IAP)
    }

    /// Whether Intel's general counters take all of a value. Before Sandy Bridge, and in some
    /// guests, they take 32 bits and extend the sign, which only a trial shows.
    pub(crate) fn writes_full_width(&self) -> bool {
        const INSTRUCTIONS_IN_USER_MODE: u64 = 0x1_00c0;
        const SIGN: u64 = 1 << 31;
        let place = Place { mode: abi::MODE_PROCESS_COUNTING, cpu: abi::CPU_ANY, flags: 0 };
        let wanted =
            Allocation::new(Class::IAP, abi::CAP_READ | abi::CAP_USER, INSTRUCTIONS_IN_USER_MODE);
        let trial = || {
            let pmc = self.allocate(self.system_call?, wanted.at(place)).ok()?;
            self.library.write(pmc.id, SIGN).ok()?;
            pmc.start().ok()?;
            pmc.read().ok()
        };
        self.has_class(Class::IAP) && trial().is_some_and(|value| value >> 33 == 0)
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
        // On meeting a descendant that is attached already, the driver detaches the whole tree that
        // it was given. So a second try takes in all of it, once.
        let attach = || self.library.attach(self.id, process);
        let attached =
            attach().or_else(|errno| if errno == Errno::EXIST { attach() } else { Err(errno) });
        attached.map_err(|errno| errno.at_attach(process))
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
