//! Packing events into groups for perf_event.
//!
//! The members of a group count at the same times, so their ratios need no scaling, and one system
//! call reads them all. The kernel would otherwise schedule each event on its own.

use alloc::vec::Vec;

use pmukit_core::{
    Admission, Cause, CounterSet, Failure, Group, GroupRule, Request, ResolvedEvent,
};

use super::{PlanOptions, together};
use crate::{Core, Encoder, Target};

impl Target {
    /// `events` in the groups in which to open them with perf_event. Those that are of no use apart
    /// get a strict group, and the other ungrouped ones are packed into the fewest that fit.
    pub fn pack(&self, events: &[ResolvedEvent], options: &PlanOptions) -> Vec<ResolvedEvent> {
        let (mut packed, mut ids) = (events.to_vec(), Group::free_ids(events));
        for unit in together::kernel_units(self, events) {
            let group = events[unit[0]].group.filter(|group| group.rule != GroupRule::Weak);
            let is_a_group = group.is_some() && unit.iter().all(|&it| events[it].group == group);
            if !is_a_group && (unit.len() > 1 || together::is_top_down(self, &events[unit[0]])) {
                let group = ids.next().map(|id| Group { id, rule: GroupRule::Strict });
                unit.into_iter().for_each(|event| packed[event].group = group);
            }
        }
        let is_free = |event: &ResolvedEvent| {
            event.group.is_none()
                && event.unavailable.is_none()
                && can_follow(event)
                && event.sources.iter().all(|source| source.request.is_some())
        };
        let free: Vec<usize> = (0..packed.len()).filter(|&it| is_free(&packed[it])).collect();
        let candidates: Vec<_> = free.iter().map(|&event| packed[event].clone()).collect();
        let options = PlanOptions { across_core_types: true, single_pass: false, ..*options };
        // Where no plan can be made, the kernel is the judge.
        let plan = (free.len() > 1).then(|| self.plan(&candidates, &options).ok()).flatten();
        for (round, id) in plan.iter().flat_map(|plan| plan.rounds()).zip(ids) {
            for position in round {
                packed[free[position]].group = Some(Group { id, rule: GroupRule::Planned });
            }
        }
        packed
    }

    /// `events` with those refused that would push one onto a counter where an erratum spoils it,
    /// or `None` if there is no such risk. Linux does not know the erratum, and uses the lowest
    /// counters first. `admissions` tell which events count, and at what privilege.
    #[doc(hidden)]
    pub fn within_errata(
        &self,
        events: &[ResolvedEvent],
        admissions: &[Admission],
    ) -> Option<Vec<ResolvedEvent>> {
        let [Core { encoder: Encoder::X86(x86), .. }] = self.cores() else { return None };
        let (mut kept, mut spoiling, mut surplus) = (Vec::new(), CounterSet::EMPTY, Vec::new());
        for (position, (event, admission)) in events.iter().zip(admissions).enumerate() {
            let request = event.sources.first().and_then(|source| source.request);
            let (Some(mut request), &Admission::Counting(privilege)) = (request, admission) else {
                continue;
            };
            request.privilege = privilege;
            let avoided = spoiling | x86.unsafe_under_linux(&request);
            // The NMI watchdog may have the fixed counter for cycles.
            let busy = avoided | CounterSet::new(0, 0b10);
            let is_general =
                |it: &Request| x86.place(&[*it], busy | CounterSet::ANY_GENERAL).is_err();
            kept.push(request);
            if !avoided.is_empty()
                && kept.iter().filter(|it| is_general(it)).count()
                    > (x86.counters() - avoided).general().len()
            {
                kept.pop();
                surplus.push(position);
            } else {
                spoiling = avoided;
            }
        }
        let message = "with it Linux would use counters that read 0 in user mode alone, an erratum of this CPU";
        let refusal = || {
            Failure::new(Cause::Conflict, message)
                .with_remedy("use `--passes`, or count kernel mode too")
        };
        let mut events = (!surplus.is_empty()).then(|| events.to_vec())?;
        for position in surplus {
            (events[position].sources, events[position].unavailable) =
                (Vec::new(), Some(refusal()));
        }
        Some(events)
    }

    /// Whether those of `events` that this target has can all count at once.
    pub fn fits<'a>(&self, events: impl IntoIterator<Item = &'a ResolvedEvent>) -> bool {
        let events: Vec<_> =
            events.into_iter().filter(|it| it.unavailable.is_none()).cloned().collect();
        let events =
            together::with_slots_once(self, &events, &together::kernel_units(self, &events));
        self.plan(&events, &PlanOptions { single_pass: true, ..PlanOptions::default() }).is_ok()
    }
}

/// Whether it can be in a group of core events. Only a leader can be pinned or exclusive.
pub(super) fn can_follow(event: &ResolvedEvent) -> bool {
    !(event.options.pinned || event.options.exclusive)
        && event.sources.iter().all(|source| source.kind.is_core())
}
