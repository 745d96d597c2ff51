//! The subcommands, one module each.

mod check;
mod compare;
mod cpus;
mod data;
mod decode;
mod doctor;
mod encode;
mod info;
mod list;
mod manuals;
mod merge;
mod msr;
mod plan;
mod record;
mod report;
mod snippet;
mod stat;

use crate::problem::Outcome;

#[derive(clap::Subcommand)]
// Only the chosen command's arguments are built, which shortens every start.
#[command(defer = true)]
#[allow(clippy::large_enum_variant, reason = "there is one value in the whole program")]
pub(crate) enum Command {
    /// Count events while a command runs
    Stat(stat::Args),
    /// Compare two results of `stat --json`, or two commands
    Compare(compare::Args),
    /// Add up the results of a parallel job's ranks
    Merge(merge::Args),
    /// Sample where events happen, and write a profile
    Record(record::Args),
    /// Show where a profile's samples fell
    Report(report::Args),
    /// List events and metrics
    List(list::Args),
    /// Show one event or metric in full
    Info(info::Args),
    /// List the CPUs that have built-in tables
    Cpus(cpus::Args),
    /// Get the vendors' descriptions and metrics
    Data(data::Args),
    /// Place events on counters, or explain why they clash
    Plan(plan::Args),
    /// Turn events into register values, or into another tool's spelling
    Encode(encode::Args),
    /// Turn a register value into its fields and its event
    Decode(decode::Args),
    /// Validate an event description file or CPU folder
    Check(check::Args),
    /// Read, change, dump and watch model-specific registers
    Msr(msr::Args),
    /// Count events for one execution of a few instructions
    Snippet(snippet::Args),
    /// Show what works on this machine, and why the rest does not
    Doctor(doctor::Args),
    /// Print completions for a shell
    Completions(manuals::CompletionsArgs),
    /// Write the man pages into a folder
    Man(manuals::ManArgs),
}

impl Command {
    pub(crate) fn run(self) -> Outcome {
        match self {
            Self::Stat(args) => stat::run(args),
            Self::Compare(args) => compare::run(args),
            Self::Merge(args) => merge::run(args),
            Self::Record(args) => record::run(args),
            Self::Report(args) => report::run(args),
            Self::List(args) => list::run(args),
            Self::Info(args) => info::run(args),
            Self::Cpus(args) => cpus::run(args),
            Self::Data(args) => data::run(args),
            Self::Plan(args) => plan::run(args),
            Self::Encode(args) => encode::run(args),
            Self::Decode(args) => decode::run(args),
            Self::Check(args) => check::run(args),
            Self::Msr(args) => msr::run(args),
            Self::Snippet(args) => snippet::run(args),
            Self::Doctor(args) => doctor::run(args),
            Self::Completions(args) => manuals::completions(args),
            Self::Man(args) => manuals::man(args),
        }
    }
}

#[cfg(test)]
mod tests {
    use clap::CommandFactory;

    /// Deferred arguments come last, so a doc comment on their struct would win.
    #[test]
    fn arguments_leave_their_commands_summary_alone() {
        let listed = crate::Cli::command();
        let mut built = listed.clone();
        built.build();
        for (listed, built) in listed.get_subcommands().zip(built.get_subcommands()) {
            assert_eq!(built.get_about(), listed.get_about());
        }
    }
}
