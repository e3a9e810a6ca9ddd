//! Precision, recall and F1.

use sinew_registry::{Json, json};

use super::grid::grid;
use super::percent;

/// A longer table shows only the classes with the lowest F1.
const MOST_SHOWN: usize = 60;

/// How well one class, or one kind of span, is found. A share of nothing is 0.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct ClassScore {
    /// The class.
    pub name: String,
    /// How often it was both the answer and the label.
    pub correct: usize,
    /// How often it was the answer.
    pub guessed: usize,
    /// How often it was the label.
    pub support: usize,
}

impl ClassScore {
    /// The share of its answers that are right.
    pub fn precision(&self) -> f64 {
        share(self.correct, self.guessed)
    }

    /// The share of its examples that are found.
    pub fn recall(&self) -> f64 {
        share(self.correct, self.support)
    }

    /// The harmonic mean of the two.
    pub fn f1(&self) -> f64 {
        share(2 * self.correct, self.guessed + self.support)
    }
}

fn share(part: usize, whole: usize) -> f64 {
    part as f64 / whole.max(1) as f64
}

pub(super) fn figures(classes: &[ClassScore]) -> Json {
    let entry = |class: &ClassScore| {
        let figures = json!({"precision": class.precision(), "recall": class.recall(), "f1": class.f1(), "support": class.support});
        (class.name.clone(), figures)
    };
    Json::Object(classes.iter().map(entry).collect())
}

pub(super) fn table(classes: &[ClassScore]) -> String {
    let mut shown = Vec::from_iter(classes);
    let mut heading = "class".to_owned();
    if classes.len() > MOST_SHOWN {
        shown.sort_by(|a, b| a.f1().total_cmp(&b.f1()));
        shown.truncate(MOST_SHOWN / 3);
        heading = format!("the worst of {} classes", classes.len());
    }
    let mut rows = vec![[&heading, "precision", "recall", "F1", "support"].map(String::from).into()];
    for class in shown {
        let [precision, recall, f1] = [class.precision(), class.recall(), class.f1()].map(percent);
        rows.push(vec![class.name.clone(), precision, recall, f1, class.support.to_string()]);
    }
    grid(&rows)
}
