//! Gathers samples by distinct stack, following each process's address space.

mod finish;
mod modules;
mod processes;

use std::ops::Range;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::SystemTime;

use indexmap::{IndexMap, IndexSet};
use pmukit_core::sample::{Sample, SampleLoss};
use pmukit_core::{ProcessId, ThreadId};

use self::modules::{ModuleId, Modules};
use self::processes::{Placed, Processes};
use crate::Amount;
use crate::profile::UNKNOWN;

const KERNEL: &str = "[kernel]";

/// Code in a process's address space.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Mapping {
    /// Where it lies.
    pub addresses: Range<u64>,
    /// Where in the file it starts.
    pub file_offset: u64,
    /// The file, or a name in brackets such as `[vdso]`.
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

#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
struct StackKey {
    event: usize,
    thread: Option<Arc<str>>,
    /// Positions in [`Collector::places`], innermost first.
    places: Vec<u32>,
}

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
    stacks: IndexMap<StackKey, Amount>,
    /// Reused, so that a stack seen before costs no allocation.
    scratch: StackKey,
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
            scratch: StackKey::default(),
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
        let module = self.modules.add(Some(process), mapping);
        self.processes.map(
            process,
            mapping.addresses.clone(),
            Placed { module, bias: mapping.bias() },
        );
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

    /// Adds a sample that stands for `period` events.
    ///
    /// Of its address and call chain, the first `kernel_frames` are the kernel's. The chain ends at
    /// the first caller that lies in no mapping: code without frame pointers leaves such rubbish.
    pub fn sample(&mut self, sample: &Sample<'_>, period: u64, kernel_frames: usize) {
        if sample.event >= self.events.len() {
            self.loss.lost += 1;
            return;
        }
        self.scratch.event = sample.event;
        self.scratch.thread = self.processes.thread_name(sample.process, sample.thread).cloned();
        self.scratch.places.clear();
        let space = self.processes.space(sample.process);
        for (depth, &address) in [sample.address].iter().chain(sample.call_chain).enumerate() {
            // A return address can belong to the next line, or the next function: step back into
            // the call. Where user code was interrupted is no return address.
            let is_return = depth != 0 && depth != kernel_frames;
            let address = address.saturating_sub(is_return.into());
            let place = if depth < kernel_frames {
                Place { module: self.kernel, offset: address }
            } else if let Some(Placed { module, bias }) = space.and_then(|it| it.get(address)) {
                Place { module, offset: address.wrapping_sub(bias) }
            } else if depth == 0 {
                Place { module: self.unknown, offset: address }
            } else {
                break;
            };
            self.modules.note_sampled(place.module);
            self.scratch.places.push(self.places.insert_full(place).0 as u32);
        }
        let amount = Amount { samples: 1, weight: period };
        match self.stacks.get_mut(&self.scratch) {
            Some(known) => *known += amount,
            None => drop(self.stacks.insert(self.scratch.clone(), amount)),
        }
    }

    /// Adds to the samples that never arrived.
    pub fn add_loss(&mut self, loss: SampleLoss) {
        self.loss += loss;
    }

    /// Stores a warning for whoever reads the profile.
    pub fn warn(&mut self, warning: impl Into<String>) {
        self.warnings.insert(warning.into());
    }
}
