//! Tells a header from a row of data.

use std::collections::{HashMap, HashSet};

use super::date::is_date;
use super::names::is_label_name;
use super::number::{is_missing, is_number, rough_value, truth};
use super::range::Range;
use super::row::Row;
use super::{Target, Trained};

/// So many rows show what a column's values are like.
const ENOUGH_ROWS: usize = 5;

pub(super) fn is_word(cell: &str) -> bool {
    cell.contains(char::is_alphabetic) && !is_number(cell) && !is_missing(cell) && !is_date(cell)
}

/// Whether `first` names the columns of the rows `below`, or why it could be either.
pub(super) fn is_header(first: &Row, below: &[Row], trained: Option<Trained>) -> Result<bool, &'static str> {
    let words: Vec<_> = first.cells().enumerate().filter(|(_, cell)| is_word(cell)).collect();
    let is_value = |&(at, word): &(usize, _)| {
        trained.is_some_and(|trained| is_known(word, trained)) || below.iter().any(|row| row.cell(at) == word)
    };
    if !first.has_numbers() {
        let (mut values, mut names): (Vec<_>, Vec<_>) = words.into_iter().partition(is_value);
        for (at, date) in first.cells().enumerate().filter(|(_, cell)| is_date(cell)) {
            let is_name = below.first().is_some_and(|next| is_number(next.cell(at)));
            if is_name { &mut names } else { &mut values }.push((at, date));
        }
        return is_header_of_words(&names, values.len(), below);
    }
    if below.is_empty() || words.iter().any(is_value) || below.iter().any(|row| row.cells().eq(first.cells())) {
        return Ok(false);
    }
    let numbers = Numbers::new(first, below, trained);
    // Alone, a `Y` is as likely to be a label as to name it.
    let names_label = |word: &str| is_label_name(word) && (word.len() > 1 || numbers.count_from(0.0));
    if words.iter().any(|(_, word)| names_label(word)) {
        return Ok(true);
    }
    if words.iter().any(|&(at, _)| below.iter().all(|row| is_number(row.cell(at)))) {
        return Err("it has text above a column of numbers");
    }
    if numbers.are_far() {
        return Err("its numbers are far from those below them");
    }
    if numbers.are_a_series() {
        return Err("its numbers form a series");
    }
    if numbers.are_ordered() && words.iter().any(|&(at, _)| holds_classes(below, at)) {
        return Err("its label occurs nowhere else");
    }
    Ok(false)
}

/// Whether the model has a class or a category of this name.
fn is_known(word: &str, Trained { columns, target, .. }: Trained) -> bool {
    let mut categories = (0..columns.features.len()).filter_map(|input| columns.categories(input));
    matches!(target, Target::Class(known) if known.position(word).is_some())
        || categories.any(|known| known.position(word).is_some())
        || columns.has_text() && truth(word).is_some()
}

/// For a first row without numbers. `values` of its words occur in the data too, and those in `names` don't.
fn is_header_of_words(names: &[(usize, &str)], values: usize, below: &[Row]) -> Result<bool, &'static str> {
    let names_label = names.iter().any(|(_, word)| is_label_name(word) && (word.len() > 1 || values == 0));
    let is_above_numbers = |&(at, _): &(usize, &str)| {
        let cells = || below.iter().map(|row| row.cell(at));
        let numbers = cells().filter(|cell| is_number(cell) || is_date(cell)).count();
        numbers > 0 && numbers >= cells().filter(|cell| is_word(cell)).count()
    };
    if names_label {
        return Ok(true);
    }
    if names.iter().any(is_above_numbers) {
        return if values > names.len() { Err("it has text above a column of numbers") } else { Ok(true) };
    }
    // A word that is new where values repeat is a name, or else a rare category.
    let strangers = names.iter().filter(|&&(at, _)| holds_categories(below, at)).count();
    match (values, strangers) {
        _ if values > strangers || names.is_empty() => Ok(false),
        (0, 2..) => Ok(true),
        (0, 0) if below.is_empty() => Ok(true),
        (0, 0) if below.iter().any(Row::has_numbers) => Ok(false),
        _ => Err("it holds only text, and some of that occurs nowhere else"),
    }
}

/// Whether a column has at most half as many different values as rows.
fn holds_categories(rows: &[Row], at: usize) -> bool {
    rows.len() >= ENOUGH_ROWS && 2 * HashSet::<_>::from_iter(rows.iter().map(|row| row.cell(at))).len() <= rows.len()
}

/// Whether every value of a column occurs in several rows.
fn holds_classes(rows: &[Row], at: usize) -> bool {
    let mut counts = HashMap::<_, usize>::new();
    rows.iter().for_each(|row| *counts.entry(row.cell(at)).or_default() += 1);
    rows.len() >= ENOUGH_ROWS && counts.values().all(|&count| count > 1)
}

/// The numbers of a first row. Columns are often named by them: a data frame's 0, 1, 2, or years, or wavelengths.
struct Numbers<'a> {
    below: &'a [Row],
    columns: Vec<usize>,
    values: Vec<f64>,
    /// How far each lies outside its column's other values, in units of their range.
    distances: Vec<f64>,
    /// Whether those include the training data's.
    is_trained: bool,
}

impl<'a> Numbers<'a> {
    fn new(first: &Row, below: &'a [Row], trained: Option<Trained>) -> Self {
        let number_at = |at| Some((at, rough_value(first.cell(at))?));
        let (columns, values): (Vec<_>, Vec<_>) = (0..first.len()).filter_map(number_at).unzip();
        let known = trained.map_or_else(Vec::new, |trained| trained.columns.ranges_by_position(first.filled_len()));
        let distance = |(&at, &value): (&usize, &f64)| {
            let known = known.get(at).copied().flatten().into_iter().flat_map(|Range(low, high)| [low, high]);
            let range = Range::of(below.iter().filter_map(|row| rough_value(row.cell(at))).chain(known));
            range.map_or(0.0, |range| range.distance(value))
        };
        let distances = columns.iter().zip(&values).map(distance).collect();
        Self { below, columns, values, distances, is_trained: !known.is_empty() }
    }

    fn of_row(&self, row: &Row) -> Vec<f64> {
        self.columns.iter().filter_map(|&at| rough_value(row.cell(at))).collect()
    }

    fn are_years(&self) -> bool {
        self.values.iter().all(|value| value.fract() == 0.0 && (1800.0..2200.0).contains(value))
    }

    fn are_ordered(&self) -> bool {
        let values = &self.values;
        values.len() > 1 && (values.is_sorted_by(|a, b| a < b) || values.is_sorted_by(|a, b| a > b))
    }

    fn count_from(&self, start: f64) -> bool {
        self.values.iter().zip(0..).all(|(&value, nth)| value == start + f64::from(nth))
    }

    fn are_far(&self) -> bool {
        let is_known = self.below.len() >= ENOUGH_ROWS || self.is_trained || self.are_years();
        is_known && self.distances.iter().all(|&distance| distance > 3.0)
    }

    fn are_a_series(&self) -> bool {
        // Joining a frame of inputs with a series of labels gives 0, 1, 2, 0.
        let length = match self.values[..] {
            [0.0, 1.0, 2.0, .., 0.0] => self.values.len() - 1,
            _ => self.values.len(),
        };
        let step_of = |values: &[f64]| even_step(values.get(..length)?);
        let Some(step) = step_of(&self.values) else { return false };
        let alike = self.below.iter().filter(|row| step_of(&self.of_row(row)) == Some(step)).count();
        if 2 * alike >= self.below.len() {
            return false;
        }
        let stands_out = self.distances.iter().any(|&distance| distance > 0.1);
        let is_among_fractions = self.below.iter().flat_map(|row| self.of_row(row)).any(|value| value.fract() != 0.0);
        let is_odd = stands_out || is_among_fractions;
        let counts_from = |start: f64| step == 1.0 && self.values[0] == start;
        match length {
            _ if self.are_years() && step.abs() == 1.0 => true,
            2 => counts_from(0.0) && is_odd,
            _ if counts_from(0.0) => true,
            3 | 4 if counts_from(1.0) => is_odd || !self.is_trained,
            3 => stands_out && self.below.len() >= ENOUGH_ROWS,
            4 => is_odd,
            _ => true,
        }
    }
}

/// The step between these numbers, if they are whole and it is always the same.
pub(super) fn even_step(numbers: &[f64]) -> Option<f64> {
    let step = numbers.get(1)? - numbers[0];
    let is_even = numbers.windows(2).all(|pair| pair[0].fract() == 0.0 && pair[1] - pair[0] == step);
    (is_even && step != 0.0).then_some(step)
}
