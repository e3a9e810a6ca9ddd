//! Attention, gated MLPs and transformer blocks.

use sinew_layers::autodiff::check_grads;
use sinew_layers::*;
use sinew_testkit::{assert_error, device, difference};

use crate::{assert_close, key, noise, ragged, randomized};

const WIDTH: usize = 8;

fn decoder() -> Model {
    let attention = multi_head_attention(None, 4).key_heads(2).causal(true).window(3).rotary(100.0);
    let block = transformer_block(attention, gated_mlp(None, 6, Activation::Swish)).norm(rms_norm(None));
    randomized(clone(block, 2), noise(&[3, WIDTH]))
}

fn encoder() -> Model {
    let block = transformer_block(multi_head_attention(None, 2), chain((gelu(6), linear(None)))).pre_norm(false);
    randomized(block, noise(&[3, WIDTH]))
}

fn through(model: &Model, path: &str, x: &Tensor) -> Result<Tensor> {
    model.at(path)?.predict(x)
}

fn with(context: Context) -> Mode {
    Mode::predict().with_context(context)
}

#[test]
fn attention_is_a_softmax_between_projections_for_each_head() -> Result<()> {
    let x = noise(&[5, WIDTH]);
    let model = randomized(multi_head_attention(None, 2).head_width(3), &x);
    let heads = |name| through(&model, name, &x)?.reshape([5, 2, 3])?.transpose(0, 1);
    let weights = heads("query")?.matmul(&heads("key")?.t()?)?.div(3f64.sqrt())?.softmax(-1)?;
    let joined = weights.matmul(&heads("value")?)?.transpose(0, 1)?.flatten(1, 2)?;
    assert_close("attention", model.predict::<Tensor>(&x)?, through(&model, "output", &joined)?);
    Ok(())
}

#[test]
fn blocks_normalize_before_or_after() -> Result<()> {
    let x = noise(&[4, WIDTH]);
    let post = encoder();
    let middle = through(&post, "attention_norm", &x.add(&through(&post, "attention", &x)?)?)?;
    let expected = through(&post, "mlp_norm", &middle.add(&through(&post, "mlp", &middle)?)?)?;
    assert_close("post-norm", post.predict::<Tensor>(&x)?, expected);

    let pre = decoder().at("0")?.clone();
    let normal = x.rms_norm(Some(pre.param_at("attention_norm.G")?), 1e-6)?;
    let middle = x.add(&through(&pre, "attention", &normal)?)?;
    let normal = through(&pre, "mlp_norm", &middle)?;
    let hidden = (through(&pre, "mlp.gate", &normal)? * through(&pre, "mlp.up", &normal)?)?;
    assert_close("pre-norm", pre.predict::<Tensor>(&x)?, middle.add(&through(&pre, "mlp.down", &hidden)?)?);
    Ok(())
}

#[test]
fn a_sequence_gives_the_same_in_every_container() -> Result<()> {
    let batch = ragged(&[3, 0, 6, 3], WIDTH);
    let list = batch.to_list()?;
    for model in [encoder(), decoder()] {
        let alone = list.iter().map(|x| model.predict(x)).collect::<Result<Vec<Tensor>>>()?;
        let expected = Ragged::from_list(&alone)?;
        for x in [Value::from(batch.clone()), list.clone().into(), batch.to_padded()?.into()] {
            assert_close("bare", model.predict::<Value>(&x)?.to_ragged()?, expected.clone());
            assert_close("wrapped", with_array(model.clone()).predict::<Value>(&x)?.to_ragged()?, expected.clone());
        }
        let dense = model.predict::<Tensor>(Tensor::stack(&[&list[0], &list[3]], 0)?)?;
        assert_close("dense", dense, Tensor::stack(&[&alone[0], &alone[3]], 0)?);
    }
    Ok(())
}

#[test]
fn sequences_stay_apart_beside_a_padded_window() -> Result<()> {
    let list = ragged(&[3, 2], 2).to_list()?;
    let model =
        randomized(with_array_padded(chain((expand_window(1), multi_head_attention(None, 2))), 1), list.clone());
    let together: Vec<Tensor> = model.predict(list.clone())?;
    assert_close("first", &together[0], &model.predict::<Vec<Tensor>>([&list[0]])?[0]);
    Ok(())
}

#[test]
fn decoding_in_chunks_agrees_with_the_uncached_run() -> Result<()> {
    let model = decoder();
    for x in [noise(&[8, WIDTH]), noise(&[2, 8, WIDTH])] {
        let mut cache = Cache::new();
        let decode = |part| model.predict_cached(part, &Mode::predict(), &mut cache);
        let parts = x.split([3, 1, 0, 2, 1, 1], -2)?.into_iter().map(decode).collect::<Result<Vec<Tensor>>>()?;
        assert_close("decoded", Tensor::concat(&parts, -2)?, model.predict::<Tensor>(&x)?);
    }
    let batch = model.predict_cached::<Value>(ragged(&[2, 1], WIDTH), &Mode::predict(), &mut Cache::new());
    assert_error(batch, "expected a cache for each of the 2 sequences, got 1");
    Ok(())
}

#[test]
fn sequences_of_unequal_length_decode_as_one_batch() -> Result<()> {
    let model = decoder();
    let x = ragged(&[6, 2, 4], WIDTH);
    let (inputs, outputs) = (x.to_list()?, model.predict::<Ragged>(&x)?.to_list()?);
    let mut caches = [Cache::new(), Cache::new(), Cache::new()];
    for counts in [[4, 1, 0], [1, 1, 3], [1, 0, 1]] {
        let next = |all: &[Tensor]| {
            let parts = (0..3).map(|index| all[index].narrow(0, caches[index].len(), counts[index]));
            Ragged::from_list(&parts.collect::<Result<Vec<_>>>()?)
        };
        let (x, expected) = (next(&inputs)?, next(&outputs)?);
        assert_close("batched", model.predict_cached_batch::<Ragged>(x, &Mode::predict(), &mut caches)?, expected);
    }
    assert_eq!(caches.each_ref().map(Cache::len), [6, 2, 4]);

    // Layers that know of one sequence only would mix them up.
    let with_past = Model::from_fn("history", |x, pass| x.map(|x| pass.with_past("x", x)));
    let past_len = Model::from_fn("shift", |x, pass| x.map(|x| x.add(pass.past_len())));
    for layer in [with_past, past_len] {
        assert_error(layer.predict_cached_batch::<Value>(&x, &Mode::predict(), &mut caches), "serves one sequence");
    }
    assert_eq!(caches.each_ref().map(Cache::len), [6, 2, 4]);
    Ok(())
}

#[test]
fn the_context_masks_padding_and_gives_positions() -> Result<()> {
    let (model, x) = (decoder(), noise(&[2, 4, WIDTH]));
    // The first sequence is padded on the left.
    let mask = Tensor::new([[false, false, true, true], [true; 4]], device())?;
    let y: Tensor = model.predict_with(&x, &with(Context::new().with_mask(mask.clone())))?;
    assert_close("padded", y.at(0, 0)?.slice(0, 2..)?, model.predict::<Tensor>(x.at(0, 0)?.slice(0, 2..)?)?);
    let for_pairs = mask.unsqueeze(1)?.broadcast_to([2, 4, 4])?;
    assert_close("pairs", model.predict_with::<Tensor>(&x, &with(Context::new().with_mask(for_pairs)))?, y);
    assert_error(model.predict_with::<Tensor>(&x, &with(Context::new().with_mask(mask.at(0, 0)?))), "leading axes [2]");

    let at = |positions: [i64; 4]| -> Result<Tensor> {
        model.predict_with(&x, &with(Context::new().with_positions(Tensor::new(positions, device())?)))
    };
    assert_close("shifted", at([7, 8, 9, 10])?, model.predict::<Tensor>(&x)?);
    assert!(difference(&at([0, 2, 4, 6])?, &at([0, 1, 2, 3])?, 1e-3, 1e-3).is_some());
    Ok(())
}

#[test]
fn cross_attention_reads_each_sequences_own_memory() -> Result<()> {
    let (x, memory) = (noise(&[2, 3, WIDTH]), ragged(&[4, 1], 5));
    let attention = || multi_head_attention(None, 2);
    let block = transformer_block(attention().causal(true), linear(None)).cross_attention(attention().cross(None));
    let mut model = block.build();
    model.initialize(Init::new().input(&x).context(Context::new().with_memory(memory.clone())))?;
    let run = |x: Value, memory: Value| model.predict_with::<Value>(x, &with(Context::new().with_memory(memory)));
    let mut alone = Vec::new();
    for (x, memory) in x.unstack(0)?.into_iter().zip(memory.to_list()?) {
        alone.push(run(x.into(), memory.into())?.array()?.clone());
    }
    let expected = Tensor::stack(&alone, 0)?;
    assert_close("lists", run(x.unstack(0)?.into(), memory.to_list()?.into())?, alone);

    let (mode, mut cache) = (with(Context::new().with_memory(memory)), Cache::new());
    let steps = x.split([2, 1], 1)?.into_iter().map(|step| model.predict_cached(step, &mode, &mut cache));
    assert_close("cached", Tensor::concat(&steps.collect::<Result<Vec<Tensor>>>()?, 1)?, expected);
    assert_error(model.predict::<Tensor>(&x), "needs a memory");
    assert_error(run(x.into(), ragged(&[1, 1, 1], 5).into()), "expected 2 sequences, got 3");
    Ok(())
}

#[test]
fn gradients_match_finite_differences() -> Result<()> {
    let mut model = decoder().at("0")?.clone();
    model.cast(DType::F64)?;
    let x = Value::from(ragged(&[2, 3], WIDTH)).cast_floats(DType::F64)?;
    check_grads(|x: &Value| model.predict::<Value>(x), &x, 1)
}

#[test]
fn dropout_applies_in_training_alone() -> Result<()> {
    let x = noise(&[6, WIDTH]);
    let attention = || multi_head_attention(None, 2);
    for model in [attention().dropout(0.5).build(), transformer_block(attention(), linear(None)).dropout(0.5).build()] {
        let mut model = randomized(model, &x);
        let (predicted, trained) = (model.predict::<Tensor>(&x)?, model.predict_with(&x, &Mode::train(key(1)))?);
        assert!(difference(&trained, &predicted, 1e-3, 1e-3).is_some());
        model.set_dropout_rate(0.0);
        assert_close("without dropout", model.predict_with::<Tensor>(&x, &Mode::train(key(1)))?, predicted);
    }
    Ok(())
}

#[test]
fn a_given_width_needs_no_sample() -> Result<()> {
    let mut model =
        transformer_block(multi_head_attention(WIDTH, 2).bias(false), chain((gelu(6), linear(None)))).build();
    model.initialize(Init::new().device(device()))?;
    assert_eq!(model.param_at("mlp.1.W")?.shape(), [WIDTH, 6]);
    assert_eq!(model.at("attention")?.named_parameters().count(), 4);
    Ok(())
}

#[test]
fn senseless_settings_are_named() {
    let init = |layer: AttentionBuilder| layer.build().initialize(Init::new().input(noise(&[2, 6])));
    assert_error(init(multi_head_attention(None, 0)), "`heads`: expected at least 1");
    assert_error(init(multi_head_attention(None, 4)), "a divisor of the width, 6, got 4");
    assert_error(init(multi_head_attention(None, 3).key_heads(2)), "a divisor of the 3 heads");
    assert_error(init(multi_head_attention(None, 2).rotary(100.0)), "even for rotary positions, got 3");
    assert_error(init(multi_head_attention(None, 3).rotary(0.0)), "a positive number");
    assert_error(init(multi_head_attention(None, 3).cross(None).causal(true)), "order one sequence");
    let narrowing = transformer_block(multi_head_attention(None, 3), linear(1));
    assert_error(narrowing.build().initialize(Init::new().input(noise(&[2, 6]))), "`mlp`: expected f32[2, 6]");
}
