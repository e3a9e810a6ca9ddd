//! Reads the training data, and decides what each of its columns holds.
//!
//! A column that starts with numbers is read as numbers at once, which is fast. Any other is kept as text until the
//! file has ended.

use std::collections::HashSet;

use super::Target;
use super::columns::Columns;
use super::feature::{Feature, Gaps};
use super::identifier::{Role, role};
use super::kind::{Doubt, Verdict, judge};
use super::number::{is_gap, is_number, truth};
use super::reader::TableReader;
use super::sheet::Sheet;
use crate::stream::{Reader, collect};
use crate::{Cell, Column, Example, Input, Origin, Result};

struct Survey {
    columns: Columns,
    examples: Vec<Example>,
    reader: TableReader,
    origin: Origin,
    /// Where each input is in the file.
    positions: Vec<usize>,
    day_first: Option<bool>,
}

pub(super) fn read(sheet: Sheet, target: Target) -> Result<(Columns, Vec<Example>)> {
    let origin = sheet.origin().clone();
    let columns = Columns::choose(&sheet).map_err(|message| origin.error(message))?;
    let positions = columns.input_positions();
    let declared = declared(&sheet, &positions).map_err(|message| origin.error(message))?;
    let provisional = |(declared, &at): (&Option<Feature>, &usize)| match declared {
        Some(feature) => feature.clone(),
        None if starts_with_numbers(&sheet, at) => Feature::Number(Gaps::default()),
        None => Feature::Category(Box::default()),
    };
    let features: Vec<_> = declared.iter().zip(&positions).map(provisional).collect();
    let day_first = sheet.options.day_first;

    let mut reader = TableReader::new(sheet, columns.layout(), features.clone(), &columns, Some(target));
    let examples = collect(&origin, std::iter::from_fn(|| reader.read().transpose()))?;
    let mut survey = Survey { columns, examples, reader, origin, positions, day_first };
    let mut verdicts = Vec::new();
    for (input, feature) in features.into_iter().enumerate() {
        verdicts.push(match feature {
            _ if declared[input].is_some() || survey.examples.is_empty() => Verdict::Input(feature),
            Feature::Category(_) => survey.judge_text(input)?,
            _ => Verdict::Input(feature),
        });
    }
    let is_kept = |verdict: &&Verdict| matches!(verdict, Verdict::Input(_));
    let has_several = verdicts.iter().filter(is_kept).count() > 1;
    for (input, verdict) in verdicts.iter_mut().enumerate() {
        let is_open = declared[input].is_none() && matches!(verdict, Verdict::Input(Feature::Number(_)));
        if is_open && survey.is_identifier(input, has_several)? {
            *verdict = Verdict::LeftOut("an identifier; data.numbers or data.categories would keep it".into());
        }
    }
    survey.finish(verdicts)
}

/// What the options say of each input.
fn declared(sheet: &Sheet, positions: &[usize]) -> Result<Vec<Option<Feature>>, String> {
    let find = |columns: &[Column], setting: &str| -> Result<HashSet<_>, String> {
        let found: HashSet<_> = columns.iter().map(|it| sheet.position(it, setting)).collect::<Result<_, _>>()?;
        match found.iter().filter(|at| positions.binary_search(at).is_err()).min() {
            Some(&at) => Err(format!("{setting} has {}, which is no input", sheet.describe(at))),
            None => Ok(found),
        }
    };
    let categories = find(&sheet.options.categories, "data.categories")?;
    let numbers = find(&sheet.options.numbers, "data.numbers")?;
    if let Some(&at) = categories.intersection(&numbers).min() {
        return Err(format!("{} is in both data.categories and data.numbers", sheet.describe(at)));
    }
    let feature = |at: &usize| match categories.contains(at) {
        true => Some(Feature::Category(Box::default())),
        false => (sheet.options.all_numbers || numbers.contains(at)).then(|| Feature::Number(Gaps::default())),
    };
    Ok(positions.iter().map(feature).collect())
}

fn starts_with_numbers(sheet: &Sheet, at: usize) -> bool {
    let is_marked = |cell: &str| sheet.options.missing.iter().any(|mark| mark.eq_ignore_ascii_case(cell));
    let cells = || sheet.sample().iter().map(|row| row.cell(at)).filter(|cell| !is_marked(cell));
    cells().all(|cell| is_number(cell) || is_gap(cell)) && cells().any(|cell| !is_gap(cell) && truth(cell).is_none())
}

impl Survey {
    /// Also reads the column's cells again, as what they have turned out to be.
    fn judge_text(&mut self, input: usize) -> Result<Verdict> {
        let filled = self.examples.iter().filter_map(|example| Some((example, example.input.text_at(input)?)));
        let (examples, cells): (Vec<_>, Vec<_>) = filled.unzip();
        let column = self.columns.describe_column(self.positions[input]);
        let verdict = judge(&cells, self.day_first)
            .map_err(|Doubt { cell, message }| examples[cell].origin.error(format!("{column}: {message}")))?;
        let feature = match &verdict {
            Verdict::Input(Feature::Category(_)) | Verdict::LeftOut(_) => return Ok(verdict),
            Verdict::Input(feature) => feature,
        };
        for Example { input: row, origin, .. } in &mut self.examples {
            if let Input::Cells(cells) = row
                && let Cell::Text(text) = &cells[input]
            {
                let cell = feature.read(text, &[], &mut self.reader.numbers, origin.line());
                cells[input] = cell.map_err(|message| origin.error(format!("{column}: {message}")))?;
            }
        }
        Ok(verdict)
    }

    fn is_identifier(&self, input: usize, has_others: bool) -> Result<bool> {
        let at = self.positions[input];
        let values = self.examples.iter().filter_map(|example| example.input.number_at(input));
        let may_count = at == 0 && has_others && values.clone().count() == self.examples.len();
        match role(self.columns.name(at), may_count, values) {
            Role::Quantity => Ok(false),
            Role::Identifier => Ok(true),
            Role::Either => Err(self.origin.error(format!(
                "{} could number the rows, or be a quantity; list it in data.ignore or in data.numbers",
                self.columns.describe_column(at)
            ))),
        }
    }

    /// Takes the columns that are left out from every row.
    fn finish(mut self, verdicts: Vec<Verdict>) -> Result<(Columns, Vec<Example>)> {
        let is_kept: Vec<_> = verdicts.iter().map(|verdict| matches!(verdict, Verdict::Input(_))).collect();
        let keeps_all = !is_kept.contains(&false);
        self.columns.settle(verdicts).map_err(|message| self.origin.error(message))?;
        for example in &mut self.examples {
            match &mut example.input {
                Input::Row(values) if !keeps_all => retain(values, &is_kept),
                Input::Cells(cells) => {
                    retain(cells, &is_kept);
                    let number = |cell: &Cell| if let Cell::Number(number) = cell { Some(*number) } else { None };
                    if let Some(values) = cells.iter().map(number).collect() {
                        example.input = Input::Row(values);
                    }
                }
                _ => {}
            }
        }
        Ok((self.columns, self.examples))
    }
}

fn retain<T>(items: &mut Vec<T>, is_kept: &[bool]) {
    let mut is_kept = is_kept.iter();
    items.retain(|_| is_kept.next() == Some(&true));
}
