//! Tied parameters, and those that are frozen alone.

use sinew_layers::autodiff::check_grads;
use sinew_layers::*;
use sinew_testkit::{assert_error, device};

use crate::{assert_close, noise, randomized};

fn untied() -> Model {
    chain((gelu(3).named("first"), gelu(3).dropout(0.0).named("second"), linear(3).named("third")))
}

fn tied() -> Model {
    let mut model = untied();
    model.tie("first.W", "third.W").unwrap();
    model.tie("second.W", "first.W").unwrap();
    randomized(model, noise(&[2, 3]))
}

fn output(model: &Model) -> Tensor {
    model.predict(noise(&[2, 3])).unwrap()
}

fn backward(model: &mut Model) -> Result<()> {
    let (y, backprop) = model.begin_update::<Tensor>(noise(&[2, 3]))?;
    backprop.accumulate(y)
}

#[test]
fn a_tied_parameter_has_the_sum_of_the_gradients_and_counts_once() -> Result<()> {
    let mut model = tied();
    assert_eq!(model.param_count(), 9 + 3 * 3);
    assert_eq!(model.parameter_paths(), ["0.b", "1.0.b", "2.W", "2.b"]);
    let mut copies = model.clone();
    copies.untie();
    backward(&mut model)?;
    backward(&mut copies)?;
    let gradient = |model: &Model, path| model.at(path).unwrap().grad("W").unwrap().unwrap().clone();
    let sum = (gradient(&copies, "0") + gradient(&copies, "1.0") + gradient(&copies, "2"))?;
    assert_close("gradient", gradient(&model, "2"), sum);

    model.cast(DType::F64)?;
    let x = noise(&[2, 3]).cast(DType::F64)?;
    check_grads(|parameters| model.apply::<Tensor>(parameters, &x, &Mode::predict()), &model.parameters(), 1)
}

#[test]
fn ties_survive_saving_moving_and_initializing_again() -> Result<()> {
    let model = tied();
    let bytes = model.to_bytes()?;
    assert_eq!(sinew_files::from_safetensors(&bytes, cpu())?.len(), 4);
    for mut loaded in [untied(), tied()] {
        loaded.load_bytes(&bytes)?;
        loaded.to_device(device())?;
        loaded.initialize(Init::new().input(noise(&[2, 3])))?;
        assert_eq!(loaded.tied_paths(), model.tied_paths());
        assert_close("loaded", output(&loaded), output(&model));
    }
    let mut copies = untied();
    copies.to_device(device())?;
    copies.load_thinc_bytes(&model.to_thinc_bytes()?)?;
    assert_close("copies", output(&copies), output(&model));
    assert_error(tied().load_from(&copies), "`W` is tied");
    assert_error(model.at("first")?.to_bytes(), "`W` is tied");
    Ok(())
}

#[test]
fn each_copy_of_a_block_has_its_own_tie() -> Result<()> {
    let model = randomized(clone(tied(), 2), noise(&[2, 3]));
    let owners: Vec<_> = model.tied_paths().into_iter().map(|(_, owner)| owner).collect();
    assert_eq!(owners, ["0.2.W", "0.2.W", "1.2.W", "1.2.W"]);
    Ok(())
}

#[test]
fn replacing_an_owner_or_an_alias_loses_no_value() -> Result<()> {
    let mut model = tied();
    let weights = model.param_at("first.W")?.clone();
    model.replace("third", noop())?;
    assert_eq!(model.tied_paths(), [("1.0.W".to_owned(), "0.W".to_owned())]);
    assert_close("heir", model.param_at("second.W")?, &weights);
    assert_close("removed", model.replace("second", noop())?.param_at("W")?, &weights);
    Ok(())
}

#[test]
fn senseless_ties_are_refused() {
    let mut model = randomized(chain((linear(4), linear(4), batch_norm(4))), noise(&[2, 3]));
    assert_error(model.tie("0.W", "1.W"), "expected shape [4, 3], got [4, 4]");
    assert_error(model.tie("0.W", "0.W"), "the same parameter");
    assert_error(model.tie("2.mean", "0.b"), "state cannot be tied");
    assert!(model.tied_paths().is_empty() && model.is_initialized());
}

#[test]
fn a_parameter_is_frozen_alone_or_through_any_of_its_places() -> Result<()> {
    let mut model = tied();
    model.freeze_param("second.b")?;
    model.at_mut("first")?.freeze();
    assert_eq!(model.parameter_paths(), ["2.b"]);
    model.freeze();
    model.unfreeze_param("second.W")?;
    backward(&mut model)?;
    assert_eq!(model.parameter_paths(), ["2.W"]);
    assert!(model.at("third")?.grad("W")?.is_some() && model.at("third")?.grad("b")?.is_none());
    Ok(())
}

#[test]
fn format_versions_2_and_3_still_load() -> Result<()> {
    let fixture = |name: &str| format!("{}/tests/fixtures/{name}.safetensors", env!("CARGO_MANIFEST_DIR"));
    let normalized = randomized(chain((gelu(3), layer_norm_with(None, 0.5))), noise(&[2, 3]));
    for (name, model) in [("eps-v2", normalized), ("tied-v3", tied())] {
        let mut loaded = model.clone();
        loaded.reset();
        loaded.load(fixture(name))?;
        assert_close(name, output(&loaded), output(&model));
    }
    Ok(())
}
