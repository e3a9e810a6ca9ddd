use std::fs::File;

use crate::defaults::digits;
use crate::{Desk, pets, succeeded};

#[test]
fn the_digits_example_reaches_95_percent_and_eval_agrees() {
    let desk = Desk::new();
    let log = desk.run("train examples/digits.cfg");
    assert_eq!(log.lines().filter(|line| line.starts_with("epoch")).count(), 50);

    desk.write("held-out.csv", digits().into_iter().skip(4).step_by(5).collect::<Vec<_>>().join("\n"));
    let score = &desk.json("eval models/digits held-out.csv")[0];
    let accuracy = score["accuracy"].as_f64().unwrap();
    assert!(accuracy >= 0.95 && score["count"] == 359, "{score}");
    assert!(log.ends_with(&format!("dev accuracy {:.2}%\n", accuracy * 100.0)), "{log}");

    let metrics = String::from_utf8(desk.read("models/digits/metrics.csv")).unwrap();
    assert!(metrics.starts_with("epoch,train_loss,dev_loss,dev_accuracy\n1,") && metrics.lines().count() == 51);
    assert!(desk.run("inspect models/digits").contains("8970 parameters"));
    assert_eq!(desk.run("inspect examples/digits.cfg"), desk.run("inspect models/digits"));
}

#[test]
fn one_seed_gives_one_folder_at_any_thread_count() {
    let desk = Desk::new();
    let train = |seed: u64, threads: &str| {
        // Layers this wide are shared between threads.
        let sizes = "--set training.epochs=1 --set training.batch_size=256 --set model.*.first.nO=1024";
        let line = format!("train examples/digits.cfg --output out --overwrite {sizes} --set training.seed={seed}");
        succeeded(desk.command(&line).env("SINEW_THREADS", threads).output().unwrap());
        ["model.safetensors", "config.cfg", "meta.json", "metrics.csv", "curve.svg"]
            .map(|name| desk.read(&format!("out/{name}")))
    };
    let first = train(1, "1");
    assert!(first == train(1, "2") && first[0] != train(2, "2")[0]);
}

#[test]
fn text_labels_come_back_as_text() {
    let desk = pets();
    std::fs::rename(desk.path("pets.cfg"), desk.path("a&b.cfg")).unwrap();
    desk.run("train a&b.cfg --output out");
    assert!(String::from_utf8(desk.read("out/curve.svg")).unwrap().contains("<title>a&amp;b</title>"));

    desk.write("new.csv", "Age;Grams\r\n3;12000,5\r\n1;2900\r\n");
    let labels: Vec<_> = desk.json("predict out new.csv").iter().map(|line| line["label"].clone()).collect();
    assert_eq!(labels, ["dog", "=cat"]);
    let piped =
        succeeded(desk.command("predict out -").stdin(File::open(desk.path("new.csv")).unwrap()).output().unwrap());
    assert_eq!(piped.lines().map(|line| line.split('\t').next().unwrap()).collect::<Vec<_>>(), ["dog", "'=cat"]);
}

#[test]
fn the_table_example_says_how_it_treats_each_column() {
    let desk = Desk::new();
    let row = |i: usize| {
        format!(
            "{i},Name {i}x,{},{},{}\n",
            ["red", "blue", "?"][i % 3],
            ["4.5", "", "7"][i % 4 % 3],
            i.is_multiple_of(3)
        )
    };
    desk.write("t.csv", format!("RowId,name,colour,size,ripe\n{}", String::from_iter((0..60).map(row))));
    let notes =
        desk.notes("train examples/table.cfg --set data.train=t.csv --set data.label=ripe --set training.epochs=20");
    let expected = [
        "  column \"RowId\": left out: an identifier",
        "  column \"name\": left out: an identifier or free text",
        "  column \"colour\": 2 categories, and one for missing cells",
        "  column \"size\": numbers; 12 missing",
    ];
    assert!(notes.lines().skip(1).zip(expected).all(|(line, start)| line.starts_with(start)), "{notes}");
    assert_eq!(desk.json("eval models/table t.csv")[0]["f1"], 1.0);

    desk.write("new.csv", "size,colour\n,green\n");
    let warning = desk.notes("predict models/table new.csv");
    assert!(warning.starts_with("warning: new.csv:2: column \"colour\": \"green\" was not in"), "{warning}");
    desk.write("new.csv", format!("size,colour\n{}", "7,R\n7,B\n".repeat(5)));
    assert!(desk.notes("predict models/table new.csv").contains("nearly all its categories, such as \"R\""));
}

#[test]
fn training_ends_with_each_class_and_the_folds() {
    let log = pets().run("train pets.cfg --set data.folds=2 --set training.score=f1");
    let report = log.split_once("\n\nheld out: accuracy 100.00% (8 of 8 rows)\n").expect(&log).1;
    assert!(report.contains("would give accuracy 50.00%") && report.contains("\ndog      100.00%  100.00%"), "{log}");
    assert!(report.contains("\nover 2 folds: accuracy ") && report.ends_with("dev f1 100.00%\n"), "{log}");
}

#[test]
fn a_model_saved_in_the_first_format_predicts_as_it_did() {
    assert_eq!(pets().json("eval tests/fixtures/pets-v1 pets.csv")[0]["accuracy"], 1.0);
}

#[test]
fn numbers_are_regressed_in_their_own_units() {
    let desk = Desk::new();
    desk.write("line.csv", (0..50).map(|x| format!("{},{x}\n", 1000 + 20 * x)).collect::<String>());
    desk.write("line.cfg", "[model]\n@layers = \"Linear.v1\"\n[optimizer]\n@optimizers = \"SGD.v1\"\nlearn_rate = 0.3");
    let data =
        "--set data.train=line.csv --set data.label=0 --set data.standardize=true --set data.standardize_label=true";
    desk.run(&format!("train line.cfg {data} --set training.epochs=20"));
    assert!(desk.json("eval models/line line.csv")[0]["rmse"].as_f64().unwrap() < 1.0);
    desk.write("new.csv", "100");
    assert!((desk.json("predict models/line new.csv")[0]["value"].as_f64().unwrap() - 3000.0).abs() < 5.0);
}

#[test]
fn idx_images_train_with_the_fashion_example() {
    let desk = Desk::new();
    for set in ["train", "t10k"] {
        let pixels = (0..12).flat_map(|image| [[255, 0, 0, 9], [0, 255, 9, 0]][image % 2]);
        let header = [0, 0, 8, 3, 0, 0, 0, 12, 0, 0, 0, 2, 0, 0, 0, 2];
        desk.write(&format!("idx/{set}-images-idx3-ubyte.gz"), header.into_iter().chain(pixels).collect::<Vec<u8>>());
        desk.write(
            &format!("idx/{set}-labels-idx1-ubyte"),
            [&[0, 0, 8, 1, 0, 0, 0, 12][..], &[3, 7].repeat(6)].concat(),
        );
    }
    desk.run("train examples/fashion-mlp.cfg --set paths.folder=idx --output out");
    assert!(desk.run("eval out idx/t10k-images-idx3-ubyte.gz").starts_with("accuracy 100.00% (12 of 12 rows)\n"));
    assert_eq!(desk.json("predict out idx/t10k-images-idx3-ubyte.gz")[1]["label"], "7");
}
