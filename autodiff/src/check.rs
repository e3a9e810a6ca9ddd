//! Checking derivatives against finite differences.

use sinew_ops_core::{DType, Error, Key, Result, Tensor};

use crate::tree::{Tree, leaves, rebuild};
use crate::{jvp, vjp};

type Function<'a> = &'a dyn Fn(&[Tensor]) -> Result<Vec<Tensor>>;

/// Compares the jvp and vjp of `function` at `argument` with central differences along fixed random directions, and
/// so on for their own derivatives up to `order`. The error says which one differs, such as "jvp of vjp".
///
/// Use `f64` if you can, and stay away from kinks:
///
/// | Floats | Step | Tolerance, absolute and relative |
/// |---|---|---|
/// | all `f64` | 1e-6 | 1e-5 |
/// | otherwise | 2e-3 | 2e-2 |
pub fn check_grads<A: Tree, R: Tree>(function: impl Fn(&A) -> Result<R>, argument: &A, order: usize) -> Result<()> {
    let flat = |inputs: &[Tensor]| Ok(leaves(&function(&rebuild(argument, inputs.to_vec()))?));
    check(&flat, &leaves(argument), order, "")
}

/// `path` says which derivative of the user's function this one is.
fn check(function: Function<'_>, inputs: &[Tensor], order: usize, path: &str) -> Result<()> {
    if order == 0 {
        return Ok(());
    }
    let (inputs, function) = (inputs.to_vec(), |inputs: &Vec<Tensor>| function(inputs));
    let outputs = function(&inputs)?;
    let precise = inputs.iter().chain(&outputs).all(|x| x.dtype() == DType::F64 || !x.dtype().is_float());
    let (step, tolerance) = if precise { (1e-6, 1e-5) } else { (2e-3, 2e-2) };
    let (tangents, cotangents) = (directions(&inputs, 2 * order)?, directions(&outputs, 2 * order + 1)?);

    let moved = |distance: f64| {
        let shift = |(x, t): (&Tensor, &Tensor)| if x.dtype().is_float() { x + t * distance } else { Ok(x.clone()) };
        floats(&function(&inputs.iter().zip(&tangents).map(shift).collect::<Result<_>>()?)?)
    };
    let slopes: Vec<f64> =
        moved(step)?.iter().zip(moved(-step)?).map(|(ahead, behind)| (ahead - behind) / (2.0 * step)).collect();
    let compare = |rule: &str, got: f64, expected: f64, scale: f64| {
        if (got - expected).abs() <= tolerance * (1.0 + scale) {
            return Ok(());
        }
        Err(Error::invalid(format_args!(
            "check_grads: the {rule}{path} gives {got}, but finite differences give {expected}"
        )))
    };

    let forward = floats(&jvp(function, &inputs, &tangents)?.1)?;
    forward.iter().zip(&slopes).try_for_each(|(&got, &slope)| compare("jvp", got, slope, slope.abs()))?;
    // A vjp is right if ⟨vjp(c), t⟩ = ⟨c, jvp(t)⟩.
    let gradients = vjp(function, &inputs)?.1.call_once(&cotangents)?;
    let dot = |a: &[f64], b: &[f64]| a.iter().zip(b).map(|(a, b)| a * b).sum::<f64>();
    let (got, expected) = (dot(&floats(&gradients)?, &floats(&tangents)?), dot(&floats(&cotangents)?, &slopes));
    compare("vjp", got, expected, dot(&slopes, &slopes).sqrt())?;

    let split = |both: &[Tensor]| (both[..inputs.len()].to_vec(), both[inputs.len()..].to_vec());
    let pushed = |both: &[Tensor]| Ok(jvp(function, &split(both).0, &split(both).1)?.1);
    check(&pushed, &[&inputs[..], &tangents].concat(), order - 1, &format!(" of the jvp{path}"))?;
    let pulled = |both: &[Tensor]| vjp(function, &split(both).0)?.1.call_once(&split(both).1);
    check(&pulled, &[&inputs[..], &cotangents].concat(), order - 1, &format!(" of the vjp{path}"))
}

pub(crate) fn directions(like: &[Tensor], seed: usize) -> Result<Vec<Tensor>> {
    let draw = |(x, number): (&Tensor, u64)| match x.dtype().is_float() {
        true => Key::new(seed as u64, x.device())?.fold_in(number)?.normal(x.shape(), x.dtype()),
        false => Ok(x.clone()),
    };
    like.iter().zip(0..).map(draw).collect()
}

/// The elements of the float tensors, end to end.
fn floats(tensors: &[Tensor]) -> Result<Vec<f64>> {
    let each = tensors.iter().filter(|x| x.dtype().is_float()).map(|x| x.cast(DType::F64)?.to_vec::<f64>());
    Ok(each.collect::<Result<Vec<_>>>()?.concat())
}
