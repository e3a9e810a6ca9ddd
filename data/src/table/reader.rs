//! Turns a table's rows into examples.

use super::columns::describe;
use super::layout::Layout;
use super::number::{Numbers, is_missing, is_number};
use super::row::Row;
use super::sheet::Sheet;
use super::{Target, quoted};
use crate::stream::Reader;
use crate::{Classes, Example, Examples, Input, Label, Origin, Result};

/// How the word before a spreadsheet's sums starts, in many languages.
const TOTALS: [&str; 5] = ["tot", "sum", "som", "grand total", "gesamt"];

pub(super) struct TableReader {
    sheet: Sheet,
    layout: Layout,
    label: Option<LabelColumn>,
    numbers: Numbers,
    /// Of each input so far, to know a row of totals by.
    sums: Vec<f64>,
    rows: usize,
}

struct LabelColumn {
    at: usize,
    /// There are none if it holds numbers.
    classes: Option<Classes>,
}

impl TableReader {
    /// The label is read if there is a `target`.
    pub(super) fn start(sheet: Sheet, layout: Layout, target: Option<Target>) -> Examples {
        let label = layout.label.zip(target).map(|(at, target)| match target {
            Target::Class(classes) => LabelColumn { at, classes: Some(classes.clone()) },
            Target::Number => LabelColumn { at, classes: None },
        });
        let numeric_label = label.as_ref().filter(|label| label.classes.is_none()).map(|label| &label.at);
        let mut numbers = sheet.numbers();
        for row in sheet.sample() {
            layout.inputs.iter().chain(numeric_label).for_each(|&at| numbers.learn(row.cell(at), row.line));
        }
        let sums = vec![0.0; layout.inputs.len()];
        let origin = sheet.origin().clone();
        Examples::from_reader(origin, Self { sheet, layout, label, numbers, sums, rows: 0 })
    }

    fn inputs(&mut self, row: &Row, origin: &Origin) -> Result<Vec<f64>> {
        let mut values = origin.reserve(self.layout.inputs.len())?;
        for &at in &self.layout.inputs {
            let cell = row.cell(at);
            values.push(self.numbers.read(cell, row.line).map_err(|message| {
                let is_text = self.layout.is_chosen_here && self.rows == 0 && !is_number(cell) && !is_missing(cell);
                let hint = if is_text { "; if the column is not an input, list it in data.ignore" } else { "" };
                origin.error(format!("{}: {message}{hint}", describe(&self.sheet.names, at)))
            })?);
        }
        Ok(values)
    }

    fn label(&mut self, row: &Row) -> Result<Option<Label>, String> {
        let Some(LabelColumn { at, classes }) = &self.label else { return Ok(None) };
        let cell = row.cell(*at);
        let label = match classes {
            Some(classes) => class(cell, classes, &self.numbers).map(Label::Class),
            None => self.numbers.read(cell, row.line).map(Label::Number).map_err(|message| {
                let is_class = self.layout.is_chosen_here && self.rows == 0 && !is_number(cell) && !is_missing(cell);
                message + if is_class { "; classes need a final softmax, or a cross-entropy loss" } else { "" }
            }),
        };
        label.map(Some).map_err(|message| format!("{}: {message}", describe(&self.sheet.names, *at)))
    }

    fn is_totals(&self, row: &Row, values: &[f64]) -> bool {
        let is_sum = |(value, sum): (&f64, &f64)| *sum != 0.0 && (value - sum).abs() <= 1e-6 * sum.abs();
        let starts_with = |word: &&str| row.cell(0).get(..word.len()).is_some_and(|it| it.eq_ignore_ascii_case(word));
        let is_all_sums = || values.iter().zip(&self.sums).all(|pair| pair.0 == pair.1 || is_sum(pair));
        self.rows > 1 && TOTALS.iter().any(starts_with) && values.iter().zip(&self.sums).any(is_sum) && is_all_sums()
    }
}

impl Reader for TableReader {
    fn read(&mut self) -> Result<Option<Example>> {
        let Some(row) = self.sheet.next()? else { return Ok(None) };
        let origin = self.sheet.origin().at_line(row.line);
        let width = self.sheet.width();
        // A row that lacks any cell, even one that isn't read, may have shifted the others.
        if row.len() < width || row.filled_len() > width {
            return Err(origin.error(format!("expected {width} cells, got {}", row.filled_len())));
        }
        let values = self.inputs(&row, &origin)?;
        if self.is_totals(&row, &values) {
            return Err(origin.error("this row holds the totals of those above it, and is no example; delete it"));
        }
        let label = self.label(&row).map_err(|message| origin.error(message))?;
        self.sums.iter_mut().zip(&values).for_each(|(sum, value)| *sum += value);
        self.rows += 1;
        Ok(Some(origin.example(Input::Row(values), label)))
    }

    fn would_wait(&self) -> bool {
        self.sheet.would_wait()
    }
}

fn class(cell: &str, known: &Classes, numbers: &Numbers) -> Result<String, String> {
    if cell.is_empty() {
        return Err("the label is empty".into());
    }
    if is_missing(cell) && known.position(cell).is_none() {
        return Err(format!("the label is missing; if {} is a class, list them all in loss.names", quoted(cell)));
    }
    if cell.contains('\n') {
        return Err("the label runs over several lines; is a closing quote missing?".into());
    }
    Ok(numbers.integer(cell).map_or_else(|| cell.to_owned(), |integer| integer.to_string()))
}
