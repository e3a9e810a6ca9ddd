//! Texts with their labels, and words with the tags of entities.

use sinew_data::text::{TextColumns, has_entity_tags, read_entities, read_records, read_training_records};
use sinew_data::{Column, Examples, Input, ReadOptions, Result, Source};

fn source_with(name: &str, text: &str, options: ReadOptions) -> Source {
    Source::from_reader(name, std::io::Cursor::new(text.to_owned()), options).unwrap()
}

fn source(name: &str, text: &str) -> Source {
    source_with(name, text, ReadOptions::default())
}

/// Each example as its input, `=` and its labels; or the error.
fn shown(examples: Result<Examples>) -> String {
    let examples = match examples.and_then(Examples::read_all) {
        Ok(examples) => examples,
        Err(error) => return error.to_string(),
    };
    let show = |example: &sinew_data::Example| {
        let input = match &example.input {
            Input::Text(text) => text.clone(),
            Input::Pair(texts) => texts.join(" & "),
            Input::Words(words) => words.join("_"),
            other => panic!("{other:?}"),
        };
        format!("{input}={}", example.classes().join(" "))
    };
    Vec::from_iter(examples.iter().map(show)).join(" / ")
}

fn trained(source: Source) -> String {
    shown(read_training_records(source, &TextColumns::default(), true).map(|(_, examples)| examples))
}

#[test]
fn texts_come_through_as_they_were_written() {
    let files = [
        ("a.csv", "text,label\n\"a, \"\"b\"\"\n\nc\",x\n# no comment,1\n", "a, \"b\"\n\nc=x / # no comment=1"),
        ("a.csv", "\u{feff}id;Label;Text;;\r\n1;x;a, b;;\r\n;;;;\r\n", "a, b=x"),
        ("a.csv", "\"text\", \"label\"\n\"a\", \"x\"\n6\" tall, y\n", "a=x / 6\" tall=y"),
        ("a.tsv", "text\tlabel\n\"a\" b\tx\n\"c\ty\nd\"\tz\n", "\"a\" b=x / \"c=y / d\"=z"),
        ("a.tsv", "label\ttext\nx\t\"a\nb\"\n", "a\nb=x"),
        ("a.txt", "sentence,label\na,x\n", "a=x"),
        ("a.csv", "sep=;\nReviews;\n\ntext;label\na;x\n", "a=x"),
        ("a.csv", "line,label\na,text\n", "a=text"),
        ("a.csv", "text,genre\na,x\n", "a=x"),
        ("a.csv", "label,text,text_pair\nx,a,b\n", "a & b=x"),
        (
            "a.jsonl",
            "{\"text\":\"a\",\"label\":1}\n{\"label\":true,\"text\":\"b\",\"text_pair\":\"c\"}",
            "a=1 / b & c=true",
        ),
    ];
    for (name, text, expected) in files {
        assert_eq!(trained(source(name, text)), expected);
    }
}

#[test]
fn a_row_that_could_be_misread_is_an_error_at_its_line() {
    let files = [
        ("text,label\na,x\nb, c,y\n", "a.csv:3: expected 2 cells, got 3"),
        ("text,label\n\"a,x\nb,y\n", "a.csv:2: a closing quote is missing"),
        ("text,label\n\"a,x\n\"b\",y\n", "a.csv:2: a cell in quotes goes on"),
        ("text,label\na, \n", "a.csv:2: the label is missing"),
        ("so good,x\nso bad,y\n", "a.csv:1: there is no column `text`"),
        ("id,text,stars\n1,a,5\n", "a.csv:1: no column is called `label`"),
        ("text,text_pair\na,b\n", "a.csv:1: no column is called `label`"),
        ("{\"text\":\"a\",\"label\":[1,2]}", "a.csv:1: expected one label"),
        ("{\"text\":\"a\",\"label\":1}\n{\"label\":1}", "a.csv:2: expected a string under `text`"),
    ];
    for (text, expected) in files {
        let error = trained(source("a.csv", text));
        assert!(error.starts_with(expected), "{error}");
    }
}

#[test]
fn later_files_have_the_trained_columns_or_the_usual_ones() {
    let mut options = ReadOptions::default();
    options.label = Some("stars".into());
    let asked = TextColumns::new(Some("review".into()), None);
    let (columns, _) = read_training_records(source_with("a.csv", "id,review,stars\n", options), &asked, true).unwrap();
    let later = |name, text, needs_label| shown(read_records(source(name, text), &columns, needs_label));
    assert_eq!(later("b.csv", "stars,label,review\n5,x,a\n", true), "a=5");
    assert_eq!(later("b.jsonl", "{\"text\":\"a\",\"label\":4}", true), "a=4");
    assert_eq!(later("pipe", "id,review\n1,a\n", false), "a=");
    assert_eq!(later("b.txt", "review, then decide\n\nb\n", false), "review, then decide= / = / b=");
}

#[test]
fn columns_go_by_position_only_if_the_header_is_settled() {
    const ROWS: &str = "spam\tWin, now\nham\tHello\n";
    let mut options = ReadOptions::default();
    options.label = Some(Column::Position(0));
    assert!(trained(source_with("a.tsv", ROWS, options.clone())).contains("could be a header or data"));
    options.header = Some(false);
    let (columns, examples) =
        read_training_records(source_with("a.tsv", ROWS, options), &TextColumns::default(), true).unwrap();
    assert_eq!(shown(Ok(examples)), "Win, now=spam / Hello=ham");
    assert_eq!(shown(read_records(source("b.tsv", ROWS), &columns, true)), "Win, now=spam / Hello=ham");
}

#[test]
fn entities_are_read_in_any_layout_and_scheme() {
    const EXPECTED: &str = "#_Ada_King_Bo=O B-PER I-PER B-PER / Rome=B-LOC";
    let files = [
        ("a.conll", "#\tO\nAda\tB-PER\nKing\tI-PER\nBo\tB-PER\n\n\n# sent_id = 2\nRome\tB-LOC"),
        ("a.txt", "# O\r\nAda  I-PER \r\nKing I-PER\r\nBo B-PER\r\n \r\nRome I-LOC\r\n"),
        ("a.tsv", "#\tO\nAda\tB-PER\nKing\tE-PER\nBo\tS-PER\n\nRome\tU-LOC\n"),
        ("a.iob2", "# text = x\n1\t#\tO\n2\tAda\tB-PER\n3\tKing\tI-PER\n4\tBo\tB-PER\n\n1\tRome\tB-LOC\n"),
        (
            "eng.train",
            "-DOCSTART- -X- -X- O\n\n# SYM I-NP O\nAda NNP I-NP I-PER\nKing NNP I-NP I-PER\nBo NNP I-NP B-PER\n\n\
             -DOCSTART- -X- -X- O\n\nRome NNP I-NP I-LOC\n",
        ),
    ];
    for (name, text) in files {
        let mut source = source(name, text);
        assert!(has_entity_tags(&mut source).unwrap());
        assert_eq!(shown(read_entities(source, None, true)), EXPECTED, "{name}");
    }
    let record = r#"{"words": ["Ada", "King"], "tags": ["I-PER", "I-PER"]}"#;
    assert_eq!(shown(read_entities(source("a.jsonl", record), None, true)), "Ada_King=B-PER I-PER");
    assert_eq!(shown(read_entities(source("a.conll", "Ada B-PER -\n"), Some(1), true)), "Ada=B-PER");
    assert!(!has_entity_tags(&mut source("a.conll", "Ada PROPN\nsat VERB\n")).unwrap());
}

#[test]
fn a_bad_line_of_entities_is_named() {
    let read = |name, text, needs_label| shown(read_entities(source(name, text), None, needs_label));
    assert!(read("a.conll", "a O\nb PER\n", true).starts_with("a.conll:2: expected a tag such as O"));
    assert!(read("a.conll", "a O\nb\n", true).starts_with("a.conll:2: expected 2 columns"));
    assert!(read("a.conll", "a\nb\n", true).starts_with("a.conll:1: expected a word and then its tag"));
    assert!(read("a.txt", "Ada B-PER\n", false).contains("--format text or conll"));
    assert_eq!(read("a.conll", "a\nb\n\nc\n", false), "a_b= / c=");
    assert_eq!(read("a.txt", "Ada sat.\n", false), "Ada sat.=");
}
