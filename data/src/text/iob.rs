//! The tags that mark entities: `B-PER` begins a person, `I-PER` is inside one, and `O` is outside all.

use std::ops::Range;

/// What a tag says about its word.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum EntityTag<'a> {
    /// It is in no entity.
    Outside,
    /// It begins one of this kind.
    Begin(&'a str),
    /// It is inside one of this kind. In IOB1, an entity that follows no other of its kind begins so too.
    Inside(&'a str),
}

impl<'a> EntityTag<'a> {
    /// Reads IOB2 or IOB1. The `S-` and `U-` of BIOES and BILOU count as `B-`, and their `E-` and `L-` as `I-`.
    pub fn parse(tag: &'a str) -> Option<Self> {
        match tag.split_once('-') {
            None if tag == "O" => Some(Self::Outside),
            Some(("B" | "S" | "U", kind)) if !kind.is_empty() => Some(Self::Begin(kind)),
            Some(("I" | "E" | "L", kind)) if !kind.is_empty() => Some(Self::Inside(kind)),
            _ => None,
        }
    }

    /// The kind of its entity, if it is in one.
    pub fn kind(self) -> Option<&'a str> {
        match self {
            Self::Outside => None,
            Self::Begin(kind) | Self::Inside(kind) => Some(kind),
        }
    }

    /// Whether it goes on with the entity of the tag `before` it.
    pub fn continues(self, before: Self) -> bool {
        matches!(self, Self::Inside(kind) if before.kind() == Some(kind))
    }

    /// The kind and the words of each entity in a sentence, as the CoNLL script finds them. Any other tag counts as `O`.
    pub fn spans(tags: impl IntoIterator<Item = &'a str>) -> Vec<(&'a str, Range<usize>)> {
        let mut spans: Vec<(_, Range<usize>)> = Vec::new();
        let mut before = Self::Outside;
        for (at, tag) in tags.into_iter().enumerate() {
            let tag = Self::parse(tag).unwrap_or(Self::Outside);
            match spans.last_mut() {
                Some((_, words)) if tag.continues(before) => words.end = at + 1,
                _ => spans.extend(tag.kind().map(|kind| (kind, at..at + 1))),
            }
            before = tag;
        }
        spans
    }
}

/// The same entities in IOB2. The error is the position of a tag that marks none.
pub(super) fn to_iob2(tags: &[String]) -> Result<Vec<String>, usize> {
    if let Some(at) = tags.iter().position(|tag| EntityTag::parse(tag).is_none()) {
        return Err(at);
    }
    let mut converted = vec!["O".to_owned(); tags.len()];
    for (kind, words) in EntityTag::spans(tags.iter().map(String::as_str)) {
        converted[words.clone()].fill(format!("I-{kind}"));
        converted[words.start] = format!("B-{kind}");
    }
    Ok(converted)
}
