//! A progress bar between the runs of a command, on a terminal.

use std::time::{Duration, Instant};

use indicatif::{ProgressBar, ProgressStyle};

/// Keeps many short runs from filling the screen.
const QUIET: Duration = Duration::from_secs(1);

pub(super) struct Progress {
    done: u64,
    total: u64,
    last_shown: Option<Instant>,
}

impl Progress {
    pub(super) fn new(total: u64) -> Self {
        Self { done: 0, total, last_shown: None }
    }

    /// Notes the end of a run. Nothing is drawn during one, which would disturb its counts.
    pub(super) fn advance(&mut self) {
        self.done += 1;
        if self.last_shown.is_some_and(|shown| shown.elapsed() < QUIET) {
            return;
        }
        self.last_shown = Some(Instant::now());
        // Each bar is left where it stands: to redraw one would erase the command's last line.
        if let Ok(style) = ProgressStyle::with_template("[{bar:30}] {pos} of {len} runs") {
            let bar = ProgressBar::new(self.total).with_position(self.done);
            bar.with_style(style.progress_chars("=> ")).abandon();
        }
    }
}
