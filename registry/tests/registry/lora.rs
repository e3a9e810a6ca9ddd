//! Adapters from a config.

use sinew_registry::prelude::*;

const CONFIG: &str = r#"
[model]
@layers = "lora.v1"
targets = ["hidden"]
train = ["head"]
rank = 2

[model.layer]
@layers = "chain.v1"

[model.layer.*.hidden]
@layers = "Relu.v1"
nO = 6

[model.layer.*.head]
@layers = "Linear.v2"
nO = 3
bias = false
"#;

fn adapted(registry: &Registry, x: &Tensor) -> Result<SavedModel> {
    let config = registry.fill(&CONFIG.parse()?)?;
    let mut model: Model = registry.build(&config, "model")?;
    model.initialize(Init::new().input(x))?;
    model.at_mut("hidden")?.set_param("lora_B", Key::new(1, cpu())?.normal([6, 2], DType::F32)?)?;
    Ok(SavedModel::new(config, model))
}

fn distance(a: &Model, b: &Model, x: &Tensor) -> Result<f32> {
    a.predict::<Tensor>(x)?.sub(&b.predict::<Tensor>(x)?)?.abs()?.max(..)?.item()
}

#[test]
fn a_model_saves_and_loads_with_its_adapters_and_after_merging_them() -> Result<()> {
    let (registry, folder) = (Registry::new(), tempfile::tempdir().unwrap());
    let x = Key::new(0, cpu())?.normal([5, 4], DType::F32)?;
    let saved = adapted(&registry, &x)?;
    saved.save(&folder, &registry)?;
    let mut loaded = SavedModel::load(&folder, &registry, cpu())?;
    assert_eq!(loaded.model.parameter_paths(), ["0.lora_A", "0.lora_B", "1.W"]);
    assert_eq!(distance(&loaded.model, &saved.model, &x)?, 0.0);

    loaded.model.merge_adapters()?;
    loaded.save(&folder, &registry)?;
    let merged = SavedModel::load(&folder, &registry, cpu())?;
    assert_eq!(merged.model.parameter_paths(), ["0.W", "0.b", "1.W"]);
    assert!(distance(&merged.model, &saved.model, &x)? < 1e-4);
    Ok(())
}

#[cfg(feature = "quant")]
#[test]
fn int8_and_its_simulation_skip_no_adapter() -> Result<()> {
    use sinew_registry::quant::{Quantizer, quantization_aware};

    let x = Key::new(0, cpu())?.normal([5, 4], DType::F32)?;
    let model = adapted(&Registry::new(), &x)?.model;
    assert!(distance(&Quantizer::new().convert(&model, [&x])?, &model, &x)? < 0.2);

    let mut aware = quantization_aware(&layers::linear(3).build())?;
    aware.initialize(Init::new().input(&x))?;
    let before = aware.clone();
    layers::Lora::new(["W"]).apply(&mut aware)?;
    aware.initialize(Init::new())?;
    aware.at_mut("0")?.set_param("lora_B", Tensor::ones([3, 8], DType::F32, cpu())?)?;
    assert!(distance(&aware, &before, &x)? > 0.2);
    Ok(())
}
