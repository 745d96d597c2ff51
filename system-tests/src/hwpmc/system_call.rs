//! The stand-in library's way into the driver: operations and their arguments as raw bytes.
#![allow(unsafe_code)]

use std::ffi::{CString, c_int, c_void};
use std::mem::transmute;
use std::os::unix::ffi::OsStrExt;
use std::path::Path;
use std::sync::Mutex;

use pmukit_hwpmc::Libpmc;

use super::driver::{self, Driver, EINVAL, ENOENT, EPROGMISMATCH, Errno, Request};

type Entry = unsafe extern "C" fn(*const c_void, c_int, *mut u8) -> c_int;

/// Loads the copy of `fixtures/libpmc.c` at `path`, and puts `driver` behind it.
pub(super) fn connect(path: &Path, driver: &'static Mutex<Driver>, has_table: bool) -> Libpmc {
    type Connect = extern "C" fn(Entry, *const c_void, c_int);
    let name = CString::new(path.as_os_str().as_bytes()).expect("a path has no NUL");
    // SAFETY: the library is our own, and its `stand_in_connect` has that signature.
    unsafe {
        let library = Libpmc::load(path).expect("the stand-in has every function");
        let handle = libc::dlopen(name.as_ptr(), libc::RTLD_NOW | libc::RTLD_NOLOAD);
        let connect = libc::dlsym(handle, c"stand_in_connect".as_ptr());
        let connect = transmute::<*mut c_void, Option<Connect>>(connect).expect("it is ours");
        connect(enter, (&raw const *driver).cast(), has_table.into());
        library
    }
}

/// # Safety
///
/// `context` is the driver given to [`connect`], and `argument` the operation's structure.
unsafe extern "C" fn enter(context: *const c_void, operation: c_int, argument: *mut u8) -> c_int {
    let size = match operation {
        2 => 144,
        7 => 72,
        8 => 8,
        12 => 16,
        _ => 4,
    };
    // SAFETY: as promised; those are the sizes of the structures on a 64-bit system.
    let (driver, argument) = unsafe {
        (&*context.cast::<Mutex<Driver>>(), std::slice::from_raw_parts_mut(argument, size))
    };
    perform(&mut driver.lock().unwrap(), operation, argument).err().unwrap_or(0)
}

fn perform(driver: &mut Driver, operation: c_int, bytes: &mut [u8]) -> Result<(), Errno> {
    let word = |at: usize| u32::from_ne_bytes(bytes[at..at + 4].try_into().unwrap());
    let long = |at: usize| u64::from_ne_bytes(bytes[at..at + 8].try_into().unwrap());
    let version = driver.setup.release.version();
    let (at, answer) = match operation {
        _ if !driver.setup.is_loaded => return Err(ENOENT),
        2 => (0, cpu_info(driver)),
        4 if word(0) >> 16 > version >> 16 => return Err(EPROGMISMATCH),
        4 => (0, version.to_ne_bytes().into()),
        7 => {
            let request = Request {
                capabilities: word(0),
                cpu: word(4) as i32,
                class: word(8),
                flags: word(16),
                mode: word(20),
                count: long(32),
                config: long(40),
                kind: word(48),
            };
            (24, driver.allocate(request)?.to_ne_bytes().into())
        }
        8 => return driver.attach(word(0), word(4) as i32),
        11 => return driver.release(word(0)),
        12 if word(0) == 0x20 => (8, driver.read(word(4))?.to_ne_bytes().into()),
        12 if word(0) == 0x10 => return driver.write(word(4), long(8)),
        14 => return driver.start(word(0)),
        15 => return driver.stop(word(0)),
        // The library's own two, for the CPU affinity.
        -1 if bytes[0] == 0 => return Err(EINVAL),
        -1 => {
            driver.set_affinity(bytes[0]);
            return Ok(());
        }
        -2 => (0, vec![driver.affinity]),
        _ => panic!("the stand-in has no operation {operation}"),
    };
    bytes[at..at + answer.len()].copy_from_slice(&answer);
    Ok(())
}

fn cpu_info(Driver { hardware, .. }: &Driver) -> Vec<u8> {
    let classes = hardware.classes();
    let (cpus, rows) = (driver::CPUS.into(), hardware.rows().len() as u32);
    let head = [hardware.cpu_type(), cpus, rows, classes.len() as u32];
    let class = |(class, rows)| [class, driver::capabilities(class), hardware.width(), rows];
    head.into_iter().chain(classes.into_iter().flat_map(class)).flat_map(u32::to_ne_bytes).collect()
}
