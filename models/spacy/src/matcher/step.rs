//! One object of a token pattern: what a token must be like, and how many such tokens there may be.

use sinew_ops_core::{Error, Result};
use sinew_registry::Json;

use super::condition::Condition;
use crate::attribute::Attribute;
use crate::batch::Draft;

pub(super) struct Step {
    conditions: Vec<Condition>,
    /// Whether a token must fail the conditions.
    is_negated: bool,
    fewest: usize,
    most: usize,
}

impl Step {
    pub(super) fn parse(object: &Json) -> Result<Self> {
        let Some(object) = object.as_object() else {
            return Err(Error::invalid(format_args!("each token of a pattern must be an object, not {object}")));
        };
        let mut step = Self { conditions: Vec::new(), is_negated: false, fewest: 1, most: 1 };
        for (key, value) in object {
            if key.eq_ignore_ascii_case("OP") {
                let unknown = || Error::invalid(format_args!("the operator {value} is none of ! ? * + and {{n,m}}"));
                (step.fewest, step.most) = value.as_str().and_then(counts).ok_or_else(unknown)?;
                step.is_negated = value == "!";
            } else if key == "_" {
                return Err(Error::invalid("a pattern reads a custom attribute, which only Python code defines"));
            } else {
                step.conditions.extend(Condition::parse(Attribute::named(key)?, value)?);
            }
        }
        Ok(step)
    }

    pub(super) fn attributes(&self) -> impl Iterator<Item = Attribute> {
        self.conditions.iter().map(|condition| condition.attribute)
    }

    /// An attribute, and the values of which the next token must have one. Words are preferred, as the rarest.
    pub(super) fn required_values(&self) -> Option<(Attribute, &[u64])> {
        if self.is_negated || self.fewest == 0 {
            return None;
        }
        let required = self.conditions.iter().filter_map(|condition| Some((condition.attribute, condition.values()?)));
        required
            .min_by_key(|(attribute, _)| !matches!(attribute, Attribute::Orth | Attribute::Lower | Attribute::Lemma))
    }

    /// Replaces the ascending positions where this step may start with those where it may end.
    pub(super) fn advance(&self, draft: &Draft, positions: &mut Vec<usize>) {
        for _ in 0..self.fewest {
            positions.retain(|&position| self.accepts(draft, position));
            if positions.is_empty() {
                return;
            }
            positions.iter_mut().for_each(|position| *position += 1);
        }
        if self.most > self.fewest {
            *positions = self.take_optional(draft, positions);
        }
    }

    fn take_optional(&self, draft: &Draft, starts: &[usize]) -> Vec<usize> {
        let mut reached = Vec::new();
        for &start in starts {
            // The tokens up to the last position reached are known to fit.
            let mut end = reached.last().map_or(start, |&last| start.max(last));
            if reached.last() != Some(&end) {
                reached.push(end);
            }
            while end - start < self.most - self.fewest && self.accepts(draft, end) {
                end += 1;
                reached.push(end);
            }
        }
        reached
    }

    fn accepts(&self, draft: &Draft, position: usize) -> bool {
        position < draft.len()
            && self.conditions.iter().all(|condition| condition.holds(draft, position)) != self.is_negated
    }
}

/// The fewest and the most tokens that an operator allows.
fn counts(operator: &str) -> Option<(usize, usize)> {
    match operator {
        "1" | "!" => Some((1, 1)),
        "?" => Some((0, 1)),
        "*" => Some((0, usize::MAX)),
        "+" => Some((1, usize::MAX)),
        _ => {
            let range = operator.strip_prefix('{')?.strip_suffix('}').filter(|range| !["", ","].contains(range))?;
            let (fewest, most) = range.split_once(',').unwrap_or((range, range));
            let count = |text: &str, default| if text.is_empty() { Some(default) } else { text.parse().ok() };
            Some((count(fewest, 0)?, count(most, usize::MAX)?)).filter(|(fewest, most)| fewest <= most)
        }
    }
}
