//! The attention kernels against the decomposition in `f64`, at sizes that cross their panels, blocks and tasks.

use sinew_autodiff::vjp;
use sinew_ops_core::{AttentionOptions, Lengths};
use sinew_ops_cpu::{DType, Key, Result, Tensor, cpu, with_threads};
use sinew_testkit::{CountingAllocator, assert_close, difference, in_own_process, values};

fn noise(shape: &[usize], seed: u64) -> Tensor {
    Key::new(seed, cpu()).and_then(|key| key.normal(shape, DType::F32)).unwrap()
}

/// The result, and the gradients of queries, keys, values and any bias.
fn both_passes(inputs: &Vec<Tensor>, options: &AttentionOptions) -> Result<Vec<Tensor>> {
    let attend = |x: &Vec<Tensor>| match x.get(3) {
        Some(bias) => x[0].attention(&x[1], &x[2], &options.clone().bias(bias)),
        None => x[0].attention(&x[1], &x[2], options),
    };
    let (y, pullback) = vjp(attend, inputs)?;
    let gradients = pullback.call_once(&noise(y.shape(), 9).cast(y.dtype())?)?;
    Ok([vec![y], gradients].concat())
}

#[track_caller]
fn check(inputs: Vec<Tensor>, options: &AttentionOptions) -> Result<()> {
    let wide = inputs.iter().map(|x| x.cast(DType::F64)).collect::<Result<_>>()?;
    let (got, want) = (both_passes(&inputs, options)?, both_passes(&wide, options)?);
    let alone = with_threads(1, || both_passes(&inputs, options))?;
    for (at, got) in got.iter().enumerate() {
        let case = (inputs[0].shape(), inputs[1].shape());
        assert_eq!(difference(got, &want[at], 2e-5, 2e-5), None, "result {at} of {case:?}");
        assert_eq!(difference(got, &alone[at], 0.0, 0.0), None, "result {at} of {case:?} on one thread");
    }
    Ok(())
}

fn inputs(queries: usize, keys: usize, [width, value_width]: [usize; 2]) -> Vec<Tensor> {
    vec![noise(&[queries, 4, width], 1), noise(&[keys, 2, width], 2), noise(&[keys, 2, value_width], 3)]
}

fn masks() -> [AttentionOptions; 4] {
    let plain = AttentionOptions::new();
    [plain.clone(), plain.clone().causal(true), plain.clone().window(20), plain.causal(true).window(70)]
}

#[test]
fn attention_of_every_tile_size() -> Result<()> {
    for (queries, options) in (1..=65).step_by(4).zip(masks().iter().cycle()) {
        check(inputs(queries, 70 - queries, [queries % 7 + 1, 66 - queries]), options)?;
    }
    Ok(())
}

#[test]
fn long_sequences_cross_blocks_and_tasks() -> Result<()> {
    for options in masks() {
        check(inputs(300, 300, [32, 32]), &options)?;
        check(inputs(50, 200, [64, 20]), &options)?;
        check(inputs(200, 70, [7, 64]), &options)?;
    }
    Ok(())
}

#[test]
fn threads_share_the_queries_of_a_single_head() -> Result<()> {
    masks().iter().try_for_each(|options| check(Vec::from([1, 2, 3].map(|seed| noise(&[250, 1, 16], seed))), options))
}

#[test]
fn attention_of_few_queries_after_a_prefix() -> Result<()> {
    for (options, queries) in masks().iter().zip([1, 2, 5, 1]) {
        // Threads share out the keys of the longer one.
        for keys in [131, 389] {
            let mut inputs = inputs(queries, keys, [16, 48]);
            check(inputs.clone(), options)?;
            inputs.push(noise(&[4, queries, keys], 4));
            check(inputs, options)?;
        }
    }
    Ok(())
}

#[test]
fn ragged_batches_with_a_bias_and_dropout() -> Result<()> {
    let lengths = Lengths::new([70, 0, 1, 11, 30, 11])?;
    let ragged = AttentionOptions::new().lengths(&lengths);
    for options in [ragged.clone().window(50), ragged.dropout(0.3, &Key::new(5, cpu())?)] {
        for bias in [&[4, 72, 72][..], &[70], &[4, 70, 1]] {
            check([inputs(123, 123, [16, 16]), vec![noise(bias, 4)]].concat(), &options)?;
        }
        check(inputs(123, 123, [16, 16]), &options)?;
    }
    Ok(())
}

/// The largest error of attention in int16, as a share of the largest value.
fn int16_error(x: &[Tensor], options: &AttentionOptions) -> Result<f32> {
    let attend = |allows_int16| x[0].attention(&x[1], &x[2], &options.clone().allow_int16(allows_int16));
    let rounded = attend(true)?;
    assert_eq!(difference(&rounded, &with_threads(1, || attend(true))?, 0.0, 0.0), None, "on one thread");
    assert!(values(&rounded).iter().all(|value| value.is_finite()));
    rounded.sub(&attend(false)?)?.abs()?.max(..)?.div(&x[2].abs()?.max(..)?)?.item()
}

#[test]
fn attention_in_int16_is_close() -> Result<()> {
    for (options, queries) in masks().into_iter().zip([49, 75, 81, 130]) {
        for (keys, widths) in [(131, [32, 32]), (64, [6, 21])] {
            let options = options.clone().bias(&noise(&[4, queries, keys], 4));
            let error = int16_error(&inputs(queries, keys, widths), &options)?;
            assert!(error < 1e-3, "{error} for {queries} queries and {keys} keys");
            assert_eq!(error > 1e-5, cfg!(target_arch = "x86_64"), "only x86 rounds");
        }
    }
    Ok(())
}

#[test]
fn int16_gives_the_same_bits_however_the_queries_are_cut() -> Result<()> {
    let x = [1, 2, 3].map(|seed| noise(&[351, 1, 16], seed));
    masks().iter().try_for_each(|options| int16_error(&x, options).map(|error| assert!(error < 1e-3, "{error}")))
}

#[test]
fn int16_sums_do_not_overflow_at_any_size() -> Result<()> {
    // Every number is the largest, and a hidden block follows one with a far larger score.
    let bias =
        Tensor::from_vec([[50.0, 0.0, f32::NEG_INFINITY].map(|bias| [bias; 64]).concat()].concat(), [192], cpu())?;
    for (width, size) in [(2, 1.0), (32, -1e4), (128, 1e-6), (512, 3.0)] {
        let x = [48, 192, 192].map(|steps| Tensor::full([steps, 1, width], size, DType::F32, cpu()).unwrap());
        let error = int16_error(&x, &AttentionOptions::new().bias(&bias))?;
        assert!(error < 2e-4, "{error} at width {width}");
    }
    Ok(())
}

#[test]
fn int16_hides_no_nan() -> Result<()> {
    for spoilt in 0..4 {
        for bad in [f32::NAN, f32::INFINITY] {
            let mut x = [inputs(50, 70, [16, 16]), vec![noise(&[50, 70], 4)]].concat();
            let mut numbers = x[spoilt].to_vec::<f32>()?;
            numbers[3] = bad;
            x[spoilt] = Tensor::from_vec(numbers, x[spoilt].shape(), cpu())?;
            let exact = AttentionOptions::new().bias(&x[3]);
            let [exact, rounded] = [exact.clone(), exact.allow_int16(true)].map(|it| x[0].attention(&x[1], &x[2], &it));
            let mut both = values(&exact?).into_iter().zip(values(&rounded?));
            assert!(both.all(|(exact, rounded)| exact.is_finite() || !rounded.is_finite()), "{bad} in {spoilt}");
        }
    }
    Ok(())
}

#[test]
fn scores_far_apart_neither_overflow_nor_vanish() -> Result<()> {
    let rising = Tensor::iota(200, cpu())?.cast(DType::F32)?.mul(3.0)?;
    for queries in [1, 20] {
        for bias in [rising.clone(), rising.neg()?, rising.sub(1000.0)?.floor_div(100.0)?.mul(1e30)?] {
            let x = inputs(queries, 200, [16, 16]);
            let zeros = x[0].zeros_like()?;
            let y = zeros.attention(&x[1], &x[2], &AttentionOptions::new().bias(&bias))?;
            let means = bias.softmax(0)?.matmul(&x[2].at(1, 0)?)?;
            assert_close(&y.at(1, 0)?, &means.broadcast_to([queries, 16])?, 1e-5);
        }
    }
    Ok(())
}

#[test]
fn a_sequence_has_the_same_bits_in_any_batch() -> Result<()> {
    let lengths = Lengths::new([11, 1, 100, 30])?;
    let mut fused = noise(&[lengths.total(), 3, 12, 32], 1);
    // A NaN stays in its own sequence.
    fused.as_slice_mut::<f32>()?[0] = f32::NAN;
    let attend = |x: &Tensor, options: &AttentionOptions| x.at(1, 0)?.attention(&x.at(1, 1)?, &x.at(1, 2)?, options);
    let together = attend(&fused, &AttentionOptions::new().lengths(&lengths))?;
    assert_eq!(values(&together).iter().filter(|y| y.is_nan()).count(), 32);
    for (x, y) in fused.split(&lengths, 0)?.iter().zip(together.split(&lengths, 0)?) {
        assert_close(&attend(x, &AttentionOptions::new())?, &y, 0.0);
    }
    Ok(())
}

#[test]
fn memory_is_linear_in_the_length() {
    in_own_process(&[("SINEW_THREADS", "2")], || {
        let steps = 8192;
        let inputs = vec![noise(&[steps, 1, 4], 1); 3];
        let options = AttentionOptions::new().causal(true);
        let work = || drop(both_passes(&inputs, &options).unwrap());
        // Large buffers may bypass the allocator. The scores of all pairs would take 256 MiB.
        let mut allocated = 0;
        let resident = sinew_testkit::resident_peak(|| allocated = CountingAllocator::peak_bytes(work));
        assert!(allocated.max(resident.unwrap_or(0)) < 24 << 20, "{allocated} allocated, {resident:?} resident");
    });
}
