//! Descriptors of tensors, filters, convolutions and activations.

use super::{BAD_PARAM, NOT_SUPPORTED, call};
use crate::ffi::{Handle, Out, put_or};
use crate::libraries::array::{Element, Layout, Relu};
use crate::status::{Code, Result, refuse, require};

pub(super) const NCHW: u32 = 0;
pub(super) const NHWC: u32 = 1;
pub(super) const FMA_MATH: u32 = 3;
const MOST_DIMS: usize = 8;

#[derive(Clone)]
pub(super) struct Filter {
    pub(super) layout: Layout,
    pub(super) format: u32,
}

#[derive(Clone, Default)]
pub(super) struct Convolution {
    /// `None` until the descriptor is set.
    pub(super) compute: Option<Element>,
    pub(super) padding: Vec<usize>,
    pub(super) stride: Vec<usize>,
    pub(super) dilation: Vec<usize>,
    /// Whether it is a true convolution, and not a cross-correlation.
    pub(super) flips: bool,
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

fn at_least(least: i32, what: &str, values: &[i32]) -> Result<Vec<usize>> {
    require!(values.iter().all(|&value| value >= least), BAD_PARAM, "cuDNN: {what} {values:?}");
    Ok(values.iter().map(|&value| value as usize).collect())
}

/// # Safety
/// `start` is null or points to `len` numbers.
unsafe fn list<'a>(start: *const i32, len: i32, lengths: std::ops::RangeInclusive<usize>) -> Result<&'a [i32]> {
    require!(!start.is_null() && len >= *lengths.start() as i32, BAD_PARAM, "cuDNN: a list of {len} sizes");
    require!(lengths.contains(&(len as usize)), NOT_SUPPORTED, "cuDNN: a list of {len} sizes");
    // SAFETY: as the caller promises.
    Ok(unsafe { std::slice::from_raw_parts(start, len as usize) })
}

pub(super) fn packed(element: Element, dims: Vec<usize>, format: u32) -> Layout {
    let mut order: Vec<_> = (0..dims.len()).collect();
    order[1..].rotate_left(usize::from(format == NHWC));
    Layout::packed(element, dims, &order)
}

fn formatted(ty: u32, format: u32, dims: &[i32]) -> Result<Layout> {
    require!(format <= NHWC, BAD_PARAM, "cuDNN: format {format}");
    Ok(packed(element(ty)?, at_least(1, "dimensions", dims)?, format))
}

fn strided(ty: u32, dims: &[i32], strides: &[i32]) -> Result<Layout> {
    Ok(Layout {
        element: element(ty)?,
        dims: at_least(1, "dimensions", dims)?,
        strides: at_least(1, "strides", strides)?,
    })
}

fn set_tensor(tensor: Handle, layout: Result<Layout>) -> Code {
    call(|library| {
        let layout = layout?;
        require!(layout.extent() < 1 << 31, NOT_SUPPORTED, "cuDNN: a tensor spans 2^31 elements or more: {layout:?}");
        *library.tensors.get(tensor)? = Some(layout);
        Ok(())
    })
}

#[unsafe(no_mangle)]
extern "C" fn cudnnSetTensor4dDescriptor(tensor: Handle, format: u32, ty: u32, n: i32, c: i32, h: i32, w: i32) -> Code {
    set_tensor(tensor, formatted(ty, format, &[n, c, h, w]))
}

#[unsafe(no_mangle)]
extern "C" fn cudnnSetTensor4dDescriptorEx(
    tensor: Handle,
    ty: u32,
    n: i32,
    c: i32,
    h: i32,
    w: i32,
    n_stride: i32,
    c_stride: i32,
    h_stride: i32,
    w_stride: i32,
) -> Code {
    set_tensor(tensor, strided(ty, &[n, c, h, w], &[n_stride, c_stride, h_stride, w_stride]))
}

#[unsafe(no_mangle)]
unsafe extern "C" fn cudnnSetTensorNdDescriptor(
    tensor: Handle,
    ty: u32,
    rank: i32,
    dims: *const i32,
    strides: *const i32,
) -> Code {
    // SAFETY: the caller's lists have `rank` numbers.
    let [dims, strides] = [dims, strides].map(|start| unsafe { list(start, rank, 2..=MOST_DIMS) });
    set_tensor(tensor, dims.and_then(|dims| strided(ty, dims, strides?)))
}

#[unsafe(no_mangle)]
unsafe extern "C" fn cudnnSetTensorNdDescriptorEx(
    tensor: Handle,
    format: u32,
    ty: u32,
    rank: i32,
    dims: *const i32,
) -> Code {
    // SAFETY: the caller's list has `rank` numbers.
    set_tensor(tensor, unsafe { list(dims, rank, 3..=MOST_DIMS) }.and_then(|dims| formatted(ty, format, dims)))
}

#[unsafe(no_mangle)]
extern "C" fn cudnnSetFilter4dDescriptor(filter: Handle, ty: u32, format: u32, k: i32, c: i32, h: i32, w: i32) -> Code {
    // SAFETY: the list has four numbers.
    unsafe { cudnnSetFilterNdDescriptor(filter, ty, format, 4, [k, c, h, w].as_ptr()) }
}

#[unsafe(no_mangle)]
unsafe extern "C" fn cudnnSetFilterNdDescriptor(
    filter: Handle,
    ty: u32,
    format: u32,
    rank: i32,
    dims: *const i32,
) -> Code {
    call(|library| {
        // SAFETY: the caller's list has `rank` numbers.
        let layout = formatted(ty, format, unsafe { list(dims, rank, 3..=MOST_DIMS) }?)?;
        *library.filters.get(filter)? = Some(Filter { layout, format });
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
    let (padding, stride, dilation) = ([pad_h, pad_w], [stride_h, stride_w], [dilation_h, dilation_w]);
    // SAFETY: each list has two numbers.
    unsafe {
        cudnnSetConvolutionNdDescriptor(
            convolution,
            2,
            padding.as_ptr(),
            stride.as_ptr(),
            dilation.as_ptr(),
            mode,
            compute,
        )
    }
}

#[unsafe(no_mangle)]
unsafe extern "C" fn cudnnSetConvolutionNdDescriptor(
    convolution: Handle,
    rank: i32,
    padding: *const i32,
    stride: *const i32,
    dilation: *const i32,
    mode: u32,
    compute: u32,
) -> Code {
    call(|library| {
        // SAFETY: the caller's lists have `rank` numbers.
        let [padding, stride, dilation] =
            [padding, stride, dilation].map(|start| unsafe { list(start, rank, 0..=MOST_DIMS - 2) });
        let compute = element(compute)?;
        require!(mode <= 1 && compute != Element::BF16, BAD_PARAM, "cuDNN: mode {mode}, computed in {compute:?}");
        let convolution = library.convolutions.get(convolution)?;
        *convolution = Convolution {
            compute: Some(compute),
            padding: at_least(0, "padding", padding?)?,
            stride: at_least(1, "stride", stride?)?,
            dilation: at_least(1, "dilation", dilation?)?,
            flips: mode == 0,
            ..*convolution
        };
        Ok(())
    })
}

#[unsafe(no_mangle)]
extern "C" fn cudnnSetConvolutionGroupCount(convolution: Handle, groups: i32) -> Code {
    call(|library| {
        library.convolutions.get(convolution)?.groups = at_least(1, "group count", &[groups])?[0];
        Ok(())
    })
}

#[unsafe(no_mangle)]
extern "C" fn cudnnSetConvolutionMathType(convolution: Handle, math: u32) -> Code {
    call(|library| {
        require!(math <= FMA_MATH, BAD_PARAM, "cuDNN: math type {math}");
        library.convolutions.get(convolution)?.math = math;
        Ok(())
    })
}

#[unsafe(no_mangle)]
extern "C" fn cudnnSetActivationDescriptor(activation: Handle, mode: u32, propagates_nan: u32, _limit: f64) -> Code {
    const RELU: u32 = 1;
    const IDENTITY: u32 = 5;
    call(|library| {
        require!(propagates_nan <= 1, BAD_PARAM, "cuDNN: NaN option {propagates_nan}");
        require!(
            mode == RELU || mode == IDENTITY,
            NOT_SUPPORTED,
            "cuDNN: activation {mode} cannot follow a convolution"
        );
        *library.activations.get(activation)? = Some((mode == RELU).then_some(Relu { keeps_nan: propagates_nan == 1 }));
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
    activations = None, cudnnCreateActivationDescriptor, cudnnDestroyActivationDescriptor;
    convolutions = Convolution { groups: 1, ..Convolution::default() },
        cudnnCreateConvolutionDescriptor, cudnnDestroyConvolutionDescriptor;
}
