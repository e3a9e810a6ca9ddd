use std::collections::BTreeMap;
use std::fs;
use std::path::Path;
use std::sync::LazyLock;

use sinew_files::to_safetensors;
use sinew_ops_core::spatial::{ConvOptions, Normalizer, PoolOptions};
use sinew_registry::prelude::*;
use sinew_registry::{Json, json};
use sinew_timm::{Hub, Pretrained};
use tempfile::TempDir;

use crate::assert_error;

/// A ResNet-18 with three classes, written out under timm's names. Each tensor is drawn when it is first asked for.
#[derive(Default)]
struct Reference(BTreeMap<String, Tensor>);

impl Reference {
    fn draw(&mut self, name: String, shape: &[usize], low: f64, high: f64) -> Result<Tensor> {
        let tensor = Key::new(self.0.len() as u64, cpu())?.uniform(shape, DType::F32)?.mul(high - low)?.add(low)?;
        Ok(self.0.entry(name).or_insert(tensor).clone())
    }

    fn conv(
        &mut self,
        x: &Tensor,
        [conv, norm]: [&str; 2],
        outputs: usize,
        side: usize,
        stride: usize,
    ) -> Result<Tensor> {
        let limit = (3.0 / (x.shape()[1] * side * side) as f64).sqrt();
        let kernel = self.draw(format!("{conv}.weight"), &[outputs, x.shape()[1], side, side], -limit, limit)?;
        let mut vector = |name: &str, low: f64| self.draw(format!("{norm}.{name}"), &[outputs], low, low + 1.0);
        let (weight, bias) = (vector("weight", 0.5)?, vector("bias", -0.5)?);
        let (mean, variance) = (vector("running_mean", -0.5)?, vector("running_var", 0.5)?);
        self.0.insert(format!("{norm}.num_batches_tracked"), Tensor::new(9i64, cpu())?);
        let y = x.conv2d(&kernel, None, ConvOptions::new().stride(stride).padding(side / 2))?;
        y.batch_norm(Normalizer::new(&mean, &variance).weight(&weight).bias(&bias))
    }

    fn logits(&mut self, x: &Tensor) -> Result<Tensor> {
        let mut x =
            self.conv(x, ["conv1", "bn1"], 64, 7, 2)?.relu()?.max_pool2d(PoolOptions::new(3).stride(2).padding(1))?;
        for (stage, block) in (0..8).map(|nth| (nth / 2, nth % 2)) {
            let (width, stride) = (64 << stage, if stage > 0 && block == 0 { 2 } else { 1 });
            let name = |part: &str| format!("layer{}.{block}.{part}", stage + 1);
            let y = self.conv(&x, [&name("conv1"), &name("bn1")], width, 3, stride)?.relu()?;
            if stride == 2 {
                x = self.conv(&x, [&name("downsample.0"), &name("downsample.1")], width, 1, 2)?;
            }
            x = (self.conv(&y, [&name("conv2"), &name("bn2")], width, 3, 1)? + x)?.relu()?;
        }
        let (weight, bias) =
            (self.draw("fc.weight".into(), &[3, 512], -0.1, 0.1)?, self.draw("fc.bias".into(), &[3], -1.0, 1.0)?);
        x.mean([2, 3])?.linear(&weight, Some(&bias))
    }
}

pub(crate) struct Sample {
    tensors: BTreeMap<String, Tensor>,
    pub(crate) weights: Vec<u8>,
    x: Tensor,
    logits: Tensor,
}

pub(crate) static SAMPLE: LazyLock<Sample> = LazyLock::new(|| {
    let (mut reference, x) =
        (Reference::default(), Key::new(7, cpu()).unwrap().normal([2, 3, 40, 33], DType::F32).unwrap());
    let logits = reference.logits(&x).unwrap();
    Sample { weights: to_safetensors(&reference.0).unwrap(), tensors: reference.0, x, logits }
});

pub(crate) fn config() -> Json {
    let names = json!({"0": "n1", "2": "n3"});
    json!({"architecture": "resnet18", "num_classes": 3, "label_names": names, "label_descriptions": {"n3": "owl"},
           "pretrained_cfg": {"input_size": [3, 40, 33], "first_conv": "conv1"}})
}

fn folder(config: &Json, weights: &[u8]) -> TempDir {
    let folder = tempfile::tempdir().unwrap();
    fs::write(folder.path().join("config.json"), config.to_string()).unwrap();
    fs::write(folder.path().join("model.safetensors"), weights).unwrap();
    folder
}

/// Local folders never use it.
fn no_hub() -> Hub {
    Hub::new("", "")
}

fn load(folder: impl AsRef<Path>) -> Result<Pretrained> {
    Pretrained::load(folder, &no_hub(), cpu())
}

#[track_caller]
pub(crate) fn assert_is_the_sample(pretrained: &Pretrained) {
    let logits: Tensor = pretrained.model.predict(&SAMPLE.x).unwrap();
    let error = (logits - &SAMPLE.logits).and_then(|error| error.abs()?.max(..)?.item::<f32>()).unwrap();
    assert!(error < 1e-3, "the logits are off by {error}");
}

#[test]
fn a_folder_gives_the_network_that_its_names_describe() {
    let pretrained = load(folder(&config(), &SAMPLE.weights)).unwrap();
    assert_is_the_sample(&pretrained);
    assert_eq!(pretrained.labels, ["n1", "1", "owl"]);
    assert_eq!(pretrained.preprocessing.size(), [40, 33]);
}

#[test]
fn labels_are_found_wherever_timm_saves_them() {
    let cases = [
        // keys at the top, keys in `pretrained_cfg`, labels
        (json!({}), json!({"num_classes": 3, "label_names": ["cat", "dog", "owl"]}), ["cat", "dog", "owl"]),
        (json!({}), json!({"label_names": {"1": "n1"}, "label_descriptions": {"n1": "dog"}}), ["0", "dog", "2"]),
        (json!({"label_names": ["a", "b", "c"]}), json!({"label_names": ["cat", "dog", "owl"]}), ["a", "b", "c"]),
        (json!({}), json!({"num_classes": 1000, "label_names": ["cat", "dog", "owl"]}), ["cat", "dog", "owl"]),
        (json!({}), json!({"num_classes": 2, "label_names": ["of the", "old head"]}), ["0", "1", "2"]),
    ];
    let saved = folder(&config(), &SAMPLE.weights);
    for (mut config, nested, labels) in cases {
        config["architecture"] = json!("resnet18");
        config["num_classes"] = json!(3);
        config["model_args"] = json!({"in_chans": 3, "num_classes": 3, "global_pool": "avg"});
        config["pretrained_cfg"] = nested;
        fs::write(saved.path().join("config.json"), config.to_string()).unwrap();
        assert_eq!(load(&saved).unwrap().labels, labels, "{config}");
    }
}

#[test]
fn weights_may_come_in_shards() {
    let (head, features): (BTreeMap<_, _>, _) =
        SAMPLE.tensors.clone().into_iter().partition(|(name, _)| name.starts_with("fc."));
    let sharded = folder(&config(), &to_safetensors(&features).unwrap());
    let in_folder = |file: &str| sharded.path().join(file);
    fs::rename(in_folder("model.safetensors"), in_folder("1.safetensors")).unwrap();
    fs::write(in_folder("2.safetensors"), to_safetensors(&head).unwrap()).unwrap();
    let index = json!({"weight_map": {"conv1.weight": "1.safetensors", "fc.weight": "2.safetensors"}});
    fs::write(in_folder("model.safetensors.index.json"), index.to_string()).unwrap();
    assert_is_the_sample(&load(&sharded).unwrap());

    fs::write(in_folder("1.safetensors"), to_safetensors(&head).unwrap()).unwrap();
    assert_error(load(&sharded), "is in both 1.safetensors and 2.safetensors");
}

#[test]
fn weights_in_half_precision_load_as_f32() -> Result<()> {
    for dtype in [DType::F16, DType::BF16] {
        let stored = |(name, x): (&String, &Tensor)| Ok((name.clone(), x.cast(dtype)?));
        let tensors: BTreeMap<_, _> = SAMPLE.tensors.iter().map(stored).collect::<Result<_>>()?;
        let model = load(folder(&config(), &to_safetensors(&tensors)?))?.model;
        assert_eq!(model.dtype(), Some(DType::F32));
        let logits = model.predict::<Tensor>(&SAMPLE.x)?;
        let error = ((logits - &SAMPLE.logits)?.abs()?.max(..)? / SAMPLE.logits.abs()?.max(..))?;
        assert!(error.item::<f32>()? < 0.03, "{dtype}: the logits are off by {error}");
    }
    Ok(())
}

#[test]
fn a_config_that_cannot_be_followed_is_refused() {
    let cases = [
        (
            "architecture",
            json!("resnet18d"),
            "config.json: unsupported architecture \"resnet18d\"; expected resnet18, ",
        ),
        ("architecture", Json::Null, "this is not a timm model's config"),
        ("model_args", json!({"drop_rate": 0.1, "act_layer": "gelu"}), "resnet18 with `act_layer` = \"gelu\""),
        ("global_pool", json!("max"), "resnet18 with `global_pool` = \"max\""),
        ("num_classes", json!("3"), "invalid type: string \"3\", expected usize at line 1"),
        ("label_names", json!(["one"]), "1 names for 3 classes"),
        ("label_names", json!({"cat": 0}), "the key \"cat\", which is no index of 3 classes"),
        ("label_names", json!({"1": "a", "2": "b", "3": "c"}), "the key \"3\""),
        ("label_names", json!("names.txt"), "must be a list, or a map from indices"),
        ("model_args", json!({"global_pool": "max"}), "resnet18 with `global_pool` = \"max\""),
        ("model_args", json!({"in_chans": 1}), "resnet18 with `in_chans` = 1"),
        ("model_args", json!({"num_classes": 0}), "resnet18 with `num_classes` = 0"),
        ("pretrained_cfg", json!({"hf_hub_filename": "other.safetensors"}), "only model.safetensors is read"),
        ("num_classes", json!(1u64 << 40), "past the limit"),
        ("pretrained_cfg", json!({"input_size": [1, 28, 28]}), "`input_size`: expected 3 channels"),
        ("pretrained_cfg", json!({"crop_pct": 0}), "`crop_pct`: expected a number from 0.1 to 1"),
        ("pretrained_cfg", json!({"crop_mode": "border"}), "unknown variant `border`"),
    ];
    for (key, value, words) in cases {
        let mut config = config();
        config["global_pool"] = json!("avg");
        config[key] = value;
        assert_error(load(folder(&config, b"")), words);
    }
}

#[test]
fn weights_that_do_not_fit_are_refused() {
    let cases = [
        ("layer2.0.downsample.1.bias", None, "model.safetensors: `layer2.0.downsample.1.bias`: the tensor is missing"),
        ("fc.bias", Some(&SAMPLE.x), "`fc.bias`: linear: argument `b`: expected shape [3], got [2, 3, 40, 33]"),
        ("layer1.0.se.fc1.weight", Some(&SAMPLE.x), "`layer1.0.se.fc1.weight` is not part of resnet18"),
    ];
    for (name, tensor, words) in cases {
        let mut tensors = SAMPLE.tensors.clone();
        tensors.remove(name);
        tensors.extend(tensor.map(|tensor| (name.to_owned(), tensor.clone())));
        assert_error(load(folder(&config(), &to_safetensors(&tensors).unwrap())), words);
    }
    let pickled = folder(&config(), &SAMPLE.weights[..1000]);
    assert_error(load(&pickled), "model.safetensors: ");
    fs::rename(pickled.path().join("model.safetensors"), pickled.path().join("pytorch_model.bin")).unwrap();
    assert_error(load(&pickled), "is a pickle");
}

#[test]
fn frozen_features_survive_training_and_load_without_their_source() {
    let (source, saved, mut registry) =
        (folder(&config(), &SAMPLE.weights), tempfile::tempdir().unwrap(), Registry::new());
    sinew_timm::register(&mut registry, &no_hub());
    let config = |architecture: &str| -> Config {
        let features = format!("source = {}\narchitecture = \"{architecture}\"", json!(source.path()));
        let parts = format!(
            "[model.*.a]\n@layers = \"timm.Features.v1\"\n{features}\n[model.*.b]\n@layers = \"Softmax.v2\"\nnO = 2"
        );
        format!("[model]\n@layers = \"chain.v1\"\n{parts}").parse().unwrap()
    };
    let initialized = |config: &Config| {
        let mut model: Model = registry.build(config, "model")?;
        model.initialize(Init::new().input(&SAMPLE.x)).map(|()| model)
    };
    assert_error(initialized(&config("resnet34")), "`architecture` is \"resnet34\", but ");

    let (config, y) = (config("resnet18"), Tensor::new([0i64, 1], cpu()).unwrap());
    let mut model = initialized(&config).unwrap();
    assert_eq!(sinew_timm::preprocessing_of(&model, &no_hub()).unwrap().unwrap().size(), [40, 33]);
    let mut trainer = Trainer::new(CategoricalCrossentropy::new(), Optimizer::adam(0.001)).with_epochs(2);
    trainer.fit(&mut model, &(SAMPLE.x.clone(), y), None).unwrap();
    let output = |model: &Model| model.predict::<Tensor>(&SAMPLE.x).unwrap().to_vec::<f32>().unwrap();
    assert_ne!(output(&model), [0.5; 4]);
    assert_eq!(output(&model.children()[0]), output(&load(&source).unwrap().model.children()[0]));

    let source_name = source.path().file_name().unwrap().to_string_lossy().into_owned();
    drop(source);
    SavedModel::new(registry.fill(&config).unwrap(), model.clone()).save(&saved, &registry).unwrap();
    assert_eq!(output(&SavedModel::load(&saved, &registry, cpu()).unwrap().model), output(&model));
    for name in ["config.cfg", "model.safetensors"] {
        let start: Vec<_> = fs::read(saved.path().join(name)).unwrap().into_iter().take(1 << 16).collect();
        assert!(!String::from_utf8_lossy(&start).contains(&source_name), "{name}");
    }
}

#[test]
fn a_saved_model_without_parameters_does_not_fetch_them_from_its_source() {
    let (source, mut registry) = (folder(&config(), &SAMPLE.weights), Registry::new());
    sinew_timm::register(&mut registry, &no_hub());
    let features = json!({"@layers": "timm.Features.v1", "source": source.path(), "architecture": "resnet18"});
    let wrapped = ["int8.v1", "quantization_aware.v1"].map(|name| json!({"@layers": name, "layer": features}));
    for model in wrapped.into_iter().chain([features]) {
        let (config, saved) = (Config::from_json(json!({"model": model})).unwrap(), tempfile::tempdir().unwrap());
        SavedModel::new(config.clone(), registry.build(&config, "model").unwrap()).save(&saved, &registry).unwrap();
        let loaded = SavedModel::load(&saved, &registry, cpu()).unwrap().model;
        assert!(loaded.predict::<Tensor>(&SAMPLE.x).is_err() && loaded.param_count() == 0, "{model}");
    }
}
