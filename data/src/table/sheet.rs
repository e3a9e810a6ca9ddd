//! Finds the table in a file: its header, its width, and its rows.

use std::collections::{HashSet, VecDeque};

use serde_json::{Map, Value};

use super::columns::{Columns, describe};
use super::csv::{SPACES, Splitter};
use super::header::{is_header, is_word};
use super::names::Header;
use super::number::Numbers;
use super::row::{Row, body, usual_len};
use super::{Trained, delimiter};
use crate::json::next_record;
use crate::lines::{Lines, MAX_LINE};
use crate::{Column, Decimal, Format, Origin, ReadOptions, Result, Source};

/// The rows that decide how a table is read, unless they are very long.
const SAMPLE: usize = 1000;

/// The rows of a table, without blank rows, titles or the header.
pub(super) struct Sheet {
    lines: Lines,
    pub(super) options: ReadOptions,
    /// There is none for JSON Lines.
    splitter: Option<Splitter>,
    pub(super) names: Option<Vec<String>>,
    /// The first rows, until they are read.
    sample: VecDeque<Row>,
    width: usize,
    /// Whether a column that is empty in every row follows the last of `width`.
    pub(super) is_padded: bool,
    /// Whether this is the training data, of which no column may go unnoticed.
    is_training: bool,
}

impl Sheet {
    pub(super) fn open(source: Source, trained: Option<Trained>) -> Result<Self> {
        let format = source.format();
        if !matches!(format, Format::Csv | Format::Text | Format::JsonLines) {
            return Err(source.mismatch("the rows of a table"));
        }
        let (lines, options) = source.into_lines()?;
        let sample = VecDeque::new();
        let is_training = trained.is_none();
        let mut sheet =
            Self { lines, options, splitter: None, names: None, sample, width: 0, is_padded: false, is_training };
        if format == Format::JsonLines {
            sheet.start_records()?;
        } else {
            sheet.start_rows(trained)?;
        }
        sheet.sample.make_contiguous();
        Ok(sheet)
    }

    /// The columns are the keys of the first records.
    fn start_records(&mut self) -> Result<()> {
        let mut records = Vec::new();
        let mut values = 0;
        while records.len() < SAMPLE
            && values < MAX_LINE / size_of::<Value>()
            && let Some((record, line)) = next_record::<Map<String, Value>>(&mut self.lines)?
        {
            values += record.len();
            records.push((record, line));
        }
        let mut seen = HashSet::new();
        let keys = records.iter().flat_map(|(record, _)| record.keys());
        let names: Vec<_> = keys.filter(|key| seen.insert(*key)).cloned().collect();
        self.sample = records.iter().map(|(record, line)| record_as_row(record, &names, *line)).collect();
        self.width = names.len();
        self.names = Some(names);
        Ok(())
    }

    fn start_rows(&mut self, trained: Option<Trained>) -> Result<()> {
        let delimiter = delimiter::find(&mut self.lines, &self.options, trained)?;
        self.splitter = Some(Splitter::new(self.origin().clone(), delimiter));
        let mut rows = Vec::new();
        let mut bytes = 0;
        while rows.len() < SAMPLE
            && bytes < MAX_LINE
            && let Some(row) = self.read()?
        {
            bytes += row.bytes();
            rows.push(row);
        }
        let data = body(&rows);
        let usual = usual_len(data);
        self.width = data.iter().filter(|row| row.len() == usual).map(Row::filled_len).max().unwrap_or(0);
        self.is_padded = usual > self.width;
        let mut above = rows[..rows.len() - data.len()].iter();
        let known_header = trained.and_then(|trained| above.position(|row| trained.columns.are_named_in(row)));
        rows.drain(..known_header.unwrap_or_else(|| title_count(&rows, self.width)));
        if self.has_header(&rows, trained)? {
            let header = rows.remove(0);
            self.width = header.filled_len();
            self.names = Some(header.cells().map(str::to_owned).collect());
        } else if let Some(trained) = trained.filter(|_| self.is_padded) {
            self.keep_last_gaps(usual, trained.columns)?;
        }
        self.sample = rows.into();
        Ok(())
    }

    /// Rows of `length` cells that all end in empty ones are padded, unless the model needs those cells.
    fn keep_last_gaps(&mut self, length: usize, columns: &Columns) -> Result<()> {
        let ReadOptions { ignore, label, no_label, .. } = &self.options;
        let fits = |width: usize| {
            let width = width.saturating_sub(ignore.len());
            let fits_unlabelled = |width| width + 1 == columns.count() || width == columns.input_count();
            match label {
                Some(_) => width.checked_sub(1).is_some_and(fits_unlabelled),
                None => fits_unlabelled(width) || width == columns.count() && !no_label,
            }
        };
        let lacks_only_label = length == self.width + 1 && length == ignore.len() + columns.label() + 1;
        if !fits(length) || lacks_only_label {
            return Ok(());
        }
        if fits(self.width) {
            return Err(self.origin().error(format!(
                "these rows could have {length} cells and end in a missing one, or {} and a spare delimiter; add a header",
                self.width
            )));
        }
        self.width = length;
        self.is_padded = false;
        Ok(())
    }

    fn has_header(&self, rows: &[Row], trained: Option<Trained>) -> Result<bool> {
        let Some((first, below)) = rows.split_first() else { return Ok(false) };
        if let Some(has_header) = self.options.header {
            return Ok(has_header);
        }
        let ReadOptions { label, ignore, categories, numbers, .. } = &self.options;
        let mut columns = label.iter().chain(ignore).chain(categories).chain(numbers);
        let is_named = columns.any(|column| matches!(column, Column::Name(_)));
        if is_named || trained.is_some_and(|trained| trained.columns.are_named_in(first)) {
            return Ok(true);
        }
        is_header(first, below, trained).map_err(|doubt| {
            let message = format!("this row could be a header or data, since {doubt}");
            self.origin().at_line(first.line).error(message + "; set data.header or --header to true or false")
        })
    }

    pub(super) fn origin(&self) -> &Origin {
        self.lines.origin()
    }

    pub(super) fn width(&self) -> usize {
        self.width
    }

    /// A column, as messages call it.
    pub(super) fn describe(&self, at: usize) -> String {
        describe(&self.names, at)
    }

    pub(super) fn is_json(&self) -> bool {
        self.splitter.is_none()
    }

    /// The first rows. It is whole until one is read.
    pub(super) fn sample(&self) -> &[Row] {
        self.sample.as_slices().0
    }

    /// A reader of this file's numbers that has seen none yet.
    pub(super) fn numbers(&self) -> Numbers {
        match &self.splitter {
            Some(splitter) => Numbers::new(self.options.decimal, matches!(splitter.delimiter, b',' | b'|' | SPACES)),
            None => Numbers::new(self.options.decimal.or(Some(Decimal::Point)), true),
        }
    }

    /// Where `column` is. Errors blame the `setting` that gave it.
    pub(super) fn position(&self, column: &Column, setting: &str) -> Result<usize, String> {
        match (column, &self.names) {
            (&Column::Position(at), _) => usize::try_from(if at < 0 { at + self.width as i64 } else { at })
                .ok()
                .filter(|&at| at < self.width)
                .ok_or_else(|| format!("{setting} is {at}, but there are {} columns, counted from 0", self.width)),
            (Column::Name(name), Some(names)) => {
                Header::new(names).position(name).map_err(|message| format!("{setting}: {message}"))
            }
            (Column::Name(_), None) => Err(format!("{setting} is a name, but there is no header")),
        }
    }

    pub(super) fn next(&mut self) -> Result<Option<Row>> {
        match self.sample.pop_front() {
            Some(row) => Ok(Some(row)),
            None => self.read(),
        }
    }

    pub(super) fn would_wait(&self) -> bool {
        self.sample.is_empty() && self.lines.would_wait()
    }

    fn read(&mut self) -> Result<Option<Row>> {
        let Some(splitter) = &mut self.splitter else { return self.read_record() };
        while let Some(line) = self.lines.next()? {
            if let Some(row) = splitter.push(&line)? {
                return Ok(Some(row));
            }
        }
        splitter.finish().map(|()| None)
    }

    fn read_record(&mut self) -> Result<Option<Row>> {
        let Some((record, line)) = next_record::<Map<String, Value>>(&mut self.lines)? else { return Ok(None) };
        let names = self.names.as_deref().unwrap_or_default();
        let has_new_key =
            self.is_training && names.iter().filter(|&name| record.contains_key(name)).count() < record.len();
        if has_new_key && let Some(key) = record.keys().find(|key| !names.contains(key)) {
            let message =
                format!("the first records lack the key {key:?}; give it to the first one, as null if it is missing");
            return Err(self.origin().at_line(line).error(message));
        }
        Ok(Some(record_as_row(&record, names, line)))
    }
}

/// A key that is absent or null is an empty cell.
fn record_as_row(record: &Map<String, Value>, names: &[String], line: usize) -> Row {
    let cell = |name| match record.get(name) {
        None | Some(Value::Null) => String::new(),
        Some(Value::String(text)) => text.clone(),
        Some(value) => value.to_string(),
    };
    Row::new(line, names.iter().map(cell))
}

/// How many rows stand above the header, or above the data if there is no header.
fn title_count(rows: &[Row], width: usize) -> usize {
    let filled = |row: &Row| row.cells().filter(|cell| !cell.is_empty()).count();
    // NumPy writes its header as a comment.
    let could_be_header = |row: &Row| !row.has_numbers() && (!row.is_comment || row.len() == width);
    let is_title = |(at, row): &(usize, &Row)| {
        let below = &rows[at + 1..];
        let next_full = below.iter().find(|row| !row.is_comment && filled(row) >= width);
        let is_above_header = next_full.is_some_and(|row| !row.has_numbers());
        if row.is_comment {
            return is_above_header || !could_be_header(row) || below.first().is_some_and(|next| next.is_comment);
        }
        // A row of data may have gaps, but its categories come again.
        let comes_again =
            |(column, cell): (usize, &str)| is_word(cell) && below.iter().any(|it| it.cell(column) == cell);
        if row.len() >= width && filled(row) > 1 && row.cells().enumerate().any(comes_again) {
            return false;
        }
        // A row that is nearly full must have the header below it, or it is a header that lacks a name.
        if filled(row) < width && is_above_header {
            return true;
        }
        // A row of data may have nothing but its label.
        let is_label = row.cell(0).is_empty() || below.iter().any(|other| other.cell(0) == row.cell(0));
        2 * filled(row) <= width && !row.has_numbers() && !is_label
    };
    rows.iter().enumerate().take_while(is_title).count()
}
