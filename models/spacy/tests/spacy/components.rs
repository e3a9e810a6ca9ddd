//! Every component gives spaCy's answers.

use serde::Deserialize;
use serde_json::{Map, Value as Json, json};
use sinew_spacy::{Document, Pipeline, Result, Token};

use crate::{copy_replacing, copy_with, fixture};

#[derive(Deserialize)]
struct Case {
    pipeline: String,
    /// In place of the config's.
    language: Option<String>,
    enable: Option<Vec<String>>,
    text: String,
    times: usize,
    /// Some of the fields of [`field`].
    expected: Map<String, Json>,
}

fn cases() -> impl Iterator<Item = Case> {
    include_str!("whole.jsonl").lines().map(|line| serde_json::from_str(line).unwrap())
}

fn field(document: &Document, name: &str) -> Json {
    let tokens = document.tokens.iter();
    let strings = |get: fn(&Token) -> Option<&str>| tokens.clone().map(|token| get(token).unwrap_or("")).collect();
    match name {
        "tokens" => document.words().collect(),
        "starts" => tokens.map(|token| token.chars.start).collect(),
        "norms" => strings(|token| Some(&token.norm)),
        "tags" => strings(|token| token.tag.as_deref()),
        "pos" => strings(|token| token.pos.as_deref()),
        "morphs" => strings(|token| token.morph.as_deref()),
        "lemmas" => strings(|token| token.lemma.as_deref()),
        "deps" => strings(|token| token.dep.as_deref()),
        "heads" => tokens.enumerate().map(|(position, token)| token.head.unwrap_or(position)).collect(),
        "sents" => document.sentences().map(|span| json!([span.tokens.start, span.tokens.end])).collect(),
        "ents" => {
            document.entities.iter().map(|span| json!([span.tokens.start, span.tokens.end, *span.label])).collect()
        }
        "cats" => document.categories.iter().map(|category| (&*category.label, category.score)).collect(),
        "vector" => json!(document.vector),
        _ => panic!("there is no field {name}"),
    }
}

fn is_close(actual: &Json, expected: &Json) -> bool {
    match (actual, expected) {
        (Json::Number(a), Json::Number(b)) => (a.as_f64().unwrap() - b.as_f64().unwrap()).abs() < 1e-4,
        (Json::Array(a), Json::Array(b)) => a.len() == b.len() && a.iter().zip(b).all(|(a, b)| is_close(a, b)),
        (Json::Object(a), Json::Object(b)) => {
            a.keys().eq(b.keys()) && a.values().zip(b.values()).all(|(a, b)| is_close(a, b))
        }
        _ => actual == expected,
    }
}

fn assert_agrees(case: &Case, document: &Document) {
    for (name, expected) in &case.expected {
        let actual = field(document, name);
        assert!(is_close(&actual, expected), "{name} of {:?}:\n{actual}\n{expected}", case.text);
    }
}

/// The texts go through together, and each short one alone too.
fn assert_whole_pipeline_agrees(name: &str) -> Result<()> {
    let is_plain = |case: &Case| case.pipeline == name && case.language.is_none() && case.enable.is_none();
    let cases: Vec<Case> = cases().filter(is_plain).collect();
    assert_eq!(cases.len(), 8);
    let pipeline = Pipeline::load(fixture(name))?;
    for (case, document) in cases.iter().zip(pipeline.pipe(cases.iter().map(|case| case.text.repeat(case.times)))) {
        assert_agrees(case, &document?);
        if case.times == 1 {
            assert_agrees(case, &pipeline.process(&case.text)?);
        }
    }
    Ok(())
}

#[test]
fn word_vectors_a_parser_rulers_and_a_rule_lemmatizer() -> Result<()> {
    assert_whole_pipeline_agrees("english")
}

#[test]
fn floret_vectors_given_sentences_morphologizers_and_a_trained_lemmatizer() -> Result<()> {
    assert_whole_pipeline_agrees("german")
}

#[test]
fn other_languages_and_fewer_components() -> Result<()> {
    for case in cases().filter(|case| case.language.is_some() || case.enable.is_some()) {
        let language = format!("lang = {:?}", case.language.as_deref().unwrap_or("en"));
        let folder = copy_replacing(&case.pipeline, "config.cfg", "lang = \"en\"", &language);
        let pipeline = match &case.enable {
            Some(names) => Pipeline::load_only(folder.path(), &Vec::from_iter(names.iter().map(String::as_str)))?,
            None => Pipeline::load(folder.path())?,
        };
        assert_agrees(&case, &pipeline.process(&case.text)?);
    }
    Ok(())
}

#[test]
fn only_the_chosen_components_are_read() -> Result<()> {
    let folder = copy_with("english", "tagger/model", |_| None);
    let cases: [(&[&str], &[&str]); 3] =
        [(&["ner", "parser"], &["tok2vec", "parser", "ner"]), (&["senter"], &["senter"]), (&[], &[])];
    for (chosen, expected) in cases {
        assert_eq!(Vec::from_iter(Pipeline::load_only(folder.path(), chosen)?.components()), expected);
    }
    assert!(Pipeline::load(fixture("english"))?.components().all(|name| name != "senter"));
    Ok(())
}
