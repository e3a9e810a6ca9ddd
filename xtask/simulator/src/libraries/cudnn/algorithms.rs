//! The algorithms on offer. They all compute alike, but the first needs a workspace or is not deterministic.

use super::problem::{Pass, Problem};
use super::{BAD_PARAM, Library, NOT_SUPPORTED, call};
use crate::driver::with_context;
use crate::ffi::{Handle, Out, put_or};
use crate::libraries::array::Element;
use crate::status::{Code, Result, require};

/// `cudnnConvolutionFwdAlgoPerf_t` and its two siblings.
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

impl Pass {
    /// From the best to the worst. Only the first two are supported.
    fn algorithms(self) -> &'static [u32] {
        match self {
            Self::Forward => &[1, 0, 2, 3, 4, 5, 6, 7],
            Self::BackwardData => &[0, 1, 2, 3, 4, 5],
            Self::BackwardFilter => &[0, 1, 2, 3, 4, 5, 6],
        }
    }
}

impl Problem {
    /// The bytes of workspace that an algorithm needs.
    pub(super) fn workspace(&self, algorithm: u32) -> Result<usize> {
        match algorithm {
            0 => Ok(0),
            1 => Ok(1024 + self.w.bytes()),
            _ if self.pass.algorithms().contains(&algorithm) => Err(NOT_SUPPORTED),
            _ => Err(BAD_PARAM),
        }
    }

    /// # Safety
    /// `results` is null or has room for `requested` entries.
    unsafe fn rank(&self, room: usize, requested: i32, returned: Out<i32>, results: *mut Performance) -> Result {
        require!(requested > 0 && !results.is_null(), BAD_PARAM, "cuDNN: no room for algorithms");
        let describe = |(place, &algorithm): (usize, &u32)| {
            let memory = self.workspace(algorithm).ok().filter(|&memory| memory <= room);
            Performance {
                algorithm,
                status: memory.map_or(NOT_SUPPORTED, |_| 0),
                time: memory.map_or(-1.0, |_| 1.0 + place as f32),
                memory: memory.unwrap_or(0),
                deterministic: (self.pass == Pass::Forward || algorithm != 0).into(),
                // Tensor operations for the half types, and the default, which allows TF32, for the others.
                math: matches!(self.x.element, Element::F16 | Element::BF16).into(),
                reserved: [0; 3],
            }
        };
        let mut ranked: Vec<_> = self.pass.algorithms().iter().enumerate().map(describe).collect();
        ranked.sort_by_key(|performance| performance.status);
        ranked.truncate(requested as usize);
        // SAFETY: as the caller promises.
        unsafe { results.copy_from_nonoverlapping(ranked.as_ptr(), ranked.len()) };
        put_or(returned, ranked.len() as i32, BAD_PARAM)
    }
}

impl Library {
    /// A search runs the algorithms and waits for them, which a capture forbids.
    fn begin_search(&mut self, handle: Handle) -> Result<Handle> {
        let stream = self.stream(handle)?;
        let allowed = with_context(|driver, device| {
            driver.stream(stream, device).and_then(|stream| driver.forbid_capture_of(stream, "cuDNN's search"))
        });
        allowed.map(|()| stream).map_err(|_| super::EXECUTION_FAILED)
    }
}

macro_rules! queries {
    ($($pass:ident: $count:ident, $get:ident, $find:ident, $workspace:ident;)*) => {$(
        #[unsafe(no_mangle)]
        extern "C" fn $count(handle: Handle, count: Out<i32>) -> Code {
            call(|library| library.handles.get(handle).and(put_or(count, Pass::$pass.algorithms().len() as i32, BAD_PARAM)))
        }

        #[unsafe(no_mangle)]
        unsafe extern "C" fn $get(
            handle: Handle, a: Handle, b: Handle, convolution: Handle, result: Handle,
            requested: i32, returned: Out<i32>, results: *mut Performance,
        ) -> Code {
            call(|library| {
                library.handles.get(handle)?;
                let problem = library.problem(Pass::$pass, [a, b, result], convolution)?;
                // SAFETY: the caller's array has `requested` entries.
                unsafe { problem.rank(usize::MAX, requested, returned, results) }
            })
        }

        #[unsafe(no_mangle)]
        unsafe extern "C" fn $find(
            handle: Handle, a: Handle, a_data: u64, b: Handle, b_data: u64, convolution: Handle,
            result: Handle, result_data: u64, requested: i32, returned: Out<i32>, results: *mut Performance,
            workspace: u64, room: usize,
        ) -> Code {
            call(|library| {
                let stream = library.begin_search(handle)?;
                let problem = library.problem(Pass::$pass, [a, b, result], convolution)?;
                // SAFETY: the caller's array has `requested` entries.
                unsafe { problem.rank(room, requested, returned, results) }?;
                problem.try_out(stream, [a_data, b_data, result_data], (workspace, room))
            })
        }

        #[unsafe(no_mangle)]
        extern "C" fn $workspace(
            handle: Handle, a: Handle, b: Handle, convolution: Handle, result: Handle, algorithm: u32, size: Out<usize>,
        ) -> Code {
            call(|library| {
                library.handles.get(handle)?;
                put_or(size, library.problem(Pass::$pass, [a, b, result], convolution)?.workspace(algorithm)?, BAD_PARAM)
            })
        }
    )*};
}

queries! {
    Forward: cudnnGetConvolutionForwardAlgorithmMaxCount, cudnnGetConvolutionForwardAlgorithm_v7,
        cudnnFindConvolutionForwardAlgorithmEx, cudnnGetConvolutionForwardWorkspaceSize;
    BackwardData: cudnnGetConvolutionBackwardDataAlgorithmMaxCount, cudnnGetConvolutionBackwardDataAlgorithm_v7,
        cudnnFindConvolutionBackwardDataAlgorithmEx, cudnnGetConvolutionBackwardDataWorkspaceSize;
    BackwardFilter: cudnnGetConvolutionBackwardFilterAlgorithmMaxCount, cudnnGetConvolutionBackwardFilterAlgorithm_v7,
        cudnnFindConvolutionBackwardFilterAlgorithmEx, cudnnGetConvolutionBackwardFilterWorkspaceSize;
}
