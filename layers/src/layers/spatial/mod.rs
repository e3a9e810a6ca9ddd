//! Layers over `[batch, channels, …]`. Their `nI` and `nO` count channels.

pub(crate) mod batch_norm;
pub(crate) mod conv;
pub(crate) mod pool;
mod reshape;
mod resnet;

use sinew_ops_core::Tensor;

pub use self::conv::{ConvBuilder, conv_transpose2d, conv1d, conv2d};
pub use self::pool::{adaptive_avg_pool2d, avg_pool2d, max_pool2d};
pub use self::reshape::{flatten, reshape};
pub use self::resnet::ResNet;
use crate::{Error, Init, Model, Result};

/// The number of channels in the sample input.
fn input_channels(init: &Init) -> Result<Option<usize>> {
    let Some(x) = init.x() else { return Ok(None) };
    Ok(x.array()?.shape().get(1).copied())
}

fn expect_channels(x: &Tensor, model: &Model) -> Result<()> {
    match model.dim("nI")? {
        channels if x.shape().get(1) == Some(&channels) => Ok(()),
        channels => Err(Error::invalid(format!("expected {channels} channels on axis 1, got shape {:?}", x.shape()))),
    }
}

/// An attribute that holds a height and a width.
fn pair(model: &Model, name: &str) -> Result<[usize; 2]> {
    let numbers: Vec<usize> = model.attr(name)?;
    numbers.try_into().map_err(|numbers: Vec<_>| Error::argument(model.name(), name, "two numbers", numbers))
}
