use std::sync::Arc;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;

use sinew_layers::autodiff::{grad, jit, jvp};
use sinew_layers::{
    Activation, Context, DType, Init, Key, Mode, Model, Ragged, Result, Tensor, Value, batch_norm, chain, dropout,
    expand_window, gated_mlp, linear, maxout, multi_head_attention, recompute, relu, residual, siamese, softmax,
    transformer_block, with_array,
};
use sinew_testkit::{assert_close, assert_error, device, difference, noise};

type Wrap = fn(Model) -> Model;
type Build = fn(Wrap) -> Model;

fn training() -> Mode {
    Mode::train(Key::new(7, device()).unwrap())
}

fn block() -> Model {
    let attention = multi_head_attention(4, 2).dropout(0.2);
    transformer_block(attention, gated_mlp(4, 6, Activation::Swish)).dropout(0.2).build()
}

fn initialized(mut model: Model, x: &Value) -> Result<Model> {
    model.initialize(Init::new().input(x))?;
    // A softmax starts at zero, which would stop every gradient.
    model.set_parameters(&Vec::from_iter(model.parameters().iter().map(|weights| noise(weights.shape()))))?;
    Ok(model)
}

/// The output, the input's gradient, the parameters' gradients and the new state.
fn step(model: &mut Model, x: &Value, mode: &Mode) -> Result<Vec<Tensor>> {
    let (y, backprop) = model.begin_update_with::<Value>(x, mode)?;
    let d_x: Value = backprop.call(y.map(|y| Ok(noise(y.shape())))?)?;
    let mut results = Vec::from_iter([y.tensors(), d_x.tensors()].concat().into_iter().cloned());
    results.extend(model.parameters_mut().map(|(_, _, gradient)| gradient.take().expect("a gradient")));
    results.extend(model.state());
    Ok(results)
}

#[test]
fn a_step_is_the_same_with_and_without() -> Result<()> {
    let rows = Value::from(noise(&[5, 4]));
    let ragged = Value::from(Ragged::new(noise(&[5, 4]), [2, 3])?);
    let pair = Value::Tuple(vec![rows.clone(), noise(&[6, 4]).slice(0, 1..)?.into()]);
    let masked =
        training().with_context(Context::new().with_mask(Tensor::new([true, false, true, true, false], device())?));
    let cases: [(Build, _, _); 7] = [
        (
            |wrap| chain((dropout(0.3), wrap(chain((relu(4).dropout(0.3), batch_norm(4)))), dropout(0.3))),
            &rows,
            training(),
        ),
        (|wrap| residual(wrap(chain((wrap(relu(4).dropout(0.3).build()), linear(4))))), &rows, training()),
        (|wrap| chain((wrap(block()), wrap(block()))), &rows, masked),
        (|wrap| with_array(wrap(block())), &ragged, training()),
        (|wrap| chain((expand_window(1), with_array(wrap(chain((maxout(4, 2), dropout(0.3))))))), &ragged, training()),
        (|wrap| wrap(chain((relu(4), softmax(3)))), &rows, training().logits()),
        (|wrap| siamese(wrap(batch_norm(4)), sinew_layers::cauchy_similarity(4)), &pair, training()),
    ];
    for (number, (build, x, mode)) in cases.into_iter().enumerate() {
        let (mut plain, mut recomputed) = (initialized(build(|layer| layer), x)?, initialized(build(recompute), x)?);
        for (got, want) in step(&mut recomputed, x, &mode)?.iter().zip(step(&mut plain, x, &mode)?) {
            assert_eq!(difference(got, &want, 1e-5, 1e-5), None, "case {number}");
        }
        assert!(recomputed.to_bytes()? == plain.to_bytes()?, "case {number}");
    }
    Ok(())
}

#[test]
fn a_parameter_may_be_tied_to_one_outside() -> Result<()> {
    let x = Value::from(noise(&[5, 4]));
    let mut plain = initialized(chain((relu(4).named("first"), relu(4).named("second"))), &x)?;
    plain.tie("second.W", "first.W")?;
    let mut recomputed = plain.clone();
    recomputed.recompute_layers("second")?;
    let expected = step(&mut plain, &x, &training())?;
    step(&mut recomputed, &x, &training())?.iter().zip(&expected).for_each(|(got, want)| assert_close(got, want, 1e-6));
    Ok(())
}

#[test]
fn transforms_see_through_it() -> Result<()> {
    let x = Value::from(noise(&[5, 4]));
    let results = |model: Model| -> Result<Vec<Tensor>> {
        let model = initialized(model, &x)?;
        let loss = |weights: &Vec<Tensor>| model.apply::<Tensor>(weights, &x, &training())?.sin()?.sum(..);
        let weights = model.parameters();
        let mut results = jit(grad(loss))(&weights)?;
        results.push(jvp(loss, &weights, &weights)?.1);
        Ok(results)
    };
    results(recompute(block()))?.iter().zip(&results(block())?).for_each(|(got, want)| assert_close(got, want, 1e-4));
    Ok(())
}

#[test]
fn a_pattern_picks_the_outermost_layers() -> Result<()> {
    let runs = Arc::new(AtomicUsize::new(0));
    let counted = runs.clone();
    let counter = Model::from_fn("counter", move |x, _| {
        counted.fetch_add(1, Relaxed);
        Ok(x.clone())
    });
    let x = Value::from(noise(&[5, 4]));
    let blocks = sinew_layers::clone(chain((chain((counter.clone(), relu(4))), relu(4))), 3).named("blocks");
    let mut model = initialized(chain((blocks, counter)), &x)?;
    model.recompute_layers("blocks.*")?;
    runs.store(0, Relaxed);
    step(&mut model, &x, &training())?;
    assert_eq!(runs.load(Relaxed), 2 * 3 + 1);
    assert_error(model.recompute_layers("layers.*"), "`layers.*` matches no layer; the model has blocks, blocks.0");
    assert_error(
        step(&mut model, &noise(&[5, 9]).into(), &training()),
        "layer 0.0.0.1 (chain > chain > chain > chain > relu)",
    );
    Ok(())
}

#[test]
fn mixed_precision_rounds_only_the_products() -> Result<()> {
    let (x, mode) = (Value::from(noise(&[5, 4])), training().with_compute_dtype(DType::BF16));
    let model = initialized(linear(3).build(), &x)?;
    let mut narrow = model.clone();
    narrow.cast(DType::BF16)?;
    let expected = narrow.predict::<Tensor>(x.cast_floats(DType::BF16)?)?.widen()?;
    assert_close(&model.predict_with(&x, &mode)?, &expected, 0.0);
    assert_error(narrow.predict_with::<Tensor>(&x, &training().with_compute_dtype(DType::F16)), "bf16 or f32");

    let build = |wrap: Wrap| initialized(chain((batch_norm(4), wrap(block()), linear(2))), &x);
    let exact = step(&mut build(|layer| layer)?, &x, &training())?;
    let mixed = step(&mut build(|layer| layer)?, &x, &mode)?;
    let recomputed = step(&mut build(recompute)?, &x, &mode)?;
    let joined = |results: &[Tensor]| {
        Tensor::concat(&results.iter().map(|x| x.reshape([x.len()])).collect::<Result<Vec<_>>>()?, 0)
    };
    let norm = |x: Tensor| x.square()?.sum(..)?.sqrt()?.item::<f32>();
    for results in [mixed, recomputed] {
        let error = norm(joined(&results)?.sub(&joined(&exact)?)?)? / norm(joined(&exact)?)?;
        assert!((1e-4..0.05).contains(&error), "{error}");
        // The running variance never met a product.
        assert_close(&results[results.len() - 1], &exact[exact.len() - 1], 0.0);
    }
    Ok(())
}
