//! What processes had mapped before the recording began, from `/proc`.

use std::fs;

use pmukit_core::{Order, ProcessId, Scope, ThreadId};

use super::Record;
use super::record::mapped_path;
use crate::sysfs::file_names;

/// Reports the threads and code of `scope`'s processes as if they had appeared at `time_ns`.
pub(super) fn describe(scope: &Scope, time_ns: u64, each: &mut dyn FnMut(Record<'_>)) {
    let mut processes: Vec<u32> = match scope {
        Scope::ThisThread(_) => [std::process::id()].into(),
        Scope::Processes(ids, _) => ids.iter().filter_map(|id| process_of(id.0)).collect(),
        Scope::Threads(ids, _) => ids.iter().filter_map(|id| process_of(id.0)).collect(),
        Scope::Cpus(_) => {
            each(Record::Name { thread: (ProcessId(0), ThreadId(0)), name: b"idle", exec: false });
            numbers_in("/proc").collect()
        }
        _ => Vec::new(),
    };
    processes.order();
    processes.dedup();
    for id in processes {
        let mut maps = Vec::new();
        for thread in numbers_in(&format!("/proc/{id}/task")) {
            let read =
                |file| fs::read(format!("/proc/{id}/task/{thread}/{file}")).unwrap_or_default();
            let (thread, name) = ((ProcessId(id), ThreadId(thread)), read("comm"));
            each(Record::Name { thread, name: name.trim_ascii_end(), exec: false });
            // A main thread that has ended shows no mappings, though its process lives on.
            if maps.is_empty() {
                maps = read("maps");
            }
        }
        let lines = maps.split(|&byte| byte == b'\n');
        lines.filter_map(|line| code_mapping(ProcessId(id), line, time_ns)).for_each(&mut *each);
    }
}

fn numbers_in(folder: &str) -> impl Iterator<Item = u32> + use<> {
    file_names(folder.as_ref()).into_iter().filter_map(|name| name.parse().ok())
}

fn process_of(thread: u32) -> Option<u32> {
    let status = fs::read(format!("/proc/{thread}/status")).ok()?;
    let status = String::from_utf8_lossy(&status);
    status.lines().find_map(|line| line.strip_prefix("Tgid:"))?.trim().parse().ok()
}

fn code_mapping(process: ProcessId, line: &[u8], time_ns: u64) -> Option<Record<'_>> {
    let mut fields = line.splitn(6, |&byte| byte == b' ');
    let mut text = || str::from_utf8(fields.next()?).ok();
    let (range, access, offset, _device, inode) = (text()?, text()?, text()?, text()?, text()?);
    let hex = |digits| u64::from_str_radix(digits, 16).ok();
    let (start, end) = range.split_once('-').filter(|_| access.contains('x'))?;
    Some(Record::Mapping {
        process,
        addresses: hex(start)?..hex(end)?,
        file_offset: hex(offset)?,
        inode: inode.parse().ok(),
        path: mapped_path(fields.next().unwrap_or_default().trim_ascii_start()),
        time_ns,
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_code_is_reported_and_paths_keep_their_spaces() {
        for (line, expected) in [
            ("1000-3000 r-xp 00000400 fd:01 12     /opt/my app (deleted)", Some("/opt/my app")),
            ("1000-3000 rwxp 00000400 00:00 12 ", Some("[anon]")),
            ("1000-3000 r--p 00000400 fd:01 12     /opt/data", None),
            ("", None),
        ] {
            let (process, inode) = (ProcessId(1), Some(12));
            let expected = expected.map(str::as_bytes).map(|path| Record::Mapping {
                process,
                addresses: 0x1000..0x3000,
                file_offset: 0x400,
                inode,
                path,
                time_ns: 5,
            });
            assert_eq!(code_mapping(process, line.as_bytes(), 5), expected);
        }
    }
}
