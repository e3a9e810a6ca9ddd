//! A layer for arrays, over a batch of sequences.

use sinew_ops_core::{Lengths, Padded, Ragged, Tensor, sequence};

use super::{init_wrapped, sample, wrapper};
use crate::layers::expand_window::reach;
use crate::setting::Setting;
use crate::value::{lengths_of, tensors_of};
use crate::{Init, Layer, Model, Pass, Result, Role, Value};

const SETTINGS: &[Setting] = &[Setting::of::<usize>("pad")];

pub(crate) struct WithArray {
    as_matrix: bool,
}

impl WithArray {
    /// The array that `layer` is shown, but for the zeros around the sequences of a list.
    fn unpack(&self, x: &Value, layer: &Model) -> Result<Tensor> {
        match x {
            Value::Ragged(x) => self.ragged_rows(x),
            Value::Padded(x) if needs_plain_rows(layer) => self.ragged_rows(&x.to_ragged()?),
            Value::Padded(x) if self.as_matrix => x.data().flatten(0, 1),
            Value::Padded(x) => Ok(x.data().clone()),
            Value::List(items) => sequence::flatten(&tensors_of(items)?, 0),
            Value::Array(x) => Ok(x.clone()),
            _ => Err(x.mismatch("an array, a list of arrays, or a ragged or padded batch")),
        }
    }

    fn ragged_rows(&self, x: &Ragged) -> Result<Tensor> {
        if self.as_matrix && x.data().rank() > 2 { x.data().flatten(1, -1) } else { Ok(x.data().clone()) }
    }

    fn over_ragged(&self, x: &Ragged, layer: &Pass) -> Result<Ragged> {
        x.with_data(run(layer, self.ragged_rows(x)?, Some(x.lengths()))?)
    }

    /// The layer runs on the padding too, which is harmless where it treats each row alone.
    fn over_padded(&self, x: &Padded, layer: &Pass) -> Result<Padded> {
        if !self.as_matrix {
            return x.with_data(run(layer, x.data().clone(), None)?);
        }
        let y = run(layer, x.data().flatten(0, 1)?, None)?;
        x.with_data(y.reshape([&x.data().shape()[..2], y.shape().get(1..).unwrap_or_default()].concat())?)
    }
}

fn needs_plain_rows(layer: &Model) -> bool {
    layer.layer.needs_plain_rows() || layer.children().iter().any(needs_plain_rows)
}

/// Only a window can, or a layer from outside this crate.
fn may_see_pad(layer: &Model) -> Result<bool> {
    Ok(reach(layer)? > 0 || layer.walk().any(|(_, inner)| inner.settings.is_none()))
}

fn run(layer: &Pass, rows: Tensor, lengths: Option<&Lengths>) -> Result<Tensor> {
    layer.over(lengths).forward(&rows.into())?.array().cloned()
}

/// The rows of `pad` go through the layer like any others, and trained weights rely on what they become.
fn over_list(items: &[Value], pad: usize, layer: &Pass) -> Result<Vec<Tensor>> {
    let sequences = tensors_of(items)?;
    if pad == 0 || !may_see_pad(layer.model())? {
        let (rows, lengths) = (sequence::flatten(&sequences, 0)?, lengths_of(items)?);
        return sequence::unflatten(&run(layer, rows, Some(&lengths))?, &lengths, 0);
    }
    if (1..=pad).contains(&reach(layer.model())?) {
        // No window sees across a gap, so two sequences can share the one between them.
        let rows = sequence::flatten(&sequences, pad)?;
        let whole = Lengths::new([rows.size(0)?])?;
        return sequence::unflatten(&run(layer, rows, Some(&whole))?, lengths_of(items)?, pad);
    }
    let with_gaps = sequences.iter().map(|&x| sequence::flatten(&[x], pad)).collect::<Result<Vec<_>>>()?;
    let batch = Ragged::from_list(&with_gaps)?;
    let outputs = batch.with_data(run(layer, batch.data().clone(), Some(batch.lengths()))?)?.to_list()?;
    let without_gaps = |(y, x): (&Tensor, &Tensor)| Ok(sequence::unflatten(y, [x.size(0)?], pad)?.remove(0));
    outputs.iter().zip(sequences).map(without_gaps).collect()
}

impl Layer for WithArray {
    fn forward(&self, x: &Value, pass: &Pass) -> Result<Value> {
        let layer = pass.child(0)?;
        match x {
            _ if x.is_empty_list() => Ok(x.clone()),
            Value::List(items) => over_list(items, pass.attr("pad")?, &layer).map(Value::from),
            Value::Padded(x) if !needs_plain_rows(layer.model()) => self.over_padded(x, &layer).map(Value::from),
            Value::Padded(_) | Value::Ragged(_) => x.map_ragged(|x| self.over_ragged(&x, &layer)),
            _ => layer.forward(&self.unpack(x, layer.model())?.into()),
        }
    }

    fn init(&self, model: &mut Model, init: &mut Init) -> Result<()> {
        let x = sample(init, |x| self.unpack(x, model.child(0)?).map(Value::from))?;
        init_wrapped(model, init, x, init.y())
    }

    fn output_child(&self, _: &Model) -> Option<usize> {
        Some(0)
    }

    /// Windows over a ragged batch fuse with a maxout that starts the layer inside.
    fn role(&self, model: &Model) -> Role {
        let first = model.children().first().map(|inner| inner.first_step().role());
        first.filter(|&role| role == Role::Maxout).unwrap_or(Role::Other)
    }
}

/// Runs a layer once on all the rows of a list of arrays, or of a ragged or padded batch, and returns the same kind
/// of container. Windows in the layer stay inside their sequences, so each gets the result that it would get alone.
pub fn with_array(layer: impl Into<Model>) -> Model {
    with_array_padded(layer, 0)
}

/// [`with_array`] that puts `pad` rows of zeros around each sequence of a list, as Thinc does. They pass through the
/// layer, so a second window sees at the ends what the first made of them.
pub fn with_array_padded(layer: impl Into<Model>, pad: usize) -> Model {
    wrapper("with_array", WithArray { as_matrix: false }, layer.into()).reading(SETTINGS).with_attr("pad", pad)
}

/// [`with_array`] that shows the layer a padded batch as a `[steps * slots, width]` matrix.
pub fn with_array2d(layer: impl Into<Model>) -> Model {
    with_array2d_padded(layer, 0)
}

/// [`with_array2d`] that puts `pad` rows of zeros around each sequence of a list.
pub fn with_array2d_padded(layer: impl Into<Model>, pad: usize) -> Model {
    wrapper("with_array2d", WithArray { as_matrix: true }, layer.into()).reading(SETTINGS).with_attr("pad", pad)
}
