//! Joins perf_event's recorder to the collector of profiles.

use std::collections::HashMap;
use std::path::PathBuf;
use std::time::Duration;

use pmukit_core::{Cause, PerfEncoding, PerfType, ProcessId, ResolvedEvent, Scope, SourceKind};
use pmukit_perf::sampling::{Rate, Record, RecordOptions, Recorder};
use pmukit_profile::{Amount, Callers, Collector, Mapping, Profile};

use crate::resolve::Syntax;
use crate::{Error, Target};

const TIMER: &str = "cpu-clock";
const NANOSECONDS: &str = "nanoseconds";

/// A profile in the making, through perf_event. It begins stopped.
///
/// ```no_run
/// use std::time::Duration;
///
/// use pmukit::sampling::profile::Grouping;
/// use pmukit::sampling::{RecordOptions, Recording};
/// use pmukit::{Children, ProcessId, Scope};
///
/// let scope = Scope::Processes(vec![ProcessId(4242)], Children::Included);
/// let host = pmukit::Target::host();
/// let mut recording = Recording::of_default_event(&host, &scope, &RecordOptions::default())?;
/// recording.start()?;
/// while recording.follow(Duration::from_millis(100))? {}
/// for row in recording.finish()?.rows(0, Grouping::Symbol) {
///     println!("{:6} {}", row.own.samples, row.name);
/// }
/// # Ok::<(), pmukit::Error>(())
/// ```
#[derive(Debug)]
pub struct Recording {
    recorder: Recorder,
    collector: Collector,
    events: Vec<ResolvedEvent>,
    notes: Vec<String>,
    timer_stands_in: bool,
    has_callers: bool,
    /// Whether each thread counts its own periods, as it does unless whole CPUs are sampled.
    is_by_thread: bool,
    /// For each event, its samples so far.
    sampled: Vec<Amount>,
    /// The processes that have begun a program and mapped none of it, and the programs' names.
    starting: HashMap<ProcessId, String>,
    /// A program that the kernel would not let us follow.
    escaped: Option<String>,
}

impl Recording {
    /// Opens `events`, from [`Target::resolve`](pmukit_plan::Target::resolve). One that cannot be sampled refuses them all.
    pub fn new(
        events: &[ResolvedEvent],
        scope: &Scope,
        options: &RecordOptions,
    ) -> Result<Self, Error> {
        super::refuse_sums(events)?;
        let recorder = Recorder::open(events, scope, options)?;
        let mut collector =
            Collector::new(events.iter().map(|event| (&*event.name, unit_of(event))));
        let warnings = events.iter().flat_map(|event| {
            event.warnings.iter().map(|warning| format!("{}: {warning}", event.name))
        });
        let notes: Vec<String> = warnings.chain(recorder.notes().iter().cloned()).collect();
        notes.iter().for_each(|note| collector.warn(note));
        Ok(Self {
            recorder,
            collector,
            events: events.to_vec(),
            notes,
            timer_stands_in: false,
            has_callers: options.call_graph.is_some(),
            is_by_thread: !matches!(scope, Scope::Cpus(_)),
            sampled: vec![Amount::default(); events.len()],
            starting: HashMap::new(),
            escaped: None,
        })
    }

    /// Opens the CPU's default event, which counts cycles, or the timer where no counter can
    /// interrupt.
    pub fn of_default_event(
        target: &Target,
        scope: &Scope,
        options: &RecordOptions,
    ) -> Result<Self, Error> {
        for events in
            [table_default(target), target.resolve("cycles", Syntax::Perf).ok()].iter().flatten()
        {
            let opened = Self::new(events, scope, options);
            let cause =
                opened.as_ref().err().and_then(Error::failure).map(|failure| failure.cause());
            if !matches!(cause, Some(Cause::NoPmu | Cause::NoSuchEvent)) {
                return opened;
            }
        }
        let timer = Self::new(&target.resolve(TIMER, Syntax::Perf)?, scope, options)?;
        Ok(Self { timer_stands_in: true, ..timer })
    }

    /// Each event, and the rate at which it is sampled.
    pub fn events(&self) -> impl Iterator<Item = (&ResolvedEvent, Rate)> {
        self.events.iter().zip(self.recorder.rates().iter().copied())
    }

    /// The options in force, with the sizes that were chosen.
    pub fn options(&self) -> RecordOptions {
        self.recorder.options()
    }

    /// Whether [`Recording::of_default_event`] had to take the timer.
    pub fn timer_stands_in(&self) -> bool {
        self.timer_stands_in
    }

    /// What a person should know, such as that only user code is sampled. The profile keeps these
    /// among its warnings.
    pub fn notes(&self) -> &[String] {
        &self.notes
    }

    /// Looks for separate debug files in `folder/.build-id` too, before `/usr/lib/debug`.
    pub fn add_debug_folder(&mut self, folder: impl Into<PathBuf>) {
        self.collector.add_debug_folder(folder);
    }

    /// Starts sampling. A command is sampled from its `exec`: let it go after this.
    pub fn start(&mut self) -> Result<(), Error> {
        self.recorder.start()?;
        self.collect();
        Ok(())
    }

    /// Waits until a buffer is half full, a signal arrives or `timeout` has passed, and collects
    /// what is there. Returns false once every sampled thread has ended. Samples are lost if this
    /// is not called before a buffer fills.
    pub fn follow(&mut self, timeout: Duration) -> Result<bool, Error> {
        let running = self.recorder.wait(timeout)?;
        self.collect();
        Ok(running)
    }

    /// Leaves off taking samples, or takes them again.
    pub fn set_paused(&mut self, paused: bool) -> Result<(), Error> {
        Ok(self.recorder.set_paused(paused)?)
    }

    /// Notes in the profile why it covers only part of the work, such as that the command failed.
    pub fn mark_incomplete(&mut self, why: impl Into<String>) {
        self.collector.mark_incomplete(why);
    }

    /// Stops sampling, and resolves the symbols.
    pub fn finish(mut self) -> Result<Profile, Error> {
        self.recorder.stop()?;
        self.collect();
        self.collector.add_loss(self.recorder.loss());
        if self.recorder.lost_track() {
            self.collector
                .warn("news of some mappings or processes was lost, so samples may be misplaced");
        } else if let Some(program) = self.escaped.as_ref().filter(|_| self.is_by_thread) {
            self.collector.mark_incomplete(format!(
                "{program} is set-user-ID or unreadable, so the kernel took no samples of it"
            ));
        }
        for (position, event) in self.events.iter().enumerate() {
            let needs_counter = event.sources.iter().any(|it| it.kind != SourceKind::Software);
            if let Some(gap) = gap(self.recorder.coverage(position)).filter(|_| needs_counter) {
                self.collector.warn(format!("{} {gap}; sample fewer events at once", event.name));
            } else if let Some(shortfall) = self.shortfall(position) {
                self.collector.warn(shortfall);
            }
        }
        Ok(self.collector.finish())
    }

    /// What to say if the samples of an event stand for much less than the kernel counted.
    fn shortfall(&self, position: usize) -> Option<String> {
        /// A thread leaves part of a period unsampled on each CPU, and a timer can be late.
        const ENOUGH: f64 = 0.9;
        const FEW_PERIODS: u64 = 20;
        let (event, Amount { samples, weight }) = (&self.events[position], self.sampled[position]);
        let counted = self.recorder.count(position).filter(|_| self.is_by_thread)?;
        let is_timer = unit_of(event) == NANOSECONDS;
        let period = weight.checked_div(samples).unwrap_or(match self.recorder.rates()[position] {
            Rate::Period(period) => period.get(),
            Rate::Frequency(hertz) if is_timer => 1_000_000_000 / hertz,
            Rate::Frequency(_) => 1,
        });
        // Losses have a warning of their own.
        let loss = self.recorder.loss();
        let explained = weight.saturating_add(loss.lost.saturating_mul(period));
        if explained as f64 >= ENOUGH * counted as f64
            || counted.saturating_sub(explained) < period.saturating_mul(FEW_PERIODS)
            || loss.throttled > 0
        {
            return None;
        }
        let missed = counted - weight;
        let amount = if is_timer {
            format!("{:.3} s of {:.3} s", missed as f64 / 1e9, counted as f64 / 1e9)
        } else {
            format!("{missed} of {counted} events")
        };
        let kernel = if is_timer && !self.recorder.samples_every_level(position) {
            "at a privilege level that is not sampled, or "
        } else {
            ""
        };
        Some(format!(
            "the samples of {} miss {amount} ({:.0}%), which fell {kernel}in threads that ended \
             within a period; for those, sample more often or with -a",
            event.name,
            100.0 * missed as f64 / counted as f64,
        ))
    }

    fn collect(&mut self) {
        let collector = &mut self.collector;
        let chains = if self.has_callers { Callers::FramePointers } else { Callers::Given };
        self.recorder.drain(|record| match record {
            Record::Sample { sample, period, kernel_frames, user_stack } => {
                self.sampled[sample.event] += Amount { samples: 1, weight: period };
                let callers = user_stack.map_or(chains, Callers::Unwound);
                collector.sample_with(callers, &sample, period, kernel_frames);
            }
            Record::Mapping { process, addresses, file_offset, inode, path, time_ns } => {
                self.starting.remove(&process);
                let mut mapping = Mapping::new(addresses, file_offset, path_from(path));
                (mapping.inode, mapping.mapped_at) = (inode, Recorder::time_of_day(time_ns));
                collector.map(process, &mapping);
            }
            Record::Name { thread: (process, thread), name, exec } => {
                let name = String::from_utf8_lossy(name);
                if exec {
                    self.starting.insert(process, name.to_string());
                    collector.exec(process);
                }
                collector.name_thread(process, thread, &name);
            }
            Record::Fork { parent, child } => collector.fork(parent, child),
            Record::Exit((process, thread)) => {
                // The kernel ends a task's events at an exec that raises its privileges.
                self.escaped = self.starting.remove(&process).or(self.escaped.take());
                collector.exit(process, thread);
            }
            _ => {}
        });
    }
}

/// Its period is left out: those in the tables were chosen for far slower CPUs.
fn table_default(target: &Target) -> Option<Vec<ResolvedEvent>> {
    let default = target.cpu().filter(|_| target.cores().len() == 1)?.default_event()?;
    let string = format!("{}:{}:{:#x}", default.name, default.period, default.unit_mask);
    let mut event = target.resolve(&string, Syntax::Operf).ok()?.pop()?;
    (event.name, event.period, event.privilege) = (default.name.into(), None, None);
    event
        .sources
        .iter()
        .all(|source| matches!(source.kind, SourceKind::Core(_)))
        .then(|| vec![event])
}

fn unit_of(event: &ResolvedEvent) -> &'static str {
    let clocks = [0, 1].map(|config| Some(PerfEncoding::new(PerfType::SOFTWARE, config)));
    if event.sources.iter().any(|source| clocks.contains(&source.perf)) {
        NANOSECONDS
    } else {
        "count"
    }
}

fn path_from(bytes: &[u8]) -> PathBuf {
    #[cfg(unix)]
    return <std::ffi::OsStr as std::os::unix::ffi::OsStrExt>::from_bytes(bytes).into();
    #[cfg(not(unix))]
    String::from_utf8_lossy(bytes).into_owned().into()
}

/// What to say of an event that had a counter for this share of the time.
fn gap(coverage: Option<f64>) -> Option<String> {
    /// The times that it is worked out from are not read at one moment.
    const WHOLE: f64 = 0.98;
    match coverage {
        None => Some("lost its counter, and took no samples from then on".into()),
        Some(share) => (share < WHOLE).then(|| {
            let percent = 100.0 * share;
            format!("had a counter for {percent:.0}% of the time, and took no samples in the rest")
        }),
    }
}
