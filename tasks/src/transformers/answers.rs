//! What pretrained transformers answer, and how the command prints it.

use std::fmt::{self, Display};
use std::ops::Not;
use std::path::PathBuf;

use serde::ser::SerializeMap;
use serde::{Serialize, Serializer};

use crate::answer::truncation_mark;
use crate::{Class, printable};

/// The vector of a text or an image.
#[derive(Clone, Debug, PartialEq, Serialize)]
#[non_exhaustive]
pub struct Embedding {
    /// The file, if it is of an image that came from one.
    #[serde(skip_serializing_if = "Option::is_none", serialize_with = "as_text")]
    pub image: Option<PathBuf>,
    /// It has length 1 only if the model normalizes it.
    #[serde(rename = "embedding")]
    pub vector: Vec<f32>,
    /// That of the second text, if the input was a pair.
    #[serde(rename = "embedding_pair", skip_serializing_if = "Option::is_none")]
    pub pair: Option<Vec<f32>>,
    /// Whether the text was too long for the model, and so was cut.
    #[serde(rename = "truncated", skip_serializing_if = "Not::not")]
    pub is_truncated: bool,
}

/// The likeliest class of a text or a pair.
#[derive(Clone, Debug, PartialEq, Serialize)]
#[non_exhaustive]
pub struct Classified {
    /// If a text may have several labels, the probability is the sigmoid of this one's logit.
    #[serde(flatten, serialize_with = "without_index")]
    pub class: Class,
    /// One number for each class.
    pub logits: Vec<f32>,
    /// Whether the text was too long for the model, and so was cut.
    #[serde(rename = "truncated", skip_serializing_if = "Not::not")]
    pub is_truncated: bool,
}

/// The one number that a model gives a text or a pair.
#[derive(Clone, Debug, PartialEq, Serialize)]
#[non_exhaustive]
pub struct Scored {
    /// The sigmoid of the logit, or the logit itself if the model's config says so.
    pub score: f32,
    /// The model's output.
    #[serde(rename = "logits", serialize_with = "as_list")]
    pub logit: f32,
    /// Whether the text was too long for the model, and so was cut.
    #[serde(rename = "truncated", skip_serializing_if = "Not::not")]
    pub is_truncated: bool,
}

/// A passage's place among those that were [reranked](crate::Pipeline::rerank).
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct Ranked {
    /// Its position among the passages that were given.
    pub index: usize,
    /// As [`Scored::score`].
    pub score: f32,
    /// Whether it and the query were too long for the model, and so were cut.
    pub is_truncated: bool,
}

impl Embedding {
    /// The cosine of the angle to another vector of the same model: 1 if they point the same way, and 0 if either is
    /// zero.
    pub fn cosine(&self, other: &Self) -> f32 {
        let dot = |a: &Self, b: &Self| a.vector.iter().zip(&b.vector).map(|(a, b)| a * b).sum::<f32>();
        dot(self, other) / (dot(self, self).sqrt() * dot(other, other).sqrt()).max(f32::MIN_POSITIVE)
    }
}

impl Display for Embedding {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if let Some(path) = &self.image {
            write!(f, "{}\t", printable(&path.to_string_lossy()))?;
        }
        write_vector(f, &self.vector)?;
        if let Some(pair) = &self.pair {
            f.write_str("\t")?;
            write_vector(f, pair)?;
        }
        f.write_str(truncation_mark(self.is_truncated))
    }
}

impl Display for Classified {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}{}", self.class, truncation_mark(self.is_truncated))
    }
}

impl Display for Scored {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}{}", self.score, truncation_mark(self.is_truncated))
    }
}

fn write_vector(f: &mut fmt::Formatter<'_>, vector: &[f32]) -> fmt::Result {
    vector.iter().enumerate().try_for_each(|(index, value)| write!(f, "{}{value}", if index == 0 { "" } else { " " }))
}

fn as_text<S: Serializer>(path: &Option<PathBuf>, serializer: S) -> Result<S::Ok, S::Error> {
    path.as_ref().map(|path| path.to_string_lossy()).serialize(serializer)
}

fn as_list<S: Serializer>(logit: &f32, serializer: S) -> Result<S::Ok, S::Error> {
    [logit].serialize(serializer)
}

fn without_index<S: Serializer>(class: &Class, serializer: S) -> Result<S::Ok, S::Error> {
    let mut map = serializer.serialize_map(None)?;
    map.serialize_entry("label", &class.label)?;
    map.serialize_entry("probability", &class.probability)?;
    map.end()
}
