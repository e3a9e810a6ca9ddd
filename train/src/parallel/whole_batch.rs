//! Sharing a loss that doesn't say what it is a mean over.
//!
//! Nothing tells how the losses of the shares or of their micro-batches add up, so each rank takes that of all the guesses and truths.

use std::collections::BTreeMap;

use sinew_files::{from_safetensors, to_safetensors};
use sinew_layers::{Model, Value};
use sinew_ops_core::{Error, Result, Tensor};

use super::Ranks;
use super::micro_batches::MicroBatch;
use crate::gradients::{add_gradients, take_gradients};
use crate::loss::{Tally, as_number};
use crate::{Dataset, Loss};

const PARTS: [&str; 2] = ["guesses", "truths"];

impl Ranks {
    /// Adds the gradients that flow through this rank's `parts` of a batch of `examples`. Rank 0 gets the tally.
    pub(super) fn backward_whole_batch(
        &self,
        loss: &Loss,
        model: &mut Model,
        data: &dyn Dataset,
        parts: &[MicroBatch],
        examples: usize,
    ) -> Result<Tally> {
        let Some((last, earlier)) = parts.split_last() else {
            return self.all_gather(Vec::new()).map(|_| Tally::default());
        };
        // Only the last part's tape is kept. The others run again, each from the state that it met.
        let mut guesses = Vec::new();
        let mut truths = Vec::new();
        let mut reruns = Vec::new();
        for part in earlier {
            let (x, own_truths) = data.batch(part.indices, model.device())?;
            let (_, mode) = loss.for_training(model, part.key.clone());
            let state = model.state();
            guesses.push(rows(model.begin_update_with(&x, &mode)?.0)?);
            truths.push(rows(own_truths)?);
            reruns.push((x, mode, state));
        }
        let (x, own_truths) = data.batch(last.indices, model.device())?;
        let (loss, mode) = loss.for_training(model, last.key.clone());
        let (own_guesses, backprop) = model.begin_update_with(x, &mode)?;
        guesses.push(rows(own_guesses)?);
        truths.push(rows(own_truths)?);

        let (tally, gradient) = self.differentiate_jointly(&loss, join(&guesses)?, join(&truths)?, examples)?;
        let gradients = gradient.split(Vec::from_iter(guesses.iter().map(|part| part.shape()[0])), 0)?;
        backprop.accumulate(&gradients[earlier.len()])?;
        for ((x, mode, state), gradient) in reruns.into_iter().zip(gradients) {
            let mut again = model.clone();
            again.clear_grads();
            again.set_state(&state)?;
            again.begin_update_with::<Value>(x, &mode)?.1.accumulate(gradient)?;
            add_gradients(model, take_gradients(&mut again), 1.0)?;
        }
        Ok(tally)
    }

    /// The tally of all ranks' guesses on rank 0, and the gradient of this rank's.
    fn differentiate_jointly(
        &self,
        loss: &Loss,
        own: Tensor,
        truths: Tensor,
        examples: usize,
    ) -> Result<(Tally, Tensor)> {
        let parts = BTreeMap::from_iter(PARTS.map(String::from).into_iter().zip([own.clone(), truths]));
        let shares = self.all_gather(to_safetensors(&parts)?)?;
        let busy = shares.iter().filter(|bytes| !bytes.is_empty());
        let shares = busy.map(|bytes| from_safetensors(bytes, own.device())).collect::<Result<Vec<_>>>()?;
        let [guesses, truths] = PARTS.map(|part| Vec::from_iter(shares.iter().map(|share| share[part].clone())));
        let all_guesses = Value::from(join(&guesses)?);
        let all_truths = Value::from(join(&truths)?);

        let (value, gradient): (_, Tensor) = loss.value_and_grad(&all_guesses, &all_truths)?;
        // The idle ranks are the last.
        let start: usize = guesses[..self.rank()].iter().map(|earlier| earlier.shape()[0]).sum();
        let gradient = gradient.narrow(0, start, own.size(0)?)?;
        if self.rank() > 0 {
            return Ok((Tally::default(), gradient));
        }
        Ok((loss.tally(as_number(&value)?, loss.count(&all_guesses, &all_truths, examples)?), gradient))
    }
}

fn rows(value: Value) -> Result<Tensor> {
    if let Value::Array(rows) = value { Ok(rows) } else { Err(unknown_count()) }
}

fn join(parts: &[Tensor]) -> Result<Tensor> {
    Tensor::concat(parts, 0).map_err(|_| unknown_count())
}

fn unknown_count() -> Error {
    Error::invalid(
        "what is this loss a mean over? Several ranks must know, and so must micro-batches, unless the guesses and the \
         truths are arrays of rows: give the number of words, sequences or the like to `Loss::with_count`, or use \
         `with_sum` if it is a sum",
    )
}
