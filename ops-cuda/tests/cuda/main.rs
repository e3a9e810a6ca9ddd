//! What is particular to CUDA. The other crates' tests run on it too, with `SINEW_TEST_DEVICE=cuda`.

mod errors;
mod fallbacks;
mod graphs;
#[cfg(target_os = "linux")]
mod machines;
mod memory;
mod sequences;
mod sizes;
mod spatial;

use sinew_ops_core::{DType, Device, Key, Literal, Result, Tensor};
use sinew_ops_cuda::{Cuda, Usage, cuda};

fn gpu() -> Device {
    cuda(0).unwrap()
}

fn on_gpu(literal: impl Literal) -> Tensor {
    Tensor::new(literal, gpu()).unwrap()
}

/// The counts are over all threads, so tests that read them run in a process of their own.
fn usage() -> Usage {
    Cuda::of(gpu()).unwrap().usage()
}

fn noise(seed: u64, shape: &[usize]) -> Tensor {
    Key::new(seed, gpu()).and_then(|key| key.normal(shape, DType::F32)).unwrap()
}

fn launches<R>(work: impl FnOnce() -> Result<R>) -> usize {
    let before = usage().launches;
    work().unwrap();
    usage().launches - before
}
