//! A line when a download starts, and a bar while it runs if standard error is a terminal.

use std::env;
use std::sync::{Arc, Mutex, PoisonError};

use indicatif::{ProgressBar, ProgressFinish, ProgressStyle};
use sinew_hub::{Hub, Progress};

pub(crate) fn show_downloads(hub: Hub) -> Hub {
    let bar = Arc::new(Bar::default());
    let same_bar = bar.clone();
    let hub = hub.on_download(move |line| same_bar.note(line));
    let flag = env::var("HF_HUB_DISABLE_PROGRESS_BARS").unwrap_or_default().to_lowercase();
    match flag.as_str() {
        "1" | "on" | "true" | "yes" => hub,
        _ => hub.on_progress(move |progress| bar.show(progress)),
    }
}

/// It is empty between files.
#[derive(Default)]
struct Bar(Mutex<Option<ProgressBar>>);

impl Bar {
    fn note(&self, line: &str) {
        match &*self.0.lock().unwrap_or_else(PoisonError::into_inner) {
            Some(bar) => bar.suspend(|| super::note(line)),
            None => super::note(line),
        }
    }

    fn show(&self, progress: Progress) {
        let mut bar = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        if progress.is_last || super::is_silent() {
            *bar = None;
        } else {
            bar.get_or_insert_with(|| start(progress)).set_position(progress.received);
        }
    }
}

fn start(progress: Progress) -> ProgressBar {
    let template = "{wide_bar} {decimal_bytes}/{decimal_total_bytes} {decimal_bytes_per_sec} {eta:>3}";
    let style = ProgressStyle::with_template(template).unwrap_or_else(|_| ProgressStyle::default_bar());
    let bar = progress.total.map_or_else(ProgressBar::no_length, ProgressBar::new);
    let bar = bar.with_style(style).with_position(progress.received).with_finish(ProgressFinish::AndClear);
    // What an earlier run left must not count towards the speed.
    bar.reset_eta();
    bar
}
