//! The simulated machine, as the environment describes it.

use std::sync::LazyLock;

pub(crate) struct Settings {
    pub(crate) devices: usize,
    /// Bytes on each device.
    pub(crate) memory: usize,
    pub(crate) driver_version: i32,
    pub(crate) cudnn_version: usize,
    /// Whether each launch is printed.
    pub(crate) trace: bool,
}

pub(crate) static SETTINGS: LazyLock<Settings> = LazyLock::new(|| Settings {
    devices: number("SINEW_SIMULATOR_DEVICES", 2),
    memory: number("SINEW_SIMULATOR_MEMORY", 2 << 30).min(crate::memory::LARGEST),
    driver_version: number("SINEW_SIMULATOR_DRIVER_VERSION", 13020) as i32,
    cudnn_version: number("SINEW_SIMULATOR_CUDNN_VERSION", 91000),
    trace: number("SINEW_SIMULATOR_TRACE", 0) != 0,
});

fn number(name: &str, default: usize) -> usize {
    match std::env::var(name) {
        Ok(text) => text.parse().unwrap_or_else(|_| panic!("{name}: expected a whole number, got {text:?}")),
        Err(_) => default,
    }
}
