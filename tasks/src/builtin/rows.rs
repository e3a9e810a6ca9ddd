//! How the rows of a table become a model's input.

use serde::{Deserialize, Serialize};
use sinew_data::table::{self, Columns, Target};
use sinew_data::{Example, Scaling, Source};
use sinew_registry::Json;
use sinew_registry::prelude::*;

use crate::Settings;

/// The keys of `[data]` for a table. The last is only for regression.
pub(super) const DATA_KEYS: [&str; 12] = [
    "label",
    "header",
    "decimal",
    "ignore",
    "categories",
    "numbers",
    "missing",
    "day_first",
    "shape",
    "divide_by",
    "standardize",
    "standardize_label",
];

#[derive(Default, Deserialize, Serialize)]
#[serde(deny_unknown_fields)]
pub(super) struct Rows {
    pub(super) columns: Columns,
    /// The shape of one example.
    shape: Vec<usize>,
    divide_by: f32,
    /// One for each number of an encoded row, in place of `divide_by`.
    scalings: Option<Vec<Scaling>>,
    pub(super) label_scaling: Option<Scaling>,
}

impl Rows {
    pub(super) fn read_training(&mut self, source: Source, target: Target) -> Result<Vec<Example>> {
        let (columns, examples) = table::read_training(source, target)?;
        self.columns = columns;
        Ok(examples)
    }

    pub(super) fn fit(&mut self, train: &[Example], settings: &Settings) -> Result<()> {
        self.columns.fit(train);
        let width = self.columns.encoder().width();
        self.shape = settings.get::<Option<_>>("data.shape")?.unwrap_or_else(|| vec![width]);
        if self.width() != Some(width) {
            let is_plain = width == self.columns.input_count();
            let what = if is_plain { "" } else { " with those for its categories, dates and missing cells" };
            let message = format!("the sizes must multiply to {width}, the inputs in each row{what}");
            return Err(settings.error("data.shape", message));
        }
        self.divide_by = settings.get("data.divide_by")?;
        if !self.divide_by.is_normal() {
            return Err(settings.error("data.divide_by", format!("cannot divide by {}", self.divide_by)));
        }
        self.scalings = self.fit_scalings(train, settings)?;
        Ok(())
    }

    fn fit_scalings(&self, train: &[Example], settings: &Settings) -> Result<Option<Vec<Scaling>>> {
        let encoder = self.columns.encoder();
        let quantities = encoder.quantities();
        let scalings = if settings.get("data.standardize")? {
            Scaling::fit(train.iter().flat_map(|example| encoder.encode(&example.input)))
        } else if let Some(input) = self.columns.ranges().position(|range| range.is_some_and(is_lost_in_f32)) {
            let column = self.columns.describe_input(input).unwrap_or_default();
            let message = format!("{column} varies only in digits that 32-bit floats round away; set this to true");
            return Err(settings.error("data.standardize", message));
        } else if quantities.contains(&false) {
            vec![Scaling::dividing_by(self.divide_by.into()); quantities.len()]
        } else {
            return Ok(None);
        };
        // Standardizing would make a rare category's input huge.
        let scale = |(scaling, is_quantity)| if is_quantity { scaling } else { Scaling::dividing_by(1.0) };
        Ok(Some(scalings.into_iter().zip(quantities).map(scale).collect()))
    }

    pub(super) fn inputs(&self, examples: &[&Example], device: Device) -> Result<Value> {
        let encoder = self.columns.encoder();
        let width = encoder.width();
        let mut values = Vec::new();
        let count = examples.len().saturating_mul(width);
        values.try_reserve_exact(count).map_err(|_| Error::out_of_memory("cpu", count.saturating_mul(4)))?;
        for example in examples {
            let row = encoder.encode(&example.input)?;
            match &self.scalings {
                Some(scalings) => values.extend(row.iter().zip(scalings).map(|(&x, scaling)| scaling.apply(x))),
                None => values.extend(row.iter().map(|&x| x as f32 / self.divide_by)),
            }
        }
        // A ReLU or a saturating activation could turn these into an answer that looks right.
        if !values.iter().fold(true, |so_far, value| so_far & value.is_finite()) {
            return Err(Error::invalid(
                "an input is not a finite number, or is too large for 32 bits once it is scaled",
            ));
        }
        Tensor::from_vec(values, [&[examples.len()], &self.shape[..]].concat(), device).map(Value::from)
    }

    pub(super) fn save(&self) -> Result<Json> {
        serde_json::to_value(self).map_err(Error::invalid)
    }

    pub(super) fn load(state: Json) -> Result<Self> {
        let rows = Self::deserialize(state).map_err(Error::invalid)?;
        let agree = |width| rows.columns.fits(width) && rows.scalings.as_ref().is_none_or(|all| all.len() == width);
        if rows.width().is_some_and(agree) {
            Ok(rows)
        } else {
            Err(Error::invalid("the columns, shape and scalings disagree"))
        }
    }

    fn width(&self) -> Option<usize> {
        self.shape.iter().try_fold(1usize, |product, &size| product.checked_mul(size))
    }
}

/// Whether values that differ by whole units, such as dates in seconds, fall on only a few `f32`s.
pub(super) fn is_lost_in_f32([low, high]: [f64; 2]) -> bool {
    let spacing = low.abs().max(high.abs()) * f64::from(f32::EPSILON);
    spacing > 2.0 && (1.0..64.0 * spacing).contains(&(high - low))
}
