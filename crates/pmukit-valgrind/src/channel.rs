//! The two pipes through which all of a command's processes report, and the thread that reads them.
//!
//! Files would not do, since Valgrind empties them at each exec.

use std::fs::File;
use std::io::{self, Read};
use std::os::fd::{AsRawFd, OwnedFd};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::thread::JoinHandle;

use rustix::event::epoll::{self, CreateFlags, EventData, EventFlags};
use rustix::fs::{FileType, Mode, OFlags};
use rustix::process::{DumpableBehavior, dumpable_behavior, geteuid};
use tempfile::TempDir;

use crate::ledger::Ledger;

/// Linux's usual limit. Writes that fit are not mixed with others.
const PIPE_BYTES: usize = 1 << 20;
const REPORT: EventData = EventData::new_u64(0);
const QUIT: EventData = EventData::new_u64(1);

#[derive(Debug)]
pub(crate) struct Channel {
    /// For `--log-file`.
    pub(crate) log_name: String,
    /// For `--callgrind-out-file`.
    pub(crate) dumps_name: String,
    inbox: Arc<Mutex<Inbox>>,
    quit: OwnedFd,
    reader: Option<JoinHandle<()>>,
    _folder: (File, TempDir),
}

#[derive(Debug)]
struct Inbox {
    log: File,
    dumps: File,
    ledger: Ledger,
}

impl Channel {
    pub(crate) fn new() -> io::Result<Self> {
        let folder = tempfile::Builder::new().prefix("pmukit-").tempdir()?;
        let handle = File::open(&folder)?;
        // The descriptor's number will be used again, and a straggler must not reach the next run.
        let unique = folder.path().file_name().unwrap_or_default().display();
        let (log, dumps) = (format!("{unique}.log"), format!("{unique}.dumps"));
        // A pipe that has no reader blocks whoever opens it, so the way to it should end with this
        // process.
        let way = if is_open_to_children() {
            format!("/proc/{}/fd/{}", std::process::id(), handle.as_raw_fd())
        } else {
            std::path::absolute(&folder)?.to_string_lossy().replace('%', "%%")
        };
        let inbox = Inbox {
            log: pipe(&handle, &log)?,
            dumps: pipe(&handle, &dumps)?,
            ledger: Ledger::default(),
        };

        let quit = rustix::event::eventfd(0, rustix::event::EventfdFlags::CLOEXEC)?;
        let watch = epoll::create(CreateFlags::CLOEXEC)?;
        epoll::add(&watch, &quit, QUIT, EventFlags::IN)?;
        // Only edges, since a pipe is always ready while it has no writer.
        for pipe in [&inbox.log, &inbox.dumps] {
            epoll::add(&watch, pipe, REPORT, EventFlags::IN | EventFlags::ET)?;
        }
        let inbox = Arc::new(Mutex::new(inbox));
        let shared = inbox.clone();
        let reader = std::thread::Builder::new().spawn(move || read_until_quit(&watch, &shared))?;
        Ok(Self {
            // With its own number in the name, a forked child announces itself.
            log_name: format!("/proc/%p/root{way}/{log}"),
            dumps_name: format!("{way}/{dumps}"),
            inbox,
            quit,
            reader: Some(reader),
            _folder: (handle, folder),
        })
    }

    /// Calls `look` with all that has been reported, and whether some process could report more.
    pub(crate) fn inspect<T>(&self, look: impl FnOnce(&Ledger, bool) -> T) -> T {
        let mut inbox = lock(&self.inbox);
        let has_writers = inbox.receive();
        look(&inbox.ledger, has_writers)
    }
}

impl Drop for Channel {
    fn drop(&mut self) {
        if rustix::io::write(&self.quit, &1_u64.to_ne_bytes()).is_ok() {
            let _ = self.reader.take().map(JoinHandle::join);
        }
    }
}

impl Inbox {
    /// Whether the log is still open in some process.
    fn receive(&mut self) -> bool {
        // In this order, every dump of a process that the log shows as ended is in.
        let has_writers = drain(&self.log, |bytes| self.ledger.feed_log(bytes));
        drain(&self.dumps, |bytes| self.ledger.feed_dumps(bytes));
        has_writers
    }
}

/// Whether they may look at this process's descriptors, which takes every privilege that it has.
fn is_open_to_children() -> bool {
    let is_plain = rustix::thread::capabilities(None).is_ok_and(|sets| sets.permitted.is_empty());
    dumpable_behavior() == Ok(DumpableBehavior::Dumpable) && (is_plain || geteuid().is_root())
}

fn pipe(folder: &File, name: &str) -> io::Result<File> {
    rustix::fs::mknodat(folder, name, FileType::Fifo, Mode::RUSR | Mode::WUSR, 0)?;
    let flags = OFlags::RDONLY | OFlags::NONBLOCK | OFlags::CLOEXEC;
    let pipe = rustix::fs::openat(folder, name, flags, Mode::empty())?;
    let _ = rustix::pipe::fcntl_setpipe_size(&pipe, PIPE_BYTES);
    Ok(pipe.into())
}

/// Reads what is there, and tells whether the pipe has a writer.
fn drain(mut pipe: &File, mut take: impl FnMut(&[u8])) -> bool {
    let mut buffer = [0; 1 << 14];
    loop {
        match pipe.read(&mut buffer) {
            Ok(0) => return false,
            Ok(length) => take(&buffer[..length]),
            Err(error) if error.kind() == io::ErrorKind::Interrupted => {}
            Err(_) => return true,
        }
    }
}

fn read_until_quit(watch: &OwnedFd, inbox: &Mutex<Inbox>) {
    let mut ready = Vec::with_capacity(3);
    while rustix::io::retry_on_intr(|| {
        epoll::wait(watch, rustix::buffer::spare_capacity(&mut ready), None)
    })
    .is_ok()
        && ready.drain(..).all(|event| { event.data } != QUIT)
    {
        lock(inbox).receive();
    }
}

fn lock(inbox: &Mutex<Inbox>) -> MutexGuard<'_, Inbox> {
    inbox.lock().unwrap_or_else(PoisonError::into_inner)
}
