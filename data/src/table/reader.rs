//! Turns a table's rows into examples.

use super::columns::Columns;
use super::encoding::NO_MEAN;
use super::feature::{Feature, Gaps};
use super::kind::stray_word_remedy;
use super::layout::Layout;
use super::number::{Numbers, is_gap, is_missing, is_number};
use super::row::Row;
use super::sheet::Sheet;
use super::{Target, quoted};
use crate::stream::Reader;
use crate::{Cell, Classes, Example, Input, Label, Origin, Result};

/// How the word before a spreadsheet's sums starts, in many languages.
const TOTALS: [&str; 5] = ["tot", "sum", "som", "grand total", "gesamt"];

pub(super) struct TableReader {
    sheet: Sheet,
    layout: Layout,
    features: Vec<Feature>,
    /// Whether the model has anything to put in the place of a missing cell.
    fills_gaps: bool,
    /// The user's own marks of a missing cell.
    marks: Vec<String>,
    label: Option<LabelColumn>,
    pub(super) numbers: Numbers,
    /// Of each input so far, to know a row of totals by.
    sums: Vec<f64>,
    /// Whether each input is still to be watched for cells that training didn't have.
    is_watched: Vec<bool>,
    rows: usize,
}

struct LabelColumn {
    at: usize,
    /// There are none if it holds numbers.
    classes: Option<Classes>,
}

impl TableReader {
    /// Without `features`, every input is a number. The label is read if there is a `target`.
    pub(super) fn new(
        sheet: Sheet,
        layout: Layout,
        mut features: Vec<Feature>,
        columns: &Columns,
        target: Option<Target>,
    ) -> Self {
        let label = layout.label.zip(target).map(|(at, target)| match target {
            Target::Class(classes) => LabelColumn { at, classes: Some(classes.clone()) },
            Target::Number => LabelColumn { at, classes: None },
        });
        let fills_gaps = !features.is_empty();
        features.resize(layout.inputs.len(), Feature::Number(Gaps::default()));
        let inputs = layout.inputs.iter().zip(&features);
        let mut numeric: Vec<_> =
            inputs.filter(|(_, it)| matches!(it, Feature::Number(_))).map(|(&at, _)| at).collect();
        numeric.extend(label.as_ref().filter(|label| label.classes.is_none()).map(|label| label.at));
        let mut numbers = sheet.numbers();
        for row in sheet.sample() {
            numeric.iter().for_each(|&at| numbers.learn(row.cell(at), row.line));
        }
        let sums = vec![0.0; features.len()];
        let is_watched_at =
            |(&at, feature): (&usize, &Feature)| !layout.is_chosen_here && !warn_if_recoded(&sheet, at, feature);
        let is_watched = layout.inputs.iter().zip(&features).map(is_watched_at).collect();
        let marks = columns.missing.clone();
        Self { sheet, layout, features, fills_gaps, marks, label, numbers, sums, is_watched, rows: 0 }
    }

    /// The number of each input. One that is none gets NaN, and its cell is added to `others`.
    fn inputs(&mut self, row: &Row, origin: &Origin, others: &mut Vec<(usize, Cell)>) -> Result<Vec<f64>> {
        let mut values = origin.reserve(self.features.len())?;
        for (&at, feature) in self.layout.inputs.iter().zip(&self.features) {
            let text = row.cell(at);
            let refuse = |message: String| origin.error(format!("{}: {message}", self.sheet.describe(at)));
            match feature.read(text, &self.marks, &mut self.numbers, row.line) {
                Ok(Cell::Number(number)) => values.push(number),
                Ok(_) if !self.fills_gaps => return Err(refuse(NO_MEAN.into())),
                Ok(cell) => {
                    let input = values.len();
                    if self.is_watched[input]
                        && let Some(surprise) = feature.surprise(&cell)
                    {
                        log::warn!("{}", refuse(surprise));
                        self.is_watched[input] = false;
                    }
                    others.push((input, cell));
                    values.push(f64::NAN);
                }
                Err(message) if self.layout.is_chosen_here && !is_number(text) => {
                    return Err(refuse(message + &stray_word_remedy(text)));
                }
                Err(message) => return Err(refuse(message)),
            }
        }
        Ok(values)
    }

    fn label(&mut self, row: &Row) -> Result<Option<Label>, String> {
        let Some(LabelColumn { at, classes }) = &self.label else { return Ok(None) };
        let cell = row.cell(*at);
        let is_marked = self.marks.iter().any(|mark| mark.eq_ignore_ascii_case(cell));
        let label = match classes {
            Some(classes) => class(cell, is_marked, classes, &self.numbers).map(Label::Class),
            None if is_marked => Err(format!("the label is {}, which is in data.missing", quoted(cell))),
            None => self.numbers.read(cell, row.line).map(Label::Number).map_err(|message| {
                let is_class = self.layout.is_chosen_here && self.rows == 0 && !is_number(cell) && !is_missing(cell);
                message + if is_class { "; classes need a final softmax, or a cross-entropy loss" } else { "" }
            }),
        };
        label.map(Some).map_err(|message| format!("{}: {message}", self.sheet.describe(*at)))
    }

    fn is_totals(&self, row: &Row, values: &[f64]) -> bool {
        let is_sum = |(value, sum): (&f64, &f64)| *sum != 0.0 && (value - sum).abs() <= 1e-6 * sum.abs();
        let starts_with = |word: &&str| row.cell(0).get(..word.len()).is_some_and(|it| it.eq_ignore_ascii_case(word));
        let pairs = || values.iter().zip(&self.sums).filter(|(value, _)| !value.is_nan());
        let is_all_sums = || pairs().all(|pair| pair.0 == pair.1 || is_sum(pair));
        // A category, such as `summer`, may start like such a word, and an early row be a sum by chance.
        let is_category = || {
            let word = row.cell(0).to_lowercase();
            self.layout.inputs.contains(&0)
                && !word.contains("total")
                && !["sum", "summe", "somme", "gesamt"].contains(&&*word)
        };
        self.rows > 1 && TOTALS.iter().any(starts_with) && pairs().any(is_sum) && is_all_sums() && !is_category()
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
        let mut others = Vec::new();
        let values = self.inputs(&row, &origin, &mut others)?;
        if self.is_totals(&row, &values) {
            return Err(origin.error("this row holds the totals of those above it, and is no example; delete it"));
        }
        let label = self.label(&row).map_err(|message| origin.error(message))?;
        self.sums.iter_mut().zip(&values).for_each(|(sum, value)| *sum += if value.is_nan() { 0.0 } else { *value });
        self.rows += 1;
        if others.is_empty() {
            return Ok(Some(origin.example(Input::Row(values), label)));
        }
        let mut cells = origin.reserve(values.len())?;
        cells.extend(values.into_iter().map(Cell::Number));
        others.into_iter().for_each(|(input, cell)| cells[input] = cell);
        Ok(Some(origin.example(Input::Cells(cells), label)))
    }

    fn would_wait(&self) -> bool {
        self.sheet.would_wait()
    }
}

/// Unseen categories pass for rare ones, but a column of nothing else must spell its categories in another way.
fn warn_if_recoded(sheet: &Sheet, at: usize, feature: &Feature) -> bool {
    let Feature::Category(known) = feature else { return false };
    let cells: Vec<_> = sheet.sample().iter().map(|row| row.cell(at)).filter(|cell| !is_gap(cell)).collect();
    let unseen: Vec<_> = cells.iter().filter(|cell| known.position(cell).is_none()).collect();
    let is_recoded = cells.len() >= 10 && 10 * unseen.len() > 9 * cells.len();
    if is_recoded {
        let message =
            format!("nearly all its categories, such as {}, were rare or absent in training", quoted(unseen[0]));
        log::warn!("{}", sheet.origin().error(format!("{}: {message}", sheet.describe(at))));
    }
    is_recoded
}

/// `is_marked` says that the cell is one of the user's marks of a missing value.
fn class(cell: &str, is_marked: bool, known: &Classes, numbers: &Numbers) -> Result<String, String> {
    if cell.is_empty() {
        return Err("the label is empty".into());
    }
    if (is_marked || is_missing(cell)) && known.position(cell).is_none() {
        return Err(format!("the label is missing; if {} is a class, list them all in loss.names", quoted(cell)));
    }
    if cell.contains('\n') {
        return Err("the label runs over several lines; is a closing quote missing?".into());
    }
    Ok(numbers.integer(cell).map_or_else(|| cell.to_owned(), |integer| integer.to_string()))
}
