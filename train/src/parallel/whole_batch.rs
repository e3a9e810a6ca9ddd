//! Sharing a loss that doesn't say what it is a mean over.
//!
//! Nothing tells how the losses of the shares add up, so each rank takes that of all the guesses and truths.

use std::collections::BTreeMap;

use sinew_files::{from_safetensors, to_safetensors};
use sinew_layers::{Model, Value};
use sinew_ops_core::{Error, Key, Result, Tensor};

use super::Ranks;
use crate::loss::{Tally, as_number};
use crate::{Dataset, Loss};

const PARTS: [&str; 2] = ["guesses", "truths"];

impl Ranks {
    /// Adds the gradients that flow through this rank's `share` of a batch of `examples`. Rank 0 gets the tally.
    pub(super) fn backward_whole_batch(
        &self,
        loss: &Loss,
        model: &mut Model,
        data: &dyn Dataset,
        share: &[usize],
        examples: usize,
        key: Key,
    ) -> Result<Tally> {
        if share.is_empty() {
            return self.all_gather(Vec::new()).map(|_| Tally::default());
        }
        let (x, truths) = data.batch(share, model.device())?;
        let (loss, mode) = loss.for_training(model, key);
        let (guesses, backprop) = model.begin_update_with::<Value>(x, &mode)?;
        let (Value::Array(own), Value::Array(truths)) = (guesses, truths) else { return Err(unknown_count()) };

        let parts = BTreeMap::from_iter(PARTS.map(String::from).into_iter().zip([own.clone(), truths]));
        let shares = self.all_gather(to_safetensors(&parts)?)?;
        let busy = shares.iter().filter(|bytes| !bytes.is_empty());
        let shares = busy.map(|bytes| from_safetensors(bytes, own.device())).collect::<Result<Vec<_>>>()?;
        let [guesses, truths] = PARTS.map(|part| Vec::from_iter(shares.iter().map(|share| &share[part])));
        let join = |parts: &[&Tensor]| Tensor::concat(parts, 0).map(Value::from).map_err(|_| unknown_count());
        let (all_guesses, all_truths) = (join(&guesses)?, join(&truths)?);

        let (value, gradient): (_, Tensor) = loss.value_and_grad(&all_guesses, &all_truths)?;
        // The idle ranks are the last.
        let start: usize = guesses[..self.rank()].iter().map(|earlier| earlier.shape()[0]).sum();
        backprop.accumulate(gradient.narrow(0, start, own.size(0)?)?)?;
        if self.rank() > 0 {
            return Ok(Tally::default());
        }
        Ok(loss.tally(as_number(&value)?, loss.count(&all_guesses, &all_truths, examples)?))
    }
}

fn unknown_count() -> Error {
    Error::invalid(
        "what is this loss a mean over? Several ranks must know, unless the guesses and the truths are arrays of rows: \
         give the number of words, sequences or the like to `Loss::with_count`, or use `with_sum` if it is a sum",
    )
}
