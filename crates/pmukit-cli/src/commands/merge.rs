//! `pmukit merge`: the sum and spread of a parallel job's results.

use std::collections::HashSet;
use std::fs::{self, File};
use std::io::{self, Write};
use std::path::{Path, PathBuf};

use pmukit::compare::{ReadError, Stored};
use pmukit::ranks::{Fit, Merged, Total};
use serde_json::{Value, json};

use crate::output::Align::{Left, Right};
use crate::output::{self, CAUTION, Columns, one_line};
use crate::problem::{Exit, Outcome, Problem};
use crate::simulation;

#[derive(clap::Args)]
#[command(
    after_help = "Exit status: 5 if the ranks are unlike, else 4 if one is missing or was cut short."
)]
pub(crate) struct Args {
    /// The folder of `stat --per-rank`, or results one by one
    #[arg(required = true, value_name = "PATH")]
    paths: Vec<PathBuf>,
    /// Write one JSON object
    #[arg(long)]
    json: bool,
}

pub(crate) fn run(args: Args) -> Outcome {
    let (mut results, mut damaged) = (Vec::new(), Vec::new());
    let mut seen = HashSet::new();
    for path in &args.paths {
        let files = files(path);
        for file in files
            .map_err(|error| Problem::bad_input(format_args!("{}: {error}", path.display())))?
        {
            if fs::canonicalize(&file).is_ok_and(|real| !seen.insert(real)) {
                return Err(Problem::bad_input(format_args!("{} is given twice", file.display())));
            }
            match File::open(&file).map_err(ReadError::from).and_then(Stored::read) {
                Ok(result) => results.push(result),
                Err(error) => damaged.push(format!("{}: {error}", file.display())),
            }
        }
    }
    if results.is_empty() && damaged.is_empty() {
        let message = format!("{} holds no .json file to merge", args.paths[0].display());
        return Err(Problem::bad_input(message).help("give the folder of `stat --per-rank`"));
    }
    let merged = Merged::new(results);
    // Only results with a rank can show that one of theirs is missing.
    if let Some(first) =
        damaged.first().filter(|_| !merged.as_ref().is_ok_and(|it| it.hosts.is_some()))
    {
        return Err(Problem::bad_input(first));
    }
    let mut merged = merged?;
    merged.notes.extend(damaged.iter().map(|damage| format!("left out {damage}")));
    output::print(|out| if args.json { json(out, &merged) } else { text(out, &merged) })?;
    Ok(match merged.fit {
        Fit::Complete => Exit::Success,
        Fit::Partial => Exit::Unable,
        _ => Exit::NotComparable,
    })
}

fn files(path: &Path) -> io::Result<Vec<PathBuf>> {
    if !fs::metadata(path)?.is_dir() {
        return Ok(vec![path.into()]);
    }
    let mut files =
        fs::read_dir(path)?.map(|entry| Ok(entry?.path())).collect::<io::Result<Vec<_>>>()?;
    files.retain(|file| file.extension().is_some_and(|it| it.eq_ignore_ascii_case("json")));
    files.sort_by(|one, other| one.as_os_str().cmp(other.as_os_str()));
    Ok(files)
}

fn text(out: &mut dyn Write, merged: &Merged) -> io::Result<()> {
    if merged.simulated {
        writeln!(out, "{}", simulation::MARK)?;
    }
    let hosts = merged.hosts.map(|it| format!(" on {it} host{}", if it == 1 { "" } else { "s" }));
    let Merged { ranks, expected_ranks, .. } = merged;
    writeln!(out, "{ranks} of {expected_ranks} ranks{}\n", hosts.unwrap_or_default())?;
    let mut table = Columns::new([Left, Right, Right, Right, Right, Left, Left]);
    table.heading(["event", "sum", "least", "median", "greatest", "stands out", "status"]);
    let totals = || merged.events.iter().chain(&merged.metrics).chain(&merged.elapsed);
    for total in totals() {
        let cell = |value: Option<f64>| match value {
            None => String::new(),
            Some(value)
                if total.scale.is_none_or(|scale| scale == 1.0)
                    && value >= 0.0
                    && (value.fract() == 0.0 || value >= 1e3) =>
            {
                output::with_commas(value.round() as u64)
            }
            Some(value) => output::rounded(value * total.scale.unwrap_or(1.0)),
        };
        let unit =
            total.unit.as_ref().filter(|unit| !unit.is_empty()).map(|unit| format!(" ({unit})"));
        let once =
            if total.once_per_host && total.value.is_some() { ", once for each host" } else { "" };
        let cells = [
            format!("{}{}", total.name, unit.unwrap_or_default()),
            cell(total.value),
            cell(total.min.map(|it| it.value)),
            cell(total.median),
            cell(total.max.map(|it| it.value)),
            total.outlier.map(|it| format!("rank {}", it.rank)).unwrap_or_default(),
            format!("{}{once}", total.status),
        ];
        table.row(cells.map(|cell| one_line(&cell)));
    }
    table.write(out)?;
    let reasons =
        output::by_reason(totals().filter_map(|it| Some((it.reason.clone()?, &*it.name))));
    let mut remarks = merged.notes.iter().chain(&reasons);
    remarks.try_for_each(|remark| writeln!(out, "{CAUTION}note{CAUTION:#}: {}", one_line(remark)))
}

fn json(out: &mut dyn Write, merged: &Merged) -> io::Result<()> {
    let number = |value: f64| match value as u64 {
        count if count as f64 == value => Value::from(count),
        _ => value.into(),
    };
    let object = |total: &Total| {
        json!({
            "name": total.name,
            "status": total.status,
            "value": total.value.map(number),
            "once_per_host": total.once_per_host,
            "min": total.min.map(|it| number(it.value)),
            "min_rank": total.min.map(|it| it.rank),
            "max": total.max.map(|it| number(it.value)),
            "max_rank": total.max.map(|it| it.rank),
            "median": total.median.map(number),
            "outlier_rank": total.outlier.map(|it| it.rank),
            "privilege": total.privilege,
            "unit": total.unit,
            "scale": total.scale,
            "reason": total.reason,
        })
    };
    let object = json!({
        "status": merged.fit.as_str(),
        "ranks": merged.ranks,
        "expected_ranks": merged.expected_ranks,
        "hosts": merged.hosts,
        "cpu": {"name": merged.cpu},
        "backend": merged.backend,
        "simulated": merged.simulated,
        "events": merged.events.iter().map(object).collect::<Vec<_>>(),
        "metric_spreads": merged.metrics.iter().map(object).collect::<Vec<_>>(),
        "elapsed": merged.elapsed.as_ref().map(object),
        "notes": merged.notes,
    });
    output::write_json(out, &object)
}
