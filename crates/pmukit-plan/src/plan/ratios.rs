//! Groups for events that must take turns, such that each ratio has all its counts in one.

use alloc::collections::{BTreeMap, BTreeSet};
use alloc::vec::Vec;
use core::cmp::Reverse;

use pmukit_core::{Group, GroupRule, Order, ResolvedEvent, SortedMap};

use super::pack::can_follow;
use super::together::is_top_down;
use crate::Target;

/// A ratio is offered to this many groups, which keeps the work in proportion to the ratios.
const MOST_OFFERS: usize = 16;
const MOST_GROUPS: usize = 512;

/// The positions of some [entries](ResolvedEvent::entries).
type Entries = BTreeSet<usize>;

impl Target {
    /// Puts the entries of each of `ratios` in one group that fits beside `rivals`. An entry that
    /// is in another group already is added to `events` again, and the ratio then names the copy.
    /// Tells of each ratio whether it fits.
    #[doc(hidden)]
    pub fn keep_together(
        &self,
        events: &mut Vec<ResolvedEvent>,
        ratios: &mut [Vec<usize>],
        rivals: &[ResolvedEvent],
    ) -> Vec<bool> {
        let mut entries: Vec<_> = ResolvedEvent::entries(events).map(<[_]>::to_vec).collect();
        let group_of = |entry: &usize| entries[*entry][0].group;
        let grouped = (0..entries.len()).filter_map(|entry| Some((group_of(&entry)?.id, entry)));
        let mut taken =
            set_of(SortedMap::grouping(grouped).into_values().filter(|it| it.len() > 1).flatten());
        // A sum with a tagger in it must stay in its strict group.
        let can_move = |&entry: &usize| {
            let tags = |event: &ResolvedEvent| event.term.as_ref().is_some_and(|it| it.weight == 0);
            entries[entry].iter().all(|event| can_follow(event) && !tags(event))
        };
        let fit =
            |chosen: &Entries| self.fits(chosen.iter().flat_map(|&it| &entries[it]).chain(rivals));
        let on_slots = set_of((0..entries.len()).filter(|&it| is_top_down(self, &entries[it][0])));

        // Metrics that share a ratio get the same counts for it, so that parts add up to their whole.
        let (mut groups, mut placed) = (Vec::new(), BTreeMap::new());
        let (mut homes, mut fitting) = (Vec::new(), Vec::new());
        for ratio in &*ratios {
            let own = set_of(ratio.iter().copied().filter(can_move));
            let first_group = own.first().and_then(group_of);
            let is_together = own.len() < 2
                || first_group.is_some() && own.iter().all(|it| group_of(it) == first_group);
            let home = (!is_together).then(|| {
                *placed.entry(own).or_insert_with_key(|own| place(own, &mut groups, &on_slots, fit))
            });
            fitting.push(home != Some(None));
            homes.push(home.flatten());
        }

        let mut places = SortedMap::default();
        for ((home, members), id) in groups.iter().enumerate().zip(Group::free_ids(events)) {
            // Events on `slots` would be taken out of a weak group, to share one with each other.
            let is_weak = members.is_disjoint(&on_slots);
            let rule = if is_weak { GroupRule::Weak } else { GroupRule::Strict };
            for &entry in members {
                let place = if taken.insert(entry) {
                    entry
                } else {
                    entries.push(entries[entry].clone());
                    entries.len() - 1
                };
                entries[place].iter_mut().for_each(|event| event.group = Some(Group { id, rule }));
                places.insert((home, entry), place);
            }
        }
        for (ratio, home) in ratios.iter_mut().zip(homes) {
            for entry in ratio {
                *entry = *home.and_then(|home| places.get(&(home, *entry))).unwrap_or(entry);
            }
        }
        *events = entries.concat();
        fitting
    }
}

/// Unlike `collect`, this compiles no sort.
fn set_of(entries: impl Iterator<Item = usize>) -> Entries {
    let mut set = Entries::new();
    set.extend(entries);
    set
}

/// The group that takes `own`: the one with most of it that has room, or else a new one.
fn place(
    own: &Entries,
    groups: &mut Vec<Entries>,
    on_slots: &Entries,
    fit: impl Fn(&Entries) -> bool,
) -> Option<usize> {
    if let Some(whole) = groups.iter().position(|group| group.is_superset(own)) {
        return Some(whole);
    }
    // Two groups on `slots` cannot count at once, so they are better as one.
    let shared = |group: &Entries| {
        let both_on_slots = !group.is_disjoint(on_slots) && !own.is_disjoint(on_slots);
        group.intersection(own).count() + usize::from(both_on_slots)
    };
    let mut offers: Vec<_> = (0..groups.len()).filter(|&it| shared(&groups[it]) > 0).collect();
    offers.order_by_key(|&it| (Reverse(shared(&groups[it])), groups[it].len()));
    if let Some(home) = offers.into_iter().take(MOST_OFFERS).find(|&it| fit(&(&groups[it] | own))) {
        groups[home].extend(own);
        return Some(home);
    }
    (groups.len() < MOST_GROUPS && fit(own)).then(|| {
        groups.push(own.clone());
        groups.len() - 1
    })
}
