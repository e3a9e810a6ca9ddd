//! What a pipeline says about one input, and how the command prints it.

use std::borrow::Cow;
use std::fmt::{self, Display};
use std::path::PathBuf;

use serde::ser::SerializeMap;
use serde::{Serialize, Serializer};
use sinew_data::Classes;
use sinew_registry::Json;

/// The answer to one input. It prints as `sinew predict` does, and serializes as `sinew predict --json` does.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub enum Answer {
    /// From a classifier.
    Class(Class),
    /// From a regression, in the data's own units.
    Number(f64),
    /// From a tagger.
    Tagged(Tagged),
    /// From a classifier of images.
    Ranking(Ranking),
    /// From a spaCy pipeline.
    #[cfg(feature = "spacy")]
    Document(sinew_spacy::Document),
    /// From an embedding model.
    #[cfg(feature = "transformers")]
    Embedding(crate::Embedding),
    /// From a transformer that classifies texts or pairs.
    #[cfg(feature = "transformers")]
    Classified(crate::Classified),
    /// From a transformer with one output, such as a reranker.
    #[cfg(feature = "transformers")]
    Scored(crate::Scored),
    /// From a model that finds entities.
    Entities(crate::Entities),
    /// From a model that transcribes speech.
    #[cfg(feature = "speech")]
    Transcript(crate::Transcript),
    /// From a task of your own that gives none of these.
    Other(Json),
}

/// A class, and how likely it is.
#[derive(Clone, Debug, PartialEq, Serialize)]
#[non_exhaustive]
pub struct Class {
    /// Its position among the model's outputs.
    pub index: usize,
    /// Its name.
    pub label: String,
    /// From 0 to 1.
    pub probability: f32,
}

/// A sentence with a tag for each word.
#[derive(Clone, Debug, PartialEq, Serialize)]
#[non_exhaustive]
pub struct Tagged {
    /// As they were given.
    pub words: Vec<String>,
    /// As many as there are words.
    pub tags: Vec<String>,
}

/// The likeliest classes of an image.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct Ranking {
    /// The file, if it came from one.
    pub image: Option<PathBuf>,
    /// The best five, from the best down.
    pub top: Vec<Class>,
    /// One number for each class.
    pub logits: Vec<f32>,
}

impl Class {
    /// One of the `classes`, with its share of the softmax of their `logits`.
    pub(crate) fn of_logits(index: usize, logits: &[f32], classes: &Classes) -> Self {
        let total: f32 = logits.iter().map(|logit| (logit - logits[index]).exp()).sum();
        Self { index, label: classes.names()[index].clone(), probability: total.recip() }
    }
}

impl Answer {
    /// The class that it gives the whole input, if it does.
    pub fn class(&self) -> Option<&Class> {
        match self {
            Self::Class(class) => Some(class),
            Self::Ranking(ranking) => ranking.top.first(),
            #[cfg(feature = "transformers")]
            Self::Classified(classified) => Some(&classified.class),
            _ => None,
        }
    }
}

impl Display for Answer {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Class(class) => class.fmt(f),
            Self::Number(number) => number.fmt(f),
            Self::Tagged(tagged) => tagged.fmt(f),
            Self::Ranking(ranking) => ranking.fmt(f),
            #[cfg(feature = "spacy")]
            Self::Document(document) => crate::pipeline::spacy::write_document(document, f),
            #[cfg(feature = "transformers")]
            Self::Embedding(embedding) => embedding.fmt(f),
            #[cfg(feature = "transformers")]
            Self::Classified(classified) => classified.fmt(f),
            #[cfg(feature = "transformers")]
            Self::Scored(scored) => scored.fmt(f),
            Self::Entities(entities) => entities.fmt(f),
            #[cfg(feature = "speech")]
            Self::Transcript(transcript) => crate::pipeline::speech::write_transcript(transcript, f),
            Self::Other(json) => f.write_str(&printable(&json.to_string())),
        }
    }
}

/// The label stays text if the output is opened in a spreadsheet.
impl Display for Class {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let label = &self.label;
        let is_number = label.parse().is_ok_and(f64::is_finite);
        let is_formula = label.len() > 1 && label.trim_start().starts_with(['=', '+', '-', '@', '"']) && !is_number;
        write!(f, "{}{}\t{:.4}", if is_formula { "'" } else { "" }, printable(label), self.probability)
    }
}

impl Display for Tagged {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let pairs: Vec<_> = self.words.iter().zip(&self.tags).map(|(word, tag)| format!("{word}/{tag}")).collect();
        f.write_str(&printable(&pairs.join(" ")))
    }
}

impl Display for Ranking {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let name = self.image.iter().map(|path| printable(&path.to_string_lossy()).into_owned());
        let line = |class: &Class| format!("{:7.2}%  {}", 100.0 * class.probability, printable(&class.label));
        f.write_str(&Vec::from_iter(name.chain(self.top.iter().map(line))).join("\n"))
    }
}

impl Serialize for Answer {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let mut map = match self {
            Self::Tagged(tagged) => return tagged.serialize(serializer),
            #[cfg(feature = "spacy")]
            Self::Document(document) => return crate::DocumentRecord::new(document).serialize(serializer),
            #[cfg(feature = "transformers")]
            Self::Embedding(embedding) => return embedding.serialize(serializer),
            #[cfg(feature = "transformers")]
            Self::Classified(classified) => return classified.serialize(serializer),
            #[cfg(feature = "transformers")]
            Self::Scored(scored) => return scored.serialize(serializer),
            Self::Entities(entities) => return entities.serialize(serializer),
            #[cfg(feature = "speech")]
            Self::Transcript(transcript) => return transcript.serialize(serializer),
            Self::Other(json) => return json.serialize(serializer),
            _ => serializer.serialize_map(None)?,
        };
        if let Self::Ranking(Ranking { image: Some(path), .. }) = self {
            map.serialize_entry("image", &path.to_string_lossy())?;
        }
        if let Some(class) = self.class() {
            map.serialize_entry("label", &class.label)?;
            map.serialize_entry("probability", &class.probability)?;
        }
        if let Self::Ranking(ranking) = self {
            map.serialize_entry("top", &ranking.top)?;
            map.serialize_entry("logits", &ranking.logits)?;
        }
        if let Self::Number(number) = self {
            map.serialize_entry("value", number)?;
        }
        map.end()
    }
}

/// The last column of an answer to a text that was cut.
pub(crate) fn truncation_mark(is_truncated: bool) -> &'static str {
    if is_truncated { "\ttruncated" } else { "" }
}

/// Text from a file, with anything that a terminal would act on spelt out.
pub fn printable(text: &str) -> Cow<'_, str> {
    if !text.contains(char::is_control) {
        return text.into();
    }
    let spell = |c: char| if c.is_control() { c.escape_default().to_string() } else { c.to_string() };
    text.chars().map(spell).collect()
}
