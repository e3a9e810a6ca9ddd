//! A column of categories as one-hot inputs.

use std::borrow::Cow;
use std::collections::HashMap;

use serde::{Deserialize, Serialize};

use crate::classes::nfc;

/// Only so many of the commonest have an input of their own.
const MOST: usize = 1000;

/// The categories that were common in training. A missing cell is the category without a name.
///
/// The rare ones share one input, with those that training never saw. If none was rare, that input could not have been
/// learnt, so an unseen category sets no input.
#[derive(Clone, Debug, Default, Deserialize, Serialize)]
#[serde(from = "Saved")]
pub(super) struct Categories {
    names: Vec<String>,
    rare: usize,
    #[serde(skip)]
    positions: HashMap<String, usize>,
}

#[derive(Deserialize)]
struct Saved {
    names: Vec<String>,
    rare: usize,
}

impl From<Saved> for Categories {
    fn from(Saved { names, rare }: Saved) -> Self {
        let mut positions = HashMap::new();
        // A letter is found in the other case, unless that is a category too.
        let exact = names.iter().cloned().enumerate();
        for (position, name) in exact.chain(names.iter().map(|name| name.to_lowercase()).enumerate()) {
            positions.entry(name).or_insert(position);
        }
        Self { names, rare, positions }
    }
}

impl Categories {
    /// A category is rare in fewer than 1% of the cells, but always in one and never in ten.
    pub(super) fn fit<'a>(cells: impl Iterator<Item = &'a str>) -> Self {
        let mut counts = HashMap::<_, usize>::new();
        cells.for_each(|cell| *counts.entry(key(cell)).or_default() += 1);
        let least = (counts.values().sum::<usize>() / 100).clamp(2, 10);
        let mut common: Vec<_> = counts.iter().filter(|(_, count)| **count >= least).collect();
        common.sort_by_key(|&(name, count)| (std::cmp::Reverse(count), name));
        let mut names: Vec<_> = common.into_iter().take(MOST).map(|(name, _)| name.to_string()).collect();
        names.sort();
        Saved { rare: counts.len() - names.len(), names }.into()
    }

    pub(super) fn position(&self, cell: &str) -> Option<usize> {
        let key = key(cell);
        self.positions.get(&*key).or_else(|| self.positions.get(&key.to_lowercase())).copied()
    }

    pub(super) fn has_rare(&self) -> bool {
        self.rare > 0
    }

    pub(super) fn width(&self) -> usize {
        self.names.len() + usize::from(self.has_rare())
    }

    pub(super) fn encode(&self, cell: &str, values: &mut Vec<f64>) {
        let position = self.position(cell).unwrap_or(self.names.len());
        values.extend((0..self.width()).map(|at| f64::from(at == position)));
    }

    pub(super) fn describe(&self) -> String {
        let has_gaps = self.positions.contains_key("");
        let count = self.names.len() - usize::from(has_gaps);
        let mut words = if count == 1 { "1 category".to_owned() } else { format!("{count} categories") };
        if has_gaps {
            words += ", and one for missing cells";
        }
        if self.has_rare() {
            words += &format!(", and one for {} rare and any unseen", self.rare);
        }
        words
    }
}

/// What the spellings of one category share. Single letters keep their case, since `a` and `A` are often two codes.
pub(super) fn key(cell: &str) -> Cow<'_, str> {
    // Longer digits than `f64` holds are a code.
    if let Some(number) = cell.parse::<f64>().ok().filter(|number| number.is_finite() && cell.len() < 16) {
        return number.to_string().into();
    }
    let text = nfc(cell);
    if text.chars().nth(1).is_some() && text.contains(char::is_uppercase) { text.to_lowercase().into() } else { text }
}
