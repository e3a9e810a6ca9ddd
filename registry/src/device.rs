//! Devices by name.

use sinew_ops_core::Device;
#[cfg(feature = "cuda")]
use sinew_ops_cuda::cuda;

use crate::{Error, Result};

/// The device called `cpu`, `cuda` or `cuda:N`. It is an error if this build or this machine lacks it.
///
/// ```
/// assert_eq!(sinew_registry::device("cpu")?.to_string(), "cpu");
/// # Ok::<(), sinew_registry::Error>(())
/// ```
pub fn device(name: &str) -> Result<Device> {
    match name.split_once(':').unwrap_or((name, "0")) {
        _ if name == "cpu" => Ok(sinew_ops_cpu::cpu()),
        ("cuda", index) if index.parse::<usize>().is_ok() => cuda(index.parse().map_err(Error::invalid)?),
        _ => Err(Error::argument("device", "name", "cpu, cuda or cuda:N", name)),
    }
}

#[cfg(not(feature = "cuda"))]
fn cuda(index: usize) -> Result<Device> {
    Err(Error::invalid(format_args!("cannot open cuda:{index}: sinew-registry was built without its `cuda` feature")))
}
