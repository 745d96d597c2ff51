//! Seeded properties over every dialect and a CPU of each kind.

use std::sync::LazyLock;

use pmukit_core::{EventId, ResolvedEvent, Source};
use pmukit_events::strings::{parse, request};
use proptest::prelude::*;
use proptest::sample::{Index, select};
use proptest::test_runner::{Config, RngSeed};

use super::{Syntax, cpu};
use crate::resolve::EventErrorKind;
use crate::{Core, Target};

static TARGETS: LazyLock<Vec<Target>> = LazyLock::new(|| {
    let names =
        ["skl", "core", "p6", "netburst", "amd64_k8_revg", "zen4", "adl_grt", "arm_n1", "power9"];
    names.map(cpu).into()
});

const PIECES: &[&str] = &[
    ",",
    ",",
    ":",
    ":",
    ":",
    "::",
    ".",
    "/",
    "/",
    "{",
    "}",
    "=",
    "'",
    " ",
    "\n",
    "-",
    "é",
    "\u{feff}",
    "\0",
    "u",
    "k",
    "e",
    "I",
    "pp",
    "c",
    "c1",
    "0",
    "1",
    "0x",
    "0xff",
    "256",
    "99999999999999999999",
    "r",
    "r3c",
    "cpu",
    "skl",
    "cs",
    "cycles",
    "event",
    "umask",
    "config",
    "name",
    "period",
    "ldlat",
    "thr",
    "tsc",
    "power",
    "PMC0",
    "FIXC40",
    "usr",
    "p6-",
    "GENERIC_EVENT",
    "CONFIG",
    "_GRP1",
    "OCR1",
    "L2_LD",
    "lsd.uops",
    "LLC",
    "sched",
];
const MODIFIERS: &[&str] = &[
    "u",
    "k",
    "c=1",
    "c=200",
    "e=1",
    "i=1",
    "e",
    "i",
    "c=256",
    "c=07",
    "k=1",
    "t",
    "intx",
    "mg",
    "ldlat=77",
    "period=3000017",
    "precise=2",
    "thr=9",
    "cmpl",
    "tag=3",
    "cascade",
    "force_ovf",
    "compare",
    "active_thread=2",
    "sibling_u",
];

fn seeded(cases: u32) -> Config {
    Config { cases, rng_seed: RngSeed::Fixed(7), failure_persistence: None, ..Config::default() }
}

/// All that decides the count.
fn meaning(target: &Target, event: &ResolvedEvent) -> impl PartialEq + std::fmt::Debug + use<> {
    let mut source: Source = event.sources[0].clone();
    if let Some(request) = &mut source.request {
        (request.period, request.virtualization, request.privilege) = Default::default();
    }
    let registers = target
        .register_values(&source)
        .map(|values| values.iter().map(|value| value.value).collect::<Vec<_>>());
    (
        registers.ok(),
        source.perf,
        event.privilege.unwrap_or_default(),
        event.virtualization,
        event.options,
    )
}

fn assert_short_way_agrees(target: &Target, text: &str, syntax: Syntax) {
    let Core { pmu, table, .. } = &target.cores()[0];
    let long_way = parse(text, syntax).single().and_then(|spec| spec.lookup(pmu, table));
    assert_eq!(request(text, syntax, pmu, table), long_way.map(|(request, _)| request), "{text}");
}

proptest! {
    #![proptest_config(seeded(500))]

    #[test]
    fn the_short_way_agrees_on_several_masks(
        (target, row) in any::<(Index, Index)>(),
        masks in prop::collection::vec(any::<Index>(), 2..5),
        tail in select(&["", ":u", ":c=1:i", ":e"][..]),
    ) {
        let target = target.get(&TARGETS);
        let table = &target.cores()[0].table;
        let name = table.name(pmukit_core::EventId(row.index(table.len()) as u32)).unwrap();
        let event = name.split('.').next().unwrap();
        let names: Vec<_> = table.masks(event).map(|(_, row)| &row.name[event.len() + 1..]).collect();
        let chosen = masks.iter().filter(|_| !names.is_empty()).map(|mask| *mask.get(&names));
        let text = [event].into_iter().chain(chosen).collect::<Vec<_>>().join(":") + tail;
        assert_short_way_agrees(target, &text, Syntax::Pfm);
        assert_short_way_agrees(target, &text, Syntax::Perf);
    }

    #[test]
    fn no_input_panics_and_errors_point_into_it(
        pieces in prop::collection::vec(select(PIECES), 0..9),
        syntax in select(Syntax::ALL),
        target in any::<Index>(),
    ) {
        let list = pieces.concat();
        let target = target.get(&TARGETS);
        assert_short_way_agrees(target, &list, syntax);
        if let Err(error) = target.resolve(&list, syntax) {
            prop_assert!(list.get(error.span()).is_some(), "{error}");
        }
    }
}

proptest! {
    #![proptest_config(seeded(200))]

    #[test]
    fn printing_then_parsing_gives_the_event_back(
        target in any::<Index>(),
        row in any::<Index>(),
        second_mask in any::<Option<Index>>(),
        modifiers in prop::collection::vec(select(MODIFIERS), 0..4),
    ) {
        let target = target.get(&TARGETS);
        let table = &target.cores()[0].table;
        let mut text = table.name(EventId(row.index(table.len()) as u32)).unwrap().to_owned();
        let event = text.split('.').next().unwrap();
        let masks: Vec<_> = table.masks(event).map(|(_, row)| &row.name[event.len() + 1..]).collect();
        let second = second_mask.filter(|_| !masks.is_empty()).map(|index| *index.get(&masks));
        for field in second.into_iter().chain(modifiers) {
            let longer = format!("{text}:{field}");
            for syntax in [Syntax::Perf, Syntax::Pfm] {
                assert_short_way_agrees(target, &longer.replacen('.', ":", 1), syntax);
            }
            text = if target.read(&longer, Syntax::Pfm).is_ok() { longer } else { text };
        }
        let Some(event) = target.resolve(&text, Syntax::Pfm).ok().map(|mut events| events.remove(0)) else { return Ok(()) };
        if let Some(perf) = event.sources[0].perf {
            prop_assert_eq!(target.encode(&text, Syntax::Pfm).unwrap().perf, perf);
        }
        for &to in Syntax::ALL {
            match target.translate(&[&text], Syntax::Pfm, to) {
                Ok(printed) => {
                    let back = target.resolve(&printed[0], to).unwrap().remove(0);
                    prop_assert_eq!(meaning(target, &back), meaning(target, &event), "{} as {}", text, printed[0]);
                }
                // The other four have no words for some modifiers, or for several masks.
                Err((_, error)) => {
                    prop_assert_eq!(error.kind(), EventErrorKind::Untranslatable);
                    prop_assert!(![Syntax::Perf, Syntax::Pfm].contains(&to), "{}", error);
                    prop_assert!(text.contains(':') || to == Syntax::Likwid, "{}", error);
                }
            }
        }
    }
}

#[test]
fn a_huge_string_is_refused_with_a_short_message() {
    let skylake = cpu("skl");
    for piece in ["a", "{", "a:", "/", "cpu/'", "lsd:uops:"] {
        for &syntax in Syntax::ALL {
            let error = skylake.resolve(&piece.repeat(20_000), syntax).unwrap_err();
            assert!(error.to_string().len() < 400, "{piece} in {syntax}");
        }
    }
}
