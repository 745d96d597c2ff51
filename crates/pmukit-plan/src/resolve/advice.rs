//! What to tell the user: other spellings, other dialects, and events that will not count as meant.

use alloc::borrow::{Cow, ToOwned};
use alloc::string::{String, ToString};
use alloc::vec::Vec;

use pmukit_core::{Cause, EventFlags, Failure, Precision, Request, ResolvedEvent, SourceKind};
use pmukit_events::strings::{Builtin, parse};
use pmukit_x86::WarningKind;

use super::{EventError, EventErrorKind as Kind, Syntax};
use crate::spelling::similar;
use crate::{Core, Encoder, Target};

pub(super) const NEEDS_PRECISE: &str = "this event counts reliably only while it is sampled precisely, as by `pmukit record` with `:p`";

/// Adds to `error` the dialects in which its event is right, or else some names like the wrong one.
pub(super) fn on_error(
    target: &Target,
    list: &str,
    syntax: Syntax,
    error: EventError,
) -> EventError {
    let span = error.span();
    let spec =
        parse(list, syntax).map_while(Result::ok).find(|spec| span.start <= spec.text().span().end);
    let is_right = |text: &str, other| {
        target
            .read(text, other)
            .is_ok_and(|events| events.iter().all(|event| event.unavailable.is_none()))
    };
    let others = Syntax::ALL.iter().copied().filter(|&other| other != syntax);
    let mut dialects: Vec<_> = others.clone().filter(|&other| is_right(list, other)).collect();
    if let Some(spec) = spec.filter(|spec| dialects.is_empty() && spec.text().as_str() != list) {
        dialects.extend(others.filter(|&other| is_right(spec.text().as_str(), other)));
    }
    let typed = list.get(span).unwrap_or_default();
    let suggestions = match (error.kind(), spec) {
        _ if !error.suggestions().is_empty() => error.suggestions().to_vec(),
        (Kind::UnknownEvent, Some(spec)) => {
            similar(typed, event_names(target, syntax, spec.suffix().as_str()))
        }
        (Kind::UnknownMask, Some(spec)) => {
            let rows =
                target.cores().iter().flat_map(|core| core.table.masks(spec.name().as_str()));
            similar(typed, rows.filter_map(|(_, row)| Some(row.name.split_once('.')?.1.to_owned())))
        }
        _ => Vec::new(),
    };
    // A name that only lacks its dots or its mask is a slip, not another dialect.
    if !suggestions.is_empty() && !list.contains([':', ',', '/']) {
        dialects.clear();
    }
    error.with_dialects(dialects).with_suggestions(suggestions)
}

fn event_names(target: &Target, syntax: Syntax, suffix: &str) -> impl Iterator<Item = String> {
    let masks_follow = suffix.starts_with(':');
    let rows = target.cores().iter().flat_map(|core| core.table.iter());
    let rows = rows.filter(|(_, row)| !row.flags.contains(EventFlags::DEPRECATED));
    let listed = rows.flat_map(move |(_, row)| {
        let event = row.name.split_once('.').map(|(event, _)| event).filter(|_| masks_follow);
        [row.name].into_iter().chain(event).map(move |name| match syntax {
            Syntax::Perf | Syntax::Pmcstat => name.to_ascii_lowercase(),
            Syntax::Likwid => name.to_ascii_uppercase().replace('.', "_"),
            _ => name.to_owned(),
        })
    });
    let uncore = target.cpu.iter().flat_map(|cpu| cpu.uncore_events());
    let listed = listed.chain(uncore.map(|event| event.name.to_ascii_lowercase()));
    Builtin::all().map(|(name, _)| name).chain(super::presets::names()).chain(listed)
}

/// What depends on the whole list, or needs a search of the table.
pub(super) fn on_list(target: &Target, events: &mut [ResolvedEvent]) {
    super::file::add_warnings(target, events);
    for source in events.iter_mut().flat_map(|event| &mut event.sources) {
        let SourceKind::Core(index) = source.kind else { continue };
        if let Some(core @ Core { encoder: Encoder::X86(_), .. }) = target.cores().get(index)
            && source.perf.is_some_and(|perf| perf.kind == core.perf_type)
            && let Some(request) = source.request.as_mut().filter(|it| it.event.is_none())
        {
            limit_to_listed_counters(&core.table, request);
        }
    }
    for (position, kind) in x86_warnings(target, events) {
        let event = &mut events[position];
        if kind == WarningKind::NeedsPebs {
            event.warnings.retain(|other| other != NEEDS_PRECISE);
            if event.options.precision != Precision::Any {
                continue;
            }
        }
        event.warnings.push(kind.to_string());
    }
}

/// What the encoders say of `events`, counted together, each with its event's position.
fn x86_warnings(target: &Target, events: &[ResolvedEvent]) -> Vec<(usize, WarningKind)> {
    let mut all = Vec::new();
    for (index, core) in target.cores().iter().enumerate() {
        let Encoder::X86(x86) = &core.encoder else { continue };
        let own = events.iter().enumerate().flat_map(|(position, event)| {
            let here = event.sources.iter().filter(|it| it.kind == SourceKind::Core(index));
            here.filter_map(move |source| Some((position, source.request?)))
        });
        let (owners, requests): (Vec<_>, Vec<_>) = own.unzip();
        all.extend(x86.warnings(&requests).iter().map(|it| (owners[it.request], it.kind)));
    }
    all
}

impl Target {
    /// `events`, with those made unavailable that a counter would take and then leave at 0.
    #[doc(hidden)]
    pub fn countable<'a>(&self, events: &'a [ResolvedEvent]) -> Cow<'a, [ResolvedEvent]> {
        let mut checked = Cow::Borrowed(events);
        for (position, kind) in x86_warnings(self, events) {
            if kind.spoils_counting() {
                let failure = Failure::new(Cause::Unsupported, kind.to_string());
                checked.to_mut()[position].unavailable.get_or_insert(failure);
            }
        }
        checked
    }
}

/// Only the table knows that a raw code is an event that some counters cannot count.
fn limit_to_listed_counters(table: &pmukit_core::table::EventTable, request: &mut Request) {
    let selection = &mut request.selection;
    let Some(&typed) = selection.routes.first() else { return };
    let same = table.by_code(typed.code).map(|(_, row)| row.selection).filter(|row| {
        row.routes
            .iter()
            .any(|route| (route.unit_mask, route.register) == (typed.unit_mask, typed.register))
    });
    let widest = same.max_by_key(|row| (row.routes.counters().general() & typed.counters).len());
    let Some(row) =
        widest.filter(|row| !(row.routes.counters().general() & typed.counters).is_empty())
    else {
        return;
    };
    for route in selection.routes.iter_mut() {
        route.counters = route.counters.fixed() | route.counters & row.routes.counters();
    }
    selection.counters_without_smt = row.counters_without_smt;
    selection.alone = row.alone;
}
