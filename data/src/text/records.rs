//! Texts or pairs with their labels, from CSV and JSON Lines.

use serde_json::{Map, Value};

use super::cells::{Cells, DELIMITERS, split};
use super::columns::{Header, Positions, TEXT, TEXT_PAIR, TextColumns};
use super::read_texts;
use crate::json::next_record;
use crate::lines::Lines;
use crate::stream::Reader;
use crate::{Column, Example, Examples, Format, Input, Label, Origin, Result, Source};

/// The most lines above a header.
const MOST_TITLES: usize = 20;

type Record = Map<String, Value>;

/// Reads training data, and says in which columns it was found. The source's options may name the label.
///
/// An example is an [`Input::Text`] or an [`Input::Pair`], with its [`Label::Class`] if it `needs_label`. CSV has a
/// header, unless the options say otherwise.
pub fn read_training_records(
    source: Source,
    columns: &TextColumns,
    needs_label: bool,
) -> Result<(TextColumns, Examples)> {
    open(source, columns, true, needs_label)
}

/// Reads more texts for a model that was trained on `columns`. Where a file lacks one of those, the usual name counts.
///
/// Without labels, plain text has a text on each line.
pub fn read_records(mut source: Source, columns: &TextColumns, needs_label: bool) -> Result<Examples> {
    if source.format() == Format::Text && !needs_label && !starts_with_header(&mut source, columns)? {
        return read_texts(source);
    }
    open(source, columns, false, needs_label).map(|(_, examples)| examples)
}

/// A table on a pipe has no name to show its format.
fn starts_with_header(source: &mut Source, columns: &TextColumns) -> Result<bool> {
    let is_declared = source.options().format.is_some();
    let Some(lines) = source.lines().filter(|_| !is_declared) else { return Ok(false) };
    let Some(line) = lines.peek(0)? else { return Ok(false) };
    let is_name = |name: &String| !name.starts_with(' ') && name.split_whitespace().count() < 3;
    let is_header =
        |header: Header| header.names.len() > 1 && header.names.iter().all(is_name) && names_text(&header, columns);
    Ok(readings(&line.text).any(|(_, names)| is_header(Header { names })))
}

fn names_text(header: &Header, columns: &TextColumns) -> bool {
    let named = columns.text.iter().filter(|column| matches!(column, Column::Name(_)));
    named.chain([&Column::Name(TEXT.into())]).any(|column| header.find(column).is_ok())
}

/// Passes over lines above a header that names the text, if they are all narrower than it.
fn skip_titles(lines: &mut Lines, columns: &TextColumns) -> Result<()> {
    let filled = |cells: &[String]| cells.iter().filter(|cell| !cell.trim().is_empty()).count();
    let mut above: Vec<String> = Vec::new();
    while above.len() <= MOST_TITLES
        && let Some(line) = lines.peek(above.len())?
    {
        let Some((delimiter, names)) = named_reading(&line.text, columns) else {
            above.push(line.text.clone());
            continue;
        };
        if above.iter().all(|title| split(title, delimiter).is_ok_and(|cells| filled(&cells) < filled(&names))) {
            above.iter().try_for_each(|_| lines.next().map(drop))?;
        }
        break;
    }
    Ok(())
}

/// The delimiter under which a line names the text's column, and its cells.
fn named_reading(line: &str, columns: &TextColumns) -> Option<(char, Vec<String>)> {
    readings(line).find(|(_, names)| names_text(&Header { names: names.clone() }, columns))
}

/// The cells of a first line under each delimiter.
fn readings(line: &str) -> impl Iterator<Item = (char, Vec<String>)> {
    DELIMITERS.into_iter().filter_map(|delimiter| Some((delimiter, split(line, delimiter).ok()?)))
}

fn open(source: Source, asked: &TextColumns, is_training: bool, needs_label: bool) -> Result<(TextColumns, Examples)> {
    let format = source.format();
    if !matches!(format, Format::Csv | Format::Text | Format::JsonLines) {
        return Err(source.mismatch("texts"));
    }
    let (mut lines, options) = source.into_lines()?;
    let origin = lines.origin().clone();
    while lines.peek(0)?.is_some_and(|line| line.is_blank()) {
        lines.next()?;
    }
    if format != Format::JsonLines && options.header != Some(false) {
        skip_titles(&mut lines, asked)?;
    }
    let Some(first) = lines.peek(0)?.cloned() else {
        return Ok((asked.clone(), Examples::new(origin, std::iter::empty())));
    };
    let find = |header: &Header| {
        let mut columns = if is_training { asked.clone() } else { asked.as_far_as_in(header) };
        columns.label = options.label.clone().or(columns.label);
        let positions = columns.find_in(header, needs_label);
        positions.map_err(|message| origin.at_line(first.number).error(message))
    };

    if format == Format::JsonLines {
        let first = next_record::<Record>(&mut lines)?;
        let header = Header { names: first.iter().flat_map(|(record, _)| record.keys().cloned()).collect() };
        let positions = find(&header)?;
        let reader = JsonRecords {
            text: header.names[positions.text].clone(),
            text_pair: positions.text_pair.map_or(TEXT_PAIR.into(), |at| header.names[at].clone()),
            label: positions.label.filter(|_| needs_label).map(|at| header.names[at].clone()),
            first,
            lines,
        };
        return Ok((header.columns(&positions), Examples::from_reader(origin, reader)));
    }

    let named = named_reading(&first.text, asked);
    let goes_by_position = [&options.label, &asked.text].iter().any(|it| matches!(it, Some(Column::Position(_))));
    let has_header = match options.header {
        Some(has_header) => has_header,
        None if named.is_some() || !goes_by_position => true,
        None if !is_training && matches!(asked.text, Some(Column::Position(_))) => false,
        None => {
            let message = "this row could be a header or data; set data.header or --header to true or false";
            return Err(origin.at_line(first.number).error(message));
        }
    };
    let reading = named.or_else(|| readings(&first.text).find(|(_, cells)| cells.len() > 1));
    let (delimiter, mut names) = reading.unwrap_or_else(|| ('\t', first.text.split('\t').map(String::from).collect()));
    if has_header {
        lines.next()?;
        // Spreadsheets add empty columns.
        names.truncate(names.iter().rposition(|name| !name.trim().is_empty()).map_or(0, |last| last + 1));
    } else {
        names.fill(String::new());
    }
    let cells = Cells { lines, delimiter, width: names.len() };
    let header = Header { names };
    let positions = find(&header)?;
    let columns = header.columns(&positions);
    let positions = Positions { label: positions.label.filter(|_| needs_label), ..positions };
    Ok((columns, Examples::from_reader(origin, CsvRecords { cells, positions })))
}

struct CsvRecords {
    cells: Cells,
    positions: Positions,
}

impl Reader for CsvRecords {
    fn read(&mut self) -> Result<Option<Example>> {
        let Some((mut cells, line)) = self.cells.next()? else { return Ok(None) };
        let mut take = |at: usize| std::mem::take(&mut cells[at]);
        let Positions { text, text_pair, label } = self.positions;
        let origin = self.cells.lines.origin().at_line(line);
        example(origin, take(text), text_pair.map(&mut take), label.map(&mut take)).map(Some)
    }

    fn would_wait(&self) -> bool {
        self.cells.lines.would_wait()
    }
}

struct JsonRecords {
    lines: Lines,
    /// It was read to find the keys.
    first: Option<(Record, usize)>,
    text: String,
    text_pair: String,
    label: Option<String>,
}

impl Reader for JsonRecords {
    fn read(&mut self) -> Result<Option<Example>> {
        let next = self.first.take().map_or_else(|| next_record(&mut self.lines), |first| Ok(Some(first)))?;
        let Some((mut record, line)) = next else { return Ok(None) };
        let origin = self.lines.origin().at_line(line);
        let mut take = |key: &str| record.get_mut(key).map(Value::take).unwrap_or_default();
        let Value::String(text) = take(&self.text) else {
            return Err(origin.error(format!("expected a string under `{}`", self.text)));
        };
        let text_pair = match take(&self.text_pair) {
            Value::Null => None,
            Value::String(text) => Some(text),
            _ => return Err(origin.error(format!("expected a string under `{}`", self.text_pair))),
        };
        let label = match self.label.as_deref().map(take) {
            None => None,
            Some(Value::Null) => Some(String::new()),
            Some(Value::String(label)) => Some(label),
            Some(Value::Array(_) | Value::Object(_)) => {
                return Err(origin.error("expected one label, as a string, a number or a boolean"));
            }
            Some(label) => Some(label.to_string()),
        };
        example(origin, text, text_pair, label).map(Some)
    }

    fn would_wait(&self) -> bool {
        self.first.is_none() && self.lines.would_wait()
    }
}

fn example(origin: Origin, text: String, text_pair: Option<String>, label: Option<String>) -> Result<Example> {
    let label = label.as_deref().map(str::trim);
    if label == Some("") {
        return Err(origin.error("the label is missing"));
    }
    let input = match text_pair {
        Some(pair) => Input::Pair(Box::new([text, pair])),
        None => Input::Text(text),
    };
    Ok(origin.example(input, label.map(|label| Label::Class(label.into()))))
}
