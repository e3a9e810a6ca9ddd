//! The algorithms on offer. They all compute alike, but number 1 needs a workspace.

use super::problem::{Pass, Problem};
use super::{BAD_PARAM, NOT_SUPPORTED, as_asked, call};
use crate::ffi::{Handle, Out, put_or};
use crate::libraries::array::Element;
use crate::settings::SETTINGS;
use crate::status::{Code, Result, refuse, require};

/// `cudnnConvolutionFwdAlgoPerf_t`.
#[repr(C)]
struct Performance {
    algorithm: u32,
    status: Code,
    time: f32,
    memory: usize,
    deterministic: u32,
    math: u32,
    reserved: [i32; 3],
}

/// From the best to the worst.
const FORWARD_ALGORITHMS: [u32; 8] = [1, 0, 2, 3, 4, 5, 6, 7];

impl Problem {
    /// The bytes of workspace that an algorithm needs.
    pub(super) fn workspace(&self, algorithm: u32) -> Result<usize> {
        match (self.pass, algorithm) {
            (Pass::Forward, 0) => Ok(SETTINGS.cudnn_workspace),
            (_, 1) => Ok(SETTINGS.cudnn_workspace + 1024 + self.w.bytes()),
            (pass, _) => {
                Err(refuse(NOT_SUPPORTED, format_args!("cuDNN: {pass:?} algorithm {algorithm} is not simulated")))
            }
        }
    }
}

#[unsafe(no_mangle)]
unsafe extern "C" fn cudnnGetConvolutionForwardAlgorithm_v7(
    handle: Handle,
    x: Handle,
    w: Handle,
    convolution: Handle,
    y: Handle,
    requested: i32,
    returned: Out<i32>,
    results: *mut Performance,
) -> Code {
    call(|library| {
        library.handles.get(handle)?;
        let problem = library.problem(Pass::Forward, [x, w, y], convolution)?;
        require!(requested > 0 && !results.is_null(), BAD_PARAM, "cuDNN: no room for algorithms");
        let count = FORWARD_ALGORITHMS.len().min(requested as usize);
        for (place, &algorithm) in FORWARD_ALGORITHMS[..count].iter().enumerate() {
            let (status, time, memory) = match algorithm {
                0 | 1 => (0, 1.0 + place as f32, problem.workspace(algorithm)?),
                _ => (NOT_SUPPORTED, -1.0, 0),
            };
            // Tensor operations for the half types, and the default, which allows TF32, for the others.
            let math = matches!(problem.x.element, Element::F16 | Element::BF16).into();
            let performance = Performance { algorithm, status, time, memory, deterministic: 1, math, reserved: [0; 3] };
            // SAFETY: the caller's array has `requested` entries.
            unsafe { results.add(place).write(performance) };
        }
        put_or(returned, count as i32, BAD_PARAM)
    })
}

macro_rules! workspace_sizes {
    ($($pass:ident: $name:ident;)*) => {$(
        #[unsafe(no_mangle)]
        extern "C" fn $name(
            handle: Handle, a: Handle, b: Handle, convolution: Handle, result: Handle, algorithm: u32, size: Out<usize>,
        ) -> Code {
            call(|library| {
                library.handles.get(handle)?;
                let problem = library.problem(Pass::$pass, [a, b, result], convolution)?;
                as_asked(SETTINGS.cudnn_planning)?;
                put_or(size, problem.workspace(algorithm)?, BAD_PARAM)
            })
        }
    )*};
}

workspace_sizes! {
    Forward: cudnnGetConvolutionForwardWorkspaceSize;
    BackwardData: cudnnGetConvolutionBackwardDataWorkspaceSize;
    BackwardFilter: cudnnGetConvolutionBackwardFilterWorkspaceSize;
}
