//! `report --diff`: what grew and shrank since another profile.

use std::borrow::Cow;
use std::path::Path;

use pmukit_profile::{Change, Profile, Row, SampledEvent};
use serde::Serialize;

use super::json::About;
use super::{Args, caveats, percent, share, table};
use crate::output::{self, Align, BAD, Columns, FAINT, GOOD, HEADING};
use crate::problem::{Exit, Problem};

#[derive(Serialize)]
struct Report<'a> {
    #[serde(flatten)]
    about: About<'a>,
    base: About<'a>,
    changes: Vec<Changed<'a>>,
}

#[derive(Serialize)]
struct Changed<'a> {
    name: Cow<'a, str>,
    module: &'a str,
    #[serde(skip_serializing_if = "Option::is_none")]
    file: Option<&'a str>,
    #[serde(skip_serializing_if = "Option::is_none")]
    line: Option<u64>,
    base_samples: u64,
    samples: u64,
    base_percent: f64,
    percent: f64,
    weight_change: i128,
    within_noise: bool,
}

pub(super) fn print(
    profile: &Profile,
    position: usize,
    base_path: &Path,
    args: &Args,
) -> Result<(), Problem> {
    let (base, event) = (super::read(base_path)?, &profile.events()[position]);
    let Some(base_position) = base.events().iter().position(|it| it.name == event.name) else {
        let message = format!("{} has no samples of {}", base_path.display(), event.name);
        return Err(Problem::new(Exit::NotComparable, message).help(super::its_events(&base)));
    };
    if args.inclusive && profile.has_callers(position) != base.has_callers(base_position) {
        let problem = Problem::new(Exit::NotComparable, "only one of the profiles holds callers");
        return Err(problem.help(super::RECORD_CALLERS));
    }
    let [before, after] = [(&base, base_position), (profile, position)].map(|(profile, event)| {
        let mut rows = profile.rows(event, args.grouping(args.by));
        // Code without names is summed by module, which would count a stack many times.
        rows.retain(|row| row.is_named || !args.inclusive);
        rows
    });
    let amount = |row: &Row<'_>| if args.inclusive { row.inclusive } else { row.own };
    let changes = args.first(Change::between(before, after, amount));
    let base_event = &base.events()[base_position];
    if args.json {
        let changes = changes.into_iter().map(|it| changed(it, base_event, event)).collect();
        let (about, base) = (About::new(profile, position), About::new(&base, base_position));
        return Ok(output::print_json(&Report { about, base, changes })?);
    }

    caveats(&base)
        .iter()
        .for_each(|it| output::warn(format_args!("{}: {it}", base_path.display())));
    let (left, right) = (Align::Left, Align::Right);
    let mut columns = Columns::new([right, right, right, left, left, left]);
    let has_modules = changes.iter().any(|it| !it.module.is_empty() && it.module != it.name);
    let has_lines = changes.iter().any(|it| it.source.is_some());
    let [module, line] = [(has_modules, "module"), (has_lines, "line")]
        .map(|(is_shown, title)| if is_shown { title } else { "" });
    columns.heading(["base", "now", "change", module, line, args.by.title()]);
    for change in &changes {
        let (before, after) = (change.before.weight, change.after.weight);
        let (sign, style) = if after < before { ('-', GOOD) } else { ('+', BAD) };
        let (about, style) = if change.is_within_noise() { ("~ ", FAINT) } else { ("", style) };
        let amount = table::weight(before.abs_diff(after), &event.unit);
        columns.row([
            share(before, base_event.total.weight),
            share(after, event.total.weight),
            format!("{style}{about}{sign}{amount}{style:#}"),
            if has_modules { change.module.into() } else { String::new() },
            change.source.map(table::line).unwrap_or_default(),
            change.name.to_string(),
        ]);
    }
    Ok(output::print(|out| {
        writeln!(out, "{HEADING}base: {}", table::summary(base_event))?;
        writeln!(out, "now:  {}{HEADING:#}\n", table::summary(event))?;
        columns.write(out)?;
        if changes.iter().any(Change::is_within_noise) {
            writeln!(out, "\n~ is within the noise of sampling")?;
        }
        Ok(())
    })?)
}

fn changed<'a>(change: Change<'a>, base: &SampledEvent, event: &SampledEvent) -> Changed<'a> {
    Changed {
        within_noise: change.is_within_noise(),
        name: change.name,
        module: change.module,
        file: change.source.map(|(file, _)| file),
        line: change.source.map(|(_, line)| line),
        base_samples: change.before.samples,
        samples: change.after.samples,
        base_percent: percent(change.before.weight, base.total.weight),
        percent: percent(change.after.weight, event.total.weight),
        weight_change: i128::from(change.after.weight) - i128::from(change.before.weight),
    }
}
