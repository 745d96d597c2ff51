//! Starting a command only once its counters are open.

use std::io;
use std::process::{Child, Command};

use pmukit_core::{CpuSet, ProcessId};

/// A child that has been forked and waits just before its `exec`, so that any back end can attach
/// to it first. Dropping it ends the child, and the command never runs.
#[derive(Debug)]
pub struct HeldCommand {
    process: ProcessId,
    #[cfg(unix)]
    line: std::os::unix::net::UnixStream,
    /// [`Command::spawn`] returns only after the exec, so it runs on a thread of its own.
    #[cfg(unix)]
    spawner: Option<std::thread::JoinHandle<io::Result<Child>>>,
}

impl HeldCommand {
    /// The child.
    pub fn process(&self) -> ProcessId {
        self.process
    }

    /// Keeps the command on `cpus`. It is an error if the system would allow only some of them.
    pub fn pin(&self, cpus: &CpuSet) -> io::Result<()> {
        crate::affinity::pin(Some(self.process), cpus)
    }
}

#[cfg(unix)]
impl HeldCommand {
    /// Forks `command` and holds it.
    pub fn new(mut command: Command) -> io::Result<Self> {
        use std::io::Read;
        use std::os::fd::AsRawFd;

        let (line, childs_end) = std::os::unix::net::UnixStream::pair()?;
        crate::sys::hold_before_exec(&mut command, childs_end, line.as_raw_fd());
        let spawner = std::thread::Builder::new().spawn(move || command.spawn())?;
        let mut held = Self { process: ProcessId(0), line, spawner: Some(spawner) };
        let mut id = [0; 4];
        if let Err(silence) = held.line.read_exact(&mut id) {
            // The fork or the child's set-up failed, and the spawner knows why.
            return Err(held.join().err().unwrap_or(silence));
        }
        held.process = ProcessId(u32::from_ne_bytes(id));
        Ok(held)
    }

    /// Lets the child exec. The error is the exec's.
    pub fn release(mut self) -> io::Result<Child> {
        // A child that a signal has ended takes no byte, and its status tells the caller so.
        let _ = io::Write::write_all(&mut self.line, &[1]);
        self.join()
    }

    fn join(&mut self) -> io::Result<Child> {
        // Unlike closing it, this reaches the child even if another fork holds a copy of the line.
        let _ = self.line.shutdown(std::net::Shutdown::Write);
        let spawned = self.spawner.take().and_then(|spawner| spawner.join().ok());
        spawned.unwrap_or_else(|| Err(io::Error::other("the command could not be spawned")))
    }
}

#[cfg(unix)]
impl Drop for HeldCommand {
    fn drop(&mut self) {
        if self.spawner.is_some()
            && let Ok(mut killed) = self.join()
        {
            let _ = killed.wait();
        }
    }
}

#[cfg(not(unix))]
impl HeldCommand {
    /// Forks `command` and holds it.
    pub fn new(_command: Command) -> io::Result<Self> {
        Err(io::ErrorKind::Unsupported.into())
    }

    /// Lets the child exec. The error is the exec's.
    pub fn release(self) -> io::Result<Child> {
        Err(io::ErrorKind::Unsupported.into())
    }
}

#[cfg(all(test, unix))]
mod tests {
    use super::*;

    fn touch(path: &std::path::Path) -> HeldCommand {
        let mut command = Command::new("touch");
        command.arg(path);
        HeldCommand::new(command).unwrap()
    }

    #[test]
    fn the_command_runs_only_when_released() {
        let folder = tempfile::tempdir().unwrap();
        let (released, dropped) = (folder.path().join("released"), folder.path().join("dropped"));
        drop(touch(&dropped));
        let held = touch(&released);
        let process = held.process();
        assert!(!released.exists());
        let mut child = held.release().unwrap();
        assert_eq!(child.id(), process.0);
        assert!(child.wait().unwrap().success());
        assert!(released.exists() && !dropped.exists());
    }

    #[test]
    fn failures_before_and_at_the_exec_keep_their_cause() {
        let missing = HeldCommand::new(Command::new("/no/such/program")).unwrap();
        assert_eq!(missing.release().unwrap_err().kind(), io::ErrorKind::NotFound);
        let mut lost = Command::new("true");
        lost.current_dir("/no/such/folder");
        assert_eq!(HeldCommand::new(lost).unwrap_err().kind(), io::ErrorKind::NotFound);
    }
}
