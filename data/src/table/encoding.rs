//! What the training examples teach about the columns, and how a row then becomes numbers.

use std::borrow::Cow;

use super::categories::Categories;
use super::columns::Columns;
use super::feature::{Feature, Gaps};
use super::number::Numbers;
use super::range::Range;
use crate::{Cell, Error, Example, Input, Result};

/// Fewer rows than this may be in order by chance.
const TREND_ROWS: usize = 10;

/// The numbers of one column so far.
#[derive(Clone, Default)]
struct Tally {
    count: usize,
    sum: f64,
    range: Option<Range>,
    last: f64,
    has_risen: bool,
    has_fallen: bool,
}

impl Tally {
    fn add(&mut self, value: f64) {
        self.has_risen |= self.count > 0 && value > self.last;
        self.has_fallen |= self.count > 0 && value < self.last;
        self.range =
            Some(self.range.map_or(Range(value, value), |Range(low, high)| Range(low.min(value), high.max(value))));
        self.count += 1;
        self.sum += value;
        self.last = value;
    }
}

impl Columns {
    /// Learns each column's categories, mean and range from the examples that are not held out.
    pub fn fit(&mut self, train: &[Example]) {
        let mut tallies = vec![Tally::default(); self.features.len()];
        for example in train {
            for (input, tally) in tallies.iter_mut().enumerate() {
                example.input.number_at(input).into_iter().for_each(|value| tally.add(value));
            }
        }
        for (input, (feature, tally)) in self.features.iter_mut().zip(&tallies).enumerate() {
            let rows = train.iter().map(|example| &example.input);
            match feature {
                Feature::Number(gaps) | Feature::Boolean(gaps) => {
                    *gaps = Gaps { mean: tally.sum / tally.count.max(1) as f64, missing: train.len() - tally.count };
                }
                Feature::Date(dates) => {
                    dates.fit(&Vec::from_iter(rows.filter_map(|row| row.number_at(input))), train.len())
                }
                Feature::Category(known) => **known = Categories::fit(rows.map(|row| row.text_at(input).unwrap_or(""))),
            }
        }
        let range =
            |(feature, tally): (&Feature, &Tally)| tally.range.filter(|_| matches!(feature, Feature::Number(_)));
        self.ranges = self.features.iter().zip(&tallies).map(range).collect();
        self.label_range = Range::of(train.iter().filter_map(Example::number));
        let is_trend = |tally: &Tally| tally.has_risen != tally.has_fallen && tally.count >= TREND_ROWS;
        self.trends = (0..tallies.len()).filter(|&input| is_trend(&tallies[input])).collect();
    }

    /// Turns rows into numbers, as these columns have [learnt](Self::fit) to.
    pub fn encoder(&self) -> Encoder<'_> {
        if self.features.is_empty() {
            let inputs = self.input_count();
            return Encoder { columns: self, inputs, width: inputs, is_plain: true };
        }
        let inputs = self.features.len();
        let width = self.features.iter().map(Feature::width).sum();
        Encoder {
            columns: self,
            inputs,
            width,
            is_plain: width == inputs && self.features.iter().all(Feature::is_quantity),
        }
    }
}

/// Turns rows into numbers.
///
/// A number stays as it is, a category becomes one-hot, and a missing number becomes its column's mean.
#[derive(Clone, Copy, Debug)]
pub struct Encoder<'a> {
    columns: &'a Columns,
    inputs: usize,
    width: usize,
    /// Whether a row of numbers needs no change.
    is_plain: bool,
}

impl Encoder<'_> {
    /// How many numbers a row becomes.
    pub fn width(&self) -> usize {
        self.width
    }

    /// For each of those, whether it is in the data's own units. The others need no scaling.
    pub fn quantities(&self) -> Vec<bool> {
        if self.is_plain {
            return vec![true; self.width];
        }
        let of = |feature: &Feature| Vec::from_iter((0..feature.width()).map(|at| at == 0 && feature.is_quantity()));
        self.columns.features.iter().flat_map(of).collect()
    }

    /// The numbers for one row.
    pub fn encode<'a>(&self, input: &'a Input) -> Result<Cow<'a, [f64]>> {
        let numbers = |values: &mut dyn Iterator<Item = f64>| self.of_cells(&Vec::from_iter(values.map(Cell::Number)));
        let values = match input {
            Input::Row(values) if values.len() == self.inputs && self.is_plain => return Ok(values.into()),
            Input::Row(values) if values.len() == self.inputs => numbers(&mut values.iter().copied())?,
            Input::Bytes(bytes) if bytes.len() == self.inputs && self.is_plain => {
                bytes.iter().map(|&byte| byte.into()).collect()
            }
            Input::Bytes(bytes) if bytes.len() == self.inputs => numbers(&mut bytes.iter().map(|&byte| byte.into()))?,
            Input::Cells(cells) if cells.len() == self.inputs => self.of_cells(cells)?,
            Input::Record(record) if self.columns.label_name().is_some() => {
                let names: Vec<_> = record.iter().map(|(name, _)| name.clone()).collect();
                let positions = self.columns.inputs_named_in(&names).map_err(Error::invalid)?;
                self.of_cells(&Vec::from_iter(positions.into_iter().map(|at| record[at].1.clone())))?
            }
            other => {
                let kind = if self.is_plain { "numbers" } else { "cells" };
                return Err(other.mismatch(format_args!("a row of {} {kind}", self.inputs)));
            }
        };
        Ok(values.into())
    }

    fn of_cells(&self, cells: &[Cell]) -> Result<Vec<f64>> {
        let mut values = Vec::with_capacity(self.width);
        for (input, cell) in cells.iter().enumerate() {
            self.add(input, cell, &mut values).map_err(|message| {
                Error::invalid(format!("{}: {message}", self.columns.describe_input(input).unwrap_or_default()))
            })?;
        }
        Ok(values)
    }

    fn add(&self, input: usize, cell: &Cell, values: &mut Vec<f64>) -> Result<(), String> {
        let known = self.columns.features.get(input);
        let plain = Feature::Number(Gaps::default());
        let feature = known.unwrap_or(&plain);
        let cell = match cell {
            Cell::Text(text) => &feature.read(text.trim(), &self.columns.missing, &mut Numbers::new(None, true), 1)?,
            Cell::Number(number) if !number.is_finite() => {
                return Err(format!("{number} is not a finite number; `Cell::Missing` stands for a missing one"));
            }
            cell => cell,
        };
        if known.is_none() && *cell == Cell::Missing {
            return Err(NO_MEAN.into());
        }
        feature.encode(cell, values);
        Ok(())
    }
}

/// For a model of the first release, or one that was trained on IDX.
pub(super) const NO_MEAN: &str = "the cell is missing, and this model was saved without a mean to put in its place";
