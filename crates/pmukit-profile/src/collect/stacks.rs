//! Turns each sample into a stack of places, and adds it to the samples that have the same.

use pmukit_core::ProcessId;
use pmukit_core::sample::{Sample, UserStack};

use super::modules::Modules;
use super::processes::Placed;
use super::{Collector, Place};
use crate::Amount;
use crate::range_map::RangeMap;
use crate::stack::pack;
use crate::unwind::{self, AddressSpace, Code, End};

/// Later threads are told apart only by name, or a server that starts one for each request would
/// fill memory with time.
const MOST_THREADS_WITH_IDS: usize = 4096;

/// Where a sample's callers in user code come from.
#[derive(Clone, Copy, Debug)]
pub enum Callers<'a> {
    /// Its call chain, if any, which is taken to be whole.
    Given,
    /// Its call chain, which the kernel found by frame pointers and which may end early.
    FramePointers,
    /// Unwinding this.
    Unwound(UserStack<'a>),
}

struct Space<'a> {
    mappings: Option<&'a RangeMap<Placed>>,
    modules: &'a mut Modules,
}

impl Space<'_> {
    fn place(&self, address: u64) -> Option<Place> {
        let Placed { module, bias } = self.mappings?.get(address)?;
        Some(Place { module, offset: address.wrapping_sub(bias) })
    }
}

impl AddressSpace for Space<'_> {
    fn code_at(&mut self, address: u64) -> Code<'_> {
        let Some(place) = self.place(address) else { return Code::Unmapped };
        self.modules.rule(place).map_or(Code::WithoutRule, Code::With)
    }
}

impl Collector {
    /// Adds a sample that stands for `period` events, with its call chain as it is.
    pub fn sample(&mut self, sample: &Sample<'_>, period: u64, kernel_frames: usize) {
        self.sample_with(Callers::Given, sample, period, kernel_frames);
    }

    /// Adds a sample that stands for `period` events.
    ///
    /// Of its address and call chain, the first `kernel_frames` are the kernel's. A chain ends at
    /// the first caller that lies in no mapping: code without frame pointers leaves such rubbish.
    pub fn sample_with(
        &mut self,
        callers: Callers<'_>,
        sample: &Sample<'_>,
        period: u64,
        kernel_frames: usize,
    ) {
        if sample.event >= self.events.len() {
            self.loss.lost += 1;
            return;
        }
        let end = self.find_instructions(callers, sample, kernel_frames);
        let space =
            Space { mappings: self.processes.space(sample.process), modules: &mut self.modules };
        self.packed.clear();
        self.packed.push(end as u8);
        for (depth, &address) in self.instructions.iter().enumerate() {
            let place = match space.place(address) {
                _ if depth < kernel_frames => Place { module: self.kernel, offset: address },
                Some(place) => place,
                None if depth == 0 => Place { module: self.unknown, offset: address },
                None => break,
            };
            space.modules.note_sampled(place.module);
            pack(self.places.insert_full(place).0 as u64 + 1, &mut self.packed);
        }
        let known = self.frames.get_index_of(self.packed.as_slice());
        let frames = known.unwrap_or_else(|| self.frames.insert_full(self.packed[..].into()).0);
        let key = [sample.event, self.task(sample), frames].map(|it| it as u32);
        *self.stacks.entry(key).or_default() += Amount { samples: 1, weight: period };
    }

    fn find_instructions(
        &mut self,
        callers: Callers<'_>,
        sample: &Sample<'_>,
        kernel_frames: usize,
    ) -> End {
        let mut space =
            Space { mappings: self.processes.space(sample.process), modules: &mut self.modules };
        let all = &mut self.instructions;
        all.clear();
        all.push(sample.address);
        // Step back into each call. Where user code was interrupted is no return address.
        let calls = sample.call_chain.iter().zip(1..);
        all.extend(calls.map(|(it, depth)| it.saturating_sub((depth != kernel_frames).into())));

        // A kernel thread has no user code, nor has a process while it execs or exits.
        let user = all.get(kernel_frames).copied();
        let user = user.filter(|&it| kernel_frames == 0 || space.place(it).is_some());
        match (callers, user) {
            (Callers::Given, _) | (_, None) => End::Root,
            (Callers::FramePointers, _) => End::Chain,
            (Callers::Unwound(stack), Some(interrupted)) => {
                all.truncate(kernel_frames);
                let chain = &sample.call_chain[kernel_frames..];
                let end = unwind::unwind(&stack, chain, &mut space, all);
                // A precise event knows better than the registers where it happened.
                match all.get_mut(kernel_frames) {
                    Some(first) => *first = interrupted,
                    None => all.push(interrupted),
                }
                end
            }
        }
    }

    fn task(&mut self, sample: &Sample<'_>) -> usize {
        let ProcessId(process) = sample.process;
        let names = self.processes.names(sample.process, sample.thread);
        let mut task = (names, [sample.thread.0, process]);
        if let Some(known) = self.tasks.get_index_of(&task) {
            return known;
        } else if self.tasks.len() >= MOST_THREADS_WITH_IDS {
            let is_known = self.processes_with_ids.contains(&process);
            task.1 = [0, if is_known { process } else { 0 }];
        } else {
            self.processes_with_ids.insert(process);
        }
        self.tasks.insert_full(task).0
    }
}
