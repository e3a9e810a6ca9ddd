//! Layer norm and batch norm of values that are far from zero, huge or tiny.

use sinew_autodiff::{jvp, vjp};
use sinew_ops_core::spatial::Normalizer;
use sinew_ops_core::{DType, Result, Tensor};
use sinew_testkit::{Check, device, noise, tensor, values};

/// Normalizes each row of a matrix, and multiplies by a gain.
type Norm = fn(&Tensor, &Tensor, f64) -> Result<Tensor>;

const NORMS: [(&str, Norm); 2] = [
    ("layer_norm", |x, gain, eps| x.layer_norm([x.size(1)?], Some(&gain.broadcast_to([x.size(1)?])?), None, eps)),
    ("batch_norm", |x, gain, eps| {
        let gain = gain.broadcast_to([x.size(0)?])?;
        x.t()?.batch_norm_train(Normalizer::new(&gain, &gain).weight(&gain).eps(eps))?[0].t()
    }),
];

#[test]
fn equal_values_become_zeros() -> Result<()> {
    for (name, norm) in NORMS {
        for (width, dtype) in [(96, DType::F32), (7, DType::F32), (9001, DType::F32), (96, DType::F64)] {
            let x = tensor([[1234.567], [0.1], [0.0], [-1e30], [3e38]]).cast(dtype)?.broadcast_to([5, width])?;
            let zeros = x.zeros_like()?;
            Check::new(name, [x, tensor(1.0).cast(dtype)?], |[x, gain]| norm(x, gain, 1e-5)).gives(&[zeros]);
        }
    }
    Ok(())
}

/// The normalized values, the gradient times the deviation, and the deviation.
fn by_hand(x: &[f64], dy: &[f64], eps: f64) -> (Vec<f64>, Vec<f64>, f64) {
    let mean = |term: &dyn Fn(usize) -> f64| (0..x.len()).map(term).sum::<f64>() / x.len() as f64;
    let centre = mean(&|at| x[at]);
    let deviation = (mean(&|at| (x[at] - centre).powi(2)) + eps).sqrt();
    let y: Vec<_> = x.iter().map(|x| (x - centre) / deviation).collect();
    let (pull, moment) = (mean(&|at| dy[at]), mean(&|at| dy[at] * y[at]));
    let dx = dy.iter().zip(&y).map(|(dy, y)| dy - pull - y * moment).collect();
    (y, dx, deviation)
}

#[test]
fn each_row_is_normalized_whatever_its_centre_and_spread() -> Result<()> {
    const WIDTH: usize = 37;
    let rows = [
        [0.0, 1.0],
        [1234.567, 3e-4],
        [1.7e9, 300.0],
        [0.0, 3e19],
        [-2e37, 1e31],
        [0.0, 3e-24],
        [1e-20, 1e-25],
        [5.0, 1.0],
    ];
    let (table, shape) = (tensor(rows), [rows.len(), WIDTH]);
    let x = (noise(&shape).cast(DType::F64)? * table.narrow(1, 1, 1) + table.narrow(1, 0, 1)?)?.cast(DType::F32)?;
    let dy = noise(&shape).flip(1)?.cast(DType::F32)?;
    for eps in [0.0, 1e-5] {
        let (mut y, mut dx, mut deviations) = (Vec::new(), Vec::new(), Vec::new());
        for (x, dy) in values(&x).chunks(WIDTH).zip(values(&dy).chunks(WIDTH)) {
            let row = by_hand(x, dy, eps);
            y.extend(row.0);
            dx.extend(row.1);
            deviations.push(row.2 as f32);
        }
        let (y, dx) = (Tensor::from_vec(y, shape, device())?, Tensor::from_vec(dx, shape, device())?);
        let deviations = Tensor::from_vec(deviations, [rows.len(), 1], device())?;
        let d_gain = (&y * dy.cast(DType::F64))?.sum(..)?;
        for (name, norm) in NORMS {
            Check::new(name, [x.clone(), dy.clone()], |[x, dy]| {
                let gain = tensor(1.0f32);
                let (y, pullback) = vjp(|[x, gain]| norm(x, gain, eps), &[x.clone(), gain.clone()])?;
                let [dx, d_gain] = pullback.call(dy)?;
                // The Jacobian is symmetric.
                let tangent = jvp(|x| norm(x, &gain, eps), x, dy)?.1;
                Ok([y, (dx * &deviations)?, (tangent * &deviations)?, d_gain])
            })
            .gives_about(&[y.clone(), dx.clone(), dx.clone(), d_gain.clone()], 1e-5);
        }
    }
    Ok(())
}

#[test]
fn values_at_both_ends_of_the_range() {
    let (high, low) = (2f64.sqrt(), -0.5f64.sqrt());
    for (name, norm) in NORMS {
        for x in [tensor([[3e38f32, -3e38, -3e38]]), tensor([[1e308, -1e308, -1e308]]), tensor([[3e-200, 0.0, 0.0]])] {
            let gain = x.at(0, 0).and_then(|row| row.at(0, 0)?.full_like(1)).unwrap();
            Check::new(name, [x, gain], |[x, gain]| norm(x, gain, 0.0))
                .gives_about(&[tensor([[high, low, low]])], 1e-5);
        }
    }
}

#[test]
fn running_statistics_in_half_precision_reach_the_batch() -> Result<()> {
    for (dtype, momentum) in [(DType::BF16, 0.1), (DType::BF16, 0.01), (DType::F16, 0.01)] {
        let x = tensor([[99.0], [101.0]]).cast(dtype)?;
        let (mut mean, mut variance) = (tensor([90.0]).cast(dtype)?, tensor([1.875]).cast(dtype)?);
        for _ in 0..300 {
            [_, mean, variance] = x.batch_norm_train(Normalizer::new(&mean, &variance).momentum(momentum))?;
        }
        assert_eq!((values(&mean), values(&variance)), (vec![100.0], vec![2.0]), "{dtype} at {momentum}");
    }
    Ok(())
}
