//! Region pooling as an op. Once each bin's largest sample is chosen it is linear, so three steps give every derivative.

use sinew_ops_core::extend::{Call, Derivatives, Meta, Primitive, apply, apply_one, map_all};
use sinew_ops_core::{DType, Error, Result, Tensor};
use sinew_ops_cpu::Cpu;

use super::{Grid, Pooling, kernel};
use crate::real::{LONGEST_SUM, in_f64};

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) struct Pool {
    pub(super) grid: Grid,
    /// Their number, height and width.
    pub(super) images: [usize; 3],
    pub(super) step: Step,
}

/// Every step takes its values, the rois, and then the `choices` if some were made.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Step {
    /// Gives the largest sample of each bin, and the `choices`: the number of that sample in its bin.
    Choose,
    /// Gives the chosen sample of each bin. When averaging, that is its only one.
    Read,
    /// The transpose of `Read`: from bins back to images.
    Spread,
}

impl Pool {
    /// About how many terms the longest sum may have: the pixels along a bin, or the rois of an image.
    fn longest_sum(&self, rois: usize) -> usize {
        let ([images, height, width], [rows, columns]) = (self.images, self.grid.output_shape);
        match (self.step, self.grid.mode) {
            (Step::Spread, _) => rois / images.max(1),
            (_, Pooling::Average) => (height / rows).max(width / columns),
            _ => 1,
        }
    }

    /// Applies a linear step to `values`, with the rois and choices of an earlier call.
    fn repeat(&self, step: Step, values: &Option<Tensor>, call: &Call<'_>) -> Result<Option<Tensor>> {
        let Some(values) = values else { return Ok(None) };
        let inputs: Vec<_> = [values].into_iter().chain(&call.inputs[1..]).chain(&call.outputs[1..]).collect();
        apply_one(&Self { step, ..*self }, &inputs).map(Some)
    }
}

fn first_of(count: usize, derivative: Option<Tensor>) -> Derivatives {
    [derivative].into_iter().chain(std::iter::repeat(None)).take(count).collect()
}

impl Primitive for Pool {
    fn name(&self) -> &'static str {
        self.grid.op()
    }

    fn infer(&self, inputs: &[&Meta]) -> Result<Vec<Meta>> {
        let (values, [images, height, width], [rows, columns]) = (inputs[0], self.images, self.grid.output_shape);
        let bins = values.with_shape([inputs[1].shape[0], values.shape[1], rows, columns]);
        Ok(match self.step {
            Step::Choose => vec![bins.clone(), bins.with_dtype(DType::U32)],
            Step::Read => vec![bins],
            Step::Spread => vec![values.with_shape([images, values.shape[1], height, width])],
        })
    }

    fn kernel(&self, inputs: &[&Tensor], outputs: &[Meta]) -> Result<Option<Vec<Tensor>>> {
        let Meta { device, dtype, shape, .. } = &outputs[0];
        if *dtype != DType::F64 && self.longest_sum(inputs[1].shape()[0]) > LONGEST_SUM {
            return in_f64(self, inputs).map(Some);
        }
        #[cfg(feature = "cuda")]
        if let Some(gpu) = sinew_ops_cuda::Cuda::of(*device) {
            return super::cuda::run(self, gpu, inputs, &outputs[0]).map(Some);
        }
        let run = match (device.is::<Cpu>(), dtype, shape[1]) {
            (true, DType::F32, ..=4) => kernel::run::<f32, 4>,
            (true, DType::F32, _) => kernel::run::<f32, 16>,
            (true, DType::F64, _) => kernel::run::<f64, 8>,
            (false, ..) => return Err(crate::no_kernel(self.name(), *device)),
            _ => return Ok(None),
        };
        run(self, inputs, &outputs[0]).map(Some)
    }

    /// The rois of images without channels are tried on images of one pixel.
    fn check_values(&self, inputs: &[&Tensor]) -> Result<()> {
        let (rois, images) = (inputs[1], self.images[0]);
        if rois.is_empty() || self.step == Step::Spread {
            return Ok(());
        }
        let grid = Grid { output_shape: [1, 1], ..self.grid };
        grid.pool(&Tensor::zeros([images, 1, 1, 1], rois.dtype(), rois.device())?, rois).map(drop)
    }

    fn jvp(&self, call: &Call<'_>, tangents: &[Option<Tensor>]) -> Result<Derivatives> {
        let step = if self.step == Step::Spread { Step::Spread } else { Step::Read };
        Ok(first_of(call.outputs.len(), self.repeat(step, &tangents[0], call)?))
    }

    fn vjp(&self, call: &Call<'_>, cotangents: &[Option<Tensor>], _: &[bool]) -> Result<Derivatives> {
        let step = if self.step == Step::Spread { Step::Read } else { Step::Spread };
        Ok(first_of(call.inputs.len(), self.repeat(step, &cotangents[0], call)?))
    }

    /// Examples that share their rois become more channels. Those with their own are left to a loop, in which an image
    /// index can't stray into the next example.
    fn batch(&self, inputs: &[&Tensor], mapped: &[bool]) -> Result<Vec<Tensor>> {
        if mapped[1] {
            return Err(Error::unsupported(self.name(), "batching rule"));
        }
        let batches = map_all(inputs, mapped)?;
        let sizes = [batches[0].shape()[0], batches[0].shape()[2]];
        let fold = |(input, batch): (usize, &Tensor)| match input {
            1 => Ok(inputs[1].clone()),
            _ => batch.transpose(0, 1)?.flatten(1, 2),
        };
        let folded = batches.iter().enumerate().map(fold).collect::<Result<Vec<_>>>()?;
        let outputs = apply(self, &folded.iter().collect::<Vec<_>>())?;
        outputs.iter().map(|y| y.reshape(y.meta().shape.splice(1, &sizes))?.transpose(0, 1)).collect()
    }
}
