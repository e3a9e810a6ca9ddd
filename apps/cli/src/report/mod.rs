//! What the command shows and writes for people.

mod comparison;
mod curve;
mod download;
mod metrics;
mod progress;

use std::fmt::Display;
use std::io::{self, Write};
use std::sync::atomic::{AtomicBool, Ordering};

use sinew_registry::ops::ErrorKind;
use sinew_registry::{Error, Result};

pub(crate) use self::comparison::Comparison;
pub(crate) use self::download::show_downloads;
pub(crate) use self::metrics::{REPORTS, reports};
pub(crate) use self::progress::{Progress, describe_score};

const OUTPUT: &str = "standard output";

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
    Error::io(OUTPUT, error)
}

pub(crate) fn is_output_error(error: &Error) -> bool {
    matches!(error.kind(), ErrorKind::Io { path, .. } if path.as_os_str() == OUTPUT)
}

/// Writes a line to standard error. If that fails, there is nowhere left to say so.
pub(crate) fn note(line: impl Display) {
    if !is_silent() {
        // One write, so that the lines of several processes don't mix.
        let _ = io::stderr().write_all((printable(&line.to_string()) + "\n").as_bytes());
    }
}

/// Text from a file, with anything that a terminal would act on spelt out.
pub(crate) fn printable(text: &str) -> String {
    text.chars().fold(String::new(), |mut shown, c| {
        if c.is_control() {
            shown.extend(c.escape_default())
        } else {
            shown.push(c)
        }
        shown
    })
}
