//! Pooling of quantized images.

use sinew_ops_core::extend::{Meta, Primitive, apply_one};
use sinew_ops_core::internal::primitives::Pool2d;
use sinew_ops_core::spatial::{Pair, PoolOptions};
use sinew_ops_core::{DType, Result, Tensor};
use sinew_ops_cpu::Cpu;

use super::finish::Finish;
use super::quantize::centred;
use crate::{Activation, Output, QTensor, Quantization, kernels};

/// # Pooling
///
/// Images are `[batch, channels, height, width]`, with 8 bits and one scale. The windows are those of the ops of the
/// same names on [`Tensor`].
impl QTensor {
    /// The largest value of each window, in the same quantization.
    pub fn max_pool2d(&self, options: PoolOptions) -> Result<Self> {
        self.pool(Pool2d::Max(options), &self.quantization)
    }

    /// The mean of each window. Means span less than their inputs, so a finer `output` keeps more of them.
    pub fn avg_pool2d<O: Output>(&self, options: PoolOptions, output: O) -> Result<O::Value> {
        self.pool(Pool2d::Average(options), output)
    }

    /// Means over as many windows as give the `size` asked for.
    pub fn adaptive_avg_pool2d<O: Output>(&self, size: impl Pair, output: O) -> Result<O::Value> {
        self.pool(Pool2d::Adaptive(size.pair()), output)
    }

    pub(crate) fn pool<O: Output>(&self, windows: Pool2d, output: O) -> Result<O::Value> {
        self.quantization.expect_activation(windows.name(), "x")?;
        let finish = Finish::new(windows.name(), Activation::Identity, output.quantization())?;
        Ok(output.wrap(apply_one(&Pool { windows, input: self.quantization.clone(), finish }, &[&self.values])?))
    }
}

/// Takes images. Maxima keep the input's quantization.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Pool {
    pub(crate) windows: Pool2d,
    pub(crate) input: Quantization,
    pub(crate) finish: Finish,
}

impl Primitive for Pool {
    fn name(&self) -> &'static str {
        self.windows.name()
    }

    fn infer(&self, inputs: &[&Meta]) -> Result<Vec<Meta>> {
        let pooled = self.windows.infer(&[&inputs[0].with_dtype(DType::F32)])?;
        Ok(vec![pooled[0].with_dtype(self.finish.dtype())])
    }

    fn kernel(&self, inputs: &[&Tensor], outputs: &[Meta]) -> Result<Option<Vec<Tensor>>> {
        let (x, sums_fit) = (inputs[0], inputs[0].shape()[2] * inputs[0].shape()[3] < 1 << 23);
        let narrow = (matches!(self.windows, Pool2d::Max(_)) || sums_fit) && !self.finish.is_wide();
        #[cfg(feature = "cuda")]
        if let Some(gpu) = sinew_ops_cuda::Cuda::of(x.device()).filter(|_| narrow) {
            return Ok(crate::cuda::pool(gpu, self, x, &outputs[0])?.map(|y| vec![y]));
        }
        (narrow && x.device().is::<Cpu>()).then(|| Ok(vec![kernels::pool(self, x, &outputs[0])?])).transpose()
    }

    fn decompose(&self, inputs: &[&Tensor]) -> Result<Vec<Tensor>> {
        let pooled = apply_one(&self.windows, &[&centred(inputs[0], &self.input)?])?;
        let factor = Tensor::new(self.finish.factor(self.input.scales()[0].into()), pooled.device())?;
        Ok(vec![self.finish.apply(&pooled, &factor, None)?])
    }
}
