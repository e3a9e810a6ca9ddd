//! Pooling over images.

use sinew_ops_core::spatial::{MAX_STEP, Pair, PoolOptions};

use super::pair;
use crate::setting::Setting;
use crate::{Error, Layer, Model, Pass, Result, Value};

const KERNEL_SIZE: Setting = Setting::of::<Vec<usize>>("kernel_size");
const STRIDE: Setting = Setting::of::<Vec<usize>>("stride");
const PADDING: Setting = Setting::of::<Vec<usize>>("padding");
const CEIL_MODE: Setting = Setting::of::<bool>("ceil_mode");
const COUNT_INCLUDE_PAD: Setting = Setting::of::<bool>("count_include_pad");
const OUTPUT_SHAPE: Setting = Setting::of::<Vec<usize>>("output_shape");

/// The layers that [`max_pool2d`], [`avg_pool2d`] and [`adaptive_avg_pool2d`] make.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Pool {
    /// The maxima of sliding windows.
    Max,
    /// The means of sliding windows.
    Average,
    /// The means of windows that give the size in the attribute `output_shape`.
    Adaptive,
}

impl Pool {
    /// The sliding windows of `model`, which holds this layer.
    pub fn options(&self, model: &Model) -> Result<PoolOptions> {
        let options = PoolOptions::new(pair(model, "kernel_size")?).stride(pair(model, "stride")?);
        let options = options.padding(pair(model, "padding")?).ceil_mode(model.attr("ceil_mode")?);
        Ok(options.count_include_pad(model.attr("count_include_pad")?))
    }

    fn settings(self) -> &'static [Setting] {
        match self {
            Self::Max => &[KERNEL_SIZE, STRIDE, PADDING, CEIL_MODE],
            Self::Average => &[KERNEL_SIZE, STRIDE, PADDING, CEIL_MODE, COUNT_INCLUDE_PAD],
            Self::Adaptive => &[OUTPUT_SHAPE],
        }
    }

    fn sliding(self, name: &'static str, options: PoolOptions) -> Model {
        Model::built_in(name, self, self.settings())
            .with_attr("kernel_size", options.kernel_size.to_vec())
            .with_attr("stride", options.stride.to_vec())
            .with_attr("padding", options.padding.to_vec())
            .with_attr("ceil_mode", options.ceil_mode)
            .with_label("count_include_pad", options.count_include_pad)
    }
}

impl Layer for Pool {
    fn forward(&self, x: &Value, pass: &Pass) -> Result<Value> {
        x.map_array(|x| match self {
            Self::Max => x.max_pool2d(self.options(pass.model())?),
            Self::Average => x.avg_pool2d(self.options(pass.model())?),
            Self::Adaptive => x.adaptive_avg_pool2d(pair(pass.model(), "output_shape")?),
        })
    }

    fn check(&self, model: &Model) -> Result<()> {
        if *self != Self::Adaptive {
            // Every valid window fits an image of this size.
            return self.options(model)?.output_size(model.name(), [MAX_STEP; 2]).map(drop);
        }
        match pair(model, "output_shape")? {
            size if size.contains(&0) => Err(Error::argument(model.name(), "output_shape", "at least one pixel", size)),
            _ => Ok(()),
        }
    }

    fn keeps_width(&self, _: &Model) -> bool {
        false
    }

    fn needs_plain_rows(&self) -> bool {
        true
    }
}

/// The largest value in each window of each channel.
pub fn max_pool2d(options: PoolOptions) -> Model {
    Pool::Max.sliding("max_pool2d", options)
}

/// The mean of each window of each channel.
pub fn avg_pool2d(options: PoolOptions) -> Model {
    Pool::Average.sliding("avg_pool2d", options)
}

/// Averages images of any size down to `size`. A size of 1 gives the mean of each channel.
pub fn adaptive_avg_pool2d(size: impl Pair) -> Model {
    Model::built_in("adaptive_avg_pool2d", Pool::Adaptive, Pool::Adaptive.settings())
        .with_attr("output_shape", size.pair().to_vec())
}
