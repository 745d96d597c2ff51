//! What an experiment found. Users store this as JSON, so fields are only ever added.

use pmukit_core::{CpuNumber, Failure, Privilege, Scope, Status, Whole};

/// Plain data, which may gain fields, and whose field names are those of the JSON.
macro_rules! records {
    ($($record:item)*) => {$(
        #[derive(Clone, Debug, PartialEq)]
        #[cfg_attr(feature = "serde", derive(serde::Serialize))]
        #[non_exhaustive]
        $record
    )*};
}

records! {
    /// The counts of an experiment, and all that is needed to judge them.
    pub struct Results {
        pub(super) schema: u32,
        /// The command's words, if there was one.
        pub command: Vec<String>,
        /// The machine.
        pub cpu: Cpu,
        /// The back end's name.
        pub backend: &'static str,
        /// Whether the counts are a simulator's, and no measurement.
        pub simulated: bool,
        /// What was counted, if not the command.
        #[cfg_attr(feature = "serde", serde(serialize_with = "json::scope"))]
        pub scope: Option<Scope>,
        /// The choices that bear on what the counts mean.
        pub options: Options,
        /// The command's first status other than 0, which is 128 plus the signal if one ended it.
        pub exit_status: u8,
        /// The mean time of an execution.
        pub elapsed_ns: u64,
        /// The mean CPU time of the command and the children that it waited for, in user code.
        pub user_ns: Option<u64>,
        /// The same in the kernel.
        pub system_ns: Option<u64>,
        /// In the order asked.
        pub events: Vec<EventResult>,
        /// In the order asked.
        pub metrics: Vec<MetricResult>,
        /// The intervals, unless they went to an observer.
        #[cfg_attr(feature = "serde", serde(skip_serializing_if = "Vec::is_empty"))]
        pub intervals: Vec<Interval>,
        /// The passes, if they were asked for.
        #[cfg_attr(feature = "serde", serde(skip_serializing_if = "Vec::is_empty"))]
        pub passes: Vec<Pass>,
        /// How far the passes differed in their work, if there were several.
        #[cfg_attr(feature = "serde", serde(skip_serializing_if = "Option::is_none"))]
        pub drift: Option<Drift>,
        /// Each execution that is in the counts, in order.
        pub executions: Vec<Execution>,
        /// Every reason that the counts are not those of the command's whole work.
        pub shortfalls: Vec<Shortfall>,
        /// What a person should know before trusting the counts, the shortfalls first.
        pub notes: Vec<String>,
    }

    /// The machine that counted.
    pub struct Cpu {
        /// The name of its model.
        pub name: String,
        /// Such as `GenuineIntel-6-55-4`.
        pub identity: Option<String>,
        /// How its events are known: see [`Knowledge`](crate::Knowledge).
        pub knowledge: &'static str,
    }

    /// How an experiment was set up.
    pub struct Options {
        /// Whether the threads and processes that the target created were counted.
        pub children: bool,
        /// The runs asked for.
        pub repeat: u32,
        /// Whether passes were asked for.
        pub passes: bool,
        /// The time limit.
        pub timeout_ns: Option<u64>,
        /// The length of an interval.
        pub interval_ns: Option<u64>,
        /// The most intervals.
        pub interval_count: Option<u32>,
        /// The time at the start that was left out.
        pub delay_ns: Option<u64>,
        /// Whether another program could switch the counters.
        pub controlled: bool,
    }

    /// One execution of the command, or the one spell of counting without a command.
    pub struct Execution {
        /// The pass that it counted, from 0.
        pub pass: usize,
        /// What ended the counting.
        pub ending: Ending,
        /// The command's status, as a shell gives it.
        pub exit_status: u8,
        /// How long the counters were on.
        pub elapsed_ns: u64,
        /// The command's whole CPU time in user code, where the system tells it.
        pub user_ns: Option<u64>,
        /// The same in the kernel.
        pub system_ns: Option<u64>,
    }

    /// What ended an execution.
    #[derive(Copy, Eq)]
    #[cfg_attr(feature = "serde", serde(rename_all = "kebab-case"))]
    pub enum Ending {
        /// The command or the tasks ended by themselves, well or not.
        Finished,
        /// The timeout, or the last interval.
        Limit,
        /// The experiment was cancelled.
        Interrupted,
    }

    /// A reason that counts are not those of the whole work.
    pub struct Shortfall {
        /// For a program.
        pub kind: ShortfallKind,
        /// For a person.
        pub message: String,
    }

    /// The ways in which work goes uncounted.
    #[derive(Copy, Eq)]
    #[cfg_attr(feature = "serde", serde(rename_all = "kebab-case"))]
    pub enum ShortfallKind {
        /// The experiment was cancelled.
        Interrupted,
        /// A limit came before the command's end.
        CutShort,
        /// The command's status was not 0.
        Failed,
        /// One execution used up input that the others needed.
        Starved,
        /// Work went on where the counters could not follow.
        Escaped,
        /// One pass ran over a tenth more instructions than another.
        Uneven,
    }

    /// One event or preset, over every run.
    pub struct EventResult {
        /// As it was asked for.
        pub name: String,
        /// The count.
        #[cfg_attr(feature = "serde", serde(flatten))]
        pub total: Count,
        /// Each CPU's share, if that was asked for.
        #[cfg_attr(feature = "serde", serde(skip_serializing_if = "Vec::is_empty"))]
        pub cpus: Vec<OnCpu<Count>>,
        /// Each core's, die's, socket's, node's or thread's share, if that was asked for.
        #[cfg_attr(feature = "serde", serde(skip_serializing_if = "Vec::is_empty"))]
        pub shares: Vec<Share<Count>>,
        /// The only cgroup whose tasks it counts.
        #[cfg_attr(feature = "serde", serde(skip_serializing_if = "Option::is_none"))]
        pub cgroup: Option<String>,
        /// Each core type's share, on a hybrid machine.
        #[cfg_attr(feature = "serde", serde(skip_serializing_if = "Vec::is_empty"))]
        pub core_types: Vec<OnCoreType>,
        /// The levels that really counted.
        #[cfg_attr(feature = "serde", serde(serialize_with = "json::privilege"))]
        pub privilege: Option<Privilege>,
        /// What it counts as a whole, whichever tasks run there.
        #[cfg_attr(feature = "serde", serde(skip_serializing_if = "Option::is_none", serialize_with = "json::optional_text"))]
        pub whole: Option<Whole>,
        /// Whether the value is the mean of a register's samples, and no count.
        #[cfg_attr(feature = "serde", serde(skip_serializing_if = "std::ops::Not::not"))]
        pub sampled: bool,
        /// The unit of the value times the scale, unless it is a plain count.
        pub unit: Option<String>,
        /// What one count amounts to.
        pub scale: Option<f64>,
        /// Why there is no value.
        #[cfg_attr(feature = "serde", serde(flatten, serialize_with = "json::reason"))]
        pub reason: Option<Failure>,
        /// What was counted, in perf_event's terms. An interval does not repeat this.
        pub encodings: Vec<Encoding>,
    }

    /// A count, or the mean of several runs' counts.
    pub struct Count {
        /// The worst of the runs'.
        #[cfg_attr(feature = "serde", serde(serialize_with = "json::text"))]
        pub status: Status,
        /// The mean, if every run has a value.
        pub value: Option<Mean>,
        /// The mean of the unscaled counts.
        pub raw: u64,
        /// The mean time for which it should have counted.
        pub enabled_ns: u64,
        /// The mean time for which it had a counter.
        pub running_ns: u64,
        /// The share of the time for which it had a counter.
        pub coverage: f64,
        /// It is an estimate because it comes from a model of a cache or a predictor.
        #[cfg_attr(feature = "serde", serde(skip_serializing_if = "std::ops::Not::not"))]
        pub modelled: bool,
        /// Each run's value, if there are several.
        #[cfg_attr(feature = "serde", serde(skip_serializing_if = "Vec::is_empty"))]
        pub runs: Vec<Option<u64>>,
        /// Their standard deviation.
        #[cfg_attr(feature = "serde", serde(skip_serializing_if = "Option::is_none"))]
        pub deviation: Option<f64>,
    }

    /// A count, or a mean of counts that falls between two.
    #[derive(Copy)]
    #[cfg_attr(feature = "serde", serde(untagged))]
    pub enum Mean {
        /// It is exact.
        Whole(u64),
        /// It is not a whole number.
        Fraction(f64),
    }

    /// One CPU's share.
    pub struct OnCpu<T> {
        /// The CPU.
        #[cfg_attr(feature = "serde", serde(serialize_with = "json::cpu"))]
        pub cpu: CpuNumber,
        /// Its count or value.
        #[cfg_attr(feature = "serde", serde(flatten))]
        pub share: T,
    }

    /// The share of one core, die, socket, node or thread.
    pub struct Share<T> {
        /// As perf spells it: `S0-D0-C3`, `S0-D0`, `S0`, `N0`, or a thread's name and id, `app-4242`.
        pub name: String,
        /// On how many CPUs it was counted, unless it is a thread's.
        #[cfg_attr(feature = "serde", serde(skip_serializing_if = "Option::is_none"))]
        pub cpus: Option<usize>,
        /// Its count or value.
        #[cfg_attr(feature = "serde", serde(flatten))]
        pub share: T,
    }

    /// One core type's share.
    pub struct OnCoreType {
        /// perf's name for its PMU.
        pub pmu: String,
        /// Its count.
        #[cfg_attr(feature = "serde", serde(flatten))]
        pub share: Count,
    }

    /// The part of a `perf_event_attr` that decides what is counted.
    pub struct Encoding {
        /// perf's name for the PMU.
        pub pmu: String,
        /// `type`.
        pub r#type: u32,
        /// `config`.
        #[cfg_attr(feature = "serde", serde(serialize_with = "json::hex"))]
        pub config: u64,
        /// `config1`.
        #[cfg_attr(feature = "serde", serde(serialize_with = "json::hex"))]
        pub config1: u64,
        /// `config2`.
        #[cfg_attr(feature = "serde", serde(serialize_with = "json::hex"))]
        pub config2: u64,
        /// Which of `idle`, `guest` and `host` were left out.
        pub excludes: Vec<&'static str>,
    }

    /// One metric, over every run.
    pub struct MetricResult {
        /// Its name.
        pub name: String,
        /// Its unit, which may be empty.
        pub unit: String,
        /// Its value.
        #[cfg_attr(feature = "serde", serde(flatten))]
        pub total: MetricValue,
        /// Its value on each CPU that has a share of every input, if that was asked for.
        #[cfg_attr(feature = "serde", serde(skip_serializing_if = "Vec::is_empty"))]
        pub cpus: Vec<OnCpu<MetricValue>>,
        /// The same for cores, dies, sockets, nodes or threads.
        #[cfg_attr(feature = "serde", serde(skip_serializing_if = "Vec::is_empty"))]
        pub shares: Vec<Share<MetricValue>>,
        /// Its place in a top-down tree.
        #[cfg_attr(feature = "serde", serde(flatten))]
        pub node: Option<TreeNode>,
        /// Its formula, then what the names in that stand for. An interval does not repeat this.
        #[cfg_attr(feature = "serde", serde(skip_serializing_if = "String::is_empty"))]
        pub formula: String,
        /// What an input counts as a whole, whichever tasks run there.
        #[cfg_attr(feature = "serde", serde(skip_serializing_if = "Option::is_none", serialize_with = "json::optional_text"))]
        pub whole: Option<Whole>,
        /// The positions of its inputs among the events.
        pub events: Vec<usize>,
        /// What a person should know before trusting it. An interval does not repeat this.
        #[cfg_attr(feature = "serde", serde(skip_serializing_if = "Vec::is_empty"))]
        pub caveats: Vec<String>,
    }

    /// A metric's place in a top-down tree.
    pub struct TreeNode {
        /// The name of the metric above it.
        pub parent: Option<String>,
        /// Its depth, from 1.
        pub level: u8,
        /// What to do next, if it is its tree's bottleneck.
        #[cfg_attr(feature = "serde", serde(skip_serializing_if = "Option::is_none"))]
        pub bottleneck: Option<Bottleneck>,
    }

    /// How to learn more of the metric that costs most.
    pub struct Bottleneck {
        /// The group of metrics that divides it further.
        pub deeper: Option<String>,
        /// Whether that group is in a file of the vendor's that has not been loaded.
        pub needs_vendors_file: bool,
        /// An event whose samples show where it arises, if there is a better one than cycles.
        pub sample: Option<String>,
    }

    /// A metric's value, or the mean of several runs' values.
    pub struct MetricValue {
        /// The worst of its inputs' in any run.
        #[cfg_attr(feature = "serde", serde(serialize_with = "json::text"))]
        pub status: Status,
        /// The mean, if every run has a value.
        pub value: Option<f64>,
        /// Why there is none.
        pub reason: Option<String>,
        /// Each run's value, if there are several.
        #[cfg_attr(feature = "serde", serde(skip_serializing_if = "Vec::is_empty"))]
        pub runs: Vec<Option<f64>>,
        /// Their standard deviation.
        #[cfg_attr(feature = "serde", serde(skip_serializing_if = "Option::is_none"))]
        pub deviation: Option<f64>,
    }

    /// What was counted in one interval.
    pub struct Interval {
        /// The time from the start of counting.
        pub end_ns: u64,
        /// As in the results.
        pub events: Vec<EventResult>,
        /// As in the results.
        pub metrics: Vec<MetricResult>,
    }

    /// Events that were counted together.
    pub struct Pass {
        /// Their positions among the events.
        pub events: Vec<usize>,
    }

    /// Something that every pass counted.
    pub struct Drift {
        /// An event, or `elapsed`.
        pub name: String,
        /// One for each pass.
        pub values: Vec<Option<Mean>>,
        /// By how much the greatest exceeds the least.
        pub percent: Option<f64>,
    }
}

impl Mean {
    /// The nearest floating-point number.
    pub fn as_f64(self) -> f64 {
        match self {
            Self::Whole(count) => count as f64,
            Self::Fraction(mean) => mean,
        }
    }
}

impl Count {
    /// The standard error of the mean as a percentage of it, which is perf's `+-`.
    pub fn spread_percent(&self) -> Option<f64> {
        spread_percent(self.deviation?, self.runs.len(), self.value?.as_f64())
    }
}

impl MetricValue {
    /// The standard error of the mean as a percentage of it.
    pub fn spread_percent(&self) -> Option<f64> {
        spread_percent(self.deviation?, self.runs.len(), self.value?)
    }
}

impl Results {
    /// The time of each execution, in nanoseconds.
    pub fn elapsed(&self) -> Count {
        let times = self.executions.iter().map(|it| pmukit_core::Reading::exact(it.elapsed_ns));
        super::summing::Series(times.collect()).count()
    }
}

fn spread_percent(deviation: f64, runs: usize, mean: f64) -> Option<f64> {
    let error = deviation / (runs as f64).sqrt();
    Some(if error == 0.0 { 0.0 } else { 100.0 * error / mean.abs() }).filter(|it| it.is_finite())
}

/// The spellings of types that know nothing of serde.
#[cfg(feature = "serde")]
mod json {
    use serde::ser::SerializeMap;
    use serde::{Serialize, Serializer};

    use super::{CpuNumber, Failure, Privilege, Scope};

    type Written<S> = Result<<S as Serializer>::Ok, <S as Serializer>::Error>;

    pub(super) fn text<S: Serializer>(value: &impl std::fmt::Display, to: S) -> Written<S> {
        to.collect_str(value)
    }

    pub(super) fn optional_text<S: Serializer>(value: &Option<impl ToString>, to: S) -> Written<S> {
        value.as_ref().map(ToString::to_string).serialize(to)
    }

    pub(super) fn hex<S: Serializer>(value: &u64, to: S) -> Written<S> {
        to.collect_str(&format_args!("{value:#x}"))
    }

    pub(super) fn cpu<S: Serializer>(cpu: &CpuNumber, to: S) -> Written<S> {
        cpu.0.serialize(to)
    }

    pub(super) fn privilege<S: Serializer>(privilege: &Option<Privilege>, to: S) -> Written<S> {
        privilege.map(|it| it.to_string()).serialize(to)
    }

    pub(super) fn reason<S: Serializer>(reason: &Option<Failure>, to: S) -> Written<S> {
        let mut fields = to.serialize_map(Some(2))?;
        fields.serialize_entry("cause", &reason.as_ref().map(|it| it.cause().as_str()))?;
        fields.serialize_entry("reason", &reason.as_ref().map(Failure::to_string))?;
        fields.end()
    }

    pub(super) fn scope<S: Serializer>(scope: &Option<Scope>, to: S) -> Written<S> {
        #[derive(Serialize)]
        #[serde(tag = "kind", rename_all = "lowercase")]
        enum Stored {
            Command,
            Processes { ids: Vec<u32> },
            Threads { ids: Vec<u32> },
            Cpus { ids: Vec<u32> },
        }
        match scope {
            Some(Scope::Processes(ids, _)) => {
                Stored::Processes { ids: ids.iter().map(|id| id.0).collect() }
            }
            Some(Scope::Threads(ids, _)) => {
                Stored::Threads { ids: ids.iter().map(|id| id.0).collect() }
            }
            Some(Scope::ThisThread(_)) => Stored::Threads { ids: Vec::new() },
            Some(Scope::Cpus(cpus)) => Stored::Cpus { ids: cpus.iter().map(|cpu| cpu.0).collect() },
            _ => Stored::Command,
        }
        .serialize(to)
    }
}
