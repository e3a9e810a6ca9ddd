//! The same answers as spaCy's.

use std::cell::Cell;

use serde::Deserialize;
use sinew_spacy::{Document, Pipeline, Result};

use crate::tiny;

#[derive(Deserialize)]
struct Case {
    text: String,
    times: usize,
    /// The text, first character and norm of the first 40.
    tokens: Vec<(String, usize, String)>,
    /// One letter each.
    tags: String,
    /// Each is its first token, its label's initial and its length.
    ents: String,
}

fn cases() -> Vec<Case> {
    include_str!("tiny.jsonl").lines().map(|line| serde_json::from_str(line).unwrap()).collect()
}

/// The last text is long enough to go through the models in five parts.
#[test]
fn tokens_tags_and_entities_are_spacys() -> Result<()> {
    let pipeline = Pipeline::load(tiny())?;
    assert!(pipeline.components().eq(["tok2vec", "tagger", "ner", "sentencizer"]));
    for case in cases() {
        let document = pipeline.process(case.text.repeat(case.times))?;
        let tokens = document.words().zip(&document.tokens);
        let tokens = tokens.map(|(word, token)| (word.to_owned(), token.chars.start, token.norm.clone()));
        assert_eq!(tokens.take(40).collect::<Vec<_>>(), case.tokens);
        let tags: String = document.tokens.iter().filter_map(|token| token.tag.as_deref()).collect();
        assert_eq!(tags, case.tags, "{}", case.text);
        let entities =
            document.entities.iter().map(|e| format!("{}{}{}", e.tokens.start, &e.label[..1], e.tokens.len()));
        assert_eq!(entities.collect::<Vec<_>>().join(" "), case.ents, "{}", case.text);
        for entity in &document.entities {
            let by_chars: String = document.text.chars().take(entity.chars.end).skip(entity.chars.start).collect();
            assert_eq!(by_chars, document.text[entity.bytes.clone()]);
        }
    }
    Ok(())
}

#[test]
fn a_texts_result_does_not_depend_on_its_batch() -> Result<()> {
    let pipeline = Pipeline::load(tiny())?;
    let texts: Vec<String> = cases().iter().map(|case| case.text.repeat(case.times)).collect();
    let alone = texts.iter().map(|text| pipeline.process(text)).collect::<Result<Vec<_>>>()?;
    let together = pipeline.pipe(texts.iter().cycle().take(3 * texts.len())).collect::<Result<Vec<Document>>>()?;
    assert_eq!(together.len(), 3 * texts.len());
    for (together, alone) in together.iter().zip(alone.iter().cycle()) {
        assert!(together.tokens == alone.tokens && together.entities == alone.entities, "{:.40}", alone.text);
    }
    Ok(())
}

#[test]
fn an_endless_input_is_read_a_little_at_a_time() -> Result<()> {
    let (pipeline, taken) = (Pipeline::load(tiny())?, Cell::new(0));
    let endless = std::iter::repeat("").inspect(|_| taken.set(taken.get() + 1));
    assert_eq!(pipeline.pipe(endless).take(3).flatten().count(), 3);
    assert!(taken.get() <= 10_000 * sinew_ops_cpu::threads());
    Ok(())
}

#[test]
fn a_document_prints_its_tags_and_entities() -> Result<()> {
    let pipeline = Pipeline::load(tiny())?;
    let expected = "Ada/D does/A [n't/B PLACE] [live/B in/B PLACE] [Zürich/D PLACE] [./A PLACE]";
    assert_eq!(pipeline.process("Ada doesn't live in Zürich.")?.to_string(), expected);
    assert_eq!(pipeline.process(" ")?.to_string(), "\" \"/B");
    Ok(())
}
