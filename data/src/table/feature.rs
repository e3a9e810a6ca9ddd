//! How the cells of one column are read, and become a model's inputs.

use serde::{Deserialize, Serialize};

use super::categories::Categories;
use super::date::{self, Dates};
use super::number::{Numbers, is_gap, truth};
use super::quoted;
use crate::Cell;

/// What a column holds, with what training has learnt about it.
#[derive(Clone, Debug, Deserialize, Serialize)]
#[serde(rename_all = "snake_case")]
pub(super) enum Feature {
    Number(Gaps),
    Boolean(Gaps),
    Date(Dates),
    Category(Box<Categories>),
}

/// What stands for a missing number.
#[derive(Clone, Copy, Debug, Default, Deserialize, Serialize)]
pub(super) struct Gaps {
    pub(super) mean: f64,
    /// How many cells were missing in training. If any, a second input says whether this one is.
    pub(super) missing: usize,
}

impl Feature {
    /// A cell of a file. `marks` are the user's own for a missing value.
    #[inline]
    pub(super) fn read(
        &self,
        cell: &str,
        marks: &[String],
        numbers: &mut Numbers,
        line: usize,
    ) -> Result<Cell, String> {
        if cell.is_empty() || marks.iter().any(|mark| mark.eq_ignore_ascii_case(cell)) {
            return Ok(Cell::Missing);
        }
        let expected = |kind: &str| format!("expected {kind}, got {}", quoted(cell));
        let number = match self {
            Self::Category(_) => return Ok(if is_gap(cell) { Cell::Missing } else { cell.into() }),
            Self::Number(_) => numbers.read(cell, line),
            Self::Boolean(_) => {
                let digit = || numbers.rough_value(cell).filter(|value| [0.0, 1.0].contains(value));
                truth(cell).or_else(digit).ok_or_else(|| expected("true, false, yes, no, 1 or 0"))
            }
            Self::Date(dates) => date::parse(cell, dates.day_first).ok_or_else(|| match dates.day_first {
                Some(true) => expected("a date such as 31/12/2024 or 2024-12-31"),
                Some(false) => expected("a date such as 12/31/2024 or 2024-12-31"),
                None => expected("a date such as 2024-12-31"),
            }),
        };
        number.map(Cell::Number).or_else(|message| if is_gap(cell) { Ok(Cell::Missing) } else { Err(message) })
    }

    /// The number of inputs that it gives.
    pub(super) fn width(&self) -> usize {
        match self {
            Self::Number(gaps) | Self::Boolean(gaps) => 1 + usize::from(gaps.missing > 0),
            Self::Date(dates) => dates.width(),
            Self::Category(categories) => categories.width(),
        }
    }

    /// Whether its first input is in the data's own units.
    pub(super) fn is_quantity(&self) -> bool {
        matches!(self, Self::Number(_) | Self::Boolean(_))
    }

    /// Adds its inputs for a cell that has been [read](Self::read).
    pub(super) fn encode(&self, cell: &Cell, values: &mut Vec<f64>) {
        let number = if let Cell::Number(number) = cell { Some(*number) } else { None };
        match (self, cell) {
            (Self::Number(gaps) | Self::Boolean(gaps), _) => {
                values.push(number.unwrap_or(gaps.mean));
                values.extend((gaps.missing > 0).then_some(f64::from(number.is_none())));
            }
            (Self::Date(dates), _) => dates.encode(number, values),
            (Self::Category(categories), Cell::Text(text)) => categories.encode(text, values),
            (Self::Category(categories), Cell::Number(code)) => categories.encode(&code.to_string(), values),
            (Self::Category(categories), Cell::Missing) => categories.encode("", values),
        }
    }

    /// What to say of a later cell that training has not prepared the model for.
    pub(super) fn surprise(&self, cell: &Cell) -> Option<String> {
        let is_foreseen = match (self, cell) {
            (Self::Category(categories), _) if categories.has_rare() => true,
            (Self::Category(categories), Cell::Text(text)) => {
                let warning = || format!("{} was not in the training data, and counts as no category", quoted(text));
                return categories.position(text).is_none().then(warning);
            }
            (Self::Category(categories), Cell::Missing) => categories.position("").is_some(),
            (Self::Number(gaps) | Self::Boolean(gaps), Cell::Missing) => gaps.missing > 0,
            (Self::Date(dates), Cell::Missing) => dates.has_gaps,
            _ => true,
        };
        let stand_in = if let Self::Category(_) = self { "no category" } else { "the mean" };
        (!is_foreseen).then(|| format!("a cell is missing, as none was in training, and counts as {stand_in}"))
    }

    pub(super) fn describe(&self) -> String {
        let with_gaps = |kind: &str, gaps: &Gaps| match gaps.missing {
            0 => kind.to_owned(),
            count => format!("{kind}; {count} missing, which count as the mean and are marked"),
        };
        match self {
            Self::Number(gaps) => with_gaps("numbers", gaps),
            Self::Boolean(gaps) => with_gaps("booleans", gaps),
            Self::Date(dates) => dates.describe(),
            Self::Category(categories) => categories.describe(),
        }
    }
}
