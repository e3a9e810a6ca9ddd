//! The commands with the models of transformers.

use std::fs;

use serde_json::Value as Json;

use crate::Desk;

const FIXTURES: &str = "tests/../../../models/transformers/tests/fixtures";

#[test]
fn each_line_gets_a_vector_and_a_cut_text_says_so() {
    let desk = Desk::new();
    desk.write("texts.txt", format!("the cat\n\n{0}\n{0}\n", "the ".repeat(50)));
    let predict = format!("predict {FIXTURES}/bert-sentence texts.txt");
    let answers = desk.json(&predict);
    assert!(answers.iter().all(|answer| answer["embedding"].as_array().unwrap().len() == 12));
    assert_eq!(Vec::from_iter(answers.iter().map(|answer| answer["truncated"] == true)), [false, false, true, true]);

    let output = desk.command(&predict).output().unwrap();
    let warning = "texts.txt:3: this text is cut to the model's 24 tokens; each such answer says `truncated`";
    assert_eq!(String::from_utf8(output.stderr).unwrap(), format!("warning: {warning}\n"));
    assert_eq!(String::from_utf8(output.stdout).unwrap().matches("\ttruncated\n").count(), 2);
}

/// These run on the test's device, unlike the comparisons in the libraries.
#[test]
fn each_kind_of_attention_gives_pythons_numbers() {
    let desk = Desk::new();
    for (name, key) in [("mpnet-sentence", "embedding"), ("modernbert-classifier", "logits")] {
        let file = format!("{}/{FIXTURES}/{name}/answers.jsonl", env!("CARGO_MANIFEST_DIR"));
        let recorded = fs::read_to_string(file).unwrap();
        let expected: Vec<Json> = recorded.lines().take(3).map(|line| serde_json::from_str(line).unwrap()).collect();
        desk.write("texts.jsonl", String::from_iter(expected.iter().map(|answer| format!("{}\n", answer["input"]))));
        let numbers = |answers: &[Json]| -> Vec<f64> {
            answers.iter().flat_map(|answer| answer[key].as_array().unwrap()).map(|it| it.as_f64().unwrap()).collect()
        };
        let got = numbers(&desk.json(&format!("predict {FIXTURES}/{name} texts.jsonl")));
        assert_eq!(got.len(), numbers(&expected).len());
        assert!(got.iter().zip(numbers(&expected)).all(|(a, b)| (a - b).abs() < 1e-4), "{name}: {got:?}");
    }
}

#[test]
fn a_prompt_is_chosen_by_name() {
    let desk = Desk::new();
    desk.write("texts.txt", "the cat\n");
    let predict = format!("predict {FIXTURES}/bert-modules texts.txt");
    assert_eq!(desk.run(&predict), desk.run(&format!("{predict} --prompt-name document")));
    assert_ne!(desk.run(&predict), desk.run(&format!("{predict} --prompt-name query")));
}

#[test]
fn a_published_classifier_is_inspected_and_scored() {
    let desk = Desk::new();
    let model = format!("{FIXTURES}/distilbert-classifier");
    assert!(desk.run(&format!("inspect {model}")).ends_with("2 labels: no, yes\n"));
    desk.write("texts.csv", "text,label\nthe cat,no\nthe cat,yes\n");
    assert_eq!(desk.json(&format!("eval {model} texts.csv"))[0]["accuracy"], 0.5);
    assert!(desk.error(&format!("eval {FIXTURES}/bert-reranker texts.csv")).contains("a score and no class"));
}

#[test]
fn each_example_fine_tunes_and_exports() {
    let source = format!("{}/{FIXTURES}/bert-sentence", env!("CARGO_MANIFEST_DIR"));
    let examples = [
        ("text", "text,label\nthe cat,a\nin Paris,b\n", "label"),
        ("text-lora", "text,label\nthe cat,a\nin Paris,b\n", "label"),
        ("entities", "the O\ncat B-PET\n", "entities"),
        ("embedding", "text,text_pair\nthe cat,sat\nin,Paris\n", "embedding"),
    ];
    for (name, data, key) in examples {
        let desk = Desk::new();
        desk.run(&format!("init {name}"));
        let config = String::from_utf8(desk.read(&format!("{name}.cfg"))).unwrap();
        let hub_name = "\"hf:sentence-transformers/all-MiniLM-L6-v2\"";
        assert!(config.contains(hub_name));
        desk.write("tiny.cfg", config.replace(hub_name, &Json::from(&*source).to_string()));
        desk.write("data", data);
        desk.write("new.txt", "the cat\n");
        desk.run("train tiny.cfg --set data.train=data --set data.dev=data --set training.epochs=1");
        desk.run("export models/tiny --format transformers --output python");
        assert!(!desk.json("predict python new.txt")[0][key].is_null(), "{name}");
    }
}

#[test]
fn a_resumed_fine_tuning_keeps_no_path_and_ends_the_same() {
    let desk = Desk::new();
    let source = Json::from(format!("{}/{FIXTURES}/bert-sentence", env!("CARGO_MANIFEST_DIR")));
    let model = format!("[model]\n@layers = \"transformers.Encoder.v1\"\nsource = {source}\nhead = \"tokens\"");
    desk.write("a.cfg", format!("[data]\ntrain = \"a.conll\"\ndev = \"a.conll\"\n[training]\nepochs = 2\n{model}"));
    desk.write("a.conll", "the O\ncat B-PET\n");
    desk.run("train a.cfg --output whole");
    desk.run("train a.cfg --output resumed --set training.epochs=1");
    desk.run("train a.cfg --output resumed --resume");
    for file in ["model.safetensors", "checkpoint.safetensors", "config.cfg", "meta.json"] {
        let bytes = desk.read(&format!("resumed/{file}"));
        assert!(bytes == desk.read(&format!("whole/{file}")), "{file}");
        assert!(!String::from_utf8_lossy(&bytes).contains("bert-sentence"), "{file}");
    }
}

#[test]
fn int8_weights_give_nearly_the_same_vectors_whatever_the_batch() {
    let desk = Desk::new();
    desk.write("one.txt", "the cat\n");
    desk.write("many.txt", "a dog sat on the mat\nthe cat\nthe\n");
    let vector = |arguments: &str, line: usize| -> Vec<f64> {
        let answers = desk.json(&format!("predict {FIXTURES}/bert-sentence {arguments}"));
        answers[line]["embedding"].as_array().unwrap().iter().map(|number| number.as_f64().unwrap()).collect()
    };
    let distance = |a: &[f64], b: &[f64]| a.iter().zip(b).map(|(a, b)| (a - b).powi(2)).sum::<f64>().sqrt();
    let alone = vector("one.txt --weights int8", 0);
    let error = distance(&alone, &vector("one.txt", 0));
    assert!(error > 0.0 && error < 0.05, "{error}");
    assert!(distance(&alone, &vector("many.txt --weights int8", 1)) < 1e-5);
}
