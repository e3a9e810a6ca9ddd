//! A test of one attribute of a token, such as `"LOWER": "the"` or `"LENGTH": {">": 3}`.

use std::cmp::Ordering;

use sinew_ops_core::{Error, Result};
use sinew_registry::Json;

use crate::attribute::{Attribute, iob_number};
use crate::batch::Draft;
use crate::pattern::{Direction, Pattern};
use crate::vocabulary::{id, morphology};

pub(super) struct Condition {
    pub(super) attribute: Attribute,
    test: Test,
    is_negated: bool,
}

/// Lists of values are sorted.
enum Test {
    In(Vec<u64>),
    Subset(Vec<u64>),
    Superset(Vec<u64>),
    Intersects(Vec<u64>),
    /// The value is less than, equal to or greater than the number.
    Compares(Ordering, f64),
    /// One of these is found in the value.
    Regex(Vec<Pattern>),
    /// One of these words is within so many edits of the value.
    Fuzzy(Vec<(String, usize)>),
}

impl Condition {
    /// The conditions that `value` stands for: to equal it, or if it is an object, each of its predicates.
    pub(super) fn parse(attribute: Attribute, value: &Json) -> Result<Vec<Self>> {
        let Some(predicates) = value.as_object() else {
            let number = match value.as_str() {
                Some(letter) if attribute == Attribute::EntIob => iob_number(letter),
                _ => number_of(value)?,
            };
            return Ok(vec![Self { attribute, test: Test::In(vec![number]), is_negated: false }]);
        };
        let mut conditions = Vec::new();
        for (name, argument) in predicates {
            let name = name.to_uppercase();
            let parsed = match name == "REGEX" || name.starts_with("FUZZY") {
                true => Self::on_text(attribute, &name, argument),
                false => Self::on_number(attribute, &name, argument).map(|condition| vec![condition]),
            };
            conditions.extend(parsed.map_err(|error| error.within(format_args!("{attribute} {name}")))?);
        }
        Ok(conditions)
    }

    fn on_number(attribute: Attribute, predicate: &str, argument: &Json) -> Result<Self> {
        let set = || set_of(attribute, argument);
        let compares = |ordering| match argument.as_f64() {
            Some(number) => Ok(Test::Compares(ordering, number)),
            None => Err(expected("a number", argument)),
        };
        let test = match predicate {
            "IN" | "NOT_IN" => Test::In(set()?),
            "IS_SUBSET" => Test::Subset(set()?),
            "IS_SUPERSET" => Test::Superset(set()?),
            "INTERSECTS" => Test::Intersects(set()?),
            "==" | "!=" => compares(Ordering::Equal)?,
            "<" | ">=" => compares(Ordering::Less)?,
            ">" | "<=" => compares(Ordering::Greater)?,
            _ => return Err(Error::invalid("there is no such predicate")),
        };
        Ok(Self { attribute, test, is_negated: ["NOT_IN", "!=", ">=", "<="].contains(&predicate) })
    }

    /// The argument is one string, or lists of them under `IN` and `NOT_IN`.
    fn on_text(attribute: Attribute, predicate: &str, argument: &Json) -> Result<Vec<Self>> {
        if !attribute.is_text() {
            return Err(Error::invalid("the attribute is no string"));
        }
        let condition =
            |strings, is_negated| Ok(Self { attribute, test: Test::on_text(predicate, strings)?, is_negated });
        let Some(lists) = argument.as_object() else {
            return Ok(vec![condition(std::slice::from_ref(argument), false)?]);
        };
        let from_list = |(name, list): (&String, _)| match name.to_uppercase().as_str() {
            "IN" => condition(list_of(list)?, false),
            "NOT_IN" => condition(list_of(list)?, true),
            _ => Err(expected("IN or NOT_IN", argument)),
        };
        lists.iter().map(from_list).collect()
    }

    /// The only values that pass, if they are listed.
    pub(super) fn values(&self) -> Option<&[u64]> {
        match &self.test {
            Test::In(values) if !self.is_negated => Some(values),
            _ => None,
        }
    }

    pub(super) fn holds(&self, draft: &Draft, position: usize) -> bool {
        let number = || self.attribute.number(draft, position);
        let text = || self.attribute.text(draft, position);
        let members = || self.members(draft, position);
        let passes = match &self.test {
            Test::In(set) => set.binary_search(&number()).is_ok(),
            Test::Subset(set) => members().iter().all(|member| set.contains(member)),
            Test::Superset(set) => is_subset(set, &members()),
            Test::Intersects(set) => members().iter().any(|member| set.contains(member)),
            Test::Compares(ordering, other) => (number() as f64).partial_cmp(other) == Some(*ordering),
            Test::Regex(patterns) => patterns.iter().any(|pattern| pattern.find(&text(), 0).is_some()),
            Test::Fuzzy(words) => words.iter().any(|(word, edits)| is_within(&text(), word, *edits)),
        };
        passes != self.is_negated
    }

    /// The value as a set. That of `MORPH` has a member for each value of each feature.
    fn members(&self, draft: &Draft, position: usize) -> Vec<u64> {
        if self.attribute != Attribute::Morph {
            return vec![self.attribute.number(draft, position)];
        }
        let morph = self.attribute.text(draft, position);
        let features = morphology::features(&morph);
        features.flat_map(|(name, values)| values.split(',').map(move |value| id(&format!("{name}={value}")))).collect()
    }
}

impl Test {
    fn on_text(predicate: &str, strings: &[Json]) -> Result<Self> {
        let strings = strings.iter().map(|string| string.as_str().ok_or_else(|| expected("a string", string)));
        let Some(edits) = predicate.strip_prefix("FUZZY") else {
            return strings
                .map(|source| Pattern::new(source?, Direction::Forward))
                .collect::<Result<_>>()
                .map(Self::Regex);
        };
        let edits = match edits {
            "" => None,
            digit => Some(digit.parse().map_err(|_| Error::invalid("there is no such predicate"))?),
        };
        let with_edits = |word: &str| (word.to_owned(), edits.unwrap_or_else(|| default_edits(word)));
        strings.map(|word| word.map(with_edits)).collect::<Result<_>>().map(Self::Fuzzy)
    }
}

/// Three tenths of the word's length, but enough to swap two letters.
fn default_edits(word: &str) -> usize {
    ((0.3 * word.chars().count() as f64).round_ties_even() as usize).max(2)
}

fn is_within(text: &str, word: &str, edits: usize) -> bool {
    text.chars().count().abs_diff(word.chars().count()) <= edits && strsim::levenshtein(text, word) <= edits
}

fn is_subset(part: &[u64], whole: &[u64]) -> bool {
    part.iter().all(|member| whole.contains(member))
}

fn set_of(attribute: Attribute, list: &Json) -> Result<Vec<u64>> {
    let member = |value: &Json| match value.as_str() {
        Some(morph) if attribute == Attribute::Morph => {
            let morph = morphology::normalize(morph);
            Ok(id(if morph.is_empty() { "_" } else { &morph }))
        }
        _ => number_of(value),
    };
    let mut set = list_of(list)?.iter().map(member).collect::<Result<Vec<_>>>()?;
    set.sort_unstable();
    set.dedup();
    Ok(set)
}

fn list_of(list: &Json) -> Result<&[Json]> {
    list.as_array().map(Vec::as_slice).ok_or_else(|| expected("a list", list))
}

fn number_of(value: &Json) -> Result<u64> {
    let number = match value {
        Json::String(string) => Some(id(string)),
        Json::Bool(flag) => Some(u64::from(*flag)),
        _ => value.as_u64().or(value.as_i64().map(i64::cast_unsigned)),
    };
    number.ok_or_else(|| expected("a string, a whole number, true or false", value))
}

fn expected(kind: &str, found: &Json) -> Error {
    Error::invalid(format_args!("expected {kind}, got {found}"))
}
