//! Converts a pipeline to int8.

use sinew_data::{Example, Source, split};
use sinew_registry::ops::sequence::murmur::hash64a;
use sinew_registry::prelude::*;
use sinew_registry::quant::Quantizer;

use super::{Comparison, Network, Pipeline};
use crate::Destination;

impl Pipeline {
    /// The int8 form of this pipeline, and how it compares. It is saved if there is a `destination`.
    ///
    /// It is calibrated on at most `samples` examples, spread through `source`, and compared on as many others.
    pub fn quantize(
        &self,
        quantizer: &Quantizer,
        source: Source,
        samples: usize,
        destination: impl Into<Option<Destination>>,
    ) -> Result<(Self, Comparison)> {
        let float = self.network()?;
        #[cfg(feature = "transformers")]
        if self.transformer().is_some() {
            return Err(Error::invalid("a transformer needs no calibration; predict with --weights int8"));
        }
        let destination = destination.into();
        destination.iter().try_for_each(|destination| destination.check(&[]))?;
        let origin = source.origin().clone();
        let examples = float.task.read_sample(source, &float.classes, samples.saturating_mul(2))?;
        let [seen, others] = divide(&examples, samples);
        if seen.is_empty() {
            return Err(origin.error("there are no examples to calibrate on"));
        }
        log::info!("calibrating on {} examples", seen.len());
        let batches = seen.chunks(float.task.batch_size()).map(|batch| float.inputs(batch));
        let int8 = Network::restore(float.saved.quantize(quantizer, batches)?, &float.registry)?;
        let is_held_out = !others.is_empty();
        let comparison = Comparison::measure([float, &int8], if is_held_out { &others } else { &seen }, is_held_out)?;
        if let Some(destination) = destination {
            save(&int8, &destination)?;
        }
        Ok((int8.into(), comparison))
    }
}

/// At most `most` of the examples, and at most as many of the rest.
fn divide(examples: &[Example], most: usize) -> [Vec<&Example>; 2] {
    let mut rest: Vec<_> = (0..examples.len()).collect();
    let seen = split::spread(&rest, most);
    rest.retain(|index| seen.binary_search(index).is_err());
    [seen, split::spread(&rest, most)].map(|indices| indices.into_iter().map(|index| &examples[index]).collect())
}

/// Conversion is quick, so two are the same run if their results are the same.
fn save(int8: &Network, destination: &Destination) -> Result<()> {
    let run = hash64a(&int8.saved.model.to_bytes()?, 0);
    let _lock = destination.lock()?;
    destination.expect_no_other_model(run)?;
    if destination.earlier_checkpoint().is_some() {
        destination.expect_to_replace_checkpoint("it is from training")?;
        destination.remove_checkpoint()?;
    }
    destination.save(&int8.saved, &int8.registry, run, &[])
}
