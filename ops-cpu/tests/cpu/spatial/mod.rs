//! Convolution, pooling and batch norm: their rules, and each kernel against `f64`.

mod batch_norm;
mod conv;
mod errors;
mod pool;

use sinew_autodiff::vjp;
use sinew_ops_core::{DType, Result, Tensor};
use sinew_ops_cpu::with_threads;
use sinew_testkit::{difference, noise, on_cpu};

fn channels_last(x: &Tensor) -> Tensor {
    x.permute([0, 2, 3, 1]).and_then(|x| x.contiguous()?.permute([0, 3, 1, 2])).unwrap()
}

/// Sets the value and gradients in `f32` against the CPU's `f64`, and against the bits of later calls, which find packed
/// weights, and of one thread. It suits inputs that are too large for a `Check`.
#[track_caller]
fn assert_kernels_agree(name: &str, inputs: &[Tensor], function: impl Fn(&[Tensor]) -> Result<Tensor>) {
    let all = |inputs: Vec<Tensor>| -> Vec<Tensor> {
        let (y, pullback) = vjp(|inputs: &Vec<Tensor>| function(inputs), &inputs).expect(name);
        let gradients = pullback.call_once(&noise(y.shape()).cast(y.dtype()).unwrap()).expect(name);
        [vec![y], gradients].concat()
    };
    let first = all(inputs.to_vec());
    let wide: Vec<_> = inputs.iter().map(|x| x.cast(DType::F64).unwrap()).collect();
    let wide = on_cpu(&|inputs| Ok(all(inputs.clone())), &wide).unwrap();
    let (again, alone) = (all(inputs.to_vec()), with_threads(1, || all(inputs.to_vec())));
    for (at, got) in first.iter().enumerate() {
        let finite = wide[at].is_finite().and_then(|finite| finite.select(&wide[at], 0)).unwrap();
        let size = finite.square().and_then(|squares| squares.mean(..)?.sqrt()?.item::<f64>()).unwrap();
        assert_eq!(difference(got, &wide[at], 3e-5 * size.max(1.0), 1e-5), None, "{name}: result {at} against f64");
        assert_eq!(difference(&again[at], got, 0.0, 0.0), None, "{name}: result {at} in a second call");
        assert_eq!(difference(&alone[at], got, 0.0, 0.0), None, "{name}: result {at} on one thread");
    }
}
