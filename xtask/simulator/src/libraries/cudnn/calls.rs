//! The calls that run a convolution.

use super::problem::{Pass, Problem};
use super::{BAD_PARAM, EXECUTION_FAILED, as_asked, call};
use crate::ffi::Handle;
use crate::libraries::array::{Array, Element};
use crate::libraries::launch;
use crate::settings::SETTINGS;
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
    unsafe fn check_scales(&self, scales: [*const u8; 2]) -> Result {
        let ty = if self.x.element == Element::F64 { Element::F64 } else { Element::F32 };
        // SAFETY: as the caller promises.
        let scales = scales.map(|scale| unsafe { ty.scalar(scale) });
        require!(scales == [Some(1.0), Some(0.0)], BAD_PARAM, "cuDNN: alpha and beta {scales:?} are not simulated");
        Ok(())
    }

    fn run(self, stream: Handle, algorithm: u32, (workspace, room): (u64, usize), addresses: [u64; 3]) -> Result {
        let [a, b, result] = self.arrays(addresses)?;
        as_asked(SETTINGS.cudnn_running)?;
        let needed = self.workspace(algorithm)?;
        let suffices = needed == 0 || room >= needed && workspace != 0 && workspace.is_multiple_of(16);
        require!(
            suffices,
            BAD_PARAM,
            "cuDNN: algorithm {algorithm} needs {needed} aligned bytes, not {room} at {workspace:#x}"
        );
        let launched = launch("cuDNN convolution", stream, (workspace, needed), move |memory, device| {
            let values = self.convolve(&a.read(memory, device)?, &b.read(memory, device)?);
            result.write(memory, device, &values)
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
                // SAFETY: the caller's scales have the type that cuDNN documents.
                unsafe { problem.check_scales([alpha, beta]) }?;
                problem.run(library.stream(handle)?, algorithm, (workspace, room), [a_data, b_data, result_data])
            })
        }
    )*};
}

passes! {
    Forward: cudnnConvolutionForward;
    BackwardData: cudnnConvolutionBackwardData;
    BackwardFilter: cudnnConvolutionBackwardFilter;
}
