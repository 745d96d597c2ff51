//! Gathers samples by distinct stack, following each process's address space.

mod finish;
mod modules;
mod processes;
mod roots;
mod stacks;

use std::collections::HashSet;
use std::ops::Range;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::SystemTime;

use indexmap::{IndexMap, IndexSet};
use pmukit_core::sample::SampleLoss;
use pmukit_core::{ProcessId, ThreadId};

use self::modules::{ModuleId, Modules};
use self::processes::{Placed, Processes};
pub use self::stacks::Callers;
use crate::Amount;
use crate::profile::{KERNEL, UNKNOWN};
use crate::symbols::CodeList;

/// Code in a process's address space.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Mapping {
    /// Where it lies.
    pub addresses: Range<u64>,
    /// Where in the file it starts.
    pub file_offset: u64,
    /// The file, or a name in brackets such as `[vdso]`. Code in `[anon]` is named from the
    /// process's `/tmp/perf-PID.map`.
    pub path: PathBuf,
    /// The file's inode. If given, another file at the same path lends no symbols.
    pub inode: Option<u64>,
    /// When it was mapped. If given, a file that was written later lends no symbols.
    pub mapped_at: Option<SystemTime>,
}

impl Mapping {
    /// A mapping of whatever file is at `path`.
    pub fn new(addresses: Range<u64>, file_offset: u64, path: impl Into<PathBuf>) -> Self {
        Self { addresses, file_offset, path: path.into(), inode: None, mapped_at: None }
    }

    fn bias(&self) -> u64 {
        self.addresses.start.wrapping_sub(self.file_offset)
    }
}

/// An instruction, in terms that hold in every process.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
struct Place {
    module: ModuleId,
    offset: u64,
}

/// The names of a thread and its process, and their ids or 0.
type Task = ([Option<Arc<str>>; 2], [u32; 2]);

/// Builds a [`Profile`](crate::Profile). Tell it what happened, in the order that it happened.
///
/// Its memory grows with the distinct stacks, the modules and the live processes, not with time.
#[derive(Debug)]
pub struct Collector {
    events: Vec<(String, String)>,
    processes: Processes,
    modules: Modules,
    kernel: ModuleId,
    unknown: ModuleId,
    places: IndexSet<Place>,
    /// Each distinct stack: how it ended, then its places' positions plus one, packed.
    frames: IndexSet<Box<[u8]>>,
    tasks: IndexSet<Task>,
    processes_with_ids: HashSet<u32>,
    /// By positions among the events, tasks and frames.
    stacks: IndexMap<[u32; 3], Amount>,
    /// These two are reused, so that a stack seen before costs no allocation.
    instructions: Vec<u64>,
    packed: Vec<u8>,
    incomplete: Option<String>,
    debug_folders: Vec<PathBuf>,
    loss: SampleLoss,
    warnings: IndexSet<String>,
    started: SystemTime,
}

impl Collector {
    /// A collector for these events, each a name and the unit of its period.
    pub fn new<'a>(events: impl IntoIterator<Item = (&'a str, &'a str)>) -> Self {
        let mut modules = Modules::default();
        let mut everywhere = |name| modules.add(None, &Mapping::new(0..u64::MAX, 0, name));
        let (kernel, unknown) = (everywhere(KERNEL), everywhere(UNKNOWN));
        Self {
            events: events.into_iter().map(|(name, unit)| (name.into(), unit.into())).collect(),
            processes: Processes::default(),
            modules,
            kernel,
            unknown,
            places: IndexSet::new(),
            stacks: IndexMap::new(),
            frames: IndexSet::new(),
            tasks: IndexSet::new(),
            processes_with_ids: HashSet::new(),
            instructions: Vec::new(),
            packed: Vec::new(),
            incomplete: None,
            debug_folders: vec!["/usr/lib/debug".into()],
            loss: SampleLoss::default(),
            warnings: IndexSet::new(),
            started: SystemTime::now(),
        }
    }

    /// Looks for separate debug files in `folder/.build-id` too, before `/usr/lib/debug`.
    pub fn add_debug_folder(&mut self, folder: impl Into<PathBuf>) {
        self.debug_folders.insert(self.debug_folders.len() - 1, folder.into());
    }

    /// A process mapped code, over whatever lay there.
    pub fn map(&mut self, process: ProcessId, mapping: &Mapping) {
        let mut placed =
            Placed { module: self.modules.add(Some(process), mapping), bias: mapping.bias() };
        // A library can be loaded from a memfd too.
        if modules::is_generated(&mapping.path)
            && self.modules.get_mut(placed.module).elf().is_err()
        {
            let add = || self.modules.add_generated(CodeList::of(process, self.started));
            let module = *self.processes.generated(process).get_or_insert_with(add);
            placed = Placed { module, bias: 0 };
        }
        self.processes.map(process, mapping.addresses.clone(), placed);
    }

    /// A thread made a new thread, or a new process with a copy of its address space.
    pub fn fork(&mut self, parent: (ProcessId, ThreadId), child: (ProcessId, ThreadId)) {
        self.processes.fork(parent, child);
    }

    /// A process began a new program, with an empty address space.
    pub fn exec(&mut self, process: ProcessId) {
        self.processes.exec(process);
    }

    /// A thread has this name from now on.
    pub fn name_thread(&mut self, process: ProcessId, thread: ThreadId, name: &str) {
        self.processes.name(process, thread, Some(name.into()));
    }

    /// A thread ended.
    pub fn exit(&mut self, process: ProcessId, thread: ThreadId) {
        self.processes.exit(process, thread);
    }

    /// Adds to the samples that never arrived.
    pub fn add_loss(&mut self, loss: SampleLoss) {
        self.loss += loss;
    }

    /// Notes why the profile covers only part of the work. The first reason stands.
    pub fn mark_incomplete(&mut self, why: impl Into<String>) {
        self.incomplete.get_or_insert(why.into());
    }

    /// Stores a warning for whoever reads the profile.
    pub fn warn(&mut self, warning: impl Into<String>) {
        self.warnings.insert(warning.into());
    }
}
