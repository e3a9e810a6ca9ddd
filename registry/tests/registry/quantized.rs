use std::path::Path;

use sinew_registry::prelude::*;
use sinew_registry::quant::Quantizer;
use sinew_testkit::device;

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
fn a_model_saved_as_int8_v1_predicts_as_it_did() -> Result<()> {
    let fixture = Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/fixtures/int8-v1");
    let got = outputs(&SavedModel::load(fixture, &Registry::new(), device())?)?;
    let want = [-3.806358, -2.0945106, -3.723631, -3.7473917, -2.5059838, -3.6796985];
    assert!(got.len() == want.len() && got.iter().zip(want).all(|(got, want)| (got - want).abs() < 1e-5), "{got:?}");
    Ok(())
}
