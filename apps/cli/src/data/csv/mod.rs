//! Tables of numbers with a label column, as people and spreadsheets save them.

mod columns;
mod number;
mod sheet;

use sinew_registry::Result;

pub(crate) use self::columns::{Column, Columns};
use self::number::{NumberReader, is_number};
use self::sheet::{Record, Sheet};
use super::{Answers, DataFile, Examples, Inputs, Labels, Rows, Values, Wanted};

/// What a config can say about a table.
#[derive(Default)]
pub(crate) struct CsvOptions {
    /// Whether the first row names the columns. By default it does if it holds no number.
    pub(crate) header: Option<bool>,
    /// By default, the last column.
    pub(crate) label: Option<Column>,
    pub(crate) ignore: Vec<Column>,
}

/// Reads the training data, which decides the columns.
pub(super) fn read_first(file: &DataFile, options: &CsvOptions, wanted: Wanted) -> Result<(Examples, Columns)> {
    let mut sheet = Sheet::open(file)?;
    if sheet.is_empty() {
        return Err(file.error("there are no rows"));
    }
    let names_a_column = options.label.iter().chain(&options.ignore).any(|column| matches!(column, Column::Name(_)));
    let has_header = match options.header {
        Some(has_header) => has_header,
        None if names_a_column => true,
        None => sheet.guess_header(true)?,
    };
    let header = if has_header { sheet.take_header() } else { None };
    let columns = Columns::choose(header, sheet.width(), options).map_err(|message| file.error(message))?;
    Ok((read_rows(file, sheet, &columns, wanted)?, columns))
}

/// Reads more data for a model that was trained on `trained`.
pub(super) fn read_like(file: &DataFile, trained: &Columns, wanted: Wanted) -> Result<Examples> {
    let mut sheet = Sheet::open(file)?;
    if sheet.is_empty() {
        return read_rows(file, sheet, trained, wanted);
    }
    let has_header = trained.are_named_in(sheet.first_row()) || sheet.guess_header(false)?;
    let header = if has_header { sheet.take_header() } else { None };
    let columns =
        trained.find(header, sheet.width(), wanted != Wanted::Nothing).map_err(|message| file.error(message))?;
    read_rows(file, sheet, &columns, wanted)
}

fn read_rows(file: &DataFile, mut sheet: Sheet, columns: &Columns, wanted: Wanted) -> Result<Examples> {
    let positions = columns.input_positions();
    let label = columns.label().filter(|_| wanted != Wanted::Nothing);
    let needed = positions.iter().chain(&label).max().map_or(0, |last| last + 1);
    let width = sheet.width();
    let mut numbers = NumberReader::new(sheet.has_commas_between_cells());
    let (mut values, mut labels, mut targets) = (Vec::new(), Labels::default(), Vec::new());
    let rows = sheet.most_rows(needed);
    file.expect_room(rows, (rows * positions.len()).saturating_mul(size_of::<f32>()))?;
    values.reserve_exact(rows * positions.len());
    let mut record = Record::default();
    while sheet.next(&mut record)? {
        let line = record.line;
        if record.len() < needed || record.filled_len() > width {
            return Err(file.error_at(line, format!("expected {width} cells, got {}", record.filled_len())));
        }
        let in_column =
            |at: usize, message: String| file.error_at(line, format!("{}: {message}", columns.describe(at)));
        for &at in &positions {
            let is_text = values.len() < positions.len() && columns.are_chosen_here() && !is_number(record.cell(at));
            let hint = if is_text { "; if the column is not an input, list it in data.ignore" } else { "" };
            values.push(numbers.read(record.cell(at), line).map_err(|message| in_column(at, message + hint))?);
        }
        match label {
            Some(at) if wanted == Wanted::Numbers => {
                targets.push(numbers.read(record.cell(at), line).map_err(|message| in_column(at, message))?);
            }
            Some(at) => class_name(record.cell(at))
                .and_then(|name| labels.push(name))
                .map_err(|message| in_column(at, message))?,
            None => {}
        }
    }
    numbers.finish().map_err(|(line, message)| file.error_at(line, message))?;
    let answers = match wanted {
        Wanted::Nothing => Answers::Unread,
        Wanted::Classes => Answers::Classes(labels),
        Wanted::Numbers => Answers::Numbers(targets),
    };
    Ok(Examples { inputs: Inputs::Rows(Rows { values: Values::Floats(values), width: positions.len() }), answers })
}

fn class_name(cell: &str) -> Result<&str, String> {
    if cell.is_empty() {
        return Err("the label is empty".into());
    }
    if cell.contains(['\n', '\r']) {
        return Err("the label runs over several lines; is a closing quote missing?".into());
    }
    // Tools that hold a column as floats write the class 3 as 3.0.
    let whole = cell.split_once(['.', ',']).filter(|(whole, zeros)| {
        whole.parse::<i64>().is_ok() && !zeros.is_empty() && zeros.bytes().all(|digit| digit == b'0')
    });
    Ok(whole.map_or(cell, |(whole, _)| whole))
}
