//! The flags of `pmukit record`.

use std::ffi::OsString;
use std::num::{NonZeroU16, NonZeroU64};
use std::path::PathBuf;
use std::time::Duration;

use pmukit::sampling::{CallGraph, Rate, RecordOptions};

use crate::args::{EventArgs, HostArgs, RARER, ScopeArgs};
use crate::commands::report::DEFAULT_FILE;
use crate::control_arg::ControlArg;

#[derive(clap::Args)]
#[command(mut_args = crate::perf_flags::let_last_win)]
pub(crate) struct Args {
    #[command(flatten)]
    pub(super) events: EventArgs,
    /// Take a sample every N events, or on the timer every N nanoseconds
    #[arg(short = 'c', long, visible_alias = "count", value_name = "N", value_parser = period)]
    period: Option<NonZeroU64>,
    /// Take this many samples a second, or `max` [default: 1999, or every hit of a tracepoint]
    #[arg(short = 'F', long, visible_alias = "freq", value_name = "HZ", conflicts_with = "period")]
    #[arg(value_parser = frequency)]
    frequency: Option<NonZeroU64>,
    /// Record each sample's callers
    #[arg(short = 'g')]
    callers: bool,
    /// Find callers by `fp[,DEPTH]`, frame pointers, or `dwarf[,SIZE]`, a copy of the stack
    #[arg(long, value_name = "METHOD", value_parser = call_graph, num_args = 0..=1)]
    call_graph: Option<Option<CallGraph>>,
    /// Where to write the profile, as gzipped pprof
    #[arg(short, long, value_name = "FILE", default_value = DEFAULT_FILE)]
    pub(super) output: PathBuf,
    #[command(flatten)]
    pub(super) scope: ScopeArgs,
    /// Give the summary as one JSON object, on standard error
    #[arg(long)]
    pub(super) json: bool,
    /// The command to run, and its arguments. With -a, -C, -p or -t, it only sets the duration
    #[arg(trailing_var_arg = true, value_name = "COMMAND")]
    pub(super) command: Vec<OsString>,
    #[command(flatten, next_help_heading = RARER)]
    pub(super) host: HostArgs,
    /// Wait so many milliseconds, or sample only within ranges such as 10-20,30-40; -1 waits for --control
    #[arg(short = 'D', long, value_name = "MS", value_parser = delay, allow_negative_numbers = true)]
    pub(super) delay: Option<Switches>,
    /// Take `enable` and `disable` from fifo:COMMANDS[,ANSWERS] or fd:N[,M]
    #[arg(long, value_name = "PIPES")]
    pub(super) control: Option<ControlArg>,
    /// The size of each CPU's buffer: pages, or bytes with B, K, M or G
    #[arg(short, long, value_name = "SIZE", value_parser = buffer_bytes)]
    mmap_pages: Option<usize>,
    /// Look for debug files in FOLDER/.build-id, before /usr/lib/debug; may be repeated
    #[arg(long, value_name = "FOLDER")]
    pub(super) debug_dir: Vec<PathBuf>,
    /// Sample only user code
    #[arg(long, conflicts_with = "all_kernel")]
    pub(super) all_user: bool,
    /// Sample only the kernel
    #[arg(long)]
    pub(super) all_kernel: bool,
    /// Fail if the kernel allows less than -F
    #[arg(long)]
    pub(super) strict_freq: bool,
    /// Check the flags and events, and record nothing
    #[arg(long)]
    pub(super) dry_run: bool,
    /// Print only errors; the profile still keeps its warnings
    #[arg(short, long, conflicts_with = "verbose")]
    pub(super) quiet: bool,
    /// Also print the events' codes and the sizes of buffers
    #[arg(short, long, action = clap::ArgAction::Count)]
    pub(super) verbose: u8,
    /// perf's flags for what pmukit does anyway: it keeps periods, compresses, and has no cache
    /// of files by build id
    #[arg(short = 'P', short_aliases = ['z', 'N', 'B'], long = "no-buildid-cache")]
    #[arg(alias = "no-buildid", hide = true, action = clap::ArgAction::Count)]
    always_so: u8,
}

impl Args {
    pub(super) fn options(&self) -> RecordOptions {
        let mut options = RecordOptions::default();
        options.rate = self.period.map(Rate::Period).or(self.frequency.map(Rate::Frequency));
        let method = self.call_graph.or(self.callers.then_some(None));
        options.call_graph = method.map(Option::unwrap_or_default);
        options.buffer_bytes = self.mmap_pages;
        options.paused = self.delay.as_ref().is_some_and(|it| !it.0[0].is_zero());
        options
    }
}

/// The times from the start at which sampling goes on, off, on and so forth.
#[derive(Clone)]
pub(super) struct Switches(pub Vec<Duration>);

fn period(text: &str) -> Result<NonZeroU64, &'static str> {
    text.trim().parse().map_err(|_| {
        "expected a positive number; perf's --period, which takes none, is -P here and always on"
    })
}

fn frequency(text: &str) -> Result<NonZeroU64, &'static str> {
    if text.trim().eq_ignore_ascii_case("max") {
        return Ok(NonZeroU64::MAX);
    }
    text.trim().parse().map_err(|_| "expected a positive number, or `max`")
}

fn call_graph(text: &str) -> Result<CallGraph, &'static str> {
    /// With its header, a sample must fit a size of 16 bits.
    const LARGEST_COPY: u16 = 65_528;
    let (method, number) = text.split_once(',').map_or((text, None), |(a, b)| (a, Some(b.trim())));
    match &*method.trim().to_ascii_lowercase() {
        "fp" => {
            let depth = number.map(str::parse).transpose();
            Ok(CallGraph::FramePointers { depth: depth.map_err(|_| "DEPTH is from 1 to 65535")? })
        }
        "dwarf" => {
            let size = |text| {
                let bytes = u16::try_from(bytes(text, 1)?).ok().filter(|&it| it <= LARGEST_COPY);
                NonZeroU16::new(bytes?)
            };
            let bytes = number.map(|it| size(it).ok_or("SIZE is from 1 to 65528 bytes"));
            Ok(CallGraph::Unwound { bytes: bytes.transpose()? })
        }
        "lbr" => Err("pmukit lacks perf's `lbr`; `dwarf` needs no frame pointers either"),
        _ => Err("expected `fp[,DEPTH]` or `dwarf[,SIZE]`; -g alone chooses for you"),
    }
}

fn buffer_bytes(text: &str) -> Result<usize, &'static str> {
    #[cfg(unix)]
    let page = rustix::param::page_size();
    #[cfg(not(unix))]
    let page = 4096;
    if text.contains(',') {
        return Err("pmukit lacks perf's second size, which is for hardware traces");
    }
    bytes(text, page).filter(|&it| it > 0).ok_or("expected pages, or a size such as 512K or 4M")
}

/// A number of bytes with B, K, M or G after it, or else a number of `units`.
fn bytes(text: &str, unit: usize) -> Option<usize> {
    let text = text.trim().to_ascii_uppercase();
    let number = text.trim_end_matches(|c: char| !c.is_ascii_digit());
    let unit = match text[number.len()..].trim() {
        "" => unit,
        "B" => 1,
        "K" | "KB" | "KIB" => 1 << 10,
        "M" | "MB" | "MIB" => 1 << 20,
        "G" | "GB" | "GIB" => 1 << 30,
        _ => return None,
    };
    Some(usize::try_from(number.parse::<u64>().ok()?).unwrap_or(usize::MAX).saturating_mul(unit))
}

fn delay(text: &str) -> Result<Switches, &'static str> {
    if text.trim() == "-1" {
        return Ok(Switches(vec![Duration::MAX]));
    }
    let time =
        |text: &str| text.trim().parse::<u32>().ok().map(|it| Duration::from_millis(it.into()));
    let range =
        |text: &str| text.split_once('-').and_then(|(on, off)| Some([time(on)?, time(off)?]));
    let ranges = || Some(text.split(',').map(range).collect::<Option<Vec<_>>>()?.concat());
    let times = time(text).map(|it| vec![it]).or_else(ranges);
    let times = times.filter(|it| it.is_sorted_by(|a, b| a < b));
    times.map(Switches).ok_or("expected milliseconds, or rising ranges of them such as 10-20,30-40")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn values_mean_what_they_do_in_perf() {
        for (text, expected) in [("3", Some(12_288)), ("100B", Some(100)), (" 4m", Some(4 << 20))] {
            assert_eq!(bytes(text, 4096), expected);
        }
        assert!(["", "K", "1.5M", "4X", "-1"].iter().all(|text| bytes(text, 1).is_none()));

        let millis =
            |text| delay(text).ok().map(|it| it.0.iter().map(Duration::as_millis).collect());
        assert_eq!(millis("500"), Some(vec![500]));
        assert_eq!(millis("10-20, 30-40"), Some(vec![10, 20, 30, 40]));
        assert!(
            ["-2", "20-10", "10-20,15-30", "10,20", "1s"]
                .into_iter()
                .all(|it| millis(it).is_none())
        );

        assert_eq!(
            call_graph("DWARF,4096"),
            Ok(CallGraph::Unwound { bytes: NonZeroU16::new(4096) })
        );
        assert_eq!(
            call_graph("fp,32"),
            Ok(CallGraph::FramePointers { depth: NonZeroU16::new(32) })
        );
        assert!(
            ["lbr", "./app", "dwarf,65529", "dwarf,0", "fp,"]
                .map(call_graph)
                .iter()
                .all(Result::is_err)
        );
    }
}
