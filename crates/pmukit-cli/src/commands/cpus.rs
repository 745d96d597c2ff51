//! Not written yet.

use crate::problem::{Outcome, Problem};

#[derive(clap::Args)]
pub(crate) struct Args {}

pub(crate) fn run(_: Args) -> Outcome {
    Err(Problem::unable("not written yet"))
}
