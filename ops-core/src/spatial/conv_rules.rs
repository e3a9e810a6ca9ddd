//! Convolution as a primitive. An image, a weight and an output form one product that is linear in each, and any two
//! give the third, so the three roles are each other's derivatives to every order.

use super::ConvOptions;
use crate::extend::{Call, Derivatives, Meta, Primitive, Recorded, apply_one, map_all};
use crate::fusion::Epilogue;
use crate::fusion::rules::{self, Bilinear};
use crate::internal::Recorder;
use crate::{Error, Result, Tensor};

/// Which of the three tensors of a convolution is computed from the other two.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum ConvRole {
    /// From the image and the weight: the convolution itself.
    Output,
    /// From the output and the weight: the transposed convolution, which is the gradient of the image.
    Image,
    /// From the image and the output: the gradient of the weight.
    Weight,
}

/// Where a convolution reads. Along each axis, tap `t` of output `i` meets the image at
/// `i * stride + t * dilation - padding`, and everything outside the image is zero.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct ConvGeometry {
    /// The height and width of the image.
    pub image: [usize; 2],
    /// Those of the kernel.
    pub kernel: [usize; 2],
    /// Those of the output.
    pub output: [usize; 2],
    /// The distance between the positions of the kernel.
    pub stride: [usize; 2],
    /// How far before the image the first position starts.
    pub padding: [usize; 2],
    /// The distance between taps.
    pub dilation: [usize; 2],
    /// The number of groups of channels.
    pub groups: usize,
}

impl ConvGeometry {
    pub(super) fn new(options: ConvOptions, image: [usize; 2], kernel: [usize; 2], output: [usize; 2]) -> Self {
        let ConvOptions { stride, padding, dilation, groups, .. } = options;
        Self { image, kernel, output, stride, padding, dilation, groups }
    }

    /// The convolution as one matrix product for each tap.
    fn by_taps(&self, x: &Tensor, weight: &Tensor) -> Result<Tensor> {
        let (batch, outputs, inputs, groups) = (x.shape()[0], weight.shape()[0], weight.shape()[1], self.groups);
        let span = |axis: usize| (self.output[axis] - 1) * self.stride[axis] + 1;
        let margins = |axis: usize| {
            let needed = span(axis) + (self.kernel[axis] - 1) * self.dilation[axis];
            (self.padding[axis], needed.saturating_sub(self.padding[axis] + self.image[axis]))
        };
        let seen_by = |x: &Tensor, axis: usize, tap: usize| {
            x.narrow(2 + axis, tap * self.dilation[axis], span(axis))?.slice_step(2 + axis, .., self.stride[axis])
        };
        let (padded, pixels) = (x.pad([(0, 0), (0, 0), margins(0), margins(1)], 0)?, self.output[0] * self.output[1]);
        let term = |tap: usize| {
            let (row, column) = (tap / self.kernel[1], tap % self.kernel[1]);
            let seen = seen_by(&seen_by(&padded, 0, row)?, 1, column)?.reshape([batch, groups, inputs, pixels])?;
            weight.at(2, row)?.at(2, column)?.reshape([groups, outputs / groups, inputs])?.matmul(&seen)
        };
        let sum = (1..self.kernel[0] * self.kernel[1]).try_fold(term(0)?, |sum, tap| sum + term(tap))?;
        sum.reshape([batch, outputs, self.output[0], self.output[1]])
    }
}

/// Takes the two tensors that its role names and the terms of its epilogue, and computes the third.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct Conv {
    name: &'static str,
    /// What is computed.
    pub role: ConvRole,
    /// The sizes and steps.
    pub geometry: ConvGeometry,
    /// The steps after the sums.
    pub epilogue: Epilogue<'static, ()>,
}

impl Conv {
    pub(super) fn new(name: &'static str, role: ConvRole, geometry: ConvGeometry) -> Self {
        Self { name, role, geometry, epilogue: Epilogue::new() }
    }

    fn plain(&self, role: ConvRole, a: &Tensor, b: &Tensor) -> Result<Tensor> {
        apply_one(&Self::new(self.name, role, self.geometry), &[a, b])
    }

    /// The shape of the third tensor, if the two agree with each other and the geometry.
    fn third(&self, a: &[usize], b: &[usize]) -> Option<[usize; 4]> {
        let ConvGeometry { image, kernel, output, groups, .. } = self.geometry;
        let (&[a0, a1, a2, a3], &[b0, b1, b2, b3]) = (a, b) else { return None };
        let (sizes, per_group) =
            ([[a2, a3], [b2, b3]], |n: usize| n.checked_div(groups).filter(|_| n.is_multiple_of(groups)));
        let (agree, [first, second], [height, width]) = match self.role {
            ConvRole::Output => (sizes == [image, kernel] && per_group(b0).and(per_group(a1))? == b1, [a0, b0], output),
            ConvRole::Image => {
                (sizes == [output, kernel] && per_group(b0).is_some() && a1 == b0, [a0, b1.checked_mul(groups)?], image)
            }
            ConvRole::Weight => (sizes == [image, output] && a0 == b0, [b1, per_group(b1).and(per_group(a1))?], kernel),
        };
        agree.then_some([first, second, height, width])
    }

    fn product_by_taps(&self, a: &Tensor, b: &Tensor) -> Result<Tensor> {
        if self.role == ConvRole::Output {
            return self.geometry.by_taps(a, b);
        }
        let (third, mut recorder) = (self.infer(&[a.meta(), b.meta()])?.remove(0), Recorder::new(self.name));
        let zeros = Tensor::zeros(&third.shape, third.dtype, third.device)?;
        let unknown = recorder.watch(&zeros);
        let (x, weight, output) = if self.role == ConvRole::Image { (&unknown, b, a) } else { (a, &unknown, b) };
        let tape = recorder.finish(&[self.geometry.by_taps(x, weight)?]).1;
        Ok(tape.pull_once(&[Some(output.clone())])?.remove(0).unwrap_or(zeros))
    }

    /// Runs a batch of convolutions with different weights as one with more groups.
    fn batch_as_groups(&self, a: &Tensor, b: &Tensor) -> Result<Tensor> {
        let count = a.shape()[0];
        let side_by_side = |images: &Tensor| images.transpose(0, 1)?.flatten(1, 2);
        let op =
            Self::new(self.name, self.role, ConvGeometry { groups: count * self.geometry.groups, ..self.geometry });
        let (b, axis) = if self.role == ConvRole::Weight { (side_by_side(b)?, 0) } else { (b.flatten(0, 1)?, 1) };
        let joined = apply_one(&op, &[&side_by_side(a)?, &b])?;
        joined.reshape(joined.meta().shape.splice(axis, &[count, joined.shape()[axis] / count]))?.move_axis(axis, 0)
    }
}

impl Bilinear for Conv {
    fn epilogue(&self) -> Epilogue<'static, ()> {
        self.epilogue
    }

    fn with_epilogue(&self, epilogue: Epilogue<'static, ()>) -> Self {
        Self { epilogue, ..*self }
    }

    fn channel_axis(&self, _: usize) -> usize {
        1
    }

    fn operand_gradient(&self, position: usize, [a, b]: [&Tensor; 2], d: &Tensor) -> Result<Tensor> {
        match (self.role, position) {
            (ConvRole::Output, 0) => self.plain(ConvRole::Image, d, b),
            (ConvRole::Output, _) => self.plain(ConvRole::Weight, a, d),
            (ConvRole::Image, 0) => self.plain(ConvRole::Output, d, b),
            (ConvRole::Image, _) => self.plain(ConvRole::Weight, d, a),
            (ConvRole::Weight, 0) => self.plain(ConvRole::Image, b, d),
            (ConvRole::Weight, _) => self.plain(ConvRole::Output, a, d),
        }
    }
}

impl Primitive for Conv {
    fn name(&self) -> &'static str {
        self.name
    }

    fn infer(&self, inputs: &[&Meta]) -> Result<Vec<Meta>> {
        let [a, b] = rules::operands(self, inputs)?;
        a.expect_float(self.name, "x")?;
        b.expect_like(self.name, "weight", &b.with_dtype(a.dtype))?;
        let shape = self.third(&a.shape, &b.shape).ok_or_else(|| {
            Error::argument(self.name, "inputs", format_args!("shapes that suit {:?}", self.geometry), [a, b])
        })?;
        let result = a.with_shape(shape);
        rules::check_terms(self, inputs, &result)?;
        Ok(vec![result])
    }

    fn decompose(&self, inputs: &[&Tensor]) -> Result<Vec<Tensor>> {
        if self.epilogue.is_empty() {
            return Ok(vec![self.product_by_taps(inputs[0], inputs[1])?]);
        }
        Ok(vec![rules::decompose(self, inputs)?])
    }

    fn jvp(&self, call: &Call<'_>, tangents: &[Option<Tensor>]) -> Result<Derivatives> {
        rules::jvp(self, call, tangents)
    }

    fn vjp(&self, call: &Call<'_>, cotangents: &[Option<Tensor>], wanted: &[bool]) -> Result<Derivatives> {
        rules::vjp(self, call, cotangents, wanted)
    }

    fn vjp_reads(&self, tensor: Recorded, wanted: &[bool]) -> bool {
        rules::vjp_reads(self, tensor, wanted)
    }

    fn batch(&self, inputs: &[&Tensor], mapped: &[bool]) -> Result<Vec<Tensor>> {
        let mut all = map_all(inputs, mapped)?;
        let (count, images) = (all[0].shape()[0], all[0].shape()[1]);
        let is_images =
            |position: usize| position == 0 || (self.epilogue.residual.is_some() && position + 1 == inputs.len());
        if self.role != ConvRole::Weight && (0..inputs.len()).all(|position| is_images(position) || !mapped[position]) {
            for (position, input) in all.iter_mut().enumerate() {
                *input = if is_images(position) { input.flatten(0, 1)? } else { inputs[position].clone() };
            }
            let joined = apply_one(self, &all.iter().collect::<Vec<_>>())?;
            Ok(vec![joined.reshape(joined.meta().shape.splice(0, &[count, images]))?])
        } else if self.epilogue.is_empty() && count > 0 {
            Ok(vec![self.batch_as_groups(&all[0], &all[1])?])
        } else {
            Err(Error::unsupported(self.name, "batching rule"))
        }
    }
}
