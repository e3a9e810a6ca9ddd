//! Finds what stands between a file's cells.

use std::cmp::Reverse;

use super::csv::{SPACES, Splitter};
use super::row::{Row, body, usual_len};
use super::{Target, Trained, quoted};
use crate::lines::{Line, Lines, MAX_LINE};
use crate::{Decimal, ReadOptions, Result};

/// The lines that are looked at, unless they are very long.
const SAMPLE: usize = 60;
/// A delimiter that leaves commas alone. In a file of one column it never occurs.
const NONE: u8 = b'\t';

/// The start of a file, as one delimiter splits it.
struct Reading {
    delimiter: u8,
    rows: Vec<Row>,
    fit: Fit,
    /// Whether it met a row that is too large, or a quote that isn't closed.
    is_broken: bool,
}

/// How much a reading looks like a table. The first field counts for most.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
struct Fit {
    /// Whether all rows of data have the same number of cells, and more than one.
    is_regular: bool,
    numbers: usize,
    has_header: bool,
    /// The cells that are not numbers. Where none is, more columns are better.
    others: Reverse<isize>,
}

pub(super) fn find(lines: &mut Lines, options: &ReadOptions, trained: Option<Trained>) -> Result<u8> {
    let sample = sample(lines)?;
    let read = |delimiter| Reading::new(Splitter::new(lines.origin().clone(), delimiter), &sample);
    let mut best = read(b'\t');
    // On a tie, commas are more likely to be decimal marks.
    for reading in [b';', b'|', b','].map(read) {
        // If nothing finds a number, the delimiter that fails can at least say why.
        if reading.fit > best.fit || reading.is_broken && best.fit.numbers == 0 {
            best = reading;
        }
    }
    // Labels often hold spaces, so these must explain something that the others can't.
    let spaces = read(SPACES).fit;
    let explains_header = spaces.has_header && !best.fit.has_header && spaces.numbers >= best.fit.numbers;
    let finds_numbers = best.fit.numbers == 0 && spaces.numbers > 1;
    let is_better = spaces.is_regular && (!best.fit.is_regular || explains_header) || finds_numbers;
    if is_better && !best.is_table_of_text() {
        return Ok(SPACES);
    }
    if best.delimiter == b',' && best.could_be_one_column(Decimal::Comma) {
        let Some(is_one_column) = best.is_one_column(options, trained) else {
            let row = &body(&best.rows)[0];
            return Err(lines.origin().at_line(row.line).error(format!(
                "{} could be two cells, or one number with a decimal comma; set data.decimal or --decimal to \".\" or \",\"",
                quoted(&joined(row))
            )));
        };
        return Ok(if is_one_column { NONE } else { b',' });
    }
    Ok(best.delimiter)
}

fn sample(lines: &mut Lines) -> Result<Vec<Line>> {
    let mut sample = Vec::new();
    let mut bytes = 0;
    while bytes < MAX_LINE / 4
        && sample.len() < SAMPLE
        && let Some(line) = lines.peek(sample.len())?
    {
        bytes += line.text.len();
        sample.push(line.clone());
    }
    Ok(sample)
}

impl Reading {
    fn new(mut splitter: Splitter, sample: &[Line]) -> Self {
        // A row that is too large is no error while the delimiter may be wrong.
        let rows: Vec<_> = sample.iter().map_while(|line| splitter.push(line).ok()).flatten().collect();
        Self { delimiter: splitter.delimiter, fit: Fit::of(&rows), rows, is_broken: splitter.finish().is_err() }
    }

    /// Whether most rows have the same number of cells, and none is a number.
    fn is_table_of_text(&self) -> bool {
        let width = usual_len(&self.rows);
        let usual = self.rows.iter().filter(|row| row.len() == width).count();
        self.fit.numbers == 0 && width > 1 && usual > 1 && 2 * usual > self.rows.len()
    }

    /// Whether no header names two columns, and each line of data is also one number.
    fn could_be_one_column(&self, decimal: Decimal) -> bool {
        let is_one_number = |row| decimal.parse(&joined(row)).is_some();
        let data = body(&self.rows);
        !data.is_empty() && (!self.fit.has_header || usual_len(data) == 1) && data.iter().all(is_one_number)
    }

    /// For a file that could be either. It is `None` if nothing decides.
    fn is_one_column(&self, options: &ReadOptions, trained: Option<Trained>) -> Option<bool> {
        let data = body(&self.rows);
        let above = self.rows[..self.rows.len() - data.len()].last();
        let heading = above.filter(|row| !row.is_comment && row.line + 1 == data[0].line);
        let takes_one_column = trained.filter(|trained| trained.columns.input_count() == 1 && !trained.needs_label);
        match (options.decimal, heading, takes_one_column) {
            _ if !self.fit.is_regular => Some(true),
            (Some(Decimal::Comma), ..) => Some(true),
            (Some(Decimal::Point), ..) => Some(heading.is_some() && self.could_be_one_column(Decimal::Point)),
            (None, Some(heading), Some(trained)) if trained.columns.are_named_in(heading) => Some(true),
            (None, Some(_), _) => None,
            (None, None, Some(trained)) => {
                let is_labelled = |row: &Row| match trained.target {
                    Target::Class(classes) => classes.position(row.cell(trained.columns.label())).is_some(),
                    Target::Number => false,
                };
                let names_columns = options.label.is_some() || !options.ignore.is_empty();
                (names_columns || data.iter().all(is_labelled)).then_some(false)
            }
            (None, None, None) => Some(false),
        }
    }
}

impl Fit {
    fn of(rows: &[Row]) -> Self {
        let data = body(rows);
        let width = usual_len(data);
        let usual = || data.iter().filter(|row| row.len() == width);
        let numbers: usize = usual().map(Row::number_count).sum();
        let filled = usual().flat_map(Row::cells).filter(|cell| !cell.is_empty()).count();
        let above = &rows[..rows.len() - data.len()];
        Self {
            is_regular: width > 1 && numbers > 0 && usual().count() == data.len() && above.len() <= data.len() + 4,
            numbers,
            has_header: above.last().is_some_and(|row| row.len() == width),
            others: Reverse(if numbers == 0 { -(width as isize) } else { (filled - numbers) as isize }),
        }
    }
}

fn joined(row: &Row) -> String {
    Vec::from_iter((0..row.len()).map(|at| row.cell(at))).join(",")
}
