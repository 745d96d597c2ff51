//! From event strings to events that a back end can count.
//!
//! ```
//! use pmukit_plan::Target;
//! use pmukit_plan::resolve::Syntax;
//!
//! let skylake = Target::named("skylake")?;
//! let events = skylake.resolve("{cycles,uops_issued.stall_cycles}:u,page-faults", Syntax::Perf)?;
//! assert_eq!(events[1].sources[0].perf.unwrap().config, 0x180010e);
//!
//! let error = skylake.resolve("branch-mises", Syntax::Perf).unwrap_err();
//! assert_eq!(error.suggestions()[0], "branch-misses");
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```

mod advice;
mod attr;
mod cores;
mod encode;
mod encoder;
mod file;
mod format;
mod kernel;
mod linux_names;
mod listing;
mod presets;
#[cfg(feature = "registers")]
mod register;
mod terms;
#[cfg(test)]
mod tests;
mod translate;
mod uncore;
mod wildcard;

use alloc::string::{String, ToString};
use alloc::vec;
use alloc::vec::Vec;

use pmukit_core::{Cause, Failure, Group, GroupRule, ResolvedEvent, Source, Unit};
use pmukit_events::strings::{Builtin, Modifiers, Spec, parse};

use crate::Target;
use cores::CoreSet;

#[doc(hidden)]
pub use crate::spelling::similar;
pub use attr::PerfEventAttr;
pub use encode::Encoding;
#[doc(hidden)]
pub use file::TableFile;
pub use listing::{BuiltinName, Preset, builtin_names};
pub use pmukit_events::strings::{EventError, EventErrorKind, ParseSyntaxError, Syntax};

/// What one event of a list turned out to be.
#[derive(Default)]
struct Found {
    sources: Vec<Source>,
    modifiers: Modifiers,
    /// The levels that a raw code holds, which count unless a modifier names others.
    coded_privilege: Option<pmukit_core::Privilege>,
    unit: Option<Unit>,
    warnings: Vec<String>,
}

impl Found {
    fn new(source: Source, modifiers: Modifiers) -> Self {
        Self { sources: vec![source], modifiers, ..Self::default() }
    }
}

impl Target {
    /// The events of `list`, in order. Groups are numbered from 0 within the list.
    ///
    /// A preset that is a sum gives an event for each [term](ResolvedEvent::term).
    ///
    /// An event that is well formed and that this target lacks, such as one of an absent PMU, is no
    /// error: it comes back without sources, and [`unavailable`](ResolvedEvent::unavailable) says why.
    pub fn resolve(&self, list: &str, syntax: Syntax) -> Result<Vec<ResolvedEvent>, EventError> {
        self.resolve_all(&[list], syntax).map_err(|(_, error)| error)
    }

    /// The events of several lists as one set, as from repeated `-e` flags. An error comes with the
    /// position of its list.
    pub fn resolve_all(
        &self,
        lists: &[impl AsRef<str>],
        syntax: Syntax,
    ) -> Result<Vec<ResolvedEvent>, (usize, EventError)> {
        let (mut all, mut groups) = (Vec::new(), 0);
        for (position, list) in lists.iter().map(AsRef::as_ref).enumerate() {
            let advised = |error| (position, advice::on_error(self, list, syntax, error));
            let mut events = self.read(list, syntax).map_err(advised)?;
            let earlier = groups;
            for group in events.iter_mut().filter_map(|event| event.group.as_mut()) {
                group.id += earlier;
                groups = groups.max(group.id + 1);
            }
            share_weakness(&mut events);
            all.append(&mut events);
        }
        drop_needless_merges(&mut all, syntax);
        advice::on_list(self, &mut all);
        Ok(all)
    }

    /// [`Target::resolve`] without the search for suggestions, which is slow.
    #[doc(hidden)]
    pub fn resolve_without_advice(
        &self,
        list: &str,
        syntax: Syntax,
    ) -> Result<Vec<ResolvedEvent>, EventError> {
        let mut events = self.read(list, syntax)?;
        advice::on_list(self, &mut events);
        Ok(events)
    }

    fn read(&self, list: &str, syntax: Syntax) -> Result<Vec<ResolvedEvent>, EventError> {
        let mut events = Vec::new();
        for spec in parse(list, syntax) {
            let spec = spec?;
            let found = self.find(&spec).or_else(|it| uncore::find(self, &spec).unwrap_or(Err(it)));
            if found.is_err()
                && let Some(others) = kernel::tool(&spec).or_else(|| wildcard::expand(self, &spec))
            {
                events.append(&mut others?);
                continue;
            }
            match found {
                Err(error) if error.kind() == EventErrorKind::UnknownEvent => {
                    events.append(&mut presets::expand(self, &spec).unwrap_or(Err(error))?);
                }
                found => events.push(assemble(&spec, found)?),
            }
        }
        presets::number_groups(&mut events);
        Ok(events)
    }

    fn find(&self, spec: &Spec<'_>) -> Result<Found, EventError> {
        if spec.terms().is_some() {
            return terms::find(self, spec);
        }
        if let Some((class, inner)) = spec.as_libpmc_class() {
            return Ok(cores::libpmc(self, spec, class, &inner));
        }
        match self.find_named(spec, CoreSet::for_prefix(self, spec)?) {
            Err(error) if cores::is_absence(&error) && self.leaves_to_libpmc(spec) => {
                Ok(cores::libpmc(self, spec, "", spec))
            }
            Err(error) if error.kind() == EventErrorKind::UnknownEvent => {
                let in_file = self.file.as_ref().and_then(|file| file.why_unknown(spec.name()));
                kernel::breakpoint(spec)
                    .or_else(|| kernel::tracepoint(self, spec))
                    .or_else(|| terms::bare_alias(self, spec))
                    .unwrap_or(Err(in_file.unwrap_or(error)))
            }
            found => found,
        }
    }

    fn leaves_to_libpmc(&self, spec: &Spec<'_>) -> bool {
        let kernel = self.kernel.as_ref().filter(|_| spec.syntax() == Syntax::Pmcstat);
        kernel.is_some_and(|kernel| kernel.has_libpmc_name(spec.name().as_str()))
    }

    /// An event by its name, as opposed to its PMU's terms.
    fn find_named(&self, spec: &Spec<'_>, cores: CoreSet) -> Result<Found, EventError> {
        match self.builtin(spec, cores) {
            Some(event @ Builtin::Software(_)) => kernel::software(event, spec),
            Some(Builtin::FreeRunning(register)) => kernel::free_running(self, register, spec),
            builtin => {
                cores::on_each(self, spec, cores, &|index| cores::named(self, index, spec, builtin))
            }
        }
    }

    #[inline]
    fn builtin(&self, spec: &Spec<'_>, cores: CoreSet) -> Option<Builtin> {
        match cores.of(self).next() {
            Some((_, core)) => spec.builtin(&core.table),
            None => spec.builtin(&Default::default()),
        }
    }
}

/// LIKWID has the user put `MERGE` above the counter of Zen's floating-point event. It counts
/// nothing, and every back end programs it unasked.
fn drop_needless_merges(events: &mut Vec<ResolvedEvent>, syntax: Syntax) {
    const FLOATING_POINT: u64 = 0x003;
    const MERGE: u64 = 0xfff;
    let counter_of = |event: &ResolvedEvent, code| {
        let route = *event.sources.first()?.request?.selection.routes.first()?;
        Some(route.counters.iter().next().filter(|_| route.code == code)?.number())
    };
    if syntax == Syntax::Likwid {
        let widened = events.iter().filter_map(|event| counter_of(event, FLOATING_POINT));
        let above = widened.fold(0u128, |all, counter| all | 2 << counter);
        events.retain(|event| counter_of(event, MERGE).is_none_or(|at| above >> at & 1 == 0));
    }
}

/// `W` on any member makes its whole group weak.
fn share_weakness(events: &mut [ResolvedEvent]) {
    let id = |event: &ResolvedEvent| event.group.map(|group| group.id);
    for members in events.chunk_by_mut(|one, other| id(one) == id(other)) {
        let mut groups = members.iter().filter_map(|event| event.group);
        if let Some(weak) = groups.find(|group| group.rule == GroupRule::Weak) {
            members.iter_mut().for_each(|event| event.group = Some(weak));
        }
    }
}

fn assemble(
    spec: &Spec<'_>,
    found: Result<Found, EventError>,
) -> Result<ResolvedEvent, EventError> {
    let mut event = ResolvedEvent::new(spec.label().unwrap_or(spec.text().as_str()), Vec::new());
    let found = match found {
        Err(error) if error.kind() == EventErrorKind::Unavailable => {
            event.unavailable = Some(Failure::new(Cause::NoSuchEvent, error.to_string()));
            let modifiers = spec.with_common_terms().modifiers().unwrap_or_default();
            Found { modifiers, ..Found::default() }
        }
        found => found?,
    };
    let Found { sources, modifiers, coded_privilege, unit, warnings } = found;
    (event.sources, event.unit, event.warnings) = (sources, unit, warnings);
    if let Some(privilege) = modifiers.privilege().or(coded_privilege) {
        event.set_privilege(privilege);
    }
    event.virtualization = modifiers.virtualization();
    (event.period, event.frequency) = (modifiers.period(), modifiers.frequency());
    event.options = modifiers.options();
    let weak =
        modifiers.is_weak() || spec.group_modifiers().is_some_and(|m| m.as_str().contains('W'));
    let rule = if weak { GroupRule::Weak } else { GroupRule::Strict };
    event.group = spec.group().map(|id| Group { id, rule });
    Ok(event)
}
