//! A comparison as text, Markdown or JSON.

use std::io::{self, Write};

use pmukit::compare::{CONFIDENCE, Change, Comparison, Finding, Gate, Kind, Row, Runs, Side};
use serde_json::json;

use crate::output::Align::{Left, Right};
use crate::output::{self, BAD, CAUTION, Columns, FAINT, GOOD, one_line, with_commas};

const HEADING: [&str; 6] = ["event", "base", "new", "change", "95% margin", "verdict"];

pub(super) fn text(out: &mut dyn Write, comparison: &Comparison, gate: &Gate) -> io::Result<()> {
    let mut table = Columns::new([Left, Right, Right, Right, Right, Left]);
    table.heading(HEADING);
    for row in &comparison.rows {
        let mut cells = cells(row, gate).map(|cell| one_line(&cell));
        let style = match row.finding {
            Finding::NotGated => FAINT,
            Finding::Ok => GOOD,
            Finding::Regression => BAD,
            _ => CAUTION,
        };
        cells[5] = format!("{style}{}{style:#}", cells[5]);
        table.row(cells);
    }
    table.write(out)?;
    writeln!(out, "\n{}", summary(comparison, gate))?;
    let remarks = remarks(comparison);
    remarks
        .iter()
        .try_for_each(|remark| writeln!(out, "{CAUTION}note{CAUTION:#}: {}", one_line(remark)))
}

pub(super) fn markdown(
    out: &mut dyn Write,
    comparison: &Comparison,
    gate: &Gate,
) -> io::Result<()> {
    writeln!(out, "| {} |\n|---|--:|--:|--:|--:|---|", HEADING.join(" | "))?;
    for row in &comparison.rows {
        let mut cells = cells(row, gate).map(|cell| escaped(&cell));
        if row.finding == Finding::Regression {
            cells[5] = format!("**{}**", cells[5]);
        }
        writeln!(out, "| {} |", cells.join(" | "))?;
    }
    writeln!(out, "\n{}", summary(comparison, gate))?;
    remarks(comparison).iter().try_for_each(|remark| writeln!(out, "\nNote: {}", escaped(remark)))
}

pub(super) fn json(out: &mut dyn Write, comparison: &Comparison, gate: &Gate) -> io::Result<()> {
    let side = |side: &Option<Side>| {
        let Side { status, runs, .. } = side.as_ref()?;
        Some(
            json!({"status": status, "value": runs.map(Runs::mean), "runs": runs.map(Runs::count)}),
        )
    };
    let object = |row: &Row| {
        json!({
            "name": row.name,
            "verdict": row.finding.as_str(),
            "base": side(&row.base),
            "new": side(&row.new),
            "change_percent": row.change.and_then(Change::percent),
            "margin_percent": row.change.and_then(Change::margin_percent),
            "reason": row.reason,
        })
    };
    let rows = |kind| comparison.rows.iter().filter(move |row| row.kind == kind).map(object);
    let object = json!({
        "verdict": comparison.worst().as_str(),
        "fail_above_percent": gate.fail_above,
        "fail_below_percent": gate.fail_below,
        "confidence": CONFIDENCE,
        "rounds": comparison.rounds,
        "events": rows(Kind::Event).collect::<Vec<_>>(),
        "metrics": rows(Kind::Metric).collect::<Vec<_>>(),
        "elapsed": rows(Kind::Elapsed).next(),
        "notes": comparison.notes,
    });
    output::write_json(out, &object)
}

fn cells(row: &Row, gate: &Gate) -> [String; 6] {
    let change = row.change.map(|change| match change.percent() {
        // An exact count can fail a gate by less than two decimals show.
        Some(percent) if percent != 0.0 && change.margin() == Some(0.0) => {
            format!("{}{}%", if percent > 0.0 { "+" } else { "" }, output::rounded(percent))
        }
        Some(percent) => format!("{percent:+.2}%"),
        None => "from zero".to_owned(),
    });
    let margin = row.change.map(|change| match (change.margin_percent(), change.margin()) {
        (Some(percent), _) if change.percent().is_some() => format!("±{percent:.2}%"),
        (_, Some(count)) if count.is_finite() => format!("±{count:.2}"),
        _ => "unknown".to_owned(),
    });
    let has_limit = gate.fail_above.or(gate.fail_below).is_some();
    let verdict = match (row.finding, row.change.filter(|_| row.reason.is_none())) {
        (Finding::Ok | Finding::NotGated, Some(change)) if !has_limit => {
            direction(change).to_owned()
        }
        (Finding::NotGated, Some(change)) => format!("{}, not gated", direction(change)),
        _ => row.finding.as_str().replace('-', " "),
    };
    let (change, margin) = (change.unwrap_or_default(), margin.unwrap_or_default());
    [
        row.name.clone(),
        value(&row.base, row.kind),
        value(&row.new, row.kind),
        change,
        margin,
        verdict,
    ]
}

fn direction(change: Change) -> &'static str {
    match change.difference() {
        0.0 => "the same",
        _ if change.margin().is_some_and(f64::is_infinite) => "too few runs",
        difference if difference.abs() <= change.margin().unwrap_or(0.0) => "within the noise",
        ..0.0 => "lower",
        _ => "higher",
    }
}

fn value(side: &Option<Side>, kind: Kind) -> String {
    let Some(side) = side else { return "absent".to_owned() };
    let Some(mean) = side.runs.map(Runs::mean) else { return side.status.clone() };
    let about = if side.status == "measured" { "" } else { "about " };
    let unit = side.unit.as_deref().unwrap_or_default();
    match side.scale {
        _ if kind == Kind::Metric => {
            format!("{about}{} {unit}", output::rounded(mean)).trim_end().into()
        }
        Some(1.0) if mean >= 1e3 => format!("{about}{} {unit}", with_commas(mean.round() as u64)),
        Some(scale) => format!("{about}{:.2} {unit}", mean * scale),
        None if mean < 100.0 && mean.fract() > 0.0 => format!("{about}{mean:.2}"),
        None => format!("{about}{}", with_commas(mean.round() as u64)),
    }
}

fn summary(comparison: &Comparison, gate: &Gate) -> String {
    let worst = comparison.worst();
    let judged = comparison.rows.iter().filter(|row| row.finding != Finding::NotGated);
    let noun = if judged.clone().all(|row| row.kind == Kind::Event) { "event" } else { "row" };
    let count = judged.clone().filter(|row| row.finding == worst).count();
    let share = format!("{count} of {} {noun}s", judged.count());
    let limits = [("rose", gate.fail_above), ("fell", gate.fail_below)];
    let limits = limits
        .iter()
        .filter_map(|(verb, limit)| Some(format!("{verb} by more than {}%", (*limit)?)));
    let beyond = limits.collect::<Vec<_>>().join(" or ");
    let verdict = match worst {
        Finding::NotMeasured => format!("Could not measure: {share}."),
        Finding::NotComparable => format!("Not comparable: {share}."),
        _ if beyond.is_empty() => "No limit was set: --fail-above sets one.".to_owned(),
        Finding::Regression => format!("Regression: {share} {beyond}."),
        Finding::Undecided => format!("Undecided: the noise hides whether {share} {beyond}."),
        _ => format!("No {noun} {beyond}."),
    };
    match comparison.rounds {
        Some(rounds @ 2..) => format!("{verdict} Each command was counted {rounds} times."),
        _ => verdict,
    }
}

/// Each reason once, with the rows that it applies to, and then the notes.
fn remarks(comparison: &Comparison) -> Vec<String> {
    let reasons = comparison.rows.iter().filter_map(|row| Some((row.reason.clone()?, &*row.name)));
    [output::by_reason(reasons), comparison.notes.clone()].concat()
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
