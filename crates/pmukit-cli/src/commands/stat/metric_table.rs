//! `--metric-only` with `-x`: a header, then a column for each metric.

use std::collections::HashMap;
use std::io::{self, Write};

use pmukit::experiment::{Interval, MetricResult, Results, Split};

use super::Format;
use super::cells::{Lines, Place};
use super::separated::{metric_label, place_columns, write_row};
use crate::output::rounded;

pub(super) struct MetricTable {
    pub(super) separator: String,
    pub(super) split: Option<Split>,
    pub(super) has_header: bool,
}

impl MetricTable {
    fn write(
        &self,
        out: &mut dyn Write,
        metrics: &[MetricResult],
        time: Option<&str>,
    ) -> io::Result<()> {
        // perf ends each line with the separator.
        let mut write = |lead: Vec<String>, cells: Vec<String>| {
            write_row(out, &self.separator, lead.into_iter().chain(cells).chain([String::new()]))
        };
        if !self.has_header {
            let titles = time.map(|_| "time").into_iter().chain(titles(self.split).iter().copied());
            write(titles.map(String::from).collect(), metrics.iter().map(metric_label).collect())?;
        }
        let mut rows: Vec<(Option<Place<'_>>, Vec<String>)> = Vec::new();
        let mut positions = HashMap::new();
        let has_places = metrics.iter().flat_map(Lines::lines).any(|(place, _)| place.is_some());
        for (column, metric) in metrics.iter().enumerate() {
            let lines = metric.lines();
            for (place, it) in
                lines.filter(|(at, it)| at.is_some() || it.value.is_some() || !has_places)
            {
                let position =
                    *positions.entry(place.map(|it| it.to_string())).or_insert(rows.len());
                if position == rows.len() {
                    rows.push((place, vec![String::new(); metrics.len()]));
                }
                rows[position].1[column] = it.value.map(rounded).unwrap_or_default();
            }
        }
        rows.into_iter()
            .try_for_each(|(at, cells)| write(place_columns(time, self.split, at), cells))
    }
}

fn titles(split: Option<Split>) -> &'static [&'static str] {
    match split {
        None => &[],
        Some(Split::Cpu) => &["cpu"],
        Some(Split::Core) => &["core", "cpus"],
        Some(Split::Die) => &["die", "cpus"],
        Some(Split::Socket) => &["socket", "cpus"],
        Some(Split::Node) => &["node", "cpus"],
        Some(_) => &["comm-pid"],
    }
}

impl Format for MetricTable {
    fn interval(&mut self, out: &mut dyn Write, interval: &Interval) -> io::Result<()> {
        self.write(out, &interval.metrics, Some(&format!("{:.9}", interval.end_ns as f64 / 1e9)))?;
        self.has_header = true;
        Ok(())
    }

    fn finish(&self, out: &mut dyn Write, results: &Results) -> io::Result<()> {
        if results.options.interval_ns.is_some() {
            return Ok(());
        }
        self.write(out, &results.metrics, None)
    }
}
