//! An imported graph under the transforms, and in training.

use sinew_layers::autodiff::{grad, jit, vmap};
use sinew_onnx::{Model, Result, Tensor};
use sinew_testkit::{assert_close, noise, positive};

use crate::build::graph;

fn network() -> Result<Model> {
    let nodes = [
        "a = Conv x conv.weight",
        "b = BatchNormalization a gain shift mean variance",
        "c = Tanh b",
        "s = Shape c end=1",
        "t = Concat s -1, axis=0",
        "d = Reshape c t",
        "e = Transpose head",
        "y = MatMul d e",
    ];
    let weights = [
        ("conv.weight", &noise(&[2, 1, 2, 2])),
        ("gain", &noise(&[2])),
        ("shift", &noise(&[2])),
        ("mean", &noise(&[2])),
        ("variance", &positive(&[2])),
        ("head", &noise(&[3, 4])),
    ];
    graph("x", &nodes, "y").weights(&weights).load()
}

#[test]
fn weights_are_parameters_and_statistics_are_not() -> Result<()> {
    let mut model = network()?;
    assert_eq!(Vec::from_iter(model.param_names()), ["conv/weight", "gain", "shift", "head"]);
    model.freeze_param("conv/weight")?;
    assert_eq!(model.frozen_mask(), [true, false, false, false]);
    Ok(())
}

#[test]
fn trained_parameters_load_into_the_same_files_model() -> Result<()> {
    let (mut trained, x) = (network()?, noise(&[2, 1, 3, 2]));
    let mut fresh = trained.clone();
    let before: Tensor = fresh.predict(&x)?;
    trained.set_param("gain", trained.param("gain")?.add(1.0)?)?;
    fresh.load_bytes(&trained.to_bytes()?)?;
    assert_close(&fresh.predict(&x)?, &trained.predict(&x)?, 0.0);
    assert!(fresh.predict::<Tensor>(&x)?.sub(&before)?.norm()?.item::<f32>()? > 0.0);
    Ok(())
}

#[test]
fn jit_vmap_and_grad_apply() -> Result<()> {
    let model = network()?;
    let run = |x: &Tensor| model.predict::<Tensor>(x);
    let batches = noise(&[3, 2, 1, 3, 2]);
    let expected = run(&batches.flatten(0, 1)?)?;
    assert_close(&vmap(run)(&batches)?.flatten(0, 1)?, &expected, 1e-5);
    assert_close(&jit(run)(&batches.flatten(0, 1)?)?, &expected, 1e-5);
    let x = batches.at(0, 0)?;
    let slope = grad(|x: &Tensor| run(x)?.sum(..))(&x)?.sum(..)?;
    assert_close(&run(&x.add(0.01)?)?.sub(&run(&x.sub(0.01)?)?)?.sum(..)?.mul(50.0)?, &slope, 0.02);
    Ok(())
}

#[test]
fn a_prediction_follows_each_update_of_a_folded_parameter() -> Result<()> {
    let (mut model, x) = (network()?, noise(&[2, 1, 3, 2]));
    let total = |model: &Model| model.predict::<Tensor>(&x)?.sum(..);
    let before = total(&model)?;
    let (y, backprop) = model.begin_update::<Tensor>(&x)?;
    backprop.accumulate(y.ones_like()?)?;
    for name in ["conv/weight", "gain", "shift", "head"] {
        let gradient = model.grad(name)?.expect(name).clone();
        let mut moved = model.clone();
        moved.set_param(name, model.param(name)?.add(&gradient.div(&gradient.norm()?)?.mul(1e-3)?)?)?;
        assert_close(&total(&moved)?.sub(&before)?.mul(1e3)?, &gradient.norm()?, 0.05);
    }
    assert_close(&total(&model)?, &before, 1e-6);
    Ok(())
}
