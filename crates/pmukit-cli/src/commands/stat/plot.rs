//! `-I --plot`: the time line as SVG, with a panel for each event, since their scales differ.

use std::io::{self, Write};

use plotters::coord::Shift;
use plotters::prelude::*;
use pmukit::experiment::{Interval, Results};
use pmukit_core::Status;

use super::Format;

const WIDTH: u32 = 900;
const TITLE_HEIGHT: u32 = 36;
const PANEL_HEIGHT: u32 = 190;
const LONGEST_TITLE: usize = 90;
const FONT: &str = "sans-serif";
const MEASURED: RGBColor = RGBColor(0, 114, 178);
const ESTIMATED: RGBColor = RGBColor(213, 94, 0);
const GRID: RGBColor = RGBColor(225, 225, 225);

#[derive(Default)]
pub(super) struct Plot {
    panels: Vec<Panel>,
    end: f64,
}

struct Panel {
    title: String,
    /// Runs of adjacent intervals with one status. An interval without a value is in none.
    strokes: Vec<Stroke>,
}

#[derive(Debug, PartialEq)]
struct Stroke {
    status: Status,
    /// Seconds, and the rate for each second: intervals differ in length, so counts would mislead.
    points: Vec<(f64, f64)>,
}

impl Panel {
    fn add(&mut self, (start, end): (f64, f64), status: Status, amount: f64) {
        let step = [start, end].map(|time| (time, amount / (end - start)));
        let adjoins = |stroke: &Stroke| stroke.points.last().is_some_and(|point| point.0 == start);
        match self.strokes.last_mut() {
            Some(last) if last.status == status && adjoins(last) => last.points.extend(step),
            _ => self.strokes.push(Stroke { status, points: step.into() }),
        }
    }

    fn draw(&self, area: &DrawingArea<SVGBackend<'_>, Shift>, end: f64) -> Drawn {
        let points = self.strokes.iter().flat_map(|stroke| &stroke.points);
        let peak = points.map(|point| point.1).fold(0.0, f64::max);
        let caveat = match self.strokes.iter().map(|stroke| stroke.status).max() {
            None => " (no value in any interval)",
            Some(Status::Estimated) => " (orange where estimated)",
            Some(_) => "",
        };
        let mut chart = ChartBuilder::on(area)
            .caption(printable(&self.title) + caveat, (FONT, 17))
            .margin(8)
            .margin_right(24)
            .x_label_area_size(36)
            .y_label_area_size(60)
            .build_cartesian_2d(0.0..end, 0.0..if peak > 0.0 { peak * 1.1 } else { 1.0 })?;
        chart
            .configure_mesh()
            .max_light_lines(0)
            .bold_line_style(GRID)
            .label_style((FONT, 14))
            .x_desc("seconds")
            .y_labels(if self.strokes.is_empty() { 0 } else { 5 })
            .y_label_formatter(&|rate| abbreviated(*rate))
            .draw()?;
        for stroke in &self.strokes {
            let colour = if stroke.status == Status::Measured { MEASURED } else { ESTIMATED };
            chart.draw_series(LineSeries::new(stroke.points.clone(), colour.stroke_width(2)))?;
        }
        Ok(())
    }
}

type Drawn = Result<(), DrawingAreaErrorKind<io::Error>>;

impl Plot {
    fn draw(&self, svg: &mut String, title: &str) -> Drawn {
        let height = TITLE_HEIGHT + PANEL_HEIGHT * self.panels.len() as u32;
        let page = SVGBackend::with_string(svg, (WIDTH, height)).into_drawing_area();
        page.fill(&WHITE)?;
        let body = page.margin(8, 0, 0, 0).titled(&printable(title), (FONT, 20))?;
        for (panel, area) in
            self.panels.iter().zip(body.split_evenly((self.panels.len().max(1), 1)))
        {
            panel.draw(&area, self.end)?;
        }
        page.present()
    }
}

impl Format for Plot {
    fn interval(&mut self, _: &mut dyn Write, interval: &Interval) -> io::Result<()> {
        let span = (self.end, interval.end_ns as f64 / 1e9);
        self.end = span.1;
        for (position, event) in interval.events.iter().enumerate() {
            if position == self.panels.len() {
                let unit = event.unit.as_ref().map(|unit| format!(", {unit}")).unwrap_or_default();
                let title = format!("{}{unit} per second", event.name);
                self.panels.push(Panel { title, strokes: Vec::new() });
            }
            if let Some(mean) = event.total.value.filter(|_| span.1 > span.0) {
                let amount = mean.as_f64() * event.scale.unwrap_or(1.0);
                self.panels[position].add(span, event.total.status, amount);
            }
        }
        Ok(())
    }

    fn finish(&self, out: &mut dyn Write, results: &Results) -> io::Result<()> {
        let mut svg = String::new();
        let title = format!("{} on {}", super::text::subject(results), results.cpu.name);
        self.draw(&mut svg, &title).map_err(io::Error::other)?;
        out.write_all(svg.as_bytes())
    }
}

/// XML has no way to hold most control characters. plotters escapes the rest.
fn printable(text: &str) -> String {
    let is_illegal = |c: char| c.is_control() || matches!(c, '\u{fffe}' | '\u{ffff}');
    let mut characters = text.chars().map(|c| if is_illegal(c) { ' ' } else { c });
    let mut shown: String = characters.by_ref().take(LONGEST_TITLE).collect();
    shown.extend(characters.next().map(|_| '…'));
    shown
}

fn abbreviated(rate: f64) -> String {
    let prefixes = [(1e12, "T"), (1e9, "G"), (1e6, "M"), (1e3, "k")];
    let (size, prefix) = prefixes.into_iter().find(|(size, _)| rate >= *size).unwrap_or((1.0, ""));
    // Single precision drops the rounding errors of the ticks.
    format!("{}{prefix}", (rate / size) as f32)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_line_shows_rates_and_breaks_at_a_gap_or_a_change_of_status() {
        let mut panel = Panel { title: String::new(), strokes: Vec::new() };
        panel.add((0.0, 1.0), Status::Measured, 10.0);
        panel.add((1.0, 1.5), Status::Measured, 10.0);
        panel.add((2.0, 3.0), Status::Measured, 0.0);
        panel.add((3.0, 4.0), Status::Estimated, 7.0);
        let stroke = |status, points: &[(f64, f64)]| Stroke { status, points: points.into() };
        let expected = [
            stroke(Status::Measured, &[(0.0, 10.0), (1.0, 10.0), (1.0, 20.0), (1.5, 20.0)]),
            stroke(Status::Measured, &[(2.0, 0.0), (3.0, 0.0)]),
            stroke(Status::Estimated, &[(3.0, 7.0), (4.0, 7.0)]),
        ];
        assert_eq!(panel.strokes, expected);
    }
}
