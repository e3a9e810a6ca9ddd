//! Checks that descriptors make a convolution which cuDNN documents.

use super::descriptors::{Convolution, FMA_MATH, NCHW, NHWC};
use super::{BAD_PARAM, Library, NOT_SUPPORTED};
use crate::ffi::Handle;
use crate::libraries::array::{Element, Layout};
use crate::libraries::product::Precision;
use crate::status::{Result, refuse, require};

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

fn output_dims(x: &[usize], w: &[usize], convolution: &Convolution) -> Result<Vec<usize>> {
    let Convolution { padding, stride, dilation, groups, .. } = convolution;
    let channels_fit = x[1] == w[1] * groups && w[0].is_multiple_of(*groups);
    require!(channels_fit, BAD_PARAM, "cuDNN: input {x:?} and filter {w:?}, in {groups} groups");
    let mut dims = vec![x[0], w[0]];
    for axis in 0..2 {
        let (room, reach) = (x[axis + 2] + 2 * padding[axis], (w[axis + 2] - 1) * dilation[axis] + 1);
        require!(room >= reach, BAD_PARAM, "cuDNN: filter {w:?} does not fit in input {x:?}");
        dims.push((room - reach) / stride[axis] + 1);
    }
    Ok(dims)
}

impl Library {
    /// The descriptors are in the order of the pass's own calls: the two operands, then the result.
    pub(super) fn problem(&mut self, pass: Pass, descriptors: [Handle; 3], convolution: Handle) -> Result<Problem> {
        let ((Pass::Forward, [x, w, y]) | (Pass::BackwardData, [w, y, x]) | (Pass::BackwardFilter, [x, y, w])) =
            (pass, descriptors);
        let (x, y) = (self.tensors.get(x)?.clone().ok_or(BAD_PARAM)?, self.tensors.get(y)?.clone().ok_or(BAD_PARAM)?);
        let (w, convolution) = (self.filters.get(w)?.clone().ok_or(BAD_PARAM)?, *self.convolutions.get(convolution)?);
        let documented = match (pass, w.format) {
            (Pass::Forward, NCHW) => true,
            (_, NCHW) => y.has_format(NCHW),
            (Pass::Forward, _) => x.has_format(NHWC),
            _ => x.has_format(NHWC) && y.has_format(NHWC) && x.layout.element != Element::F64,
        };
        let (format, [x, w, y]) = (w.format, [x, w, y].map(|tensor| tensor.layout));
        let expected = output_dims(&x.dims, &w.dims, &convolution)?;
        require!(y.dims == expected, BAD_PARAM, "cuDNN: the output is {:?}, not {expected:?}", y.dims);

        let (element, compute) = (x.element, convolution.compute.ok_or(BAD_PARAM)?);
        require!(w.element == element && y.element == element, BAD_PARAM, "cuDNN: the data types differ");
        let precision = match (element, compute) {
            (Element::F64, Element::F64) => Precision::Double,
            (Element::F32, Element::F32) if convolution.math != FMA_MATH => Precision::Tf32,
            (Element::F32 | Element::F16 | Element::BF16, Element::F32) => Precision::Single,
            _ => return Err(refuse(NOT_SUPPORTED, format_args!("cuDNN: {element:?} computed in {compute:?}"))),
        };
        require!(documented, NOT_SUPPORTED, "cuDNN: {pass:?} with filter format {format}, x {x:?} and y {y:?}");
        Ok(Problem { pass, x, w, y, convolution, precision })
    }
}
