//! The calls that run a convolution.

use super::problem::{Pass, Problem};
use super::{BAD_PARAM, EXECUTION_FAILED, NOT_SUPPORTED, call};
use crate::ffi::{Handle, Out, put_or};
use crate::libraries::array::{Array, Element, Epilogue, Layout};
use crate::libraries::launch;
use crate::status::{Code, Result, require};

impl Problem {
    /// The two operands and the result, at these addresses.
    fn arrays(&self, addresses: [u64; 3]) -> Result<[Array; 3]> {
        let arrays = [0, 1, 2].map(|index| Array { address: addresses[index], layout: self.layouts()[index].clone() });
        require!(
            arrays.iter().all(Array::is_aligned),
            BAD_PARAM,
            "cuDNN: a null or misaligned pointer among {addresses:x?}"
        );
        require!(
            !arrays[..2].iter().any(|operand| operand.overlaps(&arrays[2])),
            BAD_PARAM,
            "cuDNN: the result overlaps an operand"
        );
        Ok(arrays)
    }

    /// # Safety
    /// Each scale is null, or points to a `double` if the data is `double` and to a `float` otherwise.
    unsafe fn blend(&self, scales: [*const u8; 2], result: Array) -> Result<Epilogue> {
        let ty = if self.x.element == Element::F64 { Element::F64 } else { Element::F32 };
        // SAFETY: as the caller promises.
        let [alpha, beta] = scales.map(|scale| unsafe { ty.scalar(scale) }.ok_or(BAD_PARAM));
        Ok(Epilogue { alpha: alpha?, beta: beta?, addend: result.clone(), bias: None, relu: None, result })
    }

    fn run(
        self,
        stream: Handle,
        algorithm: u32,
        (workspace, room): (u64, usize),
        operands: [Array; 2],
        epilogue: Epilogue,
    ) -> Result {
        let needed = self.workspace(algorithm)?;
        let suffices = needed == 0 || room >= needed && workspace != 0 && workspace.is_multiple_of(16);
        require!(
            suffices,
            BAD_PARAM,
            "cuDNN: algorithm {algorithm} needs {needed} aligned bytes, not {room} at {workspace:#x}"
        );
        let launched = launch("cuDNN convolution", stream, (workspace, needed), move |memory, device| {
            let values = self.convolve(&operands[0].read(memory, device)?, &operands[1].read(memory, device)?);
            epilogue.finish(memory, device, values)
        });
        launched.map_err(|_| EXECUTION_FAILED)
    }

    /// What a search does to memory: it reads the operands, and leaves the result undefined.
    pub(super) fn try_out(&self, stream: Handle, addresses: [u64; 3], (workspace, room): (u64, usize)) -> Result {
        let [a, b, result] = self.arrays(addresses)?;
        let used = self.workspace(1)?.min(room);
        let launched = launch("cuDNN search", stream, (workspace, used), move |memory, device| {
            a.read(memory, device).and(b.read(memory, device)).and(result.write(memory, device, &[]))
        });
        launched.map_err(|_| EXECUTION_FAILED)
    }
}

macro_rules! passes {
    ($($pass:ident: $name:ident;)*) => {$(
        #[unsafe(no_mangle)]
        unsafe extern "C" fn $name(
            handle: Handle, alpha: *const u8, a: Handle, a_data: u64, b: Handle, b_data: u64, convolution: Handle,
            algorithm: u32, workspace: u64, room: usize, beta: *const u8, result: Handle, result_data: u64,
        ) -> Code {
            call(|library| {
                let problem = library.problem(Pass::$pass, [a, b, result], convolution)?;
                let [a, b, result] = problem.arrays([a_data, b_data, result_data])?;
                // SAFETY: the caller's scales have the type that cuDNN documents.
                let epilogue = unsafe { problem.blend([alpha, beta], result) }?;
                problem.run(library.stream(handle)?, algorithm, (workspace, room), [a, b], epilogue)
            })
        }
    )*};
}

passes! {
    Forward: cudnnConvolutionForward;
    BackwardData: cudnnConvolutionBackwardData;
    BackwardFilter: cudnnConvolutionBackwardFilter;
}

#[unsafe(no_mangle)]
unsafe extern "C" fn cudnnConvolutionBiasActivationForward(
    handle: Handle,
    alpha: *const u8,
    x: Handle,
    x_data: u64,
    w: Handle,
    w_data: u64,
    convolution: Handle,
    algorithm: u32,
    workspace: u64,
    room: usize,
    beta: *const u8,
    z: Handle,
    z_data: u64,
    bias: Handle,
    bias_data: u64,
    activation: Handle,
    y: Handle,
    y_data: u64,
) -> Code {
    const IMPLICIT_PRECOMP_GEMM: u32 = 1;
    call(|library| {
        let problem = library.problem(Pass::Forward, [x, w, y], convolution)?;
        let [x, w, y] = problem.arrays([x_data, w_data, y_data])?;
        let relu = library.activations.get(activation)?.ok_or(BAD_PARAM)?;
        require!(
            relu.is_some() || algorithm == IMPLICIT_PRECOMP_GEMM,
            NOT_SUPPORTED,
            "cuDNN: the identity needs algorithm 1"
        );

        let (bias, z) = (library.tensor(bias)?, Array { address: z_data, layout: library.tensor(z)? });
        let along_channels = |value, other| {
            (0..y.layout.dims.len()).map(|axis| if axis == 1 { value } else { other }).collect::<Vec<_>>()
        };
        let bias_fits = bias.dims == along_channels(y.layout.dims[1], 1)
            && bias.strides[1] == 1
            && bias.element == y.layout.element;
        require!(
            bias_fits && z.layout == y.layout,
            NOT_SUPPORTED,
            "cuDNN: bias {bias:?} and z {:?} for y {:?}",
            z.layout,
            y.layout
        );
        let bias = Array { address: bias_data, layout: Layout { strides: along_channels(1, 0), ..y.layout.clone() } };
        require!(bias.is_aligned() && z.is_aligned(), BAD_PARAM, "cuDNN: the bias or z is null or misaligned");

        // SAFETY: the caller's scales have the type that cuDNN documents.
        let epilogue = Epilogue { addend: z, bias: Some(bias), relu, ..unsafe { problem.blend([alpha, beta], y) }? };
        problem.run(library.stream(handle)?, algorithm, (workspace, room), [x, w], epilogue)
    })
}

#[unsafe(no_mangle)]
extern "C" fn cudnnGetConvolution2dForwardOutputDim(
    convolution: Handle,
    x: Handle,
    filter: Handle,
    n: Out<i32>,
    c: Out<i32>,
    h: Out<i32>,
    w: Out<i32>,
) -> Code {
    call(|library| {
        let dims = library.output_dims(x, filter, convolution)?;
        [n, c, h, w].into_iter().zip(dims).try_for_each(|(out, dim)| put_or(out, dim as i32, BAD_PARAM))
    })
}
