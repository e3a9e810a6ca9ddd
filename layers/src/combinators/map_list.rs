//! One layer over each item of a list.

use super::sample;
use crate::{Init, Layer, Model, Pass, Result, Value};

struct MapList;

impl Layer for MapList {
    fn forward(&self, x: &Value, pass: &Pass) -> Result<Value> {
        let layer = pass.child(0)?.over(None);
        x.list()?.iter().map(|item| layer.forward(item)).collect::<Result<_>>().map(Value::List)
    }

    fn init(&self, model: &mut Model, init: &mut Init) -> Result<()> {
        init.child(model, 0, sample(init, |x| Ok(x.list()?[0].clone()))?, init.y())
    }

    fn output_child(&self, _: &Model) -> Option<usize> {
        Some(0)
    }
}

/// Runs a layer on each item of a list in turn. For arrays, [`with_array`](crate::with_array) is faster.
pub fn map_list(layer: impl Into<Model>) -> Model {
    Model::built_in("map_list", MapList, &[]).with_wrapped(layer)
}
