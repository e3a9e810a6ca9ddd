//! Folders that were changed or damaged.

use std::collections::BTreeMap;
use std::fs;
use std::path::{Path, PathBuf};

use sinew_transformers::registry::files::{load_safetensors, save_safetensors};
use sinew_transformers::registry::{Json, json};
use sinew_transformers::{Hub, Pretrained, Tensor, TextModel, cpu};
use tempfile::TempDir;

use crate::{TOLERANCE, answers, assert_close, distance, fixture, load, offline, text_of, values_of};

pub(crate) struct Changed(TempDir);

fn copy(from: &Path, to: &Path) {
    fs::create_dir_all(to).unwrap();
    for entry in fs::read_dir(from).unwrap().map(Result::unwrap) {
        let target = to.join(entry.file_name());
        if entry.path().is_dir() { copy(&entry.path(), &target) } else { _ = fs::copy(entry.path(), target).unwrap() }
    }
}

impl Changed {
    pub(crate) fn of(name: &str) -> Self {
        let folder = tempfile::tempdir().unwrap();
        copy(&fixture(name), folder.path());
        Self(folder)
    }

    pub(crate) fn path(&self, file: &str) -> PathBuf {
        self.0.path().join(file)
    }

    fn json(self, file: &str, change: impl FnOnce(&mut Json)) -> Self {
        let mut value = serde_json::from_slice(&fs::read(self.path(file)).unwrap()).unwrap();
        change(&mut value);
        fs::write(self.path(file), value.to_string()).unwrap();
        self
    }

    pub(crate) fn set(self, file: &str, key: &str, value: Json) -> Self {
        self.json(file, |settings| settings[key] = value)
    }

    fn tensors(self, change: impl FnOnce(&mut BTreeMap<String, Tensor>)) -> Self {
        let path = self.path("model.safetensors");
        let mut tensors = load_safetensors(&path, cpu()).unwrap();
        change(&mut tensors);
        save_safetensors(path, &tensors).unwrap();
        self
    }

    fn without(self, file: &str) -> Self {
        fs::remove_file(self.path(file)).unwrap();
        self
    }

    fn load(&self) -> TextModel {
        load(self.0.path()).unwrap()
    }

    #[track_caller]
    pub(crate) fn assert_refused(self, parts: &[&str]) {
        let error = Pretrained::load(self.0.path(), &offline(), cpu()).unwrap_err().to_string();
        assert!(parts.iter().all(|part| error.contains(part)), "expected {parts:?} in: {error}");
    }
}

/// How far `model` is from what Python gave for the fixture `name`.
fn distance_from(name: &str, model: &TextModel) -> f32 {
    let answers = answers(&format!("{name}/answers.jsonl"));
    let got: Vec<_> =
        model.predict(answers.iter().map(text_of)).unwrap().into_iter().flat_map(|it| it.values).collect();
    distance(&got, &Vec::from_iter(answers.iter().flat_map(values_of)))
}

#[test]
fn the_two_forms_of_gelu_are_told_apart() {
    let with = |name| Changed::of("roberta-masked").set("config.json", "hidden_act", json!(name)).load();
    assert!(distance_from("roberta-masked", &with("gelu")) < TOLERANCE);
    assert!(distance_from("roberta-masked", &with("gelu_new")) > TOLERANCE);
    assert_eq!(with("gelu_new").predict(["a"]).unwrap(), with("gelu_pytorch_tanh").predict(["a"]).unwrap());
}

#[test]
fn an_absent_key_has_the_default_of_pythons_class() {
    let bare = |config: &mut Json| {
        for key in ["hidden_act", "layer_norm_eps", "type_vocab_size", "architectures"] {
            config.as_object_mut().unwrap().remove(key).unwrap();
        }
    };
    assert!(distance_from("bert-sentence", &Changed::of("bert-sentence").json("config.json", bare).load()) < TOLERANCE);
}

#[test]
fn modernbert_reads_its_first_releases_keys() {
    let with_local_theta = |theta: f64| {
        let older = |config: &mut Json| {
            config["layer_types"] = Json::Null;
            config["rope_parameters"] = Json::Null;
            config["global_attn_every_n_layers"] = json!(2);
            config["local_rope_theta"] = json!(theta);
        };
        distance_from("modernbert-classifier", &Changed::of("modernbert-classifier").json("config.json", older).load())
    };
    assert!(with_local_theta(10_000.0) < TOLERANCE);
    assert!(with_local_theta(100.0) > TOLERANCE);
}

#[test]
fn the_base_models_prefix_may_be_there_or_not() {
    let rename = |new: fn(&str) -> String| {
        move |tensors: &mut BTreeMap<String, Tensor>| {
            *tensors = tensors.iter().map(|(name, tensor)| (new(name), tensor.clone())).collect();
        }
    };
    let prefixed = Changed::of("bert-sentence").tensors(rename(|name| format!("bert.{name}")));
    assert!(distance_from("bert-sentence", &prefixed.load()) < TOLERANCE);
    let bare = Changed::of("bert-unigram").tensors(rename(|name| name.replace("bert.", "")));
    assert!(distance_from("bert-unigram", &bare.load()) < TOLERANCE);
}

#[test]
fn a_tensor_that_is_missing_spare_or_misshapen_is_named() {
    const BIAS: &str = "encoder.layer.1.output.dense.bias";
    let sentence = || Changed::of("bert-sentence");
    sentence().tensors(|tensors| _ = tensors.remove(BIAS)).assert_refused(&["model.safetensors", "missing", BIAS]);
    let spare = sentence().tensors(|tensors| _ = tensors.insert("adapter.bias".into(), tensors[BIAS].clone()));
    spare.assert_refused(&["spare", "`adapter.bias`"]);
    sentence().set("config.json", "num_hidden_layers", json!(1)).assert_refused(&["spare", "encoder.layer.1."]);
    sentence().set("config.json", "intermediate_size", json!(21)).assert_refused(&["intermediate.dense.weight", "21"]);
}

#[test]
fn a_setting_that_is_not_implemented_is_named() {
    let refused = [
        ("bert-sentence", "config.json", "position_embedding_type", json!("relative_key")),
        ("bert-sentence", "config.json", "hidden_act", json!("mish")),
        ("bert-sentence", "config.json", "is_decoder", json!(true)),
        ("bert-sentence", "config.json", "auto_map", json!({"AutoModel": "modeling.Mine"})),
        ("bert-sentence", "config.json", "quantization_config", json!({"bits": 4})),
        ("bert-sentence", "config.json", "num_attention_heads", json!(5)),
        ("bert-sentence", "config.json", "num_attention_heads", json!(0)),
        ("bert-sentence", "config.json", "num_hidden_layers", json!(1u64 << 40)),
        ("bert-sentence", "config.json", "hidden_size", json!("wide")),
        ("bert-sentence", "tokenizer_config.json", "tokenizer_class", json!("BertJapaneseTokenizer")),
        ("bert-sentence", "1_Pooling/config.json", "pooling_mode", json!("median")),
        ("bert-modules", "2_Dense/config.json", "activation_function", json!("mine.Tanh")),
        ("bert-modules", "2_Dense/config.json", "in_features", json!(12)),
        ("bert-modules", "sentence_bert_config.json", "transformer_task", json!("fill-mask")),
        ("bert-modules", "config_sentence_transformers.json", "default_prompt_name", json!("other")),
        ("bert-unigram", "config.json", "architectures", json!(["BertForQuestionAnswering"])),
        ("bert-unigram", "config.json", "id2label", json!({"0": "a", "2": "c"})),
        ("bert-unigram", "tokenizer_config.json", "model_max_length", json!(2)),
        ("modernbert-classifier", "config.json", "rope_scaling", json!({"rope_type": "yarn"})),
    ];
    for (name, file, key, value) in refused {
        Changed::of(name).set(file, key, value).assert_refused(&[file.rsplit('/').next().unwrap(), key]);
    }
}

#[test]
fn another_architecture_is_refused_with_the_known_ones_before_its_weights_are_looked_for() {
    let other = Changed::of("bert-sentence").set("config.json", "model_type", json!("t5")).without("model.safetensors");
    other.assert_refused(&["\"t5\"", "bert, distilbert, roberta, xlm-roberta, mpnet, modernbert, vit, dinov2"]);
}

#[test]
fn a_module_that_is_unknown_or_outside_the_folder_is_refused() {
    let other = |modules: &mut Json| modules[2]["type"] = json!("sentence_transformers.models.LSTM");
    Changed::of("bert-sentence").json("modules.json", other).assert_refused(&["modules.json", "module 2", "LSTM"]);
    let outside = |modules: &mut Json| modules[1]["path"] = json!("../1_Pooling");
    Changed::of("bert-sentence").json("modules.json", outside).assert_refused(&["../1_Pooling"]);
}

#[test]
fn a_missing_or_broken_file_is_named_and_a_pickle_is_not_read() {
    let pickled = Changed::of("bert-sentence");
    fs::rename(pickled.path("model.safetensors"), pickled.path("pytorch_model.bin")).unwrap();
    pickled.assert_refused(&["there is no model.safetensors", "pickle"]);
    Changed::of("bert-sentence").without("1_Pooling/config.json").assert_refused(&["1_Pooling/config.json"]);
    Changed::of("bert-entities").without("vocab.txt").assert_refused(&["there is no vocab.txt"]);
    Changed::of("bert-unigram").without("tokenizer.json").assert_refused(&["there is no tokenizer.json"]);
    Changed::of("bert-sentence").set("tokenizer.json", "model", json!(3)).assert_refused(&["tokenizer.json"]);
}

#[test]
fn a_tokenizer_that_its_library_panics_on_is_an_error() {
    let charsmap = json!({"type": "Precompiled", "precompiled_charsmap": null});
    Changed::of("bert-unigram").set("tokenizer.json", "normalizer", charsmap).assert_refused(&["tokenizer.json"]);
    let without_ids = |tokenizer: &mut Json| tokenizer["post_processor"]["special_tokens"] = json!({});
    Changed::of("modernbert-classifier").json("tokenizer.json", without_ids).assert_refused(&["tokenizer.json"]);
}

#[test]
fn weights_that_give_no_numbers_are_an_error() {
    let damage = |tensors: &mut BTreeMap<String, Tensor>| {
        let bias = tensors.get_mut("embeddings.LayerNorm.bias").unwrap();
        *bias = bias.full_like(f64::NAN).unwrap();
    };
    let error = Changed::of("bert-sentence").tensors(damage).load().predict(["a"]).unwrap_err();
    assert!(error.to_string().contains("not finite"), "{error}");
}

#[test]
fn a_hub_name_needs_no_file_but_those_that_are_read() {
    const COMMIT: &str = "0123456789abcdef0123456789abcdef01234567";
    let cache = tempfile::tempdir().unwrap();
    let repository = cache.path().join("models--owner--tiny");
    copy(&fixture("bert-sentence"), &repository.join("snapshots").join(COMMIT));
    let absent = repository.join(".no_exist").join(COMMIT);
    fs::create_dir_all(&absent).unwrap();
    fs::write(absent.join("config_sentence_transformers.json"), "").unwrap();

    // Offline, asking for any file that the cache doesn't know is an error.
    let hub = Hub::new("", cache.path()).with_offline(true);
    let source = format!("hf:owner/tiny@{COMMIT}");
    assert!(Pretrained::is_source(&source, &hub).unwrap());
    let answer = &answers("bert-sentence/answers.jsonl")[0];
    let model = TextModel::load(&source, &hub, cpu()).unwrap();
    assert_close(&model.predict([text_of(answer)]).unwrap()[0].values, &values_of(answer));
}
