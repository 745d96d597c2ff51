//! Finding Valgrind, and the command line that it gets.

use std::cell::RefCell;
use std::process::Command;

use pmukit_core::{
    Backend, Capabilities, Cause, Children, Failure, Finding, GenericEvent, PerfEncoding, PerfType,
    ResolvedEvent, Scope, Session, Source, SourceKind,
};

use crate::channel::Channel;
use crate::dumps::{EXECS, FORKS};
use crate::events::CACHES;
use crate::session::Run;

const OPTIONS: &[&str] = &[
    // Neither a `.valgrindrc` nor `VALGRIND_OPTS` may change what is counted.
    "--command-line-only=yes",
    // Cachegrind cannot hand in its counts before a fork or an exec.
    "--tool=callgrind",
    // The log then names each dump.
    "--verbose",
    "--vgdb=no",
    "--trace-children=yes",
    // A thread that spins must not starve the one that it waits for.
    "--fair-sched=try",
    "--combine-dumps=yes",
    // Even for instructions alone: without it a dump's summary is not exact.
    "--cache-sim=yes",
    "--branch-sim=yes",
    // The optimiser would drop branches whose outcome it knows, and loads that go unused.
    #[cfg(target_arch = "x86_64")]
    "--vex-iropt-level=0",
];

/// The system's Valgrind. Put its [launcher](Backend::launcher) before a command, then
/// [open](Backend::open) events for that [`Scope::Command`].
#[derive(Debug, Default)]
pub struct Valgrind {
    /// Where the last launcher's command reports, until a session takes it.
    launched: RefCell<Option<Channel>>,
}

impl Valgrind {
    /// A generic event under this name, for a program that resolves no event strings.
    pub fn event(name: &str, event: GenericEvent) -> ResolvedEvent {
        let mut source = Source::new("cpu".into(), SourceKind::Core(0));
        source.perf = Some(PerfEncoding::new(PerfType::HARDWARE, event as u64));
        ResolvedEvent::new(name, vec![source])
    }
}

impl Backend for Valgrind {
    fn name(&self) -> &'static str {
        "valgrind"
    }

    fn capabilities(&self) -> Capabilities {
        Capabilities::EMULATION | Capabilities::CHILDREN
    }

    fn launcher(&self) -> Result<Vec<String>, Failure> {
        let mut words = vec![program()?];
        let channel = Channel::new().map_err(|error| {
            let message = format!("cannot make pipes for Valgrind: {error}");
            Failure::new(Cause::System, message).with_errno(error.raw_os_error())
        })?;
        words.extend(OPTIONS.iter().chain(&CACHES).map(|&option| option.into()));
        for function in FORKS.iter().chain(&EXECS) {
            // The second dump shows that a later fork or exec was not this one.
            words.extend([format!("--dump-before={function}"), format!("--dump-after={function}")]);
        }
        words.push(format!("--log-file={}", channel.log_name));
        words.push(format!("--callgrind-out-file={}", channel.dumps_name));
        words.push("--".into());
        self.launched.replace(Some(channel));
        Ok(words)
    }

    fn open(&self, events: &[ResolvedEvent], scope: &Scope) -> Result<Box<dyn Session>, Failure> {
        let refuse = |message| Failure::new(Cause::Unsupported, message);
        match (scope, self.launched.take()) {
            (Scope::Command(_, Children::Included), Some(channel)) => {
                Ok(Box::new(Run::new(channel, events)))
            }
            (Scope::Command(_, Children::Included), None) => Err(refuse(
                "the command was not started under Valgrind",
            )
            .with_remedy("run it as an `Experiment`, or put the back end's launcher before it")),
            (Scope::Command(..), _) => {
                Err(refuse("Valgrind cannot leave out a command's threads and children"))
            }
            _ => Err(refuse(
                "Valgrind counts only a command that it starts, and no CPU or running process",
            )),
        }
    }

    fn examine(&self) -> Vec<Finding> {
        let outcome = program().and_then(|program| {
            let mut command = Command::new(&program);
            let output = command.args(&OPTIONS[..2]).arg("--version").output().ok();
            let output = output.filter(|output| output.status.success()).ok_or_else(|| {
                Failure::new(Cause::NoDriver, format!("{program} cannot start its tool Callgrind"))
                    .with_remedy("install Valgrind again")
            })?;
            let version = String::from_utf8_lossy(&output.stdout);
            Ok(format!(
                "{}: `stat --backend valgrind` counts a command's instructions without a PMU",
                version.trim()
            ))
        });
        vec![Finding { subject: "program", outcome }]
    }
}

/// Its whole path, since the command may be given another folder or environment.
fn program() -> Result<String, Failure> {
    if !cfg!(target_os = "linux") {
        return Err(Failure::new(Cause::Unsupported, "the valgrind back end works only on Linux"));
    }
    let folders = std::env::var_os("PATH").unwrap_or_default();
    std::env::split_paths(&folders)
        .filter_map(|folder| std::path::absolute(folder.join("valgrind")).ok())
        .filter(|path| path.is_file())
        .find_map(|path| path.into_os_string().into_string().ok())
        .ok_or_else(|| {
            Failure::new(Cause::NoDriver, "there is no `valgrind` on the PATH").with_remedy(
                "install the package `valgrind`, which counts instructions without a PMU",
            )
        })
}
