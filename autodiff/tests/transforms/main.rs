//! The transforms, through the public API.

mod check_primitive;
mod derivatives;
mod generated;
mod half;
mod idioms;
mod jit;
mod memory;
mod misuse;
mod primitives;
mod vmap;

#[global_allocator]
static ALLOCATOR: sinew_testkit::CountingAllocator = sinew_testkit::CountingAllocator;
