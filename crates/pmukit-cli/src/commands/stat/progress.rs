//! A progress bar between the runs of a command, on a terminal.

use std::time::{Duration, Instant};

use indicatif::{ProgressBar, ProgressStyle};

/// Keeps many short runs from filling the screen.
const QUIET: Duration = Duration::from_secs(1);

#[derive(Default)]
pub(super) struct Bar {
    last_shown: Option<Instant>,
}

impl Bar {
    /// Notes the end of a run. Nothing is drawn during one, which would disturb its counts.
    pub(super) fn show(&mut self, done: u64, total: u64) {
        if self.last_shown.is_some_and(|shown| shown.elapsed() < QUIET) {
            return;
        }
        self.last_shown = Some(Instant::now());
        // Each bar is left where it stands: to redraw one would erase the command's last line.
        if let Ok(style) = ProgressStyle::with_template("[{bar:30}] {pos} of {len} runs") {
            let bar = ProgressBar::new(total).with_position(done);
            bar.with_style(style.progress_chars("=> ")).abandon();
        }
    }
}
