//! Random shapes, strides, dtypes and arguments: every op gives what a plain loop gives, or an error.
//!
//! Scales are powers of two, so most results are exact, and ties show how they are rounded.

use sinew_quant::QDType::{QInt8, QInt32, QUInt8};
use sinew_quant::*;
use sinew_testkit::property::{Array, Draw, FLOATS, assert_all_called, assert_too_large, hold, with};

use crate::reference::{ACTIVATIONS, BYTES, activate};

const ALL: [QDType; 5] = [QInt8, QInt8, QUInt8, QUInt8, QInt32];
/// For results that `f32` cannot compute exactly: either neighbour of a near tie is right.
const NEAREST: f64 = 0.5005;

#[test]
fn no_op_is_forgotten() {
    let sources = ["src/operations", "src/tensor.rs", "src/quantization.rs"];
    assert_all_called(env!("CARGO_MANIFEST_DIR"), &sources, "tests/quant/any_input.rs", &[]);
}

/// With scales along `axis` of `shape`, if there is such an axis. Spoiled, it is valid but may not suit.
fn quantization(d: &mut Draw, dtypes: &[QDType], shape: &[usize], axis: Option<usize>) -> Quantization {
    let (dtype, axis) = if d.spoil() {
        (d.pick(&ALL), d.pick(&[None, Some(0), Some(1), Some(usize::MAX)]))
    } else {
        (d.pick(dtypes), axis)
    };
    let zero_point =
        if dtypes == [QInt8] && !d.spoil() { 0 } else { (*dtype.range().start()).max(-128) + d.below(256) as i32 };
    let mut scale = || 0.5f32.powi(3 + d.below(4) as i32);
    let made = match axis {
        None => Quantization::new(dtype, scale(), zero_point),
        Some(axis) => {
            let count = shape.get(axis).map_or(1, |&size| size.min(1 << 16));
            Quantization::per_channel(dtype, (0..count).map(|_| scale()).collect::<Vec<_>>(), zero_point, axis)
        }
    };
    d.note(made.unwrap())
}

fn any_axis(d: &mut Draw, shape: &[usize]) -> Option<usize> {
    (!shape.is_empty() && d.flag()).then(|| d.below(shape.len()))
}

/// Integers, and what they stand for.
struct Codes(Array, Quantization);

impl Codes {
    fn draw(d: &mut Draw, dtypes: &[QDType], shape: &[usize], axis: Option<usize>) -> Self {
        let quantization = quantization(d, dtypes, shape, axis);
        Self::of(d, shape, quantization)
    }

    fn of(d: &mut Draw, shape: &[usize], quantization: Quantization) -> Self {
        let (low, count) =
            if quantization.dtype() == QInt32 { (-9000, 18_000) } else { (*quantization.dtype().range().start(), 256) };
        let codes =
            d.array_of(shape, quantization.dtype().storage(), |dice, _| f64::from(low) + dice.below(count) as f64);
        Self(codes, quantization)
    }

    fn over(&self, values: &Tensor) -> Result<QTensor> {
        QTensor::new(values.clone(), self.1.clone())
    }

    fn real(&self) -> Array {
        Array::zip(&[&self.0, &scales(&self.1, &self.0)], |x| (x[0] - f64::from(self.1.zero_point())) * x[1])
            .typed(DType::F32)
    }
}

fn scales(quantization: &Quantization, beside: &Array) -> Array {
    let shape = quantization.axis().map_or(Vec::new(), |axis| with(&vec![1; beside.rank()], axis, beside.shape[axis]));
    Array::new(&shape, DType::F64, quantization.scales().iter().map(|&scale| scale.into()).collect())
}

/// The codes of real numbers, or the numbers themselves for `Float`. Unless `exact`, they are left unrounded.
fn encoded(real: &Array, to: Option<&Quantization>, exact: bool) -> Array {
    let Some(to) = to else { return real.clone().typed(DType::F32) };
    let (low, high) = to.dtype().range().into_inner();
    let code = |x: &[f64]| {
        let steps = if x[0].is_nan() { 0.0 } else { x[0] / x[1] };
        (if exact { steps.round_ties_even() } else { steps } + f64::from(to.zero_point()))
            .clamp(low.into(), high.into())
    };
    Array::zip(&[real, &scales(to, real)], code).typed(to.dtype().storage())
}

/// The form of a result.
fn output(d: &mut Draw, exact: bool) -> Option<Quantization> {
    let output = (d.below(4) > 0).then(|| quantization(d, &ALL, &[], None));
    d.allow(if exact || output.is_none() { 0.0 } else { NEAREST });
    output
}

/// Calls an op for either form of its result.
macro_rules! giving {
    ($output:expr, |$form:ident| $call:expr) => {
        match &$output {
            Some($form) => $call.map(|y| y.values().clone()),
            None => {
                let $form = Float;
                $call
            }
        }
    };
}

#[test]
fn conversions() {
    hold(
        30,
        &[
            ("quantize", |d| {
                d.extreme();
                let x = d.any_array(0..=5, FLOATS);
                let axis = any_axis(d, &x.shape);
                let to = quantization(d, &ALL, &x.shape, axis);
                d.check(
                    [&x],
                    |[x]| Ok(quantize(&x.stop_gradient()?, &to)?.values().clone()),
                    || encoded(&x, Some(&to), true),
                );
            }),
            ("dequantize and requantize", |d| {
                let shape = d.shape(0..=5);
                let axes = [any_axis(d, &shape), any_axis(d, &shape)];
                let (x, to) = (Codes::draw(d, &ALL, &shape, axes[0]), quantization(d, &ALL, &shape, axes[1]));
                let both = |codes: &[Tensor]| {
                    let x = x.over(&codes[0])?.to_device(codes[0].device())?;
                    Ok(vec![x.dequantize()?, x.requantize(&to)?.values().clone()])
                };
                d.check_all(&[&x.0], &both, &|| vec![x.real(), encoded(&x.real(), Some(&to), true)]);
            }),
            ("fake_quant", |d| {
                let (x, scale) = (d.any_array(0..=5, FLOATS), d.number(&[0.25, 1.0 / 32.0]));
                let ends = [i32::MIN, -8, 0, 7, i32::MAX];
                let [low, zero, high] =
                    if d.spoil() { [(); 3].map(|()| d.pick(&ends)) } else { d.pick(&[[-8, 0, 7], [0, 100, 255]]) };
                let [least, most] = [low, high].map(|end| f64::from(end) - f64::from(zero));
                let naive = || x.map(|x| (x / scale).round_ties_even().clamp(least, most) * scale);
                d.check([&x], |[x]| fake_quant(x, scale as f32, zero, low..=high), naive);
            }),
            ("for_weight", |d| {
                d.ordinary();
                let mut weight = d.any_array(1..=5, FLOATS);
                d.spoil_one(&mut weight, &[f64::NAN, f64::INFINITY]);
                d.refused_if(weight.data.is_empty());
                let made = Quantization::for_weight(&d.view(&weight));
                let made = made.and_then(|made| Tensor::from_vec(made.scales().to_vec(), [made.scales().len()], cpu()));
                let scale = |row: &[f64]| match row.iter().map(|x| x.abs()).max_by(f64::total_cmp).unwrap() {
                    0.0 => 1.0,
                    largest => largest / 127.0,
                };
                let naive =
                    || weight.reduce(&(1..weight.rank()).collect::<Vec<_>>(), scale).reshape(&weight.shape[..1]);
                d.expect(made, || naive().typed(DType::F32));
            }),
            ("covering", |d| {
                let (dtype, low, high) =
                    (d.pick(&ALL), d.number(&[-3e38, -1.0, 0.0, 1e-40]), d.number(&[1e-40, 0.1, 6.0, 3e38]));
                let ends = Array::new(&[3], DType::F64, vec![low, 0.0, high]);
                let made = Quantization::covering(dtype, low as f32, high as f32);
                // Both ends lie within half a step of a code.
                d.allow(
                    made.as_ref().map_or(0.0, |made| NEAREST * f64::from(made.scales()[0]) + 1e-7 * high.max(-low)),
                );
                let decoded = made.map(|made| {
                    let codes = encoded(&ends, Some(&made), true);
                    Codes(codes, made).real().typed(DType::F64).tensor()
                });
                d.expect(decoded, || ends.clone());
            }),
            ("reshape", |d| {
                let shape = d.shape(0..=5);
                let (x, to) = (Codes::draw(d, &ALL, &shape, None), d.counts(&[shape.iter().product(), 1]));
                d.check([&x.0], |[codes]| x.over(codes)?.reshape(&to)?.dequantize(), || x.real().reshape(&to));
            }),
            ("to_nchw4 and back", |d| {
                let ([count, fours, height, width], axis) = (d.sizes(1), d.pick(&[None, Some(0)]));
                let x = Codes::draw(d, &ALL, &[count, 4 * fours, height, width], axis);
                let both = |codes: &[Tensor]| {
                    let packed = x.over(&codes[0])?.to_nchw4()?;
                    Ok(vec![packed.dequantize()?, packed.to_nchw()?.dequantize()?])
                };
                d.check_all(&[&x.0], &both, &|| vec![in_fours(&x.real()), x.real()]);
            }),
        ],
    );
}

fn in_fours(x: &Array) -> Array {
    let [count, channels, height, width] = x.sizes();
    x.reshape(&[count, channels / 4, 4, height, width]).permute(&[0, 1, 3, 4, 2])
}

fn from_fours(x: &Array) -> Array {
    let [count, fours, height, width, _] = x.sizes();
    x.permute(&[0, 1, 4, 2, 3]).reshape(&[count, 4 * fours, height, width])
}

#[test]
fn elements_and_windows() {
    hold(
        30,
        &[
            ("activate", |d| {
                let (shape, activation) = (d.shape(0..=5), d.pick(&ACTIVATIONS));
                let exact = activation != Activation::HardSwish;
                let (x, to) = (Codes::draw(d, &ALL, &shape, None), output(d, exact));
                let naive = || encoded(&x.real().map(|x| activate(activation, x)), to.as_ref(), exact);
                d.check([&x.0], |[codes]| giving!(to, |form| x.over(codes)?.activate(activation, form)), naive);
            }),
            ("add", |d| {
                let (shape, activation) = (d.shape(0..=5), d.pick(&ACTIVATIONS));
                let (exact, shapes) = (activation != Activation::HardSwish, [d.narrower(&shape), d.narrower(&shape)]);
                let ([x, y], to) = (shapes.map(|shape| Codes::draw(d, &BYTES, &shape, None)), output(d, exact));
                let naive = || {
                    encoded(
                        &Array::zip(&[&x.real(), &y.real()], |x| activate(activation, x[0] + x[1])),
                        to.as_ref(),
                        exact,
                    )
                };
                d.check(
                    [&x.0, &y.0],
                    |[a, b]| giving!(to, |form| x.over(a)?.add(&y.over(b)?, activation, form)),
                    naive,
                );
            }),
            ("max_pool2d", |d| {
                let (options, shape) = d.pooling();
                let x = Codes::draw(d, &BYTES, &shape, None);
                let naive = || x.real().pool(options, |pixels, _| pixels.iter().copied().fold(f64::MIN, f64::max));
                d.check([&x.0], |[codes]| x.over(codes)?.max_pool2d(options)?.dequantize(), naive);
            }),
            ("avg_pool2d", |d| {
                let (options, shape) = d.pooling();
                let (x, to) = (Codes::draw(d, &BYTES, &shape, None), output(d, false));
                let means = || x.real().pool(options, |pixels, count| pixels.iter().sum::<f64>() / count as f64);
                d.check(
                    [&x.0],
                    |[codes]| giving!(to, |form| x.over(codes)?.avg_pool2d(options, form)),
                    || encoded(&means(), to.as_ref(), false),
                );
            }),
            ("adaptive_avg_pool2d", |d| {
                let ((_, shape), size) = (d.pooling(), [(); 2].map(|()| d.count(&[1, 1, 2, 3, 7])));
                let (x, to) = (Codes::draw(d, &BYTES, &shape, None), output(d, false));
                let naive = || encoded(&x.real().adaptive_means(size), to.as_ref(), false);
                d.check([&x.0], |[codes]| giving!(to, |form| x.over(codes)?.adaptive_avg_pool2d(size, form)), naive);
            }),
        ],
    );
}

/// A convolution in a format, or else a linear layer.
fn product(d: &mut Draw, format: Option<Format>) {
    let packed = format == Some(Format::Nchw4);
    let (options, images, filters) = d.convolution(if packed { 4 } else { 1 });
    let outputs = filters[0];
    let shapes = match (format, options.output_size("", [images[2], images[3]], [filters[2], filters[3]])) {
        (None, _) => {
            let leading = &images[d.below(4).max(1) + 1..];
            [[leading, &filters[1..2]].concat(), filters[..2].to_vec(), [leading, &[outputs]].concat()]
        }
        (_, made) => {
            let [height, width] = made.ok().filter(|made| made[0].max(made[1]) < 1 << 16).unwrap_or([1, 1]);
            let arranged = |[n, c, h, w]: [usize; 4]| if packed { vec![n, c / 4, h, w, 4] } else { vec![n, c, h, w] };
            [images, filters, [images[0], outputs, height, width]].map(arranged)
        }
    };
    let (activation, axis) = (d.pick(&ACTIVATIONS), d.pick(&[None, Some(0)]));
    let (x, weight) = (Codes::draw(d, &BYTES, &shapes[0], None), Codes::draw(d, &[QInt8], &shapes[1], axis));
    let fitting = Quantization::for_bias(&x.1, &weight.1).ok().filter(|_| !d.spoil());
    let of_bias = fitting.unwrap_or_else(|| quantization(d, &ALL, &[], None));
    let (bias, residual) = (Codes::of(d, &[outputs], of_bias), Codes::draw(d, &BYTES, &shapes[2], None));
    let (biased, added, to) = (d.flag(), d.flag(), output(d, false));
    let op = |codes: &[Tensor; 4]| {
        let (x, weight, bias, residual) =
            (x.over(&codes[0])?, weight.over(&codes[1])?, bias.over(&codes[2])?, residual.over(&codes[3])?);
        let epilogue =
            Epilogue::new().bias(biased.then_some(&bias)).residual(added.then_some(&residual)).activation(activation);
        match format {
            Some(format) => giving!(to, |form| conv_bias_activation(&x, &weight, format, options, epilogue, form)),
            None => giving!(to, |form| quantized_linear(&x, &weight, epilogue, form)),
        }
    };
    let naive = || {
        let nchw = |x: &Codes| match x.0.shape.split_last() {
            _ if packed => from_fours(&x.real()),
            Some((&last, leading)) if format.is_none() => x.real().reshape(&[leading.iter().product(), last, 1, 1]),
            _ => x.real(),
        };
        let mut y =
            nchw(&x).convolve(&nchw(&weight), if format.is_some() { options } else { ConvOptions::new() }, false);
        y = if biased { Array::zip(&[&y, &bias.real().reshape(&[y.shape[1], 1, 1])], |x| x[0] + x[1]) } else { y };
        y = if added { Array::zip(&[&y, &nchw(&residual)], |x| x[0] + x[1]) } else { y };
        y = encoded(&y.map(|y| activate(activation, y)), to.as_ref(), false);
        match format {
            None => y.reshape(&with(&x.0.shape, x.0.rank() - 1, y.shape[1])),
            _ if packed => in_fours(&y),
            _ => y,
        }
    };
    d.check([&x.0, &weight.0, &bias.0, &residual.0], op, naive);
}

#[test]
fn products() {
    hold(
        40,
        &[
            ("quantized_linear", |d| product(d, None)),
            ("conv_bias_activation", |d| product(d, Some(Format::Nchw))),
            ("conv_bias_activation in NCHW4", |d| product(d, Some(Format::Nchw4))),
        ],
    );
}

#[test]
fn a_result_too_large_for_memory_is_an_error() {
    fn codes(shape: &[usize], x: &Tensor) -> Result<QTensor> {
        QTensor::new(Tensor::zeros([], DType::I8, x.device())?.broadcast_to(shape)?, Quantization::new(QInt8, 1.0, 0)?)
    }
    assert_too_large(&[
        ("quantize", |x| quantize(x, &Quantization::new(QInt8, 1.0, 0)?)?.dequantize()),
        ("for_weight", |x| Quantization::for_weight(x).map(|_| x.clone())),
        ("dequantize", |x| codes(x.shape(), x)?.dequantize()),
        ("avg_pool2d", |x| codes(&[1, 1, x.len(), 1], x)?.avg_pool2d(PoolOptions::new(1), Float)),
        ("linear of many rows", |x| {
            quantized_linear(&codes(x.shape(), x)?, &codes(&[1, 1], x)?, Epilogue::new(), Float)
        }),
        ("linear of many outputs", |x| {
            quantized_linear(&codes(&[1, 1], x)?, &codes(x.shape(), x)?, Epilogue::new(), Float)
        }),
    ]);
}

/// `x · weightᵀ`
fn linear(x: &Array, weight: &Array) -> Array {
    let shape = [&x.shape[..x.rank() - 1], &weight.shape[..1]].concat();
    Array::from_fn(&shape, x.dtype, |index| {
        let (row, output) = index.split_at(index.len() - 1);
        let term = |input: usize| x.at(&[row, &[input]].concat()) * weight.at(&[output[0], input]);
        (0..weight.shape[1]).map(term).sum()
    })
}

#[test]
fn narrow_weights() {
    hold(
        30,
        &[
            ("dynamic_linear", |d| {
                let [rows, inputs, outputs] = d.sizes(10);
                // Rounding leaves a row of two values as it is.
                let x = d.array_of(&[rows, inputs], DType::F32, |dice, _| [-5.0, 250.0][dice.below(2)]);
                let weight = d.array_of(&[outputs, inputs], DType::I8, |dice, _| dice.below(256) as f64 - 128.0);
                d.refused_if(inputs == 0);
                d.check(
                    [&x, &weight],
                    |[x, weight]| dynamic_linear(x, weight, Default::default()),
                    || linear(&x, &weight),
                );
            }),
            ("half_linear", |d| {
                let [rows, inputs, outputs] = d.sizes(10);
                let x = d.array_of(&[rows, inputs], DType::F32, |dice, _| dice.below(9) as f64 - 4.0);
                let dtype = d.pick(&[DType::BF16, DType::F16]);
                let weight = d.array_of(&[outputs, inputs], dtype, |dice, _| dice.below(256) as f64 - 128.0);
                d.refused_if(inputs == 0);
                let half = d.view(&weight);
                d.check([&x], |[x]| half_linear(x, &half, Default::default()), || linear(&x, &weight));
            }),
            ("bf16_linear", |d| {
                let [rows, inputs, outputs] = d.sizes(10);
                let x = d.array_of(&[rows, inputs], DType::F32, |dice, _| dice.below(9) as f64 - 4.0);
                let weight = d.array_of(&[outputs, inputs], DType::BF16, |dice, _| dice.below(256) as f64 - 128.0);
                d.refused_if(inputs == 0);
                let half = d.view(&weight);
                d.check([&x], |[x]| bf16_linear(x, &half, Default::default()), || linear(&x, &weight));
            }),
            ("block_linear", |d| {
                let [rows, inputs, outputs] = d.sizes(10);
                let x = d.array_of(&[rows, inputs], DType::F32, |dice, _| dice.below(3) as f64 - 1.0);
                let weight = d.array_of(&[outputs, inputs], DType::F32, |dice, _| dice.below(2) as f64);
                d.refused_if(inputs == 0 || outputs == 0);
                // Four inputs of 1 share 126 steps, and a scale has eight bits.
                d.allow(inputs as f64 * (0.5 * 4.0 / 126.0 + 1.0 / 200.0));
                let bits = d.pick(&[Bits::Eight, Bits::Four]);
                let float = d.view(&weight);
                let multiply =
                    |[x]: &[Tensor; 1]| block_linear(x, &BlockWeight::new(&float, bits)?, Default::default());
                d.check([&x], multiply, || linear(&x, &weight));
            }),
            ("narrow_linears", |d| {
                let [rows, inputs, outputs, others] = d.sizes(10);
                let x = d.array_of(&[rows, inputs], DType::F32, |dice, _| dice.below(9) as f64 - 4.0);
                let [other, weight] = [others, outputs]
                    .map(|outputs| d.array_of(&[outputs, inputs], DType::BF16, |dice, _| dice.below(256) as f64));
                d.refused_if(inputs == 0);
                let halves = [d.view(&other), d.view(&weight)];
                let maps = halves.each_ref().map(|half| (NarrowWeight::Half(half), Default::default()));
                d.check([&x], |[x]| Ok(narrow_linears(x, &maps)?.remove(1)), || linear(&x, &weight));
            }),
            ("dynamic_weight", |d| {
                let shape: [usize; 2] = d.sizes(10);
                let weight = d.array_of(&shape, DType::F32, |dice, _| dice.below(201) as f64 / 100.0 - 1.0);
                d.refused_if(shape[1] == 0);
                // Four weights of 1 share 126 steps.
                d.allow(0.5 * 4.0 / 126.0);
                let restored = dynamic_weight(&d.view(&weight))
                    .and_then(|[values, scales]| values.cast(DType::F32)?.mul(&scales.unsqueeze(1)?));
                d.expect(restored, || weight.clone());
            }),
        ],
    );
}
