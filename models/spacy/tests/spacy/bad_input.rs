//! Damaged folders and awkward texts.

use sinew_spacy::{MAX_CHARS, Pipeline, Result};
use tempfile::TempDir;

use crate::{copy_replacing, copy_with, fixture, tiny};

fn error_of(folder: TempDir) -> String {
    Pipeline::load(folder.path()).unwrap_err().to_string().replace('\\', "/")
}

fn assert_named_if_damaged(pipeline: &str, files: &[&str]) {
    for name in files {
        for kept in [None, Some(0), Some(1)] {
            let message = error_of(copy_with(pipeline, name, |bytes| Some(bytes[..kept? * bytes.len() / 4].to_vec())));
            assert!(message.contains(name), "{name}, {kept:?} quarters: {message}");
        }
    }
}

#[test]
fn a_missing_or_truncated_file_is_named() {
    assert_named_if_damaged(
        "tiny",
        &["config.cfg", "tokenizer", "vocab/lookups.bin", "tok2vec/model", "sentencizer.json"],
    );
    assert_named_if_damaged("tiny", &["tagger/model", "tagger/cfg", "ner/model", "ner/moves", "ner/cfg"]);
}

#[test]
fn missing_or_truncated_tables_are_named() {
    let files = ["vocab/vectors", "vocab/key2row", "attribute_ruler/patterns", "lemmatizer/lookups/lookups.bin"];
    assert_named_if_damaged("english", &files);
    assert_named_if_damaged("german", &["trainable_lemmatizer/trees", "vocab/strings.json"]);
}

#[test]
fn a_rule_that_cannot_be_followed_is_named() {
    let cases = [
        // the pattern, part of the message
        ("[]", "pattern 1: a pattern must be a list of one or more tokens"),
        (r#"[{"COLOUR":"red"}]"#, "the token attribute \"COLOUR\" is not supported"),
        (r#"[{"_":{"mine":true}}]"#, "a custom attribute"),
        (r#"[{"OP":"{3,2}"}]"#, "the operator \"{3,2}\""),
        (r#"[{"LOWER":{"NEAR":"a"}}]"#, "LOWER NEAR: there is no such predicate"),
        (r#"[{"LOWER":{"IN":"a"}}]"#, "expected a list"),
        (r#"[{"LENGTH":{"REGEX":"a"}}]"#, "the attribute is no string"),
        (r#"[{"LEMMA":"a"}]"#, "`entity_ruler` needs LEMMA"),
    ];
    for (pattern, expected) in cases {
        let lemmas_come_later = ["entity_ruler", "lemmatizer"];
        let rule = format!(r#"{{"label":"X","pattern":{pattern}}}"#);
        let folder = copy_with("english", "entity_ruler/patterns.jsonl", |_| Some(rule.clone().into()));
        let message = Pipeline::load_only(folder.path(), &lemmas_come_later).unwrap_err().to_string();
        assert!(message.contains(expected), "{pattern}: {message}");
    }
}

#[test]
fn a_language_is_refused_where_it_needs_code() {
    let cases = [
        // language, part of the message
        ("tlh", "the language \"tlh\" needs code"),
        ("ru", "LIKE_NUM needs code for the language \"ru\""),
        ("es", "mode \"rule\" for the language \"es\" is not supported. To leave `lemmatizer` out"),
    ];
    for (language, expected) in cases {
        let message =
            error_of(copy_replacing("english", "config.cfg", "lang = \"en\"", &format!("lang = {language:?}")));
        assert!(message.contains(expected), "{message}");
    }
}

#[test]
fn an_unknown_component_says_how_to_leave_it_out() -> Result<()> {
    let folder = || copy_replacing("tiny", "config.cfg", "factory = \"tagger\"", "factory = \"spancat\"");
    let message = error_of(folder());
    assert!(message.contains("the factory \"spancat\" is not supported. To leave `tagger` out"), "{message}");
    assert!(message.contains("--enable=tok2vec,ner,sentencizer "), "{message}");
    assert_eq!(Pipeline::load_only(folder().path(), &["tok2vec", "ner", "sentencizer"])?.components().len(), 3);
    Ok(())
}

#[test]
fn a_choice_of_components_that_cannot_work_is_refused() {
    let cases: [(&[&str], &str); 3] = [
        (&["tager"], "there is no component `tager` to enable; it has tok2vec, tagger, parser"),
        (&["lemmatizer"], "`lemmatizer` needs POS"),
        (&["attribute_ruler", "lemmatizer"], "a tagger and an attribute_ruler"),
    ];
    for (chosen, expected) in cases {
        let message = Pipeline::load_only(fixture("english"), chosen).unwrap_err().to_string();
        assert!(message.contains(expected), "{message}");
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
        ("config.cfg", "include_static_vectors = false", "include_static_vectors = true", "tok2vec/model"),
        ("config.cfg", "\"IS_SPACE\"", "\"POS\"", "got \"POS\""),
        ("config.cfg", "upstream = \"*\"", "upstream = \"other\"", "`tagger` listens to `other`"),
        ("config.cfg", "use_upper = true", "use_upper = false", "ner/model"),
        ("ner/cfg", "\"beam_width\":1", "\"beam_width\":4", "beam search is not supported"),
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
        let message = error_of(copy_replacing("tiny", file, old, new));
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
