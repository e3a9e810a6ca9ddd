//! The records of JSON Lines.

use serde::de::DeserializeOwned;

use crate::lines::{Line, Lines};
use crate::{Origin, Result};

/// Whether a line starts as JSON records do, even if it does not hold a whole one.
pub(crate) fn starts_record(line: &str) -> bool {
    let line = line.trim();
    let inside = line.trim_start_matches('[').trim_start().strip_prefix('{').map(str::trim_start);
    let is_list_of_words = line.starts_with("[\"") && serde_json::from_str::<Vec<String>>(line).is_ok();
    line == "[" || is_list_of_words || inside.is_some_and(|inside| inside.is_empty() || inside.starts_with('"'))
}

/// The next record, and its line. Blank lines hold none.
pub(crate) fn next_record<T: DeserializeOwned>(lines: &mut Lines) -> Result<Option<(T, usize)>> {
    while let Some(line) = lines.next()? {
        if !line.is_blank() {
            return Ok(Some((parse(&line, lines.origin())?, line.number)));
        }
    }
    Ok(None)
}

fn parse<T: DeserializeOwned>(line: &Line, file: &Origin) -> Result<T> {
    let refuse = |message: &str| file.at_line(line.number).error(message);
    if !line.text.trim_start().starts_with('{') {
        return Err(refuse("expected JSON Lines, with one object on each line; --format names another format"));
    }
    serde_json::from_str(&line.text).map_err(|error| {
        // The parser sees one line at a time, so its own line number would mislead.
        let cause = error.to_string().replace(" at line 1 column ", " at column ");
        if error.is_data() { refuse(&cause) } else { refuse(&format!("this is not a record of JSON Lines: {cause}")) }
    })
}
