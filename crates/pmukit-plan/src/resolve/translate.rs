//! The same events in another dialect.

use alloc::borrow::ToOwned;
use alloc::format;
use alloc::string::String;
use alloc::vec::Vec;

use pmukit_core::{CounterSet, Family, ResolvedEvent, Source, SourceKind};
use pmukit_events::strings::{Builtin, Modifiers, Printer, Spec, parse};

use super::cores::CoreSet;
use super::{EventError, EventErrorKind as Kind, Syntax};
use crate::Target;

impl Target {
    /// Each event of `lists` as the dialect `to` writes it, without its group's braces. An event
    /// that `to` cannot say in full is an error; only a sampling period is left out, for the tools
    /// that take none in the string. An error comes with the position of its list.
    ///
    /// ```
    /// use pmukit_plan::{Target, resolve::Syntax};
    ///
    /// let skylake = Target::named("skylake")?;
    /// let names = skylake.translate(&["r180010e:u"], Syntax::Perf, Syntax::Likwid).unwrap();
    /// assert_eq!(names, ["UOPS_ISSUED_STALL_CYCLES:PMC0"]);
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    pub fn translate(
        &self,
        lists: &[impl AsRef<str>],
        from: Syntax,
        to: Syntax,
    ) -> Result<Vec<String>, (usize, EventError)> {
        let events = self.resolve_all(lists, from)?;
        let specs = lists.iter().enumerate().flat_map(|(position, list)| {
            parse(list.as_ref(), from).map_while(Result::ok).map(move |spec| (position, spec))
        });
        let mut taken = CounterSet::EMPTY;
        let translated =
            specs.zip(ResolvedEvent::entries(&events)).map(|((position, spec), terms)| {
                let word = spec.text();
                let [event] = terms else {
                    let message = format_args!("{word} is a sum of events; translate each of them");
                    return Err((position, word.error(Kind::Untranslatable, message)));
                };
                if let Some(failure) = &event.unavailable {
                    return Err((position, word.error(Kind::Unavailable, failure)));
                }
                let unchanged = from == to && spec.group_modifiers().is_none();
                let text = self.spell(&spec, event, to, &mut taken);
                text.or(unchanged.then(|| word.as_str().to_owned())).ok_or_else(|| {
                    let message = format_args!("{to} has no way to write {word}");
                    (position, word.error(Kind::Untranslatable, message))
                })
            });
        translated.collect()
    }

    fn spell(
        &self,
        spec: &Spec<'_>,
        event: &ResolvedEvent,
        to: Syntax,
        taken: &mut CounterSet,
    ) -> Option<String> {
        let source = event.sources.first()?;
        let index = if let SourceKind::Core(index) = source.kind { index } else { 0 };
        let core = self.cores().get(index)?;
        let printer = Printer::new(to, &core.pmu, &core.table);
        let modifiers = Modifiers::from(event);
        let builtin = match source.free_running {
            Some(pmukit_core::FreeRunning::Register(_)) => None,
            Some(register) => Some(Builtin::FreeRunning(register)),
            None => {
                self.builtin(spec, CoreSet::ALL).filter(|event| !matches!(event, Builtin::Raw(_)))
            }
        };
        let by_name = source.request.and_then(|mut request| {
            request.privilege = event.privilege.unwrap_or_default();
            printer.request(&request, &modifiers, taken)
        });
        let raw = source.perf.filter(|perf| perf.kind == core.perf_type).and_then(|perf| {
            let text = printer.builtin(Builtin::Raw(perf.config), &modifiers)?;
            let text = if to == Syntax::Pfm { format!("perf_raw::{text}") } else { text };
            Some(if perf.config1 == 0 {
                text
            } else {
                with_term(&source.pmu, &text, &format!(",config1={:#x}", perf.config1))
            })
        });
        let spellings =
            [builtin.and_then(|event| printer.builtin(event, &modifiers)), by_name, raw];
        let qualified = spellings.into_iter().flatten().flat_map(|text| {
            let on_one_type = match to {
                Syntax::Perf => Some(with_term(&source.pmu, &text, "")),
                Syntax::Pfm => libpfm_name(self, index).map(|pmu| format!("{pmu}::{text}")),
                _ => None,
            };
            [text].into_iter().chain(on_one_type)
        });
        qualified.into_iter().find(|text| {
            let back = self.read(text, to).unwrap_or_default();
            matches!(&back[..], [back] if back.sources.len() == event.sources.len()
                && back.sources.iter().zip(&event.sources).all(|(one, other)| self.counts_the_same(one, other)))
        })
    }

    fn counts_the_same(&self, one: &Source, other: &Source) -> bool {
        let registers = |source: &Source| {
            let SourceKind::Core(index) = source.kind else { return None };
            let (core, mut request) = (&self.cores()[index], source.request?);
            (request.privilege, request.virtualization, request.period) = Default::default();
            let values = core.registers(&request).ok()?.into_iter();
            // A group's MMCRs hold its other events too, so the code alone tells there.
            let own = values
                .filter(|value| !value.key.starts_with("mmcr") || core.pmu.family == Family::Pa6t);
            Some(own.map(|value| (value.key, value.value)).collect::<Vec<_>>())
        };
        one.kind == other.kind
            && one.free_running == other.free_running
            && match (registers(one), registers(other)) {
                (Some(one), Some(other)) => one == other,
                _ => one.perf == other.perf,
            }
    }
}

/// `name:u` or `name/terms/u` as `pmu/name,terms/u`, with `more` after the terms.
fn with_term(pmu: &str, text: &str, more: &str) -> String {
    match text.split('/').collect::<Vec<_>>()[..] {
        [name, terms, letters] => format!("{pmu}/{name},{terms}{more}/{letters}"),
        _ => {
            let (name, letters) = text.split_once(':').unwrap_or((text, ""));
            format!("{pmu}/{name}{more}/{letters}")
        }
    }
}

/// libpfm's name for one type of core of a hybrid part, else ours.
fn libpfm_name(target: &Target, index: usize) -> Option<String> {
    let name = &target.cores().get(index)?.pmu.name;
    let alias = pmukit_tables::by_name(name)
        .and_then(|cpu| cpu.aliases().find(|alias| !alias.contains('/')));
    Some(alias.unwrap_or(name).to_owned())
}
