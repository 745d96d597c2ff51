//! `pmukit msr status`.

use std::io::{self, Write};

use pmukit::Target;
use pmukit::msr::CounterStatus;
use pmukit_core::{CounterSet, Request};
use serde::Serialize;

use super::{Cpus, Machine};
use crate::output::{Align, Columns, FAINT, with_commas};
use crate::problem::Outcome;

#[derive(clap::Args)]
pub(super) struct Args {
    #[command(flatten)]
    cpus: Cpus,
}

#[derive(Serialize)]
struct Report {
    counters: Vec<Row>,
}

#[derive(Serialize)]
struct Row {
    cpu: u32,
    counter: u8,
    fixed: bool,
    state: &'static str,
    event: Option<String>,
    privilege: Option<String>,
    interrupts: bool,
    value: u64,
    owner: Option<Owner>,
}

#[derive(Serialize)]
struct Owner {
    pid: u32,
    alive: bool,
}

pub(super) fn run(args: &Args, machine: &Machine) -> Outcome {
    let (target, cpus) = (&machine.target, args.cpus.chosen(&machine.msr, true)?);
    machine.perform(
        |msr| msr.status(&cpus),
        |statuses| {
            let report =
                || Report { counters: statuses.iter().map(|it| Row::new(target, it)).collect() };
            machine.format.print(report, |out| write_table(out, target, &statuses))
        },
    )
}

/// The table's name for `request`, or else its codes.
fn event_name(target: &Target, core: usize, request: &Request) -> Option<String> {
    let route = request.selection.routes.first()?;
    let name = target.cores().get(core).and_then(|core| core.name_of(request));
    name.or_else(|| Some(format!("event={:#x},umask={:#x}", route.code, route.unit_mask)))
}

impl Row {
    fn new(target: &Target, status: &CounterStatus) -> Self {
        let state = match status {
            CounterStatus { counting: true, .. } => "counting",
            CounterStatus { enabled: true, .. } => "held-back",
            CounterStatus { owner: Some(_), .. } => "reserved",
            _ => "idle",
        };
        let request = status.request.filter(|_| state != "idle");
        Self {
            cpu: status.cpu.0,
            counter: status.counter.number(),
            fixed: status.counter.is_fixed(),
            state,
            event: request.and_then(|request| event_name(target, status.core, &request)),
            privilege: request.map(|request| request.privilege.to_string()),
            interrupts: status.interrupts,
            value: status.value,
            owner: status.owner.map(|owner| Owner { pid: owner.pid, alive: owner.alive }),
        }
    }

    fn user(&self) -> String {
        match self.owner {
            Some(Owner { pid, alive: true }) => format!("pmukit, process {pid}"),
            Some(Owner { pid, .. }) => format!("process {pid}, dead: run `pmukit msr recover`"),
            None if self.interrupts => "the kernel, to judge by its interrupt".into(),
            None => "unknown".into(),
        }
    }
}

fn write_table(out: &mut dyn Write, target: &Target, statuses: &[CounterStatus]) -> io::Result<()> {
    use Align::{Left, Right};
    let mut table = Columns::new([Right, Left, Left, Left, Left, Right, Left]);
    table.heading(["cpu", "counter", "state", "event", "levels", "value", "user"]);
    for of_cpu in statuses.chunk_by(|one, next| one.cpu == next.cpu) {
        let cpu = of_cpu[0].cpu.to_string();
        let mut idle = CounterSet::EMPTY;
        for status in of_cpu {
            let row = Row::new(target, status);
            if row.state == "idle" {
                idle = idle.with(status.counter);
                continue;
            }
            table.row([
                cpu.clone(),
                CounterSet::from(status.counter).to_string(),
                row.state.into(),
                row.event.clone().unwrap_or_default(),
                row.privilege.clone().unwrap_or_default(),
                with_commas(row.value),
                row.user(),
            ]);
        }
        if !idle.is_empty() {
            table.row(
                [cpu, idle.to_string(), "idle".into()].map(|it| format!("{FAINT}{it}{FAINT:#}")),
            );
        }
    }
    table.write(out)
}
