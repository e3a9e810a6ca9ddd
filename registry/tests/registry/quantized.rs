use std::path::Path;

use sinew_registry::prelude::*;
use sinew_registry::quant::Quantizer;
use sinew_testkit::{assert_error, device};

/// Every kind of int8 layer, a sum, and a layer that is kept.
const CONFIG: &str = r#"
[model]
@layers = "chain.v1"

[model.*.stem]
@layers = "Conv2d.v1"
nO = 4
kernel_size = 3
padding = 1

[model.*.norm]
@layers = "BatchNorm.v1"

[model.*.largest]
@layers = "max_pool2d.v1"
kernel_size = 2

[model.*.block]
@layers = "residual.v1"
layer = {"@layers": "Conv2d.v1", "nO": 4, "kernel_size": 1}

[model.*.relu]
@layers = "activation.v1"

[model.*.mean]
@layers = "adaptive_avg_pool2d.v1"
output_shape = 2

[model.*.rows]
@layers = "flatten.v1"

[model.*.maxout]
@layers = "Maxout.v1"
nO = 5

[model.*.kept]
@layers = "Linear.v1"
nO = 3
"#;

fn images() -> Result<Tensor> {
    let pixels = (0..2 * 2 * 6 * 6).map(|at| (at * 37 % 23) as f32 / 4.0 - 2.0).collect();
    Tensor::from_vec(pixels, [2, 2, 6, 6], device())
}

fn outputs(saved: &SavedModel) -> Result<Vec<f32>> {
    saved.model.predict::<Tensor>(images()?)?.to_vec()
}

fn quantized(registry: &Registry, config: &Config) -> Result<SavedModel> {
    let mut model: Model = registry.build(config, "model")?;
    model.initialize(Init::new().input(images()?))?;
    let mut float = SavedModel::new(registry.fill(config)?, model);
    float.labels = ["a", "b", "c"].map(String::from).to_vec();
    float.quantize(&Quantizer::new().keep(["8"]), [images()])
}

#[test]
fn a_quantized_model_loads_as_it_was_saved() -> Result<()> {
    let (registry, config) = (Registry::new(), CONFIG.parse::<Config>()?);
    for config in [config.quantization_aware()?, config] {
        let (int8, folder) = (quantized(&registry, &config)?, tempfile::tempdir().unwrap());
        int8.save(&folder, &registry)?;
        let loaded = SavedModel::load(&folder, &registry, device())?;
        assert_eq!((outputs(&loaded)?, &loaded.labels), (outputs(&int8)?, &int8.labels));
        assert_eq!(loaded.model.at("0")?.param("W")?.dtype(), DType::I8);
        assert_eq!(loaded.model.at("8")?.param("W")?.dtype(), DType::F32);
    }
    Ok(())
}

#[test]
fn a_model_of_each_version_predicts_as_it_did() -> Result<()> {
    for version in ["int8-v1", "int8-v2"] {
        let fixture = Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/fixtures").join(version);
        let got = outputs(&SavedModel::load(fixture, &Registry::new(), device())?)?;
        let want = [-3.806358, -2.0945106, -3.723631, -3.7473917, -2.5059838, -3.6796985];
        assert!(
            got.len() == want.len() && got.iter().zip(want).all(|(got, want)| (got - want).abs() < 1e-5),
            "{got:?}"
        );
    }
    Ok(())
}

#[test]
fn loading_follows_the_saved_plan_and_does_not_plan_again() -> Result<()> {
    let build = |plan: &str| {
        let layer = r#"{"@layers": "chain.v1", "*": {"a": {"@layers": "Relu.v1"}, "b": {"@layers": "Linear.v1"}}}"#;
        let config: Config = format!("[model]\n@layers = \"int8.v2\"\nlayer = {layer}\nplan = [{plan:?}]").parse()?;
        Registry::new().build::<Model>(&config, "model")
    };
    let model = build("1: int8")?;
    assert_eq!([model.at("0")?.name(), model.at("1")?.name()], ["relu", "int8_linear"]);
    assert_error(build("1: fused"), "the plan for `1`: a linear layer cannot become `fused`");
    assert_error(build("2: int8"), "the plan for `2`");
    assert_error(build("1: int8 gelu"), "1: int8 gelu");
    Ok(())
}
