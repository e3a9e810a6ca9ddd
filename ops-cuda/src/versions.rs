//! What a report of a fault should say of the machine.

use std::ffi::CStr;

use cudarc::driver::sys;
use sinew_ops_core::Result;

use crate::compiler::nvrtc;
use crate::driver::Status;
use crate::open::driver_version;
use crate::{Cuda, kernels, nccl};

impl Cuda {
    /// The GPU's model, and the version of the driver and of each library, or why that cannot be loaded. One a line.
    pub fn versions(&self) -> Result<String> {
        let mut model = [0u8; 256];
        // SAFETY: the call writes at most that many bytes.
        unsafe { sys::cuDeviceGetName(model.as_mut_ptr().cast(), 255, self.card) }.check("asking about the GPU")?;
        let model = CStr::from_bytes_until_nul(&model).unwrap_or_default().to_string_lossy();
        let mut lines = vec![format!("{}: {model}, {} multiprocessors", self.name, self.multiprocessors)];
        for (name, version) in [
            ("the driver's CUDA", driver_version()),
            ("NVRTC", nvrtc::version()),
            ("cuBLASLt", kernels::cublas_version()),
            ("cuDNN", kernels::cudnn_version()),
            ("NCCL", nccl::library_version()),
        ] {
            lines.push(match version {
                Ok(version) => format!("{name}: {version}"),
                Err(error) => format!("{name}: {error}"),
            });
        }
        Ok(lines.join("\n"))
    }
}
