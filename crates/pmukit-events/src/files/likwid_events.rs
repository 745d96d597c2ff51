//! LIKWID's event tables. Each `UMASK_` line is an event, with the code and counters of the
//! `EVENT_` line above it.

use std::collections::HashMap;
use std::sync::Arc;

use pmukit_core::{Counter, CounterSet, EventFlags, Filter, RegisterAddress, Route, Selection};

use super::detect::TELLING_LINES;
use super::json_event::{OFFCORE_REGISTERS, fixed_route};
use super::likwid_power::Layout;
use super::reader::{Radix, Reader, after_prefix, count_distinct, file_name, first_word};
use super::source::Source;
use super::{Architecture, Diagnostic, EventRecord, Format, LoadError, Severity, UncoreEvent};

const LOAD_LATENCY: (u64, RegisterAddress) = (0xcd, RegisterAddress(0x3f6));
const FRONT_END: (u64, RegisterAddress) = (0xc6, RegisterAddress(0x3f7));
/// In place of a bit's position: options give the response register's value.
const GIVEN_BY_OPTIONS: u64 = 0xff;

/// Whether `line` starts an event table.
pub(super) fn recognizes(line: &str) -> bool {
    ["EVENT_", "UMASK_", "OPTIONS_", "DEFAULT_OPTIONS_"]
        .iter()
        .any(|start| after_prefix(line, start).is_some())
}

/// What an `EVENT_` line says.
enum Home<'a> {
    Core(Route),
    Unit(&'a str),
    /// The line has this fault. Under the previous event's code, its masks would count something else.
    Faulty(Option<Diagnostic>),
}

/// The latest `DEFAULT_OPTIONS_` line.
#[derive(Default)]
struct Defaults<'a> {
    name: &'a str,
    filter: Filter,
    /// An option that has no meaning here for a core event.
    foreign: Option<&'a str>,
    /// What MATCH0 and MATCH1 put in an offcore event's response register.
    response: u64,
    used: bool,
    /// The position among the events of the mask on the next line.
    next_event: Option<usize>,
}

struct Parser<'a, 'r> {
    reader: &'r mut Reader,
    source: &'a Arc<Source>,
    home: Option<Home<'a>>,
    defaults: Option<Defaults<'a>>,
    /// The options on the previous line are for the mask on this one.
    follows_options: bool,
    power: Option<Layout>,
    /// Events that have missed their options: their positions, and the faults.
    spoilt: HashMap<usize, Diagnostic>,
}

pub(super) fn read(reader: &mut Reader, source: &Arc<Source>) -> Result<Format, LoadError> {
    let heading = source.text.lines().take(TELLING_LINES);
    let stated =
        heading.filter_map(|line| line.split_once("Filename:")).next().map(|it| it.1.trim());
    reader.document.stated_name = stated.map(String::from);
    let power = stated.into_iter().chain([file_name(&source.path)]).find_map(Layout::of_file);
    let (home, defaults, spoilt) = Default::default();
    let mut parser =
        Parser { reader, source, home, defaults, follows_options: false, power, spoilt };
    let (mut events, mut names) = (0, Vec::new());
    // A misspelt line of options, which keeps the next mask out.
    let mut lost_options = None;
    for line in source.lines() {
        parser.reader.begin();
        let (word, rest) = first_word(line.split('#').next().unwrap_or(line));
        if let Some(name) = after_prefix(word, "EVENT_") {
            events += 1;
            let home = parser.event(line, name, rest);
            parser.home = Some(home.unwrap_or_else(|| Home::Faulty(parser.reader.obstacle.take())));
            parser.follows_options = false;
        } else if let Some(name) = after_prefix(word, "UMASK_") {
            names.push(name);
            parser.reader.obstacle = lost_options.take();
            parser.mask(name, rest)?;
        } else if let Some(name) = after_prefix(word, "DEFAULT_OPTIONS_") {
            parser.retire_defaults();
            parser.defaults = Some(default_options(name, rest));
            parser.follows_options = true;
        } else if matches!(rest.split_whitespace().collect::<Vec<_>>()[..], [code, _] if code.starts_with("0x"))
        {
            let why = "this looks like an event without `EVENT_`";
            parser.reader.leave_out(Severity::Warning, source.locate(word), why);
            parser.home = Some(Home::Faulty(parser.reader.obstacle.take()));
        } else if rest.contains('=') && after_prefix(word, "OPTIONS_").is_none() {
            let why = "the next mask seems to have options without `DEFAULT_OPTIONS_`";
            parser.reader.leave_out(Severity::Warning, source.locate(word), why);
            lost_options = parser.reader.obstacle.take();
        } else if after_prefix(word, "OPTIONS_").is_none() {
            let message =
                "this line is ignored: expected EVENT_, UMASK_, OPTIONS_ or DEFAULT_OPTIONS_";
            parser.reader.warn(source.locate(word), message);
        }
    }
    parser.retire_defaults();
    let mut spoilt = parser.spoilt;
    for (position, event) in std::mem::take(&mut reader.document.events).into_iter().enumerate() {
        reader.begin();
        reader.obstacle = spoilt.remove(&position);
        reader.end_event(event.location.clone(), Some(event));
    }
    let counts = &mut reader.document.counts;
    (counts.events, counts.unit_masks) = (Some(events), Some(names.len()));
    counts.distinct_names = count_distinct(names);
    Ok(Format::LikwidEvents)
}

impl<'a> Parser<'a, '_> {
    fn hex<T: TryFrom<u64>>(&mut self, word: &str) -> Option<T> {
        self.reader.number(self.source.locate(word), Radix::Hex)
    }

    fn event(&mut self, line: &str, name: &str, rest: &'a str) -> Option<Home<'a>> {
        let (code, counters) = first_word(rest);
        if counters.is_empty() {
            let why = "this event lacks a code or counters";
            self.reader.leave_out(Severity::Warning, self.source.locate(line), why);
            return None;
        }
        let code = self.hex(code)?;
        let numbered = |name: &str, stem| after_prefix(name.trim(), stem)?.parse::<u8>().ok();
        let architecture = &mut self.reader.document.architecture;
        if self.power.is_some() || name.starts_with("PM_") && counters.starts_with("PMC") {
            self.power.get_or_insert(Layout::Unknown);
            *architecture = Some(Architecture::Power);
        }
        // On AMD's processors FIXC1 and FIXC2 are APERF and MPERF, and there they have codes.
        match numbered(counters, "FIXC").and_then(Counter::fixed) {
            Some(fixed) if code == 0 => {
                *architecture = Some(Architecture::Intel);
                return Some(Home::Core(fixed_route(fixed)));
            }
            Some(_) => *architecture = Some(Architecture::Amd),
            None => {}
        }
        let general = |name: &str| match after_prefix(name.trim(), "PMC")? {
            "" => Some(CounterSet::ANY_GENERAL),
            _ => numbered(name, "PMC").and_then(Counter::general).map(CounterSet::from),
        };
        Some(match counters.split('|').filter_map(general).reduce(|all, more| all | more) {
            Some(counters) => Home::Core(Route { counters, ..Route::new(code, 0) }),
            None => Home::Unit(counters.split('|').next()?),
        })
    }

    fn retire_defaults(&mut self) {
        let Some(Defaults { name, used: false, next_event, .. }) = self.defaults.take() else {
            return;
        };
        let place = self.source.locate(name);
        let Some(position) = next_event else {
            let message = "no mask below has this in its name, so these options are never used";
            return self.reader.warn(place, message);
        };
        self.reader.begin();
        let why = "the next mask lacks this in its name, and would count without these options";
        self.reader.leave_out(Severity::Warning, place, why);
        self.spoilt.extend(self.reader.obstacle.take().map(|fault| (position, fault)));
    }

    fn mask(&mut self, name: &'a str, rest: &str) -> Result<(), LoadError> {
        let location = self.source.locate(name);
        let numbers: Vec<u64> = rest.split_whitespace().filter_map(|word| self.hex(word)).collect();
        let follows_options = std::mem::take(&mut self.follows_options);
        // LIKWID applies the options to every later mask whose name contains theirs.
        let applies = |defaults: &&mut Defaults| {
            defaults.name.len() <= name.len()
                && name.to_ascii_uppercase().contains(&defaults.name.to_ascii_uppercase())
        };
        let options = self.defaults.as_mut().filter(applies).map(|defaults| {
            defaults.used = true;
            (defaults.filter, defaults.foreign.is_some(), defaults.response)
        });
        let mut record = None;
        match &self.home {
            None => self.reader.error(location.clone(), "an EVENT_ line must come before any mask"),
            Some(Home::Faulty(fault)) => self.reader.obstacle.clone_from(fault),
            &Some(Home::Unit(unit)) => {
                self.reader.spend(&self.source.path, unit.len())?;
                let (name, unit, summary) = (name.into(), unit.into(), String::new());
                let event = UncoreEvent { name, unit, summary, location };
                self.reader.document.uncore_events.push(event);
                return Ok(());
            }
            Some(Home::Core(_)) if self.reader.obstacle.is_some() => {}
            &Some(Home::Core(route)) => {
                record = self.core_event(name, route, &numbers, options.unwrap_or_default());
            }
        }
        let position = self.reader.document.events.len();
        self.reader.end_event(location, record);
        if let Some(defaults) = self.defaults.as_mut().filter(|_| follows_options) {
            defaults.next_event =
                (self.reader.document.events.len() > position).then_some(position);
        }
        Ok(())
    }

    fn core_event(
        &mut self,
        name: &str,
        route: Route,
        numbers: &[u64],
        (filter, has_foreign_option, response): (Filter, bool, u64),
    ) -> Option<EventRecord> {
        let location = self.source.locate(name);
        let used = &numbers[..numbers.len().min(if numbers.len() < 3 { 1 } else { 3 })];
        if used.len() < numbers.len() {
            let message =
                format!("a mask has one number or three; LIKWID reads {} here", used.len());
            self.reader.warn(location.clone(), message);
        }
        const UNFIT: &str = "the core's registers cannot hold this event's numbers or options";
        let selection = match self.power {
            _ if name.is_empty() || used.is_empty() => Err("this mask lacks a name or a number"),
            _ if has_foreign_option => Err(UNFIT),
            Some(_) if filter != Filter::default() || response != 0 => Err(UNFIT),
            Some(layout) => layout.select(route, used),
            None => select(name, route, used, filter, response).ok_or(UNFIT),
        };
        let selection = selection
            .map_err(|why| self.reader.leave_out(Severity::Warning, location.clone(), why))
            .ok()?;
        let mut record = EventRecord::new(name, selection, location);
        let needs_value = selection.routes[0].register.is_some() && selection.extra.is_none();
        record.flags.set(EventFlags::NEEDS_MASK, needs_value);
        Some(record)
    }
}

fn default_options<'a>(name: &'a str, list: &'a str) -> Defaults<'a> {
    let mut defaults = Defaults { name, ..Defaults::default() };
    for option in list.split(',').map(str::trim).filter(|option| !option.is_empty()) {
        let (key, digits) = option.split_once('=').unwrap_or((option, "1"));
        let value = Radix::Prefixed.parse(digits.trim());
        let filter = &mut defaults.filter;
        match (key.trim().to_ascii_uppercase().strip_prefix("EVENT_OPTION_"), value) {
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
