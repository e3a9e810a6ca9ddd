use std::io::Write;

use super::*;

fn file(name: &str, bytes: impl Into<Vec<u8>>) -> DataFile {
    DataFile { path: name.into(), bytes: bytes.into() }
}

/// The inputs and answers, written out for comparison.
fn spell(examples: Result<Examples>) -> String {
    let examples = match examples {
        Ok(examples) => examples,
        Err(error) => return error.to_string(),
    };
    let spelt = (0..examples.len()).map(|index| {
        let span = examples.span(index);
        let inputs = match &examples.inputs {
            Inputs::Sentences(sentences) => sentences.words[span.clone()].join(" "),
            Inputs::Rows(rows) => {
                let mut row = Vec::new();
                rows.append_row(index, &mut row);
                format!("{row:?}")
            }
        };
        match &examples.answers {
            Answers::Unread => inputs,
            Answers::Numbers(numbers) => format!("{inputs} {:?}", numbers[index]),
            Answers::Classes(labels) => {
                labels.ids[span].iter().fold(inputs, |line, &id| line + " " + &labels.names[id])
            }
        }
    });
    spelt.collect::<Vec<_>>().join(" | ")
}

fn table(text: impl Into<Vec<u8>>, options: &CsvOptions) -> String {
    spell(file("t.csv", text).first_rows(options, Wanted::Classes).map(|(examples, _)| examples))
}

#[test]
fn tables_as_people_save_them_read_like_the_clean_one() {
    let cases = [
        ("clean", "a,b,kind\n1.5,2,cat\n-3,4e1,dog\n"),
        ("no header or last newline", "1.5,2,cat\n-3,4e1,dog"),
        ("windows", "\u{feff}a,b,kind\r\n1.5,2,cat\r\n-3,4e1,dog\r\n"),
        ("semicolons", "a;b;kind\n1.5;2;cat\n-3;4e1;dog\n"),
        ("decimal commas", "1,5;2;cat\n-3;40,0;dog\n"),
        ("true minus sign", "1,5;2;cat\n−30E−1;40,0;dog\n"),
        ("old macintosh", "a,b,kind\r1.5,2,cat\r-3,40,dog\r"),
        ("tabs", "a\tb\tkind\n1.5\t2\tcat\n-3\t4e1\tdog\n"),
        ("blank rows", "\n,,\na,b,kind\n\n1.5,2,cat\n , ,\n-3,4e1,dog\n\n"),
        ("quotes", "\"a, first\",\"b\",\"kind\"\n\"1.5\",\"2\",\"cat\"\n-3,40,\"dog\"\n"),
        ("padding", " a , b , kind\n 1.5 , 2, \"cat\" \n-3 ,\t40, dog\n"),
        ("titles", "Pets\nexported today,,\n\na,b,kind\n1.5,2,cat\n-3,40,dog\n"),
        ("title with a comma", "Pets, all kinds\na,b,kind\n1.5,2,cat\n-3,40,dog\n"),
        ("empty columns at the end", "a,b,kind,,\n1.5,2,cat,,\n-3,40,dog,,\n"),
        ("excel's delimiter line", "sep=;\na;b;kind\n1.5;2;cat\n-3;40;dog\n"),
    ];
    for (name, text) in cases {
        assert_eq!(table(text, &CsvOptions::default()), "[1.5, 2.0] cat | [-3.0, 40.0] dog", "{name}");
    }
    assert_eq!(table("1;7\n2;7.0\n3;7,00\n4;7.5", &CsvOptions::default()), "[1.0] 7 | [2.0] 7 | [3.0] 7 | [4.0] 7.5");
}

#[test]
fn bad_tables_name_the_line_and_the_cause() {
    let cases: [(&[u8], &str); 19] = [
        (b"", "t.csv: there are no rows"),
        (b"1,2,a\n\n\r\n3,x,b", "t.csv:4: column 2: expected a number, got \"x\""),
        (b"p,q,r\n1,,a\n1,2,a", "t.csv:2: column \"q\": expected a number, but the cell is empty"),
        (b"1,2,a\n1,NaN,a", "t.csv:2: column 2: expected a finite number"),
        (b"1,2,a\n1,2,a\n1,2", "t.csv:3: expected 3 cells, got 2"),
        (b"1,2,a\n1,2,a\n1,2,3,a", "t.csv:3: expected 3 cells, got 4"),
        (b"1,2,\"a\n1,2,b\n", "t.csv:1: column 3: the label runs over several lines"),
        (b"1,x,a\n1,2,a", "t.csv:1: this row could be a header or data"),
        (b"0,1,2,3,4\n5,5,5,5,1", "t.csv:1: this row could be a header or data"),
        (b"1,234;a\n5;b", "t.csv:1: the comma in 1,234 could mark decimals or thousands"),
        (b"1,5;a\n1.234;b", "t.csv:1: 1,5 has a comma, but 1.234 on line 2 has a point"),
        (b"1.234,5;a;6,5\n2.345,6;b;7,5", "t.csv:1: column 1: cannot read 1.234,5; write numbers with"),
        (b"p,q,r\n1,2,3,a\n2,2,3,b", "t.csv:2: expected 3 cells, got 4"),
        (b"NaN,NaN,a\n1,2,b", "t.csv:1: column 1: expected a finite number"),
        (b",p,r\n0,1,a", "t.csv: column 1 has no name"),
        (b"p,q,r\nx,1,a", "t.csv:2: column \"p\": expected a number, got \"x\"; if the column is not an input, list"),
        (b"PK\x03\x04\xff", "t.csv: this is a zip archive or a workbook"),
        (b"\x89PNG", "t.csv: this is an image"),
        (b"1,a\n2,caf\xe9", "t.csv:2: this is not UTF-8 text"),
    ];
    for (text, expected) in cases {
        let got = table(text, &CsvOptions::default());
        assert!(got.starts_with(expected), "expected {expected}, got {got}");
    }
}

#[test]
fn later_tables_are_matched_by_name_or_position() {
    let options = CsvOptions { label: Some(Column::Name("y".into())), ignore: vec![Column::Position(0)], header: None };
    let (examples, columns) = file("t.csv", "id,a,y,b\nfirst,1,0.5,2").first_rows(&options, Wanted::Numbers).unwrap();
    assert_eq!(spell(Ok(examples)), "[1.0, 2.0] 0.5");
    let cases = [
        ("B,note,a\n2,hello,1", Wanted::Nothing, "[1.0, 2.0]"),
        ("y,b,a\n3,2,1", Wanted::Numbers, "[1.0, 2.0] 3.0"),
        ("x,1,3,2", Wanted::Numbers, "[1.0, 2.0] 3.0"),
        ("x,1,,2", Wanted::Nothing, "[1.0, 2.0]"),
        ("x,1,2", Wanted::Nothing, "[1.0, 2.0]"),
        ("1,2", Wanted::Nothing, "[1.0, 2.0]"),
        ("1,2", Wanted::Numbers, "u.csv: expected 4 columns with the label, got 2"),
        ("a,bb\n1,2", Wanted::Nothing, "u.csv: the header has no column `b`; did you mean `bb`?"),
    ];
    for (text, wanted, expected) in cases {
        assert_eq!(spell(file("u.csv", text).rows(&columns, wanted)), expected, "{text}");
    }
}

fn idx(code: u8, shape: &[u32], data: &[u8]) -> Vec<u8> {
    let sizes = shape.iter().flat_map(|size| size.to_be_bytes());
    [0, 0, code, shape.len() as u8].into_iter().chain(sizes).chain(data.iter().copied()).collect()
}

#[test]
fn idx_images_find_their_labels_zipped_or_not() {
    let folder = tempfile::tempdir().unwrap();
    let images = folder.path().join("t-images-idx3-ubyte.gz");
    let mut zipped = flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::fast());
    zipped.write_all(&idx(8, &[2, 1, 2], &[0, 255, 3, 4])).unwrap();
    let zipped = zipped.finish().unwrap();
    std::fs::write(&images, &zipped).unwrap();
    let read = || spell(DataFile::open(&images).and_then(|file| file.rows(&Columns::label_last(2), Wanted::Classes)));
    assert!(read().ends_with("its labels must be beside it, as t-labels-idx1-ubyte.gz or t-labels-idx1-ubyte"));

    let labels = folder.path().join("t-labels-idx1-ubyte");
    std::fs::write(&labels, idx(8, &[3], &[7, 1, 1])).unwrap();
    assert!(read().ends_with("expected a label for each of 2 images, got 3"));
    std::fs::write(&labels, idx(0x0b, &[2], &[0, 7, 1, 0])).unwrap();
    assert_eq!(read(), "[0.0, 255.0] 7 | [3.0, 4.0] 256");
    std::fs::write(&images, &zipped[..zipped.len() - 9]).unwrap();
    assert!(read().contains("cannot unzip"));
}

#[test]
fn bad_idx_is_refused_before_anything_is_allocated() {
    let cases = [
        (vec![0, 0, 8], "the IDX header is cut short"),
        (idx(7, &[1, 1], &[0]), "unknown IDX type 0x07"),
        (idx(8, &[2, 2], &[0; 3]), "the declared shape [2, 2] needs 4 bytes, got 3"),
        (idx(8, &[u32::MAX; 3], &[]), "is past the limit of 1 GiB"),
        (idx(8, &[2, 2], &[0; 5]), "the declared shape [2, 2] needs 4 bytes, got more"),
        (idx(8, &[0, 1 << 30], &[]), "is past the limit of 1048576 values in an item"),
        (idx(8, &[u32::MAX, 0], &[]), "leaves each item empty"),
        (idx(8, &[1], &[0]), "name the images file"),
        (idx(0x0d, &[1, 1], &f32::NAN.to_be_bytes()), "item 1: expected a finite number, got NaN"),
    ];
    for (bytes, expected) in cases {
        let got = spell(file("i", bytes).rows(&Columns::label_last(1), Wanted::Nothing));
        assert!(got.ends_with(expected), "expected {expected}, got {got}");
    }
}

#[test]
fn sentences_come_from_conllu_or_text() {
    let word = |id: &str, form: &str, tag: &str| format!("{id}\t{form}\t_\t{tag}\tXX\t_\t_\t_\t_\t_\n");
    let first =
        [word("1-2", "I'm", "_"), word("1", "I", "PRON"), word("2", "'m", "AUX"), word("2.1", "is", "_")].concat();
    let clean = format!("# text = I'm\n{first}\n{}", word("1", "#", "SYM"));
    let cases = [
        (clean.clone(), Some(TagColumn::Upos), "I 'm PRON AUX | # SYM"),
        (format!("\u{feff}{}\r\n \r\n", clean.replace('\n', "\r\n")), Some(TagColumn::Upos), "I 'm PRON AUX | # SYM"),
        (clean.clone(), Some(TagColumn::Xpos), "I 'm XX XX | # XX"),
        (clean, None, "I 'm | #"),
        ("\u{feff}I  'm \r\n\r\n#".into(), None, "I 'm | #"),
        ("I 'm".into(), Some(TagColumn::Upos), "s: expected CoNLL-U, which has the right tag for each word"),
        (word("1", "a", "_"), Some(TagColumn::Upos), "s:1: the word \"a\" has no UPOS tag"),
        (word("1", "a", "X") + "2 b", None, "s:2: expected 10 fields with tabs between them, got 1"),
        (word("1", "a", "X") + &word("3", "b", "X"), None, "s:2: expected word number 2, got \"3\""),
    ];
    for (text, tags, expected) in cases {
        assert_eq!(spell(file("s", &*text).sentences(tags)), expected, "{text}");
    }
}

#[test]
fn labels_sort_by_value_and_then_as_text() {
    let mut labels = ["b", "10", "9", "a", "9", "-1"].map(String::from).to_vec();
    sort_labels(&mut labels);
    assert_eq!(labels, ["-1", "9", "10", "a", "b"]);
}

#[test]
fn labels_that_people_would_take_for_one_are_found() {
    let alike =
        [["cat", "CAT"], ["cat", "cat."], ["é", "e\u{301}"], ["a", "ａ"], ["a", "a\0"]].map(|pair| (pair, true));
    for (pair, expected) in alike.into_iter().chain([(["PRP", "PRP$"], false), (["1", "-1"], false)]) {
        assert_eq!(look_alikes(&pair.map(String::from)), expected.then_some(pair));
    }
}

#[test]
fn the_number_of_classes_has_a_limit() {
    let mut labels = Labels::default();
    let refused = (0..2 << 20).find(|number| labels.push(&number.to_string()).is_err());
    assert_eq!(refused, Some(1 << 20));
}
