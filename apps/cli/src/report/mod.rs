//! What the command shows for people.

mod download;
mod progress;

use std::fmt::Display;
use std::io::{self, Write};
use std::sync::atomic::{AtomicBool, Ordering};

use sinew_tasks::{Error, Result, printable};

pub(crate) use self::download::show_downloads;
pub(crate) use self::progress::{Progress, describe_score};

static IS_SILENT: AtomicBool = AtomicBool::new(false);

/// From now on this process prints nothing, since another speaks for it.
#[cfg(feature = "mpi")]
pub(crate) fn fall_silent() {
    IS_SILENT.store(true, Ordering::Relaxed);
}

fn is_silent() -> bool {
    IS_SILENT.load(Ordering::Relaxed)
}

/// Writes a line of results. Unlike `println!`, it doesn't panic if nobody is reading.
pub(crate) fn result(line: impl Display) -> Result<()> {
    if is_silent() { Ok(()) } else { writeln!(io::stdout(), "{line}").map_err(output_error) }
}

pub(crate) fn output_error(error: io::Error) -> Error {
    Error::io("standard output", error)
}

/// Writes a line to standard error. If that fails, there is nowhere left to say so.
pub(crate) fn note(line: impl Display) {
    if !is_silent() {
        // One write, so that the lines of several processes don't mix.
        let _ = io::stderr().write_all(format!("{}\n", printable(&line.to_string())).as_bytes());
    }
}

/// Shows what sinew's own crates log.
pub(crate) fn show_log() {
    struct Notes;

    impl log::Log for Notes {
        fn enabled(&self, about: &log::Metadata) -> bool {
            about.target().starts_with("sinew")
        }

        fn log(&self, record: &log::Record) {
            if self.enabled(record.metadata()) {
                let kind = if record.level() == log::Level::Warn { "warning: " } else { "" };
                note(format_args!("{kind}{}", record.args()));
            }
        }

        fn flush(&self) {}
    }

    if log::set_logger(&Notes).is_ok() {
        log::set_max_level(log::LevelFilter::Info);
    }
}
