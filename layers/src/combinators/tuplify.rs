//! Several layers' outputs in a tuple.

use crate::{Init, Layer, Layers, Model, Pass, Result, Value};

struct Tuplify;

impl Layer for Tuplify {
    fn forward(&self, x: &Value, pass: &Pass) -> Result<Value> {
        pass.children().map(|child| child.forward(x)).collect::<Result<_>>().map(Value::Tuple)
    }

    fn init(&self, model: &mut Model, init: &mut Init) -> Result<()> {
        for index in 0..model.children().len() {
            init.child(model, index, init.x(), item(init.y_for(model.child(index)?), index))?;
        }
        model.report_dim("nI", model.children().first().and_then(|first| first.maybe_dim("nI")));
        Ok(())
    }
}

/// One item of a sample output, if that is a tuple or a list.
pub(super) fn item(y: Option<Value>, index: usize) -> Option<Value> {
    if let Value::Tuple(items) | Value::List(items) = y? { items.into_iter().nth(index) } else { None }
}

/// Gives every layer the input, and returns the tuple of their outputs.
pub fn tuplify(layers: impl Layers) -> Model {
    layers
        .into_models()
        .into_iter()
        .fold(Model::built_in("tuplify", Tuplify, &[]).with_dim("nI", None), Model::with_child)
}
