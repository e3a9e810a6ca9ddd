//! The device that tests run on.

use std::cell::OnceCell;
use std::env::{self, VarError};
use std::sync::{LazyLock, Mutex, MutexGuard, PoisonError};
use std::thread;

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
    let device = *CHOSEN.as_ref().unwrap_or_else(|cause| panic!("{VARIABLE}: {cause}"));
    if device != cpu() {
        take_turn(device);
    }
    device
}

#[cfg(feature = "cuda")]
fn cuda() -> Result<Device, String> {
    sinew_ops_cuda::cuda(0).map_err(|error| error.to_string())
}

#[cfg(not(feature = "cuda"))]
fn cuda() -> Result<Device, String> {
    Err("cuda needs the `cuda` feature of sinew-testkit".into())
}

/// A device's errors arrive with its next read, whoever makes it. So each test has it to itself, until its thread ends.
fn take_turn(device: Device) {
    static TURN: Mutex<()> = Mutex::new(());
    thread_local!(static HELD: OnceCell<MutexGuard<'static, ()>> = const { OnceCell::new() });
    let wait = || {
        let turn = TURN.lock().unwrap_or_else(PoisonError::into_inner);
        // A test that failed may have left an error behind.
        drop(device.synchronize());
        turn
    };
    // The harness names its threads. Those that a test starts share its turn.
    if thread::current().name().is_some() {
        HELD.with(|held| _ = held.get_or_init(wait));
    }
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
