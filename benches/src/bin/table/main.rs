//! `cargo xtask bench`: each speed target beside its peer, in one run.

mod builds;
mod library;
mod peers;
mod programs;
mod rig;
mod row;
mod timing;

use std::path::{Path, PathBuf};
use std::process::ExitCode;

use anyhow::Result;
use clap::{Parser, ValueEnum};

use crate::row::Row;

/// Measures each speed target beside its peer. It fails if a row has regressed or cannot be measured.
#[derive(Parser)]
#[command(bin_name = "cargo xtask bench")]
struct Args {
    /// What to measure [default: everything]
    topics: Vec<Topic>,
    /// One of Intel's event files, to load in place of a generated one
    #[arg(long, value_name = "FILE")]
    intel_json: Option<PathBuf>,
    /// Measure build times and program sizes instead, which takes minutes
    #[arg(long, conflicts_with_all = ["topics", "intel_json"])]
    builds: bool,
}

#[derive(Clone, Copy, Debug, ValueEnum)]
enum Topic {
    Encode,
    First,
    Stat,
    Read,
    Load,
    Growth,
    /// Boots the x86 rig
    Rig,
}

impl Topic {
    fn measure(self, args: &Args) -> Result<Vec<Row>> {
        match self {
            Self::Encode => library::encode(),
            Self::First => library::first_encoding(),
            Self::Stat => programs::stat(),
            Self::Read => library::read(),
            Self::Load => library::load(args.intel_json.as_deref()),
            Self::Growth => programs::growth(),
            Self::Rig => rig::rows(),
        }
    }
}

fn main() -> Result<ExitCode> {
    let args = Args::parse();
    if args.builds {
        return builds::report().map(|()| ExitCode::SUCCESS);
    }
    let topics = if args.topics.is_empty() { Topic::value_variants() } else { &args.topics };
    let mut outcome = ExitCode::SUCCESS;
    row::print_heading();
    for topic in topics {
        let rows = topic.measure(&args);
        if !rows.as_ref().is_ok_and(|rows| !rows.iter().any(Row::has_regressed)) {
            outcome = ExitCode::FAILURE;
        }
        match rows {
            Ok(rows) => rows.iter().for_each(Row::print),
            Err(error) => eprintln!("{topic:?} was not measured: {error:#}"),
        }
    }
    Ok(outcome)
}

/// A program that was built together with this one.
fn sibling(name: &str) -> Result<PathBuf> {
    Ok(std::env::current_exe()?.with_file_name(name))
}

fn workspace_root() -> &'static Path {
    Path::new(env!("CARGO_MANIFEST_DIR")).parent().expect("benches lies inside the workspace")
}
