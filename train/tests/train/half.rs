use std::fs;
use std::time::Duration;

use sinew_layers::{Init, Model, UpdateRule, batch_norm, chain, layer_norm, linear, relu, softmax};
use sinew_ops_core::{DType, Error, Key, Result, Tensor};
use sinew_testkit::{address, assert_close, device, noise, values};
use sinew_train::{CategoricalCrossentropy, Checkpoint, Event, L2Distance, Loss, Optimizer, Trainer};

use crate::tensor;

#[test]
fn an_update_is_that_of_f32_rounded_once() -> Result<()> {
    let optimizers = [Optimizer::sgd(0.1), Optimizer::adam(0.1), Optimizer::radam(0.1).with_l2_penalty(0.01)];
    // In f16 the first square and eps would vanish, and the norm would overflow.
    let gradients = [[1e-6f32, 0.0, -0.5], [300.0, 0.0, 400.0]];
    for (dtype, averages) in [(DType::F16, true), (DType::F16, false), (DType::BF16, true)] {
        for (optimizer, gradient) in optimizers.iter().flat_map(|optimizer| gradients.map(|g| (optimizer, g))) {
            let [mut narrow, mut wide] = [(); 2].map(|()| optimizer.clone().with_averages(averages));
            let (mut weights, gradient) = (tensor([1.0f32, 2.0, 3.0]).cast(dtype)?, tensor(gradient).cast(dtype)?);
            let mut exact = weights.widen()?;
            for step in 0..3 {
                let place = address(&weights);
                wide.update(0, &mut exact, &gradient.widen()?)?;
                narrow.update(0, &mut weights, &gradient)?;
                assert_eq!((weights.dtype(), values(&weights)), (dtype, values(&exact.cast(dtype)?)), "{optimizer:?}");
                assert!(step == 0 || address(&weights) == place);
            }
            narrow.average(0)?.iter().zip(&wide.average(0)?).for_each(|(got, want)| assert_close(got, want, 1e-6));
        }
    }
    Ok(())
}

/// The gain of a layer norm after 500 steps towards 2, and its average.
fn learnt_gain(mut optimizer: Optimizer, dtype: DType) -> Result<[f64; 2]> {
    let x = tensor([[1.0f32, -1.0], [-1.0, 1.0]]).cast(dtype)?;
    let mut model = layer_norm(2);
    model.initialize(Init::new().input(&x).device(device()))?;
    for _ in 0..500 {
        let (y, backprop) = model.begin_update::<Tensor>(&x)?;
        backprop.accumulate(y.sub(&x.mul(2.0)?)?.div(2.0)?)?;
        optimizer.step(&mut model)?;
    }
    Ok([values(model.param("G")?)[0], values(optimizer.averaged(&model)?.param("G")?)[0]])
}

#[test]
fn steps_below_the_precision_of_the_weights_add_up() -> Result<()> {
    for optimizer in [Optimizer::adam(1e-3), Optimizer::radam(1e-3), Optimizer::sgd(2e-4).with_weight_decay(0.1)] {
        let want = learnt_gain(optimizer.clone(), DType::F32)?;
        assert!(want[0] > 1.05, "{want:?}");
        for dtype in [DType::BF16, DType::F16] {
            let got = learnt_gain(optimizer.clone(), dtype)?;
            assert!(got.iter().zip(want).all(|(got, want)| (got - want).abs() < 0.008), "{dtype}: {got:?}, {want:?}");
        }
    }
    Ok(())
}

#[test]
fn a_weight_that_is_set_between_steps_is_kept() -> Result<()> {
    let half = |x: [f32; 2]| tensor(x).cast(DType::BF16);
    let mut sgd = Optimizer::sgd(0.003).with_grad_clip(0.0);
    let mut weights = half([1.0, 1.0])?;
    sgd.update(0, &mut weights, &half([-1.0, -1.0])?)?;
    assert_eq!(values(&weights), [1.0, 1.0]);
    weights = half([5.0, 1.0])?;
    sgd.update(0, &mut weights, &half([-1.0, -1.0])?)?;
    assert_eq!(values(&weights), [5.0, 1.0078125]);
    Ok(())
}

#[test]
fn a_model_learns_in_half_precision() -> Result<()> {
    for dtype in [DType::F16, DType::BF16] {
        let x = noise(&[150, 3]).cast(dtype)?;
        let (data, mut model) = ((x.clone(), x.argmax(1)?), chain((relu(16), softmax(3))));
        model.initialize(Init::new().input(&x))?;
        let mut trainer = Trainer::new(CategoricalCrossentropy::new(), Optimizer::adam(0.05)).with_epochs(6);
        let best = trainer.fit(&mut model, &data, Some(&data))?.dev.unwrap();
        assert!(best.accuracy > Some(0.9), "{dtype}: {best:?}");
        assert_eq!(model.dtype(), Some(dtype));
    }
    Ok(())
}

#[test]
fn the_loss_is_f32_and_its_gradient_has_the_dtype_of_the_guesses() -> Result<()> {
    let guesses = tensor([[400.0f32]]).cast(DType::F16)?;
    let (loss, gradient): (_, Tensor) = Loss::from(L2Distance::new()).value_and_grad(&guesses, tensor([[0.0f32]]))?;
    assert_eq!((loss.item::<f32>()?, gradient.dtype(), values(&gradient)), (80_000.0, DType::F16, vec![400.0]));
    Ok(())
}

/// A model with state, and its data.
fn regression(dtype: DType) -> Result<(Model, (Tensor, Tensor))> {
    let x = noise(&[64, 3]).cast(DType::F16)?.cast(DType::F32)?;
    let mut model = chain((batch_norm(3), linear(3).inputs(3)));
    model.initialize(Init::new().input(&x))?;
    model.cast(DType::F16)?;
    model.cast(dtype)?;
    Ok((model, (x.cast(dtype)?, x.mul(2.0)?)))
}

fn weighted_squares(weight: f64) -> Loss {
    Loss::from_fn(move |guesses, truths| guesses.array()?.sub(truths.array()?)?.square()?.mean(..)?.mul(weight))
}

#[test]
fn gradients_outside_the_range_of_f16_train_as_in_f32() -> Result<()> {
    for weight in [1e-9, 1.0, 1e7] {
        let trained = |dtype| -> Result<Vec<f64>> {
            let (mut model, data) = regression(dtype)?;
            let optimizer = Optimizer::sgd(0.1 / weight).with_grad_clip(0.0).with_averages(false);
            Trainer::new(weighted_squares(weight), optimizer).with_epochs(3).fit(&mut model, &data, None)?;
            Ok(model.named_parameters().flat_map(|(_, tensor)| values(tensor)).collect())
        };
        let (got, want) = (trained(DType::F16)?, trained(DType::F32)?);
        assert!(got.iter().zip(&want).all(|(got, want)| (got - want).abs() < 0.01), "{weight}: {got:?}, {want:?}");
    }
    Ok(())
}

#[test]
fn a_run_in_f16_resumes_to_the_same_bytes() -> Result<()> {
    let folder = tempfile::tempdir().unwrap();
    let run = |name: &str, stop_at: Option<usize>| -> Result<Vec<u8>> {
        let (mut model, data) = regression(DType::F16)?;
        let checkpoint = Checkpoint::new(folder.path().join(name)).with_interval(Duration::ZERO).with_resume(true);
        let trainer = Trainer::new(weighted_squares(1.0), Optimizer::adam(0.05)).with_checkpoint(checkpoint);
        trainer.with_epochs(3).fit_with(&mut model, &data, None, |event| match event {
            Event::Step { epoch, .. } if Some(epoch) == stop_at => Err(Error::invalid("stopped")),
            _ => Ok(()),
        })?;
        Ok(fs::read(folder.path().join(name)).unwrap())
    };
    assert_eq!(run("stopped", Some(2)).unwrap_err().to_string(), "stopped");
    assert!(run("stopped", None)? == run("whole", None)?);
    Ok(())
}

#[test]
fn a_loop_of_ones_own_scales_the_loss_too() -> Result<()> {
    // Large inputs make the first scale overflow.
    for (weight, size) in [(1e-9, 1.0), (1e7, 1.0), (1.0, 3000.0)] {
        let trained = |dtype| -> Result<Vec<f64>> {
            let (mut model, (x, y)) = regression(dtype)?;
            model.at_mut("0")?.set_param("G", tensor([size as f32; 3]).cast(dtype)?)?;
            let mut optimizer = Optimizer::momentum(0.1 / weight / size / size, 0.5);
            for step in 0..4 {
                weighted_squares(weight).backward(&mut model, &x, &y, Key::new(0, device())?)?;
                if step % 2 == 1 {
                    optimizer.step(&mut model)?;
                }
            }
            Ok(model.named_parameters().flat_map(|(_, tensor)| values(tensor)).collect())
        };
        let (got, want) = (trained(DType::F16)?, trained(DType::F32)?);
        assert!(got.iter().zip(&want).all(|(got, want)| (got - want).abs() < 0.01), "{weight}: {got:?}, {want:?}");
    }
    Ok(())
}

#[test]
fn a_rule_of_ones_own_gets_gradients_like_its_weights() -> Result<()> {
    let (mut model, (x, y)) = regression(DType::F16)?;
    weighted_squares(1.0).backward(&mut model, x, y, Key::new(0, device())?)?;
    let halved = model.at("1")?.grad("W")?.unwrap().div(2.0)?;
    model.at_mut("1")?.set_grad("W", halved)?;
    let mut dtypes = Vec::new();
    model.finish_update(&mut |_: usize, _: &mut Tensor, gradient: &Tensor| {
        dtypes.push(gradient.dtype());
        Ok(())
    })?;
    assert_eq!(dtypes, [DType::F16; 4]);
    Ok(())
}

#[test]
fn the_callback_of_begin_update_keeps_gradients_below_the_range_of_f16() -> Result<()> {
    for recomputes in [false, true] {
        let gradient = |dtype| -> Result<Tensor> {
            let x = noise(&[8, 3]).cast(DType::F16)?.cast(dtype)?;
            let mut model = chain((linear(3).inputs(3), linear(3).inputs(3)));
            model.initialize(Init::new().device(device()))?;
            model.at_mut("1")?.set_param("W", noise(&[3, 3]).mul(1e-3)?)?;
            if recomputes {
                model.recompute_layers("1")?;
            }
            model.cast(DType::F16)?;
            model.cast(dtype)?;
            let (y, backprop) = model.begin_update::<Tensor>(&x)?;
            backprop.accumulate(y.full_like(2f64.powi(-20))?)?;
            model.at("0")?.grad("W")?.unwrap().mul(1e9)
        };
        let want = gradient(DType::F32)?;
        assert!(values(&want).iter().any(|value| value.abs() > 0.1));
        assert_close(&gradient(DType::F16)?, &want, 1e-4);
    }
    Ok(())
}
