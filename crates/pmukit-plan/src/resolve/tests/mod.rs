//! Event strings against built-in tables and a mock of sysfs.

mod dialects;
mod kernels_own;
mod machine;
mod other_tools;
mod perf;
mod properties;
mod uncore;

use std::fmt::Write;

use pmukit_core::{Privilege, ResolvedEvent};

use super::Syntax;
use crate::Target;

/// `type:config[:config1]` for each source, then the levels if the string names any.
fn summary(event: &ResolvedEvent) -> String {
    let sources = event.sources.iter().map(|source| match source.perf {
        Some(perf) if perf.config1 == 0 => format!("{}:{:#x}", perf.kind.0, perf.config),
        Some(perf) => format!("{}:{:#x}:{:#x}", perf.kind.0, perf.config, perf.config1),
        None => "none".to_owned(),
    });
    let mut text = sources.collect::<Vec<_>>().join("+");
    if event.unavailable.is_some() {
        text += "unavailable";
    }
    event.privilege.iter().for_each(|levels: &Privilege| write!(text, " {levels}").unwrap());
    text
}

/// Each row is a list and its events' summaries, or the kind of error and the text that it points at.
#[track_caller]
fn check(target: &Target, syntax: Syntax, rows: &[(&str, &str)]) {
    let faults = rows.iter().filter_map(|&(list, expected)| {
        let (actual, detail) = match target.resolve(list, syntax) {
            Ok(events) => {
                (events.iter().map(summary).collect::<Vec<_>>().join(", "), String::new())
            }
            Err(error) => {
                (format!("{} `{}`", error.kind().as_str(), &list[error.span()]), error.to_string())
            }
        };
        (actual != expected).then(|| format!("{list}: {actual}, not {expected} {detail}"))
    });
    let faults: Vec<_> = faults.collect();
    assert!(faults.is_empty(), "on {}:\n{}", target.name(), faults.join("\n"));
}

fn cpu(name: &str) -> Target {
    Target::named(name).unwrap()
}

#[track_caller]
fn one(target: &Target, syntax: Syntax, text: &str) -> ResolvedEvent {
    target.resolve(text, syntax).unwrap().remove(0)
}
