//! perf's `--control`: another program switches the counters by writing lines.

use std::fs::File;
use std::io::{self, Write};
use std::path::Path;
use std::sync::Arc;
use std::sync::mpsc::{Receiver, sync_channel};

use pmukit_core::{Cause, Failure};

use super::Cancel;

/// Where the words `enable`, `disable` and `ping` come from, a line each, and where each is answered
/// with `ack` once it has taken effect.
#[derive(Clone, Debug)]
pub struct Control {
    orders: Arc<File>,
    answers: Option<Arc<File>>,
}

impl Control {
    /// Uses pipes or sockets that are open.
    pub fn new(orders: File, answers: Option<File>) -> Self {
        Self { orders: orders.into(), answers: answers.map(Arc::new) }
    }

    /// Opens named pipes, whose other ends may come and go.
    pub fn fifos(orders: &Path, answers: Option<&Path>) -> Result<Self, Failure> {
        let open = |path: &Path| {
            system::open_fifo(path).map_err(|error| {
                Failure::new(Cause::System, format!("cannot open {}: {error}", path.display()))
                    .with_errno(error.raw_os_error())
            })
        };
        Ok(Self::new(open(orders)?, answers.map(open).transpose()?))
    }
}

/// Reads a [`Control`]'s lines on a thread, which wakes whoever waits on a [`Cancel`].
#[derive(Debug)]
pub struct Listener {
    answers: Option<Arc<File>>,
    /// Dropped before the reader, which may be waiting for room here.
    lines: Receiver<String>,
    next: Option<String>,
    _reader: system::Reader,
}

impl Listener {
    /// Starts to listen.
    pub fn new(control: &Control, cancel: &Cancel) -> Result<Self, Failure> {
        let ((sender, lines), cancel) = (sync_channel(64), cancel.clone());
        let pass_on = move |line| {
            let is_heard = sender.send(line).is_ok();
            cancel.announce(None);
            is_heard
        };
        let reader = system::Reader::new(control.orders.clone(), pass_on).map_err(|error| {
            Failure::new(Cause::System, format!("cannot listen for control: {error}"))
        })?;
        Ok(Self { answers: control.answers.clone(), lines, next: None, _reader: reader })
    }

    /// Whether a line is waiting.
    pub fn has_news(&mut self) -> bool {
        self.next = self.next.take().or_else(|| self.lines.try_recv().ok());
        self.next.is_some()
    }

    /// Carries out the line that is waiting, if one is. A line that would go unheeded is an error,
    /// since the counts would not be what its writer believes.
    pub fn obey<E: From<Failure>>(
        &mut self,
        switch: impl FnOnce(bool) -> Result<(), E>,
    ) -> Result<(), E> {
        self.has_news();
        let Some(line) = self.next.take() else { return Ok(()) };
        let done = match &*line {
            "enable" => switch(true),
            "disable" => switch(false),
            "ping" => Ok(()),
            _ => {
                let message = format!("pmukit lacks the control command `{}`", line.escape_debug());
                let remedy = "it has `enable` and `disable`, for all events at once, and `ping`";
                Err(Failure::new(Cause::Unsupported, message).with_remedy(remedy).into())
            }
        };
        // Even after an error, or the writer would wait for ever. perf sends the NUL too.
        if let Some(mut answers) = self.answers.as_deref() {
            let _ = answers.write_all(b"ack\n\0");
        }
        done
    }
}

#[cfg(unix)]
mod system {
    use std::io::Read;
    use std::os::unix::fs::FileTypeExt;
    use std::os::unix::net::UnixStream;
    use std::thread::JoinHandle;

    use rustix::event::{PollFd, PollFlags, poll};
    use rustix::fs::{Mode, OFlags};

    use super::{Arc, File, Path, io};

    /// For writing as well as reading, so that the open waits for nobody and no writer's close ends it.
    pub(super) fn open_fifo(path: &Path) -> io::Result<File> {
        if !path.metadata()?.file_type().is_fifo() {
            return Err(io::Error::other("it is not a named pipe, which `mkfifo` makes"));
        }
        let flags = OFlags::RDWR | OFlags::NONBLOCK | OFlags::CLOEXEC;
        Ok(rustix::fs::open(path, flags, Mode::empty())?.into())
    }

    /// A thread that reads until this is dropped.
    #[derive(Debug)]
    pub(super) struct Reader(UnixStream, Option<JoinHandle<()>>);

    impl Reader {
        pub(super) fn new(
            source: Arc<File>,
            each: impl Fn(String) -> bool + Send + 'static,
        ) -> io::Result<Self> {
            let (line, far_end) = UnixStream::pair()?;
            let read = move || read_lines(&source, &far_end, each);
            Ok(Self(line, Some(std::thread::Builder::new().spawn(read)?)))
        }
    }

    impl Drop for Reader {
        fn drop(&mut self) {
            let _ = self.0.shutdown(std::net::Shutdown::Both);
            self.1.take().map(JoinHandle::join);
        }
    }

    fn read_lines(mut source: &File, stop: &UnixStream, each: impl Fn(String) -> bool) {
        let (mut buffer, mut kept) = ([0; 4096], 0);
        let is_end = |byte: &u8| matches!(byte, b'\n' | 0);
        loop {
            let mut polled = [PollFd::new(stop, PollFlags::IN), PollFd::new(source, PollFlags::IN)];
            let woken = rustix::io::retry_on_intr(|| poll(&mut polled, None));
            if woken.is_err() || !polled[0].revents().is_empty() {
                return;
            }
            let length = match source.read(&mut buffer[kept..]) {
                Ok(read @ 1..) => kept + read,
                Err(error) if error.kind() == io::ErrorKind::WouldBlock => continue,
                _ => return,
            };
            // As in perf, a last word needs no line end, unless the buffer may have cut it.
            let last_end = buffer.iter().rposition(is_end).filter(|_| length == buffer.len());
            let whole = last_end.map_or(length, |end| end + 1);
            let lines = buffer[..whole].split(is_end).map(<[u8]>::trim_ascii);
            if !lines.filter(|it| !it.is_empty()).all(|it| each(String::from_utf8_lossy(it).into()))
            {
                return;
            }
            buffer.copy_within(whole..length, 0);
            kept = length - whole;
        }
    }
}

#[cfg(not(unix))]
mod system {
    use super::{Arc, File, Path, io};

    pub(super) fn open_fifo(_: &Path) -> io::Result<File> {
        Err(io::ErrorKind::Unsupported.into())
    }

    #[derive(Debug)]
    pub(super) struct Reader;

    impl Reader {
        pub(super) fn new(_: Arc<File>, _: impl Fn(String) -> bool) -> io::Result<Self> {
            Err(io::ErrorKind::Unsupported.into())
        }
    }
}
