//! One line of the table.

#[derive(Clone, Copy)]
pub(crate) enum Unit {
    Seconds,
    Bytes,
    Instructions,
}

impl Unit {
    pub(crate) fn show(self, value: f64) -> String {
        match self {
            Self::Seconds if value < 1e-6 => format!("{:.0} ns", value * 1e9),
            Self::Seconds if value < 1e-3 => format!("{:.1} µs", value * 1e6),
            Self::Seconds => format!("{:.2} ms", value * 1e3),
            Self::Bytes => format!("{:.2} MB", value / 1e6),
            Self::Instructions => value.to_string(),
        }
    }
}

pub(crate) struct Row {
    pub(crate) work: String,
    pub(crate) peer: &'static str,
    pub(crate) unit: Unit,
    /// Our figure and the peer's.
    pub(crate) figures: [f64; 2],
    /// The highest ratio of the two that passes.
    pub(crate) limit: Option<f64>,
}

impl Row {
    pub(crate) fn time(work: &str, peer: &'static str, figures: [f64; 2], limit: f64) -> Self {
        Self { work: work.into(), peer, unit: Unit::Seconds, figures, limit: Some(limit) }
    }

    pub(crate) fn memory(work: &str, peer: &'static str, figures: [f64; 2], limit: f64) -> Self {
        Self { unit: Unit::Bytes, ..Self::time(work, peer, figures, limit) }
    }

    fn ratio(&self) -> f64 {
        self.figures[0] / self.figures[1]
    }

    pub(crate) fn holds(&self) -> bool {
        self.limit.is_none_or(|limit| self.ratio() <= limit)
    }

    pub(crate) fn print(&self) {
        let [ours, theirs] = self.figures.map(|figure| self.unit.show(figure));
        let (target, verdict) = match self.limit {
            Some(limit) => (format!("≤ {limit}"), if self.holds() { "holds" } else { "MISSED" }),
            None => (String::new(), ""),
        };
        let ratio = format!("{:.3}", self.ratio());
        print_line([&self.work, &ours, self.peer, &theirs, &ratio, &target, verdict]);
    }
}

pub(crate) fn print_heading() {
    print_line(["Work", "pmukit", "Peer", "Its figure", "Ratio", "Target", "Verdict"]);
    println!("|---|--:|---|--:|--:|---|---|");
}

fn print_line([work, ours, peer, theirs, ratio, target, verdict]: [&str; 7]) {
    println!(
        "| {work:46} | {ours:>9} | {peer:16} | {theirs:>10} | {ratio:>6} | {target:6} | {verdict:7} |"
    );
}
