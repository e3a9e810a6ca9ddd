//! Texts and entities from hash embeddings, and the score of entities.

use std::fs;

use sinew_tasks::registry::{Config, Json, json};
use sinew_tasks::{Destination, Environment, Pipeline, ReadOptions, Settings, Source, Training};

/// Trains on `data`, and opens what was saved.
fn train(name: &str, data: &str, layers: Json) -> Pipeline {
    let folder = tempfile::tempdir().unwrap();
    let file = folder.path().join(name);
    fs::write(&file, data).unwrap();
    let config = json!({
        "data": {"train": file, "dev": file},
        "optimizer": {"@optimizers": "Adam.v1", "learn_rate": 0.2},
        "model": {"@layers": "chain.v1", "*": layers},
    });
    let settings = Settings::new(Config::from_json(config).unwrap(), &Environment::new()).unwrap();
    let saved = folder.path().join("saved");
    Training::new(settings, Destination::new(&saved)).unwrap().fit().unwrap();
    Pipeline::open(saved).unwrap()
}

fn for_each_word(layer: Json) -> Json {
    json!({"@layers": "with_array.v1", "layer": layer})
}

fn embed() -> Json {
    for_each_word(json!({"@layers": "HashEmbed.v1", "nO": 8, "nV": 200, "column": 0}))
}

fn tagger(name: &str, data: &str) -> Pipeline {
    train(name, data, json!([embed(), for_each_word(json!({"@layers": "Softmax.v2"}))]))
}

fn source(name: &str, text: &'static str) -> Source {
    Source::from_reader(name, text.as_bytes(), ReadOptions::default()).unwrap()
}

#[test]
fn texts_are_classified_by_their_words() {
    let [join, pool, output] = ["list2ragged.v1", "reduce_max.v1", "Softmax.v2"].map(|name| json!({"@layers": name}));
    let classifier =
        train("a.csv", "text,mood\nso good,up\nso bad,down\n,down\n", json!([join, embed(), pool, output]));
    assert_eq!(classifier.classify("so GOOD").unwrap().label, "up");
    let score = classifier.evaluate(source("b.jsonl", r#"{"mood": "down", "text": "so bad"}"#)).unwrap();
    assert_eq!(score.get("accuracy"), Some(1.0));
}

#[test]
fn an_entity_counts_only_with_its_kind_and_both_its_ends() {
    let finder = tagger("train.txt", "Ada B-PER\nKing I-PER\nin O\nZürich B-LOC\n");
    let found = finder.entities("in Zürich in  Ada King").unwrap().entities;
    let places = Vec::from_iter(found.iter().map(|entity| (&*entity.label, &*entity.text, entity.start, entity.end)));
    assert_eq!(places, [("LOC", "Zürich", 3, 9), ("PER", "Ada King", 14, 22)]);
    assert_eq!(finder.entities("").unwrap().entities, []);

    let labels = "Ada B-PER\nKing I-PER\n\nAda B-PER\nKing O\n\nZürich B-PER\nin B-LOC\n";
    let score = finder.evaluate(source("b.conll", labels)).unwrap();
    assert_eq!([score.get("precision"), score.get("recall")], [Some(1.0 / 3.0), Some(0.25)]);
    assert_eq!([score.get("f1"), score.get("classes.PER.f1")], [Some(2.0 / 7.0), Some(0.4)]);
    assert_eq!(score.figures()["confusion"], json!([[0, 0, 1], [1, 1, 1], [0, 1, 0]]));
    assert_eq!(score.get("accuracy"), Some(0.5));
}

#[test]
fn a_tagger_of_entities_is_scored_by_them() {
    let tagger = tagger("a.jsonl", r#"{"words": ["Ada", "King", "sat"], "tags": ["B-PER", "I-PER", "O"]}"#);
    let record = r#"{"words": ["Ada", "King", "sat"], "tags": ["B-PER", "O", "O"]}"#;
    let score = tagger.evaluate(source("b.jsonl", record)).unwrap();
    assert_eq!([score.get("f1"), score.get("correct")], [Some(0.0), Some(2.0)]);
}
