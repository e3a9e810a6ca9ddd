//! Data files.

use std::io::{Cursor, Read};

use sinew_data::text::{TagColumn, read_sentences, read_texts};
use sinew_data::{Classes, Decimal, Example, Examples, Input, ReadOptions, Result, Source, table};

use super::{Target, pick};
use crate::scratch;
use crate::seeds::{Seeds, picking, texts};

pub(super) const CSV: Target = Target { name: "csv", seeds: tables, run: csv };
pub(super) const CONLLU: Target = Target { name: "conllu", seeds: sentences, run: conllu };
pub(super) const IDX: Target = Target { name: "idx", seeds: arrays, run: idx };

fn source(name: &str, bytes: &[u8], options: ReadOptions) -> Result<Source> {
    Source::from_reader(name, Cursor::new(bytes.to_vec()), options)
}

/// Every example has its label if that is needed, and every number is finite.
fn check(examples: Examples, needs_label: bool) -> Result<Vec<Example>> {
    let examples = examples.read_all()?;
    check_all(&examples, needs_label);
    Ok(examples)
}

fn check_all(examples: &[Example], needs_label: bool) {
    for example in examples {
        assert_eq!(example.label.is_some(), needs_label);
        assert!(example.number().is_none_or(f64::is_finite));
        match &example.input {
            Input::Row(values) => assert!(values.iter().all(|value| value.is_finite())),
            Input::Words(words) if needs_label => assert_eq!(example.classes().len(), words.len()),
            _ => {}
        }
    }
}

/// The first byte picks the settings. A zero byte parts the training data from a later file for the same model.
fn csv(input: &[u8]) -> Result<()> {
    let (choice, input) = pick(input, 162);
    let column = |kind: usize| [None, Some("0"), Some("kind")][kind % 3].map(Into::into);
    let mut options = ReadOptions::default();
    options.header = [None, Some(true), Some(false)][choice % 3];
    options.label = column(choice / 3);
    options.ignore = Vec::from_iter(column(choice / 9));
    options.decimal = [None, Some(Decimal::Comma), Some(Decimal::Point)][choice / 54];
    let target = |classes| if choice / 27 % 2 == 0 { table::Target::Class(classes) } else { table::Target::Number };
    let (first, later) = super::halves(input);
    let none = Classes::default();
    let (mut columns, examples) = table::read_training(source("a.csv", first, options.clone())?, target(&none))?;
    check_all(&examples, true);
    columns.fit(&examples);
    let classes = Classes::of(&examples);
    for (options, needs_label) in [(ReadOptions::default(), true), (ReadOptions::default(), false), (options, false)] {
        let rows = table::read(source("b.csv", later, options)?, &columns, target(&classes), needs_label);
        let encoder = columns.encoder();
        for row in rows.and_then(|rows| check(rows, needs_label)).unwrap_or_default() {
            assert!(
                encoder.encode(&row.input).is_ok_and(|values| values.len() == encoder.width()) || examples.is_empty()
            );
        }
    }
    Ok(())
}

fn tables() -> Seeds {
    let tables = texts(&[
        "grams,kind,age\n4000,cat,1.5\n9000,\"dog, big\",3\n\0AGE,grams\n1,2\n",
        "\u{feff}Pets;;\r\n\r\ngrams;age;kind;\r\n 4000 ;1,5;cat;\r\n9,125; \"2\" ;3.0;\r\n\x001;2\n",
        "id,town,seen,paid,y\n1,Oslo,2024-03-01 12:30Z,yes,a\n2,Oslo,31/1/24,,b\n\0Rome,?,no\n",
        "# vet\n1.5  2 a\n3 4.250 b\n\x007,5\n",
        "{\"a\": 1, \"y\": true}\n{\"y\": 0, \"a\": \"2\"}\n\0{\"a\": 3}\n",
        "0\t1\t2\t3\n1e3\t-2\t.5\t1\n\x001|2|3|4\n",
    ]);
    tables.iter().flat_map(|table| [0, 1, 6, 14, 27].map(|choice| picking(choice, table))).collect()
}

/// CoNLL-U by its name or its content, and the plain text and JSON Lines that are read in its place.
fn conllu(input: &[u8]) -> Result<()> {
    let (choice, input) = pick(input, 3);
    let open = || source(["a.conllu", "a.txt", "a.jsonl"][choice], input, ReadOptions::default());
    let _ = read_texts(open()?).and_then(|texts| check(texts, false));
    for tags in [None, Some(TagColumn::Upos), Some(TagColumn::Xpos)] {
        let _ = read_sentences(open()?, tags).and_then(|sentences| check(sentences, tags.is_some()));
    }
    Ok(())
}

fn sentences() -> Seeds {
    let word = |id: &str, word: &str| format!("{id}\t{word}\t_\tVERB\tVB\t_\t0\troot\t_\t_\n");
    let tagged =
        ["\u{feff}# text\n", &word("1-2", "don't"), &word("1", "do"), &word("1.1", "_"), "\r\n", &word("1", "é")];
    let plain = texts(&[&tagged.concat(), "We walk\r\n\nhome .\n", "{\"text\": \"a\\nb\", \"id\": [1]}\n"]);
    plain.iter().flat_map(|text| (0..3).map(|choice| picking(choice, text))).collect()
}

/// The first byte is the length of the labels file, and the images file comes after that.
fn idx(input: &[u8]) -> Result<()> {
    let (length, input) = pick(input, 256);
    let (labels, images) = input.split_at(length.min(input.len()));
    scratch("labels-idx1", labels);
    if !images.starts_with(&[0, 0]) && !images.starts_with(&[0x1f, 0x8b]) {
        return Ok(());
    }
    let source = Source::open(scratch("images-idx3", images), ReadOptions::default())?;
    let none = Classes::default();
    let target = if input.len() % 2 == 0 { table::Target::Class(&none) } else { table::Target::Number };
    check_all(&table::read_training(source, target)?.1, true);
    Ok(())
}

fn arrays() -> Seeds {
    let array = |code: u8, width: usize, shape: &[u32]| {
        let values = vec![1; width * shape.iter().product::<u32>() as usize];
        [vec![0, 0, code, shape.len() as u8], shape.iter().flat_map(|size| size.to_be_bytes()).collect(), values]
            .concat()
    };
    let seeds = |(code, width)| {
        let (labels, images, mut zipped) = (array(code, width, &[2]), array(code, width, &[2, 2, 3]), Vec::new());
        flate2::read::GzEncoder::new(&images[..], flate2::Compression::fast()).read_to_end(&mut zipped).unwrap();
        [images, zipped].map(|images| picking(labels.len(), &[&labels[..], &images].concat()))
    };
    [(8, 1), (9, 1), (11, 2), (12, 4), (13, 4), (14, 8)].into_iter().flat_map(seeds).collect()
}
