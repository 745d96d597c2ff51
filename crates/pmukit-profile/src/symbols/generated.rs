//! Names for the code that a process makes while it runs, from its `/tmp/perf-PID.map`.

use std::fs::{self, File};
use std::io::{BufRead, BufReader, Read};
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};

use pmukit_core::ProcessId;

use super::{Frame, Resolved};
use crate::pprof::LONGEST_NAME;

const MOST_BYTES: u64 = 1 << 30;
/// Linux counts a process's start in hundredths of a second, and a file's time is as coarse.
const CLOCK_SLACK: Duration = Duration::from_millis(100);

/// Where a process would list its code, and what a file must be like to be that list. Anyone can
/// write to `/tmp`, and files outlive the processes whose ids they bear.
#[derive(Debug)]
pub(crate) struct CodeList {
    /// As the process sees it, which may be in a container, and as we do.
    paths: [PathBuf; 2],
    process: ProcessId,
    owner: Option<u32>,
    not_before: SystemTime,
    held: Option<File>,
}

impl CodeList {
    /// A process that has ended already counts as our user's, and as started `since`.
    pub(crate) fn of(process: ProcessId, since: SystemTime) -> Self {
        let id = process.0;
        let own_id = status(&id.to_string(), "NSpid:").and_then(|it| it.last().copied());
        let paths = [
            format!("/proc/{id}/root/tmp/perf-{}.map", own_id.unwrap_or(id)),
            format!("/tmp/perf-{id}.map"),
        ];
        Self {
            paths: paths.map(PathBuf::from),
            process,
            owner: user_of(&id.to_string()).or_else(|| user_of("self")),
            not_before: start_of(id).unwrap_or(since) - CLOCK_SLACK,
            held: None,
        }
    }

    /// Opens the list while the process's container still stands.
    pub(crate) fn hold(&mut self) -> bool {
        self.held = open(&self.paths[0]);
        // It may have given up its privileges since it started.
        self.owner = user_of(&self.process.0.to_string()).or(self.owner);
        self.held.is_some()
    }

    /// `addresses` are sorted.
    pub(crate) fn resolve(&mut self, addresses: &[u64]) -> Result<Resolved, String> {
        let file = self.held.take().or_else(|| self.paths.iter().find_map(|path| open(path)));
        let Some(file) = file else { return Ok(Resolved::default()) };
        let (path, metadata) = (self.paths[1].display(), file.metadata());
        let metadata = metadata.map_err(|error| format!("{path}: {error}"))?;
        #[cfg(unix)]
        if Some(std::os::unix::fs::MetadataExt::uid(&metadata)) != self.owner {
            return Err(format!("{path} does not belong to the process's user"));
        }
        if metadata.modified().is_ok_and(|written| written < self.not_before) {
            return Err(format!("{path} is older than the process"));
        } else if metadata.len() > MOST_BYTES {
            return Err(format!("{path} is over {} MiB", MOST_BYTES >> 20));
        }
        Ok(names(BufReader::new(file.take(metadata.len())), addresses))
    }
}

/// Never through a link, and without waiting at a pipe.
fn open(path: &Path) -> Option<File> {
    let mut options = File::options();
    #[cfg(unix)]
    std::os::unix::fs::OpenOptionsExt::custom_flags(
        &mut options,
        libc::O_NOFOLLOW | libc::O_NONBLOCK,
    );
    options.read(true).open(path).ok().filter(|it| it.metadata().is_ok_and(|it| it.is_file()))
}

fn status(process: &str, key: &str) -> Option<Vec<u32>> {
    let status = fs::read(format!("/proc/{process}/status")).ok()?;
    let status = String::from_utf8_lossy(&status);
    let values = status.lines().find_map(|line| line.strip_prefix(key))?;
    values.split_whitespace().map(|it| it.parse().ok()).collect()
}

/// The last of its user ids is the one that owns the files it makes.
fn user_of(process: &str) -> Option<u32> {
    status(process, "Uid:")?.last().copied()
}

fn start_of(process: u32) -> Option<SystemTime> {
    const FIELDS_BETWEEN_NAME_AND_START: usize = 19;
    let stat = fs::read(format!("/proc/{process}/stat")).ok()?;
    let stat = String::from_utf8_lossy(&stat);
    let ticks = stat.rsplit_once(')')?.1.split_whitespace().nth(FIELDS_BETWEEN_NAME_AND_START)?;
    let now = SystemTime::now();
    let uptime: f64 = fs::read_to_string("/proc/uptime").ok()?.split(' ').next()?.parse().ok()?;
    now.checked_sub(Duration::try_from_secs_f64(uptime - ticks.parse::<f64>().ok()? / 100.0).ok()?)
}

/// Lines are `START SIZE NAME`, in hexadecimal. They bear no time, so where the memory of one
/// function was given to another, an address gets the last two names.
fn names(list: impl BufRead, addresses: &[u64]) -> Resolved {
    let mut found = vec![[const { None::<std::rc::Rc<str>> }; 2]; addresses.len()];
    for text in list.split(b'\n').map_while(Result::ok) {
        for (start, size, name) in String::from_utf8_lossy(&text).split('\r').filter_map(parse) {
            let first = addresses.partition_point(|&address| address < start);
            let count = addresses[first..].partition_point(|&address| address - start < size);
            let name = (count > 0).then(|| name[..name.floor_char_boundary(LONGEST_NAME)].into());
            for names in found[first..first + count].iter_mut().filter(|it| it[1] != name) {
                *names = [names[1].take(), name.clone()];
            }
        }
    }
    let frames = found.into_iter().map(|names| {
        let symbol = match names {
            [Some(earlier), Some(later)] => Some(format!("{later} or {earlier}")),
            [_, only] => only.map(|name| name.to_string()),
        };
        symbol
            .map(|symbol| Frame { symbol: Some(symbol), ..Frame::default() })
            .into_iter()
            .collect()
    });
    Resolved { frames: frames.collect(), ..Resolved::default() }
}

fn parse(line: &str) -> Option<(u64, u64, &str)> {
    let hex = |text: &str| {
        let digits = text.strip_prefix("0x").or(text.strip_prefix("0X")).unwrap_or(text);
        u64::from_str_radix(digits, 16).ok()
    };
    let line = line.trim_start_matches('\u{feff}').trim();
    let (start, rest) = line.split_once(char::is_whitespace)?;
    let (size, name) = rest.trim_start().split_once(char::is_whitespace)?;
    Some((hex(start)?, hex(size)?, name.trim_start()))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_line_names_its_own_bytes_and_reused_memory_keeps_both_names() {
        let list = "1000 10 JS:*hot a.js:1\r\n\nrubbish\n0x1020\t0X8  py::f\n1020 8 py::f\n\
                    2000 10 old\n2008 10 new\n3000";
        let addresses = [0xfff, 0x1000, 0x100f, 0x1010, 0x1027, 0x2000, 0x2008, 0x3000];
        let frames = names(list.as_bytes(), &addresses).frames.into_iter();
        let found: Vec<_> = frames.map(|it| it.first().and_then(|it| it.symbol.clone())).collect();
        let hot = "JS:*hot a.js:1";
        let expected = ["", hot, hot, "", "py::f", "old", "new or old", ""];
        assert_eq!(found.into_iter().map(Option::unwrap_or_default).collect::<Vec<_>>(), expected);
    }
}
