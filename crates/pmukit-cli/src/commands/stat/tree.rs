//! Top-down metrics as a tree, with its bottleneck and the commands to run next.

use std::collections::{HashMap, HashSet};
use std::io::{self, Write};

use pmukit::experiment::{Bottleneck, MetricResult, Results};
use pmukit_core::Scope;

use super::Args;
use crate::output::Align::Left;
use crate::output::{BAD, Columns, FAINT, HEADING, one_line};

fn bottleneck(metric: &MetricResult) -> Option<&Bottleneck> {
    metric.node.as_ref()?.bottleneck.as_ref()
}

/// Each metric, followed by its children, with its name after the branches that lead to it.
pub(super) fn labels(metrics: &[MetricResult]) -> Vec<(&MetricResult, String)> {
    let names: HashSet<_> = metrics.iter().map(|metric| &*metric.name).collect();
    let (mut children, mut pending) = (HashMap::<&str, Vec<_>>::new(), Vec::new());
    for metric in metrics.iter().rev() {
        match metric.node.as_ref().and_then(|node| node.parent.as_deref()) {
            Some(parent) if names.contains(parent) => children.entry(parent).or_default(),
            _ => &mut pending,
        }
        .push((metric, String::new(), ["", ""]));
    }
    let mut rows = Vec::new();
    while let Some((metric, stem, [fork, below])) = pending.pop() {
        let name = one_line(&metric.name);
        // The bottleneck is the whole's, and need not be each CPU's or thread's.
        let name = match bottleneck(metric)
            .filter(|_| metric.cpus.is_empty() && metric.shares.is_empty())
        {
            Some(_) => format!("{BAD}{name} <- bottleneck{BAD:#}"),
            None => name,
        };
        rows.push((metric, format!("{FAINT}{stem}{fork}{FAINT:#}{name}")));
        let own = children.remove(&*metric.name).unwrap_or_default();
        pending.extend(own.into_iter().enumerate().map(|(from_last, (child, ..))| {
            let lines = if from_last == 0 { ["└─ ", "   "] } else { ["├─ ", "│  "] };
            (child, format!("{stem}{below}"), lines)
        }));
    }
    rows
}

/// The commands that tell more of a bottleneck.
pub(super) struct NextSteps {
    /// Those of this command's flags that a deeper count needs too, each after a space.
    flags: String,
    has_metric_file: bool,
}

impl NextSteps {
    pub(super) fn after(args: &Args) -> Self {
        let files = args.metric_files.paths.iter();
        let files = files.map(|path| format!(" --metrics {}", quoted(&path.to_string_lossy())));
        let backend = args.backend.map(|backend| format!(" --backend {backend}"));
        let switches = [
            (args.passes, " --passes"),
            (args.all_user, " --all-user"),
            (args.all_kernel, " --all-kernel"),
        ];
        let switches = switches.into_iter().filter(|it| it.0).map(|(_, flag)| flag.to_owned());
        Self {
            flags: files.chain(backend).chain(switches).collect(),
            has_metric_file: !args.metric_files.paths.is_empty(),
        }
    }

    pub(super) fn write(&self, out: &mut dyn Write, results: &Results) -> io::Result<()> {
        let (flags, subject) = (&self.flags, subject(results));
        for metric in &results.metrics {
            let Some(found) = bottleneck(metric) else { continue };
            writeln!(out, "\n{HEADING}The bottleneck is {}.{HEADING:#}", one_line(&metric.name))?;
            let mut steps = Columns::new([Left, Left]).indented(2);
            if let Some(group) = &found.deeper {
                let needs_fetch = found.needs_vendors_file && !self.has_metric_file;
                let note = if needs_fetch { "  # after `pmukit data fetch`" } else { "" };
                steps
                    .row(["To see why:", &format!("pmukit stat{flags} -M {group}{subject}{note}")]);
            }
            let event = found.sample.iter().map(|event| format!(" -e {}", quoted(event)));
            let event: String = event.collect();
            steps.row(["To see where:", &format!("pmukit record{event}{subject}")]);
            steps.write(out)?;
        }
        Ok(())
    }
}

/// The arguments that count the same again.
fn subject(results: &Results) -> String {
    let list = |ids: Vec<String>| ids.join(",");
    let scope = match &results.scope {
        Some(Scope::Cpus(cpus)) => format!(" -C {cpus}"),
        Some(Scope::Processes(ids, _)) => {
            format!(" -p {}", list(ids.iter().map(|id| id.0.to_string()).collect()))
        }
        Some(Scope::Threads(ids, _)) => {
            format!(" -t {}", list(ids.iter().map(|id| id.0.to_string()).collect()))
        }
        _ => String::new(),
    };
    let words: String = results.command.iter().map(|word| format!(" {}", quoted(word))).collect();
    if words.is_empty() { scope } else { format!("{scope} --{words}") }
}

/// `word` as a shell reads it back, on one line.
fn quoted(word: &str) -> String {
    let is_plain = |c: char| c.is_ascii_alphanumeric() || "_-+.,:/@".contains(c);
    if !word.is_empty() && word.chars().all(is_plain) {
        word.into()
    } else if word.contains(char::is_control) {
        format!("$'{}'", word.as_bytes().escape_ascii())
    } else {
        format!("'{}'", word.replace('\'', r"'\''"))
    }
}

#[cfg(test)]
mod tests {
    #[test]
    fn a_word_stays_one_word() {
        for (word, expected) in [
            ("./a.out", "./a.out"),
            ("", "''"),
            ("it's $HOME", r"'it'\''s $HOME'"),
            ("a\n'\x1b", r"$'a\n\'\x1b'"),
        ] {
            assert_eq!(super::quoted(word), expected);
        }
    }
}
