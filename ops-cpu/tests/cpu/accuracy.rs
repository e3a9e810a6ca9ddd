//! The error bounds that `toolkit::math` states.

use sinew_ops_core::{DType, Key, Result, Tensor};
use sinew_testkit::device;

type Function = fn(&Tensor) -> Result<Tensor>;

/// Every 8,191st bit pattern, a dense sample where the functions bend, the floats beside multiples of π/2, and the
/// special values.
fn inputs() -> Result<Tensor> {
    let everywhere = (0..=u32::MAX).step_by(8191).map(f32::from_bits).filter(|x| !x.is_nan());
    let dense = (-200_000..200_000).map(|step| step as f32 * 4.0001e-5);
    let turns = (1..4000)
        .map(|n| (f64::from(n) * std::f64::consts::FRAC_PI_2) as f32)
        .flat_map(|x| [x.next_down(), x, x.next_up()]);
    let special = [0.0, 1.0, f32::MAX, f32::MIN_POSITIVE, 1e-45, 88.72, 88.73, 103.9, f32::INFINITY, f32::NAN];
    let all: Vec<f32> = everywhere.chain(dense).chain(turns).chain(special).chain(special.map(|x| -x)).collect();
    let count = all.len();
    Tensor::from_vec(all, [count], device())
}

/// The largest error in units of the last place, and where it is.
fn worst_error(got: &Tensor, exact: &Tensor) -> Result<(f64, usize)> {
    let error = |(got, exact): (f32, f64)| {
        let rounded = exact as f32;
        if !rounded.is_finite() || !got.is_finite() || exact == 0.0 {
            let same = got.to_bits() == rounded.to_bits() || got.is_nan() && rounded.is_nan();
            return if same { 0.0 } else { f64::INFINITY };
        }
        let size = rounded.abs().min(f32::MAX.next_down());
        (f64::from(got) - exact).abs() / f64::from(size.next_up() - size)
    };
    let errors = got.to_vec()?.into_iter().zip(exact.to_vec()?).map(error).zip(0..);
    Ok(errors.fold((0.0, 0), |worst, next| if next.0 > worst.0 { next } else { worst }))
}

#[test]
fn elementary_functions_keep_their_bounds() -> Result<()> {
    let bounds: [(&str, Function, f64); 9] = [
        ("exp", Tensor::exp, 1.5),
        ("log", Tensor::log, 1.5),
        ("log1p", Tensor::log1p, 2.0),
        ("tanh", Tensor::tanh, 2.0),
        ("erf", Tensor::erf, 2.0),
        ("sin", Tensor::sin, 2.5),
        ("cos", Tensor::cos, 2.5),
        ("sigmoid", Tensor::sigmoid, 3.5),
        ("softplus", Tensor::softplus, 3.5),
    ];
    let x = inputs()?;
    for (name, function, bound) in bounds {
        let (error, at) = worst_error(&function(&x)?, &function(&x.cast(DType::F64)?)?)?;
        assert!(error <= bound, "{name}({}) errs by {error}", x.at(0, at)?);
    }
    Ok(())
}

#[test]
fn pow_keeps_its_bound() -> Result<()> {
    let x = inputs()?;
    let fractions = (Key::new(0, device())?.normal(x.shape(), DType::F32)? * 10.0)?;
    for y in [fractions.round()?, x.flip(0)?, fractions] {
        let (error, at) = worst_error(&x.pow(&y)?, &x.cast(DType::F64)?.pow(&y.cast(DType::F64)?)?)?;
        assert!(error < 1.0, "pow({}, {}) errs by {error}", x.at(0, at)?, y.at(0, at)?);
    }
    Ok(())
}
