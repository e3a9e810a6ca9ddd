//! Training models whose parameters are tied, frozen or replaced.

use std::path::Path;

use sinew_layers::{Init, Model, chain, linear, relu, softmax};
use sinew_ops_core::{Result, Tensor};
use sinew_testkit::assert_error;
use sinew_train::{CategoricalCrossentropy, Checkpoint, Optimizer, Trainer};

use crate::samples::{grid, initialized};

fn model() -> Model {
    initialized(chain((relu(3).inputs(3), linear(3).inputs(3), softmax(3).inputs(3))), Init::new())
}

/// Gives every weight the same gradient, and says how far the first of each parameter moved.
fn step(optimizer: &mut Optimizer, model: &mut Model, gradient: f64) -> Result<Vec<f32>> {
    let before = model.parameters();
    for (_, weights, slot) in model.parameters_mut() {
        *slot = Some(weights.ones_like()?.mul(gradient)?);
    }
    optimizer.step(model)?;
    let moved = |(old, new): (&Tensor, Tensor)| Ok((new - old)?.to_vec::<f32>()?[0]);
    before.iter().zip(model.parameters()).map(moved).collect()
}

#[test]
fn moments_stay_with_their_parameter_when_a_layer_is_replaced() -> Result<()> {
    let mut model = model();
    let mut optimizer = Optimizer::adam(0.1).with_grad_clip(0.0);
    step(&mut optimizer, &mut model, 1.0)?;
    let experienced = step(&mut optimizer.clone(), &mut model.clone(), -1.0)?[0];
    assert!(experienced.abs() < 0.01);

    // The new layers take over the ids, the shapes and the path of old ones.
    model.replace("1", chain((linear(3).inputs(3), linear(3).inputs(3))))?;
    model.replace("0", relu(3).inputs(3))?;
    model.initialize(Init::new())?;
    assert_eq!(optimizer.averaged(&model)?.param_at("0.W")?.identity(), model.param_at("0.W")?.identity());
    let expected = [0.1, 0.1, 0.1, 0.1, 0.1, 0.1, experienced, experienced];
    let moved = step(&mut optimizer, &mut model, -1.0)?;
    assert!(moved.iter().zip(expected).all(|(got, want)| (got - want).abs() < 1e-5), "{moved:?}");
    Ok(())
}

fn fit(mut model: Model, path: &Path, epochs: usize) -> Result<Model> {
    let trainer = Trainer::new(CategoricalCrossentropy::new(), Optimizer::adam(0.1)).with_epochs(epochs);
    trainer.with_checkpoint(Checkpoint::new(path).with_resume(true)).fit(&mut model, &grid(30), None)?;
    Ok(model)
}

#[test]
fn a_run_with_tied_and_frozen_parameters_resumes_to_the_same_bytes() -> Result<()> {
    let folder = tempfile::tempdir().unwrap();
    let [whole, halves] = ["whole", "halves"].map(|name| folder.path().join(name));
    let mut tied = model();
    tied.tie("2.W", "0.W")?;
    let mut frozen = tied.clone();
    frozen.freeze_param("1.W")?;

    let expected = fit(frozen.clone(), &whole, 4)?;
    fit(frozen.clone(), &halves, 2)?;
    assert_error(fit(tied, &halves, 4), "W frozen");
    assert!(fit(frozen.clone(), &halves, 4)?.to_bytes()? == expected.to_bytes()?);
    let values = |model: &Model, path| model.param_at(path)?.to_vec::<f32>();
    assert_eq!(values(&expected, "1.W")?, values(&frozen, "1.W")?);
    assert_ne!(values(&expected, "2.W")?, values(&frozen, "2.W")?);
    let tensors = sinew_files::from_safetensors(&std::fs::read(&whole).unwrap(), sinew_train::cpu())?;
    assert!(tensors.contains_key("mean/0.W") && !tensors.keys().any(|name| name.ends_with("2.W")));
    Ok(())
}
