//! A pair of layers that read in opposite directions.

use super::concatenate::join_columns;
use crate::{Init, Layer, Model, Pass, Result, Value};

struct Bidirectional;

impl Layer for Bidirectional {
    fn forward(&self, x: &Value, pass: &Pass) -> Result<Value> {
        let reverse = |x: &Value| x.map_ragged(|x| x.reverse());
        join_columns(&[pass.child(0)?.forward(x)?, reverse(&pass.child(1)?.forward(&reverse(x)?)?)?])
    }

    fn init(&self, model: &mut Model, init: &mut Init) -> Result<()> {
        let halve = |y: Value| y.map(|y| y.narrow(-1, 0, y.size(-1)? / 2));
        let half = init.y().filter(|y| y.width().is_some()).map(halve).transpose()?;
        (0..2).try_for_each(|index| {
            let y = half.clone().filter(|_| model.children[index].needs_output_width());
            init.child(model, index, init.x(), y)
        })
    }

    fn keeps_width(&self, _: &Model) -> bool {
        false
    }
}

/// Runs a layer over sequences, and a copy with its own parameters over their reverses, and joins the columns.
pub fn bidirectional(layer: impl Into<Model>) -> Model {
    let forwards = layer.into();
    let mut backwards = forwards.clone();
    backwards.reset();
    bidirectional_with(forwards, backwards)
}

/// [`bidirectional`] with a layer of your choice for the reverses.
pub fn bidirectional_with(forwards: impl Into<Model>, backwards: impl Into<Model>) -> Model {
    Model::built_in("bidirectional", Bidirectional, &[]).with_child(forwards).with_child(backwards)
}
