//! Finds runs of tokens that fit patterns, as spaCy's `Matcher` and `PhraseMatcher` do.

mod condition;
mod phrases;
mod step;

use std::ops::Range;

use sinew_ops_core::{Error, Result};
use sinew_registry::Json;

pub(crate) use self::phrases::Phrases;
use self::step::Step;
use crate::HashMap;
use crate::attribute::Attribute;
use crate::batch::Draft;
use crate::vocabulary::Language;

#[derive(Default)]
pub(crate) struct Matcher {
    patterns: Vec<TokenPattern>,
    /// The patterns whose first token must have a certain value, by attribute and value. Most tokens start few.
    openers: Vec<(Attribute, HashMap<u64, Vec<usize>>)>,
    /// The patterns that are tried at every token.
    others: Vec<usize>,
}

struct TokenPattern {
    rule: usize,
    steps: Vec<Step>,
}

pub(crate) struct Match {
    /// The number that the pattern was added with.
    pub(crate) rule: usize,
    /// Never empty.
    pub(crate) tokens: Range<usize>,
}

impl Matcher {
    /// Adds a pattern, which is a list with an object for each token.
    pub(crate) fn add(&mut self, rule: usize, pattern: &Json, language: &Language) -> Result<()> {
        let Some(steps) = pattern.as_array().filter(|steps| !steps.is_empty()) else {
            return Err(Error::invalid(format_args!("a pattern must be a list of one or more tokens, not {pattern}")));
        };
        let steps = steps.iter().map(Step::parse).collect::<Result<Vec<_>>>()?;
        steps.iter().flat_map(Step::attributes).try_for_each(|attribute| attribute.expect_known(language))?;
        self.index(&steps[0], self.patterns.len());
        self.patterns.push(TokenPattern { rule, steps });
        Ok(())
    }

    /// The attributes that the patterns read, with repeats.
    pub(crate) fn attributes(&self) -> impl Iterator<Item = Attribute> {
        self.patterns.iter().flat_map(|pattern| &pattern.steps).flat_map(Step::attributes)
    }

    /// Every match, of every length. Two patterns of one rule may give the same.
    pub(crate) fn find(&self, draft: &Draft) -> Vec<Match> {
        let mut matches = Vec::new();
        let mut ends = Vec::new();
        for start in 0..draft.len() {
            for pattern in self.candidates(draft, start) {
                ends.push(start);
                pattern.steps.iter().for_each(|step| step.advance(draft, &mut ends));
                let runs = ends.drain(..).filter(|&end| end > start).map(|end| start..end);
                matches.extend(runs.map(|tokens| Match { rule: pattern.rule, tokens }));
            }
        }
        matches
    }

    fn index(&mut self, first: &Step, pattern: usize) {
        let Some((attribute, values)) = first.required_values() else { return self.others.push(pattern) };
        let table = self.openers.iter().position(|(known, _)| *known == attribute).unwrap_or_else(|| {
            self.openers.push((attribute, HashMap::default()));
            self.openers.len() - 1
        });
        for &value in values {
            self.openers[table].1.entry(value).or_default().push(pattern);
        }
    }

    fn candidates(&self, draft: &Draft, start: usize) -> impl Iterator<Item = &TokenPattern> {
        let opened =
            self.openers.iter().filter_map(move |(attribute, table)| table.get(&attribute.number(draft, start)));
        opened.flatten().chain(&self.others).map(|&pattern| &self.patterns[pattern])
    }
}
