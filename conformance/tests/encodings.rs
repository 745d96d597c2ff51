//! Event strings against libpfm4's encodings, and against the strings that it refuses.

use std::collections::BTreeMap;
use std::path::Path;

use pmukit::Target;
use pmukit::resolve::{EventErrorKind, Syntax};
use pmukit_conformance::{Row, read_tsv, reference_data};
use pmukit_core::{Privilege, Request, ResolvedEvent, Source, SourceKind};

/// The Intel and AMD CPUs of libpfm 4.13, from which the tables take its names.
const IN_LIBPFM_4_13: &[&str] = &[
    "ppro",
    "pii",
    "p6",
    "pm",
    "coreduo",
    "core",
    "atom",
    "nhm",
    "wsm",
    "snb",
    "ivb",
    "hsw",
    "bdw",
    "skl",
    "skx",
    "icl",
    "icx",
    "spr",
    "amd64_k7",
    "amd64_k8_revg",
    "amd64_fam10h_istanbul",
    "amd64_fam15h_interlagos",
    "amd64_fam17h_zen1",
    "amd64_fam17h_zen2",
    "amd64_fam19h_zen3",
    "amd64_fam19h_zen4",
];
const LATER_X86: &[&str] = &["emr", "gnr", "adl_glc", "adl_grt", "amd64_fam1ah_zen5"];
const NOT_X86: &[&str] = &[
    "arm_ac53", "arm_ac57", "arm_ac72", "arm_n1", "arm_n2", "arm_v1", "arm_v2", "power8", "power9",
    "power10",
];
const NETBURST: &[&str] = &["netburst", "netburst_p"];

/// The interrupt and enable bits, which libpfm always sets.
const SELECTOR_SWITCHES: u64 = 0x50_0000;
/// The other thread's privilege bits in an ESCR, which libpfm sets too.
const SIBLING_PRIVILEGE: u64 = 0x3;

fn hex(row: &Row, column: &str) -> Option<u64> {
    u64::from_str_radix(row[column].strip_prefix("0x")?, 16).ok()
}

/// The rows of a CPU. Where libpfm writes fixed counters 0 and 1 by the convention of event 0,
/// pmukit, like perf, gives the code that a general counter can count too.
fn rows(data: &Path, cpu: &str) -> Vec<Row> {
    let mut rows = read_tsv(data.join(format!("vectors/libpfm4-encodings/{cpu}.tsv")));
    let is_intel = |row: &&mut Row| row["counters"] != "-";
    for row in rows.iter_mut().filter(is_intel) {
        for column in ["raw", "config"] {
            let Some(value) = hex(row, column) else { continue };
            let code = match value & 0xffff {
                0x100 => 0xc0,
                0x200 => 0x3c,
                code => code,
            };
            row.insert(column.to_owned(), format!("{:#x}", value & !0xffff | code));
        }
    }
    rows
}

/// libpfm takes these modifiers on CPUs whose selectors lack the bit. pmukit refuses them.
fn sets_a_reserved_bit(cpu: &str, row: &Row) -> bool {
    let has = |modifier| row["event"].split(':').any(|field| field == modifier);
    cpu == "snb" && has("intxcp") || cpu == "adl_glc" && has("t")
}

fn register(target: &Target, request: &Request, key: &str) -> Option<u64> {
    let mut source = Source::new("cpu".into(), SourceKind::Core(0));
    source.request = Some(*request);
    target
        .register_values(&source)
        .unwrap()
        .iter()
        .find(|value| value.key == key)
        .map(|value| value.value)
}

/// The request once for each of its routes: an offcore event may take either of its selects.
fn each_route(request: Request) -> Vec<Request> {
    let only = |&route: &pmukit_core::Route| {
        let mut request = request;
        request.selection.routes = route.into();
        request
    };
    request.selection.routes.iter().map(only).collect()
}

/// Whether `event` is what the row's `config`, `config1` and `exclude_` columns say.
fn has_perf_encoding(target: &Target, event: &ResolvedEvent, row: &Row) -> bool {
    let (source, Some(config)) = (&event.sources[0], hex(row, "config")) else { return true };
    let mut perf = Vec::from_iter(source.perf);
    if let (pmukit::Encoder::X86(x86), Some(request)) = (&target.cores()[0].encoder, source.request)
    {
        perf.extend(
            each_route(request).iter().filter_map(|request| x86.perf_encoding(request).ok()),
        );
    }
    let privilege = event.privilege.unwrap_or_default();
    let excluded = |level| if privilege.contains(level) { "0" } else { "1" };
    perf.iter().any(|perf| (perf.config, Some(perf.config1)) == (config, hex(row, "config1")))
        && (excluded(Privilege::USER), excluded(Privilege::KERNEL))
            == (&row["exclude_user"], &row["exclude_kernel"])
}

/// Whether `event` is what the row's `raw` and `raw2` columns say.
fn has_registers(target: &Target, event: &ResolvedEvent, row: &Row) -> bool {
    let Some(request) = event.sources[0].request else { return true };
    let (raw, raw2) = (hex(row, "raw").unwrap(), hex(row, "raw2"));
    each_route(request).iter().any(|request| match register(target, request, "evtsel") {
        Some(selector) => {
            selector | SELECTOR_SWITCHES == raw
                && register(target, request, "extra").unwrap_or(0) == raw2.unwrap_or(0)
        }
        None => {
            register(target, request, "escr") == Some(raw & !SIBLING_PRIVILEGE)
                && register(target, request, "cccr") == raw2
        }
    })
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
enum Verdict {
    Match,
    Refused,
    Wrong,
}

fn judge(target: &Target, row: &Row) -> (Verdict, String) {
    let event = match target.resolve(&row["event"], Syntax::Pfm) {
        Ok(mut events) if events[0].unavailable.is_none() => events.remove(0),
        Ok(events) => return (Verdict::Refused, format!("{:?}", events[0].unavailable)),
        Err(error) => return (Verdict::Refused, error.message().to_owned()),
    };
    let core = &target.cores()[0];
    let is_x86 = matches!(core.encoder, pmukit::Encoder::X86(_));
    if has_perf_encoding(target, &event, row) && (!is_x86 || has_registers(target, &event, row)) {
        return (Verdict::Match, String::new());
    }
    let ours = event.sources[0].perf.map(|perf| format!("{:#x} {:#x}", perf.config, perf.config1));
    (
        Verdict::Wrong,
        format!("{}, libpfm {} {}", ours.unwrap_or_default(), row["config"], row["config1"]),
    )
}

#[test]
fn vendor_names_have_the_codes_that_both_sources_agree_on() {
    let Some(data) = reference_data() else { return };
    let (mut checked, mut faults) = (0, Vec::new());
    for cpu in [IN_LIBPFM_4_13, LATER_X86, NOT_X86].concat() {
        let target = Target::named(cpu).unwrap();
        for row in
            rows(&data, cpu).iter().filter(|row| row["kind"] == "plain" && row["check"] == "same")
        {
            checked += 1;
            match target.resolve(&row["other_name"], Syntax::Perf) {
                Ok(events)
                    if !events[0].sources.is_empty()
                        && has_perf_encoding(&target, &events[0], row) => {}
                Ok(events) => faults.push(format!(
                    "{cpu} {}: {:x?}, not {}",
                    row["other_name"],
                    events[0].sources.first().and_then(|s| s.perf),
                    row["config"]
                )),
                Err(error) => faults.push(format!("{cpu}: {error}")),
            }
        }
    }
    println!("{checked} vendor names checked");
    assert!(
        checked > 5000 && faults.is_empty(),
        "{} of {checked}:\n{}",
        faults.len(),
        faults.join("\n")
    );
}

/// Run with `--nocapture` for the rate on each CPU and every miss.
#[test]
fn libpfm_strings_encode_as_libpfm_does() {
    let Some(data) = reference_data() else { return };
    let mut faults = Vec::new();
    let (mut all_matched, mut all_judged) = (0, 0);
    for cpu in [IN_LIBPFM_4_13, LATER_X86, NETBURST].concat() {
        let target = Target::named(cpu).unwrap();
        let mut tally = BTreeMap::<_, usize>::new();
        let mut reserved = 0;
        for row in rows(&data, cpu).iter().filter(|row| row["check"] != "differs") {
            let (verdict, detail) = judge(&target, row);
            *tally.entry(verdict).or_default() += 1;
            if sets_a_reserved_bit(cpu, row) {
                assert_eq!(verdict, Verdict::Refused, "{cpu} {}", row["event"]);
                reserved += 1;
            } else if verdict != Verdict::Match {
                let miss =
                    format!("{verdict:?} {cpu} {} ({}): {detail}", row["event"], row["check"]);
                println!("{miss}");
                if row["check"] == "same" && (verdict == Verdict::Wrong || NETBURST.contains(&cpu))
                {
                    faults.push(miss);
                }
            }
        }
        let (matched, judged) = (tally[&Verdict::Match], tally.values().sum::<usize>());
        println!(
            "rate {cpu}: {matched} of {judged}, {tally:?}, {reserved} refused for a reserved bit"
        );
        if IN_LIBPFM_4_13.contains(&cpu) {
            (all_matched, all_judged) = (all_matched + matched, all_judged + judged);
            if matched * 100 < judged * 95 {
                faults.push(format!("{cpu}: only {matched} of {judged} match"));
            }
        }
    }
    println!("rate on the CPUs of libpfm 4.13: {all_matched} of {all_judged}");
    assert!(faults.is_empty() && all_matched * 100 >= all_judged * 95, "{}", faults.join("\n"));
}

#[test]
fn what_libpfm_refuses_as_invalid_is_refused_for_the_same_cause() {
    let Some(data) = reference_data() else { return };
    let rejects = read_tsv(data.join("vectors/libpfm4-rejects.tsv"));
    let invalid: Vec<_> = rejects.iter().filter(|row| row["class"] == "invalid").collect();
    let faults = invalid.iter().filter_map(|row| {
        let outcome = Target::named(&row["pmu"]).unwrap().resolve(&row["event"], Syntax::Pfm);
        let cause = outcome.err().map(|error| error.kind()).map(EventErrorKind::as_str);
        (cause != Some(&row["reason"]))
            .then(|| format!("{} {}: {cause:?}, not {}", row["pmu"], row["event"], row["reason"]))
    });
    let faults: Vec<_> = faults.collect();
    assert!(invalid.len() > 100 && faults.is_empty(), "{}", faults.join("\n"));
}

/// Skylake's cycles with no micro-operation issued, in user mode, as each tool's users write it.
#[test]
fn one_event_is_the_same_in_every_dialect() {
    let skylake = Target::named("skl").unwrap();
    for (syntax, text) in [
        (Syntax::Perf, "uops_issued.stall_cycles:u"),
        (Syntax::Perf, "cpu/event=0x0e,umask=0x01,cmask=1,inv/u"),
        (Syntax::Perf, "r180010e:u"),
        (Syntax::Perf, "uops_issued.any:c1:i1:u"),
        (Syntax::Perf, "UOPS_ISSUED:ANY:c=1:i:u"),
        (Syntax::Pfm, "skl::UOPS_ISSUED:STALL_CYCLES:u"),
        (Syntax::Pfm, "UOPS_ISSUED:ANY:c=1:i:u"),
        (Syntax::Likwid, "UOPS_ISSUED_STALL_CYCLES:PMC0"),
        (Syntax::Operf, "uops_issued:2000003:stall_cycles:0:1"),
        (Syntax::Ocount, "uops_issued:stall_cycles:0:1"),
        (Syntax::Pmcstat, "uops_issued.stall_cycles,usr"),
    ] {
        let mut request = skylake.resolve(text, syntax).unwrap()[0].sources[0].request.unwrap();
        request.period = None;
        assert_eq!(register(&skylake, &request, "evtsel"), Some(0x1c1_010e), "{text}");
        let encoding = skylake.encode(text, syntax).unwrap();
        assert_eq!(
            (encoding.perf.config, encoding.privilege),
            (0x180_010e, Privilege::USER),
            "{text}"
        );
    }
}
