//! How often each label got each answer.

use std::collections::{BTreeMap, BTreeSet, HashMap};

use sinew_data::Classes;
use sinew_registry::{Error, Result};

use super::ClassScore;
use super::grid::grid;

/// With more classes there is no matrix, since it grows with their square.
const MOST_IN_MATRIX: usize = 2000;
/// With more, it is too wide to print.
const MOST_SHOWN: usize = 20;

pub(super) struct Confusion<'a> {
    classes: &'a Classes,
    /// The numbers of names that the model lacks, which follow those of its classes.
    unknown: HashMap<String, usize>,
    /// By the number of the label, and then of the answer.
    counts: BTreeMap<[usize; 2], usize>,
}

impl<'a> Confusion<'a> {
    pub(super) fn new(classes: &'a Classes) -> Self {
        Self { classes, unknown: HashMap::new(), counts: BTreeMap::new() }
    }

    pub(super) fn add(&mut self, label: &str, answer: &str) {
        let pair = [self.number(label), self.number(answer)];
        *self.counts.entry(pair).or_default() += 1;
    }

    fn number(&mut self, name: &str) -> usize {
        let next = self.classes.len() + self.unknown.len();
        self.classes.position(name).unwrap_or_else(|| *self.unknown.entry(name.to_owned()).or_insert(next))
    }

    /// Fails if the model knows none of the labels, and warns if it lacks some.
    pub(super) fn check_labels(&self) -> Result<()> {
        let first_unknown = self.unknown.iter().min_by_key(|(_, number)| **number);
        let Some(((label, _), known)) = first_unknown.zip(self.classes.names().first()) else { return Ok(()) };
        let unknown: usize = self.counts.range([self.classes.len(), 0]..).map(|(_, count)| count).sum();
        if unknown == self.counts.values().sum::<usize>() {
            return Err(Error::invalid(format!("the labels are like {label:?}, but the model's are like {known:?}")));
        }
        if unknown > 0 {
            log::warn!("{unknown} labels, such as {label:?}, are unknown to the model and count as wrong");
        }
        Ok(())
    }

    /// The number and name of each class that is a label or an answer, in order.
    fn occurring(&self) -> BTreeMap<usize, &str> {
        let numbers: BTreeSet<_> = self.counts.keys().flatten().collect();
        let known = self.classes.names().iter().enumerate();
        let all = known.chain(self.unknown.iter().map(|(name, &number)| (number, name)));
        all.filter(|(number, _)| numbers.contains(number)).map(|(number, name)| (number, name.as_str())).collect()
    }

    pub(super) fn class_scores(&self) -> Vec<ClassScore> {
        let mut scores = vec![ClassScore::default(); self.classes.len() + self.unknown.len()];
        for (&[label, answer], &count) in &self.counts {
            scores[label].support += count;
            scores[answer].guessed += count;
            scores[label].correct += if label == answer { count } else { 0 };
        }
        self.occurring().into_iter().map(|(number, name)| ClassScore { name: name.into(), ..scores[number] }).collect()
    }

    /// A row for each label and a column for each answer, in the order of the [scores](Self::class_scores).
    pub(super) fn matrix(&self) -> Option<Vec<Vec<usize>>> {
        let classes = self.occurring();
        let count = |pair| self.counts.get(&pair).copied().unwrap_or(0);
        let row = |&label: &usize| classes.keys().map(|&answer| count([label, answer])).collect();
        (classes.len() <= MOST_IN_MATRIX).then(|| classes.keys().map(row).collect())
    }

    pub(super) fn table(&self) -> Option<String> {
        let classes = self.occurring();
        if classes.len() > MOST_SHOWN {
            return None;
        }
        let names = || classes.values().map(|&name| name.to_owned());
        let mut rows = vec![Vec::from_iter(["label \\ answer".to_owned()].into_iter().chain(names()))];
        for (name, counts) in names().zip(self.matrix()?) {
            rows.push([name].into_iter().chain(counts.iter().map(usize::to_string)).collect());
        }
        Some(grid(&rows))
    }
}
