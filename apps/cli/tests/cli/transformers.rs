//! `sinew predict` with the models of transformers.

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
fn such_a_model_is_inspected_but_not_scored() {
    let desk = Desk::new();
    desk.write("texts.txt", "the cat\n");
    assert!(desk.run(&format!("inspect {FIXTURES}/distilbert-classifier")).ends_with("2 labels: no, yes\n"));
    assert!(desk.error(&format!("eval {FIXTURES}/distilbert-classifier texts.txt")).contains("can only predict"));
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
