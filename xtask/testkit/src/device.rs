//! The device that tests run on.

use std::env::{self, VarError};
use std::sync::LazyLock;

use sinew_ops_core::{Device, Result, Tensor};
use sinew_ops_cpu::cpu;

const VARIABLE: &str = "SINEW_TEST_DEVICE";

/// The CPU, or the first CUDA device if `SINEW_TEST_DEVICE` is `cuda`. If that cannot be had, every test fails.
pub fn device() -> Device {
    static CHOSEN: LazyLock<Result<Device, String>> = LazyLock::new(|| match env::var(VARIABLE).as_deref() {
        Err(VarError::NotPresent) | Ok("cpu") => Ok(cpu()),
        Ok("cuda") => cuda(),
        other => Err(format!("expected cpu or cuda, got {other:?}")),
    });
    *CHOSEN.as_ref().unwrap_or_else(|cause| panic!("{VARIABLE}: {cause}"))
}

#[cfg(feature = "cuda")]
fn cuda() -> Result<Device, String> {
    sinew_ops_cuda::cuda(0).map_err(|error| error.to_string())
}

#[cfg(not(feature = "cuda"))]
fn cuda() -> Result<Device, String> {
    Err("cuda needs the `cuda` feature of sinew-testkit".into())
}

/// `result`, or else the error that its ops left for the next read from the device.
pub fn settled<T>(result: Result<T>) -> Result<T> {
    device().synchronize().and(result)
}

/// Tells where the first element of `x` lies, on any device.
pub fn address(x: &Tensor) -> (usize, usize) {
    let stored = x.stored().unwrap();
    (std::ptr::from_ref(stored.storage.memory()).addr(), stored.layout.offset)
}
