//! `sinew predict` with a spaCy pipeline.

use std::io::{BufRead, BufReader, Write};
use std::process::Stdio;

use flate2::{Compression, write::GzEncoder};
use serde_json::json;

use crate::Desk;

const PREDICT: &str = "predict tests/../../../models/spacy/tests/spacy/tiny";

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
            "ents": [[2, 3, "PLACE"], [3, 5, "PLACE"], [5, 6, "PLACE"], [6, 7, "PLACE"]],
        }),
        json!({"tokens": [], "starts": [], "norms": [], "tags": [], "ents": []}),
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
    assert_eq!(notes, "note: these components are not run: sentencizer\n");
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
