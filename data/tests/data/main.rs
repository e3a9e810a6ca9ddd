//! Reads files as people save them.
#![cfg(all(feature = "tables", feature = "text"))]

#[cfg(feature = "audio")]
mod audio;
mod classes;
mod columns;
mod idx;
mod labelled_texts;
mod later_tables;
mod tables;
mod texts;

use std::io::Cursor;

use sinew_data::{Example, Examples, Input, Label, ReadOptions, Result, Source};

/// `settings` are words such as `header=true`.
fn source(name: &str, bytes: impl Into<Vec<u8>>, settings: &str) -> Result<Source> {
    let mut options = ReadOptions::default();
    for setting in settings.split_whitespace() {
        match setting.split_once('=').unwrap_or((setting, "")) {
            ("format", value) => options.format = Some(value.parse()?),
            ("encoding", value) => options.encoding = Some(value.parse()?),
            ("decimal", value) => options.decimal = Some(value.parse()?),
            ("header", value) => options.header = Some(value == "true"),
            ("label", value) => options.label = Some(value.into()),
            ("ignore", value) => options.ignore.push(value.into()),
            ("categories", value) => options.categories.push(value.into()),
            ("numbers", value) => options.numbers.push(value.into()),
            ("missing", value) => options.missing.push(value.into()),
            ("day-first", _) => options.day_first = Some(true),
            ("no-label", _) => options.no_label = true,
            _ => panic!("unknown setting {setting}"),
        }
    }
    Source::from_reader(name, Cursor::new(bytes.into()), options)
}

/// The inputs and labels, or the error, written out for comparison.
fn spell(examples: Result<Examples>) -> String {
    spell_all(examples.and_then(Examples::read_all))
}

fn spell_all(examples: Result<Vec<Example>>) -> String {
    let examples = match examples {
        Ok(examples) => examples,
        Err(error) => return error.to_string(),
    };
    let spelt = examples.iter().map(|example| {
        let input = match &example.input {
            Input::Row(row) => format!("{row:?}"),
            Input::Cells(cells) => format!("{cells:?}"),
            Input::Bytes(bytes) => format!("{bytes:?}"),
            Input::Words(words) => words.join(" "),
            Input::Text(text) => format!("{text:?}"),
            other => panic!("no reader gives {other:?}"),
        };
        match &example.label {
            None => input,
            Some(Label::Number(number)) => format!("{input} {number:?}"),
            Some(_) => format!("{input} {}", example.classes().join(" ")),
        }
    });
    spelt.collect::<Vec<_>>().join(" | ")
}

#[track_caller]
fn assert_has(got: &str, words: &[&str]) {
    assert!(words.iter().all(|words| got.contains(words)), "expected {words:?} in: {got:.400}");
}

fn utf16(text: &str, to_bytes: fn(u16) -> [u8; 2]) -> Vec<u8> {
    text.encode_utf16().flat_map(to_bytes).collect()
}
