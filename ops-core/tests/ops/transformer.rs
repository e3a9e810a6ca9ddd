//! Attention, RMS norm, rotary positions and triangles.

use sinew_ops_core::{AttentionOptions, DType, Key, Lengths, Result, Tensor, rotary_frequencies};
use sinew_testkit::{Check, assert_close, assert_error, device, noise, tensor, values};

fn lengths(each: &[usize]) -> Lengths {
    Lengths::new(each).unwrap()
}

#[test]
fn dense_attention_passes_the_checks() {
    let inputs = || [noise(&[2, 3, 4, 3]), noise(&[2, 5, 2, 3]), noise(&[2, 5, 2, 2])];
    Check::new("attention", inputs(), |[q, k, v]| q.attention(k, v, &AttentionOptions::new())).run();
    let [q, k, v] = inputs();
    let windowed = AttentionOptions::new().causal(true).window(1).scale(0.7);
    let function = |[q, k, v, bias]: [&Tensor; 4]| q.attention(k, v, &windowed.clone().bias(bias));
    Check::new("attention in a window", [q, k, v, noise(&[2, 1, 1, 5])], function).run();
}

#[test]
fn ragged_attention_passes_the_checks() {
    let options = AttentionOptions::new().lengths(&lengths(&[2, 0, 2, 1])).key_lengths(&lengths(&[3, 1, 3, 0]));
    let inputs = [noise(&[5, 2, 2]), noise(&[7, 1, 2]), noise(&[7, 1, 3]), noise(&[2, 4, 4])];
    Check::new("ragged attention", inputs, |[q, k, v, bias]| q.attention(k, v, &options.clone().bias(bias))).run();
}

#[test]
fn attention_with_dropout_passes_the_checks() {
    let function = |[x]: [&Tensor; 1]| {
        let options = AttentionOptions::new().lengths(&lengths(&[3, 2])).dropout(0.4, &Key::new(3, x.device())?);
        x.at(1, 0)?.attention(&x.at(1, 1)?, &x.at(1, 2)?, &options)
    };
    Check::new("attention with dropout", [noise(&[5, 3, 2, 2])], function).run();
}

#[test]
fn a_query_that_sees_no_key_gives_zeros_and_finite_gradients() -> Result<()> {
    let [q, k, v] = [noise(&[4, 1, 2]), noise(&[2, 1, 2]), noise(&[2, 1, 2])];
    let function = |[q, k, v]: [&Tensor; 3]| {
        let mask = Tensor::new([[true], [true], [true], [false]], q.device())?;
        q.attention(k, v, &AttentionOptions::new().causal(true).mask(&mask))
    };
    // The first two queries come before all keys, and the third sees one.
    assert_close(&function([&q, &k, &v])?, &v.narrow(0, 0, 1)?.pad([(2, 1), (0, 0), (0, 0)], 0)?, 1e-6);
    let gradient = sinew_autodiff::grad(|q: &Tensor| function([q, &k, &v])?.sum(..))(&q)?;
    assert_close(&gradient, &q.zeros_like()?, 1e-6);
    Check::new("hidden rows", [q, k, v], function).run();
    Ok(())
}

#[test]
fn dropout_zeroes_its_share_of_the_weights_and_scales_the_rest() -> Result<()> {
    let (steps, key) = (48, Key::new(1, device())?);
    let x = Tensor::zeros([steps, 2, 1], DType::F32, device())?;
    let identity = Tensor::eye(steps, steps, DType::F32, device())?.unsqueeze(1)?.broadcast_to([steps, 2, steps])?;
    let weights = |rate, key: &Key| x.attention(&x, &identity, &AttentionOptions::new().dropout(rate, key))? * steps;
    let kept = weights(0.25, &key)?;
    assert!(values(&kept).iter().all(|&weight| weight == 0.0 || (weight - 4.0 / 3.0).abs() < 1e-5));
    assert_close(&kept.mean(..)?, &tensor(1.0f32), 0.02);
    // Neighbouring queries, heads and keys are independent, and so are two keys of the generator.
    let neighbours = [kept.flip(0)?, kept.flip(1)?, kept.flip(2)?, weights(0.25, &key.fold_in(1)?)?];
    for other in neighbours {
        assert_close(&(&kept * other)?.mean(..)?, &tensor(1.0f32), 0.03);
    }
    assert_close(&weights(1.0, &key)?, &identity.zeros_like()?, 0.0);
    Ok(())
}

#[test]
fn attention_names_what_is_wrong() {
    let (x, plain) = (noise(&[5, 4, 2]), AttentionOptions::new());
    let with = |options: AttentionOptions| x.attention(&x, &x, &options);
    let with_keys = |shape: &[usize]| x.attention(&noise(shape), &x, &plain);
    assert_error(noise(&[5, 2]).attention(&x, &x, &plain), "`queries`: expected shape […, time, heads, width]");
    assert_error(with_keys(&[1, 5, 4, 2]), "`keys`: expected [time, heads, width] after");
    assert_error(with_keys(&[5, 3, 2]), "a number of heads that divides the queries' 4, got 3");
    assert_error(with_keys(&[5, 4, 3]), "`keys`: expected f32[1, 5, 4, 2], got f32[1, 5, 4, 3]");
    assert_error(with_keys(&[6, 4, 2]), "`values`: expected f32[1, 6, 4, 2]");
    assert_error(with(plain.clone().lengths(&lengths(&[2, 2]))), "the 4 steps that their lengths add up to, got 5");
    assert_error(with(plain.clone().key_lengths(&lengths(&[5]))), "`lengths`");
    let ragged = plain.clone().lengths(&lengths(&[2, 3]));
    assert_error(with(ragged.clone().key_lengths(&lengths(&[5]))), "expected 2 sequences, got 1");
    assert_error(with(ragged.bias(&noise(&[2, 2]))), "[1, 4, 3, 3], got [1, 1, 2, 2]");
    assert_error(with(plain.clone().bias(&noise(&[6, 6]))), "[1, 4, 5, 5], got [1, 1, 6, 6]");
    assert_error(with(plain.clone().bias(&noise(&[2, 4, 5, 5]))), "after axes that broadcast to []");
    assert_error(with(plain.clone().mask(&noise(&[5]))), "`mask`: expected dtype bool");
    assert_error(with(plain.clone().scale(f64::NAN)), "`scale`");
    assert_error(with(plain.clone().dropout(1.5, &Key::new(0, device()).unwrap())), "a probability");
}

#[test]
fn rms_norm_passes_the_checks() {
    Check::new("rms_norm", [noise(&[2, 3, 5]), noise(&[5])], |[x, weight]| x.rms_norm(Some(weight), 0.1)).run();
    assert_error(noise(&[2, 3]).rms_norm(Some(&noise(&[2])), 0.1), "`weight`: expected f32[3]");
    assert_error(noise(&[]).rms_norm(None, 0.1), "at least one axis");
}

#[test]
fn rms_norm_takes_values_of_any_size() -> Result<()> {
    let (x, direction) = (noise(&[2, 9]), noise(&[2, 9]));
    let slope = sinew_autodiff::grad(|x: &Tensor| (x.rms_norm(None, 0.0)? * &direction)?.sum(..));
    for size in [1e-30, 1e30] {
        assert_close(&x.mul(size)?.rms_norm(None, 0.0)?, &x.rms_norm(None, 0.0)?, 1e-5);
        assert_close(&slope(&x.mul(size)?)?.mul(size)?, &slope(&x)?, 1e-5);
    }
    Ok(())
}

#[test]
fn rotary_passes_the_checks() {
    let inputs = [noise(&[2, 3, 2, 5]), tensor([4i64, 0, 7])];
    Check::new("rotary", inputs, |[x, positions]| x.rotary(positions, &[1.0, 0.1])).run();
    let x = noise(&[3, 1, 4]);
    assert_error(x.rotary(&tensor([0i64, 1]), &[1.0]), "`positions`: expected a shape that broadcasts to [3]");
    assert_error(x.rotary(&tensor(0.5f32), &[1.0]), "an integer dtype");
    assert_error(x.rotary(&tensor(0i64), &[1.0; 3]), "from 1 to 2, for heads that are 4 wide");
}

#[test]
fn late_positions_are_exact_in_half_precision() -> Result<()> {
    let frequencies = rotary_frequencies(4, 10_000.0);
    assert_eq!(frequencies, [1.0, 0.01]);
    let angles = [30_001.0f32, 30_001.0 * 0.01];
    let want = tensor([[[angles[0].cos(), angles[1].cos(), angles[0].sin(), angles[1].sin()]]]);
    for (dtype, tolerance) in [(DType::F32, 1e-6), (DType::F16, 1e-3), (DType::BF16, 4e-3)] {
        let x = tensor([[[1.0f32, 1.0, 0.0, 0.0]]]).cast(dtype)?;
        assert_close(&x.rotary(&tensor([30_001i64]), &frequencies)?, &want, tolerance);
    }
    Ok(())
}

#[test]
fn triangles_pass_the_checks() {
    Check::new("triangles", [noise(&[2, 3, 4])], |[x]| Ok((x.tril(-1)?, x.triu(1)?))).run();
}
