//! cuBLASLt, cuDNN and NCCL. Each call is checked at once, and its work takes its turn in the stream.

mod array;
mod cublas;
mod cudnn;
mod nccl;
mod product;

use crate::driver::{Work, with_context};
use crate::ffi::Handle;
use crate::memory::{Memory, POISON};
use crate::status::{Outcome, Result};

/// Queues the work of the library call `name`, which may use the bytes of `workspace` as it likes.
fn launch(
    name: &'static str,
    stream: Handle,
    workspace: (u64, usize),
    work: impl Fn(&mut Memory, usize) -> Outcome + Send + Sync + 'static,
) -> Result {
    let task = Work::task(move |memory, device| {
        let scribbled = memory
            .bytes(device, workspace.0, workspace.1)
            .map(|bytes| bytes.as_chunks_mut().0.fill(POISON.to_le_bytes()));
        scribbled.and_then(|()| work(memory, device)).map_err(|mut fault| {
            fault.message = format!("{name}: {}", fault.message);
            fault
        })
    });
    with_context(|driver, device| driver.submit_on(device, stream, task))
}
