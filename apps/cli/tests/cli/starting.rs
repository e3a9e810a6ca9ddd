//! What a new user runs first, with no checkout.

use crate::Desk;

#[test]
fn the_first_example_trains_where_it_is_written() {
    let desk = Desk::new();
    assert_eq!(desk.run("init --output start").lines().next(), Some("start/digits.cfg"));
    desk.run("train start/digits.cfg --set training.epochs=2");
    assert!(desk.json("eval models/digits start/data/digits.csv.gz")[0]["accuracy"].as_f64().unwrap() > 0.8);
}

#[test]
fn every_example_is_a_config() {
    for name in ["table", "fashion-mlp", "fashion-cnn", "tagger", "finetune"] {
        let desk = Desk::new();
        desk.run(&format!("init {name}"));
        let text = String::from_utf8(desk.read(&format!("{name}.cfg"))).unwrap();
        assert!(text.parse::<sinew_registry::Config>().is_ok() && text.contains("[model]"), "{name}");
    }
}

#[test]
fn init_writes_the_examples_of_the_repository() {
    let desk = Desk::new();
    let of_texts = ["text", "text-lora", "text-from-scratch", "entities", "embedding"];
    for name in ["digits", "table", "fashion-mlp", "fashion-cnn", "tagger", "finetune"].into_iter().chain(of_texts) {
        for file in desk.run(&format!("init {name} --output start")).lines() {
            let original = file.replacen("start", concat!(env!("CARGO_MANIFEST_DIR"), "/../../examples"), 1);
            assert!(desk.read(file) == std::fs::read(&original).unwrap(), "copy {original} to apps/cli/templates");
        }
    }
}

#[test]
fn init_replaces_nothing() {
    let desk = Desk::new();
    desk.write("data/CREDIT.txt", "mine");
    assert!(desk.error("init").contains("CREDIT.txt is there already"));
    assert_eq!((desk.read("data/CREDIT.txt"), desk.path("digits.cfg").exists()), (b"mine".to_vec(), false));
}

#[test]
fn completions_know_the_commands() {
    assert!(Desk::new().run("completions bash").contains("--calibrate"));
}
