//! Uncore events, from Intel's and Linux's JSON to the PMUs and terms of Linux's drivers.

use std::collections::BTreeMap;
use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail, ensure};
use serde_json::Value;

use crate::event_data::uncore::{Event, Events};

/// The keys that are a term each.
const TERMS: [(&str, &str); 10] = [
    ("PortMask", "ch_mask"),
    ("FCMask", "fc_mask"),
    ("CounterMask", "cmask"),
    ("EdgeDetect", "edge"),
    ("Invert", "inv"),
    ("RdWrMask", "rdwrmask"),
    ("EnAllCores", "enallcores"),
    ("EnAllSlices", "enallslices"),
    ("SliceId", "sliceid"),
    ("ThreadMask", "threadmask"),
];

/// The other keys that may hold a number. Any further one would be a field that goes unset.
const OTHER_NUMBERS: [&str; 9] = [
    "EventCode",
    "ExtSel",
    "UMask",
    "UMaskExt",
    "FILTER_VALUE",
    "Counter",
    "Deprecated",
    "Experimental",
    "PerPkg",
];

/// The fields of the second filter register of Skylake-SP's caching agent: name, lowest bit, width.
const FILTER1: [(&str, u32, u32); 9] = [
    ("filter_rem", 0, 1),
    ("filter_loc", 1, 1),
    ("filter_all_op", 3, 1),
    ("filter_nm", 4, 1),
    ("filter_not_nm", 5, 1),
    ("filter_opc0", 9, 10),
    ("filter_opc1", 19, 10),
    ("filter_nc", 30, 1),
    ("filter_isoc", 31, 1),
];

/// Linux's copies of Intel's files have lost the ninth bit of event codes, and say of no event that
/// it needs a filter. These units have no such bit, and [`Entry::filter`] knows their filters.
const SOUND_IN_LINUX: [&str; 7] = ["ARB", "B2CMI", "CBOX", "CHA", "HA", "IMC", "CBOX_0"];

/// Selects a fixed counter or, with a unit mask, a free-running one.
const NO_SELECTOR: &str = "event=0xff";

/// `path` is one of Intel's files, or a folder of Linux's.
pub(super) fn import(path: &Path, model: &str) -> Result<Events> {
    let is_copy = path.is_dir() && !model.starts_with("amd");
    let mut events = Events::new();
    for file in files(path)? {
        let text = crate::event_data::read(&file)?;
        let json: Value = serde_json::from_str(&text).context(file.display().to_string())?;
        for object in json.get("Events").unwrap_or(&json).as_array().into_iter().flatten() {
            let members = object.as_object().into_iter().flatten();
            let entry = Entry(members.filter_map(|(k, v)| Some((&**k, v.as_str()?))).collect());
            let (name, unit) = (entry.text("EventName"), entry.text("Unit").to_uppercase());
            if name.is_empty()
                || unit.is_empty()
                || unit.starts_with("CPU")
                || entry.text("Experimental") == "1"
                || is_copy && !SOUND_IN_LINUX.contains(&&*unit)
            {
                continue;
            }
            if let Some(event) = entry.event(&unit, model).context(name.to_owned())? {
                events.entry(name.into()).or_insert(event);
            }
        }
    }
    ensure!(!events.is_empty(), "{} has no uncore events", path.display());
    Ok(events)
}

fn files(path: &Path) -> Result<Vec<PathBuf>> {
    if path.is_file() {
        return Ok(vec![path.into()]);
    }
    let entries = fs::read_dir(path).context(path.display().to_string())?.flatten();
    let mut files: Vec<_> = entries.map(|entry| entry.path()).collect();
    files.retain(|file| file.extension().is_some_and(|it| it == "json"));
    files.sort();
    Ok(files)
}

struct Entry<'a>(BTreeMap<&'a str, &'a str>);

fn number(text: &str) -> Option<u64> {
    match text.strip_prefix("0x").or(text.strip_prefix("0X")) {
        Some(digits) => u64::from_str_radix(digits, 16).ok(),
        None => text.parse().ok(),
    }
}

fn term((key, value): (&str, u64)) -> Option<String> {
    (value != 0).then(|| format!("{key}={value:#x}"))
}

impl Entry<'_> {
    fn text(&self, key: &str) -> &str {
        self.0.get(key).map_or("", |text| text.trim())
    }

    fn number(&self, key: &str) -> Result<u64> {
        match self.text(key) {
            "" => Ok(0),
            text => number(text).with_context(|| format!("`{key}` is `{text}`")),
        }
    }

    /// `None` if Linux cannot count it as it is meant.
    fn event(&self, unit: &str, model: &str) -> Result<Option<Event>> {
        for (key, value) in &self.0 {
            let is_known = OTHER_NUMBERS.contains(key) || TERMS.iter().any(|it| it.0 == *key);
            ensure!(is_known || number(value).unwrap_or(0) == 0, "the key `{key}` is unknown");
        }
        let name = self.text("EventName");
        let (pmu, terms) = if self.text("CounterType") == "FREERUN" {
            free_running(name)?
        } else if name == "UNC_CLOCK.SOCKET" {
            (clock_pmu(model).into(), NO_SELECTOR.into())
        } else if self.text("Counter").eq_ignore_ascii_case("fixed") {
            (pmu(unit), NO_SELECTOR.into())
        } else {
            let Some(filter) = self.filter(unit)? else { return Ok(None) };
            (pmu(unit), [self.selector()?, filter].concat().join(","))
        };
        let scale = self.text("ScaleUnit");
        let unit = scale.rfind(|c: char| c.is_ascii_digit()).map(|last| {
            let (scale, unit) = scale.split_at(last + 1);
            format!("{scale}:{unit}")
        });
        Ok(Some(Event { pmu, terms, unit, is_deprecated: self.number("Deprecated")? != 0 }))
    }

    fn selector(&self) -> Result<Vec<String>> {
        let code = self.number("EventCode")? | self.number("ExtSel")? << 8;
        // On the I/O stacks, the extension repeats the masks of ports and traffic classes.
        let repeated = self.number("PortMask")? << 4 | self.number("FCMask")? << 16;
        let extension = self.number("UMaskExt")? & !repeated;
        let mut terms = vec![format!("event={code:#x}")];
        terms.extend(term(("umask", self.number("UMask")? | extension << 8)));
        for (key, name) in TERMS {
            terms.extend(term((name, self.number(key)?)));
        }
        Ok(terms)
    }

    /// The terms of its filter registers. Linux writes 0 to those that it is given no value for,
    /// which lets nothing through. `None` if Linux cannot set the filter.
    fn filter(&self, unit: &str) -> Result<Option<Vec<String>>> {
        let open = |keys: &[&str]| keys.iter().map(|key| format!("{key}=?")).collect::<Vec<_>>();
        let (name, filter) = (self.text("EventName"), self.text("Filter").to_lowercase());
        let is_server_cbox = unit == "CBOX" && !name.starts_with("UNC_CBO");
        let mut terms = match &*filter {
            "filter1" => filter1(self.number("FILTER_VALUE")?)?,
            "chafilter1" | "chafilter1[31:0]" => {
                open(&["filter_loc", "filter_rem", "filter_nm", "filter_not_nm", "filter_all_op"])
            }
            "chafilter0[26:17]" => open(&["filter_state"]),
            "chafilter0[12:0]" => return Ok(None),
            _ if is_server_cbox && name.contains("LLC_LOOKUP") => open(&["filter_state"]),
            _ if filter.contains("filter_tid") || name.contains("ADDR_OPC_MATCH") => {
                return Ok(None);
            }
            _ if filter.starts_with("filter_") => vec![filter],
            _ if is_server_cbox && name.contains("OPCODE") => open(&["filter_opc"]),
            "" | "na" | "chnl" | "fc, chnl" => Vec::new(),
            _ => bail!("the filter `{filter}` is unknown"),
        };
        if is_server_cbox && name.contains(".NID") {
            terms.extend(open(&["filter_nid"]));
        }
        Ok(Some(terms))
    }
}

fn filter1(value: u64) -> Result<Vec<String>> {
    let field = |low: u32, width: u32| value >> low & ((1 << width) - 1);
    let placed: u64 = FILTER1.iter().map(|&(_, low, width)| field(low, width) << low).sum();
    ensure!(placed == value, "the filter {value:#x} has unknown bits");
    Ok(FILTER1.iter().filter_map(|&(key, low, width)| term((key, field(low, width)))).collect())
}

fn pmu(unit: &str) -> String {
    match unit {
        "L3PMC" => "amd_l3".into(),
        "DFPMC" => "amd_df".into(),
        "UMCPMC" => "amd_umc".into(),
        "CBO" => "uncore_cbox".into(),
        "HAC_CBO" => "uncore_hac_cbox".into(),
        "UPI LL" => "uncore_upi".into(),
        _ => format!("uncore_{}", unit.to_lowercase().replace(' ', "_")),
    }
}

/// Where Linux puts a client's one fixed counter.
fn clock_pmu(model: &str) -> &'static str {
    match model {
        "sandybridge" | "ivybridge" | "haswell" | "broadwell" | "skylake" => "uncore_cbox_0",
        "icelake" | "tigerlake" | "rocketlake" | "alderlake" => "uncore_clock",
        "meteorlake" | "arrowlake" => "uncore_cncu",
        _ => "uncore_sncu",
    }
}

/// Intel gives these counters no code, so Linux has made some up.
fn free_running(name: &str) -> Result<(String, String)> {
    let kinds = [("CLOCKTICKS", 0x10), ("TOTAL_REQCOUNT", 0x10), ("RDCAS", 0x20), ("WRCAS", 0x30)];
    let pmus = [
        ("_IIO_", "iio_free_running"),
        ("_MC0_", "imc_free_running_0"),
        ("_MC1_", "imc_free_running_1"),
    ];
    let kind = kinds.iter().find(|(word, _)| name.contains(word));
    let pmu = pmus.iter().find(|(word, _)| name.contains(word));
    let ((_, mask), (_, pmu)) = kind.zip(pmu).context("this free-running counter is unknown")?;
    Ok((format!("uncore_{pmu}"), format!("{NO_SELECTOR},umask={mask:#x}")))
}
