//! `--control`, which `stat` and `record` share, and descriptors given by number.

use std::fs::File;
use std::path::PathBuf;
use std::str::FromStr;

use pmukit::experiment::Control;

use crate::problem::Problem;

/// Where commands come from, and where they are answered.
#[derive(Clone)]
pub(crate) enum ControlArg {
    Descriptors(u16, Option<u16>),
    Fifos(PathBuf, Option<PathBuf>),
}

impl FromStr for ControlArg {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let parse = || {
            let (kind, ends) = text.split_once(':')?;
            let (orders, answers) = ends.split_once(',').unwrap_or((ends, ""));
            let answers = Some(answers).filter(|it| !it.is_empty());
            let number = |text: &str| text.trim().parse();
            match kind {
                "fd" => Some(Self::Descriptors(
                    number(orders).ok()?,
                    answers.map(number).transpose().ok()?,
                )),
                "fifo" if !orders.is_empty() => {
                    Some(Self::Fifos(orders.into(), answers.map(PathBuf::from)))
                }
                _ => None,
            }
        };
        parse().ok_or("expected fifo:COMMANDS[,ANSWERS] or fd:N[,M]")
    }
}

impl ControlArg {
    pub(crate) fn open(&self) -> Result<Control, Problem> {
        Ok(match self {
            Self::Descriptors(orders, answers) => {
                Control::new(descriptor(*orders)?, answers.map(descriptor).transpose()?)
            }
            Self::Fifos(orders, answers) => Control::fifos(orders, answers.as_deref())?,
        })
    }
}

/// A descriptor that the program was started with.
pub(crate) fn descriptor(number: u16) -> Result<File, Problem> {
    pmukit_perf::copy_descriptor(number.into()).map_err(|_| {
        Problem::bad_input(format_args!("descriptor {number} is not open"))
            .help(format_args!("have the shell open it, as with `{number}<>FILE`"))
    })
}

pub(crate) fn nothing_to_wait_for() -> Problem {
    Problem::bad_input("-D -1 waits for `enable`, so it needs --control")
}
