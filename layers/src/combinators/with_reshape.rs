//! A layer for matrices, over an array with more axes.

use sinew_ops_core::{Lengths, Tensor};

use super::{init_wrapped, sample};
use crate::{Init, Layer, Model, Pass, Result, Value};

struct WithReshape;

fn as_matrix(x: &Value) -> Result<Value> {
    x.map_array(|array| if array.rank() < 2 { Err(x.mismatch("at least two axes")) } else { array.flatten(0, -2) })
}

/// The rows of the matrix that belong together: those of each example, or of each sequence that was joined into `x`.
fn sequences_in_matrix(x: &Tensor, pass: &Pass) -> Result<Option<Lengths>> {
    let &[examples, ref middle @ .., _] = x.shape() else { return Ok(None) };
    if middle.is_empty() {
        return Ok(pass.lengths().cloned());
    }
    let rows_each: usize = middle.iter().product();
    let lengths = match pass.lengths().filter(|joined| joined.total() == examples) {
        Some(joined) => joined.iter().map(|length| length * rows_each).collect(),
        None if rows_each == 0 => Vec::new(),
        None => vec![rows_each; examples],
    };
    Lengths::new(lengths).map(Some)
}

impl Layer for WithReshape {
    fn forward(&self, x: &Value, pass: &Pass) -> Result<Value> {
        let (matrix, x) = (as_matrix(x)?, x.array()?);
        let y = pass.child(0)?.over(sequences_in_matrix(x, pass)?.as_ref()).forward(&matrix)?;
        y.map_array(|y| y.reshape([&x.shape()[..x.rank() - 1], y.shape().get(1..).unwrap_or_default()].concat()))
    }

    fn init(&self, model: &mut Model, init: &mut Init) -> Result<()> {
        init_wrapped(model, init, sample(init, as_matrix)?, init.y_for(model.child(0)?))
    }

    fn output_child(&self, _: &Model) -> Option<usize> {
        Some(0)
    }

    fn needs_plain_rows(&self) -> bool {
        true
    }
}

/// Merges all axes but the last into the rows of a matrix for a layer, and splits them again in its output. A
/// window over the rows stays inside its example.
pub fn with_reshape(layer: impl Into<Model>) -> Model {
    Model::built_in("with_reshape", WithReshape, &[]).with_dim("nO", None).with_dim("nI", None).with_wrapped(layer)
}
