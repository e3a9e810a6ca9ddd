//! Splits lines into rows of cells.

use csv_core::{ReadRecordResult, Reader, ReaderBuilder};

use super::MAX_WIDTH;
use super::row::Row;
use crate::lines::{Line, MAX_LINE};
use crate::{Origin, Result};

/// As a delimiter, any run of spaces and tabs.
pub(super) const SPACES: u8 = b' ';

/// Is given a file line by line. A row takes several if a cell in quotes holds a line break.
pub(super) struct Splitter {
    origin: Origin,
    pub(super) delimiter: u8,
    parser: Reader,
    /// The cells so far of the row that is open, end to end, and where each ends.
    bytes: Vec<u8>,
    ends: Vec<usize>,
    /// The line on which that row started.
    open_since: Option<usize>,
    is_above_table: bool,
}

impl Splitter {
    pub(super) fn new(origin: Origin, delimiter: u8) -> Self {
        let parser = ReaderBuilder::new().delimiter(delimiter).build();
        Self { origin, delimiter, parser, bytes: Vec::new(), ends: Vec::new(), open_since: None, is_above_table: true }
    }

    /// The row that `line` ends, unless that is empty.
    pub(super) fn push(&mut self, line: &Line) -> Result<Option<Row>> {
        if self.open_since.is_none() && line.is_blank() {
            return Ok(None);
        }
        let comment = comment(&line.text).filter(|_| self.is_above_table && self.open_since.is_none());
        // A stray quote in a comment must not swallow the table.
        let mut text = comment.map_or_else(|| line.text.clone(), |comment| comment.replace('"', ""));
        if self.delimiter == SPACES {
            text = text.replace('\t', " ");
        }
        if comment.is_some() && text.is_empty() {
            return Ok(None);
        }
        text.push('\n');
        let first_line = *self.open_since.get_or_insert(line.number);
        let is_whole = self.parse(text.as_bytes());
        self.expect_within_limits(first_line)?;
        if !is_whole {
            return Ok(None);
        }
        let mut row = self.take_row(first_line);
        row.is_comment = comment.is_some();
        self.is_above_table = self.is_above_table && (row.is_comment || !row.has_numbers());
        // `""` alone on a line is the empty cell of a table with one column.
        Ok(Some(row).filter(|row| row.filled_len() > 0 || row.len() == 1))
    }

    /// Fails if the file has ended inside quotes.
    pub(super) fn finish(&self) -> Result<()> {
        self.open_since.map_or(Ok(()), |line| Err(self.origin.at_line(line).error("a closing quote is missing")))
    }

    /// Whether `input` ends the row.
    fn parse(&mut self, input: &[u8]) -> bool {
        let (filled, count) = (self.bytes.len(), self.ends.len());
        // No line gives more bytes than it has, or more cells than delimiters and its end.
        self.bytes.resize(filled + input.len() + 1, 0);
        self.ends.resize(count + memchr::memchr_iter(self.delimiter, input).count() + 2, 0);
        let (outcome, _, written, ended) =
            self.parser.read_record(input, &mut self.bytes[filled..], &mut self.ends[count..]);
        self.bytes.truncate(filled + written);
        self.ends.truncate(count + ended);
        outcome == ReadRecordResult::Record
    }

    fn expect_within_limits(&self, line: usize) -> Result<()> {
        let problem = if self.bytes.len() > MAX_LINE {
            format!("the row is past the limit of {} MiB; is a closing quote missing?", MAX_LINE >> 20)
        } else if self.ends.len() > MAX_WIDTH {
            format!("the row is past the limit of {MAX_WIDTH} cells")
        } else {
            return Ok(());
        };
        Err(self.origin.at_line(line).error(problem))
    }

    fn take_row(&mut self, line: usize) -> Row {
        // Only ASCII was taken out of the text, so it is still UTF-8.
        let text = str::from_utf8(&self.bytes).expect("cells are parts of lines");
        // Most rows have no padding to trim, and are then copied whole.
        let is_bare = self.bytes.iter().fold(true, |so_far, byte| so_far & byte.is_ascii_graphic());
        let row = if is_bare && self.delimiter != SPACES {
            Row::from_parts(line, text.to_owned(), self.ends.clone())
        } else {
            let starts = std::iter::once(&0).chain(&self.ends);
            let cells = starts.zip(&self.ends).map(|(&start, &end)| unquote(&text[start..end]));
            Row::new(line, cells.filter(|cell| self.delimiter != SPACES || !cell.is_empty()))
        };
        self.bytes.clear();
        self.ends.clear();
        self.open_since = None;
        row
    }
}

/// What follows the `#`, if the line is a comment. A cell such as `#ff0000` starts none.
fn comment(line: &str) -> Option<&str> {
    let rest = line.strip_prefix('#')?.trim_start_matches('#');
    (rest.is_empty() || rest.starts_with(' ')).then(|| rest.trim())
}

/// After padding, the parser takes quotes for ordinary characters.
fn unquote(padded: &str) -> &str {
    if !padded.starts_with([' ', '\t']) {
        return padded;
    }
    padded.trim().strip_prefix('"').and_then(|rest| rest.strip_suffix('"')).unwrap_or(padded)
}
