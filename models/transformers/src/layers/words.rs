//! Keeping one row for each word.

use sinew_registry::prelude::*;

/// The field of the input that lists the rows to keep.
pub(crate) const FIRST_TOKENS: &str = "first_tokens";

/// `base` gives a ragged batch with a row for each token. If the input lists the first token of each word, this gives an
/// array of those rows, so that the head and the loss see no others.
pub(crate) fn first_tokens_of(base: Model) -> Model {
    let forward = |x: &Value, pass: &Pass| {
        let tokens = pass.child(0)?.forward(x)?;
        match x.field(FIRST_TOKENS) {
            Ok(rows) => tokens.ragged()?.data().take(rows.array()?, 0).map(Value::from),
            Err(_) => Ok(tokens),
        }
    };
    Model::from_fn("first_tokens", forward).with_wrapped(base)
}
