//! A register's value to its fields, and to the events that it selects.

use alloc::format;

use pmukit_core::{Counter, CounterSet, Decoded, Field, Register, Request, Route, Selection};

use crate::catalogue::Contents;
use crate::extra;
use crate::intel::{self, FIXED_CONTROL_STRIDE};
use crate::netburst::NetBurst;
use crate::pentium::{self, Pentium};
use crate::pmu::{Scheme, X86Pmu};
use crate::registers::{
    AmdEventSelect, Cccr, Cesr, Escr, EventSelect, FixedControl, IntelEventSelect, ReplayEnable,
    ReplayMatrix,
};

type Layout = [(Field, &'static str)];

/// For each number, the names of one counter's fields in a register that counters share.
macro_rules! numbered_names {
    ($prefix:literal, [$($number:literal)*], $suffixes:tt) => {
        [$(numbered_names!(@one $prefix, $number, $suffixes)),*]
    };
    (@one $prefix:literal, $number:literal, [$($suffix:literal)*]) => {
        [$(concat!($prefix, $number, "_", $suffix)),*]
    };
}

const FIXED_NAMES: [[&str; 5]; 8] =
    numbered_names!("fixed", [0 1 2 3 4 5 6 7], ["os" "usr" "any" "int" "adaptive"]);
const CESR_NAMES: [[&str; 6]; 2] =
    numbered_names!("ctr", [0 1], ["event" "os" "usr" "clocks" "pc" "event_high"]);

const METRICS_BIT: Field = Field::bit("metrics", 48);
const STATUS: &Layout = &[
    (Field::bit("lbr_frozen", 58), "the branch records are frozen"),
    (Field::bit("counters_frozen", 59), "the counters are frozen"),
    (Field::bit("uncore", 61), "an uncore counter overflowed"),
    (Field::bit("pebs_buffer", 62), "the PEBS buffer reached its threshold"),
    (Field::bit("changed", 63), "the PMU's condition changed"),
];
const CAPABILITIES: &Layout = &[
    (Field::bit("fw_write", 13), "general counters take full-width writes"),
    (Field::bit("perf_metrics", 15), "IA32_PERF_METRICS exists"),
];
const MISC_ENABLE: &Layout = &[(Field::bit("perfmon", 7), "performance counters are available")];
const ENERGY_UNITS: &Layout = &[(Field::bits("energy_unit", 12, 8), "a count is 2^-n joules")];
const ENERGY: &Layout = &[(Field::bits("energy", 31, 0), "energy used, in the RAPL unit")];
const METRICS: &Layout = &[
    (Field::bits("retiring", 7, 0), "255ths of the slots that retired"),
    (Field::bits("bad_speculation", 15, 8), "255ths lost to bad speculation"),
    (Field::bits("frontend_bound", 23, 16), "255ths that waited for the front end"),
    (Field::bits("backend_bound", 31, 24), "255ths that waited for the back end"),
    (Field::bits("heavy_operations", 39, 32), "255ths that retired heavy operations"),
    (Field::bits("branch_mispredicts", 47, 40), "255ths lost to mispredicted branches"),
    (Field::bits("fetch_latency", 55, 48), "255ths that waited for a fetch"),
    (Field::bits("memory_bound", 63, 56), "255ths that waited for memory"),
];
const LATENCY: &Layout = &[(Field::bits("ldlat", 15, 0), "count the loads slower than this")];
const FRONT_END: &Layout = &[
    (Field::bits("event", 7, 0), "which front-end event"),
    (Field::bits("bubble_length", 19, 8), "the least number of cycles that a stall lasts"),
    (Field::bits("bubble_width", 22, 20), "the least number of slots that it leaves empty"),
];
const RESPONSE: &Layout = &[
    (Field::bits("request", 15, 0), "which kinds of request"),
    (Field::bits("response", 63, 16), "which suppliers and snoop results"),
];

impl X86Pmu {
    /// Takes `value` apart as the contents of `register`. A register that this PMU lacks has no
    /// fields, and bits that this processor lacks belong to none.
    pub fn decode(&self, register: Register, value: u64) -> Decoded {
        let mut decoded = Decoded::new(register, value);
        let mut catalogue = self.catalogue().into_iter();
        let Some((_, contents)) =
            catalogue.find(|(known, _)| known.address() == register.address())
        else {
            return decoded;
        };
        let out = &mut decoded;
        match (contents, self.scheme) {
            (Contents::Selector(counter), _) => self.decode_selector(out, counter),
            (Contents::PentiumSelectors(pentium), _) => decode_pentium(out, pentium),
            (Contents::Count(counter), _) => {
                let field = Field::bits("count", self.width(counter).bits() - 1, 0);
                out.add_field(field, format!("the count of {counter}"));
            }
            (Contents::FixedControl, _) => self.decode_fixed_control(out),
            (Contents::CounterBits(meaning), _) => self.decode_counter_bits(out, meaning),
            (Contents::StatusBits(meaning), _) => {
                self.decode_counter_bits(out, meaning);
                add_fields(out, STATUS);
            }
            (Contents::Extra, Scheme::Intel(intel)) => decode_extra(out, intel),
            (Contents::Escr, Scheme::NetBurst(netburst)) => decode_escr(out, netburst),
            (Contents::Cccr(counter), Scheme::NetBurst(netburst)) => {
                decode_cccr(out, netburst, counter);
            }
            (Contents::Extra | Contents::Escr | Contents::Cccr(_), _) => {}
            (Contents::ReplayEnable, _) => add_fields(out, ReplayEnable::LAYOUT),
            (Contents::ReplayMatrix, _) => add_fields(out, ReplayMatrix::LAYOUT),
            (Contents::Capabilities, _) => add_fields(out, CAPABILITIES),
            (Contents::Metrics, _) => add_fields(out, METRICS),
            (Contents::MiscEnable, _) => add_fields(out, MISC_ENABLE),
            (Contents::EnergyUnits, _) => add_fields(out, ENERGY_UNITS),
            (Contents::Energy, _) => add_fields(out, ENERGY),
            (Contents::Cycles(meaning), _) => out.add_field(Field::bits("count", 63, 0), meaning),
        }
        decoded
    }

    fn decode_selector(&self, decoded: &mut Decoded, counter: Counter) {
        let Some(mut format) = self.selector_format() else { return };
        if matches!(self.scheme, Scheme::Intel(intel) if intel.version == 0 && counter.number() == 1)
        {
            format.valid_bits &= !EventSelect::ENABLE.mask();
        }
        let upper = if format.amd { AmdEventSelect::LAYOUT } else { IntelEventSelect::LAYOUT };
        for &(field, meaning) in EventSelect::LAYOUT.iter().chain(upper) {
            if format.has(field) {
                decoded.add_field(field, meaning);
            }
        }
        let request = format.request(EventSelect(decoded.value));
        if selects_an_event(&request) {
            decoded.add_event(Some(counter), request);
        }
    }

    fn decode_fixed_control(&self, decoded: &mut Decoded) {
        let has = |field| self.selector_format().is_some_and(|format| format.has(field));
        for counter in self.every_counter().fixed().iter() {
            let shift = FIXED_CONTROL_STRIDE * counter.number();
            let names = FIXED_NAMES.get(usize::from(counter.number())).into_iter().flatten();
            for (&(field, meaning), name) in FixedControl::LAYOUT.iter().zip(names) {
                let exists = match field {
                    FixedControl::ANY_THREAD => has(EventSelect::ANY_THREAD),
                    FixedControl::ADAPTIVE_PEBS => has(IntelEventSelect::ADAPTIVE_PEBS),
                    _ => true,
                };
                if exists {
                    decoded.add_field(moved(field, name, shift), meaning);
                }
            }
            let request = intel::fixed_request(counter, FixedControl(decoded.value >> shift));
            if !request.privilege.is_empty() {
                decoded.add_event(Some(counter), request);
            }
        }
    }

    fn decode_counter_bits(&self, decoded: &mut Decoded, meaning: &str) {
        let counters = self.every_counter();
        let set = CounterSet::from_bits(decoded.value);
        for (name, kind) in [("general", counters.general()), ("fixed", counters.fixed())] {
            if let (Some(first), Some(last)) = (kind.iter().next(), kind.iter().last()) {
                let field = Field::bits(name, last.bit(), first.bit());
                decoded.add_field(field, format!("{meaning}: {}", set & kind));
            }
        }
        if intel::has_metrics(counters) {
            decoded.add_field(METRICS_BIT, format!("IA32_PERF_METRICS: {meaning}"));
        }
    }
}

/// Event 0 with mask 0 is a real event on some processors, so the privilege bits decide for it.
pub(crate) fn selects_an_event(request: &Request) -> bool {
    let nonzero = |route: &Route| route.code != 0 || route.unit_mask != 0;
    !request.privilege.is_empty() || request.selection.routes.iter().any(nonzero)
}

fn add_fields(decoded: &mut Decoded, layout: &Layout) {
    for &(field, meaning) in layout {
        decoded.add_field(field, meaning);
    }
}

fn moved(field: Field, name: &'static str, shift: u8) -> Field {
    Field::bits(name, field.high() + shift, field.low() + shift)
}

fn decode_pentium(decoded: &mut Decoded, pentium: Pentium) {
    const EVENT: &str = "which event";
    let layout: &Layout = match pentium {
        Pentium::WinChip => &[(pentium::WINCHIP_EVENT, EVENT)],
        Pentium::ViaC3 => &[(pentium::C3_EVENT, EVENT)],
        _ => Cesr::LAYOUT,
    };
    let cyrix =
        (pentium == Pentium::Cyrix).then_some((pentium::CYRIX_EVENT_HIGH, "the event's bit 6"));
    for counter in pentium.counters().iter() {
        let (_, shift) = pentium.selector(counter.number());
        let names = CESR_NAMES[usize::from(counter.number())];
        for (&(field, meaning), name) in layout.iter().chain(&cyrix).zip(names) {
            decoded.add_field(moved(field, name, shift), meaning);
        }
        let request = pentium.request(Cesr(decoded.value >> shift));
        if selects_an_event(&request) {
            decoded.add_event(Some(counter), request);
        }
    }
}

fn decode_extra(decoded: &mut Decoded, intel: intel::Intel) {
    let (register, value) = (decoded.register, decoded.value);
    let layout = match register {
        extra::LATENCY => LATENCY,
        extra::FRONT_END => FRONT_END,
        _ => RESPONSE,
    };
    add_fields(decoded, layout);
    for event in extra::events(intel.core) {
        if event.register == register && value != 0 && value & !event.valid == 0 {
            let route = Route { register: Some(register.address()), ..intel::route_of(event.code) };
            let mut selection = Selection::from(route);
            selection.extra = Some(value);
            decoded.add_event(None, selection.into());
        }
    }
}

fn decode_escr(decoded: &mut Decoded, netburst: NetBurst) {
    add_fields(decoded, Escr::LAYOUT);
    let any_thread = Cccr(0).flag(Cccr::ACTIVE_THREAD, true);
    let request = netburst.request(decoded.register.address(), Escr(decoded.value), any_thread);
    if selects_an_event(&request) {
        decoded.add_event(None, request);
    }
}

fn decode_cccr(decoded: &mut Decoded, netburst: NetBurst, counter: Counter) {
    let extends =
        matches!(counter.number(), 12 | 15..=17) && netburst.model.is_none_or(|model| model >= 2);
    for &(field, meaning) in Cccr::LAYOUT {
        match (field, netburst.escr_feeding(counter, Cccr(decoded.value))) {
            (Cccr::EXTENDED_CASCADE, _) if !extends => {}
            (Cccr::ESCR_SELECT, Some(escr)) => {
                decoded.add_field(field, format!("{} feeds {counter}", escr.register));
            }
            (Cccr::ESCR_SELECT, None) => {
                decoded.add_field(field, format!("{counter} has no ESCR with this number"));
            }
            _ => decoded.add_field(field, meaning),
        }
    }
}
