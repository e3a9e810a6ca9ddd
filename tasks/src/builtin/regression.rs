//! Gives a number to each row of a table.

use sinew_data::table::{self, Target};
use sinew_data::{Classes, Example, Examples, Scaling, Source};
use sinew_registry::Json;
use sinew_registry::layers::FinalActivation;
use sinew_registry::prelude::*;

use super::rows::{DATA_KEYS, Rows, is_lost_in_f32};
use crate::{Answer, Outcomes, Output, Score, Settings, Task};

/// An answer is rounded to the digits of an `f32` unless that moves it by more than this share of the labels' deviation.
const NEGLIGIBLE: f64 = 1e-4;

#[derive(Default)]
pub(super) struct Regression(Rows);

impl Task for Regression {
    fn describe(&self) -> String {
        format!("regression on rows; the label is {}", self.0.columns.describe_label())
    }

    fn data_keys(&self) -> &[&str] {
        &DATA_KEYS
    }

    fn describe_inputs(&self) -> Vec<String> {
        self.0.columns.describe()
    }

    fn read_training(&mut self, source: Source, settings: &Settings, model: &Model) -> Result<Vec<Example>> {
        if model.final_activation() == Some(FinalActivation::Softmax) {
            return Err(settings.error("model", "a softmax of one output is always 1; end a regression in Linear.v1"));
        }
        let examples = self.0.read_training(source, Target::Number)?;
        if model.final_activation() == Some(FinalActivation::Sigmoid) {
            expect_probabilities(&examples, settings)?;
        }
        Ok(examples)
    }

    fn fit(&mut self, train: &[Example], settings: &Settings) -> Result<()> {
        let labels = || train.iter().filter_map(Example::number);
        if settings.get("data.standardize_label")? {
            self.0.label_scaling = Scaling::fit(labels().map(|label| [label])).pop();
        } else if is_lost_in_f32([labels().fold(f64::MAX, f64::min), labels().fold(f64::MIN, f64::max)]) {
            let message = "the label varies only in digits that 32-bit floats round away; set this to true";
            return Err(settings.error("data.standardize_label", message));
        }
        self.0.fit(train, settings)
    }

    fn read(&self, source: Source, _: &Classes, needs_label: bool) -> Result<Examples> {
        table::read(source, &self.0.columns, Target::Number, needs_label)
    }

    fn inputs(&self, examples: &[&Example], device: Device) -> Result<Value> {
        self.0.inputs(examples, device)
    }

    fn truths(&self, examples: &[&Example], _: &Classes) -> Result<Value> {
        let scale = |label: f64| self.0.label_scaling.map_or(label as f32, |scaling| scaling.apply(label));
        let labels = examples.iter().filter_map(|example| example.number()).map(scale).collect();
        Tensor::from_vec(labels, [examples.len(), 1], cpu()).map(Value::from)
    }

    fn default_loss(&self, activation: Option<FinalActivation>) -> &str {
        if activation == Some(FinalActivation::Sigmoid) { "binary_cross_entropy.v1" } else { "mse_loss.v1" }
    }

    fn decode(&self, examples: &[&Example], output: &Output) -> Result<Vec<Answer>> {
        let rows = output.rows(examples.len())?;
        match rows.size(1)? {
            1 => Ok(rows.to_vec()?.into_iter().map(|value| Answer::Number(self.unscale(value))).collect()),
            outputs => Err(Error::invalid(format!("regression needs 1 output, but there are {outputs}"))),
        }
    }

    fn score(&self, outcomes: Outcomes, _: &Classes) -> Result<Score> {
        Score::errors(outcomes, "rows")
    }

    fn save(&self) -> Result<Json> {
        self.0.save()
    }

    fn load(&mut self, state: Json, _: &Classes) -> Result<()> {
        self.0 = Rows::load(state)?;
        Ok(())
    }
}

impl Regression {
    /// In the data's units, with no more digits than mean something.
    fn unscale(&self, output: f32) -> f64 {
        let shortest = |value: f32| value.to_string().parse().unwrap_or(f64::from(value));
        let Some(scaling) = self.0.label_scaling else { return shortest(output) };
        let exact = scaling.undo(output);
        let short = shortest(exact as f32);
        if (short - exact).abs() <= NEGLIGIBLE * scaling.deviation() { short } else { exact }
    }
}

/// A sigmoid can reach no label outside 0 to 1.
fn expect_probabilities(examples: &[Example], settings: &Settings) -> Result<()> {
    if settings.get("data.standardize_label")? {
        return Err(settings.error("data.standardize_label", "the model ends in a sigmoid, which gives only 0 to 1"));
    }
    for example in examples {
        if let Some(label) = example.number().filter(|label| !(0.0..=1.0).contains(label)) {
            return Err(example.origin.error(format!("the label is {label}, but a sigmoid gives only 0 to 1")));
        }
    }
    Ok(())
}
