//! What is particular to CUDA. The other crates' tests run on it too, with `SINEW_TEST_DEVICE=cuda`.

mod errors;
mod graphs;
mod memory;
mod sizes;

use sinew_ops_core::{Device, Literal, Tensor};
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
