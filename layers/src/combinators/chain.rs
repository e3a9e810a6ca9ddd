//! Layers one after another.

use crate::{Init, Layer, Layers, Model, Pass, Result, Value, noop};

/// The layer that [`chain`] makes.
#[derive(Debug)]
#[non_exhaustive]
pub struct Chain;

impl Layer for Chain {
    fn forward(&self, x: &Value, pass: &Pass) -> Result<Value> {
        pass.run_steps(x)
    }

    fn init(&self, model: &mut Model, init: &mut Init) -> Result<()> {
        let mut x = init.x();
        // The layers before the last one that chooses a width are hidden: the sample output says nothing about them.
        let hidden = model.children().iter().rposition(|child| !child.keeps_width()).unwrap_or(0);
        for index in 0..model.children().len() {
            init.child(model, index, x.clone(), init.y_for(model.child(index)?).filter(|_| index >= hidden))?;
            x = init.predict(model, index, x.as_ref())?;
        }
        let (inputs, outputs) = widths(model.children());
        model.report_dim("nI", inputs);
        model.report_dim("nO", outputs.or(x.and_then(|x| x.row_width())));
        Ok(())
    }

    fn output_child(&self, model: &Model) -> Option<usize> {
        model.children().len().checked_sub(1)
    }
}

fn widths(layers: &[Model]) -> (Option<usize>, Option<usize>) {
    (layers.first().and_then(|first| first.maybe_dim("nI")), layers.last().and_then(|last| last.maybe_dim("nO")))
}

/// Feeds each layer's output to the next: `chain((relu(32), softmax(None)))`.
///
/// A sample output gives its width to the last layer that has one to choose. A hidden layer without one is an error.
pub fn chain(layers: impl Layers) -> Model {
    let layers = layers.into_models();
    let (inputs, outputs) = widths(&layers);
    let mut model = Model::built_in("chain", Chain, &[]).with_dim("nO", outputs);
    if layers.first().is_some_and(|first| first.has_dim("nI")) {
        model = model.with_dim("nI", inputs);
    }
    model.with_children(layers)
}

/// A [`chain`] of `count` copies of a layer, each with its own parameters. One copy is the layer itself, and none is
/// a [`noop`].
pub fn clone(layer: impl Into<Model>, count: usize) -> Model {
    let mut layer = layer.into();
    // The name goes to the whole, and the copies go by position.
    let label = std::mem::take(&mut layer.label);
    let mut fresh = layer.clone();
    fresh.reset();
    let mut model = match count {
        0 => noop(),
        1 => layer,
        _ => chain(std::iter::once(layer).chain(std::iter::repeat_n(fresh, count - 1)).collect::<Vec<_>>()),
    };
    model.label = label;
    model
}
