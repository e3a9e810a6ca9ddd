//! What passes between a decoder's blocks.

use sinew_registry::prelude::*;

/// A row for each token, and which of them are wanted in the end. Nothing else reads the others once the last block has
/// attended to them, so it drops them there.
pub(crate) struct States<'a> {
    pub(crate) sequences: &'a Ragged,
    wanted: Option<&'a Tensor>,
    is_last: bool,
}

impl<'a> States<'a> {
    /// What the first block is given for the `embedded` tokens of the model's `input`.
    pub(crate) fn first(embedded: Value, input: &Value) -> Value {
        match input.field("logits_to_keep") {
            Ok(rows) => Value::Tuple(vec![embedded, rows.clone()]),
            Err(_) => embedded,
        }
    }

    /// Reads the input of a block, which may be the last.
    pub(crate) fn of(x: &'a Value, is_last: bool) -> Result<Self> {
        let (tokens, wanted) = match x {
            Value::Tuple(pair) if pair.len() == 2 => (&pair[0], Some(pair[1].array()?)),
            _ => (x, None),
        };
        Ok(Self { sequences: tokens.ragged()?, wanted, is_last })
    }

    /// The `rows` that this block must still compute after its attention.
    pub(crate) fn needed(&self, rows: &Tensor) -> Result<Tensor> {
        match self.wanted {
            Some(wanted) if self.is_last => rows.take(wanted, 0),
            _ => Ok(rows.clone()),
        }
    }

    /// The block's output, which has these [needed](Self::needed) rows.
    pub(crate) fn output(&self, rows: Tensor) -> Result<Value> {
        Ok(match self.wanted {
            None => self.sequences.with_data(rows)?.into(),
            Some(_) if self.is_last => rows.into(),
            Some(wanted) => Value::Tuple(vec![self.sequences.with_data(rows)?.into(), wanted.into()]),
        })
    }
}
