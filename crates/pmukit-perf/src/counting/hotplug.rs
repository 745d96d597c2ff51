//! Noticing that CPUs have gone or come while CPUs are counted.
//!
//! When a CPU goes offline, as all but one do in a suspend, its events stop for good. Both of their
//! times stand still, so what they counted until then would pass for the whole. The only sign is
//! that its groups are broken up, so each CPU has a group of two that is there to be broken.

use std::io;

use pmukit_core::{Cause, CpuSet, Failure, Scope};

use super::group::{KernelGroup, Loss};
use crate::member::Member;
use crate::place::Place;
use crate::{PerfEvent, Sysfs, attributes};

/// The descriptors that this takes for each CPU.
pub(super) const DESCRIPTORS: usize = 2;

#[derive(Debug)]
pub(super) struct Hotplug {
    /// They are never enabled, so reading one interrupts no CPU.
    sentinels: Vec<KernelGroup>,
    /// The scope, if it is every CPU that was online, and others could join them.
    whole_machine: Option<CpuSet>,
    newcomer: Option<Failure>,
    reads_since: u32,
}

impl Hotplug {
    /// `None` if no group counts a CPU.
    pub(super) fn watch(
        backend: &PerfEvent,
        scope: &Scope,
        groups: &[KernelGroup],
    ) -> io::Result<Option<Self>> {
        let of_cpus = groups.iter().filter(|group| group.place.thread.is_none());
        let cpus: CpuSet = of_cpus.filter_map(|group| group.place.cpu).collect();
        let sentinel = |cpu| {
            let mut group = KernelGroup::new(Place::cpu(cpu), false);
            for _ in 0..DESCRIPTORS {
                group.join(backend.open, &mut Member::exact(attributes::dummy()))?;
            }
            Ok(group)
        };
        let sentinels: Vec<_> = cpus.iter().map(sentinel).collect::<io::Result<_>>()?;
        let whole_machine = match scope {
            Scope::Cpus(cpus) if backend.sysfs.has_offline_cpus() => {
                backend.sysfs.online_cpus().filter(|online| online == cpus)
            }
            _ => None,
        };
        Ok((!cpus.is_empty()).then_some(Self {
            sentinels,
            whole_machine,
            newcomer: None,
            reads_since: 0,
        }))
    }

    /// Ends the groups of CPUs that have gone offline since the last call, and says if there were any.
    pub(super) fn end_groups(&mut self, groups: &mut [KernelGroup]) -> io::Result<bool> {
        let mut has_news = false;
        for sentinel in self.sentinels.iter_mut().filter(|it| it.loss.is_none()) {
            sentinel.read_words()?;
            if sentinel.loss.is_some() {
                let there = groups.iter_mut().filter(|group| {
                    group.place.cpu == sentinel.place.cpu && group.place.thread.is_none()
                });
                there.for_each(|group| group.loss = Some(Loss::CpuOffline));
                has_news = true;
            }
        }
        Ok(has_news)
    }

    /// What to add to a read's disturbances once the whole machine is more than is counted.
    pub(super) fn disturbances(&mut self, sysfs: &Sysfs) -> u32 {
        if let (Some(counted), None) = (&self.whole_machine, &self.newcomer)
            && let Some(new) = sysfs.online_cpus().map(|online| online.difference(counted))
            && !new.is_empty()
        {
            let message = format!("CPU {new} came online, and its work is missed");
            let failure = Failure::new(Cause::Escaped, message);
            self.newcomer = Some(failure.with_remedy("count again, with no CPU hotplug meanwhile"));
        }
        self.reads_since = self.reads_since.saturating_add(self.newcomer.is_some().into());
        self.reads_since
    }

    pub(super) fn newcomer(&self) -> Option<&Failure> {
        self.newcomer.as_ref()
    }
}
