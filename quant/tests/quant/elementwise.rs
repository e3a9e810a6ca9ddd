use sinew_autodiff::{grad, jit, jvp, vmap};
use sinew_ops_core::{DType, Result, Tensor};
use sinew_quant::QDType::{QInt8, QInt32, QUInt8};
use sinew_quant::{Activation, Float, QTensor, Quantization, fake_quant, quantize};
use sinew_testkit::{Check, Dice, noise, scattered, tensor, values};

use crate::reference::*;

#[test]
fn halves_go_to_even_before_the_zero_point_and_results_saturate() -> Result<()> {
    let (halves, huge) = ([0.5, 1.5, 2.5, -0.5, -1.5], [f32::NEG_INFINITY, -3e9, f32::NAN, 3e9, f32::INFINITY]);
    let cases = [
        (halves, QInt8, [1, 3, 3, 1, -1]),
        (halves, QUInt8, [1, 3, 3, 1, 0]),
        (halves, QInt32, [1, 3, 3, 1, -1]),
        (huge, QInt8, [-128, -128, 1, 127, 127]),
        (huge, QUInt8, [0, 0, 1, 255, 255]),
        (huge, QInt32, [i32::MIN, i32::MIN, 1, i32::MAX, i32::MAX]),
    ];
    for (x, dtype, want) in cases {
        for float in [DType::F32, DType::F64] {
            let codes = |[x]: [&Tensor; 1]| Ok(quantize(&x.stop_gradient()?, &scaled(dtype, 1.0, 1))?.values().clone());
            Check::new(&format!("{x:?} in {float} to {dtype}"), [tensor(x).cast(float)?], codes).gives(&[tensor(want)]);
        }
    }
    Ok(())
}

#[test]
fn random_tensors_match_loops() -> Result<()> {
    let mut dice = Dice(1);
    let shapes: [&[usize]; 7] = [&[], &[0, 3], &[5], &[3, 21], &[2, 64], &[2, 5, 3, 7], &[3, 11_111]];
    for (case, shape) in shapes.iter().cycle().take(28).enumerate() {
        let [a, b, to] = [0.02, 0.03, 0.03].map(|scale| any_bytes(&mut dice, scale));
        let (name, activation) = (format!("case {case}"), dice.pick(&ACTIVATIONS));
        let floats = scattered(&dice.tensor(shape, DType::F32), case % 2 == 0)?;
        assert_nearest(&name, &quantize(&floats, &a)?, &values(&floats));

        let [x, y] = [a, b].map(|quantization| random(&mut dice, shape, &quantization));
        let [x, y] = [x, y].map(|x| rearranged(&mut dice, &x));
        let activated = |terms: Vec<f64>| terms.into_iter().map(|y| activate(activation, y)).collect::<Vec<_>>();
        let sum = real(&x).iter().zip(real(&y)).map(|(x, y)| x + y).collect();
        assert_nearest(&name, &x.add(&y, activation, &to)?, &activated(sum));
        assert_nearest(&name, &x.activate(activation, &to)?, &activated(real(&x)));
        assert_nearest(&name, &x.requantize(&to)?, &real(&x));
        assert_nearest(&name, &x.requantize(&scaled(QInt32, 1e-7, -5))?, &real(&x));
        assert!(x.dequantize()?.to_vec::<f32>()?.into_iter().eq(real(&x).into_iter().map(|y| y as f32)), "{name}");
    }
    Ok(())
}

#[test]
fn add_broadcasts() -> Result<()> {
    let (x, y) = (codes([[2i8], [4]], &scaled(QInt8, 0.5, 0)), codes([9u8, 10, 12], &scaled(QUInt8, 2.0, 10)));
    assert_eq!(x.add(&y, Activation::Relu, Float)?.to_vec::<f32>()?, [0.0, 1.0, 5.0, 0.0, 2.0, 6.0]);
    Ok(())
}

#[test]
fn scales_follow_their_axis() -> Result<()> {
    let x = tensor([[1.0f32, -8.0], [3.0, 2.0]]);
    let along = |axis| Quantization::per_channel(QInt8, [0.5, 0.25], 0, axis);
    let (rows, columns) = (quantize(&x, &along(0)?)?, quantize(&x, &along(1)?)?);
    assert_eq!(rows.values().to_vec::<i8>()?, [2, -16, 12, 8]);
    assert_eq!(columns.values().to_vec::<i8>()?, [2, -32, 6, 8]);
    assert_eq!(values(rows.requantize(&along(1)?)?.values()), values(columns.values()));
    assert_eq!(values(&columns.dequantize()?), values(&x));
    Ok(())
}

#[test]
fn chosen_scales_cover_their_range_and_hold_zero() -> Result<()> {
    let cases = [
        // dtype, low, high, scale, zero point
        (QUInt8, -1.0, 4.0, 5.0 / 255.0, 51),
        (QUInt8, 2.0, 255.0, 1.0, 0),
        (QUInt8, -510.0, -3.0, 2.0, 255),
        (QUInt8, 0.0, 0.0, 1.0, 0),
        (QInt8, -254.0, 3.0, 2.0, 0),
    ];
    for (dtype, low, high, scale, zero_point) in cases {
        assert_eq!(Quantization::covering(dtype, low, high)?, scaled(dtype, scale, zero_point));
    }
    assert_eq!(Quantization::for_weight(&tensor([[1.0f32, -254.0], [0.0, 0.0]]))?.scales(), [2.0, 1.0]);
    Ok(())
}

#[test]
fn transforms_give_the_same_bytes() -> Result<()> {
    let (a, b, x) = (scaled(QUInt8, 0.017, 100), scaled(QInt8, 0.031, -3), noise(&[3, 500]));
    let round_trip = |x: &Tensor| {
        let q: QTensor = quantize(x, &a)?;
        q.add(&q.requantize(&b)?, Activation::HardSwish, &b)?.dequantize()
    };
    assert_eq!(values(&jit(round_trip)(&x)?), values(&round_trip(&x)?));
    assert_eq!(values(&vmap(round_trip)(&x)?), values(&round_trip(&x)?));
    Ok(())
}

#[test]
fn fake_quant_is_a_round_trip_under_every_transform() {
    let cases = [
        // name, shape, dtype, scale, zero point
        ("signed", &[4, 9][..], QInt8, 1.0 / 128.0, 0),
        ("unsigned", &[2, 3, 35], QUInt8, 1.0 / 64.0, 77),
        ("scalar", &[], QInt8, 0.25, 0),
        ("empty", &[0, 3], QUInt8, 0.25, 3),
    ];
    for (name, shape, dtype, scale, zero_point) in cases {
        Check::new(name, [noise(shape)], |[x]| fake_quant(x, scale, zero_point, dtype.range()))
            .matches(|[x]| quantize(x, &scaled(dtype, scale, zero_point))?.dequantize())
            .derivatives_to_order(0)
            .run();
    }
}

#[test]
fn fake_quant_passes_derivatives_only_where_it_does_not_clamp() -> Result<()> {
    let x = tensor([f32::NEG_INFINITY, -8.7, -8.3, 0.2, 7.3, 7.5, f32::NAN]);
    let (four_bits, slopes) = (|x: &Tensor| fake_quant(x, 1.0, 0, -8..=7), [0.0, 0.0, 1.0, 1.0, 1.0, 0.0, 0.0]);
    assert_eq!(four_bits(&x)?.to_string(), "[-8, -8, -8, 0, 7, 7, NaN]");
    assert_eq!(values(&grad(|x: &Tensor| four_bits(x)?.sum(..))(&x)?), slopes);
    assert_eq!(values(&jvp(four_bits, &x, &x.ones_like()?)?.1), slopes);
    Ok(())
}
