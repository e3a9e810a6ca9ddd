//! Entities: the answer, and how the tags of words become it.

mod legal;

use std::fmt::{self, Display};
use std::ops::{Not, Range};

use serde::Serialize;
use sinew_data::text::EntityTag;
use sinew_data::{Classes, Example, Input};
use sinew_registry::{Error, Result};

pub(crate) use self::legal::likeliest_legal_tags;
use crate::answer::truncation_mark;
use crate::{Answer, Class, Outcomes, Score, Tagged, printable};

/// The entities in a text.
#[derive(Clone, Debug, PartialEq, Serialize)]
#[non_exhaustive]
pub struct Entities {
    /// In the order of the text.
    pub entities: Vec<Entity>,
    /// Whether the text was too long for a published model, so that its end was not searched.
    #[serde(rename = "truncated", skip_serializing_if = "Not::not")]
    pub is_truncated: bool,
}

/// A span of a text that names something. Words that come already split count as a text with a space between each two.
#[derive(Clone, Debug, PartialEq, Serialize)]
#[non_exhaustive]
pub struct Entity {
    /// Its kind, such as `PER`.
    pub label: String,
    /// The span as it stands in the text.
    pub text: String,
    /// Where it starts, in code points.
    pub start: usize,
    /// Just after its end, in code points.
    pub end: usize,
    /// The mean probability of its words' labels.
    pub score: f32,
}

impl Display for Entities {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let spans: Vec<_> = self.entities.iter().map(|entity| format!("[{} {}]", entity.label, entity.text)).collect();
        write!(f, "{}{}", printable(&spans.join(" ")), truncation_mark(self.is_truncated))
    }
}

/// A text whose words have a tag each.
pub(crate) struct TaggedText<'a> {
    pub(crate) text: &'a str,
    /// In code points.
    pub(crate) words: &'a [Range<usize>],
    pub(crate) tags: &'a [Class],
}

impl TaggedText<'_> {
    /// The entities that the tags mark.
    pub(crate) fn entities(&self) -> Vec<Entity> {
        self.entities_at(EntityTag::spans(self.tags.iter().map(|tag| tag.label.as_str())))
    }

    /// The entities of these kinds and words.
    pub(crate) fn entities_at(&self, spans: Vec<(&str, Range<usize>)>) -> Vec<Entity> {
        let chars: Vec<char> = self.text.chars().collect();
        let entity = |(kind, words): (&str, Range<usize>)| {
            let start = self.words[words.start].start;
            let end = self.words[words.end - 1].end;
            let tags = &self.tags[words];
            let score = tags.iter().map(|tag| tag.probability).sum::<f32>() / tags.len() as f32;
            let text = chars.get(start..end).unwrap_or_default().iter().collect();
            Entity { label: kind.to_owned(), text, start, end, score }
        };
        spans.into_iter().map(entity).collect()
    }
}

/// Where each word is, in code points, once they are joined by spaces.
pub(crate) fn places(words: &[String]) -> Vec<Range<usize>> {
    let mut start = 0;
    let place = |word: &String| {
        let place = start..start + word.chars().count();
        start = place.end + 1;
        place
    };
    words.iter().map(place).collect()
}

/// The [span F1](Score::spans) of answers that are entities, to sentences that have a tag for each word.
pub(crate) fn score(outcomes: Outcomes, classes: &Classes) -> Result<Score> {
    if let Some(label) = classes.names().first().filter(|_| !mark_entities(classes)) {
        return Err(Error::invalid(format!("the model's labels, such as {label:?}, are not tags like O and B-PER")));
    }
    let as_tags = |(example, answer): (Example, Answer)| {
        let (Input::Words(words), Answer::Entities(found)) = (&example.input, &answer) else {
            return (example, answer);
        };
        let places = places(words);
        let mut tags = vec!["O".to_owned(); words.len()];
        for entity in &found.entities {
            let first = places.partition_point(|word| word.start < entity.start);
            let end = places.partition_point(|word| word.start < entity.end);
            for (at, tag) in tags[first..end].iter_mut().enumerate() {
                *tag = format!("{}-{}", if at == 0 { "B" } else { "I" }, entity.label);
            }
        }
        let tagged = Tagged { words: words.clone(), tags };
        (example, Answer::Tagged(tagged))
    };
    Score::spans(&mut outcomes.map(as_tags), classes)
}

/// Whether most of the classes are tags of entities, and not all are `O`.
pub(crate) fn mark_entities(classes: &Classes) -> bool {
    let tags = || classes.names().iter().filter_map(|name| EntityTag::parse(name));
    2 * tags().count() > classes.len() && tags().any(|tag| tag.kind().is_some())
}
