//! Work that gets away from a task's counters without an error.
//!
//! The kernel ends a task's events at an exec that raises its privileges, or of a file that it may
//! not read. It then reports an exit, after the program's name and before any of its code is mapped,
//! which no real exit does. And a command can end while its children work on.

use std::collections::HashMap;
use std::fs::File;
use std::io;
use std::os::unix::net::UnixStream;
use std::sync::{Arc, Mutex, PoisonError};
use std::thread::JoinHandle;
use std::time::{Duration, Instant};

use perf_event_open_sys::bindings as abi;
use pmukit_core::{Cause, CpuSet, Failure, ProcessId, Scope};
use rustix::event::{PollFd, PollFlags, Timespec, poll};
use rustix::process::{Pid, WaitId, WaitIdOptions, test_kill_process, waitid};

use crate::PerfEvent;
use crate::attributes::{self, Attributes};
use crate::place::{self, Place};
use crate::sampling::{MappedRing, Record, time_of};
use crate::sys::Opener;

/// Children can be watched only by an event for each CPU, and every thread or process that is born
/// copies them all. With more than this, the copying would show in the counts.
const MOST_WATCHERS: usize = 64;
const RING_BYTES: usize = 32 << 10;
/// Helpers that end when their parent does are given this long.
const GRACE: Duration = Duration::from_millis(100);

/// Watches the tasks of a scope.
#[derive(Debug)]
pub(super) struct Escapes {
    shared: Arc<Shared>,
    /// Empties the rings between reads, until its line is closed.
    drainer: Option<(UnixStream, JoinHandle<()>)>,
    /// A command whose children count. The first watcher is then one that they inherit.
    parent: Option<Pid>,
    opener: Opener,
    found: Option<Failure>,
    reads_since: u32,
}

#[derive(Debug)]
struct Shared {
    watchers: Vec<File>,
    log: Mutex<(Vec<MappedRing>, Execs)>,
}

impl Escapes {
    /// `None` for a scope that includes the caller, whose counts would include the watching.
    pub(super) fn watch(
        backend: &PerfEvent,
        scope: &Scope,
        places: &[Place],
        cpus: &CpuSet,
    ) -> io::Result<Option<Self>> {
        let is_command = matches!(scope, Scope::Command(..));
        if matches!(scope, Scope::Cpus(_))
            || !is_command && place::covers_this_thread(scope, &backend.sysfs)
        {
            return Ok(None);
        }
        let inherits = place::inherits(scope);
        let mut wanted: Vec<(Attributes, Place)> = Vec::new();
        if inherits && places.len() * cpus.len() <= MOST_WATCHERS {
            let mut attributes = tracker();
            attributes.set_inherit(1);
            wanted.extend(
                places.iter().flat_map(|it| cpus.iter().map(|cpu| (attributes, it.on(cpu)))),
            );
        } else if places.len() <= MOST_WATCHERS {
            // It reports nothing, and only lasts as long as any child does.
            let mut silent = attributes::dummy();
            silent.set_inherit(1);
            let anywhere = places.iter().zip(cpus.iter()).filter(|_| inherits && is_command);
            wanted.extend(anywhere.map(|(place, cpu)| (silent, place.on(cpu))));
            wanted.extend(places.iter().map(|&place| (tracker(), place)));
        }
        let opened =
            wanted.iter().map(|(attributes, place)| (backend.open)(attributes, *place, None));
        let has_exited = |error: &io::Error| error.raw_os_error() == Some(libc::ESRCH);
        let watchers: Vec<_> =
            opened.filter(|it| !it.as_ref().is_err_and(has_exited)).collect::<Result<_, _>>()?;
        if watchers.is_empty() {
            return Ok(None);
        }
        let pages = RING_BYTES.div_ceil(rustix::param::page_size());
        let rings =
            watchers.iter().map(|it| MappedRing::new(it, pages)).collect::<Result<_, _>>()?;
        let shared = Arc::new(Shared { watchers, log: Mutex::new((rings, Execs::default())) });
        let ((line, far_end), theirs) = (UnixStream::pair()?, shared.clone());
        let drainer = std::thread::Builder::new().spawn(move || theirs.drain_until(&far_end))?;
        let parent = match scope {
            Scope::Command(process, _) if inherits => Pid::from_raw(process.0.cast_signed()),
            _ => None,
        };
        Ok(Some(Self {
            shared,
            drainer: Some((line, drainer)),
            parent,
            opener: Opener::current(),
            found: None,
            reads_since: 0,
        }))
    }

    /// To be called while the counters still run, so that what ends in time is counted whole.
    pub(super) fn before_stop(&mut self) {
        let is_over = self.parent.take_if(|&mut parent| has_ended(parent)).is_some();
        if is_over && self.found.is_none() && !hangs_up(&self.shared.watchers[0], GRACE) {
            let message =
                "the command ended and left a child running, whose further work is missed";
            self.found = Some(Failure::new(Cause::Escaped, message).with_remedy(
                "make it wait for the child, start a daemon beforehand, or leave children out, as with `-i`",
            ));
        }
    }

    /// What to add to a read's disturbances. It rises, since every later interval misses work too.
    pub(super) fn disturbances(&mut self) -> u32 {
        if self.found.is_none() {
            // An exit is judged a round after it is seen.
            self.shared.drain();
            self.found = self.shared.drain().map(|program| {
                let message = format!(
                    "the kernel stopped counting at `{}`, a program that is set-user-ID, has other privileges or is not readable, so its work is missed",
                    program.escape_debug()
                );
                Failure::new(Cause::Escaped, message)
                    .with_remedy("run pmukit with the program's own privileges, or count its CPUs, as with `-a`")
            });
        }
        self.reads_since = self.reads_since.saturating_add(self.found.is_some().into());
        self.reads_since
    }

    pub(super) fn found(&self) -> Option<&Failure> {
        self.found.as_ref()
    }
}

impl Drop for Escapes {
    fn drop(&mut self) {
        let Some((line, drainer)) = self.drainer.take() else { return };
        if self.opener.is_current() {
            // Unlike closing it, this reaches the thread even if a fork holds a copy of the line.
            let _ = line.shutdown(std::net::Shutdown::Both);
            let _ = drainer.join();
        } else {
            // A forked child has no such thread.
            std::mem::forget(drainer);
        }
    }
}

/// Reports names, mappings of code and exits, as [`Record::parse`] takes them.
fn tracker() -> Attributes {
    let mut attributes = attributes::dummy();
    attributes.sample_type =
        (abi::PERF_SAMPLE_TID | abi::PERF_SAMPLE_TIME | abi::PERF_SAMPLE_IDENTIFIER) as u64;
    attributes.clockid = libc::CLOCK_MONOTONIC;
    attributes.set_use_clockid(1);
    attributes.set_sample_id_all(1);
    attributes.set_comm(1);
    attributes.set_mmap(1);
    attributes.set_mmap2(1);
    attributes.set_disabled(0);
    attributes
}

fn has_ended(child: Pid) -> bool {
    let peek = WaitIdOptions::EXITED | WaitIdOptions::NOHANG | WaitIdOptions::NOWAIT;
    test_kill_process(child) == Err(rustix::io::Errno::SRCH)
        || waitid(WaitId::Pid(child), peek).is_ok_and(|status| status.is_some())
}

/// An event hangs up when its task, and all that inherited it, have exited.
fn hangs_up(watcher: &File, patience: Duration) -> bool {
    let deadline = Instant::now() + patience;
    loop {
        let left = deadline.saturating_duration_since(Instant::now());
        let mut polled = [PollFd::new(watcher, PollFlags::empty())];
        let _ = poll(&mut polled, Timespec::try_from(left).ok().as_ref());
        let hung_up = polled[0].revents().contains(PollFlags::HUP);
        if hung_up || left.is_zero() {
            return hung_up;
        }
    }
}

impl Shared {
    fn drain_until(&self, line: &UnixStream) {
        let mut polled = vec![PollFd::new(line, PollFlags::IN)];
        polled.extend(self.watchers.iter().map(|it| PollFd::new(it, PollFlags::IN)));
        while polled.len() > 1
            && matches!(poll(&mut polled, None), Ok(_) | Err(rustix::io::Errno::INTR))
        {
            if !polled[0].revents().is_empty() {
                return;
            }
            self.drain();
            polled.retain(|it| !it.revents().contains(PollFlags::HUP));
        }
    }

    /// Gives the first program that has escaped, if any has.
    fn drain(&self) -> Option<String> {
        const LONGEST_RECORD: usize = libc::PATH_MAX as usize + 128;
        let (rings, execs) = &mut *self.log.lock().unwrap_or_else(PoisonError::into_inner);
        let (mut room, mut no_callers) = ([0; LONGEST_RECORD], Vec::new());
        for ring in rings.iter().filter_map(MappedRing::get) {
            ring.drain(&mut room, |bytes| {
                if let Some((record, time_ns)) =
                    Record::parse(bytes, |_| None, &mut no_callers).zip(time_of(bytes))
                {
                    execs.note(&record, time_ns);
                }
            });
        }
        execs.end_round();
        execs.escaped.clone()
    }
}

/// What the rings say of each process. They are read one after another, so only times tell the order.
#[derive(Debug, Default)]
struct Execs {
    processes: HashMap<ProcessId, Latest>,
    /// Those whose exit was seen in this round, and in the last.
    exits: [Vec<ProcessId>; 2],
    /// When records were last lost, among which may be a mapping.
    lost_ns: u64,
    escaped: Option<String>,
}

#[derive(Debug, Default)]
struct Latest {
    program: Vec<u8>,
    exec_ns: u64,
    mapping_ns: u64,
    exit_ns: u64,
}

impl Execs {
    fn note(&mut self, record: &Record<'_>, time_ns: u64) {
        match *record {
            Record::Name { thread: (process, _), name, exec: true } => {
                let latest = self.processes.entry(process).or_default();
                if time_ns > latest.exec_ns {
                    (latest.exec_ns, latest.program) = (time_ns, name.to_vec());
                }
            }
            Record::Mapping { process, .. } => {
                let latest = self.processes.entry(process).or_default();
                latest.mapping_ns = latest.mapping_ns.max(time_ns);
            }
            Record::Exit((process, thread)) if process.0 == thread.0 => {
                let latest = self.processes.entry(process).or_default();
                latest.exit_ns = latest.exit_ns.max(time_ns);
                self.exits[0].push(process);
            }
            Record::Lost(_) => self.lost_ns = self.lost_ns.max(time_ns),
            _ => {}
        }
    }

    /// Whatever a process did before an exit that the last round saw, this round has seen.
    fn end_round(&mut self) {
        for process in std::mem::take(&mut self.exits[1]) {
            let Some(latest) = self.processes.remove(&process) else { continue };
            if latest.exit_ns < latest.exec_ns {
                // Another thread's exec ended the first thread, and took its number.
                self.processes.insert(process, latest);
            } else if latest.exec_ns > latest.mapping_ns.max(self.lost_ns) {
                self.escaped.get_or_insert_with(|| String::from_utf8_lossy(&latest.program).into());
            }
        }
        self.exits.swap(0, 1);
    }
}

#[cfg(test)]
mod tests {
    use std::io::Write;
    use std::process::{Command, Stdio};

    use pmukit_core::{Children, ThreadId};

    use super::*;

    const TASK: (ProcessId, ThreadId) = (ProcessId(7), ThreadId(7));
    const EXEC: Record<'_> = Record::Name { thread: TASK, name: b"sudo", exec: true };
    const EXIT: Record<'_> = Record::Exit(TASK);

    fn escaped(rounds: &[&[(Record<'_>, u64)]]) -> Option<String> {
        let mut execs = Execs::default();
        for round in rounds.iter().chain([&&[][..]]) {
            round.iter().for_each(|(record, time_ns)| execs.note(record, *time_ns));
            execs.end_round();
        }
        execs.escaped
    }

    #[test]
    fn only_an_exit_between_an_exec_and_its_first_mapping_is_an_escape() {
        let mapping = || Record::Mapping {
            process: TASK.0,
            addresses: 0..1,
            file_offset: 0,
            inode: None,
            path: b"",
            time_ns: 0,
        };
        assert_eq!(escaped(&[&[(mapping(), 1), (EXEC, 2), (EXIT, 3)]]).as_deref(), Some("sudo"));
        assert_eq!(escaped(&[&[(EXIT, 3)], &[(EXEC, 2)]]).as_deref(), Some("sudo"));
        assert_eq!(escaped(&[&[(EXEC, 1), (EXIT, 3)], &[(mapping(), 2)]]), None, "another ring");
        assert_eq!(escaped(&[&[(EXIT, 1), (EXEC, 2)]]), None, "a second thread's exec");
        assert_eq!(escaped(&[&[(EXEC, 1), (Record::Lost(3), 2), (EXIT, 3)]]), None);
        assert_eq!(escaped(&[&[(EXIT, 1)]]), None);
    }

    #[test]
    fn a_child_left_running_is_noticed_on_any_number_of_cpus() {
        for (script, is_left) in [("exec 3<&0; cat <&3 &", true), ("true & wait", false)] {
            let mut command = Command::new("sh");
            command.args(["-c", script]).stdin(Stdio::piped());
            let held = crate::HeldCommand::new(command).unwrap();
            let scope = Scope::Command(held.process(), Children::Included);
            let places = [Place::thread(ThreadId(held.process().0))];
            let cpus = "0-255".parse().unwrap();
            let Ok(watch) = Escapes::watch(&PerfEvent::default(), &scope, &places, &cpus) else {
                return drop(writeln!(io::stderr(), "skipped: perf_event is not allowed here"));
            };
            let (mut watch, mut child) = (watch.unwrap(), held.release().unwrap());
            let _keeps_cat_waiting = child.stdin.take();
            child.wait().unwrap();
            watch.before_stop();
            assert_eq!((watch.shared.watchers.len(), watch.disturbances() > 0), (2, is_left));
        }
    }
}
