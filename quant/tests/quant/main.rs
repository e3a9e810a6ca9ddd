//! The ops against plain loops, on whichever instruction set `SINEW_ISA` allows.

mod any_input;
#[cfg(feature = "layers")]
mod aware;
#[cfg(feature = "cuda")]
mod cuda;
mod dynamic;
mod elementwise;
mod errors;
mod megengine;
#[cfg(feature = "layers")]
mod model;
mod narrow;
mod pool;
mod product;
mod reference;
mod winograd;

/// Only the products differ with AVX-VNNI, or on Arm without `sdot`. So those have no leg in the test matrix.
#[test]
fn products_are_exact_on_the_other_dot_product() {
    let isa = if cfg!(target_arch = "aarch64") { "baseline" } else { "avx2-vnni" };
    sinew_testkit::in_own_process(&[("SINEW_ISA", isa)], || {
        product::pair_sums_never_saturate().unwrap();
        product::the_longest_sum_is_exact().unwrap();
        product::random_convolutions_match_loops().unwrap();
        dynamic::sums_are_exact_for_any_weight_and_size().unwrap();
        narrow::sums_in_blocks_are_exact_for_any_weight_and_size().unwrap();
        narrow::the_largest_blocks_saturate_no_sum().unwrap();
        winograd::both_ways_give_the_same_bytes().unwrap();
    });
}
