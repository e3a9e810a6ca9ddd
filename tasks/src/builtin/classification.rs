//! Gives a class to each row of a table.

use sinew_data::table::{self, Target};
use sinew_data::{Classes, Example, Examples, Source};
use sinew_registry::Json;
use sinew_registry::prelude::*;

use super::rows::{DATA_KEYS, Rows};
use crate::{Outcomes, Score, Settings, Task};

/// With more distinct labels than this, they may not be classes at all.
const MANY_CLASSES: usize = 20;

#[derive(Default)]
pub(super) struct Classification(Rows);

impl Task for Classification {
    fn describe(&self) -> String {
        format!("classification of rows; the label is {}", self.0.columns.describe_label())
    }

    fn data_keys(&self) -> &[&str] {
        &DATA_KEYS[..DATA_KEYS.len() - 1]
    }

    fn describe_inputs(&self) -> Vec<String> {
        self.0.columns.describe()
    }

    fn read_training(&mut self, source: Source, settings: &Settings, _: &Model) -> Result<Vec<Example>> {
        let origin = source.origin().clone();
        let named = settings.named_classes()?;
        let examples = self.0.read_training(source, Target::Class(&named))?;
        let Some(doubt) = doubt(&Classes::of(&examples), examples.len()).filter(|_| named.is_empty()) else {
            return Ok(examples);
        };
        Err(origin.error(format!(
            "{} holds {doubt}, but the task takes classes; set data.label, or regress with a loss such as mse_loss.v1, \
             or list the classes in loss.names",
            self.0.columns.describe_label()
        )))
    }

    fn fit(&mut self, train: &[Example], settings: &Settings) -> Result<()> {
        self.0.fit(train, settings)
    }

    fn read(&self, source: Source, classes: &Classes, needs_label: bool) -> Result<Examples> {
        table::read(source, &self.0.columns, Target::Class(classes), needs_label)
    }

    fn inputs(&self, examples: &[&Example], device: Device) -> Result<Value> {
        self.0.inputs(examples, device)
    }

    fn score(&self, outcomes: Outcomes, classes: &Classes) -> Result<Score> {
        Score::accuracy(outcomes, classes, "rows")
    }

    fn save(&self) -> Result<Json> {
        self.0.save()
    }

    fn load(&mut self, state: Json, _: &Classes) -> Result<()> {
        self.0 = Rows::load(state)?;
        Ok(())
    }
}

/// Why the labels of so many `rows` look like ids or quantities, if they do.
pub(super) fn doubt(classes: &Classes, rows: usize) -> Option<String> {
    let count = classes.len();
    let numbers: Option<Vec<f64>> = classes.names().iter().map(|name| name.replace(',', ".").parse().ok()).collect();
    let has_fractions = numbers.is_some_and(|numbers| numbers.iter().any(|number| number.fract() != 0.0));
    match count > MANY_CLASSES {
        true if has_fractions => Some(format!("{count} different numbers, some with fractions")),
        true if 4 * count > 3 * rows => Some(format!("{count} different values in {rows} rows")),
        _ => None,
    }
}
