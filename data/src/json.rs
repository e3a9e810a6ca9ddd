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
    let again =
        |error| if line.text.contains("NaN") { serde_json::from_str(&nan_as_null(&line.text)) } else { Err(error) };
    serde_json::from_str(&line.text).or_else(again).map_err(|error| {
        // The parser sees one line at a time, so its own line number would mislead.
        let cause = error.to_string().replace(" at line 1 column ", " at column ");
        if error.is_data() { refuse(&cause) } else { refuse(&format!("this is not a record of JSON Lines: {cause}")) }
    })
}

/// Python writes a missing number as a bare `NaN`, which JSON lacks.
fn nan_as_null(line: &str) -> String {
    let mut is_in_string = false;
    let mend = |part: &str| {
        let mended = if is_in_string { part.to_owned() } else { part.replace("NaN", "null") };
        let backslashes = part.bytes().rev().skip(1).take_while(|&byte| byte == b'\\').count();
        is_in_string ^= backslashes % 2 == 0;
        mended
    };
    line.split_inclusive('"').map(mend).collect()
}
