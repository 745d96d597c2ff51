//! The keys of an event or metric in Intel's and Linux's files, however they are typed.

use super::Severity;
use super::json::Value;
use super::reader::{Radix, Reader};

// Not derived: the files' own tools accept a repeated key, and misspelt keys need their places.
macro_rules! entry {
    ($($field:ident: $key:literal,)*) => {
        /// One event or metric.
        #[derive(Clone, Copy, Default)]
        pub(super) struct Entry<'a> {
            $(pub(super) $field: Option<Value<'a>>,)*
            /// An unknown key, and the one of [`DECIDING_KEYS`] that it seems to stand for.
            misspelt: Option<(Value<'a>, &'static str)>,
        }

        const KEYS: &[&str] = &[$($key),*];

        impl<'a> Entry<'a> {
            fn slot(&mut self, key: &str) -> Option<&mut Option<Value<'a>>> {
                match key {
                    $($key => Some(&mut self.$field),)*
                    _ => None,
                }
            }

            /// This entry, with whatever it lacks taken from `base`.
            pub(super) fn over(self, base: &Self) -> Self {
                let misspelt = self.misspelt.or(base.misspelt);
                Self { $($field: self.$field.or(base.$field),)* misspelt }
            }
        }
    };
}

entry! {
    event_name: "EventName",
    standard_name: "ArchStdEvent",
    summary: "BriefDescription",
    details: "PublicDescription",
    unit: "Unit",
    code: "EventCode",
    config: "ConfigCode",
    unit_mask: "UMask",
    second_unit_mask: "UMaskExt",
    counters: "Counter",
    counters_without_smt: "CounterHTOff",
    threshold: "CounterMask",
    invert: "Invert",
    edge: "EdgeDetect",
    equal: "Equal",
    any_thread: "AnyThread",
    registers: "MSRIndex",
    register_value: "MSRValue",
    filter: "Filter",
    code_extension: "ExtSel",
    restriction: "ProgrammingRestriction",
    alone: "TakenAlone",
    pebs: "PEBS",
    precise: "Precise",
    pebs_record: "CollectPEBSRecord",
    deprecated: "Deprecated",
    errata: "Errata",
    period: "SampleAfterValue",
    metric_name: "MetricName",
    legacy_name: "LegacyName",
    metric_groups: "MetricGroup",
    expression: "MetricExpr",
    threshold_expression: "MetricThreshold",
    scale_unit: "ScaleUnit",
    formula: "Formula",
    events: "Events",
    constants: "Constants",
    unit_of_measure: "UnitOfMeasure",
    level: "Level",
    parent: "ParentCategory",
    locate_with: "LocateWith",
    metric_threshold: "Threshold",
    threshold_metrics: "ThresholdMetrics",
}

/// The keys without which an entry still gives a number, but another one, each with what other tools
/// and manuals call it.
const DECIDING_KEYS: [(&str, &[&str]); 14] = [
    ("UMask", &["unitmask", "mask", "subevent"]),
    ("UMaskExt", &["umask2", "unitmask2", "unitmaskext"]),
    ("CounterMask", &["cmask", "cntmask", "countmask", "thresh"]),
    ("Invert", &["inv", "inverted", "invertmask"]),
    ("EdgeDetect", &["edge"]),
    ("Equal", &["eq"]),
    ("AnyThread", &["any"]),
    ("MSRIndex", &["msr"]),
    ("MSRValue", &["offcorersp", "ldlat", "frontend", "config1"]),
    ("Counter", &[]),
    ("Unit", &["pmu"]),
    ("ScaleUnit", &["scale", "scalefactor", "unitscale"]),
    ("MetricExpr", &[]),
    ("ConfigCode", &["config"]),
];

/// A member that needs a second look once the whole object is in.
pub(super) enum Oddity<'a> {
    Unknown { key: Value<'a>, value: Value<'a> },
    Repeated { key: Value<'a> },
}

impl<'a> Entry<'a> {
    /// Takes one member of the object.
    pub(super) fn set(&mut self, key: Value<'a>, value: Value<'a>, odd: &mut Vec<Oddity<'a>>) {
        let written = key.written();
        let slot = match self.slot(written) {
            Some(slot) => Some(slot),
            None if is_ignored(written) => return,
            None => {
                let known = KEYS.iter().find(|known| letters(known).eq(letters(written)));
                known.and_then(|known| self.slot(known))
            }
        };
        let Some(slot) = slot else { return odd.push(Oddity::Unknown { key, value }) };
        if slot.is_some_and(|earlier| earlier.written() != value.written()) {
            odd.push(Oddity::Repeated { key });
        }
        *slot = Some(value).filter(|value| !value.is_null());
    }

    /// Once every member is in, warns of the odd ones.
    pub(super) fn review(&mut self, reader: &mut Reader, odd: &[Oddity<'a>]) {
        for oddity in odd {
            match *oddity {
                Oddity::Unknown { key, value } => self.review_unknown(reader, key, value),
                Oddity::Repeated { key } => {
                    reader.warn(key.location(), "this key is repeated, and its last value counts");
                }
            }
        }
    }

    fn review_unknown(&mut self, reader: &mut Reader, key: Value<'a>, value: Value<'a>) {
        let Some(meant) = meant_by(key.written()) else {
            // A vendor's later file may have a new field of the event select register.
            let is_number = Radix::Prefixed.parse(value.written()).is_some();
            if is_number && !value.is_nothing() && self.is_core_event() {
                reader.warn(key.location(), "unknown key, so its value is ignored");
            }
            return;
        };
        let own = self.slot(meant).and_then(|slot| *slot);
        let differs = own.map_or(!value.is_nothing(), |own| own.written() != value.written());
        if differs && DECIDING_KEYS.iter().any(|&(deciding, _)| deciding == meant) {
            self.misspelt.get_or_insert((key, meant));
        } else {
            let message = format!("unknown key, so it is ignored; is `{meant}` meant?");
            reader.warn(key.location(), message);
        }
    }

    /// Leaves the entry out if a key that decides its number is misspelt.
    pub(super) fn check_spelling(&self, reader: &mut Reader) {
        // On an event, `Threshold` is what LIKWID and Intel's manual call the counter mask.
        let threshold = self.metric_threshold.filter(|it| !it.is_nothing() && self.code.is_some());
        let (place, meant) = match (self.misspelt, threshold) {
            (Some(misspelt), _) => misspelt,
            (None, Some(value)) if self.metric_name.is_none() => (value, "CounterMask"),
            _ => return,
        };
        let why = format_args!("the entry has an unknown key where `{meant}` seems to be meant");
        reader.leave_out(Severity::Error, place.location(), why);
    }

    pub(super) fn is_core_event(&self) -> bool {
        self.event_name.is_some()
            && self.unit.is_none_or(|unit| {
                matches!(unit.written(), "" | "cpu") || unit.written().starts_with("cpu_")
            })
    }
}

/// The keys of upstream's files that say nothing we use.
fn is_ignored(key: &str) -> bool {
    matches!(
        key,
        "PEBScounters"
            | "PDISTCounter"
            | "PDIR_COUNTER"
            | "PRECISE_STORE"
            | "Data_LA"
            | "L1_Hit_Indication"
            | "Offcore"
            | "Offmodule"
            | "Speculative"
            | "ELLC"
            | "CounterType"
            | "FCMask"
            | "PortMask"
            | "PerPkg"
            | "Experimental"
            | "RetirementLatencyMin"
            | "RetirementLatencyMean"
            | "RetirementLatencyMax"
    )
}

/// A key without its letter case and its word separators.
fn letters(key: &str) -> impl Iterator<Item = u8> {
    key.bytes().filter(|byte| !b"_- ".contains(byte)).map(|byte| byte.to_ascii_lowercase())
}

/// The known key that an unknown one is another name for, or is one slip away from.
fn meant_by(key: &str) -> Option<&'static str> {
    let folded = |key: &str| letters(key).map(char::from).collect::<String>();
    let key = folded(key);
    let synonym = DECIDING_KEYS.iter().find(|(_, others)| others.contains(&&*key));
    synonym.map(|&(known, _)| known).or_else(|| {
        KEYS.iter().copied().find(|known| {
            known.len().abs_diff(key.len()) <= 1 && strsim::osa_distance(&key, &folded(known)) == 1
        })
    })
}
