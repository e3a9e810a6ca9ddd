//! Merges labelled words into entities, as transformers does with `aggregation_strategy="first"`.

use std::ops::Range;

use crate::{Class, Entity};

/// The label of a word that is in no entity.
const OUTSIDE: &str = "O";

/// `words` have their place in `text`, in code points, and the class of their first token.
pub(super) fn entities(text: &str, words: impl Iterator<Item = (Range<usize>, Class)>) -> Vec<Entity> {
    let words: Vec<_> = words.collect();
    let bytes: Vec<_> = text.char_indices().map(|(byte, _)| byte).collect();
    let byte = |char: usize| bytes.get(char).copied().unwrap_or(text.len());
    let entity = |run: &[(Range<usize>, Class)]| {
        let start = run[0].0.start;
        let end = run[run.len() - 1].0.end;
        Entity {
            label: kind(&run[0].1).to_owned(),
            text: text.get(byte(start)..byte(end)).unwrap_or_default().to_owned(),
            start,
            end,
            score: run.iter().map(|(_, class)| class.probability).sum::<f32>() / run.len() as f32,
        }
    };
    let runs = words.chunk_by(|(_, before), (_, class)| goes_on(before, class));
    runs.filter(|run| kind(&run[0].1) != OUTSIDE).map(entity).collect()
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
