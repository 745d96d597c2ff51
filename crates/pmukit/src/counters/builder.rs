//! The choices that come before opening.

use std::process::{Child, Command};
use std::rc::Rc;

use pmukit_core::{
    Admission, Backend, Capabilities, Cause, Children, CpuSet, Failure, Privilege, ProcessId,
    ResolvedEvent, Scope,
};
use pmukit_perf::{HeldCommand, PinnedThread};

use super::{Context, Counters, EventSet};
use crate::resolve::Syntax;
use crate::{BackendKind, Error, Target};

/// Opens [`Counters`] with other than the usual choices.
///
/// ```
/// use pmukit::{Counters, Privilege};
///
/// # if pmukit::Counters::this_thread("page-faults").is_err() { eprintln!("skipped: no counters"); return Ok(()); }
/// let counters = Counters::builder().privilege(Privilege::USER).open("page-faults")?;
/// # Ok::<(), pmukit::Error>(())
/// ```
#[derive(Debug, Default)]
#[must_use]
pub struct Builder {
    target: Option<Target>,
    kind: Option<BackendKind>,
    backend: Option<Rc<dyn Backend>>,
    scope: Option<Scope>,
    children: Option<Children>,
    syntax: Syntax,
    privilege: Option<Privilege>,
    require_all: bool,
}

/// Events to count: a list such as `"cycles,instructions"`, or events that are already resolved.
#[derive(Debug)]
#[non_exhaustive]
pub enum Events<'a> {
    /// A list in the builder's dialect. It may be empty.
    List(&'a str),
    /// From [`Target::resolve`](pmukit_plan::Target::resolve), for the builder's target.
    Resolved(Vec<ResolvedEvent>),
}

impl<'a, T: AsRef<str> + ?Sized> From<&'a T> for Events<'a> {
    fn from(list: &'a T) -> Self {
        Self::List(list.as_ref())
    }
}

impl From<Vec<ResolvedEvent>> for Events<'_> {
    fn from(events: Vec<ResolvedEvent>) -> Self {
        Self::Resolved(events)
    }
}

impl Builder {
    /// Takes event names from `target`, such as this machine with a table from a file.
    pub fn target(mut self, target: Target) -> Self {
        self.target = Some(target);
        self
    }

    /// Uses this back end in place of [`BackendKind::detect`]'s.
    pub fn backend(mut self, kind: BackendKind) -> Self {
        self.kind = Some(kind);
        self
    }

    /// Uses a back end that the caller has set up, such as one on a simulated machine.
    pub fn custom_backend(self, backend: impl Backend + 'static) -> Self {
        self.shared_backend(Rc::new(backend))
    }

    pub(crate) fn shared_backend(mut self, backend: Rc<dyn Backend>) -> Self {
        self.backend = Some(backend);
        self
    }

    /// Whose work to count. Without it, [`Builder::open`] counts the caller as
    /// [`Counters::new`] does, and [`Builder::spawn`] counts its command.
    pub fn scope(mut self, scope: Scope) -> Self {
        self.scope = Some(scope);
        self
    }

    /// Whether a spawned command's own threads and processes count. They do unless this says not.
    pub fn children(mut self, children: Children) -> Self {
        self.children = Some(children);
        self
    }

    /// The dialect of event strings, which is perf's unless this says otherwise.
    pub fn syntax(mut self, syntax: Syntax) -> Self {
        self.syntax = syntax;
        self
    }

    /// The levels that count for events that name none.
    pub fn privilege(mut self, privilege: Privilege) -> Self {
        self.privilege = Some(privilege);
        self
    }

    /// Fails if any event cannot be counted, rather than only if none can.
    pub fn require_all(mut self, required: bool) -> Self {
        self.require_all = required;
        self
    }

    /// Opens `events`, stopped.
    pub fn open<'a>(mut self, events: impl Into<Events<'a>>) -> Result<Counters, Error> {
        let mut context = self.context()?;
        let events = context.resolve(events.into())?;
        let scope = match self.scope.take() {
            Some(scope) => scope,
            None => nearest_scope(&mut context)?,
        };
        self.finish(context, events, scope)
    }

    /// Opens `events`, starts them, and runs `command`. If the open fails, the command never runs.
    ///
    /// With a [`Builder::scope`], that is counted while the command runs. A back end that can count
    /// nothing but CPUs then also keeps the command on them.
    pub fn spawn<'a>(
        mut self,
        command: Command,
        events: impl Into<Events<'a>>,
    ) -> Result<(Counters, Child), Error> {
        let context = self.context()?;
        let events = context.resolve(events.into())?;
        let own_failure = |action: &str, error: std::io::Error| {
            Failure::new(Cause::System, format!("cannot {action} the command: {error}"))
                .with_errno(error.raw_os_error())
        };
        // A kernel that follows a command's family lets go of a member that gains privileges.
        let is_only_timed = events.iter().all(|event| event.tool.is_some());
        if self.scope.is_none()
            && !is_only_timed
            && context.backend.capabilities().contains(Capabilities::CHILDREN)
        {
            HeldCommand::check_countable(&command)?;
        }
        let held = HeldCommand::new(command).map_err(|error| own_failure("start", error))?;
        let children = self.children.unwrap_or(Children::Included);
        let scope = self.scope.take().unwrap_or(Scope::Command(held.process(), children));
        let mut counters = self.finish(context, events, scope)?;
        if let Scope::Cpus(cpus) = counters.scope()
            && !counters.backend().capabilities().contains(Capabilities::PROCESS)
            && !counters.backend().is_simulated()
        {
            held.pin(cpus).map_err(|error| own_failure("pin", error))?;
        }
        counters.start()?;
        // A set that is opened again must not wait for an exec that has passed.
        if let Scope::Command(process, children) = counters.home {
            counters.home = Scope::Processes(vec![process], children);
            counters.set.scope = counters.home.clone();
        }
        Ok((counters, held.release().map_err(Error::Spawn)?))
    }

    fn context(&mut self) -> Result<Context, Failure> {
        let target = self.target.take().unwrap_or_else(Target::host);
        let backend = choose_backend(self.backend.take(), self.kind, &target)?;
        Ok(Context {
            target,
            backend,
            syntax: self.syntax,
            privilege: self.privilege,
            command_times: Rc::default(),
            _pin: None,
        })
    }

    fn finish(
        self,
        context: Context,
        events: Vec<ResolvedEvent>,
        scope: Scope,
    ) -> Result<Counters, Error> {
        let set = EventSet { overflows: vec![None; events.len()], events, scope };
        let session = context.open(&set)?;
        let admissions = session.admissions();
        let none_counts =
            admissions.iter().all(|admission| matches!(admission, Admission::Refused(_)));
        if none_counts || self.require_all {
            super::opening::first_refusal(&set.events, admissions, |_| true)?;
        }
        let origin = super::opening::origin(&set, &*session, Vec::new());
        Ok(Counters { session, origin, started: None, home: set.scope.clone(), set, context })
    }
}

pub(crate) fn choose_backend(
    custom: Option<Rc<dyn Backend>>,
    kind: Option<BackendKind>,
    target: &Target,
) -> Result<Rc<dyn Backend>, Failure> {
    match custom {
        Some(backend) => Ok(backend),
        None if target.sysfs().is_none() => {
            let message =
                format!("{}'s event codes would mean other events on this machine", target.name());
            Err(Failure::new(Cause::Invalid, message)
                .with_remedy("start from Target::host or Target::host_assuming"))
        }
        None => Ok(kind.map_or_else(BackendKind::detect, Ok)?.for_target(target).into()),
    }
}

fn nearest_scope(context: &mut Context) -> Result<Scope, Failure> {
    let capabilities = context.backend.capabilities();
    if capabilities.contains(Capabilities::THREAD) || capabilities.is_empty() {
        return Ok(Scope::ThisThread(Children::Excluded));
    }
    if capabilities.contains(Capabilities::PROCESS) {
        return Ok(Scope::Processes(vec![ProcessId(std::process::id())], Children::Excluded));
    }
    let pin = PinnedThread::here().map_err(|error| {
        Failure::new(Cause::System, format!("cannot keep this thread on one CPU: {error}"))
    })?;
    Ok(Scope::Cpus(CpuSet::from_iter([context._pin.insert(pin).cpu()])))
}
