//! cuDNN's descriptors and choice of algorithm for a convolution, kept for the next one like it.
//!
//! Nothing is timed and no algorithm adds atomically, so the bits are the same in every run. Winograd's and Fourier's
//! transforms are left out too, since they spread a NaN to results that never met it.

mod api;
mod status;

use std::ffi::c_void;
use std::ptr;

use cudarc::cudnn::sys::cudnnConvolutionFwdAlgo_t::{self as Forward, *};
use cudarc::cudnn::sys::{self, cudnnDataType_t as Data, cudnnHandle_t, cudnnMathType_t as Math};
use sinew_ops_core::internal::primitives::{Conv, ConvRole};
use sinew_ops_core::{DType, Result, Tensor};

use self::status::Code;
use super::format::Format;
use crate::driver::{Handle, Owned, Status, Version, written};
use crate::kernels::Gpu;
use crate::kernels::plans::{Plans, workspace};
use crate::library::Component;

const OLDEST: Version = Version(9, 0);
/// An algorithm that needs more is not used.
const MOST_WORKSPACE_BYTES: usize = 1 << 30;
const PLANNING: &str = "planning a convolution";

/// Each gradient has one deterministic algorithm without a transform.
const OF_IMAGE: sys::cudnnConvolutionBwdDataAlgo_t =
    sys::cudnnConvolutionBwdDataAlgo_t::CUDNN_CONVOLUTION_BWD_DATA_ALGO_1;
const OF_WEIGHT: sys::cudnnConvolutionBwdFilterAlgo_t =
    sys::cudnnConvolutionBwdFilterAlgo_t::CUDNN_CONVOLUTION_BWD_FILTER_ALGO_1;
const OF_OUTPUT: [Forward; 2] =
    [CUDNN_CONVOLUTION_FWD_ALGO_IMPLICIT_PRECOMP_GEMM, CUDNN_CONVOLUTION_FWD_ALGO_IMPLICIT_GEMM];

#[derive(Clone, PartialEq, Eq, Hash)]
pub(super) struct Problem {
    role: ConvRole,
    dtype: DType,
    tf32: bool,
    format: Format,
    /// Of the image, the weight and the output.
    shapes: [[i32; 4]; 3],
    /// The padding, the stride and the dilation.
    steps: [[i32; 2]; 3],
    groups: i32,
}

impl Problem {
    pub(super) fn new(op: &Conv, dtype: DType, tf32: bool, format: Format, shapes: [[i32; 4]; 3]) -> Self {
        let geometry = &op.geometry;
        let steps = [geometry.padding, geometry.stride, geometry.dilation].map(|pair| pair.map(|step| step as i32));
        Self { role: op.role, dtype, tf32, format, shapes, steps, groups: geometry.groups as i32 }
    }
}

/// One card's use of the library, which is loaded at the first convolution.
#[derive(Default)]
pub(crate) struct Convolutions(Plans<cudnnHandle_t, Problem, Plan>);

struct Plan {
    image: Owned<sys::cudnnTensorStruct, Code>,
    weight: Owned<sys::cudnnFilterStruct, Code>,
    output: Owned<sys::cudnnTensorStruct, Code>,
    steps: Owned<sys::cudnnConvolutionStruct, Code>,
    forward: Forward,
    workspace_bytes: usize,
}

impl Convolutions {
    /// Whether the library has an algorithm for `problem`.
    pub(super) fn serves(&self, gpu: Gpu, problem: &Problem) -> Result<bool> {
        self.with_plan(gpu, problem, |_, _| Ok(true))
    }

    /// Computes the part that the problem's role names, or returns `false` if the library cannot after all.
    ///
    /// # Safety
    /// `problem` describes the image, the weight and the output, and that part may be written.
    pub(super) unsafe fn run(&self, gpu: Gpu, problem: &Problem, parts: [&Tensor; 3]) -> Result<bool> {
        self.with_plan(gpu, problem, |handle, plan| {
            let (bytes, steps) = (plan.workspace_bytes, plan.steps.get());
            let Some(workspace) = workspace(gpu, bytes)? else { return Ok(false) };
            let pointer = |x| gpu.address(x).map(|address| address as *mut c_void);
            let (x, w, y, room) = (pointer(parts[0])?, pointer(parts[1])?, pointer(parts[2])?, pointer(&workspace)?);
            let (image, weight, output) = (plan.image.get(), plan.weight.get(), plan.output.get());
            let [one, zero]: [*const c_void; 2] = match problem.dtype {
                DType::F64 => [&1f64, &0f64].map(|scale: &'static f64| ptr::from_ref(scale).cast()),
                _ => [&1f32, &0f32].map(|scale: &'static f32| ptr::from_ref(scale).cast()),
            };
            // SAFETY: the plan is for this problem, the scales have its type, and the caller vouches for the tensors.
            let status = unsafe {
                api::cudnnSetStream(handle, gpu.launch_stream()?.cast()).check("convolving")?;
                match problem.role {
                    ConvRole::Output => api::cudnnConvolutionForward(
                        handle,
                        one,
                        image,
                        x,
                        weight,
                        w,
                        steps,
                        plan.forward,
                        room,
                        bytes,
                        zero,
                        output,
                        y,
                    ),
                    ConvRole::Image => api::cudnnConvolutionBackwardData(
                        handle, one, weight, w, output, y, steps, OF_IMAGE, room, bytes, zero, image, x,
                    ),
                    ConvRole::Weight => api::cudnnConvolutionBackwardFilter(
                        handle, one, image, x, output, y, steps, OF_WEIGHT, room, bytes, zero, weight, w,
                    ),
                }
            };
            // Before the next call, which may replace the library's last error.
            let supported = status.supported("convolving");
            // A stream that records a graph doesn't last, so the handle must not keep it.
            // SAFETY: the main stream lives as long as the process.
            unsafe { api::cudnnSetStream(handle, gpu.enter()?.cast()) }.check("convolving")?;
            supported
        })
    }

    fn with_plan(
        &self,
        gpu: Gpu,
        problem: &Problem,
        work: impl FnOnce(cudnnHandle_t, &Plan) -> Result<bool>,
    ) -> Result<bool> {
        self.0.with(gpu, problem, open, |handle| Plan::described(problem)?.with_algorithm(handle, problem.role), work)
    }
}

pub(crate) fn version() -> Result<Version> {
    api::load()?;
    // The library ends the process at the first call that needs a part which it cannot load.
    for part in ["graph", "ops", "cnn"] {
        Component::CudnnPart(part).load()?;
    }
    // SAFETY: the call takes nothing.
    let number = unsafe { api::cudnnGetVersion() } as u32;
    // Before version 9, the major version counted in thousands.
    let major = if number < 10_000 { 1000 } else { 10_000 };
    Version(number / major, number % major / 100).at_least(OLDEST, "cuDNN")
}

fn open() -> Result<cudnnHandle_t> {
    version()?;
    // SAFETY: the call writes the handle.
    unsafe { written("starting", |to| api::cudnnCreate(to)) }
}

impl Plan {
    fn described(problem: &Problem) -> Result<Self> {
        let (data, compute, math) = match problem.dtype {
            DType::F64 => (Data::CUDNN_DATA_DOUBLE, Data::CUDNN_DATA_DOUBLE, Math::CUDNN_DEFAULT_MATH),
            DType::F16 => (Data::CUDNN_DATA_HALF, Data::CUDNN_DATA_FLOAT, Math::CUDNN_TENSOR_OP_MATH),
            DType::BF16 => (Data::CUDNN_DATA_BFLOAT16, Data::CUDNN_DATA_FLOAT, Math::CUDNN_TENSOR_OP_MATH),
            // The default lets `f32` use TF32.
            _ if problem.tf32 => (Data::CUDNN_DATA_FLOAT, Data::CUDNN_DATA_FLOAT, Math::CUDNN_DEFAULT_MATH),
            _ => (Data::CUDNN_DATA_FLOAT, Data::CUDNN_DATA_FLOAT, Math::CUDNN_FMA_MATH),
        };
        let format = match problem.format {
            Format::ChannelsFirst => sys::cudnnTensorFormat_t::CUDNN_TENSOR_NCHW,
            Format::ChannelsLast => sys::cudnnTensorFormat_t::CUDNN_TENSOR_NHWC,
        };
        let ([image, [k, c, r, s], output], [[pad_y, pad_x], [u, v], [gap_y, gap_x]]) = (problem.shapes, problem.steps);
        // SAFETY: each descriptor is written by the call that makes it, and is paired with the one that destroys it.
        unsafe {
            let tensor = |[n, c, h, w]: [i32; 4]| {
                let made = written(PLANNING, |to| api::cudnnCreateTensorDescriptor(to))?;
                let tensor = Owned(Handle(made), api::cudnnDestroyTensorDescriptor);
                api::cudnnSetTensor4dDescriptor(made, format, data, n, c, h, w).check(PLANNING).map(|()| tensor)
            };
            let made = written(PLANNING, |to| api::cudnnCreateFilterDescriptor(to))?;
            let weight = Owned(Handle(made), api::cudnnDestroyFilterDescriptor);
            api::cudnnSetFilter4dDescriptor(made, data, format, k, c, r, s).check(PLANNING)?;
            let made = written(PLANNING, |to| api::cudnnCreateConvolutionDescriptor(to))?;
            let steps = Owned(Handle(made), api::cudnnDestroyConvolutionDescriptor);
            let mode = sys::cudnnConvolutionMode_t::CUDNN_CROSS_CORRELATION;
            api::cudnnSetConvolution2dDescriptor(made, pad_y, pad_x, u, v, gap_y, gap_x, mode, compute)
                .check(PLANNING)?;
            api::cudnnSetConvolutionGroupCount(made, problem.groups).check(PLANNING)?;
            api::cudnnSetConvolutionMathType(made, math).check(PLANNING)?;
            let (image, output) = (tensor(image)?, tensor(output)?);
            Ok(Self { image, weight, output, steps, forward: OF_OUTPUT[0], workspace_bytes: 0 })
        }
    }

    /// Asking for an algorithm's workspace also tells whether it supports the problem.
    fn with_algorithm(mut self, handle: cudnnHandle_t, role: ConvRole) -> Result<Option<Self>> {
        let (x, w, y, steps) = (self.image.get(), self.weight.get(), self.output.get(), self.steps.get());
        let bytes = &mut self.workspace_bytes;
        // SAFETY: the descriptors are set, and there is room for the results asked for, for which zeros are valid.
        let status = unsafe {
            match role {
                ConvRole::Image => {
                    api::cudnnGetConvolutionBackwardDataWorkspaceSize(handle, w, y, steps, x, OF_IMAGE, bytes)
                }
                ConvRole::Weight => {
                    api::cudnnGetConvolutionBackwardFilterWorkspaceSize(handle, x, y, steps, w, OF_WEIGHT, bytes)
                }
                ConvRole::Output => {
                    let (mut ranked, mut found) = ([std::mem::zeroed(); 8], 0);
                    let rank = api::cudnnGetConvolutionForwardAlgorithm_v7;
                    rank(handle, x, w, steps, y, 8, &mut found, ranked.as_mut_ptr()).supported(PLANNING)?;
                    let usable = ranked.iter().take(found as usize).filter(|it| it.status == Code::SUCCESS);
                    for forward in usable.map(|it| it.algorithm).filter(|it| OF_OUTPUT.contains(it)).chain(OF_OUTPUT) {
                        let status =
                            api::cudnnGetConvolutionForwardWorkspaceSize(handle, x, w, steps, y, forward, bytes);
                        if status.supported(PLANNING)? && *bytes <= MOST_WORKSPACE_BYTES {
                            return Ok(Some(Self { forward, ..self }));
                        }
                    }
                    return Ok(None);
                }
            }
        };
        let is_usable = status.supported(PLANNING)? && *bytes <= MOST_WORKSPACE_BYTES;
        Ok(is_usable.then_some(self))
    }
}
