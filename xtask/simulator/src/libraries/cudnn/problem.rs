//! Checks that descriptors make a convolution which cuDNN documents.

use super::descriptors::{Convolution, FMA_MATH, Filter, NCHW, NHWC, packed};
use super::{BAD_PARAM, Library, NOT_SUPPORTED};
use crate::ffi::Handle;
use crate::libraries::array::{Element, Layout};
use crate::libraries::product::Precision;
use crate::status::{Result, require};

#[derive(Clone, Copy, PartialEq, Debug)]
pub(super) enum Pass {
    Forward,
    BackwardData,
    BackwardFilter,
}

pub(super) struct Problem {
    pub(super) pass: Pass,
    pub(super) x: Layout,
    pub(super) w: Layout,
    pub(super) y: Layout,
    pub(super) convolution: Convolution,
    pub(super) precision: Precision,
}

impl Problem {
    /// The two operands and the result.
    pub(super) fn layouts(&self) -> [&Layout; 3] {
        match self.pass {
            Pass::Forward => [&self.x, &self.w, &self.y],
            Pass::BackwardData => [&self.w, &self.y, &self.x],
            Pass::BackwardFilter => [&self.x, &self.y, &self.w],
        }
    }
}

/// Whether each image of a batch is packed in this format.
fn has_format(layout: &Layout, format: u32) -> bool {
    let packed = packed(layout.element, layout.dims.clone(), format);
    (1..layout.dims.len()).all(|axis| layout.dims[axis] == 1 || layout.strides[axis] == packed.strides[axis])
}

fn output_dims(x: &[usize], w: &[usize], convolution: &Convolution) -> Result<Vec<usize>> {
    let Convolution { padding, stride, dilation, groups, .. } = convolution;
    let ranks_fit = x.len() == w.len() && x.len() == padding.len() + 2 && x.len() >= 4;
    require!(ranks_fit, BAD_PARAM, "cuDNN: input {x:?} and filter {w:?}, with padding {padding:?}");
    require!(x.len() <= 5, NOT_SUPPORTED, "cuDNN: a convolution of more than three dimensions");
    let channels_fit = x[1] == w[1] * groups && w[0].is_multiple_of(*groups);
    require!(channels_fit, BAD_PARAM, "cuDNN: input {x:?} and filter {w:?}, in {groups} groups");
    let mut dims = vec![x[0], w[0]];
    for axis in 0..padding.len() {
        let (room, reach) = (x[axis + 2] + 2 * padding[axis], (w[axis + 2] - 1) * dilation[axis] + 1);
        require!(room >= reach, BAD_PARAM, "cuDNN: filter {w:?} does not fit in input {x:?}");
        dims.push((room - reach) / stride[axis] + 1);
    }
    Ok(dims)
}

impl Library {
    pub(super) fn tensor(&mut self, tensor: Handle) -> Result<Layout> {
        self.tensors.get(tensor)?.clone().ok_or(BAD_PARAM)
    }

    pub(super) fn output_dims(&mut self, x: Handle, w: Handle, convolution: Handle) -> Result<Vec<usize>> {
        let (x, w) = (self.tensor(x)?, self.filters.get(w)?.clone().ok_or(BAD_PARAM)?);
        output_dims(&x.dims, &w.layout.dims, self.convolutions.get(convolution)?)
    }

    /// The descriptors are in the order of the pass's own calls: the two operands, then the result.
    pub(super) fn problem(&mut self, pass: Pass, descriptors: [Handle; 3], convolution: Handle) -> Result<Problem> {
        let ((Pass::Forward, [x, w, y]) | (Pass::BackwardData, [w, y, x]) | (Pass::BackwardFilter, [x, y, w])) =
            (pass, descriptors);
        let (x, y, convolution) = (self.tensor(x)?, self.tensor(y)?, self.convolutions.get(convolution)?.clone());
        let Filter { layout: w, format } = self.filters.get(w)?.clone().ok_or(BAD_PARAM)?;
        let expected = output_dims(&x.dims, &w.dims, &convolution)?;
        require!(y.dims == expected, BAD_PARAM, "cuDNN: the output is {:?}, not {expected:?}", y.dims);

        let (element, compute) = (x.element, convolution.compute.ok_or(BAD_PARAM)?);
        require!(w.element == element && y.element == element, BAD_PARAM, "cuDNN: the data types differ");
        let precision = match (element, compute) {
            (Element::F64, Element::F64) => Some(Precision::Double),
            (Element::F32, Element::F32) if convolution.math != FMA_MATH => Some(Precision::Tf32),
            (Element::F32 | Element::F16 | Element::BF16, Element::F32) => Some(Precision::Single),
            _ => None,
        };
        require!(precision.is_some(), NOT_SUPPORTED, "cuDNN: {element:?} computed in {compute:?}");

        let documented = match (pass, format) {
            (Pass::Forward, NCHW) => true,
            (_, NCHW) => has_format(&y, NCHW),
            (Pass::Forward, _) => has_format(&x, NHWC) && (has_format(&y, NHWC) || has_format(&y, NCHW)),
            _ => has_format(&x, NHWC) && has_format(&y, NHWC) && element != Element::F64,
        };
        require!(documented, NOT_SUPPORTED, "cuDNN: {pass:?} with filter format {format}, x {x:?} and y {y:?}");
        let problem = Problem { pass, x, w, y, convolution, precision: precision.ok_or(NOT_SUPPORTED)? };
        require!(!problem.layouts()[2].overlaps_itself(), BAD_PARAM, "cuDNN: the result's elements overlap");
        Ok(problem)
    }
}
