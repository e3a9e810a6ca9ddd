//! Several layers' outputs side by side.

use sinew_ops_core::Tensor;

use super::side_by_side;
use crate::{Init, Layer, Layers, Model, Pass, Result, Value};

struct Concatenate;

impl Layer for Concatenate {
    fn forward(&self, x: &Value, pass: &Pass) -> Result<Value> {
        join_columns(&pass.children().map(|child| child.forward(x)).collect::<Result<Vec<_>>>()?)
    }

    fn init(&self, model: &mut Model, init: &mut Init) -> Result<()> {
        // A sample output doesn't tell which of its columns are whose.
        for index in 0..model.children().len() {
            init.child(model, index, init.x(), None)?;
        }
        model.report_dim("nI", model.child(0)?.maybe_dim("nI"));
        model.report_dim(
            "nO",
            model.children().iter().try_fold(0, |sum: usize, child| sum.checked_add(child.maybe_dim("nO")?)),
        );
        Ok(())
    }

    fn needs_plain_rows(&self) -> bool {
        true
    }
}

/// Joins values that have the same containers along the axis after their rows. There is at least one.
pub(super) fn join_columns(parts: &[Value]) -> Result<Value> {
    parts.iter().try_for_each(|part| parts[0].expect_containers(part))?;
    let axis = if matches!(parts[0], Value::Padded(_)) { 2 } else { 1 };
    let mut tensors: Vec<_> = parts.iter().map(|part| part.tensors().into_iter()).collect();
    parts[0].map(|first| {
        let columns: Vec<_> = tensors.iter_mut().filter_map(Iterator::next).collect();
        Tensor::concat(&columns, axis.min(first.rank().saturating_sub(1)))
    })
}

/// Gives every layer the input, and joins the columns of their outputs, or the channels of images. Each
/// layer needs its width given.
pub fn concatenate(layers: impl Layers) -> Model {
    side_by_side("concatenate", Concatenate, layers.into_models())
}
