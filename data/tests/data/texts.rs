use sinew_data::text::{TagColumn, read_sentences, read_texts};

use crate::{assert_has, source, spell, utf16};

fn word(id: &str, form: &str, tag: &str) -> String {
    format!("{id}\t{form}\t_\t{tag}\tXX\t_\t_\t_\t_\t_\n")
}

#[test]
fn sentences_come_from_conllu_records_or_text() {
    let first = [("1-2", "I'm", "_"), ("1", "I", "PRON"), ("2", "'m", "AUX"), ("2.1", "is", "_")];
    let first = first.map(|(id, form, tag)| word(id, form, tag)).concat();
    let clean = format!("# text = I'm\n{first}\n{}", word("1", "#", "SYM"));
    let records = "{\"words\": [\"I\", \"'m\"], \"tags\": [\"PRON\", \"AUX\"]}\n{\"text\": \"#\", \"tags\": [\"SYM\"]}";
    let upos = Some(TagColumn::Upos);
    let cases = [
        (clean.clone(), upos, "I 'm PRON AUX | # SYM"),
        (format!("\u{feff}{}\r\n \r\n", clean.replace('\n', "\r\n")), upos, "I 'm PRON AUX | # SYM"),
        (clean.replace('\n', "\r"), upos, "I 'm PRON AUX | # SYM"),
        (records.into(), upos, "I 'm PRON AUX | # SYM"),
        (clean.clone(), Some(TagColumn::Xpos), "I 'm XX XX | # XX"),
        (clean, None, "I 'm | #"),
        (records.into(), None, "I 'm | #"),
        ("\u{feff}I  'm \r\n\r\n#".into(), None, "I 'm | #"),
        ("{sighs} ok".into(), None, "{sighs} ok"),
        ("I 'm".into(), upos, "s: expected CoNLL-U or JSON Lines, with the right tag for each word"),
        (word("1", "a", "_"), upos, "s:1: the word \"a\" has no UPOS tag"),
        (word("1", "a", "X") + "2 b", None, "s:2: expected 10 fields with tabs between them, got 1"),
        (word("1", "a", "X") + &word("3", "b", "X"), None, "s:2: expected word number 2, got \"3\""),
        ("{\"words\": [\"a\"], \"tags\": []}".into(), upos, "s:1: expected `tags`: a text for each of 1 words"),
        ("{\"body\": \"a\"}".into(), None, "s:1: a record of JSON Lines needs `words` or a `text`"),
    ];
    for (text, tags, expected) in cases {
        assert_eq!(spell(source("s", &*text, "").and_then(|source| read_sentences(source, tags))), expected, "{text}");
    }
}

fn texts(name: &str, bytes: impl Into<Vec<u8>>, settings: &str) -> String {
    spell(source(name, bytes, settings).and_then(read_texts))
}

#[test]
fn records_are_never_read_as_text_unasked() {
    let records = "{\"id\": 1, \"text\": \"Hi.\"}\n\n{\"text\": \"\"}\n";
    for name in ["standard input", "a.ndjson", "a.JSONL", "a.json", "a.txt"] {
        assert_eq!(texts(name, records, ""), "\"Hi.\" | \"\"", "{name}");
    }
    assert_eq!(texts("a", "{\"text\": 1}", "format=text"), r#""{\"text\": 1}""#);
    assert_has(&texts("a", format!("// export\n{records}"), ""), &["a:2: this line is like JSON Lines", "--format"]);
    assert_has(&texts("a", "[{\"text\": \"Hi.\"}]", ""), &["a:1: expected JSON Lines", "--format"]);
    assert_has(&texts("a", "[\"Hi\", \"you\"]", ""), &["a:1: expected JSON Lines"]);
    assert_has(&texts("a.csv", "text\nHi.", ""), &["this is CSV, but the model takes texts", "--format"]);
    assert_has(&texts("a", word("1", "Hi", "INTJ"), ""), &["this is CoNLL-U, but the model takes texts"]);
}

#[test]
fn every_line_is_a_text_in_any_encoding() {
    let expected = "\"Zürich\" | \"\" | \"a b\"";
    assert_eq!(texts("a", "Zürich\r\n\na b", ""), expected);
    assert_eq!(texts("a", utf16("\u{feff}Zürich\r\n\r\na b\r\n", u16::to_le_bytes), ""), expected);
    assert_eq!(texts("a", b"Z\xfcrich\r\ra b\r", "encoding=latin1"), expected);
}
