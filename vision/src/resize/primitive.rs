//! Resizing as a linear op, whose gradient is the same op with its filters transposed.

use sinew_ops_core::extend::{Call, Derivatives, Meta, Primitive, apply_one, arity};
use sinew_ops_core::{DType, Device, Result, Tensor};
use sinew_ops_cpu::Cpu;

use super::{Filter, Interpolation, OP, kernel};
use crate::real::{LONGEST_SUM, Real, in_f64};
use crate::taps::Samples;

/// Takes images `[n, c, h, w]` and filters both sides.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) struct Resample {
    pub(super) rows: Filter,
    pub(super) columns: Filter,
    pub(super) transposed: bool,
}

impl Resample {
    pub(super) fn samples<T: Real>(&self, filter: &Filter) -> Samples<T> {
        if self.transposed { filter.samples().transposed(filter.from) } else { filter.samples() }
    }

    pub(super) fn side(&self, filter: &Filter) -> usize {
        if self.transposed { filter.from } else { filter.to }
    }

    /// About how many terms the longest sum has. The CPU sums each side alone.
    fn longest_sum(&self, device: Device) -> usize {
        let [down, across] = [self.rows, self.columns].map(|filter| match (self.transposed, filter.antialias) {
            (true, _) => filter.to.div_ceil(filter.from),
            (false, true) => filter.from.div_ceil(filter.to),
            (false, false) => 1,
        });
        if device.is::<Cpu>() { down.max(across) } else { down * across }
    }

    /// Filters the last axis with plain ops.
    fn filter_last(&self, filter: &Filter, x: &Tensor) -> Result<Tensor> {
        let samples = self.samples::<f64>(filter);
        let taps = || (0..samples.len()).flat_map(|sample| samples.taps(sample).iter().map(move |tap| (sample, tap)));
        let (count, device) = (taps().count(), x.device());
        let pixels = Tensor::from_vec(taps().map(|(_, tap)| tap.pixel as i64).collect(), [count], device)?;
        let read = x.take(&pixels, -1)?;
        if filter.mode == Interpolation::Nearest && !self.transposed {
            return Ok(read);
        }
        let weights = Tensor::from_vec(taps().map(|(_, tap)| tap.weight).collect(), [count], device)?;
        let owners = Tensor::from_vec(taps().map(|(sample, _)| sample as i64).collect(), [count], device)?;
        let zeros = Tensor::zeros(x.meta().shape.with(3, samples.len()), x.dtype(), device)?;
        zeros.index_add(&owners, &(read * weights.cast(x.dtype()))?, -1)
    }
}

impl Primitive for Resample {
    fn name(&self) -> &'static str {
        OP
    }

    fn infer(&self, inputs: &[&Meta]) -> Result<Vec<Meta>> {
        let [x] = arity(self, inputs)?;
        Ok(vec![x.with_shape([x.shape[0], x.shape[1], self.side(&self.rows), self.side(&self.columns)])])
    }

    fn kernel(&self, inputs: &[&Tensor], outputs: &[Meta]) -> Result<Option<Vec<Tensor>>> {
        if inputs[0].dtype() != DType::F64 && self.longest_sum(inputs[0].device()) > LONGEST_SUM {
            return in_f64(self, inputs).map(Some);
        }
        #[cfg(feature = "cuda")]
        if let Some(gpu) = sinew_ops_cuda::Cuda::of(inputs[0].device()) {
            return super::cuda::resample(self, gpu, inputs[0], &outputs[0]).map(|y| Some(vec![y]));
        }
        let resample = match (inputs[0].device().is::<Cpu>(), inputs[0].dtype()) {
            (true, DType::F32) => kernel::resample::<f32>,
            (true, DType::F64) => kernel::resample::<f64>,
            _ => return Ok(None),
        };
        Ok(Some(vec![resample(self, inputs[0], &outputs[0])?]))
    }

    fn decompose(&self, inputs: &[&Tensor]) -> Result<Vec<Tensor>> {
        let wide = self.filter_last(&self.columns, inputs[0])?;
        Ok(vec![self.filter_last(&self.rows, &wide.transpose(2, 3)?)?.transpose(2, 3)?])
    }

    fn is_linear(&self) -> bool {
        true
    }

    fn vjp(&self, _: &Call<'_>, cotangents: &[Option<Tensor>], _: &[bool]) -> Result<Derivatives> {
        let transposed = Self { transposed: !self.transposed, ..*self };
        Ok(vec![cotangents[0].as_ref().map(|dy| apply_one(&transposed, &[dy])).transpose()?])
    }

    fn batch(&self, inputs: &[&Tensor], _: &[bool]) -> Result<Vec<Tensor>> {
        let resized = apply_one(self, &[&inputs[0].flatten(0, 1)?])?;
        Ok(vec![resized.reshape(resized.meta().shape.splice(0, &inputs[0].shape()[..2]))?])
    }
}
