//! The calling process's memory and loaded code.

use std::ops::Range;
use std::path::PathBuf;

use pmukit_core::Order;

use super::linux::field;

/// The process's memory use, in bytes. What the system does not tell is `None`.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct MemoryUse {
    /// The size of the address space.
    pub size: Option<u64>,
    /// The largest that it has been.
    pub peak_size: Option<u64>,
    /// What is in physical memory.
    pub resident: Option<u64>,
    /// The most that has been.
    pub peak_resident: Option<u64>,
    /// The program's code.
    pub text: Option<u64>,
    /// The code of its shared libraries.
    pub libraries: Option<u64>,
    /// The heap and other private data.
    pub data: Option<u64>,
    /// The main thread's stack.
    pub stack: Option<u64>,
    /// What is locked in memory.
    pub locked: Option<u64>,
    /// What is swapped out.
    pub swapped: Option<u64>,
}

impl MemoryUse {
    /// The use at this moment, on Linux and FreeBSD.
    pub fn now() -> Self {
        #[cfg(target_os = "freebsd")]
        if let Some(memory) = pmukit_hwpmc::process::memory() {
            return Self {
                size: Some(memory.size),
                resident: Some(memory.resident),
                peak_resident: Some(memory.peak_resident),
                text: Some(memory.text),
                stack: Some(memory.stack),
                ..Self::default()
            };
        }
        // The process's name is in the file too, and need not be UTF-8.
        let status = std::fs::read("/proc/self/status").unwrap_or_default();
        let status = String::from_utf8_lossy(&status);
        let bytes = |name| {
            let kibibytes: u64 = field(&status, name)?.strip_suffix(" kB")?.parse().ok()?;
            kibibytes.checked_mul(1024)
        };
        Self {
            size: bytes("VmSize"),
            peak_size: bytes("VmPeak"),
            resident: bytes("VmRSS"),
            peak_resident: bytes("VmHWM"),
            text: bytes("VmExe"),
            libraries: bytes("VmLib"),
            data: bytes("VmData"),
            stack: bytes("VmStk"),
            locked: bytes("VmLck"),
            swapped: bytes("VmSwap"),
        }
    }
}

/// A file whose code is in the process: the program itself, or a shared library.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct LoadedFile {
    /// Where it was loaded from. Linux adds ` (deleted)` if it is gone.
    pub path: PathBuf,
    /// The addresses of its code, from the first byte to the last.
    pub code: Range<u64>,
}

/// The program and its shared libraries, by address. `None` except on Linux and FreeBSD.
pub fn loaded_files() -> Option<Vec<LoadedFile>> {
    let mut segments = code_segments()?;
    segments.order_by_key(|(_, code)| code.start);
    let mut files: Vec<LoadedFile> = Vec::new();
    for (path, code) in segments {
        match files.last_mut() {
            Some(file) if file.path == path => file.code.end = code.end,
            _ => files.push(LoadedFile { path, code }),
        }
    }
    Some(files)
}

#[cfg(target_os = "linux")]
fn code_segments() -> Option<Vec<(PathBuf, Range<u64>)>> {
    use std::ffi::OsStr;
    use std::os::unix::ffi::OsStrExt;

    // A line is `START-END PERMISSIONS OFFSET DEVICE INODE   PATH`, and only the path has a slash.
    let segment = |line: &[u8]| {
        let (head, path) = line.split_at(line.iter().position(|&byte| byte == b'/')?);
        let [range, permissions, _, _, _] =
            str::from_utf8(head).ok()?.split_whitespace().collect::<Vec<_>>()[..]
        else {
            return None;
        };
        let (start, end) = range.split_once('-')?;
        let code = u64::from_str_radix(start, 16).ok()?..u64::from_str_radix(end, 16).ok()?;
        permissions.contains('x').then(|| (OsStr::from_bytes(path).into(), code))
    };
    let maps = std::fs::read("/proc/self/maps").ok()?;
    Some(maps.split(|&byte| byte == b'\n').filter_map(segment).collect())
}

#[cfg(not(target_os = "linux"))]
fn code_segments() -> Option<Vec<(PathBuf, Range<u64>)>> {
    #[cfg(target_os = "freebsd")]
    return Some(pmukit_hwpmc::process::code_segments());
    #[allow(unreachable_code, reason = "reached on the other systems")]
    None
}

#[cfg(all(test, target_os = "linux"))]
mod tests {
    use super::*;

    #[test]
    fn memory_that_is_touched_is_resident() {
        const SIZE: u64 = 64 << 20;
        let block = std::hint::black_box(vec![1_u8; SIZE as usize]);
        let found = MemoryUse::now();
        drop(block);
        let (resident, size) = (found.resident.unwrap(), found.size.unwrap());
        assert!(
            SIZE <= resident && resident <= size && size <= found.peak_size.unwrap(),
            "{found:?}"
        );
        assert!(found.data.unwrap() >= SIZE && found.stack.unwrap() < SIZE, "{found:?}");
    }

    #[test]
    fn this_function_lies_in_the_programs_code() {
        let here = loaded_files as fn() -> _ as usize as u64;
        let files = loaded_files().unwrap();
        let program = files.iter().find(|file| file.code.contains(&here)).unwrap();
        assert_eq!(program.path, std::env::current_exe().unwrap());
        if !cfg!(target_feature = "crt-static") {
            assert!(
                files.iter().any(|file| file.path.to_string_lossy().contains("libc")),
                "{files:?}"
            );
        }
    }
}
