//! `sinew predict` with a spaCy pipeline.

use std::io::{BufRead, BufReader, Write};
use std::process::Stdio;

use flate2::{Compression, write::GzEncoder};
use serde_json::{Value as Json, json};

use crate::Desk;

const PREDICT: &str = "predict tests/../../../models/spacy/tests/spacy/tiny";
const WHOLE: &str = "predict tests/../../../models/spacy/tests/spacy/english";

#[test]
fn each_form_of_input_gives_a_line_for_each_text() {
    let (desk, records) = (Desk::new(), "{\"id\": 1, \"text\": \"Ada doesn't live in Zürich.\"}\n\n{\"text\": \"\"}\n");
    let mut zipped = GzEncoder::new(Vec::new(), Compression::fast());
    zipped.write_all(records.as_bytes()).unwrap();
    let files = [
        ("plain.txt", "Ada doesn't live in Zürich.\n\n".into()),
        ("windows.txt", "\u{feff}Ada doesn't live in Zürich.\r\n\r\n".into()),
        ("records.jsonl", records.into()),
        ("records.ndjson", records.into()),
        ("records", records.into()),
        ("records.jsonl.gz", zipped.finish().unwrap()),
    ];
    let expected = [
        json!({
            "tokens": ["Ada", "does", "n't", "live", "in", "Zürich", "."],
            "starts": [0, 4, 8, 12, 17, 20, 26],
            "norms": ["ada", "does", "not", "live", "in", "zürich", "."],
            "tags": ["D", "A", "B", "B", "B", "D", "A"],
            "pos": ["", "", "", "", "", "", ""],
            "morphs": ["", "", "", "", "", "", ""],
            "lemmas": ["", "", "", "", "", "", ""],
            "heads": [0, 1, 2, 3, 4, 5, 6],
            "deps": ["", "", "", "", "", "", ""],
            "sents": [[0, 7]],
            "ents": [[2, 3, "PLACE"], [3, 5, "PLACE"], [5, 6, "PLACE"], [6, 7, "PLACE"]],
        }),
        json!({
            "tokens": [], "starts": [], "norms": [], "tags": [], "pos": [], "morphs": [], "lemmas": [], "heads": [],
            "deps": [], "sents": [], "ents": [],
        }),
    ];
    for (name, bytes) in files {
        desk.write(name, bytes);
        assert_eq!(desk.json(&format!("{PREDICT} {name}")), expected, "{name}");
    }
}

#[test]
fn a_line_on_standard_input_is_answered_before_the_next_is_sent() {
    let desk = Desk::new();
    let mut command = desk.command(&format!("{PREDICT} -"));
    let mut child = command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap();
    let mut answers = BufReader::new(child.stdout.take().unwrap()).lines();
    for _ in 0..2 {
        child.stdin.as_ref().unwrap().write_all(b"Ada doesn't live in Z\xc3\xbcrich.\n").unwrap();
        assert!(answers.next().unwrap().unwrap().starts_with("Ada/D does/A [n't/B PLACE]"));
    }
    let notes = String::from_utf8(child.wait_with_output().unwrap().stderr).unwrap();
    assert_eq!(notes, "");
}

#[test]
fn a_whole_pipeline_has_spacys_answer_under_every_key() {
    let cases = include_str!("../../../../models/spacy/tests/spacy/whole.jsonl");
    let case: Json = serde_json::from_str(cases.lines().nth(6).unwrap()).unwrap();
    let desk = Desk::new();
    desk.write("story.txt", case["text"].as_str().unwrap());
    let answer = desk.json(&format!("{WHOLE} story.txt --vector")).remove(0);
    let expected = case["expected"].as_object().unwrap();
    assert_eq!(answer.as_object().unwrap().len(), expected.len());
    for (key, expected) in expected.iter().filter(|(key, _)| !["cats", "vector"].contains(&key.as_str())) {
        assert_eq!(answer[key], *expected, "{key}");
    }
    for path in ["/cats/bad", "/vector/2"] {
        let number = |record: &Json| record.pointer(path).unwrap().as_f64().unwrap();
        assert!((number(&answer) - number(&case["expected"])).abs() < 1e-4, "{path}");
    }
    let score = expected["cats"]["bad"].as_f64().unwrap();
    assert!(desk.run(&format!("{WHOLE} story.txt")).ends_with(&format!("\tbad\t{score:.4}\n")));
}

#[test]
fn only_the_enabled_components_run() {
    let desk = Desk::new();
    desk.write("a.txt", "Ada doesn't live in Zürich.");
    for (names, expected) in
        [("tagger", "Ada/D does/A n't/B live/B in/B Zürich/D ./A\n"), ("", "Ada does n't live in Zürich .\n")]
    {
        assert_eq!(desk.run(&format!("{PREDICT} a.txt --enable={names}")), expected);
    }
    let cases = [
        (format!("{PREDICT} a.txt --enable tagger,parser"), "there is no component `parser`"),
        (format!("{PREDICT} a.txt --enable ner --json --vector"), "word vectors or runs `tok2vec`"),
        ("predict tests/fixtures/pets-v1 a.txt --enable ner".to_owned(), "not the folder of a spaCy pipeline"),
        ("predict tests/fixtures/pets-v1 a.txt --conllu".to_owned(), "are for spaCy pipelines"),
    ];
    for (line, expected) in cases {
        let message = desk.error(&line);
        assert!(message.contains(expected), "{message}");
    }
}

#[test]
fn conllu_numbers_the_texts() {
    let desk = Desk::new();
    desk.write("a.txt", "one. two\n\nthree\n");
    let output = desk.run(&format!("{PREDICT} a.txt --conllu --enable sentencizer"));
    let ids: Vec<&str> = output.lines().filter_map(|line| line.strip_prefix("# sent_id = ")).collect();
    assert_eq!(ids, ["1-1", "1-2", "3-1"]);
    assert!(output.ends_with("# text = three\n1\tthree\t_\t_\t_\t_\t_\t_\t_\t_\n\n"), "{output}");
}

#[test]
fn a_bad_line_is_named() {
    let (desk, long) = (Desk::new(), format!("fine\n{}", "a".repeat(1_000_001)));
    let cases: [(&str, &[u8], &str); 5] = [
        ("a.jsonl", b"{\"text\": \"fine\"}\n{\"body\": \"x\"}", "a.jsonl:2: missing field `text`"),
        ("b.jsonl", b"{\"text\": 3}", "b.jsonl:1: invalid type: integer `3`, expected a string at column 10"),
        ("c.jsonl", b"[\"text\"]", "c.jsonl:1: expected JSON Lines, with one object on each line"),
        ("d.txt", b"fine\nZ\xfcrich", "d.txt:2: this is not UTF-8 text"),
        ("e.txt", long.as_bytes(), "e.txt:2: the text has more than 1000000 characters"),
    ];
    for (name, bytes, expected) in cases {
        desk.write(name, bytes);
        let message = desk.error(&format!("{PREDICT} {name}"));
        assert!(message.contains(expected), "{message}");
    }
}
