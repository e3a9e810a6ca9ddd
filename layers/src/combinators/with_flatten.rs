//! A layer for lists, over lists of lists.

use sinew_ops_core::Lengths;

use super::sample;
use crate::{Error, Init, Layer, Model, Pass, Result, Value};

struct WithFlatten {
    /// Whether the layer gives a row for each item, and not a list.
    gives_rows: bool,
}

fn flatten(x: &Value) -> Result<(Value, Vec<usize>)> {
    let lists = x.list()?.iter().map(Value::list).collect::<Result<Vec<_>>>()?;
    Ok((Value::List(lists.concat()), lists.iter().map(|list| list.len()).collect()))
}

impl Layer for WithFlatten {
    fn forward(&self, x: &Value, pass: &Pass) -> Result<Value> {
        if x.is_empty_list() {
            return Ok(x.clone());
        }
        let (flat, counts) = flatten(x)?;
        let y = pass.child(0)?.over(Some(&Lengths::new(&counts)?)).forward(&flat)?;
        if self.gives_rows {
            return y.array()?.split(counts, 0).map(Value::from);
        }
        let (mut items, total) = (y.list()?.iter().cloned(), counts.iter().sum::<usize>());
        if items.len() != total {
            return Err(Error::invalid(format!("expected the layer inside to give a list of {total}, got {y}")));
        }
        Ok(Value::List(counts.into_iter().map(|count| Value::List(items.by_ref().take(count).collect())).collect()))
    }

    fn init(&self, model: &mut Model, init: &mut Init) -> Result<()> {
        init.child(model, 0, sample(init, |x| Ok(flatten(x)?.0))?, init.y())
    }

    fn output_child(&self, _: &Model) -> Option<usize> {
        Some(0)
    }
}

/// Joins a list of lists into one for a layer that gives a list, and nests the results as the inputs were.
pub fn with_flatten(layer: impl Into<Model>) -> Model {
    Model::built_in("with_flatten", WithFlatten { gives_rows: false }, &[]).with_wrapped(layer)
}

/// [`with_flatten`] for a layer that gives a row for each item. The result is an array for each inner list, and a
/// window over the rows stays inside its list.
pub fn with_flatten_v1(layer: impl Into<Model>) -> Model {
    Model::built_in("with_flatten", WithFlatten { gives_rows: true }, &[]).with_wrapped(layer)
}
