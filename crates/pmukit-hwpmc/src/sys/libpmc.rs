//! libpmc, and the few functions of libc that reach the driver without it.
//!
//! All are looked up through the library's handle, which searches its dependencies too. That makes
//! the one path the seam at both the library and the system call.

use std::error::Error;
use std::ffi::{CStr, OsStr, c_char, c_int, c_void};
use std::sync::{Arc, Mutex, OnceLock};
use std::{ptr, slice};

use libloading::Library;
use pmukit_core::{Cause, Failure};

use crate::abi::{Allocation, Class, CpuInfo, ModuleStat, OP_ALLOCATE, OP_VERSION, Place, PmcId};
use crate::errno::Errno;

const CPU_LEVEL_WHICH: c_int = 3;
const CPU_WHICH_TID: c_int = 1;
const THIS_THREAD: i64 = -1;

type Affinity = unsafe extern "C" fn(c_int, c_int, i64, usize, *mut c_void) -> c_int;

/// A loaded copy of FreeBSD's libpmc.
#[derive(Clone, Debug)]
pub struct Libpmc(Arc<Functions>);

#[derive(Debug)]
struct Functions {
    init: extern "C" fn() -> c_int,
    cpuinfo: unsafe extern "C" fn(*mut *const CpuInfo) -> c_int,
    name_of_cputype: extern "C" fn(u32) -> *const c_char,
    /// Releases before 12 take five arguments, and ignore the sixth.
    allocate: unsafe extern "C" fn(*const c_char, u32, u32, c_int, &mut PmcId, u64) -> c_int,
    attach: extern "C" fn(PmcId, c_int) -> c_int,
    start: extern "C" fn(PmcId) -> c_int,
    stop: extern "C" fn(PmcId) -> c_int,
    release: extern "C" fn(PmcId) -> c_int,
    read: extern "C" fn(PmcId, &mut u64) -> c_int,
    write: extern "C" fn(PmcId, u64) -> c_int,
    event_names: unsafe extern "C" fn(Class, &mut *mut *const c_char, &mut c_int) -> c_int,
    free: unsafe extern "C" fn(*mut c_void),
    width: extern "C" fn(PmcId, &mut u32) -> c_int,
    /// These three came with the pmu-events tables.
    pmu_enabled: Option<extern "C" fn() -> c_int>,
    pmu_index: Option<unsafe extern "C" fn(*const c_char, *const c_char) -> c_int>,
    pmu_allocation: Option<unsafe extern "C" fn(*const c_char, &mut Allocation) -> c_int>,
    modfind: unsafe extern "C" fn(*const c_char) -> c_int,
    modstat: extern "C" fn(c_int, &mut ModuleStat) -> c_int,
    syscall: unsafe extern "C" fn(c_int, ...) -> c_int,
    get_affinity: Affinity,
    set_affinity: Affinity,
    _library: Library,
}

/// The number that the loaded driver's system call was given.
#[derive(Clone, Copy, Debug)]
pub(crate) struct SystemCall(c_int);

fn checked(result: c_int) -> Result<c_int, Errno> {
    if result < 0 { Err(Errno::last()) } else { Ok(result) }
}

impl Libpmc {
    /// The system's own, which stays loaded.
    pub(crate) fn system() -> Result<Self, Failure> {
        static SYSTEM: OnceLock<Result<Libpmc, Failure>> = OnceLock::new();
        if !cfg!(target_os = "freebsd") {
            return Err(Failure::new(Cause::Unsupported, "hwpmc exists only on FreeBSD"));
        }
        // SAFETY: on FreeBSD this is the name of libpmc.
        SYSTEM.get_or_init(|| unsafe { Self::load("libpmc.so.5") }).clone()
    }

    /// Loads the library at `path`, for [`Hwpmc::with_library`](crate::Hwpmc::with_library).
    ///
    /// # Safety
    ///
    /// Loading runs the library's code. What it and its dependencies export under the names of
    /// FreeBSD's libpmc and libc must have those functions' signatures and behaviour.
    pub unsafe fn load(path: impl AsRef<OsStr>) -> Result<Self, Failure> {
        let path = path.as_ref();
        // SAFETY: the caller vouches for the library.
        let functions = unsafe { Library::new(path).and_then(|library| Functions::find(library)) };
        functions.map(|functions| Self(Arc::new(functions))).map_err(|error| {
            let reason = error.source().map_or_else(|| error.to_string(), ToString::to_string);
            Failure::new(Cause::NoDriver, format!("cannot load {}: {reason}", path.display()))
                .with_remedy("install libpmc, which is part of FreeBSD's base system")
        })
    }

    /// Initialises the library, which may be done again, and describes the CPU.
    pub(crate) fn init(&self) -> Result<CpuInfo, Errno> {
        // `pmc_init` fills the library's globals without a lock.
        static INIT: Mutex<()> = Mutex::new(());
        let _alone = INIT.lock();
        checked((self.0.init)())?;
        let mut info = ptr::null();
        // SAFETY: on success `info` points to the library's own structure, of this layout.
        unsafe { checked((self.0.cpuinfo)(&mut info)).map(|_| *info) }
    }

    pub(crate) fn cpu_type_name(&self, cpu_type: u32) -> Option<String> {
        let name = (self.0.name_of_cputype)(cpu_type);
        // SAFETY: it is null or a static string.
        (!name.is_null()).then(|| unsafe { CStr::from_ptr(name) }.to_string_lossy().into_owned())
    }

    /// The older names of `class`. Intel's classes have none.
    pub(crate) fn event_names(&self, class: Class) -> Vec<String> {
        let (mut array, mut count) = (ptr::null_mut(), 0);
        // SAFETY: on success `array` is ours to free, and holds `count` static strings.
        unsafe {
            if (self.0.event_names)(class, &mut array, &mut count) < 0 || array.is_null() {
                return Vec::new();
            }
            let names = slice::from_raw_parts(array, count.try_into().unwrap_or(0)).iter();
            let names = names.map(|&name| CStr::from_ptr(name).to_string_lossy().into_owned());
            let names = names.collect();
            (self.0.free)(array.cast());
            names
        }
    }

    /// Whether it is of a release that has pmu-events tables, for any CPU.
    pub(crate) fn knows_tables(&self) -> bool {
        self.0.pmu_enabled.is_some()
    }

    /// Whether this CPU has a pmu-events table.
    pub(crate) fn has_table(&self) -> bool {
        self.0.pmu_enabled.is_some_and(|enabled| enabled() != 0)
    }

    pub(crate) fn table_has(&self, name: &CStr) -> bool {
        // SAFETY: a null CPU id means this machine, and `name` is a C string.
        self.0.pmu_index.is_some_and(|index| unsafe { index(ptr::null(), name.as_ptr()) } >= 0)
    }

    /// Completes `allocation` from the table, honouring the privilege in its capabilities.
    pub(crate) fn look_up(&self, name: &CStr, allocation: &mut Allocation) -> Result<(), Errno> {
        let look_up = self.0.pmu_allocation.ok_or(Errno::OPNOTSUPP)?;
        // SAFETY: `name` is a C string, and no release's structure is larger than ours.
        match unsafe { look_up(name.as_ptr(), allocation) } {
            0 => Ok(()),
            number => Err(Errno::from_raw(number)),
        }
    }

    /// The system call, and the version of the interface behind it.
    pub(crate) fn system_call(&self) -> Result<(SystemCall, u32), Errno> {
        // SAFETY: it takes a C string.
        let module = checked(unsafe { (self.0.modfind)(c"hwpmc".as_ptr()) })?;
        let mut stat = ModuleStat::EMPTY;
        checked((self.0.modstat)(module, &mut stat))?;
        // The driver refuses only clients newer than itself, so version 0 gets an answer from any.
        let mut version = 0_u32;
        // SAFETY: this is hwpmc's call, and the operation reads and writes one u32.
        checked(unsafe { (self.0.syscall)(stat.system_call, OP_VERSION, &raw mut version) })?;
        Ok((SystemCall(stat.system_call), version))
    }

    pub(crate) fn allocate(
        &self,
        call: SystemCall,
        mut wanted: Allocation,
    ) -> Result<PmcId, Errno> {
        // SAFETY: this is hwpmc's call, and the operation reads and writes one `Allocation`.
        checked(unsafe { (self.0.syscall)(call.0, OP_ALLOCATE, &raw mut wanted) })?;
        Ok(wanted.id())
    }

    pub(crate) fn allocate_named(&self, name: &CStr, place: Place) -> Result<PmcId, Errno> {
        let Place { mode, flags, cpu } = place;
        let mut id = PmcId::default();
        // SAFETY: `name` is a C string.
        checked(unsafe { (self.0.allocate)(name.as_ptr(), mode, flags, cpu, &mut id, 0) })?;
        Ok(id)
    }

    pub(crate) fn attach(&self, id: PmcId, process: c_int) -> Result<(), Errno> {
        checked((self.0.attach)(id, process)).map(drop)
    }

    pub(crate) fn start(&self, id: PmcId) -> Result<(), Errno> {
        checked((self.0.start)(id)).map(drop)
    }

    pub(crate) fn stop(&self, id: PmcId) -> Result<(), Errno> {
        checked((self.0.stop)(id)).map(drop)
    }

    pub(crate) fn release(&self, id: PmcId) -> Result<(), Errno> {
        checked((self.0.release)(id)).map(drop)
    }

    pub(crate) fn read(&self, id: PmcId) -> Result<u64, Errno> {
        let mut value = 0;
        checked((self.0.read)(id, &mut value)).map(|_| value)
    }

    pub(crate) fn write(&self, id: PmcId, value: u64) -> Result<(), Errno> {
        checked((self.0.write)(id, value)).map(drop)
    }

    pub(crate) fn width(&self, id: PmcId) -> Result<u32, Errno> {
        let mut bits = 0;
        checked((self.0.width)(id, &mut bits)).map(|_| bits)
    }

    /// The CPUs that this thread may run on, a bit each.
    pub(crate) fn get_affinity(&self, mask: &mut [usize]) -> Result<(), Errno> {
        affinity(self.0.get_affinity, mask)
    }

    pub(crate) fn set_affinity(&self, mask: &mut [usize]) -> Result<(), Errno> {
        affinity(self.0.set_affinity, mask)
    }
}

fn affinity(call: Affinity, mask: &mut [usize]) -> Result<(), Errno> {
    let (size, mask) = (size_of_val(mask), mask.as_mut_ptr().cast());
    // SAFETY: the call touches at most `size` bytes of `mask`.
    checked(unsafe { call(CPU_LEVEL_WHICH, CPU_WHICH_TID, THIS_THREAD, size, mask) }).map(drop)
}

impl Functions {
    /// # Safety
    ///
    /// As for [`Libpmc::load`].
    unsafe fn find(library: Library) -> Result<Self, libloading::Error> {
        // SAFETY: each field's type is its function's signature, and `_library` keeps them loaded.
        unsafe {
            Ok(Self {
                init: *library.get(c"pmc_init")?,
                cpuinfo: *library.get(c"pmc_cpuinfo")?,
                name_of_cputype: *library.get(c"pmc_name_of_cputype")?,
                allocate: *library.get(c"pmc_allocate")?,
                attach: *library.get(c"pmc_attach")?,
                start: *library.get(c"pmc_start")?,
                stop: *library.get(c"pmc_stop")?,
                release: *library.get(c"pmc_release")?,
                read: *library.get(c"pmc_read")?,
                write: *library.get(c"pmc_write")?,
                event_names: *library.get(c"pmc_event_names_of_class")?,
                free: *library.get(c"free")?,
                width: *library.get(c"pmc_width")?,
                pmu_enabled: library.get(c"pmc_pmu_enabled").map(|found| *found).ok(),
                pmu_index: library.get(c"pmc_pmu_idx_get_by_event").map(|found| *found).ok(),
                pmu_allocation: library.get(c"pmc_pmu_pmcallocate").map(|found| *found).ok(),
                modfind: *library.get(c"modfind")?,
                modstat: *library.get(c"modstat")?,
                syscall: *library.get(c"syscall")?,
                get_affinity: *library.get(c"cpuset_getaffinity")?,
                set_affinity: *library.get(c"cpuset_setaffinity")?,
                _library: library,
            })
        }
    }
}
