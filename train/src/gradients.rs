//! The gradients that a model holds, taken together.

use sinew_layers::Model;
use sinew_ops_core::elementwise::Formula;
use sinew_ops_core::{DType, Result, Tensor};

/// One for each trained parameter.
pub(crate) type Gradients = Vec<Option<Tensor>>;

/// Whether `model` trains a parameter in `f16`, whose gradients need scaling.
pub(crate) fn trains_in_f16(model: &mut Model) -> bool {
    model.parameters_mut().any(|(_, weights, _)| weights.dtype() == DType::F16)
}

pub(crate) fn take_gradients(model: &mut Model) -> Gradients {
    model.parameters_mut().map(|(_, _, gradient)| gradient.take()).collect()
}

/// Adds `weight` times each of `terms` to the gradients of `model`. A sum is never left in half precision.
pub(crate) fn add_gradients(model: &mut Model, terms: Gradients, weight: f64) -> Result<()> {
    static ADD: Formula<3> =
        Formula::new("add_gradients", ["total", "term", "weight"], |[total, term, weight]| [total + term * weight]);
    for ((_, _, total), term) in model.parameters_mut().zip(terms) {
        let Some(term) = term else { continue };
        match total {
            Some(total) => {
                *total = total.widen()?;
                ADD.update([total], &[(&term.widen()?).into(), weight.into()])?;
            }
            None => *total = Some(scaled(term, weight)?),
        }
    }
    Ok(())
}

/// Multiplies the gradients of `model` by `factor`, and leaves none in half precision.
pub(crate) fn scale_gradients(model: &mut Model, factor: f64) -> Result<()> {
    let gradients = take_gradients(model);
    add_gradients(model, gradients, factor)
}

fn scaled(mut x: Tensor, factor: f64) -> Result<Tensor> {
    static SCALE: Formula<2> = Formula::new("scale_gradients", ["x", "factor"], |[x, factor]| [x * factor]);
    x = x.widen()?;
    if factor != 1.0 {
        SCALE.update([&mut x], &[factor.into()])?;
    }
    Ok(x)
}

pub(crate) fn has_finite_gradients(model: &mut Model) -> Result<bool> {
    for gradient in model.parameters_mut().filter_map(|(_, _, gradient)| gradient.as_ref()) {
        if !gradient.is_finite()?.all(..)?.item::<bool>()? {
            return Ok(false);
        }
    }
    Ok(true)
}
