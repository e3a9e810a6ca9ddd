//! How good a model's answers are.

use std::fmt::{self, Display};

use sinew_data::{Classes, Example};
use sinew_registry::{Error, Json, Result, json};

use crate::Answer;

/// Each labelled example of a file, with the model's answer.
pub type Outcomes<'a> = &'a mut dyn Iterator<Item = (Example, Answer)>;

/// A model's figures on labelled data. It prints as `sinew eval` does.
#[derive(Clone, Debug, PartialEq)]
pub struct Score {
    figures: Json,
    summary: String,
}

impl Score {
    /// From a JSON object of figures, and the line that sums them up.
    pub fn new(figures: Json, summary: String) -> Self {
        Self { figures, summary }
    }

    /// What `sinew eval --json` prints.
    pub fn figures(&self) -> &Json {
        &self.figures
    }

    /// One figure, such as `accuracy` or `rmse`.
    pub fn get(&self, name: &str) -> Option<f64> {
        self.figures.get(name)?.as_f64()
    }

    /// The `accuracy`: the share of `count` classes or tags that are `correct`. `unit` is what the summary calls them.
    ///
    /// A label that the model never saw counts as a miss. If all are such, the file must be the wrong one.
    pub fn accuracy(outcomes: Outcomes, classes: &Classes, unit: &str) -> Result<Self> {
        let [mut count, mut correct, mut unknown] = [0; 3];
        let mut first_unknown = None;
        for (example, answer) in outcomes {
            let guesses = match (&answer, answer.class()) {
                (Answer::Tagged(tagged), _) => &tagged.tags[..],
                (_, Some(class)) => std::slice::from_ref(&class.label),
                _ => return Err(Error::invalid("accuracy needs answers that are classes or tags")),
            };
            for (truth, guess) in example.classes().iter().zip(guesses) {
                count += 1;
                match classes.position(truth) {
                    Some(class) => correct += usize::from(classes.names()[class] == *guess),
                    None => {
                        unknown += 1;
                        first_unknown.get_or_insert_with(|| truth.clone());
                    }
                }
            }
        }
        if count == 0 {
            return Err(no_examples());
        }
        if let Some((label, known)) = first_unknown.zip(classes.names().first()) {
            if unknown == count {
                return Err(Error::invalid(format!(
                    "the labels are like {label:?}, but the model's are like {known:?}"
                )));
            }
            log::warn!("{unknown} labels, such as {label:?}, are unknown to the model and count as wrong");
        }
        let accuracy = correct as f64 / count as f64;
        let summary = format!("accuracy {:.2}% ({correct} of {count} {unit})", accuracy * 100.0);
        Ok(Self::new(json!({"accuracy": accuracy, "correct": correct, "count": count}), summary))
    }

    /// The root mean square error, `rmse`, and the mean absolute error, `mae`, of `count` numbers.
    pub fn errors(outcomes: Outcomes, unit: &str) -> Result<Self> {
        let mut count = 0;
        let [mut squares, mut sizes] = [0.0; 2];
        for (example, answer) in outcomes {
            let (Some(truth), Answer::Number(guess)) = (example.number(), answer) else {
                return Err(Error::invalid("errors need labels and answers that are numbers"));
            };
            count += 1;
            squares += (guess - truth).powi(2);
            sizes += (guess - truth).abs();
        }
        if count == 0 {
            return Err(no_examples());
        }
        let rmse = (squares / count as f64).sqrt();
        let mae = sizes / count as f64;
        let summary =
            format!("root mean square error {}, mean absolute error {} ({count} {unit})", rmse as f32, mae as f32);
        Ok(Self::new(json!({"rmse": rmse, "mae": mae, "count": count}), summary))
    }
}

fn no_examples() -> Error {
    Error::invalid("there are no examples")
}

impl Display for Score {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.summary)
    }
}
