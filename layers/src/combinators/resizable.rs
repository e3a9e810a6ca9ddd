//! An output layer that can gain classes.

use super::{init_wrapped, wrapper};
use crate::model::join;
use crate::{Error, Init, Layer, Model, Pass, Result, Value};

type Resize = dyn Fn(&Model, usize) -> Result<Model> + Send + Sync;

struct Resizable(Box<Resize>);

impl Layer for Resizable {
    fn forward(&self, x: &Value, pass: &Pass) -> Result<Value> {
        pass.child(0)?.forward(x)
    }

    fn init(&self, model: &mut Model, init: &mut Init) -> Result<()> {
        init_wrapped(model, init, init.x(), init.y())
    }

    fn output_child(&self, _: &Model) -> Option<usize> {
        Some(0)
    }
}

/// Marks a layer as one that [`resize`] widens, with zeros for the new weights.
pub fn resizable(layer: impl Into<Model>) -> Model {
    resizable_with(layer, |layer, outputs| resize_weights(layer, outputs, &[]))
}

/// [`resizable`] with your own way to make the wider layer from the old one.
pub fn resizable_with(
    layer: impl Into<Model>,
    resize: impl Fn(&Model, usize) -> Result<Model> + Send + Sync + 'static,
) -> Model {
    wrapper("resizable", Resizable(Box::new(resize)), layer.into())
}

/// Gives every [`resizable`] layer in a model this many outputs. The old outputs keep their weights. An optimizer
/// starts their moments anew. After an error the model is as it was.
pub fn resize(model: &mut Model, outputs: usize) -> Result<()> {
    let (mut resized, mut found) = (model.clone(), false);
    for (path, layer) in model.walk() {
        if let Some(Resizable(resize)) = layer.downcast() {
            let route = model.route(&path)?;
            let wider = resize(layer.child(0)?, outputs).map_err(|error| model.locate(&route, error))?;
            resized.replace(&join(&path, 0), wider)?;
            found = true;
        }
    }
    if !found {
        return Err(Error::invalid("the model has no resizable layer"));
    }
    // Tying again finds a tied parameter that has grown in one place only.
    resized.tied_paths().iter().try_for_each(|(alias, owner)| resized.tie(alias, owner))?;
    *model = resized;
    Ok(())
}

/// A copy of a layer with more outputs, for layers whose parameters have `nO` first. New elements take the value that
/// `fill` gives their parameter's name, or 0. A very negative `b` keeps new classes from being predicted untrained.
pub fn resize_weights(layer: &Model, outputs: usize, fill: &[(&str, f64)]) -> Result<Model> {
    if !layer.children().is_empty() || !layer.has_dim("nO") {
        return Err(Error::argument(
            "resize",
            "layer",
            "one with `nO` and no children",
            format_args!("{}", layer.name()),
        ));
    }
    let mut wider = layer.clone().with_dim("nO", outputs);
    wider.reset();
    for (name, old) in layer.param_names().filter_map(|name| Some((name, layer.param(name).ok()?))) {
        let growth = |(new, old): (usize, &usize)| Some((0, new.checked_sub(*old)?));
        let Some(widths) =
            wider.param_shape(name)?.into_iter().zip(old.shape()).map(growth).collect::<Option<Vec<_>>>()
        else {
            return Err(Error::argument("resize", "outputs", format_args!("at least {}", layer.dim("nO")?), outputs));
        };
        let value = fill.iter().find(|(filled, _)| *filled == name).map_or(0.0, |(_, value)| *value);
        wider.set_param(name, old.pad(widths, value)?)?;
    }
    Ok(wider)
}
