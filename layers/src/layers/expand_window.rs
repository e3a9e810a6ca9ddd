//! Showing each row its neighbours.

use sinew_ops_core::{Ragged, Tensor};

use super::maxout::bias;
use super::transformer::attention::MultiHeadAttention;
use crate::combinators::with_array::WithArray;
use crate::kinds::Maxout;
use crate::setting::Setting;
use crate::{Layer, Model, Pass, Result, Role, Tail, Value};

const SETTINGS: &[Setting] = &[Setting::of::<usize>("window_size")];

struct ExpandWindow;

impl Layer for ExpandWindow {
    fn forward(&self, x: &Value, pass: &Pass) -> Result<Value> {
        let window = pass.attr("window_size")?;
        match x {
            Value::Array(rows) => Ok(sequences(rows, pass)?.seq2col(window)?.data().into()),
            Value::Ragged(x) => x.seq2col(window).map(Value::Ragged),
            _ => Err(x.mismatch("an array or a ragged batch")),
        }
    }

    fn role(&self, _: &Model) -> Role {
        Role::Windows
    }

    /// The maxout reads the windows where they lie, so they are never stored.
    fn forward_with(&self, x: &Value, pass: &Pass, tail: Tail) -> Result<Value> {
        let window = pass.attr("window_size")?;
        match (x, tail.layer) {
            (Value::Array(rows), Some(maxout)) if reads_windows(&maxout, rows, window) => {
                return window_maxout(&sequences(rows, pass)?, window, &maxout);
            }
            (Value::Ragged(batch), Some(wrapper)) if wrapper.model().downcast::<WithArray>().is_some() => {
                let inner = wrapper.child(0)?.over(Some(batch.lengths()));
                if reads_windows(&inner.first_step(), batch.data(), window) {
                    return wrapper.blame(ragged_maxout(batch, window, &inner));
                }
            }
            _ => {}
        }
        tail.finish(self.forward(x, pass)?)
    }

    fn keeps_width(&self, _: &Model) -> bool {
        false
    }

    fn needs_plain_rows(&self) -> bool {
        true
    }
}

/// How many rows to either side the windows in `model` see, at most, when they are all stacked. Attention sees all.
pub(crate) fn reach(model: &Model) -> Result<usize> {
    if model.downcast::<MultiHeadAttention>().is_some() {
        return Ok(usize::MAX);
    }
    let own: usize = if model.downcast::<ExpandWindow>().is_some() { model.attr("window_size")? } else { 0 };
    model.children().iter().try_fold(own, |sum, child| Ok(sum.saturating_add(reach(child)?)))
}

/// An array is one sequence, unless it was joined from several.
fn sequences(rows: &Tensor, pass: &Pass) -> Result<Ragged> {
    pass.sequences(rows)?.map_or_else(|| Ragged::new(rows.clone(), [rows.size(0)?]), Ok)
}

fn reads_windows(next: &Pass, rows: &Tensor, window: usize) -> bool {
    let (&[_, width], Some(inputs)) = (rows.shape(), next.model().maybe_dim("nI")) else { return false };
    next.model().downcast::<Maxout>().is_some()
        && window.saturating_mul(2).saturating_add(1).saturating_mul(width) == inputs
}

fn window_maxout(batch: &Ragged, window: usize, maxout: &Pass) -> Result<Value> {
    let y = || batch.window_maxout(window, maxout.param("W")?, &bias(maxout)?);
    Ok(maxout.blame(y())?.data().into())
}

/// What `with_array(inner)` makes of the windows of `batch`, given that `inner` starts with a maxout.
fn ragged_maxout(batch: &Ragged, window: usize, inner: &Pass) -> Result<Value> {
    let rows = inner.forward_after_first(window_maxout(batch, window, &inner.first_step())?)?;
    batch.with_data(rows.array()?.clone()).map(Value::Ragged)
}

/// Joins each row with the `size` rows on either side. Past the ends of an array there are zeros, and so there are
/// past the ends of each sequence, in a ragged batch or inside [`with_array`](crate::with_array).
pub fn expand_window(size: usize) -> Model {
    Model::built_in("expand_window", ExpandWindow, SETTINGS).with_attr("window_size", size)
}
