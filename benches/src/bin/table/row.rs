//! One line of the table.

/// How far past its mark a ratio must be to fail the run. Ratios differ by a fifth between runs and
/// between machines, whatever the number of rounds.
const MARGIN: f64 = 1.5;

#[derive(Clone, Copy)]
pub(crate) enum Unit {
    Seconds,
    Bytes,
    Count,
}

impl Unit {
    pub(crate) fn show(self, value: f64) -> String {
        match self {
            Self::Seconds if value < 1e-6 => format!("{:.0} ns", value * 1e9),
            Self::Seconds if value < 1e-3 => format!("{:.1} µs", value * 1e6),
            Self::Seconds => format!("{:.2} ms", value * 1e3),
            Self::Bytes => format!("{:.2} MB", value / 1e6),
            Self::Count => value.to_string(),
        }
    }
}

pub(crate) struct Row {
    work: String,
    peer: &'static str,
    unit: Unit,
    /// Our figure and the peer's.
    figures: [f64; 2],
    target: Option<f64>,
    /// The ratio that the row is held to: its target, or what is reached where that is not.
    mark: Option<f64>,
}

impl Row {
    pub(crate) fn new(work: &str, peer: &'static str, unit: Unit, figures: [f64; 2]) -> Self {
        Self { work: work.into(), peer, unit, figures, target: None, mark: None }
    }

    pub(crate) fn target(self, ratio: f64) -> Self {
        Self { target: Some(ratio), mark: Some(ratio), ..self }
    }

    pub(crate) fn held_to(self, ratio: f64) -> Self {
        Self { mark: Some(ratio), ..self }
    }

    fn ratio(&self) -> f64 {
        self.figures[0] / self.figures[1]
    }

    pub(crate) fn has_regressed(&self) -> bool {
        self.mark.is_some_and(|mark| self.ratio() > mark * MARGIN)
    }

    pub(crate) fn print(&self) {
        let [ours, theirs] = self.figures.map(|figure| self.unit.show(figure));
        let verdict = match self.target {
            _ if self.has_regressed() => "REGRESSED",
            Some(target) if self.ratio() <= target => "met",
            Some(_) => "missed",
            None => "",
        };
        let target = self.target.map(|target| format!("≤ {target}")).unwrap_or_default();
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
