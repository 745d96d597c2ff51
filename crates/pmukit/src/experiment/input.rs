//! Standard input, which every execution of the command should find the same.

use std::fs::File;
use std::io::{Seek, SeekFrom};

use pmukit_core::{Cause, Failure};

#[cfg_attr(not(unix), allow(dead_code))]
pub(super) enum Input {
    /// With the place where the first execution starts.
    File(File, u64),
    /// A pipe or socket, and how it was when last seen.
    Pipe(File, Level),
    /// A terminal or `/dev/null`.
    Other,
}

#[derive(Clone, Copy)]
pub(super) struct Level {
    unread: u64,
    is_at_end: bool,
}

impl Input {
    pub(super) fn new() -> Self {
        Self::inspect().unwrap_or(Self::Other)
    }

    #[cfg(unix)]
    fn inspect() -> Option<Self> {
        use std::os::fd::AsFd;
        use std::os::unix::fs::FileTypeExt;

        /// A writer that has nothing to say may not have closed its end yet, and its closing during
        /// a run would look like input that came and was read.
        const PATIENCE_MS: i32 = 50;

        let mut file = File::from(std::io::stdin().as_fd().try_clone_to_owned().ok()?);
        let kind = file.metadata().ok()?.file_type();
        if kind.is_fifo() || kind.is_socket() {
            return level(&file, PATIENCE_MS).map(|level| Self::Pipe(file, level));
        }
        let start =
            file.stream_position().ok().filter(|_| kind.is_file() || kind.is_block_device())?;
        Some(Self::File(file, start))
    }

    #[cfg(not(unix))]
    fn inspect() -> Option<Self> {
        None
    }

    pub(super) fn rewind(&self) -> Result<(), Failure> {
        let Self::File(file, start) = self else { return Ok(()) };
        (&*file).seek(SeekFrom::Start(*start)).map(drop).map_err(|error| {
            Failure::new(Cause::System, format!("cannot rewind standard input: {error}"))
        })
    }

    /// Whether the last execution took input that no other can have.
    pub(super) fn was_consumed(&mut self) -> bool {
        let Self::Pipe(pipe, seen) = self else { return false };
        let Some(now) = level(pipe, 0) else { return false };
        let before = std::mem::replace(seen, now);
        now.unread < before.unread || (now.is_at_end && !before.is_at_end)
    }
}

#[cfg(unix)]
fn level(pipe: &File, wait_ms: i32) -> Option<Level> {
    use rustix::event::{PollFd, PollFlags, Timespec, poll};

    let wait = Timespec { tv_sec: 0, tv_nsec: (wait_ms * 1_000_000).into() };
    let ready = || poll(&mut [PollFd::new(pipe, PollFlags::IN)], Some(&wait));
    let is_ready = rustix::io::retry_on_intr(ready).ok()? > 0;
    let unread = rustix::io::ioctl_fionread(pipe).ok()?;
    Some(Level { unread, is_at_end: is_ready && unread == 0 })
}

#[cfg(not(unix))]
fn level(_: &File, _: i32) -> Option<Level> {
    None
}
