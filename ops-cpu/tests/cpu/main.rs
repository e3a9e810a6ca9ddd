//! The CPU's kernels and toolkit.

mod accuracy;
mod attention;
mod broadcast;
mod buffers;
mod direct;
mod gemm;
mod sequences;
mod spatial;
mod threads;

#[global_allocator]
static ALLOCATOR: sinew_testkit::CountingAllocator = sinew_testkit::CountingAllocator;
