use sinew_layers::{Init, UpdateRule, chain, layer_norm, relu, softmax};
use sinew_ops_core::{DType, Result, Tensor};
use sinew_testkit::{address, assert_close, device, noise, values};
use sinew_train::{CategoricalCrossentropy, L2Distance, Loss, Optimizer, Trainer};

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
