//! The command line's data files.

use std::io::Read;

use sinew_registry::Result;

use super::{Target, pick};
use crate::data::{Answers, Column, CsvOptions, DataFile, Examples, TagColumn, Texts, Wanted};
use crate::scratch;
use crate::seeds::{Seeds, picking, texts};

pub(super) const CSV: Target = Target { name: "csv", seeds: tables, run: csv };
pub(super) const CONLLU: Target = Target { name: "conllu", seeds: sentences, run: conllu };
pub(super) const IDX: Target = Target { name: "idx", seeds: arrays, run: idx };

const WANTED: [Wanted; 3] = [Wanted::Classes, Wanted::Numbers, Wanted::Nothing];

/// Every example has its answers, and can be read to its end.
fn check(examples: &Examples) {
    let answered = examples.len().checked_sub(1).map_or(0, |last| examples.span(last).end);
    match &examples.answers {
        Answers::Unread => {}
        Answers::Classes(labels) => assert_eq!(labels.ids.len(), answered),
        Answers::Numbers(numbers) => assert_eq!(numbers.iter().filter(|number| number.is_finite()).count(), answered),
    }
    examples.fingerprint(&Vec::from_iter(0..examples.len()));
}

/// The first byte picks the settings. A zero byte parts the training data from a later file for the same model.
fn csv(input: &[u8]) -> Result<()> {
    let (choice, input) = pick(input, 81);
    let column =
        |kind: usize| [None, Some(Column::Position(0)), Some(Column::Name("kind".into()))].into_iter().nth(kind % 3)?;
    let header = [None, Some(true), Some(false)][choice % 3];
    let options = CsvOptions { header, label: column(choice / 3), ignore: Vec::from_iter(column(choice / 9)) };
    let (first, later) = super::halves(input);
    let (examples, columns) = DataFile::open(&scratch("a.csv", first))?.first_rows(&options, WANTED[choice / 27])?;
    check(&examples);
    let later = DataFile::open(&scratch("b.csv", later))?;
    WANTED.iter().flat_map(|&wanted| later.rows(&columns, wanted)).for_each(|examples| check(&examples));
    Ok(())
}

fn tables() -> Seeds {
    let tables = texts(&[
        "grams,kind,age\n4000,cat,1.5\n9000,\"dog, big\",3\n\0AGE,grams\n1,2\n",
        "\u{feff}Pets;;\r\n\r\ngrams;age;kind;\r\n 4000 ;1,5;cat;\r\n9,125; \"2\" ;3.0;\r\n\x001;2\n",
        "0\t1\t2\t3\n1e3\t-2\t.5\t1\n\x001|2|3|4\n",
    ]);
    tables.iter().flat_map(|table| [0, 1, 6, 14, 27].map(|choice| picking(choice, table))).collect()
}

/// CoNLL-U by its name or its content, and the plain text and JSON Lines that are read in its place.
fn conllu(input: &[u8]) -> Result<()> {
    let (choice, input) = pick(input, 3);
    let path = scratch(["a.conllu", "a.txt", "a.jsonl"][choice], input);
    if choice > 0 {
        let mut texts = Texts::open(&path)?;
        while texts.read_some(&mut Vec::new()).unwrap_or(false) {}
    }
    let file = DataFile::open(&path)?;
    let tags = [None, Some(TagColumn::Upos), Some(TagColumn::Xpos)];
    tags.into_iter().flat_map(|tags| file.sentences(tags)).for_each(|examples| check(&examples));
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
    let file = DataFile::open(&scratch("images-idx3", images))?;
    if !images.starts_with(&[0, 0]) && !images.starts_with(&[0x1f, 0x8b]) {
        return Ok(());
    }
    check(&file.first_rows(&CsvOptions::default(), WANTED[input.len() % 3])?.0);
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
