//! `pmukit snippet`: counts for one execution of a few instructions.

use std::num::NonZeroU32;
use std::time::Duration;

use pmukit::snippet::{Snippet, SnippetCount};
use pmukit_core::{CpuNumber, Status};
use serde::Serialize;

use crate::args::{EventArgs, HostArgs};
use crate::output::{self, Align, Columns, HEADING, one_line};
use crate::problem::{Exit, Outcome};

const USUAL_EVENTS: &str = "cycles,instructions,branches,branch-misses";

#[derive(clap::Args)]
pub(crate) struct Args {
    #[command(flatten)]
    events: EventArgs,
    #[command(flatten)]
    host: HostArgs,
    /// Instructions that run once beforehand, and are not counted
    #[arg(long, value_name = "ASSEMBLY", default_value = "", hide_default_value = true)]
    init: String,
    /// Copies in a row; the longer program has twice as many
    #[arg(long, value_name = "N", default_value = "100")]
    unroll: NonZeroU32,
    /// Times through the copies
    #[arg(long, value_name = "N", default_value = "100")]
    loops: NonZeroU32,
    /// Run on this CPU [default: the first that is allowed]
    #[arg(short = 'C', long)]
    cpu: Option<u32>,
    /// Give up if one run of the copies takes MS milliseconds
    #[arg(long, value_name = "MS", default_value = "5000")]
    timeout: NonZeroU32,
    /// Print one JSON object
    #[arg(long)]
    json: bool,
    /// Instructions in Intel's syntax, such as 'add rax, rbx; nop'. r14, rsi, rdi, rbp and rsp point to memory
    assembly: String,
}

#[derive(Serialize)]
struct Report<'a> {
    assembly: &'a str,
    init: &'a str,
    unroll: NonZeroU32,
    loops: NonZeroU32,
    events: Vec<Row<'a>>,
}

#[derive(Serialize)]
struct Row<'a> {
    name: &'a str,
    status: &'static str,
    value: Option<f64>,
    unit: Option<&'a str>,
    privilege: Option<String>,
    reason: Option<String>,
}

impl<'a> Row<'a> {
    fn new(count: &'a SnippetCount) -> Self {
        let (scale, unit) = match &count.unit {
            // The clocks count nanoseconds, which suit an instruction better.
            Some(unit) if unit.name == "msec" => (1.0, Some("ns")),
            Some(unit) => (unit.scale, Some(&*unit.name)),
            None => (1.0, None),
        };
        Self {
            name: &count.name,
            status: count.status.as_str(),
            value: count.value.map(|value| value * scale),
            unit,
            privilege: count.privilege.map(|privilege| privilege.to_string()),
            reason: count.reason.as_ref().map(ToString::to_string),
        }
    }
}

pub(crate) fn run(mut args: Args) -> Outcome {
    if args.events.events.is_empty() {
        (args.events.events, args.events.syntax) =
            (vec![USUAL_EVENTS.into()], pmukit::Syntax::Perf);
    }
    let target = args.host.target()?;
    let mut snippet = Snippet::new(&args.assembly);
    (snippet.init, snippet.unroll, snippet.loops) = (args.init.clone(), args.unroll, args.loops);
    (snippet.cpu, snippet.timeout) =
        (args.cpu.map(CpuNumber), Duration::from_millis(args.timeout.get().into()));
    let counts = snippet.measure(&target, &args.events.resolve(&target)?)?;
    let events: Vec<_> = counts.iter().map(Row::new).collect();
    if args.json {
        output::print_json(&Report {
            assembly: &args.assembly,
            init: &args.init,
            unroll: args.unroll,
            loops: args.loops,
            events,
        })?;
        return Ok(Exit::Success);
    }
    let mut table = Columns::new([Align::Right, Align::Left, Align::Left, Align::Left]).indented(2);
    for (count, row) in counts.iter().zip(&events) {
        // Noise must not show as -0.00.
        let value = row.value.map_or(row.status.into(), |it| {
            format!("{:.2}", if it.abs() < 0.005 { 0.0 } else { it })
        });
        let doubt =
            if row.value.is_some() && count.status != Status::Measured { row.status } else { "" };
        table.row([
            value,
            one_line(row.unit.unwrap_or_default()),
            one_line(row.name),
            doubt.into(),
        ]);
    }
    output::print(|out| {
        writeln!(out, "{HEADING}One execution of `{}`{HEADING:#}\n", one_line(&args.assembly))?;
        table.write(out)
    })?;
    let reasons = events.iter().filter_map(|row| Some((row.reason.clone()?, row.name)));
    output::by_reason(reasons).iter().for_each(|remark| output::warn(one_line(remark)));
    Ok(Exit::Success)
}
