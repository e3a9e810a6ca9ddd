//! What holds for every layer that is built by its name.

use sinew_registry::prelude::*;
use sinew_registry::{Json, json};
use sinew_testkit::device;

/// A config, an input, and a sample output.
type Case = (Json, Value, Value);

fn layer(name: &str, mut arguments: Json) -> Json {
    arguments["@layers"] = name.into();
    arguments
}

fn config(layer: &Json) -> Config {
    Config::from_json(json!({ "model": layer })).unwrap()
}

fn noise(shape: &[usize], seed: u64) -> Tensor {
    Key::new(seed, device()).unwrap().normal(shape, DType::F32).unwrap()
}

/// The layers whose output has the shape of their input.
fn summable() -> Vec<Case> {
    let (rows, list) = (Value::from(noise(&[3, 4], 0)), Value::from([noise(&[3, 4], 1), noise(&[2, 4], 2)]));
    let hidden =
        "ClippedLinear Dish Gelu HardSigmoid HardSwish HardSwishMobilenet HardTanh Maxout Mish Relu ReluK Swish";
    let mut configs = Vec::new();
    for name in hidden.split(' ').map(|name| format!("{name}.v1")) {
        let variants = [json!({}), json!({"nO": 4, "nI": 4}), json!({"normalize": true, "dropout": 0.2})];
        configs.extend(variants.map(|arguments| layer(&name, arguments)));
    }
    for name in ["Linear.v1", "Sigmoid.v1", "Softmax.v1", "Softmax.v2"] {
        configs.extend([json!({}), json!({"nO": 4, "nI": 4})].map(|arguments| layer(name, arguments)));
    }
    let plain = ["Dropout.v1", "LayerNorm.v1", "Logistic.v1", "sigmoid_activation.v1", "softmax_activation.v1"];
    configs.extend(plain.map(|name| layer(name, json!({}))));
    let recurrent = [false, true].into_iter().flat_map(|bi| {
        [layer("LSTM.v1", json!({"bi": bi})), layer("PyTorchLSTM.v1", json!({"bi": bi, "nO": 4, "nI": 4}))]
    });
    let recurrent = recurrent.map(|lstm| (layer("with_padded.v1", json!({"layer": lstm})), list.clone(), list.clone()));
    configs.into_iter().map(|config| (config, rows.clone(), rows.clone())).chain(recurrent).collect()
}

fn cases() -> Vec<Case> {
    let (rows, ids) = (noise(&[3, 4], 0), Tensor::new([[1i32, 2, 3], [4, 5, 6]], device()).unwrap());
    let (batch, vector) = (Value::from(Ragged::new(rows.clone(), [2, 1]).unwrap()), ids.at(0, 0).unwrap());
    let features = (vector.cast(DType::U64).unwrap(), noise(&[3], 0), Tensor::new([1i32, 1], device()).unwrap());
    let (rows, ids, vector, features) =
        (Value::from(rows), Value::from(ids), Value::from(vector), Value::from(features));
    let (pair, words) = (Value::from((&rows, &rows)), Value::from(["a", "b"]));
    let padded = Value::from(batch.to_ragged().unwrap().to_padded().unwrap());
    let list = Value::from(batch.to_ragged().unwrap().to_list().unwrap());
    let block = json!({
        "attention": layer("MultiHeadAttention.v1", json!({"heads": 2, "key_heads": 1, "rotary_base": 100})),
        "mlp": layer("GatedMLP.v1", json!({"nH": 3})),
        "norm": layer("RMSNorm.v1", json!({})),
        "pre_norm": false,
        "dropout": 0.2,
    });
    let others = [
        ("RMSNorm.v1", json!({}), &rows, &rows),
        ("GatedMLP.v1", json!({"nH": 2, "activation": "gelu"}), &rows, &rows),
        ("MultiHeadAttention.v1", json!({"heads": 2, "causal": true, "window": 1, "dropout": 0.2}), &list, &list),
        ("TransformerBlock.v1", block, &batch, &batch),
        ("reduce_max.v1", json!({}), &batch, &rows),
        ("reduce_mean.v1", json!({}), &batch, &rows),
        ("reduce_sum.v1", json!({}), &batch, &rows),
        ("reduce_first.v1", json!({}), &batch, &rows),
        ("reduce_last.v1", json!({}), &batch, &rows),
        ("expand_window.v1", json!({}), &rows, &rows),
        ("expand_window.v1", json!({}), &batch, &batch),
        ("Dropout.v1", json!({"rate": 0.2}), &batch, &batch),
        ("Dropout.v1", json!({"rate": 0.2}), &padded, &padded),
        ("Dropout.v1", json!({"rate": 0.2}), &list, &list),
        ("Embed.v1", json!({"nO": 4, "nV": 7, "column": 0, "dropout": 0.2}), &ids, &rows),
        ("Embed.v1", json!({"nO": 4, "nV": 4}), &vector, &rows),
        ("HashEmbed.v1", json!({"nO": 1, "nV": 6, "column": 0, "dropout": 0.2}), &ids, &rows),
        ("HashEmbed.v1", json!({"nO": 1, "nV": 2}), &vector, &rows),
        ("MultiSoftmax.v1", json!({"nOs": [1, 3]}), &rows, &rows),
        ("CauchySimilarity.v1", json!({}), &pair, &vector),
        ("ParametricAttention.v1", json!({}), &batch, &batch),
        ("ParametricAttention.v2", json!({}), &batch, &batch),
        ("ParametricAttention.v2", json!({"key_transform": {"@layers": "Gelu.v1"}}), &batch, &batch),
        ("SparseLinear.v1", json!({"length": 16}), &features, &rows),
        ("SparseLinear.v2", json!({"length": 16}), &features, &rows),
        ("remap_ids.v1", json!({"dtype": "f"}), &words, &ids),
        ("remap_ids.v2", json!({"mapping_table": {"2": 9}, "column": 1}), &ids, &ids),
        ("premap_ids.v1", json!({"mapping_table": {"2": 9}, "column": 1}), &ids, &ids),
    ];
    let others = others.map(|(name, arguments, x, y)| (layer(name, arguments), x.clone(), y.clone()));
    summable().into_iter().chain(others).collect()
}

/// With every parameter random, since zero weights would give every row one result.
fn initialized((layer, x, y): &Case, registry: &Registry) -> Model {
    let mut model: Model = registry.build(&config(layer), "model").unwrap();
    model.initialize(Init::new().input(x).output(y)).unwrap_or_else(|error| panic!("{layer}: {error}"));
    model.parameters_mut().for_each(|(id, weights, _)| *weights = noise(weights.shape(), id as u64));
    model
}

fn numbers(value: &Value) -> Vec<f64> {
    value.tensors().into_iter().flat_map(|x| x.cast(DType::F64).unwrap().to_vec::<f64>().unwrap()).collect()
}

fn check_both_passes(case @ (layer, x, sample): &Case, registry: &Registry) {
    let mut model = initialized(case, registry);
    let (y, backprop) = model.begin_update::<Value>(x).unwrap();
    let form = |value: &Value| (std::mem::discriminant(value), value.tensors()[0].rank());
    assert_eq!(form(&y), form(sample), "{layer}");
    let dx = backprop.call::<Value>(&y).unwrap();
    x.zip_with(&dx, |x, dx| x.add(dx)).unwrap_or_else(|error| panic!("{layer}: {error}"));
    assert!(dx.tensors().into_iter().map(Tensor::meta).eq(x.tensors().into_iter().map(Tensor::meta)), "{layer}");
    if let (Some(width), Some(declared)) = (y.width(), model.maybe_dim("nO")) {
        assert_eq!(width, declared, "{layer}");
    }
    let predicted = numbers(&model.predict(x).unwrap());
    model.set_dropout_rate(1.0);
    assert_eq!(numbers(&model.predict(x).unwrap()), predicted, "{layer} drops out in prediction");
}

#[test]
fn the_gradient_has_the_form_of_the_input_and_prediction_never_drops_out() {
    let registry = Registry::new();
    cases().iter().for_each(|case| check_both_passes(case, &registry));
}

#[test]
fn every_layer_runs_and_is_saved_in_half_precision() -> Result<()> {
    let registry = Registry::new();
    for case @ (layer, x, _) in &cases() {
        for (dtype, tolerance) in [(DType::F16, 0.01), (DType::BF16, 0.1)] {
            let (mut model, x) = (initialized(case, &registry), x.cast_floats(dtype)?);
            model.cast(dtype)?;
            let mut loaded: Model = registry.build(&config(layer), "model")?;
            loaded.to_device(device())?;
            loaded.load_bytes(&model.to_bytes()?)?;
            let got = numbers(&loaded.predict(&x)?);
            assert_eq!((loaded.dtype(), &got), (model.dtype(), &numbers(&model.predict(&x)?)), "{layer}");

            loaded.cast(DType::F32)?;
            let want = numbers(&loaded.predict(x.cast_floats(DType::F32)?)?);
            let close = |(got, want): (&f64, &f64)| (got - want).abs() <= tolerance * (1.0 + want.abs());
            assert!(got.iter().zip(&want).all(close), "{layer} in {dtype}: {got:?}, not {want:?}");
            let has_parameters = model.dtype().is_some();
            let (y, backprop) = model.begin_update::<Value>(&x)?;
            assert!(!has_parameters || y.tensors().iter().all(|y| y.dtype() == dtype), "{layer}");
            x.zip_with(&backprop.call::<Value>(&y)?, |x, dx| x.add(dx))?;
        }
    }
    Ok(())
}

#[test]
fn layers_that_keep_the_shape_work_under_residual() {
    let registry = Registry::new();
    for (inner, x, y) in summable() {
        check_both_passes(&(layer("residual.v1", json!({ "layer": inner })), x, y), &registry);
    }
}

#[test]
fn batched_equals_unbatched() {
    let registry = Registry::new();
    for case @ (layer, x, _) in &cases() {
        let singles: Vec<Value> = match x {
            Value::Array(_) if layer["@layers"] == "expand_window.v1" => continue,
            Value::Array(rows) => rows.split_evenly(rows.shape()[0], 0).unwrap().iter().map(Value::from).collect(),
            Value::Ragged(batch) => {
                batch.to_list().unwrap().iter().map(|rows| Ragged::from_list(&[rows]).unwrap().into()).collect()
            }
            Value::List(items) => items.iter().map(|item| [item].into()).collect(),
            _ => continue,
        };
        let model = initialized(case, &registry);
        let together = numbers(&model.predict(x).unwrap());
        let alone: Vec<_> = singles.iter().flat_map(|x| numbers(&model.predict(x).unwrap())).collect();
        assert_eq!(together.len(), alone.len(), "{layer}");
        assert!(together.iter().zip(&alone).all(|(a, b)| (a - b).abs() < 1e-4), "{layer}: {together:?}, {alone:?}");
    }
}

#[test]
fn filled_configs_are_json_and_build_again() {
    let (registry, mut lines) = (Registry::new(), std::collections::BTreeMap::new());
    for (layer, ..) in cases() {
        let text = registry.fill(&config(&layer)).unwrap().to_json()["model"].to_string();
        registry.build::<Model>(&config(&text.parse().unwrap()), "model").unwrap();
        lines.entry([&layer["@layers"], &layer["layer"]["@layers"]].map(Json::to_string)).or_insert(text);
    }
    insta::assert_snapshot!(lines.into_values().collect::<Vec<_>>().join("\n"));
}

#[test]
fn every_layer_refuses_an_attribute_that_it_does_not_read() {
    let registry = Registry::new();
    for (layer, ..) in cases() {
        let mut model: Model = registry.build(&config(&layer), "model").unwrap();
        for path in model.walk().map(|(path, _)| path).collect::<Vec<_>>() {
            sinew_testkit::assert_error(model.at_mut(&path).unwrap().set_attr("unheard_of", 1), "doesn't read");
        }
    }
}

#[test]
fn a_config_gives_a_layer_norm_its_eps() {
    let model: Model = Registry::new().build(&config(&layer("LayerNorm.v1", json!({"eps": 1e-5}))), "model").unwrap();
    assert_eq!(model.attr::<f64>("eps").unwrap(), 1e-5);
}

#[test]
fn integer_keys_are_written_in_decimal() {
    let table = json!({"7": 1, "07": 2, "-7": 3, "18446744073709551615": 4});
    let model: Model =
        Registry::new().build(&config(&layer("remap_ids.v2", json!({"mapping_table": table}))), "model").unwrap();
    let inputs = [
        Tensor::new([7i64, -7], device()).unwrap().into(),
        Tensor::new([u64::MAX], device()).unwrap().into(),
        Value::from(["7", "07"]),
    ];
    assert_eq!(inputs.map(|x| numbers(&model.predict(x).unwrap())).concat(), [1.0, 3.0, 4.0, 1.0, 2.0]);
}

#[test]
fn senseless_arguments_name_their_line() {
    let sections = [
        "\"Relu.v1\"\ndropout = 10",
        "\"Softmax.v2\"\ntemperature = 0",
        "\"LSTM.v1\"\ndepth = 0",
        "\"HashEmbed.v1\"\nnO = 2\nnV = 0",
        "\"MultiSoftmax.v1\"\nnOs = []",
        "\"remap_ids.v1\"\ndtype = \"complex\"",
        "\"premap_ids.v1\"\nmapping_table = {\"a\": 1}",
        "\"chain.v1\"",
        "\"add.v1\"\nlayer1 = {\"@layers\": \"noop.v1\"}",
        "\"clone.v1\"\norig = {\"@layers\": \"noop.v1\"}\nn = 1000000000",
        "\"Linear.v1\"\ninit_W = {\"@initializers\": \"normal_init.v1\", \"mean\": -1}",
    ];
    let error = |section| {
        let config: Config = format!("[model]\n@layers = {section}").parse().unwrap();
        Registry::new().build::<Model>(&config, "model").unwrap_err().to_string()
    };
    insta::assert_snapshot!(sections.map(error).join("\n"));
}

#[test]
fn sections_name_their_layers() {
    let sections = "[model]\n@layers = \"chain.v1\"
[model.*.hidden]\n@layers = \"Relu.v1\"\nnO = 3\nnI = 2\ndropout = 0.1
[model.*.7]\n@layers = \"Linear.v1\"\nnO = 3\nnI = 3
[model.*.skip]\n@layers = \"residual.v1\"
[model.*.skip.layer]\n@layers = \"Linear.v1\"\nnO = 3\nnI = 3";
    let mut model: Model = Registry::new().build(&sections.parse().unwrap(), "model").unwrap();
    model.initialize(Init::new()).unwrap();
    let paths: Vec<_> = model.named_parameters().map(|(path, _)| path).collect();
    assert_eq!(paths, ["hidden.W", "hidden.b", "1.W", "1.b", "skip.W", "skip.b"]);
}
