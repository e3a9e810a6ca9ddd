//! The simulated machine, as the environment describes it.

use std::sync::LazyLock;

use crate::status::Code;

pub(crate) struct Settings {
    pub(crate) devices: usize,
    /// Bytes on each device.
    pub(crate) memory: usize,
    pub(crate) driver_version: i32,
    pub(crate) cudnn_version: usize,
    /// Whether the devices have stream-ordered pools.
    pub(crate) pools: bool,
    /// Whether host memory can be pinned.
    pub(crate) pinning: bool,
    /// How many algorithms cuBLASLt offers.
    pub(crate) cublas_algorithms: usize,
    /// How many of them, from the first, it refuses when they are called.
    pub(crate) cublas_refusals: usize,
    /// By how many percent its products are wrong.
    pub(crate) cublas_error: usize,
    /// What cuDNN answers when it is asked for a workspace's size.
    pub(crate) cudnn_planning: Code,
    /// What it answers when it is asked to convolve.
    pub(crate) cudnn_running: Code,
    /// The bytes that it adds to every workspace.
    pub(crate) cudnn_workspace: usize,
    /// Whether each launch is printed.
    pub(crate) trace: bool,
}

pub(crate) static SETTINGS: LazyLock<Settings> = LazyLock::new(|| Settings {
    devices: number("SINEW_SIMULATOR_DEVICES", 2),
    memory: number("SINEW_SIMULATOR_MEMORY", 2 << 30).min(crate::memory::LARGEST),
    driver_version: number("SINEW_SIMULATOR_DRIVER_VERSION", 13020) as i32,
    cudnn_version: number("SINEW_SIMULATOR_CUDNN_VERSION", 91000),
    pools: number("SINEW_SIMULATOR_POOLS", 1) != 0,
    pinning: number("SINEW_SIMULATOR_PINNING", 1) != 0,
    cublas_algorithms: number("SINEW_SIMULATOR_CUBLAS_ALGORITHMS", 2),
    cublas_refusals: number("SINEW_SIMULATOR_CUBLAS_REFUSALS", 0),
    cublas_error: number("SINEW_SIMULATOR_CUBLAS_ERROR", 0),
    cudnn_planning: number("SINEW_SIMULATOR_CUDNN_PLANNING", 0) as Code,
    cudnn_running: number("SINEW_SIMULATOR_CUDNN_RUNNING", 0) as Code,
    cudnn_workspace: number("SINEW_SIMULATOR_CUDNN_WORKSPACE", 0),
    trace: number("SINEW_SIMULATOR_TRACE", 0) != 0,
});

fn number(name: &str, default: usize) -> usize {
    match std::env::var(name) {
        Ok(text) => text.parse().unwrap_or_else(|_| panic!("{name}: expected a whole number, got {text:?}")),
        Err(_) => default,
    }
}
