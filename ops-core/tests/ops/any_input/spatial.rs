use sinew_ops_core::spatial::{ConvOptions, Epilogue, Normalizer};
use sinew_ops_core::{Result, Tensor};
use sinew_testkit::property::{Array, Draw, FLOATS, hold, with};

use super::reductions::{mean, variance};
use super::{largest, relu};

#[derive(Clone, Copy, PartialEq)]
enum Kind {
    Signals,
    Images,
    Transposed,
}

/// A number for each channel of `x`, shaped to broadcast with it.
fn per_channel(numbers: &Array, x: &Array) -> Array {
    numbers.reshape(&with(&vec![1; x.rank()], 1, x.shape[1]))
}

fn convolution(d: &mut Draw, kind: Kind) {
    // Winograd's transform spreads a NaN over its tile, and a product of the padding may see an infinite weight.
    d.ordinary();
    let ((mut options, mut images, mut filters), dtype) = (d.convolution(1), d.pick(FLOATS));
    let mut outputs = filters[0];
    match kind {
        Kind::Images => {}
        Kind::Signals => {
            options = options.stride(options.stride[1]).padding(options.padding[1]).dilation(options.dilation[1])
        }
        Kind::Transposed => {
            std::mem::swap(&mut images[1], &mut outputs);
            let extra = options.stride.map(|stride| d.below(stride.clamp(1, 3)));
            options = options.output_padding(d.pair(extra));
        }
    }
    if kind == Kind::Signals {
        (images[2], filters[2]) = (1, 1);
    }
    let flat =
        |shape: &[usize]| if kind == Kind::Signals { [&shape[..2], &shape[3..]].concat() } else { shape.to_vec() };
    let (x, weight) = (d.array(&flat(&images), dtype), d.array(&flat(&filters), dtype));
    let (scale, bias) = (d.array(&[outputs], dtype), d.array(&[outputs], dtype));
    let convolve = |[x, weight]: [&Tensor; 2], epilogue: Epilogue<'_>| match kind {
        Kind::Signals => x.conv1d_with(weight, options, epilogue),
        Kind::Images => x.conv2d_with(weight, options, epilogue),
        Kind::Transposed => x.conv_transpose2d_with(weight, options, epilogue),
    };
    let side = |axis: usize| {
        ((images[2 + axis].max(1) - 1).saturating_mul(options.stride[axis]) as u128, filters[2 + axis] as u128 - 1)
    };
    let vanishes = |axis: usize| {
        let ((span, taps), ConvOptions { dilation, padding, output_padding, .. }) = (side(axis), options);
        images[2 + axis] == 0
            || span + taps * dilation[axis] as u128 + (output_padding[axis] as u128) < 2 * padding[axis] as u128
    };
    d.refused_if(kind == Kind::Transposed && (vanishes(0) || vanishes(1)));
    let made = convolve([&x.tensor(), &weight.tensor()], Epilogue::new());
    let residual = d.array(made.as_ref().map_or(&[], |made| made.shape()), dtype);

    let [scaled, biased, added, rectified] =
        if d.flag() { [(); 4].map(|()| d.flag()) } else { [false, d.flag(), false, false] };
    let op = |[x, weight, scale, bias, residual]: &[Tensor; 5]| {
        let bias = biased.then_some(bias);
        let epilogue = Epilogue::new().scale(scaled.then_some(scale)).bias(bias).residual(added.then_some(residual));
        match kind {
            _ if scaled || added || rectified => convolve([x, weight], epilogue.relu(rectified)),
            Kind::Signals => x.conv1d(weight, bias, options),
            Kind::Images => x.conv2d(weight, bias, options),
            Kind::Transposed => x.conv_transpose2d(weight, bias, options),
        }
    };
    let naive = || {
        let mut y = if kind == Kind::Signals {
            let [x, weight] = [&x, &weight].map(|x| x.reshape(&[&x.shape[..2], &[1], &x.shape[2..]].concat()));
            x.convolve(&weight, options.padding([0, options.padding[1]]), false).without(2)
        } else {
            x.convolve(&weight, options, kind == Kind::Transposed)
        };
        y = if scaled { Array::zip(&[&y, &per_channel(&scale, &y)], |x| x[0] * x[1]) } else { y };
        y = if biased { Array::zip(&[&y, &per_channel(&bias, &y)], |x| x[0] + x[1]) } else { y };
        y = if added { Array::zip(&[&y, &residual], |x| x[0] + x[1]) } else { y };
        if rectified { y.map(relu) } else { y }
    };
    d.check([&x, &weight, &scale, &bias, &residual], op, naive);
}

#[test]
fn convolutions() {
    hold(
        40,
        &[
            ("conv1d", |d| convolution(d, Kind::Signals)),
            ("conv2d", |d| convolution(d, Kind::Images)),
            ("conv_transpose2d", |d| convolution(d, Kind::Transposed)),
        ],
    );
}

#[derive(Clone, Copy, PartialEq)]
enum Phase {
    Prediction,
    Training,
    Folded,
}

fn batch_norm(d: &mut Draw, phase: Phase) {
    if phase == Phase::Training {
        // The mean of a channel with an infinity may be that or NaN.
        d.finite();
    }
    let (shape, dtype) = (d.shape(2..=5), d.pick(FLOATS));
    let (x, [old_mean, weight, bias]) = (d.array(&shape, dtype), [(); 3].map(|()| d.array(&shape[1..2], dtype)));
    let old_variance = d.array_of(&shape[1..2], dtype, |dice, _| dice.below(64) as f64 / 16.0);
    let (eps, momentum) = (d.number(&[0.01, 0.5]), d.number(&[0.1, 0.0, 1.0]));
    let (scaled, shifted, rectified) = (d.flag(), d.flag(), d.flag() && phase != Phase::Folded);
    d.refused_if(phase == Phase::Training && with(&shape, 1, 1).iter().product::<usize>() < 2);
    let op = |all: &[Tensor]| -> Result<Vec<Tensor>> {
        let norm = Normalizer::new(&all[1], &all[2]).weight(scaled.then_some(&all[3])).bias(shifted.then_some(&all[4]));
        let norm = norm.eps(eps).momentum(momentum).relu(rectified);
        Ok(match phase {
            Phase::Prediction => vec![all[0].batch_norm(norm)?],
            Phase::Training => all[0].batch_norm_train(norm)?.into(),
            Phase::Folded => norm.fold(Some(&all[4]))?.into(),
        })
    };
    let normalize = |x: &Array, mean: &Array, variance: &Array, shifted: bool| {
        let y =
            Array::zip(&[x, &per_channel(mean, x), &per_channel(variance, x)], |x| (x[0] - x[1]) / (x[2] + eps).sqrt());
        let y = if scaled { Array::zip(&[&y, &per_channel(&weight, x)], |x| x[0] * x[1]) } else { y };
        let y = if shifted { Array::zip(&[&y, &per_channel(&bias, x)], |x| x[0] + x[1]) } else { y };
        if rectified { y.map(relu) } else { y }
    };
    let naive = || match phase {
        Phase::Prediction => vec![normalize(&x, &old_mean, &old_variance, shifted)],
        Phase::Folded => {
            let row = bias.reshape(&[1, bias.data.len()]);
            let scale = normalize(&row.map(|_| 1.0), &old_mean.map(|_| 0.0), &old_variance, false);
            vec![scale.without(0), normalize(&row, &old_mean, &old_variance, shifted).without(0)]
        }
        Phase::Training => {
            let others: Vec<_> = (0..x.rank()).filter(|&axis| axis != 1).collect();
            let statistic = |function: fn(&[f64]) -> f64| x.reduce(&others, function).reshape(&x.shape[1..2]);
            let blend =
                |old: &Array, new: &Array| Array::zip(&[old, new], |x| (1.0 - momentum) * x[0] + momentum * x[1]);
            let y = normalize(&x, &statistic(mean), &statistic(|all| variance(all, 0)), shifted);
            vec![y, blend(&old_mean, &statistic(mean)), blend(&old_variance, &statistic(|all| variance(all, 1)))]
        }
    };
    d.check_all(&[&x, &old_mean, &old_variance, &weight, &bias], &op, &naive);
}

#[test]
fn pooling_and_normalization() {
    hold(
        30,
        &[
            ("max_pool2d", |d| {
                let ((options, shape), dtype) = (d.pooling(), d.pick(FLOATS));
                let x = d.array(&shape, dtype);
                d.check([&x], |[x]| x.max_pool2d(options), || x.pool(options, |pixels, _| largest(pixels)));
            }),
            ("avg_pool2d", |d| {
                let ((options, shape), dtype) = (d.pooling(), d.pick(FLOATS));
                let x = d.array(&shape, dtype);
                d.check(
                    [&x],
                    |[x]| x.avg_pool2d(options),
                    || x.pool(options, |pixels, count| pixels.iter().sum::<f64>() / count as f64),
                );
            }),
            ("adaptive_avg_pool2d", |d| {
                let ((_, shape), dtype) = (d.pooling(), d.pick(FLOATS));
                let (x, size) = (d.array(&shape, dtype), [(); 2].map(|()| d.count(&[1, 1, 2, 3, 7])));
                d.check([&x], |[x]| x.adaptive_avg_pool2d(size), || x.adaptive_means(size));
            }),
            ("batch_norm", |d| batch_norm(d, Phase::Prediction)),
            ("batch_norm_train", |d| batch_norm(d, Phase::Training)),
            ("fold", |d| batch_norm(d, Phase::Folded)),
        ],
    );
}
