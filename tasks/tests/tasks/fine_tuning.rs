//! Fine-tunes and exports the tiny checkpoints of `sinew-transformers`.

use std::fs;
use std::path::{Path, PathBuf};

use sinew_tasks::registry::files::Archive;
use sinew_tasks::registry::{Config, Json, json};
use sinew_tasks::{
    Answer, Destination, Environment, ExportFormat, Input, Pipeline, ReadOptions, Result, Score, Settings, Source,
    Trained, Training, Weights,
};
use tempfile::TempDir;

use crate::transformers::{fixture, is_close};

const TEXTS: &str = "text,label\nthe cat,pet\nin Paris,place\n\"the cat, sat\",pet\nParis,place\n";
const ENTITIES: &str = "the O\ncat B-PET\nin O\nParis B-LOC\n\nParis B-LOC\nsat O\n\nthe O\ncat B-PET\ncat I-PET\n";
const PAIRS: &str = "text,text_pair\nthe cat,sat\nin Paris,on\nmat,the\n";

/// A folder with a file of training data, which is also the held-out data.
struct Run(TempDir, PathBuf);

impl Run {
    fn on(name: &str, data: &str) -> Self {
        let folder = tempfile::tempdir().unwrap();
        let file = folder.path().join(name);
        fs::write(&file, data).unwrap();
        Self(folder, file)
    }

    fn path(&self, name: &str) -> PathBuf {
        self.0.path().join(name)
    }

    fn training(&self, model: Json, epochs: usize) -> Result<Training> {
        // At the higher rate, all the vectors become the same.
        let learn_rate = if model["head"] == "embedding" { 0.005 } else { 0.02 };
        let config = json!({
            "data": {"train": self.1, "dev": self.1},
            "training": {"epochs": epochs},
            "optimizer": {"@optimizers": "AdamW.v1", "learn_rate": learn_rate},
            "model": model,
        });
        let settings = Settings::new(Config::from_json(config)?, &Environment::new())?;
        Training::new(settings, Destination::new(self.path("saved")).without_checkpoint())
    }

    fn train(&self, model: Json, epochs: usize) -> Trained {
        self.training(model, epochs).unwrap().fit().unwrap()
    }

    /// An encoder from a copy of `bert-sentence` without dropout, whose noise keeps so narrow a model from learning.
    fn quiet_encoder(&self, head: &str) -> Json {
        let source = self.path("private-source");
        Pipeline::open(fixture("bert-sentence")).unwrap().export(ExportFormat::Transformers, &source).unwrap();
        let mut config: Json = fs::read_to_string(source.join("config.json")).unwrap().parse().unwrap();
        config["hidden_dropout_prob"] = 0.into();
        config["attention_probs_dropout_prob"] = 0.into();
        config["_name_or_path"] = json!(source);
        fs::write(source.join("config.json"), config.to_string()).unwrap();
        json!({"@layers": "transformers.Encoder.v1", "source": source, "head": head})
    }

    fn evaluate(&self, pipeline: &Pipeline) -> Score {
        pipeline.evaluate(Source::open(&self.1, ReadOptions::default()).unwrap()).unwrap()
    }

    /// The saved model, and what its export opens as.
    fn saved_and_exported(&self) -> [Pipeline; 2] {
        let saved = Pipeline::open(self.path("saved")).unwrap();
        saved.export(ExportFormat::Transformers, self.path("exported")).unwrap();
        [saved, Pipeline::open(self.path("exported")).unwrap()]
    }
}

fn encoder(name: &str, head: &str) -> Json {
    json!({"@layers": "transformers.Encoder.v1", "source": fixture(name), "head": head})
}

#[track_caller]
fn assert_same_answer(pipelines: &[Pipeline; 2], input: impl Into<Input>) {
    let input = input.into();
    let [a, b] = pipelines.each_ref().map(|pipeline| json!(pipeline.predict(input.clone()).unwrap()));
    assert!(is_close(&a, &b), "{a} differs from {b}");
}

fn values(pipeline: &Pipeline, path: &str) -> Vec<f32> {
    pipeline.model().unwrap().param_at(path).unwrap().to_vec().unwrap()
}

#[test]
fn a_classifier_learns_and_its_folder_needs_nothing_else() {
    let run = Run::on("texts.csv", TEXTS);
    let trained = run.train(run.quiet_encoder("classes"), 12);
    fs::remove_dir_all(run.path("private-source")).unwrap();

    let saved = Pipeline::open(run.path("saved")).unwrap();
    assert_eq!(saved.labels(), ["pet", "place"]);
    assert_eq!(run.evaluate(&saved).get("accuracy"), Some(1.0));
    assert_eq!(saved.predict("a cat").unwrap(), trained.pipeline.predict("a cat").unwrap());
    assert!(saved.predict(("a", "pair")).unwrap_err().to_string().contains("takes one text"));
    for file in fs::read_dir(run.path("saved")).unwrap() {
        let path = file.unwrap().path();
        assert!(!String::from_utf8_lossy(&fs::read(&path).unwrap()).contains("private-source"), "{}", path.display());
    }
}

macro_rules! every_head_exports {
    ($($test:ident: $name:literal,)*) => {$(
        #[test]
        fn $test() {
            let heads = [("classes", "a.csv", TEXTS), ("tokens", "a.conll", ENTITIES), ("embedding", "a.csv", PAIRS)];
            for (head, file, data) in heads {
                let run = Run::on(file, data);
                run.train(encoder($name, head), 1);
                let pipelines = run.saved_and_exported();
                let [saved, exported] = pipelines.each_ref().map(|pipeline| pipeline.model().unwrap());
                let numbers = |model: &sinew_tasks::registry::prelude::Model| {
                    Vec::from_iter(model.named_parameters().map(|(path, it)| (path, it.to_vec::<f32>().unwrap())))
                };
                assert!(numbers(saved) == numbers(exported), "{head}");
                assert_eq!(pipelines[0].labels(), pipelines[1].labels());
                if head != "tokens" {
                    assert_same_answer(&pipelines, "the cat sat in Paris");
                }
            }
        }
    )*};
}

every_head_exports! {
    every_head_of_bert_exports: "bert-modules",
    every_head_of_distilbert_exports: "distilbert-classifier",
    every_head_of_roberta_exports: "roberta-masked",
    every_head_of_xlm_roberta_exports: "xlm-roberta-reranker",
    every_head_of_mpnet_exports: "mpnet-sentence",
    every_head_of_modernbert_exports: "modernbert-classifier",
}

#[test]
fn training_starts_from_the_checkpoint_but_not_from_its_classes() {
    let published = Pipeline::open(fixture("distilbert-classifier")).unwrap();
    let training = Run::on("a.csv", TEXTS).training(encoder("distilbert-classifier", "classes"), 1).unwrap();
    let first = |path| training.model().param_at(path).unwrap().to_vec::<f32>().unwrap();
    for path in ["distilbert.transformer.layer.1.ffn.lin1.W", "pre_classifier.W"] {
        assert_eq!(first(path), values(&published, path));
    }
    assert_ne!(first("classifier.W"), values(&published, "classifier.W"));
}

#[test]
fn a_frozen_encoder_keeps_its_weights_under_a_head_of_other_layers() {
    const PATH: &str = "bert.encoder.layer.0.output.dense.W";
    let mut frozen = encoder("bert-sentence", "embedding");
    frozen["freeze"] = true.into();
    let run = Run::on("a.csv", TEXTS);
    run.train(json!({"@layers": "chain.v1", "*": [frozen, {"@layers": "Softmax.v2"}]}), 2);
    let saved = Pipeline::open(run.path("saved")).unwrap();
    assert_eq!(values(&saved, &format!("0.{PATH}")), values(&Pipeline::open(fixture("bert-sentence")).unwrap(), PATH));
    assert!(saved.classify("the cat").unwrap().probability > 0.5);
    let error = saved.export(ExportFormat::Transformers, run.path("exported")).unwrap_err();
    assert!(error.to_string().contains("use the encoder's own `head`"), "{error}");
    assert!(!run.path("exported").exists());
}

#[test]
fn adapters_are_merged_in_the_export() {
    const PATH: &str = "bert.encoder.layer.0.attention.self.query.W";
    let run = Run::on("a.csv", TEXTS);
    let layer = encoder("bert-sentence", "classes");
    run.train(json!({"@layers": "lora.v1", "layer": layer, "targets": ["query"], "train": ["classifier"]}), 3);
    let pipelines = run.saved_and_exported();
    assert_eq!(values(&pipelines[0], PATH), values(&Pipeline::open(fixture("bert-sentence")).unwrap(), PATH));
    assert_ne!(values(&pipelines[1], PATH), values(&pipelines[0], PATH));
    assert_same_answer(&pipelines, "the cat sat");
    let archive = Archive::open(run.path("exported/model.safetensors")).unwrap();
    assert!(archive.contains("bert.encoder.layer.0.attention.self.query.weight"));
}

#[test]
fn an_export_replaces_nothing_and_stays_in_its_folder() {
    let run = Run::on("mine.txt", "mine");
    let published = Pipeline::open(fixture("bert-reranker")).unwrap();
    let export =
        |pipeline: &Pipeline, to: &Path| pipeline.export(ExportFormat::Transformers, to).unwrap_err().to_string();
    assert!(export(&published, run.0.path()).contains("not empty"));
    export(&published, &run.1);
    assert!(export(&published.with_weights(Weights::Int8).unwrap(), &run.path("new")).contains("is quantized"));

    let environment = Environment::new();
    let mut saved = Pipeline::saved_model(fixture("bert-sentence"), &environment).unwrap();
    let files = &mut saved.preprocessing["state"]["processor"]["files"];
    files["modules.json"] = files["modules.json"].as_str().unwrap().replace("1_Pooling", "../outside").into();
    files["../outside/config.json"] = files["1_Pooling/config.json"].clone();
    assert!(
        export(&Pipeline::from_saved(saved, &environment).unwrap(), &run.path("new")).contains("outside its folder")
    );
    assert_eq!(fs::read_dir(run.0.path()).unwrap().count(), 1);
    assert_eq!(fs::read_to_string(&run.1).unwrap(), "mine");
}

#[test]
fn a_published_model_is_saved_with_its_head_and_prompt() {
    let run = Run::on("a.txt", "");
    let with_prompt = Pipeline::open(fixture("bert-modules")).unwrap().with_prompt_name("query").unwrap();
    for published in [with_prompt, Pipeline::open(fixture("bert-reranker")).unwrap()] {
        published.save(run.path("saved")).unwrap();
        assert_same_answer(&[published, Pipeline::open(run.path("saved")).unwrap()], "the cat");
    }
}

#[test]
fn entities_are_learnt_and_found_past_the_models_limit() {
    // The model takes 24 tokens.
    let long = format!("{}cat B-PET\n{0}Paris B-LOC\n", "the O\n".repeat(25));
    let run = Run::on("a.conll", &format!("{}{long}", "cat B-PET\nParis B-LOC\n\n".repeat(4)));
    let trained = run.train(run.quiet_encoder("tokens"), 25);
    assert_eq!(trained.best.dev.unwrap().get("f1"), Some(1.0));
    let score = run.evaluate(&trained.pipeline);
    assert_eq!([score.get("f1"), score.get("classes.LOC.support"), score.get("count")], [1.0, 5.0, 60.0].map(Some));

    let text = format!("thé  {}Paris", "the ".repeat(60));
    let found = trained.pipeline.entities(&text).unwrap();
    let last = found.entities.last().unwrap();
    assert_eq!(
        (&*last.label, &*last.text, last.start, last.end, found.is_truncated),
        ("LOC", "Paris", 245, 250, false)
    );
    assert_eq!(trained.pipeline.entities("").unwrap().entities, []);
}

#[test]
fn pairs_teach_each_text_to_find_its_own() {
    // The repeated pair would keep the loss above 0.3 if it counted as its own wrong answer.
    let run = Run::on("a.csv", &format!("{PAIRS}the cat,sat\n"));
    assert!(run.evaluate(&Pipeline::open(fixture("bert-sentence")).unwrap()).get("mrr").unwrap() < 0.9);
    let trained = run.train(run.quiet_encoder("embedding"), 8);
    assert!(trained.best.dev.unwrap().loss < 0.2);
    assert_eq!(run.evaluate(&trained.pipeline).get("accuracy"), Some(1.0));
    let Answer::Embedding(both) = trained.pipeline.predict(("the cat", "sat")).unwrap() else { panic!() };
    assert!(is_close(&json!(both.pair), &json!(trained.pipeline.embed("sat").unwrap().vector)));
}

#[test]
fn data_that_would_teach_the_wrong_thing_is_refused() {
    let refused = [
        ("embedding", "text,text_pair,label\na,b,0\nc,d,1\n", "whatever column \"label\" says"),
        ("embedding", "text,text_pair,score\na,b,0.2\n", "whatever column \"score\" says"),
        ("embedding", "text\na\nb\n", "a.csv:2: expected a pair"),
        ("tokens", "a O\n\nb O\n", "every tag is O"),
        ("tokens", "a DET\n", "a.csv:1: expected a tag such as O"),
        ("classes", "id,review,stars\n1,a,5\n", "no column `text`"),
        ("classifier", TEXTS, "expected one of `embedding`, `classes`, `tokens`"),
    ];
    for (head, data, expected) in refused {
        let error = Run::on("a.csv", data).training(encoder("bert-sentence", head), 1).unwrap_err().to_string();
        assert!(error.contains(expected), "{error}");
    }
}

#[cfg(feature = "images")]
#[test]
fn vit_and_dinov2_are_backbones() {
    use sinew_tasks::data::images::Picture;

    for name in ["vit-classifier", "dinov2"] {
        let run = Run(tempfile::tempdir().unwrap(), crate::fixture("photos"));
        let mut model = encoder(name, "classes");
        model["freeze"] = true.into();
        let trained = run.train(model, 6);
        assert_eq!(trained.score.unwrap().get("accuracy"), Some(1.0), "{name}");
        assert_same_answer(&run.saved_and_exported(), Picture::open(run.1.join("red/0.png")).unwrap());
    }
}
