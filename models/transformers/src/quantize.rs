//! Storing a model's linear maps in fewer bits.

use std::str::FromStr;

use sinew_registry::prelude::*;

use crate::layers::Linear;

/// A narrow form for the weights of linear maps, which needs no calibration. It parses from its name, `int8`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Weights {
    /// 8-bit integers, by which each token's activations are multiplied in 8 bits too.
    Int8,
}

impl Weights {
    /// Converts the linear maps in the blocks of a model that this crate has loaded. Its embeddings, norms and head stay
    /// as they are. The converted weights no longer train, but gradients pass through them.
    pub fn convert(self, model: &mut Model) -> Result<()> {
        let blocks = model.walk().filter(|(_, layer)| layer.name() == "block").map(|(path, _)| path);
        let blocks: Vec<_> = blocks.collect();
        if blocks.is_empty() {
            return Err(Error::invalid("the model has no transformer blocks whose weights could be converted"));
        }
        blocks.iter().try_for_each(|path| quantize(model.at_mut(path)?).map_err(|error| error.within(path)))
    }
}

fn quantize(layer: &mut Model) -> Result<()> {
    match Linear::quantized(layer)? {
        Some(quantized) => *layer = quantized,
        None => layer.children_mut().iter_mut().try_for_each(quantize)?,
    }
    Ok(())
}

impl FromStr for Weights {
    type Err = Error;

    fn from_str(name: &str) -> Result<Self> {
        if name == "int8" { Ok(Self::Int8) } else { Err(Error::invalid(format_args!("expected int8, got {name:?}"))) }
    }
}
