//! How good a model's answers are.

mod classes;
mod confusion;
mod grid;
mod spans;

use std::fmt::{self, Display};

use sinew_data::{Classes, Example};
use sinew_registry::{Error, Json, Result, json};

pub use self::classes::ClassScore;
use self::confusion::Confusion;
use crate::{Answer, printable};

/// The figures that lie between 0 and 1, and are shown as percentages.
const SHARES: [&str; 4] = ["accuracy", "precision", "recall", "f1"];

/// Each labelled example of a file, with the model's answer.
pub type Outcomes<'a> = &'a mut dyn Iterator<Item = (Example, Answer)>;

/// A model's figures on labelled data. It prints as `sinew eval` does: a summary, and then the details.
///
/// ```
/// use sinew_tasks::registry::json;
/// use sinew_tasks::{ClassScore, Score};
///
/// let names = ClassScore { name: "PER".into(), correct: 3, guessed: 4, support: 6 };
/// let score = Score::new(json!({"f1": names.f1()}), "F1 60% over spans".into()).with_classes(&[names]);
/// assert_eq!(score.get("classes.PER.recall"), Some(0.5));
/// ```
#[derive(Clone, Debug, PartialEq)]
pub struct Score {
    figures: Json,
    summary: String,
    details: Vec<String>,
}

impl Score {
    /// From a JSON object of figures, and the line that sums them up.
    pub fn new(figures: Json, summary: String) -> Self {
        Self { figures, summary, details: Vec::new() }
    }

    /// Adds text to print below what it has.
    #[must_use]
    pub fn with_details(mut self, text: impl Into<String>) -> Self {
        self.details.push(text.into());
        self
    }

    /// Adds the precision, recall and F1 of each class: as the figure `classes`, and as a table to print.
    #[must_use]
    pub fn with_classes(mut self, classes: &[ClassScore]) -> Self {
        if let Some(figures) = self.figures.as_object_mut() {
            figures.insert("classes".into(), classes::figures(classes));
        }
        self.with_details(format!("\n{}", classes::table(classes)))
    }

    /// What `sinew eval --json` prints.
    pub fn figures(&self) -> &Json {
        &self.figures
    }

    /// The first line that it prints.
    pub fn summary(&self) -> &str {
        &self.summary
    }

    /// One figure, such as `accuracy`, `rmse` or `classes.cat.recall`.
    pub fn get(&self, name: &str) -> Option<f64> {
        find(&self.figures, name)
    }

    /// Whether a figure of this name is a share, from 0 to 1.
    pub fn is_share(name: &str) -> bool {
        name.rsplit('.').next().is_some_and(|last| SHARES.contains(&last))
    }

    /// A figure in words, such as `f1 57.00%`.
    pub fn describe_figure(name: &str, value: f64) -> String {
        format!("{} {}", printable(name), Self::describe_value(name, value))
    }

    pub(crate) fn describe_value(name: &str, value: f64) -> String {
        if Self::is_share(name) { percent(value) } else { format!("{value:.4}") }
    }

    /// The `accuracy`: the share of `count` classes or tags that are `correct`. `unit` is what the summary calls them.
    ///
    /// It also has the figures of the `classes` that are labels or answers, their mean `f1`, their `confusion` matrix
    /// with a row for each label, and the `baseline` of always giving the commonest label.
    ///
    /// A label that the model never saw counts as a miss. If all are such, the file must be the wrong one.
    pub fn accuracy(outcomes: Outcomes, classes: &Classes, unit: &str) -> Result<Self> {
        let mut confusion = Confusion::new(classes);
        for (example, answer) in outcomes {
            let guesses = match (&answer, answer.class()) {
                (Answer::Tagged(tagged), _) => &tagged.tags[..],
                (_, Some(class)) => std::slice::from_ref(&class.label),
                _ => return Err(Error::invalid("accuracy needs answers that are classes or tags")),
            };
            example.classes().iter().zip(guesses).for_each(|(truth, guess)| confusion.add(truth, guess));
        }
        confusion.check_labels()?;
        let scores = confusion.class_scores();
        let count: usize = scores.iter().map(|class| class.support).sum();
        let correct: usize = scores.iter().map(|class| class.correct).sum();
        // The last of several is the greatest.
        let commonest = scores.iter().rev().max_by_key(|class| class.support).ok_or_else(no_examples)?;
        let accuracy = correct as f64 / count as f64;
        let f1 = scores.iter().map(ClassScore::f1).sum::<f64>() / scores.len() as f64;

        let constant = ClassScore { correct: commonest.support, guessed: count, ..commonest.clone() };
        let constant_f1 = constant.f1() / scores.iter().filter(|class| class.support > 0).count() as f64;
        let figures = json!({
            "accuracy": accuracy, "correct": correct, "count": count, "f1": f1,
            "baseline": {"label": constant.name, "accuracy": constant.precision(), "f1": constant_f1},
            "confusion": confusion.matrix(),
        });
        let comparison = format!(
            "macro F1 {}; always answering {:?} would give accuracy {} and macro F1 {}",
            percent(f1),
            constant.name,
            percent(constant.precision()),
            percent(constant_f1)
        );
        let summary = format!("accuracy {} ({correct} of {count} {unit})", percent(accuracy));
        let score = Self::new(figures, summary).with_details(comparison).with_classes(&scores);
        Ok(confusion.table().into_iter().fold(score, |score, table| score.with_details(format!("\n{table}"))))
    }

    /// The root mean square error, `rmse`, and the mean absolute error, `mae`, of `count` numbers, and the `baseline`
    /// of always giving their mean.
    pub fn errors(outcomes: Outcomes, unit: &str) -> Result<Self> {
        let mut count = 0;
        let [mut squares, mut sizes, mut mean, mut spread] = [0.0; 4];
        for (example, answer) in outcomes {
            let (Some(truth), Answer::Number(guess)) = (example.number(), answer) else {
                return Err(Error::invalid("errors need labels and answers that are numbers"));
            };
            count += 1;
            squares += (guess - truth).powi(2);
            sizes += (guess - truth).abs();
            // Welford's method.
            let offset = truth - mean;
            mean += offset / count as f64;
            spread += offset * (truth - mean);
        }
        if count == 0 {
            return Err(no_examples());
        }
        let rmse = (squares / count as f64).sqrt();
        let mae = sizes / count as f64;
        let deviation = (spread / count as f64).sqrt();
        let figures = json!({"rmse": rmse, "mae": mae, "count": count, "baseline": {"value": mean, "rmse": deviation}});
        let summary =
            format!("root mean square error {}, mean absolute error {} ({count} {unit})", rmse as f32, mae as f32);
        let comparison =
            format!("always answering {} would give a root mean square error of {}", mean as f32, deviation as f32);
        Ok(Self::new(figures, summary).with_details(comparison))
    }
}

/// A key may itself hold dots, as the class `>50K.` does.
fn find(figures: &Json, path: &str) -> Option<f64> {
    let within = |(key, inner): (&String, &Json)| match path.strip_prefix(key.as_str())? {
        "" => inner.as_f64(),
        rest => find(inner, rest.strip_prefix('.')?),
    };
    figures.as_object()?.iter().find_map(within)
}

fn percent(share: f64) -> String {
    format!("{:.2}%", share * 100.0)
}

fn no_examples() -> Error {
    Error::invalid("there are no examples")
}

impl Display for Score {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.summary)?;
        self.details.iter().try_for_each(|text| write!(f, "\n{text}"))
    }
}
