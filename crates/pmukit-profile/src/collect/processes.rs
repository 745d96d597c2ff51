//! The threads and address space of each live process.

use std::collections::{HashMap, VecDeque};
use std::ops::Range;
use std::sync::Arc;

use pmukit_core::{ProcessId, ThreadId};

use super::modules::ModuleId;
use crate::range_map::RangeMap;

/// A thread is still sampled while the kernel tears it down, so this many exits are held back.
const EXITS_HELD_BACK: usize = 256;

/// Where a module lies in one process.
#[derive(Clone, Copy, Debug)]
pub(super) struct Placed {
    pub module: ModuleId,
    /// An address less its offset in the file.
    pub bias: u64,
}

#[derive(Debug)]
struct Thread {
    name: Option<Arc<str>>,
    exited: bool,
}

#[derive(Debug, Default)]
struct Process {
    /// Shared with the parent until either maps something.
    space: Arc<RangeMap<Placed>>,
    threads: HashMap<ThreadId, Thread>,
    /// That of its first thread, which may have ended.
    name: Option<Arc<str>>,
    /// The module for the code that it generates.
    generated: Option<ModuleId>,
}

#[derive(Debug, Default)]
pub(super) struct Processes {
    by_id: HashMap<ProcessId, Process>,
    exits: VecDeque<(ProcessId, ThreadId)>,
}

impl Processes {
    pub(super) fn map(&mut self, process: ProcessId, addresses: Range<u64>, placed: Placed) {
        Arc::make_mut(&mut self.by_id.entry(process).or_default().space).insert(addresses, placed);
    }

    pub(super) fn name(&mut self, process: ProcessId, thread: ThreadId, name: Option<Arc<str>>) {
        let known = self.by_id.entry(process).or_default();
        if thread.0 == process.0 {
            known.name.clone_from(&name);
        }
        known.threads.insert(thread, Thread { name, exited: false });
    }

    pub(super) fn generated(&mut self, process: ProcessId) -> &mut Option<ModuleId> {
        &mut self.by_id.entry(process).or_default().generated
    }

    pub(super) fn exec(&mut self, process: ProcessId) {
        self.by_id.remove(&process);
    }

    pub(super) fn fork(&mut self, parent: (ProcessId, ThreadId), child: (ProcessId, ThreadId)) {
        let [name, _] = self.names(parent.0, parent.1);
        if child.0 != parent.0 {
            let space = self.by_id.get(&parent.0).map(|it| it.space.clone()).unwrap_or_default();
            self.by_id.insert(child.0, Process { space, ..Process::default() });
        }
        self.name(child.0, child.1, name);
    }

    pub(super) fn exit(&mut self, process: ProcessId, thread: ThreadId) {
        let Some(known) = self.by_id.get_mut(&process).and_then(|it| it.threads.get_mut(&thread))
        else {
            return;
        };
        known.exited = true;
        self.exits.push_back((process, thread));
        if self.exits.len() > EXITS_HELD_BACK
            && let Some((process, thread)) = self.exits.pop_front()
            && let Some(Process { threads, .. }) = self.by_id.get_mut(&process)
            // The ids may have gone to a new thread since.
            && threads.get(&thread).is_some_and(|thread| thread.exited)
        {
            threads.remove(&thread);
            if threads.is_empty() {
                self.by_id.remove(&process);
            }
        }
    }

    /// Of a thread, and of its process.
    pub(super) fn names(&self, process: ProcessId, thread: ThreadId) -> [Option<Arc<str>>; 2] {
        let Some(process) = self.by_id.get(&process) else { return [None, None] };
        [process.threads.get(&thread).and_then(|it| it.name.clone()), process.name.clone()]
    }

    pub(super) fn space(&self, process: ProcessId) -> Option<&RangeMap<Placed>> {
        self.by_id.get(&process).map(|process| &*process.space)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn dead_processes_are_forgotten() {
        let ids = |id| (ProcessId(id), ThreadId(id));
        let mut processes = Processes::default();
        for child in (2..10_000).map(ids) {
            processes.fork(ids(1), child);
            processes.exit(child.0, child.1);
        }
        assert_eq!(processes.by_id.len(), EXITS_HELD_BACK);
    }
}
