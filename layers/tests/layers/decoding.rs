//! Records, the context and the cache, through a small attention layer.

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex};

use sinew_layers::autodiff::check_grads;
use sinew_layers::ops::Lengths;
use sinew_layers::*;
use sinew_testkit::{assert_error, device};

use crate::{assert_close, noise, randomized};

const WIDTH: usize = 4;

fn project(pass: &Pass, name: &str, x: &Tensor) -> Result<Tensor> {
    pass.run([name], &x.into())?.array().cloned()
}

fn with_projections(layer: Model) -> Model {
    layer.with_children(["q", "k", "v"].map(|name| linear(WIDTH).inputs(WIDTH).named(name)))
}

fn self_attention() -> Model {
    with_projections(Model::from_fn("self_attention", |x, pass| {
        let x = x.array()?;
        let keys = pass.with_past("keys", &project(pass, "k", x)?)?;
        let values = pass.with_past("values", &project(pass, "v", x)?)?;
        let steps = keys.size(0)?;
        let positions = Tensor::from_vec((0..steps as i64).collect(), [steps], x.device())?;
        let own = positions.narrow(0, pass.past_len(), x.size(0)?)?.reshape([x.size(0)?, 1])?;
        let scores = positions.le(&own)?.select(&project(pass, "q", x)?.linear(&keys, None)?, -1e9)?;
        Ok(scores.softmax(-1)?.matmul(&values)?.into())
    }))
}

fn cross_attention() -> Model {
    with_projections(Model::from_fn("cross_attention", |x, pass| {
        let Some(memory) = &pass.context().memory else { return Ok(x.clone()) };
        let keys = pass.cached("keys", memory.array()?, |memory| project(pass, "k", memory))?;
        let values = pass.cached("values", memory.array()?, |memory| project(pass, "v", memory))?;
        let mut scores = project(pass, "q", x.array()?)?.linear(&keys, None)?;
        if let Some(mask) = &pass.context().mask {
            scores = mask.select(&scores, -1e9)?;
        }
        Ok(scores.softmax(-1)?.matmul(&values)?.into())
    }))
}

fn decoder() -> Model {
    randomized(clone(chain((residual(self_attention()), residual(cross_attention()))), 2), noise(&[3, WIDTH]))
}

fn attending_to(memory: Tensor) -> Mode {
    Mode::predict().with_context(Context::new().with_memory(memory))
}

#[test]
fn threads_that_decode_in_chunks_agree_with_the_uncached_run() {
    let model = decoder();
    let decode = |chunks: &[usize]| -> Result<()> {
        let x = noise(&[chunks.iter().sum(), WIDTH]);
        let mode = attending_to(noise(&[chunks.len(), WIDTH]));
        let mut cache = Cache::new();
        let parts = x.split(chunks, 0)?.into_iter().map(|part| model.predict_cached(part, &mode, &mut cache));
        let y = Tensor::concat(&parts.collect::<Result<Vec<Tensor>>>()?, 0)?;
        assert_close("decoded", y, model.predict_with::<Tensor>(&x, &mode)?);
        assert_eq!(cache.len(), x.size(0)?);
        Ok(())
    };
    std::thread::scope(|scope| {
        for chunks in [&[1; 9][..], &[4, 1, 1], &[2, 0, 5]] {
            scope.spawn(|| decode(chunks).unwrap());
        }
    });
}

#[test]
fn a_cache_can_be_cloned_cut_back_and_given_another_memory() -> Result<()> {
    let model = decoder();
    let mode = attending_to(noise(&[2, WIDTH]));
    let x = noise(&[5, WIDTH]);
    let expected = model.predict_with::<Tensor>(&x, &mode)?.narrow(0, 4, 1)?;
    let mut cache = Cache::new();
    model.predict_cached::<Tensor>(noise(&[6, WIDTH]), &attending_to(noise(&[7, WIDTH])), &mut cache)?;
    cache.truncate(0);
    model.predict_cached::<Tensor>(x.narrow(0, 0, 4)?, &mode, &mut cache)?;

    let mut fork = cache.clone();
    fork.truncate(2);
    model.predict_cached::<Tensor>(noise(&[1, WIDTH]), &mode, &mut fork)?;
    // This fails after the first layer has added its step.
    assert!(model.predict_cached::<Tensor>(noise(&[1, WIDTH]), &attending_to(noise(&[2, 9])), &mut cache).is_err());
    assert_close("last", model.predict_cached::<Tensor>(x.narrow(0, 4, 1)?, &mode, &mut cache)?, expected);
    Ok(())
}

#[test]
fn the_cache_is_written_in_place() -> Result<()> {
    let addresses = Arc::new(Mutex::new(Vec::new()));
    let seen = addresses.clone();
    let model = Model::from_fn("history", move |x, pass| {
        seen.lock().unwrap().push(pass.with_past("x", x.array()?)?.as_slice::<f32>()?.as_ptr().addr());
        Ok(x.clone())
    });
    let mut cache = Cache::new();
    for _ in 0..500 {
        model.predict_cached::<Tensor>(Tensor::ones([1, 8], DType::F32, cpu())?, &Mode::predict(), &mut cache)?;
    }
    let mut addresses = addresses.lock().unwrap();
    addresses.dedup();
    assert!(addresses.len() < 20, "it moved {} times", addresses.len());
    Ok(())
}

#[test]
fn a_cache_that_does_not_fit_is_an_error() -> Result<()> {
    let history = || Model::from_fn("history", |x, pass| x.map_array(|x| pass.with_past("x", x)));
    let mut cache = Cache::new();
    let mut run = |model: Model, x: Value| model.predict_cached::<Value>(x, &Mode::predict(), &mut cache);
    run(history(), noise(&[2, 3]).into())?;
    assert_error(run(history(), noise(&[1, 4]).into()), "doesn't continue");
    assert_error(run(decoder(), noise(&[1, WIDTH]).into()), "another model's");
    cache = Cache::new();
    let twice =
        map_list(history()).predict_cached::<Value>([noise(&[1, 3]), noise(&[1, 3])], &Mode::predict(), &mut cache);
    assert_error(twice, "in this call already");
    Ok(())
}

#[test]
fn a_record_brings_a_mask_and_a_memory_that_gradients_flow_through() -> Result<()> {
    let forward = |x: &Value, pass: &Pass| {
        let memory = pass.run(["encoder"], x.field("source")?)?;
        let context = Context::new().with_memory(memory).with_mask(x.field("mask")?.array()?.clone());
        Ok(Value::record([("states", pass.with_context(&context).run(["decoder"], x.field("target")?)?)]))
    };
    let encoder = randomized(gelu(WIDTH), noise(&[1, WIDTH]));
    let mut model =
        Model::from_fn("seq2seq", forward).with_children((encoder.named("encoder"), decoder().named("decoder")));
    model.cast(DType::F64)?;
    let mask = Tensor::new([true, true, false], device())?;
    let x = Value::record([("source", noise(&[3, WIDTH])), ("target", noise(&[2, WIDTH])), ("mask", mask)]);
    let x = x.cast_floats(DType::F64)?;
    let states = |x: &Value| model.predict::<Value>(x)?.field("states")?.array().cloned();
    check_grads(states, &x, 1)?;

    let (y, backprop) = model.begin_update::<BTreeMap<String, Tensor>>(&x)?;
    let d_source = backprop.call::<Value>(y)?.field("source")?.array()?.abs()?.sum(1)?.to_vec::<f64>()?;
    assert!(d_source[0] > 0.0 && d_source[2] == 0.0, "{d_source:?}");
    assert_error(x.field("sauce"), r#"expected a record with `sauce`, got a record of ["mask", "source", "target"]"#);
    Ok(())
}

#[test]
fn lengths_in_the_context_keep_sequences_apart() -> Result<()> {
    let x = noise(&[5, 2]);
    let mode = Mode::predict().with_context(Context::new().with_lengths(Lengths::new(vec![2, 3])?));
    let apart = with_array(expand_window(1)).predict::<Ragged>(Ragged::new(x.clone(), [2, 3])?)?;
    assert_close("windows", expand_window(1).predict_with::<Tensor>(&x, &mode)?, apart.data());
    Ok(())
}
