//! From a request back to a string. Each likely spelling is written and read again, and the first
//! that gives the request back is the answer, so a printed string never means something else.

use alloc::format;
use alloc::string::{String, ToString};
use alloc::vec::Vec;

use pmukit_core::table::EventTable;
use pmukit_core::{
    Counter, CounterSet, Event, EventFlags, EventId, Family, Order, Pmu, Privilege, Request, Route,
    Selection,
};

use super::masks::stem;
use super::modifiers::{Key, Vocabulary};
use super::word::Word;
use super::{Builtin, Modifiers, Syntax, apply, combine, parse};
use super::{likwid, ocount, operf, perf, pfm, pmcstat};

/// What operf is given for an event whose table suggests no period.
const USUAL_PERIOD: u32 = 100_000;

/// Writes requests for one PMU in one dialect.
#[derive(Clone, Debug)]
pub struct Printer<'t> {
    syntax: Syntax,
    pmu: &'t Pmu,
    table: &'t EventTable,
}

/// One spelling, for a dialect to write. The dialect takes each modifier that it has a word for.
#[derive(Clone)]
pub(super) struct Draft<'t> {
    pub(super) event: &'t str,
    pub(super) masks: Vec<&'t str>,
    pub(super) number: Option<u32>,
    pub(super) modifiers: Modifiers,
    pub(super) counter: Option<Counter>,
    pub(super) usual_period: u64,
    pub(super) is_builtin: bool,
    /// Whether a bare `e` or `i` would be read as a mask.
    pub(super) has_letter_masks: bool,
}

impl<'t> Draft<'t> {
    fn new(event: &'t str, modifiers: Modifiers) -> Self {
        Self {
            event,
            masks: Vec::new(),
            number: None,
            modifiers,
            counter: None,
            usual_period: USUAL_PERIOD.into(),
            is_builtin: false,
            has_letter_masks: false,
        }
    }

    pub(super) fn joined(&self, separator: &str) -> String {
        [&[self.event], self.masks.as_slice()].concat().join(separator)
    }

    pub(super) fn take_all(
        &mut self,
        words: &'static Vocabulary,
    ) -> impl Iterator<Item = (&'static str, Key, u64)> {
        words.iter().filter_map(|&(word, key)| Some((word, key, self.modifiers.take(key)?)))
    }

    /// `word=value` for each modifier that has a word.
    pub(super) fn take_assignments(
        &mut self,
        words: &'static Vocabulary,
        bare_flags: bool,
    ) -> impl Iterator<Item = String> {
        self.take_all(words).map(move |(word, key, value)| match key {
            _ if bare_flags && key.is_flag() && value == 1 => word.into(),
            Key::Code | Key::UnitMask | Key::Offcore | Key::Frontend => {
                format!("{word}={value:#x}")
            }
            _ => format!("{word}={value}"),
        })
    }

    pub(super) fn take_user_and_kernel(&mut self) -> Privilege {
        let privilege = self.modifiers.privilege().unwrap_or_default();
        self.modifiers.take(Key::User);
        self.modifiers.take(Key::Kernel);
        privilege
    }

    fn write(mut self, syntax: Syntax) -> Option<String> {
        let text = match syntax {
            Syntax::Perf => perf::write(&mut self),
            Syntax::Pfm => pfm::write(&mut self),
            Syntax::Operf => operf::write(&mut self),
            Syntax::Ocount => ocount::write(&mut self),
            Syntax::Pmcstat => pmcstat::write(&mut self),
            Syntax::Likwid => likwid::write(&mut self),
        };
        text.filter(|_| self.modifiers.len() == 0)
    }
}

impl<'t> Printer<'t> {
    /// A printer that takes its names from `table`.
    pub fn new(syntax: Syntax, pmu: &'t Pmu, table: &'t EventTable) -> Self {
        Self { syntax, pmu, table }
    }

    /// The string for `request`, or `None` if the dialect cannot say all of it. `others` holds what
    /// a request does not, such as the precision. A dialect that names a counter is given one
    /// outside `taken` if it can be, and that counter is added.
    pub fn request(
        &self,
        request: &Request,
        others: &Modifiers,
        taken: &mut CounterSet,
    ) -> Option<String> {
        let mut common = self.common(others, request.privilege);
        common.set_virtualization(request.virtualization);
        if let Some(period) = request.period.filter(|_| self.has_period()) {
            common.set(Key::Period, period.get());
        }
        let route = request.selection.routes.first()?;
        let possible = route.counters & self.pmu.counters;
        let counter =
            (possible - *taken).iter().chain(possible.iter()).chain(route.counters.iter()).next();
        let text = self.drafts(request, route, common).into_iter().find_map(|draft| {
            let text = Draft { counter, ..draft }.write(self.syntax)?;
            let spec = parse(&text, self.syntax).single().ok()?;
            let (back, _) = spec.lookup(self.pmu, self.table).ok()?;
            (spec.builtin(self.table).is_none() && counts_the_same(&back, request)).then_some(text)
        })?;
        if let Some(counter) = counter.filter(|_| self.syntax == Syntax::Likwid) {
            *taken = taken.with(counter);
        }
        Some(text)
    }

    /// The string for an event outside the table, or `None` if the dialect's own tool has none.
    pub fn builtin(&self, event: Builtin, modifiers: &Modifiers) -> Option<String> {
        let known = match (self.syntax, event) {
            (Syntax::Perf | Syntax::Pfm, _) => true,
            (Syntax::Likwid, Builtin::FreeRunning(_)) => true,
            (Syntax::Pmcstat, _) => pmcstat::knows(event),
            _ => false,
        };
        let name = event.to_string();
        let modifiers = self.common(modifiers, modifiers.privilege().unwrap_or_default());
        let draft = Draft { is_builtin: true, ..Draft::new(&name, modifiers) };
        let text = known.then_some(draft)?.write(self.syntax)?;
        let back = parse(&text, self.syntax).single().ok()?.builtin(self.table);
        (back == Some(event)).then_some(text)
    }

    /// Tools that only count, or take the period from a flag, have no place for it in the string.
    fn has_period(&self) -> bool {
        matches!(self.syntax, Syntax::Perf | Syntax::Pfm | Syntax::Operf)
    }

    fn common(&self, modifiers: &Modifiers, privilege: Privilege) -> Modifiers {
        let mut common = *modifiers;
        // PAPI's own default is the user alone, so libpfm's strings always name their levels.
        let implied = privilege == Privilege::default() && self.syntax != Syntax::Pfm;
        common.set_privilege(if implied { Privilege::empty() } else { privilege });
        if !self.has_period() {
            common.take(Key::Period);
        }
        common
    }

    /// The likely spellings, the best first.
    fn drafts(&self, request: &Request, route: &Route, common: Modifiers) -> Vec<Draft<'t>> {
        let draft = |row: &Event<'t>, masks: Vec<&'t str>, base: Selection| {
            let event = stem(row.name);
            let mut draft = Draft { masks, ..Draft::new(event, common) };
            apply::difference(base, request, self.pmu.family, &mut draft.modifiers);
            let suggested = if row.default_period == 0 { USUAL_PERIOD } else { row.default_period };
            draft.usual_period = suggested.max(row.minimum_period).into();
            draft.has_letter_masks =
                ["e", "i"].iter().any(|mask| self.table.find_mask(event, mask).is_some());
            draft
        };
        let rows: Vec<_> = self.table.by_code(route.code).collect();
        let same_mask =
            |row: &Event<'_>| row.selection.routes.iter().any(|r| r.unit_mask == route.unit_mask);
        let mut named: Vec<_> = (rows.iter().filter(|(_, row)| same_mask(row)))
            .map(|(id, row)| (*id, row, draft(row, Vec::from_iter(mask_of(row)), row.selection)))
            .collect();
        // libpfm has names of its own for AMD's events, and mostly keeps Intel's.
        let wants_alias = self.syntax == Syntax::Pfm && self.pmu.family == Family::Amd;
        named.order_by_key(|(id, row, draft)| {
            let foreign = row.flags.contains(EventFlags::ALIAS) != wants_alias;
            let moved = row.selection.routes.counters().fixed() != route.counters.fixed();
            let (withdrawn, other) =
                (row.flags.contains(EventFlags::DEPRECATED), Some(*id) != request.event);
            (
                row.selection.extra != request.selection.extra,
                foreign,
                draft.modifiers.len(),
                moved,
                withdrawn && other,
                other,
            )
        });
        let (exact, adjusted): (Vec<_>, Vec<_>) = named
            .into_iter()
            .partition(|(_, row, _)| row.selection.extra == request.selection.extra);
        let mut drafts: Vec<_> = exact.into_iter().map(|(.., draft)| draft).collect();

        let own =
            request.event.and_then(|id| self.table.get(id)).or(rows.first().map(|&(_, row)| row));
        let mut plain = request.selection;
        (plain.filter, plain.tagging) = Default::default();
        let numbered = own
            .map(|own| Draft { number: Some(route.unit_mask), ..draft(&own, Vec::new(), plain) });
        let summed = own.and_then(|own| {
            let ids = self.masks_within(stem(own.name), request);
            let (_, sum) = combine::masks(self.table, &ids, Word::whole("")).ok()?;
            let names = ids.iter().filter_map(|&id| mask_of(&self.table.get(id)?)).collect();
            Some(draft(&own, names, sum.selection))
        });
        // perf itself takes `umask=` and `offcore_rsp=`, but not a list of masks.
        let adjusted = adjusted.into_iter().map(|(.., draft)| draft).take(8);
        if self.syntax == Syntax::Perf {
            drafts.extend(adjusted.chain(numbered).chain(summed));
        } else {
            drafts.extend(summed.into_iter().chain(adjusted).chain(numbered));
        }
        if self.syntax == Syntax::Likwid {
            let mut raw = Draft::new(likwid::RAW, common);
            apply::difference(plain, request, self.pmu.family, &mut raw.modifiers);
            if !route.counters.general().is_empty() {
                raw.modifiers.set(Key::Code, route.code);
                raw.modifiers.set(Key::UnitMask, route.unit_mask.into());
            }
            drafts.push(raw);
        }
        drafts
    }

    /// Masks of `event` that add up to as much of the request as they can, and to no more.
    fn masks_within(&self, event: &str, request: &Request) -> Vec<EventId> {
        let bits = |selection: &Selection| {
            let (route, tagging) =
                (selection.routes.first().copied().unwrap_or_default(), selection.tagging);
            let replay = u64::from(tagging.pebs_enable) << 32 | u64::from(tagging.pebs_matrix_vert);
            [
                u64::from(route.unit_mask) << 8 | u64::from(tagging.tags),
                selection.extra.unwrap_or(0),
                replay,
            ]
        };
        let excess = |bits: [u64; 3], over: [u64; 3]| {
            (0..3).map(|n| (bits[n] & !over[n]).count_ones()).sum::<u32>()
        };
        let wanted = bits(&request.selection);
        let mut chosen = Vec::new();
        let mut sum = [0; 3];
        // Adding a mask can displace a default, so each is judged by the sum that it leads to.
        loop {
            let trials = self.table.masks(event).filter(|(id, row)| {
                !chosen.contains(id)
                    && [Default::default(), request.selection.filter]
                        .contains(&row.selection.filter)
            });
            let trials = trials.filter_map(|(id, _)| {
                let ids = [chosen.as_slice(), &[id]].concat();
                Some((
                    id,
                    bits(&combine::masks(self.table, &ids, Word::whole("")).ok()?.1.selection),
                ))
            });
            let distance = |bits| excess(bits, wanted) + excess(wanted, bits);
            let best =
                trials.min_by_key(|&(_, bits)| (bits == sum, excess(bits, wanted), distance(bits)));
            match best.filter(|&(_, bits)| {
                chosen.is_empty() || bits != sum && excess(bits, wanted) <= excess(sum, wanted)
            }) {
                Some((id, bits)) if chosen.len() < 16 => {
                    chosen.push(id);
                    sum = bits;
                }
                _ => return chosen,
            }
            if sum == wanted {
                return chosen;
            }
        }
    }
}

fn mask_of<'t>(row: &Event<'t>) -> Option<&'t str> {
    row.name.split_once('.').map(|(_, mask)| mask)
}

/// Whether two requests differ at most in their counters and sampling period.
fn counts_the_same(one: &Request, other: &Request) -> bool {
    let essence = |request: &Request| {
        let selection = &request.selection;
        let route = selection.routes.first().map(|route| (route.code, route.unit_mask));
        let fields = (selection.filter, selection.extra.unwrap_or(0), selection.tagging);
        (route, fields, request.privilege, request.virtualization, request.netburst)
    };
    // The Pentium 4's events share codes, and are told apart by their ESCRs.
    let registers =
        |request: &Request| request.selection.routes.first().and_then(|route| route.register);
    let same_register = registers(one).zip(registers(other)).is_none_or(|(_, wanted)| {
        one.selection.routes.iter().any(|route| route.register == Some(wanted))
    });
    essence(one) == essence(other) && same_register
}
