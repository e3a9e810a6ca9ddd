//! The sequence kernels against their decompositions, at sizes that cross their blocks and tasks.

use sinew_ops_core::internal::Recorder;
use sinew_ops_core::sequence::{GateOrder, LstmWeights};
use sinew_ops_core::{DType, Key, Ragged, Result, Tensor};
use sinew_ops_cpu::{cpu, with_threads};
use sinew_testkit::{device, on_cpu, values};

type Function<'a> = &'a (dyn Fn(&[Tensor]) -> Result<Tensor> + Sync);

fn noise(seed: usize, shape: &[usize]) -> Result<Tensor> {
    Key::new(seed as u64, device())?.normal(shape, DType::F32)?.mul(0.3)
}

/// Some are empty.
fn lengths(count: usize) -> Vec<usize> {
    (0..count).map(|sequence| (5 + 7 * sequence) % 19).collect()
}

/// The value, then the gradient of each input.
fn results(function: Function<'_>, inputs: &[Tensor], dtype: DType) -> Result<Vec<Tensor>> {
    let mut recorder = Recorder::new("test");
    let watched = inputs.iter().map(|x| Ok(recorder.watch(&x.cast(dtype)?))).collect::<Result<Vec<_>>>()?;
    let y = function(&watched)?;
    let (y, tape) = recorder.finish(&[y]);
    let gradients = tape.pull(&[Some(noise(99, y[0].shape())?.cast(dtype)?)])?;
    Ok(y.into_iter().chain(gradients.into_iter().flatten()).collect())
}

/// On the CPU, `f64` takes the decomposition.
fn check(name: &str, shapes: &[&[usize]], function: Function<'_>) -> Result<()> {
    let inputs = shapes.iter().enumerate().map(|(seed, shape)| noise(seed, shape)).collect::<Result<Vec<_>>>()?;
    let read = |results: Vec<Tensor>| results.iter().map(values).collect::<Vec<_>>();
    let got = read(results(function, &inputs, DType::F32)?);
    let expected = read(on_cpu(&|inputs| results(function, inputs, DType::F64), &inputs)?);
    assert_eq!((got.len(), expected.len()), (shapes.len() + 1, shapes.len() + 1), "{name}");
    for (position, (got, expected)) in got.iter().zip(&expected).enumerate() {
        let close = |(got, expected): (&f64, &f64)| (got - expected).abs() <= 1e-4 * (1.0 + expected.abs());
        assert!(got.len() == expected.len() && got.iter().zip(expected).all(close), "{name}: result {position}");
    }
    assert!(got == read(with_threads(1, || results(function, &inputs, DType::F32))?), "{name}: one thread differs");
    Ok(())
}

#[test]
fn maxout_matches_its_decomposition() -> Result<()> {
    let cases = [
        // name, sequences, width, window, outputs, pieces
        ("one of each", 1, 1, 0, 1, 1),
        ("whole vectors", 20, 96, 1, 32, 3),
        ("twelve vectors, short of a window", 9, 60, 1, 40, 3),
        ("several blocks of columns", 3, 150, 0, 19, 2),
        ("a window wider than sequences", 6, 5, 7, 3, 4),
        ("several tasks, an odd unit", 40, 130, 1, 75, 3),
        ("many pieces", 2, 50, 1, 2, 200),
    ];
    for (name, count, width, window, outputs, pieces) in cases {
        let lengths = lengths(count);
        let shapes: [&[usize]; 3] =
            [&[lengths.iter().sum(), width], &[outputs, pieces, width * (2 * window + 1)], &[outputs, pieces]];
        check(name, &shapes, &|x| {
            Ok(Ragged::new(x[0].clone(), &lengths)?.window_maxout(window, &x[1], &x[2])?.into_parts().0)
        })?;
    }
    Ok(())
}

#[test]
fn a_wide_window_maxout_keeps_each_sequence_and_each_infinity_to_itself() -> Result<()> {
    let lengths = [1, 4, 0, 7, 2, 90];
    let (weight, bias) = (noise(1, &[17, 2, 3 * 33])?, noise(2, &[17, 2])?);
    let mut values = noise(0, &[104, 33])?.to_vec::<f32>()?;
    for (row, value) in [(4, f32::INFINITY), (7, f32::NAN), (20, f32::NEG_INFINITY), (31, 1e30)] {
        values[row * 33] = value;
    }
    let x = Tensor::from_vec(values, [104, 33], device())?;
    let run = |x: &Tensor, lengths: &[usize]| {
        let (weight, bias) = (weight.cast(x.dtype())?, bias.cast(x.dtype())?);
        Ragged::new(x.clone(), lengths)?.window_maxout(1, &weight, &bias)?.data().cast(DType::F64)?.to_vec::<f64>()
    };
    let together = run(&x, &lengths)?;
    for (got, exact) in together.iter().zip(run(&x.cast(DType::F64)?, &lengths)?) {
        let is_same = *got == exact || (got.is_nan() && exact.is_nan());
        assert!(is_same || (got - exact).abs() < 1e-3 * exact.abs().clamp(1.0, 1e32), "{got}, not {exact}");
    }
    let mut first = 0;
    for length in lengths {
        let alone = run(&x.narrow(0, first, length)?, &[length])?;
        assert_eq!(format!("{alone:?}"), format!("{:?}", &together[first * 17..][..length * 17]));
        first += length;
    }
    Ok(())
}

#[test]
fn a_packed_maxout_weight_serves_only_its_own_view_and_values() -> Result<()> {
    let (x, bias, mut weights) = (noise(0, &[3, 4])?, noise(1, &[5, 2])?, noise(2, &[2, 5, 2, 4])?);
    for _ in 0..2 {
        for weight in weights.unstack(0)? {
            let copy = Tensor::from_vec(weight.to_vec::<f32>()?, weight.shape(), device())?;
            assert_eq!(
                x.linear_maxout(&weight, &bias)?.to_vec::<f32>()?,
                x.linear_maxout(&copy, &bias)?.to_vec::<f32>()?
            );
        }
        weights.add_in_place(1.0)?;
    }
    Ok(())
}

#[test]
fn the_lstm_matches_its_decomposition() -> Result<()> {
    let cases = [
        // name, sequences, width, units, directions, order
        ("one of each", 1, 1, 1, 1, GateOrder::Torch),
        ("groups of sequences", 12, 7, 21, 1, GateOrder::Thinc),
        ("both directions", 9, 20, 32, 2, GateOrder::Torch),
        ("the last sequence empty", 3, 3, 5, 2, GateOrder::Thinc),
        ("on a GPU, a launch for each step", 2, 3, 133, 1, GateOrder::Torch),
        ("several tiles of units", 10, 2, 37, 2, GateOrder::Thinc),
    ];
    for (name, count, width, units, directions, order) in cases {
        let lengths = lengths(count);
        let weights: [&[usize]; 5] = [&[4 * units, width], &[4 * units, units], &[4 * units], &[units], &[units]];
        check(name, &[&[&[lengths.iter().sum(), width][..]][..], &weights.repeat(directions)].concat(), &|x| {
            let weights = |w: &[Tensor]| Ok(LstmWeights::new(&w[0], &w[1], &w[2])?.with_initial_state(&w[3], &w[4]));
            let weights = x[1..].chunks(5).map(weights).collect::<Result<Vec<_>>>()?;
            Ok(Ragged::new(x[0].clone(), &lengths)?.lstm(&weights, order)?.into_parts().0)
        })?;
    }
    Ok(())
}

#[test]
fn the_other_kernels_match_their_decompositions() -> Result<()> {
    let (lengths, ids) = (lengths(70), Key::new(0, device())?.integers(400, [700])?);
    let (rows, filled) =
        (lengths.iter().sum::<usize>(), lengths.iter().filter(|&&n| n > 0).copied().collect::<Vec<_>>());
    check("seq2col", &[&[rows, 37]], &|x| Ok(Ragged::new(x[0].clone(), &lengths)?.seq2col(2)?.into_parts().0))?;
    check("reduce_max", &[&[rows, 37]], &|x| Ok(Ragged::new(x[0].clone(), &filled)?.reduce_max()?.0))?;
    check("reduce_mean", &[&[rows, 37]], &|x| Ragged::new(x[0].clone(), &lengths)?.reduce_mean())?;
    check("long sums", &[&[17_100, 1]], &|x| Ragged::new(x[0].clone(), [100, 17_000])?.reduce_mean())?;
    check("softmax", &[&[300, 1]], &|x| {
        Ok(Ragged::new(x[0].clone(), [200, 0, 100])?.softmax_sequences()?.into_parts().0)
    })?;
    check("wide windows", &[&[5, 1100]], &|x| x[0].seq2col(1))?;
    check("hash_embed", &[&[900, 37], &[3, 1]], &|x| {
        Tensor::concat(&[x[0].hash_embed(&ids, 1)?, x[1].hash_embed(&ids, 2)?], 1)
    })
}

#[test]
fn an_embeddings_gradient_keeps_small_terms_at_any_thread_count() -> Result<()> {
    let terms = [1e8f32, 1.0, -1e8].repeat(1000);
    for threads in [1, 2, 4] {
        let mut recorder = Recorder::new("test");
        let y = recorder.watch(&Tensor::zeros([40_000, 1], DType::F32, cpu())?).gather_add(&Tensor::zeros(
            [3000, 1],
            DType::I32,
            cpu(),
        )?)?;
        let (tape, dy) = (recorder.finish(&[y]).1, Tensor::from_vec(terms.clone(), [3000, 1], cpu())?);
        let gradient = with_threads(threads, || tape.pull(&[Some(dy)]))?.remove(0).expect("the table was used");
        assert_eq!(gradient.to_vec::<f32>()?[0], 1000.0);
    }
    Ok(())
}
