//! Showing each row its neighbours.

use crate::kinds::Maxout;
use crate::{Following, Layer, Model, Pass, Result, Value};

struct ExpandWindow;

impl Layer for ExpandWindow {
    fn forward(&self, x: &Value, pass: &Pass) -> Result<Value> {
        let window = pass.attr("window_size")?;
        match x {
            Value::Array(x) => x.seq2col(window).map(Value::Array),
            Value::Ragged(x) => x.seq2col(window).map(Value::Ragged),
            _ => Err(x.is_not("an array or a ragged batch")),
        }
    }

    /// A maxout that follows reads the windows where they lie, so they are never stored.
    fn forward_fused(&self, x: &Value, pass: &Pass, following: &mut Following) -> Result<Value> {
        let (window, Value::Array(rows)) = (pass.attr::<usize>("window_size")?, x) else {
            return self.forward(x, pass);
        };
        let joined = |width: usize| width.checked_mul(window.checked_mul(2)?.checked_add(1)?);
        let fits = |_: &Maxout, next: &Pass| matches!(*rows.shape(), [_, width] if joined(width) == next.model().maybe_dim("nI"));
        let Some((_, next)) = following.take_layer(fits) else { return self.forward(x, pass) };
        next.blame(x.map_array(|x| x.window_maxout(window, next.param("W")?, next.param("b")?)))
    }
}

/// Joins each row with the `size` rows on either side. Past the ends of an array, or of a sequence in a ragged batch,
/// there are zeros.
pub fn expand_window(size: usize) -> Model {
    Model::new("expand_window", ExpandWindow).with_attr("window_size", size)
}
