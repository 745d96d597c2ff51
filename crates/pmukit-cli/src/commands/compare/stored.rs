//! A result of `stat --json`, from any release. Only what every release promises is required.

use std::fs::File;
use std::io::Read;
use std::path::Path;

use pmukit::compare::Runs;
use serde::Deserialize;
use serde::de::IgnoredAny;

use crate::problem::Problem;

const LARGEST_FILE_MIB: u64 = 256;

/// The kernel numbers PMUs from here on as it finds them, differently from boot to boot.
const FIRST_DYNAMIC_TYPE: u32 = 6;

#[derive(Deserialize)]
#[serde(expecting = "the object that `pmukit stat --json` writes")]
pub(super) struct Stored {
    schema: u32,
    pub(super) events: Vec<Event>,
    #[serde(default)]
    pub(super) metrics: Vec<IgnoredAny>,
    #[serde(default)]
    pub(super) cpu: Cpu,
    pub(super) backend: Option<String>,
    pub(super) scope: Option<Scope>,
    pub(super) exit_status: Option<u8>,
}

#[derive(Default, Deserialize)]
pub(super) struct Cpu {
    pub(super) name: Option<String>,
    pub(super) identity: Option<String>,
}

#[derive(Deserialize)]
pub(super) struct Scope {
    kind: String,
    #[serde(default)]
    ids: Vec<u32>,
}

#[derive(Deserialize)]
pub(super) struct Event {
    pub(super) name: String,
    pub(super) status: String,
    value: Option<f64>,
    runs: Option<Vec<Option<f64>>>,
    pub(super) privilege: Option<String>,
    pub(super) unit: Option<String>,
    pub(super) scale: Option<f64>,
    pub(super) reason: Option<String>,
    encodings: Option<Vec<Encoding>>,
}

#[derive(Deserialize)]
struct Encoding {
    pmu: String,
    r#type: u32,
    config: String,
    config1: String,
}

impl Stored {
    pub(super) fn read(path: &Path) -> Result<Self, Problem> {
        let bad = |why: &dyn std::fmt::Display| {
            Problem::bad_input(format_args!("{}: {why}", path.display()))
        };
        let (mut text, limit) = (String::new(), LARGEST_FILE_MIB << 20);
        let length = File::open(path)
            .and_then(|file| file.take(limit + 1).read_to_string(&mut text))
            .map_err(|error| bad(&error))?;
        if length as u64 > limit {
            return Err(bad(&format_args!("it is larger than {LARGEST_FILE_MIB} MiB")));
        }
        let stored: Self = serde_json::from_str(text.trim_start_matches('\u{feff}')).map_err(|error| {
            bad(&error).help("a file must hold one result and nothing else: write it with `pmukit stat --json -o FILE`")
        })?;
        if stored.schema != 1 {
            return Err(bad(&format_args!(
                "it has schema {}, and this release reads 1",
                stored.schema
            )));
        }
        if stored.events.is_empty() {
            return Err(bad(&"it has no events"));
        }
        match stored.events.iter().find_map(|event| Some((&event.name, event.flaw()?))) {
            Some((name, flaw)) => Err(bad(&format_args!("`{name}` {flaw}"))),
            None => Ok(stored),
        }
    }
}

impl Scope {
    /// What must be equal in two results. The ids of processes change with every run.
    pub(super) fn description(&self) -> String {
        match &*self.kind {
            "cpus" => format!("{} CPUs", self.ids.len()),
            kind => kind.to_owned(),
        }
    }
}

impl Event {
    /// Its name in one letter case, but for the modifiers, where `h` is not `H`.
    pub(super) fn key(&self) -> String {
        key(&self.name)
    }

    pub(super) fn is_named(&self, name: &str) -> bool {
        self.key() == key(name)
    }

    /// Its counts, if its status allows any.
    pub(super) fn runs(&self) -> Option<Runs> {
        let value = self.value.filter(|_| self.claims_a_value())?;
        match self.runs.as_deref() {
            None | Some([]) => Runs::new([value]),
            Some(runs) => Runs::new(runs.iter().copied().collect::<Option<Vec<_>>>()?),
        }
    }

    pub(super) fn encoding(&self) -> Option<String> {
        let each =
            self.encodings.as_ref()?.iter().map(|Encoding { pmu, r#type, config, config1 }| {
                let kind = (*r#type < FIRST_DYNAMIC_TYPE).then(|| format!("type={type},"));
                format!("{pmu}/{}config={config},config1={config1}/", kind.unwrap_or_default())
            });
        Some(each.collect::<Vec<_>>().join(" + ").to_lowercase())
    }

    fn claims_a_value(&self) -> bool {
        matches!(&*self.status, "measured" | "estimated")
    }

    fn flaw(&self) -> Option<&'static str> {
        match self.runs().zip(self.value) {
            None => self
                .claims_a_value()
                .then_some("should have a count, and its value or a run is none"),
            Some((runs, value)) => ((runs.mean() - value).abs() > 1.0 + 1e-9 * value)
                .then_some("has a value that is not the mean of its runs"),
        }
    }
}

fn key(name: &str) -> String {
    let name = name.trim();
    let (stem, modifiers) = name.split_at(name.find(':').unwrap_or(name.len()));
    stem.to_lowercase() + modifiers
}
