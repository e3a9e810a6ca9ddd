//! Tables for a model that is trained already.

use std::io::{self, Read};

use sinew_data::table::{self, Columns, Target};
use sinew_data::{Classes, ReadOptions, Source};

use crate::{assert_has, source, spell};

struct Model {
    columns: Columns,
    /// There are none in regression.
    classes: Classes,
}

impl Model {
    fn trained(text: &str, settings: &str, target: Target) -> Self {
        let (mut columns, examples) = table::read_training(source("t", text, settings).unwrap(), target).unwrap();
        columns.fit(&examples);
        Self { columns, classes: Classes::of(&examples) }
    }

    fn classifier(text: &str) -> Self {
        Self::trained(text, "", Target::Class(&Classes::default()))
    }

    fn read(&self, text: &str, settings: &str, needs_label: bool) -> String {
        let target = if self.classes.is_empty() { Target::Number } else { Target::Class(&self.classes) };
        spell(source("u", text, settings).and_then(|source| table::read(source, &self.columns, target, needs_label)))
    }

    fn predict(&self, text: &str, settings: &str) -> String {
        self.read(text, settings, false)
    }
}

#[test]
fn notes_beside_a_named_label_are_left_out_though_training_had_no_header() {
    let model = Model::classifier("1,20,cat\n3,40,dog");
    for text in ["a,b,label,note\n1,20,cat,checked", "name,a,b,label\nTom,1,20,cat"] {
        assert_eq!(model.read(text, "", true), "[1.0, 20.0] cat");
    }
    // A third number could be either input.
    assert_has(&model.predict("a,b,label,c\n1,20,cat,2", ""), &["expected 3 columns", "--ignore"]);
}

#[test]
fn columns_are_matched_by_name_or_position() {
    let model = Model::trained("id,a,y,b\nfirst,1,3,2", "ignore=0", Target::Number);
    let cases = [
        ("B,note,a\n2,hello,1", false, "[1.0, 2.0]"),
        ("{\"b\": 2, \"note\": [], \"a\": 1}", false, "[1.0, 2.0]"),
        ("y,b,a\n3,2,1", true, "[1.0, 2.0] 3.0"),
        ("x,1,3,2", true, "[1.0, 2.0] 3.0"),
        ("x,1,,2", false, "[1.0, 2.0]"),
        ("x,1,2", false, "[1.0, 2.0]"),
        ("1,2", false, "[1.0, 2.0]"),
        ("", false, ""),
        ("1,2", true, "u: expected 4 columns with the label, got 2"),
        ("a,bb\n1,2", false, "u: there is no column `b`; expected one of `a`, `bb`"),
        ("a,note,b,other\n1,x,2,5\n1,2,5", false, "u:3: expected 4 cells, got 3"),
    ];
    for (text, needs_label, expected) in cases {
        assert_eq!(model.read(text, "", needs_label), expected, "{text}");
    }
    assert_eq!(model.read("a,b,truth\n1,2,3", "label=truth", true), "[1.0, 2.0] 3.0");
}

const FLOWERS: &str = "50,30,0\n60,20,1\n70,40,2\n55,25,0";

#[test]
fn an_extra_column_is_not_taken_for_the_label() {
    let model = Model::classifier(FLOWERS);
    assert_eq!(model.predict("52,31,0\n61,22,?\n66,33,", ""), "[52.0, 31.0] | [61.0, 22.0] | [66.0, 33.0]");
    let numbered = "7,52,31\n8,61,22";
    assert_has(&model.predict(numbered, ""), &["with their label, or", "\"31\" in line 1", "--label 2", "--ignore"]);
    assert_eq!(model.predict(numbered, "ignore=0"), "[52.0, 31.0] | [61.0, 22.0]");
    assert_eq!(model.predict(numbered, "label=-1"), "[7.0, 52.0] | [8.0, 61.0]");
}

#[test]
fn shifted_columns_show_by_their_ranges() {
    // The last input has the same values as the labels, so only the other's range tells.
    let classifier = Model::classifier("50,0,0\n60,1,1\n70,1,0");
    assert_has(&classifier.predict("7,52,1\n8,61,0", ""), &["or the inputs in columns 2 to 3", "--label 2"]);
    assert_has(&classifier.read("1,52,1\n0,61,0", "", true), &["or the inputs in columns 2 to 3"]);
    assert_eq!(classifier.read("1,52,1\n0,61,0", "label=0", true), "[52.0, 1.0] 1 | [61.0, 0.0] 0");

    let regression = Model::trained(FLOWERS, "", Target::Number);
    assert_has(&regression.predict("7,52,31\n8,61,22", ""), &["or the inputs in columns 2 to 3"]);
    assert_eq!(regression.predict("520,310,1.5", ""), "[520.0, 310.0]");
}

#[test]
fn an_id_shows_by_its_counting() {
    let model = Model::trained(FLOWERS, "", Target::Number);
    let numbered = "51,30,0\n52,20,1\n53,40,2\n54,25,0";
    assert_has(&model.predict(numbered, ""), &["behind an id, since column 1 numbers the rows", "--ignore 0"]);
    assert_has(&model.predict("id,a,b\n52,30,1", ""), &["behind an id"]);
}

#[test]
fn later_times_are_not_taken_for_shifted_columns() {
    let rows =
        |times: std::ops::Range<u32>| String::from_iter(times.map(|t| format!("{t},{}\n", f64::from(t) / 2.0 + 0.25)));
    let model = Model::trained(&rows(0..100), "", Target::Number);
    for later in [120..121, 100..130, 400..430] {
        assert_eq!(model.read(&rows(later.clone()), "", true).split('|').count(), later.len());
    }
}

#[test]
fn the_training_data_helps_to_tell_a_header() {
    let model = Model::classifier("50,30,Y\n60,20,N\n55,40,N");
    assert_eq!(model.predict("59,25,Y\n51,35,N", ""), "[59.0, 25.0] | [51.0, 35.0]");
    assert_has(&model.predict("400,450\n51,35", ""), &["could be a header or data"]);
    assert_eq!(Model::classifier("0,0,a\n1,4,b\n0,2,a").predict("0,1\n1,3\n0,4", "").split('|').count(), 3);
}

#[test]
fn swapped_columns_show_by_their_ranges() {
    let model = Model::classifier(FLOWERS);
    assert_has(&model.predict("31,52\n22,61", ""), &["column 1 and column 2 have the values of other", "--no-label"]);
    assert_eq!(model.predict("31,52", "no-label"), "[31.0, 52.0]");
}

#[test]
fn the_label_is_not_taken_for_the_last_input() {
    let model = Model::classifier(FLOWERS);
    let short = "31,0\n22,1\n38,2";
    assert_has(&model.predict(short, ""), &["could be the 2 inputs, or lack one of them", "column 2", "--no-label"]);
    assert_eq!(model.predict(short, "no-label"), "[31.0, 0.0] | [22.0, 1.0] | [38.0, 2.0]");
    assert_eq!(model.predict("52,31\n61,2", ""), "[52.0, 31.0] | [61.0, 2.0]");

    let regression = Model::trained(FLOWERS, "", Target::Number);
    assert_has(&regression.predict(&"31,0.5\n22,1.5\n".repeat(5), ""), &["--no-label"]);
    assert_eq!(regression.predict("52,1.5", ""), "[52.0, 1.5]");
    let prices = Model::trained("50,30,100000\n60,20,200000", "", Target::Number);
    assert_has(&prices.predict("25,150000", ""), &["--no-label"]);
}

#[test]
fn a_header_that_moves_the_label_is_noticed_even_if_the_training_data_had_none() {
    let model = Model::classifier(FLOWERS);
    assert_has(&model.read("label,p,q\n1,52,31", "", true), &["could be \"label\", or column 3", "--label"]);
    assert_eq!(model.read("label,p,q\n1,52,31", "label=label", true), "[52.0, 31.0] 1");
    assert_eq!(model.predict("x,y,class\n52,31,unknown", ""), "[52.0, 31.0]");
    assert_eq!(model.predict("x,y\n52,31", ""), "[52.0, 31.0]");
    assert_has(&model.predict("x,y,kind\n52,31,1", ""), &["could be \"y\", or column 3", "--label"]);
    assert_has(&model.predict("0,1\n52,31\n61,22", ""), &["could be a header or data", "--header"]);
    assert_eq!(model.predict("0,1\n52,31", "header=true"), "[52.0, 31.0]");
    assert_has(&model.predict("{\"p\": 52, \"q\": 31}", ""), &["JSON Lines"]);
    assert_has(&model.read("52,31,\n61,22,", "", true), &["expected 3 columns with the label, got 2 and an empty one"]);
}

#[test]
fn one_column_with_decimal_commas_is_not_two() {
    let model = Model::trained("weight,y\n80,1.5\n95,9.5", "", Target::Number);
    assert_eq!(model.predict("weight\n87,4\n90,1", ""), "[87.4] | [90.1]");
    assert_eq!(model.predict("Patients\nweight\n87,4", ""), "[87.4]");
    assert_eq!(model.predict("weight\n87\n\"\"\n90", ""), "[87.0] | [Missing] | [90.0]");
    assert_eq!(model.predict("87,4\n90", ""), "[87.4] | [90.0]");
    assert_eq!(model.predict("weight,y\n87,4\n90,1", ""), "[87.0] | [90.0]");
    for text in ["87,4\n90,1", "kg\n87,4\n90,1"] {
        assert_has(&model.predict(text, ""), &["\"87,4\" could be two cells, or one number", "--decimal"]);
    }
    assert_eq!(model.predict("87,4\n90,1", "decimal=,"), "[87.4] | [90.1]");
    assert_eq!(model.predict("87,4\n90,1", "decimal=."), "[87.0] | [90.0]");
    assert_eq!(model.predict("weight\n1,234\n2,500", "decimal=."), "[1234.0] | [2500.0]");
    assert_has(&model.predict("weight\n1,234\n2,500", ""), &["1,234 could be 1234", "--decimal"]);
    assert_eq!(Model::classifier("80,0\n95,1").predict("87,0\n90,1", ""), "[87.0] | [90.0]");
}

#[test]
fn a_table_without_end_is_read_as_it_is_needed() {
    struct Endless;

    impl Read for Endless {
        fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
            b"52,31\n".as_slice().read(buffer)
        }
    }

    let model = Model::classifier(FLOWERS);
    let source = Source::from_reader("u", Endless, ReadOptions::default()).unwrap();
    let rows = table::read(source, &model.columns, Target::Class(&model.classes), false).unwrap();
    assert_eq!(rows.take(5000).flatten().count(), 5000);
}
