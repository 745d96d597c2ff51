//! The Pentium 4's wiring and numbering against `vectors/p4/`, and its encodings against libpfm's.

use pmukit_conformance::{Row, read_tsv, reference_data};
use pmukit_core::{Counter, CounterSet, Family, Pmu, RegisterAddress, Request, Route, Selection};
use pmukit_x86::{EncodeError, X86Pmu};

const MODELS: [u8; 6] = [0, 1, 2, 3, 4, 6];
const REPLAY_EVENT: u64 = 37;

fn pentium_4(model: u8) -> X86Pmu {
    let mut pmu = Pmu::new("p4".into(), Family::NetBurst, CounterSet::first(18, 0));
    pmu.identity = Some(format!("GenuineIntel-15-{model}").parse().unwrap());
    X86Pmu::new(&pmu).unwrap()
}

fn rows(file: &str) -> Option<Vec<Row>> {
    let rows = read_tsv(reference_data()?.join("vectors").join(file));
    assert!(!rows.is_empty());
    Some(rows)
}

fn number(text: &str) -> u64 {
    text.strip_prefix("0x").map_or(text.parse(), |digits| u64::from_str_radix(digits, 16)).unwrap()
}

fn address(text: &str) -> RegisterAddress {
    RegisterAddress(number(text) as u32)
}

fn value(pmu: &X86Pmu, request: &Request, key: &str) -> u64 {
    pmu.registers(request).unwrap().iter().find(|value| value.key == key).unwrap().value
}

#[test]
fn counters_and_cccrs_have_their_names_and_addresses() {
    let Some(rows) = rows("p4/counters.tsv") else { return };
    let pmu = pentium_4(2);
    assert_eq!(pmu.counters().len(), rows.len());
    for row in rows {
        let counter = Counter::general(number(&row["number"]) as u8).unwrap();
        let found = [pmu.counter_read(counter).register, pmu.controls(counter)[0]];
        assert_eq!(
            found.map(|register| (register.to_string(), register.address())),
            [("name", "counter_msr"), ("cccr_name", "cccr_msr")]
                .map(|(name, msr)| (row[name].clone(), address(&row[msr])))
        );
    }
}

#[test]
fn each_escr_feeds_its_counters_under_its_select() {
    let Some(rows) = rows("p4/escrs.tsv") else { return };
    for model in MODELS {
        let pmu = pentium_4(model);
        let exists =
            |row: &&Row| row["models"] == "all" || row["models"].contains(&model.to_string());
        let escrs = pmu.all_registers().into_iter().filter(|it| it.to_string().contains("ESCR"));
        assert_eq!(escrs.count(), rows.iter().filter(exists).count(), "model {model}");
        for row in rows.iter().filter(exists) {
            let register = pmu.register_named(&row["name"]).map(|register| register.address());
            assert_eq!(register, Some(address(&row["msr"])));
            let request = Request::from(Selection::from(Route { register, ..Route::new(1, 1) }));
            let counters = row["counters"].split(',').map(|it| 1 << number(it)).sum::<u64>();
            assert_eq!(pmu.demand(&request).unwrap().counters(), counters, "{}", row["name"]);
            assert_eq!(value(&pmu, &request, "cccr") >> 13 & 7, number(&row["escr_select"]));
        }
    }
}

#[test]
fn each_event_has_its_escrs_and_its_number_in_linux() {
    let Some(rows) = rows("p4/events.tsv") else { return };
    let pmu = pentium_4(3);
    for row in rows {
        let escr = |name| Some(pmu.register_named(name).unwrap().address());
        let expected: Vec<_> = row["escrs"]
            .split(',')
            .map(|name| (number(&row["event_select"]), escr(name)))
            .collect();
        for &(code, register) in &expected {
            let request = Request::from(Selection::from(Route { register, ..Route::new(code, 1) }));
            match pmu.perf_encoding(&request) {
                Ok(encoding) => assert_eq!((encoding.config >> 57).to_string(), row["linux_index"]),
                Err(EncodeError::NoPerfEncoding { .. }) => assert_eq!(row["linux_index"], "-"),
                Err(error) => panic!("{}: {error}", row["name"]),
            }
        }
        if row["linux_index"] != "-" {
            let request = pmu.request_from_perf(number(&row["linux_index"]) << 57, 0).unwrap();
            let routes = request.selection.routes.iter().map(|route| (route.code, route.register));
            assert_eq!(routes.collect::<Vec<_>>(), expected, "{}", row["name"]);
        }
    }
}

#[test]
fn each_replay_metric_has_its_register_values() {
    let Some(rows) = rows("p4/replay.tsv") else { return };
    let pmu = pentium_4(2);
    for row in rows {
        let metric = number(&row["linux_index"]);
        let request = pmu.request_from_perf(REPLAY_EVENT << 57 | 1 << 41 | metric, 0).unwrap();
        for key in ["pebs_enable", "pebs_matrix_vert"] {
            assert_eq!(value(&pmu, &request, key), number(&row[key]), "{}", row["metric"]);
        }
        assert_eq!(pmu.perf_encoding(&request).unwrap().config & 0xff, metric);
    }
}

/// libpfm gives each event as a perf code and as register values, so one can be had from the other.
#[test]
fn libpfms_perf_codes_become_its_register_values() {
    for (file, model) in [("netburst", 2), ("netburst_p", 3)] {
        let Some(rows) = rows(&format!("libpfm4-encodings/{file}.tsv")) else { return };
        let pmu = pentium_4(model);
        for row in rows.iter().filter(|row| row["check"] == "same") {
            let mut request = pmu.request_from_perf(number(&row["config"]), 0).unwrap();
            request.privilege.set(pmukit_core::Privilege::USER, row["exclude_user"] == "0");
            request.privilege.set(pmukit_core::Privilege::KERNEL, row["exclude_kernel"] == "0");
            let config = pmu.perf_encoding(&request).unwrap().config;
            request.netburst.sibling_privilege = Some(request.privilege);
            assert_eq!(
                [value(&pmu, &request, "escr"), value(&pmu, &request, "cccr"), config],
                ["raw", "raw2", "config"].map(|column| number(&row[column])),
                "{}",
                row["event"]
            );
        }
    }
}
