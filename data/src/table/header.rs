//! Tells a header from a row of data, and finds names in it.

use std::collections::HashMap;

use sinew_ops_core::did_you_mean;

use super::number::{is_missing, is_number, rough_value};
use super::row::Row;
use crate::classes::nfc;

/// The names that make a column the label.
const LABEL_NAMES: [&str; 4] = ["label", "target", "class", "y"];

pub(super) fn is_label_name(name: &str) -> bool {
    LABEL_NAMES.iter().any(|known| name.eq_ignore_ascii_case(known))
}

/// Whether `first` names the columns of the rows `below`, or why it could be either.
pub(super) fn is_header(first: &Row, below: &[Row]) -> Result<bool, &'static str> {
    let is_repeated = below.iter().any(|row| row.cells().eq(first.cells()));
    let texts = || first.cells().enumerate().filter(|(_, cell)| !is_number(cell) && !is_missing(cell));
    let others = || below.iter().filter(|row| !row.cells().eq(first.cells()));
    if texts().any(|(at, text)| others().any(|row| row.cell(at) == text)) {
        return Ok(false);
    }
    if !first.has_numbers() {
        return Ok(texts().next().is_some());
    }
    if below.is_empty() {
        return Ok(false);
    }
    if texts().any(|(_, text)| is_label_name(text)) {
        return Ok(true);
    }
    if is_repeated {
        return Ok(false);
    }
    if texts().any(|(at, _)| below.iter().all(|row| is_number(row.cell(at)))) {
        return Err("it has text above a column of numbers");
    }
    doubt_about_numbers(first, below).map_or(Ok(false), Err)
}

/// Columns are often named by numbers: a data frame's 0, 1, 2, or years, or wavelengths.
fn doubt_about_numbers(first: &Row, below: &[Row]) -> Option<&'static str> {
    let columns: Vec<_> = (0..first.len()).filter(|&at| is_number(first.cell(at))).collect();
    let numbers = |row: &Row| Vec::from_iter(columns.iter().filter_map(|&at| rough_value(row.cell(at))));
    let own = numbers(first);
    if !own.is_sorted_by(|a, b| a < b) {
        return None;
    }
    // How far each lies outside the values below it, in units of their range.
    let distances = columns.iter().zip(&own).map(|(&at, &value)| {
        let values = || below.iter().filter_map(|row| rough_value(row.cell(at)));
        let low = values().fold(f64::INFINITY, f64::min);
        let high = values().fold(f64::NEG_INFINITY, f64::max);
        (low - value).max(value - high) / (high - low).max(f64::MIN_POSITIVE)
    });
    let distances: Vec<_> = distances.collect();
    let are_years = own.iter().all(|value| value.fract() == 0.0 && (1800.0..2200.0).contains(value));
    if (below.len() >= 5 || are_years) && distances.iter().all(|&distance| distance > 3.0) {
        return Some("its numbers are far from those below them");
    }

    let step = even_step(&own)?;
    let alike = below.iter().filter(|row| even_step(&numbers(row)) == Some(step)).count();
    if 2 * alike >= below.len() {
        return None;
    }
    let stands_out = distances.iter().any(|&distance| distance > 0.0);
    let is_among_fractions = below.iter().any(|row| numbers(row).iter().any(|value| value.fract() != 0.0));
    let counts = step == 1.0 && (own[0] == 0.0 || own[0] == 1.0 && own.len() > 2);
    let is_doubtful = match own.len() {
        2 => counts && (stands_out || is_among_fractions),
        3 => counts || stands_out && below.len() >= 5,
        _ => true,
    };
    is_doubtful.then_some("its numbers count up")
}

/// The step between these numbers, if they are whole and it is always the same.
fn even_step(numbers: &[f64]) -> Option<f64> {
    let step = numbers.get(1)? - numbers[0];
    numbers.windows(2).all(|pair| pair[0].fract() == 0.0 && pair[1] - pair[0] == step).then_some(step)
}

/// Looks names up exactly or, failing that, in any case and however their accents are encoded.
pub(super) struct Header<'a> {
    names: &'a [String],
    by_key: HashMap<String, Vec<usize>>,
}

impl<'a> Header<'a> {
    pub(super) fn new(names: &'a [String]) -> Self {
        let mut by_key = HashMap::<_, Vec<_>>::new();
        names.iter().enumerate().for_each(|(at, name)| by_key.entry(key(name)).or_default().push(at));
        Self { names, by_key }
    }

    pub(super) fn position(&self, name: &str) -> Result<usize, String> {
        let Some(alike) = self.by_key.get(&key(name)) else {
            let hint = did_you_mean(name, self.names.iter().map(String::as_str));
            return Err(format!("there is no column `{name}`{hint}"));
        };
        let exact: Vec<_> = alike.iter().filter(|&&at| self.names[at] == name).collect();
        match (&exact[..], &alike[..]) {
            (&[&at], _) | (_, &[at]) => Ok(at),
            _ => Err(format!("there is more than one column `{name}`")),
        }
    }
}

fn key(name: &str) -> String {
    nfc(name.trim()).to_lowercase()
}
