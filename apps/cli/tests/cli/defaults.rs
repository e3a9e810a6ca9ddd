//! What a config leaves open is either plain or an error.

use std::fs::File;
use std::io::Read;
use std::path::Path;

use crate::{Desk, pets, succeeded};

const SOFTMAX: &str = "[data]\ntrain = data.csv\n[model]\n@layers = Softmax.v2\n";
const LINEAR: &str = "[data]\ntrain = data.csv\n[model]\n@layers = Linear.v1\n";
const FAST: &str = "--set data.standardize=true --set optimizer.learn_rate=0.2 --set training.epochs=30 --overwrite";

fn desk(config: &str, rows: impl IntoIterator<Item = String>) -> Desk {
    let desk = Desk::new();
    desk.write("run.cfg", config);
    desk.write("data.csv", Vec::from_iter(rows).join("\n"));
    desk
}

pub(crate) fn digits() -> Vec<String> {
    let mut text = String::new();
    let zipped = File::open(Path::new(env!("CARGO_MANIFEST_DIR")).join("../../examples/data/digits.csv.gz")).unwrap();
    flate2::read::GzDecoder::new(zipped).read_to_string(&mut text).unwrap();
    text.lines().map(str::to_owned).collect()
}

impl Desk {
    /// What a command that succeeds writes to standard error.
    pub(crate) fn notes(&self, line: &str) -> String {
        let output = self.command(line).output().unwrap();
        let notes = String::from_utf8_lossy(&output.stderr).into_owned();
        succeeded(output);
        notes
    }

    #[track_caller]
    fn fails_with(&self, line: &str, words: &[&str]) {
        let message = self.error(line);
        assert!(words.iter().all(|words| message.contains(words)), "{line}: {message}");
    }
}

#[test]
fn a_label_in_the_first_column_is_found_and_named() {
    let header = (0..64).fold("label".to_owned(), |line, pixel| format!("{line},pixel{pixel}"));
    let label_first = |row: &String| row.rsplit_once(',').map(|(pixels, label)| format!("{label},{pixels}")).unwrap();
    let desk = desk(SOFTMAX, [header].into_iter().chain(digits().iter().map(label_first)));
    let notes = desk.notes("train run.cfg --set training.epochs=1");
    assert!(notes.starts_with("task: classification of rows; the label is column \"label\"\n"), "{notes}");
    assert!(notes.contains("10 classes"), "{notes}");

    desk.write("data.csv", String::from_utf8(desk.read("data.csv")).unwrap().replace("label", "digit"));
    desk.fails_with("train run.cfg", &["\"digit\", \"pixel63\"", "set data.label"]);
}

#[test]
fn shifted_digits_are_refused_until_a_flag_settles_them() {
    let desk = Desk::new();
    desk.run("train examples/digits.cfg --set training.epochs=2");
    let pixels = || digits().into_iter().take(200).map(|row| row.rsplit_once(',').unwrap().0.to_owned());
    desk.write("clean.csv", Vec::from_iter(pixels()).join("\n"));
    desk.write("ids.csv", Vec::from_iter(pixels().enumerate().map(|(id, row)| format!("{id},{row}"))).join("\n"));
    desk.fails_with("predict models/digits ids.csv", &["--label 64", "--ignore"]);
    assert_eq!(desk.run("predict models/digits ids.csv --ignore 0"), desk.run("predict models/digits clean.csv"));
}

#[test]
fn held_out_data_with_other_columns_is_refused() {
    let cells = |i: usize| [i * 7 % 10, 20 + i * 3 % 7, 1000 + i * 17 % 300].map(|cell| format!("{cell}.5"));
    let desk = desk(LINEAR, (0..30).map(|i| cells(i).join(",")));
    desk.write("dev.csv", String::from_iter((0..9).map(cells).map(|[a, b, price]| format!("{price},{a},{b}\n"))));
    desk.fails_with("train run.cfg --set data.dev=dev.csv", &["dev.csv: these rows could have", "data.label"]);
    desk.run("train run.cfg --set data.dev=dev.csv --set data.label=2");
}

#[test]
fn labels_that_cycle_are_split_within_each_class() {
    let row = |i: usize| format!("{},{},c{}", (i % 5) as f64 + i as f64 / 1000.0, (i % 5).pow(2), i % 5);
    let desk = desk(SOFTMAX, (0..100).map(row));
    let log = desk.run(&format!("train run.cfg {FAST} --set training.epochs=100"));
    assert!(log.ends_with("dev accuracy 100.00%\n"), "{log}");
    desk.fails_with("train run.cfg --set data.hold_out_every=5", &["holds out every example of \"c4\""]);
}

#[test]
fn three_rare_rows_are_learnt() {
    let row = |i: usize| if [4, 9, 14].contains(&i) { format!("9.{i},rare") } else { format!("0.{i},usual") };
    let desk = desk(SOFTMAX, (0..100).map(row));
    desk.run(&format!("train run.cfg {FAST}"));
    assert_eq!(desk.json("eval models/run data.csv")[0]["accuracy"], 1.0);
    desk.fails_with("train run.cfg --set data.hold_out_every=5", &["holds out every example of \"rare\""]);
}

#[test]
fn whole_numbers_under_a_linear_head_need_a_task() {
    let desk = desk(LINEAR, (0..60).map(|i| format!("{}.{},{}", i % 3, i % 2, i % 3)));
    desk.fails_with("train run.cfg", &["classes or quantities", "table_classification.v1", "table_regression.v1"]);
    for choice in ["task.@tasks=table_classification.v1", "loss.@losses=cross_entropy.v1"] {
        assert!(desk.notes(&format!("train run.cfg {FAST} --set {choice}")).starts_with("task: classification"));
        assert_eq!(desk.json("predict models/run data.csv")[2]["label"], "2");
    }
    for choice in ["task.@tasks=table_regression.v1", "loss.@losses=l1_loss.v1"] {
        assert!(desk.notes(&format!("train run.cfg {FAST} --set {choice}")).starts_with("task: regression"));
    }
    let both = "--set task.@tasks=table_regression.v1 --set loss.@losses=cross_entropy.v1";
    desk.fails_with(&format!("train run.cfg {both}"), &["this loss takes classes"]);
}

#[test]
fn a_head_that_cannot_reach_the_labels_is_refused() {
    let desk = desk(SOFTMAX, (0..30).map(|i| format!("{i}.5,{}", 1 + i % 2)));
    desk.fails_with("train run.cfg --set loss.@losses=mse_loss.v1", &["a softmax of one output is always 1"]);
    let regression = "--set model.@layers=Sigmoid.v1 --set task.@tasks=table_regression.v1";
    desk.fails_with(&format!("train run.cfg {regression}"), &["data.csv:2: the label is 2, but a sigmoid"]);
}

#[test]
fn labels_that_are_no_classes_are_refused() {
    type Row = fn(usize) -> String;
    let cases: [(Row, &str); 4] = [
        (|i| format!("{}.5,{},", i % 7, 100 + i), "either the labels are missing"),
        (|i| format!("{}.5,{}", i % 7, 100 + i), "column 2 holds 42 different values in 42 rows"),
        (|i| format!("{i}.5,{}", ["yes", "no", "yes", "NA"][i % 4]), "data.csv:4: column 2: the label is missing"),
        (|i| format!("{i}.5,{}", ["cat", "dog", "Cat"][i % 3]), "\"Cat\" and \"cat\" could be one class or two"),
    ];
    for (row, expected) in cases {
        desk(SOFTMAX, (0..42).map(row)).fails_with("train run.cfg", &[expected]);
    }
    let regions = desk(SOFTMAX, (0..42).map(|i| format!("{}.5,{}", i % 2, ["EU", "NA"][i % 2])));
    regions.run(&format!(r#"train run.cfg {FAST} --set loss.names=["NA","EU"]"#));
    assert_eq!(regions.json("eval models/run data.csv")[0]["accuracy"], 1.0);
}

#[test]
fn dates_in_seconds_keep_their_seconds() {
    let desk = desk(SOFTMAX, (0..60).map(|s| format!("{},{}", 1_700_000_000 + s, s >= 30)));
    desk.run(&format!("train run.cfg {FAST} --set data.hold_out_every=null"));
    assert_eq!(desk.json("eval models/run data.csv")[0]["accuracy"], 1.0);
    desk.fails_with("train run.cfg", &["`data.standardize`: column 1 varies only in digits"]);

    desk.write("run.cfg", LINEAR);
    desk.write("data.csv", Vec::from_iter((0..60).map(|s| format!("{s}.5,{}", 1_700_000_000 + s))).join("\n"));
    desk.fails_with("train run.cfg", &["`data.standardize_label`: the label varies only in digits"]);
    desk.run(&format!("train run.cfg {FAST} --set optimizer.@optimizers=SGD.v1 --set data.standardize_label=true"));
    let answer = desk.json("predict models/run data.csv --label 1")[7]["value"].as_f64().unwrap();
    assert!((answer - 1_700_000_007.0).abs() < 0.5, "{answer}");
}

#[test]
fn an_override_starts_the_section_with_its_default_function() {
    let desk = desk(SOFTMAX, (0..30).map(|i| format!("{}.5,{}", i % 2, i % 2)));
    desk.run("train run.cfg --set optimizer.learn_rate=0.01 --set loss.label_smoothing=0.1 --output short");
    let optimizer = "[optimizer]\n@optimizers = Adam.v1\nlearn_rate = 0.01\n";
    let loss = "[loss]\n@losses = CategoricalCrossentropy.v3\nlabel_smoothing = 0.1\n";
    desk.write("run.cfg", [SOFTMAX, optimizer, loss].concat());
    desk.run("train run.cfg --output long");
    assert!(desk.read("short/model.safetensors") == desk.read("long/model.safetensors"));
}

#[test]
fn a_hint_is_close_or_else_the_list_of_keys() {
    let desk = pets();
    let cases = [
        ("optimizer.momentum=0.9", "expected one of `learn_rate`, `L2`"),
        ("optimizer.lr=0.1", "expected one of `learn_rate`, `L2`"),
        ("data.kfold_splits=5", "expected one of `train`, `dev`"),
        ("training.n_iter=5", "expected one of `seed`, `epochs`"),
        ("data.train_size=0.8", "expected one of `train`, `dev`"),
        ("optimizer.learning_rate=0.1", "did you mean `learn_rate`?"),
        ("training.num_epochs=5", "did you mean `epochs`?"),
    ];
    for (setting, expected) in cases {
        desk.fails_with(&format!("train pets.cfg --set {setting}"), &[expected]);
    }
}

#[test]
fn a_setting_that_nothing_reads_is_refused() {
    let desk = pets();
    desk.fails_with("train pets.cfg --set data.features=[]", &["`data.features`", "has no use for this"]);
    desk.fails_with("train pets.cfg --set data.standardize_label=true", &["has no use for this"]);
}

#[test]
fn the_notation_is_a_setting_in_training_and_a_flag_later() {
    let desk = Desk::new();
    desk.write("run.cfg", SOFTMAX);
    let rows = (0..30).map(|i| [&b"1.100;caf\xe9\n"[..], b"900;th\xe9\n"][i % 2]);
    desk.write("data.csv", Vec::from_iter(rows).concat());
    desk.fails_with("train run.cfg", &["data.csv:1", "data.encoding"]);
    desk.fails_with("train run.cfg --set data.encoding=windows-1252", &["1.100 could be 1100", "data.decimal"]);
    desk.run(&format!("train run.cfg {FAST} --set data.encoding=windows-1252 --decimal ,"));
    desk.fails_with("eval models/run data.csv", &["--encoding"]);
    assert_eq!(desk.json("eval models/run data.csv --encoding cp1252 --decimal ,")[0]["accuracy"], 1.0);
    desk.write("new.csv", "1150");
    assert_eq!(desk.json("predict models/run new.csv")[0]["label"], "café");
}

#[test]
fn json_lines_are_a_table_too() {
    let desk = pets();
    desk.run("train pets.cfg");
    desk.write("new.csv", "grams,age\n12000,3\n2900,1");
    desk.write("new.ndjson", "{\"age\": 3, \"grams\": 12000}\n{\"grams\": 2900, \"age\": 1}");
    let expected = desk.run("predict models/pets new.csv");
    assert_eq!(desk.run("predict models/pets new.ndjson"), expected);
    let records = File::open(desk.path("new.ndjson")).unwrap();
    assert_eq!(succeeded(desk.command("predict models/pets -").stdin(records).output().unwrap()), expected);
}
