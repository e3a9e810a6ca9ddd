use std::fs;
use std::path::Path;

use sinew_registry::json;
use sinew_registry::prelude::*;
use sinew_testkit::device;

fn saved(bias: f32) -> SavedModel {
    let (registry, config) = (Registry::new(), "[model]\n@layers = \"Linear.v1\"".parse().unwrap());
    let mut model: Model = registry.build(&config, "model").unwrap();
    model.set_param("W", Tensor::new([[1.0f32, 2.0], [3.0, 4.0]], device()).unwrap()).unwrap();
    model.set_param("b", Tensor::new([bias, 0.0], device()).unwrap()).unwrap();
    let mut saved = SavedModel::new(registry.fill(&config).unwrap(), model);
    (saved.labels, saved.preprocessing) = (vec!["no".into(), format!("{bias}")], json!({"divide_by": 2}));
    saved
}

/// The bias that the folder's model was saved with, after checking that its files agree on it.
fn load(folder: &Path) -> Result<f32> {
    let saved = SavedModel::load(folder, &Registry::new(), device())?;
    let y = saved.model.predict::<Tensor>(Tensor::new([[1.0f32, 1.0]], device())?)?.to_vec::<f32>()?;
    assert_eq!(
        (y[1], &saved.labels[1], saved.preprocessing),
        (7.0, &format!("{}", y[0] - 3.0), json!({"divide_by": 2}))
    );
    Ok(y[0] - 3.0)
}

fn names(folder: &Path) -> Vec<String> {
    let mut names: Vec<_> =
        fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().file_name().into_string().unwrap()).collect();
    names.sort();
    names
}

#[test]
fn the_first_format_still_loads() {
    assert_eq!(load(&Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/fixtures/saved-v1")).unwrap(), 0.5);
}

#[test]
fn only_in_the_first_format_may_a_file_override_its_config() -> Result<()> {
    let folder = tempfile::tempdir().unwrap();
    let registry = Registry::new();
    let config: Config = "[model]\n@layers = Dropout.v1\nrate = 0.5\n[private]\nkey = 1".parse()?;
    SavedModel::new(registry.fill(&config)?, registry.build(&config, "model")?).save(&folder, &registry)?;
    let edit = |name: &str, from: &str, to: &str| {
        let text = fs::read_to_string(folder.path().join(name)).unwrap();
        assert!(text.contains(from) && !text.contains("private"), "{text}");
        fs::write(folder.path().join(name), text.replace(from, to)).unwrap();
    };
    edit("config.cfg", "0.5", "0.25");
    let refusal = SavedModel::load(&folder, &registry, device()).unwrap_err().to_string();
    assert!(refusal.contains("`dropout_rate` is 0.25 here, but 0.5 in the file"), "{refusal}");
    edit("meta.json", "\"format_version\": 2", "\"format_version\": 1");
    assert_eq!(SavedModel::load(&folder, &registry, device())?.model.attr::<f64>("dropout_rate")?, 0.5);
    Ok(())
}

#[test]
fn a_save_replaces_its_own_files_and_no_others() {
    let temporary = tempfile::tempdir().unwrap();
    let folder = temporary.path();
    fs::write(folder.join("notes.txt"), "mine").unwrap();
    saved(1.0).save_with(folder, &Registry::new(), &[("old.csv", b"stale")]).unwrap();
    saved(2.0).save(folder, &Registry::new()).unwrap();
    assert_eq!(names(folder), ["config.cfg", "meta.json", "model.safetensors", "notes.txt"]);

    for extra in ["notes.txt", "../outside", "meta.json"] {
        assert!(SavedModel::check_destination(folder, &[extra]).is_err(), "{extra}");
        assert!(saved(3.0).save_with(folder, &Registry::new(), &[(extra, b"theirs")]).is_err(), "{extra}");
    }
    assert_eq!((load(folder).unwrap(), fs::read(folder.join("notes.txt")).unwrap()), (2.0, b"mine".to_vec()));
    SavedModel::check_destination(folder.join("a/b"), &[]).unwrap();
    assert!(!folder.join("a").exists());
}

#[test]
fn a_save_that_is_cut_short_anywhere_leaves_one_whole_model() {
    let files = ["config.cfg", "model.safetensors", "meta.json"];
    let stages = [
        (".sinew-writing", 0, 1.0),
        (".sinew-written", 0, 2.0),
        (".sinew-written", 2, 2.0),
        (".sinew-written", 3, 2.0),
    ];
    for (staging, moved, expected) in stages {
        let temporary = tempfile::tempdir().unwrap();
        let folder = temporary.path();
        saved(1.0).save(folder, &Registry::new()).unwrap();
        saved(2.0).save(folder.join(staging), &Registry::new()).unwrap();
        files[..moved].iter().for_each(|name| fs::rename(folder.join(staging).join(name), folder.join(name)).unwrap());
        assert_eq!(load(folder).unwrap(), expected, "{staging} with {moved} moved");

        saved(3.0).save(folder, &Registry::new()).unwrap();
        assert_eq!((load(folder).unwrap(), names(folder).len()), (3.0, 3));
    }
}

#[test]
fn a_failed_save_leaves_the_previous_model() {
    let folder = tempfile::tempdir().unwrap();
    saved(1.0).save(&folder, &Registry::new()).unwrap();
    assert!(saved(2.0).save_with(&folder, &Registry::new(), &[(&"too long".repeat(100), b"")]).is_err());
    assert_eq!((load(folder.path()).unwrap(), names(folder.path()).len()), (1.0, 3));
}

#[test]
fn a_damaged_folder_names_the_file() {
    let cases = [
        ("meta.json", r#"{"format_version": 3}"#, "meta.json: the format version is 3, but this sinew reads 1 to 2"),
        ("meta.json", "{", "meta.json: EOF"),
        ("config.cfg", "[model]\n@layers = \"Relu.v1\"", "model.safetensors: "),
        ("model.safetensors", "", "model.safetensors: "),
    ];
    for (name, contents, expected) in cases {
        let folder = tempfile::tempdir().unwrap();
        saved(1.0).save(&folder, &Registry::new()).unwrap();
        fs::write(folder.path().join(name), contents).unwrap();
        let error = load(folder.path()).unwrap_err().to_string();
        assert!(error.contains(expected), "{error}");
    }
}

#[test]
fn a_layer_from_another_crate_is_saved_and_loaded_by_name() {
    struct Scale;
    impl Layer for Scale {
        fn forward(&self, x: &Value, pass: &Pass) -> Result<Value> {
            x.map_array(|x| x.mul(pass.param("gain")?))
        }
    }
    let mut registry = Registry::new();
    register! { registry,
        /// Multiplies each column by a learned gain.
        "Scale.v1"(nI: Option<usize> = null, start: f64 = 1.0) -> Model {
            Ok(Model::new("scale", Scale).with_dim("nI", nI).with_param("gain", ["nI"], Initializer::constant(start)))
        }
    }
    let config = registry.fill(&"[model]\n@layers = \"Scale.v1\"\nstart = 3".parse().unwrap()).unwrap();
    let (mut model, x): (Model, _) =
        (registry.build(&config, "model").unwrap(), Tensor::new([[2.0f32]], device()).unwrap());
    model.initialize(Init::new().input(&x)).unwrap();
    let folder = tempfile::tempdir().unwrap();
    SavedModel::new(config, model).save(&folder, &registry).unwrap();

    let loaded = SavedModel::load(&folder, &registry, device()).unwrap();
    assert_eq!(loaded.model.predict::<Tensor>(x).unwrap().to_vec::<f32>().unwrap(), [6.0]);
    let error = load(folder.path()).unwrap_err().to_string();
    assert!(error.contains("has no function \"Scale.v1\" (one of your own must be registered first)"), "{error}");
}

#[test]
fn a_save_removes_nothing_outside_the_folder_whatever_its_list_of_files_says() {
    let parent = tempfile::tempdir().unwrap();
    let (folder, outside) = (parent.path().join("model"), parent.path().join("mine"));
    fs::write(&outside, "mine").unwrap();
    saved(1.0).save(&folder, &Registry::new()).unwrap();
    let listed = format!("\"files\": [\"../mine\", {},", sinew_registry::json!(outside));
    let meta = fs::read_to_string(folder.join("meta.json")).unwrap().replace("\"files\": [", &listed);
    assert!(meta.contains("../mine"));
    fs::write(folder.join("meta.json"), meta).unwrap();
    saved(2.0).save(&folder, &Registry::new()).unwrap();
    assert_eq!((load(&folder).unwrap(), fs::read(outside).unwrap()), (2.0, b"mine".into()));
}

#[test]
fn a_model_that_would_not_load_is_not_saved() {
    let cases = [("[model]\n@layers = \"Mine.v1\"", "Mine.v1"), ("[training]\nseed = 1", "model")];
    let folder = tempfile::tempdir().unwrap();
    saved(1.0).save(&folder, &Registry::new()).unwrap();
    for (config, cause) in cases {
        let mut stale = saved(2.0);
        stale.config = config.parse().unwrap();
        let error = stale.save(&folder, &Registry::new()).unwrap_err().to_string();
        let reason = error.strip_prefix("not saved, since the model would not load with its config: ");
        assert!(reason.is_some_and(|reason| reason.contains(cause)), "{error}");
        assert_eq!(load(folder.path()).unwrap(), 1.0);
    }
}

/// A trunk and a head of 3 outputs, as a config builds them.
fn with_head() -> Result<(SavedModel, Tensor)> {
    let config: Config = "[model]\n@layers = chain.v1\n[model.*.trunk]\n@layers = Relu.v1\nnO = 4\ndropout = 0.1\n\
                          [model.*.head]\n@layers = Linear.v1\nnO = 3"
        .parse()?;
    let x = Tensor::new([[1.0f32, -2.0], [0.5, 3.0]], cpu())?;
    let mut model: Model = Registry::new().build(&config, "model")?;
    model.initialize(Init::new().input(&x))?;
    Ok((SavedModel::new(Registry::new().fill(&config)?, model), x))
}

#[test]
fn a_model_whose_head_was_replaced_is_saved_with_a_config_that_builds_it() -> Result<()> {
    use sinew_registry::layers::*;
    let dense =
        [linear, sigmoid, relu, gelu, mish, swish, dish, hard_swish, hard_swish_mobilenet, hard_sigmoid, hard_tanh];
    let others: [Model; 7] = [
        softmax(5).into(),
        softmax(5).temperature(2.0).normalize_outputs(false).into(),
        relu_k(5, 0.25).into(),
        maxout(5, 2).dropout(0.3).normalize(true).into(),
        chain((dropout(0.4), residual(gelu(4)), batch_norm(None), linear(5), softmax_activation())),
        chain((flatten(), layer_norm_with(None, 0.1), with_array(linear(5)), sigmoid_activation())),
        noop(),
    ];
    let folder = tempfile::tempdir().unwrap();
    for head in dense.map(|layer| Model::from(layer(Some(5)))).into_iter().chain(others) {
        let (mut saved, x) = with_head()?;
        saved.model.replace("head", head)?;
        saved.model.initialize(Init::new().input(&x))?;
        for (_, weights, _) in saved.model.parameters_mut() {
            *weights = sinew_testkit::noise(weights.shape()).to_device(cpu())?;
        }
        saved.save(&folder, &Registry::new())?;

        let loaded = SavedModel::load(&folder, &Registry::new(), cpu())?;
        let [got, want] = [&loaded, &saved].map(|it| it.model.predict::<Tensor>(&x).unwrap().to_vec::<f32>().unwrap());
        assert_eq!(got, want, "{}", loaded.config);
        assert_eq!(loaded.config.get("model.*.trunk"), saved.config.get("model.*.trunk"));
        assert_eq!(loaded.model.at("head")?.name(), saved.model.at("head")?.name());
    }
    Ok(())
}

#[test]
fn a_new_head_needs_its_labels_and_a_function_that_builds_it() -> Result<()> {
    let folder = tempfile::tempdir().unwrap();
    let (mut saved, x) = with_head()?;
    saved.labels = ["a", "b", "c"].map(String::from).into();
    let own = Model::from_fn("mine", |x, _| Ok(x.clone()));
    for (head, cause) in [(layers::linear(5).into(), "5 outputs but 3 labels"), (own, "found mine; put that layer in")]
    {
        saved.model.replace("head", head)?;
        saved.model.initialize(Init::new().input(&x))?;
        let error = saved.save(&folder, &Registry::new()).unwrap_err().to_string();
        assert!(error.starts_with("not saved") && error.contains(cause), "{error}");
    }
    Ok(())
}
