//! The sum of several layers.

use super::side_by_side;
use crate::{Init, Layer, Layers, Model, Pass, Result, Value};

/// The layer that [`add`] makes.
#[derive(Debug)]
#[non_exhaustive]
pub struct Add;

impl Layer for Add {
    fn forward(&self, x: &Value, pass: &Pass) -> Result<Value> {
        pass.run_steps(x)
    }

    fn init(&self, model: &mut Model, init: &mut Init) -> Result<()> {
        for index in 0..model.children().len() {
            init.child(model, index, init.x(), init.y_for(model.child(index)?))?;
        }
        model.report_dim("nI", model.child(0)?.maybe_dim("nI"));
        model.report_dim("nO", model.children().iter().find_map(|child| child.maybe_dim("nO")));
        Ok(())
    }

    fn keeps_width(&self, model: &Model) -> bool {
        model.children().iter().any(Model::keeps_width)
    }
}

/// Gives every layer the input, and sums their outputs, which must have one shape.
pub fn add(layers: impl Layers) -> Model {
    side_by_side("add", Add, layers.into_models())
}
