//! `jit` recognises ops that are spelt out.

use std::f64::consts::{PI, SQRT_2};

use sinew_autodiff::{Jit, grad, jit, vmap};
use sinew_ops_core::{Keep, Result, Tensor};
use sinew_testkit::{assert_close, noise, tensor};

/// Of a stack of matrices, one matrix and a vector.
type Function = fn(&[Tensor; 3]) -> Result<Tensor>;

fn normalized(x: &Tensor, axis: isize) -> Result<Tensor> {
    let centred = (x - x.mean(Keep(axis))?)?;
    &centred / (centred.square()?.mean(Keep(axis))? + 1e-5)?.sqrt()
}

fn gelu(x: &Tensor, divisor: f64) -> Result<Tensor> {
    x * 0.5 * ((x / divisor)?.erf()? + 1.0)?
}

fn tanh_gelu(x: &Tensor) -> Result<Tensor> {
    let cubic = (x.pow(3)? * 0.044715 + x)?;
    x * 0.5 * ((cubic * (2.0 / PI).sqrt())?.tanh()? + 1.0)?
}

fn weights(x: &Tensor, bias: &Tensor) -> Result<Tensor> {
    (x.matmul(&x.t()?)? / 2.0 + bias)?.softmax(-1)
}

fn arguments() -> Result<[Tensor; 3]> {
    Ok([noise(&[2, 4, 4]), noise(&[4, 4]).sin()?, noise(&[4]).cos()?])
}

/// Each function, an op, and whether its graph has that op.
const CASES: [(Function, &str, bool); 14] = [
    (|[x, ..]| normalized(x, -1), "layer_norm", true),
    (|[x, _, b]| b * normalized(x, -1) + b.exp()?, "layer_norm", true),
    (|[x, w, b]| normalized(x, -1) * w + b, "layer_norm", true),
    (|[x, _, b]| normalized(&x.narrow(2, 0, 1)?, -1) * b, "layer_norm", true),
    (|[x, ..]| normalized(x, 1), "layer_norm", false),
    (|[x, ..]| normalized(x, -1) + x.mean(Keep(-1))?, "layer_norm", false),
    (|[x, ..]| gelu(x, SQRT_2), "gelu", true),
    (|[x, ..]| gelu(x, 1.41), "gelu", false),
    (|[x, w, _]| gelu(&x.matmul(w)?, SQRT_2), "gelu", false),
    (|[x, ..]| tanh_gelu(x), "gelu_approx", true),
    (|[x, ..]| x * x.sigmoid(), "swish", true),
    (|[x, w, _]| weights(x, w)?.matmul(x), "attention", true),
    (|[x, w, _]| weights(x, w)?.matmul(x) + weights(x, w)?, "attention", false),
    (|[x, ..]| x.matmul(&x.t()?)?.softmax(1)?.matmul(x), "attention", false),
];

#[test]
fn idioms_become_one_op_with_the_same_values_and_derivatives() -> Result<()> {
    let arguments = arguments()?;
    let batch = arguments.clone().map(|x| Tensor::stack(&[x.clone(), x.cos().unwrap()], 0).unwrap());
    for (function, op, is_found) in CASES {
        let graph = Jit::new(function).graph(&arguments)?;
        assert_eq!(graph.ops().any(|name| name == op), is_found, "{graph}");
        assert_close(&jit(function)(&arguments)?, &function(&arguments)?, 1e-4);
        assert_close(&vmap(jit(function))(&batch)?, &vmap(function)(&batch)?, 1e-4);
        let got = grad(|arguments| jit(function)(arguments)?.sin()?.sum(..))(&arguments)?;
        let want = grad(|arguments| function(arguments)?.sin()?.sum(..))(&arguments)?;
        got.iter().zip(&want).for_each(|(got, want)| assert_close(got, want, 1e-3));
    }
    Ok(())
}

#[test]
fn idioms_take_in_their_neighbours() -> Result<()> {
    let affine: Function = |[x, _, b]| normalized(x, -1) * b + b;
    let activated: Function = |[x, w, _]| gelu(&x.matmul(w)?, SQRT_2);
    for (function, op) in [(affine, "layer_norm"), (activated, "matmul")] {
        assert_eq!(Vec::from_iter(Jit::new(function).graph(&arguments()?)?.ops()), [op]);
    }
    Ok(())
}

#[test]
fn a_query_that_sees_no_key_gets_what_the_softmax_gives() -> Result<()> {
    let attend = |[x, bias]: &[Tensor; 2]| weights(x, bias)?.matmul(x);
    let arguments = [noise(&[1, 2, 4]), tensor([[f32::MIN, f32::MIN], [0.0, f32::MIN]])];
    assert_close(&jit(attend)(&arguments)?, &attend(&arguments)?, 1e-5);
    Ok(())
}
