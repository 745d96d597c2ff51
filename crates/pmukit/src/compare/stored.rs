//! A result of `stat --json`, from any release. Only what every release promises is required.

use std::io::{self, Read};

use serde::Deserialize;
use serde::de::IgnoredAny;

use super::Runs;
use crate::experiment::Results;
use crate::ranks::Rank;

const LARGEST_FILE_MIB: u64 = 256;

/// The kernel numbers PMUs from here on as it finds them, differently from boot to boot.
const FIRST_DYNAMIC_TYPE: f64 = 6.0;

/// What comparing and merging need of an experiment's [`Results`].
#[derive(Clone, Debug)]
pub struct Stored(pub(crate) Object);

/// Why a stored result cannot be opened.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum ReadError {
    /// The bytes could not be had.
    #[error(transparent)]
    Io(#[from] io::Error),
    /// They are not one result. This says why, and where.
    #[error("{0}")]
    Malformed(String),
}

/// Every number is a float, since a tool that has passed the file on may have written 1 as `1.0`.
#[derive(Clone, Debug, Deserialize)]
#[serde(expecting = "the object that `pmukit stat --json` writes")]
pub(crate) struct Object {
    schema: f64,
    pub(crate) events: Vec<Entry>,
    #[serde(default)]
    pub(crate) metrics: Vec<Entry>,
    #[serde(default)]
    pub(crate) cpu: Cpu,
    pub(crate) backend: Option<String>,
    #[serde(default)]
    pub(crate) simulated: bool,
    command: Option<Vec<IgnoredAny>>,
    scope: Option<Scope>,
    pub(crate) options: Option<Options>,
    exit_status: Option<f64>,
    elapsed_ns: Option<f64>,
    #[serde(default)]
    executions: Vec<Execution>,
    #[serde(default)]
    shortfalls: Vec<Shortfall>,
    pub(crate) rank: Option<Rank>,
    /// How many ranks it is the sum of, if `merge` wrote it.
    pub(crate) ranks: Option<f64>,
}

#[derive(Clone, Debug, Default, Deserialize)]
pub(crate) struct Cpu {
    pub(crate) name: Option<String>,
    pub(crate) identity: Option<String>,
}

#[derive(Clone, Debug, Deserialize)]
struct Scope {
    kind: String,
    #[serde(default)]
    ids: Vec<f64>,
}

#[derive(Clone, Debug, Deserialize)]
pub(crate) struct Options {
    pub(crate) children: Option<bool>,
    pub(crate) delay_ns: Option<f64>,
    #[serde(default)]
    pub(crate) controlled: bool,
    timeout_ns: Option<f64>,
    interval_ns: Option<f64>,
    interval_count: Option<f64>,
}

#[derive(Clone, Debug, Deserialize)]
struct Execution {
    ending: String,
    elapsed_ns: f64,
}

#[derive(Clone, Debug, Deserialize)]
struct Shortfall {
    message: String,
}

/// An event, a metric or the elapsed time.
#[derive(Clone, Debug, Default, Deserialize)]
pub(crate) struct Entry {
    pub(crate) name: String,
    pub(crate) status: String,
    value: Option<f64>,
    runs: Option<Vec<Option<f64>>>,
    pub(crate) privilege: Option<String>,
    pub(crate) unit: Option<String>,
    pub(crate) scale: Option<f64>,
    pub(crate) reason: Option<String>,
    pub(crate) formula: Option<String>,
    pub(crate) whole: Option<String>,
    pub(crate) cgroup: Option<String>,
    #[serde(default)]
    pub(crate) modelled: bool,
    #[serde(default)]
    pub(crate) sampled: bool,
    encodings: Option<Vec<Encoding>>,
}

#[derive(Clone, Debug, Deserialize)]
struct Encoding {
    pmu: String,
    r#type: f64,
    config: String,
    config1: String,
    config2: Option<String>,
    #[serde(default)]
    excludes: Vec<String>,
}

impl Stored {
    /// Reads the JSON of one result, up to 256 MiB.
    pub fn read(reader: impl Read) -> Result<Self, ReadError> {
        let (mut bytes, limit) = (Vec::new(), LARGEST_FILE_MIB << 20);
        if reader.take(limit + 1).read_to_end(&mut bytes)? as u64 > limit {
            return Err(ReadError::Malformed(format!("it is larger than {LARGEST_FILE_MIB} MiB")));
        }
        parse(&bytes).and_then(Object::checked).map(Self).map_err(ReadError::Malformed)
    }
}

impl TryFrom<&Results> for Stored {
    type Error = ReadError;

    fn try_from(results: &Results) -> Result<Self, ReadError> {
        Self::read(&*serde_json::to_vec(results).map_err(io::Error::from)?)
    }
}

fn parse(bytes: &[u8]) -> Result<Object, String> {
    let text = match bytes {
        [0x1f, 0x8b, ..] => {
            return Err("it is gzipped, as a profile from `pmukit record` is".into());
        }
        [0xff, 0xfe, ..] | [0xfe, 0xff, ..] | [_, 0, ..] | [0, _, ..] => {
            return Err("it is in UTF-16, and must be in UTF-8".into());
        }
        _ => String::from_utf8_lossy(bytes),
    };
    let text = text.trim_start_matches('\u{feff}');
    let mut values = serde_json::Deserializer::from_str(text).into_iter::<Object>();
    let first = values.next().ok_or("it is empty")?.map_err(|error| {
        if text.trim_start().starts_with('{') {
            error.to_string()
        } else {
            format!("it is not a JSON object: {error}")
        }
    })?;
    match values.next() {
        None => Ok(first),
        Some(Ok(_)) => Err("it holds more than one result, as after `stat --append`".into()),
        Some(Err(error)) => Err(format!("something follows the result: {error}")),
    }
}

impl Object {
    fn checked(mut self) -> Result<Self, String> {
        for entry in self.events.iter_mut().chain(&mut self.metrics) {
            entry.status = entry.status.trim().to_lowercase();
        }
        if self.ranks.is_some() {
            // What has no sum over ranks leaves nothing to compare.
            self.events.retain(|it| it.value.is_some() || !it.claims_a_value());
        }
        // A metric is an estimate because an input is.
        let mut estimates = self.events.iter().filter(|it| it.status == "estimated").peekable();
        let is_modelled = estimates.peek().is_some() && estimates.all(|it| it.modelled);
        self.metrics
            .iter_mut()
            .for_each(|it| it.modelled = is_modelled && it.status == "estimated");
        if self.schema != 1.0 {
            return Err(format!("it has schema {}, and this release reads 1", self.schema));
        }
        if self.events.is_empty() && self.executions.is_empty() {
            return Err("it has no events".into());
        }
        let flaw = |entry: &Entry, least: f64| {
            let flaw = match entry.runs().filter(|runs| runs.least >= least).zip(entry.value) {
                None => entry
                    .claims_a_value()
                    .then_some("should have a count, and its value or a run is none"),
                Some((runs, value)) => ((runs.mean() - value).abs() > 1.0 + 1e-9 * value.abs())
                    .then_some("has a value that is not the mean of its runs"),
            };
            Some(format!("`{}` {}", entry.name, flaw?))
        };
        let of_events = self.events.iter().find_map(|event| flaw(event, 0.0));
        of_events
            .or_else(|| self.metrics.iter().find_map(|it| flaw(it, f64::MIN)))
            .map_or(Ok(self), Err)
    }

    /// What must be equal in two results. The ids of processes change with every run.
    pub(crate) fn scope(&self) -> Option<String> {
        self.scope.as_ref().map(|scope| match &*scope.kind {
            "cpus" => format!("{} CPUs", scope.ids.len()),
            kind => kind.to_owned(),
        })
    }

    /// The CPUs or tasks that it counted in place of a command.
    pub(crate) fn watched(&self) -> Vec<u32> {
        self.scope.iter().flat_map(|scope| &scope.ids).map(|&id| id as u32).collect()
    }

    /// For how long it counted, if no command decided that.
    pub(crate) fn window(&self) -> Option<String> {
        let options =
            self.options.as_ref().filter(|_| self.command.as_ref().is_some_and(Vec::is_empty))?;
        let intervals =
            options.interval_ns.zip(options.interval_count).map(|(length, count)| length * count);
        let limit = options.timeout_ns.into_iter().chain(intervals).reduce(f64::min);
        let limit = limit.filter(|_| self.executions.iter().any(|it| it.ending == "limit"));
        Some(limit.map_or("the tasks' whole life".into(), |ns| format!("{} ms", ns / 1e6)))
    }

    /// Why its counts are not those of some whole work.
    pub(crate) fn shortfall(&self) -> Option<String> {
        // The first release recorded only the status.
        let failed = self.exit_status.filter(|&status| status != 0.0);
        let interrupted = self.executions.iter().any(|it| it.ending == "interrupted");
        (self.shortfalls.first().map(|shortfall| shortfall.message.clone()))
            .or(failed.map(|status| format!("the command failed with status {status}")))
            .or(interrupted.then(|| "it counted for as long as it took to be interrupted".into()))
    }

    /// Adds a result of the same experiment, as one more run.
    pub(crate) fn absorb(&mut self, run: &Self) {
        let own = self.events.iter_mut().chain(&mut self.metrics);
        for (own, run) in own.zip(run.events.iter().chain(&run.metrics)) {
            own.runs.get_or_insert_default().push(run.value);
            if own.claims_a_value() && run.status != "measured" {
                (own.status, own.reason) = (run.status.clone(), run.reason.clone());
            }
        }
        let elapsed_ns = run.elapsed_ns.unwrap_or_default();
        self.executions.push(Execution { ending: "finished".into(), elapsed_ns });
        self.shortfalls.extend_from_slice(&run.shortfalls);
    }

    /// This result without its runs, ready to [`absorb`](Self::absorb) some.
    pub(crate) fn emptied(&self) -> Self {
        let mut empty = Self { executions: Vec::new(), shortfalls: Vec::new(), ..self.clone() };
        empty.events.iter_mut().chain(&mut empty.metrics).for_each(|entry| entry.runs = None);
        empty
    }

    pub(crate) fn elapsed(&self) -> Option<Entry> {
        Some(Entry {
            name: super::ELAPSED.into(),
            status: "measured".into(),
            value: Some(self.elapsed_ns?),
            runs: Some(self.executions.iter().map(|it| Some(it.elapsed_ns)).collect()),
            unit: Some("msec".into()),
            scale: Some(1e-6),
            ..Entry::default()
        })
    }
}

impl Entry {
    /// Its values, if its status allows any.
    pub(crate) fn runs(&self) -> Option<Runs> {
        let value = self.value.filter(|_| self.claims_a_value())?;
        match self.runs.as_deref() {
            None | Some([]) => Runs::of_either_sign([value]),
            Some(runs) => Runs::of_either_sign(runs.iter().copied().collect::<Option<Vec<_>>>()?),
        }
    }

    /// Each run's value, in order.
    pub(crate) fn series(&self) -> impl Iterator<Item = f64> {
        self.runs.iter().flatten().flatten().copied()
    }

    pub(crate) fn encoding(&self) -> Option<String> {
        self.each_encoding(|Encoding { pmu, r#type, config, config1, .. }| {
            let kind = (*r#type < FIRST_DYNAMIC_TYPE).then(|| format!("type={type},"));
            Some(format!("{pmu}/{}config={config},config1={config1}/", kind.unwrap_or_default()))
        })
    }

    /// The part of the encoding that the first release did not record.
    pub(crate) fn filter(&self) -> Option<String> {
        self.each_encoding(|encoding| {
            let excludes = encoding.excludes.iter().map(|what| format!(",exclude_{what}"));
            Some(format!("config2={}{}", encoding.config2.as_ref()?, excludes.collect::<String>()))
        })
    }

    fn each_encoding(&self, spell: impl Fn(&Encoding) -> Option<String>) -> Option<String> {
        let each: Option<Vec<_>> = self.encodings.as_ref()?.iter().map(spell).collect();
        Some(each?.join(" + ").to_lowercase())
    }

    /// A model gives the same for the same work, where turns on a counter have an unknown error.
    pub(crate) fn can_be_judged(&self) -> bool {
        self.status == "measured" || (self.status == "estimated" && self.modelled)
    }

    fn claims_a_value(&self) -> bool {
        matches!(&*self.status, "measured" | "estimated")
    }
}
