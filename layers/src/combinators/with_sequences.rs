//! A layer for one container of sequences, over any other.

use sinew_ops_core::{Lengths, Padded, Ragged, Tensor};

use super::{init_wrapped, sample, wrapper};
use crate::layers::lstm::Lstm;
use crate::layers::torch_lstm::TorchLstm;
use crate::value::list_of;
use crate::{Init, Layer, Model, Pass, Result, Value};

/// The container that the layer inside takes.
#[derive(Clone, Copy)]
enum With {
    List,
    Ragged,
    Padded,
}

impl With {
    /// Whether `layer` can have `x` as it is. An LSTM would only strip the padding off again.
    fn passes(self, x: &Value, layer: &Model) -> bool {
        let is_lstm = || layer.downcast::<Lstm>().is_some() || layer.downcast::<TorchLstm>().is_some();
        match (self, x) {
            (Self::List, Value::List(_)) | (Self::Ragged, Value::Ragged(_)) | (Self::Padded, Value::Padded(_)) => true,
            (Self::Padded, Value::List(_) | Value::Ragged(_)) => is_lstm(),
            _ => false,
        }
    }

    fn unpack(self, x: &Value) -> Result<Value> {
        let lengths = |x: &Value| Lengths::from_tensor(x.array()?);
        match (self, x) {
            (Self::List, _) => list_of(x),
            (Self::Ragged, Value::Tuple(_)) => {
                let [data, each] = x.tuple()?;
                Ragged::from_parts(data.array()?.clone(), lengths(each)?).map(Value::from)
            }
            (Self::Ragged, _) => x.to_ragged().map(Value::from),
            (Self::Padded, Value::Padded(_)) => Ok(x.clone()),
            (Self::Padded, Value::Tuple(_)) => {
                let [data, _size_at_t, each, indices] = x.tuple()?;
                Padded::new(data.array()?.clone(), lengths(each)?, lengths(indices)?).map(Value::from)
            }
            (Self::Padded, Value::Array(data)) if data.rank() == 3 => full_slots(data).map(Value::from),
            (Self::Padded, _) => x.to_ragged()?.to_padded().map(Value::from),
        }
    }

    fn repack(self, x: &Value, y: &Value) -> Result<Value> {
        match (self, x) {
            (Self::Ragged, Value::Tuple(_)) => {
                let y = y.ragged()?;
                Ok((y.data(), y.lengths().to_tensor(y.data().device())?).into())
            }
            (_, Value::Tuple(parts)) => Ok(Value::Tuple([&[y.padded()?.data().into()], &parts[1..]].concat())),
            (_, Value::Array(_)) => Ok(y.padded()?.data().into()),
            _ => x.repack(y.to_ragged()?),
        }
    }
}

fn has_no_sequences(x: &Value) -> bool {
    matches!(x, Value::Ragged(x) if x.is_empty()) || matches!(x, Value::Padded(x) if x.is_empty())
}

fn full_slots(data: &Tensor) -> Result<Padded> {
    let (steps, slots) = (data.shape()[0], data.shape()[1]);
    Padded::new(data.clone(), vec![steps; slots], (0..slots).collect::<Vec<_>>())
}

impl Layer for With {
    fn forward(&self, x: &Value, pass: &Pass) -> Result<Value> {
        match pass.child(0)? {
            layer if self.passes(x, layer.model()) => layer.forward(x),
            _ if x.is_empty_list() => Ok(x.clone()),
            layer if matches!(self, Self::List) && has_no_sequences(x) => {
                // An empty list would lose the width, so the layer is shown one sequence without rows.
                let none = x.to_ragged()?;
                x.repack(none.with_data(layer.forward(&[none.data()].into())?.to_ragged()?.into_parts().0)?)
            }
            layer => self.repack(x, &layer.forward(&self.unpack(x)?)?),
        }
    }

    fn init(&self, model: &mut Model, init: &mut Init) -> Result<()> {
        init_wrapped(model, init, sample(init, |x| self.unpack(x))?, init.y())
    }

    fn output_child(&self, _: &Model) -> Option<usize> {
        Some(0)
    }

    fn needs_plain_rows(&self) -> bool {
        true
    }
}

/// Shows a layer the sequences as a list of arrays, and returns them in the container that they came in.
pub fn with_list(layer: impl Into<Model>) -> Model {
    wrapper("with_list", With::List, layer.into())
}

/// Shows a layer the sequences as a ragged batch, and returns them in the container that they came in. That may also
/// be a tuple of data and lengths.
pub fn with_ragged(layer: impl Into<Model>) -> Model {
    Model::built_in("with_ragged", With::Ragged, &[]).with_wrapped(layer)
}

/// Shows a layer the sequences as a padded batch, and returns them in the container that they came in. That may also
/// be a `[steps, sequences, width]` array, or Thinc's tuple of data, `size_at_t`, lengths and indices.
pub fn with_padded(layer: impl Into<Model>) -> Model {
    wrapper("with_padded", With::Padded, layer.into())
}
