//! `f16` and `bf16`: ops compute in `f32`, and round once.

use sinew_autodiff::{checkpoint, grad, jit, jvp};
use sinew_ops_core::elementwise::Formula;
use sinew_ops_core::spatial::Normalizer;
use sinew_ops_core::{DType, Element, Key, Ragged, Result, Tensor, bf16, f16};
use sinew_testkit::{Check, assert_close, assert_error, device, noise, tensor, values};

const HALVES: [DType; 2] = [DType::F16, DType::BF16];

fn full(shape: &[usize], value: f64, dtype: DType) -> Result<Tensor> {
    tensor(value).cast(dtype)?.broadcast_to(shape)
}

/// Against the `half` crate: every number widens, and every tie, with both its neighbours, rounds.
fn check_conversions<T: Element>(from_bits: fn(u16) -> T) -> Result<()> {
    let same = |got: f32, want: f32| got.to_bits() == want.to_bits() || got.is_nan() && want.is_nan();
    let wide = |x: T| f32::from_scalar(x.into());
    let all: Vec<T> = (0..=u16::MAX).map(from_bits).collect();
    let widened = Tensor::from_vec(all.clone(), [all.len()], device())?.widen()?.to_vec::<f32>()?;
    assert!(widened.iter().zip(&all).all(|(&got, &want)| same(got, wide(want))));

    let ties = widened.windows(2).map(|pair| pair[0] + (pair[1] - pair[0]) / 2.0).chain([65520.0, f32::MAX, 1e-45]);
    let mut numbers: Vec<f32> = ties.flat_map(|tie| [tie.next_down(), tie, tie.next_up()]).collect();
    numbers.push(f32::from_bits(0x7f80_0001));
    let rounded = Tensor::from_vec(numbers.clone(), [numbers.len()], device())?.cast(T::DTYPE)?.to_vec::<T>()?;
    for (&got, &number) in rounded.iter().zip(&numbers) {
        assert!(same(wide(got), wide(T::from_scalar(number.into()))), "{number:e} became {got}");
    }
    Ok(())
}

#[test]
fn conversions_round_to_nearest_even() -> Result<()> {
    check_conversions(f16::from_bits)?;
    check_conversions(bf16::from_bits)
}

#[test]
fn nothing_overflows_or_stalls_on_the_way() -> Result<()> {
    let half = |shape: &[usize], value| full(shape, value, DType::F16);
    let (ones, thousands) = (half(&[5000], 1.0)?, half(&[100], 1000.0)?);
    let spread = tensor([[-300.0], [300.0]]).cast(DType::F16)?;
    let (zero, one) = (half(&[1], 0.0)?, half(&[1], 1.0)?);
    let long = Ragged::new(half(&[70_000, 1], 8.0)?, vec![70_000])?;
    let cases = [
        ("running sum", ones.cumsum(0)?.at(0, -1)?, 5000.0),
        ("product", ones.unsqueeze(0)?.matmul(&ones.unsqueeze(1)?)?, 5000.0),
        ("index_add", zero.index_add(&tensor(0).broadcast_to([5000])?, &ones, 0)?, 5000.0),
        ("variance", spread.pad([(7, 7), (0, 0)], 0)?.variance(.., 0)?, 11_248.0),
        ("layer norm", spread.t()?.layer_norm([2], None, None, 1e-12)?.max(..)?, 1.0),
        ("batch norm", spread.batch_norm_train(Normalizer::new(&zero, &one))?[0].max(..)?, 1.0),
        ("running variance", spread.batch_norm_train(Normalizer::new(&zero, &one))?[2].clone(), 18_000.0),
        ("mean of a sequence", long.reduce_mean()?, 8.0),
        ("softmax of a sequence", long.softmax_sequences()?.data().max(..)?, 240.0 / 2f64.powi(24)),
        ("a large number", thousands.div(128_000)?.max(..)?, 1.0 / 128.0),
        ("a small number", thousands.mul(2f64.powi(-27))?.max(..)?, 125.0 / 2f64.powi(24)),
        ("tangent", jvp(|x: &Tensor| x.layer_norm([2], None, None, 0.0), &spread.t()?, &spread.t()?)?.0.max(..)?, 1.0),
    ];
    for (name, got, want) in cases {
        assert_eq!((got.dtype(), values(&got)), (DType::F16, vec![want]), "{name}");
    }
    Ok(())
}

#[test]
fn reductions_accumulate_widely_under_every_transform() -> Result<()> {
    type Reduce = fn(&Tensor) -> Result<Tensor>;
    let cases: [(&str, usize, f64, Reduce, f64); 3] = [
        ("sum", 5000, 1.0, |x| x.sum(..), 5000.0),
        ("mean", 100, 1000.0, |x| x.mean(..), 1000.0),
        ("softmax", 8192, 0.0, |x| x.softmax(0)?.sum(..), 1.0),
    ];
    for (name, count, value, reduce, want) in cases {
        let x = full(&[count], value, DType::F16)?.contiguous()?;
        assert_eq!(reduce(&x)?.dtype(), DType::F16, "{name}");
        Check::new(name, [x], |[x]| reduce(x)).gives(&[tensor(want)]);
    }
    Ok(())
}

#[test]
fn a_formula_rounds_only_its_result_and_its_casts() -> Result<()> {
    static LENGTH: Formula<2> = Formula::new("length", ["x", "y"], |[x, y]| [(x * x + y * y).sqrt()]);
    let (x, y) = (full(&[], 3000.0, DType::F16)?, full(&[], 4000.0, DType::F16)?);
    assert_eq!(values(&LENGTH.apply([(&x).into(), (&y).into()])?), [5000.0]);
    let there_and_back = jit(|x: &Tensor| x.cast(DType::BF16)?.cast(DType::F32)?.add(1));
    assert_eq!(values(&there_and_back(&tensor(257.0f32))?), [257.0]);
    assert_error(&x + tensor(1.0f32), "expected dtype f16, got f32");
    assert_error(&x + x.cast(DType::BF16)?, "expected dtype f16, got bf16");
    assert_error(x.reshape([1, 1])?.matmul(&tensor([[1.0f32]])), "f16");
    Ok(())
}

#[test]
fn a_checkpoint_sees_the_dtype_it_was_given() -> Result<()> {
    for dtype in HALVES {
        let (x, weight) = (noise(&[2, 3]).cast(dtype)?, noise(&[3, 3]).cast(dtype)?);
        let function = |x: &Tensor| x.matmul(&weight)?.tanh()?.sum(..);
        assert_close(&grad(checkpoint(function))(&x)?, &grad(function)(&x)?, 0.0);
    }
    Ok(())
}

#[test]
fn draws_keep_their_range_and_moments() -> Result<()> {
    let key = Key::new(3, device())?;
    for dtype in HALVES {
        let (uniform, normal) = (key.uniform([20_000], dtype)?, key.normal([20_000], dtype)?);
        assert_eq!([uniform.dtype(), normal.dtype()], [dtype; 2]);
        assert!(values(&uniform).iter().all(|x| (0.0..1.0).contains(x)));
        assert_close(&uniform.mean(..)?, &tensor(0.5), 0.01);
        assert_close(&normal.variance(.., 0)?, &tensor(1.0), 0.02);
    }
    Ok(())
}

#[test]
fn printing_shows_the_digits_that_matter() -> Result<()> {
    let x = tensor([0.1, -2.345, 65504.0, f64::NAN]);
    assert_eq!(x.cast(DType::F16)?.to_string(), "[0.1, -2.346, 65504, NaN]");
    assert_eq!(x.cast(DType::BF16)?.to_string(), "[0.1, -2.34, 65536, NaN]");
    assert_eq!(format!("{:.5}", tensor(f16::from_f32(0.1))), "0.09998");
    Ok(())
}
