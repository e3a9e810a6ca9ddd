//! Damaged folders and awkward texts.

use std::fs;

use sinew_spacy::{MAX_CHARS, Pipeline, Result};

use crate::tiny;

const FILES: [&str; 8] = [
    "config.cfg",
    "tokenizer",
    "vocab/lookups.bin",
    "tok2vec/model",
    "tagger/model",
    "tagger/cfg",
    "ner/model",
    "ner/moves",
];

/// The error from loading a copy of the pipeline in which `change` rewrote or dropped one file.
fn error_with(changed: &str, change: impl Fn(Vec<u8>) -> Option<Vec<u8>>) -> String {
    let folder = tempfile::tempdir().unwrap();
    for name in FILES {
        let (bytes, path) = (fs::read(tiny().join(name)).unwrap(), folder.path().join(name));
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        if let Some(bytes) = if name == changed { change(bytes) } else { Some(bytes) } {
            fs::write(path, bytes).unwrap();
        }
    }
    Pipeline::load(folder.path()).expect_err(changed).to_string().replace('\\', "/")
}

#[test]
fn a_missing_or_truncated_file_is_named() {
    for name in FILES {
        for kept in [None, Some(0), Some(1)] {
            let message = error_with(name, |bytes| Some(bytes[..kept? * bytes.len() / 4].to_vec()));
            assert!(message.contains(name), "{name}, {kept:?} quarters: {message}");
        }
    }
}

#[test]
fn what_cannot_be_run_is_named() {
    let listener = "spacy-transformers.TransformerListener.v1";
    let deep =
        "@architectures = spacy.MaxoutWindowEncoder.v2\nwidth = 6\ndepth = 1000\nwindow_size = 1\nmaxout_pieces = 2";
    let twice = "@architectures = spacy.Tok2Vec.v2\nembed = ${deep}\nencode = ${deep}";
    let nested = format!("[deep]\n{deep}\n[components.tok2vec.model.embed]\n{twice}\n[unused]");
    let cases = [
        // file, old text, new text, part of the message
        ("config.cfg", "spacy.MaxoutWindowEncoder.v2", "spacy.MishWindowEncoder.v2", "spacy.MishWindowEncoder.v2"),
        ("config.cfg", "spacy.Tok2VecListener.v1", listener, listener),
        ("config.cfg", "spacy.Tokenizer.v1", "spacy.ja.JapaneseTokenizer", "not spacy.ja.JapaneseTokenizer"),
        ("config.cfg", "include_static_vectors = false", "include_static_vectors = true", "needs word vectors"),
        ("config.cfg", "\"IS_SPACE\"", "\"POS\"", "got \"POS\""),
        ("config.cfg", "upstream = \"*\"", "upstream = \"other\"", "`tagger` listens to `other`"),
        ("config.cfg", "use_upper = true", "use_upper = false", "use_upper = true"),
        ("config.cfg", "depth = 2", "depth = 3", "tok2vec/model: layer chain: the saved layer doesn't fit"),
        ("config.cfg", "depth = 2", "depth = 1000000000", "expected at most 1000"),
        ("config.cfg", "hidden_width = 8", "hidden_width = 9", "ner/model"),
        ("config.cfg", "\"ner\", \"sent", "\"/ner\", \"sent", "\"/ner\" must be named as a folder inside"),
        ("config.cfg", "\"ner\", \"sent", "\"..\", \"sent", "\"..\" must be named as a folder inside"),
        ("config.cfg", "\"IS_SPACE\"", &["\"NORM\""; 101].join(","), "`attrs`: expected at most 100"),
        ("config.cfg", "[components.tok2vec.model.embed]", &nested, "past the limit of 10000 layers"),
        ("tagger/cfg", "\"A\",", "", "tagger/cfg: there are 3 labels, but the model gives 4 scores"),
    ];
    for (file, old, new, expected) in cases {
        let message = error_with(file, |bytes| Some(String::from_utf8(bytes).unwrap().replace(old, new).into()));
        assert!(message.contains(expected), "{new}: {message}");
    }
}

#[test]
fn a_text_past_the_limit_is_refused_and_the_rest_go_on() -> Result<()> {
    let pipeline = Pipeline::load(tiny())?;
    let results: Vec<_> = pipeline.pipe(["a".to_owned(), "é".repeat(MAX_CHARS + 1), "b c".to_owned()]).collect();
    let counts =
        results.iter().map(|result| result.as_ref().map(|document| document.tokens.len()).map_err(ToString::to_string));
    let refusal = "the text has more than 1000000 characters; split it up".to_owned();
    assert_eq!(counts.collect::<Vec<_>>(), [Ok(1), Err(refusal), Ok(2)]);
    Ok(())
}

/// Each would take minutes if the time grew with the square of the length.
#[test]
fn long_words_and_runs_of_punctuation_are_cut_up() -> Result<()> {
    let pipeline = Pipeline::load(tiny())?;
    for (unit, times, tokens) in [("a", 50_000, 1), (".", 50_000, 1), (")", 20_000, 20_000), ("a:", 10_000, 20_000)] {
        assert_eq!(pipeline.process(unit.repeat(times))?.tokens.len(), tokens, "{unit}");
    }
    Ok(())
}
