//! LIKWID's event tables. Each `UMASK_` line is an event, with the code and counters of the
//! `EVENT_` line above it.

use std::sync::Arc;

use pmukit_core::{Counter, CounterSet, EventFlags, Filter, RegisterAddress, Route, Selection};

use super::json_event::{OFFCORE_REGISTERS, fixed_route};
use super::reader::{Radix, Reader, count_distinct, first_word};
use super::source::Source;
use super::{Architecture, EventRecord, Format, LoadError, UncoreEvent};

const LOAD_LATENCY: (u64, RegisterAddress) = (0xcd, RegisterAddress(0x3f6));
const FRONT_END: (u64, RegisterAddress) = (0xc6, RegisterAddress(0x3f7));
/// In place of a bit's position: options give the response register's value.
const GIVEN_BY_OPTIONS: u64 = 0xff;

/// Whether `line` starts an event table.
pub(super) fn recognizes(line: &str) -> bool {
    ["EVENT_", "UMASK_", "OPTIONS_", "DEFAULT_OPTIONS_"].iter().any(|start| line.starts_with(start))
}

/// What an `EVENT_` line says.
#[derive(Clone, Copy)]
enum Home<'a> {
    Core(Route),
    Unit(&'a str),
    /// The line has a fault, which has been reported.
    Faulty,
}

/// The latest `DEFAULT_OPTIONS_` line.
struct Defaults<'a> {
    name: &'a str,
    filter: Filter,
    /// An option that has no meaning here for a core event.
    foreign: Option<&'a str>,
    /// What MATCH0 and MATCH1 put in an offcore event's response register.
    response: u64,
    used: bool,
}

struct Parser<'a, 'r> {
    reader: &'r mut Reader,
    source: &'a Arc<Source>,
    home: Option<Home<'a>>,
    defaults: Option<Defaults<'a>>,
}

pub(super) fn read(reader: &mut Reader, source: &Arc<Source>) -> Result<Format, LoadError> {
    let mut parser = Parser { reader, source, home: None, defaults: None };
    let (mut events, mut names) = (0, Vec::new());
    for line in source.lines() {
        let (word, rest) = first_word(line.split('#').next().unwrap_or(line));
        if word.starts_with("EVENT_") {
            events += 1;
            parser.home = Some(parser.event(line, rest).unwrap_or(Home::Faulty));
        } else if let Some(name) = word.strip_prefix("UMASK_") {
            names.push(name);
            if let Some(Home::Unit(unit)) = parser.home {
                parser.reader.spend(&source.path, unit.len())?;
            }
            parser.mask(name, rest);
        } else if let Some(name) = word.strip_prefix("DEFAULT_OPTIONS_") {
            parser.retire_defaults();
            parser.defaults = Some(parser.default_options(name, rest));
        } else if matches!(rest.split_whitespace().collect::<Vec<_>>()[..], [code, _] if code.starts_with("0x"))
        {
            // Under the previous event's code, the masks below would count something else.
            parser.home = Some(Home::Faulty);
            let message = "this looks like an event without `EVENT_`, so its masks are left out";
            parser.reader.warn(source.locate(word), message);
        } else if !word.starts_with("OPTIONS_") {
            let message =
                "this line is ignored: expected EVENT_, UMASK_, OPTIONS_ or DEFAULT_OPTIONS_";
            parser.reader.warn(source.locate(word), message);
        }
    }
    parser.retire_defaults();
    let counts = &mut reader.document.counts;
    (counts.events, counts.unit_masks) = (Some(events), Some(names.len()));
    counts.distinct_names = count_distinct(names);
    Ok(Format::LikwidEvents)
}

impl<'a> Parser<'a, '_> {
    fn hex<T: TryFrom<u64>>(&mut self, word: &str) -> Option<T> {
        self.reader.number(self.source.locate(word), Radix::Hex)
    }

    fn event(&mut self, line: &str, rest: &'a str) -> Option<Home<'a>> {
        let (code, counters) = first_word(rest);
        if counters.is_empty() {
            self.reader.error(self.source.locate(line), "expected a name, a code and counters");
            return None;
        }
        let code = self.hex(code)?;
        let numbered = |name: &str, stem| name.trim().strip_prefix(stem)?.parse::<u8>().ok();
        let architecture = &mut self.reader.document.architecture;
        // On AMD's processors FIXC1 and FIXC2 are APERF and MPERF, and there they have codes.
        match numbered(counters, "FIXC").and_then(Counter::fixed) {
            Some(fixed) if code == 0 => {
                *architecture = Some(Architecture::Intel);
                return Some(Home::Core(fixed_route(fixed)));
            }
            Some(_) => *architecture = Some(Architecture::Amd),
            None => {}
        }
        let general = |name: &str| match name.trim() {
            "PMC" => Some(CounterSet::ANY_GENERAL),
            _ => numbered(name, "PMC").and_then(Counter::general).map(CounterSet::from),
        };
        Some(match counters.split('|').filter_map(general).reduce(|all, more| all | more) {
            Some(counters) => Home::Core(Route { counters, ..Route::new(code, 0) }),
            None => Home::Unit(counters.split('|').next()?),
        })
    }

    fn default_options(&mut self, name: &'a str, list: &'a str) -> Defaults<'a> {
        let mut defaults =
            Defaults { name, filter: Filter::default(), foreign: None, response: 0, used: false };
        for option in list.split(',').map(str::trim).filter(|option| !option.is_empty()) {
            let (key, digits) = option.split_once('=').unwrap_or((option, "1"));
            let value = Radix::Prefixed.parse(digits.trim());
            let filter = &mut defaults.filter;
            match (key.trim().strip_prefix("EVENT_OPTION_"), value) {
                (Some("THRESHOLD"), Some(value @ 0..=0xff)) => filter.threshold = value as u8,
                (Some("EDGE"), Some(value)) => filter.edge = value != 0,
                (Some("INVERT"), Some(value)) => filter.invert = value != 0,
                (Some("ANYTHREAD"), Some(value)) => filter.any_thread = value != 0,
                (Some("MATCH0"), Some(value)) => defaults.response |= value,
                (Some("MATCH1"), Some(value)) => defaults.response |= value << 16,
                _ => defaults.foreign = Some(option),
            }
        }
        defaults
    }

    fn retire_defaults(&mut self) {
        if let Some(Defaults { name, used: false, .. }) = self.defaults.take() {
            let message = "no mask below has this in its name, so these options are never used";
            self.reader.warn(self.source.locate(name), message);
        }
    }

    fn mask(&mut self, name: &'a str, rest: &str) -> Option<()> {
        let location = self.source.locate(name);
        let numbers: Vec<Option<u64>> =
            rest.split_whitespace().map(|word| self.hex(word)).collect();
        let numbers: Vec<u64> = numbers.into_iter().collect::<Option<_>>()?;
        // LIKWID applies the options to every later mask whose name contains theirs.
        let applies = |defaults: &&mut Defaults| name.contains(defaults.name);
        let defaults = self.defaults.as_mut().filter(applies).map(|defaults| {
            defaults.used = true;
            (defaults.filter, defaults.foreign, defaults.response)
        });
        let (filter, foreign, response) = defaults.unwrap_or_default();
        let route = match self.home {
            _ if name.is_empty() || !matches!(numbers.len(), 1 | 3) => {
                self.reader.error(location, "expected a name, and then one number or three");
                return None;
            }
            None => {
                self.reader.error(location, "an EVENT_ line must come before any mask");
                return None;
            }
            Some(Home::Faulty) => return None,
            Some(Home::Unit(unit)) => {
                let (name, unit, summary) = (name.into(), unit.into(), String::new());
                self.reader.document.uncore_events.push(UncoreEvent {
                    name,
                    unit,
                    summary,
                    location,
                });
                return None;
            }
            Some(Home::Core(route)) => route,
        };
        let selection =
            select(name, route, &numbers, filter, response).filter(|_| foreign.is_none());
        let Some(selection) = selection else {
            let message = "the core's registers cannot hold these numbers or options, so the event is left out";
            self.reader.document.left_out.push(location.narrow(name));
            self.reader.warn(location, message);
            return None;
        };
        let mut record = EventRecord::new(name, selection, location);
        let needs_value = selection.routes[0].register.is_some() && selection.extra.is_none();
        record.flags.set(EventFlags::NEEDS_MASK, needs_value);
        self.reader.document.events.push(record);
        Some(())
    }
}

/// Applies a mask's numbers. What the second and third mean depends on the event.
fn select(
    name: &str,
    route: Route,
    numbers: &[u64],
    filter: Filter,
    response: u64,
) -> Option<Selection> {
    let mut selection = Selection::from(route);
    selection.filter = filter;
    let route = &mut selection.routes[0];
    if route.counters.fixed().is_empty() {
        route.unit_mask = u16::try_from(*numbers.first()?).ok()?.into();
    }
    let offcore =
        name.strip_prefix("OFFCORE_RESPONSE_").and_then(|rest| rest.get(..1)?.parse().ok());
    if let Some(&register) = offcore.and_then(|number: usize| OFFCORE_REGISTERS.get(number)) {
        route.register = Some(RegisterAddress(register));
        let bit = |position: &u64| 1u64.checked_shl((*position).try_into().ok()?);
        let mut positions = numbers[1..].iter().filter(|&&position| position != GIVEN_BY_OPTIONS);
        let value = positions.try_fold(response, |value, position| Some(value | bit(position)?))?;
        selection.extra = Some(value).filter(|&value| value != 0);
        return Some(selection);
    }
    let has_register = [LOAD_LATENCY, FRONT_END].into_iter().find(|(code, _)| *code == route.code);
    match (numbers, has_register) {
        _ if response != 0 => return None,
        (&[_, 0, value], Some((_, register))) if value != 0 => {
            (route.register, selection.extra) = (Some(register), Some(value));
        }
        // Bits 23:16 of the event select register, and then its counter mask.
        (&[_, bits, threshold], _) => {
            selection.filter.edge |= bits & 0x04 != 0;
            selection.filter.any_thread |= bits & 0x20 != 0;
            selection.filter.invert |= bits & 0x80 != 0;
            selection.filter.threshold |= u8::try_from(threshold).ok()?;
        }
        _ => {}
    }
    Some(selection)
}
