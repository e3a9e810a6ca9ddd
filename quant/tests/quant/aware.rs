use sinew_layers::{Init, Model, Result, chain, linear, relu};
use sinew_ops_core::Tensor;
use sinew_quant::{Quantizer, quantization_aware};
use sinew_testkit::{device, noise, tensor, values};

use crate::model::{models, trained};
use crate::reference::relative_error;

/// The gradient of each weight for one step on `x`.
fn weight_gradients(model: &mut Model, x: &Tensor) -> Result<Vec<Tensor>> {
    model.set_dropout_rate(0.0);
    let (y, backprop) = model.begin_update::<Tensor>(x)?;
    backprop.accumulate(noise(y.shape()))?;
    Ok(model.walk().filter_map(|(_, layer)| layer.grad("W").ok().flatten().cloned()).collect())
}

#[test]
fn every_kind_of_layer_keeps_its_value_and_its_gradient() -> Result<()> {
    for (model, shape, layers) in models() {
        let x = noise(shape);
        let mut model = trained(model, &x)?;
        let mut aware = quantization_aware(&model)?;
        let (got, want) = (weight_gradients(&mut aware, &x)?, weight_gradients(&mut model, &x)?);
        assert_eq!(got.len(), want.len(), "{layers}");
        for (got, want) in got.iter().zip(&want) {
            assert!(relative_error(got, want)? < 0.35, "{layers}: {}", relative_error(got, want)?);
        }
        let error = relative_error(&aware.predict(&x)?, &model.predict(&x)?)?;
        assert!(error > 0.0 && error < 0.1, "{layers}: {error}");
    }
    Ok(())
}

#[test]
fn training_follows_the_range_and_prediction_keeps_to_it() -> Result<()> {
    let mut model = linear(1).build();
    model.to_device(device())?;
    model.set_param("W", tensor([[1.0f32]]))?;
    model.set_param("b", tensor([0.0f32]))?;
    let (mut aware, probe) = (quantization_aware(&model)?, tensor([[0.3f32], [999.0], [-999.0]]));
    let rounded = |aware: &Model| aware.predict::<Tensor>(&probe).map(|y| format!("{:.1}", y.t().unwrap()));
    assert_eq!(rounded(&aware)?, "[[0.3, 999.0, -999.0]]");

    weight_gradients(&mut aware, &tensor([[-55.0f32], [200.0]]))?;
    assert_eq!(rounded(&aware)?, "[[0.0, 200.0, -55.0]]");
    weight_gradients(&mut aware, &tensor([[-55.0f32], [400.0]]))?;
    assert_eq!(format!("{:.1}", aware.param("range")?), "[55.0, 210.0]");
    Ok(())
}

#[test]
fn an_aware_model_learns_and_converts_to_what_it_predicted() -> Result<()> {
    let x = noise(&[64, 4]);
    let target = x.narrow(1, 0, 2)?.abs()?;
    let mut model = quantization_aware(&chain((relu(24), linear(None))))?;
    model.initialize(Init::new().input(&x).output(&target))?;
    let mut descend = |_, weights: &mut Tensor, gradient: &Tensor| weights.add_in_place(&(gradient * -0.003)?);
    for _ in 0..300 {
        let (guess, backprop) = model.begin_update::<Tensor>(&x)?;
        backprop.accumulate((guess - &target)?)?;
        model.finish_update(&mut descend)?;
    }
    let (int8, y) = (Quantizer::new().convert(&model, [&x])?, model.predict(&x)?);
    assert!(relative_error(&y, &target)? < 0.1);
    assert!(relative_error(&int8.predict(&x)?, &y)? < 0.02);

    let mut loaded = Quantizer::new().blank(&quantization_aware(&chain((relu(24), linear(None))))?)?;
    loaded.to_device(device())?;
    loaded.load_bytes(&int8.to_bytes()?)?;
    assert_eq!(values(&loaded.predict(&x)?), values(&int8.predict(&x)?));
    Ok(())
}
