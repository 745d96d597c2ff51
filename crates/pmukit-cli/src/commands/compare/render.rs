//! A comparison as text, Markdown or JSON.

use std::collections::HashMap;
use std::io::{self, Write};

use pmukit::compare::{CONFIDENCE, Change, Runs};
use serde_json::json;

use super::judgement::{Comparison, Finding, Row};
use super::stored::Event;
use crate::output::Align::{Left, Right};
use crate::output::{self, BAD, CAUTION, Columns, GOOD, with_commas};

const HEADING: [&str; 6] = ["event", "base", "new", "change", "95% margin", "verdict"];

pub(super) fn text(out: &mut dyn Write, comparison: &Comparison<'_>) -> io::Result<()> {
    let mut table = Columns::new([Left, Right, Right, Right, Right, Left]);
    table.heading(HEADING);
    for row in &comparison.rows {
        let mut cells = cells(row, comparison.limit).map(|cell| one_line(&cell));
        let style = match row.finding {
            Finding::Ok => GOOD,
            Finding::Regression => BAD,
            _ => CAUTION,
        };
        cells[5] = format!("{style}{}{style:#}", cells[5]);
        table.row(cells);
    }
    table.write(out)?;
    writeln!(out, "\n{}", summary(comparison))?;
    let remarks = remarks(comparison);
    remarks
        .iter()
        .try_for_each(|remark| writeln!(out, "{CAUTION}note{CAUTION:#}: {}", one_line(remark)))
}

pub(super) fn markdown(out: &mut dyn Write, comparison: &Comparison<'_>) -> io::Result<()> {
    writeln!(out, "| {} |\n|---|--:|--:|--:|--:|---|", HEADING.join(" | "))?;
    for row in &comparison.rows {
        let mut cells = cells(row, comparison.limit).map(|cell| escaped(&cell));
        if row.finding == Finding::Regression {
            cells[5] = format!("**{}**", cells[5]);
        }
        writeln!(out, "| {} |", cells.join(" | "))?;
    }
    writeln!(out, "\n{}", summary(comparison))?;
    remarks(comparison).iter().try_for_each(|remark| writeln!(out, "\nNote: {}", escaped(remark)))
}

pub(super) fn json(out: &mut dyn Write, comparison: &Comparison<'_>) -> io::Result<()> {
    let side = |event: Option<&Event>| {
        let (event, runs) = event.map(|event| (event, event.runs()))?;
        Some(
            json!({"status": event.status, "value": runs.map(Runs::mean), "runs": runs.map(Runs::count)}),
        )
    };
    let event = |row: &Row<'_>| {
        json!({
            "name": row.name,
            "verdict": row.finding.as_str(),
            "base": side(row.base),
            "new": side(row.new),
            "change_percent": row.change.and_then(Change::percent),
            "margin_percent": row.change.and_then(Change::margin_percent),
            "reason": row.reason,
        })
    };
    let object = json!({
        "verdict": comparison.worst().as_str(),
        "fail_above_percent": comparison.limit,
        "confidence": CONFIDENCE,
        "events": comparison.rows.iter().map(event).collect::<Vec<_>>(),
        "notes": comparison.notes,
    });
    output::write_json(out, &object)
}

fn cells(row: &Row<'_>, limit: Option<f64>) -> [String; 6] {
    let change = row.change.map(|change| match change.percent() {
        Some(percent) => format!("{percent:+.2}%"),
        None => "from zero".to_owned(),
    });
    let margin = row.change.map(|change| match (change.margin_percent(), change.margin()) {
        (Some(percent), _) if change.percent().is_some() => format!("±{percent:.2}%"),
        (_, Some(count)) => format!("±{count:.2}"),
        (_, None) => "unknown".to_owned(),
    });
    let verdict = match row.change {
        Some(change) if row.finding == Finding::Ok && limit.is_none() => {
            direction(change).to_owned()
        }
        _ => row.finding.as_str().replace('-', " "),
    };
    let (change, margin) = (change.unwrap_or_default(), margin.unwrap_or_default());
    [row.name.to_owned(), value(row.base), value(row.new), change, margin, verdict]
}

fn direction(change: Change) -> &'static str {
    match change.difference() {
        0.0 => "the same",
        difference if difference.abs() <= change.margin().unwrap_or(0.0) => "within the noise",
        ..0.0 => "lower",
        _ => "higher",
    }
}

fn value(event: Option<&Event>) -> String {
    let Some(event) = event else { return "absent".to_owned() };
    let Some(mean) = event.runs().map(Runs::mean) else { return event.status.clone() };
    let about = if event.status == "measured" { "" } else { "about " };
    match (event.scale, &event.unit) {
        (Some(scale), Some(unit)) => format!("{about}{:.2} {unit}", mean * scale),
        _ if mean < 100.0 && mean.fract() > 0.0 => format!("{about}{mean:.2}"),
        _ => format!("{about}{}", with_commas(mean.round() as u64)),
    }
}

fn summary(comparison: &Comparison<'_>) -> String {
    let worst = comparison.worst();
    let count = comparison.rows.iter().filter(|row| row.finding == worst).count();
    let share = format!("{count} of {} events", comparison.rows.len());
    match (worst, comparison.limit) {
        (Finding::NotMeasured, _) => format!("Could not measure: {share}."),
        (Finding::NotComparable, _) => format!("Not comparable: {share}."),
        (_, None) => "No limit was set: --fail-above sets one.".to_owned(),
        (Finding::Regression, Some(limit)) => {
            format!("Regression: {share} rose by more than {limit}%.")
        }
        (Finding::Undecided, Some(limit)) => {
            format!("No rise above {limit}% is shown, but {share} could hide one.")
        }
        (Finding::Ok, Some(limit)) => format!("No event rose by more than {limit}%."),
    }
}

/// Each reason once, with the events that it applies to, and then the notes.
fn remarks(comparison: &Comparison<'_>) -> Vec<String> {
    let mut names: HashMap<&str, Vec<&str>> = HashMap::new();
    let reasons = comparison.rows.iter().filter_map(|row| Some((row.reason.as_deref()?, row.name)));
    reasons.clone().for_each(|(reason, name)| names.entry(reason).or_default().push(name));
    let reasons = reasons
        .filter_map(|(reason, _)| Some(format!("{}: {reason}", names.remove(reason)?.join(", "))));
    reasons.chain(comparison.notes.iter().cloned()).collect()
}

/// Text from a file must not move the cursor, or start a line of its own.
fn one_line(text: &str) -> String {
    text.replace(char::is_control, " ")
}

/// `text` with nothing left that Markdown or HTML would act on within a line.
fn escaped(text: &str) -> String {
    let mut escaped = String::new();
    for character in one_line(text).chars() {
        escaped.extend(r"\`*_[]<>|&~$@#".contains(character).then_some('\\'));
        escaped.push(character);
    }
    escaped
}
