use serde_json::json;

use crate::Desk;

/// CoNLL-U in which the word before "walk" decides its tag.
fn treebank() -> String {
    let sentences = ["the/DET walk/NOUN", "we/PRON walk/VERB", "we/PRON like/VERB the/DET walk/NOUN"];
    let word = |(id, pair): (usize, &str)| format!("{id}\t{}\t_\t_\t_\t_\t_\t_\n", pair.replace('/', "\t_\t"));
    sentences.map(|sentence| (1..).zip(sentence.split(' ')).map(word).collect::<String>() + "\n").concat().repeat(4)
}

#[test]
fn the_tagger_example_learns_from_context() {
    let desk = Desk::new();
    desk.write("bank.conllu", treebank());
    desk.run(
        "train examples/tagger.cfg --set data.train=bank.conllu --set data.dev=bank.conllu --set training.batch_size=3",
    );
    let score = &desk.json("eval models/tagger bank.conllu")[0];
    assert!(score["accuracy"] == 1.0 && score["correct"] == 32 && score["count"] == 32, "{score}");
    assert!(score["f1"] == 1.0 && score["classes"]["DET"]["support"] == 8, "{score}");
    assert_eq!(score["confusion"][1], json!([0, 8, 0, 0]));
    assert_eq!(
        desk.json("predict models/tagger bank.conllu")[1],
        json!({"words": ["we", "walk"], "tags": ["PRON", "VERB"]})
    );

    desk.write("text", "the walk\n\nwe walk\n");
    assert_eq!(desk.run("predict models/tagger text"), "the/DET walk/NOUN\nwe/PRON walk/VERB\n");
    assert!(desk.error("eval models/tagger text").contains("expected CoNLL-U"));
    desk.write("records.jsonl", "{\"text\": \"the walk\"}\n{\"words\": [\"we\", \"walk\"]}\n");
    assert_eq!(desk.run("predict models/tagger records.jsonl"), desk.run("predict models/tagger text"));
    assert!(desk.run("predict models/tagger records.jsonl --format text").starts_with("{\"text\":/"));
}

#[test]
fn punctuation_tags_get_no_warning() {
    let desk = Desk::new();
    desk.write("bank.conllu", treebank().replace("DET", ".").replace("PRON", "..."));
    let notes = desk.notes("train examples/tagger.cfg --set data.train=bank.conllu --set training.epochs=1");
    assert!(
        notes.contains("task: tagging of words; the label is column UPOS\n") && !notes.contains("alike"),
        "{notes}"
    );
}

#[test]
fn without_features_the_model_is_given_strings() {
    let desk = Desk::new();
    desk.write("bank.conllu", treebank());
    let config = r#"
[data]
train = "bank.conllu"
features = []
[model]
@layers = "chain.v1"
[model.*.ids]
@layers = "strings2arrays.v1"
[model.*.embed]
@layers = "with_array.v1"
layer = {"@layers": "HashEmbed.v1", "nO": 8, "nV": 50, "column": 0}
[model.*.output]
@layers = "with_array.v1"
layer = {"@layers": "Softmax.v2"}
"#;
    desk.write("strings.cfg", config);
    desk.run("train strings.cfg --set training.batch_size=1");
    desk.write("text", "the");
    assert_eq!(desk.run("predict models/strings text"), "the/DET\n");
}

#[test]
fn inspect_counts_the_taggers_parameters_without_data() {
    assert!(Desk::new().run("inspect examples/tagger.cfg").ends_with("\n1502417 parameters\n"));
}
