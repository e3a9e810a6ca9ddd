//! A bar while an epoch runs, if standard error is a terminal, and a line when it ends.

use indicatif::{ProgressBar, ProgressFinish, ProgressStyle};
use sinew_registry::train::{Epoch, Event};
use sinew_tasks::Score;

pub(crate) struct Progress {
    bar: ProgressBar,
    epochs: usize,
}

impl Progress {
    pub(crate) fn new(epochs: usize, examples: usize) -> Self {
        let style = ProgressStyle::with_template("{msg} {wide_bar} {percent:>3}% {eta:>3}");
        let bar = if super::is_silent() { ProgressBar::hidden() } else { ProgressBar::new(examples as u64) };
        let bar = bar.with_finish(ProgressFinish::AndClear);
        Self { bar: bar.with_style(style.unwrap_or_else(|_| ProgressStyle::default_bar())), epochs }
    }

    pub(crate) fn show(&self, event: Event) {
        let epoch_of =
            |number: usize| format!("epoch {number:>width$}/{}", self.epochs, width = self.epochs.to_string().len());
        match event {
            Event::Step { epoch, seen, loss, .. } if !self.bar.is_hidden() => {
                self.bar.set_message(format!("{}  loss {loss:.4}", epoch_of(epoch)));
                self.bar.set_position(seen as u64);
            }
            Event::Epoch { epoch, is_best, .. } => {
                let (number, seconds) = (epoch_of(epoch.number), epoch.duration.as_secs_f64());
                let mark = if is_best && epoch.dev.is_some() { "  best" } else { "" };
                let line = format!("{number}  {}  {seconds:.2} s{mark}", describe_score(&epoch));
                // A closed output is no reason to lose the run.
                let _ = self.bar.suspend(|| super::result(line));
                self.bar.reset();
            }
            _ => {}
        }
    }
}

pub(crate) fn describe_score(epoch: &Epoch) -> String {
    let mut parts = vec![format!("loss {:.4}", epoch.loss)];
    if let Some(dev) = &epoch.dev {
        parts.push(format!("dev loss {:.4}", dev.loss));
        parts.extend(dev.scores().map(|(name, value)| format!("dev {}", Score::describe_figure(name, value))));
    }
    parts.join("  ")
}
