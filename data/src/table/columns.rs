//! Which columns of the training data are inputs, and which is the label.

use std::borrow::Cow;
use std::collections::HashSet;

use serde::{Deserialize, Serialize};

use super::MAX_WIDTH;
use super::layout::Layout;
use super::names::{Header, is_label_name};
use super::number::is_number;
use super::range::Range;
use super::row::Row;
use super::sheet::Sheet;
use crate::{Column, Error, Example, Input, Result};

/// Fewer rows than this may be in order by chance.
const TREND_ROWS: usize = 10;

/// The layout of a model's training data, which a saved model keeps.
#[derive(Clone, Debug, Default, Deserialize, Serialize)]
#[serde(deny_unknown_fields)]
pub struct Columns {
    count: usize,
    names: Option<Vec<String>>,
    label: usize,
    ignored: Vec<usize>,
    /// Of each input. They show when a file without a header has other columns.
    #[serde(default)]
    pub(super) ranges: Vec<Range>,
    /// The same for a label that is a number.
    #[serde(default)]
    pub(super) label_range: Option<Range>,
    /// The inputs that only rose or only fell, as time does. Later files are expected to leave their ranges.
    #[serde(default)]
    pub(super) trends: Vec<usize>,
}

impl Columns {
    pub(super) fn of_idx(inputs: usize) -> Self {
        Self { count: inputs + 1, label: inputs, ..Self::default() }
    }

    pub(super) fn choose(sheet: &Sheet) -> Result<Self, String> {
        if sheet.width() == 1 {
            return Err("there is only one column; separate cells with commas, semicolons, tabs or spaces".into());
        }
        let ignore = sheet.options.ignore.iter().map(|column| sheet.position(column, "data.ignore"));
        let ignored: Vec<_> = ignore.collect::<Result<_, _>>()?;
        let label = choose_label(sheet, &ignored)?;
        if ignored.contains(&label) {
            return Err(format!("{} is the label, but is also in data.ignore", describe(&sheet.names, label)));
        }
        let columns = Self { count: sheet.width(), names: sheet.names.clone(), label, ignored, ..Self::default() };
        let inputs = columns.input_positions();
        if inputs.is_empty() {
            return Err("there is no column of inputs beside the label".into());
        }
        if let Some(names) = &columns.names {
            if let Some(at) = inputs.iter().find(|&&at| names[at].is_empty()) {
                let number = at + 1;
                return Err(format!(
                    "column {number} has no name; name it or, if it numbers the rows, set data.ignore = [{at}]"
                ));
            }
            // Later files are matched by name, so each name must be clear now.
            let header = Header::new(names);
            inputs.iter().chain([&label]).try_for_each(|&at| header.position(&names[at]).map(drop))?;
        }
        Ok(columns)
    }

    /// Notes the range of each column in the training `examples`.
    pub fn learn_ranges(&mut self, examples: &[Example]) {
        let rows: Vec<_> = examples.iter().filter_map(|example| example.input.as_row()).collect();
        let column = |input: usize| rows.iter().filter_map(move |row| row.get(input).copied());
        let inputs = 0..rows.first().map_or(0, |row| row.len());
        self.ranges = inputs.clone().filter_map(|input| Range::of(column(input))).collect();
        self.label_range = Range::of(examples.iter().filter_map(Example::number));
        let is_trend = |&input: &usize| {
            let is_ordered = column(input).is_sorted() || column(input).is_sorted_by(|a, b| a >= b);
            is_ordered && rows.len() >= TREND_ROWS && self.ranges[input].0 < self.ranges[input].1
        };
        self.trends = inputs.filter(is_trend).collect();
    }

    /// The least and greatest value of each input, if they [were learnt](Self::learn_ranges).
    pub fn ranges(&self) -> impl Iterator<Item = [f64; 2]> {
        self.ranges.iter().map(|&Range(low, high)| [low, high])
    }

    /// The number of inputs in a row.
    pub fn input_count(&self) -> usize {
        self.input_positions().len()
    }

    /// The names of the inputs, in the order of a row, if the training data had a header.
    pub fn input_names(&self) -> Option<Vec<&str>> {
        let names = self.names.as_ref()?;
        Some(self.input_positions().into_iter().map(|at| names[at].as_str()).collect())
    }

    /// The label's column, as messages call it: by its name, or its number from 1.
    pub fn describe_label(&self) -> String {
        describe(&self.names, self.label)
    }

    /// The same for an input, counted from 0 in a row.
    pub fn describe_input(&self, input: usize) -> Option<String> {
        Some(describe(&self.names, *self.input_positions().get(input)?))
    }

    /// The numbers of an input in the order of these columns, which has `width` of them.
    pub fn row<'a>(&self, input: &'a Input, width: usize) -> Result<Cow<'a, [f64]>> {
        match input {
            Input::Row(values) if values.len() == width => Ok(values.into()),
            Input::Bytes(values) if values.len() == width => Ok(values.iter().map(|&byte| f64::from(byte)).collect()),
            Input::Record(record) if self.names.is_some() => {
                let (names, values): (Vec<_>, Vec<_>) = record.iter().cloned().unzip();
                let positions = self.inputs_named_in(&names).map_err(Error::invalid)?;
                Ok(positions.into_iter().map(|at| values[at]).collect())
            }
            other => Err(other.mismatch(format_args!("a row of {width} numbers"))),
        }
    }

    /// Whether columns that were read from a saved model make sense for `inputs` values in each row.
    pub fn fits(&self, inputs: usize) -> bool {
        (1..=MAX_WIDTH).contains(&inputs)
            && self.count <= inputs + self.ignored.len() + 1
            && self.names.as_ref().is_none_or(|names| names.len() == self.count)
            && self.label < self.count
            && (self.ranges.is_empty() || self.ranges.len() == inputs)
            && self.input_count() == inputs
    }

    pub(super) fn count(&self) -> usize {
        self.count
    }

    pub(super) fn label(&self) -> usize {
        self.label
    }

    pub(super) fn label_name(&self) -> Option<&str> {
        Some(&self.names.as_ref()?[self.label])
    }

    /// The range of each column in a file of this width, which may or may not have the label. It is empty if that
    /// is not known.
    pub(super) fn ranges_by_position(&self, width: usize) -> Vec<Option<Range>> {
        if width != self.count || self.ranges.is_empty() {
            return self.ranges.iter().copied().map(Some).filter(|_| width == self.ranges.len()).collect();
        }
        let mut ranges = vec![None; width];
        self.input_positions().into_iter().zip(&self.ranges).for_each(|(at, &range)| ranges[at] = Some(range));
        ranges[self.label] = self.label_range;
        ranges
    }

    /// Where the inputs and the label are in the training data itself.
    pub(super) fn layout(&self) -> Layout {
        Layout { inputs: self.input_positions(), label: Some(self.label), is_chosen_here: true }
    }

    pub(super) fn input_positions(&self) -> Vec<usize> {
        let others: HashSet<_> = self.ignored.iter().chain([&self.label]).collect();
        (0..self.count).filter(|at| !others.contains(at)).collect()
    }

    /// Where each input is among `names`.
    pub(super) fn inputs_named_in(&self, names: &[String]) -> Result<Vec<usize>, String> {
        let header = Header::new(names);
        self.input_names().unwrap_or_default().into_iter().map(|name| header.position(name)).collect()
    }

    /// Whether `row` holds the names of all the inputs.
    pub(super) fn are_named_in(&self, row: &Row) -> bool {
        self.names.is_some() && self.inputs_named_in(&Vec::from_iter(row.cells().map(str::to_owned))).is_ok()
    }
}

fn choose_label(sheet: &Sheet, ignored: &[usize]) -> Result<usize, String> {
    let last = sheet.width() - 1;
    let is_from_start = matches!(sheet.options.label, Some(Column::Position(0..)));
    let ends_in_numbers = || sheet.sample().iter().all(|row| is_number(row.cell(last)));
    if sheet.names.is_none() && sheet.is_padded && !is_from_start && ends_in_numbers() {
        return Err(format!(
            "the last column is empty: either the labels are missing, or they are in column {} and each row ends in a \
             delimiter; for the second, set data.label = {last}",
            last + 1
        ));
    }
    if let Some(column) = &sheet.options.label {
        return sheet.position(column, "data.label");
    }
    let Some(names) = &sheet.names else { return Ok(last) };
    let named: Vec<_> = (0..names.len()).filter(|at| is_label_name(&names[*at]) && !ignored.contains(at)).collect();
    match named[..] {
        [label] => Ok(label),
        [one, other, ..] => {
            Err(format!("the label could be {:?} or {:?}; set data.label to one of them", names[one], names[other]))
        }
        [] => Err(format!(
            "no column is called label, target, class or y, so the label could be {:?}, {:?} or another; set data.label",
            names[0], names[last]
        )),
    }
}

pub(super) fn describe(names: &Option<Vec<String>>, at: usize) -> String {
    match names {
        Some(names) => format!("column {:?}", names[at]),
        None => format!("column {}", at + 1),
    }
}
