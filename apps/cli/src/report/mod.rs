//! What the command shows and writes for people.

mod comparison;
mod curve;
mod metrics;
mod progress;

use std::fmt::Display;
use std::io::{self, Write};

use sinew_registry::ops::ErrorKind;
use sinew_registry::{Error, Result};

pub(crate) use self::comparison::Comparison;
pub(crate) use self::metrics::{REPORTS, reports};
pub(crate) use self::progress::{Progress, describe_score};

const OUTPUT: &str = "standard output";

/// Writes a line of results. Unlike `println!`, it doesn't panic if nobody is reading.
pub(crate) fn result(line: impl Display) -> Result<()> {
    writeln!(io::stdout(), "{line}").map_err(output_error)
}

pub(crate) fn output_error(error: io::Error) -> Error {
    Error::io(OUTPUT, error)
}

pub(crate) fn is_output_error(error: &Error) -> bool {
    matches!(error.kind(), ErrorKind::Io { path, .. } if path.as_os_str() == OUTPUT)
}

/// Writes a line to standard error. If that fails, there is nowhere left to say so.
pub(crate) fn note(line: impl Display) {
    let _ = writeln!(io::stderr(), "{}", printable(&line.to_string()));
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
