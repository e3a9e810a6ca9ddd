//! Showing each row its neighbours.

use sinew_ops_core::{Ragged, Tensor};

use crate::combinators::with_array::WithArray;
use crate::kinds::Maxout;
use crate::{Following, Layer, Model, Pass, Result, Value};

struct ExpandWindow;

impl Layer for ExpandWindow {
    fn forward(&self, x: &Value, pass: &Pass) -> Result<Value> {
        let window = pass.attr("window_size")?;
        match x {
            Value::Array(x) => x.seq2col(window).map(Value::Array),
            Value::Ragged(x) => x.seq2col(window).map(Value::Ragged),
            _ => Err(x.mismatch("an array or a ragged batch")),
        }
    }

    /// A maxout that follows reads the windows where they lie, so they are never stored.
    fn forward_fused(&self, x: &Value, pass: &Pass, following: &mut Following) -> Result<Value> {
        let window = pass.attr("window_size")?;
        match x {
            Value::Array(rows) => {
                if let Some((_, maxout)) = following.take_layer(|_: &Maxout, next| reads_windows(next, rows, window)) {
                    let y = || rows.window_maxout(window, maxout.param("W")?, maxout.param("b")?);
                    return maxout.blame(y()).map(Value::Array);
                }
            }
            Value::Ragged(batch) => {
                let starts_with_maxout = |_: &WithArray, next: &Pass| {
                    next.child(0).is_ok_and(|inner| reads_windows(&inner.first_step(), batch.data(), window))
                };
                if let Some((_, wrapper)) = following.take_layer(starts_with_maxout) {
                    return wrapper.blame(ragged_maxout(batch, window, &wrapper.child(0)?));
                }
            }
            _ => {}
        }
        self.forward(x, pass)
    }
}

fn reads_windows(next: &Pass, rows: &Tensor, window: usize) -> bool {
    let (&[_, width], Some(inputs)) = (rows.shape(), next.model().maybe_dim("nI")) else { return false };
    next.model().downcast::<Maxout>().is_some()
        && window.saturating_mul(2).saturating_add(1).saturating_mul(width) == inputs
}

/// What `with_array(inner)` makes of the windows of `batch`, given that `inner` starts with a maxout.
fn ragged_maxout(batch: &Ragged, window: usize, inner: &Pass) -> Result<Value> {
    let maxout = inner.first_step();
    let y = || batch.window_maxout(window, maxout.param("W")?, maxout.param("b")?);
    let rows = inner.forward_after_first(maxout.blame(y())?.data().into())?;
    batch.with_data(rows.array()?.clone()).map(Value::Ragged)
}

/// Joins each row with the `size` rows on either side. Past the ends of an array, or of a sequence in a ragged batch,
/// there are zeros.
pub fn expand_window(size: usize) -> Model {
    Model::new("expand_window", ExpandWindow).with_attr("window_size", size)
}
