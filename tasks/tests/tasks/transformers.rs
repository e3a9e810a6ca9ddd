//! Pretrained transformers, on the tiny checkpoints of `sinew-transformers`, which hold Python's answers.

use std::fs;
use std::path::{Path, PathBuf};

use sinew_tasks::registry::{Json, json};
use sinew_tasks::{Input, Pipeline, ReadOptions, Source};

pub(crate) fn fixture(name: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("../models/transformers/tests/fixtures").join(name)
}

fn open(name: &str) -> Pipeline {
    Pipeline::open(fixture(name)).unwrap()
}

/// Each input, and Python's answer under the keys of `--json`.
fn recorded(name: &str) -> (Vec<Json>, Vec<Json>) {
    let split = |line: &str| {
        let mut answer: serde_json::Map<String, Json> = serde_json::from_str(line).unwrap();
        answer.remove("ids");
        (answer.remove("input").unwrap(), Json::from(answer))
    };
    fs::read_to_string(fixture(name).join("answers.jsonl")).unwrap().lines().map(split).unzip()
}

pub(crate) fn is_close(a: &Json, b: &Json) -> bool {
    match (a, b) {
        (Json::Number(a), Json::Number(b)) => (a.as_f64().unwrap() - b.as_f64().unwrap()).abs() < 1e-5,
        (Json::Array(a), Json::Array(b)) => a.len() == b.len() && a.iter().zip(b).all(|(a, b)| is_close(a, b)),
        (Json::Object(a), Json::Object(_)) => {
            a.len() == b.as_object().unwrap().len() && a.iter().all(|(key, value)| is_close(value, &b[key]))
        }
        _ => a == b,
    }
}

#[test]
fn json_lines_get_pythons_answers() {
    let names = [
        "bert-sentence",
        "bert-entities",
        "roberta-entities",
        "bert-reranker",
        "xlm-roberta-reranker",
        "bert-unigram",
        "distilbert-classifier",
    ];
    for name in names {
        let (inputs, expected) = recorded(name);
        let lines: String = inputs.iter().map(|input| format!("{input}\n")).collect();
        let source = Source::from_reader("texts.jsonl", std::io::Cursor::new(lines), ReadOptions::default()).unwrap();
        let got: Vec<_> = open(name).predict_source(source).unwrap().map(|answer| json!(answer.unwrap())).collect();
        assert_eq!(got.len(), expected.len());
        for (got, expected) in got.iter().zip(&expected) {
            assert!(is_close(got, expected), "{name}: got {got}, expected {expected}");
        }
    }
}

#[test]
fn typed_calls_give_the_same() {
    const TEXT: &str = "the cat sat on the mat";
    let first = |name| recorded(name).1.swap_remove(0);
    let encoder = open("bert-sentence");
    let vectors = encoder.embed_all([TEXT, "Paris"]).unwrap();
    assert!(is_close(&json!(vectors[0]), &first("bert-sentence")));
    assert!((encoder.embed(TEXT).unwrap().cosine(&vectors[0]) - 1.0).abs() < 1e-6);
    assert!(vectors[1].cosine(&vectors[0]) < 0.999);
    assert!(is_close(&json!(open("bert-entities").entities(TEXT).unwrap()), &first("bert-entities")));
    assert_eq!(open("distilbert-classifier").classify(TEXT).unwrap().label, first("distilbert-classifier")["label"]);
    assert!(encoder.entities(TEXT).unwrap_err().to_string().contains("no token classifier"));
}

#[test]
fn reranking_puts_the_highest_score_first() {
    let reranker = open("xlm-roberta-reranker");
    let passages = ["the cat", "in Paris", "", "sat on the mat"];
    let ranked = reranker.rerank("the mat", passages).unwrap();
    assert_eq!(ranked.len(), passages.len());
    assert!(ranked.is_sorted_by(|a, b| a.score > b.score));
    for hit in ranked {
        assert!((hit.score - reranker.score(("the mat", passages[hit.index])).unwrap().score).abs() < 1e-6);
    }
}

#[test]
fn an_input_of_another_kind_loses_only_its_own_answer() {
    let inputs = [Input::from("the cat"), ("the", "cat").into(), [1.0].into(), "sat".into()];
    let errors: Vec<_> =
        open("bert-entities").predict_all(inputs).map(|it| it.err().map(|it| it.to_string())).collect();
    let pair = "the model takes one text, but got a pair of texts";
    let row = "the model takes one text, but got a row of 1 numbers";
    assert_eq!(errors, [None, Some(pair.into()), Some(row.into()), None]);
}

#[cfg(feature = "images")]
#[test]
fn images_are_classified_or_embedded() {
    for (name, key) in [("vit-classifier", "logits"), ("dinov2", "embedding")] {
        let (inputs, expected) = recorded(name);
        let file = fixture(inputs[0]["image"].as_str().unwrap());
        let got = json!(open(name).predict_file(&file).unwrap().next().unwrap().unwrap());
        assert!(is_close(&got[key], &expected[0][key]), "{got}");
        assert_eq!((&got["image"], &got["label"]), (&json!(file), &expected[0]["label"]));
    }
}
