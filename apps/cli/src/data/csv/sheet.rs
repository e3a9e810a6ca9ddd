//! Finds the table in a file: its delimiter, its width, and where it starts.

use std::collections::VecDeque;
use std::io::{Read, Take};

use csv::{Reader, ReaderBuilder, StringRecord};
use sinew_registry::Result;

use super::number::is_number;
use crate::data::file::MAX_LINE;
use crate::data::{DataFile, MAX_WIDTH};

/// The delimiters that are tried. Commas come last, since on a tie they are more likely to be decimal marks.
const DELIMITERS: [u8; 4] = *b"\t;|,";
/// How many rows are looked at to find the table.
const SAMPLE: usize = 50;
/// Fewer are looked at if they have more cells than this together.
const SAMPLE_CELLS: usize = 4 * MAX_WIDTH;

#[derive(Default)]
pub(super) struct Record {
    cells: StringRecord,
    pub(super) line: usize,
}

impl Record {
    pub(super) fn len(&self) -> usize {
        self.cells.len()
    }

    /// The length without empty cells at the end, which spreadsheets add.
    pub(super) fn filled_len(&self) -> usize {
        (0..self.len()).rfind(|&at| !self.cell(at).is_empty()).map_or(0, |last| last + 1)
    }

    pub(super) fn cell(&self, at: usize) -> &str {
        let padded = self.cells.get(at).unwrap_or_default();
        let cell = padded.trim();
        // After padding, the CSV parser takes quotes for ordinary characters.
        let quoted = cell.strip_prefix('"').and_then(|rest| rest.strip_suffix('"'));
        quoted.filter(|_| !padded.starts_with('"')).map_or(cell, str::trim)
    }

    pub(super) fn cells(&self) -> impl Iterator<Item = &str> {
        (0..self.filled_len()).map(|at| self.cell(at))
    }

    fn number_count(&self) -> usize {
        self.cells().filter(|cell| is_number(cell)).count()
    }
}

/// The rows of a table, without blank rows or titles.
pub(super) struct Sheet<'a> {
    file: &'a DataFile,
    text: &'a str,
    delimiter: u8,
    /// Its limit is renewed for each row, which an open quote could otherwise stretch over the whole file.
    reader: Reader<Take<&'a [u8]>>,
    /// A byte offset that has been read, and its line. The parser's own count is wrong after blank lines.
    counted: (usize, usize),
    sample: VecDeque<Record>,
    width: usize,
    /// The line of a row that was too long, and ended the reading. It is no error while the delimiter may be wrong.
    overrun: Option<usize>,
}

impl<'a> Sheet<'a> {
    pub(super) fn open(file: &'a DataFile) -> Result<Self> {
        let text = file.text()?;
        let mut best = Self::sampled(file, text, DELIMITERS[0])?;
        for &delimiter in &DELIMITERS[1..] {
            let sheet = Self::sampled(file, text, delimiter)?;
            if sheet.plausibility() > best.plausibility() {
                best = sheet;
            }
        }
        best.expect_no_overrun()?;
        best.skip_titles();
        Ok(best)
    }

    fn sampled(file: &'a DataFile, text: &'a str, delimiter: u8) -> Result<Self> {
        let reader = ReaderBuilder::new()
            .delimiter(delimiter)
            .has_headers(false)
            .flexible(true)
            .from_reader(text.as_bytes().take(0));
        let mut sheet =
            Self { file, text, delimiter, reader, counted: (0, 1), sample: VecDeque::new(), width: 0, overrun: None };
        let (mut record, mut cells) = (Record::default(), 0);
        while sheet.sample.len() < SAMPLE && cells < SAMPLE_CELLS && sheet.read(&mut record)? {
            cells += record.len();
            sheet.sample.push_back(std::mem::take(&mut record));
        }
        let mut widths: Vec<_> = sheet.sample.iter().map(Record::filled_len).collect();
        widths.sort_unstable();
        sheet.width = widths.chunk_by(|a, b| a == b).max_by_key(|run| run.len()).map_or(0, |run| run[0]);
        Ok(sheet)
    }

    /// The right delimiter yields the most numbers or, failing any, the most columns.
    fn plausibility(&self) -> (usize, usize) {
        let numbers = self.sample.iter().map(Record::number_count).sum();
        (numbers, if numbers == 0 { self.width } else { 0 })
    }

    /// A title has no numbers, and fills too few cells to be the header. One that nearly does must have the header
    /// below it, or it would be a header that lacks a name.
    fn skip_titles(&mut self) {
        while let Some(first) = self.sample.front() {
            let filled = first.cells().filter(|cell| !cell.is_empty()).count();
            let is_above_header = self.sample.get(1).is_some_and(|next| next.number_count() == 0);
            let is_short = filled * 2 <= self.width || (filled < self.width && is_above_header);
            if first.number_count() > 0 || !is_short {
                break;
            }
            self.sample.pop_front();
        }
    }

    pub(super) fn is_empty(&self) -> bool {
        self.sample.is_empty()
    }

    pub(super) fn width(&self) -> usize {
        self.width
    }

    /// About the most rows that there can be, if each has at least so many `cells`.
    pub(super) fn most_rows(&self, cells: usize) -> usize {
        let count = |ending: u8| self.text.bytes().filter(|&byte| byte == ending).count();
        1 + count(b'\n').max(count(b'\r')).min(self.text.len() / cells.max(1))
    }

    pub(super) fn has_commas_between_cells(&self) -> bool {
        self.delimiter == b','
    }

    pub(super) fn first_row(&self) -> Vec<&str> {
        self.sample.front().map_or_else(Vec::new, |record| record.cells().collect())
    }

    /// Whether the first row is a header. A row that could be either is an error if a setting can settle it, and is
    /// otherwise data, where any text in place of a number is an error in its turn.
    pub(super) fn guess_header(&self, can_be_set: bool) -> Result<bool> {
        let Some(first) = self.sample.front() else { return Ok(false) };
        if first.number_count() == 0 || !can_be_set {
            return Ok(first.number_count() == 0);
        }
        let below_is_numeric =
            |at: usize| self.sample.len() > 1 && self.sample.iter().skip(1).all(|row| is_number(row.cell(at)));
        let has_name =
            first.cells().enumerate().any(|(at, cell)| !cell.is_empty() && !is_number(cell) && below_is_numeric(at));
        // Data frames name their columns 0, 1, 2 and so on by default.
        let mut numbers = first.cells().filter(|cell| is_number(cell)).enumerate();
        let counts_up = first.number_count() > 3 && numbers.all(|(at, cell)| cell.parse() == Ok(at));
        if has_name || counts_up {
            return Err(self
                .file
                .error_at(first.line, "this row could be a header or data; set data.header to true or false"));
        }
        Ok(false)
    }

    /// Removes the first row, which then decides the table's width.
    pub(super) fn take_header(&mut self) -> Option<Vec<String>> {
        let header = self.sample.pop_front()?;
        self.width = header.filled_len();
        Some(header.cells().map(str::to_owned).collect())
    }

    /// Puts the next row in `record`, unless there are no more.
    pub(super) fn next(&mut self, record: &mut Record) -> Result<bool> {
        let has_more = self.sample.pop_front().map(|sampled| *record = sampled).is_some() || self.read(record)?;
        self.expect_no_overrun().map(|()| has_more)
    }

    fn expect_no_overrun(&self) -> Result<()> {
        let message = || format!("the row is past the limit of {} MiB; is a closing quote missing?", MAX_LINE >> 20);
        self.overrun.map_or(Ok(()), |line| Err(self.file.error_at(line, message())))
    }

    fn read(&mut self, record: &mut Record) -> Result<bool> {
        loop {
            let before = self.reader.position().byte() as usize;
            let bytes = self.text.as_bytes();
            let start = before + bytes[before..].iter().take_while(|byte| b"\r\n".contains(byte)).count();
            self.reader.get_mut().set_limit((start - before + MAX_LINE + 2) as u64);
            if !self.reader.read_record(&mut record.cells).map_err(|error| self.file.error(error))? {
                return Ok(false);
            }
            let (offset, line) = self.counted;
            record.line = line + bytes[offset..start].iter().filter(|&&byte| byte == b'\n').count();
            self.counted = (start, record.line);
            if record.len() > MAX_WIDTH {
                return Err(self.file.error_at(record.line, format!("the row is past the limit of {MAX_WIDTH} cells")));
            }
            if self.reader.position().byte() as usize - start > MAX_LINE + 1 {
                self.overrun = Some(record.line);
            }
            if record.filled_len() > 0 {
                return Ok(true);
            }
        }
    }
}
