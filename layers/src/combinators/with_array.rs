//! A layer for arrays, over a batch of sequences.

use sinew_ops_core::{Tensor, sequence};

use super::{init_wrapped, sample, wrapper};
use crate::value::tensors_of;
use crate::{Init, Layer, Model, Pass, Result, Value};

pub(crate) struct WithArray {
    as_matrix: bool,
}

impl WithArray {
    fn unpack(&self, x: &Value, pad: usize) -> Result<Value> {
        let array = match x {
            Value::Ragged(x) if self.as_matrix && x.data().rank() > 2 => x.data().flatten(1, -1)?,
            Value::Ragged(x) => x.data().clone(),
            Value::Padded(x) if self.as_matrix => x.data().flatten(0, 1)?,
            Value::Padded(x) => x.data().clone(),
            Value::List(items) => sequence::flatten(&tensors_of(items)?, pad)?,
            Value::Array(x) => x.clone(),
            _ => return Err(x.mismatch("an array, a list of arrays, or a ragged or padded batch")),
        };
        Ok(array.into())
    }

    fn repack(&self, x: &Value, y: &Tensor, pad: usize) -> Result<Value> {
        match x {
            Value::Padded(padded) if self.as_matrix => {
                let shape = [&padded.data().shape()[..2], y.shape().get(1..).unwrap_or_default()].concat();
                x.map(|_| y.reshape(&shape))
            }
            Value::List(_) => {
                let lengths: Vec<_> = x.tensors().iter().map(|sequence| sequence.shape()[0]).collect();
                sequence::unflatten(y, lengths, pad).map(Value::from)
            }
            _ => x.map(|_| Ok(y.clone())),
        }
    }
}

impl Layer for WithArray {
    fn forward(&self, x: &Value, pass: &Pass) -> Result<Value> {
        let (layer, pad) = (pass.child(0)?, pass.attr("pad")?);
        match x {
            Value::Array(_) => layer.forward(x),
            _ if x.is_empty_list() => Ok(x.clone()),
            _ => self.repack(x, layer.forward(&self.unpack(x, pad)?)?.array()?, pad),
        }
    }

    fn init(&self, model: &mut Model, init: &mut Init) -> Result<()> {
        init_wrapped(model, init, sample(init, |x| self.unpack(x, 0))?, init.y())
    }

    fn output_child(&self, _: &Model) -> Option<usize> {
        Some(0)
    }
}

/// Runs a layer once on all the rows of a list of arrays, or of a ragged or padded batch, and returns the same kind
/// of container. A window in the layer can see from one sequence into the next.
pub fn with_array(layer: impl Into<Model>) -> Model {
    with_array_padded(layer, 0)
}

/// [`with_array`] that puts `pad` rows of zeros around each sequence of a list, to keep windows apart.
pub fn with_array_padded(layer: impl Into<Model>, pad: usize) -> Model {
    wrapper("with_array", WithArray { as_matrix: false }, layer.into()).with_attr("pad", pad)
}

/// [`with_array`] that shows the layer a padded batch as a `[steps * slots, width]` matrix.
pub fn with_array2d(layer: impl Into<Model>) -> Model {
    with_array2d_padded(layer, 0)
}

/// [`with_array2d`] that puts `pad` rows of zeros around each sequence of a list.
pub fn with_array2d_padded(layer: impl Into<Model>, pad: usize) -> Model {
    wrapper("with_array2d", WithArray { as_matrix: true }, layer.into()).with_attr("pad", pad)
}
