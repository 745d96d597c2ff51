//! Event strings against libpfm4's encodings, and against the strings that it refuses.

use std::path::{Path, PathBuf};

use pmukit::Target;
use pmukit::resolve::{EventErrorKind, Syntax};
use pmukit_conformance::{Row, read_tsv, reference_data};
use pmukit_core::{Privilege, Request, ResolvedEvent, Source, SourceKind};
use regex_lite::Regex;

/// The CPUs of the reference encodings, by libpfm's names. POWER7's events have no perf code here.
fn cpus(data: &Path) -> Vec<String> {
    let files = data.join("vectors/libpfm4-encodings").read_dir().unwrap();
    let stem = |path: PathBuf| path.file_stem().unwrap().to_str().unwrap().to_owned();
    let mut cpus: Vec<_> = files.map(|file| stem(file.unwrap().path())).collect();
    cpus.retain(|cpu| cpu != "power7");
    cpus.sort();
    cpus
}

/// The interrupt and enable bits, which libpfm always sets.
const SELECTOR_SWITCHES: u64 = 0x50_0000;
/// The other thread's privilege bits in an ESCR, which libpfm sets too.
const SIBLING_PRIVILEGE: u64 = 0x3;

fn hex(row: &Row, column: &str) -> Option<u64> {
    u64::from_str_radix(row[column].strip_prefix("0x")?, 16).ok()
}

/// The rows of a CPU. Where libpfm writes fixed counters 0 and 1 by the convention of event 0,
/// pmukit, like perf, gives the code that a general counter can count too. PREC_DIST exists
/// only on the fixed counter.
fn rows(data: &Path, cpu: &str) -> Vec<Row> {
    let mut rows = read_tsv(data.join(format!("vectors/libpfm4-encodings/{cpu}.tsv")));
    let is_intel = |row: &&mut Row| row["counters"] != "-";
    for row in rows.iter_mut().filter(is_intel) {
        for column in ["raw", "config"] {
            let Some(value) = hex(row, column) else { continue };
            let code = match value & 0xffff {
                0x100 if !row["event"].to_uppercase().contains("PREC_DIST") => 0xc0,
                0x200 => 0x3c,
                code => code,
            };
            row.insert(column.to_owned(), format!("{:#x}", value & !0xffff | code));
        }
    }
    rows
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

#[derive(Clone, Copy, Debug, PartialEq)]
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
    for cpu in cpus(&data).iter().filter(|cpu| !cpu.starts_with("netburst")) {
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

/// A line of `known-misses.tsv`, and the strings that it has covered.
struct Known {
    line: usize,
    cpus: Regex,
    events: Regex,
    verdict: String,
    expected: usize,
    found: Vec<String>,
}

fn known_misses() -> Vec<Known> {
    let whole = |pattern: &str| Regex::new(&format!("(?i)^(?:{pattern})$")).unwrap();
    let known = |(line, row): (usize, Row)| Known {
        line,
        cpus: whole(&row["cpus"]),
        events: whole(&row["events"]),
        verdict: row["verdict"].clone(),
        expected: row["strings"].parse().unwrap(),
        found: Vec::new(),
    };
    let path = Path::new(env!("CARGO_MANIFEST_DIR")).join("known-misses.tsv");
    (2..).zip(read_tsv(path)).map(known).collect()
}

#[test]
fn libpfm_strings_encode_as_libpfm_does_but_for_the_known_misses() {
    let Some(data) = reference_data() else { return };
    let (mut known, mut faults, mut matched) = (known_misses(), Vec::new(), 0);
    for cpu in &cpus(&data) {
        let target = Target::named(cpu).unwrap();
        for row in rows(&data, cpu).iter().filter(|row| row["check"] != "differs") {
            let (verdict, detail) = judge(&target, row);
            if verdict == Verdict::Match {
                matched += 1;
                continue;
            }
            let miss = format!("{verdict:?} {cpu} {}: {detail}", row["event"]);
            let covers = |known: &&mut Known| {
                known.verdict == format!("{verdict:?}")
                    && known.cpus.is_match(cpu)
                    && known.events.is_match(&row["event"])
            };
            match known.iter_mut().find(covers) {
                Some(known) => known.found.push(miss),
                None => faults.push(format!("a new miss: {miss}")),
            }
        }
    }
    for Known { line, expected, found, .. } in known {
        let place = format!("line {line} of conformance/known-misses.tsv");
        match found.len() {
            0 => faults.push(format!("delete {place}: its strings no longer miss")),
            n if n < expected => faults.push(format!("write {n} in {place}: fewer miss now")),
            n if n > expected => {
                faults
                    .push(format!("{n} miss under {place}, not {expected}:\n{}", found.join("\n")));
            }
            _ => {}
        }
    }
    println!("{matched} strings match");
    assert!(faults.is_empty(), "{}", faults.join("\n"));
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

/// Arm's own lists for the A5, A17 and A53, and libpfm's for the others, lack these.
#[test]
fn an_arm_core_has_no_event_that_it_does_not_implement() {
    for (cpu, absent, present) in [
        ("cortex-a72", "ld_retired", "ld_spec"),
        ("cortex-a57", "l1d_cache_allocate", "l1d_read_access"),
        ("cortex-a53", "inst_spec", "ld_retired"),
        ("neoverse-n1", "ldst_spec", "ld_spec"),
        ("armv8", "l2d_cache", "inst_retired"),
        ("armv7-ca5", "l2d_cache", "l1d_cache_wb"),
        ("armv7-ca7", "inst_spec", "l2d_cache"),
        ("armv7", "mem_access", "ld_retired"),
        ("armv7-ca9", "inst_retired", "ins_rename"),
        ("armv7-ca15", "ld_retired", "ld_spec"),
        ("armv7-ca17", "pc_write_retired", "pc_write_spec"),
    ] {
        let target = Target::named(cpu).unwrap();
        assert!(target.resolve(absent, Syntax::Perf).is_err(), "{cpu} {absent}");
        assert!(target.resolve(present, Syntax::Perf).is_ok(), "{cpu} {present}");
    }
}

/// OProfile 1.4's values, where libpfm or an older OProfile gives the name another default.
#[test]
fn a_bare_name_has_oprofiles_default_in_its_dialect() {
    for (cpu, name, config) in [("nehalem", "LSD", 0x1a8), ("k10", "DRAM_ACCESSES", 0x3fe0)] {
        let encoding = Target::named(cpu).unwrap().encode(name, Syntax::Ocount).unwrap();
        assert_eq!(encoding.perf.config, config, "{name}");
    }
}
