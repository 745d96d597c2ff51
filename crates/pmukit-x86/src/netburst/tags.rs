//! Which Pentium 4 events count micro-operations that another event must tag.

use alloc::vec::Vec;

use pmukit_core::{Order, Request};

use super::numbering as events;
use crate::pmu::{Scheme, X86Pmu};
use crate::registers::{ReplayEnable, ReplayMatrix};

/// Something that an event needs beside it, or it reads 0.
#[derive(Clone, Copy)]
pub(crate) struct Need {
    source: Source,
    /// An event that would do.
    pub(crate) example: &'static str,
}

#[derive(Clone, Copy)]
enum Source {
    /// The event with this number.
    Event(usize),
    /// Any event that sets one of these tags.
    Tags(u8),
}

impl Need {
    pub(crate) fn is_met_by(self, other: &Request) -> bool {
        let route = other.selection.routes.first().filter(|route| route.unit_mask != 0);
        route.is_some_and(|route| match self.source {
            Source::Event(number) => events::number_of(route) == Some(number),
            Source::Tags(tags) => other.selection.tagging.tags & tags != 0,
        })
    }
}

pub(crate) fn needs(request: &Request) -> Vec<Need> {
    let Some(route) = request.selection.routes.first() else { return Vec::new() };
    let mut needs = Vec::new();
    let mut need =
        |needed: bool, source, example| needs.extend(needed.then_some(Need { source, example }));
    match events::number_of(route) {
        Some(events::FRONT_END_EVENT) => {
            let example = "uops_type:TAGLOADS or uops_type:TAGSTORES";
            need(true, Source::Event(events::UOPS_TYPE), example);
        }
        Some(events::EXECUTION_EVENT) => {
            // The mask has a bit for each tag among real micro-operations, then among bogus ones.
            let tags = (route.unit_mask | route.unit_mask >> 4) as u8 & 0xf;
            let example = "an event with the same tag, such as x87_FP_uop:ALL:TAG0 for NBOGUS0,";
            // With complement it counts cycles, tags or none.
            need(!request.selection.filter.invert, Source::Tags(tags), example);
        }
        Some(events::REPLAY_EVENT) => {
            let cause = ReplayEnable(request.selection.tagging.pebs_enable.into());
            let kind = ReplayMatrix(request.selection.tagging.pebs_matrix_vert.into());
            let split = |field| cause.has(ReplayEnable::SPLIT) && kind.has(field);
            for (needed, number, example) in [
                (cause.has(ReplayEnable::ORDER_BUFFER), events::MOB_LOAD_REPLAY, "MOB_load_replay"),
                (split(ReplayMatrix::LOADS), events::LOAD_PORT_REPLAY, "load_port_replay:SPLIT_LD"),
                (
                    split(ReplayMatrix::STORES),
                    events::STORE_PORT_REPLAY,
                    "store_port_replay:SPLIT_ST",
                ),
            ] {
                need(needed, Source::Event(number), example);
            }
        }
        _ => {}
    }
    needs
}

impl X86Pmu {
    /// Whether a Pentium 4 counts `request` for both hyper-threads whichever asks, and it tags
    /// nothing, so that counting it on both would only count everything twice.
    pub fn covers_both_threads(&self, request: &Request) -> bool {
        let number = request.selection.routes.first().and_then(events::number_of);
        matches!(self.scheme, Scheme::NetBurst(_))
            && request.selection.tagging.tags == 0
            && number.is_some_and(|number| events::FOR_BOTH_THREADS.contains(&number))
    }

    /// Whether `follower` counts what `leader` tags, as some events of the Pentium 4 do.
    pub fn relies_on(&self, follower: &Request, leader: &Request) -> bool {
        matches!(self.scheme, Scheme::NetBurst(_))
            && needs(follower).iter().any(|need| need.is_met_by(leader))
    }

    /// Joins `bundles`, the sets of events that must share a pass, so that no event is parted from
    /// those that tag for it. `request` gives the request of a member that has one.
    ///
    /// An event whose own bundle tags for it is left there, since two presets may use one tag for
    /// different work. Any other is joined with every event that does.
    pub fn join_taggers(
        &self,
        bundles: &mut Vec<Vec<usize>>,
        request: impl Fn(usize) -> Option<Request>,
    ) {
        if !matches!(self.scheme, Scheme::NetBurst(_)) {
            return;
        }
        let meets = |bundle: &[usize], need: Need| {
            bundle.iter().filter_map(|&member| request(member)).any(|it| need.is_met_by(&it))
        };
        let mut unmet = Vec::new();
        for bundle in bundles.iter() {
            for &member in bundle {
                let needs = request(member).iter().flat_map(needs).collect::<Vec<_>>();
                unmet.extend(
                    needs.into_iter().filter(|&it| !meets(bundle, it)).map(|it| (member, it)),
                );
            }
        }
        for (member, need) in unmet {
            let tied = bundles.extract_if(.., |it| it.contains(&member) || meets(it, need));
            let mut joined: Vec<_> = tied.flatten().collect();
            joined.order();
            bundles.push(joined);
        }
        bundles.order();
    }
}
