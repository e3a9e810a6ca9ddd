//! spaCy's pipelines, and their documents as JSON.

use std::path::Path;

use serde::{Serialize, Serializer};
use sinew_data::{Example, Input};
use sinew_registry::prelude::*;
use sinew_spacy::{Category, Document, Token};

use super::{Engine, Pipeline, is_no, network};
use crate::{Answer, Environment};

impl Pipeline {
    /// Opens a spaCy pipeline with only these components, and any `tok2vec` that they listen to.
    pub fn open_only(folder: impl AsRef<Path>, components: &[&str], environment: &Environment) -> Result<Self> {
        let folder = folder.as_ref();
        if !network::is_spacy(folder) {
            let problem = "this is not the folder of a spaCy pipeline, and only those have components to enable";
            return Err(Error::invalid(problem).within(folder.display()));
        }
        expect_cpu(environment.device)?;
        sinew_spacy::Pipeline::load_only(folder, components).map(Self::of_spacy)
    }

    /// A spaCy pipeline's tokens, sentences and entities.
    pub fn analyze(&self, text: &str) -> Result<Document> {
        if let Answer::Document(document) = self.predict(text)? { Ok(document) } else { Err(is_no("spaCy pipeline")) }
    }

    /// Whether it is a spaCy pipeline, whose answers are [documents](Answer::Document).
    pub fn gives_documents(&self) -> bool {
        matches!(self.0, Engine::Spacy(_))
    }

    pub(super) fn open_spacy(folder: &Path, device: Device) -> Result<Self> {
        expect_cpu(device)?;
        sinew_spacy::Pipeline::load(folder).map(Self::of_spacy)
    }

    fn of_spacy(pipeline: sinew_spacy::Pipeline) -> Self {
        Self(Engine::Spacy(pipeline.into()))
    }
}

fn expect_cpu(device: Device) -> Result<()> {
    if device != cpu() {
        return Err(Error::invalid(format!("spaCy pipelines run on the CPU, not on {device}")));
    }
    Ok(())
}

/// The most text for each thread in a file's next batch. The first is small, so that answers start at once.
pub(super) fn text_bytes(is_first: bool) -> usize {
    if is_first { 1 << 10 } else { 64 << 10 }
}

pub(super) fn analyze_each(pipeline: &sinew_spacy::Pipeline, examples: &[&Example]) -> Vec<Result<Answer>> {
    let texts = examples.iter().map(|example| if let Input::Text(text) = &example.input { text.as_str() } else { "" });
    let answer = |(document, example): (Result<_>, &&Example)| match &example.input {
        Input::Text(_) => document.map(Answer::Document),
        other => Err(other.mismatch("a text")),
    };
    pipeline.pipe(texts).zip(examples).map(answer).collect()
}

/// A spaCy pipeline's document as `sinew predict --json` writes it, with a list for each attribute of the tokens.
#[derive(Clone, Debug, Serialize)]
pub struct DocumentRecord<'a> {
    tokens: Vec<&'a str>,
    starts: Vec<usize>,
    norms: Vec<&'a str>,
    tags: Vec<&'a str>,
    pos: Vec<&'a str>,
    morphs: Vec<&'a str>,
    lemmas: Vec<&'a str>,
    heads: Vec<usize>,
    deps: Vec<&'a str>,
    sents: Vec<[usize; 2]>,
    ents: Vec<(usize, usize, &'a str)>,
    #[serde(skip_serializing_if = "<[_]>::is_empty", serialize_with = "scores_by_label")]
    cats: &'a [Category],
    #[serde(skip_serializing_if = "Option::is_none")]
    vector: Option<&'a [f32]>,
}

impl<'a> DocumentRecord<'a> {
    /// As in spaCy, a string that no component has set is empty, and a token without a head is its own.
    pub fn new(document: &'a Document) -> Self {
        let tokens = || document.tokens.iter();
        let strings = |get: fn(&Token) -> Option<&str>| tokens().map(|token| get(token).unwrap_or_default()).collect();
        let entities = document.entities.iter();
        Self {
            tokens: document.words().collect(),
            starts: tokens().map(|token| token.chars.start).collect(),
            norms: strings(|token| Some(&token.norm)),
            tags: strings(|token| token.tag.as_deref()),
            pos: strings(|token| token.pos.as_deref()),
            morphs: strings(|token| token.morph.as_deref()),
            lemmas: strings(|token| token.lemma.as_deref()),
            heads: tokens().enumerate().map(|(position, token)| token.head.unwrap_or(position)).collect(),
            deps: strings(|token| token.dep.as_deref()),
            sents: document.sentences().map(|sentence| [sentence.tokens.start, sentence.tokens.end]).collect(),
            ents: entities.map(|entity| (entity.tokens.start, entity.tokens.end, &*entity.label)).collect(),
            cats: &document.categories,
            vector: None,
        }
    }

    /// The record with the document's `vector` too. It is an error if the pipeline gave none.
    pub fn with_vector(document: &'a Document) -> Result<Self> {
        if document.vector.is_empty() {
            return Err(Error::invalid(
                "a document has a vector only if its pipeline has word vectors or runs `tok2vec`",
            ));
        }
        Ok(Self { vector: Some(&document.vector), ..Self::new(document) })
    }
}

fn scores_by_label<S: Serializer>(categories: &[Category], serializer: S) -> std::result::Result<S::Ok, S::Error> {
    serializer.collect_map(categories.iter().map(|category| (&*category.label, category.score)))
}

/// The document on one line, and then a classifier's best label and its score.
pub(crate) fn write_document(document: &Document, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
    f.write_str(&crate::printable(&document.to_string()))?;
    let best = document.categories.iter().reduce(|best, next| if next.score > best.score { next } else { best });
    best.map_or(Ok(()), |best| write!(f, "\t{}\t{:.4}", crate::printable(&best.label), best.score))
}
