//! From a register's value back to its fields and events.

use alloc::format;
use alloc::vec::Vec;

use pmukit_core::table::EventTable;
use pmukit_core::{
    Counter, CounterSet, Decoded, EventId, Family, Field, Order, Register, Request, Route,
    Selection,
};

use crate::PowerPmu;
use crate::computed::{Code, Generation, code, mmcrs};
use crate::registers::{
    MMCR0, MMCR1, MMCR2, MMCR3, MMCRA, PROGRAMMABLE, mmcr0, mmcr1, mmcr2, mmcr3, mmcra,
};

pub(crate) fn decode(
    pmu: &PowerPmu,
    register: Register,
    value: u64,
    table: &EventTable,
) -> Decoded {
    let mut decoded = Decoded::new(register, value);
    match register {
        MMCR0 if pmu.family == Family::Pa6t => add_all(&mut decoded, PA6T_MMCR0),
        MMCR0 => mmcr0_fields(&mut decoded, pmu.family),
        MMCR1 => {
            mmcr1_fields(&mut decoded, pmu.family);
            match pmu.generation() {
                Some(generation) => coded_events(&mut decoded, generation, table),
                None => group_events(&mut decoded, table),
            }
        }
        MMCR2 => mmcr2_fields(&mut decoded, pmu.family),
        MMCR3 => per_pmc(&mut decoded, 0..PROGRAMMABLE, mmcr3::data_source, "data source"),
        MMCRA => mmcra_fields(&mut decoded, pmu.family),
        _ => decoded.add_field(Field::bits("count", 31, 0), "events counted"),
    }
    decoded
}

type Described = (Field, &'static str);

fn add_all(decoded: &mut Decoded, fields: &[Described]) {
    fields.iter().for_each(|&(field, meaning)| decoded.add_field(field, meaning));
}

fn per_pmc(decoded: &mut Decoded, pmcs: core::ops::Range<u8>, field: fn(u8) -> Field, what: &str) {
    pmcs.for_each(|pmc| decoded.add_field(field(pmc), format!("PMC{}: {what}", pmc + 1)));
}

const COMMON_MMCR0: &[Described] = &[
    (mmcr0::FC, "freeze all counters"),
    (mmcr0::FCS, "freeze in the kernel"),
    (mmcr0::FCP, "freeze in user code"),
    (mmcr0::FCHV, "freeze in the hypervisor"),
    (mmcr0::FCM1, "freeze while the mark bit is 1"),
    (mmcr0::FCM0, "freeze while the mark bit is 0"),
    (mmcr0::PMXE, "interrupt on a condition"),
    (mmcr0::FCECE, "freeze on a condition"),
    (mmcr0::TBEE, "time base events are conditions"),
    (mmcr0::PMC1CE, "PMC1's overflow is a condition"),
    (mmcr0::PMCJCE, "any other PMC's overflow is a condition"),
    (mmcr0::TRIGGER, "trigger mode"),
    (mmcr0::PMAO, "an alert has occurred"),
];

const PA6T_MMCR0: &[Described] = &[
    (Field::bits("en", 5, 0), "enable, one bit for each counter"),
    (Field::bit("supen", 6), "count in the kernel"),
    (Field::bit("pren", 7), "count in user code"),
    (Field::bit("hypen", 8), "count in the hypervisor"),
    (Field::bit("intgen", 11), "generate interrupts"),
    (Field::bits("inten", 17, 12), "interrupt, one bit for each counter"),
];

fn mmcr0_fields(decoded: &mut Decoded, family: Family) {
    add_all(decoded, COMMON_MMCR0);
    if matches!(family, Family::Ppc970 | Family::Power4) {
        return per_pmc(decoded, 0..2, |pmc| mmcr0::SELECTS[usize::from(pmc)], "event");
    }
    decoded.add_field(mmcr0::FC56, "freeze PMC5 and PMC6");
    decoded.add_field(mmcr0::FCWAIT, "freeze in the wait state");
    if family == Family::Power10 {
        decoded.add_field(mmcr0::PMCCEXT, "restrict user access");
        decoded.add_field(mmcr0::C56RUN, "PMC5 and PMC6 count in idle too");
    }
}

const PPC970_MMCR1: &[Described] = &[
    (Field::bits("multiplexers", 63, 52), "the units on the event bus"),
    (Field::bits("byte_sources", 51, 44), "two bits for each byte of the event bus"),
    (Field::bits("adders", 39, 32), "adder selects of PMC 1, 2, 6, 5, 8, 7, 3 and 4"),
    (Field::bits("speculation", 1, 0), "which speculative event counts"),
];

const POWER5_MMCR1: &[Described] = &[
    (Field::bits("multiplexers", 63, 56), "the units on the event bus"),
    (Field::bits("byte_sources", 55, 48), "two bits for each byte of the event bus"),
    (Field::bits("l2_select", 47, 46), "which L2 events are on the bus"),
    (Field::bits("l3_select", 45, 44), "which L3 events are on the bus"),
    (Field::bits("memory_select", 43, 41), "which memory events are on the bus"),
    (Field::bits("fabric_select", 40, 39), "which fabric events are on the bus"),
];

const POWER6_MMCR1: &[Described] = &[
    (Field::bits("multiplexers", 63, 48), "four bits for each byte of the event bus"),
    (Field::bits("nest_select", 47, 45), "which nest events are on the bus"),
    (Field::bits("look_ahead_enable", 44, 41), "load look-ahead filter of PMC1 to PMC4"),
    (Field::bits("look_ahead_value", 39, 36), "what each of those filters wants"),
];

const PA6T_MMCR1: &[Described] = &[
    (Field::bits("es2", 7, 0), "PMC2: event"),
    (Field::bits("es3", 15, 8), "PMC3: event"),
    (Field::bits("es4", 23, 16), "PMC4: event"),
    (Field::bits("es5", 31, 24), "PMC5: event"),
];

fn mmcr1_fields(decoded: &mut Decoded, family: Family) {
    const CACHE: Described = (mmcr1::CACHE_SELECT, "which L1 reloads count");
    let shared: &[Described] = match family {
        Family::Ppc970 => PPC970_MMCR1,
        Family::Power5 | Family::Power5Plus => POWER5_MMCR1,
        Family::Power6 => POWER6_MMCR1,
        Family::Power7 => &[(Field::bits("l2_select", 47, 45), "which L2 events are on the bus")],
        Family::Power8 => &[CACHE, (mmcr1::FABRIC_MATCH, "the fabric response that counts")],
        Family::Power9 => &[CACHE],
        Family::Power10 => &[CACHE, (mmcr1::RADIX_SCOPE, "which translations count")],
        Family::Pa6t => return add_all(decoded, PA6T_MMCR1),
        _ => &[],
    };
    add_all(decoded, shared);
    let select = match family {
        Family::Ppc970 | Family::Power4 => {
            return per_pmc(decoded, 2..8, mmcr1::select_5_bits, "event");
        }
        Family::Power5 | Family::Power5Plus => mmcr1::select_7_bits,
        _ => mmcr1::select,
    };
    per_pmc(decoded, 0..PROGRAMMABLE, select, "event");
    let wide = matches!(family, Family::Power9 | Family::Power10);
    let combine = if wide { mmcr1::combine } else { mmcr1::combine_bit };
    per_pmc(decoded, 0..PROGRAMMABLE, combine, "how bus signals are combined");
    if wide || matches!(family, Family::Power7 | Family::Power8) {
        per_pmc(decoded, 0..PROGRAMMABLE, mmcr1::unit, "the unit that it listens to");
    }
}

fn mmcr2_fields(decoded: &mut Decoded, family: Family) {
    per_pmc(decoded, 0..6, mmcr2::freeze_kernel, "freeze in the kernel");
    per_pmc(decoded, 0..6, mmcr2::freeze_user, "freeze in user code");
    per_pmc(decoded, 0..6, mmcr2::freeze_idle, "freeze in idle");
    per_pmc(decoded, 0..6, mmcr2::freeze_hypervisor, "freeze in the hypervisor");
    if family == Family::Power10 {
        decoded.add_field(mmcr2::L2_L3_SELECT, "which L2 and L3 events are on the bus");
    }
}

const COMPUTED_MMCRA: &[Described] = &[
    (mmcra::SAMPLE_MODE, "how instructions are chosen for marking"),
    (mmcra::SAMPLE_ELIGIBILITY, "which instructions can be marked"),
    (mmcra::THRESHOLD_STOP, "the event that stops the threshold counter"),
    (mmcra::THRESHOLD_START, "the event that starts it"),
    (mmcra::THRESHOLD_SELECT, "what the threshold counter counts"),
    (mmcra::BRANCH_FILTER, "which branches enter the history"),
    (mmcra::SDAR_MODE, "when the sampled data address is updated"),
];

fn mmcra_fields(decoded: &mut Decoded, family: Family) {
    const COMPARE: &str = "the threshold: an exponent above a mantissa";
    decoded.add_field(mmcra::SAMPLE_ENABLE, "mark instructions");
    if Generation::of(family).is_some() {
        add_all(decoded, COMPUTED_MMCRA);
    }
    let own: &[Described] = match family {
        Family::Ppc970 | Family::Power4 => {
            &[(Field::bit("mark_one", 13), "mark one operation of each instruction")]
        }
        Family::Power8 => &[(mmcra::POWER8_THRESHOLD_COMPARE, COMPARE)],
        Family::Power9 => &[(mmcra::THRESHOLD_COMPARE, COMPARE)],
        Family::Power10 => &[
            (mmcra::THRESHOLD_COMPARE, COMPARE),
            (mmcra::BRANCH_HISTORY_OFF, "record no branch history"),
        ],
        _ => &[],
    };
    add_all(decoded, own);
}

fn add_row(decoded: &mut Decoded, counter: Counter, id: EventId, selection: Selection) {
    let mut request = Request::from(selection);
    request.event = Some(id);
    decoded.add_event(Some(counter), request);
}

/// The members of the groups with this MMCR1. Where groups differ only in another register, a
/// counter gets each of their events.
fn group_events(decoded: &mut Decoded, table: &EventTable) {
    // OProfile's `PM_CYC_GRP1` would only repeat `PM_CYC`.
    let names_its_group = |name: &str| {
        name.rsplit_once("_GRP").is_some_and(|(_, number)| number.parse::<u16>().is_ok())
    };
    let value = decoded.value;
    let groups = table.groups().filter(|group| group.registers.mmcr1 == value);
    let members = groups.flat_map(|group| group.members());
    let mut rows: Vec<_> = members
        .filter_map(|(counter, id)| Some((counter, id, table.get(id)?)))
        .filter(|(.., event)| !names_its_group(event.name))
        .collect();
    rows.order_by_key(|&(counter, id, _)| (counter, id));
    rows.dedup_by_key(|&mut (counter, id, _)| (counter, id));
    for (counter, id, event) in rows {
        add_row(decoded, counter, id, event.selection);
    }
}

/// For each PMC in use, the table's events that would set its fields so, or else the bare code.
/// Events that differ only in another register are all given.
fn coded_events(decoded: &mut Decoded, generation: Generation, table: &EventTable) {
    let value = decoded.value;
    for counter in CounterSet::first(PROGRAMMABLE, 0).iter() {
        let pmc = counter.number();
        let combine = generation.combine_in_mmcr1(pmc);
        let own = mmcr1::select(pmc).mask() | mmcr1::unit(pmc).mask() | combine.mask();
        if value & own == 0 {
            continue;
        }
        let selects_it = |code: Code| {
            let alone = || mmcrs(generation, &[(code, pmc, Default::default())]);
            code.counters().contains(counter)
                && alone().is_ok_and(|alone| {
                    alone.mmcr1 & own == value & own && alone.mmcr1 & !value == 0
                })
        };
        let before = decoded.events.len();
        for (id, event) in table.iter() {
            if Code::of(generation, &event.selection.into()).is_ok_and(selects_it) {
                add_row(decoded, counter, id, event.selection);
            }
        }
        if decoded.events.len() == before {
            let bits = u64::from(pmc + 1) << code::PMC.low()
                | mmcr1::unit(pmc).get(value) << code::UNIT.low()
                | combine.get(value) << generation.combine().low()
                | mmcr1::select(pmc).get(value);
            decoded.add_event(Some(counter), Selection::from(Route::new(bits, 0)).into());
        }
    }
}
