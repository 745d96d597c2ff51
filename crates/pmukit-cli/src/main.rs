//! The `pmukit` command: arguments and rendering over the `pmukit` crate.

mod args;
mod commands;
mod control_arg;
mod files;
mod metric_args;
mod output;
mod perf_flags;
mod problem;
mod register_args;
mod simulation;
mod watch;

use std::process::ExitCode;

use clap::Parser;

use crate::commands::Command;
use crate::problem::Exit;

/// CPU performance counters by event name.
#[derive(Parser)]
#[command(name = "pmukit", version, max_term_width = 100)]
struct Cli {
    #[command(subcommand)]
    command: Command,
}

fn main() -> ExitCode {
    let name = std::env::args_os().nth(1).unwrap_or_default().to_string_lossy().into_owned();
    // These pass on their command's status, so theirs must not look like one.
    let is_msr_with = name == "msr" && std::env::args_os().any(|word| word == "with");
    let wraps_a_command = name == "stat" || name == "record" || is_msr_with;
    let failure = |exit| match exit {
        Exit::BadInput | Exit::Unable if wraps_a_command => Exit::OwnFailure,
        other => other,
    };
    let exit = match Cli::try_parse() {
        Ok(cli) => cli.command.run().unwrap_or_else(|problem| {
            problem.print();
            failure(problem.exit())
        }),
        Err(usage) => {
            match perf_flags::refusal(&name, &usage).or_else(|| args::bad_number(&usage)) {
                Some(problem) => problem.print(),
                None => drop(usage.print()),
            }
            if usage.use_stderr() { failure(Exit::BadInput) } else { Exit::Success }
        }
    };
    exit.code().into()
}
