//! Which columns of the training data are inputs, and which is the label.

use std::collections::{HashMap, HashSet};

use serde::{Deserialize, Serialize};

use super::MAX_WIDTH;
use super::categories::Categories;
use super::feature::Feature;
use super::kind::Verdict;
use super::layout::Layout;
use super::names::{Header, is_label_name};
use super::number::is_number;
use super::range::Range;
use super::row::Row;
use super::sheet::Sheet;
use crate::Column;

/// More columns of plain numbers than this in a row are described together.
const LONG_RUN: usize = 20;

/// The layout of a model's training data, which a saved model keeps.
#[derive(Clone, Debug, Default, Deserialize, Serialize)]
#[serde(deny_unknown_fields)]
pub struct Columns {
    count: usize,
    names: Option<Vec<String>>,
    label: usize,
    ignored: Vec<usize>,
    /// Why those of them are that the user didn't name.
    #[serde(skip)]
    reasons: HashMap<usize, String>,
    /// Of each input. There are none for IDX, or in a model of the first release.
    #[serde(default)]
    pub(super) features: Vec<Feature>,
    /// The user's own marks of a missing cell.
    #[serde(default)]
    pub(super) missing: Vec<String>,
    /// Of each input that is a number. They show when a file without a header has other columns.
    #[serde(default)]
    pub(super) ranges: Vec<Option<Range>>,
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
        let names = sheet.names.clone();
        let missing = sheet.options.missing.clone();
        let columns = Self { count: sheet.width(), names, label, ignored, missing, ..Self::default() };
        if columns.input_count() == 0 {
            return Err("there is no column of inputs beside the label".into());
        }
        Ok(columns)
    }

    /// Takes the verdict on each input.
    pub(super) fn settle(&mut self, verdicts: Vec<Verdict>) -> Result<(), String> {
        let candidates = self.input_positions();
        for (&at, verdict) in candidates.iter().zip(verdicts) {
            match verdict {
                Verdict::Input(feature) => self.features.push(feature),
                Verdict::LeftOut(reason) => {
                    self.ignored.push(at);
                    self.reasons.insert(at, reason);
                }
            }
        }
        if self.features.is_empty() {
            let first = candidates[0];
            return Err(format!(
                "no input is left, since {} is left out: {}",
                self.describe_column(first),
                self.reasons[&first]
            ));
        }
        let Some(names) = &self.names else { return Ok(()) };
        let inputs = self.input_positions();
        if let Some(at) = inputs.iter().find(|&&at| names[at].is_empty()) {
            return Err(format!("column {} has no name; name it, or set data.ignore = [{at}]", at + 1));
        }
        // Later files are matched by name, so each name must be clear now.
        let header = Header::new(names);
        inputs.iter().chain([&self.label]).try_for_each(|&at| header.position(&names[at]).map(drop))
    }

    /// How each column but the label is treated, a line for each. A long run of plain numbers shares one.
    pub fn describe(&self) -> Vec<String> {
        let mut treatments = vec!["left out: it is in data.ignore".to_owned(); self.count];
        for (input, at) in self.input_positions().into_iter().enumerate() {
            treatments[at] = self.features.get(input).map_or("numbers".into(), Feature::describe);
        }
        self.reasons.iter().for_each(|(&at, reason)| treatments[at] = format!("left out: {reason}"));
        let columns: Vec<_> = (0..self.count).filter(|&at| at != self.label).collect();
        let mut lines = Vec::new();
        for run in columns.chunk_by(|&a, &b| a + 1 == b && treatments[a] == "numbers" && treatments[b] == "numbers") {
            if run.len() > LONG_RUN {
                lines.push(format!(
                    "{} to {}: numbers",
                    self.describe_column(run[0]),
                    self.describe_column(run[run.len() - 1])
                ));
            } else {
                lines.extend(run.iter().map(|&at| format!("{}: {}", self.describe_column(at), treatments[at])));
            }
        }
        lines
    }

    /// The least and greatest value of each input that is a number, once they [are learnt](Self::fit).
    pub fn ranges(&self) -> impl Iterator<Item = Option<[f64; 2]>> {
        self.ranges.iter().map(|range| range.map(|Range(low, high)| [low, high]))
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

    /// Whether columns that were read from a saved model make sense, and turn a row into `width` numbers.
    pub fn fits(&self, width: usize) -> bool {
        let inputs = if self.features.is_empty() { width } else { self.features.len() };
        (1..=MAX_WIDTH).contains(&inputs)
            && self.count <= inputs + self.ignored.len() + 1
            && self.names.as_ref().is_none_or(|names| names.len() == self.count)
            && self.label < self.count
            && (self.ranges.is_empty() || self.ranges.len() == inputs)
            && self.input_count() == inputs
            && self.encoder().width() == width
    }

    pub(super) fn name(&self, at: usize) -> Option<&str> {
        Some(&self.names.as_ref()?[at])
    }

    pub(super) fn describe_column(&self, at: usize) -> String {
        describe(&self.names, at)
    }

    /// Those of an input, if it has them.
    pub(super) fn categories(&self, input: usize) -> Option<&Categories> {
        if let Feature::Category(categories) = self.features.get(input)? { Some(categories) } else { None }
    }

    /// Whether any input is more than a number.
    pub(super) fn has_text(&self) -> bool {
        self.features.iter().any(|feature| !matches!(feature, Feature::Number(_)))
    }

    pub(super) fn count(&self) -> usize {
        self.count
    }

    pub(super) fn label(&self) -> usize {
        self.label
    }

    pub(super) fn label_name(&self) -> Option<&str> {
        self.name(self.label)
    }

    /// The range of each column in a file of this width, which may or may not have the label. It is empty if that
    /// is not known.
    pub(super) fn ranges_by_position(&self, width: usize) -> Vec<Option<Range>> {
        if width != self.count || self.ranges.is_empty() {
            return self.ranges.iter().copied().filter(|_| width == self.ranges.len()).collect();
        }
        let mut ranges = vec![None; width];
        self.input_positions().into_iter().zip(&self.ranges).for_each(|(at, &range)| ranges[at] = range);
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
        Some(names) if !names[at].is_empty() => format!("column {:?}", names[at]),
        _ => format!("column {}", at + 1),
    }
}
