//! Development tasks, run as `cargo xtask TASK`.

mod api;
mod bench;
mod cache;
mod codegen;
mod cross;
mod event_data;
mod import;
mod outside;
mod registers;
mod release;
mod toolchain;
mod update;
mod vm;

use std::path::Path;
use std::process::ExitCode;

use clap::Parser;

#[derive(Parser)]
#[command(bin_name = "cargo xtask")]
enum Task {
    /// Fetch upstream event descriptions with git, import them, and generate the tables
    Update(update::Args),
    /// The same from plain folders
    Import(import::Args),
    /// Generate pmukit-tables from event_data/
    Codegen(codegen::Args),
    /// Run the system tests on a real kernel in an emulated machine
    Vm(vm::Args),
    /// Type-check the workspace for other systems and for bare metal
    Cross(cross::Args),
    /// Compare the public API with the last release's
    Api(api::Args),
    /// Build and run programs that get the last commit from a git URL
    Outside,
    /// Measure each speed target beside its peer
    Bench(bench::Args),
}

fn main() -> ExitCode {
    let outcome = match Task::parse() {
        Task::Update(args) => update::run(args),
        Task::Import(args) => import::run(args),
        Task::Codegen(args) => codegen::run(args),
        Task::Vm(args) => vm::run(args),
        Task::Cross(args) => cross::run(args),
        Task::Api(args) => api::run(args),
        Task::Outside => outside::run(),
        Task::Bench(args) => bench::run(args),
    };
    outcome
        .inspect_err(|error| eprintln!("error: {error:#}"))
        .map_or(ExitCode::FAILURE, |()| ExitCode::SUCCESS)
}

fn workspace_root() -> &'static Path {
    Path::new(env!("CARGO_MANIFEST_DIR")).parent().expect("xtask lies inside the workspace")
}
