//! Descriptors of tensors, filters and convolutions.

use super::{BAD_PARAM, NOT_SUPPORTED, call};
use crate::ffi::{Handle, Out, put_or};
use crate::libraries::array::{Element, Layout};
use crate::status::{Code, Result, refuse, require};

pub(super) const NCHW: u32 = 0;
pub(super) const NHWC: u32 = 1;
const DEFAULT_MATH: u32 = 0;
const TENSOR_OP_MATH: u32 = 1;
pub(super) const FMA_MATH: u32 = 3;

/// A tensor or a filter. It has four dimensions, and is packed.
#[derive(Clone)]
pub(super) struct Tensor {
    pub(super) layout: Layout,
    pub(super) format: u32,
}

#[derive(Clone, Copy, Default)]
pub(super) struct Convolution {
    /// `None` until the descriptor is set.
    pub(super) compute: Option<Element>,
    pub(super) padding: [usize; 2],
    pub(super) stride: [usize; 2],
    pub(super) dilation: [usize; 2],
    pub(super) groups: usize,
    pub(super) math: u32,
}

/// From a `cudnnDataType_t`.
fn element(ty: u32) -> Result<Element> {
    Ok(match ty {
        0 => Element::F32,
        1 => Element::F64,
        2 => Element::F16,
        9 => Element::BF16,
        _ => return Err(refuse(BAD_PARAM, format_args!("cuDNN: data type {ty} is not simulated"))),
    })
}

fn at_least<const N: usize>(least: i32, what: &str, values: [i32; N]) -> Result<[usize; N]> {
    require!(values.iter().all(|&value| value >= least), BAD_PARAM, "cuDNN: {what} {values:?}");
    Ok(values.map(|value| value as usize))
}

impl Tensor {
    fn new(ty: u32, format: u32, dims: [i32; 4]) -> Result<Self> {
        require!(format <= NHWC, BAD_PARAM, "cuDNN: format {format} is not simulated");
        let dims @ [_, c, h, w] = at_least(1, "dimensions", dims)?;
        let len = dims.into_iter().fold(1, usize::saturating_mul);
        require!(len < 1 << 31, NOT_SUPPORTED, "cuDNN: {dims:?} has 2^31 elements or more");
        let strides = if format == NCHW { [c * h * w, h * w, w, 1] } else { [c * h * w, 1, w * c, c] };
        Ok(Self { layout: Layout { element: element(ty)?, dims: dims.into(), strides: strides.into() }, format })
    }

    /// With one channel or one pixel, the two formats are the same.
    pub(super) fn has_format(&self, format: u32) -> bool {
        let dims = &self.layout.dims;
        self.format == format || dims[1] == 1 || dims[2] * dims[3] == 1
    }
}

#[unsafe(no_mangle)]
extern "C" fn cudnnSetTensor4dDescriptor(tensor: Handle, format: u32, ty: u32, n: i32, c: i32, h: i32, w: i32) -> Code {
    call(|library| {
        *library.tensors.get(tensor)? = Some(Tensor::new(ty, format, [n, c, h, w])?);
        Ok(())
    })
}

#[unsafe(no_mangle)]
extern "C" fn cudnnSetFilter4dDescriptor(filter: Handle, ty: u32, format: u32, k: i32, c: i32, h: i32, w: i32) -> Code {
    call(|library| {
        *library.filters.get(filter)? = Some(Tensor::new(ty, format, [k, c, h, w])?);
        Ok(())
    })
}

#[unsafe(no_mangle)]
extern "C" fn cudnnSetConvolution2dDescriptor(
    convolution: Handle,
    pad_h: i32,
    pad_w: i32,
    stride_h: i32,
    stride_w: i32,
    dilation_h: i32,
    dilation_w: i32,
    mode: u32,
    compute: u32,
) -> Code {
    const CROSS_CORRELATION: u32 = 1;
    call(|library| {
        require!(mode == CROSS_CORRELATION, BAD_PARAM, "cuDNN: convolution mode {mode} is not simulated");
        let compute = element(compute)?;
        require!(compute != Element::BF16, BAD_PARAM, "cuDNN: nothing is computed in {compute:?}");
        let convolution = library.convolutions.get(convolution)?;
        *convolution = Convolution {
            compute: Some(compute),
            padding: at_least(0, "padding", [pad_h, pad_w])?,
            stride: at_least(1, "stride", [stride_h, stride_w])?,
            dilation: at_least(1, "dilation", [dilation_h, dilation_w])?,
            ..*convolution
        };
        Ok(())
    })
}

#[unsafe(no_mangle)]
extern "C" fn cudnnSetConvolutionGroupCount(convolution: Handle, groups: i32) -> Code {
    call(|library| {
        library.convolutions.get(convolution)?.groups = at_least(1, "group count", [groups])?[0];
        Ok(())
    })
}

#[unsafe(no_mangle)]
extern "C" fn cudnnSetConvolutionMathType(convolution: Handle, math: u32) -> Code {
    call(|library| {
        require!(
            [DEFAULT_MATH, TENSOR_OP_MATH, FMA_MATH].contains(&math),
            BAD_PARAM,
            "cuDNN: math type {math} is not simulated"
        );
        library.convolutions.get(convolution)?.math = math;
        Ok(())
    })
}

macro_rules! create_and_destroy {
    ($($table:ident = $fresh:expr, $create:ident, $destroy:ident;)*) => {$(
        #[unsafe(no_mangle)]
        extern "C" fn $create(descriptor: Out<Handle>) -> Code {
            call(|library| put_or(descriptor, library.$table.add($fresh), BAD_PARAM))
        }

        #[unsafe(no_mangle)]
        extern "C" fn $destroy(descriptor: Handle) -> Code {
            call(|library| if descriptor == 0 { Ok(()) } else { library.$table.remove(descriptor).map(drop) })
        }
    )*};
}

create_and_destroy! {
    tensors = None, cudnnCreateTensorDescriptor, cudnnDestroyTensorDescriptor;
    filters = None, cudnnCreateFilterDescriptor, cudnnDestroyFilterDescriptor;
    convolutions = Convolution { groups: 1, ..Convolution::default() },
        cudnnCreateConvolutionDescriptor, cudnnDestroyConvolutionDescriptor;
}
