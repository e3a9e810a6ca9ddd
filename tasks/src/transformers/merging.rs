//! Merges labelled words into entities, as transformers does with `aggregation_strategy="first"`.

use std::ops::Range;

use crate::Class;

/// The label of a word that is in no entity.
const OUTSIDE: &str = "O";

/// The kind and the words of each entity, given the class of each word.
pub(super) fn spans_of_pipeline(tags: &[Class]) -> Vec<(&str, Range<usize>)> {
    let mut spans = Vec::new();
    let mut start = 0;
    for run in tags.chunk_by(goes_on) {
        if kind(&run[0]) != OUTSIDE {
            spans.push((kind(&run[0]), start..start + run.len()));
        }
        start += run.len();
    }
    spans
}

/// The label without a prefix such as `B-`.
fn kind(class: &Class) -> &str {
    class.label.split_once('-').map_or(&class.label, |(_, kind)| kind)
}

/// Python knows only the prefixes `B-` and `I-` here. Any other counts as part of the label.
fn goes_on(before: &Class, class: &Class) -> bool {
    let before = before.label.strip_prefix("B-").or(before.label.strip_prefix("I-")).unwrap_or(&before.label);
    !class.label.starts_with("B-") && class.label.strip_prefix("I-").unwrap_or(&class.label) == before
}
